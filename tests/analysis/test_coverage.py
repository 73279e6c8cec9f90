"""Gaps in a population layer, flood outside the districts, and assumed units."""

import csv
import json

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.cli.main import run_command
from floodcore.presentation import summary
from floodcore.presentation.key_messages import build_key_messages
from floodcore.reports import tables
from tests.layers.test_census import GRID, write_polygons
from tests.layers.test_raster import write_raster

CELLS = GRID.downsample(10)
COUNTS = np.random.default_rng(0).gamma(2, 2, (30, 42))


@pytest.fixture(scope="module")
def result(pair, tmp_path_factory):
    return floodcore.detect(pair["pre"], pair["post"], tmp_path_factory.mktemp("coverage") / "run", "otsu")


@pytest.fixture(scope="module")
def partial_districts(result, tmp_path_factory):
    """Two overlapping districts that end at the median column of the flood."""
    column = int(np.median(np.nonzero(result.read_flood_mask(GRID.window))[1]))
    rows = (shapely.box(0, 0, column, 300), {"name": "West"}), (shapely.box(0, 0, column - 5, 300), {"name": "Inner"})
    return write_polygons(tmp_path_factory.mktemp("districts") / "districts.geojson", *rows)


def compute_impact(result, **layers):
    return floodcore.impact(result, floodcore.Layers(**layers))


@pytest.mark.parametrize(("fill", "nodata"), [(-99999, -99999), (np.nan, None), (-200, None)])
def test_impact_population_nodata(result, tmp_path, fill, nodata):
    path = write_raster(tmp_path / "ppp.tif", [np.where(np.arange(42) < 14, fill, COUNTS)], CELLS, nodata=nodata)
    note = summary.build_total_metrics(compute_impact(result, population=path))[0][2]
    assert "no population data on 33% of the map" in note


def test_impact_population_polygon_gap(result, tmp_path):
    path = write_polygons(tmp_path / "a.geojson", (shapely.box(0, 0, 315, 300), {"pop": 500}))
    assert compute_impact(result, population=path).population_nodata_share == pytest.approx(0.25, abs=0.01)


def test_impact_constrained_population(result, tmp_path):
    counts = np.where(COUNTS > 8, COUNTS, np.nan)
    path = write_raster(tmp_path / "irq_ppp_2020_constrained.tif", [counts], CELLS)
    assert compute_impact(result, population=path).warnings == []


def test_impact_population_mask_band(result, tmp_path):
    is_valid = np.broadcast_to(np.arange(42) < 21, COUNTS.shape)
    path = write_raster(tmp_path / "ppp.tif", [COUNTS, is_valid * 255], CELLS, descriptions=("population", "alpha"))
    assert compute_impact(result, population=path).totals["people"]["mapped"] == pytest.approx(COUNTS[is_valid].sum())


@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [
        ("clipped", "", {"population": "people"}),
        ("people", "", {"population": "people"}),
        ("clipped", "persons", {}),
        ("clipped", "people/km2", {}),
        ("irq_ppp_2020", "", {}),
        ("GHS_POP_E2020_GLOBE_R2023A_54009_100_V1_0_R5_C23", "", {}),
    ],
)
def test_impact_assumed_population_units(result, tmp_path, name, unit, expected):
    path = write_raster(tmp_path / f"{name}.tif", [COUNTS], CELLS, units=(unit,))
    assert compute_impact(result, population=path).assumed_units == expected


def test_impact_overlapping_age_groups(result, tmp_path):
    names = "irq_t_00_2020.tif", "irq_children_under_five.tif"
    with pytest.raises(floodcore.AmbiguousInputError) as caught:
        compute_impact(result, population=[write_raster(tmp_path / name, [COUNTS], CELLS) for name in names])
    assert caught.value.code == "population_groups_overlap"


def test_impact_flood_outside_districts(result, partial_districts):
    impact = compute_impact(result, districts=partial_districts)
    expected = impact.totals["area_km2"]["flooded"] - impact.districts[0]["flooded_km2"]
    assert impact.outside_districts["flooded_km2"] == pytest.approx(expected)


def test_impact_districts_cover_flood(result, tmp_path):
    path = write_polygons(tmp_path / "a.geojson", (shapely.box(-5, -5, 425, 305), {"name": "All"}))
    assert compute_impact(result, districts=path).outside_districts is None


def test_key_messages_flood_outside_districts(result, partial_districts):
    impact = compute_impact(result, districts=partial_districts)
    expected = (
        f"Worst hit: West and Inner. {impact.outside_districts_share:.0%} of the flood lies outside any district."
    )
    assert expected in " ".join(build_key_messages(result, impact))


def test_build_worst_hit_table_outside_row_unranked(result, partial_districts):
    table = tables.build_district_ranking_table(result, compute_impact(result, districts=partial_districts), [], 1)
    assert [row[0] for row in table.rows] == ["West", "Outside any district"]


def test_impact_command_json_outside_row(result, partial_districts, capsys):
    run_command(["impact", str(result.folder), "--districts", str(partial_districts), "--json"])
    rows = json.loads(capsys.readouterr().out)["districts"]
    assert [row["district"] for row in rows] == ["West", "Inner", "Outside any district"]


def test_impact_command_population_column(result, partial_districts, tmp_path, capsys):
    path = write_polygons(tmp_path / "a.geojson", (shapely.box(0, 0, 315, 300), {"a": 500, "b": 900}))
    options = ["--population", str(path), "--population-column", "b", "--districts", str(partial_districts)]
    run_command(["impact", str(result.folder), *options])
    assert "of about 900 on the map" in capsys.readouterr().out


def test_export_districts_csv_qualifiers(result, partial_districts, tmp_path):
    population = write_raster(tmp_path / "clipped.tif", [COUNTS], CELLS)
    layers = floodcore.Layers(districts=partial_districts, population=population)
    path = floodcore.export(result, tmp_path / "districts.csv", "districts", layers)
    *_, row = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    assert (row["district"], row["assumed_population_units"]) == ("Outside any district", "people")
