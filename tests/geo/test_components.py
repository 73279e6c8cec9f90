"""Connected components across window borders."""

import numpy as np
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from floodcore.geo.components import ConnectedComponents
from floodcore.geo.grid import Grid
from tests.support.strategies import SEEDS


@given(SEEDS, st.integers(3, 40), st.floats(0, 1))
def test_from_mask_matches_scipy_at_any_window_size(seed, window_size, density):
    grid = Grid(None, Affine.identity(), 53, 37)
    mask = np.random.default_rng(seed).random(grid.window.shape) < density
    components = ConnectedComponents.from_mask(
        grid, lambda window: mask[window.get_slices_in(grid.window)].copy(), window_size
    )
    labels, _ = ndimage.label(mask)
    expected_bounds = [(y.start, x.start, y.stop, x.stop) for y, x in ndimage.find_objects(labels)]
    assert sorted(components.area_m2) == sorted(np.bincount(labels.ravel())[1:])
    assert sorted(map(tuple, components.bounds)) == sorted(expected_bounds)
