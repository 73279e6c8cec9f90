"""Grouping of STAC items into passes."""

import datetime

import pytest

import floodcore
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.selection import search_with_fallback


def test_search_joins_pass_across_equator(server):
    search_result = search_with_fallback(Catalogue(server.catalog), (34.0, -0.3, 34.6, 0.3), datetime.date(2020, 5, 1))
    assert [(satellite_pass.orbit, satellite_pass.coverage) for satellite_pass in search_result.passes] == [
        (130, pytest.approx(1))
    ] * 3


def test_select_passes_matches_orbit_north_of_equator(server):
    north = search_with_fallback(
        Catalogue(server.catalog), (34.0, 0.1, 34.6, 0.3), datetime.date(2020, 5, 1)
    ).select_passes()
    assert len(north.baseline) == 2 and north.warnings == []  # its slices have orbits 131, 130 and 131


def test_find_passes_separates_satellites_minutes_apart(server):
    assert [
        satellite_pass.orbit
        for satellite_pass in floodcore.find_passes((10.2, 51, 10.5, 51.2), "2020-04-20", server.catalog)
    ] == [
        22,
        95,
    ]


def test_find_passes_covers_area_across_antimeridian(server):
    bbox = (179.8, -17.1, -179.8, -16.9)
    assert [
        satellite_pass.coverage for satellite_pass in floodcore.find_passes(bbox, "2020-04-20", server.catalog)
    ] == pytest.approx([1] * 3)
