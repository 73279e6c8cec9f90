"""The forms of the Overview page that add a watched area, start a run and edit the alert channels."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import shapely
import streamlit as st

from floodcore.catalog import bounding_box
from floodcore.catalog.bounding_box import DEFAULT_WIDTH_KM, BoundingBox
from floodcore.catalog.passes import FIRST_DAY
from floodcore.geo.grid import wrap_longitude
from floodcore.layers import gazetteer
from floodcore.layers.gazetteer import Town
from floodcore.messages.i18n import tr
from floodcore.monitoring import editing, registry
from floodcore.monitoring.config import DEFAULT_ALERT_KM2, DEFAULT_STALE_DAYS, MAX_NAME_CHARACTERS
from floodcore.presentation import formatting
from floodcore.service.events.schema import Drawing
from floodcore.service.tasks import search
from floodcore.service.workspace import Workspace
from pages.components import jobs, session
from pages.components.session import escape_markdown

DRAFT_KEY = "area-draft"
WIDTHS_KM = (10, 20, 30, 50, 100)


class AreaDraft(NamedTuple):
    """An area that is selected but not yet watched."""

    bbox: BoundingBox
    town: Town | None = None


def get_draft() -> AreaDraft | None:
    return st.session_state.get(DRAFT_KEY)


def discard_draft() -> None:
    st.session_state.pop(DRAFT_KEY, None)


def apply_drawing(drawing: Drawing) -> None:
    """Start a draft from `drawing`, unless it was seen before: the map resends all of its drawings."""
    drawn_ids = st.session_state.setdefault("area-drawings", set())
    if drawing.id not in drawn_ids:
        drawn_ids.add(drawing.id)
        west, south, east, north = shapely.geometry.shape(drawing.geometry).bounds
        west, south, east, north = (
            round(edge, 4) for edge in (wrap_longitude(west), south, wrap_longitude(east), north)
        )
        st.session_state[DRAFT_KEY] = AreaDraft(bounding_box.validate_bbox((west, south, east, north)))


def _apply_town(town: Town, width_km: float = DEFAULT_WIDTH_KM) -> None:
    st.session_state[DRAFT_KEY] = AreaDraft(
        bounding_box.create_square_bbox(town.longitude, town.latitude, width_km), town
    )
    st.session_state["area-town"] = ""


def render_town_search(workspace: Workspace) -> None:
    name = st.text_input(
        tr("Watch a new area"), placeholder=tr("Type a town, or draw on the map"), key="area-town"
    ).strip()
    towns = jobs.wait_for_result(search.query_towns(workspace, name)) if name else None
    if towns == []:
        st.warning(tr("No town of that name is known. Write it in Latin letters, or draw the area."))
    for index, town in enumerate(towns or ()):
        on_click = session.wrap_callback(_apply_town, town)
        st.button(escape_markdown(town.label), f"area-town-{index}", on_click=on_click, width="stretch")
    if towns:
        st.caption(escape_markdown(gazetteer.CREDIT))


def render_draft_form(workspace: Workspace, draft: AreaDraft) -> None:
    st.subheader(tr("Watch a new area"), anchor=False)
    if town := draft.town:
        st.selectbox(
            tr("Width"),
            WIDTHS_KM,
            WIDTHS_KM.index(int(DEFAULT_WIDTH_KM)),
            lambda width_km: f"{width_km} km",
            key="area-width",
            on_change=session.wrap_callback(lambda: _apply_town(town, st.session_state["area-width"])),
        )
    st.caption(formatting.format_km2(bounding_box.compute_area_km2(draft.bbox)))
    today = datetime.now(UTC).date()
    with st.form("area-form", border=False):
        name = st.text_input(tr("Name"), town.name if town else "", MAX_NAME_CHARACTERS)
        default_since = today - timedelta(DEFAULT_STALE_DAYS)
        since = st.date_input(tr("Map every pass since"), default_since, FIRST_DAY, today, format="YYYY-MM-DD")
        alert_km2 = st.number_input(tr("Alert limit, km² of flood"), 0.01, value=DEFAULT_ALERT_KM2, step=0.5)
        with st.container(horizontal=True):
            is_submitted = st.form_submit_button(tr("Watch this area"), type="primary")
            st.form_submit_button(tr("Discard"), on_click=discard_draft)
    if is_submitted:
        with session.display_errors():
            editing.add_area(workspace, name, draft.bbox, since, alert_km2)
            discard_draft()
            session.queue_toast(tr("{name} is added. Look for new passes to map it.", name=name))
            st.rerun()


def render_monitor_run(workspace: Workspace) -> None:
    job = editing.find_monitor_job(workspace)
    if job and not job.finished.is_set():
        return jobs.render_job_progress([job], "monitor")
    on_click = session.wrap_callback(editing.submit_monitor_run, workspace)
    st.button(tr("Look for new passes"), on_click=on_click, width="stretch")
    if job and job.error:
        st.error(escape_markdown(job.error.format_text("app")))


def render_alert_settings(workspace: Workspace) -> None:
    st.write(tr("The app does not watch by itself. Have cron or Task Scheduler run this every few hours:"))
    paths = registry.list_config_paths() or [registry.get_default_config_path()]
    st.code("\n".join(f'floodcore monitor "{path}"' for path in paths), None, wrap_lines=True)
    st.write(tr("For alerts on the areas added here, put an Apprise URL in an environment variable, and name it."))
    for channel in editing.list_channels():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.text(channel)
            on_click = session.wrap_callback(editing.remove_channel, workspace, channel)
            st.button(tr("Remove"), f"channel-{channel}", on_click=on_click, type="tertiary")
    with st.form("channel-form", clear_on_submit=True, border=False):
        st.text_input(tr("Environment variable"), placeholder="FLOOD_ALERT_URL", key="channel-variable")
        on_click = session.wrap_callback(lambda: editing.add_channel(workspace, st.session_state["channel-variable"]))
        st.form_submit_button(tr("Add the channel"), on_click=on_click)
