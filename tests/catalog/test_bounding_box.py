"""Bounding boxes, and their lookup by town name."""

import pytest

import floodcore
from floodcore.catalog import bounding_box
from tests.catalog.helpers import capture_error


def test_clip_to_bbox_unwraps_antimeridian():
    bbox = (179.8, -17.1, -179.8, -16.9)
    wrapped_footprint = {
        "type": "Polygon",
        "coordinates": [[[179, -18], [-179, -18], [-179, -16], [179, -16], [179, -18]]],
    }
    assert bounding_box.clip_to_bbox(wrapped_footprint, bbox).equals(bounding_box.to_geometry(bbox))
    assert not bounding_box.clip_to_bbox(wrapped_footprint, (0, -17, 1, -16)).area


@pytest.mark.parametrize(
    ("query", "label"),
    [
        ("erbil", "Erbil, Erbil, Iraq"),
        ("LODZ", "Łódź, Łódź Voivodeship, Poland"),
        ("aynkawah", "‘Aynkāwah, Erbil, Iraq"),
        ("Hyderabad", "Hyderābād, Telangana, India"),
        ("hyderabad, pakistan", "Hyderabad, Sindh, Pakistan"),
        ("Hyderabad, PK", "Hyderabad, Sindh, Pakistan"),
        ("York, UK", "York, England"),
        ("Beira, Moçambique", "Beira, Sofala"),
        ("Sfax, Tunisie", "Sfax, Sfax"),
        ("Porto Aleg", "Porto Alegre, Rio Grande do Sul, Brazil"),
        ("Derna, Libya", "Darnah, Darnah"),
        ("Kisummu", "Kisumu, Kisumu County, Kenya"),
    ],
)
def test_find_towns_matches_informal_query(query, label):
    assert floodcore.find_towns(query)[0].label.startswith(label)


@pytest.mark.parametrize("query", ["", " , ", "qqqxxx", pytest.param("a" * 10**6, id="very long"), "Erbil, Peru"])
def test_find_towns_returns_nothing_without_match(query):
    assert floodcore.find_towns(query) == []


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("أربيل", "Latin letters"),
        ("Kano, Niger", "Kano"),
        ("Hyderabad", "Pakistan"),
        ("Kisummu", "Kenya"),
        ("Derna", "Romania"),
    ],
)
def test_resolve_bbox_rejects_uncertain_town(query, expected_text):
    assert expected_text in str(capture_error(bounding_box.resolve_bbox, query))


def test_resolve_bbox_accepts_small_town_with_country():
    assert bounding_box.resolve_bbox("Derna, Romania")


def test_resolve_bbox_applies_width():
    assert bounding_box.compute_area_km2(bounding_box.resolve_bbox("Erbil", 20)) == pytest.approx(400, 0.01)


def test_resolve_bbox_crosses_antimeridian():
    west, _, east, _ = bounding_box.resolve_bbox("Labasa, Fiji", 200)
    assert west > 0 > east


@pytest.mark.parametrize(("width_km", "code"), [(0, "not_a_width"), (1e6, "area_too_large")])
def test_resolve_bbox_rejects_invalid_width(width_km, code):
    assert capture_error(bounding_box.resolve_bbox, "Erbil", width_km).code == code
