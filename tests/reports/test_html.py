"""The size of the HTML map, and the pixels of its embedded images."""

import base64
import io
import json
import re

import numpy as np
import pytest
from affine import Affine
from PIL import Image
from scipy.spatial import KDTree

import floodcore
from floodcore.geo import mercator
from floodcore.rendering import raster
from floodcore.reports import embedded_images
from floodcore.results.classes import UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import UTM

GEOREFERENCES = {
    "zone edge": {"crs": "EPSG:32633", "transform": Affine(10, 0, 660_000, 0, -10, 6_700_000)},
    "degrees": {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 20, 0, -1e-4, 65)},
    "antimeridian": {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 179.99, 0, -1e-4, -17)},
    "rotated": {"crs": UTM["crs"], "transform": UTM["transform"] @ Affine.rotation(30)},
}


def read_image(page_path, name):
    encoded = re.search(rf'"{name}":"data:image/\w+;base64,([^"]+)"', page_path.read_text("utf-8"))[1]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGBA"))


def find_source_pixels(page_path, grid, mask):
    """Return the (column, row) in `grid` under each pixel of `mask`, which is stretched to the page's bounds."""
    (south, west), (north, east) = json.loads(re.search(r'"bounds":(\[\[.*?]])', page_path.read_text("utf-8"))[1])
    (left, right), (top, bottom) = mercator.from_lonlat(np.array([west, east]), np.array([north, south]))
    rows, cols = np.nonzero(mask)
    x, y = left + (cols + 0.5) / mask.shape[1] * (right - left), top + (rows + 0.5) / mask.shape[0] * (bottom - top)
    return np.stack(grid.to_pixels(*mercator.to_lonlat(x, y), "EPSG:4326"), 1)


@pytest.mark.parametrize("name", GEOREFERENCES)
def test_write_webpage_draws_every_flooded_and_unobserved_pixel(name, result, tmp_path):
    pixel_values = np.zeros((90, 1100 if name == "zone edge" else 200), "uint8")
    pixel_values[::3, ::3], pixel_values[1::3, 1::3] = FLOOD, UNOBSERVED
    speckled = write_synthetic_result(tmp_path / "run", pixel_values, result, GEOREFERENCES[name], brightness=128)
    page_path = floodcore.export(speckled, tmp_path / "map.html")
    for layer, value in (("flood", FLOOD), ("unobserved", UNOBSERVED)):
        positions = find_source_pixels(page_path, speckled.grid, read_image(page_path, layer)[..., 3] == 255)
        expected_centres = np.argwhere(pixel_values == value)[:, ::-1] + 0.5
        distances, indices = KDTree(expected_centres).query(positions, p=np.inf)
        assert distances.max() < 0.51 and len(set(indices)) == len(expected_centres)
    assert "less detail" not in page_path.read_text("utf-8")


def test_write_webpage_of_noisy_4_million_pixels_is_under_5_mb(result, tmp_path):
    rng = np.random.default_rng(0)
    shape = (2000, 2000)
    pixel_values = (100 * rng.random(shape) ** 4).astype("uint8")
    pixel_values[:200] = UNOBSERVED
    noisy = write_synthetic_result(tmp_path / "run", pixel_values, result, brightness=rng.integers(100, 256, shape))
    page_path = floodcore.export(noisy, tmp_path / "map.html")
    assert page_path.stat().st_size < 5e6
    is_flood = read_image(page_path, "flood")[..., 3] == 255
    is_on_map = read_image(page_path, "after")[..., 3] > 127
    assert is_flood.mean() / is_on_map.mean() == pytest.approx(np.mean(pixel_values[200:] >= 50) * 0.9, rel=0.02)


def test_write_webpage_over_pixel_limit_says_it_is_downsampled(result, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded_images, "MAX_OVERLAY_PIXELS", 10_000)
    page_path = floodcore.export(result, tmp_path / "map.html")
    assert read_image(page_path, "flood")[..., 0].size < 10_300 and "less detail" in page_path.read_text("utf-8")


def test_render_overlay_has_no_tile_seams(result, tmp_path, monkeypatch):
    unobserved = write_synthetic_result(tmp_path / "run", np.full((100, 100), UNOBSERVED, "uint8"), result)
    expected = raster.render_overlay([unobserved], ["unobserved"], unobserved.grid)
    monkeypatch.setattr(raster, "DEFAULT_WINDOW_SIZE_PX", 37)
    assert np.array_equal(raster.render_overlay([unobserved], ["unobserved"], unobserved.grid), expected)
