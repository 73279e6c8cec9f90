"""The vector features that every map draws: towns, districts, roads and facilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from floodcore.analysis.cache import cache_by_inputs
from floodcore.analysis.exposure.facilities import FacilityKind, classify_facility_type
from floodcore.analysis.exposure.impact import DistrictRow, FacilityRow, Impact
from floodcore.analysis.field_reports import FieldReportRow
from floodcore.analysis.places import load_settlements
from floodcore.analysis.roads import accessibility
from floodcore.analysis.roads.sampling import get_road_importance, load_roads
from floodcore.analysis.terrain.overview import TerrainOverview, build_overview
from floodcore.geo import mercator
from floodcore.geo.geometry import explode_geometries
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.layers import gazetteer
from floodcore.layers.config import Layers
from floodcore.layers.optical import OpticalImage, open_optical_image
from floodcore.results.result import Result
from floodcore.types import Array

RoadKind = Literal["minor", "main", "to check", "flooded"]
# Worst first.
FacilityCondition = Literal["flooded", "probably flooded", "cut off", "possibly flooded", "unknown", "no flood seen"]

MAX_WORLD_TOWNS = 60
MAX_SEGMENT_LENGTH_PX = 500  # longer segments would deviate visibly after reprojection


class TownFeature(NamedTuple):
    name: str
    longitude: float
    latitude: float
    access: accessibility.AccessState | None  # None without roads


class DistrictFeature(NamedTuple):
    label: str
    shape: Any  # in degrees
    longitude: float  # of its label
    latitude: float
    statistics: DistrictRow


class FacilityFeature(NamedTuple):
    kind: FacilityKind
    condition: FacilityCondition
    longitude: float
    latitude: float
    attributes: FacilityRow


class ReportFeature(NamedTuple):
    longitude: float
    latitude: float
    attributes: FieldReportRow


@dataclass(frozen=True, eq=False)
class MapFeatures:
    """The features of one map. Longitudes are unwrapped past 180°, like those of its grid."""

    overview: TerrainOverview | None = None
    towns: list[TownFeature] = field(default_factory=list)  # in order of label priority
    districts: list[DistrictFeature] = field(default_factory=list)  # worst first
    facilities: list[FacilityFeature] = field(default_factory=list)  # worst first
    roads: dict[RoadKind, Array] = field(default_factory=dict)  # (segment, end, x and y) in Web Mercator
    reports: list[ReportFeature] = field(default_factory=list)  # those that disagree with the map first
    optical: OpticalImage | None = None


def project_to_lonlat(shapes: Any, grid: Grid) -> Any:
    """Simplify `shapes` to half a pixel, and transform them from the pixels of `grid` to degrees."""
    simplified = shapely.segmentize(shapely.simplify(shapes, 0.5), MAX_SEGMENT_LENGTH_PX)
    return shapely.transform(simplified, grid.to_lonlat, interleaved=False)


def _simplify_lines(shapes: Array) -> Array:
    return explode_geometries(shapely.segmentize(shapely.simplify(shapes, 0.5), MAX_SEGMENT_LENGTH_PX))[0]


def _split_into_segments(lines: Array, grid: Grid) -> Array:
    """Return the segments of the LineStrings `lines`, transformed from the pixels of `grid` to Web Mercator."""
    pixels, line_indices = shapely.get_coordinates(lines, return_index=True)
    points_m = np.stack(mercator.from_lonlat(*grid.to_lonlat(*pixels.T)), 1)
    start_indices = np.flatnonzero(line_indices[:-1] == line_indices[1:])
    return np.stack([points_m[start_indices], points_m[start_indices + 1]], 1)


@cache_by_inputs
def _build_road_segments(result: Result, layers: Layers) -> dict[RoadKind, Array]:
    road_layer = load_roads(result, layers)
    is_main = np.array([get_road_importance(road) > 0 for road in road_layer.roads])
    # Clip to the grid and the AOI: beyond them, a road that is not marked flooded would be read as dry.
    shapes = shapely.clip_by_rect(road_layer.shapes, 0, 0, result.grid.width, result.grid.height)
    if result.area is not None:
        shapely.prepare(result.area)
        shapes[~shapely.intersects(result.area, shapes)] = shapely.LineString()
        is_crossing = ~shapely.contains(result.area, shapes) & ~shapely.is_empty(shapes)
        shapes[is_crossing] = shapely.intersection(shapes[is_crossing], result.area)
    return {
        "minor": _split_into_segments(_simplify_lines(shapes[~is_main]), result.grid),
        "main": _split_into_segments(_simplify_lines(shapes[is_main]), result.grid),
    }


def _classify_road_segments(
    result: Result, layers: Layers, access_report: accessibility.AccessReport
) -> dict[RoadKind, Array]:
    shapes = np.array(access_report.stretch_shapes, object)
    is_structure = np.array([bool(section["structure"]) for section in access_report.stretches], bool)
    roads = dict(_build_road_segments(result, layers))
    roads["to check"] = _split_into_segments(shapes[is_structure], result.grid)
    roads["flooded"] = _split_into_segments(shapes[~is_structure], result.grid)
    return {kind: segments for kind, segments in roads.items() if len(segments)}


def compute_map_positions(rows: Any, grid: Grid) -> list[tuple[float, float]]:
    """Return the (longitude, latitude) of each of `rows`, with longitudes unwrapped to match `grid`."""
    coordinates = np.array([(row["longitude"], row["latitude"]) for row in rows], float).reshape(-1, 2)
    longitudes, latitudes = grid.to_lonlat(*grid.to_pixels(coordinates[:, 0], coordinates[:, 1], LONLAT_CRS))
    return list(zip(longitudes.tolist(), latitudes.tolist(), strict=True))


def _build_town_features(
    result: Result, layers: Layers, access_report: accessibility.AccessReport | None
) -> list[TownFeature]:
    """Return the towns in label priority: by population, as landmarks, and then cut-off towns first."""
    grid = result.grid
    if access_report:
        positions = compute_map_positions(access_report.settlements, grid)
        towns = [
            TownFeature(row["name"], *position, row["access"])
            for row, position in zip(access_report.settlements, positions, strict=True)
        ]
    else:
        settlements = load_settlements(result, layers)
        points = shapely.get_coordinates(project_to_lonlat(shapely.point_on_surface(settlements.shapes), grid)).tolist()
        towns = [TownFeature(name, lon, lat, None) for name, (lon, lat) in zip(settlements.names, points, strict=True)]
    gazetteer_towns = [] if result.is_simulated else gazetteer.find_towns_on_grid(grid)
    population_by_name = {town.name: town.population for town in reversed(gazetteer_towns)}
    return sorted(towns, key=lambda town: (-population_by_name.get(town.name, 0), town.access != "cut off"))


def find_world_towns(bounds: Sequence[float]) -> list[TownFeature]:
    """Return the largest towns within `bounds` (west, south, east, north), for a map without a result."""
    west = bounds[0]
    towns = gazetteer.find_largest_towns(bounds, MAX_WORLD_TOWNS)
    return [TownFeature(town.name, west + (town.longitude - west) % 360, town.latitude, None) for town in towns]


def _build_district_features(flood_impact: Impact, grid: Grid) -> list[DistrictFeature]:
    shapes = project_to_lonlat(np.array(flood_impact.district_shapes, object), grid)
    label_points = shapely.get_coordinates(shapely.point_on_surface(shapes)).tolist()
    return [
        DistrictFeature(label, shape, longitude, latitude, row)
        for label, shape, (longitude, latitude), row in zip(
            flood_impact.district_labels, shapes, label_points, flood_impact.districts, strict=True
        )
    ]


def _classify_facility_condition(row: FacilityRow) -> FacilityCondition:
    if row["state"] == "flooded" or row["state"] == "probably flooded":
        return row["state"]
    if row["access"] == "cut off":
        return "cut off"
    if row["state"] == "possibly flooded":
        return row["state"]
    return "no flood seen" if row["state"] in ("no flood seen", "hidden") else "unknown"


def _build_facility_features(flood_impact: Impact, grid: Grid) -> list[FacilityFeature]:
    return [
        FacilityFeature(classify_facility_type(row["type"]), _classify_facility_condition(row), *position, row)
        for row, position in zip(
            flood_impact.facilities, compute_map_positions(flood_impact.facilities, grid), strict=True
        )
    ]


def build_map_features(result: Result, layers: Layers, flood_impact: Impact | None) -> MapFeatures:
    """Return the features to draw over `result`. `flood_impact` is its impact on `layers`, or None without layers."""
    if not result.grid.crs:
        return MapFeatures(build_overview(result, layers))
    flood_impact = flood_impact or Impact()
    return MapFeatures(
        build_overview(result, layers),
        _build_town_features(result, layers, flood_impact.access),
        _build_district_features(flood_impact, result.grid),
        _build_facility_features(flood_impact, result.grid),
        _classify_road_segments(result, layers, flood_impact.access) if flood_impact.access else {},
        reports=[
            ReportFeature(*position, row)
            for row, position in zip(
                flood_impact.field_reports, compute_map_positions(flood_impact.field_reports, result.grid), strict=True
            )
        ],
        optical=open_optical_image(layers.optical, result.grid) if layers.optical else None,
    )
