"""Road closures from field reports."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from floodcore.analysis.roads.graph import SNAP_TOLERANCE_M, RoadGraph
from floodcore.layers.field_reports import FieldReports
from floodcore.messages.catalog import Message
from floodcore.types import Array

# A report of flood closes only a road that it is on. A report of a closure may be made from the roadside.
MAX_ROAD_DISTANCE_M = {"road closed": 50, "flooded": 15}
MAX_CARRIAGEWAY_GAP_M = 30  # lines of the same name or number within this distance are one road
CLOSURE_RADIUS_M = 0.25  # less than half of `graph.LINE_GAP_M`, so that a closure never reaches the next line


class ClosedGraph(NamedTuple):
    road_graph: RoadGraph  # with a short edge at each closure
    is_closed: Array  # of each edge
    warnings: list[Message]


def _find_closure_stations(road_graph: RoadGraph, tree: shapely.STRtree, point: Array, status: str) -> list[float]:
    """Return a station on the road nearest to `point`, in metres, and on each line that duplicates that road."""
    lines, max_distance_m = road_graph.lines, MAX_ROAD_DISTANCE_M[status]
    segments = lines.segments[tree.query(shapely.Point(point), "dwithin", max_distance_m + MAX_CARRIAGEWAY_GAP_M)]
    stations = lines.project_points(segments, np.tile(point, (len(segments), 1)))
    distances_m = np.hypot(*(lines.interpolate_points(stations) - point).T)
    candidates: dict[int, tuple[float, float]] = {}  # the distance and station of each line, nearest first
    for index in np.argsort(distances_m):
        line_index = int(lines.line_indices[segments[index]])
        if status == "road closed" or road_graph.roads[line_index].structure != "bridge":  # water may pass under it
            candidates.setdefault(line_index, (distances_m[index], stations[index]))
    # A footway beside a closed road must not take its closure.
    in_range = [line_index for line_index, (distance_m, _) in candidates.items() if distance_m <= max_distance_m]
    if not in_range:
        return []
    nearest_index = min(in_range, key=lambda line_index: road_graph.roads[line_index].is_foot_only)
    nearest_road, nearest_m = road_graph.roads[nearest_index], candidates[nearest_index][0]

    def get_tolerance_m(line_index: int) -> float:
        road = road_graph.roads[line_index]
        is_same_road = (road.name or road.number) and (road.name, road.number) == (
            nearest_road.name,
            nearest_road.number,
        )
        return MAX_CARRIAGEWAY_GAP_M if is_same_road else SNAP_TOLERANCE_M

    return [
        station
        for line_index, (distance_m, station) in candidates.items()
        if distance_m <= nearest_m + get_tolerance_m(line_index)
    ]


def _split_edges(road_graph: RoadGraph, new_stations: Array) -> RoadGraph:
    stations = np.union1d(road_graph.stations, new_stations.clip(road_graph.stations[0], road_graph.stations[-1]))
    parent_edges = np.searchsorted(road_graph.stations, stations[:-1], "right") - 1
    return replace(
        road_graph,
        stations=stations,
        edge_line_indices=road_graph.edge_line_indices[parent_edges],
        edge_pixel_values=road_graph.edge_pixel_values[parent_edges],
        edge_lengths_km=np.diff(road_graph.lines.interpolate_distance_km(stations)),
        junctions=np.searchsorted(stations, road_graph.stations[road_graph.junctions]),
        exit_edges=_remap_exit_edges(road_graph, parent_edges),
    )


def _remap_exit_edges(road_graph: RoadGraph, parent_edges: Array) -> Array:
    """Return the outermost part of each exit edge, so that a closure on that edge also blocks the exit."""
    exits, lines = road_graph.exit_edges, road_graph.lines
    parts = np.stack([np.searchsorted(parent_edges, exits), np.searchsorted(parent_edges, exits, "right") - 1])
    ends = (
        np.stack([lines.interpolate_points(road_graph.stations[exits + offset]) for offset in (0, 1)]) / lines.spacing_m
    )
    border_distances = np.minimum(ends, [lines.grid.width, lines.grid.height] - ends).min(2)
    return np.unique(np.take_along_axis(parts, border_distances.argmin(0)[None], 0))


def close_reported_roads(road_graph: RoadGraph, field_reports: FieldReports) -> ClosedGraph:
    """Close the road at each report of a closure or of flood. The road stays usable up to that point from each side."""
    lines = road_graph.lines
    closing_reports = [
        (report.status, pixel * lines.spacing_m)
        for report, pixel in zip(field_reports.reports, field_reports.pixels, strict=True)
        if report.status in MAX_ROAD_DISTANCE_M
    ]
    if not closing_reports:
        return ClosedGraph(road_graph, np.zeros(len(road_graph.edge_line_indices), bool), [])
    tree = lines.build_spatial_index(lines.segments)
    stations: list[float] = []
    unmatched_count = 0
    for status, point in closing_reports:
        report_stations = _find_closure_stations(road_graph, tree, point, status)
        stations += report_stations
        unmatched_count += status == "road closed" and not report_stations
    starts, stops = (np.sort(stations) + offset_m for offset_m in (-CLOSURE_RADIUS_M, CLOSURE_RADIUS_M))
    road_graph = _split_edges(road_graph, np.r_[starts, stops])
    midpoints = (road_graph.stations[:-1] + road_graph.stations[1:]) / 2
    warning = Message("closures_without_road", count=unmatched_count, metres=MAX_ROAD_DISTANCE_M["road closed"])
    is_closed = np.searchsorted(starts, midpoints) > np.searchsorted(stops, midpoints)
    return ClosedGraph(road_graph, is_closed, [warning] if unmatched_count else [])
