"""The check first list and the states of facilities, in a simulated town of 10 m pixels and at Canoas."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.analysis.exposure.check_first import list_check_first_places
from floodcore.analysis.exposure.facilities import rank_facility_type
from floodcore.presentation import summary
from floodcore.rendering import legend
from floodcore.rendering.features import build_map_features
from floodcore.reports.insets import select_insets
from tests.support.reports import assert_contains_text, read_pdf_pages
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import write_geojson_layer, write_image
from tests.support.terrain import CROPS, TOWN

ROWS, COLS = np.mgrid[:400, :1200]


@pytest.fixture(scope="module")
def town(template_result, tmp_path_factory):
    """A flood in the west, with a town that extends 11 km east of it. Its south is twice as densely populated."""
    directory = tmp_path_factory.mktemp("town")
    pixel_values = np.select([COLS < 100, COLS < 110], [FLOOD, 30]).astype("uint8")
    boxes = [shapely.box(0, 0, 200, 200), shapely.box(0, 200, 200, 400), shapely.box(200, 0, 1200, 400)]
    return write_synthetic_result(directory / "run", pixel_values, template_result), floodcore.Layers(
        districts=write_geojson_layer(directory / "d.geojson", boxes, name=["North", "South", "East"]),
        population=write_image(
            directory / "people.tif", np.float32((COLS >= 100) * (COLS < 200) * (1 + (ROWS >= 200)) / 10)
        ),
        population_units="people",
        land_cover=write_image(directory / "cover.tif", np.where(COLS < 100, CROPS, TOWN).astype("uint8")),
        facilities=write_geojson_layer(
            directory / "f.geojson",
            shapely.points([120.5, 180.5, 900.5], [200.5] * 3),
            name=["Driving school", "Hospital", "Clinic"],
            type=["driving_school", "hospital", "clinic"],
        ),
        roads=write_geojson_layer(
            directory / "r.geojson", [shapely.LineString([(115, 200.5), (1150, 200.5)])], highway=["primary"]
        ),
    )


@pytest.mark.parametrize(("threshold", "expected"), [(0.5, [4000, 2000]), (0.2, [3600, 1800])])
def test_impact_check_first_ranks_inhabited_districts(town, threshold, expected):
    rows = floodcore.impact(town[0].at(threshold), town[1]).check_first
    assert [row["district"] for row in rows] == ["South", "North"]
    assert [row["people"] for row in rows] == pytest.approx(expected, 0.01)


def test_impact_check_first_names_places_without_districts(town, tmp_path):
    points = shapely.points([150, 150], [100, 300])
    settlements = write_geojson_layer(tmp_path / "s.geojson", points, name=["Upton", "Sutton"])
    rows = floodcore.impact(town[0], replace(town[1], districts=None, settlements=settlements)).check_first
    assert [(row["district"], round(row["people"], -2)) for row in rows] == [("Sutton", 4000), ("Upton", 2000)]


def test_impact_check_first_excludes_high_ground(town, tmp_path):
    elevation_m = np.where((ROWS >= 200) & (COLS >= 104), 130, 100 + COLS / 100).astype("float32")
    rows = floodcore.impact(town[0], replace(town[1], dem=write_image(tmp_path / "dem.tif", elevation_m))).check_first
    assert [(row["district"], round(row["people"], -1)) for row in rows] == [("North", 2000), ("South", 160)]


def test_impact_facility_on_possibly_flooded_ground_is_unknown(town):
    assert [(row["facility"], row["state"], row["access"]) for row in floodcore.impact(*town).facilities] == [
        ("Hospital", "possibly flooded", "unknown"),
        ("Driving school", "possibly flooded", "unknown"),
        ("Clinic", "hidden", "open"),
    ]


def test_impact_access_is_unknown_if_every_road_is_possibly_flooded(town, tmp_path):
    road = shapely.LineString([(115, 200.5), (190, 200.5)])
    layers = replace(town[1], roads=write_geojson_layer(tmp_path / "r.geojson", [road], highway=["primary"]))
    assert floodcore.impact(town[0], layers).access.facilities[0]["reason"] == "route possibly flooded"


def test_rank_facility_type_order():
    types = ["Hospital geral", "fire_station", "Centro de saúde", "school", "pharmacy", "driving_school"]
    assert sorted(reversed(types), key=rank_facility_type) == types


def test_build_first_page_metrics_omits_zero_values(town):
    metrics = summary.build_first_page_metrics(town[0], floodcore.impact(*town))
    assert [label for label, _, _ in metrics] == [
        "Flooded",
        "People on flooded ground",
        "Possibly flooded",
        "Hidden from radar",
    ]


def test_build_map_layers_omits_absent_classes(town):
    layers = legend.build_map_layers(town[0], build_map_features(*town, None))
    assert {entry.label for name in layers.keys() - {"towns", "probability"} for entry in layers[name].entries} == {
        "Flood",
        "Hidden: built-up",
        "Possibly flooded, not seen",
    }


def test_select_insets_follows_population(town):
    impact = floodcore.impact(*town)
    inset = select_insets(town[0], build_map_features(*town, impact), impact.affected_population)[0]
    assert inset.population == pytest.approx(4000, 0.15)


@pytest.fixture(scope="module", params=["cct-u-vit-wide", "unspider"])
def canoas(request, data, tmp_path_factory):
    """The result, scored against the flooded streets, and the town's layers."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("FLOODCORE_DATA", str(data))
        files = floodcore.sample_files("canoas")
    directory = data / "canoas" / "layers"
    reference = data / "canoas" / "flooded-streets.tif"
    result = floodcore.detect(
        files["pre"], files["post"], tmp_path_factory.mktemp("canoas") / "run", request.param, reference
    )
    return result, floodcore.Layers(
        districts=directory / "districts.geojson",
        population=directory / "census.geojson",
        facilities=[directory / "health.geojson", directory / "schools.geojson"],
        roads=directory / "bus-routes.geojson",
    )


def test_impact_canoas_ranks_mathias_velho_first(canoas):
    impact = floodcore.impact(*canoas)
    assert "Mathias Velho" in (impact.districts[0]["district"], impact.check_first[0]["district"])


@pytest.mark.parametrize(
    ("districts", "min_fraction", "max_fraction"),
    [({"Mathias Velho"}, 0, 0), ({"Guajuviras", "Estância Velha"}, 0.7, 1)],
)
def test_impact_canoas_open_fraction(canoas, districts, min_fraction, max_fraction):
    counts = Counter(row["access"] for row in floodcore.impact(*canoas).facilities if row["district"] in districts)
    assert min_fraction <= counts["open"] / counts.total() <= max_fraction


def test_impact_canoas_district_accuracy_matches_total(canoas):
    rows = floodcore.impact(*canoas).district_accuracy
    recall = np.average([row["recall"] for row in rows], weights=[row["reference_km2"] for row in rows])
    assert recall == pytest.approx(canoas[0].metrics["recall"], abs=0.02)


def test_list_check_first_places_canoas(canoas):
    assert list_check_first_places(canoas[0])[0]["district"] == "Canoas"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_report_canoas_first_page_names_hidden_districts(canoas, tmp_path):
    first_page = read_pdf_pages(floodcore.report(canoas[0], tmp_path / "b.pdf", canoas[1]))[0]
    assert_contains_text(first_page, "Check first", "Mathias Velho", "Harmonia")
