"""An event through its passes: area and people, the greatest extent, time under water, and change by district."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from floodcore.analysis.temporal.timeline import PassRow, Timeline
from floodcore.layers.counts import describe_count
from floodcore.presentation import formatting, summary
from floodcore.presentation.labels import TIMELINE_COLUMN_HEADINGS
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.tasks import queries, timeline
from floodcore.service.tasks.exports import FREQUENCY_FILENAME
from pages.components import jobs, tables, widgets
from pages.components.session import escape_markdown
from pages.tabs import details, downloads

DOWNLOAD_LABELS = {
    "timeline.csv": "Table of passes (CSV)",
    "timeline.zip": "All tables and rasters (zip)",
    FREQUENCY_FILENAME: "How often flooded (GeoTIFF)",
}


def render_timeline_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Render `rows` with rounded population counts, and without the columns that are empty in every row."""
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]

    def format_cell(name: str, value: Any) -> Any:
        return formatting.format_rounded_count(value) if name.startswith("people") and value is not None else value

    tables.render_table(
        [{name: format_cell(name, row[name]) for name in names} for row in rows], TIMELINE_COLUMN_HEADINGS
    )


def format_area(area_km2: float | None, fraction: float | None) -> str:
    return formatting.format_percentage(fraction) if area_km2 is None else formatting.format_km2(area_km2)


def render_timeline_headlines(flood_timeline: Timeline) -> None:
    last_pass = flood_timeline.passes[-1]
    unobserved_note = f"{formatting.format_percentage(last_pass['unobserved_share'])} was not observed"
    entries = [
        (
            "Flooded at the last pass",
            format_area(last_pass["flooded_km2"], last_pass["flooded_share"]),
            unobserved_note,
        ),
        (
            "Greatest extent",
            format_area(flood_timeline.greatest_km2, flood_timeline.greatest_share),
            "flooded in at least one pass",
        ),
    ]
    if flood_timeline.greatest_people is not None:
        entries.append(
            (
                "People on that ground",
                f"about {formatting.format_rounded_count(flood_timeline.greatest_people)}",
                "where radar saw it",
            )
        )
    if last_pass["receded_km2"] is not None:
        newly_flooded_note = f"{formatting.format_km2(last_pass['newly_flooded_km2'] or 0)} newly flooded"
        entries.append(
            ("Receded since the pass before", formatting.format_km2(last_pass["receded_km2"]), newly_flooded_note)
        )
    widgets.render_metric_cards(entries)


def render_pass_chart(passes: list[PassRow], flooded_key: str, unobserved_key: str, title: str) -> None:
    """Render a bar for each pass, with the unobserved amount stacked so that a gap is not read as a decrease."""
    rows: Sequence[Mapping[str, Any]] = passes
    bars = [
        {"pass": f"{row['number']}: {formatting.format_period(row['date'])}", "ground": category, "value": row[name]}
        for row in rows
        for category, name in (("Flooded", flooded_key), ("Not observed", unobserved_key))
    ]
    colours = {"domain": ["Flooded", "Not observed"], "range": ["#00aaff", "#969696"]}
    value_axis = {"format": "%"} if flooded_key.endswith("share") else {}
    encoding = {
        "x": {
            "field": "pass",
            "sort": None,
            "title": "Pass",
            "axis": {"labelAngle": 0, "labelOverlap": "greedy", "labelLimit": 130},
        },
        "y": {"field": "value", "type": "quantitative", "title": title, "axis": value_axis},
        "color": {"field": "ground", "title": None, "scale": colours},
        "order": {"field": "ground"},
    }
    st.vega_lite_chart(bars, {"mark": "bar", "encoding": encoding, "height": 260})


def render_pass_charts(flood_timeline: Timeline) -> None:
    chart_specs = [("flooded_km2", "unobserved_km2", "km²")]
    if flood_timeline.greatest_km2 is None:
        chart_specs = [("flooded_share", "unobserved_share", "Share of the picture")]
    if flood_timeline.greatest_people is not None:
        chart_specs.append(("people", "people_unobserved", "People"))
    for column, chart_spec in zip(st.columns(len(chart_specs)), chart_specs, strict=True):
        with column:
            render_pass_chart(flood_timeline.passes, *chart_spec)


def render_timeline(run: EventRun, results: list[Result]) -> None:
    if not (rendered := jobs.wait_for_result(queries.query_timeline(run, results))):
        return
    flood_timeline = rendered.statistics
    render_timeline_headlines(flood_timeline)
    widgets.render_warnings(flood_timeline.warnings)
    render_pass_charts(flood_timeline)
    render_timeline_table(flood_timeline.passes)
    st.header("Greatest extent, and time under water", anchor=False)
    st.image(rendered.png)
    widgets.render_legend(rendered.legend)
    if flood_timeline.durations:
        render_timeline_table(flood_timeline.durations)
    st.caption(
        "Days are counted between passes that follow one another and both saw flood, so the water probably stayed"
        f" longer. {summary.RADAR_LIMITATIONS_NOTICE}"
    )
    if flood_timeline.district_table:
        st.header("Districts at the last pass, and the change since the pass before", anchor=False)
        render_timeline_table(flood_timeline.district_table)
    for row in flood_timeline.layer_counts:
        st.caption(escape_markdown(describe_count(row)))
    st.header("Downloads", anchor=False)
    job_ids_by_file = st.session_state.setdefault(
        f"exports-{[(result.folder, result.threshold) for result in results]}", {}
    )
    with st.container(horizontal=True):
        for name, label in DOWNLOAD_LABELS.items():
            if st.button(label):
                job_ids_by_file[name] = queries.submit_timeline_export(run, results, name).id
    downloads.render_export_jobs(run, job_ids_by_file.values())


active_run = jobs.require_active_run()
pass_runs = timeline.select_pass_runs(active_run)
with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Timeline", anchor=False, width="content")
    if active_run.unverified_result.is_simulated:
        st.badge("Simulated: not a real flood", color="orange")
    st.caption(escape_markdown(active_run.event.title))
    details.render_next_pass_button(active_run, "Add a later pass")
if len(pass_runs) == 1:
    st.info("This event has one pass so far. Add a later one, which is mapped against the same before scenes.")
else:
    # One correction at a time, because a watched area can have more passes than a workspace can have active jobs.
    corrected_results = list(itertools.takewhile(bool, map(jobs.wait_for_corrected_result, pass_runs)))
    if len(corrected_results) == len(pass_runs):
        render_timeline(active_run, [result for result in corrected_results if result])
