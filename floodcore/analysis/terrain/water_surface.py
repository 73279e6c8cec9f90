"""Water surface elevation, estimated from the terrain elevation along the shoreline."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.resampling import upsample_cells
from floodcore.geo.window import PixelWindow
from floodcore.results.classes import DEFAULT_THRESHOLD, has_probability, is_flood
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

# The shoreline is at a probability of 0.5, so the user's threshold changes the extent but not the water level.
SHORE_THRESHOLD = DEFAULT_THRESHOLD
CELL_SIZE_M = 80
MAX_CELLS_PER_AXIS = 1600
SMOOTHING_SIGMA_M = 400  # a river's level is nearly linear over this distance, and shoreline errors average out
COARSE_SCALE_WEIGHT = 0.1  # the weight of each coarser scale of the multiscale blur
EXCLUDED_SHORE_WEIGHT = 0.001  # the flood may continue into the exclusion mask, so such an edge is a fallback
FLAT_SHORE_WEIGHT = 0.002
DEM_ERROR_M = 1.0
REFIT_COUNT = 3
MAX_EXTRAPOLATION_DISTANCE_M = 2000  # from the flood. Beyond it, the water level is unknown

WindowReader = Callable[[PixelWindow], Array]


def compute_cell_step(grid: Grid) -> int:
    """Return the cell size in pixels: a power of two, so that no cell spans two windows."""
    detail_exponent = round(math.log2(CELL_SIZE_M / grid.pixel_m))
    memory_exponent = math.ceil(math.log2(max(grid.window.shape) / MAX_CELLS_PER_AXIS))
    return int(2 ** min(max(detail_exponent, memory_exponent, 0), 8))


def compute_flooded_fractions(flood_mask: Array, step: int) -> Array:
    """Return the mean of `flood_mask` in each cell of `step` x `step` pixels."""
    height, width = flood_mask.shape
    padded_mask = np.pad(flood_mask, ((0, -height % step), (0, -width % step))).astype("float32")
    return cv2.resize(
        padded_mask, (padded_mask.shape[1] // step, padded_mask.shape[0] // step), interpolation=cv2.INTER_AREA
    )


def compute_distance_transform_m(cells: Array, cell_m: float) -> Array:
    """Return the distance from each of `cells` to the nearest true cell."""
    if not cells.any():
        return np.full(cells.shape, np.inf, "float32")
    return cv2.distanceTransform((~cells).view("uint8"), cv2.DIST_L2, cv2.DIST_MASK_5) * np.float32(cell_m)


@dataclass(frozen=True)
class WaterSurface:
    level_m: Array  # for each cell; NaN where it is unknown
    step: int

    def interpolate_level_m(self, window: PixelWindow) -> Array:
        return upsample_cells(self.level_m, self.step, window, cv2.INTER_LINEAR)


def _find_shoreline(wet_mask: Array, dry_mask: Array) -> tuple[Array, Array]:
    """Return the flat indices of the wet and the dry pixel of each adjacent wet-dry pair."""
    width = wet_mask.shape[1]
    horizontal_edges = (wet_mask[:, :-1] & dry_mask[:, 1:]) | (dry_mask[:, :-1] & wet_mask[:, 1:])
    vertical_edges = (wet_mask[:-1] & dry_mask[1:]) | (dry_mask[:-1] & wet_mask[1:])
    left = np.flatnonzero(horizontal_edges)
    left += left // max(width - 1, 1)
    upper = np.flatnonzero(vertical_edges)
    first = np.concatenate([left, upper])
    second = np.concatenate([left + 1, upper + width])
    is_wet = wet_mask.ravel()[first]
    return np.where(is_wet, first, second), np.where(is_wet, second, first)


def _compute_shore_weight(rise_m: Array) -> Array:
    """Return the weight of shoreline samples whose dry pixel is `rise_m` above the wet one.

    Without a rise, the edge may be a missed detection. With a large one, as at a cliff, the level is imprecise.
    """
    normalized_rise = rise_m / DEM_ERROR_M
    return np.asarray((np.maximum(normalized_rise, 0) + FLAT_SHORE_WEIGHT) / (1 + np.abs(normalized_rise) ** 3))


def _measure_shoreline(
    result: Result, read_elevation_m: WindowReader, read_exclusion_mask: WindowReader, step: int, window: PixelWindow
) -> Array | None:
    """Return the flooded fraction, shoreline weight and weighted elevation of each cell, or None without flood."""
    padded_window = window.pad(1) & result.grid.window
    pixel_values = result.read_pixel_values(padded_window)
    wet_mask = is_flood(pixel_values, SHORE_THRESHOLD)
    if not wet_mask.any():
        return None
    # Pre-event water, unobserved pixels and the border are neither wet nor dry, so they form no shoreline.
    wet_indices, dry_indices = _find_shoreline(wet_mask, has_probability(pixel_values) & ~wet_mask)
    elevation_m = read_elevation_m(padded_window).ravel()
    rows = wet_indices // padded_window.shape[1] + padded_window.top - window.top
    cols = wet_indices % padded_window.shape[1] + padded_window.left - window.left
    level_m = (elevation_m[wet_indices] + elevation_m[dry_indices]) / 2
    weight = _compute_shore_weight(elevation_m[dry_indices] - elevation_m[wet_indices])
    weight *= np.where(read_exclusion_mask(padded_window).ravel()[dry_indices], EXCLUDED_SHORE_WEIGHT, 1)
    is_in_window = (
        (rows >= 0) & (rows < window.shape[0]) & (cols >= 0) & (cols < window.shape[1]) & np.isfinite(level_m)
    )
    shape = window.get_decimated_shape(step)
    cells = (rows // step * shape[1] + cols // step)[is_in_window]
    sums = [
        np.bincount(cells, values[is_in_window], math.prod(shape)).reshape(shape)
        for values in (weight, weight * level_m)
    ]
    return np.stack([compute_flooded_fractions(wet_mask[window.get_slices_in(padded_window)], step), *sums])


def _blur_multiscale(values: Array, sigma: float) -> Array:
    """Return a heavy-tailed blur of `values`: a sum of Gaussians at doubling scales, which covers every cell."""
    fine_blur = cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    height, width = values.shape
    if max(height, width) <= 2:
        return fine_blur
    padded = cv2.copyMakeBorder(values, 0, height % 2, 0, width % 2, cv2.BORDER_CONSTANT)
    downsampled = cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    coarse_blur = cv2.resize(_blur_multiscale(downsampled, sigma), padded.shape[::-1])[:height, :width]
    return np.asarray(fine_blur + COARSE_SCALE_WEIGHT * coarse_blur)


def _smooth_weighted(level_m: Array, weight: Array, sigma: float) -> Array:
    return np.asarray(_blur_multiscale(level_m * weight, sigma) / _blur_multiscale(weight, sigma))


def _fit_water_level(shore_m: Array, weight: Array, sigma: float) -> Array:
    """Return a smooth level fitted to `shore_m`, iteratively reweighted to suppress outliers."""
    level_m = _smooth_weighted(shore_m, weight, sigma)
    for _ in range(REFIT_COUNT):
        level_m = _smooth_weighted(shore_m, weight / (1 + np.square((shore_m - level_m) / DEM_ERROR_M)), sigma)
    return level_m


def _estimate_levels(flooded_fractions: Array, weight: Array, weighted_m: Array, cell_m: float) -> Array:
    """Return the water level of each cell, fitted per water body so that a higher pond does not bias a river."""
    sigma = max(SMOOTHING_SIGMA_M / cell_m, 0.5)
    near_water = cv2.dilate((flooded_fractions > 0).view("uint8"), np.ones((3, 3), "uint8"))
    body_count, body_labels, stats, _ = cv2.connectedComponentsWithStats(near_water, connectivity=4)
    with np.errstate(invalid="ignore"):
        shore_m = np.nan_to_num(weighted_m / weight)
        mean_levels_m = np.bincount(body_labels.ravel(), weighted_m.ravel(), body_count) / np.bincount(
            body_labels.ravel(), weight.ravel()
        )
    level_m = mean_levels_m[body_labels].astype("float32")
    is_long = stats[:, 2:4].max(1) > 2 * sigma + 2  # a smaller body is taken to be flat
    for body in np.flatnonzero(is_long & np.isfinite(mean_levels_m)):
        left, top, width, height = stats[body, :4]
        index = np.s_[top : top + height, left : left + width]
        is_in_body = body_labels[index] == body
        level_m[index][is_in_body] = _fit_water_level(shore_m[index], weight[index] * is_in_body, sigma)[is_in_body]
    # Other cells, and bodies without a shoreline, are extrapolated from the surrounding water.
    is_known = np.isfinite(level_m)
    confidence = (
        flooded_fractions
        * is_known
        * np.minimum(np.bincount(body_labels.ravel(), flooded_fractions.ravel()), 1000)[body_labels]
    ).astype("float32")
    if not confidence.any():
        return level_m
    extrapolated_m = _smooth_weighted(np.nan_to_num(level_m), confidence, sigma / 2)
    extrapolated_m[compute_distance_transform_m(is_known, cell_m) > MAX_EXTRAPOLATION_DISTANCE_M] = np.nan
    return np.where(is_known, level_m, extrapolated_m)


def estimate_surface(result: Result, read_elevation_m: WindowReader, read_exclusion_mask: WindowReader) -> WaterSurface:
    grid = result.grid
    step = compute_cell_step(grid)
    sums = np.zeros((3, *grid.window.get_decimated_shape(step)), "float32")
    windows = list(grid.window.iter_tiles())
    measurements = map_parallel(
        lambda window: _measure_shoreline(result, read_elevation_m, read_exclusion_mask, step, window), windows
    )
    for window, cells in zip(windows, measurements, strict=True):
        if cells is not None:
            sums[:, window.top // step :, window.left // step :][:, : cells.shape[1], : cells.shape[2]] = cells
    flooded_fractions, weight, weighted_m = sums
    return WaterSurface(_estimate_levels(flooded_fractions, weight, weighted_m, step * grid.pixel_m), step)
