"""Resampling of arrays from one grid to another."""

from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.types import Array

SOURCE_PADDING_PX = 2
TIE_BREAK_PX = 0.001  # OpenCV rounds halves to even, which would alternate between the two neighbouring pixels


@dataclass(frozen=True)
class Resampler:
    """The fractional source column and row of each target pixel. Source pixel centres are at integers."""

    cols: Array
    rows: Array

    @staticmethod
    def from_grids(source_grid: Grid, target_grid: Grid, window: PixelWindow) -> Resampler:
        """Return the resampler from an array that covers all of `source_grid` to `window` of `target_grid`."""
        return Resampler(*target_grid.map_pixels_to(window, source_grid))

    def fit_to_shape(self, source_window: PixelWindow, shape: tuple[int, ...], bias_px: float = 0.0) -> Resampler:
        """Return the resampler from an array of `shape` that spans `source_window`, shifted by `bias_px`."""
        return Resampler(
            (self.cols - (source_window.left - 0.5)) * (shape[1] / source_window.shape[1]) - (0.5 - bias_px),
            (self.rows - (source_window.top - 0.5)) * (shape[0] / source_window.shape[0]) - (0.5 - bias_px),
        )

    def fit_to_step(self, source_window: PixelWindow, step: int) -> Resampler:
        """Return the resampler from an array with one pixel per `step` x `step` block of `source_window`."""
        return Resampler(
            (self.cols - source_window.left - (step - 1) / 2) / step,
            (self.rows - source_window.top - (step - 1) / 2) / step,
        )

    def resample_nearest(self, values: Array, fill_value: float | None = None) -> Array:
        """Return the nearest of `values`. Outside them it is `fill_value` or, if that is None, the edge value."""
        border_mode = cv2.BORDER_REPLICATE if fill_value is None else cv2.BORDER_CONSTANT
        return cv2.remap(values, self.cols, self.rows, cv2.INTER_NEAREST, None, border_mode, fill_value or 0)

    def resample_bilinear(self, values: Array, fill_value: float = 0) -> Array:
        """Return the bilinear interpolation of `values`, which are padded with `fill_value`."""
        return cv2.remap(values, self.cols, self.rows, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, fill_value)

    def resample_average(self, values: Array, kernel_size: int) -> Array:
        """Return the mean of `values` in a square of `kernel_size` source pixels, with zero padding."""
        if kernel_size > 1:
            taps = np.convolve(np.ones(kernel_size), [1] if kernel_size % 2 else [0.5, 0.5]) / kernel_size
            values = cv2.sepFilter2D(values, -1, taps, taps, borderType=cv2.BORDER_CONSTANT)
        return self.resample_bilinear(values)


def compute_source_window(
    source_grid: Grid, target_grid: Grid, window: PixelWindow, padding: int = SOURCE_PADDING_PX
) -> tuple[PixelWindow, int]:
    """Return the window of `source_grid` that covers `window` of `target_grid`, and its decimation factor."""
    covering_window = source_grid.compute_window(target_grid.crop(window))
    decimation = max(int((covering_window.size / max(window.size, 1)) ** 0.5), 1)
    return covering_window.pad(padding) & source_grid.window, decimation


def upsample_cells(cells: Array, step: int, window: PixelWindow, interpolation: int = cv2.INTER_NEAREST) -> Array:
    """Return `cells`, each `step` pixels wide, enlarged to the pixels of `window`."""
    padded_window = window.align(step).pad(step)
    rows = np.arange(padded_window.top // step, padded_window.bottom // step).clip(0, cells.shape[0] - 1)
    cols = np.arange(padded_window.left // step, padded_window.right // step).clip(0, cells.shape[1] - 1)
    pixels = cv2.resize(cells[np.ix_(rows, cols)], padded_window.shape[::-1], interpolation=interpolation)
    return pixels[window.get_slices_in(padded_window)]
