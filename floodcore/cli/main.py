"""The `floodcore` command. Each group of commands is a module beside this one."""

import argparse
import atexit
import faulthandler
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from floodcore.cli import (
    analyze,
    app,
    compare,
    detect,
    event,
    export,
    fetch,
    models,
    monitor,
    overview,
    preprocess,
    timeline,
)
from floodcore.errors import FloodcoreError

EXIT_BAD_INPUT, EXIT_INTERRUPTED = 2, 130
CLEANUP_TIMEOUT_S = 20.0


def build_parser() -> argparse.ArgumentParser:
    root_parser = argparse.ArgumentParser(
        "floodcore", description="Flood maps from a before and an after Sentinel-1 radar scene."
    )
    subparsers = root_parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    mapping_modules = (detect, fetch, preprocess, analyze, export, compare, timeline)
    for command_module in (app, *mapping_modules, event, monitor, overview, models):
        command_module.add_commands(subparsers)
    return root_parser


def run_command(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        return int(options.command(options) or 0)
    except FloodcoreError as error:
        print(f"floodcore: {error.message.format_text('command_line')}", file=sys.stderr)
    except OSError as error:
        print(
            f"floodcore: {error.filename or 'a file'}: {error.strerror or error}. Check the path and the free space.",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        print("floodcore: stopped. Nothing half finished was kept.", file=sys.stderr)
        return EXIT_INTERRUPTED
    return EXIT_BAD_INPUT


def handle_interrupt(*_: object) -> NoReturn:
    """Raise KeyboardInterrupt, and end the process if it still runs after `CLEANUP_TIMEOUT_S`.

    Python can raise it between acquiring a lock and entering the `with` block, so that the cleanup deadlocks. Ending
    the process is safe, since every output survives a kill.
    """
    faulthandler.dump_traceback_later(CLEANUP_TIMEOUT_S, file=os.open(os.devnull, os.O_WRONLY), exit=True)
    raise KeyboardInterrupt


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the error handler that stderr already has
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # a shell's background job ignores SIGINT
            signal.signal(signal_number, handle_interrupt)
    # OpenBLAS would start a busy-waiting thread for each core, and the window threads already use every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # rasterio suppresses this for its in-memory datasets, but not reliably when several threads create them.
    warnings.filterwarnings("ignore", "Dataset has no geotransform")
    gc.set_threshold(100_000)  # imports allocate many objects, which the collector would scan repeatedly
    atexit.register(gc.freeze)
    sys.exit(run_command())
