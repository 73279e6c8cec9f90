"""The Impact tab. Selecting a table row highlights its location on the map."""

from collections.abc import Mapping, Sequence
from typing import Any

import shapely
import streamlit as st

from floodcore.analysis.exposure.check_first import CheckFirstRow
from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.layer_warnings import describe_layer_counts
from floodcore.analysis.roads.accessibility import AccessReport
from floodcore.analysis.roads.sections import RoadRow
from floodcore.analysis.terrain.depth import DEPTH_ACCURACY_NOTICE
from floodcore.layers.config import IMPACT_LAYERS
from floodcore.messages.i18n import current_language, tr
from floodcore.presentation import formatting, labels, summary
from floodcore.rendering import leaflet
from floodcore.rendering.features import MapFeatures
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.tasks import queries
from floodcore.service.tasks.analysis import ImpactTaskOutput
from pages.components import jobs, layer_form, session, tables, widgets
from pages.components.session import escape_markdown


def _render_section_heading(heading: str, caption: str = "") -> None:
    st.subheader(heading, anchor=False)
    if caption:
        st.caption(escape_markdown(caption))


def _round_population_rows(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [formatting.round_population(row) for row in rows]


def _render_statistics_table(heading: str, rows: Sequence[Mapping[str, Any]], caption: str = "") -> None:
    if rows:
        _render_section_heading(heading, caption)
        tables.render_table(_round_population_rows(rows))


def _render_district_table(run: EventRun, result: Result, flood_impact: Impact, features: MapFeatures) -> None:
    def locate_row(index: int) -> tuple[Any, str]:
        if index < len(flood_impact.districts):
            return features.districts[index].shape, features.districts[index].label
        extent = shapely.box(0, 0, result.grid.width, result.grid.height)
        return leaflet.to_leaflet_coordinates(extent, result.grid), rows[index]["district"]

    if rows := _round_population_rows(summary.translate_district_table(flood_impact)):
        _render_section_heading(tr("Districts, worst first"), summary.describe_partial_districts(result, flood_impact))
        tables.render_map_linked_table(
            run, "districts", rows, locate_row, {"unobserved_share": labels.DISTRICT_UNOBSERVED_LABEL}
        )


def _render_road_table(run: EventRun, key: str, heading: str, rows: list[RoadRow], access: AccessReport) -> None:
    def locate_row(index: int) -> tuple[Any, str]:
        road = rows[index]
        road_key = road["name"], road["number"], road["road_class"], ""
        road_stretches = [
            stretch
            for stretch in access.stretches
            if (stretch["name"], stretch["number"], stretch["road_class"], stretch["structure"]) == road_key
        ]
        longest_stretches = sorted(road_stretches, key=lambda stretch: -stretch["length_km"])[: tables.MAX_MARKERS]
        label = road["name"] or road["number"] or labels.translate_road_class(road["road_class"]) or heading
        return tables.to_multipoint(run, longest_stretches), label

    if rows:
        _render_section_heading(heading)
        tables.render_map_linked_table(run, key, rows, locate_row)


def _render_access_tables(run: EventRun, flood_impact: Impact, access: AccessReport) -> None:
    _render_section_heading(tr("Who is cut off"))
    counts = " ".join(summary.describe_access_counts(flood_impact))
    st.write(counts or tr("There are no settlements or facilities on the map to check."))
    st.caption(
        escape_markdown(
            " ".join([tr(summary.ACCESS_NOTICE), *(warning.format_text("app") for warning in access.warnings)])
        )
    )
    if access.settlements:
        tables.render_point_table(run, "settlements", access.settlements, "name")
    _render_road_table(run, "roads", tr("Flooded roads"), access.roads, access)
    if access.bridges:
        _render_section_heading(tr("Bridges and tunnels to check"))
        tables.render_point_table(run, "bridges", access.bridges, "name")
    _render_road_table(run, "footways", tr("Flooded footways"), access.footways, access)


def _render_facility_table(run: EventRun, flood_impact: Impact) -> None:
    if not flood_impact.facilities:
        return
    _render_section_heading(tr("Facilities, worst first"))
    type_labels = {row["type"]: labels.translate_facility_type(row["type"]) for row in flood_impact.facilities}
    selected_types = st.multiselect(
        tr("Types of facility"),
        sorted(set(type_labels.values())),
        placeholder=tr("All types"),
        key=f"facility-types-{run.id}-{current_language.get()}",
    )
    rows = [row for row in flood_impact.facilities if not selected_types or type_labels[row["type"]] in selected_types]
    tables.render_point_table(run, "facilities", rows, "facility")


def _render_check_first_table(run: EventRun, rows: Sequence[CheckFirstRow]) -> None:
    if rows:
        _render_section_heading(tr("Check first: possibly flooded"), tr(summary.CHECK_FIRST_NOTICE))
        tables.render_point_table(run, "check-first", _round_population_rows(rows), "district")


def _render_impact_tables(run: EventRun, result: Result, flood_impact: Impact, features: MapFeatures) -> None:
    _render_district_table(run, result, flood_impact, features)
    _render_check_first_table(run, flood_impact.check_first)
    if flood_impact.access:
        _render_access_tables(run, flood_impact, flood_impact.access)
    _render_facility_table(run, flood_impact)
    _render_statistics_table(tr("How deep"), flood_impact.depths, tr(DEPTH_ACCURACY_NOTICE))
    _render_statistics_table(tr("What radar cannot see"), flood_impact.hidden, tr(summary.EXCLUSION_MASK_NOTICE))
    _render_statistics_table(tr("Flooded land"), flood_impact.land_cover)


def _render_patch_table(run: EventRun, result: Result) -> None:
    patches = jobs.wait_for_result(queries.query_patches(run, result))
    if patches is None:
        return

    def locate_row(index: int) -> tuple[Any, str]:
        top, left, bottom, right = patches[index]["box"]
        shape = leaflet.to_leaflet_coordinates(shapely.box(left, top, right, bottom), result.grid)
        return shape, tr("Patch {number}", number=index + 1)

    if not patches:
        st.caption(tr("None at this threshold."))
        return
    rows = [{name: value for name, value in row.items() if name != "box"} for row in patches]
    tables.render_map_linked_table(run, "patches", rows, locate_row)


def render_impact_tab(run: EventRun, result: Result | None, impact_output: ImpactTaskOutput | None) -> None:
    """Render the tab. `result` is None until corrections are applied, and `impact_output` until it is computed."""
    summary_container = st.container()
    left, right = st.columns([3, 1])
    if run.uncorrected_result.grid.crs:
        with right:
            _render_section_heading(tr("Layers"))
            layer_form.render_layer_form(run, IMPACT_LAYERS, "impact-layer")
            for line in describe_layer_counts(impact_output.impact if impact_output else None):
                st.caption(escape_markdown(line))
    if not result:
        return
    with summary_container:
        if impact_output and impact_output.impact:
            widgets.render_metric_cards(summary.build_total_metrics(impact_output.impact))
            widgets.render_warnings(impact_output.impact.warnings)
        st.caption(tr("Click a row of a table to see its place on the map."))
    with left, session.display_errors():
        with st.container():
            if impact_output and impact_output.impact:
                _render_impact_tables(run, result, impact_output.impact, impact_output.features)
                if reports := impact_output.impact.field_reports:
                    _render_section_heading(tr("Field reports"))
                    tables.render_point_table(run, "field-reports", reports, "note")
            elif impact_output:
                _render_check_first_table(run, impact_output.check_first)
        # On a large map, finding the patches would slow every threshold change.
        is_small = result.grid.window.size <= queries.MAX_QUICK_PIXELS
        expander = st.expander(tr("Largest flooded patches"), is_small, key=f"patches-{run.id}", on_change="rerun")
        if expander.open:
            with expander:
                _render_patch_table(run, result)
