"""The command that starts the app."""

import os
import runpy
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from floodcore.cli import parsing
from floodcore.errors import InputError
from floodcore.utils.paths import get_bundled_path


def run_app(options: Namespace) -> None:
    """Open the flood explorer in a browser."""
    if options.folder and not options.folder.is_dir():
        raise InputError("no_scene_folder", options.folder)
    environment = {
        "FLOODCORE_WORKSHOP": options.workshop and "1",
        "FLOODCORE_FOLDER": options.folder and options.folder.absolute(),
        "FLOODCORE_CATALOG": options.catalog,
        "FLOODCORE_QUOTA_GB": options.quota_gb,
        "FLOODCORE_LIFETIME_HOURS": options.lifetime_hours,
    }
    os.environ.update({name: str(value) for name, value in environment.items() if value})
    flags = ["--server.address", options.host or ("0.0.0.0" if options.workshop else "localhost")]
    flags += ["--server.port", str(options.port)] if options.port else []
    flags += ["--server.maxUploadSize", "200"] if options.workshop else []
    # In this process. On Windows, os.execv would split a path at its spaces and leave the server in the background.
    sys.argv = ["streamlit", "run", str(get_bundled_path("app.py")), *flags]
    runpy.run_module("streamlit", run_name="__main__")


def add_commands(subparsers: Any) -> None:
    parser = parsing.add_command(subparsers, run_app)
    parser.add_argument("--port", type=int, metavar="N")
    parser.add_argument(
        "--host", metavar="ADDRESS", help="default: this computer only; with --workshop, the whole network"
    )
    parser.add_argument("--folder", type=Path, metavar="DIR", help="let the app open scenes from this folder")
    parser.add_argument(
        "--workshop", action="store_true", help="serve a room, with a private workspace for each visitor"
    )
    parser.add_argument("--quota-gb", type=float, metavar="GB", help="for each visitor (default: 2)")
    parser.add_argument("--lifetime-hours", type=float, metavar="H", help="of an unused workspace (default: 24)")
    parser.add_argument("--catalog", metavar="URL", help="the STAC API for Find scenes")
