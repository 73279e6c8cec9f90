"""The fine-tuning job, and the label handling that it shares with experiments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import floodcore
from floodcore.analysis.added_flood import write_added_flood_labels
from floodcore.analysis.comparison import SceneFiles
from floodcore.errors import InputError
from floodcore.io import archives, files
from floodcore.models import store
from floodcore.models.registry import FloodModel
from floodcore.results.result import read_result
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import DATASET_ROLE, Drawing, TunedModelRef
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.service.settings import get_settings
from floodcore.training.significance import check_replacement
from floodcore.utils import filesystem

MODEL_SIZE_BYTES = 5e6


@dataclass(frozen=True)
class TuningOptions:
    name: str
    seconds: float = 60
    overwrite: bool = False
    learning_rate: float | None = None
    batch: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class LabelSource:
    """The source of the training labels. Exactly one of the first three fields is set."""

    drawings: Sequence[Drawing] = ()
    reference: Sequence[Path] = ()
    dataset: Path | None = None
    added_flood: ResultRef | None = None  # a corrected result, whose added flood joins the flooded `drawings`


@dataclass(frozen=True)
class TrainingTask(Task[str]):
    """Base class of the tasks that train on a map's labelled scenes or on a dataset."""

    counts_towards_quota = True
    page: ClassVar[str]  # the page that shows the outcome
    event: FloodEvent
    map_id: str
    labels: LabelSource

    def build_data_arguments(self, context: TaskContext) -> dict[str, Any]:
        """Return the training data as keyword arguments for `finetune` and `experiment`."""
        if self.labels.dataset:
            return {"dataset": self.labels.dataset}
        result = read_result(self.event.workspace.get_result_directory(self.map_id))
        scenes = SceneFiles.from_result(result)
        drawing_paths = context.write_drawings("labels", self.labels.drawings, result.record.inputs.georeferenced)
        if self.labels.added_flood:
            drawing_paths.append(context.work_directory / "added flood.geojson")
            write_added_flood_labels(self.labels.added_flood.open(), drawing_paths[-1])
        reference = drawing_paths or self.labels.reference
        return {"pre": scenes.pre, "post": scenes.post, "reference": reference, "reading": scenes.reading}


@dataclass(frozen=True)
class FinetuneTask(TrainingTask):
    """Fine-tunes a model. The output is the name of the new model."""

    page = "fine_tune.py"
    parent_model_directory: Path
    options: TuningOptions

    def run(self, context: TaskContext) -> str:
        tuned_model = floodcore.finetune(
            model=self.parent_model_directory,
            **self.build_data_arguments(context),
            **vars(self.options),
            models_folder=context.work_directory / OUTPUT_DIRECTORY_NAME,
            progress=context.progress,
            on_report=context.on_report,
        )
        check_replacement(
            self.parent_model_directory,
            self.event.workspace.models_directory / tuned_model.name,
            tuned_model.card.tuning,
        )
        return tuned_model.name

    def commit(self, work_directory: Path, output: str) -> str:
        model_directory = store.resolve_model_destination(
            output, self.options.overwrite, self.event.workspace.models_directory
        )
        self.event.update_state(tuned=TunedModelRef(output, self.map_id))
        filesystem.move_directory(work_directory / OUTPUT_DIRECTORY_NAME / output, model_directory)
        return output


def get_dataset_path(event: FloodEvent) -> Path | None:
    """Return the dataset of `event`, if any. Raises InputError for several, or for an invalid archive listing."""
    dataset_paths = event.get_files(DATASET_ROLE)
    if len(dataset_paths) > 1:
        raise InputError("one_dataset", files.describe_paths(dataset_paths))
    for path in dataset_paths:
        archives.get_extracted_bytes(path)
    return dataset_paths[0] if dataset_paths else None


def check_labels(run: EventRun, labels: LabelSource, subject: str, additional_bytes: float) -> None:
    """Raise InputError before queueing if there is no space for `labels`, or the scenes of `run` are unavailable."""
    run.workspace.check_free_space(
        subject, additional_bytes + (archives.get_extracted_bytes(labels.dataset) if labels.dataset else 0)
    )
    if not labels.dataset:
        run.get_scenes()  # raises if the scenes were not stored


def is_tuned_for_run(model: FloodModel, run: EventRun) -> bool:
    """Return whether `model` was fine-tuned for the input type of `run`."""
    tuning = model.card.tuning
    return tuning is not None and tuning.input == model.architecture.get_input_type(
        run.unverified_result.record.inputs.bands
    )


def submit_finetune(run: EventRun, parent: FloodModel, labels: LabelSource, options: TuningOptions) -> Job[str]:
    store.resolve_model_destination(options.name, options.overwrite, run.workspace.models_directory)
    if options.seconds > get_settings().max_tuning_duration_s:
        raise InputError("tuning_too_long", options.name, longest_tuning_s=get_settings().max_tuning_duration_s)
    check_labels(run, labels, options.name, MODEL_SIZE_BYTES)
    task = FinetuneTask(run.event, run.id, labels, parent.directory, options)
    return get_scheduler().submit(Job(task, run.workspace, run.event, JobQueue.TUNING, f"Tuning {options.name}"))
