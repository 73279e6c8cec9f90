"""Web Mercator projection, tiles and viewports, and line drawing on them."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from affine import Affine

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.types import Array, Colour

MERCATOR_CRS = "EPSG:3857"
EARTH_RADIUS_M = 6_378_137
TILE_SIZE_PX = 256
MAX_LATITUDE_DEG = 85.06
OVERSAMPLING = 1.01  # a margin for the interpolation error of `Grid.map_pixels_to`
FRACTION_BITS = 3  # of OpenCV's fixed-point subpixel coordinates
MAX_COORDINATE_PX = 2**26  # larger coordinates would overflow OpenCV's fixed-point integers


def from_lonlat(longitude: Any, latitude: Any) -> tuple[Any, Any]:
    """Return Web Mercator x and y. `longitude` is not wrapped, so x is continuous across the antimeridian."""
    latitude = np.clip(latitude, -MAX_LATITUDE_DEG, MAX_LATITUDE_DEG)
    return EARTH_RADIUS_M * np.radians(longitude), EARTH_RADIUS_M * np.arcsinh(np.tan(np.radians(latitude)))


def to_lonlat(x: Any, y: Any) -> tuple[Any, Any]:
    return np.degrees(x / EARTH_RADIUS_M), np.degrees(np.arctan(np.sinh(y / EARTH_RADIUS_M)))


def project_to_pixels(view: Grid, longitude: Any, latitude: Any) -> tuple[Any, Any]:
    """Return the columns and rows in `view` of the points `longitude`, `latitude`."""
    return view.to_pixels(*from_lonlat(longitude, latitude))


def compute_lonlat_bounds(view: Grid) -> tuple[float, float, float, float]:
    """Return the west, south, east and north of `view` in degrees. Longitudes may exceed 180."""
    west, south = to_lonlat(*view.to_world(0, view.height))
    east, north = to_lonlat(*view.to_world(view.width, 0))
    return float(west), float(south), float(east), float(north)


def build_tile_grid(is_georeferenced: bool, zoom: int, x: int, y: int) -> Grid:
    """Return the grid of Leaflet tile `x`, `y`. Without a georeference, one pixel at `zoom` 0 is one raster pixel."""
    if not is_georeferenced:
        return Grid(
            None,
            Affine.scale(2.0**-zoom) @ Affine.translation(x * TILE_SIZE_PX, y * TILE_SIZE_PX),
            TILE_SIZE_PX,
            TILE_SIZE_PX,
        )
    half_extent_m = math.pi * EARTH_RADIUS_M
    tile_size_m = 2 * half_extent_m / 2**zoom
    return Grid(
        MERCATOR_CRS,
        Affine(
            tile_size_m / TILE_SIZE_PX,
            0,
            x * tile_size_m - half_extent_m,
            0,
            -tile_size_m / TILE_SIZE_PX,
            half_extent_m - y * tile_size_m,
        ),
        TILE_SIZE_PX,
        TILE_SIZE_PX,
    )


def fit_view_to_bounds(bounds: Sequence[float], width: int, height: int) -> Grid:
    """Return a north-up grid of at most `width` x `height` pixels that covers `bounds` (west, south, east, north)."""
    (left, right), (bottom, top) = from_lonlat(np.array(bounds[0::2]), np.array(bounds[1::2]))
    pixel_size_m = max((right - left) / width, (top - bottom) / height)
    column_count = max(round((right - left) / pixel_size_m), 1)
    row_count = max(round((top - bottom) / pixel_size_m), 1)
    return Grid(MERCATOR_CRS, Affine(pixel_size_m, 0, left, 0, -pixel_size_m, top), column_count, row_count)


def fit_view_to_grid(grid: Grid, width: int, height: int, window: PixelWindow | None = None) -> Grid:
    """Return a north-up grid of at most `width` x `height` pixels that covers `grid`, or `window` of it."""
    grid = grid.crop(window) if window else grid
    if not grid.crs:
        return grid.downsample(max(grid.width / width, grid.height / height))
    return fit_view_to_bounds(grid.lonlat_bounds, width, height)


def build_full_resolution_view(grid: Grid) -> Grid:
    """Return a north-up grid that covers `grid`, with a pixel centre inside each pixel of `grid`.

    Nearest-neighbour resampling to it therefore drops no pixel. Its pixels are not square if those of `grid` are not.
    """
    if not grid.crs:
        return grid
    cols, rows = (axis.ravel() for axis in grid.create_mesh())
    origins, *neighbours = (
        np.stack(from_lonlat(*grid.to_lonlat(cols + dx, rows + dy)), 1) for dx, dy in ((0, 0), (1, 0), (0, 1))
    )
    # Shape (point, column or row of `grid`, Mercator x or y). Beyond MAX_LATITUDE_DEG, the matrices are singular.
    pixels_per_m = np.abs(np.linalg.pinv(np.stack(neighbours, 2) - origins[..., None]))
    spacing_m = 1 / np.linalg.norm(pixels_per_m, axis=1).max(0)
    # One step along both axes of the view must move by less than one pixel along each axis of `grid`.
    spacing_m /= OVERSAMPLING * (pixels_per_m @ spacing_m).max()
    (left, bottom), (right, top) = origins.min(0), origins.max(0)
    width, height = np.ceil([right - left, top - bottom] / spacing_m).astype(int).tolist()
    return Grid(MERCATOR_CRS, Affine(right - left, 0, left, 0, bottom - top, top), 1, 1).resize(width, height)


def to_fixed_point(cols: Array, rows: Array) -> Array:
    """Return `cols`, `rows` as OpenCV fixed-point coordinates with `FRACTION_BITS`."""
    points = np.clip(np.stack([cols, rows], -1) - 0.5, -MAX_COORDINATE_PX, MAX_COORDINATE_PX)
    return np.asarray(np.round(points * 2**FRACTION_BITS), "int32")


def _blend_colour(image: Array, coverage: Array, colour: Colour) -> None:
    """Alpha-blend `colour` onto the RGBA `image` in place, with `coverage` as its alpha."""
    line_pixels = np.nonzero(coverage)
    background = image[line_pixels]
    line_alpha = coverage[line_pixels][:, None] / np.float32(255)
    background_alpha = background[:, 3:] / np.float32(255) * (1 - line_alpha)
    blended = (line_alpha * colour[:3] + background_alpha * background[:, :3]) / (line_alpha + background_alpha)
    image[line_pixels] = np.hstack([blended, 255 * (line_alpha + background_alpha)]).round()


def draw_lines(image: Array, lines: Any, colour: Colour, width: float) -> None:
    """Alpha-blend antialiased `lines`, from `to_fixed_point`, onto the RGBA `image` in place."""
    if not len(lines):
        return
    coverage = np.zeros(image.shape[:2], "uint8")
    cv2.polylines(coverage, lines, False, colour[3], max(round(width), 1), cv2.LINE_AA, FRACTION_BITS)
    for top in range(0, len(image), TILE_SIZE_PX):  # in strips, because blending takes 100 bytes per line pixel
        _blend_colour(image[top : top + TILE_SIZE_PX], coverage[top : top + TILE_SIZE_PX], colour)
