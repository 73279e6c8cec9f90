"""The Overview page: every watched area and event on one map and in one table."""

import base64
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import shapely
import streamlit as st

from floodcore.analysis.overview import Bounds, Overview, OverviewRow
from floodcore.catalog import bounding_box
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import tr
from floodcore.monitoring import editing, overview_jobs
from floodcore.monitoring.overview_jobs import AreaImage
from floodcore.presentation import overview as overview_text
from floodcore.presentation import summary
from floodcore.rendering import leaflet, symbols
from floodcore.rendering import overview as overview_rendering
from floodcore.rendering.leaflet import Json
from floodcore.service.jobs.scheduler import Job, get_scheduler
from floodcore.service.workspace import Workspace
from pages.components import area_forms, jobs, session, web_map, widgets
from pages.components.session import escape_markdown

WORLD_BOUNDS = [[-60, -170], [70, 170]]
MIN_FREQUENCY_PASSES = 2
STATE_SYMBOLS = {state: overview_rendering.build_state_symbol(state) for state in overview_text.STATE_LABELS}

mount_table = st.components.v2.component(
    "overview_table", js=(Path(__file__).parent / "static/overview_table.js").read_text("utf-8"), isolate_styles=False
)


def select_row(key: str | None) -> None:
    """Store the selection in the URL, so that a reload keeps it."""
    area_forms.discard_draft()
    if key:
        st.query_params["area"] = key
    else:
        st.query_params.pop("area", None)


def load_overview(workspace: Workspace) -> Overview | None:
    """Return the overview. While a newer one is pending, return the previous one, so that the map keeps its view."""
    job = overview_jobs.query_overview(workspace)
    previous_job = st.session_state.get("overview-job")
    st.session_state["overview-job"] = job
    if overview := jobs.wait_for_result(job) or (previous_job and previous_job.output):
        st.session_state["overview"] = overview
    return st.session_state.get("overview") if job.is_active or job.state == "done" else None


def to_leaflet_bounds(bounds: Bounds) -> list[list[float]]:
    west, south, east, north = bounds
    return [[south, west], [north, east]]


def build_outline(bounds: Bounds, colour: str, fill_opacity: float) -> Json:
    return leaflet.build_styled_feature(leaflet.to_geojson(shapely.box(*bounds)), colour, fill_opacity)


def build_image_overlay(png: bytes, bounds: Bounds) -> Json:
    return {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}", "bounds": to_leaflet_bounds(bounds)}


def build_area_marker(row: OverviewRow, bounds: Bounds) -> Json:
    _, *cells, notes = overview_text.format_row(row)
    west, south, east, north = bounds
    return {
        "position": [(south + north) / 2, (west + east) / 2],
        "symbol": f"area {row.state}",  # the towns have a symbol "unknown" too
        "isPriority": True,
        "className": "town area",
        "zIndexOffset": 1000 * (len(STATE_SYMBOLS) - list(STATE_SYMBOLS).index(row.state)),
        "title": row.name,
        "rows": [item for item in zip(overview_text.get_column_headings()[1:], cells, strict=True) if item[1]],
        "note": " ".join(notes),
    }


def build_map_state(overview: Overview, selected_row: OverviewRow | None, image: AreaImage | None) -> Json:
    view_bounds = overview_rendering.compute_view_bounds(overview.rows)

    def shift(bounds: Bounds) -> Bounds:
        return overview_rendering.shift_bounds(
            bounds, (view_bounds[0] + view_bounds[2]) / 2 - 180 if view_bounds else -180
        )

    markers, shapes = [], []
    overlays: list[Json] = []
    for row in overview.rows:
        if row.bounds:
            colour = symbols.to_css_colour(overview_rendering.STATE_COLOURS[row.state])
            is_filled = row.state == "unknown" and not (image and row is selected_row)
            shapes.append(build_outline(shift(row.bounds), colour, overview_rendering.UNKNOWN_FILL_OPACITY * is_filled))
            markers.append(build_area_marker(row, shift(row.bounds)))
            if row.last_pass and row.last_pass.thumbnail and row.last_pass.bounds:
                overlays.insert(0, build_image_overlay(row.last_pass.thumbnail, shift(row.last_pass.bounds)))
    entries = overview_rendering.build_overview_legend()
    focus_bounds = shift(selected_row.bounds) if selected_row and selected_row.bounds else view_bounds
    if image:
        overlays = [build_image_overlay(image.png, shift(image.bounds))]
        entries = overview_rendering.build_image_legend(image.legend, image.shows_frequency)
    if draft := area_forms.get_draft():
        focus_bounds = shift(bounding_box.to_grid(draft.bbox).lonlat_bounds)
        shapes.append(build_outline(focus_bounds, web_map.DRAWING_TOOLS["box"]["colour"], 0.1))
    view = {"name": "overview", "entries": [entry._asdict() for entry in entries]}
    return {
        "legend": {"views": [view], "layers": [], **web_map.build_basemap_state()},
        "areas": {"markers": markers, "symbols": {f"area {state}": svg for state, svg in STATE_SYMBOLS.items()}},
        "shapes": shapes,
        "overlays": overlays,
        "focus": focus_bounds and {"bounds": to_leaflet_bounds(focus_bounds)},
        "tools": ["box"] if editing.can_edit(session.get_workspace()) else [],
    }


def render_download_button(label: str, key: str, submit: Callable[[], Job[str]], **options: Any) -> None:
    if st.button(label, width="stretch", **options):
        job = submit()
        jobs.assign_jobs_to_page(job)
        st.session_state[f"download-{key}"] = job.id
    if submitted_job := get_scheduler().find_job(session.get_workspace(), st.session_state.get(f"download-{key}")):
        jobs.render_download_job(submitted_job, key)


def render_row_actions(workspace: Workspace, row: OverviewRow) -> None:
    with st.container(horizontal=True), session.display_errors():
        if row.last_pass and st.button(tr("Open the map"), type="primary"):
            jobs.open_flood_map_page(overview_jobs.open_last_run(workspace, row))
        if row.last_pass and st.button(tr("Timeline")):
            run = overview_jobs.open_last_run(workspace, row)
            session.set_active_run(run.id)
            st.switch_page("timeline.py", query_params={"run": run.id})
        st.button(tr("All areas"), on_click=select_row, args=(None,))


def render_row_panel(workspace: Workspace, row: OverviewRow) -> AreaImage | None:
    """Render the details of `row`, and return its image for the map once that is ready."""
    text = overview_text.format_row(row)
    st.subheader(escape_markdown(row.name), anchor=False)
    st.caption(escape_markdown(" · ".join([overview_text.describe_area_type(row), text.state, text.last_pass])))
    for note in text.notes:
        st.warning(escape_markdown(note))
    render_row_actions(workspace, row)
    image = None
    if (last_pass := row.last_pass) and last_pass.bounds and row.bounds:
        shows_frequency = False
        if last_pass.pass_count >= MIN_FREQUENCY_PASSES:
            shows_frequency = st.toggle(tr("How often it has flooded (passes: {count})", count=last_pass.pass_count))
        image = jobs.wait_for_result(overview_jobs.query_area_image(workspace, row, shows_frequency))
        if shows_frequency:
            render_download_button(
                tr("How often flooded (GeoTIFF)"),
                f"frequency-{last_pass.version}",
                lambda: overview_jobs.submit_frequency_export(workspace, row),
            )
    widgets.render_warnings(row.last_pass.warnings if row.last_pass else ())
    if row.is_watched and editing.can_edit(workspace):
        with st.popover(tr("Stop watching"), type="tertiary"):
            st.write(tr("Its maps are kept, but it raises no more alerts."))
            on_click = session.wrap_callback(editing.remove_area, workspace, row.key)
            st.button(tr("Remove"), f"remove-{row.key}", on_click=on_click)
    return image


def render_summary_panel(workspace: Workspace, overview: Overview) -> None:
    st.markdown("\n".join(f"- {escape_markdown(text)}" for text in overview_text.build_overview_messages(overview)))
    if overview.rows:
        render_download_button(
            tr("Overview briefing (PDF)"),
            f"briefing-{overview.time}-{session.get_selected_language()}",
            lambda: overview_jobs.submit_overview_briefing(workspace),
            type="primary",
        )
    if not editing.can_edit(workspace):
        st.caption(escape_markdown(Message("host_only").format_text("app")))
        return
    if any(row.is_watched for row in overview.rows):
        area_forms.render_monitor_run(workspace)
    area_forms.render_town_search(workspace)


def render_table(rows: Sequence[OverviewRow], selected_row: OverviewRow | None) -> None:
    def serialize_row(row: OverviewRow) -> Json:
        *cells, notes = overview_text.format_row(row)
        area_type = overview_text.describe_area_type(row)
        state = None if row.is_simulated else row.state
        return {"key": row.key, "areaType": area_type, "state": state, "cells": cells, "notes": notes}

    data = {
        "headings": overview_text.get_column_headings(),
        "rows": list(map(serialize_row, rows)),
        "symbols": STATE_SYMBOLS,
        "selectedKey": selected_row and selected_row.key,
    }
    mount_table(
        key="overview-table",
        data=data,
        on_selected_change=lambda: select_row(st.session_state["overview-table"].selected),
    )


def render_overview(workspace: Workspace, overview: Overview) -> None:
    with st.container(key="overview-totals"):
        widgets.render_warnings(overview.warnings)
        if overview.real_rows:
            widgets.render_metric_cards(overview_text.build_overview_metrics(overview))
    selected_row = overview.find_row(st.query_params.get("area"))
    with st.container(key="overview-stage"):
        map_container = st.container()
        image = None
        with st.container(key="panel"), session.display_errors():
            if draft := area_forms.get_draft():
                area_forms.render_draft_form(workspace, draft)
            elif selected_row:
                image = render_row_panel(workspace, selected_row)
            else:
                render_summary_panel(workspace, overview)
        with map_container:
            on_draw = area_forms.apply_drawing if editing.can_edit(workspace) else None
            state = build_map_state(overview, selected_row, image)
            web_map.render_map("overview-map", WORLD_BOUNDS, state, height=480, on_draw=on_draw)
    if overview.rows:
        render_table(overview.rows, selected_row)
    st.caption(escape_markdown(f"{tr(overview_text.TOTALS_NOTICE)} {tr(summary.RADAR_LIMITATIONS_NOTICE)}"))
    if editing.can_edit(workspace):
        with st.expander(tr("Schedule and alerts")), session.display_errors():
            area_forms.render_alert_settings(workspace)


user_workspace = session.get_workspace()
with st.container(horizontal=True, vertical_alignment="center", key="heading"):
    st.title(tr("Overview"), anchor=False, width="content")
    st.caption(
        escape_markdown(f"{tr('Each figure is from the last pass of its area.')} {summary.get_translation_notice()}")
    )
    widgets.render_language_selector()
with st.container():
    current_overview = load_overview(user_workspace)
if current_overview:
    render_overview(user_workspace, current_overview)
