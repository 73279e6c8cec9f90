"""The base class of the tasks that jobs run, and the task that calls one read-only function.

A task runs in a worker process and writes only to its temporary work directory. If it finishes without being cancelled,
the server calls `commit`, which moves the output to its destination. A cancellation or a crash thus changes nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from floodcore.io.vector import reader
from floodcore.messages.catalog import Message
from floodcore.models.cards import TrainingMetrics
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.schema import Drawing
from floodcore.utils.progress import ProgressCallback

OUTPUT_DIRECTORY_NAME = "output"  # the subdirectory of a work directory that `commit` moves


@dataclass(frozen=True)
class TaskContext:
    """The work directory and the callbacks that a worker passes to a task."""

    work_directory: Path
    progress: ProgressCallback
    on_report: Callable[[TrainingMetrics], None]

    def write_drawings(self, name: str, drawings: Sequence[Drawing], is_georeferenced: bool) -> list[Path]:
        """Write `drawings` to `name`.geojson and return its path in a list, which is empty without drawings."""
        if not drawings:
            return []
        path = self.work_directory / f"{name}.geojson"
        reader.write_geojson(path, [drawing.to_feature() for drawing in drawings], is_georeferenced)
        return [path]


@dataclass(frozen=True)
class Task[Output]:
    """A picklable unit of work. Its `repr` is part of the cache key of its job."""

    counts_towards_quota: ClassVar[bool] = False  # whether the committed files count towards the workspace quota

    def run(self, context: TaskContext) -> Output:
        """Compute the output, in the worker process."""
        raise NotImplementedError

    def commit(self, work_directory: Path, output: Output) -> Output:
        """Persist the files in `work_directory` and return the job's output. Runs in the server: keep it fast."""
        return output


def _open_result_refs(argument: object) -> object:
    if isinstance(argument, list):
        return [_open_result_refs(item) for item in argument]
    return argument.open() if isinstance(argument, ResultRef) else argument


@dataclass(frozen=True)
class FunctionTask[Output](Task[Output]):
    """Calls a read-only, module-level `function`, with each `ResultRef` in `arguments` opened as a `Result`."""

    stage: Message
    function: Callable[..., Output]
    arguments: tuple[Any, ...]
    reports_progress: bool = False  # whether `function` takes a `progress` callback

    def run(self, context: TaskContext) -> Output:
        context.progress(0, self.stage)
        keyword_arguments = {"progress": context.progress} if self.reports_progress else {}
        return self.function(*map(_open_result_refs, self.arguments), **keyword_arguments)
