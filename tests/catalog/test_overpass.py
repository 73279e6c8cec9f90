"""Responses and errors of an Overpass server."""

import json
from datetime import date
from types import SimpleNamespace

import pytest
import shapely

import floodcore
from floodcore.catalog.providers import overpass
from floodcore.catalog.providers.base import LayerRequest
from floodcore.geo.grid import Grid
from floodcore.layers import attribution
from tests.support import exposure, servers
from tests.support.scenes import UTM, to_lonlat_geojson

ERROR_PAGE = b'<?xml version="1.0"?>\n<html><title>OSM3S Response</title><p>runtime error: open64: %s</p></html>'


@pytest.fixture
def overpass_server(tmp_path, monkeypatch):
    """A mock server. `delays` records each sleep, and `fetch_layer` returns a layer as GeoJSON."""

    def fetch_layer(layer=overpass.ROADS):
        request = LayerRequest(
            Grid(UTM["crs"], UTM["transform"], 420, 300), date(2021, 1, 1), "", tmp_path, lambda fraction_done: None
        )
        layer.fetch_layer(request, path := tmp_path / "layer.geojson")
        return json.loads(path.read_bytes())

    with servers.serve_directory(tmp_path) as server:
        server.fetch_layer, server.delays = fetch_layer, []
        monkeypatch.setenv("FLOODCORE_OVERPASS_URL", f"{server.url}/overpass")
        monkeypatch.setattr(overpass, "time", SimpleNamespace(sleep=server.delays.append))
        yield server


def test_fetch_layer_retries_error_page(overpass_server):
    overpass_server.intercept = lambda path, body: (
        len(overpass_server.requested_paths) == 1 and (200, ERROR_PAGE % b"protocol_error")
    )
    assert len(overpass_server.fetch_layer()["features"]) == 2


def test_fetch_layer_reports_persistent_error_page(overpass_server):
    overpass_server.intercept = lambda path, body: (200, ERROR_PAGE % b"protocol_error")
    with pytest.raises(floodcore.CatalogError, match="error page"):
        overpass_server.fetch_layer()
    assert len(overpass_server.requested_paths) == 3


def test_fetch_layer_retries_duplicate_query_past_timeout(overpass_server):
    error_response = (200, ERROR_PAGE % b"Dispatcher_Client::request_read_and_idx::duplicate_query")
    overpass_server.intercept = lambda path, body: (
        sum(overpass_server.delays) <= overpass.QUERY_TIMEOUT_S and error_response
    )
    assert len(overpass_server.fetch_layer()["features"]) == 2


def test_fetch_layer_credits_database_date(overpass_server):
    assert "as of 2021-11-30" in overpass_server.fetch_layer()[attribution.CREDIT_KEY]


@pytest.mark.parametrize("key", ["ford", "flood_prone", "access", "disused", "bridge:structure", "shelter_type"])
def test_fetch_layer_keeps_classifying_tag(overpass_server, monkeypatch, key):
    line = shapely.geometry.shape(to_lonlat_geojson(shapely.LineString([(0, 9), (99, 9)])))
    monkeypatch.setattr(exposure, "ELEMENTS", [*exposure.ELEMENTS, (line, {"highway": "track", key: "yes"})])
    assert overpass_server.fetch_layer()["features"][-1]["properties"][key] == "yes"


def test_fetch_layer_includes_ford_node(overpass_server, monkeypatch):
    point = shapely.geometry.shape(to_lonlat_geojson(shapely.Point(210, 150)))
    monkeypatch.setattr(exposure, "ELEMENTS", [*exposure.ELEMENTS, (point, {"ford": "yes"})])
    assert overpass_server.fetch_layer()["features"][-1]["geometry"]["type"] == "Point"


def test_fetch_layer_keeps_campuses_separate(overpass_server):
    rings = [to_lonlat_geojson(shapely.box(left, 10, left + 20, 30))["coordinates"][0] for left in (10, 300)]
    members = [{"type": "way", "geometry": [{"lon": lon, "lat": lat} for lon, lat in ring]} for ring in rings]
    relation = {"type": "relation", "id": 1, "members": members, "tags": {"amenity": "university"}}
    overpass_server.intercept = lambda path, body: (200, json.dumps({"elements": [relation]}).encode())
    (feature,) = overpass_server.fetch_layer(overpass.FACILITIES)["features"]
    assert shapely.geometry.shape(feature["geometry"]).equals(shapely.MultiPolygon([[ring] for ring in rings]))
