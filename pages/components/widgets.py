"""Widgets that several pages share."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import streamlit as st

from floodcore.messages import i18n
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import mark_translatable, tr
from floodcore.models import DEFAULT_MODEL
from floodcore.models.cards import TrainingMetrics
from floodcore.models.registry import FloodModel
from floodcore.presentation import formatting
from floodcore.rendering import raster
from floodcore.rendering.legend import build_entries, to_html
from floodcore.results import threshold_warnings
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun, list_all_runs
from pages.components import session
from pages.components.session import escape_markdown

PAPER_MODELS_OPTION = "the paper's"  # not a valid model name, so it cannot collide with one
DATE_HELP = mark_translatable("A day, a month or a period: 2024-05-06, 2024-05 or 2024-05-06/2024-05-08.")


def render_metric_cards(entries: Iterable[tuple[str, str, str]]) -> None:
    cards = ("<div>{}<b>{}</b><small>{}</small></div>".format(*map(html.escape, entry)) for entry in entries)
    st.html(f'<div class="headlines">{"".join(cards)}</div>')


def render_language_selector() -> None:
    names = {language_code: i18n.get_native_name(language_code) for language_code in i18n.LANGUAGES}
    widget_options = session.bind_selectbox("language-choice", names, i18n.current_language.get(), session.set_language)
    st.selectbox(tr("Language"), label_visibility="collapsed", width=118, filter_mode=None, **widget_options)


def render_legend(entries: raster.ColourLegend) -> None:
    st.html(to_html(build_entries(entries)))


def render_warnings(messages: Iterable[Message]) -> None:
    for message in messages:
        st.warning(escape_markdown(message.format_text("app")))


def render_reference_warning(result: Result) -> None:
    render_warnings(filter(None, [threshold_warnings.get_reference_warning(result.record)]))


def _describe_model(model: FloodModel) -> str:
    if model.name == DEFAULT_MODEL:
        return tr("Recommended: the most reliable, and fast ({name})", name=model.name)
    if not model.is_bundled:
        return tr("Your own model: {name}", name=model.name)
    return f"{tr(model.architecture.summary).removesuffix('.')} ({model.name})"


def render_model_selector(key: str, label: str = "Model", networks_only: bool = False) -> FloodModel:
    """Render a model select box and return the selection. The paper's networks are grouped in a second select box."""
    available_models = session.get_workspace().load_models()
    models = {
        name: model for name, model in available_models.items() if model.architecture.input_types or not networks_only
    }
    labels = {name: _describe_model(model) for name, model in models.items()}
    paper_model_names = [
        name for name, model in models.items() if model.is_bundled and model.architecture.family == "pixel"
    ]
    labels[PAPER_MODELS_OPTION] = tr("One of the paper's nine networks, for comparison")
    options = [name for name in labels if name not in paper_model_names]
    if (previous_selection := st.session_state.get(key)) and previous_selection not in options:
        session.queue_toast(Message("model_not_found", subject=previous_selection).format_text("app"))
        st.session_state[key] = DEFAULT_MODEL
        st.rerun()  # discards a button click that was meant for the missing model
    common_options: dict[str, Any] = {"format_func": labels.__getitem__, "persist_state": "session"}
    name = st.selectbox(label, options, options.index(DEFAULT_MODEL), key=key, **common_options)
    if name == PAPER_MODELS_OPTION:
        name = st.selectbox(tr("Which network"), paper_model_names, key=f"{key}-paper", **common_options)
    return models[name]


def format_run_label(run: EventRun) -> str:
    """Return the date, model and creation time that distinguish `run` within its event."""
    metadata = run.unverified_result.record
    post_scene = metadata.inputs.post
    created_text = metadata.created[:19].replace("T", " ")
    return " · ".join(
        [
            formatting.format_period(post_scene.date) if post_scene.date else post_scene.name,
            metadata.model.name,
            tr("made {time} UTC", time=created_text),
        ]
    )


def build_run_labels(runs: Iterable[EventRun], with_title: bool = True) -> dict[str, str]:
    """Return a unique label for each run id, because a select box identifies its options by label."""
    labels: dict[str, str] = {}
    for run in runs:
        label = (
            f"{run.unverified_result.record.title} · {format_run_label(run)}" if with_title else format_run_label(run)
        )
        labels[run.id] = f"{label} ({len(labels) + 1})" if label in labels.values() else label
    return labels


def render_run_selector(label: str, key: str, default: EventRun) -> EventRun:
    runs = {run.id: run for run in list_all_runs(session.get_workspace())} | {default.id: default}
    labels = build_run_labels(runs.values())
    return runs[st.selectbox(label, list(labels), list(labels).index(default.id), labels.__getitem__, key=key)]


def render_active_run_selector(
    label: str, active_run: EventRun, runs: Iterable[EventRun], with_title: bool = True, **options: Any
) -> None:
    """Render a select box of `runs` that sets the active run, and so the URL."""
    labels = build_run_labels(dict.fromkeys([*runs, active_run]), with_title)
    st.selectbox(
        label, **session.bind_selectbox(f"open-{label}", labels, active_run.id, session.set_active_run), **options
    )


def render_loss_curve(training_metrics: Sequence[TrainingMetrics]) -> None:
    points = [
        {"step": metrics.step, "loss": loss, "on": name}
        for metrics in training_metrics
        for loss, name in ((metrics.loss, "training"), (metrics.validation_loss, "validation"))
    ]
    encoding = {
        "x": {"field": "step", "type": "quantitative", "axis": {"format": ",d", "tickMinStep": 1}},
        "y": {"field": "loss", "type": "quantitative"},
        "color": {"field": "on", "title": None},
    }
    st.vega_lite_chart(points, {"mark": {"type": "line", "point": True}, "encoding": encoding, "height": 220})
