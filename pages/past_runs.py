"""Every event, with its maps. Nothing is deleted unless asked."""

from collections.abc import Callable

import streamlit as st

from floodcore.errors import FloodcoreError
from floodcore.presentation import formatting, summary
from floodcore.service.events import store
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import EventState
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.settings import get_settings
from floodcore.service.tasks import detection
from floodcore.utils import filesystem
from pages.components import event_file, jobs, session, widgets
from pages.components.session import escape_markdown

PAGE_SIZE = 25


@st.dialog("Delete for good?", on_dismiss="rerun")
def confirm_deletion(name: str, consequence_text: str, delete: Callable[[], None]) -> None:
    """Ask before calling `delete`, which is bound to one target, so repeated clicks delete nothing else."""
    st.write(escape_markdown(f"This deletes {name}. {consequence_text}"))
    with st.container(horizontal=True), session.display_errors():
        if st.button("Delete it", type="primary"):
            delete()
            session.queue_toast(f"Deleted {name}.")
            session.clear_deleted_run()
            st.rerun()
        if st.button("Keep it"):
            st.rerun()


def format_megabytes(size_bytes: int) -> str:
    return f"{formatting.format_number(size_bytes / 1e6)} MB"


def render_run_row(run: EventRun, is_only_run: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        label = run.id
        try:
            label = widgets.format_run_label(run)
            flooded_text = summary.build_flood_metric(run.unverified_result)[1]
        except FloodcoreError as error:
            st.markdown(escape_markdown(error.message.format_text("app")), width="stretch")
        else:
            st.markdown(
                f"{escape_markdown(label)} · **{escape_markdown(flooded_text)}** flooded, as first mapped",
                width="stretch",
            )
            if st.button("Open", key=f"open-{run.id}"):
                jobs.open_flood_map_page(run)
        if not is_only_run and st.button("Remove map", key=f"remove-{run.id}", type="tertiary"):
            confirm_deletion(f"the map {label}", "The rest of its event stays.", lambda: detection.delete_map(run))


def render_event_card(event: FloodEvent, state: EventState, is_draft: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"**{escape_markdown(event.title)}** · {escape_markdown(format_megabytes(event.compute_size_bytes()))}",
            width="stretch",
        )
        if st.button("Delete", key=f"delete-{event.id}"):
            name = f"“{event.title}”, begun on {state.created[:16].replace('T', ' at ')} UTC"
            confirm_deletion(name, "Its maps, uploads and drawings go with it.", lambda: detection.delete_event(event))
    for map_id in reversed(state.maps):
        render_run_row(EventRun(event, map_id), len(state.maps) == 1)
    if is_draft:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown("Scenes that are not mapped yet", width="stretch")
            if st.button("Continue", key=f"continue-{event.id}"):
                st.session_state["draft"] = event
                st.switch_page("new_map.py")
    elif not state.maps:
        st.write("It is being mapped." if get_scheduler().list_pending_jobs(event) else "It has no map.")


def render_damaged_event_card(event: FloodEvent) -> None:
    with session.display_errors():
        st.write(event.title)  # raises the error that describes the damage
    if st.button("Delete", key=f"delete-{event.id}"):
        confirm_deletion(
            f"the event {event.id}", "Its uploads and drawings go with it.", lambda: detection.delete_event(event)
        )


def render_disk_usage() -> None:
    user_workspace = session.get_workspace()
    cache_directory = user_workspace.root / "cache"
    with st.container(horizontal=True, vertical_alignment="center"):
        if user_workspace.token:
            models_size = format_megabytes(filesystem.get_directory_size_bytes(user_workspace.models_directory))
            used_size = format_megabytes(user_workspace.compute_used_bytes())
            st.caption(
                escape_markdown(
                    f"You are using {used_size} of {get_settings().quota_gb:g} GB."
                    f" Your models take {models_size} of that."
                )
            )
        if cache_bytes := filesystem.get_directory_size_bytes(cache_directory):
            st.button(
                f"Empty the download cache ({format_megabytes(cache_bytes)})",
                on_click=session.wrap_callback(filesystem.remove_directory, cache_directory),
            )


st.title("Past runs", anchor=False)
st.caption("Each event is a place, with its scenes, layers, drawings and settings, and every map that you made of it.")
event_file.render_import_form()
event_states = list(store.list_events(session.get_workspace()).items())
draft_events = detection.list_draft_events(session.get_workspace())
if not event_states:
    st.write("There are none yet.")
page_number = st.number_input("Page", 1, -(-len(event_states) // PAGE_SIZE)) if len(event_states) > PAGE_SIZE else 1
for listed_event, event_state in event_states[PAGE_SIZE * (page_number - 1) : PAGE_SIZE * page_number]:
    with st.container(border=True, key=f"event-{listed_event.id}"), session.display_errors():
        if event_state:
            render_event_card(listed_event, event_state, listed_event in draft_events)
        else:
            render_damaged_event_card(listed_event)
render_disk_usage()
