"""The monitor files that the app shows: its own, and each that has been run with the same FLOODCORE_HOME."""

import contextlib
from pathlib import Path

from floodcore.utils import filesystem, hashing
from floodcore.utils.paths import get_home_directory

REGISTRY_DIRECTORY_NAME = "monitors"  # has one text file for each monitor file, with its path


def get_default_config_path() -> Path:
    """Return the monitor file for areas that are added in the app. It may not exist."""
    return get_home_directory() / "monitor.toml"


def register_config(path: Path) -> None:
    resolved_path = str(path.parent.resolve() / path.name)
    entry_path = get_home_directory() / REGISTRY_DIRECTORY_NAME / f"{hashing.compute_digest(resolved_path)}.txt"
    if not entry_path.exists():
        with filesystem.atomic_file(entry_path) as temporary_path:
            temporary_path.write_text(resolved_path, "utf-8")


def list_config_paths() -> list[Path]:
    """Return the registered monitor files that still exist, with the default one first."""
    registered_paths = []
    for entry_path in (get_home_directory() / REGISTRY_DIRECTORY_NAME).glob("*.txt"):
        with contextlib.suppress(OSError, ValueError):
            registered_paths.append(Path(entry_path.read_text("utf-8")))
    paths = (get_default_config_path(), *sorted(registered_paths))
    return list(dict.fromkeys(path.parent.resolve() / path.name for path in paths if path.is_file()))
