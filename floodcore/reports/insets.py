"""Selection of insets: the squares with the most affected people or, if unknown, flood, towns and facilities."""

import math
import string
from typing import NamedTuple

import cv2
import numpy as np

from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.layers import gazetteer
from floodcore.rendering.features import MapFeatures
from floodcore.reports.map_labels import AFFECTED_CONDITIONS
from floodcore.results.classes import is_flood
from floodcore.results.result import Result
from floodcore.types import Array

MAX_INSETS = 4
SEARCH_GRID_SIZE_PX = 1000
INSET_SIZE_RANGE_PX = (120, 1000)  # the minimum and maximum, in the result's pixels
TOWN_SEARCH_RADIUS_KM = 15
MIN_SCORE_FRACTION = 0.1  # of the highest window score
POPULATION_WEIGHT = 20


class MapInset(NamedTuple):
    letter: str
    grid: Grid  # in Web Mercator, at about the resolution of the result
    flooded_km2: float
    longitude: float  # of the centre
    latitude: float
    town: str | None  # the highest-priority town inside the inset, or else the nearest
    population: float = 0  # on flooded or possibly flooded ground


def _compute_severity_scores(
    result: Result, features: MapFeatures, affected_population: Array | None, search_grid: Grid
) -> Array:
    """Return a score for each pixel of `search_grid`.

    Flood and affected features each have a total weight of 1, and `affected_population` has `POPULATION_WEIGHT`.
    """

    def find_cells(longitudes: Array, latitudes: Array) -> tuple[Array, Array]:
        cols, rows = mercator.project_to_pixels(search_grid, longitudes, latitudes)
        return rows.astype(int).clip(0, search_grid.height - 1), cols.astype(int).clip(0, search_grid.width - 1)

    flooded = is_flood(result.resample_pixel_values(search_grid, search_grid.window), result.threshold)
    scores = flooded / max(flooded.sum(), 1)
    points = [(town.longitude, town.latitude) for town in features.towns if town.access == "cut off"]
    points += [
        (facility.longitude, facility.latitude)
        for facility in features.facilities
        if facility.condition in AFFECTED_CONDITIONS
    ]
    if points:
        np.add.at(scores, find_cells(*np.array(points).T), 1 / len(points))
    if affected_population is not None and len(affected_population):
        cols, rows, people = affected_population.astype(float).T
        np.add.at(scores, find_cells(*result.grid.to_lonlat(cols, rows)), POPULATION_WEIGHT * people / people.sum())
    return np.asarray(scores)


def _select_windows(scores: Array, size_px: int) -> list[PixelWindow]:
    """Return non-overlapping square windows of `size_px` with the highest sums of `scores`, highest first."""

    def compute_window_sums(values: Array) -> Array:
        """Return the sum of `values` in each window, indexed by its top left corner."""
        integral_image = cv2.integral(values)
        return np.asarray(
            integral_image[size_px:, size_px:]
            - integral_image[:-size_px, size_px:]
            - integral_image[size_px:, :-size_px]
            + integral_image[:-size_px, :-size_px]
        )

    window_scores = compute_window_sums(scores)
    # Blurring favours a window that has a feature at its centre over one that has it at its edge.
    centred_scores = compute_window_sums(cv2.blur(scores, (size_px // 2 + 1,) * 2)) * (
        window_scores > MIN_SCORE_FRACTION * window_scores.max()
    )
    windows: list[PixelWindow] = []
    while len(windows) < MAX_INSETS and centred_scores.max() > 0:
        top, left = map(int, np.unravel_index(centred_scores.argmax(), centred_scores.shape))
        windows.append(PixelWindow(top, left, top + size_px, left + size_px))
        centred_scores[max(top - size_px + 1, 0) : top + size_px, max(left - size_px + 1, 0) : left + size_px] = 0
    return sorted(windows, key=lambda window: -window_scores[window.top, window.left])


def _find_inset_town(result: Result, features: MapFeatures, inset_grid: Grid) -> str | None:
    towns = [town for town in features.towns if town.name]
    if towns:
        cols, rows = mercator.project_to_pixels(
            inset_grid, *np.array([(town.longitude, town.latitude) for town in towns]).T
        )
        relative_distances = np.maximum(abs(cols / inset_grid.width - 0.5), abs(rows / inset_grid.height - 0.5)).clip(
            0.5
        )
        if relative_distances.min() <= 1:
            return towns[relative_distances.argmin()].name
    nearby_towns = (
        [] if result.is_simulated else gazetteer.find_towns_near(*_compute_centre(inset_grid), TOWN_SEARCH_RADIUS_KM, 1)
    )
    return nearby_towns[0][0].name if nearby_towns else None


def _compute_centre(inset_grid: Grid) -> tuple[float, float]:
    longitude, latitude = mercator.to_lonlat(*inset_grid.to_world(inset_grid.width / 2, inset_grid.height / 2))
    return float(longitude), float(latitude)


def _sum_population(result: Result, affected_population: Array | None, inset_grid: Grid) -> float:
    if affected_population is None or not len(affected_population):
        return 0
    cols, rows, people = affected_population.astype(float).T
    inset_pixels = mercator.project_to_pixels(inset_grid, *result.grid.to_lonlat(cols, rows))
    return float(people[inset_grid.window.contains(*inset_pixels)].sum())


def select_insets(result: Result, features: MapFeatures, affected_population: Array | None = None) -> list[MapInset]:
    """Return the insets of `result`: none if it has no georeference or no flood, or is too small to magnify."""
    grid = result.grid
    size_px = min(np.clip(math.sqrt(grid.window.size) / 3.5, *INSET_SIZE_RANGE_PX), *grid.window.shape)
    if not (grid.crs and result.flood_area_km2) or 2 * size_px > max(grid.window.shape):
        return []
    search_grid = mercator.fit_view_to_grid(grid, SEARCH_GRID_SIZE_PX, SEARCH_GRID_SIZE_PX)
    scale = grid.pixel_m / search_grid.pixel_m
    insets = []
    windows = _select_windows(
        _compute_severity_scores(result, features, affected_population, search_grid),
        int(np.clip(size_px * scale, 1, min(search_grid.window.shape))),
    )
    for letter, window in zip(string.ascii_uppercase, windows, strict=False):
        inset_grid = search_grid.crop(window).downsample(window.shape[0] / round(size_px))
        flooded = is_flood(result.resample_pixel_values(inset_grid, inset_grid.window), result.threshold)
        flooded_km2 = float(flooded.sum(1) @ inset_grid.compute_row_areas_m2(inset_grid.window)) / 1e6
        insets.append(
            MapInset(
                letter,
                inset_grid,
                flooded_km2,
                *_compute_centre(inset_grid),
                _find_inset_town(result, features, inset_grid),
                _sum_population(result, affected_population, inset_grid),
            )
        )
    return insets
