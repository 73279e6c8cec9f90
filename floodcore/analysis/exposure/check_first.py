"""The check first list: districts or places, ranked by the population of hidden ground that is possibly flooded."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
import shapely

from floodcore.analysis.cache import cache_by_inputs
from floodcore.analysis.places import load_settlements
from floodcore.analysis.terrain.exclusion import get_terrain_model
from floodcore.geo.grid import Grid, wrap_longitude
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import Layers
from floodcore.results.classes import PIXEL_VALUES, has_probability, is_flood
from floodcore.results.exclusion import ExclusionClass
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

MAX_PLACE_DISTANCE_M = 10_000  # ground farther from every place is grouped into squares of this size
PLACE_CELL_SIZE_PX = 8  # the nearest place is looked up once per cell
MIN_POPULATION = 0.5
MIN_BUILT_UP_KM2 = 0.01
MIN_OUTSIDE_FRACTION = 0.01  # of the list's total, for a place outside every district. Less can be boundary gaps
AREA, BUILT_UP_AREA, POPULATION, WEIGHT, WEIGHTED_COLUMN, WEIGHTED_ROW = AMOUNT_INDICES = range(6)


class CheckFirstRow(TypedDict):
    """The coordinates are the centroid of the people counted or, without population data, of the built-up area."""

    district: str  # outside every district, the nearest place, or else the coordinates
    people: float | None  # None without population data
    built_up_km2: float
    longitude: float
    latitude: float


class PlausibleSums(NamedTuple):
    """Amounts on possibly flooded ground by zone and pixel value. A pair may have several rows."""

    zones: Array  # a district's index, or else the district count plus a `PlaceIndex` zone
    pixel_values: Array
    amounts: Array  # (row, one of AMOUNT_INDICES)

    @staticmethod
    def concatenate(window_sums: Sequence[PlausibleSums]) -> PlausibleSums:
        empty = PlausibleSums(np.zeros(0, int), np.zeros(0, int), np.zeros((0, len(AMOUNT_INDICES))))
        return PlausibleSums(*map(np.concatenate, zip(empty, *window_sums, strict=True)))

    def sum_by_zone(self, threshold: float) -> dict[int, Array]:
        """Return the amounts of each zone, without the pixels that are flood at `threshold`."""
        is_hidden = ~is_flood(PIXEL_VALUES, threshold)[self.pixel_values]
        zones, indices = np.unique(self.zones[is_hidden], return_inverse=True)
        totals = np.stack([np.bincount(indices, values, len(zones)) for values in self.amounts[is_hidden].T], 1)
        return dict(zip(zones.tolist(), totals, strict=True))


class PlaceIndex:
    """Assigns pixels to zones: the index of the nearest named place, or else a higher index for a square."""

    def __init__(self, result: Result, layers: Layers) -> None:
        from scipy.spatial import KDTree

        self.grid = result.grid
        settlements = load_settlements(result, layers, MAX_PLACE_DISTANCE_M)
        named_indices = [index for index, name in enumerate(settlements.names) if name]
        self.names = [settlements.names[index] for index in named_indices]
        points = shapely.get_coordinates(shapely.point_on_surface(settlements.shapes[named_indices]))
        self.tree = KDTree(points * self.grid.spacing_m)

    def find_zones(self, cols: Array, rows: Array) -> Array:
        cells, indices = np.unique(
            rows // PLACE_CELL_SIZE_PX * self.grid.width + cols // PLACE_CELL_SIZE_PX, return_inverse=True
        )
        cell_rows, cell_cols = np.divmod(cells, self.grid.width)
        points_m = (np.stack([cell_cols, cell_rows], 1) + 0.5) * PLACE_CELL_SIZE_PX * self.grid.spacing_m
        distances_m, nearest = self.tree.query(points_m, distance_upper_bound=MAX_PLACE_DISTANCE_M)
        squares = (points_m // MAX_PLACE_DISTANCE_M).astype(int) @ [1, self.grid.width]
        return np.asarray(np.where(np.isfinite(distances_m), nearest, len(self.names) + squares)[indices])


def sum_plausible_window(
    window: PixelWindow,
    pixel_values: Array,
    plausible_classes: Array,
    places: PlaceIndex,
    population: Array | None = None,
    district_pixels: tuple[Array, Array] | None = None,
    district_count: int = 0,
) -> PlausibleSums:
    """Return the sums of `window`. All arrays are flat.

    `plausible_classes` is the `ExclusionClass` of each pixel where a flood is plausible, and 0 elsewhere.
    `district_pixels` pairs pixel indices with district indices, so that districts may overlap.
    """
    is_counted = (plausible_classes != ExclusionClass.OPEN.value) & has_probability(pixel_values)
    if not is_counted.any():
        return PlausibleSums.concatenate([])
    pixels, zones = district_pixels or (np.zeros(0, int), np.zeros(0, int))
    is_selected = is_counted[pixels]
    pixels, zones = pixels[is_selected], zones[is_selected]
    is_counted[pixels] = False
    pixels = np.concatenate([pixels, np.flatnonzero(is_counted)])
    rows, cols = np.divmod(pixels, window.shape[1])
    areas_km2 = places.grid.compute_row_areas_m2(window)[rows] / 1e6
    rows, cols = rows + window.top, cols + window.left
    zones = np.concatenate([zones, district_count + places.find_zones(cols[len(zones) :], rows[len(zones) :])])
    built_up_km2 = areas_km2 * (plausible_classes[pixels] == ExclusionClass.BUILT_UP.value)
    people = np.zeros(len(pixels)) if population is None else population[pixels]
    weights = built_up_km2 if population is None else people
    keys, indices = np.unique(zones * len(PIXEL_VALUES) + pixel_values[pixels], return_inverse=True)
    amounts = (areas_km2, built_up_km2, people, weights, weights * (cols + 0.5), weights * (rows + 0.5))
    return PlausibleSums(
        *np.divmod(keys, len(PIXEL_VALUES)), np.stack([np.bincount(indices, values) for values in amounts], 1)
    )


def build_check_first_rows(
    amounts_by_zone: dict[int, Array],
    grid: Grid,
    district_labels: Sequence[str],
    place_names: Sequence[str],
    has_population: bool,
) -> list[CheckFirstRow]:
    """Return a row per inhabited zone, in descending order of population or, without it, of built-up area."""
    names = [*district_labels, *place_names]
    min_weight = MIN_POPULATION if has_population else MIN_BUILT_UP_KM2
    total_weight = sum(amounts[WEIGHT] for amounts in amounts_by_zone.values())
    rows = []
    for zone, amounts in sorted(amounts_by_zone.items(), key=lambda item: -item[1][WEIGHT]):
        is_outside = 0 < len(district_labels) <= zone
        if amounts[WEIGHT] < max(min_weight, is_outside * MIN_OUTSIDE_FRACTION * total_weight):
            continue
        longitude, latitude = grid.to_lonlat(*amounts[[WEIGHTED_COLUMN, WEIGHTED_ROW]] / amounts[WEIGHT])
        longitude, latitude = round(float(wrap_longitude(longitude)), 6), round(float(latitude), 6)
        rows.append(
            CheckFirstRow(
                district=names[zone] if zone < len(names) else f"{latitude:.3f}, {longitude:.3f}",
                people=float(amounts[POPULATION]) if has_population else None,
                built_up_km2=float(amounts[BUILT_UP_AREA]),
                longitude=longitude,
                latitude=latitude,
            )
        )
    return rows


@cache_by_inputs
def _sum_by_place(result: Result, layers: Layers) -> tuple[PlausibleSums, list[str]]:
    terrain_model = get_terrain_model(result, layers)
    terrain_model.precompute()
    places = PlaceIndex(result, layers)

    def sum_window(window: PixelWindow) -> PlausibleSums:
        if not (is_plausible := terrain_model.compute_possible_flood_mask(window)).any():
            return PlausibleSums.concatenate([])
        plausible_classes = terrain_model.classify_exclusion(window) * is_plausible
        return sum_plausible_window(window, result.read_pixel_values(window).ravel(), plausible_classes.ravel(), places)

    return PlausibleSums.concatenate(list(map_parallel(sum_window, result.grid.window.iter_tiles()))), places.names


def list_check_first_places(result: Result) -> list[CheckFirstRow]:
    """Return the check first list of a result that has no layers. It is empty without a georeference."""
    if not result.grid.crs:
        return []
    with limit_gdal_cache():
        sums, place_names = _sum_by_place(result, Layers())
    return build_check_first_rows(sums.sum_by_zone(result.threshold), result.grid, [], place_names, False)
