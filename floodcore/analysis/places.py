"""Reverse geocoding of a map: its country, the nearest towns, and the settlements in each large flood patch."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.components import ConnectedComponents, label_components
from floodcore.geo.grid import ELLIPSOID, LONLAT_CRS, Grid, wrap_longitude
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers import gazetteer
from floodcore.layers.config import Layers
from floodcore.layers.infrastructure import AssetCollection, open_settlements
from floodcore.messages.catalog import Message
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.types import Array

SEARCH_RADIUS_KM = 200
# Radar rarely detects flood in a town centre, so a flooded town's point lies outside its patch.
MAX_ADJACENT_DISTANCE_M = 1000
MIN_PATCH_AREA_KM2 = 0.01


class TownRow(TypedDict):
    name: str
    region: str
    country: str
    population: int | None
    on_map: bool
    distance_km: float  # from the centre of the map
    longitude: float
    latitude: float


class PatchPlacesRow(TypedDict):
    """A patch and its settlements. The coordinates are the centre of its bounding box."""

    area_km2: float
    longitude: float
    latitude: float
    places_in: list[str]  # whose point is in the patch
    places_beside: list[str]  # within 1 km of it, nearest first
    nearest_town: str | None  # to its centre
    nearest_town_km: float | None


@dataclass
class NearestPlaces:
    countries: list[str] = field(default_factory=list)  # several near a border, and none far from every town
    towns: list[TownRow] = field(default_factory=list)  # the largest on the map, and then the nearest
    patches: list[PatchPlacesRow] = field(default_factory=list)  # largest first
    warnings: list[Message] = field(default_factory=list)

    @property
    def country(self) -> str | None:
        """The only candidate country, or None if there are none or several."""
        return self.countries[0] if len(self.countries) == 1 else None


def load_settlements(result: Result, layers: Layers, margin_m: float = 0) -> AssetCollection:
    """Return `layers.settlements`, else the gazetteer's towns within `margin_m`. A simulated map has no towns."""
    if layers.settlements:
        return open_settlements(layers.settlements, result.grid)
    if result.is_simulated:
        return AssetCollection(np.zeros(0, object))
    towns = gazetteer.find_towns_on_grid(result.grid, margin_m / min(result.grid.spacing_m))
    lon, lat = np.array([(town.longitude, town.latitude) for town in towns]).reshape(-1, 2).T
    points = shapely.points(*result.grid.to_pixels(lon, lat, LONLAT_CRS))
    return AssetCollection(points, [town.name for town in towns], warnings=[Message("settlements_from_gazetteer")])


def _build_town_rows(grid: Grid, count: int) -> list[TownRow]:
    centre = grid.to_lonlat(grid.width / 2, grid.height / 2)
    towns_on_map = gazetteer.find_towns_on_grid(grid)
    nearest_towns = [town for town, _ in gazetteer.find_towns_near(*centre, SEARCH_RADIUS_KM, count)]
    return [
        TownRow(
            name=town.name,
            region=town.region,
            country=town.country,
            population=town.population or None,
            on_map=town in towns_on_map,
            distance_km=ELLIPSOID.inv(*centre, town.longitude, town.latitude)[2] / 1000,
            longitude=town.longitude,
            latitude=town.latitude,
        )
        for town in list(dict.fromkeys(towns_on_map + nearest_towns))[:count]
    ]


def _compute_patch_distances_m(
    result: Result, components: ConnectedComponents, selected_ids: Array, points: Array
) -> list[dict[int, float]]:
    """Return, per patch in `selected_ids`, the distance by index of each point within `MAX_ADJACENT_DISTANCE_M`."""
    spacing_m = np.array(result.grid.spacing_m)
    radius_px = int(MAX_ADJACENT_DISTANCE_M / spacing_m.min()) + 1
    cols, rows = np.floor(points).astype(int).T
    rank = np.full(len(components.area_m2), -1)
    rank[selected_ids] = np.arange(len(selected_ids))
    distances: list[dict[int, float]] = [{} for _ in selected_ids]
    for window, component_ids in components.ids_by_window.items():
        padded_window = window.pad(radius_px)
        is_near = padded_window.contains(cols, rows)
        if not (is_near.any() and (rank[component_ids] >= 0).any()):
            continue
        ranks = np.r_[-1, rank[component_ids]][label_components(result.read_flood_mask(window))]
        for point in np.flatnonzero(is_near).tolist():
            search_window = (
                PixelWindow(rows[point], cols[point], rows[point] + 1, cols[point] + 1).pad(radius_px) & window
            )
            window_ranks = ranks[search_window.get_slices_in(window)]
            row_offsets, column_offsets = np.nonzero(window_ranks >= 0)
            offsets = np.stack(
                [column_offsets + search_window.left - cols[point], row_offsets + search_window.top - rows[point]], 1
            )
            near_ranks, inverse = np.unique(window_ranks[row_offsets, column_offsets], return_inverse=True)
            minima = np.full(len(near_ranks), np.inf)
            np.minimum.at(minima, inverse, np.hypot(*(offsets * spacing_m).T))
            for patch_rank, distances_m in zip(near_ranks.tolist(), minima.tolist(), strict=True):
                if distances_m <= distances[patch_rank].get(point, MAX_ADJACENT_DISTANCE_M):
                    distances[patch_rank][point] = distances_m
    return distances


def list_patch_places(result: Result, layers: Layers, count: int | None = None) -> list[PatchPlacesRow]:
    """Return the settlements of the `count` largest patches of at least `MIN_PATCH_AREA_KM2`, largest first."""
    if not result.grid.crs:
        raise InputError("places_need_georeference", result.record.title)
    settlements = load_settlements(result, layers, MAX_ADJACENT_DISTANCE_M)
    components = ConnectedComponents.from_mask(result.grid, result.read_flood_mask)
    selected_ids = np.argsort(-components.area_m2)[:count]
    selected_ids = selected_ids[components.area_m2[selected_ids] >= MIN_PATCH_AREA_KM2 * 1e6]
    points = shapely.get_coordinates(shapely.point_on_surface(settlements.shapes))
    rows = []
    for patch, distances_m in zip(
        selected_ids, _compute_patch_distances_m(result, components, selected_ids, points), strict=True
    ):
        top, left, bottom, right = components.bounds[patch]
        longitude, latitude = result.grid.to_lonlat((left + right) / 2, (top + bottom) / 2)
        nearest = [] if result.is_simulated else gazetteer.find_towns_near(longitude, latitude, SEARCH_RADIUS_KM, 1)
        nearest_first = sorted(sorted(distances_m), key=distances_m.__getitem__)
        rows.append(
            PatchPlacesRow(
                area_km2=float(components.area_m2[patch]) / 1e6,
                longitude=float(wrap_longitude(longitude)),
                latitude=float(latitude),
                places_in=[settlements.names[index] for index in nearest_first if not distances_m[index]],
                places_beside=[settlements.names[index] for index in nearest_first if distances_m[index]],
                nearest_town=nearest[0][0].name if nearest else None,
                nearest_town_km=nearest[0][1] if nearest else None,
            )
        )
    return rows


def nearest_places(result: ResultLike, layers: Layers | None = None, count: int = 10) -> NearestPlaces:
    """Name a map's country, its nearest towns and the places in its largest patches of flood, with no internet.

    Args:
        result: A result, or its folder.
        layers: Its `settlements`, if it has any, name the patches in place of the gazetteer's towns.
        count: How many towns, and how many patches, to list.

    Example:
        >>> places = floodcore.nearest_places("run")
        >>> places.country, places.towns[0]["name"], places.patches[0]["places_in"]
    """
    result = to_result(result)
    if count < 1:
        raise InputError("bad_count", f"count {count}")
    layers = layers or Layers()
    with limit_gdal_cache():
        patch_rows = list_patch_places(result, layers, count)
    warnings = list(load_settlements(result, layers).warnings) if layers.settlements else []
    if result.is_simulated:
        return NearestPlaces(patches=patch_rows, warnings=[*warnings, Message("simulated_has_no_places")])
    countries = gazetteer.infer_countries(result.grid)
    if not countries:
        warnings.append(Message("country_unknown", km=gazetteer.MAX_COUNTRY_DISTANCE_KM))
    elif len(countries) > 1:
        warnings.append(Message("near_border", countries=", ".join(countries)))
    return NearestPlaces(countries, _build_town_rows(result.grid, count), patch_rows, warnings)
