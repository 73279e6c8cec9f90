"""The streaming COG writer, checked against GDAL's reader."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from floodcore.geo.grid import Grid
from floodcore.io import cog
from tests.support.strategies import SEEDS


@given(SEEDS, st.integers(1, 1300), st.integers(1, 1300), st.sampled_from([64, 192, 1024]), st.booleans())
def test_open_cog_writer_round_trips_through_gdal(tmp_path_factory, seed, height, width, window_size, is_bigtiff):
    values = np.random.default_rng(seed).integers(0, 3, (height, width), "uint8")
    grid = Grid("EPSG:32638", Affine(10, 0, 4e5, 0, -10, 4e6), width, height)
    path = tmp_path_factory.mktemp("cog") / "classes.tif"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cog, "MAX_CLASSIC_TIFF_BYTES", 0 if is_bigtiff else cog.MAX_CLASSIC_TIFF_BYTES)
        with cog.open_cog_writer(path, grid, {1: (9, 8, 7, 255)}, NOTE="kept") as raster:
            for window in grid.window.iter_tiles(window_size):
                raster.write(values[window.get_slices_in(grid.window)], window)
    with rasterio.open(path) as dataset:
        assert np.array_equal(dataset.read(1), values)
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.crs, dataset.transform, dataset.nodata) == (grid.crs, grid.transform, 255)
        assert dataset.colormap(1)[1] == (9, 8, 7, 255)
        assert dataset.tags()["NOTE"] == "kept"
        level_count = len(dataset.overviews(1))
    assert level_count == (max(height, width) > 512) + (max(height, width) > 1024)
    for level in range(level_count):
        with rasterio.open(path, overview_level=level) as overview:
            assert np.array_equal(overview.read(1), values[:: 2 << level, :: 2 << level])
