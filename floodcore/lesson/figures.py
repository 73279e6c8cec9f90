"""The lesson's images, and its HTML figures. `pages/static/lesson.css` styles them."""

import base64
import html
from collections.abc import Iterable, Sequence
from typing import Literal

import cv2
import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.lesson.mapping import LessonMap
from floodcore.messages import i18n
from floodcore.messages.i18n import tr
from floodcore.rendering import raster
from floodcore.results.classes import DEFAULT_THRESHOLD, FLOOD_CLASSES, PRE_EVENT_WATER, PixelClass
from floodcore.results.metrics import ErrorMapClass, classify_errors
from floodcore.sar.chip import Chip
from floodcore.sar.units import to_grayscale
from floodcore.types import Array

DRAWN_ERROR_CLASSES = (ErrorMapClass.TRUE_POSITIVE, ErrorMapClass.FALSE_POSITIVE, ErrorMapClass.FALSE_NEGATIVE)
PRE_EVENT_WATER_CLASS = FLOOD_CLASSES[PixelClass.EARLIER_WATER]
ERROR_LEGEND = [*(raster.ERROR_CLASSES[value] for value in DRAWN_ERROR_CLASSES), PRE_EVENT_WATER_CLASS]
JPEG_QUALITY = 80
# The surface and the outgoing rays of each scattering sketch. The incoming ray ends at (60, 60).
SCATTERING_SHAPES = {
    "rough": (
        "M0 80V62l10-5 10 6 10-6 10 6 10-5 10 2 10-4 10 7 10-6 10 6 10-5 10 4V80",
        "#8a7a4a",
        "M60 58l-25-8M60 58l-18-26M60 58l4-28M60 58l24-18",
    ),
    "smooth": ("M0 80V60H120V80", "#00aaff", "M60 60l46-46"),
    "wall": ("M0 80V60H120V80", "#00aaff", "M60 60l20-20-34-34"),
}


def to_data_url(image: Array, image_format: Literal["jpeg", "png"] = "jpeg") -> str:
    """Return the grayscale or RGB `image` as a data URL. Speckle makes a PNG large, so use that only for few pixels."""
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if image_format == "jpeg" else []
    encoded = cv2.imencode(f".{image_format}", image[..., ::-1] if image.ndim == 3 else image, options)[1]
    return f"data:image/{image_format};base64,{base64.b64encode(encoded.tobytes()).decode()}"


def render_errors(
    lesson_map: LessonMap, window: PixelWindow | None = None, threshold: float = DEFAULT_THRESHOLD
) -> Array:
    """Return an RGB image of `window` of `lesson_map`, or of all of it, in the colours of `ERROR_LEGEND`."""
    extent = PixelWindow(0, 0, *lesson_map.labels.shape)
    slices = (window or extent).get_slices_in(extent)
    pixel_values = lesson_map.pixel_values[slices]
    errors = classify_errors(pixel_values, lesson_map.labels[slices], threshold)
    image = np.dstack([lesson_map.background[slices]] * 3)
    image[pixel_values == PRE_EVENT_WATER] = PRE_EVENT_WATER_CLASS[1][:3]
    for value in DRAWN_ERROR_CLASSES:
        image[errors == value] = raster.ERROR_CLASSES[value][1][:3]
    return image


def _build_figure_row(figures: Iterable[tuple[str, str]]) -> str:
    """Return the (HTML content, caption) pairs `figures` side by side."""
    items = (
        f"<figure>{content}<figcaption>{html.escape(caption)}</figcaption></figure>" for content, caption in figures
    )
    return f'<div class="figure-row">{"".join(items)}</div>'


def build_image_row(urls: Sequence[str], captions: Sequence[str], has_centre_marker: bool = False) -> str:
    marker = '<i class="centre-marker"></i>' * has_centre_marker
    return _build_figure_row(
        (f'<div><img src="{url}" alt="{html.escape(caption)}">{marker}</div>', caption)
        for url, caption in zip(urls, captions, strict=True)
    )


def build_patch_tables(patch: Chip) -> str:
    """Return both dates of `patch` as grids of dB values, each cell shaded as in a radar image."""

    def build_grid(backscatter_db: Array) -> str:
        levels = to_grayscale(backscatter_db, patch.valid, patch.bands[0])
        cells = (
            f'<span style="background:rgb({level},{level},{level});color:{"#000" if level > 118 else "#fff"}">'
            f"{i18n.format_number(float(value), '.0f') if level else ''}</span>"
            for value, level in zip(backscatter_db.ravel(), levels.ravel(), strict=True)
        )
        return f'<div class="patch" dir="ltr">{"".join(cells)}</div>'

    return _build_figure_row([(build_grid(patch.before[0]), tr("Before")), (build_grid(patch.after[0]), tr("After"))])


def build_scattering_sketches() -> str:
    """Return sketches of a radar pulse on a field, on water and in a flooded street."""

    def build_url(name: str) -> str:
        surface, colour, rays = SCATTERING_SHAPES[name]
        wall = '<path d="M80 60V18l15-10 15 10V60" fill="#7a8494"/>' * (name == "wall")
        outgoing_rays = "".join(f'<path d="M{ray}" stroke="#d9480f"/>' for ray in rays.split("M")[1:])
        svg = (
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 80"><marker id="tip" viewBox="0 0 4 4" refX="3"'
            ' refY="2" orient="auto"><path d="M0 0L4 2 0 4" fill="#d9480f"/></marker><rect width="120" height="80"'
            f' fill="#ecf3fa"/><path d="{surface}" fill="{colour}"/>{wall}'
            '<path d="M4 16L16 4l4 4L8 20z" fill="#0b5cad"/><path d="M14 14L60 60" stroke="#0b5cad" stroke-width="2"/>'
            f'<g fill="none" stroke-width="2" marker-end="url(#tip)">{outgoing_rays}</g></svg>'
        )
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"

    captions = [tr("Rough ground: grey"), tr("Calm water: dark"), tr("Water and a wall: bright")]
    return build_image_row(list(map(build_url, SCATTERING_SHAPES)), captions)


def build_network_diagram() -> str:
    """Return a diagram of CCT-U-ViT. It is HTML rather than an image, so that its text wraps on a phone."""

    def build_box(class_name: str, title: str, *lines: str) -> str:
        steps = "".join(f"<span>{html.escape(line)}</span>" for line in lines)
        return f'<div class="{class_name}"><b>{html.escape(title)}</b>{steps}</div>'

    boxes = [
        build_box("shared", tr("3 × 3 pixels, before and after")),
        build_box(
            "unet",
            tr("U-Net path: local detail"),
            tr("Convolutions encode the patch"),
            tr("Skip connections help to decode it"),
            tr("8 features"),
        ),
        build_box(
            "transformer",
            tr("Transformer path: the whole patch"),
            tr("Convolutions make 9 tokens"),
            tr("Attention relates each token to all"),
            tr("128 features"),
        ),
        build_box("shared", tr("Dense layers join both paths")),
        build_box("shared", tr("The chance that the centre pixel is flooded")),
    ]
    return f'<div class="network-diagram">{"".join(boxes)}</div>'
