import numpy as np
import pytest
import shapely

import floodcore
from floodcore.rendering.features import build_map_features
from floodcore.reports.map_figure import MapRenderer
from floodcore.reports.typst import open_compiler
from tests.support.scenes import write_geojson_layer


@pytest.fixture(scope="module")
def dense_figure(result, tmp_path_factory):
    """A map with more features than can be labelled."""
    directory = tmp_path_factory.mktemp("figure")
    points = shapely.points(np.random.default_rng(0).uniform(0, (420, 300), (600, 2)))
    names = [f"Place {number}" + " of the valley" * (number % 5) for number in range(300)]
    layers = floodcore.Layers(
        districts=write_geojson_layer(directory / "d.geojson", shapely.buffer(points[:20], 30), name=names[:20]),
        settlements=write_geojson_layer(directory / "s.geojson", points[:300], name=names),
        facilities=write_geojson_layer(directory / "f.geojson", points[300:], name=names),
    )
    features = build_map_features(result, layers, floodcore.impact(result, layers))
    with open_compiler(directory / "b.pdf") as compiler:
        return MapRenderer(compiler, result, features).render_full_extent(180, 130)


def to_polygons(labels_or_markers):
    return np.array([shapely.box(x, y, x + width, y + height) for *_, (x, y, width, height) in labels_or_markers])


def test_render_full_extent_draws_many_features(dense_figure):
    assert len(dense_figure.labels) > 20
    assert len(dense_figure.markers) > 50
    assert "district" in {label.style for label in dense_figure.labels}


def test_render_full_extent_keeps_labels_inside_map(dense_figure):
    assert shapely.contains(
        shapely.box(0, 0, dense_figure.width, dense_figure.height), to_polygons(dense_figure.labels)
    ).all()


def test_render_full_extent_avoids_overlaps(dense_figure):
    markers = shapely.buffer(to_polygons(dense_figure.markers), -0.46)  # a town's dot is smaller than its symbol
    polygons = np.concatenate([to_polygons(dense_figure.labels), markers])
    assert shapely.union_all(polygons).area == pytest.approx(shapely.area(polygons).sum())


def test_render_full_extent_scale_bar_matches_distance(dense_figure):
    assert dense_figure.graticule.scale == ("500 m", pytest.approx(dense_figure.width * 500 / 4200, rel=0.02))
