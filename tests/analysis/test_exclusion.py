"""The exclusion mask and the exposure within it, against hand-computed cases."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely

import floodcore
from benchmarks import depth as benchmark
from floodcore.analysis.terrain.exclusion import TerrainModel, compute_exclusion_classes
from floodcore.geo.window import PixelWindow
from floodcore.presentation import formatting, summary
from floodcore.rendering import raster
from floodcore.results.classes import UNOBSERVED
from floodcore.results.exclusion import ExclusionClass
from floodcore.results.result import EXCLUSION_FILE
from floodcore.results.writer import update_metadata
from floodcore.service.events.schema import EventState
from tests.support.results import FLOOD
from tests.support.scenes import UTM, read_first_band, write_geojson_layer, write_image, write_pair
from tests.support.terrain import COLS, CROPS, ELEVATION_M, FLOOD_MASK, ROWS, TOWN, TREES, write_valley


@pytest.fixture(scope="module")
def forested_valley(template_result, tmp_path_factory):
    """A valley with forest in the north, a town in the south, and a separate forested pit."""
    directory = tmp_path_factory.mktemp("forested_valley")
    pit = (np.abs(COLS - 840) < 10) & (np.abs(ROWS - 100) < 10)
    cover = np.select([(ROWS < 50) | pit, ROWS >= 180], [TREES, TOWN], CROPS)
    pixel_values = FLOOD_MASK * np.select([ROWS < 40, ROWS < 50, ROWS < 70], [0, 30, 60], FLOOD)
    pixel_values[:, :100] = UNOBSERVED
    points = shapely.points([1000.5, 1000.5, 50, 600.5, 890.5, 700.5], [100.5, 20.5, 100, 20.5, 150.5, 150.5])
    return write_valley(
        directory,
        template_result,
        pixel_values,
        np.where(pit, np.float32(95), ELEVATION_M),
        cover,
        population=write_image(directory / "people.tif", np.full(FLOOD_MASK.shape, 0.1, "float32")),
        population_units="people",
        facilities=write_geojson_layer(
            directory / "f.geojson", points[::-1], name=list("FEDCBA"), type=["school", "clinic"] * 3
        ),
        districts=write_geojson_layer(directory / "d.geojson", [shapely.box(0, 0, 1200, 50)], name=["North"]),
    )


def test_impact_population_range(forested_valley):
    people = floodcore.impact(*forested_valley).totals["people"]
    # A row of the valley holds 20 people. 150 rows are flood, 160 possibly, and 110 very likely and out of town.
    assert [people[key] for key in ("flooded", "high", "low")] == pytest.approx([3000, 3200, 2200])
    assert people["among_buildings"] == pytest.approx(400)
    assert people["hidden"] == pytest.approx((50 * 1100 + 20 * 900 + 19 * 19) / 10)


def test_format_population_range_rounds_outward(forested_valley):
    people = floodcore.impact(*forested_valley).totals["people"]
    assert formatting.format_population_range(people) == "2,200 to 3,200"
    assert formatting.format_population_range(people | {"low": 2125, "high": 2125}) == "2,100 to 2,200"
    assert formatting.format_population_range(people | {"low": 0, "high": 0.3}) == "0 to 1"


def test_compute_exclusion_classes_submerged_forest(template_result, tmp_path):
    pit = (np.abs(COLS - 840) < 10) & (np.abs(ROWS - 100) < 10)
    result, layers = write_valley(
        tmp_path,
        template_result,
        (FLOOD_MASK & (ROWS >= 50)) * FLOOD,
        np.where(pit, np.float32(95), ELEVATION_M),
        np.where((ROWS < 50) | pit, TREES, CROPS),
    )
    classes = compute_exclusion_classes(result, layers, result.grid.window)
    assert ((classes == ExclusionClass.PROBABLY_FLOODED) == FLOOD_MASK & (ROWS < 50)).all()
    assert (classes[pit] != ExclusionClass.PROBABLY_FLOODED).all()
    window = PixelWindow(13, 987, 77, 1111)
    assert (
        compute_exclusion_classes(result, layers, window) == classes[window.get_slices_in(result.grid.window)]
    ).all()
    area = floodcore.impact(result, layers).totals["area_km2"]
    assert area["probably_flooded"] == pytest.approx(1, 0.002)
    assert area["probably_flooded"] < area["hidden_beside_flood"] < area["hidden"]


def test_impact_facility_rows(forested_valley):
    impact = floodcore.impact(*forested_valley)
    rows = {row["facility"]: row for row in impact.facilities}
    assert [(name, row["state"]) for name, row in rows.items()] == [
        ("A", "flooded"),
        ("B", "probably flooded"),
        ("C", "not observed"),
        ("D", "hidden"),
        ("E", "no flood seen"),
        ("F", "no flood seen"),
    ]
    assert (rows["A"]["depth_m"], rows["E"]["depth_m"]) == (pytest.approx(2, abs=0.15), None)
    assert [rows[name]["distance_to_flood_m"] for name in "AEF"] == [0, 100, pytest.approx(2000, abs=60)]
    assert [rows[name]["district"] for name in "AB"] == [None, "North"]
    assert {row["access"] for row in impact.facilities} == {"unknown"}  # there are no roads to judge by
    lon, lat = rasterio.warp.transform(UTM["crs"], "EPSG:4326", [410_005], [4_008_995])
    assert (rows["A"]["longitude"], rows["A"]["latitude"]) == pytest.approx((*lon, *lat), abs=1e-6)
    assert impact.districts[0]["hidden_share"] == pytest.approx(11 / 12, 0.001)


def test_compute_exclusion_classes_layover(template_result, tmp_path):
    result, layers = write_valley(
        tmp_path, template_result, elevation_m=ELEVATION_M + np.float32(np.clip(COLS - 100, 0, 50) * 7 - 350)
    )
    slope = compute_exclusion_classes(result, layers, result.grid.window) == ExclusionClass.LAYOVER_OR_SHADOW
    assert (slope == (COLS > 100) & (COLS < 150)).all()


@pytest.fixture(scope="module")
def striped_pair(flood, tmp_path_factory):
    """Dry on both dates: 80 columns each of field, town, field, forest and runway."""
    levels_db = np.array([(-11, -19), (-3, -12), (-11, -19), (-7.5, -13), (-19, -26)], "float32")
    scene = np.repeat(levels_db.T, 80, 1)[:, None] + np.random.default_rng(0).normal(0, 1, (2, 2, 200, 400))
    before, after = scene.astype("float32")
    directory = tmp_path_factory.mktemp("striped_pair")
    pair = write_pair(directory, flood._replace(before=before, after=after))
    return {"pre": pair["pre"], "post": pair["post"]}


@pytest.fixture(scope="module")
def striped_result(striped_pair, tmp_path_factory):
    return floodcore.detect(**striped_pair, out=tmp_path_factory.mktemp("exclusion") / "run", window=0)


def test_exclusion_cells_independent_of_window(striped_pair, striped_result, tmp_path):
    windowed = floodcore.detect(**striped_pair, out=tmp_path / "run", window=128)
    assert (striped_result.exclusion_cells == windowed.exclusion_cells).all()


def test_exclusion_cells_from_backscatter(striped_result):
    assert striped_result.exclusion_cells[12, 5::10].tolist() == [
        0,
        ExclusionClass.BUILT_UP,
        0,
        ExclusionClass.FOREST,
        ExclusionClass.DARK,
    ]


def test_compute_exclusion_classes_matches_presentation(striped_result):
    classes = compute_exclusion_classes(striped_result, floodcore.Layers(), striped_result.grid.window)
    assert striped_result.hidden_share == pytest.approx(np.isin(classes, (1, 2, 4, 7)).mean(), abs=0.02)
    assert (
        f"hidden from radar: {striped_result.hidden_share:.0%}" in summary.build_headline_metrics(striped_result)[2][2]
    )
    assert (
        (raster.render_overlay([striped_result], ["hidden"], striped_result.grid)[..., 3] > 0) == (classes > 0)
    ).mean() > 0.98


def test_correct_preserves_exclusion_cells(striped_result, tmp_path):
    corrected = floodcore.correct(striped_result, tmp_path / "corrected", floodcore.Corrections(min_patch_ha=1))
    assert (corrected.exclusion_cells == striped_result.exclusion_cells).all()


def test_exclusion_cells_of_legacy_result(striped_result, tmp_path):
    copied_result = floodcore.open_result(shutil.copytree(striped_result.folder, tmp_path / "legacy"))
    (copied_result.folder / EXCLUSION_FILE).unlink()  # as 0.1.0 left it
    update_metadata(copied_result, replace(copied_result.record, floodcore="0.1.0"))
    legacy_result = floodcore.open_result(copied_result.folder)
    assert legacy_result.exclusion_cells[12, 5::10].tolist() == [0, ExclusionClass.BUILT_UP, 0, 0, ExclusionClass.DARK]
    assert summary.build_coverage_metrics(legacy_result)[1][1].endswith("or more")


def test_build_coverage_metrics_stored_result(tmp_path):
    directory = shutil.copytree(Path(__file__).parents[1] / "stored" / "result-1", tmp_path / "old")
    names = sorted(directory.iterdir())
    assert summary.build_coverage_metrics(floodcore.open_result(directory))[1][1].endswith("% or more")
    assert sorted(directory.iterdir()) == names


def test_build_coverage_metrics_grayscale_input(template_result):
    assert summary.build_coverage_metrics(template_result)[1][1] == "not measured"


def test_event_state_default_max_slope():
    assert EventState(created="").max_slope_deg == 5


def test_compute_exclusion_classes_recovers_pee_dee_flood(data, template_result, tmp_path):
    recovered, excess = benchmark.measure_recovery(
        benchmark.load_pee_dee(data), tmp_path / "run", template_result, seed=0
    )
    assert recovered >= 0.8 and excess <= 0.2


def test_compute_exclusion_classes_canoas(data, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOODCORE_DATA", str(data))
    files = floodcore.sample_files("canoas")
    result = floodcore.detect(files["pre"], files["post"], tmp_path / "run")
    classes = compute_exclusion_classes(result, floodcore.Layers(), result.grid.window)
    among_buildings = (
        TerrainModel(result, floodcore.Layers()).classify_cover(result.grid.window) == ExclusionClass.BUILT_UP
    )
    among_buildings &= classes > 0
    streets = read_first_band(data / "canoas" / "flooded-streets.tif") == 1
    assert among_buildings[streets].mean() > 0.5
    assert ((classes > 0) | result.read_flood_mask(result.grid.window))[streets].mean() > 0.85  # few are left blank
    assert among_buildings[read_first_band(data / "canoas" / "reference.tif") == 1].mean() < 0.05
