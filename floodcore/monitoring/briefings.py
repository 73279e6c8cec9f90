"""Write the briefing and the key messages of an alert."""

from pathlib import Path

from floodcore.analysis.exposure.impact import impact
from floodcore.exports.api import report
from floodcore.layers.config import Layers
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import tr, use_locale
from floodcore.monitoring import baselines, events
from floodcore.monitoring.state import Alert, AreaState, PassRecord, WatchedArea
from floodcore.monitoring.update import collect_errors
from floodcore.presentation.key_messages import build_key_messages
from floodcore.presentation.summary import SIMULATED_NOTICE
from floodcore.results.result import Result, read_result
from floodcore.service.events.briefings import issue_briefing
from floodcore.service.events.runs import EventRun
from floodcore.service.workspace import Workspace
from floodcore.utils.paths import get_home_directory

BRIEFINGS_DIRECTORY_NAME = "briefings"


def _read_earlier_result(area: WatchedArea, state: AreaState, record: PassRecord) -> Result | None:
    earlier_maps = [
        other for other in baselines.list_overlapping_maps(record, state.passes) if other.time < record.time
    ]
    directories = filter(Path.exists, map(area.get_map_directory, reversed(earlier_maps)))
    return next(map(read_result, directories), None)


def write_briefing(
    area: WatchedArea, state: AreaState, record: PassRecord, alert: Alert, language: str
) -> list[Message]:
    """Write the briefing of `alert`, set its `briefing` and `key_messages`, and return the warnings.

    It is the next numbered briefing of the area's event. If the event is unusable, it has no number and no layers.
    """
    result = read_result(area.get_map_directory(record))
    suffix = f"-{len(record.alerts)}" if len(record.alerts) > 1 else ""
    path = area.directory / BRIEFINGS_DIRECTORY_NAME / f"{area.directory.name}-{record.key}{suffix}.pdf"
    layers = Layers()
    with collect_errors() as errors:
        event = events.sync_event(Workspace(get_home_directory()), area)
        assert event, "an area with a readable map has an event"
        run = EventRun(event, events.get_map_id(state, record))
        earlier = _read_earlier_result(area, state, record)
        issue_briefing(run, result, path, earlier=earlier, language=language, on_warning=lambda warning: None)
        layers = run.get_layers()
    if errors:
        report(result, path, language=language)
    with use_locale(language):
        key_messages = build_key_messages(result, impact(result, layers) if layers.get_provided_paths() else None)
        alert.key_messages = [tr(SIMULATED_NOTICE)] * result.is_simulated + key_messages
    alert.briefing = path.relative_to(area.directory).as_posix()
    return [Message("briefing_without_event", subject=area.name, day=record.day, reason=error) for error in errors]
