"""Changes to the watched areas and channels from the app. A workshop user can make none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import floodcore
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.errors import FloodcoreError
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import tr
from floodcore.monitoring import config, overview_jobs, registry
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import Task, TaskContext
from floodcore.service.settings import get_settings
from floodcore.service.workspace import Workspace

MONITOR_QUERY_KEY = "monitor"


def can_edit(workspace: Workspace) -> bool:
    return not workspace.token


def _check_permission(workspace: Workspace) -> None:
    if not can_edit(workspace):
        raise FloodcoreError("host_only")


def _create_default_config() -> Path:
    path = registry.get_default_config_path()
    config.create_config(path, get_settings().catalog)
    return path


def add_area(workspace: Workspace, name: str, bbox: BoundingBox, since: date, alert_km2: float) -> None:
    _check_permission(workspace)
    config.add_area(_create_default_config(), name, bbox, since, alert_km2)


def remove_area(workspace: Workspace, row_key: str) -> None:
    """Remove the area of the overview row `row_key` from its monitor file. Its maps and its event are kept."""
    _check_permission(workspace)
    status = overview_jobs.find_area_status(row_key)
    config.remove_area(status.config_path, status.name)


def list_channels() -> list[str]:
    path = registry.get_default_config_path()
    return config.read_config(path).channels if path.exists() else []


def add_channel(workspace: Workspace, url_variable: str) -> None:
    _check_permission(workspace)
    config.add_channel(_create_default_config(), url_variable)


def remove_channel(workspace: Workspace, url_variable: str) -> None:
    _check_permission(workspace)
    config.remove_channel(registry.get_default_config_path(), url_variable)


@dataclass(frozen=True)
class MonitorTask(Task[None]):
    """Runs each monitor file once. It writes in place, which is safe because a run survives a kill."""

    config_paths: Sequence[Path]

    def run(self, context: TaskContext) -> None:
        errors: list[Exception] = []
        for index, path in enumerate(self.config_paths):

            def report_progress(fraction_done: float, stage: Message, index: int = index) -> None:
                context.progress((index + fraction_done) / len(self.config_paths), stage)

            try:
                floodcore.monitor(path, progress=report_progress)
            except (FloodcoreError, OSError) as error:  # the other files still run
                errors.append(error)
        if errors:
            raise errors[0]


def submit_monitor_run(workspace: Workspace) -> Job[None]:
    _check_permission(workspace)
    task = MonitorTask(registry.list_config_paths())
    return get_scheduler().submit(Job(task, workspace, None, JobQueue.LONG, tr("New passes"), MONITOR_QUERY_KEY))


def find_monitor_job(workspace: Workspace) -> Job[None] | None:
    """Return the last job of `submit_monitor_run`."""
    jobs = reversed(get_scheduler().list_jobs(workspace))
    return next((job for job in jobs if job.query_key == MONITOR_QUERY_KEY), None)
