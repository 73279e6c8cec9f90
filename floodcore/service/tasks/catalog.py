"""The job that fetches scenes from a catalogue and maps them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import floodcore
from floodcore.catalog import fetch
from floodcore.catalog.plan import DownloadPlan
from floodcore.errors import InputError
from floodcore.messages.catalog import Message
from floodcore.models.registry import FloodModel
from floodcore.results import writer
from floodcore.service.events import migration
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.service.tasks.mapping import commit_result
from floodcore.service.workspace import Workspace
from floodcore.utils import filesystem

FETCH_PROGRESS_FRACTION = 0.7  # of the progress bar
DISK_USAGE_FACTOR = 2.4  # total size of the scenes, their cache and their maps, relative to the scenes alone


@dataclass(frozen=True)
class FetchAndDetectTask(Task[str]):
    """Downloads `plan` and maps each of its passes. The output is the id of the first map."""

    counts_towards_quota = True
    # Excluded from the cache key: each request creates an event, and a double click must still be one job.
    event: FloodEvent = field(repr=False)
    output_directory: Path = field(repr=False)  # inside the event, because a result records the paths of its scenes
    plan: DownloadPlan
    model: Path
    title: str

    def run(self, context: TaskContext) -> str:
        # Cached copies would count towards a workshop user's quota, so their cache lasts only as long as the job.
        with filesystem.temporary_directory(context.work_directory) as cache_directory:
            fetched = fetch.execute_plan(
                self.plan,
                self.output_directory,
                cache_directory if self.event.workspace.token else None,
                lambda fraction_done, stage: context.progress(FETCH_PROGRESS_FRACTION * fraction_done, stage),
            )
        post_paths = [fetched.post, *fetched.later]

        def detect_pass(post: Path, work_directory: Path) -> floodcore.Result:
            def report_progress(fraction_done: float, stage: Message) -> None:
                context.progress(
                    FETCH_PROGRESS_FRACTION
                    + (1 - FETCH_PROGRESS_FRACTION) * (post_paths.index(post) + fraction_done) / len(post_paths),
                    stage,
                )

            return floodcore.detect(
                fetched.pre,
                post,
                work_directory / OUTPUT_DIRECTORY_NAME,
                self.model,
                title=self.title,
                progress=report_progress,
            )

        results = [detect_pass(fetched.post, context.work_directory)]
        skipped_warnings = []
        for post in fetched.later:
            try:
                results.append(detect_pass(post, context.work_directory / fetch.LATER_DIRECTORY / post.name))
            except InputError as error:
                skipped_warnings.append(Message("later_pass_left_out", day=post.name, reason=error.message))
        for result in results:
            writer.update_metadata(result, replace(result.record, messages=result.record.messages + skipped_warnings))
        return ""

    def commit(self, work_directory: Path, output: str) -> str:
        for role, paths in migration.find_fetched_layers(self.output_directory).items():
            self.event.set_files(role, paths)
        map_id = commit_result(self.event, work_directory)
        for result_directory in sorted(work_directory.glob(f"{fetch.LATER_DIRECTORY}/*/{OUTPUT_DIRECTORY_NAME}")):
            commit_result(self.event, result_directory.parent)
        return map_id


def submit_fetch_and_detect(workspace: Workspace, plan: DownloadPlan, model: FloodModel, title: str) -> Job[str]:
    workspace.check_free_space(
        title, 1e6 * (plan.total_mb + (DISK_USAGE_FACTOR - 1) * sum(size.size_mb for size in plan.scene_estimates))
    )
    event = FloodEvent.from_workspace(workspace).create(title=title)
    task = FetchAndDetectTask(event, event.generate_upload_directory(), plan, model.directory, title)
    try:
        return get_scheduler().submit(Job(task, workspace, event, JobQueue.LONG, title))
    finally:
        get_scheduler().clean_up_event(event)  # deletes the empty event unless the job was queued
