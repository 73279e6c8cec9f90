"""Step 3: both models' errors on the two hard cases, at a threshold that the visitor moves."""

import streamlit as st

from floodcore.lesson import figures
from floodcore.lesson.mapping import LessonMap
from floodcore.lesson.scenes import PLAIN_WINDOW, TOWN_WINDOW
from floodcore.messages.i18n import tr
from floodcore.presentation.formatting import format_percentage
from floodcore.results.classes import DEFAULT_THRESHOLD, threshold_to_percent
from floodcore.service.tasks import lesson
from pages.components import jobs, session, widgets
from pages.lesson_steps.model_inputs import get_model_title

THRESHOLD_PERCENTS = range(10, 95, 5)


def _compute_error_fractions(lesson_map: LessonMap, percent: int) -> tuple[float, float]:
    """Return the missed fraction of the flood, and the falsely marked fraction of the dry pixels."""
    rates = lesson_map.compute_error_rates(percent / 100)
    return 1 - (rates.found_fraction or 0), rates.false_alarm_fraction or 0


def _render_trade_off_chart(maps: dict[str, LessonMap], selected_percent: int) -> None:
    points = [
        dict(zip(("missed", "marked"), _compute_error_fractions(lesson_map, percent), strict=True))
        | {"model": get_model_title(name), "percent": percent}
        for name, lesson_map in maps.items()
        for percent in THRESHOLD_PERCENTS
    ]
    axis = {"type": "quantitative", "axis": {"format": "%", "tickCount": 5}}
    encoding = {
        "x": axis | {"field": "marked", "title": tr("Falsely marked")},
        "y": axis | {"field": "missed", "title": tr("Missed")},
        "color": {
            "field": "model",
            "title": None,
            "legend": {"orient": "top", "labelLimit": 0, "direction": "vertical"},
            "scale": {"domain": list(map(get_model_title, maps)), "range": ["#d9480f", "#0b5cad"]},
        },
        "order": {"field": "percent"},
    }
    selected_points = {
        "mark": {"type": "circle", "size": 170, "opacity": 1},
        "transform": [{"filter": {"field": "percent", "equal": selected_percent}}],
    }
    st.vega_lite_chart(points, {"encoding": encoding, "layer": [{"mark": "line"}, selected_points], "height": 300})


def render_errors_step() -> None:
    st.header(tr("Where the models really differ"), anchor=False)
    st.write(
        tr(
            "Open water is easy for any model. A flooded town is hard, and so is dry ground that darkened. Move the"
            " threshold: can you rid a model of both its yellow and its magenta?"
        )
    )
    if not (maps := jobs.wait_for_result(lesson.query_valley_maps(session.get_workspace()))):
        return
    percent = st.slider(
        tr("Call it flood from a chance of"),
        THRESHOLD_PERCENTS[0],
        THRESHOLD_PERCENTS[-1],
        threshold_to_percent(DEFAULT_THRESHOLD),
        THRESHOLD_PERCENTS.step,
        "%d%%",
        key="lesson-threshold",
        persist_state="session",
    )
    for column, (name, lesson_map) in zip(st.columns(len(maps)), maps.items(), strict=True):
        with column, st.container(gap="xsmall"):
            st.markdown(f"**{get_model_title(name)}**")
            images = (
                figures.render_errors(lesson_map, window, percent / 100) for window in (TOWN_WINDOW, PLAIN_WINDOW)
            )
            captions = [tr("A flooded town"), tr("Dry ground that darkened")]
            st.html(figures.build_image_row(list(map(figures.to_data_url, images)), captions))
            missed_text, marked_text = map(format_percentage, _compute_error_fractions(lesson_map, percent))
            widgets.render_metric_cards(
                [
                    (tr("Missed"), missed_text, tr("of the flood")),
                    (tr("Falsely marked"), marked_text, tr("of the dry ground")),
                ]
            )
    widgets.render_legend(figures.ERROR_LEGEND)
    chart_column, text_column = st.columns(2, vertical_alignment="center")
    with chart_column:
        _render_trade_off_chart(maps, percent)
    text_column.write(
        tr(
            "A threshold only moves a model along its line: fewer misses cost more false alarms. A better model has a"
            " line nearer to the corner. Which error would cost more where you work?"
        )
    )
    text_column.warning(
        tr(
            "These scenes were made to be hard for a small patch. Real ones are harder: there, the default model too"
            " can miss whole flooded districts, or mark frozen fields. The Models page has scores on real floods."
        )
    )
