"""Tables, JSON, warnings and the progress bar on the terminal."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import floodcore
from floodcore.messages.catalog import Message
from floodcore.utils.progress import PERSISTENT_STAGES, ProgressCallback


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that drives a progress bar. Stages in PERSISTENT_STAGES are printed as separate lines."""
    from tqdm import tqdm

    with tqdm(
        total=1,
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 10,
    ) as bar:

        def update_bar(fraction_done: float, stage: Message) -> None:
            if stage.code in PERSISTENT_STAGES:
                bar.write(f"{stage}.", sys.stderr)
            else:
                bar.set_description_str(stage, refresh=False)
            bar.update(fraction_done - bar.n)

        yield update_bar


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    def format_cell(value: Any) -> str:
        text = "-" if value is None else f"{value:,.3f}" if isinstance(value, float) else str(value)
        return "".join(character if character.isprintable() else " " for character in text)

    lines = [list(rows[0]), *([format_cell(value) for value in row.values()] for row in rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def print_warning(warning: Message) -> None:
    print(f"Warning: {warning.format_text('command_line')}", file=sys.stderr)


def print_warnings(warnings: Iterable[Message]) -> None:
    for warning in warnings:
        print_warning(warning)


def print_result(result: floodcore.Result, include_warnings: bool = True) -> None:
    from floodcore.presentation import labels, summary
    from floodcore.results.threshold_warnings import get_reference_warning

    if result.is_simulated:
        print(summary.SIMULATED_NOTICE)
    for name, value, note in summary.build_headline_metrics(result):
        print(f"{name}: {value} ({note})")
    if include_warnings:
        print_warnings(result.warnings)
    if metrics := result.metrics:
        print_warnings(filter(None, [get_reference_warning(result.record)]))
        print(summary.describe_agreement(metrics))
        print_table([{heading: metrics[key] for key, heading in labels.METRIC_LABELS.items()}])
    print(f"{summary.describe_method(result)} Mapped on {result.record.device} in {result.record.seconds:.1f} s.")
    print(f"Saved in {result.folder}")
