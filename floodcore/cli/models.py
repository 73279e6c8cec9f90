"""Commands that list, score, train and tune models."""

import functools
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import floodcore
from floodcore.cli import output, parsing
from floodcore.messages.catalog import Message

DATASET_HELP = "a folder or a zip of labelled pairs; docs/training.md has the layouts"


def run_models(options: Namespace) -> None:
    """List the models; or export, import or delete one of your own."""
    if options.export:
        print(
            floodcore.export_model(options.export, options.out or f"{options.export}.zip", overwrite=options.overwrite)
        )
    elif options.add:
        print(f"Imported {floodcore.import_model(options.add, options.name, options.overwrite).name}.")
    elif options.delete:
        floodcore.delete_model(options.delete)
    elif options.json:
        output.print_json(
            [
                model.card.to_json() | {"name": model.name, "shipped": model.is_bundled}
                for model in floodcore.list_models()
            ]
        )
    else:
        output.print_table(
            [
                {
                    "name": listed_model.name,
                    "parameters": f"{listed_model.card.parameters:,}",
                    "": listed_model.card.summary,
                }
                for listed_model in floodcore.list_models()
            ]
        )


def run_evaluate(options: Namespace) -> None:
    """Score a model on a labelled dataset, by its exact path."""
    from floodcore.presentation.labels import METRIC_LABELS

    settings = {
        "threshold": options.threshold,
        "stride": options.stride,
        "device": options.device,
        "reading": parsing.parse_reading(options),
    }
    with output.show_progress_bar() as progress:
        scores = floodcore.evaluate(options.dataset, options.model, **settings, progress=progress)
    output.print_warnings(Message("tile_skipped", reason=message) for message in scores["skipped"])
    if options.json:
        output.print_warnings(scores["warnings"])
        return output.print_json(scores)
    for warning in scores["warnings"]:
        print(warning)
    print(f"{scores['model']}, {scores['class']} class, tiles: {scores['tiles']}, pixels: {scores['pixels']}.")
    scores_by_sampling: dict[str, Any] = {
        "whole scenes": scores,
        "class-balanced, as in the paper": scores["class_balanced"],
    }
    output.print_table(
        [
            {
                "": sampling,
                **{name: sampling_scores[key] for key, name in METRIC_LABELS.items()},
                "Per-tile mIoU": sampling_scores.get("tile_miou"),
            }
            for sampling, sampling_scores in scores_by_sampling.items()
        ]
    )


def _get_training_arguments(options: Namespace, *names: str) -> dict[str, Any]:
    """Return the options shared by all training commands, plus those in `names`, as keyword arguments."""
    common_names = ("dataset", "pre", "post", "reference", "seed", "overwrite", "device")
    return {name: getattr(options, name) for name in (*common_names, *names)} | {
        "reading": parsing.parse_reading(options)
    }


def run_finetune(options: Namespace) -> None:
    """Tune a model to your region within a time budget."""
    settings = _get_training_arguments(options, "seconds", "learning_rate", "batch", "steps")
    with output.show_progress_bar() as progress:
        model = floodcore.finetune(options.name, options.model, **settings, progress=progress)
    if model.card.tuning:
        print(model.card.tuning.message, model.card.tuned_input_message, sep="\n")
    print(f"Saved as {model.name}. Use it with --model.")


def _make_resumable(handler: Callable[[Namespace], None]) -> Callable[[Namespace], int | None]:
    @functools.wraps(handler)
    def run_handler(options: Namespace) -> int | None:
        try:
            handler(options)
        except KeyboardInterrupt:
            print("floodcore: stopped. Run the same command to resume.", file=sys.stderr)
            return 128 + signal.SIGINT
        return None

    return run_handler


@_make_resumable
def run_train(options: Namespace) -> None:
    """Train a network from scratch: on your labels, or as it was shipped. Run it again to resume."""
    from floodcore.presentation.labels import METRIC_LABELS

    def print_metrics(input_type: str, metrics: Any) -> None:
        line_template = (
            "{done:4.0%}  step {step}  loss {loss:.4f}  validation loss {validation_loss:.4f}  validation IoU"
            " {validation_iou:.3f}"
        )
        print(input_type, line_template.format(**vars(metrics)), file=sys.stderr)

    settings = _get_training_arguments(
        options, "name", "out", "preset", "inputs", "steps", "epochs", "learning_rate", "batch"
    )
    model = floodcore.train(options.model, **settings, on_report=print_metrics)
    for test, scores in model.card.scores.items():
        if "warning" in scores:
            print(scores["warning"])
        print(f"Scores on {test}:")
        output.print_table([{heading: scores[key] for key, heading in METRIC_LABELS.items()}])
    print(f"Saved in {model.directory}")


@_make_resumable
def run_experiment(options: Namespace) -> None:
    """Repeat the paper's experiment on your labels. Run it again to resume."""
    specified_names = [name for name in ("models", "samples", "epochs") if getattr(options, name) is not None]
    with output.show_progress_bar() as progress:
        experiment_result = floodcore.experiment(
            options.out, **_get_training_arguments(options, "keep_models", *specified_names), progress=progress
        )
    print(experiment_result.title, *experiment_result.warnings, experiment_result.method_description, sep="\n")
    for heading, table in experiment_result.build_tables().items():
        print(f"\n{heading}")
        output.print_table(table)
    print(f"\nSaved in {experiment_result.folder}")


def run_leaderboard(options: Namespace) -> None:
    """Score every shipped model on the test data, and write the tables."""
    from floodcore.evaluation import leaderboard, tables
    from floodcore.io import ownership
    from floodcore.utils import filesystem

    if not options.overwrite:
        ownership.check_replaceable(options.out)
    with output.show_progress_bar() as progress:
        leaderboard.rescore_models(options.only, progress)
    with filesystem.atomic_file(options.out) as temporary_path:
        temporary_path.write_text(tables.render_leaderboard_page(), "utf-8")


def _add_training_data_options(parser: ArgumentParser, overwrite_target: str) -> None:
    parser.add_argument("--dataset", metavar="PATH", help=DATASET_HELP)
    parsing.add_pair_options(parser, required=False)
    parsing.add_path_option(parser, "reference", "labels for --pre and --post")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--overwrite", action="store_true", help=f"replace {overwrite_target}")
    parsing.add_device_option(parser)


def _add_training_options(parser: ArgumentParser) -> None:
    parsing.add_model_option(parser)
    _add_training_data_options(parser, "a model of the same name")
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--steps", type=int, help="stop after this many steps")


def add_commands(subparsers: Any) -> None:
    parser = parsing.add_command(subparsers, run_models)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--json", action="store_true", help="print the whole cards")
    action.add_argument("--export", metavar="NAME")
    action.add_argument("--import", dest="add", metavar="FILE.zip")
    action.add_argument("--delete", metavar="NAME")
    parser.add_argument("--out", metavar="FILE.zip", help="with --export")
    parser.add_argument("--name", help="with --import: a new name")
    parser.add_argument("--overwrite", action="store_true", help="with --import or --export: replace what exists")

    parser = parsing.add_command(subparsers, run_evaluate)
    parser.add_argument("--dataset", required=True, metavar="PATH", help=DATASET_HELP)
    parser.add_argument(
        "--stride", type=int, default=1, help="score every Nth row and column, which makes heavy networks quick"
    )
    for add_option in (
        parsing.add_model_option,
        parsing.add_threshold_option,
        parsing.add_device_option,
        parsing.add_json_option,
        parsing.add_reading_options,
    ):
        add_option(parser)

    parser = parsing.add_command(subparsers, run_finetune)
    parser.add_argument("--name", required=True, metavar="NEW")
    parser.add_argument("--seconds", type=float, default=60, help="the time budget, from the first step (default: 60)")
    _add_training_options(parser)

    parser = parsing.add_command(subparsers, run_train)
    parser.add_argument("--name", metavar="NEW", help="default: my-MODEL")
    parser.add_argument("--out", metavar="DIR", help="save in this folder, and not among your models")
    _add_training_options(parser)
    parser.add_argument("--preset", default="standard", choices=("standard", "paper"))
    parser.add_argument(
        "--inputs", nargs="+", default=(), help="with no labels: only these checkpoints, such as vh or picture"
    )
    parser.add_argument("--epochs", type=int)

    parser = parsing.add_command(subparsers, run_experiment)
    parser.add_argument("--out", required=True, metavar="DIR", help="for the tables and the figures")
    _add_training_data_options(parser, "a finished experiment that had other data or settings")
    parser.add_argument(
        "--models", "--model", action="extend", nargs="+", metavar="NAME", help="default: the paper's nine"
    )
    parser.add_argument(
        "--samples", type=int, metavar="N", help="pixels to draw, half of them flooded (default: 10000)"
    )
    parser.add_argument("--epochs", type=int, metavar="N", help="default: 100, as in the paper")
    parser.add_argument("--keep-models", action="store_true", help="save the trained models in DIR/models")

    parser = parsing.add_command(subparsers, run_leaderboard)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.md")
    parsing.add_overwrite_option(parser)
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="NAME", help="rescore these, and keep the others' scores"
    )
