"""The timeline and the GIS exports report the same rows, counts and assumed units as the impact."""

import json

import pyogrio
import pyogrio.raw
import pytest
import shapely

import floodcore
from floodcore.cli.main import run_command
from tests.analysis.test_coverage import CELLS, COUNTS, partial_districts, result  # noqa: F401
from tests.layers.test_census import EAST, WEST, write_polygons
from tests.layers.test_raster import write_raster

# ruff: noqa: F811


@pytest.fixture
def census_layers(partial_districts, tmp_path):
    rows = [(WEST, 100), (WEST, 100), (EAST, None), (shapely.box(900, 0, 950, 50), 5)]
    population = write_polygons(tmp_path / "census.geojson", *((shape, {"pop": count}) for shape, count in rows))
    return floodcore.Layers(districts=partial_districts, population=population)


@pytest.fixture
def raster_layers(partial_districts, tmp_path):
    population = write_raster(tmp_path / "clipped.tif", [COUNTS], CELLS)
    return floodcore.Layers(districts=partial_districts, population=population)


def test_impact_population_polygon_counts(result, census_layers):
    row = floodcore.impact(result, census_layers).layer_counts[0]
    expected = {"layer": "population", "read": 4, "counted": 1, "off_map": 1, "no_value": 1, "duplicate": 1}
    assert {key: row[key] for key in expected} == expected


def test_timeline_counts_match_impact(result, census_layers):
    expected = floodcore.impact(result, census_layers).layer_counts
    assert floodcore.timeline([result], census_layers).layer_counts == expected


def test_timeline_warnings_include_impact(result, raster_layers):
    expected = floodcore.impact(result, raster_layers).warnings
    assert set(floodcore.timeline([result], raster_layers).warnings) >= set(expected)


@pytest.mark.parametrize("key", ["flooded_km2", "people"])
def test_timeline_outside_row_matches_impact(result, raster_layers, key):
    expected = floodcore.impact(result, raster_layers).outside_districts[key]
    assert floodcore.timeline([result], raster_layers).outside_districts[key] == pytest.approx(expected)


def test_timeline_command_json_outside_row(result, partial_districts, capsys):
    run_command(["timeline", str(result.folder), "--districts", str(partial_districts), "--json"])
    assert json.loads(capsys.readouterr().out)["districts"][-1]["district"] == "Outside any district"


def test_timeline_command_prints_counts(result, census_layers, capsys):
    run_command(["timeline", str(result.folder), "--population", str(census_layers.population)])
    assert "4 read" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["flood.gpkg", "flood.zip"])
def test_export_districts_outside_feature(result, raster_layers, tmp_path, name):
    path = floodcore.export(result, tmp_path / name, layers=raster_layers)
    _, _, geometries, (names,) = pyogrio.raw.read(path, "districts", columns=["district"])
    areas = dict(zip(names, shapely.area(shapely.from_wkb(geometries)), strict=True))
    assert areas["West"] + areas["Outside any district"] == pytest.approx(420 * 300 * 100, rel=1e-3)


def test_export_geopackage_assumed_units(result, raster_layers, tmp_path):
    path = floodcore.export(result, tmp_path / "flood.gpkg", layers=raster_layers)
    assert pyogrio.read_info(path, "districts")["layer_metadata"]["assumed_population_units"] == "people"
