"""Pairs of any size, orientation and CRS, from their files to the map."""

import json
import os

import cv2
import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine

import floodcore
from floodcore.geo import mercator
from floodcore.rendering import raster
from floodcore.rendering.preview import build_preview
from floodcore.sar.units import DUAL_POLARISATIONS, to_power
from tests.support.scenes import UTM, compute_mask_iou, read_flood_classes, write_image, write_pair


@pytest.fixture(
    scope="module",
    params=[
        ("EPSG:4326", Affine(3.4e-4, 0, 25, 0, -9e-5, 75)),
        ("EPSG:4326", Affine(9e-5, 0, 179.98, 0, -9e-5, -17)),
        ("EPSG:32760", Affine(10, 0, 817_500, 0, -10, 8_118_000)),
        ("EPSG:3413", Affine(10, 0, 1e6, 0, -10, -1e6)),
    ],
    ids=["75 north", "antimeridian in degrees", "antimeridian in UTM", "polar"],
)
def projected_result(request, flood, tmp_path_factory):
    """A result in an extreme location, its affine transform, and the function from its CRS to degrees."""
    crs, transform = request.param
    directory = tmp_path_factory.mktemp("projected")
    result = floodcore.detect(
        **write_pair(directory, flood, {"crs": crs, "transform": transform}), out=directory / "run"
    )
    return result, transform, pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform


def test_export_renders_south_up_scene_north_up(flood, pair, tmp_path):
    south_up = UTM | {"transform": UTM["transform"] @ Affine(1, 0, 0, 0, -1, 300)}
    flipped = [
        write_image(tmp_path / f"{n}.tif", date[:, ::-1], georeference=south_up) for n, date in enumerate(flood[:2])
    ]
    results = [floodcore.detect(*paths, model="otsu") for paths in (flipped, (pair["pre"], pair["post"]))]
    paths = [floodcore.export(item, item.folder.with_suffix(".png"), "probability") for item in results]
    first, second = (cv2.imread(str(path)) for path in paths)
    assert np.mean(np.abs(first.astype(int) - second) > 8) < 0.01


def test_detect_fails_if_file_changes_during_run(flood, pair, tmp_path):
    post = write_image(tmp_path / "b.tif", flood.after)

    def overwrite_post(fraction_done, stage):
        if not fraction_done:
            write_image(post, flood.before)
            os.utime(post, ns=(0, post.stat().st_mtime_ns + 10**9))

    with pytest.raises(floodcore.InputError) as raised:
        floodcore.detect(pair["pre"], post, tmp_path / "run", "unspider", progress=overwrite_post)
    assert raised.value.code == "file_changed" and not (tmp_path / "run").exists()


def test_detect_separates_permanent_water_from_flood(flood, result):
    assert np.mean(read_flood_classes(result)[flood.lake] == 2) > 0.9
    assert compute_mask_iou(read_flood_classes(result) == 1, flood.truth) > 0.9


@pytest.mark.parametrize("shape", [(1, 90), (7, 9), (33, 420), (300, 65)])
@pytest.mark.parametrize("model", ["cct-u-vit-wide", "cnn2d-1", "unspider", "otsu"])
def test_detect_maps_small_scenes(flood, tmp_path, shape, model):
    paths = [
        write_image(tmp_path / f"{index}.tif", date[:, : shape[0], : shape[1]], DUAL_POLARISATIONS)
        for index, date in enumerate(flood[:2])
    ]
    pixel_classes = read_flood_classes(floodcore.detect(*paths, tmp_path / "run", model))
    assert pixel_classes.shape == shape and (pixel_classes != 255).all()


def test_build_preview_stretches_float_scene(flood, pair, tmp_path):
    preview = build_preview(pair["pre"], write_image(tmp_path / "power.tif", to_power(flood.after)))
    assert 100 < np.median(preview.after) < 200 and preview.after.std() > 30


def test_detect_measures_geodesic_area_in_any_crs(projected_result):
    result, transform, to_lonlat = projected_result
    ring = to_lonlat(*zip(*(transform @ corner for corner in [(0, 0), (420, 0), (420, 300), (0, 300)]), strict=True))
    assert result.figures.observed_km2 * 1e6 == pytest.approx(
        abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*ring)[0]), 0.002
    )


def test_render_overlay_positions_pixels_in_any_crs(projected_result, flood):
    result, transform, to_lonlat = projected_result
    flooded = np.argwhere(cv2.erode(flood.truth.view("uint8"), np.ones((15, 15)), borderValue=0))
    for (row, col), colour in (((50, 60), (20, 50, 120)), (flooded[flooded[:, 1].argmax()], (0, 170, 255))):
        lon, lat = to_lonlat(*(transform @ (col + 0.5, row + 0.5)))
        x, y = 2**14 * (lon + 180) / 360 % 2**14, 2**14 * (1 - np.arcsinh(np.tan(np.radians(lat))) / np.pi) / 2
        tile = raster.render_overlay(
            [result], raster.DEFAULT_LAYERS, mercator.build_tile_grid(True, 14, int(x), int(y))
        )
        assert tuple(tile[int(y % 1 * 256), int(x % 1 * 256), :3]) == colour


def test_export_splits_polygons_at_antimeridian(projected_result, tmp_path):
    result, _, _ = projected_result
    features = json.loads(floodcore.export(result, tmp_path / "f.geojson").read_text())["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert max(abs(np.array(shapely.total_bounds(shapes)))) <= 180 and sum(shape.area for shape in shapes) < 0.01


def test_detect_aligns_scenes_across_antimeridian(flood, tmp_path):
    east, west = ({"crs": "EPSG:4326", "transform": Affine(9e-5, 0, lon, 0, -9e-5, -17)} for lon in (179.98, -180.02))
    pixel_classes = read_flood_classes(
        floodcore.detect(
            write_image(tmp_path / "a.tif", flood.before, georeference=west),
            write_image(tmp_path / "b.tif", flood.after, georeference=east),
            tmp_path / "run",
        )
    )
    assert compute_mask_iou(pixel_classes == 1, flood.truth) > 0.9
