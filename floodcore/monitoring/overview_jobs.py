"""The jobs of the Overview page: the overview, the images and the event of one row, and the downloads."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import floodcore
from floodcore.analysis.overview import Bounds, Overview, OverviewRow
from floodcore.analysis.temporal.timeline import compute_common_grid
from floodcore.errors import InputError
from floodcore.exports.frequency import write_frequency_geotiff
from floodcore.geo import mercator
from floodcore.io.raster import limit_gdal_cache
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import current_language, tr
from floodcore.monitoring import overview, registry, summaries
from floodcore.monitoring.config import read_config
from floodcore.monitoring.events import sync_event
from floodcore.monitoring.state import AREA_STATE_FILENAME, get_monitor_state_path
from floodcore.monitoring.status import AreaStatus, list_area_statuses
from floodcore.monitoring.summaries import PassSource
from floodcore.rendering import raster
from floodcore.rendering.overview import draw_frequency
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import STATE_FILENAME
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.service.tasks.exports import FREQUENCY_FILENAME, OVERVIEW_FILENAME, DownloadTask
from floodcore.service.workspace import Workspace
from floodcore.utils import hashing
from floodcore.utils.progress import ProgressCallback

IMAGE_SIZE_PX = 1400


@dataclass(frozen=True)
class OverviewTask(Task[Overview]):
    workspace: Workspace
    config_paths: Sequence[Path]
    events: Sequence[FloodEvent]

    def run(self, context: TaskContext) -> Overview:
        now = datetime.now(UTC)
        return overview.compute_overview(self.workspace, self.config_paths, self.events, now, context.progress)

    def compute_signature(self) -> object:
        """Return a value that changes with any input, and every hour, because an area becomes stale with time."""
        paths = [*self.config_paths, *(event.directory / STATE_FILENAME for event in self.events)]
        for config_path in self.config_paths:
            with contextlib.suppress(InputError, OSError):  # the overview reports it
                config = read_config(config_path)
                paths.append(get_monitor_state_path(config))
                paths += sorted(config.output_directory.glob(f"*/{AREA_STATE_FILENAME}"))
        return hashing.get_file_signatures(paths), f"{datetime.now(UTC):%Y-%m-%d %H}"


def _build_overview_task(workspace: Workspace) -> OverviewTask:
    return OverviewTask(workspace, registry.list_config_paths(), overview.list_mapped_events(workspace))


def query_overview(workspace: Workspace) -> Job[Overview]:
    task = _build_overview_task(workspace)
    job = Job(task, workspace, None, JobQueue.ANALYSIS, tr("Overview"), "overview", task.compute_signature())
    return get_scheduler().submit_cached(job)


@dataclass(frozen=True)
class OverviewBriefingTask(DownloadTask):
    overview_task: OverviewTask
    owner_token: str
    language: str
    filename: str = OVERVIEW_FILENAME

    def run(self, context: TaskContext) -> str:
        output_path = context.work_directory / OUTPUT_DIRECTORY_NAME / self.filename
        floodcore.report_overview(self.overview_task.run(context), output_path, language=self.language)
        return ""


def submit_overview_briefing(workspace: Workspace) -> Job[str]:
    task = OverviewBriefingTask(_build_overview_task(workspace), workspace.token, current_language.get())
    return get_scheduler().submit(Job(task, workspace, None, JobQueue.ANALYSIS, tr("Overview briefing")))


def find_area_status(key: str) -> AreaStatus:
    for status in list_area_statuses():
        if overview.get_area_key(status) == key:
            return status
    raise InputError("event_not_found", Message("this_event"))


def open_last_run(workspace: Workspace, row: OverviewRow) -> EventRun:
    """Return the run of the last pass of `row`. The event of a watched area is first created or updated."""
    event: FloodEvent | None = FloodEvent(workspace, row.key)
    if row.is_watched:
        area = find_area_status(row.key).area
        event = sync_event(workspace, area) if area else None
    if not (event and (runs := summaries.select_event_passes(event))):
        raise InputError("run_not_found", Message("this_map"))
    return runs[-1]


@dataclass(frozen=True)
class RowRef:
    """A picklable reference to the passes of an `OverviewRow`."""

    workspace: Workspace
    key: str
    is_watched: bool
    version: str | None  # changes with the passes, which invalidates a cached job

    @staticmethod
    def from_row(workspace: Workspace, row: OverviewRow) -> RowRef:
        return RowRef(workspace, row.key, row.is_watched, row.last_pass.version if row.last_pass else None)

    def open_passes(self, progress: ProgressCallback, only_last: bool = False) -> list[Result]:
        if not self.is_watched:
            source: PassSource | None = PassSource.from_event(FloodEvent(self.workspace, self.key))
        else:
            source = overview.find_area_source(self.workspace, find_area_status(self.key))
        if not source:
            raise InputError("run_not_found", Message("this_map"))
        passes = []
        unverified_passes = source.unverified_passes[-1:] if only_last else source.unverified_passes
        for index, result in enumerate(unverified_passes):
            progress(index / len(unverified_passes) / 2, Message("reading_files"))
            if result.record.inputs.georeferenced:
                passes.append(source.open_pass(result))
        return passes


class AreaImage(NamedTuple):
    png: bytes  # in Web Mercator
    bounds: Bounds
    legend: raster.ColourLegend  # untranslated, and without the frequency classes
    shows_frequency: bool


@dataclass(frozen=True)
class AreaImageTask(Task[AreaImage]):
    row_ref: RowRef
    shows_frequency: bool

    def run(self, context: TaskContext) -> AreaImage:
        with limit_gdal_cache():
            passes = self.row_ref.open_passes(context.progress, only_last=not self.shows_frequency)
            view = mercator.fit_view_to_grid(compute_common_grid(passes), IMAGE_SIZE_PX, IMAGE_SIZE_PX)
            layers = ("water", "hidden") if self.shows_frequency else (*raster.DEFAULT_LAYERS, "hidden")
            image = raster.render_overlay(passes[-1:], layers, view)
            if self.shows_frequency:
                draw_frequency(image, passes, view)
            legend = raster.build_legend(layers, passes[-1:])
        return AreaImage(raster.encode_png(image), mercator.compute_lonlat_bounds(view), legend, self.shows_frequency)


def query_area_image(workspace: Workspace, row: OverviewRow, shows_frequency: bool) -> Job[AreaImage]:
    task = AreaImageTask(RowRef.from_row(workspace, row), shows_frequency)
    job = Job(task, workspace, None, JobQueue.ANALYSIS, row.name, f"area image {shows_frequency}")
    return get_scheduler().submit_cached(job)


@dataclass(frozen=True)
class FrequencyExportTask(DownloadTask):
    row_ref: RowRef
    owner_token: str
    filename: str = FREQUENCY_FILENAME

    def run(self, context: TaskContext) -> str:
        output_path = context.work_directory / OUTPUT_DIRECTORY_NAME / self.filename
        output_path.parent.mkdir(exist_ok=True)
        with limit_gdal_cache():
            write_frequency_geotiff(self.row_ref.open_passes(context.progress), output_path)
        return ""


def submit_frequency_export(workspace: Workspace, row: OverviewRow) -> Job[str]:
    task = FrequencyExportTask(RowRef.from_row(workspace, row), workspace.token)
    return get_scheduler().submit(Job(task, workspace, None, JobQueue.ANALYSIS, f"{row.name}, {task.filename}"))
