"""Geodesic pixel areas and transformations between grids."""

import numpy as np
import pyproj
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow


@pytest.mark.parametrize(("crs", "pixel_size"), [("EPSG:4326", 1e-4), ("EPSG:3857", 20)])
@given(st.floats(-80, 80), st.floats(-179, 179))
def test_compute_pixel_area_m2_is_geodesic(crs, pixel_size, latitude, longitude):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
    grid = Grid(crs, Affine(pixel_size, 0, x, 0, -pixel_size, y), 9, 9)
    ring = grid.to_world(np.array([0, 9, 9, 0]), np.array([0, 0, 9, 9]), "EPSG:4326")
    expected_m2 = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*ring)[0])
    assert 81 * grid.compute_pixel_area_m2(4.5, 4.5) == pytest.approx(expected_m2, 1e-3)


@given(st.integers(-90, 300), st.integers(-90, 300))
def test_map_pixels_to_matches_exact_projection(top, left):
    utm_grid = Grid("EPSG:32633", Affine(10, 0, 6e5, 0, -10, 7.8e6), 400, 400)
    lonlat_grid = Grid("EPSG:4326", Affine(3e-4, 0, 17.6, 0, -1e-4, 70.3), 400, 400)
    window = PixelWindow(top, left, top + 70, left + 45)
    rows, cols = np.mgrid[window.top : window.bottom, window.left : window.right] + 0.5
    expected = lonlat_grid.to_pixels(*utm_grid.to_world(cols, rows), utm_grid.crs)
    assert np.abs(np.array(utm_grid.map_pixels_to(window, lonlat_grid)) + 0.5 - expected).max() < 0.01
