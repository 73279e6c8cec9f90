"""Creates events for results that have none: those from `floodcore detect`, and runs stored by 0.1.0.

0.1.0 stored a run's settings, layers and drawings in desk/<run>. That directory becomes the event's directory.
"""

import contextlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from floodcore.analysis.comparison import SceneFiles
from floodcore.catalog.providers import registry
from floodcore.errors import FloodcoreError
from floodcore.results.result import read_result
from floodcore.service.events.schema import STATE_FILENAME, UPLOADS_DIRECTORY_NAME, Drawing, EventState
from floodcore.service.workspace import SAMPLE_ID_PREFIX, Workspace
from floodcore.utils import filesystem, serialization

CORRUPTION_ERRORS = (FloodcoreError, OSError, ValueError, LookupError, TypeError)


@dataclass(frozen=True)
class _LegacyRunState:
    """state.json of 0.1.0."""

    threshold: float
    min_patch_ha: float
    max_slope_deg: float
    use_water: bool
    layers: dict[str, list[str]]


def list_map_ids(workspace: Workspace) -> list[str]:
    """Return the ids of the results in `workspace`, and of the samples that were opened in 0.1.0."""
    candidate_paths = (*workspace.root.glob("runs/[!.]*"), *workspace.root.glob(f"desk/{SAMPLE_ID_PREFIX}*"))
    return sorted(path.name for path in candidate_paths if path.is_dir())


def find_fetched_layers(fetch_directory: Path) -> dict[str, list[str]]:
    """Return the layer paths in `fetch_directory` by role, or an empty dict if `fetch` did not write it."""
    paths_by_role = (
        registry.find_fetched_layers(fetch_directory) if (fetch_directory / "post" / "pass.json").exists() else {}
    )
    return {role: [str(path)] for role, path in paths_by_role.items()}


def _merge_result(state: EventState, result_directory: Path) -> EventState:
    result = read_result(result_directory)
    scenes = SceneFiles.from_result(result)
    return replace(
        state,
        created=result.record.created,
        title=result.record.title,
        maps={result_directory.name: scenes.paths},
        files=find_fetched_layers(Path(scenes.post[0]).parent) if scenes.post else {},
        threshold=result.threshold,
    )


def _migrate_layer_path(path: str, map_id: str) -> str:
    """Return an uploaded layer's `path` relative to its new event directory; other paths are unchanged."""
    _, separator, relative_path = Path(path).as_posix().partition(f"/desk/{map_id}/layers/")
    return f"{UPLOADS_DIRECTORY_NAME}/{relative_path}" if separator else path


def _merge_legacy_state(state: EventState, legacy_directory: Path) -> EventState:
    legacy_state = serialization.from_json(filesystem.read_json(legacy_directory / "state.json"), _LegacyRunState)
    return replace(
        state,
        threshold=legacy_state.threshold,
        min_patch_ha=legacy_state.min_patch_ha,
        max_slope_deg=legacy_state.max_slope_deg,
        use_water=legacy_state.use_water,
        files={
            role: [_migrate_layer_path(path, legacy_directory.name) for path in paths]
            for role, paths in legacy_state.layers.items()
        },
    )


def _read_legacy_drawings(path: Path) -> list[Drawing]:
    return [
        Drawing(
            feature["properties"].get("drawn", f"{path.stem}-{index}"),
            feature["properties"]["label"],
            feature["geometry"],
        )
        for index, feature in enumerate(filesystem.read_json(path)["features"])
    ]


def build_initial_state(workspace: Workspace, map_id: str) -> EventState:
    """Return the state that `create_event_for_result` gives the event of `map_id`."""
    legacy_directory = workspace.root / "desk" / map_id
    result = workspace.get_result_directory(map_id)
    modified = (result if result.exists() else legacy_directory).stat().st_mtime
    state = EventState(
        created=datetime.fromtimestamp(modified, UTC).isoformat(timespec="seconds"),
        title=map_id,
        sample=map_id.split("~")[1] if map_id.startswith(SAMPLE_ID_PREFIX) else None,
        maps={map_id: []},
    )
    # Each file is read independently, so that a damaged or missing one does not lose the others.
    with contextlib.suppress(*CORRUPTION_ERRORS):
        state = _merge_result(state, result)
    with contextlib.suppress(*CORRUPTION_ERRORS):
        state = _merge_legacy_state(state, legacy_directory)
    for kind in ("area", "erase", "labels"):
        with contextlib.suppress(*CORRUPTION_ERRORS):
            state = replace(
                state, drawings=state.drawings + _read_legacy_drawings(legacy_directory / f"{kind}.geojson")
            )
    return state


def create_event_for_result(workspace: Workspace, map_id: str, event_directory: Path) -> None:
    """Create `event_directory` for `map_id`. The rename comes last, so an interrupted migration runs again."""
    legacy_directory = workspace.root / "desk" / map_id
    filesystem.write_json(
        legacy_directory / STATE_FILENAME, serialization.to_json(build_initial_state(workspace, map_id))
    )
    if (legacy_directory / "layers").exists():
        (legacy_directory / "layers").rename(legacy_directory / UPLOADS_DIRECTORY_NAME)
    event_directory.parent.mkdir(exist_ok=True)
    legacy_directory.rename(event_directory)
