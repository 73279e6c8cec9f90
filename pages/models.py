"""The Models page: the leaderboard, the model cards, and import, export and deletion of user models."""

import tempfile
from pathlib import Path

import streamlit as st

from floodcore.evaluation.tables import build_leaderboard_tables, summarize_key_scores
from floodcore.models import DEFAULT_MODEL, store
from floodcore.models.registry import FloodModel
from floodcore.service.events.store import sanitize_filename
from pages.components import model_card, session, tables, widgets
from pages.components.session import escape_markdown


def delete_user_model(name: str) -> None:
    store.delete_model(name, session.get_workspace().models_directory)
    st.session_state["card"] = DEFAULT_MODEL
    session.queue_toast(f"Deleted the model {name}.")


def render_bar_chart(rows: list[dict[str, str | float]], metric: str, title: str, number_format: str) -> None:
    st.markdown(f"**{title}**")
    value_encoding = {"field": metric, "type": "quantitative"}
    colour = {"condition": {"test": f"datum.model == '{DEFAULT_MODEL}'", "value": "#0b5cad"}, "value": "#a9b4c2"}
    axis_scale = {"domainMax": 1.2 * max(float(row[metric]) for row in rows), "nice": False}  # for the labels
    chart = {
        "height": 24 * len(rows),
        "encoding": {
            "y": {"field": "model", "sort": None, "title": None, "axis": {"labelOverlap": False}},
            "x": value_encoding | {"axis": None, "scale": axis_scale},
        },
        "layer": [
            {"mark": "bar", "encoding": {"color": colour}},
            {
                "mark": {"type": "text", "align": "left", "dx": 4},
                "encoding": {"text": value_encoding | {"format": number_format}},
            },
        ],
    }
    st.vega_lite_chart(rows, chart)


def render_recommendation(models: list[FloodModel]) -> None:
    st.header("Which to trust", anchor=False)
    st.write(
        f"**Use the default, {DEFAULT_MODEL}.** Most models find plain floodwater. Only the default also leaves most"
        " dry ground alone when it turns dark, although it can mistake frozen farmland for flood. It misses much of the"
        " water in streets and under trees, so ground that it leaves blank is not proven safe."
    )
    rows = summarize_key_scores(models)
    iou_column, false_alarm_column = st.columns(2)
    with iou_column:
        render_bar_chart(rows, "iou", "Agreement with a real flood. Longer is better", ".2f")
    with false_alarm_column:
        render_bar_chart(rows, "flagged", "Dry ground wrongly marked as flood. Shorter is better", ".2%")
    st.caption(
        "Agreement is flood IoU at Canoas, where 1 is perfect. That reference is model-labelled and covers only plain"
        " cases, so it is generous. Dry ground is the mean over real pairs with no flood. Neither trained any model."
    )
    st.write(
        f"The default is our adaptation of the network in {model_card.PAPER_LINK}. The next nine are that paper's own"
        " networks, which we built from its description and trained on other data. The last two are simple thresholds."
    )


user_workspace = session.get_workspace()
st.title("Models", anchor=False)
leaderboard_container = st.container()
cards_container = st.container()
with leaderboard_container:
    bundled_models = [model for model in user_workspace.load_models().values() if model.is_bundled]
    render_recommendation(bundled_models)
    st.header("Leaderboard", anchor=False)
    score_tables = build_leaderboard_tables(bundled_models)
    tables.render_table(score_tables[st.selectbox("Test", score_tables)], height="content")
    with st.expander("Import a model"), session.display_errors():
        upload = st.file_uploader("A model downloaded from floodcore", "zip", max_upload_size=64)
        name, overwrite = (
            st.text_input("New name", placeholder="Optional"),
            st.checkbox("Replace my model of the same name"),
        )
        if st.button("Import", disabled=not upload) and upload:
            with tempfile.TemporaryDirectory() as work_directory:
                user_workspace.check_free_space(upload.name, upload.size)
                archive_path = Path(work_directory) / sanitize_filename(upload.name)
                archive_path.write_bytes(upload.getbuffer())
                imported_model = store.import_model(
                    archive_path, name.strip(), overwrite, user_workspace.models_directory
                )
            st.success(escape_markdown(f"Imported {imported_model.name}."))
with cards_container:
    st.header("Cards", anchor=False)
    model = widgets.render_model_selector("card")
    if not model.is_bundled:
        with st.container(horizontal=True), tempfile.TemporaryDirectory() as work_directory:
            st.download_button(
                "Download",
                store.export_model(model, Path(work_directory) / "model.zip").read_bytes(),
                f"{model.name}.zip",
                on_click="ignore",
            )
            with st.popover("Delete"):
                st.write(escape_markdown(f"Delete {model.name}?"))
                st.button(
                    "Delete it for good",
                    key=f"delete-{model.name}",
                    on_click=session.wrap_callback(delete_user_model, model.name),
                )
    model_card.render_model_card(model)
