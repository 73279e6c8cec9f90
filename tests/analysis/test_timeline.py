"""Timelines, against hand-computed cases and against `compare_results`."""

import csv
import json
import zipfile

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

import floodcore
from floodcore.analysis.temporal.timeline import timeline
from floodcore.cli.main import run_command
from floodcore.exports.timeline import save_timeline
from floodcore.results.classes import UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import (
    UTM,
    read_first_band,
    read_flood_classes,
    translate_georeference,
    write_geojson_layer,
    write_image,
)

DATES = ("2024-05-03", "2024-05-09", "2024-05-21")
# Each sequence is a strip of 0.1 km², with a letter for each pass: flooded, dry or not observed.
STATE_SEQUENCES = ("FFF", "FFd", "F?F", "dF?", "dd?", "???", "ddd", "ddF")
PIXEL_VALUE_BY_STATE = {"F": FLOOD, "d": 0, "?": UNOBSERVED}


def approximate_km2(value):
    return pytest.approx(value, rel=0.002, abs=1e-9)


@pytest.fixture
def passes(result, tmp_path, monkeypatch):
    monkeypatch.setattr("floodcore.analysis.temporal.timeline.WINDOW_SIZE_PX", 64)
    results = []
    for index, date in enumerate(DATES):
        row = np.repeat([PIXEL_VALUE_BY_STATE[sequence[index]] for sequence in STATE_SEQUENCES], 10).astype("uint8")
        mapped = write_synthetic_result(tmp_path / f"pass-{index}", np.tile(row, (100, 1)), result, date=date)
        results.append(floodcore.relabel(mapped, pre_date="2024-05-01"))
    return results


CHANGE_KEYS = ("newly_flooded_km2", "still_flooded_km2", "receded_km2", "flood_not_seen_again_km2")


@pytest.fixture
def strip_timeline(passes, tmp_path):
    shapes = [shapely.box(0, 0, 40, 100), shapely.box(40, 0, 60, 100)]
    layers = floodcore.Layers(
        districts=write_geojson_layer(tmp_path / "d.geojson", shapes, name=["West", "Clouded"]),
        population=write_image(tmp_path / "people_count.tif", np.full((100, 80), 0.1, "float32")),
    )
    return timeline([passes[2], passes[0].folder, passes[1]], layers)


def test_timeline_pass_rows(strip_timeline):
    assert [row["date"] for row in strip_timeline.passes] == list(DATES)
    assert [row["flooded_km2"] for row in strip_timeline.passes] == approximate_km2([0.3, 0.3, 0.3])
    assert [row["people_unobserved"] for row in strip_timeline.passes] == approximate_km2([100, 200, 300])


def test_timeline_maximum_extent(strip_timeline):
    assert (strip_timeline.greatest_km2, strip_timeline.greatest_people) == approximate_km2((0.5, 500))


def test_timeline_change_between_passes(strip_timeline):
    assert [strip_timeline.passes[0][name] for name in CHANGE_KEYS] == [None] * 4
    assert [strip_timeline.passes[2][name] for name in CHANGE_KEYS] == approximate_km2([0.1, 0.1, 0.1, 0.1])


def test_timeline_duration_rows(strip_timeline):
    durations = [
        (row["days_at_least"], row["passes_flooded"], row["not_yet_dry_share"]) for row in strip_timeline.durations
    ]
    assert durations == [(18, 3, 1), (6, 2, 0), (0, 2, 1), (0, 1, 1)]


def test_timeline_district_rows(strip_timeline):
    west, clouded = strip_timeline.districts
    assert [west[name] for name in CHANGE_KEYS] == approximate_km2([0, 0.1, 0.1, 0.1])
    assert (west["greatest_km2"], west["longest_days_at_least"]) == (approximate_km2(0.4), 18)
    assert [clouded[name] for name in ("flooded_km2", "people", "receded_km2", "greatest_km2")] == [None] * 4


def test_timeline_command_rasters(passes, tmp_path):
    assert (
        run_command(
            ["timeline", *(str(pass_result.folder) for pass_result in passes), "--out", str(tmp_path / "t.zip")]
        )
        == 0
    )
    zipfile.ZipFile(tmp_path / "t.zip").extractall(tmp_path / "t")
    expected = {
        "greatest_extent": [1, 1, 1, 1, 3, 255, 0, 1],
        "days_at_least": [18, 6, 0, 0, 0, 255, 0, 0],
        "days_at_most": [20, 20, 20, 18, 12, 255, 0, 12],
        "passes_observed": [3, 3, 2, 2, 2, 255, 3, 3],
    }
    assert {name: read_first_band(tmp_path / "t" / f"{name}.tif")[0, ::10].tolist() for name in expected} == expected


def test_save_timeline_csv_provenance(passes, tmp_path):
    with save_timeline(timeline(passes), tmp_path / "t.csv").open(encoding="utf-8-sig") as stream:
        assert [(row["threshold"], row["simulated"]) for row in csv.DictReader(stream)] == [("0.5", "no")] * 3


def test_timeline_offset_passes(result, tmp_path):
    pixel_values = np.full((100, 100), FLOOD, "uint8")
    first = write_synthetic_result(tmp_path / "a", pixel_values, result)
    flood_timeline = timeline(
        [first, write_synthetic_result(tmp_path / "b", pixel_values, result, translate_georeference(UTM, cols=40))]
    )
    last = flood_timeline.passes[1]
    assert (flood_timeline.greatest_km2, last["unobserved_km2"], last["receded_km2"]) == approximate_km2((1.4, 0.4, 0))
    assert "passes_undated" in [warning.code for warning in flood_timeline.warnings]


def test_timeline_invalid_passes(result, tmp_path):
    pixel_values = np.full((100, 100), FLOOD, "uint8")
    first = write_synthetic_result(tmp_path / "a", pixel_values, result)
    far = write_synthetic_result(tmp_path / "c", pixel_values, result, translate_georeference(UTM, cols=9000))
    for results, code in (([first, far], "pass_apart"), ([first, first], "pass_repeated"), ([], "no_passes_given")):
        with pytest.raises(floodcore.InputError) as caught:
            timeline(results)
        assert caught.value.code == code


def test_timeline_matches_compare_results(data, tmp_path, capsys):
    pre, first, second = (
        list(map(str, sorted(data.glob(f"puerto-rico/{name}_0[34].tiff"))))
        for name in ("preflood3", "postflood1", "postflood2")
    )
    assert (
        run_command(["timeline", "--pre", *pre, "--post", *first, "--post", *second, "--maps", str(tmp_path), "--json"])
        == 0
    )
    rows = json.loads(capsys.readouterr().out)["passes"]
    compared = floodcore.compare_results(tmp_path / "pass-1", tmp_path / "pass-2")
    for name in ("newly_flooded_km2", "still_flooded_km2", "receded_km2"):
        assert rows[1][name] == approximate_km2(compared[name])
    assert rows[0]["flooded_km2"] == approximate_km2(floodcore.open_result(tmp_path / "pass-1").flood_area_km2)
    assert rows[1]["flooded_km2"] < rows[0]["flooded_km2"]


def test_timeline_without_georeference(data, tmp_path):
    with rasterio.open(data / "paddy" / "example.tif") as dataset:
        dates = dataset.read()
    vh = floodcore.Override(bands=("VH",))
    results = [floodcore.detect(dates[6], after, reading=floodcore.Reading(vh, vh)) for after in dates[7:]]
    flood_counts = sum(read_flood_classes(result) == 1 for result in results)
    flood_timeline = timeline(results)
    assert flood_timeline.greatest_km2 is None
    assert flood_timeline.greatest_share == pytest.approx((flood_counts > 0).mean())
    expected = {count: (flood_counts == count).sum() / (flood_counts > 0).sum() for count in range(1, 6)}
    assert {row["passes_flooded"]: row["share"] for row in flood_timeline.durations} == pytest.approx(expected)


@pytest.mark.parametrize("pixel_transform", [Affine.scale(0.7), Affine.translation(0.4, 0.6), Affine.rotation(3)])
def test_timeline_on_other_grid_matches_map(result, tmp_path, pixel_transform):
    rng = np.random.default_rng(0)
    first, last = (
        write_synthetic_result(
            tmp_path / date,
            (FLOOD * (rng.random((60, 80)) < 0.3)).astype("uint8"),
            result,
            UTM | {"transform": UTM["transform"] @ transform},
            date=date,
        )
        for date, transform in zip(DATES, (Affine.identity(), pixel_transform), strict=False)
    )
    layers = floodcore.Layers(
        districts=write_geojson_layer(tmp_path / "d.geojson", [shapely.box(5, 5, 30, 30)], name=["West"]),
        population=write_image(tmp_path / "people_count.tif", np.full((100, 100), 0.1, "float32")),
    )
    flood_timeline, impact = timeline([first, last], layers), floodcore.impact(last, layers)
    row = flood_timeline.passes[-1]
    assert [row["flooded_km2"] for row in flood_timeline.passes] == [first.flood_area_km2, last.flood_area_km2]
    assert row["receded_km2"] == pytest.approx(floodcore.compare_results(first, last)["receded_km2"], 1e-4)
    assert row["people"] == pytest.approx(impact.totals["people"]["flooded"], 1e-3)
    assert flood_timeline.districts[0]["flooded_km2"] == pytest.approx(impact.districts[0]["flooded_km2"], 1e-4)
