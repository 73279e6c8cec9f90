"""The lesson's interactive images: a pixel picker, a swipe and a grid of squares to select."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st

from floodcore.geo.window import PixelWindow
from floodcore.lesson.scenes import Pixel
from floodcore.messages.i18n import tr
from pages.components import session

STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
SCRIPT, STYLES = ((STATIC_DIRECTORY / f"scene_viewer.{suffix}").read_text("utf-8") for suffix in ("js", "css"))


def _mount_viewer(data: dict[str, Any], **options: Any) -> None:
    st.components.v2.component("scene_viewer", js=SCRIPT, css=STYLES)(data=data, **options)


def render_pixel_picker(
    key: str,
    urls: Sequence[str],
    captions: Sequence[str],
    window: PixelWindow,
    pixel: Pixel,
    on_pick: Callable[[Pixel], object],
) -> None:
    """Render the images `urls` of `window` with a marker at `pixel`, and call `on_pick` with each clicked pixel."""
    height, width = window.shape

    def handle_click() -> None:
        if position := st.session_state[key].click:
            x, y = (min(max(fraction, 0), 0.9999) for fraction in position)
            on_pick((window.top + int(y * height), window.left + int(x * width)))

    position = [(pixel[1] - window.left + 0.5) / width, (pixel[0] - window.top + 0.5) / height]
    data = {"kind": "picker", "urls": urls, "captions": captions, "position": position}
    _mount_viewer(data, key=key, on_click_change=handle_click)


def render_swipe(key: str, urls: Sequence[str], captions: Sequence[str]) -> None:
    _mount_viewer({"kind": "swipe", "urls": urls, "captions": captions, "label": tr("Swipe")}, key=key)


def render_square_selector(
    key: str, url: str, count_per_axis: int, selection: list[int], save: Callable[[list[int]], object]
) -> None:
    """Render a grid over the image `url`, with the row-major indexes `selection` pressed. Changes go to `save`."""
    binding = session.bind_widget(key, {"selection": selection}, lambda state: save(state["selection"]), "default")
    data = {
        "kind": "squares",
        "url": url,
        "countPerAxis": count_per_axis,
        "selection": selection,
        "label": tr("Square"),
    }
    _mount_viewer(data, on_selection_change=binding.pop("on_change"), **binding)
