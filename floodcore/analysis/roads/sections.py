"""The flooded sections of roads, and their totals by road."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from floodcore.analysis.roads.graph import RoadGraph
from floodcore.geo.grid import Grid, wrap_longitude
from floodcore.layers.providers.osm import is_footway
from floodcore.types import Array


class FloodedRoadSection(TypedDict):
    """A contiguous flooded section of a road. The coordinates are those of its midpoint."""

    name: str
    number: str
    road_class: str
    structure: Literal["", "bridge", "tunnel"]
    length_km: float
    longitude: float
    latitude: float


class RoadRow(TypedDict):
    """The total of one road's flooded sections. Roads with no name or number share a row for their class."""

    name: str
    number: str
    road_class: str
    flooded_km: float
    stretches: int


class FloodedRoads(NamedTuple):
    sections: list[FloodedRoadSection]
    shapes: list[Any]  # of the sections, in pixels
    roads: list[RoadRow]  # longest first, without footways, bridges and tunnels
    footways: list[RoadRow]


def to_rounded_lonlat(grid: Grid, pixels: Array) -> list[list[float]]:
    """Return the longitudes and the latitudes of the (n, 2) `pixels`."""
    longitudes, latitudes = grid.to_lonlat(*pixels.T)
    return list(np.round([wrap_longitude(longitudes), latitudes], 6).tolist())


@dataclass(frozen=True)
class SectionIndex:
    """The inputs of `find_flooded_roads` that do not depend on the threshold."""

    road_graph: RoadGraph
    distances_km: Array  # of each node, along the axis
    attributes: Array  # (4, line): name, number, class and structure
    first_lines: Array  # for each line, the first line with the same name, number and class
    is_footway: Array  # of each line, like the next
    is_at_grade: Array

    @staticmethod
    def build(road_graph: RoadGraph) -> SectionIndex:
        attributes = [(road.name, road.number, road.road_class, road.structure) for road in road_graph.roads]
        first_line_by_road: dict[tuple[str, ...], int] = {}
        return SectionIndex(
            road_graph,
            np.r_[0, np.cumsum(road_graph.edge_lengths_km)],
            np.array(attributes, object).reshape(-1, 4).T,
            np.array([first_line_by_road.setdefault(row[:3], line) for line, row in enumerate(attributes)], int),
            np.array([is_footway(road.road_class) for road in road_graph.roads], bool),
            np.array([not road.structure for road in road_graph.roads], bool),
        )

    def _sum_by_road(self, line_indices: Array, lengths_km: Array, is_included: Array) -> list[RoadRow]:
        first_lines, first_sections, row_indices, counts = np.unique(
            self.first_lines[line_indices[is_included]], return_index=True, return_inverse=True, return_counts=True
        )
        totals_km = np.bincount(row_indices, lengths_km[is_included])
        order = np.lexsort((first_sections, -totals_km))
        columns = *self.attributes[:3, first_lines[order]].tolist(), totals_km[order].tolist(), counts[order].tolist()
        return [
            {"name": name, "number": number, "road_class": road_class, "flooded_km": total_km, "stretches": count}
            for name, number, road_class, total_km, count in zip(*columns, strict=True)
        ]

    def find_flooded_roads(self, is_flooded_value: Array) -> FloodedRoads:
        """Return a section for each run of consecutive edges whose pixel value is true in `is_flooded_value`."""
        road_graph, lines = self.road_graph, self.road_graph.lines
        is_flooded = is_flooded_value.take(road_graph.edge_pixel_values) & (road_graph.edge_line_indices >= 0)
        starts, stops = np.flatnonzero(np.diff(np.r_[False, is_flooded, False])).reshape(-1, 2).T
        if not len(starts):
            return FloodedRoads([], [], [], [])
        line_indices = road_graph.edge_line_indices[starts]
        lengths_km = self.distances_km[stops] - self.distances_km[starts]
        start_stations, stop_stations = road_graph.stations[starts], road_graph.stations[stops]
        midpoints = lines.interpolate_points((start_stations + stop_stations) / 2) / lines.spacing_m
        columns = *self.attributes[:, line_indices].tolist(), lengths_km.tolist()
        sections: list[FloodedRoadSection] = [
            {
                "name": name,
                "number": number,
                "road_class": road_class,
                "structure": structure,
                "length_km": length_km,
                "longitude": longitude,
                "latitude": latitude,
            }
            for name, number, road_class, structure, length_km, longitude, latitude in zip(
                *columns, *to_rounded_lonlat(lines.grid, midpoints), strict=True
            )
        ]
        is_at_grade, is_foot_section = self.is_at_grade[line_indices], self.is_footway[line_indices]
        return FloodedRoads(
            sections,
            lines.extract_substrings(start_stations, stop_stations).tolist(),
            self._sum_by_road(line_indices, lengths_km, is_at_grade & ~is_foot_section),
            self._sum_by_road(line_indices, lengths_km, is_at_grade & is_foot_section),
        )
