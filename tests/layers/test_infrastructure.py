"""Which features of each provider's layers are counted. A pixel is 10 m."""

import json
import time

import numpy as np
import pytest
import shapely
from shapely import LineString, Point

import floodcore
from floodcore.cli.main import run_command
from floodcore.geo.grid import Grid
from floodcore.layers import duplicates
from floodcore.layers.infrastructure import open_buildings, open_facilities, open_roads
from floodcore.layers.providers.schemas import FeatureId
from floodcore.results.classes import UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import UTM, write_geojson_layer

GRID = Grid(UTM["crs"], UTM["transform"], 300, 300)
POINT, OTHER_POINT = Point(20, 100), Point(80, 100)
SQUARE, OTHER_SQUARE = shapely.box(20, 20, 24, 24), shapely.box(80, 20, 84, 24)


@pytest.fixture
def write_layer(tmp_path):
    def write_features(*features, stem=None):
        keys = {key for _, tags in features for key in tags}
        columns = {key: [tags.get(key) for _, tags in features] for key in keys}
        path = tmp_path / f"{stem or len(list(tmp_path.iterdir()))}.geojson"
        return write_geojson_layer(path, [shape for shape, _ in features], **columns)

    return write_features


def make_line(*cols, row=50):
    return LineString([(col, row) for col in cols])


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"amenity": "shelter"}, ["shelter"]),
        ({"amenity": "shelter", "shelter_type": "cyclone_shelter"}, ["shelter"]),
        ({"amenity": "shelter", "shelter_type": "public_transport"}, []),
        ({"amenity": "shelter", "shelter_ty": "picnic_shelter"}, []),
        ({"amenity": "shelter", "highway": "bus_stop"}, []),
        ({"other_tags": '"amenity"=>"shelter","shelter_type"=>"public_transport"'}, []),
        ({"amenity": "bar", "building": "church"}, []),
        ({"building": "school"}, ["school"]),
        ({"amenity": "cafe;pharmacy"}, ["pharmacy"]),
        ({"amenity": "school", "disused": "yes"}, []),
        ({"name": "Joe's", "craft": "brewery"}, []),
        ({"fclass": "shelter"}, []),
        ({"fclass": "shelter", "name": "Cyclone Centre"}, ["shelter"]),
        ({"#loc+amenity": "pharmacy"}, ["pharmacy"]),
    ],
    ids=str,
)
def test_open_facilities_osm_tags(write_layer, tags, expected):
    path = write_layer((POINT, {"osm_id": 1, "amenity": "hospital"}), (OTHER_POINT, {"osm_id": 2} | tags))
    assert open_facilities(path, GRID).types == ["hospital", *expected]


def test_open_facilities_geofabrik_transport_layers(write_layer, tmp_path):
    themes = {"pois": "hospital bar", "transport": "ferry_terminal bus_stop", "traffic": "fuel crossing"}
    for theme, classes in themes.items():
        features = zip((POINT, OTHER_POINT), ({"fclass": value} for value in classes.split()), strict=True)
        write_layer(*features, stem=f"gis_osm_{theme}_free_1")
    assert sorted(open_facilities(tmp_path, GRID).types) == ["ferry_terminal", "fuel", "hospital"]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"categories": {"primary": "elementary_school"}}, ["school"]),
        ({"categories": '{"primary": "police_department"}'}, ["police"]),
        ({"taxonomy": {"primary": "law_school"}, "basic_category": "college_university"}, ["university"]),
        ({"categories": {"primary": "animal_hospital"}}, []),
        ({"categories": {"primary": "bar", "alternate": ["hospital"]}}, []),
        ({"basic_category": "hospital", "operating_status": "permanently_closed"}, []),
        ({"type": "place"}, []),
    ],
    ids=str,
)
def test_open_facilities_overture_categories(write_layer, tags, expected):
    path = write_layer((POINT, {"id": "a", "basic_category": "hospital"}), (OTHER_POINT, {"id": "b"} | tags))
    assert open_facilities(path, GRID).types == ["hospital", *expected]


@pytest.mark.parametrize(
    "tags",
    [
        {"names": {"primary": "General"}, "basic_category": "hospital"},
        {"names.primary": "General", "categories.primary": "hospital"},
        {"osm_id": 1, "#loc +name": "General", "#loc+amenity": "hospital"},
        {"#adm1+name": "North", "#loc+name+i_en": "General", "#loc+type": "hospital"},
    ],
    ids=str,
)
def test_open_facilities_name_by_schema(write_layer, tags):
    facilities = open_facilities(write_layer((POINT, tags)), GRID)
    assert (facilities.names, facilities.types) == (["General"], ["hospital"])


@pytest.mark.parametrize(
    ("first", "second", "expected_count"),
    [
        ((POINT, {"name": "A"}), (POINT, {"name": "A"}), 1),
        ((POINT, {"name": "A"}), (POINT, {"name": "B"}), 2),
        ((POINT, {"name": "A"}), (OTHER_POINT, {"name": "A"}), 2),
        ((POINT, {"name": "A", "id": 1}), (OTHER_POINT, {"name": "B", "id": 1}), 2),
        ((POINT, {"@id": "node/7", "amenity": "school"}), (OTHER_POINT, {"@id": "n7", "amenity": "school"}), 1),
        ((POINT, {"@id": "node/7", "amenity": "school"}), (SQUARE, {"@id": "way/7", "amenity": "school"}), 2),
        ((POINT, {"osm_id": 7, "fclass": "school"}), (SQUARE, {"osm_id": 7, "fclass": "school"}), 2),
    ],
    ids=str,
)
@pytest.mark.parametrize("file_count", [1, 2])
def test_open_facilities_duplicates(write_layer, first, second, expected_count, file_count):
    paths = write_layer(first, second) if file_count == 1 else [write_layer(first), write_layer(second)]
    assert len(open_facilities(paths, GRID).shapes) == expected_count


def test_open_facilities_distinct_rows_at_one_point(write_layer):
    features = [(POINT, {"name": "Primary School", "code": code}) for code in ("S1", "S2")]
    assert len(open_facilities([write_layer(*features), write_layer(*features)], GRID).shapes) == 2


@pytest.mark.parametrize(
    "feature",
    [
        (Point(22, 20), {"building": "yes"}),
        (OTHER_POINT, {"building": "entrance"}),
        (OTHER_SQUARE, {"building:part": "yes"}),
        (OTHER_SQUARE, {"building": "no"}),
        (shapely.reverse(SQUARE), {"building": "house"}),
        (shapely.transform(SQUARE, lambda points: points + 0.006), {"building": "house"}),
    ],
    ids=str,
)
def test_open_buildings_drops_feature(write_layer, feature):
    path = write_layer((SQUARE, {"osm_id": 1, "building": "house"}), (feature[0], {"osm_id": 2} | feature[1]))
    assert len(open_buildings(path, GRID).shapes) == 1


def test_open_buildings_unites_clipped_copies(write_layer):
    halves = shapely.box(20, 20, 22, 24), shapely.box(22, 20, 24, 24)
    (building,) = open_buildings([write_layer((half, {"osm_id": 5})) for half in halves], GRID).shapes
    assert building.area == pytest.approx(SQUARE.area, 0.01)


def test_open_buildings_way_with_id_of_relation(write_layer):
    path = write_layer((SQUARE, {"osm_id": "5"}), (shapely.box(24, 20, 28, 24), {"osm_way_id": "5"}))
    assert len(open_buildings(path, GRID).shapes) == 2


@pytest.mark.parametrize(
    ("first", "second", "expected_pixels"),
    [
        ((make_line(10, 110), {}), (make_line(110, 10), {}), 100),
        ((make_line(10, 40, 80), {}), (make_line(55, 90, 110), {}), 100),
        ((make_line(10, 110), {}), (make_line(30, 60), {}), 100),
        ((make_line(10, 60), {"osmid": 1}), (make_line(60, 110), {"osmid": 1}), 100),
        ((make_line(10, 110), {"osm_id": 1}), (make_line(10, 110, row=50.2), {"osm_id": 1}), 100),
        ((make_line(10, 110), {"osm_id": 1}), (make_line(10, 110, row=50.2), {"osm_id": 2}), 200),
        ((make_line(10, 110), {"osm_id": 1, "layer": 1}), (make_line(10, 110), {"osm_id": 2, "layer": 2}), 200),
    ],
    ids=["reversed", "clipped", "contained", "consecutive", "revised", "parallel", "stacked"],
)
def test_open_roads_duplicates(write_layer, first, second, expected_pixels):
    roads = open_roads([write_layer(first), write_layer(second)], GRID)
    assert shapely.length(roads.shapes).sum() == pytest.approx(expected_pixels, abs=0.1)


def test_merge_duplicates_constant_id_takes_linear_time():
    count = 5000  # comparing all pairs would take minutes
    shapes = shapely.points(np.arange(count) * 10, 0)
    identities = [duplicates.FeatureIdentity(0, FeatureId("1"), str(index)) for index in range(count)]
    start = time.process_time()
    assert len(duplicates.merge_duplicates(shapes, identities, np.array([10, 10]))[0]) == count
    assert time.process_time() - start < 10


@pytest.mark.parametrize(("pixel_value", "expected"), [(FLOOD, "flooded"), (UNOBSERVED, "not observed")])
def test_impact_multipart_facility(result, tmp_path, write_layer, pixel_value, expected):
    pixels = np.zeros((300, 300), "uint8")
    pixels[15:30, 15:30] = pixel_value
    campuses = write_layer((shapely.MultiPolygon([SQUARE, shapely.box(100, 100, 140, 140)]), {"name": "University"}))
    impact = floodcore.impact(
        write_synthetic_result(tmp_path / "run", pixels, result), floodcore.Layers(facilities=campuses)
    )
    assert [row["state"] for row in impact.facilities] == [expected]


@pytest.fixture
def mixed_roads(write_layer):
    return write_layer(
        (make_line(10, 110), {"highway": "primary"}),
        (make_line(10, 110), {"highway": "primary"}),
        (make_line(10, 110, row=60), {"waterway": "river"}),
        (make_line(10, 110, row=70), {"highway": "abandoned"}),
        (make_line(10, 110, row=-20), {"highway": "primary"}),
        (make_line(10, 110, row=-9000), {"highway": "primary"}),
    )


def test_impact_json_layer_counts(result, mixed_roads, capsys):
    run_command(["impact", str(result.folder), "--roads", str(mixed_roads), "--json"])
    expected = {"no_position": 0, "off_map": 2, "other_type": 1, "not_in_use": 1, "no_value": 0, "duplicate": 1}
    totals = {"layer": "roads", "read": 6, "counted": 1, "dropped": 5}
    assert json.loads(capsys.readouterr().out)["layer_counts"] == [totals | expected]


def test_impact_text_layer_counts(result, mixed_roads, capsys):
    run_command(["impact", str(result.folder), "--roads", str(mixed_roads)])
    assert "Roads: 6 read, 1 counted, 5 dropped. Off the map: 2. Of another type: 1." in capsys.readouterr().out


def test_export_prints_layer_counts(result, mixed_roads, tmp_path, capsys):
    run_command(
        ["export", str(result.folder), "--roads", str(mixed_roads), "--what", "roads", "--out", str(tmp_path / "a.csv")]
    )
    assert "Roads: 6 read, 1 counted, 5 dropped." in capsys.readouterr().err


def test_impact_duplicate_district(result, write_layer):
    districts = write_layer((SQUARE, {"name": "North"}), (SQUARE, {"name": "North"}), (OTHER_SQUARE, {"name": "South"}))
    (row,) = floodcore.impact(result, floodcore.Layers(districts=districts)).layer_counts
    assert (row["counted"], row["duplicate"]) == (2, 1)
