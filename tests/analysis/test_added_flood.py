"""`correct` with flood from another source."""

import json

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.analysis.added_flood import write_added_flood_labels
from floodcore.cli.main import run_command
from floodcore.layers.reference.reader import open_reference
from floodcore.presentation.provenance import build_provenance
from floodcore.rendering import popups, raster
from floodcore.rendering.features import MapFeatures
from floodcore.results.classes import ADDED_FLOOD_CLASS, FLOOD_CLASSES, PRE_EVENT_WATER, UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import read_flood_classes, write_geojson_layer, write_image

OUTLINE = shapely.box(0, 0, 40, 10)
DRY_COLUMN, FLOODED_COLUMN, UNOBSERVED_COLUMN, WATER_COLUMN = 5, 15, 25, 35


@pytest.fixture(scope="module")
def original(result, tmp_path_factory):
    pixel_values = np.zeros((100, 100), "uint8")
    pixel_values[:, :40] = np.repeat([2, FLOOD, UNOBSERVED, PRE_EVENT_WATER], 10)
    return write_synthetic_result(tmp_path_factory.mktemp("added") / "run", pixel_values, result)


@pytest.fixture(scope="module")
def corrected(original):
    directory = original.folder.parent
    outline = write_geojson_layer(directory / "outline.geojson", [OUTLINE])
    corrections = floodcore.Corrections(add_flood=outline, flood_source="Drone", flood_date="2024-05-06")
    return floodcore.open_result(floodcore.correct(original, directory / "corrected", corrections).folder)


def test_correct_adds_flood_except_on_earlier_water(corrected):
    row = read_flood_classes(corrected)[5]
    assert row[[DRY_COLUMN, FLOODED_COLUMN, UNOBSERVED_COLUMN, WATER_COLUMN]].tolist() == [1, 1, 1, 2]


@pytest.mark.parametrize(("threshold", "expected_km2"), [(0.01, 0.01), (0.5, 0.02), (1.0, 0.03)])
def test_added_flood_km2_excludes_radar_flood(original, corrected, threshold, expected_km2):
    added_km2 = corrected.at(threshold).flood_area_km2 - original.at(threshold).flood_area_km2
    assert [added_km2, corrected.at(threshold).added_flood_km2] == pytest.approx([expected_km2] * 2, 0.01)


def test_correct_keeps_added_flood_through_later_corrections(corrected, tmp_path):
    erase = write_geojson_layer(tmp_path / "erase.geojson", [shapely.box(0, 0, 100, 100)])
    recorrected = floodcore.correct(corrected, tmp_path / "out", floodcore.Corrections(min_patch_ha=50, erase=erase))
    assert [recorrected.flood_area_km2, recorrected.added_flood_km2] == pytest.approx([0.03] * 2, 0.01)


def test_correct_command_removes_added_flood(original, corrected, tmp_path):
    run_command(["correct", str(corrected.folder), "--remove-added-flood", "--out", str(tmp_path / "out")])
    restored, window = floodcore.open_result(tmp_path / "out"), original.grid.window
    assert np.array_equal(restored.read_pixel_values(window), original.read_pixel_values(window))
    assert restored.warnings == original.warnings


def test_correct_command_reads_mask(original, tmp_path):
    mask = np.zeros((100, 100), "uint8")
    mask[50:60, 50:60] = 1
    path = write_image(tmp_path / "mask.tif", mask)
    run_command(["correct", str(original.folder), "--add-flood", str(path), "--out", str(tmp_path / "out")])
    assert floodcore.open_result(tmp_path / "out").added_flood_km2 == pytest.approx(0.01, 0.01)


def test_correct_rejects_flood_off_map(original, tmp_path):
    path = write_geojson_layer(tmp_path / "far.geojson", [shapely.box(900, 900, 950, 950)])
    with pytest.raises(floodcore.InputError, match="marks no flood on this map"):
        floodcore.correct(original, tmp_path / "out", floodcore.Corrections(add_flood=path))


def test_added_flood_changes_no_score(result, tmp_path):
    path = write_geojson_layer(tmp_path / "all.geojson", [shapely.box(0, 0, 420, 300)])
    floodcore.correct(result, tmp_path / "out", floodcore.Corrections(add_flood=path))
    flooded = floodcore.open_result(tmp_path / "out")
    assert flooded.flood_area_km2 > 2 * result.flood_area_km2
    assert [flooded.at(threshold).metrics for threshold in (0.2, 0.5)] == [result.at(0.2).metrics, result.metrics]
    stored_metrics = json.loads((tmp_path / "out" / "result.json").read_text("utf-8"))["metrics"]
    assert stored_metrics == result.metrics


def test_render_overlay_colours_added_flood(corrected):
    row = raster.render_overlay([corrected], raster.DEFAULT_LAYERS, corrected.grid)[5]
    expected = [ADDED_FLOOD_CLASS[1], FLOOD_CLASSES[1][1], ADDED_FLOOD_CLASS[1]]
    assert [tuple(row[column]) for column in (DRY_COLUMN, FLOODED_COLUMN, UNOBSERVED_COLUMN)] == expected


def test_build_pixel_popup_names_source(original, corrected):
    longitude, latitude = corrected.grid.to_lonlat(DRY_COLUMN + 0.5, 5.5)
    popup = popups.build_pixel_popup(corrected, original, MapFeatures(), float(longitude), float(latitude), None)
    assert popup["title"] == ADDED_FLOOD_CLASS[0]
    assert popup["rows"][:2] == [("Source", "Drone (2024-05-06)"), ("Chance by radar alone", "2%")]


def test_build_provenance_names_source(corrected):
    assert build_provenance(corrected, floodcore.Layers()).corrections == "flood added from Drone (2024-05-06)"


def test_write_added_flood_labels_covers_added_pixels(corrected, tmp_path):
    write_added_flood_labels(corrected, tmp_path / "added flood.geojson")
    dry = write_geojson_layer(tmp_path / "labels.geojson", [shapely.box(50, 50, 60, 60)], label=["dry"])
    labels = open_reference([dry, tmp_path / "added flood.geojson"], corrected.grid).read(corrected.grid.window)
    assert [np.sum(labels == label) for label in (0, 1)] == [100, 300]
