"""A DEM in `Layers` removes flood from slopes in every interface."""

import json
from dataclasses import replace

import numpy as np
import pyogrio.raw
import pytest

import floodcore
from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.cli.main import run_command
from tests.support.results import write_synthetic_result
from tests.support.scenes import read_first_band, write_image

TOTAL_KM2, FLAT_KM2 = 2.0, 1.0


@pytest.fixture
def flood_result(result, tmp_path):
    """Two flood squares of 1 km²: one on flat terrain, and one on a slope of 11 degrees."""
    pixel_values = np.zeros((300, 420), "uint8")
    pixel_values[100:200, 50:150] = pixel_values[100:200, 300:400] = 90
    return write_synthetic_result(tmp_path / "run", pixel_values, result)


@pytest.fixture
def layers(tmp_path):
    heights_m = np.tile(10 + 2 * np.maximum(np.arange(420) - 250, 0), (1, 300, 1)).astype("float32")
    return floodcore.Layers(dem=write_image(tmp_path / "dem.tif", heights_m), dem_units="metres")


@pytest.mark.parametrize(("max_slope_deg", "expected_km2"), [(5, FLAT_KM2), (20, TOTAL_KM2), (0, TOTAL_KM2)])
def test_impact_applies_slope_limit(flood_result, layers, max_slope_deg, expected_km2):
    impact = floodcore.impact(flood_result, replace(layers, max_slope_deg=max_slope_deg))
    assert impact.totals["area_km2"]["flooded"] == pytest.approx(expected_km2, 0.01)


def test_impact_command_headline_excludes_slopes(flood_result, layers, capsys):
    assert run_command(["impact", str(flood_result.folder), "--dem", str(layers.dem), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["flood_area_km2"] == pytest.approx(FLAT_KM2, 0.01)


def test_export_excludes_slopes(flood_result, layers, tmp_path):
    path = floodcore.export(flood_result, tmp_path / "flood.gpkg", layers=layers)
    assert pyogrio.raw.read(path, "flood")[3][0].sum() == pytest.approx(FLAT_KM2, 0.01)


def test_depth_excludes_slopes(flood_result, layers, tmp_path):
    depths_m = read_first_band(floodcore.depth(flood_result, layers.dem, tmp_path / "depth.tif", "metres"))
    assert np.isnan(depths_m[:, 300:]).all()


def test_timeline_excludes_slopes(flood_result, layers):
    assert floodcore.timeline([flood_result], layers).greatest_km2 == pytest.approx(FLAT_KM2, 0.01)


def test_apply_default_corrections_keeps_existing_slope_correction(flood_result, layers, tmp_path):
    corrections = floodcore.Corrections(dem=layers.dem, max_slope_deg=20)
    corrected = floodcore.correct(flood_result, tmp_path / "corrected", corrections)
    assert apply_default_corrections(corrected, layers) is corrected


def test_apply_default_corrections_cache_follows_threshold(flood_result, layers):
    apply_default_corrections(flood_result, layers)
    assert apply_default_corrections(flood_result.at(0.95), layers).flood_area_km2 == 0
