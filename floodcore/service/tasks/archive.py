"""The jobs that export and import an event as one file."""

from dataclasses import dataclass
from pathlib import Path

from floodcore.messages.catalog import Message
from floodcore.service.archive import format as archive_format
from floodcore.service.archive import reader, writer
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.service.settings import get_settings
from floodcore.service.tasks.exports import DownloadTask
from floodcore.service.workspace import Workspace

EVENT_FILENAME = f"event{archive_format.SUFFIX}"
MAX_QUICK_BYTES = 50e6


@dataclass(frozen=True)
class EventExportTask(DownloadTask):
    event: FloodEvent
    include_scenes: bool
    max_gb: float
    owner_token: str
    filename: str = EVENT_FILENAME

    def run(self, context: TaskContext) -> str:
        context.progress(0, Message("exporting"))
        output_path = context.work_directory / OUTPUT_DIRECTORY_NAME / self.filename
        contents = writer.EventContents.from_event(self.event)
        writer.write_event_file(contents, output_path, self.include_scenes, context.progress, self.max_gb)
        return ""


@dataclass(frozen=True)
class EventImportTask(Task[reader.ExtractedEvent | str]):
    """Imports the file `path`. The output is the id of the event's newest map."""

    counts_towards_quota = True
    path: Path
    name: str
    workspace: Workspace

    def run(self, context: TaskContext) -> reader.ExtractedEvent:
        return reader.extract_event_file(self.path, self.name, context.work_directory, self.workspace, context.progress)

    def commit(self, work_directory: Path, output: reader.ExtractedEvent | str) -> str:
        assert isinstance(output, reader.ExtractedEvent)
        return list(reader.install_event(output, work_directory, self.workspace).state.maps)[-1]


def submit_event_export(event: FloodEvent, include_scenes: bool) -> Job[str]:
    """Submit a job that writes `event` for download. In a workshop, the file is limited to the quota."""
    workspace = event.workspace
    max_gb = min(get_settings().quota_gb, archive_format.MAX_GB) if workspace.token else archive_format.MAX_GB
    task = EventExportTask(event, include_scenes, max_gb, workspace.token)
    return get_scheduler().submit(Job(task, workspace, event, JobQueue.ANALYSIS, f"{event.title}, {task.filename}"))


def submit_event_import(workspace: Workspace, path: Path, name: str) -> Job[reader.ExtractedEvent | str]:
    """Submit a job that imports the file `path`, which must exist until the job has finished."""
    queue = JobQueue.QUICK if path.stat().st_size <= MAX_QUICK_BYTES else JobQueue.ANALYSIS
    return get_scheduler().submit(Job(EventImportTask(path, name, workspace), workspace, None, queue, name))
