"""A model's card, and the outcome of tuning."""

import streamlit as st

from floodcore.evaluation.tables import PAPER_TITLE, PAPER_URL, build_tuning_table
from floodcore.models.registry import FloodModel
from floodcore.rendering import raster
from pages.components import tables, widgets
from pages.components.session import escape_markdown

PAPER_LINK = f"[“{PAPER_TITLE}”]({PAPER_URL})"


def _render_error_images(model: FloodModel) -> None:
    for stage in ("before", "after"):
        if (image_path := model.directory / f"errors_{stage}.png").exists():
            st.image(image_path.read_bytes(), f"Errors on held-out ground, {stage} tuning", output_format="PNG")
    widgets.render_legend(raster.ERROR_LEGEND[:3])


def render_tuning_outcome(model: FloodModel) -> None:
    if not (outcome := model.card.tuning):
        return
    st.header(escape_markdown(model.name), anchor=False)
    (st.success if outcome.verdict == "better" and not outcome.doubted else st.warning)(
        escape_markdown(outcome.message)
    )
    st.write(escape_markdown(model.card.tuned_input_message))
    images_column, scores_column = st.columns([1.3, 1]) if outcome.held_out else (None, st.container())
    if images_column:
        with images_column:
            _render_error_images(model)
    with scores_column:
        if outcome.before and outcome.after:
            tables.render_table(build_tuning_table(outcome.before, outcome.after), height="content")
            subject = "1 piece was" if outcome.held_out == 1 else f"{outcome.held_out} pieces were"
            st.caption(escape_markdown(f"{subject} held out of this tuning, by {outcome.unit}."))
        widgets.render_loss_curve(outcome.curve)
        if not outcome.validated:
            st.caption("With so few labels, the validation curve is measured on the training labels.")


def render_model_card(model: FloodModel) -> None:
    model_card = model.card
    st.write(escape_markdown(model_card.summary))
    for heading, text in (
        ("Parameters", f"{model_card.parameters:,}"),
        ("Inputs", model_card.inputs),
        ("Preprocessing", model_card.preprocessing),
    ):
        st.write(f"**{heading}:** {escape_markdown(text)}")
    for heading, lines in (("Known failures", model_card.known_failures), ("Data and its terms", model_card.credits)):
        if lines:
            st.write(f"**{heading}**\n" + "".join(f"\n- {escape_markdown(line)}" for line in lines))
    with st.expander("Training data, recipe, seed and scores"):
        st.json(
            {key: value for key, value in model_card.to_json().items() if key in ("parent", "training", "scores")},
            expanded=3,
        )
    render_tuning_outcome(model)
