"""User actions on events: submitting detection jobs, and deleting files, maps and events."""

from pathlib import Path

from floodcore.analysis.comparison import SceneFiles
from floodcore.datasets.samples import SAMPLES, SIMULATED, SIMULATED_VERSION
from floodcore.errors import InputError
from floodcore.inference.detection import create_run_path, estimate_seconds
from floodcore.inference.raw_pair import DemSource, has_raw_products
from floodcore.models import DEFAULT_MODEL
from floodcore.models.registry import FloodModel, find_model
from floodcore.preprocessing.heights import DemDatum
from floodcore.results.result import FORMAT_VERSION
from floodcore.scenes.options import Reading
from floodcore.service.events import store
from floodcore.service.events.runs import EventRun, list_event_runs
from floodcore.service.events.schema import SCENE_ROLES
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.settings import get_settings
from floodcore.service.tasks import mapping
from floodcore.service.tasks.mapping import DetectionTask, SampleDetectionTask
from floodcore.service.tasks.preprocessing import BYTES_PER_PASS_PIXEL, RawDetectionTask
from floodcore.service.workspace import SAMPLE_ID_PREFIX, Workspace
from floodcore.utils import hashing
from floodcore.utils.paths import get_home_directory

MAX_QUICK_DURATION_S = 5
SAMPLE_PIXELS = 1.3e6
RESULT_BYTES_PER_PIXEL = 2.2
CANCEL_TIMEOUT_S = 10


def _select_queue(model: FloodModel, pixel_count: float, exact: bool = False) -> JobQueue:
    return JobQueue.QUICK if estimate_seconds(model, pixel_count, exact) < MAX_QUICK_DURATION_S else JobQueue.LONG


def _get_sample_directory(workspace: Workspace, sample: str, model: FloodModel) -> Path:
    weights = [(path.name, path.stat().st_size, model.card.training) for path in sorted(model.directory.glob("*.npz"))]
    version = hashing.compute_digest(weights, FORMAT_VERSION, SIMULATED_VERSION, SAMPLES[sample])
    return workspace.get_result_directory(f"{SAMPLE_ID_PREFIX}{sample}~{model.name}~{version}")


def submit_sample_detection(
    workspace: Workspace, sample: str, model: FloodModel, event: FloodEvent | None = None
) -> Job[str] | EventRun:
    """Map `sample` into `event`, by default the user's event for it. Returns the run instead if it already exists."""
    title = SAMPLES[sample].title
    event = event or store.get_or_create_sample_event(workspace, sample, title)
    if (existing_runs := list_event_runs(event)) and (
        existing_run := existing_runs[0].get_runs_by_model().get(model.name)
    ):
        return existing_run
    output_directory = (
        _get_sample_directory(workspace, sample, model)
        if model.is_bundled
        else create_run_path(workspace.root / "runs")
    )
    if output_directory.exists():
        mapping.add_sample_map(event, output_directory)
        return EventRun(event, output_directory.name)
    task = SampleDetectionTask(sample, model.directory, output_directory, event)
    return get_scheduler().submit(
        Job(task, workspace, event, _select_queue(model, SAMPLE_PIXELS), f"{title}, {model.name}")
    )


def warm_up_worker() -> None:
    """Start the high-priority worker, and map the simulated sample before the first request."""
    get_scheduler().get_worker(JobQueue.QUICK)
    startup_workspace = Workspace(get_home_directory(), "start-up")
    model = find_model(DEFAULT_MODEL)
    output_directory = _get_sample_directory(startup_workspace, SIMULATED, model)
    if not output_directory.exists():
        get_scheduler().submit(
            Job(
                SampleDetectionTask(SIMULATED, model.directory, output_directory, None),
                startup_workspace,
                None,
                JobQueue.QUICK,
                SIMULATED,
            )
        )


def is_being_mapped(event: FloodEvent) -> bool:
    """Return whether a pending job is mapping the draft scenes of `event`."""
    post = list(map(str, event.get_files("post")))
    return any(
        isinstance(job.task, DetectionTask) and job.task.scenes.post == post
        for job in get_scheduler().list_pending_jobs(event)
    )


def has_pending_detection(event: FloodEvent, model: FloodModel) -> bool:
    """Return whether a pending job is mapping any scenes of `event` with `model`."""
    return any(
        isinstance(job.task, DetectionTask | SampleDetectionTask) and job.task.model == model.directory
        for job in get_scheduler().list_pending_jobs(event)
    )


def list_draft_events(workspace: Workspace) -> list[FloodEvent]:
    """Return the events with unmapped scenes, newest first."""
    states = store.list_readable_events(workspace)
    draft_events = [event for event, state in states.items() if any(role in state.files for role in SCENE_ROLES)]
    return [event for event in draft_events if not is_being_mapped(event)]


def get_draft_scenes(event: FloodEvent) -> SceneFiles:
    pre, post, reference = (list(map(str, event.get_files(role))) for role in SCENE_ROLES)
    return SceneFiles(pre, post, reference, [], event.state.reading)


def _find_title_date(event: FloodEvent) -> str | None:
    """Return the pass date that the title of `event` ends in, if any."""
    dates = (run.unverified_result.record.inputs.post.date for run in list_event_runs(event))
    return next((date for date in dates if date and event.state.title.endswith(date)), None)


def submit_detection(
    event: FloodEvent, scenes: SceneFiles, model: FloodModel, pixel_count: int, exact: bool = False
) -> Job[str]:
    state = event.state
    event.workspace.check_free_space(event.title, RESULT_BYTES_PER_PIXEL * pixel_count)
    task = DetectionTask(
        event, scenes, model.directory, state.title or None, state.threshold, exact, _find_title_date(event)
    )
    job = Job(task, event.workspace, event, _select_queue(model, pixel_count, exact), f"{event.title}, {model.name}")
    return get_scheduler().submit(job)


def get_dem_source(event: FloodEvent, datum: DemDatum | None = None) -> DemSource:
    return DemSource(event.get_files("dem"), datum, event.state.choices.dem_units)


def submit_raw_detection(
    event: FloodEvent, scenes: SceneFiles, dem: DemSource, model: FloodModel, size_bytes: float, exact: bool = False
) -> Job[str]:
    """Submit a job that preprocesses and maps `scenes`, which have raw products. It needs `size_bytes` of disk."""
    event.workspace.check_free_space(event.title, size_bytes)
    task = RawDetectionTask(
        event,
        scenes,
        model.directory,
        event.state.title or None,
        event.state.threshold,
        exact,
        _find_title_date(event),
        dem=dem,
        catalog=get_settings().catalog,
        scene_directory=event.generate_upload_directory(),
    )
    return get_scheduler().submit(Job(task, event.workspace, event, JobQueue.LONG, f"{event.title}, {model.name}"))


def resubmit_detection(run: EventRun, model: FloodModel) -> Job[str] | EventRun:
    """Map the scenes of `run` with `model`, into the same event and at its threshold."""
    sample = run.event.state.sample
    current_model_name = run.unverified_result.record.model.name
    # An earlier release may have generated the sample differently, so its map may have other scenes.
    is_current = (
        run.is_shared
        and sample in SAMPLES
        and run.directory == _get_sample_directory(run.workspace, sample, find_model(current_model_name))
    )
    if sample and is_current and model.is_bundled and model.name != current_model_name:
        return submit_sample_detection(run.workspace, sample, model, run.event)
    scenes, pixel_count = run.get_scenes(), run.uncorrected_result.grid.window.size
    if has_raw_products(scenes.pre, scenes.post):  # a result of `detect`, which kept no preprocessed scenes
        size_bytes = 2 * BYTES_PER_PASS_PIXEL * pixel_count
        return submit_raw_detection(run.event, scenes, get_dem_source(run.event), model, size_bytes)
    return submit_detection(run.event, scenes, model, pixel_count)


def begin_next_pass(run: EventRun) -> None:
    """Make the pre-event scenes of `run` the draft of its event, ready for a later post-event scene."""
    scenes = run.get_scenes()
    if not run.event.get_files("pre"):
        run.event.set_files("pre", scenes.pre)
        run.event.update_state(reading=Reading(pre=scenes.reading.pre))


def discard_draft_scenes(event: FloodEvent) -> None:
    """Remove the unmapped scenes from `event`, and delete the files that become unused."""
    event.clear_scenes()
    get_scheduler().clean_up_event(event)


def remove_file(event: FloodEvent, role: str, path: Path) -> None:
    event.remove_file(role, path)
    get_scheduler().clean_up_event(event)


def delete_map(run: EventRun) -> None:
    if list(run.event.state.maps) == [run.id]:
        raise InputError("last_map", run.event.title)
    run.event.remove_map(run.id)
    get_scheduler().clean_up_event(run.event)


def delete_event(event: FloodEvent) -> None:
    """Delete `event` after cancelling its jobs, so that none writes to it afterwards."""
    pending_jobs = get_scheduler().list_pending_jobs(event)
    for job in pending_jobs:
        get_scheduler().cancel(job)
    for job in pending_jobs:
        job.finished.wait(CANCEL_TIMEOUT_S)
    event.delete()


def clean_up_events(workspace: Workspace) -> None:
    """Delete the unused files that interrupted jobs left in the events of `workspace`."""
    for event in store.list_readable_events(workspace):
        get_scheduler().clean_up_event(event)
