"""The monitor command."""

import contextlib
import sys
from argparse import Namespace
from typing import TYPE_CHECKING, Any

import floodcore
from floodcore.cli import output, parsing
from floodcore.messages.catalog import Message
from floodcore.utils.progress import ignore_progress

if TYPE_CHECKING:
    from floodcore.monitoring.runner import MonitorRun

EXIT_INCOMPLETE = 1


def _print_failures(failures: list[Message]) -> None:
    for failure in failures:
        print(f"floodcore: {failure.format_text('command_line')}", file=sys.stderr)


def _print_run(run: MonitorRun, as_json: bool) -> None:
    if as_json:
        output.print_json(run.rows)
    else:
        output.print_table([{**row, "alert": "ALERT" if row["alert"] else None} for row in run.rows])
    sys.stdout.flush()  # the rows are marked as reported next
    output.print_warnings(run.warnings)
    _print_failures(run.failures)


def _test_channels(path: str) -> int:
    from floodcore.monitoring import config, delivery

    parsed_config = config.read_config(path)
    _print_failures(failures := delivery.send_test_messages(parsed_config))
    print(f"Channels: {len(parsed_config.channels) + len(parsed_config.invalid_channels)}, failed: {len(failures)}")
    return EXIT_INCOMPLETE if failures else 0


def run_monitor(options: Namespace) -> int:
    """Map the new passes over the areas of a TOML file, and send the alerts that are due."""
    if options.test_channels:
        return _test_channels(options.file)
    with contextlib.ExitStack() as stack:
        # Cron mails any output, so there is no progress bar without a terminal.
        progress = stack.enter_context(output.show_progress_bar()) if sys.stderr.isatty() else ignore_progress

        def finish_run(run: MonitorRun) -> None:
            stack.close()
            _print_run(run, options.json)

        run = floodcore.monitor(options.file, scheduler=options.scheduler, progress=progress, on_finish=finish_run)
    return EXIT_INCOMPLETE if run.failures else 0


def add_commands(subparsers: Any) -> None:
    parser = parsing.add_command(subparsers, run_monitor)
    parser.add_argument("file", metavar="FILE.toml", help="the watched areas and the alert channels")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="spread the areas over this Dask cluster")
    parser.add_argument("--test-channels", action="store_true", help="only send a test message to each channel")
    parsing.add_json_option(parser)
