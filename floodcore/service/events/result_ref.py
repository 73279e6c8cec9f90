"""A picklable, hashable reference to a result at a threshold."""

import functools
from dataclasses import dataclass
from pathlib import Path

from floodcore.errors import InputError
from floodcore.messages.catalog import Message
from floodcore.results.result import METADATA_FILE, Result, open_result, read_signature
from floodcore.utils import hashing


@functools.lru_cache(64)
def _open_result_version(directory: Path, signature: object) -> Result:
    return open_result(directory)


def open_cached_result(directory: Path) -> Result:
    """Open the result in `directory`, verifying its files only the first time and after they change."""
    if not directory.exists():
        raise InputError("run_not_found", Message("this_map"))
    metadata_path = directory / METADATA_FILE
    return _open_result_version(directory, (hashing.get_file_signature(metadata_path), read_signature(directory)))


@dataclass(frozen=True)
class ResultRef:
    directory: Path
    threshold: float

    @staticmethod
    def from_result(result: Result) -> ResultRef:
        return ResultRef(result.folder, result.threshold)

    def open(self) -> Result:
        return open_cached_result(self.directory).at(self.threshold)
