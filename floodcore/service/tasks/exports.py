"""Tasks that write a file for download."""

import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import floodcore
from floodcore.exports.formats import DOWNLOAD_CONTENTS
from floodcore.layers.config import Layers
from floodcore.messages.catalog import Message
from floodcore.service import workspace
from floodcore.service.events import briefings
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.runs import EventRun
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.service.settings import get_settings
from floodcore.utils import filesystem, hashing

BRIEFING_FILENAME = "briefing.pdf"
OVERVIEW_FILENAME = "overview.pdf"
FREQUENCY_FILENAME = "flood_frequency.tif"


def _ignore_warning(message: Message) -> None:
    """The Downloads tab shows the layer warnings already, from the result of `ImpactTask`."""


def _evict_downloads(directories: Iterable[Path], max_bytes: float) -> None:
    """Delete the oldest of `directories` until the others total at most `max_bytes`."""
    total_bytes = 0
    for directory in sorted(directories, key=lambda path: path.stat().st_mtime, reverse=True):
        total_bytes += filesystem.get_directory_size_bytes(directory)
        if total_bytes > max_bytes:
            shutil.rmtree(directory, ignore_errors=True)


class DownloadTask(Task[str]):
    """Writes one file. The output is its path in the downloads directory; its random part authorises the download."""

    filename: str
    owner_token: str

    def commit(self, work_directory: Path, output: str) -> str:
        prefix = hashing.compute_digest(self.owner_token)
        directory = workspace.get_downloads_directory() / f"{prefix}{secrets.token_hex(16)}"
        if self.owner_token:  # one user of a workshop must not fill the shared disk
            free_bytes = get_settings().quota_gb * 1e9 - filesystem.get_directory_size_bytes(work_directory)
            _evict_downloads(directory.parent.glob(f"{prefix}*"), free_bytes)
        filesystem.move_directory(work_directory / OUTPUT_DIRECTORY_NAME, directory)
        return f"{directory.name}/{self.filename}"


@dataclass(frozen=True)
class ExportTask(DownloadTask):
    """Exports one file of a result."""

    result_ref: ResultRef
    filename: str
    layers: Layers
    owner_token: str
    language: str

    def run(self, context: TaskContext) -> str:
        context.progress(0, Message("exporting"))
        output_path = context.work_directory / OUTPUT_DIRECTORY_NAME / self.filename
        floodcore.export(
            self.result_ref.open(),
            output_path,
            DOWNLOAD_CONTENTS[self.filename],
            self.layers,
            language=self.language,
            on_warning=_ignore_warning,
        )
        return ""


@dataclass(frozen=True)
class BriefingTask(ExportTask):
    """Writes a numbered briefing. Unlike other tasks it writes to its event, since the PDF must show its number."""

    event_run: EventRun
    earlier: ResultRef | None
    issuer: object  # the agency, logo and note, so that a change to them makes a different job

    def run(self, context: TaskContext) -> str:
        context.progress(0, Message("exporting"))
        briefings.issue_briefing(
            self.event_run,
            self.result_ref.open(),
            context.work_directory / OUTPUT_DIRECTORY_NAME / self.filename,
            earlier=self.earlier.open() if self.earlier else None,
            language=self.language,
            on_warning=_ignore_warning,
        )
        return ""
