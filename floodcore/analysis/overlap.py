"""The flood that several maps have in common, so that a total over them counts each pixel once."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from floodcore.analysis.exposure.population import resample_population
from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.layers.config import Layers
from floodcore.layers.population import PopulationLayer, open_population
from floodcore.results.classes import is_flood
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

WINDOW_SIZE_PX = 512


class FloodOverlap(NamedTuple):
    area_km2: float
    population: float


def bounds_intersect(first: Sequence[float], second: Sequence[float]) -> bool:
    """Return whether two (west, south, east, north) intersect. Longitudes may continue past 180 degrees."""
    has_common_longitude = (second[0] - first[0]) % 360 < first[2] - first[0] or (
        (first[0] - second[0]) % 360 < second[2] - second[0]
    )
    return has_common_longitude and first[1] < second[3] and second[1] < first[3]


def _open_optional_population(layers: Layers, grid: Grid) -> PopulationLayer | None:
    with contextlib.suppress(InputError):  # the layer of another map need not reach `grid`
        return open_population(layers, grid) if layers.population else None
    return None


def measure_flood_overlap(result: Result, layers: Layers, others: Sequence[tuple[Result, Layers]]) -> FloodOverlap:
    """Return the part of the flood of `result` that is also flood in any of `others`, measured on its grid.

    Where both maps count people, the overlap is the lower count, so that a total retains the higher one.
    """
    grid = result.grid
    population = _open_optional_population(layers, grid)
    other_windows = [grid.compute_window(other.grid) & grid.window for other, _ in others]
    other_populations = [population and _open_optional_population(other_layers, grid) for _, other_layers in others]

    def measure_window(window: PixelWindow) -> Array:
        indices = [index for index, other_window in enumerate(other_windows) if (other_window & window).size]
        if not indices or not (is_flooded := is_flood(result.read_pixel_values(window), result.threshold)).any():
            return np.zeros(2)
        is_shared, is_counted = np.zeros((2, *window.shape), bool)
        other_count = 0.0
        for index in indices:
            other, other_population = others[index][0], other_populations[index]
            mask = is_flooded & is_flood(other.resample_pixel_values(grid, window), other.threshold)
            is_shared |= mask
            if other_population and (mask := mask & ~is_counted).any():
                other_count += resample_population(other_population, grid, window)[mask].sum()
                is_counted |= mask
        count = resample_population(population, grid, window)[is_counted].sum() if population and other_count else 0
        return np.array([is_shared.sum(1) @ grid.compute_row_areas_m2(window) / 1e6, min(count, other_count)])

    return FloodOverlap(
        *sum(map_parallel(measure_window, grid.window.iter_tiles(WINDOW_SIZE_PX)), np.zeros(2)).tolist()
    )
