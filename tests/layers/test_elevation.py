"""DEM units."""

import numpy as np
import pytest
import rasterio.features
from affine import Affine

import floodcore
from floodcore.cli.main import run_command
from tests.support.scenes import UTM, read_flood_classes, write_image


def test_correct_dem_in_feet_matches_metres(result, tmp_path):
    def read_corrected_classes(dem, **units):
        return read_flood_classes(floodcore.correct(result, tmp_path / "out", floodcore.Corrections(dem=dem, **units)))

    metres = np.tile(np.where(np.arange(420) < 200, 0.5, 1.5).cumsum(), (300, 1)).astype("float32")
    feet = metres / np.float32(0.3048)
    expected = read_corrected_classes(write_image(tmp_path / "dem.tif", metres))
    assert 0 < np.count_nonzero(expected == 1) < np.count_nonzero(read_flood_classes(result) == 1)
    with rasterio.open(write_image(tmp_path / "unit.tif", feet), "r+") as dataset:
        dataset.units = ("US survey foot",)
    for declared in (
        tmp_path / "unit.tif",
        write_image(tmp_path / "dem_feet.tif", feet),
        write_image(tmp_path / "datum.tif", feet, georeference=UTM | {"crs": "EPSG:32638+6360"}),
    ):
        assert np.array_equal(read_corrected_classes(declared), expected), declared.name
    in_feet = {
        "crs": "+proj=utm +zone=38 +datum=WGS84 +units=ft",
        "transform": Affine.scale(1 / 0.3048) @ UTM["transform"],
    }
    for ambiguous_path in (
        write_image(tmp_path / "plane.tif", feet, georeference=in_feet),
        write_image(tmp_path / "high.tif", feet + 9000),
    ):
        with pytest.raises(floodcore.AmbiguousInputError):
            read_corrected_classes(ambiguous_path)
        assert np.array_equal(read_corrected_classes(ambiguous_path, dem_units="feet"), expected)
    options = ["--dem", str(ambiguous_path), "--dem-units", "feet", "--out", str(tmp_path / "out")]
    assert run_command(["correct", str(result.folder), *options]) == 0
