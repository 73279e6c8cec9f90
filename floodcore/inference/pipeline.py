"""Stream the results of a pair's windows, for the result writer and for evaluation."""

import functools
from collections.abc import Generator, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow, downsample_window
from floodcore.inference.cross_check import CrossChecker
from floodcore.inference.predictors import Predictor, predict_window
from floodcore.io import cluster
from floodcore.layers.reference.reader import ReferenceLabels
from floodcore.results import exclusion
from floodcore.results.classes import OUTSIDE_AOI
from floodcore.results.histogram import AreaHistogram
from floodcore.results.result import compute_preview_decimation
from floodcore.results.window import WindowResult
from floodcore.sar.chip import Chip
from floodcore.sar.units import to_grayscale
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel


@dataclass
class WindowProcessor:
    """Reads one window, runs the predictor on it, and computes its histogram, previews and exclusion flags."""

    pair: ScenePair
    predictor: Predictor
    reference: ReferenceLabels | None = None
    cross_checker: CrossChecker | None = None
    exclusion_bands: tuple[str, ...] = ()  # all bands of the scenes, of which the model may use only one

    @functools.cached_property
    def _aoi_rasterizer(self) -> PolygonRasterizer | None:
        return None if self.pair.area is None else PolygonRasterizer([self.pair.area])

    @functools.cached_property
    def _cell_size_px(self) -> int:
        return exclusion.compute_cell_size_px(self.pair.grid)

    def __call__(self, window: PixelWindow) -> WindowResult:
        counts: dict[str, int] = {}
        chip, pixel_values = predict_window(self.predictor, self.pair, window, counts)
        if self._aoi_rasterizer:
            pixel_values[self._aoi_rasterizer.rasterize(window) == 0] = OUTSIDE_AOI
        labels = self.reference.read(window) if self.reference else None
        histogram = AreaHistogram.from_pixels(self.pair.grid, window, pixel_values, labels)
        cross_check_counts = self.cross_checker(window, pixel_values) if self.cross_checker else None
        backscatter_flags = exclusion.compute_chip_flags(self._read_exclusion_chip(chip, window), self._cell_size_px)
        return WindowResult(
            window,
            pixel_values,
            histogram,
            labels,
            self._render_previews(chip, window),
            counts,
            cross_check_counts,
            backscatter_flags,
        )

    def _read_exclusion_chip(self, chip: Chip, window: PixelWindow) -> Chip:
        """Return `chip` with all `exclusion_bands` of the pre-event scene. VH alone misses most double bounce."""
        if len(self.exclusion_bands) <= len(chip.bands):
            return chip
        before = self.pair.before.read(self.pair.grid, window, self.exclusion_bands)
        return Chip(before.backscatter, before.backscatter, chip.valid & before.observed, self.exclusion_bands)

    def _render_previews(self, chip: Chip, window: PixelWindow) -> Array | None:
        step = compute_preview_decimation(self.pair.grid)
        size = downsample_window(window, step).shape[::-1]
        if 0 in size:
            return None
        decimation = max(step // 2, 1)
        valid = (
            cv2.resize(chip.valid[::decimation, ::decimation].astype("float32"), size, interpolation=cv2.INTER_AREA)
            > 0.99
        )
        dates = (
            cv2.resize(date[0, ::decimation, ::decimation], size, interpolation=cv2.INTER_AREA)
            for date in (chip.before, chip.after)
        )
        return np.stack([to_grayscale(date, valid, chip.bands[0]) for date in dates])

    def stream_windows(self, windows: Iterable[PixelWindow], scheduler: str | None = None) -> Generator[WindowResult]:
        """Yield the results of `windows` in order and in bounded memory, from local threads or a Dask `scheduler`."""
        return cluster.map_on_cluster(scheduler, self, windows) if scheduler else map_parallel(self, windows)
