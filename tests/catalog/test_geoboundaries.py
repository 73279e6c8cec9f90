"""The choice of an administrative level from geoBoundaries."""

import json

import numpy as np
import pytest
import shapely

from floodcore.catalog.providers import geoboundaries
from floodcore.layers import gazetteer
from floodcore.layers.districts import open_districts
from tests.catalog.helpers import create_layer_request
from tests.support import exposure, servers

COUNTRY = shapely.box(-58, -35, -53, -30)


TOWN = shapely.box(-56.6, -33.4, -56.5, -33.3)


LAND = shapely.box(-58, -35, -56.5, -30)


def test_fetch_districts_warns_until_both_countries_are_covered(tmp_path, monkeypatch):
    request = create_layer_request(34.1, 0.46, tmp_path / "cache")
    with servers.serve_directory(tmp_path) as server:
        monkeypatch.setenv("FLOODCORE_BOUNDARIES_URL", f"{server.url}/gbOpen")
        exposure.write_boundaries(tmp_path, server.url, "KEN", {"East": shapely.box(34.1, 0, 35, 1).__geo_interface__})
        (warning,) = geoboundaries.fetch_districts(request, tmp_path / "districts.geojson")
        assert "cover 50%" in warning
        exposure.write_boundaries(tmp_path, server.url, "UGA", {"West": shapely.box(33, 0, 34.1, 1).__geo_interface__})
        assert geoboundaries.fetch_districts(request, tmp_path / "districts.geojson") == []
    written = json.loads((tmp_path / "districts.geojson").read_text("utf-8"))
    assert {feature["properties"]["shapeName"] for feature in written["features"]} == {"East", "West"}


def test_fetch_districts_accepts_invalid_names(tmp_path, monkeypatch):
    """geoBoundaries leaves `shapeName` empty where the name is unknown."""
    request = create_layer_request(34.76, -0.1, tmp_path / "cache")
    shapes = {"Nyand\ufffd": shapely.box(34, -1, 34.76, 1), "": shapely.box(34.76, -1, 35, 1)}
    with servers.serve_directory(tmp_path) as server:
        monkeypatch.setenv("FLOODCORE_BOUNDARIES_URL", f"{server.url}/gbOpen")
        exposure.write_boundaries(
            tmp_path, server.url, "KEN", {name: shape.__geo_interface__ for name, shape in shapes.items()}
        )
        geoboundaries.fetch_districts(request, tmp_path / "districts.geojson")
    assert [item.name for item in open_districts(tmp_path / "districts.geojson", request.grid)] == ["Nyand?", "1B1"]


def test_load_alpha3_codes_covers_every_country():
    codes = geoboundaries._load_alpha3_codes()
    table = gazetteer._load_town_index()
    used_codes = {fragment[-2:].decode() for fragment in map(bytes, np.split(table.text, table.starts[1:-1]))}
    assert (
        {gazetteer.get_country_code(gazetteer._load_country_names().get(code, code)) for code in used_codes}
        == used_codes
        <= set(codes)
    )
    assert [codes[code] for code in ("CD", "DE", "MM", "SS", "YE")] == ["COD", "DEU", "MMR", "SSD", "YEM"]


@pytest.mark.parametrize(
    ("levels", "expected_level"),
    [
        ({"ADM1": COUNTRY, "ADM2": COUNTRY}, "ADM2"),
        ({"ADM1": COUNTRY, "ADM2": TOWN}, "ADM1"),
        ({"ADM1": COUNTRY, "ADM2": shapely.box(-55, -32, -54, -31)}, "ADM1"),
        ({"ADM1": LAND.buffer(0.001), "ADM2": LAND}, "ADM2"),
        ({"ADM0": COUNTRY, "ADM4": COUNTRY, "ADM3": COUNTRY}, "ADM3"),
        ({"ADM4": COUNTRY}, "ADM4"),
    ],
)
def test_fetch_districts_selects_covering_level(tmp_path, monkeypatch, levels, expected_level):
    with servers.serve_directory(tmp_path) as server:
        monkeypatch.setenv("FLOODCORE_BOUNDARIES_URL", server.url)
        entries = []
        for level, shape in levels.items():
            feature = {"type": "Feature", "properties": {"shapeName": level}, "geometry": shape.__geo_interface__}
            (tmp_path / level).write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
            entry = dict.fromkeys(("boundaryName", "boundarySource", "boundaryLicense", "boundaryType"), level)
            entries.append(
                entry | dict.fromkeys(("gjDownloadURL", "simplifiedGeometryGeoJSON"), f"{server.url}/{level}")
            )
        (tmp_path / "URY/ALL").mkdir(parents=True)
        (tmp_path / "URY/ALL/index.json").write_text(json.dumps(entries))
        geoboundaries.fetch_districts(
            create_layer_request(-56.5, -33.4, tmp_path / "cache"), path := tmp_path / "districts.geojson"
        )
    assert [feature["properties"]["shapeName"] for feature in json.loads(path.read_bytes())["features"]] == [
        expected_level
    ]


@pytest.mark.parametrize(("longitude", "latitude", "code"), [(55.45, -20.9, "REU"), (45.2, -12.8, "MYT")])
def test_find_country_codes_includes_overseas_territory(tmp_path, longitude, latitude, code):
    assert geoboundaries.find_country_codes(create_layer_request(longitude, latitude, tmp_path).grid)[0] == code
