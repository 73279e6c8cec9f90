"""Range-Doppler geocoding, radiometric terrain flattening, and the mask of layover and shadow.

Flattening follows Small (2011): beta0 is divided by the illuminated area of each radar cell, projected perpendicular
to the line of sight, per unit of slant-plane area. The terrain is sampled in profiles along the range direction. In a
profile that area is the slant range times the change of look angle, so it is integrated exactly between cell edges.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from floodcore.geo.grid import LONLAT_CRS, Grid, transform_coordinates, wrap_longitude
from floodcore.geo.resampling import Resampler
from floodcore.geo.window import PixelWindow
from floodcore.preprocessing.geometry import RadarGeometry
from floodcore.preprocessing.heights import Dem, HeightMosaic
from floodcore.preprocessing.measurement import SliceReader
from floodcore.preprocessing.orbit import LookVector
from floodcore.types import Array

LATTICE_SPACING_M = 320  # the geometry is solved at this spacing and at three heights, and interpolated within 1 m
MAX_MARGIN_M = 10_000  # the longest layover or shadow that is traced
MIN_MARGIN_M = 300
RELIEF_SPACING_M = 150  # of the heights from which the margin is chosen
MIN_AREA_RATIO = 0.05  # a local incidence angle of 87 degrees: flattening would amplify only noise beyond it
MIN_GAMMA0 = 1e-4  # -40 dB. Noise subtraction makes calm water negative, which must not become nodata
MIN_VALID_WEIGHT = 0.5


def get_utm_crs(lon: float, lat: float) -> str:
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((wrap_longitude(lon) + 180) // 6)}"


class _Lattice:
    """Nodes over `grid` at three heights, from which a smooth function is interpolated to the terrain's surface."""

    def __init__(self, grid: Grid, heights_m: Array, dem: Dem) -> None:
        self._step = max(round(LATTICE_SPACING_M / grid.pixel_m), 1)
        self._shape = grid.window.shape
        cols, rows = ((np.arange(-1, size // self._step + 2) + 0.5) * self._step for size in (grid.width, grid.height))
        self._lon, self._lat = grid.to_lonlat(*np.meshgrid(cols, rows))
        low_m, high_m = float(np.fmin.reduce(heights_m, None)), float(np.fmax.reduce(heights_m, None))
        middle_m, radius_m = (low_m + high_m) / 2, max((high_m - low_m) / 2, 50)
        levels_m = middle_m + radius_m * np.array([-1, 0, 1])[:, None, None]
        self._node_heights_m = levels_m + dem.compute_datum_height_m(self._lon, self._lat)
        self._scaled_heights = (heights_m - middle_m) / radius_m

    def compute_look_vector(self, geometry: RadarGeometry) -> LookVector:
        return geometry.compute_look_vector(self._lon, self._lat, self._node_heights_m)

    def _upsample(self, values: Array) -> Array:
        upsampled = cv2.resize(values.astype("float32"), None, fx=self._step, fy=self._step)
        return np.asarray(upsampled[self._step : self._step + self._shape[0], self._step : self._step + self._shape[1]])

    def interpolate(self, node_values: Array) -> Array:
        """Interpolate `node_values` bilinearly in position and quadratically in height. Nodata heights give NaN."""
        low, middle, high = node_values
        values = self._upsample((low + high) / 2 - middle) * self._scaled_heights
        values += self._upsample((high - low) / 2)
        values *= self._scaled_heights
        values += self._upsample(middle)
        return np.asarray(values)


@dataclass(frozen=True)
class _RangeAxes:
    """A rotation to metres along the range and azimuth directions of `crs`, and the geometry at its origin."""

    crs: str
    transform: Affine
    slant_range_m: float
    look_angle: float
    incidence_angle: float

    @staticmethod
    def from_grid(grid: Grid, geometry: RadarGeometry) -> _RangeAxes:
        lon, lat = grid.to_lonlat(grid.width / 2, grid.height / 2)
        crs, step_m = get_utm_crs(lon, lat), 100
        x, y = transform_coordinates(lon, lat, LONLAT_CRS, crs)
        points = transform_coordinates(x + np.array([0, step_m, 0]), y + np.array([0, 0, step_m]), crs, LONLAT_CRS)
        look = geometry.compute_look_vector(*points, 0)
        time_gradient, range_gradient = ((values[1:] - values[0]) / step_m for values in look[:2])
        azimuth_degrees = math.degrees(math.atan2(time_gradient[1], time_gradient[0]))
        transform = Affine.translation(x, y) @ Affine.rotation(azimuth_degrees - 90)  # Sentinel-1 looks to the right
        return _RangeAxes(
            crs, transform, look.slant_range_m[0], look.look_angle[0], math.asin(math.hypot(*range_gradient))
        )

    def create_grid(self, grid: Grid, spacing_m: float, margin_m: float) -> Grid:
        """Return a grid whose rows are range profiles that cover `grid`, and `margin_m` more at both ends."""
        origin_grid = Grid(self.crs, self.transform @ Affine.scale(spacing_m), 1, 1)
        window, margin_px = origin_grid.compute_window(grid).pad(2), math.ceil(margin_m / spacing_m)
        return origin_grid.crop(window._replace(left=window.left - margin_px, right=window.right + margin_px))


def _compute_margin_m(dem: Dem, axes: _RangeAxes, grid: Grid) -> float | None:
    """Return the distance from which terrain can lay over or shadow `grid`, or None if `dem` has no data on it."""
    coarse_grid = axes.create_grid(grid, RELIEF_SPACING_M, MAX_MARGIN_M)
    if not (mosaic := dem.read_mosaic(coarse_grid)):
        return None
    heights_m = mosaic.resample(coarse_grid)
    highest_m, lowest_m = np.fmax.reduce(heights_m, 0), np.fmin.reduce(heights_m, 0)
    cols = np.arange(coarse_grid.width)
    distances_m = np.maximum(MAX_MARGIN_M - np.minimum(cols, cols[::-1]) * RELIEF_SPACING_M, 0)
    is_inside = distances_m == 0
    relief_m = np.fmax(highest_m - np.fmin.reduce(lowest_m[is_inside]), np.fmax.reduce(highest_m[is_inside]) - lowest_m)
    tangent = math.tan(axes.incidence_angle)
    is_in_reach = relief_m * max(tangent, 1 / tangent) + MIN_MARGIN_M > distances_m
    return float(distances_m[is_in_reach].max(initial=0)) + MIN_MARGIN_M


def find_layover_and_shadow(slant_range_m: Array, look_angle: Array) -> Array:
    """Return the mask of samples in layover or shadow. Each row is a terrain profile from near to far range."""
    is_masked = look_angle < np.fmax.accumulate(look_angle, 1)
    is_masked |= slant_range_m < np.fmax.accumulate(slant_range_m, 1)
    is_masked |= slant_range_m > np.fmin.accumulate(slant_range_m[:, ::-1], 1)[:, ::-1]
    return np.asarray(is_masked)


def _compute_area_ratio(
    grid: Grid, lattice: _Lattice, profile_grid: Grid, mosaic: HeightMosaic, dem: Dem, geometry: RadarGeometry
) -> Array:
    """Return beta0 / gamma0 at each pixel of `grid`, with NaN in layover and shadow."""
    profile_heights_m = mosaic.resample(profile_grid)
    if np.isnan(profile_heights_m).all():
        return np.full(grid.window.shape, np.nan, "float32")
    axes = _RangeAxes.from_grid(grid, geometry)
    profile_lattice = _Lattice(profile_grid, profile_heights_m, dem)
    look = profile_lattice.compute_look_vector(geometry)
    # Both are relative to the centre of `grid`, for the precision of float32.
    ranges_m = profile_lattice.interpolate(look.slant_range_m - axes.slant_range_m)
    angles = profile_lattice.interpolate(look.look_angle - axes.look_angle)
    is_masked = find_layover_and_shadow(ranges_m, angles)
    angles[is_masked] = np.nan

    cell_m = geometry.spacing_m * math.sin(axes.incidence_angle)
    near_m, far_m = float(np.fmin.reduce(ranges_m, None)), float(np.fmax.reduce(ranges_m, None))
    edges_m = np.arange(near_m, far_m + 2 * cell_m, cell_m)
    np.fmax.accumulate(np.fmax(ranges_m, near_m), 1, out=ranges_m)  # `np.interp` needs ascending values without NaN
    edge_angles = np.empty((profile_grid.height, len(edges_m)), "float32")
    for row, (row_ranges_m, row_angles) in enumerate(zip(ranges_m, angles, strict=True)):
        edge_angles[row] = np.interp(edges_m, row_ranges_m, row_angles, np.nan, np.nan)
    cell_ratios = np.diff(edge_angles) * ((edges_m[1:] + axes.slant_range_m) / cell_m).astype("float32")

    pixel_ranges_m = lattice.compute_look_vector(geometry).slant_range_m - axes.slant_range_m
    cells = lattice.interpolate((pixel_ranges_m - near_m) / cell_m - 0.5)
    to_profiles = Resampler.from_grids(profile_grid, grid, grid.window)
    ratios = Resampler(_replace_nan(cells), to_profiles.rows).resample_bilinear(cell_ratios, np.nan)
    ratios[to_profiles.resample_nearest(is_masked.view("uint8"), 1).view(bool) | (ratios < MIN_AREA_RATIO)] = np.nan
    return ratios


def _replace_nan(coordinates: Array) -> Array:
    """Replace NaN in the image `coordinates`, in place, with a position outside any image."""
    return np.asarray(np.fmax(coordinates, -10, out=coordinates))


def _resample_beta0(reader: SliceReader, lattice: _Lattice) -> Array | None:
    """Return the beta0 bands of a slice on the lattice's grid, multiplied by a last band of interpolation weights."""
    geometry = reader.grd_slice.geometry
    node_samples, node_lines = geometry.to_image(lattice.compute_look_vector(geometry))
    if not (window := PixelWindow.from_points(node_samples, node_lines).pad(2) & geometry.extent).size:
        return None
    bands, is_valid = reader.read_beta0(window)
    if not is_valid.any():
        return None
    resampler = Resampler(
        _replace_nan(lattice.interpolate(node_samples - window.left)),
        _replace_nan(lattice.interpolate(node_lines - window.top)),
    )
    return np.stack([resampler.resample_bilinear(band) for band in (*bands, is_valid.astype("float32"))])


def correct_terrain(readers: list[SliceReader], dem: Dem, grid: Grid) -> Array | None:
    """Return terrain-flattened gamma0 on `grid` as (band, row, column), or None if nothing on it is observed.

    Pixels that are not observed are NaN. The interpolation weights of adjacent slices sum to 1 across their seam.
    """
    geometry = readers[0].grd_slice.geometry
    axes = _RangeAxes.from_grid(grid, geometry)
    if (margin_m := _compute_margin_m(dem, axes, grid)) is None:
        return None
    profile_grid = axes.create_grid(grid, geometry.spacing_m, margin_m)
    if not (mosaic := dem.read_mosaic(profile_grid)) or np.isnan(heights_m := mosaic.resample(grid)).all():
        return None
    lattice = _Lattice(grid, heights_m, dem)
    if not (parts := [part for reader in readers if (part := _resample_beta0(reader, lattice)) is not None]):
        return None
    total = sum(parts[1:], parts[0])
    gamma0, divisors = total[:-1], total[-1]
    divisors[divisors < MIN_VALID_WEIGHT] = np.nan
    divisors *= _compute_area_ratio(grid, lattice, profile_grid, mosaic, dem, geometry)
    if np.isnan(divisors).all():
        return None
    gamma0 /= divisors
    return np.asarray(np.maximum(gamma0, MIN_GAMMA0, out=gamma0))
