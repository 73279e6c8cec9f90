"""The fraction of a map on which a population layer has no data."""

import re

import cv2
import numpy as np
import shapely

from floodcore.geo.grid import Grid
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.io.vector.features import normalize_name
from floodcore.layers.population import PopulationLayer, PopulationTile
from floodcore.layers.providers.population import SPARSE_PRODUCT_PATTERN
from floodcore.layers.raster import compute_covering_windows
from floodcore.messages.catalog import Message
from floodcore.results.classes import OUTSIDE_AOI, PRE_EVENT_WATER
from floodcore.results.result import Result
from floodcore.types import Array

SAMPLE_SIZE = 256  # pixels along the longer side of the map
MAX_READ_SIZE = 2048  # cells along a side, above which a raster is decimated
MIN_REPORTED_FRACTION = 0.02
SPARSE_RADIUS_M = 2_000  # in a sparse product, nodata within this distance of a value is uninhabited land


def _sample_valid_mask(tile: PopulationTile, grid: Grid) -> Array:
    """Return whether `tile` has data at the centre of each pixel of `grid`."""
    rows, cols = np.mgrid[: grid.height, : grid.width] + 0.5
    cols, rows = tile.grid.to_pixels(*grid.to_world(cols, rows), grid.crs)
    has_data = np.zeros(grid.window.shape, bool)
    is_sparse = re.search(SPARSE_PRODUCT_PATTERN, normalize_name(tile.raster.file.stem))
    for window in compute_covering_windows(tile.grid, grid):
        step = max(max(window.shape) // MAX_READ_SIZE, 1)
        is_valid = (tile.raster.read_values(window, step, tile.bands[0].number) >= 0).astype("uint8")
        if is_sparse:
            size = 2 * round(SPARSE_RADIUS_M / (tile.grid.crop(window).pixel_m * step)) + 1
            is_valid = cv2.dilate(is_valid, np.ones((size, size), "uint8"))
        inside = window.contains(cols, rows)
        row_indexes = ((rows[inside] - window.top) * is_valid.shape[0] / window.shape[0]).astype(int)
        col_indexes = ((cols[inside] - window.left) * is_valid.shape[1] / window.shape[1]).astype(int)
        has_data[inside] |= is_valid[row_indexes, col_indexes] > 0
    return has_data


def measure_population_gap(population: PopulationLayer, result: Result, grid: Grid) -> float:
    """Return the fraction of the mapped part of `grid` without population data.

    It is 0 if less than `MIN_REPORTED_FRACTION` of the map lacks data on land, because most providers omit the sea.
    """
    factor = max(max(grid.window.shape) / SAMPLE_SIZE, 1)
    sample_grid = grid.downsample(factor)
    if population.census:
        shapes = shapely.transform(population.census.shapes, lambda points: points / factor)
        has_data = PolygonRasterizer(shapes).rasterize(sample_grid.window) > 0
    else:
        has_data = np.any([_sample_valid_mask(tile, sample_grid) for tile in population.tiles], 0)
    if has_data.all():
        return 0.0
    pixel_values = result.resample_pixel_values(sample_grid, sample_grid.window)
    is_mapped = pixel_values != OUTSIDE_AOI
    is_missing = is_mapped & ~has_data
    if np.sum(is_missing & (pixel_values != PRE_EVENT_WATER)) <= MIN_REPORTED_FRACTION * is_mapped.sum():
        return 0.0
    return float(is_missing.sum() / is_mapped.sum())


def get_gap_warnings(fraction: float) -> list[Message]:
    return [Message("population_gap", share=1 - fraction)] if fraction else []
