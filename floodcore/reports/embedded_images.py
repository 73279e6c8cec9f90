"""The images of the HTML map, as data URIs. Overlays are lossless; backgrounds are compressed to a size limit."""

import base64
import functools
import io
import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.rendering import raster, symbols
from floodcore.rendering.features import MapFeatures
from floodcore.results.classes import TRANSPARENT, build_probability_colormap
from floodcore.results.result import Result
from floodcore.types import Array, Colour

MAX_OVERLAY_PIXELS = 12_000_000  # a browser holds each visible overlay in memory, at 4 bytes per pixel
MAX_OVERLAY_SIZE_PX = 16_000  # browsers may not draw a wider image
IMAGE_SIZE_PX = 2600  # of the roads, and the maximum of a background
BACKGROUND_QUALITY = 50
MIN_BACKGROUND_BYTES = 250_000
PROBABILITY_STEP_PERCENT = 5  # finer steps look the same, and their noise does not compress
ROAD_ALPHA_STEP = 85  # leaves two levels between transparent and opaque for antialiasing
ROAD_COLOURS = [  # of each style: its line, its casing, and their mean for antialiased edges
    np.linspace(style.colour[:3], style.casing[:3], 3, dtype=int)[index].tolist()
    for style in symbols.ROAD_STYLES.values()
    for index in range(3)
]


def _to_data_uri(image: Image.Image, image_format: str, **options: object) -> str:
    image.save(stream := io.BytesIO(), image_format, **options)
    return f"data:image/{image_format};base64,{base64.b64encode(stream.getvalue()).decode()}"


def _encode_with_palette(image: Array, convert_colour: Callable[[Colour], Colour]) -> str:
    """Return the RGBA `image` as an indexed PNG. `convert_colour` must reduce it to at most 256 colours."""
    packed_pixels = image.view("uint32")[..., 0]
    packed_colours = np.unique(np.concatenate([np.unique(row) for row in packed_pixels]))
    colours = [convert_colour(tuple(colour)) for colour in packed_colours.view("uint8").reshape(-1, 4).tolist()]
    palette, colour_indices = np.unique(np.array(colours, "uint8"), axis=0, return_inverse=True)
    indices = np.empty(packed_pixels.shape, "uint8")
    for index_row, row in zip(indices, packed_pixels, strict=True):
        index_row[:] = colour_indices[np.searchsorted(packed_colours, row)]
    indexed_image = Image.fromarray(indices)
    indexed_image.putpalette(palette.tobytes(), "RGBA")
    return _to_data_uri(indexed_image, "png")


def _simplify_road_colour(colour: Colour) -> Colour:
    """Return the nearest of ROAD_COLOURS, with the alpha of `colour` rounded to ROAD_ALPHA_STEP."""
    alpha = round(colour[3] / ROAD_ALPHA_STEP) * ROAD_ALPHA_STEP
    red, green, blue = min(ROAD_COLOURS, key=functools.partial(math.dist, colour[:3]))
    return (red, green, blue, alpha) if alpha else TRANSPARENT


def compute_overlay_view(grid: Grid) -> tuple[Grid, float]:
    """Return the grid of the overlays, and its downsampling factor. At 1 it samples every pixel of `grid`."""
    view = mercator.build_full_resolution_view(grid)
    factor = max(math.sqrt(view.window.size / MAX_OVERLAY_PIXELS), max(view.window.shape) / MAX_OVERLAY_SIZE_PX, 1)
    return view.resize(math.ceil(view.width / factor), math.ceil(view.height / factor)), factor


def render_overlay_images(result: Result, features: MapFeatures, names: list[str]) -> dict[str, str]:
    """Return the overlays `names`, the mask of the area of interest and the roads, by layer name."""
    view, _ = compute_overlay_view(result.grid)
    ramp = build_probability_colormap()

    def convert_colour(name: str, colour: Colour) -> Colour:
        if name != "area" and colour == raster.OUTSIDE_AOI_CLASS[1]:  # "area" is always drawn above the others
            return TRANSPARENT
        percent = next((key for key, value in ramp.items() if value == colour and name == "probability"), None)
        return colour if percent is None else ramp[percent - percent % PROBABILITY_STEP_PERCENT]

    images = {
        name: _encode_with_palette(
            raster.render_overlay([result], [name], view, features.overview), functools.partial(convert_colour, name)
        )
        for name in (*names, "area")
    }
    if features.roads:
        road_view = mercator.fit_view_to_grid(result.grid, IMAGE_SIZE_PX, IMAGE_SIZE_PX)
        images["roads"] = _encode_with_palette(symbols.draw_roads(features.roads, road_view, 2), _simplify_road_colour)
    return images


def _encode_within_limit(pixels: Array, max_bytes: float) -> str:
    """Return the RGBA `pixels` as a lossy WebP, downsampled if necessary to a data URI of at most `max_bytes`."""
    image = Image.fromarray(pixels)
    scale = 1.0
    while True:
        resized = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)), Image.Resampling.BOX)
        if len(data_uri := _to_data_uri(resized, "webp", quality=BACKGROUND_QUALITY, method=1)) <= max_bytes:
            return data_uri
        scale *= 0.97 * math.sqrt(max_bytes / len(data_uri))


def render_background_images(result: Result, features: MapFeatures, max_bytes: float) -> dict[str, str]:
    """Return the radar and optical scenes by layer name. They total `max_bytes`, or MIN_BACKGROUND_BYTES each."""
    size_px = min(IMAGE_SIZE_PX, max(result.grid.window.shape))
    view = mercator.fit_view_to_grid(result.grid, size_px, size_px)
    max_image_bytes = max(max_bytes / (3 if features.optical else 2), MIN_BACKGROUND_BYTES)
    images = {
        date: _encode_within_limit(raster.render_radar(result, date, view), max_image_bytes)
        for date in ("before", "after")
    }
    if optical := features.optical:
        pixels = raster.render_in_tiles(lambda window: optical.render(view.crop(window)), view)
        images["optical"] = _encode_within_limit(pixels, max_image_bytes)
    return images
