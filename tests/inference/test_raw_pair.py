"""`detect`, `compare` and `batch` on raw GRD products."""

import json

import numpy as np
import pytest
import rasterio
import shapely
from scipy.ndimage import map_coordinates

import floodcore
from floodcore.cli.main import run_command
from floodcore.inference.raw_pair import DemSource, RawPair
from tests.support import grd
from tests.support.raw_flood import RawFlood
from tests.support.scenes import write_geojson_layer

ROME_PRODUCT = "S1B_IW_GRDH_1SDV_20211223T051122_20211223T051147_030148_039993_5371.zip"


@pytest.fixture(scope="module")
def raw_flood(tmp_path_factory):
    return RawFlood(tmp_path_factory.mktemp("raw"))


@pytest.fixture(scope="module")
def inputs(raw_flood):
    return raw_flood.write_inputs()


@pytest.fixture(scope="module")
def raw_result(inputs, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("mapped") / "run"
    arguments = [f"--{name}={path}" for name, path in inputs.items()]
    assert not run_command(["detect", *arguments, "--dem-datum=geoid", f"--out={output_directory}"])
    return floodcore.open_result(output_directory)


def test_detect_command_matches_rtc_map(raw_flood, raw_result):
    assert raw_flood.compute_iou_with_rtc(raw_result) >= 0.95


def test_detect_matches_rtc_map_on_real_terrain(data, tmp_path):
    with rasterio.open(data / "grd" / "Rome-30m-DEM.tif") as dataset:
        heights_m, transform = dataset.read(1).astype(float), dataset.transform

    def interpolate_height_m(lon, lat):
        cols, rows = ~transform @ (lon, lat)
        return map_coordinates(heights_m, [rows - 0.5, cols - 0.5], order=1, mode="nearest")

    flood = RawFlood(tmp_path, interpolate_height_m, level_m=25)
    arguments = flood.write_inputs(template=data / "grd" / ROME_PRODUCT)
    result = floodcore.detect(**arguments | {"dem": data / "grd" / "Rome-30m-DEM.tif"}, out=tmp_path / "run")
    assert flood.compute_iou_with_rtc(result) >= 0.95


def test_detect_records_raw_products(inputs, raw_result):
    post = json.loads((raw_result.folder / "result.json").read_text("utf-8"))["inputs"]["post"]
    expected = {"preprocessed_from": ["post.zip"], "paths": [str(inputs["post"])], "date": "2021-12-23"}
    assert {key: post[key] for key in expected} == expected


def test_detect_deletes_preprocessed_scenes(raw_result):
    assert list(raw_result.folder.parent.iterdir()) == [raw_result.folder]


def test_preprocess_uses_one_grid_for_dates_with_slices(raw_flood, inputs, tmp_path):
    earlier = raw_flood.write_product("pre", "earlier.zip", date="2021-11-29")
    slices = [raw_flood.write_product("post", f"{start}.zip", lines=range(start, start + 1500)) for start in (0, 1500)]
    raw_pair = RawPair.open([inputs["pre"], earlier], slices, floodcore.Reading())
    scenes = raw_pair.preprocess(DemSource(inputs["dem"]), tmp_path)
    pair = floodcore.open_pair(scenes.pre, scenes.post)
    assert pair.before.grid == pair.after.grid
    assert pair.metadata.pre.preprocessed_from == ["earlier.zip", "pre.zip"]
    assert pair.metadata.post.preprocessed_from == ["0.zip", "1500.zip"]


def test_derive_grid_with_area(inputs, raw_result, tmp_path):
    georeference = {"crs": raw_result.grid.crs, "transform": raw_result.grid.transform}
    area = write_geojson_layer(tmp_path / "area.geojson", [shapely.box(100, 100, 160, 150)], georeference)
    grid = RawPair.open(inputs["pre"], inputs["post"], floodcore.Reading()).derive_grid(DemSource(inputs["dem"]), area)
    assert np.allclose(grid.window.shape, (50, 60), atol=2)


def test_detect_with_preprocessed_before_scene(inputs, raw_result, tmp_path):
    pre = floodcore.preprocess(inputs["pre"], inputs["dem"], tmp_path / "pre.tif")
    result = floodcore.detect(**inputs | {"pre": pre})
    assert result.flood_area_km2 == pytest.approx(raw_result.flood_area_km2, rel=1e-3)


def test_detect_cancelled_during_preprocessing(inputs, tmp_path):
    def cancel(fraction_done, stage):
        if stage.code == "correcting_terrain":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        floodcore.detect(**inputs, out=tmp_path / "run", progress=cancel)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("expected_code", ["raw_needs_dem", "dates_reversed", "several_raw_passes", "no_overlap"])
def test_detect_rejects_raw_pair(inputs, tmp_path, expected_code):
    def write_distant_product():
        center = (14.0, 45.0)
        bounds = grd.create_bounds(center, 200)
        return grd.write_product(tmp_path / "far.zip", lambda lon, lat: [0 * lon + 0.1], bounds, center=center)

    arguments = {
        "raw_needs_dem": lambda: {"dem": None},
        "dates_reversed": lambda: {"pre": inputs["post"], "post": inputs["pre"]},
        "several_raw_passes": lambda: {"post": [inputs["pre"], inputs["post"]]},
        "no_overlap": lambda: {"post": write_distant_product()},
    }[expected_code]()
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.detect(**inputs | arguments)
    assert raised.value.code == expected_code


def test_compare_command_preprocesses_once(inputs, tmp_path):
    arguments = [f"--{name}={path}" for name, path in inputs.items()]
    assert not run_command(["compare", *arguments, "--models", "otsu", "cct-u-vit-wide", f"--out={tmp_path}"])
    assert len(list((tmp_path / "preprocessed").iterdir())) == 2


@pytest.mark.parametrize("has_column", [True, False])
def test_batch_with_dem(inputs, tmp_path, has_column):
    pairs = tmp_path / "pairs.csv"
    pairs.write_text(f"pre,post,dem\n{inputs['pre']},{inputs['post']},{inputs['dem'] if has_column else ''}\n")
    (outcome,) = floodcore.batch(pairs, tmp_path / "results", "otsu", dem=None if has_column else inputs["dem"])
    assert outcome.status == "mapped", outcome.message
