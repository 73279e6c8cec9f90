"""Detect pixels whose value is not a measurement (fill, border noise), and zeros that are valid measurements.

Each test reads at most `HALO_PX` pixels around a pixel, or runs on a fixed block, so the result for a pixel does
not depend on the window that is read.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.scenes.autodetect import statistics
from floodcore.types import Array

HALO_PX = 16
CELL_SIZE_PX = 4
BLOCK_SIZE_PX = 1024
MIN_BORDER_SIZE_PX = 15  # a border consists of squares of zeros this large; clipped water contains none
CLIPPED_DB = -30.0  # substituted for water that was clipped to zero power
CLIPPED_WATER_MAX_DB = {"VV": -15.0, "VH": -23.0}
NOISE_FLOOR_DB = {"VV": -20.0, "VH": -26.0}  # close to the noise that is subtracted
BORDER_NOISE_DB = {"VV": -27.0, "VH": -35.0}  # darker than nearly all water
MIN_STRIP_LENGTH_CELLS = 12


def create_square_kernel(size: int) -> Array:
    return np.ones((size, size), "uint8")


def upsample_cells(cells: Array, shape: tuple[int, ...]) -> Array:
    """Return the boolean pixel mask of `shape` for `cells`. Pixels beyond the last full cell take its value."""
    rows, cols = (
        np.minimum(np.arange(size) // CELL_SIZE_PX, count - 1) for size, count in zip(shape, cells.shape, strict=True)
    )
    return np.asarray(cells[rows][:, cols] > 0)


@dataclass
class BlockMaskCache:
    """Cache of an expensive mask, which is computed on demand in fixed blocks and stored bit-packed."""

    padding_px: int  # context that is read around each block
    _packed_blocks: dict[tuple[object, PixelWindow], Array | None] = field(default_factory=dict, repr=False)

    def read(
        self,
        window: PixelWindow,
        candidate_window: PixelWindow,
        full_extent: PixelWindow,
        key: object,
        compute_mask: Callable[[PixelWindow], Array],
    ) -> Array:
        """Return the mask in `window`, which is known to be empty outside `candidate_window`.

        `compute_mask` returns the mask for any window of `full_extent`. Its blocks are cached under `key`.
        """
        mask = np.zeros(window.shape, bool)
        requested_window = candidate_window & window & full_extent
        for block in (
            (requested_window.align(BLOCK_SIZE_PX) & full_extent).iter_tiles(BLOCK_SIZE_PX)
            if requested_window.size
            else ()
        ):
            if (key, block) not in self._packed_blocks:
                padded_window = block.pad(self.padding_px) & full_extent
                block_mask = compute_mask(padded_window)[block.get_slices_in(padded_window)]
                self._packed_blocks[key, block] = np.packbits(block_mask) if block_mask.any() else None
            if (packed := self._packed_blocks[key, block]) is not None:
                overlap = block & window
                mask[overlap.get_slices_in(window)] = np.unpackbits(packed, count=block.size).reshape(block.shape)[
                    overlap.get_slices_in(block)
                ]
        return mask


def compute_cell_bounds(cells: Array, window: PixelWindow) -> PixelWindow:
    """Return the bounding window of the nonzero `cells` of `window`, padded by the two cells that a mask may add."""
    left, top, width, height = (CELL_SIZE_PX * edge for edge in cv2.boundingRect(cells))
    return PixelWindow(top, left, top + height, left + width).translate(window.top, window.left).pad(2 * CELL_SIZE_PX)


def find_constant_gaps(channel: Array, units: str | None) -> Iterator[Array]:
    """Yield a mask for each untagged fill value in `channel`: a constant region at or below -40 dB, without speckle."""
    low = statistics.PLAUSIBLE_RANGE_DB[0] if units == "db" else 0
    max_fill_value = -40 if units == "db" else 1.001e-4
    subsample = channel[:-1:8, :-1:8]
    for value in np.unique(
        subsample[(subsample == channel[1::8, 1::8]) & (subsample <= max_fill_value) & (subsample > low)]
    )[:4]:
        is_equal = channel == value
        eroded = cv2.erode(is_equal.view("uint8"), create_square_kernel(10), borderValue=0)
        yield is_equal & (cv2.dilate(eroded, create_square_kernel(19)) > 0)


def find_scattered_zeros(zero: Array, measured: Array) -> Array:
    """Return the `zero` pixels that belong to no border or large hole. The outside of the raster counts as border."""
    nodata_mask = cv2.copyMakeBorder((~measured).view("uint8"), *[MIN_BORDER_SIZE_PX] * 4, cv2.BORDER_CONSTANT, value=1)
    border_mask = cv2.morphologyEx(nodata_mask, cv2.MORPH_OPEN, create_square_kernel(MIN_BORDER_SIZE_PX))[
        MIN_BORDER_SIZE_PX:-MIN_BORDER_SIZE_PX, MIN_BORDER_SIZE_PX:-MIN_BORDER_SIZE_PX
    ]
    return np.asarray(zero & (cv2.dilate(border_mask, create_square_kernel(3)) == 0))


def find_noise_floor_regions(backscatter_db: Array, measured: Array, band: str) -> Array:
    """Return where many pixels are near the noise floor, as in calm water that noise subtraction partly sets to 0."""
    is_near_noise_floor = measured & (backscatter_db < NOISE_FLOOR_DB[band])
    counts = [
        cv2.boxFilter(mask.view("uint8"), -1, (MIN_BORDER_SIZE_PX, MIN_BORDER_SIZE_PX), normalize=False)
        for mask in (is_near_noise_floor, measured)
    ]
    return np.asarray(counts[0] > counts[1] // 7)


def _find_majority_cells(mask: Array, min_sixteenths: int) -> Array:
    rows, cols = (size // CELL_SIZE_PX * CELL_SIZE_PX for size in mask.shape)
    cell_counts = mask[:rows, :cols].view("uint8") * np.uint8(16)
    for _ in range(2):  # halving twice is several times quicker than quartering
        cell_counts = cv2.resize(
            cell_counts, (cell_counts.shape[1] // 2, cell_counts.shape[0] // 2), interpolation=cv2.INTER_AREA
        )
    return np.asarray(cell_counts >= min_sixteenths)


def _keep_collinear_cells(cells: Array) -> Array:
    """Return the `cells` that belong to a horizontal or vertical run of three."""
    kernels = (np.ones(shape, "uint8") for shape in ((1, 3), (3, 1)))
    horizontal, vertical = (cv2.erode(cells.view("uint8"), kernel, borderValue=0) for kernel in kernels)
    return np.asarray(cv2.dilate(horizontal | vertical, create_square_kernel(3)) & cells.view("uint8"))


def _find_constant_cells(backscatter_db: Array, allowed_constants_db: Array) -> Array:
    """Return the cells in a constant-valued run of three. Upsampled pixels form shorter runs."""
    rows, cols = (size // CELL_SIZE_PX * CELL_SIZE_PX for size in backscatter_db.shape)
    corner_values = backscatter_db[:rows:CELL_SIZE_PX, :cols:CELL_SIZE_PX]
    is_constant = (
        corner_values == backscatter_db[CELL_SIZE_PX - 1 : rows : CELL_SIZE_PX, CELL_SIZE_PX - 1 : cols : CELL_SIZE_PX]
    )
    if not is_constant.any():
        return np.asarray(is_constant)
    runs = np.zeros_like(is_constant)
    for values, is_uniform, run in ((corner_values, is_constant, runs), (corner_values.T, is_constant.T, runs.T)):
        is_run_centre = (
            is_uniform[1:-1]
            & is_uniform[:-2]
            & is_uniform[2:]
            & (values[1:-1] == values[:-2])
            & (values[1:-1] == values[2:])
        )
        for start in range(3):
            run[start : start + len(is_run_centre)] |= is_run_centre
    for value in allowed_constants_db:
        runs &= ~(np.abs(corner_values - value) < 0.01)
    return np.asarray(runs)


def find_candidate_cells(
    backscatter_db: Array, observed: Array, band: str, allowed_constants_db: Array | None
) -> Array:
    """Return the cells too dark or too uniform to be terrain. If `allowed_constants_db` is None, only the dark ones."""
    if min(observed.shape) < CELL_SIZE_PX:
        return np.zeros((1, 1), "uint8")
    is_dark = backscatter_db < BORDER_NOISE_DB[band]
    is_fully_observed = observed.all()
    cells = _find_majority_cells(is_dark if is_fully_observed else is_dark | ~observed, 11)
    if allowed_constants_db is not None:
        cells |= _find_constant_cells(backscatter_db, allowed_constants_db)
    if not is_fully_observed:
        cells &= _find_majority_cells(observed, 9)
    return _keep_collinear_cells(cells) if cells.any() else cells.view("uint8")


def _find_left_edge_strip(candidates: Array, outside: Array) -> Array:
    """Return the `candidates` connected to the left data edge, if they form a long strip with a straight inner edge."""
    columns = np.arange(candidates.shape[1])
    last_clear = np.maximum.accumulate(np.where(candidates, 0, columns), axis=1)
    after_edge = outside.copy()
    after_edge[:, 1:] |= outside[:, :-1]  # the cell on the edge is a mixture
    edge_connected = candidates & np.take_along_axis(after_edge, last_clear, axis=1)
    widths = edge_connected.sum(1)
    (rows,) = np.nonzero((widths > 0) & (~candidates & ~outside).any(1))
    edge_rows = np.count_nonzero((outside[:, :-1] & ~outside[:, 1:]).any(1))
    min_rows = max(MIN_STRIP_LENGTH_CELLS, 0.55 * edge_rows)
    if len(rows) < min_rows:
        return np.zeros_like(candidates)
    tolerance = max(1.5, 0.12 * float(np.median(widths[rows])))
    fitted = (np.polyval(np.polyfit(rows, widths[rows], 1), rows), np.median(widths[rows]))
    inlier_count = max(np.count_nonzero(np.abs(widths[rows] - line) <= tolerance) for line in fitted)
    if inlier_count < max(min_rows, 0.6 * len(rows)):
        return np.zeros_like(candidates)
    # Dark water that touches the strip is not part of it, and nor is a strip along the next side.
    return np.asarray(edge_connected & (np.cumsum(edge_connected, axis=1) <= 1.5 * np.percentile(widths[rows], 75) + 2))


def find_edge_strips(backscatter_db: Array, observed: Array, band: str, candidates: Array) -> Array:
    """Return the mask of noisy or constant strips along swath edges. `candidates` is from `find_candidate_cells`."""
    if not candidates.any():
        return np.zeros_like(observed)
    outside = np.pad(~_find_majority_cells(observed, 9), 1, constant_values=True)
    closed = np.pad(cv2.morphologyEx(candidates, cv2.MORPH_CLOSE, create_square_kernel(3)) > 0, 1) & ~outside
    strips = np.zeros_like(outside)
    for rotations in range(4):
        strips |= np.rot90(_find_left_edge_strip(np.rot90(closed, rotations), np.rot90(outside, rotations)), -rotations)
    cells = np.ascontiguousarray(strips[1:-1, 1:-1], "uint8")
    if not cells.any():
        return np.zeros_like(observed)
    # Refine the borders of the strip at pixel resolution.
    is_similar = backscatter_db < BORDER_NOISE_DB[band] + 3
    for values, similar_view in ((backscatter_db, is_similar), (backscatter_db.T, is_similar.T)):
        is_repeated = values[1:] == values[:-1]
        similar_view[1:] |= is_repeated
        similar_view[:-1] |= is_repeated
    strip_borders = upsample_cells(cv2.dilate(cells, create_square_kernel(3)), observed.shape) & is_similar
    return np.asarray(upsample_cells(cells, observed.shape) | strip_borders)
