"""Markers and labels of a printed map, placed in priority order without overlaps."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from floodcore.analysis.exposure.facilities import rank_facility_type
from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.rendering import symbols
from floodcore.rendering.features import DistrictFeature, FacilityFeature, MapFeatures, TownFeature
from floodcore.reports.label_placement import CollisionIndex, Rectangle, generate_label_candidates
from floodcore.reports.typst import TypstCompiler

LabelStyle = Literal["town", "cut off", "district", "facility"]
PositionedFeature = tuple[Any, float, float]  # a town or a facility, with its x and y
SYMBOL_SIZE_MM = 3.0
FIXED_SIZE_MM = 4.0  # of the markers of `add_fixed_markers`
AREA_PER_TOWN_MM2 = 330
AREA_PER_FACILITY_MM2 = 130
AREA_PER_DISTRICT_MM2 = 900
LANDMARK_COUNT = 3  # the largest towns, whose labels take priority over facilities
AFFECTED_CONDITIONS = ("flooded", "probably flooded", "cut off", "possibly flooded")


class MapMarker(NamedTuple):
    symbol: str  # SVG
    bounds: Rectangle


class MapLabel(NamedTuple):
    text: str
    style: LabelStyle
    bounds: Rectangle


class LabelPlacer:
    def __init__(self, compiler: TypstCompiler, view: Grid, width_mm: float) -> None:
        self.compiler = compiler
        self.view = view
        self.mm_per_pixel = width_mm / view.width
        self.collision_index = CollisionIndex(width_mm, view.height * self.mm_per_pixel)
        self.markers: list[MapMarker] = []
        self.labels: list[MapLabel] = []

    def _compute_capacity(self, area_per_item_mm2: float) -> int:
        return max(round(self.collision_index.width * self.collision_index.height / area_per_item_mm2), LANDMARK_COUNT)

    def _project_to_mm(self, longitude: Any, latitude: Any) -> tuple[Any, Any]:
        cols, rows = mercator.project_to_pixels(self.view, longitude, latitude)
        return cols * self.mm_per_pixel, rows * self.mm_per_pixel

    def _select_visible(self, points: Sequence[TownFeature] | Sequence[FacilityFeature]) -> list[PositionedFeature]:
        x, y = self._project_to_mm(*np.array([(point.longitude, point.latitude) for point in points]).reshape(-1, 2).T)
        is_inside = (x >= 0) & (x <= self.collision_index.width) & (y >= 0) & (y <= self.collision_index.height)
        return [(points[index], float(x[index]), float(y[index])) for index in np.flatnonzero(is_inside).tolist()]

    def _add_markers(self, points: list[PositionedFeature], max_count: int) -> list[PositionedFeature]:
        """Add markers for up to `max_count` of `points`, skipping collisions, and return the points added."""
        accepted: list[PositionedFeature] = []
        for point, x, y in points:
            if len(accepted) >= max_count:
                break
            if self.collision_index.reserve(
                Rectangle.from_centre(x, y, _get_marker_size(point), _get_marker_size(point))
            ):
                self.markers.append(
                    MapMarker(_build_marker_symbol(point), Rectangle.from_centre(x, y, SYMBOL_SIZE_MM, SYMBOL_SIZE_MM))
                )
                accepted.append((point, x, y))
        return accepted

    def _measure_labels(self, names: list[tuple[str, LabelStyle]]) -> list[tuple[float, float]]:
        return list(self.compiler.measure("measure_labels", names)) if names else []

    def _add_labels(self, points: list[PositionedFeature], style_override: LabelStyle | None = None) -> None:
        names = [(text, style_override or style) for text, style in (_get_label(point) for point, _, _ in points)]
        for (point, x, y), (text, style), size in zip(points, names, self._measure_labels(names), strict=True):
            if text and (
                rectangle := self.collision_index.reserve_first(
                    generate_label_candidates(x, y, *size, _get_marker_size(point) / 2)
                )
            ):
                self.labels.append(MapLabel(text, style, rectangle))

    def _add_district_labels(self, districts: list[DistrictFeature]) -> None:
        """Label `districts`, keeping the centre of each label inside its district."""
        shapes = shapely.transform(
            np.array([district.shape for district in districts], object), self._project_to_mm, interleaved=False
        )
        shapes = shapely.clip_by_rect(shapes, 0, 0, self.collision_index.width, self.collision_index.height)
        visible_indices = np.flatnonzero(shapely.area(shapes) > SYMBOL_SIZE_MM**2)[
            : self._compute_capacity(AREA_PER_DISTRICT_MM2)
        ]
        names: list[tuple[str, LabelStyle]] = [(districts[index].label, "district") for index in visible_indices]
        for shape, (text, style), size in zip(shapes[visible_indices], names, self._measure_labels(names), strict=True):
            x, y = shapely.get_coordinates(shapely.point_on_surface(shape))[0].tolist()
            centres = [(x + dx, y + dy) for dx in (0, -6, 6, -12, 12) for dy in (0, -4, 4, -8, 8)]
            candidates = (
                Rectangle.from_centre(*centre, *size) for centre in centres if shapely.contains_xy(shape, *centre)
            )
            if rectangle := self.collision_index.reserve_first(candidates):
                self.labels.append(MapLabel(text, style, rectangle))

    def add_landmarks(self, towns: list[TownFeature]) -> None:
        """Add up to `LANDMARK_COUNT` of `towns`, each with a label, spaced so that the labels are unambiguous."""
        for town, x, y in self._select_visible(towns):
            is_apart = all(math.dist((x, y), marker.bounds[:2]) > 3 * SYMBOL_SIZE_MM for marker in self.markers)
            if is_apart and len(self.labels) < LANDMARK_COUNT:
                self._add_labels(self._add_markers([(town, x, y)], 1))
                del self.markers[len(self.labels) :]

    def add_fixed_markers(self, points: Sequence[tuple[str, str, float, float]]) -> None:
        """Add a marker for each (SVG symbol, label, longitude, latitude), even where they overlap, then the labels."""
        positions = [tuple(map(float, self._project_to_mm(longitude, latitude))) for *_, longitude, latitude in points]
        for (symbol, *_), (x, y) in zip(points, positions, strict=True):
            self.markers.append(MapMarker(symbol, Rectangle.from_centre(x, y, FIXED_SIZE_MM, FIXED_SIZE_MM)))
            self.collision_index.reserve(self.markers[-1].bounds)
        names: list[tuple[str, LabelStyle]] = [(label, "town") for _, label, *_ in points]
        for (x, y), (text, style), size in zip(positions, names, self._measure_labels(names), strict=True):
            if rectangle := self.collision_index.reserve_first(
                generate_label_candidates(x, y, *size, FIXED_SIZE_MM / 2)
            ):
                self.labels.append(MapLabel(text, style, rectangle))

    def add_background_towns(self, towns: list[TownFeature]) -> None:
        """Add the first of `towns` that fit, with small labels."""
        points = self._add_markers(self._select_visible(towns), self._compute_capacity(AREA_PER_DISTRICT_MM2))
        self._add_labels(points, "facility")

    def add_features(self, features: MapFeatures, should_label_facilities: bool) -> None:
        towns = self._select_visible(features.towns)
        condition_order = list(symbols.CONDITION_STYLES)
        facilities = self._select_visible(
            sorted(
                features.facilities,
                key=lambda facility: (
                    facility.condition not in AFFECTED_CONDITIONS,
                    rank_facility_type(facility.attributes["type"]),
                    condition_order.index(facility.condition),
                ),
            )
        )
        affected = [entry for entry in facilities if entry[0].condition in AFFECTED_CONDITIONS]
        cut_off_first = sorted(towns[LANDMARK_COUNT:], key=lambda entry: entry[0].access != "cut off")
        landmarks = self._add_markers(towns[:LANDMARK_COUNT], LANDMARK_COUNT)
        villages = self._add_markers(cut_off_first, self._compute_capacity(AREA_PER_TOWN_MM2))
        self._add_labels(landmarks)
        facility_markers = self._add_markers(affected, self._compute_capacity(AREA_PER_FACILITY_MM2))
        self._add_labels(villages)
        self._add_district_labels(features.districts)
        if should_label_facilities:
            self._add_labels(facility_markers[: self._compute_capacity(AREA_PER_DISTRICT_MM2)])
        self._add_markers(
            facilities[len(affected) :], self._compute_capacity(AREA_PER_FACILITY_MM2) - len(facility_markers)
        )


def _get_marker_size(point: TownFeature | FacilityFeature) -> float:
    """Return the collision size in millimetres of the marker of `point`. A town's dot is smaller than its symbol."""
    return SYMBOL_SIZE_MM * (0.7 if isinstance(point, TownFeature) else 1)


def _build_marker_symbol(point: TownFeature | FacilityFeature) -> str:
    return (
        symbols.build_town_symbol(point.access)
        if isinstance(point, TownFeature)
        else symbols.build_facility_symbol(point.kind, point.condition)
    )


def _get_label(point: TownFeature | FacilityFeature) -> tuple[str, LabelStyle]:
    if isinstance(point, FacilityFeature):
        return point.attributes["facility"], "facility"
    return point.name, "cut off" if point.access == "cut off" else "town"
