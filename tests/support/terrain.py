"""A simulated valley with its DEM and land cover."""

import numpy as np

import floodcore
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import write_image

# A valley that runs down the map, across the seam between two windows. Its water is 2 m deep in the middle.
ROWS, COLS = np.mgrid[:200, :1200]
ELEVATION_M = (100 + np.abs(COLS + 0.5 - 1000) * 0.02).astype("float32")
FLOOD_MASK = ELEVATION_M < 102
TREES, CROPS, TOWN = 10, 40, 50


def write_valley(directory, template_result, pixel_values=None, elevation_m=ELEVATION_M, cover=None, **extra_layers):
    result = write_synthetic_result(
        directory / "run", np.uint8(FLOOD_MASK * FLOOD if pixel_values is None else pixel_values), template_result
    )
    cover = np.uint8(np.full(FLOOD_MASK.shape, CROPS) if cover is None else cover)
    dem = write_image(directory / "dem.tif", elevation_m)
    return result, floodcore.Layers(dem=dem, land_cover=write_image(directory / "cover.tif", cover), **extra_layers)
