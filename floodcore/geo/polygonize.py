"""Conversion of masks to polygons, without holding the full mask in memory."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import rasterio
import rasterio.features
import shapely
from affine import Affine
from rasterio.io import MemoryFile

from floodcore.geo.components import ConnectedComponents, label_components
from floodcore.geo.grid import Grid, allow_missing_georeference
from floodcore.geo.window import PixelWindow
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

WINDOW_SIZE_PX = 512  # limits memory on a speckled mask, since rasterio returns each vertex as a Python tuple


class PolygonRings(NamedTuple):
    """A polygon as flat arrays, which use much less memory than a Shapely geometry with many holes."""

    points: Array  # (n, 2): the shell, then each hole
    ring_lengths: Array  # the point count of each ring

    @staticmethod
    def from_polygon(polygon: shapely.Polygon) -> PolygonRings:
        return PolygonRings(shapely.get_coordinates(polygon), shapely.get_num_coordinates(shapely.get_rings(polygon)))

    @staticmethod
    def from_geojson(geometry: dict[str, Any], dtype: str) -> PolygonRings:
        """Convert a GeoJSON polygon, several times faster than `shapely.geometry.shape` if it has many holes."""
        rings = geometry["coordinates"]
        coordinates = np.fromiter(itertools.chain.from_iterable(itertools.chain.from_iterable(rings)), dtype)
        return PolygonRings(coordinates.reshape(-1, 2), np.fromiter(map(len, rings), "int32"))

    @staticmethod
    def concatenate(ring_sets: list[PolygonRings]) -> PolygonRings:
        return PolygonRings(*map(np.concatenate, zip(*ring_sets, strict=True)))


class PolygonBatch(NamedTuple):
    """Completed components as polygons in pixel coordinates, with their areas."""

    polygons: list[PolygonRings]
    area_km2: Array


def to_polygons(ring_sets: list[PolygonRings]) -> Array:
    points, lengths = PolygonRings.concatenate(ring_sets)
    offsets = np.cumsum(np.r_[0, lengths]), np.cumsum([0, *(len(rings.ring_lengths) for rings in ring_sets)])
    return np.asarray(shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets))


def _merge_fragments(fragments: list[PolygonRings]) -> PolygonRings:
    """Merge `fragments`. Union is superlinear, so it takes only the shells: no hole touches a window border."""
    shells = to_polygons([PolygonRings(points[: lengths[0]], lengths[:1]) for points, lengths in fragments])
    holes = [PolygonRings(points[lengths[0] :], lengths[1:]) for points, lengths in fragments]
    return PolygonRings.concatenate([PolygonRings.from_polygon(shapely.union_all(shells)), *holes])


def _find_row_run_edges(mask: Array) -> Array:
    """Return the index of the first row of each run of equal rows of `mask`, and then the row count."""
    return np.flatnonzero(np.r_[True, (mask[1:] != mask[:-1]).any(1), True])


def polygonize_components(grid: Grid, read_mask: Callable[[PixelWindow], Array]) -> Iterator[PolygonBatch]:
    """Yield a polygon for each connected component of the mask on `grid`, as soon as its last window is read."""
    components = ConnectedComponents.from_mask(grid, read_mask, WINDOW_SIZE_PX)

    def polygonize_window(window: PixelWindow) -> list[tuple[int, PolygonRings]]:
        if not len(components.ids_by_window[window]):
            return []
        mask = read_mask(window)
        # GDAL's time is proportional to the pixel count, so each run of equal rows or columns is collapsed to one.
        row_edges = _find_row_run_edges(mask)
        column_edges = _find_row_run_edges(mask[row_edges[:-1]].T)
        labels = label_components(mask)[row_edges[:-1]][:, column_edges[:-1]]
        # The transform makes both coordinates of a vertex indexes into `edges`.
        edges = np.concatenate([column_edges + window.left, row_edges + window.top], dtype="float32")
        fragments = []
        for shape, label in rasterio.features.shapes(labels, labels > 0, 4, Affine.translation(0, len(column_edges))):
            edge_indexes, ring_lengths = PolygonRings.from_geojson(shape, "intp")
            component_id = int(components.ids_by_window[window][int(label) - 1])
            fragments.append((component_id, PolygonRings(edges.take(edge_indexes), ring_lengths)))
        return fragments

    expected_counts = np.bincount(
        np.concatenate(list(components.ids_by_window.values())), minlength=len(components.area_m2)
    )
    pending_fragments = defaultdict[int, list[PolygonRings]](list)
    for fragments in map_parallel(polygonize_window, components.ids_by_window):
        completed = {}
        for component_id, fragment in fragments:
            pending_fragments[component_id].append(fragment)
            if len(pending_fragments[component_id]) == expected_counts[component_id]:
                component_fragments = pending_fragments.pop(component_id)
                completed[component_id] = (
                    component_fragments[0] if len(component_fragments) == 1 else _merge_fragments(component_fragments)
                )
        if completed:
            yield PolygonBatch(list(completed.values()), components.area_m2[list(completed)] / 1e6)


def polygonize_mask(read_mask: Callable[[PixelWindow], Array], window: PixelWindow) -> Any:
    """Return one geometry of the pixels in `window` for which `read_mask` is true.

    It polygonizes a compressed copy in one pass, because merging per-window polygons is much slower.
    """
    if not window.size:
        return shapely.MultiPolygon()
    height, width = window.shape
    transform = Affine.translation(window.left, window.top)
    profile = {"width": width, "height": height, "count": 1, "dtype": "uint8", "compress": "packbits"}
    with MemoryFile() as memory:
        with allow_missing_georeference():  # `transform` is the identity for a window at the origin
            writer = memory.open(driver="GTiff", transform=transform, tiled=True, **profile)
        with writer as mask:
            for tile in window.iter_tiles(2048):
                mask.write(
                    read_mask(tile).view("uint8"), 1, window=tile.translate(-window.top, -window.left).rasterio_window
                )
        with memory.open() as mask:
            band = rasterio.band(mask, 1)
            rings = [PolygonRings.from_geojson(shape, "float64") for shape, _ in rasterio.features.shapes(band, band)]
    polygons = to_polygons(rings) if rings else np.array([], object)
    return polygons[0] if len(polygons) == 1 else shapely.multipolygons(polygons)
