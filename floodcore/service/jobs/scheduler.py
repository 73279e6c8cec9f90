"""Fair job queues in front of worker processes. Each type of work has its own queue, so none starves another."""

import contextlib
import functools
import secrets
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Literal

from floodcore.errors import FloodcoreError, InputError
from floodcore.messages.catalog import Message
from floodcore.models.cards import TrainingMetrics
from floodcore.service import workspace
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs import notifications
from floodcore.service.jobs.notifications import FailureNotice
from floodcore.service.jobs.task import Task
from floodcore.service.jobs.worker import ProgressUpdate, TaskOutcome, WorkerMessage, WorkerProcess, to_error_message
from floodcore.service.workspace import Workspace
from floodcore.utils import filesystem, hashing
from floodcore.utils.progress import PERSISTENT_STAGES

MAX_ACTIVE_JOBS = 16  # per workspace
MAX_FINISHED_JOBS = 400  # retained in memory with their outputs

JobState = Literal["waiting", "running", "done", "failed", "cancelled"]


class JobQueue(Enum):
    QUICK = "small maps, and analyses of them"
    ANALYSIS = "analyses of large maps or layers"
    LONG = "large maps, and fetching"
    TUNING = "tuning"
    EXPERIMENT = "the paper's experiment, which may take hours"
    SEARCH = "catalogue searches, which may time out"


# Seconds until an idle worker is stopped (None: never). An analysis worker caches its layers for the next threshold.
IDLE_TIMEOUT_S = dict.fromkeys(JobQueue, 0.0) | {JobQueue.QUICK: None, JobQueue.ANALYSIS: 900.0, JobQueue.SEARCH: 300.0}


@dataclass(eq=False)
class Job[Output]:
    """A submitted task with its state, progress and output."""

    task: Task[Output]
    workspace: Workspace
    event: FloodEvent | None
    queue: JobQueue
    title: str
    query_key: str = ""  # set for a query. A later query with the same key supersedes it
    file_signature: object = None  # changes when the task's input files change
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: JobState = "waiting"
    start_time: float = 0.0
    progress: float = 0.0
    stage: Message = Message("starting")
    notice: Message | None = None  # a persistent stage, such as a duration estimate
    training_metrics: list[TrainingMetrics] = field(default_factory=list)
    output: Output | None = None
    error: Message | None = None
    finished: threading.Event = field(default_factory=threading.Event)  # set after cleanup

    @functools.cached_property
    def cache_key(self) -> str:
        """A digest of the task and its input files. Jobs with equal keys have equal outputs."""
        return hashing.compute_digest(self.task, self.file_signature)

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    def check_quota(self, work_directory: Path) -> None:
        if self.task.counts_towards_quota:
            self.workspace.check_quota(self.title, filesystem.get_directory_size_bytes(work_directory))


class JobScheduler:
    """Runs jobs with one thread and one worker process for each queue."""

    def __init__(self) -> None:
        self.jobs: list[Job[Any]] = []  # oldest first
        self.workers: dict[JobQueue, WorkerProcess] = {}
        self._last_served_times: dict[tuple[JobQueue, Workspace], float] = {}
        self._condition = threading.Condition()  # its lock guards the attributes above, and every job's state
        for queue in JobQueue:
            threading.Thread(target=self._serve_queue, args=(queue,), daemon=True).start()

    def submit[Output](self, job: Job[Output]) -> Job[Output]:
        """Queue and return `job`, or return the workspace's identical active job, as after a double click."""
        with self._condition:
            active_jobs = [other_job for other_job in self.list_jobs(job.workspace) if other_job.is_active]
            if duplicate := next(
                (other_job for other_job in active_jobs if other_job.cache_key == job.cache_key), None
            ):
                return duplicate
            if len(active_jobs) >= MAX_ACTIVE_JOBS:
                raise InputError("too_many_jobs", job.title, most_waiting=MAX_ACTIVE_JOBS)
            if job.event and not job.query_key:
                for notice in self.list_failure_notices(job.workspace):
                    if notice.title == job.title:  # this job is a retry
                        notifications.dismiss_notice(job.workspace, notice.job_id)
                notifications.write_notice(job.workspace, FailureNotice(job.id, job.title, Message("interrupted")))
            self._add_job(job)
            self._condition.notify_all()
        return job

    def submit_cached[Output](self, job: Job[Output]) -> Job[Output]:
        """Queue the query `job` unless it is cached. Failures and cancellations are cached until `invalidate_job`."""
        with self._condition:
            previous_job = next(
                (
                    other_job
                    for other_job in reversed(self.list_jobs(job.workspace))
                    if other_job.query_key == job.query_key
                ),
                None,
            )
            if previous_job and previous_job.cache_key == job.cache_key:
                return previous_job
            if previous_job and previous_job.state == "waiting":
                self.cancel(previous_job)
            # Outputs can be large, so only the latest job of each `query_key` is retained.
            if previous_job and previous_job.finished.is_set():
                self.jobs = [other_job for other_job in self.jobs if other_job is not previous_job]
            return job if self._resolve_from_cache(job) else self.submit(job)

    def invalidate_job(self, job: Job[Any]) -> None:
        """Remove `job` from the cache, so that the next `submit_cached` recomputes it."""
        with self._condition:
            self.jobs = [
                other_job
                for other_job in self.jobs
                if other_job.cache_key != job.cache_key or not other_job.finished.is_set()
            ]

    def cancel(self, job: Job[Any]) -> bool:
        """Cancel `job`. Returns False if it has already succeeded or failed."""
        with self._condition:
            if job.state == "waiting":
                job.state = "cancelled"
                self._finalize_job(job)
            elif job.state == "running":
                job.state = "cancelled"
                self.workers[job.queue].process.kill()
            return job.state == "cancelled"

    def list_jobs(self, user_workspace: Workspace) -> list[Job[Any]]:
        return [job for job in self.jobs if job.workspace == user_workspace]

    def find_job(self, user_workspace: Workspace, job_id: str | None) -> Job[Any] | None:
        return next((job for job in self.list_jobs(user_workspace) if job.id == job_id), None)

    def list_pending_jobs(self, event: FloodEvent) -> list[Job[Any]]:
        return [job for job in self.jobs if job.event == event and not job.finished.is_set()]

    def get_queue_position(self, job: Job[Any]) -> int:
        """Return the number of jobs ahead of `job`, or 0 if it is not waiting."""
        with self._condition:
            if job.state != "waiting":
                return 0
            running_count = sum(
                other_job.queue == job.queue and other_job.state == "running" for other_job in self.jobs
            )
            return self._sort_waiting_jobs(job.queue).index(job) + running_count

    def list_failure_notices(self, user_workspace: Workspace) -> list[FailureNotice]:
        """Return the notices of jobs in `user_workspace` that failed or were interrupted by a restart."""
        with self._condition:
            pending_job_ids = {job.id for job in self.list_jobs(user_workspace) if not job.finished.is_set()}
            return [
                notice for notice in notifications.read_notices(user_workspace) if notice.job_id not in pending_job_ids
            ]

    def clean_up_event(self, event: FloodEvent) -> None:
        """Delete the unused files of `event`. If it has pending jobs, the last of them does so instead."""
        # An error means that the event is deleted or damaged, or that a file is open.
        with self._condition, contextlib.suppress(FloodcoreError, OSError):
            if not self.list_pending_jobs(event):
                event.delete_unused_files()

    def stop(self) -> None:
        """Stop every worker. Active jobs are reported as interrupted at the next start."""
        with self._condition:
            for job in self.jobs:
                if job.is_active:
                    job.state = "failed"
                    job.error = Message("interrupted")
            for worker in self.workers.values():
                worker.stop()

    def get_worker(self, queue: JobQueue) -> WorkerProcess:
        """Return the worker of `queue`, starting one if none is alive."""
        with self._condition:
            if queue not in self.workers or not self.workers[queue].is_alive:
                self.workers[queue] = WorkerProcess(is_high_priority=queue == JobQueue.QUICK)
            return self.workers[queue]

    def _add_job(self, job: Job[Any]) -> None:
        evicted_jobs = [old_job for old_job in self.jobs if old_job.finished.is_set()][:-MAX_FINISHED_JOBS]
        self.jobs = [*(old_job for old_job in self.jobs if old_job not in evicted_jobs), job]

    def _resolve_from_cache(self, job: Job[Any]) -> bool:
        cached_job = next(
            (
                other_job
                for other_job in self.jobs
                if other_job.state == "done" and other_job.cache_key == job.cache_key
            ),
            None,
        )
        if cached_job:
            job.output = cached_job.output
            job.state = "done"
            job.finished.set()
            if job not in self.jobs:
                self._add_job(job)
        return bool(cached_job)

    def _sort_waiting_jobs(self, queue: JobQueue) -> list[Job[Any]]:
        """Return the waiting jobs of `queue` round-robin by workspace, least recently served workspace first."""
        waiting_jobs = [job for job in self.jobs if job.queue == queue and job.state == "waiting"]

        def get_priority(job: Job[Any]) -> tuple[int, float]:
            earlier_job_count = sum(
                other_job.workspace == job.workspace for other_job in waiting_jobs[: waiting_jobs.index(job)]
            )
            return earlier_job_count, self._last_served_times.get((queue, job.workspace), 0)

        return sorted(waiting_jobs, key=get_priority)

    def _wait_for_next_job(self, queue: JobQueue) -> Job[Any]:
        while True:
            if not self._condition.wait_for(lambda: self._sort_waiting_jobs(queue), IDLE_TIMEOUT_S[queue]):
                if queue in self.workers:
                    self.workers.pop(queue).stop()
                self._condition.wait_for(lambda: self._sort_waiting_jobs(queue))
            job = self._sort_waiting_jobs(queue)[0]
            # Another user's identical query may have finished while this one waited.
            if not (job.query_key and self._resolve_from_cache(job)):
                return job

    def _serve_queue(self, queue: JobQueue) -> None:
        while True:
            with self._condition:
                job = self._wait_for_next_job(queue)
                job.start_time = self._last_served_times[queue, job.workspace] = time.monotonic()
                try:
                    worker = self.get_worker(queue)
                except OSError as error:
                    self._fail_job(job, to_error_message(error))
                    self._finalize_job(job)
                    continue
                job.state = "running"
            try:
                with (
                    workspace.create_work_directory() as work_directory,
                    contextlib.closing(worker.run_task(job.task, work_directory)) as worker_messages,
                ):
                    self._process_messages(job, worker_messages, work_directory)
            except Exception as error:  # a failed job must not end the queue's thread
                self._fail_job(job, to_error_message(error))
            if job.state == "cancelled":
                worker.stop()
                if queue == JobQueue.QUICK:
                    with contextlib.suppress(OSError):  # the next job retries, and reports the error
                        self.get_worker(queue)
            self._finalize_job(job)

    def _process_messages(self, job: Job[Any], worker_messages: Iterable[WorkerMessage], work_directory: Path) -> None:
        for worker_message in worker_messages:
            if isinstance(worker_message, ProgressUpdate):
                job.progress = worker_message.fraction_done
                job.stage = worker_message.stage
                job.notice = worker_message.stage if worker_message.stage.code in PERSISTENT_STAGES else job.notice
                job.check_quota(work_directory)
            elif isinstance(worker_message, TaskOutcome):
                self._complete_job(job, worker_message, work_directory)
            else:  # the step count restarts for each model that a job trains
                job.training_metrics = [
                    *(metrics for metrics in job.training_metrics if metrics.step < worker_message.step),
                    worker_message,
                ]

    def _complete_job(self, job: Job[Any], outcome: TaskOutcome, work_directory: Path) -> None:
        """Commit or fail `job` under the lock, so that it cannot be both cancelled and committed."""
        with self._condition:
            if outcome.error:
                self._fail_job(job, outcome.error)
            elif job.state == "running":
                job.check_quota(work_directory)
                job.output = job.task.commit(work_directory, outcome.output)
                job.state = "done"

    def _fail_job(self, job: Job[Any], error: Message) -> None:
        with self._condition:
            if job.is_active:
                job.error = error
                job.state = "failed"

    def _finalize_job(self, job: Job[Any]) -> None:
        with self._condition:
            with contextlib.suppress(OSError):  # if the disk is full, the notice written by `submit` remains
                if job.error and job.event and not job.query_key:
                    notifications.write_notice(job.workspace, FailureNotice(job.id, job.title, job.error))
                else:
                    notifications.dismiss_notice(job.workspace, job.id)
            if job.event and self.list_pending_jobs(job.event) == [job]:
                with contextlib.suppress(FloodcoreError, OSError):
                    job.event.delete_unused_files()
            job.finished.set()


_scheduler_lock = threading.Lock()
_get_cached_scheduler = functools.cache(JobScheduler)


def get_scheduler() -> JobScheduler:
    with _scheduler_lock:
        return _get_cached_scheduler()
