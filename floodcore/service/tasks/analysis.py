"""Tasks that correct a map and compute its impact in a worker process."""

import contextlib
import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import shapely

import floodcore
from floodcore.analysis.added_flood import FloodSource
from floodcore.analysis.corrections import Corrections, write_corrected_result
from floodcore.analysis.exposure.check_first import CheckFirstRow, list_check_first_places
from floodcore.analysis.exposure.impact import FacilityRow, Impact
from floodcore.analysis.pass_corrections import adapt_corrections, find_overlapping_grid
from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.io import files
from floodcore.layers.aoi import open_aoi
from floodcore.layers.config import Layers
from floodcore.messages.catalog import Message
from floodcore.presentation.provenance import build_provenance
from floodcore.rendering.features import MapFeatures, build_map_features
from floodcore.results.result import Result
from floodcore.service import workspace
from floodcore.service.events.flood_sources import EventFloodSource
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.runs import EventRun, list_event_runs
from floodcore.service.events.schema import Drawing
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.utils import filesystem
from floodcore.utils.progress import ignore_progress

DRAWN_SOURCE_NAME = "drawn by hand"
MAX_FACILITY_ROWS = 2000  # of facilities of one type on a page. The CSV has them all


def _check_area_union(area_sources: list[list[Path]], result: Result, other_grids: Sequence[Grid]) -> None:
    """Raise InputError if reading `area_sources` together drops one, as polygons take precedence over a mask."""
    union, _ = open_aoi([path for area_source in area_sources for path in area_source], result.grid)
    for area_source in area_sources:
        if find_overlapping_grid(functools.partial(open_aoi, area_source), [result.grid, *other_grids]) != result.grid:
            continue
        shape, _ = open_aoi(area_source, result.grid)
        if (shape - union).area > 1:
            raise InputError("areas_do_not_join", area_source[0].name)


@dataclass(frozen=True)
class CorrectionTask(Task[None]):
    """Writes a corrected copy of a result to `output_directory`."""

    counts_towards_quota = True
    result_ref: ResultRef
    corrections: Corrections  # without the drawings
    drawings: list[Drawing]
    output_directory: Path
    flood_sources: tuple[EventFloodSource, ...] = ()
    other_grids: tuple[Grid, ...] = ()  # of the event's other maps, where they differ from that of `result_ref`

    def run(self, context: TaskContext) -> None:
        context.progress(0, Message("correcting"))
        result = self.result_ref.open()

        def write_drawings(label: str) -> list[Path]:
            selected_drawings = [drawing for drawing in self.drawings if drawing.label == label]
            return context.write_drawings(f"drawn {label}", selected_drawings, bool(result.grid.crs))

        drawn_area_paths = write_drawings("area")
        uploaded_area_paths = files.to_path_list(self.corrections.area)
        corrections = replace(
            self.corrections, erase=write_drawings("erase"), area=uploaded_area_paths + drawn_area_paths
        )
        result, corrections = adapt_corrections(result, corrections, self.other_grids, context.work_directory)
        if drawn_area_paths and uploaded_area_paths:
            _check_area_union([uploaded_area_paths, drawn_area_paths], result, self.other_grids)
        sources = []
        for number, (_, state, drawing, paths) in enumerate(self.flood_sources):
            if drawing:
                paths = context.write_drawings(f"drawn flood {number}", [drawing], bool(result.grid.crs))
            sources.append(FloodSource(paths, state.source or (DRAWN_SOURCE_NAME if drawing else ""), state.date))
        write_corrected_result(result, context.work_directory / OUTPUT_DIRECTORY_NAME, corrections, sources)

    def commit(self, work_directory: Path, output: None) -> None:
        if not self.output_directory.exists():
            filesystem.move_directory(work_directory / OUTPUT_DIRECTORY_NAME, self.output_directory)


def _list_other_grids(run: EventRun) -> tuple[Grid, ...]:
    """Return the distinct grids of the maps in the event of `run`, except that of `run` and those of damaged maps."""
    grids = []
    for other_run in list_event_runs(run.event):
        with contextlib.suppress(InputError):
            grids.append(other_run.uncorrected_result.grid)
    return tuple(grid for grid in dict.fromkeys(grids) if grid != run.uncorrected_result.grid)


def build_correction_task(run: EventRun) -> CorrectionTask:
    return CorrectionTask(
        ResultRef.from_result(run.uncorrected_result),
        run.get_corrections(),
        run.event.get_drawings("area", "erase"),
        run.get_corrected_directory(),
        tuple(run.list_flood_sources()),
        _list_other_grids(run),
    )


def compute_corrected_result(run: EventRun) -> Result:
    """Return the corrected result of `run`. If it does not exist yet, write it in this process rather than in a job."""
    directory = run.get_corrected_directory()
    if directory != run.directory and not directory.exists():
        task = build_correction_task(run)
        with workspace.create_work_directory() as work_directory:
            task.run(TaskContext(work_directory, ignore_progress, on_report=lambda metrics: None))
            task.commit(work_directory, None)
        directory = task.output_directory
    return ResultRef(directory, run.event.state.threshold).open()


def _limit_facilities_per_type(facilities: list[FacilityRow]) -> list[FacilityRow]:
    """Return at most MAX_FACILITY_ROWS rows of each type, so that a common type cannot displace a rare one."""
    counts = Counter[str]()
    retained_rows = []
    for row in facilities:
        counts[row["type"]] += 1
        if counts[row["type"]] <= MAX_FACILITY_ROWS:
            retained_rows.append(row)
    return retained_rows


class ImpactTaskOutput(NamedTuple):
    """The impact, the map features and the data credits of a result with its layers."""

    impact: Impact | None  # None without layers
    features: MapFeatures
    credits: str
    check_first: Sequence[CheckFirstRow] = ()  # also without layers


def _trim_impact(flood_impact: Impact) -> Impact:
    """Return `flood_impact` with limited facility rows, and without the geometries that `MapFeatures` duplicates."""
    warnings = list(flood_impact.warnings)
    visible_facilities = _limit_facilities_per_type(flood_impact.facilities)
    if len(visible_facilities) < len(flood_impact.facilities):
        warnings.append(
            Message("facilities_cut_short", shown=len(visible_facilities), count=len(flood_impact.facilities))
        )
    return replace(
        flood_impact,
        facilities=visible_facilities,
        access=flood_impact.access and replace(flood_impact.access, stretch_shapes=[]),
        district_shapes=list(shapely.envelope(flood_impact.district_shapes)),
        warnings=warnings,
        affected_population=flood_impact.affected_population[:0],
    )


@dataclass(frozen=True)
class ImpactTask(Task[ImpactTaskOutput]):
    result_ref: ResultRef
    layers: Layers

    def run(self, context: TaskContext) -> ImpactTaskOutput:
        context.progress(0, Message("counting"))
        result = self.result_ref.open()
        flood_impact = (
            floodcore.impact(result, self.layers) if self.layers.get_provided_paths() and result.grid.crs else None
        )
        features = build_map_features(result, self.layers, flood_impact)
        return ImpactTaskOutput(
            flood_impact and _trim_impact(flood_impact),
            features,
            build_provenance(result, self.layers).credits,
            flood_impact.check_first if flood_impact else list_check_first_places(result),
        )
