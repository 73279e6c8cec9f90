"""Simulated layers on the grid of the `result` fixture, and queries of their impact."""

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

import floodcore
from floodcore.geo import geometry
from floodcore.geo.grid import Grid
from tests.support.scenes import UTM

GRID = Grid(UTM["crs"], UTM["transform"], 420, 300)
HALVES = [shapely.box(0, 0, 210, 300), shapely.box(210, 0, 420, 300)]


def compute_mapped_total(result, amount_name, **layers):
    return floodcore.impact(result, floodcore.Layers(**layers)).totals[amount_name]["mapped"]


def get_impact_error_code(result, **layers):
    with pytest.raises(floodcore.InputError) as caught:
        floodcore.impact(result, floodcore.Layers(**layers))
    return caught.value.code


def get_warning_codes(result, **layers):
    return [warning.code for warning in floodcore.impact(result, floodcore.Layers(**layers)).warnings]


def write_vector_layer(path, shapes, columns=None, **options):
    path.parent.mkdir(exist_ok=True)
    values = [np.array(column, object if None in column else None) for column in (columns or {}).values()]
    geometries = shapely.to_wkb(geometry.to_world(np.array(shapes), GRID))
    pyogrio.raw.write(
        path, geometries, values, list(columns or {}), geometry_type=shapes[0].geom_type, crs="EPSG:4326", **options
    )
    return path


def make_points(count):
    return [shapely.Point(20 + 10 * index, 100) for index in range(count)]


def project_to_lonlat(shape, georeference):
    world = shapely.affinity.affine_transform(shape, georeference["transform"].to_shapely())
    return shapely.orient_polygons(
        shapely.transform(
            world, pyproj.Transformer.from_crs(georeference["crs"], 4326, always_xy=True).transform, interleaved=False
        )
    )


BERN = 7.447, 46.948
