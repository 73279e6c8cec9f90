"""Population tiles from GHS-POP."""

import numpy as np
import pytest

import floodcore
from floodcore.catalog.providers import ghsl
from tests.catalog.helpers import create_layer_request
from tests.support import exposure, servers
from tests.support.scenes import read_first_band


def test_list_tile_names_matches_published_tiles():
    assert ghsl.list_tile_names((-17.5, 14.6, -17.3, 14.8)) == ["R8_C17"]  # Dakar
    assert ghsl.list_tile_names((90.3, 23.7, 90.5, 23.9)) == ["R7_C28"]  # Dhaka


def test_fetch_population_requires_every_tile_across_antimeridian(tmp_path, monkeypatch):
    exposure.write_population_tile(tmp_path, 11, 36, 180, -17)
    with servers.serve_directory(tmp_path) as server:
        monkeypatch.setenv("FLOODCORE_POPULATION_URL", f"{server.url}/ghsl")
        with pytest.raises(floodcore.CatalogError, match="R11_C1.zip"):
            ghsl.fetch_population(create_layer_request(180, -17, tmp_path / "cache"), tmp_path / "people.tif")
        exposure.write_population_tile(tmp_path, 11, 1, -180, -17)
        ghsl.fetch_population(create_layer_request(180, -17, tmp_path / "cache"), tmp_path / "people.tif")
    assert np.unique(read_first_band(tmp_path / "people.tif")).tolist() == [exposure.POPULATION_PER_CELL]
