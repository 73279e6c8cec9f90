"""Track which water has been alerted, pixel by pixel, so that only new water raises an alert.

An alerted mask is a raster on the area's grid. A pixel is 0, or the track of the last pass that saw its alerted water.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.io.cog import open_cog_writer
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader, limit_gdal_cache
from floodcore.results import classes
from floodcore.results.histogram import LOW_CONFIDENCE_THRESHOLD, AreaHistogram
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils import filesystem

SHORELINE_TOLERANCE_M = 30  # speckle and viewing geometry move the edge of unchanged water this far
MAX_TRACK = 254  # 255 is nodata
MIN_RECEDED_FRACTION = 0.5  # of the observed alerted water, for one track to release water that another saw


@dataclass(frozen=True)
class MaskComparison:
    """The flood of `result` against the union of the alerted masks at `mask_paths`."""

    result: Result
    mask_paths: Sequence[Path]

    @functools.cached_property
    def grid(self) -> Grid:
        """The grid of the first mask, so that repeated resampling does not shift it."""
        if not self.mask_paths:
            return self.result.grid
        with contextlib.closing(RasterReader(InputFile(self.mask_paths[0]))) as raster:
            return raster.grid

    @property
    def _radius_px(self) -> int:
        return max(round(SHORELINE_TOLERANCE_M / self.grid.pixel_m), 1)

    def _dilate(self, mask: Array) -> Array:
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * self._radius_px + 1,) * 2)
        return np.asarray(cv2.dilate(mask.view("uint8"), kernel) > 0)

    def _map_windows(self, function: Callable[[Array, Array], Array]) -> Iterator[tuple[PixelWindow, Array]]:
        """Yield each window with `function(pixel_values, tracks)`, which is evaluated with a margin."""
        grid = self.grid
        with contextlib.ExitStack() as stack, limit_gdal_cache():
            masks = [stack.enter_context(contextlib.closing(RasterReader(InputFile(path)))) for path in self.mask_paths]
            for window in grid.window.iter_tiles():
                padded_window = window.pad(2 * self._radius_px) & grid.window
                tracks = np.zeros(padded_window.shape, "uint8")
                for mask in masks:
                    np.maximum(tracks, mask.warp(grid, padded_window, 0).astype("uint8"), out=tracks)
                values = function(self.result.resample_pixel_values(grid, padded_window), tracks)
                yield window, np.ascontiguousarray(values[window.get_slices_in(padded_window)])

    def _measure_km2(self, function: Callable[[Array, Array], Array]) -> Array:
        """Return the area of each uint8 value of `function`."""
        grid = self.grid
        histograms = (AreaHistogram.from_pixels(grid, *item) for item in self._map_windows(function))
        return np.asarray(sum(histograms, AreaHistogram()).area_m2 / 1e6)

    def _write_raster(self, path: Path, function: Callable[[Array, Array], Array]) -> None:
        colours = {0: classes.TRANSPARENT}  # with a palette, overviews are not averaged
        with filesystem.atomic_file(path) as new_path, open_cog_writer(new_path, self.grid, colours) as writer:
            for window, values in self._map_windows(function):
                writer.write(values, window)

    def _find_new_water(self, pixel_values: Array, tracks: Array) -> Array:
        """Return the flood that is not alerted, except strips along alerted water that are within the tolerance."""
        is_unalerted = classes.is_flood(pixel_values, self.result.threshold) & (tracks == 0)
        return np.asarray(is_unalerted & self._dilate(is_unalerted & ~self._dilate(tracks > 0)))

    def _find_dry_pixels(self, pixel_values: Array) -> Array:
        is_near_flood = self._dilate(classes.is_flood(pixel_values, self.result.threshold))
        return np.asarray((pixel_values < classes.threshold_to_percent(LOW_CONFIDENCE_THRESHOLD)) & ~is_near_flood)

    def measure_new_water_km2(self) -> float:
        if not (self.mask_paths and self.result.flood_area_km2):
            return self.result.flood_area_km2 or 0.0
        return float(self._measure_km2(lambda *arrays: self._find_new_water(*arrays).view("uint8"))[1])

    def write_known_water(self, path: Path) -> None:
        """Write a 0/1 raster of the flood that is not new."""

        def find_known_water(pixel_values: Array, tracks: Array) -> Array:
            is_flood = classes.is_flood(pixel_values, self.result.threshold)
            return np.asarray(is_flood & ~self._find_new_water(pixel_values, tracks), "uint8")

        self._write_raster(path, find_known_water)

    def write_updated_mask(self, path: Path, track: int, is_alerted: bool) -> bool:
        """Write the alerted mask after this pass on `track`, and return whether it has any water.

        Water is released, so that its return alerts again, when its own track sees it dry or most of it has receded.
        """
        track = min(track, MAX_TRACK)

        def classify_alerted_pixels(pixel_values: Array, tracks: Array) -> Array:
            """Return 2 for alerted water that is dry, 1 for the rest that is observed, and 0 elsewhere."""
            is_observed = (tracks > 0) & classes.is_observed(pixel_values)
            return np.asarray(is_observed.view("uint8") + (is_observed & self._find_dry_pixels(pixel_values)))

        wet_km2, dry_km2 = self._measure_km2(classify_alerted_pixels)[1:3] if self.mask_paths else (0, 0)
        has_receded = dry_km2 > MIN_RECEDED_FRACTION * (wet_km2 + dry_km2)
        has_water = False

        def update_tracks(pixel_values: Array, tracks: Array) -> Array:
            nonlocal has_water
            tracks[self._find_dry_pixels(pixel_values) & ((tracks == track) | has_receded)] = 0
            tracks[classes.is_flood(pixel_values, self.result.threshold) & ((tracks > 0) | is_alerted)] = track
            has_water = has_water or bool(tracks.any())
            return tracks

        self._write_raster(path, update_tracks)
        return has_water
