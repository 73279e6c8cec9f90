import cv2
import numpy as np
import pytest
import rasterio

import floodcore
from floodcore.cli.main import run_command
from tests.support.scenes import read_first_band, read_flood_classes, write_image


def test_export_geotiff_applies_threshold(result, tmp_path):
    assert run_command(["export", str(result.folder), "--threshold", "0.9", "--out", str(tmp_path / "f.tif")]) == 0
    assert np.array_equal(
        read_first_band(tmp_path / "f.tif") == 1, read_first_band(result.folder / "probability.tif") >= 90
    )


def test_export_errors_match_reference(pair, flood, tmp_path):
    reference = np.roll(flood.truth, 20, 1)
    result = floodcore.detect(
        pair["pre"],
        pair["post"],
        tmp_path / "run",
        reference=write_image(tmp_path / "r.tif", reference.astype("uint8")),
    )
    predicted = read_flood_classes(result) == 1
    image = cv2.imread(str(floodcore.export(result, tmp_path / "e.png", "errors")))[..., ::-1]
    errors = read_first_band(floodcore.export(result, tmp_path / "e.tif", "errors"))
    image_pixels_per_map_pixel = (image == (0, 170, 255)).all(2).sum() / (predicted & reference).sum()
    for value, colour, mask in ((2, (255, 255, 0), predicted & ~reference), (3, (255, 0, 255), ~predicted & reference)):
        assert mask.any()
        assert np.array_equal(errors == value, mask)
        assert (image == colour).all(2).sum() == pytest.approx(image_pixels_per_map_pixel * mask.sum(), rel=0.03)


def test_depth_credits_dem(river_result, river_layers, tmp_path):
    with rasterio.open(floodcore.depth(river_result, river_layers.dem, tmp_path / "depth.tif")) as dataset:
        assert "dem.tif" in dataset.tags()["CREDITS"]
