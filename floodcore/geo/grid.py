"""Raster grids, coordinate transformations and geodesic pixel sizes."""

import functools
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import pyproj
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning

from floodcore.geo.window import PixelWindow
from floodcore.types import Array
from floodcore.utils import hashing

LONLAT_CRS = "EPSG:4326"
CONTROL_POINT_SPACING_PX = 32  # positions and areas are computed exactly at this spacing, and interpolated between
ELLIPSOID = pyproj.Geod(ellps="WGS84")


def wrap_longitude(longitude: Any) -> Any:
    """Return `longitude` wrapped to the interval [-180, 180)."""
    return (longitude + 180) % 360 - 180


@functools.lru_cache(256)
def parse_crs(crs: str) -> pyproj.CRS:
    return pyproj.CRS(crs)


@functools.lru_cache(64)
def _get_transformer(source: str, target: str) -> pyproj.Transformer | None:
    is_same_crs = parse_crs(source).equals(parse_crs(target), ignore_axis_order=True)
    return None if is_same_crs else pyproj.Transformer.from_crs(source, target, always_xy=True)


def transform_coordinates(x: Any, y: Any, source: str | None, target: str | None) -> tuple[Any, Any]:
    transformer = source and target and source != target and _get_transformer(source, target)
    return transformer.transform(x, y) if transformer else (x, y)


def _apply_affine(transform: Affine, x: Any, y: Any) -> tuple[Any, Any]:
    return transform.a * x + transform.b * y + transform.c, transform.d * x + transform.e * y + transform.f


@hashing.register_key_name("Grid")
@dataclass(frozen=True)
class Grid:
    """The CRS, transform and size of a raster. If `crs` is None, x is the column and y is the row."""

    crs: str | None
    transform: Affine
    width: int
    height: int

    @staticmethod
    def from_dataset(dataset: Any) -> Grid:
        is_georeferenced = dataset.crs and not dataset.transform.is_identity and not dataset.transform.is_degenerate
        if is_georeferenced and (dataset.crs.is_geographic or dataset.crs.is_projected):
            return Grid(dataset.crs.to_wkt(), dataset.transform, dataset.width, dataset.height)
        return Grid(None, Affine.identity(), dataset.width, dataset.height)

    @property
    def window(self) -> PixelWindow:
        return PixelWindow(0, 0, self.height, self.width)

    @property
    def profile(self) -> dict[str, Any]:
        """The size and georeference, as keyword arguments of `rasterio.open`."""
        georeference = {"crs": self.crs, "transform": self.transform} if self.crs else {}
        return {"width": self.width, "height": self.height, **georeference}

    def crop(self, window: PixelWindow) -> Grid:
        return Grid(
            self.crs, self.transform @ Affine.translation(window.left, window.top), window.shape[1], window.shape[0]
        )

    def downsample(self, factor: float) -> Grid:
        width, height = math.ceil(self.width / factor), math.ceil(self.height / factor)
        return replace(self, transform=self.transform @ Affine.scale(factor), width=width, height=height)

    def resize(self, width: int, height: int) -> Grid:
        """Return a grid of `width` x `height` pixels with the same extent."""
        return Grid(self.crs, self.transform @ Affine.scale(self.width / width, self.height / height), width, height)

    def to_world(self, cols: Any, rows: Any, crs: str | None = None) -> tuple[Any, Any]:
        return transform_coordinates(*_apply_affine(self.transform, cols, rows), self.crs, crs)

    def to_pixels(self, x: Any, y: Any, crs: str | None = None) -> tuple[Any, Any]:
        x, y = transform_coordinates(x, y, crs, self.crs)
        if self.crs and parse_crs(self.crs).is_geographic:  # 179 W is also 181 E
            with np.errstate(invalid="ignore"):
                x = x - 360 * np.round((x - self.to_world(self.width / 2, self.height / 2)[0]) / 360)
        return _apply_affine(~self.transform, x, y)

    def contains(self, x: Array, y: Array, crs: str | None) -> Array:
        return self.window.contains(*self.to_pixels(x, y, crs))

    def to_lonlat(self, cols: Any, rows: Any) -> tuple[Any, Any]:
        """Return the longitudes and latitudes of `cols`, `rows`. Longitudes are continuous across the antimeridian."""
        lon, lat = self.to_world(cols, rows, LONLAT_CRS)
        centre_longitude = wrap_longitude(self.to_world(self.width / 2, self.height / 2, LONLAT_CRS)[0])
        return lon - 360 * np.round((lon - centre_longitude) / 360), lat

    def create_mesh(self) -> tuple[Array, Array]:
        """Return the columns and rows of 17 x 17 evenly spaced points that span the grid, borders included."""
        cols, rows = np.meshgrid(np.linspace(0, self.width, 17), np.linspace(0, self.height, 17))
        return cols, rows

    def compute_window(self, other_grid: Grid) -> PixelWindow:
        """Return the window of this grid that covers `other_grid`. It is not clipped to this grid."""
        return PixelWindow.from_points(*self.to_pixels(*other_grid.to_world(*other_grid.create_mesh()), other_grid.crs))

    @property
    def lonlat_bounds(self) -> tuple[float, float, float, float]:
        lon, lat = self.to_lonlat(*self.create_mesh())
        return float(lon.min()), float(lat.min()), float(lon.max()), float(lat.max())

    def compute_pixel_area_m2(self, cols: Any, rows: Any) -> Array:
        """Return the geodesic area of the pixels at `cols`, `rows`, or 1 without a georeference."""
        cols, rows = np.asarray(cols, float), np.asarray(rows, float)
        if not self.crs:
            return np.ones(cols.shape)
        (column_azimuth, column_step_m), (row_azimuth, row_step_m) = self._measure_pixel_steps(cols, rows)
        return np.abs(column_step_m * row_step_m * np.sin(np.radians(column_azimuth - row_azimuth)))

    def compute_row_areas_m2(self, window: PixelWindow) -> Array:
        """Return the pixel area in each row of `window`, measured at its central column."""
        rows = np.arange(window.top, window.bottom)
        knots = np.r_[rows[::CONTROL_POINT_SPACING_PX], window.bottom - 1]
        centre_cols = np.full(len(knots), (window.left + window.right) / 2)
        return np.interp(rows, knots, self.compute_pixel_area_m2(centre_cols, knots))

    def _measure_pixel_steps(self, cols: Any, rows: Any) -> list[tuple[Any, Any]]:
        """Return the geodesic azimuth and length of a one-column step and a one-row step from `cols`, `rows`."""
        start = self.to_world(cols, rows, LONLAT_CRS)
        ends = self.to_world(cols + 1, rows, LONLAT_CRS), self.to_world(cols, rows + 1, LONLAT_CRS)
        return [ELLIPSOID.inv(*start, *end)[::2] for end in ends]

    @property
    def spacing_m(self) -> tuple[float, float]:
        """The geodesic column spacing and row spacing at the centre, or 1 without a georeference."""
        if not self.crs:
            return 1.0, 1.0
        column_step, row_step = self._measure_pixel_steps(self.width / 2, self.height / 2)
        return float(column_step[1]), float(row_step[1])

    @property
    def pixel_m(self) -> float:
        return math.sqrt(math.prod(self.spacing_m))

    def compute_offset_to(self, other_grid: Grid) -> tuple[int, int] | None:
        """Return the row and column offset to the nearest pixels of `other_grid`, or None if it is not constant."""
        cols, rows = self.create_mesh()
        target_pixels = other_grid.to_pixels(*self.to_world(cols, rows), self.crs)
        shifts = target_pixels[1] - rows, target_pixels[0] - cols
        if not all(np.isfinite(shift).all() and np.ptp(shift) < 0.05 for shift in shifts):
            return None
        return math.floor(shifts[0][0, 0] + 0.501), math.floor(shifts[1][0, 0] + 0.501)

    def map_pixels_to(self, window: PixelWindow, other_grid: Grid) -> tuple[Array, Array]:
        """Return the column and row in `other_grid` of each pixel centre of `window`. Centres are at integers."""
        control_window = PixelWindow(
            window.top // CONTROL_POINT_SPACING_PX,
            window.left // CONTROL_POINT_SPACING_PX,
            window.bottom // CONTROL_POINT_SPACING_PX + 1,
            window.right // CONTROL_POINT_SPACING_PX + 1,
        ).pad(1)
        centres = np.meshgrid(
            np.arange(control_window.left, control_window.right) + 0.5,
            np.arange(control_window.top, control_window.bottom) + 0.5,
        )
        control_points = other_grid.to_pixels(
            *self.to_world(centres[0] * CONTROL_POINT_SPACING_PX, centres[1] * CONTROL_POINT_SPACING_PX), self.crs
        )
        index = window.get_slices_in(PixelWindow(*(CONTROL_POINT_SPACING_PX * edge for edge in control_window)))
        cols, rows = (
            cv2.resize(
                np.clip(np.nan_to_num(axis - 0.5, nan=-1e9), -1e9, 1e9).astype("float32"),
                None,
                fx=CONTROL_POINT_SPACING_PX,
                fy=CONTROL_POINT_SPACING_PX,
            )[index]
            for axis in control_points
        )
        return cols, rows


_warnings_lock = threading.RLock()  # `catch_warnings` is not thread-safe


@contextmanager
def allow_missing_georeference() -> Iterator[None]:
    """Suppress rasterio's `NotGeoreferencedWarning` while a dataset is opened."""
    with _warnings_lock, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield
