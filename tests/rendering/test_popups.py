import numpy as np
import pytest
import shapely

import floodcore
from floodcore.analysis.terrain import exclusion
from floodcore.rendering import popups
from floodcore.results.exclusion import ExclusionClass
from tests.support.scenes import write_geojson_layer


@pytest.fixture(scope="module")
def exclusion_classes(river_result, river_layers):
    return exclusion.compute_exclusion_classes(river_result, river_layers, river_result.grid.window)


def build_popup(result, features, row, column):
    return popups.build_pixel_popup(result, result, features, *result.grid.to_lonlat(column + 0.5, row + 0.5), None)


def test_build_pixel_popup_outside_map(river_result, river_features):
    popup = build_popup(river_result, river_features, -50, 100)
    assert popup["title"] == "Not mapped"
    assert "does not mean dry" in popup["note"]


def test_build_pixel_popup_unobserved_has_no_probability(river_result, river_features):
    popup = build_popup(river_result, river_features, 810, 1555)
    assert popup["title"] == "Not observed"
    assert not any("Chance" in label for label, _ in popup["rows"])


def test_build_pixel_popup_built_up_has_warning(river_result, river_features, exclusion_classes):
    popup = build_popup(river_result, river_features, *np.argwhere(exclusion_classes == ExclusionClass.BUILT_UP)[0])
    assert "does not mean dry" in popup["note"]


def test_build_pixel_popup_probably_flooded_has_depth(river_result, river_features, exclusion_classes):
    row, column = np.argwhere(exclusion_classes == ExclusionClass.PROBABLY_FLOODED)[0]
    popup = build_popup(river_result, river_features, row, column)
    assert popup["title"] == "Probably flooded, not seen"
    assert dict(popup["rows"])["Depth"].startswith("roughly")


def test_build_pixel_popup_erased_flood(river_result, river_features, tmp_path):
    grid = river_result.grid
    erase = write_geojson_layer(tmp_path / "erase.geojson", [shapely.box(100, 600, 200, 700)], grid.profile)
    corrected = floodcore.correct(river_result, tmp_path / "erased", floodcore.Corrections(erase=erase))
    popup = popups.build_pixel_popup(corrected, river_result, river_features, *grid.to_lonlat(150.5, 640.5), None)
    assert popup["title"] == "Removed by a correction"
