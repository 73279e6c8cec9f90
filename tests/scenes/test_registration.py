"""A translation between the dates is reported at any scale."""

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.scenes import registration
from tests.support.scenes import UTM, simulate_flood_scene, translate_georeference, write_geojson_layer, write_image


def get_shifts(*arguments):
    warnings = floodcore.open_pair(*arguments).warnings
    return [warning.parameters["pixels"] for warning in warnings if warning.code == "misregistered"]


@pytest.fixture(scope="module")
def large_flood():
    return simulate_flood_scene(1700, 1700)


@pytest.mark.parametrize(("rows", "columns"), [(30, 0), (-40, 30), (0, 200)])
def test_estimate_shift_finds_large_shift(flood, pair, tmp_path, rows, columns):
    pre = write_image(tmp_path / "a.tif", flood.before, georeference=translate_georeference(UTM, rows, columns))
    assert get_shifts(pre, pair["post"]) == [pytest.approx(np.hypot(rows, columns), abs=2)]


def test_estimate_shift_detects_kilometre_scale_shift(large_flood, tmp_path):
    pre = write_image(tmp_path / "a.tif", large_flood.before, georeference=translate_georeference(UTM, 300, -400))
    assert get_shifts(pre, write_image(tmp_path / "b.tif", large_flood.after)) == [pytest.approx(500, abs=6)]


def test_estimate_shift_searches_outside_small_aoi(flood, pair, tmp_path):
    pre = write_image(tmp_path / "a.tif", flood.before, georeference=translate_georeference(UTM, 60, 0))
    area = write_geojson_layer(tmp_path / "area.geojson", [shapely.box(200, 150, 240, 190)])
    assert get_shifts(pre, pair["post"], area) == [pytest.approx(60, abs=2)]


def test_estimate_shift_ignores_featureless_pair():
    speckle = np.random.default_rng(0).normal(0, 2, (2, 2, 300, 300)) + np.array([-12, -20])[:, None, None]
    assert get_shifts(*speckle) == []


def test_estimate_shift_skips_wide_search_when_aligned(pair, monkeypatch):
    monkeypatch.delattr(registration, "_score_shifts")
    assert get_shifts(pair["pre"], pair["post"]) == []
