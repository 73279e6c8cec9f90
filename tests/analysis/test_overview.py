"""The terrain overview that maps draw agrees with the full-resolution exports."""

import numpy as np
import pytest

from floodcore.analysis.terrain import depth, exclusion
from floodcore.analysis.terrain.overview import build_overview

THRESHOLDS = [0.2, 0.5, 0.9]


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_build_overview_matches_exclusion_classes(river_result, river_layers, threshold):
    result, grid = river_result.at(threshold), river_result.grid
    overview = build_overview(result, river_layers)
    overview_classes = overview.compute_exclusion_classes(result.read_pixel_values(grid.window), threshold, grid)
    assert np.array_equal(overview_classes, exclusion.compute_exclusion_classes(result, river_layers, grid.window))


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_build_overview_matches_depth(river_result, river_layers, threshold):
    result, grid = river_result.at(threshold), river_result.grid
    depth_m = depth.compute_depth_m(result, river_layers, grid.window)
    is_known = np.isfinite(depth_m)
    assert is_known.any()
    assert np.abs(build_overview(result, river_layers).compute_depth_m(grid) - depth_m)[is_known].max() < 0.06
