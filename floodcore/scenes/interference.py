"""Detect radio-frequency interference: long bright stripes from terrestrial radars, whose pixels are unobserved.

A stripe in the before scene would read as darkening, and one in the after scene would hide a flood.
"""

import functools
from collections.abc import Iterator

import cv2
import numpy as np

from floodcore.sar.chip import Chip
from floodcore.scenes.artifacts import CELL_SIZE_PX, create_square_kernel, upsample_cells
from floodcore.types import Array

HALO_PX = 3 * CELL_SIZE_PX
BRIGHT_DB = {"VV": -4.0, "VH": -10.5}  # only towns and steep slopes are as bright, and they are so on both dates
MIN_INCREASE_DB = 4.0
LENGTH_CELLS = 61
PADDING_PX = (LENGTH_CELLS + 7) * CELL_SIZE_PX


def _iter_bright_cells(chip: Chip) -> Iterator[Array]:
    """Yield, per band and date of `chip`, the cells that are very bright on that date only, sampling one pixel each."""
    decimated = chip.apply_transform(lambda layer: np.ascontiguousarray(layer[..., ::CELL_SIZE_PX, ::CELL_SIZE_PX]))
    for band, before, after in zip(chip.bands, decimated.before, decimated.after, strict=True):
        # Flooded streets brighten in VV as a stripe does, so post-event VV is never masked.
        for date_db, other_date_db in [(before, after)] if band == "VV" else [(before, after), (after, before)]:
            with np.errstate(invalid="ignore", over="ignore"):
                yield (
                    decimated.valid & (date_db > BRIGHT_DB[band]) & (date_db > other_date_db + MIN_INCREASE_DB)
                ).view("uint8")


def _find_dense_cells(bright_cells: Array) -> Array:
    neighbour_counts = cv2.boxFilter(bright_cells, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(neighbour_counts >= 8).view("uint8")


def find_candidate_cells(chip: Chip) -> Array:
    """Return the cells of `chip` that may be interference. Every stripe lies within two cells of a candidate."""
    return functools.reduce(np.bitwise_or, map(_find_dense_cells, _iter_bright_cells(chip)))


@functools.cache
def _build_line_kernels() -> list[Array]:
    kernels = []
    radius = LENGTH_CELLS // 2
    for angle in np.radians(np.arange(0, 180, 6)):
        x = round(radius * np.cos(angle))
        y = round(radius * np.sin(angle))
        kernel = np.zeros((LENGTH_CELLS, LENGTH_CELLS), "uint8")
        kernels.append(cv2.line(kernel, (radius - x, radius - y), (radius + x, radius + y), 1))
    return kernels


def _count_along_line(cells: Array, kernel: Array) -> Array:
    return cv2.filter2D(cells, -1, kernel.astype("float32"), borderType=cv2.BORDER_CONSTANT)


def detect_stripes(chip: Chip) -> Array:
    """Return the mask of the pixels of `chip` on or beside a straight line that is bright along most of its length."""
    observed = chip.valid[::CELL_SIZE_PX, ::CELL_SIZE_PX].astype("uint8")
    stripe_cells = np.zeros_like(observed)
    for bright_cells in _iter_bright_cells(chip):
        if np.count_nonzero(dense_cells := _find_dense_cells(bright_cells)) < LENGTH_CELLS // 4:
            continue
        line_cells = np.zeros_like(stripe_cells)
        for kernel in _build_line_kernels():
            count = _count_along_line(bright_cells, kernel)
            # Once one full stripe is detected, parallel stripes may be truncated by the edge of the scene.
            if np.any(count >= 0.8 * kernel.sum()):
                min_count = np.maximum(0.8 * _count_along_line(observed, kernel), LENGTH_CELLS // 5)
                line_cells |= cv2.dilate((count >= min_count).view("uint8"), kernel)
        stripe_cells |= cv2.dilate(line_cells, create_square_kernel(7)) & cv2.dilate(
            dense_cells, create_square_kernel(5)
        )
    return upsample_cells(stripe_cells, chip.valid.shape)
