"""The Corrections tab."""

import datetime
import functools
from dataclasses import replace

import streamlit as st

from floodcore.io import files
from floodcore.layers.config import CORRECTION_LAYERS
from floodcore.messages.i18n import mark_translatable, tr
from floodcore.presentation import summary
from floodcore.results.result import Result
from floodcore.service.events import flood_sources
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import DrawingLabel
from floodcore.utils.dates import get_max_observation_date
from pages.components import layer_form, session, uploads
from pages.components.session import escape_markdown

MAX_SOURCE_LENGTH = 120
EARLIEST_DATE = datetime.date(2014, 1, 1)  # the year of the first Sentinel-1 scenes
UNDO_LABELS: dict[DrawingLabel, str] = {
    "erase": mark_translatable("Undo the last erasure"),
    "area": mark_translatable("Undo the last drawn area"),
}


def _render_flood_source(run: EventRun, flood_source: flood_sources.EventFloodSource, name: str) -> None:
    """Render the source and date inputs of `flood_source`, and the button that removes a drawn one."""
    key, state, drawing, _ = flood_source

    def save_source(text: str) -> None:
        flood_sources.save_source_state(run.event, key, replace(state, source=text))

    def save_date(day: datetime.date | None) -> None:
        flood_sources.save_source_state(run.event, key, replace(state, date=str(day) if day else None))

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input(
            escape_markdown(tr("Source of {name}", name=name)),
            max_chars=MAX_SOURCE_LENGTH,
            **session.bind_widget(f"flood-source-{key}", state.source, save_source),
        )
        day = datetime.date.fromisoformat(state.date) if state.date else None
        st.date_input(
            tr("Date seen"),
            min_value=EARLIEST_DATE,
            max_value=max(get_max_observation_date(), day or EARLIEST_DATE),  # an older release stored any date
            format="YYYY-MM-DD",
            width=140,
            **session.bind_widget(f"flood-date-{key}", day, save_date),
        )
        if drawing:
            st.button(tr("Remove"), key=f"undo-{key}", on_click=session.wrap_callback(run.event.undo_drawing, key))


def _render_added_flood_section(run: EventRun) -> None:
    st.subheader(tr("Flood that the radar missed"), anchor=False)
    st.caption(
        tr(
            "Draw it with the button on the map, or add polygons or a mask, such as an EMS or UNOSAT layer. It applies"
            " to this pass only, counts in every figure, and changes no accuracy score."
        )
    )
    role = flood_sources.get_upload_role(run.unverified_result)
    uploads.render_uploader(run.event, role, tr("Files of flood"), "added-flood")
    uploads.render_file_list(run.event, {role: ""})
    drawing_count = 0
    for flood_source in run.list_flood_sources():
        drawing_count += bool(flood_source.drawing)
        name = (
            files.describe_paths(flood_source.paths)
            if flood_source.paths
            else tr("drawing {number}", number=drawing_count)
        )
        _render_flood_source(run, flood_source, name)


def render_corrections_tab(run: EventRun, result: Result | None) -> None:
    event = run.event

    bind_field = functools.partial(session.bind_event_field, event)

    left, right = st.columns(2)
    with left:
        st.number_input(tr("Remove patches smaller than (hectares)"), 0.0, 1e4, step=0.5, **bind_field("min_patch_ha"))
        st.number_input(
            tr("Remove flood on slopes over (degrees; 0 is off; needs a DEM)"),
            0.0,
            45.0,
            step=1.0,
            disabled=not event.get_files("dem"),
            **bind_field("max_slope_deg"),
        )
        has_water = bool(event.get_files("permanent_water"))
        st.checkbox(
            tr("Set permanent water apart (needs its layer)"), disabled=not has_water, **bind_field("use_water")
        )
        st.caption(
            tr(
                "To erase a false alarm or limit the figures to an area, use the buttons on the map. Drawn and uploaded"
                " areas all count. Corrections apply to every map of this event."
            )
        )
        for label, text in UNDO_LABELS.items():
            if drawings := event.get_drawings(label):
                st.button(
                    tr(text),
                    key=f"undo-{drawings[-1].id}",
                    on_click=session.wrap_callback(event.undo_drawing, drawings[-1].id),
                )
        if result:
            st.write(escape_markdown(summary.describe_method(result)))
    with right:
        layer_form.render_layer_form(run, CORRECTION_LAYERS, "correction-layer")
    _render_added_flood_section(run)
