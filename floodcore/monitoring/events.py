"""Mirror a watched area as an ordinary event of the app.

The event has its own hard links to the maps, so editing or deleting it changes neither the area's maps nor its alerts.
"""

import os
import shutil
from pathlib import Path

from floodcore.catalog.providers import registry
from floodcore.monitoring.state import AreaState, PassRecord, WatchedArea
from floodcore.service.events import store
from floodcore.service.events.store import FloodEvent
from floodcore.service.workspace import Workspace
from floodcore.utils import filesystem


def get_map_id(state: AreaState, record: PassRecord) -> str:
    return f"{state.id}-{record.key}-{record.revision}"


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:  # another file system, or one without hard links
        shutil.copy2(source, destination)


def _link_result(source: Path, destination: Path) -> None:
    with filesystem.atomic_directory(destination) as staging_directory:
        shutil.copytree(source, staging_directory, copy_function=_link_or_copy, dirs_exist_ok=True)


def sync_event(workspace: Workspace, area: WatchedArea) -> FloodEvent | None:
    """Create or update the event of `area` in `workspace`, and return it. Return None if the area has no map yet."""
    state = area.read_state()
    if not state or not (records := [item for item in state.mapped_passes if area.get_map_directory(item).exists()]):
        return None
    with store.event_lock:
        event = FloodEvent(workspace, state.id).create(title=area.name, max_slope_deg=0.0)  # the maps are corrected
        event_state = event.state
        if event_state.title in (state.name, *state.former_names) and event_state.title != area.name:
            event.update_state(title=area.name)
        for record in records:
            map_id = get_map_id(state, record)
            if map_id not in event_state.maps:
                event.add_map(map_id)  # before its directory exists, or the app would adopt that as a new event
            if not workspace.get_result_directory(map_id).exists():
                _link_result(area.get_map_directory(record), workspace.get_result_directory(map_id))
        map_ids = {get_map_id(state, record) for record in records}
        if not map_ids <= event_state.maps.keys():
            for role, path in registry.find_fetched_layers(area.directory).items():
                if not any(layer_path.exists() for layer_path in event.get_files(role)):
                    event.set_files(role, [path])
        for map_id in event_state.maps.keys() - map_ids:
            if any(map_id.startswith(f"{state.id}-{record.key}-") for record in records):  # an earlier revision
                event.remove_map(map_id)
    return event
