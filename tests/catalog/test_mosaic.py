"""Mosaics of GeoTIFFs."""

import numpy as np
import pytest
from affine import Affine

from floodcore.catalog import mosaic
from floodcore.geo.grid import Grid
from tests.support.scenes import UTM, write_image


def test_open_mosaic_joins_utm_zones_without_seam(tmp_path):
    values = np.full((300, 300), 0.2, "float32")
    first = write_image(tmp_path / "a.tif", values[:150], nodata=-32768)
    area = Grid(UTM["crs"], UTM["transform"], 300, 300)
    x, y = area.to_world(-50, 100, "EPSG:32637")
    zone = {"crs": "EPSG:32637", "transform": Affine(10, 0, x, 0, -10, y)}
    second_path = write_image(
        tmp_path / "b.tif", np.pad(values[:150] / 2, 20, constant_values=-32768), georeference=zone, nodata=-32768
    )
    with mosaic.open_mosaic([first, second_path], area, mosaic.MosaicMetadata("VV")) as raster_mosaic:
        mosaic_values = raster_mosaic.read(area.window)
    assert np.unique(mosaic_values.round(5)).tolist() == pytest.approx([-32768, 0.1, 0.2])
    assert (mosaic_values[:150] == np.float32(0.2)).all() and (mosaic_values[150:230, :200] > 0).all()
