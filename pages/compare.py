"""The Compare page: several models on one pair, or two results of one area."""

import itertools

import streamlit as st

from floodcore.analysis import comparison
from floodcore.analysis.comparison import PixelProbe
from floodcore.analysis.temporal import change
from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.messages.catalog import Message
from floodcore.models import DEFAULT_MODEL, PAPER_MODEL
from floodcore.presentation import formatting, summary
from floodcore.rendering import raster
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun, list_all_runs
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks import detection, queries, timeline
from floodcore.utils.dates import is_later
from pages.components import jobs, session, tables, web_map, widgets
from pages.components.session import escape_markdown

DEFAULT_SELECTION = (DEFAULT_MODEL, PAPER_MODEL)
MODEL_ROLES = {DEFAULT_MODEL: "the default model", PAPER_MODEL: "the paper's model"}


def render_model_summary(result: Result) -> None:
    """Render the two error rates of `result` with the warnings about them, or its flood if it has no reference."""
    if result.has_reference:
        rates = comparison.compute_error_rates(result)
        cards = [
            ("Found", formatting.format_percentage(rates.found_fraction), "of the reference's flood"),
            ("Falsely marked", formatting.format_percentage(rates.false_alarm_fraction), "of its dry ground"),
        ]
    elif result.flood_area_km2 is None:
        cards = [("Flooded", formatting.format_percentage(result.figures.flood_share), "of the observed ground")]
    else:
        cards = [("Flooded", formatting.format_km2(result.flood_area_km2), "")]
    widgets.render_metric_cards(cards)
    widgets.render_warnings(comparison.list_score_warnings(result))


def render_model_columns(results_by_model: dict[str, Result | None], frame: Grid, layers: tuple[str, ...]) -> None:
    """Render the summary and the map of each model. A model that has no result yet keeps its column."""
    grid = mercator.fit_view_to_grid(frame, 900, 600)
    column_count = 2 if frame.width > 3 * frame.height or len(results_by_model) in (1, 2, 4) else 3
    for row in itertools.batched(results_by_model.items(), column_count, strict=False):
        for column, (name, result) in zip(st.columns(column_count), row, strict=False):
            with column, st.container(border=True, height="stretch"):
                role = f", {MODEL_ROLES[name]}" if name in MODEL_ROLES else ""
                st.markdown(f"**{escape_markdown(name)}**{role}")
                if result:
                    render_model_summary(result)
                    st.image(raster.encode_png(raster.render_snapshot([result], layers, grid)), width="stretch")
                else:
                    st.caption("It has not mapped these scenes yet.")


def render_score_table(results: list[Result]) -> None:
    with st.expander("Other scores, time and size"):
        tables.render_table(comparison.model_table(results))
        if results[0].has_reference:
            st.caption(
                "Flood IoU is the flood that the map and the reference agree on, as a share of the flood that either"
                " marks, and mIoU is its mean with the same score for dry ground. Recall is the flood found. Precision"
                " is the share of the marked flood that the reference confirms, and F1 combines the two. Accuracy is"
                " flattering where most ground is dry, and kappa corrects it for chance. 1 is perfect in each."
            )


def render_pixel_probe(pixel_probe: PixelProbe, unit: str) -> None:
    if backscatter_by_date := pixel_probe["backscatter"]:
        tables.render_table(
            [
                {"date": date} | {band + unit: backscatter_by_date[date][band] for band in backscatter_by_date[date]}
                for date in backscatter_by_date
            ]
        )
    else:
        st.write("The scenes have moved or were not kept, so their backscatter cannot be read.")
    for name, prediction in pixel_probe["probability"].items():
        prediction_text = prediction if isinstance(prediction, str) else f"{prediction:.0%} chance of flood"
        st.write(f"{escape_markdown(name)}: **{prediction_text}**")


@st.fragment
def render_agreement_map(run: EventRun, results: list[Result]) -> None:
    layers = ("agreement", "unobserved")
    map_column, details_column = st.columns([3, 1])
    with map_column, session.display_errors():
        click = web_map.render_result_map(f"agreement-{run.id}", run, results, layers, returns_clicks=True)
        with details_column:
            st.caption("Click a pixel for its backscatter and each model's answer.")
            if click and (pixel_probe := jobs.wait_for_result(queries.query_pixel(run, results, *click))):
                render_pixel_probe(pixel_probe, "" if results[0].record.inputs.bands == ("picture",) else " dB")


def render_model_multiselect(event: FloodEvent, available_names: list[str]) -> list[str]:
    """Return the selected models. They are stored in `event`, and an event without any takes the session's last."""

    def save_selection(names: list[str]) -> None:
        st.session_state["last-compared-models"] = names
        event.update_state(compared_models=names)

    stored_names = event.state.compared_models
    if stored_names is None:
        stored_names = st.session_state.get("last-compared-models") or list(DEFAULT_SELECTION)
    names = [name for name in stored_names if name in available_names]
    binding = session.bind_widget(f"compared-models-{event.id}", names, save_selection, "default")
    return st.multiselect("Models", available_names, **binding)


def render_model_comparison(run: EventRun) -> None:
    widgets.render_active_run_selector("Scenes", run, list_all_runs(run.workspace))
    available_models = run.workspace.load_models()
    names = render_model_multiselect(run.event, list(available_models))
    runs_by_model = run.get_runs_by_model()
    missing_models = [available_models[name] for name in names if name not in runs_by_model]
    is_pending = all(detection.has_pending_detection(run.event, model) for model in missing_models)
    if missing_models and st.button("Run the models", type="primary", disabled=is_pending):
        jobs.assign_jobs_to_page(*(detection.resubmit_detection(run, model) for model in missing_models))
        st.rerun()
    results_by_model = {
        name: jobs.wait_for_corrected_result(runs_by_model[name]) if name in runs_by_model else None for name in names
    }
    if not (results := [result for result in results_by_model.values() if result]):
        return
    layers = ("errors" if results[0].has_reference else "flood", "water", "unobserved")
    widgets.render_reference_warning(results[0])
    render_model_columns(results_by_model, results[0].grid, layers)
    widgets.render_legend(raster.build_legend(layers, results))
    st.caption(
        f"Each map has this event's corrections, and counts flood from a chance of {results[0].threshold:.0%}."
        + ("" if results[0].has_reference else " These scenes have no reference, so errors cannot be counted.")
    )
    render_score_table(results)
    if len(results) > 1:
        st.header("Where the models agree", anchor=False)
        render_agreement_map(run, results)


def resolve_run_order(first_run: EventRun, second_run: EventRun) -> tuple[EventRun, EventRun] | None:
    """Return the runs as (earlier, later), by date or by asking the user: a wrong order inverts the change."""
    if change.is_order_known(first_run.unverified_result, second_run.unverified_result):
        is_swapped = is_later(
            first_run.unverified_result.record.inputs.post.date, second_run.unverified_result.record.inputs.post.date
        )
        return (second_run, first_run) if is_swapped else (first_run, second_run)
    labels = widgets.build_run_labels([first_run, second_run])
    earlier_id = st.radio(
        "Their dates do not show the order. Which was taken first?",
        list(labels),
        None,
        lambda map_id: escape_markdown(labels[map_id]),
        key=f"first-{first_run.id}-{second_run.id}",
    )
    return {first_run.id: (first_run, second_run), second_run.id: (second_run, first_run)}.get(earlier_id or "")


def render_result_comparison(current_run: EventRun) -> None:
    passes = [run for run in timeline.select_pass_runs(current_run) if run != current_run]
    left, right = st.columns(2)
    with left:
        first_run = widgets.render_run_selector("One map", f"one-{current_run.id}", current_run)
    with right:
        second_run = widgets.render_run_selector(
            "The other map", f"other-{current_run.id}", passes[-1] if passes else current_run
        )
    if first_run == second_run:
        st.info("Pick two different results of one place, such as the two Puerto Rico samples.")
        return
    if change.is_same_pass(first_run.unverified_result, second_run.unverified_result):
        st.info(escape_markdown(f"{Message('same_pass')} To set models side by side, choose “Models on one pair”."))
        return
    if not (ordered_runs := resolve_run_order(first_run, second_run)):
        return
    earlier, later = (jobs.wait_for_corrected_result(run) for run in ordered_runs)
    if earlier and later and (areas := jobs.wait_for_result(queries.query_change(current_run, earlier, later))):
        for heading, run, result in zip(("Earlier", "Later"), ordered_runs, (earlier, later), strict=True):
            st.caption(
                escape_markdown(
                    f"{heading}: {run.event.title} · {widgets.format_run_label(run)}. {summary.describe_method(result)}"
                )
            )
        render_change(earlier, later, areas, ordered_runs[1])


def render_change(earlier: Result, later: Result, areas: dict[str, float], run: EventRun) -> None:
    widgets.render_metric_cards(
        (
            name.rpartition("_")[0].replace("_", " ").replace("unobserved", "not observed in both").capitalize(),
            f"{formatting.format_number(area)} {name.rpartition('_')[2].replace('2', '²')}",
            "",
        )
        for index, (name, area) in enumerate(areas.items())
        if area or index < 3
    )
    widgets.render_warnings(summary.collect_change_warnings(earlier, later, areas))
    web_map.render_result_map(f"change-{run.id}", run, [earlier, later], ("change", "unobserved"))


active_run = jobs.require_active_run()
st.title("Compare", anchor=False)
comparison_mode = st.segmented_control(
    "What to compare",
    ["Models on one pair", "Two results of one place"],
    default="Models on one pair",
    required=True,
    label_visibility="collapsed",
)
(render_model_comparison if comparison_mode == "Models on one pair" else render_result_comparison)(active_run)
