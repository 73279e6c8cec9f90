"""Bounding boxes in degrees, which may cross the antimeridian, and their lookup by town name."""

import math
from typing import Any

import numpy as np
import shapely
from affine import Affine

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import ELLIPSOID, LONLAT_CRS, Grid, wrap_longitude
from floodcore.layers import gazetteer
from floodcore.layers.gazetteer import Town

BoundingBox = tuple[float, float, float, float]  # west, south, east, north; west > east crosses the antimeridian
MAX_AREA_KM2 = 250_000
DEFAULT_WIDTH_KM = 30.0  # of the square around a town
MIN_CITY_POPULATION = 100_000


def validate_bbox(bbox: BoundingBox) -> BoundingBox:
    west, south, east, north = map(float, bbox)
    subject = ",".join(map(str, bbox))
    if not (-90 <= south < north <= 90 and abs(west) <= 180 and abs(east) <= 180 and west != east):
        raise InputError("not_an_area", subject)
    if compute_area_km2(bbox) > MAX_AREA_KM2:
        raise InputError("area_too_large", subject, largest_km2=MAX_AREA_KM2)
    return west, south, east, north


def compute_area_km2(bbox: BoundingBox) -> float:
    west, south, east, north = bbox
    degree_m2 = abs(ELLIPSOID.polygon_area_perimeter([0, 1, 1, 0], [south, south, north, north])[0])
    return float(degree_m2 * ((east - west) % 360 or 360) / 1e6)


def split_at_antimeridian(bbox: BoundingBox) -> list[BoundingBox]:
    """Return `bbox` in a list, split in two if it crosses the antimeridian."""
    west, south, east, north = bbox
    spans = [(west, east)] if west < east else [(west, 180.0), (-180.0, east)]
    return [(left, south, right, north) for left, right in spans if left < right]


def to_geometry(bbox: BoundingBox) -> Any:
    return shapely.union_all([shapely.box(*bounds) for bounds in split_at_antimeridian(bbox)])


def to_grid(bbox: BoundingBox) -> Grid:
    """Return a grid whose single pixel is `bbox`."""
    west, south, east, north = bbox
    return Grid(LONLAT_CRS, Affine((east - west) % 360, 0, west, 0, south - north, north), 1, 1)


def from_grid(grid: Grid) -> BoundingBox:
    west, south, east, north = grid.lonlat_bounds
    return wrap_longitude(west), south, wrap_longitude(east), north


def clip_to_bbox(geometry: dict[str, Any], bbox: BoundingBox) -> Any:
    """Return the intersection of the footprint `geometry` with `bbox`.

    At the antimeridian, `geometry` may be split, continue past 180 degrees, or wrap around.
    """
    polygons = []
    for polygon in shapely.get_parts(shapely.geometry.shape(geometry)):
        longitudes, latitudes = shapely.get_coordinates(shapely.get_exterior_ring(polygon)).T
        longitudes = np.unwrap(longitudes, period=360)
        polygons += [
            shapely.Polygon(np.c_[longitudes + longitude_shift, latitudes]) for longitude_shift in (-360, 0, 360)
        ]
    return shapely.union_all(shapely.make_valid(polygons)) & to_geometry(bbox)


def create_square_bbox(longitude: float, latitude: float, width_km: float = DEFAULT_WIDTH_KM) -> BoundingBox:
    """Return the square of `width_km` centred on `longitude` and `latitude`."""
    if not 0 < width_km < math.inf:
        raise InputError("not_a_width", width_km)
    if width_km**2 > MAX_AREA_KM2:
        raise InputError("area_too_large", f"{width_km:g} km", largest_km2=MAX_AREA_KM2)
    edge_points = [ELLIPSOID.fwd(longitude, latitude, azimuth, 500 * width_km) for azimuth in (270, 180, 90, 0)]
    return (
        round(edge_points[0][0], 4),
        round(edge_points[1][1], 4),
        round(edge_points[2][0], 4),
        round(edge_points[3][1], 4),
    )


def find_unique_town(name: str) -> Town:
    """Return the one town called `name`, or raise: a map of the wrong town would look like a map with no flood.

    A small town needs its country, because the intended city may be spelt differently here (Derna is Darnah).
    """
    matches = gazetteer.find_towns(name)
    exact_matches = [town for town in matches if gazetteer.has_exact_name(town, name)]
    if len(exact_matches) == 1 and ("," in name.strip(", ") or exact_matches[0].population >= MIN_CITY_POPULATION):
        return exact_matches[0]
    if not matches:
        raise InputError("no_such_town", name)
    raise AmbiguousInputError("which_town", name, towns="; ".join(town.label for town in exact_matches or matches))


def resolve_bbox(location: BoundingBox | str, width_km: float = DEFAULT_WIDTH_KM) -> BoundingBox:
    """Return the validated bounding box for `location`. A town name gives a square of `width_km`."""
    if isinstance(location, str):
        town = find_unique_town(location)
        location = create_square_bbox(town.longitude, town.latitude, width_km)
    return validate_bbox(location)
