"""The controls that export and import an event as one file."""

import streamlit as st

from floodcore.messages.i18n import tr
from floodcore.service import tiles
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job
from floodcore.service.tasks import archive
from pages.components import session, uploads


def render_export_form(event: FloodEvent) -> Job[str] | None:
    """Render the export controls of `event`, and return the job that a click submitted."""
    st.caption(tr("The whole event as one file: its maps, layers, corrections, evidence and tuned model."))
    with st.container(horizontal=True, vertical_alignment="center"):
        is_clicked = st.button(tr("Export the event"), key=f"export-{event.id}")
        include_scenes = st.checkbox(
            tr("Include the radar scenes, to map or tune on them again"), key=f"export-scenes-{event.id}"
        )
    return archive.submit_event_export(event, include_scenes) if is_clicked else None


def render_import_form() -> None:
    with st.expander("Import an event"):
        st.caption("Add a .floodcore file from the Downloads tab of a flood map. It becomes a new event below.")
        uploads.render_drop_zone(tiles.EventImportTarget(session.get_workspace()), "Event file", "event-file")
