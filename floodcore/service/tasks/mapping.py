"""Tasks that map a user's scenes or a sample, and add the result to an event."""

from dataclasses import dataclass
from pathlib import Path

import floodcore
from floodcore.analysis.comparison import SceneFiles
from floodcore.datasets.samples import SAMPLES
from floodcore.inference.detection import create_run_path
from floodcore.inference.titles import replace_title_date
from floodcore.messages.catalog import Message
from floodcore.results.classes import DEFAULT_THRESHOLD
from floodcore.results.result import read_result
from floodcore.service.events import store
from floodcore.service.events.schema import SCENE_ROLES
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.utils import filesystem

# Stored in the result of a shared sample, so that the server never has to generate or download the sample.
SAMPLE_LAYERS_FILENAME = "layers.json"


def commit_result(event: FloodEvent, work_directory: Path) -> str:
    """Move the result in `work_directory` into the workspace, add it to `event` and return its map id."""
    result_directory = create_run_path(event.workspace.root / "runs")
    result = read_result(work_directory / OUTPUT_DIRECTORY_NAME)
    with store.event_lock:
        event.update_state(title=event.state.title or result.record.title)
        filesystem.move_directory(work_directory / OUTPUT_DIRECTORY_NAME, result_directory)
        event.add_map(result_directory.name, SceneFiles.from_result(result).paths)
    return result_directory.name


@dataclass(frozen=True)
class DetectionTask(Task[str]):
    """Maps `scenes` into `event`. The output is the id of the new map."""

    counts_towards_quota = True
    event: FloodEvent
    scenes: SceneFiles
    model: Path
    title: str | None = None
    threshold: float = DEFAULT_THRESHOLD
    exact: bool = False
    title_date: str | None = None  # the date that `title` ends in, which the date of the new map replaces

    def detect_scenes(self, scenes: SceneFiles, context: TaskContext) -> floodcore.Result:
        result = floodcore.detect(
            scenes.pre,
            scenes.post,
            context.work_directory / OUTPUT_DIRECTORY_NAME,
            self.model,
            scenes.reference or None,
            scenes.area or None,
            self.exact,
            threshold=self.threshold,
            reading=scenes.reading,
            progress=context.progress,
            title=self.title,
        )
        title = replace_title_date(result.record.title, self.title_date, result.record.inputs.post.date)
        return result if title == result.record.title else floodcore.relabel(result, title)

    def run(self, context: TaskContext) -> str:
        self.detect_scenes(self.scenes, context)
        return ""

    def commit(self, work_directory: Path, output: str) -> str:
        with store.event_lock:
            map_id = commit_result(self.event, work_directory)
            draft_paths = [str(path) for role in SCENE_ROLES for path in self.event.get_files(role)]
            if draft_paths == self.scenes.paths:  # they are no longer a draft on the New map page
                self.event.clear_scenes()
        return map_id


@dataclass(frozen=True)
class SampleDetectionTask(Task[str]):
    """Maps a sample into `output_directory`, which all users share for a bundled model. The output is the map id."""

    sample: str
    model: Path
    output_directory: Path
    event: FloodEvent | None  # None for the warm-up job at start-up

    def run(self, context: TaskContext) -> str:
        if self.output_directory.exists():  # written by another user's job
            return self.output_directory.name
        context.progress(0, Message("getting_sample"))
        sample = SAMPLES[self.sample]
        paths = floodcore.sample_files(self.sample)
        floodcore.detect(
            paths["pre"],
            paths["post"],
            context.work_directory / OUTPUT_DIRECTORY_NAME,
            self.model,
            paths.get("reference"),
            pre_date=sample.pre_date,
            post_date=sample.post_date,
            progress=context.progress,
            title=sample.title,
        )
        layers = {role: role_paths for role, role_paths in paths.items() if role not in SCENE_ROLES}
        filesystem.write_json(context.work_directory / OUTPUT_DIRECTORY_NAME / SAMPLE_LAYERS_FILENAME, layers)
        return self.output_directory.name

    def commit(self, work_directory: Path, output: str) -> str:
        if not self.output_directory.exists():
            filesystem.move_directory(work_directory / OUTPUT_DIRECTORY_NAME, self.output_directory)
        if self.event:
            add_sample_map(self.event, self.output_directory)
        return output


def add_sample_map(event: FloodEvent, result_directory: Path) -> None:
    """Add a sample's map to `event`. Only the first map adds the sample's layers, so a removed layer stays removed."""
    with store.event_lock:
        if not event.state.maps:
            event.update_state(files=filesystem.read_json(result_directory / SAMPLE_LAYERS_FILENAME))
            if event.get_files("dem"):
                event.update_choices(dem_units="metres")  # the downloaded sample DEMs have no unit tag
        event.add_map(result_directory.name)
