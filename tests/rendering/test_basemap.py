import pytest

from floodcore.geo import mercator
from floodcore.rendering import basemap


def test_draw_basemap_across_antimeridian():
    view = mercator.fit_view_to_bounds((176, -20, 184, -15), 400, 400)
    image = basemap.draw_basemap(view)
    for longitude, latitude, expected_colour in (
        (178, -17.8, basemap.LAND_COLOUR),
        (180.05, -16.85, basemap.LAND_COLOUR),
        (177, -19.5, basemap.SEA_COLOUR),
    ):
        column, row = mercator.project_to_pixels(view, longitude, latitude)
        assert tuple(image[int(row), int(column)]) == pytest.approx(expected_colour, abs=12)
