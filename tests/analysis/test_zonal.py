"""Zonal statistics: caching and windowing."""

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.analysis.exposure import zonal
from tests.support.layers import (
    HALVES,
    compute_mapped_total,
    make_points,
    write_vector_layer,
)
from tests.support.scenes import read_first_band, read_flood_classes, write_geojson_layer


def test_compute_zonal_statistics_cached_until_file_changes(pair, tmp_path, monkeypatch):
    result = floodcore.detect(pair["pre"], pair["post"], tmp_path / "run")
    rows, cols = np.mgrid[:300:7, :420:7].reshape(2, -1)
    path = write_vector_layer(tmp_path / "homes.shp", shapely.points(cols + 0.5, rows + 0.5))
    opened = []
    monkeypatch.setattr(
        zonal,
        "open_buildings",
        lambda *arguments, original=zonal.open_buildings: opened.append(1) or original(*arguments),
    )
    for threshold in (0.1, 0.5, 0.95):
        flooded = floodcore.impact(result.at(threshold), floodcore.Layers(buildings=[path])).totals["buildings"][
            "flooded"
        ]
        assert flooded == np.count_nonzero(
            read_first_band(result.folder / "probability.tif")[rows, cols] >= threshold * 100
        )
    assert len(opened) == 1
    assert compute_mapped_total(result, "buildings", buildings=write_vector_layer(path, make_points(2))) == 2


def test_compute_zonal_statistics_small_windows(result, tmp_path, monkeypatch):
    monkeypatch.setattr(zonal, "DEFAULT_WINDOW_SIZE_PX", 64)
    districts = write_geojson_layer(
        tmp_path / "d.geojson", [shapely.box(0, 0, 420, 300), HALVES[0]], name=["All", "West"]
    )
    roads = write_geojson_layer(tmp_path / "r.geojson", [shapely.LineString([(0, 0), (400, 300)])])
    impact = floodcore.impact(result, floodcore.Layers(districts, roads=roads))
    flood_mask = read_flood_classes(result) == 1
    areas = {row["district"]: row["flooded_km2"] for row in impact.districts}
    assert areas == pytest.approx({"All": flood_mask.sum() / 1e4, "West": flood_mask[:, :210].sum() / 1e4}, 0.002)
    assert impact.totals["road_km"]["mapped"] == pytest.approx(5, 0.002)
