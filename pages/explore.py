"""The Flood map page: the map, its headline metrics and the tabs below it."""

import html
from collections.abc import Sequence

import numpy as np
import streamlit as st

from floodcore.analysis.exposure.check_first import CheckFirstRow
from floodcore.analysis.missing_layers import list_other_warnings, summarize_missing_layers
from floodcore.messages.i18n import tr
from floodcore.presentation import formatting, summary
from floodcore.presentation.key_messages import ChangeSummary, describe_trend, qualify_partial_pass
from floodcore.rendering import leaflet, legend
from floodcore.rendering.features import MapFeatures
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.tasks import detection, layers, queries, timeline
from floodcore.service.tasks.analysis import ImpactTaskOutput
from floodcore.utils import hashing
from pages.components import jobs, session, web_map, widgets
from pages.components.session import escape_markdown
from pages.tabs import container, downloads
from pages.tabs.downloads import ChangeStatus

MAX_CHECK_FIRST_ROWS = 3


def render_threshold_slider(run: EventRun) -> None:
    result = run.uncorrected_result
    percent = round(result.threshold * 100)
    st.slider(
        tr("Call it flood from a chance of"),
        min(percent, 5),  # a map from the command line can have any threshold
        max(percent, 95),
        format="%d%%",
        disabled=not result.record.model.graded,
        **session.bind_widget(
            f"threshold-{run.event.id}", percent, lambda value: run.event.update_state(threshold=value / 100)
        ),
    )


def render_pass_slider(run: EventRun, passes: list[EventRun]) -> None:
    """Render a slider over `passes`. Labels are numbered, because several passes may have no date."""
    labels = {
        pass_run.id: f"{number}: {formatting.format_period(pass_run.unverified_result.record.inputs.post.date)}"
        for number, pass_run in enumerate(passes, 1)
    }
    widget_options = session.bind_widget(f"pass-{hashing.compute_digest(labels)}", run.id, session.set_active_run)
    st.select_slider(tr("Pass of the satellite"), list(labels), format_func=labels.__getitem__, **widget_options)


def get_change_status(run: EventRun, earlier_runs: list[EventRun], result: Result | None) -> ChangeStatus:
    """Return the change from the last of `earlier_runs` to `result`, the corrected result of `run`."""
    if not (earlier_runs and result):
        return ChangeStatus()
    if not (earlier := jobs.wait_for_corrected_result(earlier_runs[-1])):
        return ChangeStatus(is_pending=True)
    job = queries.query_change(run, earlier, result)
    if job.finished.wait(jobs.DEFAULT_TIMEOUT_S) and job.error and job.error.code == "results_apart":
        return ChangeStatus()  # one of the passes did not observe the area, which its own figures say
    areas = jobs.wait_for_result(job, timeout_s=0)
    return ChangeStatus(ChangeSummary(earlier, areas) if areas else None, job.is_active)


def render_check_first(rows: Sequence[CheckFirstRow], metrics: Sequence[summary.HeadlineMetric]) -> None:
    """Render the first of `rows` and the possibly flooded `metrics` as one card, to keep the panel short."""
    items = "".join(
        f"<li><bdi>{html.escape(row['district'])}</bdi>: {html.escape(summary.format_check_first_amount(row))}</li>"
        for row in rows[:MAX_CHECK_FIRST_ROWS]
    )
    heading = html.escape(tr("Check first: possibly flooded"))
    totals = "".join('<small title="{2}">{0}: {1}</small>'.format(*map(html.escape, metric)) for metric in metrics)
    st.html(f'<div class="check-first"><strong>{heading}</strong><ol>{items}</ol>{totals}</div>')


def render_missing_layers(run: EventRun) -> None:
    """Render one warning for the layers that could not be fetched, with a retry button and the reasons."""
    if not (warnings := layers.list_missing_layers(run).values()):
        return
    widgets.render_warnings(summarize_missing_layers(warnings))
    with st.container(horizontal=True):
        if st.button(tr("Fetch again"), icon=":material/refresh:"):
            jobs.assign_jobs_to_page(layers.submit_layer_fetch(run))
            st.rerun()
        with st.popover(tr("Why"), type="tertiary"):
            for warning in warnings:
                st.write(escape_markdown(warning.format_text("app")))


def render_headline_metrics(
    run: EventRun,
    result: Result,
    impact_output: ImpactTaskOutput | None,
    change: ChangeSummary | None,
    change_from_largest: ChangeSummary | None,
) -> None:
    impact = impact_output.impact if impact_output else None
    flood_metric, *other_metrics = qualify_partial_pass(
        summary.build_first_page_metrics(result, impact), change_from_largest
    )
    widgets.render_metric_cards([flood_metric])
    if change:  # reduced coverage must not be mistaken for a receding flood
        (st.warning if change.is_partial or change.has_area("flood_not_seen_again") else st.caption)(
            escape_markdown(describe_trend(result, change))
        )
    widgets.render_warnings(list_other_warnings(summary.collect_result_warnings(result)))
    if any(warning.code == "screen_doubt" for warning in result.warnings) and st.button(
        tr("Map again at this threshold")
    ):
        jobs.open_flood_map_page(detection.resubmit_detection(run, run.workspace.get_model(result.record.model.name)))
    possibly_flooded_metrics = summary.build_possibly_flooded_metrics(impact)
    other_metrics = [metric for metric in other_metrics if metric not in possibly_flooded_metrics]
    widgets.render_metric_cards(other_metrics[:1])
    with st.container():
        if impact_output and (impact_output.check_first or possibly_flooded_metrics):
            render_check_first(impact_output.check_first, possibly_flooded_metrics)
    widgets.render_metric_cards(other_metrics[1:])
    render_missing_layers(run)


def load_impact_and_features(run: EventRun, result: Result) -> tuple[ImpactTaskOutput | None, MapFeatures | None]:
    """Return the impact and the map features. While they are pending, the previous features prevent flicker."""
    cached_run_id, cached_features = st.session_state.get("features", (None, None))
    cached_features = cached_features if cached_run_id == run.id else None
    if queries.is_being_corrected(run):  # an impact computed now would be stale on arrival
        return None, cached_features
    job = queries.query_impact(run, result)
    timeout_s = jobs.DEFAULT_TIMEOUT_S if cached_run_id else 0  # the session's first map renders immediately
    impact_output = jobs.wait_for_result(job, timeout_s=timeout_s)
    features = impact_output.features if impact_output else cached_features if job.is_active else None
    st.session_state["features"] = run.id, features
    return impact_output, features


def render_flood_map(run: EventRun, passes: list[EventRun], result: Result, features: MapFeatures | None) -> None:
    """Render the map with bounds that cover all `passes`, so that switching passes does not move the view."""
    is_georeferenced = bool(result.grid.crs)
    grids = [pass_run.uncorrected_result.grid for pass_run in passes]
    corners = np.vstack([leaflet.to_leaflet_bounds(grid) for grid in grids if bool(grid.crs) == is_georeferenced])
    state = web_map.build_result_state(
        run, [result], legend.build_map_layers(result, features or MapFeatures()), features
    )
    state["shapes"] += web_map.build_drawing_features(run, "area", "erase")
    state |= {"tools": ["area", "erase", "added_flood"], "focus": st.session_state.get(f"focus-{run.event.id}")}
    bounds = [corners.min(0).tolist(), corners.max(0).tolist()]
    web_map.render_map(f"map-{run.event.id}", bounds, state, is_georeferenced, on_draw=run.add_drawing)


def render_map_and_tabs(run: EventRun) -> None:
    passes = timeline.select_pass_runs(run)
    with st.container(key="stage"):
        map_container = st.container(key="canvas")
        with st.container(key="panel"):
            render_threshold_slider(run)
            with st.container():
                if len(passes) > 1:
                    render_pass_slider(run, passes)
            metrics_container = st.container(gap="xsmall")
            with st.container():
                corrected_result = jobs.wait_for_corrected_result(run)
                if not corrected_result:  # still render the map, and the controls that can fix a failed correction
                    st.warning(tr("Your corrections are not applied yet. The map and the figures are without them."))
                result = corrected_result or run.uncorrected_result
                impact_output, features = load_impact_and_features(run, result)
                earlier_runs = passes[: passes.index(run)]
                change_status = get_change_status(run, earlier_runs, corrected_result)
                # Coverage is relative to the largest pass, or two partial passes in a row would look complete.
                by_area = sorted(earlier_runs, key=lambda other: other.unverified_result.figures.observed_km2 or 0)
                coverage_status = (
                    change_status
                    if by_area[-1:] == earlier_runs[-1:]
                    else get_change_status(run, by_area, corrected_result)
                )
            with metrics_container:
                render_headline_metrics(run, result, impact_output, change_status.change, coverage_status.change)
            if corrected_result:
                downloads.render_briefing_button(run, corrected_result, change_status, "panel")
            if notice := summary.get_translation_notice():
                st.caption(notice)
        with map_container:
            render_flood_map(run, passes, result, features)
    container.render_tabs(run, corrected_result, impact_output if corrected_result else None, change_status)
    credit_text = impact_output.credits if impact_output else summary.get_data_credit(result)
    st.caption(escape_markdown(f"{tr(summary.RADAR_LIMITATIONS_NOTICE)} {credit_text}"))


@st.fragment
def render_explorer(run: EventRun) -> None:
    """Render the map and tabs. A fragment rerun bypasses navigation.py, so this sets up toasts, locale and errors."""
    session.render_queued_toasts()
    with session.use_page_locale(), session.display_errors():
        if run.id not in run.event.state.maps or session.get_active_run_id() not in (None, run.id):
            st.rerun()
        render_map_and_tabs(run)


def render_job_status(job_id: str) -> None:
    """Activate the map of job `job_id` if it is done; otherwise render its status and stop the script."""
    job = get_scheduler().find_job(session.get_workspace(), job_id)
    if job and job.state == "done":
        del st.query_params["job"]
        session.set_active_run(job.output)
        return
    if not job:
        st.title(tr("This job is over"), anchor=False)
        st.write(tr("If it made its map, that is under Past runs."))
    elif job.is_active:
        st.title(tr("Making your map"), anchor=False)
        st.write(tr("It will open here. You can look at other maps meanwhile, and it will not interrupt you."))
    else:
        st.title(tr("The map was not made"), anchor=False)
        st.write(tr("Whatever you gave for it is still where you left it."))
    with st.container(horizontal=True):
        st.page_link("explore.py", label=tr("See the earlier map"), icon=":material/map:")
        st.page_link("new_map.py", label=tr("Back to New map"), icon=":material/add:")
    st.stop()


def render_header(run: EventRun) -> None:
    result = run.unverified_result
    with st.container(horizontal=True, vertical_alignment="center", key="heading"):
        st.title(escape_markdown(result.record.title), anchor=False, width="content")
        if result.is_simulated:
            st.badge(tr("Simulated: not a real flood"), color="orange")
        caption_parts = [summary.format_pair_dates(result), tr("Model: {name}", name=result.record.model.name)]
        st.caption(escape_markdown(" · ".join(caption_parts)))
        if result.is_simulated:
            st.page_link("new_map.py", label=tr("Map a real flood"), icon=":material/add:")
        widgets.render_language_selector()


if "job" in st.query_params:
    render_job_status(st.query_params["job"])
active_run = jobs.require_active_run()
render_header(active_run)
render_explorer(active_run)
