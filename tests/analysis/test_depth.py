"""Flood depth, against hand-computed cases."""

import json

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import floodcore
from benchmarks import depth as benchmark
from floodcore.analysis.terrain.depth import compute_depth_m
from floodcore.cli.main import run_command
from floodcore.results.classes import PRE_EVENT_WATER, UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import UTM, read_first_band, write_geojson_layer, write_image
from tests.support.terrain import COLS, ELEVATION_M, FLOOD_MASK, ROWS, write_valley


def test_depth_command_writes_metres(template_result, tmp_path, capsys):
    result, _ = write_valley(tmp_path, template_result)
    coarse = UTM | {"transform": UTM["transform"] @ Affine.scale(3)}
    feet = write_image(tmp_path / "coarse.tif", ELEVATION_M[1::3, 1::3] / np.float32(0.3048), georeference=coarse)
    output_path = tmp_path / "depth.tif"
    assert (
        run_command(["depth", str(result.folder), "--dem", str(feet), "--dem-units", "feet", "--out", str(output_path)])
        == 0
    )
    assert "trees and roofs" in capsys.readouterr().err
    with rasterio.open(output_path) as saved:
        assert (saved.dtypes, saved.transform, saved.crs) == (("float32",), UTM["transform"], UTM["crs"])
        depth_m = saved.read(1, masked=True)
    assert (depth_m.mask == ~FLOOD_MASK).all()
    assert np.abs(depth_m - (102 - ELEVATION_M)).max() < 0.03


@pytest.mark.parametrize("pixel_value", [UNOBSERVED, PRE_EVENT_WATER])
def test_compute_depth_m_ignores_false_shoreline(template_result, tmp_path, pixel_value):
    pixel_values = np.where(np.abs(COLS - 1000) < 30, pixel_value, FLOOD_MASK * FLOOD)
    result, layers = write_valley(tmp_path, template_result, pixel_values)
    assert np.nanmax(np.abs(compute_depth_m(result, layers, result.grid.window) - (102 - ELEVATION_M))) < 0.02


def test_depth_without_shoreline(template_result, tmp_path):
    result, layers = write_valley(tmp_path, template_result, np.where(FLOOD_MASK, FLOOD, UNOBSERVED))
    with pytest.raises(floodcore.InputError, match="shore"):
        floodcore.depth(result, layers.dem, tmp_path / "depth.tif")
    assert not (tmp_path / "depth.tif").exists()
    areas = {row["depth"]: row["area_km2"] for row in floodcore.impact(result, layers).depths}
    assert areas["unknown"] == pytest.approx(4, 0.002)


def test_depth_with_dem_void(template_result, tmp_path):
    void = (ROWS < 50) & (COLS < 950)
    result, layers = write_valley(tmp_path, template_result, elevation_m=np.where(void, np.float32(-9999), ELEVATION_M))
    depth_m = read_first_band(floodcore.depth(result, layers.dem, tmp_path / "depth.tif"))
    assert (np.isfinite(depth_m) == FLOOD_MASK & ~void).all()
    assert np.nanmax(np.abs(depth_m - (102 - ELEVATION_M))) < 0.02


def test_depth_does_not_overwrite_dem(template_result, tmp_path):
    result, layers = write_valley(tmp_path, template_result)
    with pytest.raises(floodcore.InputError):
        floodcore.depth(result, layers.dem, layers.dem)
    assert (read_first_band(layers.dem) == ELEVATION_M).all()


def test_compute_depth_m_with_missed_patch(template_result, tmp_path):
    result, layers = write_valley(
        tmp_path, template_result, (FLOOD_MASK & (np.hypot(ROWS - 100, COLS - 1000) > 25)) * FLOOD
    )
    assert np.nanmean(np.abs(compute_depth_m(result, layers, result.grid.window) - (102 - ELEVATION_M))) < 0.15


def test_compute_depth_m_separate_water_bodies(template_result, tmp_path):
    to_pond = np.hypot(ROWS - 100, COLS - 830)
    elevation_m = np.where(to_pond < 30, 130 + to_pond * 0.05, ELEVATION_M).astype("float32")
    result, layers = write_valley(tmp_path, template_result, (FLOOD_MASK | (to_pond < 20)) * FLOOD, elevation_m)
    depth_m = compute_depth_m(result, layers, result.grid.window)
    assert (depth_m[100, 830], depth_m[100, 1000]) == pytest.approx((1, 2), abs=0.03)


def test_impact_totals_by_depth_band(template_result, tmp_path):
    result, layers = write_valley(
        tmp_path,
        template_result,
        population=write_image(tmp_path / "people.tif", np.full(FLOOD_MASK.shape, 0.1, "float32")),
        population_units="people",
        buildings=write_geojson_layer(
            tmp_path / "b.geojson", shapely.points([910, 950, 960, 990, 1000, 1010, 500], 20.5)
        ),
        roads=write_geojson_layer(tmp_path / "r.geojson", [shapely.LineString([(0, 100.5), (1200, 100.5)])]),
    )
    rows = floodcore.impact(result, layers).depths
    assert [row.pop("depth") for row in rows] == ["under 0.5 m", "0.5 to 1.5 m", "over 1.5 m"]
    for row, width_km, buildings in zip(rows, (0.5, 1, 0.5), (1, 2, 3), strict=True):
        expected = {"area_km2": 2 * width_km, "people": 2000 * width_km, "buildings": buildings, "road_km": width_km}
        assert row == pytest.approx(expected, 0.005)


def test_impact_command_facility_access(template_result, tmp_path, capsys):
    pixel_values = np.zeros((200, 300), "uint8")
    pixel_values[100:120] = FLOOD
    result = write_synthetic_result(tmp_path / "run", pixel_values, template_result)
    lines = [shapely.LineString(line) for line in ([(0, 20), (150, 20), (300, 20)], [(150, 20), (150, 170)])]
    roads = write_geojson_layer(
        tmp_path / "roads.geojson", lines, highway=["primary", "residential"], name=["Main", "Lane"]
    )
    clinics = write_geojson_layer(
        tmp_path / "clinics.geojson", shapely.points([(40, 22), (152, 165)]), name=["Near", "Far"]
    )
    command = ["impact", str(result.folder), "--roads", str(roads), "--facilities", str(clinics)]
    assert run_command([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert {row["facility"]: row["access"] for row in printed["facilities"]} == {"Near": "open", "Far": "cut off"}
    assert [(row["name"], round(row["flooded_km"], 1)) for row in printed["roads"]] == [("Lane", 0.2)]
    assert run_command(command) == 0
    assert "Flooded roads\n" in capsys.readouterr().out


def test_compute_depth_m_pee_dee(data, template_result, tmp_path):
    assert benchmark.measure_depth_error_m(benchmark.load_pee_dee(data), tmp_path / "run", template_result) <= 0.6


def test_compute_depth_m_simulated_flood_on_real_terrain(data, template_result, tmp_path):
    flood = benchmark.simulate_flood(data / "puerto-rico" / "dem" / "dem_01.tiff")
    assert benchmark.measure_depth_error_m(flood, tmp_path / "run", template_result) <= 0.3
