"""The true-colour layer, against the mock catalogue."""

from datetime import date

import pytest

from floodcore.catalog.providers.base import LayerRequest
from floodcore.catalog.providers.sentinel2 import fetch_true_colour
from floodcore.errors import CatalogError
from floodcore.layers.optical import open_optical_image
from tests.support.layers import GRID


def fetch_image(server, directory, day):
    request = LayerRequest(GRID, day, server.catalog, directory, lambda fraction: None)
    return fetch_true_colour(request, directory / "image.tif")


def test_fetch_true_colour_selects_clearest_early_image(server, tmp_path):
    assert fetch_image(server, tmp_path, date(2021, 12, 17)) == []
    image = open_optical_image(tmp_path / "image.tif", GRID)
    assert image.date == "2021-12-20"
    assert (image.render(GRID) == (150, 100, 50, 255)).all()


def test_fetch_true_colour_without_image(server, tmp_path):
    with pytest.raises(CatalogError, match="no Sentinel-2 image with a clear view"):
        fetch_image(server, tmp_path, date(2022, 6, 17))
