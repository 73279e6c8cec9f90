"""Zonal histograms of the layers by pixel value. The impact at any threshold is a sum over them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from floodcore.analysis.cache import cache_by_inputs
from floodcore.analysis.exposure import coverage
from floodcore.analysis.exposure.check_first import PlaceIndex, PlausibleSums, sum_plausible_window
from floodcore.analysis.exposure.distance import FloodDistanceIndex
from floodcore.analysis.exposure.facilities import load_facilities
from floodcore.analysis.exposure.population import resample_population
from floodcore.analysis.roads.sampling import load_roads, sample_segments
from floodcore.analysis.terrain import depth
from floodcore.analysis.terrain.exclusion import get_terrain_model
from floodcore.geo.geometry import explode_geometries
from floodcore.geo.grid import ELLIPSOID, Grid, wrap_longitude
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import DEFAULT_WINDOW_SIZE_PX, PixelWindow
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import Layers
from floodcore.layers.counts import FeatureCount
from floodcore.layers.districts import District, read_districts
from floodcore.layers.infrastructure import open_buildings
from floodcore.layers.population import open_population
from floodcore.layers.raster import LAND_COVER_BANDS, open_raster_tiles
from floodcore.messages.catalog import Message
from floodcore.results.classes import (
    DEFAULT_THRESHOLD,
    MIN_THRESHOLD,
    OUTSIDE_AOI,
    PIXEL_VALUES,
    has_probability,
    is_flood,
)
from floodcore.results.exclusion import ExclusionClass, FloodPlausibility
from floodcore.results.metrics import LABELS
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils.arrays import concatenate_ranges
from floodcore.utils.concurrency import map_parallel

ROAD_SAMPLE_SPACING_PX = 0.2
SEGMENT_BATCH_SIZE = 20_000
POPULATION_CELL_SIZE_PX = 16

# A pixel's stratum is a flat index of its exclusion class, its flood plausibility and its depth band.
STRATA_SHAPE = (len(ExclusionClass), len(FloodPlausibility), len(depth.DEPTH_BAND_LABELS))


class FacilitySample(NamedTuple):
    name: str
    type: str
    pixel_value: int
    stratum: int
    below_water_m: float
    longitude: float
    latitude: float


class ZonalSums(NamedTuple):
    """Amounts by zone and pixel value, as a sparse table. A (zone, pixel value) pair may have several rows."""

    zones: Array
    pixel_values: Array
    amounts: Array  # (row, amount)

    @staticmethod
    def from_keys(zones: Array, keys: Array, amounts: list[Array]) -> ZonalSums:
        """Sum `amounts` by key: 256 * index in `zones` + pixel value. `amounts[0]` must be the pixel area."""
        totals = np.stack([np.bincount(keys, values, len(zones) * len(PIXEL_VALUES)) for values in amounts], 1)
        occupied_keys = np.flatnonzero(totals[:, 0])
        return ZonalSums(
            zones[occupied_keys // len(PIXEL_VALUES)], occupied_keys % len(PIXEL_VALUES), totals[occupied_keys]
        )

    @staticmethod
    def concatenate(window_sums: list[ZonalSums]) -> ZonalSums:
        return ZonalSums(*map(np.concatenate, zip(*window_sums, strict=True)))


@dataclass(frozen=True)
class ZonalStatistics:
    amount_names: list[str]  # of the amounts in `by_stratum` and `by_district`
    by_stratum: ZonalSums  # the zone is a stratum
    by_district: ZonalSums  # the zone is 2 * index in `districts`, plus 1 within the exclusion mask
    by_land_cover: ZonalSums  # the zone is a class, and the only amount is km²
    districts: list[District]
    facilities: list[FacilitySample]  # in the order of `load_facilities`
    distances: FloodDistanceIndex | None  # of the facilities
    facility_districts: list[str | None]
    warnings: list[Message]
    feature_counts: dict[str, FeatureCount | None]  # by layer
    population_gap: float  # the fraction of the map without population data
    by_reference_label: ZonalSums  # the zone is len(LABELS) * index in `districts` + label; the amount is km²
    plausible_sums: PlausibleSums
    place_names: list[str]  # of the zones of `plausible_sums` that follow the districts
    affected_population: Array  # (cell, 3): column, row, and people on flooded or possibly flooded ground


class _WindowSums(NamedTuple):
    by_stratum: ZonalSums
    by_district: ZonalSums
    by_land_cover: ZonalSums
    facility_samples: tuple[Array, Array]
    by_reference_label: ZonalSums
    plausible_sums: PlausibleSums
    affected_population: Array


def _sum_population_cells(window: PixelWindow, population: Array | None, is_affected: Array) -> Array:
    """Return the centre column, centre row and affected population of each cell of `window` that has any."""
    if population is None or not is_affected.any():
        return np.zeros((0, 3), "float32")
    sums = (population * is_affected).reshape(window.shape)
    for axis, size in enumerate(window.shape):
        sums = np.add.reduceat(sums, np.arange(0, size, POPULATION_CELL_SIZE_PX), axis)
    cells = np.argwhere(sums > 0)
    centres = (cells[:, ::-1] + 0.5) * POPULATION_CELL_SIZE_PX + [window.left, window.top]
    return np.column_stack([centres, sums[sums > 0]]).astype("float32")


def _compute_pixel_areas_km2(grid: Grid, window: PixelWindow) -> Array:
    return np.repeat(grid.compute_row_areas_m2(window) / 1e6, window.shape[1])


def _locate_points(window: PixelWindow, cols: Array, rows: Array) -> tuple[Array, Array]:
    """Return the indices of the points in `window`, and their flat pixel indices."""
    inside_indices = np.flatnonzero(window.contains(cols, rows))
    return inside_indices, (rows[inside_indices].astype(int) - window.top) * window.shape[1] + cols[
        inside_indices
    ].astype(int) - window.left


class _PointIndex:
    """A representative point of each shape, sorted by row for window queries."""

    def __init__(self, shapes: Array) -> None:
        cols, rows = shapely.get_coordinates(shapely.point_on_surface(shapes)).T
        self.unsorted_coordinates = cols, rows
        self.order = np.argsort(rows)
        self.cols = cols[self.order]
        self.rows = rows[self.order]

    def query_window(self, window: PixelWindow) -> tuple[Array, Array]:
        """Return the indices of the shapes in `window`, and their flat pixel indices."""
        row_slice = slice(*np.searchsorted(self.rows, [window.top, window.bottom]))
        inside_indices, pixels = _locate_points(window, self.cols[row_slice], self.rows[row_slice])
        return self.order[row_slice][inside_indices], pixels

    def count_per_pixel(self, window: PixelWindow) -> Array:
        return np.bincount(self.query_window(window)[1], minlength=window.size)


class _RoadSegmentIndex:
    def __init__(self, shapes: Array, grid: Grid) -> None:
        points, line_indices = shapely.get_coordinates(explode_geometries(shapes)[0], return_index=True)
        lon, lat = grid.to_lonlat(*points.T)
        start_indices = np.flatnonzero(line_indices[:-1] == line_indices[1:])
        self.start = points[start_indices]
        self.end = points[start_indices + 1]
        self.lengths_km = (
            np.asarray(
                ELLIPSOID.inv(lon[start_indices], lat[start_indices], lon[start_indices + 1], lat[start_indices + 1])[2]
            )
            / 1000
        )
        # Sorting by minimum row lets a window find its segments by binary search.
        self.order = np.argsort(np.minimum(self.start[:, 1], self.end[:, 1]))
        self.min_rows = np.minimum(self.start[:, 1], self.end[:, 1])[self.order]
        self.max_height_px = np.abs(self.end - self.start)[:, 1].max(initial=0)

    def _query_window(self, window: PixelWindow) -> Array:
        candidates = self.order[
            slice(*np.searchsorted(self.min_rows, [window.top - self.max_height_px, window.bottom]))
        ]
        ends = np.stack([self.start[candidates, 0], self.end[candidates, 0]])
        return np.asarray(candidates[(ends.max(0) >= window.left) & (ends.min(0) < window.right)])

    def rasterize_length_km(self, window: PixelWindow) -> Array:
        """Return the road length in each pixel of `window`, flattened."""
        lengths_km = np.zeros(window.size)
        candidates = self._query_window(window)
        for batch in np.array_split(candidates, len(candidates) // SEGMENT_BATCH_SIZE + 1):
            samples = sample_segments(self.start[batch], self.end[batch] - self.start[batch], ROAD_SAMPLE_SPACING_PX)
            inside_indices, pixels = _locate_points(window, *samples.points.T)
            sample_lengths_km = (self.lengths_km[batch] / samples.counts)[samples.segment_indices[inside_indices]]
            lengths_km += np.bincount(pixels, sample_lengths_km, window.size)
        return lengths_km


class _ZonalAggregator:
    """Opens the layers and aggregates them window by window."""

    def __init__(self, result: Result, layers: Layers) -> None:
        self.result = result
        grid = result.grid
        self.warnings: list[Message] = []
        self.feature_counts: dict[str, FeatureCount | None] = {}
        # From an amount's name to a function that returns its value per pixel of a window.
        self.amount_readers: dict[str, Callable[[PixelWindow], Array]] = {
            "area_km2": functools.partial(_compute_pixel_areas_km2, grid)
        }
        self.population = None
        self.population_gap = 0.0
        if layers.population:
            self.population = open_population(layers, grid)
            self.feature_counts["population"] = self.population.feature_count
            self.population_gap = coverage.measure_population_gap(self.population, result, grid)
            self.amount_readers["people"] = functools.partial(resample_population, self.population, grid)
            self.warnings += coverage.get_gap_warnings(self.population_gap) + self.population.warnings
        if layers.buildings:
            buildings = open_buildings(layers.buildings, grid)
            self.amount_readers["buildings"] = _PointIndex(buildings.shapes).count_per_pixel
            self.warnings += buildings.warnings
            self.feature_counts["buildings"] = buildings.feature_count
        self.facilities = None
        self.facility_points = _PointIndex(np.zeros(0, object))
        if layers.facilities:
            self.facilities = load_facilities(result, layers)
            self.facility_points = _PointIndex(self.facilities.shapes)
            self.amount_readers["facilities"] = self.facility_points.count_per_pixel
            self.warnings += self.facilities.warnings
            self.feature_counts["facilities"] = self.facilities.feature_count
        if layers.roads:
            roads = load_roads(result, layers)
            self.amount_readers["road_km"] = _RoadSegmentIndex(roads.shapes, grid).rasterize_length_km
            self.warnings += roads.warnings
            self.feature_counts["roads"] = roads.feature_count
        self.districts: list[District] = []
        if layers.districts:
            self.districts, self.feature_counts["districts"] = read_districts(
                layers.districts, grid, layers.district_level, layers.district_column
            )
        self.district_rasterizer = PolygonRasterizer([district.shape for district in self.districts])
        self.land_cover = open_raster_tiles(layers.land_cover, grid, LAND_COVER_BANDS) if layers.land_cover else []
        self.terrain = get_terrain_model(result, layers)
        self.warnings += self.terrain.warnings
        self.places = PlaceIndex(result, layers)

    def _sum_by_district(
        self,
        window: PixelWindow,
        runs: tuple[Array, Array, Array],
        pixel_values: Array,
        is_excluded: Array,
        amounts: list[Array],
    ) -> ZonalSums:
        """Return the sums by district, computed from pixel runs so that districts may overlap.

        The pixels outside every district have the index `len(self.districts)`.
        """
        starts, lengths, district_indices = runs
        pixels = concatenate_ranges(starts, lengths)
        if self.districts:
            is_outside = np.ones(window.size, bool)
            is_outside[pixels] = False
            pixels = np.concatenate([pixels, np.flatnonzero(is_outside)])
            lengths, district_indices = (
                np.append(lengths, is_outside.sum()),
                np.append(district_indices, len(self.districts)),
            )
        zones, zone_indices = np.unique(district_indices, return_inverse=True)
        keys = (np.repeat(2 * zone_indices, lengths) + is_excluded[pixels]) * len(PIXEL_VALUES) + pixel_values[pixels]
        return ZonalSums.from_keys((2 * zones[:, None] + [0, 1]).ravel(), keys, [values[pixels] for values in amounts])

    def _sum_by_land_cover(self, window: PixelWindow, pixel_values: Array, areas_km2: Array) -> ZonalSums:
        pixels = np.zeros(0, int)
        classes = np.zeros(0)
        if self.land_cover and (is_candidate := is_flood(pixel_values, MIN_THRESHOLD)).any():
            pixels = np.flatnonzero(is_candidate)
            tiles = [tile.warp(self.result.grid, window, 0).ravel()[pixels] for tile in self.land_cover]
            classes = np.nan_to_num(np.fmax.reduce(tiles))
        zones, zone_indices = np.unique(np.clip(classes, 0, 65535).astype(int), return_inverse=True)
        return ZonalSums.from_keys(zones, zone_indices * len(PIXEL_VALUES) + pixel_values[pixels], [areas_km2[pixels]])

    def _sum_by_reference_label(
        self, window: PixelWindow, runs: tuple[Array, Array, Array], pixel_values: Array, areas_km2: Array
    ) -> ZonalSums:
        starts, lengths, district_indices = runs
        if not (self.result.has_reference and len(starts)):
            return ZonalSums(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 1)))
        pixels = concatenate_ranges(starts, lengths)
        labels = self.result.get_raster("reference").read([1], window)[0].ravel()[pixels]
        is_labelled = labels < len(LABELS)
        districts, indices = np.unique(district_indices, return_inverse=True)
        keys = (np.repeat(indices, lengths) * len(LABELS) + labels) * len(PIXEL_VALUES) + pixel_values[pixels]
        zones = (len(LABELS) * districts[:, None] + np.arange(len(LABELS))).ravel()
        return ZonalSums.from_keys(zones, keys[is_labelled], [areas_km2[pixels[is_labelled]]])

    def _aggregate_window(self, window: PixelWindow) -> _WindowSums:
        pixel_values = self.result.read_pixel_values(window).ravel()
        radar_values = self.result.read_radar_values(window).ravel() if self.result.record.added_flood else pixel_values
        amounts = [read_amounts(window).ravel() for read_amounts in self.amount_readers.values()]
        exclusion_classes = self.terrain.classify_exclusion(window).ravel()
        plausibility = self.terrain.classify_plausibility(window).ravel()
        below_water_m = self.terrain.compute_submergence_m(window).ravel()
        strata = (exclusion_classes * STRATA_SHAPE[1] + plausibility) * STRATA_SHAPE[2] + depth.classify_depth(
            below_water_m
        )
        facilities, pixels = self.facility_points.query_window(window)
        runs = self.district_rasterizer.get_runs(window)
        starts, lengths, district_indices = runs
        population = dict(zip(self.amount_readers, amounts, strict=True)).get("people")
        plausible_classes = exclusion_classes * ((plausibility > 0) & has_probability(pixel_values))
        is_plausible = plausible_classes > 0
        district_pixels = (
            (concatenate_ranges(starts, lengths), np.repeat(district_indices, lengths)) if is_plausible.any() else None
        )
        return _WindowSums(
            ZonalSums.from_keys(
                np.arange(math.prod(STRATA_SHAPE)), strata.astype(int) * len(PIXEL_VALUES) + pixel_values, amounts
            ),
            self._sum_by_district(window, runs, pixel_values, exclusion_classes != ExclusionClass.OPEN.value, amounts),
            self._sum_by_land_cover(window, pixel_values, amounts[0]),
            (facilities, np.stack([pixel_values[pixels], strata[pixels], below_water_m[pixels]], 1)),
            self._sum_by_reference_label(window, runs, radar_values, amounts[0]),
            sum_plausible_window(
                window, pixel_values, plausible_classes, self.places, population, district_pixels, len(self.districts)
            ),
            _sum_population_cells(window, population, is_plausible | is_flood(pixel_values, DEFAULT_THRESHOLD)),
        )

    def _build_facility_samples(self, window_samples: list[tuple[Array, Array]]) -> list[FacilitySample]:
        if not self.facilities:
            return []
        samples = np.tile([OUTSIDE_AOI, 0, np.nan], (len(self.facilities.shapes), 1))
        for indexes, values in window_samples:
            samples[indexes] = values
        pixel_values, strata = samples[:, :2].T.astype(int).tolist()
        lon, lat = self.result.grid.to_lonlat(*self.facility_points.unsorted_coordinates)
        columns = (pixel_values, strata, samples[:, 2].tolist(), wrap_longitude(lon).tolist(), lat.tolist())
        return list(map(FacilitySample, self.facilities.names, self.facilities.types, *columns, strict=True))

    def _find_facility_districts(self) -> list[str | None]:
        points = shapely.points(*self.facility_points.unsorted_coordinates)
        shapes = np.array([district.shape for district in self.districts], object)
        names: list[str | None] = [None] * len(points)
        for district, point in shapely.STRtree(points).query(shapes, "intersects").T.tolist():
            names[point] = self.districts[district].name
        return names

    def run(self) -> ZonalStatistics:
        self.terrain.precompute()
        window_results = map_parallel(
            self._aggregate_window, self.result.grid.window.iter_tiles(DEFAULT_WINDOW_SIZE_PX)
        )
        by_stratum, by_district, by_land_cover, facilities, by_label, plausible_sums, population_cells = map(
            list, zip(*window_results, strict=True)
        )
        statistics = ZonalStatistics(
            list(self.amount_readers),
            ZonalSums.concatenate(by_stratum),
            ZonalSums.concatenate(by_district),
            ZonalSums.concatenate(by_land_cover),
            self.districts,
            self._build_facility_samples(facilities),
            FloodDistanceIndex.from_result(self.result, *self.facility_points.unsorted_coordinates)
            if self.facilities
            else None,
            self._find_facility_districts(),
            self.warnings,
            feature_counts=self.feature_counts,
            population_gap=self.population_gap,
            by_reference_label=ZonalSums.concatenate(by_label),
            plausible_sums=PlausibleSums.concatenate(plausible_sums),
            place_names=self.places.names,
            affected_population=np.concatenate(population_cells),
        )
        if self.population:
            totals = dict(zip(statistics.amount_names, statistics.by_stratum.amounts.sum(0).tolist(), strict=True))
            self.population.check_plausible_density(totals["people"], totals["area_km2"])
        return statistics


@cache_by_inputs
def compute_zonal_statistics(result: Result, layers: Layers) -> ZonalStatistics:
    with limit_gdal_cache():
        return _ZonalAggregator(result, layers).run()
