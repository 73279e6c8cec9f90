"""Polygon rasterization, against GDAL."""

import numpy as np
import rasterio.features
import shapely

from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow


def test_polygon_rasterizer_matches_gdal():
    rng = np.random.default_rng(0)
    shapes = shapely.make_valid(shapely.polygons(rng.uniform(-20, 120, (12, 7, 2))), method="structure")
    expected = rasterio.features.rasterize(zip(shapes, range(1, 13), strict=True), (100, 100))
    assert np.array_equal(
        PolygonRasterizer(shapes, np.arange(1, 13)).rasterize(PixelWindow(10, 20, 90, 70)), expected[10:90, 20:70]
    )
