"""The towns, roads and facilities that a map draws."""

from typing import NamedTuple

import numpy as np
import pytest
import shapely
from affine import Affine

import floodcore
from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.rendering import symbols
from floodcore.rendering.features import MapFeatures, build_map_features, find_world_towns
from tests.support.scenes import UTM, write_geojson_layer, write_pair

ANTIMERIDIAN = {"crs": "EPSG:32760", "transform": Affine(10, 0, 817_500, 0, -10, 8_140_000)}


class RoadScene(NamedTuple):
    result: floodcore.Result
    features: MapFeatures
    view: Grid
    road_row: int


@pytest.fixture(scope="module", params=[UTM, ANTIMERIDIAN], ids=["Iraq", "antimeridian"])
def road_scene(flood, tmp_path_factory, request):
    """A road across the widest row of the flood, with a village and a clinic at each end."""
    directory, georeference = tmp_path_factory.mktemp("road"), request.param
    row = int(flood.truth.sum(1).argmax())
    endpoints = [shapely.Point(3, row), shapely.Point(417, row)]
    road = shapely.segmentize(shapely.LineString([(0, row + 0.5), (420, row + 0.5)]), 20)
    layers = floodcore.Layers(
        roads=write_geojson_layer(directory / "roads.geojson", [road], georeference, highway=["primary"]),
        facilities=write_geojson_layer(directory / "clinics.geojson", endpoints, georeference, name=["West", "East"]),
        settlements=write_geojson_layer(directory / "villages.geojson", endpoints, georeference, name=["West", "East"]),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOODCORE_HOME", str(tmp_path_factory.mktemp("home")))
        result = floodcore.detect(**write_pair(directory, flood, georeference), out=directory / "run")
        features = build_map_features(result, layers, floodcore.impact(result, layers))
    return RoadScene(result, features, mercator.fit_view_to_grid(result.grid, 840, 840), row)


def test_draw_roads_flooded_sections_are_red(road_scene):
    result, features, view, row = road_scene
    columns = np.arange(5, 415)
    positions = result.grid.to_lonlat(columns + 0.5, np.full(410, row + 0.5))
    view_columns, view_rows = np.array(mercator.project_to_pixels(view, *positions), int)
    is_red = (symbols.draw_roads(features.roads, view)[view_rows, view_columns] == symbols.RED).all(1)
    assert is_red.any()
    assert (is_red == result.read_flood_mask(result.grid.window)[row, columns]).mean() > 0.93


def test_build_map_features_classifies_clinics_as_health(road_scene):
    assert {facility.kind for facility in road_scene.features.facilities} == {"health"}


def test_build_map_features_positions_are_inside_view(road_scene):
    for feature in (*road_scene.features.towns, *road_scene.features.facilities):
        column, _ = mercator.project_to_pixels(road_scene.view, feature.longitude, feature.latitude)
        assert 0 < column < road_scene.view.width


def test_find_world_towns_across_antimeridian():
    longitudes = {town.name: town.longitude for town in find_world_towns((176, -22, 186, -15))}
    assert 178 < longitudes["Suva"] < 179
    assert max(longitudes.values()) > 184
