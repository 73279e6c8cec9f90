"""The worker process that runs tasks, and the server's handle to it.

The two exchange pickles through private pipes. Both ends are this module, and no pickle is ever read from a file.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from floodcore.errors import FloodcoreError
from floodcore.io import raster
from floodcore.messages.catalog import Message
from floodcore.models.cards import TrainingMetrics
from floodcore.runtime import selection
from floodcore.service import workspace
from floodcore.service.jobs.task import Task, TaskContext
from floodcore.utils.paths import PACKAGE_DIRECTORY

PROGRESS_INTERVAL_S = 0.1
WARM_UP_DELAY_S = 4  # the first page and its impact do not need the model, so they get the CPU first


@dataclass(frozen=True)
class ProgressUpdate:
    fraction_done: float
    stage: Message


@dataclass(frozen=True)
class TaskOutcome:
    output: Any = None
    error: Message | None = None


WorkerMessage = ProgressUpdate | TrainingMetrics | TaskOutcome


def to_error_message(error: Exception) -> Message:
    """Convert `error` to a user-facing message. Call inside the `except` block: unexpected errors log a traceback."""
    if isinstance(error, FloodcoreError):
        return error.message
    traceback.print_exc()
    if isinstance(error, OSError) and error.strerror:
        return Message("system_refused", reason=error.strerror)
    return Message("unexpected", kind=type(error).__name__)


class WorkerProcess:
    """A subprocess that runs tasks. With `is_high_priority` it preloads the default model; otherwise it is niced."""

    def __init__(self, is_high_priority: bool) -> None:
        python_path = os.pathsep.join(filter(None, [str(PACKAGE_DIRECTORY.parent), os.environ.get("PYTHONPATH")]))
        # A killed worker cannot delete its temporary files, so they all go to a directory that `stop` deletes.
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="floodcore-", ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                "import gc; gc.set_threshold(100_000);"  # before the imports, as in `cli.main`
                f"from {__name__} import serve_tasks; serve_tasks({os.getpid()}, {is_high_priority})",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": python_path, "TMPDIR": self._temporary_directory.name},
            process_group=0,  # does not receive Ctrl-C. In a new session, Linux would ignore its niceness
        )

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def run_task(self, task: Task[Any], work_directory: Path) -> Generator[WorkerMessage]:
        """Run `task` and yield its messages, ending with a `TaskOutcome`. Closing earlier stops the worker."""
        assert self.process.stdin and self.process.stdout
        worker_message = None
        Path(self._temporary_directory.name).mkdir(0o700, exist_ok=True)  # the system deletes it after days of no use
        try:
            pickle.dump((task, work_directory), self.process.stdin)
            self.process.stdin.flush()
            while not isinstance(worker_message, TaskOutcome):
                worker_message = pickle.load(self.process.stdout)
                yield worker_message
        except OSError, EOFError, pickle.UnpicklingError:
            self.stop()
            yield TaskOutcome(error=Message("worker_died"))
        finally:
            if not isinstance(worker_message, TaskOutcome):
                self.stop()

    def stop(self) -> None:
        """Kill the process, and delete the temporary files of the task that it was running."""
        self.process.kill()
        self.process.wait()
        self._temporary_directory.cleanup()
        workspace.remove_orphaned_work_directories()


class _ProgressReporter:
    def __init__(self, pipe: IO[bytes]) -> None:
        self.pipe = pipe
        self.last_stage = ""
        self.last_time = 0.0

    def send(self, worker_message: WorkerMessage) -> None:
        self.pipe.write(pickle.dumps(worker_message))
        self.pipe.flush()

    def report_progress(self, fraction_done: float, stage: Message) -> None:
        if stage != self.last_stage or time.monotonic() - self.last_time > PROGRESS_INTERVAL_S:
            self.last_stage = stage
            self.last_time = time.monotonic()
            self.send(ProgressUpdate(fraction_done, stage))


def _exit_with_server(server_pid: int) -> None:
    """Exit when `server_pid` ends. Polls the process: on Windows, a thread blocked on stdin hangs SciPy's import."""
    with contextlib.suppress(psutil.NoSuchProcess):
        server = psutil.Process(server_pid)
        while server.is_running() and server.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(0)


def _warm_up_when_idle(task_lock: threading.Lock) -> None:
    time.sleep(WARM_UP_DELAY_S)
    with task_lock:
        selection.warm_up_default_model()


def serve_tasks(server_pid: int, is_high_priority: bool) -> None:
    reporter = _ProgressReporter(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # library output must not corrupt the pickle stream
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, workers receive Ctrl-C too. The server stops them
    threading.Thread(target=_exit_with_server, args=(server_pid,), daemon=True).start()
    task_lock = threading.Lock()
    if is_high_priority:
        threading.Thread(target=_warm_up_when_idle, args=(task_lock,), daemon=True).start()
    elif hasattr(os, "nice"):
        os.nice(5)  # at 10, other busy programs would starve it
    while True:
        try:
            task, work_directory = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            with task_lock:
                outcome = TaskOutcome(task.run(TaskContext(work_directory, reporter.report_progress, reporter.send)))
        except Exception as error:
            outcome = TaskOutcome(error=to_error_message(error))
        raster.close_all_rasters()  # Windows can neither move nor delete a file that is open
        reporter.send(outcome)
