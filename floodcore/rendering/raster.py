"""Rendering of results to RGBA images on any grid, for the app's tiles, the reports and the exports."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from affine import Affine

from floodcore.analysis import comparison
from floodcore.analysis.temporal import change
from floodcore.analysis.terrain import depth
from floodcore.analysis.terrain.overview import TerrainOverview, build_scene_overview
from floodcore.geo.grid import Grid
from floodcore.geo.window import DEFAULT_WINDOW_SIZE_PX, PixelWindow
from floodcore.messages.i18n import tr
from floodcore.results import classes
from floodcore.results.classes import (
    ADDED_FLOOD_CLASS,
    FLOOD_CLASSES,
    PIXEL_VALUES,
    PRE_EVENT_WATER,
    TRANSPARENT,
    UNOBSERVED,
    is_flood,
    is_observed,
)
from floodcore.results.exclusion import EXCLUSION_CLASSES, ExclusionClass
from floodcore.results.metrics import ErrorMapClass, classify_errors
from floodcore.results.result import Result
from floodcore.types import Array, Colour

ColourLegend = list[tuple[str, Colour]]
PatternGrid = tuple[Array, Array, int]  # the rows and columns modulo the period of a fill pattern, and that period
ERROR_CLASSES: dict[int, tuple[str, Colour]] = {
    ErrorMapClass.TRUE_NEGATIVE: ("Agreed dry", FLOOD_CLASSES[0][1]),
    ErrorMapClass.TRUE_POSITIVE: ("Agreed flood", FLOOD_CLASSES[1][1]),
    ErrorMapClass.FALSE_POSITIVE: ("False alarm (false positive)", (255, 255, 0, 255)),
    ErrorMapClass.FALSE_NEGATIVE: ("Missed flood (false negative)", (255, 0, 255, 255)),
    ErrorMapClass.NOT_EVALUATED: ("No reference, or not observed", FLOOD_CLASSES[255][1]),
}
NO_REFERENCE_CLASS: tuple[str, Colour] = ("No reference", (255, 240, 215, 130))
ERROR_LEGEND: ColourLegend = [*(ERROR_CLASSES[value] for value in (1, 2, 3)), NO_REFERENCE_CLASS]
OUTSIDE_AOI_CLASS: tuple[str, Colour] = ("Left out of the area", (190, 170, 140, 235))
DEFAULT_LAYERS = ("flood", "water", "unobserved")
EXCLUSION_ALPHA = 70  # translucent, so that the radar image stays visible
PLAUSIBLE_FLOOD_ALPHA = 150
PLAUSIBLE_FLOOD_CLASSES = (ExclusionClass.POSSIBLY_FLOODED, ExclusionClass.PROBABLY_FLOODED)
EXCLUSION_OVERLAY_CLASSES: dict[int, tuple[str, Colour]] = {
    kind: (name, (*colour[:3], PLAUSIBLE_FLOOD_ALPHA if kind in PLAUSIBLE_FLOOD_CLASSES else EXCLUSION_ALPHA))
    for kind, (name, colour) in EXCLUSION_CLASSES.items()
    if kind != ExclusionClass.FLOOD_AMONG_BUILDINGS
}
MIN_VISIBLE_PERCENT = 10  # lower probabilities would tint the entire scene
PROBABILITY_LEGEND_PERCENTS = (MIN_VISIBLE_PERCENT, 40, 70, 100)


def _apply_colours(values: Array, colours: dict[int, Colour]) -> Array:
    """Return an RGBA image of `values`. Those without an entry in `colours` are transparent."""
    return np.array([colours.get(value, TRANSPARENT) for value in range(256)], "uint8").take(values, 0)


def _compute_pattern_grid(grid: Grid, window: PixelWindow) -> PatternGrid:
    rows, cols = np.ogrid[window.top : window.bottom, window.left : window.right]
    period = 8 * (max(grid.window.shape) // 900 + 1)
    return (rows % period).astype("int16"), (cols % period).astype("int16"), period


def _draw_dots(image: Array, mask: Array, pattern_grid: PatternGrid) -> None:
    """Fill `mask` in `image` with dots, which distinguish inferred flood from observed flood."""
    rows, cols, period = pattern_grid
    size = period * 3 // 8
    image[mask & (rows < size) & (cols < size)] = FLOOD_CLASSES[1][1]


def _draw_hatching(image: Array, mask: Array, pattern_grid: PatternGrid) -> None:
    """Fill `mask` in `image` with hatching, which distinguishes unobserved pixels from dry ones."""
    rows, cols, period = pattern_grid
    image[mask] = (235, 235, 235, 255)
    image[mask & ((rows + cols) % period < period * 3 // 8)] = (70, 70, 70, 255)


def _build_vote_colours(model_count: int) -> dict[int, Colour]:
    ramp = classes.build_probability_colormap()
    return {votes: ramp[round(20 + 70 * (votes - 1) / max(model_count - 1, 1))] for votes in range(1, model_count)} | {
        model_count: FLOOD_CLASSES[1][1]
    }


def build_layer_legends(
    results: Sequence[Result], terrain_overview: TerrainOverview | None = None
) -> dict[str, ColourLegend]:
    """Return the legend of each layer that `render_overlay` can draw for `results`. Class names are untranslated."""
    result = results[-1]
    ramp = classes.build_probability_colormap()
    votes = _build_vote_colours(len(results))
    exclusion_overview = terrain_overview or build_scene_overview(result)
    present_classes = exclusion_overview.list_present_classes(result.threshold) if exclusion_overview else set()
    added_classes = [ADDED_FLOOD_CLASS] if result.record.added_flood else []
    candidates: dict[str, tuple[object, ColourLegend]] = {
        "flood": (
            True,
            [
                FLOOD_CLASSES[1],
                *added_classes,
                *(EXCLUSION_CLASSES[kind] for kind in present_classes & {ExclusionClass.FLOOD_AMONG_BUILDINGS}),
            ],
        ),
        "probability": (
            result.record.model.graded,
            [(tr("{share:.0%} chance", share=percent / 100), ramp[percent]) for percent in PROBABILITY_LEGEND_PERCENTS]
            + added_classes,
        ),
        "depth": (
            terrain_overview and terrain_overview.depth_dm is not None,
            list(zip(depth.DEPTH_BAND_LABELS, depth.DEPTH_BAND_COLOURS, strict=True)),
        ),
        "errors": (result.has_reference, ERROR_LEGEND),
        "change": (True, [change.CHANGE_CLASSES[value] for value in (1, 2, 3, 4)]),
        "agreement": (True, [(f"{count} of {len(results)} say flood", colour) for count, colour in votes.items()]),
        "hidden": (
            exclusion_overview,
            [overlay_class for kind, overlay_class in EXCLUSION_OVERLAY_CLASSES.items() if kind in present_classes],
        ),
        "water": (
            any(other.histogram.area_m2[PRE_EVENT_WATER] for other in results),
            [FLOOD_CLASSES[2]],
        ),
        # Results that are compared may cover different ground.
        "unobserved": (len(results) > 1 or result.figures.unobserved_share, [FLOOD_CLASSES[255]]),
    }
    return {name: entries for name, (is_drawable, entries) in candidates.items() if is_drawable}


def build_legend(layers: Sequence[str], results: Sequence[Result]) -> ColourLegend:
    """Return the combined legend of `render_overlay(results, layers, ...)`."""
    entries = [
        entry
        for name, layer_entries in build_layer_legends(results).items()
        if name in layers
        for entry in layer_entries
    ]
    return [*entries, OUTSIDE_AOI_CLASS] if any(result.record.has_area for result in results) else entries


def render_in_tiles(render_window: Callable[[PixelWindow], Array], grid: Grid) -> Array:
    """Assemble an RGBA image on `grid` from tiles, which bounds the memory of intermediate arrays."""
    image = np.empty((*grid.window.shape, 4), "uint8")
    # Equal sizes, because a thin tile of a rotated grid covers a large source window, which would be read decimated.
    tile_shape = (math.ceil(size / math.ceil(size / DEFAULT_WINDOW_SIZE_PX)) for size in grid.window.shape)
    for window in grid.window.iter_tiles(*tile_shape):
        image[window.get_slices_in(grid.window)[1:]] = render_window(window)
    return image


def render_radar(result: Result, date: str, grid: Grid) -> Array:
    def render_window(window: PixelWindow) -> Array:
        grey = result.get_raster(date).warp(grid, window, 0).astype("uint8")
        return np.dstack([grey, grey, grey, (grey > 0) * np.uint8(255)])

    return render_in_tiles(render_window, grid)


def render_overlay(
    results: Sequence[Result], layers: Sequence[str], grid: Grid, terrain_overview: TerrainOverview | None = None
) -> Array:
    """Return an RGBA image of the `layers` of `results[-1]` on `grid`. "change" and "agreement" use all `results`.

    Without `terrain_overview`, depth is omitted and the exclusion mask is derived from the scenes alone.
    """
    return render_in_tiles(
        lambda window: _render_overlay_tile(
            results, layers, grid.crop(window), terrain_overview, _compute_pattern_grid(grid, window)
        ),
        grid,
    )


def _render_overlay_tile(
    results: Sequence[Result],
    layers: Sequence[str],
    grid: Grid,
    terrain_overview: TerrainOverview | None,
    pattern_grid: PatternGrid,
) -> Array:
    result, colours = results[-1], dict[int, Colour]()
    pixel_values = result.resample_pixel_values(grid, grid.window)
    if "flood" in layers:
        colours |= dict.fromkeys(PIXEL_VALUES[is_flood(PIXEL_VALUES, result.threshold)].tolist(), FLOOD_CLASSES[1][1])
    if "probability" in layers:
        colours |= {
            value: colour
            for value, colour in classes.build_probability_colormap().items()
            if value >= MIN_VISIBLE_PERCENT
        }
    if "water" in layers:
        colours[PRE_EVENT_WATER] = FLOOD_CLASSES[2][1]
    image, is_unobserved = _apply_colours(pixel_values, colours), pixel_values == UNOBSERVED

    def draw_classes(values: Array, class_colours: dict[int, Colour]) -> None:
        class_image = _apply_colours(values, class_colours)
        np.copyto(image.view("uint32"), class_image.view("uint32"), where=class_image[..., 3:] > 0)

    if "depth" in layers and terrain_overview:
        bands = (depth.classify_depth(terrain_overview.compute_depth_m(grid)) + 1) * is_flood(
            pixel_values, result.threshold
        )
        draw_classes(bands, dict(enumerate(depth.DEPTH_BAND_COLOURS, 1)))
    if {"flood", "hidden"} & set(layers) and (terrain_overview := terrain_overview or build_scene_overview(result)):
        values = terrain_overview.compute_exclusion_classes(pixel_values, result.threshold, grid)
        is_transparent = image[..., 3] == 0
        if "flood" in layers:
            draw_classes(
                values,
                {ExclusionClass.FLOOD_AMONG_BUILDINGS: EXCLUSION_CLASSES[ExclusionClass.FLOOD_AMONG_BUILDINGS][1]},
            )
        if "hidden" in layers:
            draw_classes(
                values * is_transparent, {kind: colour for kind, (_, colour) in EXCLUSION_OVERLAY_CLASSES.items()}
            )
            _draw_dots(image, is_transparent & (values == ExclusionClass.PROBABLY_FLOODED), pattern_grid)
    if result.record.added_flood and {"flood", "probability"} & set(layers):
        image[result.read_added_sources(grid.window, grid) > 0] = ADDED_FLOOD_CLASS[1]
    if "errors" in layers and result.has_reference:
        values = classify_errors(
            result.read_radar_values(grid.window, grid),
            result.get_raster("reference").warp(grid, grid.window, 255),
            result.threshold,
        )
        image[(values == 255) & is_observed(pixel_values) & (image[..., 3] == 0)] = NO_REFERENCE_CLASS[1]
        draw_classes(values, {value: ERROR_CLASSES[value][1] for value in (1, 2, 3)})
    if "change" in layers:
        values = change.classify_change(results[0], result, grid, grid.window)
        draw_classes(values, {value: change.CHANGE_CLASSES[value][1] for value in (1, 2, 3, 4)})
        is_unobserved |= (values == UNOBSERVED) & is_observed(pixel_values)
    if "agreement" in layers:
        draw_classes(comparison.count_flood_votes(results, grid, grid.window), _build_vote_colours(len(results)))
    if "unobserved" in layers:
        _draw_hatching(image, is_unobserved, pattern_grid)
    for source_result in results:  # regardless of `layers`, or pixels outside the AOI would look dry
        image[source_result.compute_outside_aoi_mask(grid, grid.window)] = OUTSIDE_AOI_CLASS[1]
    return image


def composite_on_white(*images: Array) -> Array:
    """Alpha-composite the RGBA `images` in order over white, and return an RGB image."""
    canvas = np.full(images[0].shape[:2] + (3,), 255, "float32")
    for image in images:
        canvas += (image[..., :3] - canvas) * (image[..., 3:] / np.float32(255))
    return canvas.round().astype("uint8")


def render_snapshot(results: Sequence[Result], layers: Sequence[str], grid: Grid) -> Array:
    return composite_on_white(render_radar(results[-1], "after", grid), render_overlay(results, layers, grid))


def encode_png(image: Array) -> bytes:
    bgr_image = image[..., [2, 1, 0, 3][: image.shape[2]]] if image.ndim == 3 else image
    return bytes(cv2.imencode(".png", bgr_image)[1])


def build_north_up_grid(grid: Grid, max_size_px: int) -> Grid:
    """Return a north-up grid that covers `grid` in the same CRS, at most `max_size_px` wide and high."""
    if grid.crs and (grid.transform.b or grid.transform.d or grid.transform.e > 0 or grid.transform.a < 0):
        x, y = grid.to_world(*grid.create_mesh())
        dx = math.hypot(grid.transform.a, grid.transform.d)
        dy = math.hypot(grid.transform.b, grid.transform.e)
        transform = Affine(dx, 0, x.min(), 0, -dy, y.max())
        grid = Grid(grid.crs, transform, round(np.ptp(x) / dx), round(np.ptp(y) / dy))
    return grid.downsample(max(max(grid.window.shape) / max_size_px, 1))
