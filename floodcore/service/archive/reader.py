"""Import of an event file. `extract_event_file` validates it in a directory, and `install_event` moves that."""

import io
import itertools
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import shapely
import shapely.geometry

from floodcore.analysis.comparison import SceneFiles
from floodcore.errors import InputError
from floodcore.inference.detection import create_run_path
from floodcore.io import limits, raster
from floodcore.messages.catalog import Message
from floodcore.models import store as model_store
from floodcore.models.architectures import ARCHITECTURES
from floodcore.reports.options import ReportOptions
from floodcore.results import writer as result_writer
from floodcore.results.classes import threshold_to_percent
from floodcore.results.result import open_result, read_result
from floodcore.scenes.options import Reading
from floodcore.service.archive import format as archive_format
from floodcore.service.events import briefings, store
from floodcore.service.events.schema import (
    EVENT_FORMAT_VERSION,
    STATE_FILENAME,
    UPLOADS_DIRECTORY_NAME,
    Drawing,
    EventState,
)
from floodcore.service.events.store import FloodEvent
from floodcore.service.workspace import Workspace
from floodcore.utils import filesystem, hashing, serialization
from floodcore.utils.dates import Period
from floodcore.utils.progress import ProgressCallback

MAX_MODEL_STEM_CHARACTERS = 54  # leaves room for a number in the 60 characters of a model name
NEWER_FORMAT_CODES = ("newer_event", "newer_result")
PARSING_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError, OverflowError),
    *(FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError),
    *(zlib.error, zipfile.BadZipFile, shapely.errors.ShapelyError),
)


class ExtractedEvent(NamedTuple):
    """The validated contents of an event file, whose other members are in a directory."""

    state: EventState
    model_names: list[str]


class _BoundedFile(io.FileIO):
    """Refuses the one large read with which `zipfile` would load an oversized central directory."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > archive_format.MAX_INDEX_BYTES:
            raise _build_size_error("")
        return super().read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_SET and offset < 0:
            raise ValueError(f"the zip has a negative member offset: {offset}")
        return super().seek(offset, whence)


def _build_size_error(name: str) -> InputError:
    return InputError("event_file_too_large", name, gb=archive_format.MAX_GB, files=archive_format.MAX_MEMBERS)


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    """Report any fault in the content as one of the event file `name`, rather than of a temporary file."""
    try:
        yield
    except InputError as error:
        if error.code in ("over_quota", "disk_full"):
            raise
        if error.code == "event_file_too_large":
            raise _build_size_error(name) from error
        code = "event_file_newer" if error.code in NEWER_FORMAT_CODES else "event_file_damaged"
        raise InputError(code, name) from error
    except PARSING_ERRORS as error:
        raise InputError("event_file_damaged", name) from error


def _check_format_version(content: bytes, supported_version: int) -> None:
    if json.loads(content)["format"] > supported_version:
        raise InputError("newer_event", "")


def _read_manifest(archive: zipfile.ZipFile) -> archive_format.Manifest:
    """Validate the index of `archive` against the limits and against its manifest, without extracting anything."""
    members = archive.infolist()
    sizes = {member.filename: member.file_size for member in members}
    if archive_format.exceeds_limits(sizes, archive_format.MAX_GB) or any(
        member.file_size > max(limits.MAX_ZIP_RATIO * member.compress_size, limits.MIN_RATIO_CHECK_BYTES)
        for member in members
    ):
        raise _build_size_error("")

    def check_compression(member: zipfile.ZipInfo) -> zipfile.ZipInfo:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile bounds only these
            raise ValueError(f"member {member.filename!r} has compression method {member.compress_type}")
        return member

    with archive.open(check_compression(archive.getinfo(archive_format.MANIFEST_FILENAME))) as stream:
        content = b"".join(iter(lambda: stream.read(archive_format.CHUNK_BYTES), b""))
    _check_format_version(content, archive_format.FORMAT_VERSION)
    manifest = serialization.from_json(json.loads(content), archive_format.Manifest)
    names = [check_compression(member).filename for member in members]
    if sorted(names) != sorted({archive_format.MANIFEST_FILENAME, *manifest.members}):
        raise ValueError("the members of the zip differ from those in its manifest")
    if invalid_name := next(itertools.filterfalse(archive_format.is_member_name, manifest.members), None):
        raise ValueError(f"member name {invalid_name!r} is not in the layout of an event file")
    return manifest


def _extract_members(archive: zipfile.ZipFile, names: list[str], directory: Path, progress: ProgressCallback) -> None:
    """Write each of `names` as a regular file, whatever its attributes in `archive`. Reading verifies its CRC."""
    total_bytes, extracted_bytes = sum(member.file_size for member in archive.infolist()), 0
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        with archive.open(name) as member_stream, (directory / name).open("xb") as output_stream:
            while chunk := member_stream.read(archive_format.CHUNK_BYTES):
                extracted_bytes += output_stream.write(chunk)
                progress(extracted_bytes / total_bytes, Message("reading_files"))


def _check_path(path: str) -> str:
    if not archive_format.is_file_path(path):
        raise ValueError(f"path {path!r} is not under {UPLOADS_DIRECTORY_NAME}/")
    return path


def _normalize_drawing(drawing: Drawing) -> Drawing:
    """Return `drawing` with only the type and coordinates of its geometry, since a "crs" member can be a link."""
    geometry = {key: drawing.geometry[key] for key in ("type", "coordinates")}
    shapely.geometry.shape(geometry)
    return replace(drawing, geometry=geometry)


def _read_state(directory: Path) -> EventState:
    content = (directory / STATE_FILENAME).read_bytes()
    _check_format_version(content, EVENT_FORMAT_VERSION)
    state = serialization.from_json(json.loads(content), EventState)
    if list(state.maps) != list(map(str, range(max(len(state.maps), 1)))):
        raise ValueError(f"map ids must be the numbers from 0, got {list(state.maps)}")
    for path in itertools.chain(state.sidecars, *state.sidecars.values(), *state.files.values()):
        _check_path(path)
    if not (0 <= state.max_slope_deg <= 90 and state.min_patch_ha >= 0):
        raise ValueError(f"corrections are out of range: {state.max_slope_deg=}, {state.min_patch_ha=}")
    threshold_to_percent(state.threshold)
    ReportOptions(agency=state.agency, note=state.note)
    state = replace(
        state, sample=None, experiment=None, reading=Reading(), drawings=list(map(_normalize_drawing, state.drawings))
    )
    json.dumps(serialization.to_json(state), allow_nan=False, ensure_ascii=False).encode()
    return state


def _check_contents(directory: Path, manifest: archive_format.Manifest) -> EventState:
    state = _read_state(directory)
    for map_id in state.maps:
        result = open_result(directory / archive_format.get_map_directory_name(map_id))
        result_writer.update_metadata(result, archive_format.convert_result_paths(result.record, _check_path))
        for date in filter(None, (result.record.inputs.pre.date, result.record.inputs.post.date)):
            Period.parse(date)
    for record in briefings.read_briefing_log(directory).briefings:
        if record.pass_date:
            Period.parse(record.pass_date)
    for index, name in enumerate(manifest.models):
        model_store.import_model(
            directory / archive_format.get_model_member_name(index), name or "?", models_folder=directory / "installed"
        )
    return state


def extract_event_file(
    path: Path, name: str, directory: Path, workspace: Workspace, progress: ProgressCallback
) -> ExtractedEvent:
    """Extract and validate the event file `path`, called `name` in errors, in the empty `directory`."""
    if not path.is_file():
        raise InputError("no_such_file", path)
    try:
        with _translate_errors(name), _BoundedFile(path) as file, zipfile.ZipFile(file) as archive:
            manifest = _read_manifest(archive)
            workspace.check_free_space(name, sum(member.file_size for member in archive.infolist()))
            _extract_members(archive, manifest.members, directory, progress)
            return ExtractedEvent(_check_contents(directory, manifest), manifest.models)
    finally:
        raster.close_all_rasters()  # Windows can neither move nor delete an open file


def _hash_checkpoints(model_directory: Path) -> dict[str, str]:
    return {path.name: hashing.hash_file(path) for path in model_directory.glob("*.npz")}


def _select_model_directory(source: Path, models_directory: Path) -> Path:
    """Return the first of NAME, NAME-2, ... that is free or has the same checkpoints as the model in `source`."""
    numbered_names = (f"{source.name[:MAX_MODEL_STEM_CHARACTERS]}-{number}" for number in itertools.count(2))
    candidates = (models_directory / name for name in itertools.chain([source.name], numbered_names))
    checksums = _hash_checkpoints(source)
    return next(
        candidate
        for candidate in candidates
        if candidate.name.lower() not in ARCHITECTURES
        and (not candidate.exists() or _hash_checkpoints(candidate) == checksums)
    )


def _relocate_result(directory: Path, event: FloodEvent, model_names: dict[str, str]) -> list[str]:
    """Make the paths of the result in `directory` those in `event`. Returns the member names of its inputs."""
    result = read_result(directory)
    metadata = archive_format.convert_result_paths(result.record, lambda path: str(event.directory / path))
    model = replace(metadata.model, name=model_names.get(metadata.model.name, metadata.model.name))
    result_writer.update_metadata(result, replace(metadata, model=model))
    return SceneFiles.from_result(result).paths


def install_event(extracted: ExtractedEvent, directory: Path, workspace: Workspace) -> FloodEvent:
    """Move the event in `directory` into `workspace` as a new event. It replaces nothing, and a failure is undone."""
    event, state = FloodEvent.from_workspace(workspace), extracted.state
    with store.event_lock, ExitStack() as rollback:

        def move_directory(source: Path, destination: Path) -> None:
            filesystem.move_directory(source, destination)
            rollback.callback(filesystem.remove_directory, destination)

        model_names = {}
        for name in extracted.model_names:
            destination = _select_model_directory(directory / "installed" / name, workspace.models_directory)
            model_names[name] = destination.name
            if not destination.exists():
                move_directory(directory / "installed" / name, destination)
        map_sources = {number: directory / archive_format.get_map_directory_name(number) for number in state.maps}
        map_ids = {number: f"{create_run_path().name}-{number}" for number in state.maps}
        tuned = state.tuned if state.tuned and state.tuned.model in model_names else None
        state = replace(
            state,
            created=datetime.now(UTC).isoformat(timespec="milliseconds"),
            maps={map_ids[number]: _relocate_result(path, event, model_names) for number, path in map_sources.items()},
            tuned=tuned and replace(tuned, model=model_names[tuned.model], map_id=map_ids.get(tuned.map_id, "")),
        )
        filesystem.write_json(directory / "event" / STATE_FILENAME, serialization.to_json(state))
        for name in (UPLOADS_DIRECTORY_NAME, briefings.LOG_FILENAME):
            if (directory / name).exists():
                (directory / name).rename(directory / "event" / name)
        move_directory(directory / "event", event.directory)  # first, or another process would adopt the maps
        for number, path in map_sources.items():
            move_directory(path, workspace.get_result_directory(map_ids[number]))
        rollback.pop_all()
    return event
