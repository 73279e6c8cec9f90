"""Layers that are given as several files of different formats."""

import numpy as np
import pytest
import shapely

import floodcore
from tests.support.scenes import write_geojson_layer, write_image


@pytest.mark.parametrize("layer_name", ["facilities", "districts"])
def test_impact_ignores_readme(river_result, river_layers, tmp_path, layer_name):
    (tmp_path / "README.md").write_text("not a layer")
    layers = floodcore.Layers(**{layer_name: [*getattr(river_layers, layer_name), tmp_path / "README.md"]})
    assert getattr(floodcore.impact(river_result, layers), layer_name)


@pytest.mark.parametrize("layer_name", ["facilities", "districts"])
def test_impact_rejects_unreadable_file(river_result, river_layers, tmp_path, layer_name):
    extra_paths = [tmp_path / "README.md", tmp_path / "schools.xlsx"]
    for path in extra_paths:
        path.write_text("not a layer")
    with pytest.raises(floodcore.InputError, match="schools.xlsx"):
        floodcore.impact(
            river_result, floodcore.Layers(**{layer_name: [*getattr(river_layers, layer_name), *extra_paths]})
        )


def test_correct_merges_permanent_water_of_mixed_formats(result, tmp_path):
    west = write_geojson_layer(tmp_path / "lakes.geojson", [shapely.box(0, 0, 210, 300)])
    east = write_image(tmp_path / "rivers.tif", np.tile(np.arange(420) >= 210, (300, 1)).astype("uint8"))
    corrected = floodcore.correct(result, tmp_path / "corrected", floodcore.Corrections(permanent_water=[west, east]))
    assert result.flood_area_km2 > 0 == corrected.flood_area_km2
