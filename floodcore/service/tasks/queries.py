"""Read-only queries for pages. Repeating a query returns the same job, so a page may submit it on every rerun."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from floodcore.analysis.comparison import PixelProbe, SceneFiles, probe
from floodcore.analysis.patches import PatchRow, largest_patches
from floodcore.analysis.places import NearestPlaces, nearest_places
from floodcore.analysis.temporal.change import compare_results
from floodcore.inference.raw_pair import DemSource
from floodcore.io import files
from floodcore.layers.config import CORRECTION_LAYERS, IMPACT_LAYERS, Layers
from floodcore.layers.districts import district_choices
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import ENGLISH, current_language, mark_translatable, tr
from floodcore.rendering.preview import PairPreview, build_preview
from floodcore.results.classes import DEFAULT_THRESHOLD
from floodcore.results.result import METADATA_FILE, Result
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import LOGO_ROLE
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import FunctionTask, Task
from floodcore.service.tasks import analysis, exports, timeline
from floodcore.service.tasks.preprocessing import RawPairPreview, build_raw_preview
from floodcore.utils import filesystem, hashing

TIMELINE_ROLES = ("districts", "population")
MAX_QUICK_PIXELS = 12_000_000
MAX_QUICK_READ_TIME_S = 1.0
DEFAULT_READ_BYTES_PER_S = 5e6  # the rate for GeoJSON
READ_BYTES_PER_S = {".tif": 25e6, ".tiff": 25e6}


def _estimate_read_time_s(path: Path) -> float:
    """Estimate the time to read `path`: infinite for a compressed file, whose content size is unknown."""
    suffix = path.suffix.lower()
    if suffix in (".zip", ".kmz", ".gz", ".pbf", *files.PARQUET_SUFFIXES, *files.WORKBOOK_SUFFIXES):
        return math.inf
    size_bytes = filesystem.get_directory_size_bytes(path) if path.is_dir() else path.stat().st_size
    return size_bytes / READ_BYTES_PER_S.get(suffix, DEFAULT_READ_BYTES_PER_S)


def _select_queue(results: Iterable[Result], paths: Iterable[Path]) -> JobQueue:
    is_slow_to_read = sum(_estimate_read_time_s(path) for path in paths if path.exists()) > MAX_QUICK_READ_TIME_S
    is_large = sum(result.grid.window.size for result in results) > MAX_QUICK_PIXELS
    return JobQueue.ANALYSIS if is_large or is_slow_to_read else JobQueue.QUICK


def _submit_query[Output](
    task: Task[Output],
    event: FloodEvent,
    title: str,
    subject: object,
    results: Sequence[Result],
    paths: Sequence[Path] = (),
) -> Job[Output]:
    file_signature = hashing.get_file_signatures([*(result.folder / METADATA_FILE for result in results), *paths])
    return get_scheduler().submit_cached(
        Job(
            task, event.workspace, event, _select_queue(results, paths), tr(title), f"{title} {subject}", file_signature
        )
    )


def _get_role_files(event: FloodEvent, roles: Iterable[str]) -> list[Path]:
    return [path for role in roles for path in event.get_files(role)]


def query_preview(event: FloodEvent, scenes: SceneFiles) -> Job[PairPreview]:
    arguments = (scenes.pre, scenes.post, scenes.reference, scenes.reading)
    task = FunctionTask(Message("reading_files"), build_preview, arguments)
    return _submit_query(task, event, "Your scenes", event.id, [], list(map(Path, scenes.paths)))


def query_raw_preview(event: FloodEvent, scenes: SceneFiles, dem: DemSource) -> Job[RawPairPreview]:
    task = FunctionTask(Message("reading_files"), build_raw_preview, (scenes, dem))
    paths = [*map(Path, scenes.paths), *files.to_path_list(dem.paths)]
    return _submit_query(task, event, "Your scenes", event.id, [], paths)


def query_corrected_result(run: EventRun) -> Result | Job[None]:
    """Return the corrected result of `run`, or the correction job while it is active or if it failed."""
    original = run.uncorrected_result
    corrected_directory = run.get_corrected_directory()
    if not corrected_directory.exists():
        task = analysis.build_correction_task(run)
        job = _submit_query(
            task,
            run.event,
            mark_translatable("Corrections"),
            run.id,
            [original],
            _get_role_files(run.event, [*CORRECTION_LAYERS, *(source.key for source in task.flood_sources)]),
        )
        if job.state != "done":
            return job
        if not corrected_directory.exists():  # garbage-collected since the job finished
            job.finished.wait()
            get_scheduler().invalidate_job(job)
            return query_corrected_result(run)
    if corrected_directory != run.directory:
        os.utime(corrected_directory)  # cleanup retains the most recently used copies
    return ResultRef(corrected_directory, original.threshold).open()


def is_being_corrected(run: EventRun) -> bool:
    result_or_job = query_corrected_result(run)
    return isinstance(result_or_job, Job) and result_or_job.is_active


def query_impact(run: EventRun, result: Result) -> Job[analysis.ImpactTaskOutput]:
    layers = run.get_layers()
    # Without layers the output does not depend on the threshold, so one cached job serves every threshold.
    task = analysis.ImpactTask(
        ResultRef.from_result(result if layers.get_provided_paths() else result.at(DEFAULT_THRESHOLD)), layers
    )
    return _submit_query(
        task, run.event, mark_translatable("Impact"), run.id, [result], _get_role_files(run.event, IMPACT_LAYERS)
    )


def query_district_choices(run: EventRun) -> Job[dict[str, list[str]]]:
    districts = run.event.get_files("districts")
    task = FunctionTask(Message("reading_files"), district_choices, (districts, run.uncorrected_result.grid))
    return _submit_query(task, run.event, mark_translatable("Districts"), run.id, [], districts)


def query_patches(run: EventRun, result: Result) -> Job[list[PatchRow]]:
    task = FunctionTask(Message("finding_patches"), largest_patches, (ResultRef.from_result(result),))
    return _submit_query(task, run.event, mark_translatable("Patches"), run.id, [result])


def query_nearest_places(run: EventRun, result: Result) -> Job[NearestPlaces]:
    settlements = run.event.get_files("settlements")
    arguments = (ResultRef.from_result(result), Layers(settlements=settlements))
    task = FunctionTask(Message("finding_patches"), nearest_places, arguments)
    return _submit_query(task, run.event, mark_translatable("Places"), run.id, [result], settlements)


def query_timeline(run: EventRun, results: Sequence[Result]) -> Job[timeline.RenderedTimeline]:
    task = timeline.TimelineTask([ResultRef.from_result(result) for result in results], run.get_layers())
    return _submit_query(task, run.event, "Timeline", run.event.id, results, _get_role_files(run.event, TIMELINE_ROLES))


def submit_timeline_export(run: EventRun, results: Sequence[Result], filename: str) -> Job[str]:
    result_refs = [ResultRef.from_result(result) for result in results]
    task = timeline.TimelineExportTask(
        result_refs[-1], filename, run.get_layers(), run.workspace.token, ENGLISH, result_refs
    )
    queue = _select_queue(results, _get_role_files(run.event, TIMELINE_ROLES))
    return get_scheduler().submit(Job(task, run.workspace, run.event, queue, f"{run.event.title}, {filename}"))


def query_change(run: EventRun, earlier: Result, later: Result) -> Job[dict[str, float]]:
    result_refs = (ResultRef.from_result(earlier), ResultRef.from_result(later))
    task = FunctionTask(Message("comparing"), compare_results, result_refs, reports_progress=True)
    return _submit_query(task, run.event, "Change", (earlier.folder, later.folder), [earlier, later])


def query_pixel(run: EventRun, results: Sequence[Result], x: float, y: float) -> Job[PixelProbe]:
    task = FunctionTask(Message("reading_files"), probe, ([ResultRef.from_result(result) for result in results], x, y))
    return _submit_query(task, run.event, "Pixel", run.id, results)


def _submit_export_task(run: EventRun, result: Result, task: exports.ExportTask) -> Job[str]:
    """Submit `task` uncached, so that each request writes a new file."""
    queue = _select_queue([result], _get_role_files(run.event, IMPACT_LAYERS))
    return get_scheduler().submit(Job(task, run.workspace, run.event, queue, f"{run.event.title}, {task.filename}"))


def submit_export(run: EventRun, result: Result, filename: str) -> Job[str]:
    return _submit_export_task(
        run,
        result,
        exports.ExportTask(
            ResultRef.from_result(result), filename, run.get_layers(), run.workspace.token, current_language.get()
        ),
    )


def submit_briefing(run: EventRun, result: Result, earlier: Result | None) -> Job[str]:
    """Submit a job that writes the PDF briefing. `earlier` is the result of the previous pass, if any."""
    state = run.event.state
    task = exports.BriefingTask(
        result_ref=ResultRef.from_result(result),
        filename=exports.BRIEFING_FILENAME,
        layers=run.get_layers(),
        owner_token=run.workspace.token,
        language=current_language.get(),
        event_run=run,
        issuer=(state.agency, state.files.get(LOGO_ROLE), state.note),
        earlier=ResultRef.from_result(earlier) if earlier else None,
    )
    return _submit_export_task(run, result, task)
