"""The public functions on the events in FLOODCORE_HOME, which the app also shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path

from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.analysis.layer_warnings import WarningHandler, emit_warning
from floodcore.analysis.temporal.change import compare_results
from floodcore.errors import InputError
from floodcore.io import files, ownership
from floodcore.layers.config import LayerChoices, Layers
from floodcore.messages.i18n import ENGLISH
from floodcore.models.registry import get_user_models_directory
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.service import workspace
from floodcore.service.archive import reader, writer
from floodcore.service.archive.format import SUFFIX
from floodcore.service.events import briefings, store
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import EventState
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks.analysis import compute_corrected_result
from floodcore.service.tasks.timeline import select_pass_runs
from floodcore.types import PathLike
from floodcore.utils.paths import get_home_directory
from floodcore.utils.progress import ProgressCallback, ignore_progress


def _are_comparable(earlier: Result, later: Result) -> bool:
    try:
        return bool(compare_results(earlier, later))
    except InputError:  # as when the two passes do not overlap
        return False


@dataclass(frozen=True)
class Event:
    """One flood with its maps, layers, corrections and briefings, as `list_events` and `import_event` return it.

    Attributes:
        id: Identifies the event on the command line.

    Example:
        >>> event = floodcore.import_event("delta.floodcore")
        >>> floodcore.impact(event.results[-1], event.layers).totals
    """

    id: str
    _stored_event: FloodEvent = field(repr=False)

    @property
    def title(self) -> str:
        return self._stored_event.title

    @property
    def layers(self) -> Layers:
        return self._list_pass_runs()[-1].get_layers()

    @property
    def results(self) -> list[Result]:
        """The newest map of each pass, oldest pass first, at the event's threshold and with its corrections."""
        return list(map(compute_corrected_result, self._list_pass_runs()))

    def _list_pass_runs(self) -> list[EventRun]:
        if not (map_ids := list(self._stored_event.state.maps)):
            raise InputError("event_has_no_map", self.title)
        return select_pass_runs(EventRun(self._stored_event, map_ids[-1]))

    def write_briefing(
        self,
        out: PathLike,
        *,
        language: str = ENGLISH,
        overwrite: bool = False,
        on_warning: WarningHandler = emit_warning,
    ) -> int:
        """Write the numbered briefing of the latest pass, and return its number. The arguments are those of `report`.

        Example:
            >>> floodcore.import_event("delta.floodcore").write_briefing("briefing.pdf")
            1
        """
        *earlier_runs, run = self._list_pass_runs()
        result = compute_corrected_result(run)
        earlier = compute_corrected_result(earlier_runs[-1]) if earlier_runs else None
        if earlier and not _are_comparable(earlier, result):
            earlier = None
        return briefings.issue_briefing(
            run, result, Path(out), earlier=earlier, language=language, overwrite=overwrite, on_warning=on_warning
        ).number


def _open_home_workspace() -> workspace.Workspace:
    get_home_directory().mkdir(parents=True, exist_ok=True)
    return workspace.Workspace(get_home_directory())


def list_events() -> list[Event]:
    """Return the events in FLOODCORE_HOME that have a map, newest first.

    Example:
        >>> [(event.id, event.title) for event in floodcore.list_events()]
    """
    states = store.list_readable_events(_open_home_workspace())
    return [Event(event.id, event) for event, state in states.items() if state.maps]


def _build_contents(results: Sequence[Result], layers: Layers) -> writer.EventContents:
    """Return an event that has the same figures as `results` with `layers`."""
    if not results:
        raise InputError("event_has_no_map", "event")
    if len({result.threshold for result in results}) > 1:
        raise InputError("event_thresholds_differ", results[-1].folder.name)
    is_corrected = any(step.kind == "slope" for result in results for step in result.record.corrections)
    if is_corrected:  # an event's slope limit would apply to every map, including those that have their own
        results = [apply_default_corrections(result, layers) for result in results]
    state = EventState(
        created=datetime.now(UTC).isoformat(timespec="milliseconds"),
        title=results[-1].record.title,
        files={role: list(map(str, files.to_path_list(paths))) for role, paths in layers.get_provided_paths().items()},
        choices=LayerChoices(**{option.name: getattr(layers, option.name) for option in fields(LayerChoices)}),
        threshold=results[-1].threshold,
        max_slope_deg=0 if is_corrected else layers.max_slope_deg,
    )
    results_by_id = {str(index): result for index, result in enumerate(results)}
    return writer.EventContents(state, Path.cwd(), results_by_id, get_user_models_directory())


def export_event(
    event: Event | ResultLike | Sequence[ResultLike],
    out: PathLike,
    layers: Layers | None = None,
    *,
    scenes: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Write an event as one file, with its maps, layers, corrections, evidence, briefing numbers and tuned models.

    Args:
        event: An event; or one or more results, or their directories, to make into an event.
        out: The file to write, ending in .floodcore.
        layers: With results, the layers of the event.
        scenes: Also include the radar scenes that are still on disk, which mapping again and tuning need.
        overwrite: Replace `out` even if floodcore did not write it.
        progress: Called with the fraction done and the stage.

    Returns:
        The path of the file.

    Example:
        >>> layers = floodcore.Layers(districts="districts.geojson", population="people.tif")
        >>> floodcore.export_event(["monday", "friday"], "delta.floodcore", layers)
    """
    output_path = Path(out).absolute()
    if output_path.suffix.lower() != SUFFIX:
        raise InputError("event_file_ending", output_path.name, ending=SUFFIX)
    if not overwrite:
        ownership.check_replaceable(output_path)
    if isinstance(event, Event):
        if layers and layers != Layers():
            raise InputError("event_has_own_layers", event.title)
        contents = writer.EventContents.from_event(event._stored_event)
    else:
        results = event if isinstance(event, Sequence) and not isinstance(event, str) else [event]
        contents = _build_contents(list(map(to_result, results)), layers or Layers())
    writer.write_event_file(contents, output_path, scenes, progress)
    return output_path


def import_event(path: PathLike, *, progress: ProgressCallback = ignore_progress) -> Event:
    """Add an exported event to FLOODCORE_HOME as a new event. Nothing in the file is executed, and nothing is replaced.

    Args:
        path: A file that `export_event` wrote.
        progress: Called with the fraction done and the stage.

    Raises:
        InputError: If the file is damaged, too large or from a newer version. Nothing is changed.

    Example:
        >>> floodcore.import_event("delta.floodcore").results[-1].flood_area_km2
    """
    home_workspace = _open_home_workspace()
    with workspace.create_work_directory() as directory:
        extracted = reader.extract_event_file(Path(path), Path(path).name, directory, home_workspace, progress)
        event = reader.install_event(extracted, directory, home_workspace)
    return Event(event.id, event)
