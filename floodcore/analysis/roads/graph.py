"""The road graph, with the pixel value under each edge. It does not depend on the threshold.

All lines are concatenated on one axis, so that one number, the *station*, identifies any point on any road. Nodes are
the stations at which a line ends, meets another, or changes pixel value. Edge n runs from node n to node n + 1.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from floodcore.analysis.roads.sampling import sample_segments
from floodcore.geo.grid import ELLIPSOID, Grid
from floodcore.geo.window import DEFAULT_WINDOW_SIZE_PX, PixelWindow
from floodcore.layers.infrastructure import AssetCollection
from floodcore.layers.providers.osm import RoadAttributes
from floodcore.results.classes import OUTSIDE_AOI
from floodcore.types import Array
from floodcore.utils.arrays import concatenate_ranges
from floodcore.utils.concurrency import map_parallel

MAX_SEGMENT_LENGTH_PX = 32  # limits the padding that a window needs
SAMPLE_SPACING_PX = 0.25
SNAP_TOLERANCE_M = 5.0  # an endpoint within this distance of another line joins it
POINT_TOLERANCE_M = 0.05
BORDER_TOLERANCE_PX = 2  # a road that ends within this distance of the map's border continues beyond it
LINE_GAP_M = 1.0  # on the axis, between one line and the next
SEGMENT_BATCH_SIZE = 50_000

PixelValueReader = Callable[[PixelWindow], Array]


def _compute_cross_product(first: Array, second: Array) -> Array:
    return np.asarray(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])


class LinearReference:
    """Lines on one station axis. Input is in pixels, and storage in metres, because pixels may not be square."""

    def __init__(self, lines: Array, grid: Grid) -> None:
        self.grid = grid
        self.spacing_m = np.array(grid.spacing_m)
        pixels, line_indices = shapely.get_coordinates(
            shapely.segmentize(lines, MAX_SEGMENT_LENGTH_PX), return_index=True
        )
        self.points = pixels * self.spacing_m
        self.line_indices = line_indices  # of each point
        step_lengths_m = np.hypot(*np.diff(self.points, axis=0).T)
        is_gap = line_indices[:-1] != line_indices[1:]
        self.stations = np.r_[0, np.cumsum(np.where(is_gap, LINE_GAP_M, step_lengths_m))][: len(line_indices)]
        self.segments = np.flatnonzero(~is_gap & (step_lengths_m > 0))  # the index of each segment's first point
        self.first_point_indices = np.searchsorted(line_indices, np.arange(len(lines)))
        self.last_point_indices = np.searchsorted(line_indices, np.arange(len(lines)), "right") - 1

    def find_line_indices(self, stations: Array) -> Array:
        return np.asarray(np.searchsorted(self.stations[self.first_point_indices], stations, "right") - 1)

    def interpolate_points(self, stations: Array) -> Array:
        return np.stack([np.interp(stations, self.stations, axis) for axis in self.points.T], 1)

    def interpolate_distance_km(self, stations: Array) -> Array:
        """Return the geodesic distance along the axis at `stations`. Pixel size varies across a large map."""
        lon, lat = self.grid.to_lonlat(*(self.points / self.spacing_m).T)
        lengths_m = ELLIPSOID.inv(lon[:-1], lat[:-1], lon[1:], lat[1:])[2] * (
            self.line_indices[:-1] == self.line_indices[1:]
        )
        return np.asarray(np.interp(stations, self.stations, np.r_[0, np.cumsum(lengths_m)]) / 1000)

    def extract_substrings(self, starts: Array, stops: Array) -> Array:
        """Return the line between each pair of stations in `starts` and `stops`, in pixels."""
        first_vertices = np.searchsorted(self.stations, starts, "right")
        vertex_counts = np.maximum(np.searchsorted(self.stations, stops) - first_vertices, 0)
        substring_indices = np.arange(len(starts))
        stations = np.r_[starts, self.stations[concatenate_ranges(first_vertices, vertex_counts)], stops]
        point_substrings = np.r_[substring_indices, np.repeat(substring_indices, vertex_counts), substring_indices]
        order = np.argsort(point_substrings, kind="stable")
        return np.asarray(
            shapely.linestrings(
                self.interpolate_points(stations[order]) / self.spacing_m, indices=point_substrings[order]
            )
        )

    def build_spatial_index(self, segments: Array) -> shapely.STRtree:
        return shapely.STRtree(shapely.linestrings(np.stack([self.points[segments], self.points[segments + 1]], 1)))

    def compute_segment_vectors(self, segments: Array) -> Array:
        return np.asarray(self.points[segments + 1] - self.points[segments])

    def interpolate_station(self, segments: Array, fraction: Array) -> Array:
        return np.asarray(self.stations[segments] * (1 - fraction) + self.stations[segments + 1] * fraction)

    def project_points(self, segments: Array, points: Array) -> Array:
        """Return the station on each of `segments` that is nearest to the corresponding point."""
        vectors = self.compute_segment_vectors(segments)
        fraction = ((points - self.points[segments]) * vectors).sum(1) / (vectors**2).sum(1)
        return self.interpolate_station(segments, fraction.clip(0, 1))

    def sample_pixel_values(self, read_pixel_values: PixelValueReader) -> tuple[Array, Array]:
        """Return the sorted start stations and the values of runs of equal pixel value; `OUTSIDE_AOI` off the map."""

        def sample_runs(segments: Array) -> tuple[Array, Array]:
            vectors = self.compute_segment_vectors(segments) / self.spacing_m
            pixels, segment_indices, step, counts = sample_segments(
                self.points[segments] / self.spacing_m, vectors, SAMPLE_SPACING_PX
            )
            cols, rows = np.floor(pixels).astype(int).T
            window = PixelWindow(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
            window_values = np.full(window.shape, OUTSIDE_AOI, "uint8")
            if (clipped_window := window & self.grid.window).size:
                window_values[clipped_window.get_slices_in(window)] = read_pixel_values(clipped_window)
            pixel_values = window_values[rows - window.top, cols - window.left]
            run_starts = np.flatnonzero((step == 0) | (pixel_values != np.roll(pixel_values, 1)))
            return self.interpolate_station(
                segments[segment_indices[run_starts]], step[run_starts] / counts[segment_indices[run_starts]]
            ), pixel_values[run_starts]

        segments_by_window = defaultdict(list)
        windows = (self.points[self.segments] / self.spacing_m // DEFAULT_WINDOW_SIZE_PX).astype(int).tolist()
        for segment, (col, row) in zip(self.segments.tolist(), windows, strict=True):
            segments_by_window[row, col].append(segment)
        window_runs = [(np.zeros(0), np.zeros(0, "uint8"))]
        window_runs += map_parallel(
            sample_runs, (np.array(segments_by_window[key]) for key in sorted(segments_by_window))
        )
        starts, pixel_values = map(np.concatenate, zip(*window_runs, strict=True))
        order = np.argsort(starts)
        starts = starts[order]
        pixel_values = pixel_values[order]
        line = self.find_line_indices(starts)
        is_run_start = (np.diff(pixel_values.astype(int), prepend=-1) != 0) | (np.diff(line, prepend=-1) != 0)
        return starts[is_run_start], pixel_values[is_run_start]


def _has_vertex(lines: LinearReference, source_lines: Array, stations: Array, segments: Array) -> Array:
    """Return a mask of the `stations` at which the source line of each of `segments` has a vertex."""
    vertices = shapely.extract_unique_points(source_lines[lines.line_indices[segments]])
    points = shapely.points(lines.interpolate_points(stations) / lines.spacing_m)
    return np.asarray(shapely.dwithin(vertices, points, POINT_TOLERANCE_M / lines.spacing_m.max()))


def _find_crossings(lines: LinearReference, tree: shapely.STRtree, levels: Array, source_lines: Array) -> Array:
    """Return the station pairs at which two lines cross on one level, or share a vertex on any levels."""
    station_pairs = [np.zeros((2, 0))]
    for start in range(0, len(lines.segments), SEGMENT_BATCH_SIZE):
        query_indices, tree_indices = tree.query(tree.geometries[start : start + SEGMENT_BATCH_SIZE])
        first_segments = lines.segments[query_indices + start]
        second_segments = lines.segments[tree_indices]
        is_candidate = second_segments > first_segments + 1
        first_segments = first_segments[is_candidate]
        second_segments = second_segments[is_candidate]
        offsets = lines.points[second_segments] - lines.points[first_segments]
        with np.errstate(divide="ignore", invalid="ignore"):  # parallel segments do not cross
            determinant = _compute_cross_product(
                lines.compute_segment_vectors(first_segments), lines.compute_segment_vectors(second_segments)
            )
            fractions = (
                np.stack(
                    [
                        _compute_cross_product(offsets, lines.compute_segment_vectors(second_segments)),
                        _compute_cross_product(offsets, lines.compute_segment_vectors(first_segments)),
                    ]
                )
                / determinant
            )
        is_junction = (np.abs(fractions - 0.5) <= 0.5 + 1e-6).all(0)
        segments = np.stack([first_segments, second_segments])[:, is_junction]
        stations = lines.interpolate_station(segments, fractions[:, is_junction].clip(0, 1))
        is_joined = np.equal(*levels[lines.line_indices[segments]])
        has_vertex = _has_vertex(lines, source_lines, stations[:, ~is_joined].ravel(), segments[:, ~is_joined].ravel())
        is_joined[~is_joined] = has_vertex.reshape(2, -1).all(0)
        station_pairs.append(stations[:, is_joined])
    return np.concatenate(station_pairs, 1)


def _find_endpoint_junctions(lines: LinearReference, tree: shapely.STRtree, levels: Array) -> Array:
    """Return the station pairs at which a line ends on another line."""
    ends = np.r_[lines.first_point_indices, lines.last_point_indices]
    query_indices, tree_indices = tree.query(shapely.points(lines.points[ends]), "dwithin", SNAP_TOLERANCE_M)
    end = ends[query_indices]
    segment = lines.segments[tree_indices]
    source_lines = lines.line_indices[end]
    target_lines = lines.line_indices[segment]
    nearest_stations = lines.project_points(segment, lines.points[end])
    end_distance_m = np.minimum(
        nearest_stations - lines.stations[lines.first_point_indices[target_lines]],
        lines.stations[lines.last_point_indices[target_lines]] - nearest_stations,
    )
    is_exact = np.hypot(*(lines.interpolate_points(nearest_stations) - lines.points[end]).T) <= POINT_TOLERANCE_M
    # A bridge joins the road at its endpoint, but a road that ends under a bridge does not join it.
    is_junction = (
        (levels[source_lines] == levels[target_lines])
        | (end_distance_m <= SNAP_TOLERANCE_M)
        | ((levels[source_lines] != 0) & is_exact)
    )
    is_junction &= (source_lines != target_lines) | (
        np.abs(nearest_stations - lines.stations[end]) > 4 * SNAP_TOLERANCE_M
    )
    return np.stack([lines.stations[end], nearest_stations])[:, is_junction]


class RoadLinks(NamedTuple):
    """Straight links from locations to nearby road edges."""

    location_indices: Array
    edge_indices: Array
    run_link_indices: Array  # the link of each run of equal pixel value
    run_pixel_values: Array


@dataclass(frozen=True)
class RoadGraph:
    lines: LinearReference
    roads: list[RoadAttributes]  # one for each line
    stations: Array  # of the nodes
    edge_line_indices: Array  # of each edge; -1 for the gap between two lines
    edge_pixel_values: Array  # under each edge
    edge_lengths_km: Array  # of each edge
    junctions: Array  # (2, n): pairs of nodes that are one junction
    exit_edges: Array  # the edges that leave the map

    @staticmethod
    def build(assets: AssetCollection, grid: Grid, read_pixel_values: PixelValueReader) -> RoadGraph:
        lines = LinearReference(assets.shapes, grid)
        roads = assets.roads
        levels = np.array([road.level for road in roads])
        tree = lines.build_spatial_index(lines.segments)
        junctions = np.concatenate(
            [_find_crossings(lines, tree, levels, assets.source_lines), _find_endpoint_junctions(lines, tree, levels)],
            1,
        )
        starts, pixel_values = lines.sample_pixel_values(read_pixel_values)
        start_stations = lines.stations[lines.first_point_indices]
        end_stations = lines.stations[lines.last_point_indices]
        # Rounding merges the stations of a junction that several segment pairs report.
        stations = np.unique(np.r_[starts, end_stations, junctions.ravel()].round(3))
        midpoints = (stations[:-1] + stations[1:]) / 2
        line = lines.find_line_indices(midpoints)
        line[midpoints > end_stations[line]] = -1
        pixel_values = pixel_values[np.searchsorted(starts, midpoints) - 1]

        ends = lines.points[np.r_[lines.first_point_indices, lines.last_point_indices]] / lines.spacing_m
        is_at_border = (np.minimum(ends, [grid.width, grid.height] - ends) <= BORDER_TOLERANCE_PX).any(1)
        end_edges = np.r_[
            np.searchsorted(stations, start_stations.round(3)), np.searchsorted(stations, end_stations.round(3)) - 1
        ]
        exits = np.union1d(np.flatnonzero((pixel_values == OUTSIDE_AOI) & (line >= 0)), end_edges[is_at_border])
        lengths_km = np.diff(lines.interpolate_distance_km(stations))
        return RoadGraph(
            lines, roads, stations, line, pixel_values, lengths_km, np.searchsorted(stations, junctions.round(3)), exits
        )

    def broadcast_to_edges(self, values: Sequence[object], gap_value: object) -> Array:
        """Return one value per edge from `values`, one per road, with `gap_value` between lines."""
        return np.asarray(np.array([*values, gap_value])[self.edge_line_indices])

    def link_points(
        self,
        pixels: Array,
        is_eligible_line: Array,
        max_distance_m: float,
        tolerance_m: float,
        read_pixel_values: PixelValueReader,
    ) -> RoadLinks:
        """Link `pixels` to the nearest eligible line within `max_distance_m`, and any up to `tolerance_m` further."""
        lines = self.lines
        points = pixels * lines.spacing_m
        shapes = shapely.points(points)
        segments = lines.segments[is_eligible_line[lines.line_indices[lines.segments]]]
        tree = lines.build_spatial_index(segments)
        (linked_indices, _), distances_m = tree.query_nearest(
            shapes, max_distance_m, return_distance=True, all_matches=False
        )
        query_indices, tree_indices = tree.query(shapes[linked_indices], "dwithin", distances_m + tolerance_m)
        location_indices = linked_indices[query_indices]
        segment = segments[tree_indices]
        # Clamp to the segment's interior, so that a line's last point does not map to the gap edge.
        nearest_stations = lines.project_points(segment, points[location_indices])
        nearest_stations = np.maximum(
            np.minimum(nearest_stations, lines.stations[segment + 1] - 0.002), lines.stations[segment] + 0.002
        )
        edge = (np.searchsorted(self.stations, nearest_stations, "right") - 1).clip(0, len(self.edge_line_indices) - 1)
        link_lines = LinearReference(
            shapely.linestrings(
                np.stack([pixels[location_indices], lines.interpolate_points(nearest_stations) / lines.spacing_m], 1)
            ),
            lines.grid,
        )
        starts, pixel_values = link_lines.sample_pixel_values(read_pixel_values)
        return RoadLinks(location_indices, edge, link_lines.find_line_indices(starts), pixel_values)
