"""Read a file's content within the size limits, which a gzip file's own size does not reveal."""

from collections.abc import Iterator
from typing import IO

from floodcore.errors import InputError
from floodcore.io import limits
from floodcore.io.files import InputFile


def check_size(file: InputFile, byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InputError("vector_too_large", file.name, mb=max_bytes >> 20)


def _limit_expansion(file: InputFile, max_bytes: int) -> int:
    """Return `max_bytes`, lowered for a gzip file to the compression ratio that a zip may have."""
    max_expanded_bytes = max(limits.MAX_ZIP_RATIO * file.size, limits.MIN_RATIO_CHECK_BYTES)
    return min(max_bytes, max_expanded_bytes) if file.is_gzipped else max_bytes


def read_content(file: InputFile, max_bytes: int) -> bytes:
    check_size(file, file.size, max_bytes)
    max_bytes = _limit_expansion(file, max_bytes)
    content = file.read_bytes(max_bytes + 1 if file.is_gzipped else -1)
    check_size(file, len(content), max_bytes)
    return content


def iterate_lines[Line: (str, bytes)](file: InputFile, stream: IO[Line]) -> Iterator[Line]:
    """Yield the lines of `stream`, which was opened on `file`."""
    max_bytes = _limit_expansion(file, limits.MAX_STREAMED_VECTOR_BYTES)
    max_line_bytes = min(max_bytes, limits.MAX_TEXT_VECTOR_BYTES)
    byte_count = 0
    while line := stream.readline(max_line_bytes + 1):
        byte_count += len(line)
        check_size(file, len(line), max_line_bytes)
        check_size(file, byte_count, max_bytes)
        yield line
