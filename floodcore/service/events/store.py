"""`FloodEvent`: the scenes, layers, drawings, settings and maps of one flood, stored on disk."""

import contextlib
import filecmp
import itertools
import re
import secrets
import shutil
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from floodcore.errors import InputError
from floodcore.io import raster
from floodcore.layers.config import DEFAULT_MAX_SLOPE_DEG, LAYER_KINDS, LayerChoices
from floodcore.messages.catalog import Message
from floodcore.scenes.options import Reading
from floodcore.service.events import migration
from floodcore.service.events.schema import (
    EVENT_FORMAT_VERSION,
    SCENE_ROLES,
    STATE_FILENAME,
    UPLOADS_DIRECTORY_NAME,
    Drawing,
    DrawingLabel,
    EventState,
)
from floodcore.service.workspace import SAMPLE_ID_PREFIX, Workspace
from floodcore.utils import filesystem, serialization

MAX_SPARE_CORRECTIONS = 2  # corrected copies retained beyond one for each map, so that undo is fast

event_lock = threading.RLock()  # guards the read-modify-write of event.json by sessions, uploads and jobs


def close_and_remove_directory(directory: Path) -> None:
    """Remove `directory` after closing all rasters, because Windows cannot delete an open file."""
    raster.close_all_rasters()
    filesystem.remove_directory(directory)


def sanitize_filename(name: str) -> str:
    """Return `name` as a portable file name, changed as little as possible because readers parse it."""
    name = re.sub(r'[\x00-\x1f:*?"<>|]', "_", re.split(r"[/\\]", name)[-1]).strip(". ") or "upload"
    return name.encode()[-200:].decode(errors="ignore")


@dataclass(frozen=True)
class FloodEvent:
    workspace: Workspace
    id: str

    @staticmethod
    def from_workspace(workspace: Workspace) -> FloodEvent:
        """Return an event with a new id in `workspace`. Nothing is written until `create` is called."""
        return FloodEvent(workspace, secrets.token_hex(8))

    @property
    def directory(self) -> Path:
        return self.workspace.root / "events" / self.id

    @property
    def exists(self) -> bool:
        return self.directory.exists()

    @property
    def state(self) -> EventState:
        with event_lock:
            if not self.exists:
                raise InputError("event_not_found", Message("this_event"))
            try:
                stored_json = filesystem.read_json(self.directory / STATE_FILENAME)
                if stored_json["format"] > EVENT_FORMAT_VERSION:
                    raise InputError("newer_event", self.id)
                return serialization.from_json(stored_json, EventState)
            except (OSError, ValueError, LookupError, TypeError) as error:
                raise InputError("event_damaged", self.id) from error

    @property
    def title(self) -> str:
        state = self.state
        scenes = [Path(path).name for role in ("post", "pre") for path in state.files.get(role, ())]
        return state.title or next(iter(scenes), "Untitled")

    def create(self, **fields: Any) -> FloodEvent:
        """Write the event with the initial state `fields`, unless it exists, and return it."""
        with event_lock:
            if not self.exists:
                state = EventState(created=datetime.now(UTC).isoformat(timespec="milliseconds"), **fields)
                with filesystem.atomic_directory(self.directory) as staging_directory:
                    filesystem.write_json(staging_directory / STATE_FILENAME, serialization.to_json(state))
        return self

    def update_state(self, **fields: Any) -> None:
        with event_lock:
            filesystem.write_json(self.directory / STATE_FILENAME, serialization.to_json(replace(self.state, **fields)))

    # Files

    def _to_stored_paths(self, paths: Iterable[Path | str]) -> list[str]:
        parsed_paths = map(Path, paths)
        return [
            path.relative_to(self.directory).as_posix() if path.is_relative_to(self.directory) else str(path)
            for path in parsed_paths
        ]

    def get_files(self, role: str) -> list[Path]:
        return [self.directory / path for path in self.state.files.get(role, ())] if self.exists else []

    def set_files(self, role: str, paths: Iterable[Path | str]) -> None:
        with event_lock:
            state = self.state
            files = state.files | {role: list(dict.fromkeys(self._to_stored_paths(paths)))}
            # The layer's choices applied to the previous files, and could silently misread the new ones.
            option_fields = LAYER_KINDS[role].option_fields if role in LAYER_KINDS else ()
            default_choices = {name: getattr(LayerChoices(), name) for name in option_fields}
            self.update_state(
                files={role: role_paths for role, role_paths in files.items() if role_paths},
                choices=replace(state.choices, **default_choices),
            )

    def update_choices(self, **choices: Any) -> None:
        """Set fields of the event's LayerChoices."""
        with event_lock:
            self.update_state(choices=replace(self.state.choices, **choices))

    def add_files(self, role: str, paths: Iterable[Path]) -> None:
        """Add `paths` to `role`. Adding a DEM or permanent water also enables its correction."""
        with event_lock:
            if role in SCENE_ROLES:
                self.create()
            self.set_files(role, [*self.get_files(role), *paths])
            if role == "dem":
                self.update_state(max_slope_deg=self.state.max_slope_deg or DEFAULT_MAX_SLOPE_DEG)
            if role == "permanent_water":
                self.update_state(use_water=True)

    def remove_file(self, role: str, path: Path) -> None:
        """Remove `path` from `role`. `delete_unused_files` later deletes it if it is an unreferenced upload."""
        with event_lock:
            self.set_files(role, [other_path for other_path in self.get_files(role) if other_path != path])

    def clear_scenes(self) -> None:
        with event_lock:
            files = {role: paths for role, paths in self.state.files.items() if role not in SCENE_ROLES}
            self.update_state(files=files, reading=Reading())

    def swap_scenes(self) -> None:
        """Exchange the unmapped before and after scenes, each with its read options."""
        with event_lock:
            state = self.state
            swapped_roles = {"pre": "post", "post": "pre"}
            self.update_state(
                files={swapped_roles.get(role, role): paths for role, paths in state.files.items()},
                reading=Reading(pre=state.reading.post, post=state.reading.pre),
            )

    def generate_upload_directory(self) -> Path:
        return self.directory / UPLOADS_DIRECTORY_NAME / secrets.token_hex(4)

    def add_upload(self, role: str, name: str, received_path: Path) -> None:
        """Move `received_path` beside the other files of `role`, where readers look for sidecars. Never overwrites."""
        name = sanitize_filename(name)
        if any(
            existing_path.name == name and existing_path.is_file() and filecmp.cmp(existing_path, received_path, False)
            for existing_path in self.get_files(role)
        ):
            return  # a second copy of a layer would count everything twice
        with event_lock:
            self.workspace.check_quota(name, received_path.stat().st_size)  # other uploads may have finished since
            upload_directories = [path.parent for path in self.get_files(role) if path.is_relative_to(self.directory)]
            candidate_directories = itertools.chain(upload_directories, [self.generate_upload_directory()])
            path = next(directory / name for directory in candidate_directories if not (directory / name).exists())
            self.add_files(role, [path])
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(received_path, path)

    # Maps

    def add_map(self, map_id: str, inputs: Iterable[Path | str] = ()) -> None:
        with event_lock:
            self.update_state(maps=self.state.maps | {map_id: self._to_stored_paths(inputs)})

    def remove_map(self, map_id: str) -> None:
        """Remove `map_id`, and delete its result unless it is a shared sample or another event lists it."""
        with event_lock:
            if map_id not in self.state.maps:
                return
            other_states = (
                state for event, state in _load_event_states(self.workspace).items() if state and event != self
            )
            if not map_id.startswith(SAMPLE_ID_PREFIX) and all(map_id not in state.maps for state in other_states):
                close_and_remove_directory(self.workspace.get_result_directory(map_id))
            self.update_state(
                maps={other_id: paths for other_id, paths in self.state.maps.items() if other_id != map_id}
            )

    # Drawings

    def get_drawings(self, *labels: DrawingLabel) -> list[Drawing]:
        return [drawing for drawing in self.state.drawings if drawing.label in labels]

    def add_drawing(self, drawing: Drawing) -> None:
        """Add `drawing` unless its id is known or undone, because a page resends all of its drawings."""
        with event_lock:
            state = self.state
            if drawing.id not in (*state.undone, *(existing_drawing.id for existing_drawing in state.drawings)):
                self.update_state(drawings=[*state.drawings, drawing])

    def undo_drawing(self, drawing_id: str) -> None:
        with event_lock:
            state = self.state
            remaining_drawings = [drawing for drawing in state.drawings if drawing.id != drawing_id]
            self.update_state(drawings=remaining_drawings, undone=[*state.undone, drawing_id])

    # Disk usage

    def _get_referenced_paths(self) -> set[Path]:
        state = self.state
        used_paths = [path for paths in (*state.files.values(), *state.maps.values()) for path in paths]
        return {self.directory / name for path in used_paths for name in (path, *state.sidecars.get(path, ()))}

    def compute_size_bytes(self) -> int:
        map_directories = [
            self.workspace.get_result_directory(name)
            for name in self.state.maps
            if not name.startswith(SAMPLE_ID_PREFIX)
        ]
        return sum(
            map(
                filesystem.get_directory_size_bytes,
                (self.directory, *map_directories, *self._get_legacy_input_directories()),
            )
        )

    def delete_unused_files(self) -> None:
        """Delete unreferenced uploads and old corrected copies. The event must have no pending job."""
        with event_lock:
            referenced_paths = self._get_referenced_paths()
            if not (referenced_paths or self.state.maps):
                close_and_remove_directory(self.directory)
                return
            required_paths = referenced_paths | {parent for path in referenced_paths for parent in path.parents}
            for path in sorted((self.directory / UPLOADS_DIRECTORY_NAME).rglob("*"), reverse=True):
                if path not in required_paths and referenced_paths.isdisjoint(path.parents):
                    with contextlib.suppress(OSError):  # an open file is deleted by the next call
                        path.rmdir() if path.is_dir() else path.unlink()
            corrected_directories = sorted(
                self.directory.glob("corrected-*"), key=lambda path: path.stat().st_mtime, reverse=True
            )
            for stale_directory in corrected_directories[len(self.state.maps) + MAX_SPARE_CORRECTIONS :]:
                close_and_remove_directory(stale_directory)

    def _get_legacy_input_directories(self) -> set[Path]:
        """Return the event's upload directories from 0.1.0, which several runs could share."""
        inputs_directory = self.workspace.root / "inputs"
        return {
            inputs_directory / path.relative_to(inputs_directory).parts[0]
            for path in self._get_referenced_paths()
            if path.is_relative_to(inputs_directory)
        }

    def delete(self) -> None:
        """Delete the event with its maps and uploads. A damaged event's maps are unknown, so they become events."""
        with event_lock:
            with contextlib.suppress(InputError):
                other_events = [event for event in list_readable_events(self.workspace) if event != self]
                for directory in self._get_legacy_input_directories().difference(
                    *(event._get_legacy_input_directories() for event in other_events)
                ):
                    close_and_remove_directory(directory)
                for map_id in self.state.maps:
                    self.remove_map(map_id)
            close_and_remove_directory(self.directory)


def _load_event_states(workspace: Workspace) -> dict[FloodEvent, EventState | None]:
    states: dict[FloodEvent, EventState | None] = {}
    for directory in workspace.root.glob("events/[!.]*"):
        event = FloodEvent(workspace, directory.name)
        try:
            states[event] = event.state
        except InputError:
            states[event] = None
    return states


def _release_map(event: FloodEvent, state: EventState) -> None:
    """Undo the adoption of the map `event.id`. If the user has edited `event` since, it keeps a copy of the map."""
    workspace, map_id = event.workspace, event.id
    maps = dict(state.maps)
    input_paths = maps.pop(map_id)
    if workspace.get_result_directory(map_id).exists():
        if state == migration.build_initial_state(workspace, map_id):
            close_and_remove_directory(event.directory)
            return
        copy_id = f"{map_id}-{secrets.token_hex(3)}"
        with filesystem.atomic_directory(workspace.get_result_directory(copy_id)) as staging_directory:
            shutil.copytree(workspace.get_result_directory(map_id), staging_directory, dirs_exist_ok=True)
        maps = {copy_id: input_paths} | maps
    event.update_state(maps=maps)


def _find_duplicate_owners(states: dict[FloodEvent, EventState | None]) -> dict[FloodEvent, EventState]:
    """Return the events that adopted a map while its owner was unreadable, if that owner is readable again."""
    readable = {event: state for event, state in states.items() if state}
    owned_ids = {map_id for event, state in readable.items() for map_id in state.maps if map_id != event.id}
    return {
        event: state
        for event, state in readable.items()
        if event.id in owned_ids and event.id in state.maps and not event.id.startswith(SAMPLE_ID_PREFIX)
    }


def list_events(workspace: Workspace) -> dict[FloodEvent, EventState | None]:
    """Return each event's state (None if damaged), newest first. Creates events for maps that have none."""
    with event_lock:
        states = _load_event_states(workspace)
        if duplicate_owners := _find_duplicate_owners(states):
            for owner, owner_state in duplicate_owners.items():
                _release_map(owner, owner_state)
            states = _load_event_states(workspace)
        owned_map_ids = {
            map_id for event, state in states.items() for map_id in (event.id, *(state.maps if state else ()))
        }
        if orphan_map_ids := [map_id for map_id in migration.list_map_ids(workspace) if map_id not in owned_map_ids]:
            for map_id in orphan_map_ids:
                migration.create_event_for_result(workspace, map_id, FloodEvent(workspace, map_id).directory)
            states = _load_event_states(workspace)
    return dict(sorted(states.items(), key=lambda item: (item[1].created if item[1] else "", item[0].id), reverse=True))


def list_readable_events(workspace: Workspace) -> dict[FloodEvent, EventState]:
    return {event: state for event, state in list_events(workspace).items() if state}


def get_or_create_sample_event(workspace: Workspace, sample: str, title: str) -> FloodEvent:
    """Return the event for `sample` in `workspace`, creating it with `title` if there is none."""
    with event_lock:
        matching_events = (event for event, state in list_readable_events(workspace).items() if state.sample == sample)
        return next(matching_events, None) or FloodEvent.from_workspace(workspace).create(title=title, sample=sample)
