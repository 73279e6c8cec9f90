"""The exclusion mask: observed pixels where radar may miss a flood, estimated from the pre-event scene.

It is computed on coarse cells, because built-up land and forest are properties of a neighbourhood, not of a pixel.
"""

import math
from collections.abc import Mapping
from enum import IntEnum, IntFlag

import cv2
import numpy as np

from floodcore.geo.grid import Grid
from floodcore.results.classes import has_probability, is_flood
from floodcore.sar.chip import Chip
from floodcore.sar.units import DISPLAY_RANGE
from floodcore.types import Array, Colour


class ExclusionClass(IntEnum):
    """The classes of the exclusion mask. The first five are terrain types. The others also depend on the flood."""

    OPEN = 0
    BUILT_UP = 1
    FOREST = 2
    LAYOVER_OR_SHADOW = 3
    DARK = 4
    PROBABLY_FLOODED = 5
    FLOOD_AMONG_BUILDINGS = 6
    POSSIBLY_FLOODED = 7


class FloodPlausibility(IntEnum):
    """How plausible a flood is at a pixel, if radar cannot detect one there."""

    REMOTE = 0
    POSSIBLE = 1
    PROBABLE = 2  # below the water surface, and connected to the flood


class BackscatterFlag(IntFlag):
    """The scattering properties of one cell, before neighbourhood filtering."""

    DOUBLE_BOUNCE = 1
    CANOPY = 2
    DARK = 4


EXCLUSION_CLASSES: dict[int, tuple[str, Colour]] = {
    ExclusionClass.BUILT_UP: ("Hidden: built-up", (215, 120, 90, 255)),
    ExclusionClass.FOREST: ("Hidden: forest or dense plants", (110, 150, 80, 255)),
    ExclusionClass.LAYOVER_OR_SHADOW: ("Hidden: layover or shadow", (140, 110, 160, 255)),
    ExclusionClass.DARK: ("Hidden: as dark as water before", (200, 170, 80, 255)),
    ExclusionClass.POSSIBLY_FLOODED: ("Possibly flooded, not seen", (255, 190, 30, 255)),
    ExclusionClass.PROBABLY_FLOODED: ("Probably flooded, not seen", (150, 225, 230, 255)),
    ExclusionClass.FLOOD_AMONG_BUILDINGS: ("Flood among buildings, less sure", (130, 110, 255, 255)),
}
CELL_SIZE_M = 80
DEFAULT_PIXEL_SIZE_M = 10  # for a scene with no georeference
MAX_GRID_SIZE_CELLS = 3200
SAMPLES_PER_CELL = (2, 4)  # rows and columns; enough to average out speckle
# Double bounce between a wall and the ground returns more than a field or a canopy does, even with speckle.
DOUBLE_BOUNCE_DB = {"VV": -2.5, "VH": -8.0}
CORNER_GAIN_DB = 2.5  # a speckle filter smears corners, so a cell's mean may be this much lower
MIN_DOUBLE_BOUNCE_FRACTION = 0.24  # of the neighbouring cells; gardens and streets have no double bounce
# Volume scattering in a canopy raises VH and brings it close to VV.
CANOPY_VH_DB = -15.5
CANOPY_RATIO_DB = 7.5
# Open water is about 3 dB below this, so the change caused by a flood would be undetectable.
DARK_DB = {"VV": -17.0, "VH": -24.0}


def compute_cell_size_px(grid: Grid) -> int:
    """Return the cell size for `grid`. It divides 64, as every window size does, so no cell spans two windows."""
    pixel_m = grid.pixel_m if grid.crs else DEFAULT_PIXEL_SIZE_M
    resolution_exponent = round(math.log2(CELL_SIZE_M / pixel_m))
    memory_exponent = math.ceil(math.log2(max(grid.window.shape) / MAX_GRID_SIZE_CELLS))
    return int(2 ** min(max(resolution_exponent, memory_exponent, 2), 6))


def _compute_cell_means(samples: Array) -> Array:
    size = samples.shape[1] // SAMPLES_PER_CELL[1], samples.shape[0] // SAMPLES_PER_CELL[0]
    return cv2.resize(samples, size, interpolation=cv2.INTER_AREA)


def _compute_flags(samples_db: Mapping[str, Array], valid: Array) -> Array:
    """Return the `BackscatterFlag`s of each cell from `samples_db` of one or both bands. CANOPY requires VH."""
    means_db = {band: _compute_cell_means(samples) for band, samples in samples_db.items()}
    band = "VV" if "VV" in means_db else "VH"
    has_double_bounce = (
        _compute_cell_means((samples_db[band] > DOUBLE_BOUNCE_DB[band]).view("uint8") * np.uint8(255)) > 0
    )
    flags = (has_double_bounce | (means_db[band] > DOUBLE_BOUNCE_DB[band] - CORNER_GAIN_DB)) * np.uint8(
        BackscatterFlag.DOUBLE_BOUNCE
    )
    flags |= np.all([mean < DARK_DB[name] for name, mean in means_db.items()], 0) * np.uint8(BackscatterFlag.DARK)
    if "VH" in means_db:
        with np.errstate(invalid="ignore"):
            is_canopy = (means_db["VH"] > CANOPY_VH_DB) & (means_db[band] - means_db["VH"] < CANOPY_RATIO_DB)
        flags |= is_canopy * np.uint8(BackscatterFlag.CANOPY)
    return np.asarray(flags * (_compute_cell_means(valid.view("uint8") * np.uint8(255)) == 255))


def _subsample_cells(values: Array, step: int) -> Array:
    decimated = values[:: step // SAMPLES_PER_CELL[0], :: step // SAMPLES_PER_CELL[1]]
    bottom_padding, right_padding = -decimated.shape[0] % SAMPLES_PER_CELL[0], -decimated.shape[1] % SAMPLES_PER_CELL[1]
    return (
        np.pad(decimated, ((0, bottom_padding), (0, right_padding)), "edge")
        if bottom_padding or right_padding
        else decimated.copy()
    )


def compute_chip_flags(chip: Chip, step: int) -> Array | None:
    """Return the `BackscatterFlag`s of each `step`-pixel cell of `chip`, or None if it is grayscale."""
    if chip.is_grayscale:
        return None
    samples_db = {band: _subsample_cells(values, step) for band, values in zip(chip.bands, chip.before, strict=True)}
    return _compute_flags(samples_db, _subsample_cells(chip.valid, step))


def compute_preview_flags(grayscale: Array, band: str, shape: tuple[int, int]) -> Array:
    """Return the `BackscatterFlag`s of `shape` cells from the `grayscale` preview of a result of version 0.1.0."""
    decibels = np.interp(np.arange(256), (1, 255), DISPLAY_RANGE[band]).astype("float32")
    rows, cols = (
        np.arange(cells * samples) * size // (cells * samples)
        for cells, samples, size in zip(shape, SAMPLES_PER_CELL, grayscale.shape, strict=True)
    )
    strips = (grayscale[rows[top : top + 256]][:, cols] for top in range(0, len(rows), 256))
    return np.concatenate([_compute_flags({band: decibels[strip]}, strip > 0) for strip in strips])


def _find_frequent_flag(flags: Array, flag: BackscatterFlag, kernel_size: int, min_fraction: float) -> Array:
    """Return where at least `min_fraction` of the surrounding `kernel_size` x `kernel_size` cells have `flag`."""
    has_flag = (flags & flag.value) > 0
    return cv2.blur(has_flag.view("uint8") * np.uint8(255), (kernel_size, kernel_size)) >= round(min_fraction * 255)


def categorize_cells(flags: Array) -> Array:
    """Return the terrain `ExclusionClass` of each cell, from the `flags` of the full map."""
    categories = _find_frequent_flag(flags, BackscatterFlag.CANOPY, 3, 0.5) * np.uint8(ExclusionClass.FOREST)
    categories[_find_frequent_flag(flags, BackscatterFlag.DOUBLE_BOUNCE, 5, MIN_DOUBLE_BOUNCE_FRACTION)] = (
        ExclusionClass.BUILT_UP
    )
    categories[(flags & BackscatterFlag.DARK.value) > 0] = ExclusionClass.DARK
    return np.asarray(categories)


def classify_exclusions(categories: Array, pixel_values: Array, threshold: float, plausibility: Array) -> Array:
    """Return the `ExclusionClass` of each pixel. Terrain `categories` apply only to observed, dry pixels.

    `plausibility` holds the `FloodPlausibility` of each pixel.
    """
    is_flooded = is_flood(pixel_values, threshold)
    classes = categories * (has_probability(pixel_values) & ~is_flooded)
    is_hidden = classes != ExclusionClass.OPEN.value
    classes[is_hidden & (plausibility == FloodPlausibility.POSSIBLE.value)] = ExclusionClass.POSSIBLY_FLOODED
    classes[is_hidden & (plausibility == FloodPlausibility.PROBABLE.value)] = ExclusionClass.PROBABLY_FLOODED
    classes[is_flooded & (categories == ExclusionClass.BUILT_UP.value)] = ExclusionClass.FLOOD_AMONG_BUILDINGS
    return np.asarray(classes)
