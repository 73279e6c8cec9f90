"""Areas of interest (AOI), from polygons or raster masks, as shapes on a grid."""

import functools
import operator
from typing import Any

import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo import geometry
from floodcore.geo.geometry import repair_geometries
from floodcore.geo.grid import Grid
from floodcore.geo.polygonize import polygonize_mask
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow
from floodcore.io import files
from floodcore.io.raster import RasterReader
from floodcore.io.vector import reader
from floodcore.io.vector.features import FeatureTable
from floodcore.layers.providers import ems, unosat
from floodcore.layers.raster import open_raster_layer
from floodcore.layers.reference.reader import project_shapes, select_sources
from floodcore.types import Array, Paths


def _measure_mask_outside_m2(raster: RasterReader, grid: Grid) -> float:
    coarse_grid = raster.grid.downsample(max(max(raster.grid.window.shape) / 1024, 1))
    rows, cols = np.array(np.nonzero(raster.warp(coarse_grid, coarse_grid.window, 0) > 0)) + 0.5
    return float(
        np.count_nonzero(~grid.contains(*coarse_grid.to_world(cols, rows), coarse_grid.crs)) * coarse_grid.pixel_m**2
    )


def _build_aoi_from_masks(rasters: list[RasterReader], grid: Grid) -> tuple[Any, float]:
    def read_mask(window: PixelWindow) -> Array:
        return np.asarray(np.any([raster.warp(grid, window, 0) > 0 for raster in rasters], 0))

    covered_window = functools.reduce(operator.or_, (grid.compute_window(raster.grid) for raster in rasters))
    return polygonize_mask(read_mask, covered_window & grid.window), sum(
        _measure_mask_outside_m2(raster, grid) for raster in rasters
    )


def _build_aoi_from_polygons(layers: list[FeatureTable], grid: Grid) -> tuple[Any, float]:
    merged_layer = reader.merge_layers("", layers)
    projected = shapely.union_all(project_shapes(layers, grid))
    outside_m2 = geometry.compute_outside_area_m2(
        shapely.union_all(repair_geometries(merged_layer.shapes)), merged_layer.crs, projected, grid
    )
    return projected & shapely.box(0, 0, grid.width, grid.height), outside_m2


def open_aoi(paths: Paths, grid: Grid) -> tuple[Any, float]:
    """Return the AOI's shape on `grid` and its area outside `grid` in m², from polygons or non-zero pixels."""
    rasters, layers = select_sources(paths)
    layers = [
        layer
        for layer in layers
        if ems.classify_ems_layer(layer.name) == "area" or unosat.get_role(layer) == "analysis extent"
    ] or layers
    if any(len(layer.shapes) for layer in layers):
        area, outside_m2 = _build_aoi_from_polygons(layers, grid)
    else:
        area, outside_m2 = _build_aoi_from_masks([open_raster_layer(file, grid) for file in rasters], grid)
    if not area.area:
        raise InputError("area_off_scenes", files.describe_paths(paths))
    return area, outside_m2


def intersect_aois(first: Any, second: Any) -> Any:
    """Return the intersection of two AOIs, computed on pixels: a vector overlay of speckled shapes takes minutes."""
    first_rasterizer = PolygonRasterizer([first])
    second_rasterizer = PolygonRasterizer([second])
    overlap_window = geometry.compute_bounding_window(first) & geometry.compute_bounding_window(second)
    return polygonize_mask(
        lambda window: (first_rasterizer.rasterize(window) & second_rasterizer.rasterize(window)) > 0, overlap_window
    )
