"""Cached facility loading, shared by the exposure counts and road access, and the priority of facility types."""

import functools
import re
from dataclasses import replace
from typing import Literal

import numpy as np
import shapely

from floodcore.analysis.cache import cache_by_inputs
from floodcore.geo.geometry import explode_geometries
from floodcore.geo.window import PixelWindow
from floodcore.layers.config import Layers
from floodcore.layers.infrastructure import AssetCollection, open_facilities
from floodcore.results.classes import DEFAULT_THRESHOLD, OUTSIDE_AOI, PRE_EVENT_WATER, UNOBSERVED, threshold_to_percent
from floodcore.results.result import Result

# Other pixel values are probabilities, and are their own severity. An unobserved part ranks just below a flooded one.
SEVERITIES = {OUTSIDE_AOI: -2, PRE_EVENT_WATER: -1, UNOBSERVED: threshold_to_percent(DEFAULT_THRESHOLD) - 0.5}

FacilityKind = Literal["health", "school", "emergency", "utility", "other"]
# In descending order of priority. The first pattern that matches a facility's type applies.
FACILITY_TYPE_PATTERNS: tuple[tuple[FacilityKind, str], ...] = (
    ("health", r"hospital|h[oô]pital|pronto.(atendimento|socorro)|urg[eê]nc|مستشفى"),
    ("emergency", r"police|pol[ií]cia|fire|bombe[ir]|pompier|ambulance|rescue|shelter|abrigo|assembly|refug|emergency"),
    ("health", r"cl[ií]ni|health|doctor|nursing|m[eé]dic|sant[eé]|salud|sa[uú]de"),
    ("utility", r"water|pump|power|substation|plant|tower|fuel"),
    ("school", r"school|kindergarten|college|universit|educa|[eé]cole|escuela|escola|creche"),
    ("health", r"pharmac|farm[aá]cia|dentist"),
)
# Businesses whose type contains one of those words.
MINOR_TYPE_PATTERN = r"(driving|dancing|dance|language|music|surf|ski).school|auto.?([eé]cole|escuela|escola)|veterin"


@functools.lru_cache(4096)
def rank_facility_type(facility_type: str) -> int:
    """Return the priority of `facility_type`: 0 for a hospital, and `len(FACILITY_TYPE_PATTERNS)` for the lowest."""
    is_minor = re.search(MINOR_TYPE_PATTERN, facility_type, re.IGNORECASE)
    ranks = (
        rank
        for rank, (_, pattern) in enumerate(FACILITY_TYPE_PATTERNS)
        if not is_minor and re.search(pattern, facility_type, re.IGNORECASE)
    )
    return next(ranks, len(FACILITY_TYPE_PATTERNS))


def classify_facility_type(facility_type: str) -> FacilityKind:
    rank = rank_facility_type(facility_type)
    return FACILITY_TYPE_PATTERNS[rank][0] if rank < len(FACILITY_TYPE_PATTERNS) else "other"


def _read_severity(result: Result, part: shapely.Geometry) -> float:
    col, row = np.floor(shapely.get_coordinates(shapely.point_on_surface(part))[0]).astype(int).tolist()
    window = PixelWindow(row, col, row + 1, col + 1) & result.grid.window
    value = int(result.read_pixel_values(window)[0, 0]) if window.size else OUTSIDE_AOI
    return SEVERITIES.get(value, value)


@cache_by_inputs
def _load_facilities(result: Result, layers: Layers) -> AssetCollection:
    facilities = open_facilities(layers.facilities or (), result.grid, layers.facility_types)
    shapes = facilities.shapes.copy()
    for index in np.flatnonzero(shapely.get_num_geometries(shapes) > 1):
        parts = explode_geometries(shapes[[index]])[0]
        shapes[index] = max(parts[~shapely.is_empty(parts)], key=lambda part: _read_severity(result, part))
    return replace(facilities, shapes=shapes)


def load_facilities(result: Result, layers: Layers) -> AssetCollection:
    """Return the facilities. One with several parts, such as two campuses, is reduced to its worst affected part."""
    return _load_facilities(result, Layers(facilities=layers.facilities, facility_types=layers.facility_types))
