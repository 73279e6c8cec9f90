"""The lesson's queries. They belong to no event and store nothing, and all visitors share their cached outputs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from floodcore.lesson import mapping, scenes, tuning
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import tr
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import FunctionTask, Task, TaskContext
from floodcore.service.workspace import Workspace


@dataclass(frozen=True)
class LessonTask[Output](Task[Output]):
    """Calls the module-level `function` with `arguments`, the work directory and the progress callback."""

    function: Callable[..., Output]
    arguments: tuple[Any, ...] = ()

    def run(self, context: TaskContext) -> Output:
        return self.function(*self.arguments, context.work_directory, context.progress)


def _submit_query[Output](task: Task[Output], workspace: Workspace, queue: JobQueue, subject: str) -> Job[Output]:
    return get_scheduler().submit_cached(Job(task, workspace, None, queue, tr("Lesson"), f"lesson {subject}"))


def query_valley(workspace: Workspace) -> Job[scenes.LessonScene]:
    task = FunctionTask(Message("getting_sample"), scenes.simulate_valley, ())
    return _submit_query(task, workspace, JobQueue.QUICK, "valley")


def query_valley_maps(workspace: Workspace) -> Job[dict[str, mapping.LessonMap]]:
    return _submit_query(LessonTask(mapping.map_valley), workspace, JobQueue.LONG, "valley maps")


def query_exercise(workspace: Workspace) -> Job[tuning.TuningExercise]:
    return _submit_query(LessonTask(tuning.prepare_exercise), workspace, JobQueue.QUICK, "exercise")


def query_tuning(workspace: Workspace, square_indexes: Collection[int]) -> Job[tuning.TuningOutcome]:
    task = LessonTask(tuning.tune_on_squares, (tuple(sorted(square_indexes)),))
    return _submit_query(task, workspace, JobQueue.TUNING, "tuning")
