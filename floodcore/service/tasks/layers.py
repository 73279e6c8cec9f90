"""The job that retries the layers of an event that could not be fetched."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from floodcore.analysis import missing_layers
from floodcore.catalog import bounding_box
from floodcore.catalog.fetch import download_layer
from floodcore.catalog.plan import estimate_layer_download
from floodcore.catalog.providers import registry
from floodcore.catalog.providers.base import LayerRequest
from floodcore.errors import CatalogError
from floodcore.geo.grid import Grid
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import tr
from floodcore.results import writer
from floodcore.service.events import store
from floodcore.service.events.runs import EventRun, list_event_runs
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import Task, TaskContext
from floodcore.service.tasks import search, timeline
from floodcore.utils import filesystem, serialization
from floodcore.utils.dates import Period
from floodcore.utils.progress import scale_progress

WARNINGS_FILENAME = "warnings.json"


@dataclass(frozen=True)
class LayerFetchTask(Task[str]):
    """Fetches `layer_names` into the event of `event_run`. The output is the id of that run."""

    counts_towards_quota = True
    event_run: EventRun
    layer_names: tuple[str, ...]
    grid: Grid
    day: date
    catalog: str

    def _fetch_layer(self, name: str, index: int, context: TaskContext) -> list[Message]:
        stage = Message("downloading_layer", layer=registry.get_layer_title(name))
        layer_count = len(self.layer_names)
        progress = scale_progress(context.progress, index / layer_count, (index + 1) / layer_count)
        progress(0, stage)
        output_path = context.work_directory / registry.LAYERS_DIRECTORY / registry.LAYER_PROVIDERS[name].file
        with filesystem.temporary_directory(context.work_directory) as cache_directory:
            request = LayerRequest(
                self.grid, self.day, self.catalog, cache_directory, lambda fraction_done: progress(fraction_done, stage)
            )
            return download_layer(name, bounding_box.from_grid(self.grid), request, output_path)[1]

    def run(self, context: TaskContext) -> str:
        warnings = [
            warning
            for index, name in enumerate(self.layer_names)
            for warning in self._fetch_layer(name, index, context)
        ]
        if not registry.find_fetched_layers(context.work_directory):
            raise CatalogError(warnings[0].code, **warnings[0].parameters)
        filesystem.write_json(context.work_directory / WARNINGS_FILENAME, serialization.to_json(warnings))
        return self.event_run.id

    def commit(self, work_directory: Path, output: str) -> str:
        event = self.event_run.event
        warnings = serialization.from_json(filesystem.read_json(work_directory / WARNINGS_FILENAME), list[Message])
        with store.event_lock:
            layer_directory = event.generate_upload_directory()
            fetched_paths = registry.find_fetched_layers(work_directory)
            filesystem.move_directory(work_directory / registry.LAYERS_DIRECTORY, layer_directory)
            for name, path in fetched_paths.items():
                if not event.get_files(name):  # a file that the user has added meanwhile takes precedence
                    event.set_files(name, [layer_directory / path.name])
            for result in (run.unverified_result for run in list_event_runs(event)):
                if missing_layers.find_missing_layers(result.warnings):
                    metadata = missing_layers.drop_resolved_warnings(result, self.layer_names).record
                    writer.update_metadata(result, replace(metadata, messages=metadata.messages + warnings))
        return output


def list_missing_layers(run: EventRun) -> dict[str, Message]:
    """Return the warning of each layer that could not be fetched for `run` and is not in its event, by layer name."""
    warnings = missing_layers.find_missing_layers(run.unverified_result.warnings)
    return {name: warning for name, warning in warnings.items() if not run.event.get_files(name)}


def submit_layer_fetch(run: EventRun) -> Job[str]:
    """Submit a job that fetches the missing layers of `run`, for the date of the first pass of its event."""
    grid, event = run.uncorrected_result.grid, run.event
    layer_names = tuple(list_missing_layers(run))
    size_mb = sum(estimate_layer_download(name, bounding_box.from_grid(grid)).size_mb for name in layer_names)
    run.workspace.check_free_space(event.title, 1e6 * size_mb)
    first_date = timeline.select_pass_runs(run)[0].unverified_result.record.inputs.post.date
    day = Period.parse(first_date).first if first_date else datetime.now(UTC).date()
    task = LayerFetchTask(run, layer_names, grid, day, search.load_search(run.workspace).catalogue.address)
    return get_scheduler().submit(Job(task, run.workspace, event, JobQueue.LONG, f"{event.title}, {tr('Layers')}"))
