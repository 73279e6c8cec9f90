"""The detect, inspect and batch commands."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import floodcore
from floodcore.cli import output, parsing

if TYPE_CHECKING:
    pass


def run_detect(options: Namespace) -> None:
    """Map the flood between two scenes."""
    from floodcore.runtime import selection

    # The model compiles while `floodcore.detect` is imported.
    with selection.warm_up_in_background(options.device), output.show_progress_bar() as progress:
        result = floodcore.detect(
            options.pre,
            options.post,
            options.out,
            options.model,
            options.reference,
            options.area,
            **_get_detection_arguments(options),
            window=options.window,
            scheduler=options.scheduler,
            title=options.title,
            pre_date=options.pre_date,
            post_date=options.post_date,
            progress=progress,
            dem=options.dem,
            dem_datum=options.dem_datum,
            dem_units=options.dem_units,
        )
    output.print_result(result)


def run_inspect(options: Namespace) -> None:
    """Show how scenes would be read, without mapping them."""
    from floodcore.presentation import summary
    from floodcore.scenes.composite import to_source
    from floodcore.scenes.loader import open_scenes

    reading = parsing.parse_reading(options).override_dates(options.pre_date, options.post_date)
    pair = None
    if options.pre and options.post and not options.paths:
        pair = floodcore.open_pair(options.pre, options.post, reading=reading)
        scenes = {"Before": pair.before.metadata, "After": pair.after.metadata}
    elif paths := options.paths or options.pre or options.post:
        scenes = {"Scene": to_source(open_scenes(paths, reading.post if options.post else reading.pre)).metadata}
    else:
        raise floodcore.InputError("inspect_needs_scene", "inspect")
    if options.json:
        return output.print_json(pair.describe() if pair else asdict(scenes["Scene"]))
    for heading, scene in scenes.items():
        print(f"{heading}: {scene.name}. {summary.describe_scene(scene)}")
        output.print_table(summary.build_band_rows(scene))
    if pair:
        print(f"Both dates observe about {pair.coverage:.0%} of the after scene's grid, in {'+'.join(pair.bands)}.")
        output.print_warnings(pair.warnings)


def run_batch(options: Namespace) -> int:
    """Map a CSV list of pairs, skipping those already done."""
    from floodcore.exports.csv import write_csv
    from floodcore.inference.batch import BatchOutcome
    from floodcore.io import ownership
    from floodcore.utils import filesystem

    summary_path = options.out / "batch-summary.csv"
    if not options.overwrite:
        ownership.check_replaceable(summary_path)
    rows = []

    def print_outcome(outcome: BatchOutcome) -> None:
        message = " ".join(message.format_text("command_line") for message in outcome.messages)
        print(f"{outcome.name}: {outcome.status}. {message}".strip(), flush=True)
        rows.append(
            {
                "name": outcome.name,
                "status": outcome.status,
                "flood_area_km2": outcome.flood_area_km2,
                "message": message,
            }
        )

    floodcore.batch(
        options.list,
        options.out,
        options.model,
        options.scheduler,
        **_get_detection_arguments(options),
        dem=options.dem,
        on_outcome=print_outcome,
    )
    with filesystem.atomic_file(summary_path) as temporary_path:
        write_csv(rows, temporary_path)
    return 2 if any(row["status"] == "failed" for row in rows) else 0


def _add_detection_options(parser: ArgumentParser) -> None:
    parsing.add_model_option(parser)
    parsing.add_threshold_option(parser)
    parsing.add_device_option(parser)
    parser.add_argument("--exact", action="store_true", help="run a heavy network on every pixel, with no screen")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="spread the work over this Dask cluster")


def _get_detection_arguments(options: Namespace) -> dict[str, Any]:
    return {
        "exact": options.exact,
        "threshold": options.threshold,
        "device": options.device,
        "reading": parsing.parse_reading(options),
    }


def add_commands(subparsers: Any) -> None:
    parser = parsing.add_command(subparsers, run_detect)
    parsing.add_pair_options(parser)
    parser.add_argument("--out", metavar="DIR", help="the result folder (default: a new one among the app's past runs)")
    parsing.add_path_option(parser, "reference", "a flood mask or polygons to score against")
    parsing.add_path_option(parser, "area", "polygons or a mask to cut the map to")
    _add_detection_options(parser)
    parsing.add_title_and_date_options(parser)
    parsing.add_raw_product_options(parser)
    parser.add_argument(
        "--window", type=int, default=0, help="pixels a side, a multiple of 64 up to 4096; it does not change the map"
    )

    parser = parsing.add_command(subparsers, run_inspect)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="the files of one scene")
    parsing.add_pair_options(parser, required=False)
    parsing.add_date_options(parser)
    parsing.add_json_option(parser)

    parser = parsing.add_command(subparsers, run_batch)
    parser.add_argument(
        "list",
        help="a CSV with the columns pre and post; optional: name, reference, area, dem, model, pre_date, post_date",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parsing.add_path_option(parser, "dem", "elevation, for raw GRD products in rows that name none")
    parsing.add_overwrite_option(parser)
    _add_detection_options(parser)
    parsing.add_reading_options(parser)
