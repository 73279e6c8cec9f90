"""Road access on small hand-checked maps. A pixel is 10 m."""

import json

import numpy as np
import pytest
import shapely
from shapely import LineString, Point

import floodcore
from floodcore.analysis.roads.accessibility import assess_access
from floodcore.results.classes import PRE_EVENT_WATER, UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import write_geojson_layer, write_image

HIGHWAY = [(-20, 50.5), (320, 50.5)], {"highway": "primary", "name": "Coast Road", "ref": "A1"}
SPUR = [(150.5, 50.5), (150.5, 250)], {"highway": "residential", "name": "Mill Lane"}
CLINIC = (152, 248)


def make_stripe(pixel_value, rows=slice(100, 120), cols=slice(None)):
    pixel_values = np.zeros((300, 300), "uint8")
    pixel_values[rows, cols] = pixel_value
    return pixel_values


@pytest.fixture
def assess_roads(result, tmp_path):
    def assess_layers(pixel_values, roads, locations=(CLINIC,), threshold=0.5, **extra_layers):
        directory = tmp_path / str(len(list(tmp_path.iterdir())))
        synthetic_result = write_synthetic_result(directory / "run", pixel_values, result, brightness=128)
        keys = {key for _, tags in roads for key in tags}
        columns = {key: [tags.get(key) for _, tags in roads] for key in keys}
        names = [f"Place {index}" for index in range(len(locations))]
        layers = floodcore.Layers(
            roads=write_geojson_layer(
                directory / "roads.geojson", [LineString(points) for points, _ in roads], **columns
            ),
            facilities=write_geojson_layer(directory / "clinics.geojson", map(Point, locations), name=names),
            settlements=write_geojson_layer(directory / "villages.geojson", map(Point, locations), name=names),
            **extra_layers,
        )
        return assess_access(synthetic_result.at(threshold), layers)

    return assess_layers


def get_access_reasons(access):
    return [(row["access"], row["reason"]) for row in access.facilities]


@pytest.mark.parametrize(
    ("pixel_value", "expected"),
    [
        (0, ("open", "no flood seen on route")),
        (PRE_EVENT_WATER, ("open", "no flood seen on route")),
        (FLOOD, ("cut off", "roads flooded")),
        (UNOBSERVED, ("unknown", "route not observed")),
    ],
)
def test_assess_access_single_route(assess_roads, pixel_value, expected):
    access = assess_roads(make_stripe(pixel_value), [HIGHWAY, SPUR])
    assert get_access_reasons(access) == [expected]
    assert access.settlements[0]["access"] == expected[0]


FOOTWAY = [(150.5, 240), (200.5, 240), (200.5, 50.5)], {"highway": "footway"}


def test_assess_access_flooded_sections(assess_roads):
    access = assess_roads(make_stripe(FLOOD), [HIGHWAY, SPUR, FOOTWAY])
    (road,) = access.roads
    assert (road["name"], road["road_class"], road["stretches"]) == ("Mill Lane", "residential", 1)
    assert road["flooded_km"] == pytest.approx(0.2, abs=0.003)
    assert [row["road_class"] for row in access.footways] == ["footway"]
    assert access.stretch_shapes[0].bounds == pytest.approx((150.5, 100, 150.5, 120), abs=0.2)


def test_assess_access_dry_footway(assess_roads):
    assert get_access_reasons(assess_roads(make_stripe(FLOOD, cols=slice(0, 180)), [HIGHWAY, SPUR, FOOTWAY])) == [
        ("cut off", "dry only on foot")
    ]


def test_assess_access_higher_threshold(assess_roads):
    assert assess_roads(make_stripe(FLOOD), [HIGHWAY, SPUR], threshold=0.95).roads == []


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"bridge": "yes"}, ("open", "over a bridge to check")),
        ({"bridge": "F"}, ("cut off", "roads flooded")),
        ({"tunnel": "yes"}, ("unknown", "route not observed")),
    ],
)
def test_assess_access_flooded_structure(assess_roads, tags, expected):
    access = assess_roads(make_stripe(FLOOD), [HIGHWAY, *make_spur(tags)])
    assert get_access_reasons(access) == [expected]
    assert len(access.bridges) == (expected[0] != "cut off")
    assert len(access.roads) == (expected[0] == "cut off")


def make_spur(crossing_tags, **common_tags):
    """Return SPUR as three ways, of which the second spans rows 95 to 125."""
    sections = [((50.5, 95), {}), ((95, 125), crossing_tags), ((125, 250), {})]
    common_tags = common_tags or {"highway": "residential"}
    return [([(150.5, row) for row in rows], common_tags | tags) for rows, tags in sections]


@pytest.mark.parametrize(
    "tags",
    [
        {"bridge": "low_water_crossing"},
        {"bridge": "yes", "ford": "yes"},
        {"bridge": "yes", "flood_prone": "yes"},
        {"bridge": "yes", "osmid": "[11, 12]"},
        {"bridge": "['yes', 'viaduct']", "osmid": "[np.int64(11), np.int64(12)]"},
        {"bridge": "yes", "osmid": [11, 12]},
    ],
    ids=str,
)
def test_assess_access_unreliable_bridge_is_impassable(assess_roads, tags):
    assert get_access_reasons(assess_roads(make_stripe(FLOOD), [HIGHWAY, *make_spur(tags)])) == [
        ("cut off", "roads flooded")
    ]


@pytest.mark.parametrize(
    ("pixel_value", "tags", "expected"),
    [
        (PRE_EVENT_WATER, {"ford": "yes"}, "route not observed"),
        (PRE_EVENT_WATER, {"bridge": "low_water_crossing"}, "route not observed"),
        (PRE_EVENT_WATER, {"ford": "no"}, "no flood seen on route"),
        (0, {"flood_prone": "yes"}, "no flood seen on route"),
        (PRE_EVENT_WATER, {"bridge": "collapsed"}, "road destroyed"),
        (FLOOD, {"bridge": "yes", "damage": "destroyed"}, "road destroyed"),
        (FLOOD, {"bridge": "yes", "osmid": "11"}, "over a bridge to check"),
    ],
    ids=str,
)
def test_assess_access_crossing_tags(assess_roads, pixel_value, tags, expected):
    assert assess_roads(make_stripe(pixel_value), [HIGHWAY, *make_spur(tags)]).facilities[0]["reason"] == expected


def test_assess_access_warns_of_merged_bridge(assess_roads):
    access = assess_roads(make_stripe(FLOOD), [HIGHWAY, *make_spur({"bridge": "yes", "osmid": "[11, 12]"})])
    assert [warning.code for warning in access.warnings] == ["bridges_not_located"]


def test_assess_access_ford_node(result, tmp_path):
    shapes = [LineString(HIGHWAY[0]), LineString([(150.5, 50.5), (150.5, 110), (150.5, 250)]), Point(150.5, 110)]
    roads = write_geojson_layer(
        tmp_path / "roads.geojson", shapes, highway=["primary", "track", None], ford=[None, None, "yes"]
    )
    layers = floodcore.Layers(
        roads=roads, facilities=write_geojson_layer(tmp_path / "clinics.geojson", [Point(CLINIC)])
    )
    assert get_access_reasons(
        assess_access(write_synthetic_result(tmp_path / "run", make_stripe(PRE_EVENT_WATER), result), layers)
    ) == [("unknown", "route not observed")]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"access": "private"}, "no flood seen on route"),
        ({"access": "no", "motor_vehicle": "yes"}, "no flood seen on route"),
        ({"access": "no"}, "roads flooded"),
        ({"access": "['no', 'yes']", "osmid": "[1, 2]"}, "roads flooded"),
        ({"motor_vehicle": "no"}, "dry only on foot"),
        ({"highway": "['track', 'footway']", "osmid": "[1, 2]"}, "dry only on foot"),
        ({"disused": "yes"}, "roads flooded"),
        ({"highway": "disused"}, "roads flooded"),
        ({"highway": None, "abandoned:highway": "track"}, "roads flooded"),
    ],
    ids=str,
)
def test_assess_access_restricted_detour(assess_roads, tags, expected):
    detour = [(150.5, 240), (200.5, 240), (200.5, 50.5)], {"highway": "track"} | tags
    assert (
        assess_roads(make_stripe(FLOOD, cols=slice(0, 180)), [HIGHWAY, SPUR, detour]).facilities[0]["reason"]
        == expected
    )


@pytest.mark.parametrize("encode", [list, json.dumps])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"values": ["is_bridge"], "between": [0.1, 0.9]}, "open"),
        ({"values": ["is_bridge"], "between": [0.22, 0.38]}, "open"),
        ({"values": ["is_bridge"], "between": [0.6, 0.8]}, "cut off"),
        ({"values": ["is_bridge", "is_abandoned"], "between": [0.22, 0.38]}, "unknown"),
    ],
    ids=str,
)
def test_assess_access_overture_flags(assess_roads, encode, rule, expected):
    roads = [(HIGHWAY[0], {"class": "primary"}), (SPUR[0], {"class": "tertiary", "road_flags": encode([rule])})]
    assert assess_roads(make_stripe(FLOOD), roads).facilities[0]["access"] == expected


@pytest.mark.parametrize(
    ("scope", "expected"),
    [(None, "unknown"), ({"heading": "backward", "mode": None}, "open"), ({"mode": ["bicycle"]}, "open")],
)
def test_assess_access_overture_access_restrictions(assess_roads, scope, expected):
    tags = {
        "class": "tertiary",
        "access_restrictions": [{"access_type": "denied", "when": scope, "between": [0.2, 0.4]}],
    }
    assert (
        assess_roads(make_stripe(0), [(HIGHWAY[0], {"class": "primary"}), (SPUR[0], tags)]).facilities[0]["access"]
        == expected
    )


@pytest.mark.parametrize(("has_shared_node", "expected"), [(True, "open"), (False, "unknown")])
def test_assess_access_crossing_on_another_layer(assess_roads, has_shared_node, expected):
    """Without the node, both lines cross at their midpoints, where densification adds a vertex to each."""
    node = [(150, 150)] * has_shared_node
    highway = [(22, 150), *node, (278, 150)], {"highway": "primary"}
    lane = [(150, 22), *node, (150, 278)], {"highway": "residential", "layer": "1"}
    assert assess_roads(make_stripe(0), [highway, lane]).facilities[0]["access"] == expected


@pytest.mark.parametrize("order", [1, -1])
def test_assess_access_untagged_copy_of_ford(assess_roads, order):
    roads = [*make_spur({"bridge": "low_water_crossing"}), *make_spur({"bridge": "T"})][::order]
    assert get_access_reasons(assess_roads(make_stripe(FLOOD), [HIGHWAY, *roads])) == [("cut off", "roads flooded")]


def test_assess_access_probably_flooded_road(assess_roads, tmp_path):
    """The flood fills a valley, but is not seen in the town through which the lane crosses it."""
    pixel_values = make_stripe(FLOOD)
    pixel_values[:, 130:170] = 0
    cover = np.full(pixel_values.shape, 40, "uint8")
    cover[90:130, 130:170] = 50
    heights_m = np.tile(np.abs(np.arange(300, dtype="float32") - 109.5) / 5, (300, 1)).T
    terrain = {
        "land_cover": write_image(tmp_path / "cover.tif", cover),
        "dem": write_image(tmp_path / "dem.tif", heights_m),
    }
    assert get_access_reasons(assess_roads(pixel_values, [HIGHWAY, SPUR], **terrain)) == [
        ("unknown", "route possibly flooded")
    ]


@pytest.mark.parametrize("end_row", [300, 340])
def test_assess_access_route_leaves_map(assess_roads, end_row):
    exit_road = [(150.5, 250), (150.5, end_row)], {"highway": "track"}
    assert get_access_reasons(assess_roads(make_stripe(FLOOD), [HIGHWAY, SPUR, exit_road])) == [
        ("unknown", "route leaves the map")
    ]


@pytest.mark.parametrize(
    ("top", "tags", "expected"),
    [(20, {}, "open"), (50.8, {}, "open"), (53, {}, "unknown"), (20, {"bridge": "T"}, "unknown")],
)
def test_assess_access_junction_without_shared_vertex(assess_roads, top, tags, expected):
    upper = [(150.5, top), (150.5, 80)], {"highway": "residential", **tags}
    lower = [(150.5, 80), (150.5, 250)], {"highway": "residential"}
    assert assess_roads(make_stripe(0), [HIGHWAY, upper, lower]).facilities[0]["access"] == expected


@pytest.mark.parametrize("classes", [("primary", "tertiary"), (None, None)])
def test_assess_access_dense_streets_are_not_main_network(assess_roads, classes):
    main, minor = ({"highway": name} if name else {} for name in classes)
    streets = [([(110, row), (190, row)], minor) for row in range(150, 250, 2)]
    access = assess_roads(make_stripe(FLOOD), [(HIGHWAY[0], main), (SPUR[0], minor), *streets], [CLINIC, (20, 52)])
    assert [row["access"] for row in access.facilities] == ["cut off", "open"]


def test_assess_access_enclosed_highway_is_cut_off(assess_roads):
    pixel_values = np.maximum(
        make_stripe(FLOOD, slice(None), slice(30, 40)), make_stripe(FLOOD, slice(None), slice(280, 290))
    )
    access = assess_roads(pixel_values, [HIGHWAY, SPUR], [CLINIC, (10, 52), (295, 52)])
    assert [row["access"] for row in access.facilities] == ["cut off", "open", "unknown"]


def test_assess_access_links_to_road(assess_roads):
    access = assess_roads(
        make_stripe(FLOOD, slice(56, 60), slice(0, 100)), [HIGHWAY], [(50, 65), (200, 65), (200, 280)]
    )
    assert get_access_reasons(access) == [
        ("cut off", "roads flooded"),
        ("open", "no flood seen on route"),
        ("unknown", "no road nearby"),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_assess_access_matches_vector_overlay(assess_roads, seed):
    """The expected result is the connectivity of the roads minus the flood polygons, computed by GEOS."""
    rng = np.random.default_rng(seed)
    pixel_values = np.zeros((300, 300), "uint8")
    corners = rng.integers((5, 70), 260, (14, 2)).tolist()
    for col, row in corners:
        pixel_values[row : row + 30, col : col + 30] = FLOOD
    flood_shape = shapely.union_all([shapely.box(col, row, col + 30, row + 30) for col, row in corners])
    highway = LineString([(10, 50.5), (290, 50.5)])
    lanes = [LineString([(rng.uniform(20, 280), 40), *rng.uniform((10, 70), 290, (1, 2))]) for _ in range(12)]
    locations = [lane.coords[-1] for lane in lanes]
    dry = shapely.get_parts((shapely.union_all([highway, *lanes]) - flood_shape).buffer(0.001))
    (main,) = [component for component in dry if component.intersects(highway)]
    roads = [(highway.coords, {"highway": "trunk"}), *((lane.coords, {"highway": "track"}) for lane in lanes)]
    access = assess_roads(pixel_values, roads, locations)
    expected = ["open" if main.intersects(Point(location)) else "cut off" for location in locations]
    assert set(expected) == {"open", "cut off"}
    assert [row["access"] for row in access.facilities] == expected
    flooded_km = sum((lane & flood_shape).length for lane in lanes) / 100
    assert access.roads[0]["flooded_km"] == pytest.approx(flooded_km, rel=0.01)
