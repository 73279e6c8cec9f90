"""Where a mapped flood may continue unseen, from its distance and from how far it encloses a cell.

Water is continuous: it can extend into ground where radar cannot detect it, but not across ground that is seen dry.
The rule is evaluated on coarse cells, whose count is bounded, and does not depend on the user's threshold.
"""

import math

import cv2
import numpy as np

from floodcore.analysis.terrain.water_surface import compute_distance_transform_m
from floodcore.types import Array

MIN_FLOOD_AREA_M2 = 20_000  # a smaller patch is too often a false positive to affect adjacent cells
LARGE_FLOOD_AREA_M2 = 250_000
# By minimum patch area, the distance within which a flood is always plausible: about the width of such a patch.
BUFFER_M_BY_AREA_M2 = {MIN_FLOOD_AREA_M2: 150, LARGE_FLOOD_AREA_M2: 500}
RAY_LENGTH_M = 4000
DRY_COST_FACTOR = 8  # 500 m of ground that is seen dry ends a ray
# This is reached about 2.3 km from a long, straight shore, and 3.6 km from a shore on every side.
MIN_ENCLOSURE = 0.09
# The (row, column) steps of 4 rays. Quarter turns give 16 directions.
RAY_STEPS = ((1, 0), (2, 1), (1, 1), (2, -1))
# A surface model includes roofs and trees, and the water level is underestimated where the shore is hidden.
MAX_HEIGHT_ABOVE_WATER_M = 5


def _cast_rays(is_source: Array, costs_m: Array, row_step: int, column_step: int) -> Array:
    """Return the accumulated `costs_m` from the last source cell, along parallel rays in one direction."""
    height, width = is_source.shape
    step_costs_m = costs_m * np.float32(math.hypot(row_step, column_step))
    distances_m = np.full((height + row_step, width + 2), RAY_LENGTH_M, "float32")
    for row in range(height):
        previous_m = distances_m[row, 1 - column_step : 1 - column_step + width]
        distances_m[row + row_step, 1:-1] = np.where(is_source[row], 0, previous_m + step_costs_m[row])
    return distances_m[row_step:, 1:-1]


def compute_enclosure(is_flooded: Array, is_dry: Array, cell_m: float) -> Array:
    """Return the mean proximity of flood over 16 directions: 1 in the flood, and 0 if no ray reaches it."""
    costs_m = np.where(is_dry, np.float32(DRY_COST_FACTOR * cell_m), np.float32(cell_m))
    total = np.zeros(is_flooded.shape, "float32")
    for quarter_turns in range(4):
        sources, costs = (np.ascontiguousarray(np.rot90(cells, quarter_turns)) for cells in (is_flooded, costs_m))
        proximity = sum(np.maximum(1 - _cast_rays(sources, costs, *step) / RAY_LENGTH_M, 0) for step in RAY_STEPS)
        total += np.rot90(proximity, -quarter_turns)
    return cv2.blur(total / (4 * len(RAY_STEPS)), (3, 3))  # the blur removes the streaks of single rays


def compute_patch_areas_m2(flooded_fractions: Array, cell_m: float) -> Array:
    """Return, for each cell, the flooded area of its connected component, or 0 if it has no flood."""
    labels = cv2.connectedComponents((flooded_fractions > 0).view("uint8"))[1]
    return (np.bincount(labels.ravel(), flooded_fractions.ravel()) * cell_m**2).astype("float32")[labels]


def find_plausible_cells(flooded_fractions: Array, dry_fractions: Array, cell_m: float) -> Array:
    """Return a mask of the cells in which hidden ground is possibly flooded.

    `dry_fractions` counts only open ground that is seen dry: not hidden ground, pre-event water or unobserved pixels.
    """
    patch_areas_m2 = compute_patch_areas_m2(flooded_fractions, cell_m)
    is_plausible = np.zeros(flooded_fractions.shape, bool)
    for min_area_m2, buffer_m in BUFFER_M_BY_AREA_M2.items():
        is_plausible |= compute_distance_transform_m(patch_areas_m2 >= min_area_m2, cell_m) <= buffer_m
    if (is_large := patch_areas_m2 >= LARGE_FLOOD_AREA_M2).any():
        # A strip narrower than 3 cells, such as a park or a mixed shoreline, is weak evidence of dry ground.
        is_dry = cv2.morphologyEx((dry_fractions > 0.5).view("uint8"), cv2.MORPH_OPEN, np.ones((3, 3), "uint8")) > 0
        is_plausible |= compute_enclosure(is_large, is_dry, cell_m) >= MIN_ENCLOSURE
    return is_plausible
