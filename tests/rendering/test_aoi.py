"""Maps and tables of a result that is limited to an area of interest."""

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.geo import mercator
from floodcore.presentation import summary
from floodcore.rendering import raster
from floodcore.rendering.features import build_map_features
from tests.support.scenes import read_first_band, write_geojson_layer

HATCH_COLOURS = [(235, 235, 235, 255), (70, 70, 70, 255)]


def compute_colour_fraction(image, *colours):
    return sum(np.mean((image == colour).all(2)) for colour in colours)


@pytest.fixture(scope="module")
def aoi_result(result, tmp_path_factory):
    """`result`, limited to its left third."""
    directory = tmp_path_factory.mktemp("aoi")
    area = write_geojson_layer(directory / "area.geojson", [shapely.box(0, 0, 140, 300)])
    return floodcore.correct(result, directory / "run", floodcore.Corrections(area=area))


@pytest.fixture(scope="module")
def river_aoi_result(river_result, tmp_path_factory):
    """`river_result`, limited to an area with one settlement and no flooded road."""
    directory = tmp_path_factory.mktemp("river_aoi")
    area = write_geojson_layer(
        directory / "area.geojson", [shapely.box(950, 520, 1400, 800)], river_result.grid.profile
    )
    return floodcore.correct(river_result, directory / "run", floodcore.Corrections(area=area))


@pytest.mark.parametrize("size_px", [100, 420, 900])
def test_render_overlay_distinguishes_outside_aoi_from_unobserved(aoi_result, size_px):
    view = mercator.fit_view_to_grid(aoi_result.grid, size_px, size_px)
    overlay = raster.render_overlay([aoi_result], raster.DEFAULT_LAYERS, view)
    assert compute_colour_fraction(overlay, raster.OUTSIDE_AOI_CLASS[1]) == pytest.approx(2 / 3, abs=0.03)
    assert compute_colour_fraction(overlay, *HATCH_COLOURS) == 0 == aoi_result.figures.unobserved_share


@pytest.mark.parametrize("has_aoi", [False, True])
def test_export_html_legend_lists_outside_aoi_only_with_aoi(result, aoi_result, tmp_path, has_aoi):
    page = floodcore.export(aoi_result if has_aoi else result, tmp_path / "map.html").read_text("utf-8")
    assert (raster.OUTSIDE_AOI_CLASS[0] in page) == has_aoi


def test_compare_results_excludes_outside_either_aoi(result, aoi_result, tmp_path):
    areas = floodcore.compare_results(aoi_result, result, tmp_path / "change.tif")
    assert areas["still_flooded_km2"] == pytest.approx(aoi_result.flood_area_km2, 0.001)
    assert areas["newly_flooded_km2"] == areas["unobserved_km2"] == 0
    assert np.mean(read_first_band(tmp_path / "change.tif") == 254) == pytest.approx(2 / 3, abs=0.01)


def test_impact_access_excludes_outside_aoi(river_aoi_result, river_layers):
    impact = floodcore.impact(river_aoi_result, river_layers)
    assert [row["name"] for row in impact.access.settlements] == ["East Market"]
    assert 0 < len(impact.access.facilities) == len(impact.facilities) < 24


def test_collect_result_warnings_mentions_aoi(river_aoi_result):
    assert "limited_to_area" in [warning.code for warning in summary.collect_result_warnings(river_aoi_result)]


def test_build_map_features_clips_roads_to_aoi(river_aoi_result, river_layers):
    features = build_map_features(river_aoi_result, river_layers, floodcore.impact(river_aoi_result, river_layers))
    west = mercator.from_lonlat(*river_aoi_result.grid.to_lonlat(945, 520))[0]
    assert min(segments[..., 0].min() for segments in features.roads.values()) > west


def test_export_empty_table_has_header(river_aoi_result, river_layers, tmp_path):
    (header,) = (
        floodcore.export(river_aoi_result, tmp_path / "roads.csv", "roads", river_layers)
        .read_text("utf-8-sig")
        .splitlines()
    )
    assert header.startswith('"name","number"')
