"""The job that repeats the paper's experiment. An event stores its latest results and any partial progress."""

import io
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import floodcore
from floodcore.errors import InputError
from floodcore.experiments import results
from floodcore.experiments.results import Experiment
from floodcore.experiments.runner import estimate_seconds
from floodcore.models import store
from floodcore.models.registry import FloodModel, open_model
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import ExperimentOptions
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import TaskContext
from floodcore.service.settings import get_settings
from floodcore.service.tasks.training import MODEL_SIZE_BYTES, LabelSource, TrainingTask, check_labels
from floodcore.service.workspace import Workspace
from floodcore.utils.progress import describe_duration

EXPERIMENT_DIRECTORY_NAME = "experiment"
EXPERIMENT_SIZE_BYTES = 40e6
MAX_WORKSHOP_DURATION_S = 300


@dataclass(frozen=True)
class ExperimentTask(TrainingTask):
    """Runs in the event's directory, so that it can resume. The previous results remain until it finishes."""

    page = "experiment.py"
    options: ExperimentOptions

    def run(self, context: TaskContext) -> str:
        floodcore.experiment(
            self.event.directory / EXPERIMENT_DIRECTORY_NAME,
            **self.build_data_arguments(context),
            **vars(self.options),
            keep_models=True,
            overwrite=True,
            progress=context.progress,
            on_report=context.on_report,
        )
        return ""


def get_default_options() -> ExperimentOptions:
    """Return the paper's options, or smaller ones in a workshop, where users share the queue."""
    return ExperimentOptions(samples=2_000, epochs=10) if get_settings().is_workshop else ExperimentOptions()


def submit_experiment(run: EventRun, labels: LabelSource, options: ExperimentOptions) -> Job[str]:
    title = f"Experiment for {run.event.title}"
    seconds = estimate_seconds(options.models, options.samples, options.epochs)
    if get_settings().is_workshop and seconds > MAX_WORKSHOP_DURATION_S:
        raise InputError(
            "experiment_too_long",
            title,
            duration=describe_duration(seconds),
            longest=describe_duration(MAX_WORKSHOP_DURATION_S),
        )
    check_labels(run, labels, title, EXPERIMENT_SIZE_BYTES)
    task = ExperimentTask(run.event, run.id, labels, options)
    job = get_scheduler().submit(Job(task, run.workspace, run.event, JobQueue.EXPERIMENT, title))
    run.event.update_state(experiment=options)
    return job


def read_last_experiment(event: FloodEvent) -> Experiment | None:
    directory = event.directory / EXPERIMENT_DIRECTORY_NAME
    return results.read_experiment(directory) if (directory / results.EXPERIMENT_FILE).exists() else None


def is_unfinished(event: FloodEvent) -> bool:
    return results.is_unfinished(event.directory / EXPERIMENT_DIRECTORY_NAME)


def zip_experiment_files(experiment_result: Experiment) -> bytes:
    """Return a zip archive of the tables and figures of `experiment_result`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in results.OUTPUT_FILES:
            archive.write(experiment_result.folder / name, name)
    return buffer.getvalue()


def import_trained_model(workspace: Workspace, experiment_result: Experiment, model: str, name: str) -> FloodModel:
    """Add the trained `model` of `experiment_result` to `workspace` as `name`."""
    workspace.check_free_space(name, MODEL_SIZE_BYTES)
    with tempfile.TemporaryDirectory() as work_directory:
        archive = store.export_model(
            open_model(experiment_result.folder / results.MODELS_DIRECTORY / model), Path(work_directory) / "model.zip"
        )
        # Validate first: `import_model` would replace an empty name with the one in the archive.
        store.resolve_model_destination(name, False, workspace.models_directory)
        return store.import_model(archive, name, False, workspace.models_directory)
