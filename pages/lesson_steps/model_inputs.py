"""Step 2: each model's input and prediction for one pixel, and the diagram of the paper's model."""

import streamlit as st

from floodcore.evaluation.tables import PAPER_TITLE
from floodcore.lesson import figures, probes
from floodcore.lesson.mapping import LessonMap
from floodcore.lesson.scenes import FLOODED_SURFACES, PIXEL_SIZE_M, LessonScene, Pixel
from floodcore.messages.i18n import tr
from floodcore.models import DEFAULT_MODEL, PAPER_MODEL
from floodcore.results.classes import DEFAULT_THRESHOLD, PRE_EVENT_WATER, threshold_to_percent
from floodcore.service.tasks import lesson
from pages.components import jobs, session, widgets
from pages.lesson_steps import picker


def get_model_title(name: str) -> str:
    return tr("The paper's model, CCT-U-ViT") if name == PAPER_MODEL else tr("The default model")


def _render_prediction(scene: LessonScene, lesson_map: LessonMap, pixel: Pixel) -> None:
    value = int(lesson_map.pixel_values[pixel])
    is_water = value == PRE_EVENT_WATER
    prediction = tr("Water before the event") if is_water else tr("{share:.0%} chance of flood", share=value / 100)
    is_marked = not is_water and value >= threshold_to_percent(DEFAULT_THRESHOLD)
    if is_marked == (scene.get_surface(pixel) in FLOODED_SURFACES):
        verdict = tr("Right")
    else:
        verdict = tr("Wrong: a false alarm") if is_marked else tr("Wrong: a missed flood")
    widgets.render_metric_cards([(tr("Its answer"), prediction, verdict)])


def _render_paper_model_input(scene: LessonScene, pixel: Pixel) -> None:
    patch = probes.read_patch(scene, pixel)
    st.html(figures.build_patch_tables(patch))
    st.caption(
        tr(
            "It sees {metres} m: only these numbers, which are {band} in dB after the Lee filter.",
            metres=len(patch.valid) * PIXEL_SIZE_M,
            band=patch.bands[0],
        )
    )


def _render_default_model_inputs(scene: LessonScene, pixel: Pixel) -> None:
    captions = (
        tr("It sees about {metres} m in full detail, in both VV and VH.", metres=probes.LOCAL_SIZE_PX * PIXEL_SIZE_M),
        tr(
            "It also sees about {km:.0f} km, in coarse blocks. Plain white is beyond the scene.",
            km=probes.CONTEXT_SIZE_PX * PIXEL_SIZE_M / 1000,
        ),
    )
    for images, caption in zip(probes.render_default_model_inputs(scene, pixel), captions, strict=True):
        urls = [figures.to_data_url(image, "png") for image in images]
        st.html(figures.build_image_row(urls, [tr("Before"), tr("After")], has_centre_marker=True))
        st.caption(caption)


def render_model_inputs_step() -> None:
    st.header(tr("What each model sees"), anchor=False)
    workspace = session.get_workspace()
    if not (scene := jobs.wait_for_result(lesson.query_valley(workspace))):
        return
    st.write(tr("Try a frozen field and a flooded street. From the patch alone, could you tell which is under water?"))
    maps = jobs.wait_for_result(lesson.query_valley_maps(workspace))
    picker_column, *model_columns = st.columns(3)
    with picker_column:
        pixel = picker.render_picker(scene)
    input_renderers = {PAPER_MODEL: _render_paper_model_input, DEFAULT_MODEL: _render_default_model_inputs}
    for column, (name, render_input) in zip(model_columns, input_renderers.items(), strict=True):
        with column, st.container(border=True, height="stretch", gap="xsmall"):
            st.markdown(f"**{get_model_title(name)}**")
            if maps:
                _render_prediction(scene, maps[name], pixel)
            render_input(scene, pixel)
    st.subheader(tr("The two paths of CCT-U-ViT"), anchor=False)
    diagram_column, text_column = st.columns([3, 2])
    diagram_column.html(figures.build_network_diagram())
    text_column.write(
        tr(
            "The paper joins two kinds of network. A U-Net picks out local patterns, and a transformer weighs every"
            " part of its input against every other. Both read the same patch. The default model gives the two paths"
            " a wider view, and adds a second transformer that checks their answer against the land for kilometres"
            " around."
        )
    )
    text_column.caption(
        tr(
            "The paper is “{title}”. floodcore rebuilt its model and trained it on other data, so these are not its"
            " authors' results.",
            title=PAPER_TITLE,
        )
    )
