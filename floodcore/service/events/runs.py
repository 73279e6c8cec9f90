"""`EventRun`: one map of an event, combined with the event's threshold, layers and corrections."""

import contextlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import floodcore
from floodcore.analysis.comparison import SceneFiles
from floodcore.analysis.corrections import Corrections
from floodcore.errors import FloodcoreError, InputError
from floodcore.inference.detection import create_run_path
from floodcore.layers.config import DEFAULT_MAX_SLOPE_DEG, IMPACT_LAYERS, Layers
from floodcore.messages.catalog import Message
from floodcore.results.result import METADATA_FILE, Result, read_result
from floodcore.service.events import flood_sources, result_ref, store
from floodcore.service.events.schema import Drawing
from floodcore.service.events.store import FloodEvent
from floodcore.service.workspace import SAMPLE_ID_PREFIX, Workspace
from floodcore.utils import filesystem, hashing


@dataclass(frozen=True)
class EventRun:
    event: FloodEvent
    id: str

    @property
    def workspace(self) -> Workspace:
        return self.event.workspace

    @property
    def directory(self) -> Path:
        return self.workspace.get_result_directory(self.id)

    @property
    def is_shared(self) -> bool:
        return self.id.startswith(SAMPLE_ID_PREFIX)

    @property
    def unverified_result(self) -> Result:
        """The result, read without verifying its rasters; fast enough for listings."""
        return read_result(self.directory)

    @property
    def uncorrected_result(self) -> Result:
        """The result at the event's threshold, without the event's corrections."""
        return result_ref.open_cached_result(self.directory).at(self.event.state.threshold)

    def get_scenes(self) -> SceneFiles:
        """Return the input files of the map. Raises InputError if it was made from arrays, or they are missing."""
        result = self.unverified_result
        scenes = SceneFiles.from_result(result)
        if not (scenes.pre and scenes.post):
            raise InputError("scenes_not_kept", result.record.title)
        if not all(Path(path).exists() for path in (*scenes.pre, *scenes.post)):
            raise InputError("scenes_missing", result.record.title)
        return scenes

    def get_layers(self) -> Layers:
        fields: dict[str, Any] = {role: tuple(paths) for role in IMPACT_LAYERS if (paths := self.event.get_files(role))}
        if "dem" in fields:
            fields["max_slope_deg"] = 0  # `get_corrections` has the event's own limit
        return Layers(**fields, **vars(self.event.state.choices))

    def get_corrections(self) -> Corrections:
        """Return the event's corrections, except the drawings."""
        state = self.event.state
        return Corrections(
            min_patch_ha=state.min_patch_ha,
            dem=self.event.get_files("dem") if state.max_slope_deg else None,
            max_slope_deg=state.max_slope_deg or DEFAULT_MAX_SLOPE_DEG,
            permanent_water=self.event.get_files("permanent_water") if state.use_water else None,
            area=self.event.get_files("area"),
            dem_units=state.choices.dem_units,
        )

    def list_flood_sources(self) -> list[flood_sources.EventFloodSource]:
        state = self.event.state
        if not (state.flood_sources or any(role.startswith(flood_sources.ROLE_PREFIX) for role in state.files)):
            return []
        return flood_sources.list_flood_sources(self.event, self.unverified_result)

    def add_drawing(self, drawing: Drawing) -> None:
        flood_sources.add_drawing(self.event, self.unverified_result, drawing)

    def get_corrected_directory(self) -> Path:
        """Return the directory of the corrected result, which may not exist yet."""
        corrections = self.get_corrections()
        drawings = self.event.get_drawings("area", "erase")
        steps = corrections.to_steps()
        sources = self.list_flood_sources()
        if not (steps or drawings or sources):
            return self.directory
        file_signatures = hashing.get_file_signatures(
            [
                self.directory / METADATA_FILE,
                *(path for step in steps for path in step.paths),
                *(path for source in sources for path in source.paths),
            ]
        )
        threshold = self.event.state.threshold if corrections.min_patch_ha else None  # no other step depends on it
        name = hashing.compute_digest(
            self.id, steps, drawings, file_signatures, threshold, corrections.dem_units, *sources
        )
        return self.event.directory / f"corrected-{name}"

    def list_runs_of_same_pair(self) -> list[EventRun]:
        """Return the event's runs that have the same scenes as this one, oldest first."""
        scenes = SceneFiles.from_result(self.unverified_result)
        return [
            run
            for run in list_event_runs(self.event)
            if run == self or scenes.is_same_pair(SceneFiles.from_result(run.unverified_result))
        ]

    def get_runs_by_model(self) -> dict[str, EventRun]:
        """Return the latest run of the same scenes by model name, for models whose weights are unchanged."""
        models = self.workspace.load_models()
        runs_by_model = {}
        for run in self.list_runs_of_same_pair():
            metadata = run.unverified_result.record
            model = models.get(metadata.model.name)
            if model and model.compute_checksum(metadata.inputs.bands) == metadata.model.weights_sha256:
                runs_by_model[model.name] = run
        return runs_by_model

    def relabel(self, title: str, pre_date: str | None, post_date: str | None) -> EventRun:
        """Set `title` on the event and all its maps, and the dates on its maps of the same scenes.

        Returns this run, with a new id if it was a shared sample and had to be copied.
        """
        with store.event_lock:
            same_pair_runs = self.list_runs_of_same_pair()
            relabelled_run = self._relabel_result(title, pre_date, post_date)
            for run in list_event_runs(self.event):
                if run != relabelled_run:
                    run._relabel_result(title, *((pre_date, post_date) if run in same_pair_runs else ()))
            self.event.update_state(title=title)
        return relabelled_run

    def _relabel_result(self, title: str, pre_date: str | None = None, post_date: str | None = None) -> EventRun:
        if not self.is_shared:
            floodcore.relabel(self.unverified_result, title, pre_date, post_date)
            return self
        self.workspace.check_free_space(title, filesystem.get_directory_size_bytes(self.directory))
        copy_directory = create_run_path(self.workspace.root / "runs")
        with filesystem.atomic_directory(copy_directory) as staging_directory:
            shutil.copytree(self.directory, staging_directory, dirs_exist_ok=True)
            floodcore.relabel(read_result(staging_directory), title, pre_date, post_date)
        maps = self.event.state.maps
        self.event.update_state(
            maps={copy_directory.name if map_id == self.id else map_id: maps[map_id] for map_id in maps}
        )
        return EventRun(self.event, copy_directory.name)


def list_event_runs(event: FloodEvent) -> list[EventRun]:
    """Return the readable runs of `event`, oldest first."""
    readable_runs = []
    for map_id in event.state.maps:
        with contextlib.suppress(FloodcoreError):
            read_result(event.workspace.get_result_directory(map_id))
            readable_runs.append(EventRun(event, map_id))
    return readable_runs


def list_all_runs(workspace: Workspace) -> list[EventRun]:
    """Return the readable runs of every event in `workspace`, newest first."""
    return [run for event in store.list_readable_events(workspace) for run in reversed(list_event_runs(event))]


def find_run(workspace: Workspace, map_id: str) -> EventRun:
    for event, state in store.list_readable_events(workspace).items():
        if map_id in state.maps:
            return EventRun(event, map_id)
    raise InputError("run_not_found", Message("this_map"))
