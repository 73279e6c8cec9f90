"""Export of an event as one file."""

import json
import shutil
import sqlite3
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from floodcore.errors import InputError
from floodcore.io import files, ownership
from floodcore.io.sqlite import has_write_ahead_log, open_database
from floodcore.messages.catalog import Message
from floodcore.models import registry
from floodcore.models.store import export_model
from floodcore.results import writer as result_writer
from floodcore.results.result import METADATA_FILE, Result, open_result
from floodcore.service.archive import format as archive_format
from floodcore.service.archive.paths import MemberTable
from floodcore.service.events import briefings, flood_sources
from floodcore.service.events.briefings import BriefingRecord
from floodcore.service.events.schema import DATASET_ROLE, SCENE_ROLES, STATE_FILENAME, EventState
from floodcore.service.events.store import FloodEvent
from floodcore.utils import filesystem, serialization
from floodcore.utils.progress import ProgressCallback

# Deflate would take most of the time, and gain little: these are compressed already, or are radar speckle.
STORED_SUFFIXES = (*files.SCENE_SUFFIXES, *files.PARQUET_SUFFIXES, ".zip", ".kmz", ".gz", ".pbf", ".xlsx")


@dataclass(frozen=True)
class EventContents:
    """What an event file is written from."""

    state: EventState
    directory: Path  # that relative paths in `state` start from
    results: Mapping[str, Result]  # by map id, oldest first
    models_directory: Path
    briefings: Sequence[BriefingRecord] = ()

    @staticmethod
    def from_event(event: FloodEvent) -> EventContents:
        state, workspace = event.state, event.workspace
        if not state.maps:
            raise InputError("event_has_no_map", event.title)
        results = {map_id: open_result(workspace.get_result_directory(map_id)) for map_id in state.maps}
        log = briefings.read_briefing_log(event.directory)
        return EventContents(state, event.directory, results, workspace.models_directory, log.briefings)


def _select_models(contents: EventContents) -> list[registry.FloodModel]:
    """Return the user's models that the event tuned, or that made one of its maps."""
    tuned_name = contents.state.tuned and contents.state.tuned.model
    records = [result.record for result in contents.results.values()]
    return [
        model
        for model in registry.list_models(contents.models_directory)
        if not model.is_bundled
        and (
            model.name == tuned_name
            or any(
                record.model.name == model.name
                and record.model.weights_sha256 == model.compute_checksum(record.inputs.bands)
                for record in records
            )
        )
    ]


def _select_existing_paths(paths: Sequence[str]) -> list[Path]:
    """Return the inputs of a map that still exist. Monitoring deletes old scenes."""
    return [path for path in map(Path, paths) if path.is_absolute() and path.exists()]


def _stage_result(result: Result, directory: Path, members: MemberTable, include_scenes: bool) -> Result:
    """Write the result.json of `result` to `directory` with member names for paths, and return that result."""
    inputs = result.record.inputs
    if include_scenes:
        label_paths = [*(inputs.reference.paths if inputs.reference else ()), *inputs.area]
        members.add_inputs(_select_existing_paths(label_paths))
        members.add_inputs(_select_existing_paths([*inputs.pre.paths, *inputs.post.paths]), is_scene=True)
    metadata = archive_format.convert_result_paths(result.record, members.get_member_name)
    metadata = replace(metadata, messages=list(map(members.remove_directories, metadata.messages)))
    return result_writer.update_metadata(replace(result, folder=directory), metadata)


def _stage_metadata(contents: EventContents, directory: Path, include_scenes: bool) -> dict[str, Path]:
    """Write the JSON members and the models to `directory`, and return the source of every member by name."""
    members, state = MemberTable(), contents.state
    sources: dict[str, Path] = {}
    map_numbers = {map_id: str(number) for number, map_id in enumerate(contents.results)}
    roles: dict[str, str] = {}  # the role of a pass depends on the paths of its scene
    for map_id, result in contents.results.items():
        map_name = archive_format.get_map_directory_name(map_numbers[map_id])
        staged_result = _stage_result(result, directory / map_name, members, include_scenes)
        roles[flood_sources.get_upload_role(result)] = flood_sources.get_upload_role(staged_result)
        for name in archive_format.MAP_FILENAMES:
            if name != METADATA_FILE and (result.folder / name).exists():
                sources[f"{map_name}/{name}"] = result.folder / name

    def convert_role(role: str) -> str:
        return roles.get(role, role)

    stored_files = {
        convert_role(role): members.add_inputs(contents.directory / path for path in paths)
        for role, paths in state.files.items()
        if role not in (*SCENE_ROLES, DATASET_ROLE)
    }
    stored_state = replace(
        state,
        sample=None,
        experiment=None,
        maps={number: [] for number in map_numbers.values()},
        files=stored_files,
        sidecars=members.list_sidecars(),
        flood_sources={
            convert_role(key): replace(source, pass_role=convert_role(source.pass_role))
            for key, source in state.flood_sources.items()
        },
        tuned=state.tuned and replace(state.tuned, map_id=map_numbers.get(state.tuned.map_id, "")),
    )
    filesystem.write_json(directory / STATE_FILENAME, serialization.to_json(stored_state))
    briefings.write_briefing_log(
        directory, [replace(record, pass_role=convert_role(record.pass_role)) for record in contents.briefings]
    )
    models = _select_models(contents)
    for index, model in enumerate(models):
        export_model(model, directory / archive_format.get_model_member_name(index))
    sources |= {path.relative_to(directory).as_posix(): path for path in sorted(directory.rglob("*")) if path.is_file()}
    sources |= members.sources
    manifest = archive_format.Manifest(archive_format.FORMAT_VERSION, list(sources), [model.name for model in models])
    manifest_path = directory / archive_format.MANIFEST_FILENAME
    manifest_path.write_text(json.dumps(serialization.to_json(manifest), indent=1), "ascii")
    return {manifest_path.name: manifest_path} | sources


def _snapshot_database(path: Path, snapshot_path: Path) -> Path:
    """Return a copy of the GeoPackage `path` with its write-ahead log applied. A GIS that has it open leaves one."""
    try:
        with closing(open_database(path)) as database, closing(sqlite3.connect(snapshot_path)) as snapshot:
            database.backup(snapshot)
    except sqlite3.Error as error:
        raise InputError("file_unreadable", path.name) from error
    return snapshot_path


def _write_zip(path: Path, sources: dict[str, Path], total_bytes: int, progress: ProgressCallback) -> None:
    written_bytes = 0
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = ownership.PROJECT_COMMENT
        for name, source in sources.items():
            member = zipfile.ZipInfo(name)  # without the time and permissions of `source`
            member.file_size = source.stat().st_size
            if source.suffix.lower() not in STORED_SUFFIXES:
                member.compress_type, member.compress_level = zipfile.ZIP_DEFLATED, 1
            with source.open("rb") as source_stream, archive.open(member, "w") as member_stream:
                while chunk := source_stream.read(archive_format.CHUNK_BYTES):
                    written_bytes += member_stream.write(chunk)
                    progress(written_bytes / total_bytes, Message("exporting"))


def write_event_file(
    contents: EventContents,
    output_path: Path,
    include_scenes: bool,
    progress: ProgressCallback,
    max_gb: float = archive_format.MAX_GB,
) -> None:
    """Write `contents` to `output_path` atomically. Raises InputError if it has more than `max_gb` of data."""
    with (
        result_writer.translate_write_errors(output_path),
        filesystem.atomic_file(output_path) as temporary_path,
        filesystem.temporary_directory(temporary_path.parent) as staging_directory,
    ):
        sources = _stage_metadata(contents, staging_directory, include_scenes)
        for index, (name, source) in enumerate(sources.items()):
            if source.suffix.lower() == ".gpkg" and has_write_ahead_log(source):
                sources[name] = _snapshot_database(source, staging_directory / f"{index}.gpkg")
        sizes = {name: source.stat().st_size for name, source in sources.items()}
        if archive_format.exceeds_limits(sizes, max_gb):
            raise InputError("event_too_large", contents.state.title, gb=max_gb, files=archive_format.MAX_MEMBERS)
        if sum(sizes.values()) > shutil.disk_usage(staging_directory).free:
            raise InputError("disk_full", output_path.name)
        _write_zip(temporary_path, sources, sum(sizes.values()), progress)
        for result in contents.results.values():
            result.check_unchanged()
