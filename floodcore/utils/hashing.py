"""SHA-256 digests and file signatures, for cache keys and for the keys that are stored on disk."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

FileSignature = tuple[int, int]  # size in bytes, modification time in nanoseconds

_key_names: dict[type, tuple[str, dict[str, str]]] = {}


def register_key_name[Class: type](key_name: str, /, **field_names: str) -> Callable[[Class], Class]:
    """Return a decorator that makes `format_key` write a dataclass as `key_name`, whatever the class is called.

    Every dataclass that is part of a stored key needs it. `field_names` maps a renamed field to its name in the key.
    """

    def register_class(dataclass_type: Class) -> Class:
        _key_names[dataclass_type] = key_name, field_names
        return dataclass_type

    return register_class


def format_key(value: Any) -> str:
    """Return `value` as the text that is hashed. Stored keys depend on this format, so it must not change."""
    if type(value) in _key_names:
        key_name, field_names = _key_names[type(value)]
        fields = (
            f"{field_names.get(field.name, field.name)}={format_key(getattr(value, field.name))}"
            for field in dataclasses.fields(value)
        )
        return f"{key_name}({', '.join(fields)})"
    if type(value) is dict:
        return "{" + ", ".join(f"{format_key(key)}: {format_key(item)}" for key, item in value.items()) + "}"
    if type(value) is list:
        return f"[{', '.join(map(format_key, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(format_key, value))}{',' if len(value) == 1 else ''})"
    return repr(value)


def hash_chunks(chunks: Iterable[bytes], length: int = 64) -> str:
    """Return the first `length` hexadecimal digits of the SHA-256 of the concatenated `chunks`."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()[:length]


def hash_text(text: str, length: int) -> str:
    """Return the first `length` hexadecimal digits of the SHA-256 of `text` in UTF-8."""
    return hash_chunks([text.encode()], length)


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the content of `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_digest(*values: object, length: int = 12) -> str:
    """Return a key of `length` hexadecimal digits that identifies `values`."""
    return hash_text(format_key(values), length)


def get_file_signature(path: Path | str) -> FileSignature | None:
    """Return the size and modification time of `path`, or None if it is missing or inaccessible."""
    try:
        file_stat = Path(path).stat()
    except OSError:
        return None
    return file_stat.st_size, file_stat.st_mtime_ns


def get_file_signatures(paths: Iterable[Path | str]) -> list[FileSignature]:
    """Return the signatures of the `paths` that exist."""
    return [signature for path in paths if (signature := get_file_signature(path))]
