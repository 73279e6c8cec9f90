"""Listing and validation of paths in the operator's scene directory (FLOODCORE_FOLDER)."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from floodcore.errors import InputError
from floodcore.io import drivers, files
from floodcore.service.settings import get_settings
from floodcore.utils.paths import get_home_directory

SERVER_FILE_SUFFIXES = (
    *files.SCENE_SUFFIXES,
    *drivers.DRIVERS_BY_SUFFIX,
    *files.VECTOR_SUFFIXES,
    *files.WORKBOOK_SUFFIXES,
    *files.GZIP_SUFFIXES,
    ".zip",
    ".dim",
    ".csv",
)


def list_server_paths(max_count: int = 2000) -> list[str]:
    """Return up to `max_count` supported files and directories, relative to the scene directory."""
    root, relative_paths = get_settings().scene_directory, list[str]()
    for directory, subdirectories, names in os.walk(root) if root else ():
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        supported_names = [name for name in sorted(names) if name.lower().endswith(SERVER_FILE_SUFFIXES)]
        relative_paths += [
            os.path.relpath(Path(directory) / name, root)
            for name in (*subdirectories, *supported_names)
            if not name.startswith(".")
        ]
        if len(relative_paths) >= max_count:
            break
    return sorted(relative_paths[:max_count])


def list_server_datasets() -> list[str]:
    """Return the scene directory itself and the directories and zip files in it, as relative paths."""
    root = get_settings().scene_directory or Path()
    return [".", *(name for name in list_server_paths() if name.lower().endswith(".zip") or (root / name).is_dir())]


def resolve_server_paths(relative_paths: Sequence[str]) -> list[Path]:
    """Resolve `relative_paths`. Raises InputError if one leads outside the scene directory or into a workspace."""
    root, workshop_directory = get_settings().scene_directory, (get_home_directory() / "workshop").resolve()
    paths = [(root or Path()) / name for name in relative_paths]

    def check_path(path: Path, name: str) -> None:
        if not root or not path.resolve().is_relative_to(root) or path.resolve().is_relative_to(workshop_directory):
            raise InputError("outside_folder", name)

    for path, name in zip(paths, relative_paths, strict=True):
        check_path(path, name)
        for file in files.collect_files(path):
            # A reader looks for world files, .aux.xml, .dbf and the like beside its input file.
            for related_path in (file.path, *file.path.parent.glob(f"{glob.escape(file.path.stem)}.*")):
                check_path(related_path, name)
    return paths
