"""Optical images under the map."""

import numpy as np
import pytest
from PIL import Image

import floodcore
from floodcore.layers.optical import open_optical_image
from tests.support.layers import GRID
from tests.support.scenes import UTM, translate_georeference, write_image


def build_bands(values, dtype):
    return np.full((100, 100, len(values)), values, dtype).transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("values", "dtype", "names", "expected"),
    [
        ((150, 100, 0), "uint8", None, [150, 100, 0, 255]),
        ((80,), "uint8", None, [80, 80, 80, 255]),
        ((1000, 2000, 3000, 9000), "uint16", ("B02", "B03", "B04", "B08"), [255, 127, 0, 255]),
    ],
)
def test_render_selects_rgb_bands(tmp_path, values, dtype, names, expected):
    path = write_image(tmp_path / "image.tif", build_bands(values, dtype), names)
    image = open_optical_image(path, GRID).render(GRID)
    assert [image[50, 50].tolist(), image[50, 150].tolist()] == [expected, [0, 0, 0, 0]]


def test_open_optical_image_rejects_image_off_map(tmp_path):
    georeference = translate_georeference(UTM, 5000, 5000)
    path = write_image(tmp_path / "image.tif", build_bands((1, 2, 3), "uint8"), georeference=georeference)
    with pytest.raises(floodcore.InputError, match="no raster in it lies on the map"):
        open_optical_image(path, GRID)


def test_open_optical_image_requires_georeference(tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "image.png")
    with pytest.raises(floodcore.InputError, match="has no georeference"):
        open_optical_image(tmp_path / "image.png", GRID)
