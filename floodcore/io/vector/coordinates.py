"""Parsing of hand-entered latitudes and longitudes, and detection of swapped axes and wrong signs."""

import re
import unicodedata

import numpy as np

from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.types import Array

MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
DECIMAL = re.compile(r"-?[0-9]{1,2}\.[0-9]+")
NUMBER = r"\d+(?:\.\d*)?|\.\d+"
ANGLE = re.compile(
    rf"""(?P<before>[NSEW+-]?)\s*(?P<degrees>(?:{NUMBER})(?:E[+-]?\d+)?)
    (?:[°O\s]\s*(?:(?P<minutes>{NUMBER})['′’\s]?\s*(?:(?P<seconds>{NUMBER})["”'′’]*)?)?)?\s*(?P<after>[NSEW]?)""",
    re.VERBOSE,
)
MAX_COUNTRY_DEGREES = 20


def parse_degrees(cell: str, hemispheres: str) -> float:
    """Parse decimal degrees, with a point or a comma, or degrees, minutes and seconds. NaN is a missing value."""
    if DECIMAL.fullmatch(cell):
        return float(cell)
    if cell.lower() in MISSING:
        return np.nan
    text = unicodedata.normalize("NFKC", cell).upper().replace(",", ".").replace("−", "-").lstrip("'")
    angle = ANGLE.fullmatch(text)
    if not angle or (angle["before"] + angle["after"]) not in ("", "+", "-", *hemispheres):
        raise ValueError(cell)
    minutes = float(angle["minutes"] or 0)
    seconds = float(angle["seconds"] or 0)
    size = float(angle["degrees"]) + minutes / 60 + seconds / 3600
    if size > 360 or minutes >= 60 or seconds > 60:
        raise ValueError(cell)
    return -size if angle["before"] + angle["after"] in ("-", "S", "W") else size


def is_on_grid(x: Array, y: Array, grid: Grid) -> Array:
    is_valid = np.isfinite(x) & (np.abs(y) <= 90)
    is_inside = np.zeros(len(x), bool)
    if is_valid.any():
        is_inside[is_valid] = grid.contains(x[is_valid], y[is_valid], LONLAT_CRS)
    return is_inside


def find_transposed(x: Array, y: Array, grid: Grid) -> Array:
    """Return which points are off `grid`, and would be on it with their axes swapped or a sign changed.

    A country on the equator or the prime meridian has true mirror images. They lie among the table's other points.
    """
    shift = np.full(len(x), np.nan)
    for fixed_x, fixed_y in ((y, x), (-x, y), (x, -y), (-x, -y), (-y, x), (y, -x), (-y, -x)):
        is_fixed = np.isnan(shift) & is_on_grid(fixed_x, fixed_y, grid)
        shift[is_fixed] = np.hypot(fixed_x - x, fixed_y - y)[is_fixed]
    is_suspect = np.isfinite(shift) & ~is_on_grid(x, y, grid)
    others = ~is_suspect & np.isfinite(x + y)
    if others.any():
        is_among = (x >= x[others].min()) & (x <= x[others].max()) & (y >= y[others].min()) & (y <= y[others].max())
        is_suspect &= ~(is_among & (shift < MAX_COUNTRY_DEGREES))
    return np.asarray(is_suspect)
