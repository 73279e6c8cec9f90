"""Selection of an event's passes, and the tasks that compute and export their timeline."""

from dataclasses import dataclass, replace

from floodcore.analysis.temporal.change import is_same_pass
from floodcore.analysis.temporal.timeline import Timeline, sort_by_date, timeline
from floodcore.exports.timeline import render_timeline_png, save_timeline
from floodcore.layers.config import Layers
from floodcore.rendering import raster
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.runs import EventRun, list_event_runs
from floodcore.service.jobs.task import OUTPUT_DIRECTORY_NAME, Task, TaskContext
from floodcore.service.tasks import exports

TIMELINE_DOWNLOADS = ("timeline.csv", "timeline.zip")


def select_pass_runs(run: EventRun) -> list[EventRun]:
    """Return one run for each pass, by date. Prefers `run` itself, then runs of the same model, then the newest."""
    results = {other_run: other_run.unverified_result for other_run in list_event_runs(run.event)}
    selected = {run: run.unverified_result}
    model = selected[run].record.model.name
    for other_run, result in sorted(reversed(results.items()), key=lambda item: item[1].record.model.name != model):
        if other_run not in selected and not any(is_same_pass(result, other) for other in selected.values()):
            selected[other_run] = result
    runs_by_directory = {result.folder: other_run for other_run, result in results.items() if other_run in selected}
    selected_results = [results[other_run] for other_run in runs_by_directory.values()]
    return [runs_by_directory[result.folder] for result in sort_by_date(selected_results)]


@dataclass(frozen=True)
class RenderedTimeline:
    statistics: Timeline  # without its results, which hold open files
    png: bytes
    legend: raster.ColourLegend


@dataclass(frozen=True)
class TimelineTask(Task[RenderedTimeline]):
    result_refs: list[ResultRef]
    layers: Layers

    def run(self, context: TaskContext) -> RenderedTimeline:
        flood_timeline = timeline([result_ref.open() for result_ref in self.result_refs], self.layers, context.progress)
        return RenderedTimeline(replace(flood_timeline, results=[]), *render_timeline_png(flood_timeline))


@dataclass(frozen=True)
class TimelineExportTask(exports.ExportTask):
    result_refs: list[ResultRef]

    def run(self, context: TaskContext) -> str:
        flood_timeline = timeline([result_ref.open() for result_ref in self.result_refs], self.layers, context.progress)
        save_timeline(flood_timeline, context.work_directory / OUTPUT_DIRECTORY_NAME / self.filename, self.layers)
        return ""
