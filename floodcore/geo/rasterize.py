"""Run-length polygon rasterisation, in time that is linear in the number of edges.

GDAL's rasteriser visits every edge of a polygon for every row, and a speckled mask is one polygon with a million edges.
"""

from typing import Any

import numpy as np
import shapely

from floodcore.geo.geometry import explode_geometries
from floodcore.geo.window import PixelWindow
from floodcore.types import Array
from floodcore.utils.arrays import concatenate_ranges


def _ceil_to_pixel_centre(position: Array) -> Array:
    return np.asarray(np.ceil(position - 0.5).astype("int32"))


def _find_scanline_crossings(polygons: Array) -> tuple[Array, Array, Array]:
    """Return the row, column and polygon index of each intersection of an edge with a row of pixel centres."""
    rings, polygon = shapely.get_rings(polygons, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = points.T
    row = _ceil_to_pixel_centre(y)
    edges = np.flatnonzero((ring[:-1] == ring[1:]) & (row[:-1] != row[1:]))
    # Edges are oriented downwards, so that adjacent polygons compute identical crossings on a shared edge.
    is_rising = y[edges] > y[edges + 1]
    upper = edges + is_rising
    lower = edges + ~is_rising
    counts = row[lower] - row[upper]
    rows = concatenate_ranges(row[upper], counts).astype("int32")
    slope = (x[lower] - x[upper]) / (y[lower] - y[upper])
    crossing_x = np.repeat(x[upper], counts) + (rows + 0.5 - np.repeat(y[upper], counts)) * np.repeat(slope, counts)
    return rows, _ceil_to_pixel_centre(crossing_x), np.repeat(polygon[ring[edges]], counts)


class PolygonRasterizer:
    """Rasterises `shapes`, in pixel coordinates, with their `values` by window. Later shapes overwrite earlier ones.

    A pixel belongs to a shape if its centre does. Shapes are kept as runs of pixels along the rows.
    """

    def __init__(self, shapes: Any, values: Any = 1) -> None:
        shapes = np.array(shapes, object)
        self.values = np.broadcast_to(values, len(shapes))
        parts, shape_indices = explode_geometries(shapes)
        rows, cols, part_indices = _find_scanline_crossings(parts)
        order = np.lexsort((cols, part_indices, rows))
        run_start_indices = order[::2]
        self._rows = rows[run_start_indices]
        self._starts = cols[run_start_indices]
        self._stops = cols[order[1::2]]
        self._shape_indices = shape_indices[part_indices[run_start_indices]]

    def get_runs(self, window: PixelWindow) -> tuple[Array, Array, Array]:
        """Return the start index in the flattened `window`, the length and the shape index of each run."""
        row_slice = slice(*np.searchsorted(self._rows, np.array([window.top, window.bottom], "int32")))
        starts = np.maximum(self._starts[row_slice], window.left)
        lengths = np.minimum(self._stops[row_slice], window.right) - starts
        is_inside = lengths > 0
        rows = self._rows[row_slice][is_inside].astype(int) - window.top
        return (
            rows * window.shape[1] + starts[is_inside] - window.left,
            lengths[is_inside],
            self._shape_indices[row_slice][is_inside],
        )

    def rasterize(self, window: PixelWindow, fill: int = 0) -> Array:
        """Return the value of the last shape that covers each pixel of `window`, or `fill` if none does."""
        starts, lengths, shape_indices = self.get_runs(window)
        # Between consecutive breakpoints, the same shapes cover every pixel.
        breakpoints, breakpoint_indices = np.unique(
            np.concatenate([starts, starts + lengths, [0, window.size]]), return_inverse=True
        )
        first, last = breakpoint_indices[:-2].reshape(2, -1)
        top_shape_indices = np.full(len(breakpoints) - 1, -1)
        np.maximum.at(
            top_shape_indices, concatenate_ranges(first, last - first), np.repeat(shape_indices, last - first)
        )
        values = np.append(self.values, fill).astype("int32")
        return np.repeat(values[top_shape_indices], np.diff(breakpoints)).reshape(window.shape)
