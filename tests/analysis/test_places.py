"""Countries, towns and default titles, against known coordinates."""

import json

import numpy as np
import pytest
from affine import Affine
from shapely import Point

import floodcore
from floodcore.analysis.places import nearest_places
from floodcore.cli.main import run_command
from floodcore.geo.grid import Grid
from floodcore.inference.titles import describe_location
from tests.support.layers import BERN
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import write_geojson_layer, write_pair


def make_georeference(longitude, latitude):
    """Return the georeference of 300 x 300 pixels of 0.0001 degrees, centred on `longitude` and `latitude`."""
    return {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, longitude - 0.015, 0, -1e-4, latitude + 0.015)}


@pytest.mark.parametrize(
    ("point", "expected"),
    [
        (BERN, "Bern area, Switzerland"),
        ((7.746, 48.584), "Strasbourg area"),  # Germany is 4 km away
        ((12.0, 23.0), "23.00°N 12.00°E"),
        ((-150.0, -40.0), "40.00°S 150.00°W"),
    ],
)
def test_describe_location_by_coordinates(point, expected):
    assert describe_location(Grid(**make_georeference(*point), width=300, height=300)) == expected


def test_detect_default_title(flood, tmp_path):
    scenes = write_pair(tmp_path, flood, make_georeference(*BERN))
    result = floodcore.detect(scenes["pre"], scenes["post"], tmp_path / "run", "otsu", post_date="2021-07-16")
    assert result.record.title == "Bern area, Switzerland, 2021-07-16"
    assert floodcore.relabel(result, post_date="2021-07-18").record.title == "Bern area, Switzerland, 2021-07-18"


def test_nearest_places_by_patch(result, tmp_path, monkeypatch):
    monkeypatch.setattr("floodcore.geo.components.DEFAULT_WINDOW_SIZE_PX", 64)
    pixel_values = np.zeros((300, 300), "uint8")
    pixel_values[10:100, 10:100] = FLOOD
    pixel_values[250:290, 250:290] = FLOOD
    points = [Point(50, 50), Point(150, 50), Point(270, 270), Point(20, 280)]
    villages = write_geojson_layer(tmp_path / "villages.geojson", points, name=["Wet", "Near", "Other", "Far"])
    places = nearest_places(
        write_synthetic_result(tmp_path / "run", pixel_values, result), floodcore.Layers(settlements=villages)
    )
    assert [(row["places_in"], row["places_beside"]) for row in places.patches] == [
        (["Wet"], ["Near"]),
        (["Other"], []),
    ]


def test_places_command_real_result(result, tmp_path, capsys):
    pixel_values = np.full((300, 300), FLOOD, "uint8")
    real = write_synthetic_result(tmp_path / "real", pixel_values, result, make_georeference(*BERN))
    assert run_command(["places", str(real.folder), "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert (output["country"], output["towns"][0]["name"]) == ("Switzerland", "Bern")
    assert "Bern" in output["patches"][0]["places_in"]


def test_places_command_simulated_result(result, tmp_path, capsys):
    pixel_values = np.full((300, 300), FLOOD, "uint8")
    simulated = write_synthetic_result(
        tmp_path / "simulated", pixel_values, result, make_georeference(*BERN), simulated=True
    )
    assert run_command(["places", str(simulated.folder)]) == 0
    assert "Bern" not in capsys.readouterr().out
