"""Step 1: the backscatter of each surface on both dates, and speckle."""

import streamlit as st

from floodcore.lesson import figures, probes
from floodcore.lesson.scenes import Surface
from floodcore.messages.i18n import mark_translatable, tr
from floodcore.service.tasks import lesson
from pages.components import jobs, scene_viewer, session, widgets
from pages.lesson_steps import picker

SURFACE_EXPLANATIONS = {
    Surface.FLOODED_FIELD: mark_translatable("It turned dark: calm water mirrors the pulse away from the satellite."),
    Surface.FLOODED_STREET: mark_translatable(
        "It turned brighter in VV: the pulse bounces off the water, then off a wall, and straight back."
    ),
    Surface.DARKENED_FIELD: mark_translatable("It turned darker with no flood: frozen or dried soil returns less."),
    Surface.DRY_FIELD: mark_translatable("Rough ground scatters part of the pulse back, much the same on both dates."),
    Surface.DRY_STREET: mark_translatable("Walls and roofs are bright on both dates."),
    Surface.RIVER: mark_translatable("It is dark on both dates. That is why a flood map needs a scene from before."),
}


def render_backscatter_step() -> None:
    st.header(tr("Why water is dark, and flooded streets can be bright"), anchor=False)
    if not (scene := jobs.wait_for_result(lesson.query_valley(session.get_workspace()))):
        return
    picker_column, text_column = st.columns([3, 2])
    with picker_column:
        st.write(
            tr(
                "Radar sees through cloud. It sends a pulse and measures what comes back, the backscatter, in decibels"
                " (dB). Find one flooded place that turned dark, and one that turned bright."
            )
        )
        pixel = picker.render_picker(scene)
    with text_column:
        widgets.render_metric_cards(
            (
                tr("{band}, before and after", band=band),
                f"{round(before_db)} → {round(after_db)} dB",
                "",
            )
            for band, (before_db, after_db) in probes.read_backscatter(scene, pixel).items()
        )
        surface = scene.get_surface(pixel)
        st.info(f"**{tr(picker.SURFACE_NAMES[surface])}.** {tr(SURFACE_EXPLANATIONS[surface])}")
        st.html(figures.build_scattering_sketches())
        st.caption(
            tr(
                "VV and VH are the radar's two polarisations. The pictures show VV. Speckle can move a single pixel by"
                " several dB."
            )
        )
    speckle = probes.sample_speckle(scene, pixel)
    text_column, swipe_column = st.columns([5, 2], vertical_alignment="center")
    text_column.subheader(tr("Speckle"), anchor=False)
    text_column.write(
        tr(
            "Echoes inside one pixel interfere, so even uniform ground looks grainy. The paper first applies a 5 × 5"
            " Lee filter, which averages uniform ground and keeps edges. Drag the handle. Around your pixel, the"
            " filter takes the spread from {raw:.1f} dB to {filtered:.1f} dB.",
            raw=speckle.raw_deviation_db,
            filtered=speckle.filtered_deviation_db,
        )
    )
    with swipe_column:
        urls = [figures.to_data_url(image, "png") for image in (speckle.raw_image, speckle.filtered_image)]
        scene_viewer.render_swipe("lesson-speckle", urls, [tr("As recorded"), tr("Lee filter")])
