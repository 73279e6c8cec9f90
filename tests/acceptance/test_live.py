"""Tests against the real services, which need internet: `FLOODCORE_LIVE=1 pytest tests/acceptance/test_live.py`.

It downloads about 250 MB. Without that variable, these tests are deselected.
"""

import numpy as np
import pytest

import floodcore
from floodcore.catalog import endpoints
from floodcore.catalog.providers import registry

TOWN = "Erbil, Iraq"
DAY = "2021-12-17"
WIDTH_KM = 8


def assert_plausible_scenes(fetch_result):
    """Assert that `fetched` has the backscatter level of a city, which a wrong scale or unit would not."""
    pair = floodcore.open_pair(fetch_result.pre, fetch_result.post)
    chip = pair.read(pair.grid.window)
    assert pair.bands == ("VV", "VH") and pair.coverage > 0.5
    assert "different_orbits" not in [warning.code for warning in pair.warnings]
    for date in (chip.before, chip.after):
        vv_db, vh_db = (np.median(band[chip.valid]) for band in date)
        assert -15 < vv_db < 3 and 3 < vv_db - vh_db < 13


@pytest.fixture(scope="module")
def fetch_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("live")
    return floodcore.fetch(TOWN, DAY, directory / "out", layers=True, width_km=WIDTH_KM, cache=directory / "cache")


def test_fetch_downloads_pair_from_planetary_computer(fetch_result):
    assert len(list(fetch_result.pre.glob("*_VV.rtc.tif"))) == 3, fetch_result.warnings
    assert_plausible_scenes(fetch_result)


def test_fetch_downloads_pair_from_eodc(tmp_path):
    options = {"collection": endpoints.EODC_COLLECTION, "width_km": WIDTH_KM, "baseline": 1}
    assert_plausible_scenes(floodcore.fetch(TOWN, DAY, tmp_path, endpoints.EODC, **options))


@pytest.mark.parametrize("layer", registry.LAYER_PROVIDERS)
def test_fetch_downloads_layer(fetch_result, layer):
    assert layer in fetch_result.layers, fetch_result.warnings


@pytest.fixture(scope="module")
def city_result(fetch_result, tmp_path_factory):
    return floodcore.detect(fetch_result.pre, fetch_result.post, tmp_path_factory.mktemp("city") / "run")


def test_impact_is_plausible_for_city(fetch_result, city_result):
    flood_impact = floodcore.impact(city_result, fetch_result.impact_layers)
    assert 100_000 < flood_impact.totals["people"]["mapped"] < 2_000_000
    assert flood_impact.totals["road_km"]["mapped"] > 200 and len(flood_impact.facilities) > 10
    assert any("rbil" in row["district"] for row in flood_impact.districts)


def test_report_accepts_fetched_layers(fetch_result, city_result, tmp_path):
    floodcore.report(city_result, tmp_path / "briefing.pdf", fetch_result.impact_layers)
    assert (tmp_path / "briefing.pdf").read_bytes().startswith(b"%PDF")
