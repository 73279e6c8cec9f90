"""The possibly flooded rule, on simulated towns of 100 m cells."""

import numpy as np
import pytest

from floodcore.analysis.terrain.plausibility import compute_enclosure, find_plausible_cells

CELL_M = 100
ROWS, COLS = np.mgrid[:121, :121]
RADIUS_M = np.hypot(ROWS - 60, COLS - 60) * CELL_M
NO_CELLS = np.zeros(ROWS.shape, bool)


def find_cells(is_flooded, is_dry=NO_CELLS):
    return find_plausible_cells(is_flooded.astype("float32"), is_dry.astype("float32"), CELL_M)


@pytest.mark.parametrize(("distance_m", "expected"), [(500, True), (2000, True), (2700, False), (6000, False)])
def test_find_plausible_cells_straight_shore(distance_m, expected):
    assert find_cells(COLS <= 20)[60, 20 + distance_m // CELL_M] == expected


def test_find_plausible_cells_enclosed_town_beyond_shore_distance():
    assert find_cells(RADIUS_M >= 3000).all()


def test_find_plausible_cells_stops_at_dry_ground():
    assert not find_cells(COLS <= 20, (COLS > 20) & (COLS <= 27))[:, 28:].any()


def test_find_plausible_cells_crosses_narrow_dry_strip():
    assert find_cells(COLS <= 20, (COLS > 20) & (COLS <= 22))[60, 35]


@pytest.mark.parametrize(("radius_m", "max_distance_m"), [(0, -1), (150, 300), (400, 1500)])
def test_find_plausible_cells_distance_grows_with_patch_area(radius_m, max_distance_m):
    distances_m = RADIUS_M[find_cells(radius_m >= RADIUS_M)]
    assert min(radius_m, max_distance_m) <= distances_m.max(initial=-1) <= max_distance_m


def test_compute_enclosure_is_rotation_invariant():
    is_flooded = (COLS < 20) & (ROWS < 70)
    rotated = compute_enclosure(np.rot90(is_flooded), NO_CELLS, CELL_M)
    assert np.allclose(rotated, np.rot90(compute_enclosure(is_flooded, NO_CELLS, CELL_M)), atol=1e-5)
