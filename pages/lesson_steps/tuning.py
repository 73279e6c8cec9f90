"""Step 4: label squares of a marsh, tune the default model, and compare its maps of a held-out marsh."""

import streamlit as st

from floodcore.lesson import figures, tuning
from floodcore.lesson.mapping import LessonMap
from floodcore.messages.i18n import tr
from floodcore.presentation.formatting import format_percentage
from floodcore.service.tasks import lesson
from pages.components import jobs, scene_viewer, session, widgets
from pages.lesson_steps import state


def _load_squares(name: str) -> list[int]:
    return sorted({index for index in state.load_integers(name) if index < len(tuning.SQUARES)})


def _save_squares(square_indexes: list[int]) -> None:
    state.save_integers("squares", square_indexes)


def _render_labeling(exercise: tuning.TuningExercise, is_tuning: bool) -> None:
    selection = _load_squares("squares")
    url = figures.to_data_url(figures.render_errors(exercise.training_map))
    scene_viewer.render_square_selector("lesson-squares", url, tuning.SQUARES_PER_AXIS, selection, _save_squares)
    counts = exercise.count_squares(selection)
    widgets.render_metric_cards(
        (title, f"{count} / {min_count}" + " ✓" * (count >= min_count), "")
        for title, count, min_count in (
            (tr("Squares of missed flood"), counts.missed_count, tuning.MIN_MISSED_SQUARES),
            (tr("Dry squares"), counts.dry_count, tuning.MIN_DRY_SQUARES),
        )
    )
    if counts.total_count > tuning.MAX_SQUARES:
        st.warning(tr("Choose at most {limit} squares. Click one again to remove it.", limit=tuning.MAX_SQUARES))
    with st.container(horizontal=True):
        st.button(
            tr("Tune"),
            type="primary",
            disabled=is_tuning or not counts.is_sufficient or selection == _load_squares("tuned"),
            on_click=lambda: state.save_integers("tuned", _load_squares("squares")),
        )
        st.button(tr("Choose for me"), on_click=_save_squares, args=(exercise.suggest_squares(),))


def render_outcome(before: LessonMap, outcome: tuning.TuningOutcome) -> None:
    after = outcome.held_out_map
    urls = [figures.to_data_url(figures.render_errors(lesson_map)) for lesson_map in (before, after)]
    scene_viewer.render_swipe("lesson-tuned", urls, [tr("Before tuning"), tr("After tuning")])
    widgets.render_metric_cards(
        (title, f"{format_percentage(first)} → {format_percentage(last)}", "")
        for title, first, last in zip(
            (tr("Found"), tr("Falsely marked")), before.compute_error_rates(), after.compute_error_rates(), strict=True
        )
    )
    if after.compute_iou() > before.compute_iou():
        st.success(tr("After {steps} steps, it does better on a marsh that it never saw.", steps=outcome.step_count))
    else:
        st.warning(tr("It is no better on the other marsh. Try other squares."))
    st.caption(tr("This model is not kept. To teach one your own region, use the Fine-tune page."))


def render_tuning_step() -> None:
    st.header(tr("Teach the model"), anchor=False)
    st.write(
        tr(
            "In this marsh, water among the reeds is bright, as in a street. The default model never learned that, so"
            " it misses the flood in magenta. Click squares to label them with the truth, as a field team would. It"
            " needs dry squares too, or it may learn that everything is flood."
        )
    )
    workspace = session.get_workspace()
    if not (exercise := jobs.wait_for_result(lesson.query_exercise(workspace))):
        return
    tuned_squares = _load_squares("tuned")
    job = lesson.query_tuning(workspace, tuned_squares) if exercise.count_squares(tuned_squares).is_sufficient else None
    labeling_column, outcome_column = st.columns(2, gap="medium")
    with labeling_column:
        st.markdown(f"**{tr('The marsh that you label')}**")
        _render_labeling(exercise, bool(job and job.is_active))
    with outcome_column:
        st.markdown(f"**{tr('Another marsh, held out as the test')}**")
        if not job:
            url = figures.to_data_url(figures.render_errors(exercise.held_out_map))
            st.html(figures.build_image_row([url], [tr("Before tuning")]))
        elif outcome := jobs.wait_for_result(job):
            render_outcome(exercise.held_out_map, outcome)
    widgets.render_legend(figures.ERROR_LEGEND)
