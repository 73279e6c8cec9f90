"""Operations on Shapely geometries in the pixel coordinates of a grid."""

import math
from typing import Any

import numpy as np
import shapely

from floodcore.geo.grid import ELLIPSOID, LONLAT_CRS, Grid, transform_coordinates
from floodcore.geo.window import PixelWindow
from floodcore.types import Array


def explode_geometries(shapes: Array) -> tuple[Array, Array]:
    """Return the single-part geometries in `shapes`, and the index in `shapes` of each."""
    members, shape_indices = shapely.get_parts(shapes, return_index=True)
    parts, member_indices = shapely.get_parts(members, return_index=True)  # a collection may hold multipolygons
    return parts, shape_indices[member_indices]


def repair_geometries(shapes: Array) -> Array:
    """Return `shapes` with the invalid ones repaired. Validation is much faster than repair, so it runs first."""
    repaired = np.array(shapes, object)
    is_invalid = ~shapely.is_valid(repaired)
    repaired[is_invalid] = shapely.make_valid(repaired[is_invalid], method="structure")
    return repaired


def _compute_geodesic_area_m2(shape: Any, crs: str | None) -> float:
    parts = shapely.get_parts(shapely.segmentize(shape, shape.length / 400 or 1))
    lonlat_parts = shapely.transform(
        parts, lambda x, y: transform_coordinates(x, y, crs, LONLAT_CRS), interleaved=False
    )
    return float(
        sum(ELLIPSOID.geometry_area_perimeter(part)[0] for part in shapely.orient_polygons(lonlat_parts) if part.area)
    )


def compute_outside_area_m2(shape: Any, crs: str | None, projected: Any, grid: Grid) -> float:
    """Return the geodesic area of `shape` outside `grid`. `projected` is `shape` in the pixels of `grid`."""
    extent = shapely.box(0, 0, grid.width, grid.height)
    if not grid.crs:
        return 0.0
    total_m2, inside_m2 = (
        _compute_geodesic_area_m2(shape, crs),
        _compute_geodesic_area_m2(to_world(projected & extent, grid, None), grid.crs),
    )
    return total_m2 - inside_m2 if total_m2 > 1.001 * inside_m2 else 0.0


def to_world(shapes: Any, grid: Grid, crs: str | None = LONLAT_CRS) -> Any:
    """Transform `shapes` from the pixel coordinates of `grid` to `crs`."""
    return shapely.transform(shapes, lambda cols, rows: grid.to_world(cols, rows, crs), interleaved=False)


def compute_bounding_window(shape: Any) -> PixelWindow:
    left, top, right, bottom = (0, 0, 0, 0) if shape.is_empty else np.round(shape.bounds, 2)
    return PixelWindow(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))


def translate_shape(shape: Any, dy: float, dx: float) -> Any:
    return shapely.transform(shape, lambda points: points + np.array([dx, dy]))
