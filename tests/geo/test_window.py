"""Tiling and sampling of pixel windows."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from floodcore.geo.window import PixelWindow, map_windows
from tests.support.strategies import SIZES


@given(SIZES, SIZES, st.integers(5, 90), st.integers(5, 90))
def test_iter_tiles_covers_each_pixel_once(height, width, tile_height, tile_width):
    extent = PixelWindow(-3, 7, height - 3, width + 7)
    counts = np.zeros((height, width), int)
    for tile in extent.iter_tiles(tile_height, tile_width):
        counts[tile.get_slices_in(extent)] += 1
    assert (counts == 1).all()


@given(SIZES, SIZES, st.integers(1, 64), st.integers(2, 6))
def test_sample_windows_stay_inside_extent(height, width, size, count):
    extent = PixelWindow(0, 0, height, width)
    assert all(window & extent == window and window.size for window in extent.sample_windows(size, count))


@given(SIZES, SIZES, st.integers(1, 64), st.integers(2, 6))
def test_sample_windows_include_last_corner(height, width, size, count):
    assert PixelWindow(0, 0, height, width).sample_windows(size, count)[-1][2:] == (height, width)


def test_map_windows_pairs_tiles_with_values_in_order():
    extent = PixelWindow(0, 0, 50, 70)
    assert list(map_windows(sum, extent, 16)) == [(tile, sum(tile)) for tile in extent.iter_tiles(16)]
