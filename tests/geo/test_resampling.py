"""Resampling between grids."""

import numpy as np
import pytest
from affine import Affine

from floodcore.geo.grid import Grid
from floodcore.geo.resampling import TIE_BREAK_PX, Resampler, compute_source_window
from floodcore.geo.window import PixelWindow

GRID = Grid("EPSG:32638", Affine(10, 0, 4e5, 0, -10, 4e6), 8, 8)
VALUES = np.arange(64, dtype="float32").reshape(8, 8)


@pytest.mark.parametrize(("fill_value", "expected"), [(-1, [-1, 0, 1]), (None, [0, 0, 1])])
def test_resample_nearest_fills_outside_source(fill_value, expected):
    resampler = Resampler.from_grids(GRID, GRID, PixelWindow(0, -1, 1, 2))
    assert resampler.resample_nearest(VALUES, fill_value)[0].tolist() == expected


def test_resample_nearest_breaks_ties_consistently():
    target_grid = GRID.crop(PixelWindow(0, 0, 8, 8)).downsample(2)
    resampler = Resampler.from_grids(GRID, target_grid, target_grid.window)
    resampled = resampler.fit_to_shape(GRID.window, VALUES.shape, TIE_BREAK_PX).resample_nearest(VALUES)
    assert np.array_equal(resampled, VALUES[1::2, 1::2])


def test_resample_average_returns_block_means():
    target_grid = GRID.downsample(3)
    resampler = Resampler.from_grids(GRID, target_grid, PixelWindow(0, 0, 2, 2))
    assert resampler.resample_average(VALUES, 3) == pytest.approx(VALUES[:6, :6].reshape(2, 3, 2, 3).mean((1, 3)))


def test_compute_source_window_decimates_for_coarse_target():
    assert compute_source_window(GRID, GRID.downsample(4), PixelWindow(0, 0, 1, 1)) == (PixelWindow(0, 0, 6, 6), 4)
