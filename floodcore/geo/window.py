"""Rectangular pixel windows, and parallel iteration over them."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

DEFAULT_WINDOW_SIZE_PX = 1024


class PixelWindow(NamedTuple):
    """A rectangle of pixels. `bottom` and `right` are exclusive. `&` is the intersection, `|` the bounding window."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    def get_decimated_shape(self, step: int) -> tuple[int, int]:
        """Return the shape of an array that holds every `step`-th row and column."""
        return -(-self.shape[0] // step), -(-self.shape[1] // step)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rasterio_window(self) -> Window:
        return Window(self.left, self.top, self.shape[1], self.shape[0])

    def __and__(self, other: PixelWindow) -> PixelWindow:
        return PixelWindow(*map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True))

    def __or__(self, other: PixelWindow) -> PixelWindow:
        return PixelWindow(*map(min, self[:2], other[:2], strict=True), *map(max, self[2:], other[2:], strict=True))

    def contains(self, cols: Array, rows: Array) -> Array:
        return (cols >= self.left) & (cols < self.right) & (rows >= self.top) & (rows < self.bottom)

    def pad(self, padding: int) -> PixelWindow:
        return PixelWindow(self.top - padding, self.left - padding, self.bottom + padding, self.right + padding)

    def align(self, step: int) -> PixelWindow:
        """Return the smallest enclosing window whose edges are multiples of `step`."""
        return PixelWindow(*(edge // step * step for edge in self[:2]), *(-(-edge // step) * step for edge in self[2:]))

    def translate(self, row_offset: int, column_offset: int) -> PixelWindow:
        return PixelWindow(
            self.top + row_offset, self.left + column_offset, self.bottom + row_offset, self.right + column_offset
        )

    def get_slices_in(self, outer_window: PixelWindow) -> tuple[Any, slice, slice]:
        """Return the NumPy index of this window in an array that covers `outer_window`."""
        top, left, bottom, right = self.translate(-outer_window.top, -outer_window.left)
        return ..., slice(top, bottom), slice(left, right)

    def iter_tiles(self, height: int = DEFAULT_WINDOW_SIZE_PX, width: int = 0) -> Iterator[PixelWindow]:
        width = width or height
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield PixelWindow(top, left, top + height, left + width) & self

    def sample_windows(self, size: int, count: int) -> list[PixelWindow]:
        """Return up to `count` x `count` windows of `size` pixels, spaced evenly from corner to corner."""
        tops, lefts = (
            np.linspace(start, max(stop - size, start), min(count, -((start - stop) // size))).astype(int).tolist()
            for start, stop in ((self.top, self.bottom), (self.left, self.right))
        )
        return [PixelWindow(top, left, top + size, left + size) & self for top in tops for left in lefts]

    @staticmethod
    def from_points(cols: Array, rows: Array) -> PixelWindow:
        """Return the bounding window of the points `cols`, `rows`, ignoring those that are not finite."""
        is_finite = np.isfinite(cols) & np.isfinite(rows)
        if not is_finite.any():
            return PixelWindow(0, 0, 0, 0)
        cols, rows = np.round(cols[is_finite], 2), np.round(rows[is_finite], 2)
        return PixelWindow(math.floor(rows.min()), math.floor(cols.min()), math.ceil(rows.max()), math.ceil(cols.max()))


def downsample_window(window: PixelWindow, step: int) -> PixelWindow:
    """Return `window` on a grid that is `step` times coarser, with its edges rounded up."""
    return PixelWindow(*(-(-edge // step) for edge in window))


def map_windows[Value](
    function: Callable[[PixelWindow], Value], extent: PixelWindow, size: int = DEFAULT_WINDOW_SIZE_PX
) -> Iterator[tuple[PixelWindow, Value]]:
    """Yield each `size` x `size` tile of `extent` with `function(tile)`, computed in parallel, in row-major order."""
    return map_parallel(lambda window: (window, function(window)), extent.iter_tiles(size))
