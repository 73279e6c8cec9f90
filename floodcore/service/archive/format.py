"""The layout and limits of an event file. It is a zip of these members:

    manifest.json    `Manifest`
    event.json       the `EventState`, whose map ids are the numbers below
    briefings.json   the `BriefingLog`
    maps/N/          a result directory
    models/N.zip     a model, as `export_model` writes it
    files/N/DIR/     layers, evidence and any scenes

Every path in the JSON members is a member name under files/. That of a scene need not be in the zip.
"""

import ntpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from floodcore.results.metadata import ResultMetadata
from floodcore.results.result import RESULT_FILES
from floodcore.service.events.briefings import LOG_FILENAME
from floodcore.service.events.schema import STATE_FILENAME, UPLOADS_DIRECTORY_NAME
from floodcore.service.events.store import sanitize_filename

FORMAT_VERSION = 1
SUFFIX = ".floodcore"
MANIFEST_FILENAME = "manifest.json"
MAP_FILENAMES = tuple(name for name in RESULT_FILES if not name.endswith(".aux.xml"))  # which a GIS may have added

MAX_GB = 20  # after decompression
MAX_MEMBERS = 20_000
MAX_JSON_BYTES = 2**25  # of each JSON member outside files/
MAX_INDEX_BYTES = 2**23  # of the zip's central directory
MAX_PATH_DEPTH = 16
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Manifest:
    """The contents of manifest.json. Field names are its JSON keys."""

    format: int
    members: list[str]  # all others, so that a missing one is detected
    models: list[str]  # their names, in the order of models/N.zip


def get_map_directory_name(map_id: str) -> str:
    return f"maps/{map_id}"


def get_model_member_name(index: int) -> str:
    return f"models/{index}.zip"


def sanitize_component(name: str) -> str:
    """Return `name` as a path component that every operating system treats as an ordinary file."""
    name = sanitize_filename(sanitize_filename(name))  # truncation can expose a leading dot
    return sanitize_filename(f"_{name}") if ntpath.isreserved(name) else name


def is_file_path(path: str) -> bool:
    """Return whether `path` is relative, portable and under files/."""
    root, *components = path.split("/")
    return (
        root == UPLOADS_DIRECTORY_NAME
        and 0 < len(components) <= MAX_PATH_DEPTH
        and all(component == sanitize_component(component) for component in components)
    )


def is_database_journal(name: str) -> bool:
    """Return whether `name` is a SQLite journal, which would alter a GeoPackage after its schema was checked."""
    return name.lower().endswith((".gpkg-wal", ".gpkg-shm", ".gpkg-journal"))


def is_member_name(name: str) -> bool:
    map_match = re.fullmatch(r"maps/[0-9]{1,5}/(.+)", name)
    return (
        name in (STATE_FILENAME, LOG_FILENAME)
        or bool(map_match and map_match[1] in MAP_FILENAMES or re.fullmatch(r"models/[0-9]{1,5}\.zip", name))
        or (is_file_path(name) and not is_database_journal(name))
    )


def exceeds_limits(sizes: Mapping[str, int], max_gb: float) -> bool:
    """Return whether members with `sizes`, in bytes by name, are too many or too large."""
    metadata_sizes = (
        size_bytes
        for name, size_bytes in sizes.items()
        if name.endswith(".json") and not name.startswith(f"{UPLOADS_DIRECTORY_NAME}/")
    )
    return (
        len(sizes) > MAX_MEMBERS
        or sum(sizes.values()) > max_gb * 1e9
        or max(metadata_sizes, default=0) > MAX_JSON_BYTES
    )


def convert_result_paths(metadata: ResultMetadata, convert: Callable[[str], str]) -> ResultMetadata:
    """Return `metadata` with `convert` applied to every path."""

    def convert_entry[Entry](entry: Entry) -> Entry:
        return entry and replace(entry, paths=list(map(convert, entry.paths)))  # type: ignore[type-var, attr-defined]

    inputs = metadata.inputs
    return replace(
        metadata,
        inputs=replace(
            inputs,
            pre=convert_entry(inputs.pre),
            post=convert_entry(inputs.post),
            reference=convert_entry(inputs.reference),
            area=list(map(convert, inputs.area)),
        ),
        corrections=list(map(convert_entry, metadata.corrections)),
        added_flood=metadata.added_flood and list(map(convert_entry, metadata.added_flood)),
    )
