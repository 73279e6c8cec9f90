"""The selection of a pixel of the valley, which the first two steps share."""

import streamlit as st

from floodcore.lesson import figures, probes
from floodcore.lesson.scenes import LessonScene, Pixel, Surface
from floodcore.messages.i18n import mark_translatable, tr
from pages.components import scene_viewer, session
from pages.lesson_steps import state

SURFACE_NAMES = {
    Surface.FLOODED_FIELD: mark_translatable("Flooded field"),
    Surface.FLOODED_STREET: mark_translatable("Flooded street"),
    Surface.DARKENED_FIELD: mark_translatable("Frozen field"),
    Surface.DRY_FIELD: mark_translatable("Dry field"),
    Surface.DRY_STREET: mark_translatable("Dry street"),
    Surface.RIVER: mark_translatable("River"),
}


def _save_pixel(pixel: Pixel) -> None:
    state.save_integers("pixel", pixel)


def _load_pixel(scene: LessonScene) -> Pixel:
    match state.load_integers("pixel"):
        case [row, col] if row < scene.window.bottom and col < scene.window.right:
            return row, col
    return scene.find_typical_pixel(Surface.FLOODED_FIELD)


def render_picker(scene: LessonScene) -> Pixel:
    """Render a shortcut to each surface and both dates of `scene`, and return the selected pixel."""
    pixel = _load_pixel(scene)
    names = {int(surface): tr(name) for surface, name in SURFACE_NAMES.items()}
    binding = session.bind_widget(
        "lesson-surface",
        int(scene.get_surface(pixel)),
        lambda surface: _save_pixel(scene.find_typical_pixel(Surface(surface))),
        "default",
    )
    st.pills(
        tr("Click the pictures, or go to:"), names, format_func=names.__getitem__, required=True, wrap=True, **binding
    )
    window = probes.get_case_window(pixel)
    urls = list(map(figures.to_data_url, probes.render_dates(scene, window)))
    scene_viewer.render_pixel_picker("lesson-picker", urls, [tr("Before"), tr("After")], window, pixel, _save_pixel)
    return pixel
