import json
import resource
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely

import floodcore
from floodcore.geo import polygonize
from floodcore.geo.components import label_components
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.io.vector import reader
from tests.support.scenes import read_first_band

VECTOR_EXTENSIONS = ["gpkg", "geojson", "kml"]


def read_flood_layer(path):
    return reader.read_layers(path)[0]


def copy_with_flood_mask(result, directory, flood_mask):
    """Copy `result` to `directory`, with a probability of 100% in `flood_mask` and 0% elsewhere."""
    shutil.copytree(result.folder, directory)
    with rasterio.open(result.folder / "probability.tif") as source:
        profile = source.profile
    with rasterio.open(directory / "probability.tif", "w", **profile) as target:
        target.write(flood_mask * np.uint8(100), 1)
    return floodcore.open_result(directory)


@pytest.mark.parametrize("extension", VECTOR_EXTENSIONS)
def test_export_polygons_match_flood_at_threshold(result, tmp_path, monkeypatch, extension):
    monkeypatch.setattr(polygonize, "WINDOW_SIZE_PX", 100)
    path = floodcore.export(result.at(0.8), tmp_path / f"flood.{extension}")
    expected_mask = read_first_band(result.folder / "probability.tif") >= 80
    shapes = shapely.from_wkb(pyogrio.raw.read(path, layer=0)[2])
    assert shapely.is_valid(shapes).all()
    assert len(shapes) == cv2.connectedComponents(expected_mask.view("uint8"), connectivity=4)[0] - 1
    rasterizer = PolygonRasterizer(read_flood_layer(path).to_pixels(result.grid))
    assert np.array_equal(rasterizer.rasterize(result.grid.window), expected_mask)


def test_write_geojson_areas_are_geodesic(result, tmp_path, monkeypatch):
    monkeypatch.setattr(polygonize, "WINDOW_SIZE_PX", 100)
    path = floodcore.export(result.at(0.8), tmp_path / "flood.geojson")
    shapes = shapely.from_wkb(pyogrio.raw.read(path, layer=0)[2])
    areas_km2 = [feature["properties"]["area_km2"] for feature in json.loads(path.read_text())["features"]]
    expected = [pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shape)[0] / 1e6 for shape in shapes]
    assert areas_km2 == pytest.approx(expected, 0.005)


@pytest.mark.parametrize("dry_fraction", [0.15, 0.4])
@pytest.mark.parametrize("extension", VECTOR_EXTENSIONS)
def test_export_merges_speckled_flood_across_windows(result, tmp_path, monkeypatch, dry_fraction, extension):
    monkeypatch.setattr(polygonize, "WINDOW_SIZE_PX", 37)
    flood_mask = np.zeros((300, 420), bool)
    flood_mask[:100, :130] = np.random.default_rng(0).random((100, 130)) > dry_fraction
    path = floodcore.export(copy_with_flood_mask(result, tmp_path / "run", flood_mask), tmp_path / f"flood.{extension}")
    layer = read_flood_layer(path)
    assert len(layer.shapes) == label_components(flood_mask).max()
    assert shapely.is_valid(layer.shapes).all()
    assert np.array_equal(PolygonRasterizer(layer.to_pixels(result.grid)).rasterize(result.grid.window) > 0, flood_mask)
    if extension == "geojson":
        assert shapely.equals_exact(layer.shapes, shapely.orient_polygons(layer.shapes)).all()


@pytest.mark.parametrize(
    ("extension", "max_file_bytes"), [("gpkg", 20_000), ("gpkg", 110_000), ("gpkg", 400_000), ("zip", 400_000)]
)
def test_export_fails_cleanly_on_full_disk(result, tmp_path, extension, max_file_bytes):
    speckled_result = copy_with_flood_mask(result, tmp_path / "run", np.random.default_rng(0).random((300, 420)) > 0.6)
    process = subprocess.run(
        [sys.executable, "-m", "floodcore", "export", speckled_result.folder, "--out", tmp_path / f"flood.{extension}"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
    )
    assert process.returncode == 2
    assert "cannot be written" in process.stderr
    assert "Traceback" not in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
