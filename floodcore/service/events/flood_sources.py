"""The flood that a user added to an event. It applies only to the pass on which it was drawn or uploaded."""

from pathlib import Path, PurePath
from typing import NamedTuple

from floodcore.results.result import Result
from floodcore.service.events import store
from floodcore.service.events.schema import Drawing, FloodSourceState
from floodcore.service.events.store import FloodEvent
from floodcore.utils import hashing

ROLE_PREFIX = "added_flood-"


class EventFloodSource(NamedTuple):
    """One drawing, or all the uploaded files of a pass."""

    key: str  # in `EventState.flood_sources`: the id of `drawing`, or the role of `paths`
    state: FloodSourceState
    drawing: Drawing | None
    paths: list[Path]


def get_upload_role(result: Result) -> str:
    """Return the file role of added flood for the pass of `result`. Every model's map of that pass shares it."""
    post = result.record.inputs.post
    return ROLE_PREFIX + hashing.compute_digest([PurePath(path).parts[-2:] for path in post.paths])


def list_flood_sources(event: FloodEvent, result: Result) -> list[EventFloodSource]:
    role, states = get_upload_role(result), event.state.flood_sources
    paths = event.get_files(role)
    uploads = [EventFloodSource(role, states.get(role, FloodSourceState(role)), None, paths)] if paths else []
    return uploads + [
        EventFloodSource(drawing.id, states[drawing.id], drawing, [])
        for drawing in event.get_drawings("added_flood")
        if drawing.id in states and states[drawing.id].pass_role == role
    ]


def save_source_state(event: FloodEvent, key: str, state: FloodSourceState) -> None:
    with store.event_lock:
        event.update_state(flood_sources=event.state.flood_sources | {key: state})


def add_drawing(event: FloodEvent, result: Result, drawing: Drawing) -> None:
    """Add `drawing` to `event`. New added flood is assigned to the pass of `result`, with the last drawing's source."""
    with store.event_lock:
        if drawing.label == "added_flood" and drawing.id not in event.state.flood_sources:
            drawn_states = [source.state for source in list_flood_sources(event, result) if source.drawing]
            state = drawn_states[-1] if drawn_states else FloodSourceState(get_upload_role(result))
            save_source_state(event, drawing.id, state)
        event.add_drawing(drawing)
