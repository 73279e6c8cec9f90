"""Helpers shared by the tests of the catalogue."""

import datetime

import pytest
from affine import Affine

import floodcore
from floodcore.catalog.providers.base import LayerRequest
from floodcore.geo.grid import Grid

EVENT_DATE = datetime.date(2021, 12, 17)


def fetch_scenes(server, output_directory, **options):
    return floodcore.fetch(
        options.pop("bbox", server.bbox),
        options.pop("event", EVENT_DATE),
        output_directory,
        server.catalog,
        **{"baseline": 1} | options,
    )


def build_fetch_arguments(server, event=EVENT_DATE):
    return ["fetch", f"--bbox={','.join(map(str, server.bbox))}", "--event", str(event), "--catalog", server.catalog]


def capture_error(action, *arguments, **options):
    with pytest.raises(floodcore.FloodcoreError) as raised:
        action(*arguments, **options)
    return raised.value


def get_warning_codes(fetched):
    return [warning.code for warning in fetched.warnings]


def create_layer_request(longitude, latitude, cache):
    """Return a request for a map of 0.2 degrees around `longitude` and `latitude`."""
    grid = Grid("EPSG:4326", Affine(1e-4, 0, longitude - 0.1, 0, -1e-4, latitude + 0.1), 2000, 2000)
    return LayerRequest(grid, datetime.date(2021, 1, 1), "", cache, lambda fraction_done: None)
