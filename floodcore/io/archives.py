"""Temporary extraction of a zipped dataset, whose directory layout identifies its files."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from floodcore.errors import InputError
from floodcore.io import files, limits
from floodcore.types import PathLike
from floodcore.utils import filesystem
from floodcore.utils.paths import get_home_directory

MAX_EXTRACTED_GB = 20
LIMITS_DESCRIPTION = f"A zip may hold {limits.MAX_FILES:,} files and unpack to {MAX_EXTRACTED_GB} GB."


def get_extracted_bytes(dataset: Path) -> int:
    """Return the extracted size of `dataset` from its zip index, or 0 for a directory. Raise if over the limits."""
    if dataset.is_dir():
        return 0
    if not (dataset.is_file() and dataset.suffix.lower() == ".zip"):
        raise InputError("no_dataset_folder", dataset.name)
    size_bytes = sum(file.size for file in files.list_zip_members(dataset))
    if size_bytes > MAX_EXTRACTED_GB * 2**30:
        raise InputError("dataset_zip_too_large", dataset.name, gb=MAX_EXTRACTED_GB)
    return size_bytes


def _extract_archive(dataset: Path, directory: Path) -> None:
    try:
        with zipfile.ZipFile(dataset) as archive:
            archive.extractall(directory, [file.member for file in files.list_zip_members(dataset)])
    except (
        RuntimeError,
        EOFError,
        FileExistsError,
        NotADirectoryError,
        IsADirectoryError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise InputError("zip_damaged", dataset.name) from error


@contextmanager
def open_dataset_directory(dataset: PathLike | None) -> Iterator[Path | None]:
    """Yield `dataset` if it is a directory, or extract the zip to a temporary directory of the same name."""
    path = Path(dataset) if dataset else None
    if not path or path.is_dir():
        yield path
        return
    size_bytes = get_extracted_bytes(path)
    with filesystem.temporary_directory(get_home_directory() / "scratch") as extraction_directory:
        if size_bytes > shutil.disk_usage(extraction_directory).free:
            raise InputError("disk_full", path.name)
        (extraction_directory / path.name).mkdir()
        _extract_archive(path, extraction_directory / path.name)
        yield extraction_directory / path.name
