"""Conversion of masks to polygons."""

import numpy as np
import pytest

from floodcore.geo.polygonize import polygonize_mask
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow


@pytest.mark.parametrize("empty_fraction", [0, 0.15, 0.5, 1])
def test_polygonize_mask_round_trip(empty_fraction):
    extent = PixelWindow(0, 0, 60, 2100)
    mask = np.random.default_rng(0).random(extent.shape) >= empty_fraction
    outline = polygonize_mask(lambda window: mask[window.get_slices_in(extent)], extent)
    assert outline.is_valid and outline.area == mask.sum()
    assert np.array_equal(PolygonRasterizer([outline]).rasterize(extent), mask)
