"""Population as polygons with a count."""

import json

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.geo import geometry
from floodcore.geo.grid import Grid
from floodcore.layers.census import open_census
from tests.support.scenes import UTM

GRID = Grid(UTM["crs"], UTM["transform"], 420, 300)
WEST, EAST = shapely.box(10, 10, 110, 110), shapely.box(110, 10, 210, 110)


def write_polygons(path, *rows):
    features = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(geometry.to_world(shape, GRID)), "properties": columns}
        for shape, columns in rows
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def count_population(paths, **options):
    census = open_census(paths, GRID, **options)
    return sum(census.rasterize(window).sum() for window in GRID.window.iter_tiles(64))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param([(WEST, {"pop": 100}), (EAST, {"pop": 100})], 200, id="equal counts"),
        pytest.param([(shapely.box(5.1, 5.1, 5.3, 5.3), {"pop": 7})], 7, id="smaller than a pixel"),
        pytest.param([(shapely.box(-900, 10, 100, 110), {"pop": 1000})], 100, id="partly off the map"),
        pytest.param([(WEST, {"pop": 100}), (WEST.buffer(0.01), {"pop": 100})], 100, id="duplicate"),
        pytest.param([(WEST, {"id": "a", "pop": 90}), (EAST, {"id": "a", "pop": 90})], 90, id="exploded parts"),
        pytest.param([(WEST, {"T_TL": "120", "F_TL": "70", "pop_density": 3})], 120, id="text count"),
    ],
)
def test_open_census_total(tmp_path, rows, expected):
    assert count_population(write_polygons(tmp_path / "a.geojson", *rows)) == pytest.approx(expected, rel=1e-3)


def test_rasterize_even_distribution(tmp_path):
    census = open_census(write_polygons(tmp_path / "a.geojson", (WEST, {"pop": 20_000})), GRID)
    np.testing.assert_allclose(census.rasterize(GRID.window)[10:110, 10:110], 2)


@pytest.mark.parametrize(("column", "expected"), [("POP2010", 80), ("density", 500)])
def test_open_census_requested_column(tmp_path, column, expected):
    path = write_polygons(tmp_path / "a.geojson", (WEST, {"pop2010": 80, "pop2020": 100, "density": 500}))
    assert count_population(path, column=column) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(WEST, {"pop2010": 80, "pop2020": 100})], "population_column_unclear"),
        ([(WEST, {"area": 80})], "population_column_unclear"),
        ([(WEST, {"name": "West"})], "population_without_counts"),
        ([(WEST, {"pop": "1,200"})], "population_count_invalid"),
        ([(WEST, {"pop": 50}), (EAST, {"pop": 50}), (WEST | EAST, {"pop": 100})], "population_polygons_overlap"),
    ],
)
def test_open_census_invalid_input(tmp_path, rows, expected):
    with pytest.raises(floodcore.InputError) as caught:
        count_population(write_polygons(tmp_path / "a.geojson", *rows))
    assert caught.value.code == expected


@pytest.mark.parametrize("value", [None, -999, "X"])
def test_open_census_missing_count(tmp_path, value):
    path = write_polygons(tmp_path / "a.geojson", (WEST, {"pop": 50}), (EAST, {"pop": value}))
    assert [warning.code for warning in open_census(path, GRID).warnings] == ["population_counts_missing"]
