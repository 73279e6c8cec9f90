"""Digital elevation models (DEM): tile selection, unit inference and resampling."""

import functools
import re
from typing import NamedTuple, get_args

import numpy as np

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import Grid, parse_crs
from floodcore.geo.resampling import Resampler, compute_source_window
from floodcore.geo.window import PixelWindow
from floodcore.io import files
from floodcore.io.vector.features import normalize_name
from floodcore.layers.config import DemUnits
from floodcore.layers.raster import ELEVATION_BANDS, LayerRaster, open_raster_tiles
from floodcore.messages.catalog import Message
from floodcore.types import Array, Paths

METRES_PER_FOOT = 0.3048
# Matched against a band's unit. Names use other patterns, because dem_10m and dem_3ft state the cell size.
UNIT_PATTERNS_M = (
    (r"\b(ft|ftus|foot|feet)\b", METRES_PER_FOOT),
    (r"^(cm|centimet\w+)$", 0.01),
    (r"^(dm|decimet\w+)$", 0.1),
    (r"^(m|met(er|re)s?)\b", 1.0),
)
FEET_NAME_PATTERN = r"(?<!\d )\b(ft|ftus|feet)\b|\bnavd ?88 ?(ft|feet)\b"
METRES_NAME_PATTERN = r"(?<!\d )\b(metres|meters)\b"
# Products that are published in metres only, as they appear in file names and tags.
METRIC_PRODUCT_PATTERN = (
    r"\b(copernicus (dsm|dem)|world ?dem|cop dem|cop ?[39]0|glo ?[39]0|srtm|nasadem|astgtm|aster ?gdem|alpsmlc|aw3 ?d"
    r"|fabdem|merit|gmted|gtopo|tdm1|usgs (1|13|1 ?m) [nsx\d])|\b[ns]\d\d [ew]\d{3} [13]arc\b"
)
MIN_VALID_ELEVATION = -500  # untagged voids, such as -999 and -9999
MAX_ELEVATION_M = 8_900
MAX_ELEVATION_FT = 29_100


class DemTile(NamedTuple):
    raster: LayerRaster
    metres_per_unit: float
    is_unit_assumed: bool = False


def _read_unit_m(raster: LayerRaster) -> float | None:
    """Return the metres in one unit, if the tags, the CRS, a name or the product determines it."""
    tags = raster.tags | raster.band_tags[raster.band_index - 1]
    declared_units = [
        value for key, value in tags.items() if re.fullmatch(r"(?i)((vertical|z|elevation)_?)?units?", key)
    ]
    for label in (raster.units[raster.band_index - 1] or "", *declared_units):
        for pattern, metres in UNIT_PATTERNS_M:
            if re.search(pattern, normalize_name(label)):
                return metres
    for axis in parse_crs(raster.grid.crs).axis_info:
        if axis.direction == "up":
            return float(axis.unit_conversion_factor)
    names = [normalize_name(name) for name in (raster.band_name, raster.file.stem)]
    if any(re.search(FEET_NAME_PATTERN, name) for name in names):
        return METRES_PER_FOOT
    return 1.0 if any(re.search(METRES_NAME_PATTERN, name) for name in names) else None


def _infer_unit(raster: LayerRaster) -> DemTile:
    if metres := _read_unit_m(raster):
        return DemTile(raster, metres)
    if re.search("foot|feet", parse_crs(raster.grid.crs).axis_info[0].unit_name.lower()):
        raise AmbiguousInputError("dem_units_unclear", raster.file.name)
    heights = raster.sample_valid_values()
    if len(np.unique(heights[(heights > MAX_ELEVATION_M) & (heights < MAX_ELEVATION_FT)])) > 1:  # one value is a fill
        raise AmbiguousInputError("dem_too_high", raster.file.name)
    labels = (raster.file.stem, *raster.tags.values())
    return DemTile(raster, 1.0, not any(re.search(METRIC_PRODUCT_PATTERN, normalize_name(label)) for label in labels))


def open_dem(paths: Paths, grid: Grid, units: DemUnits | None = None) -> list[DemTile]:
    """Return the DEM tiles that intersect `grid`. Heights are metres unless `units` or the file specifies otherwise."""
    if units and units not in get_args(DemUnits):
        raise InputError("unknown_layer_units", f"DEM units {units}", choices=", ".join(get_args(DemUnits)))
    rasters = open_raster_tiles(paths, grid, ELEVATION_BANDS)
    return [
        DemTile(raster, METRES_PER_FOOT if units == "feet" else 1.0) if units else _infer_unit(raster)
        for raster in rasters
    ]


def get_unit_warnings(tiles: list[DemTile], paths: Paths) -> list[Message]:
    is_assumed = any(tile.is_unit_assumed for tile in tiles)
    return [Message("dem_units_assumed", subject=files.describe_paths(paths))] if is_assumed else []


def _resample_tile_m(tile: DemTile, grid: Grid, window: PixelWindow) -> Array:
    raster = tile.raster
    source_window, decimation = compute_source_window(raster.grid, grid, window)
    if not source_window.size:
        return np.full(window.shape, np.nan, "float32")
    heights = raster.read_values(source_window, decimation) * np.float32(tile.metres_per_unit)
    heights[~((heights > MIN_VALID_ELEVATION) & (heights < MAX_ELEVATION_M))] = np.nan
    resampler = Resampler.from_grids(raster.grid, grid, window).fit_to_shape(source_window, heights.shape)
    interpolated = resampler.resample_bilinear(heights, np.nan)
    is_at_edge = np.isnan(interpolated)  # of the tile or of a void, where a neighbour is missing
    if is_at_edge.any():
        np.copyto(interpolated, resampler.resample_nearest(heights, np.nan), where=is_at_edge)
    return interpolated


def read_elevation_m(tiles: list[DemTile], grid: Grid, window: PixelWindow) -> Array:
    """Return the bilinearly interpolated elevation on `window` of `grid`, with NaN where `tiles` have no data."""
    return functools.reduce(np.fmax, (_resample_tile_m(tile, grid, window) for tile in tiles))
