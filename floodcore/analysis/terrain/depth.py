"""Flood depth: the water surface elevation minus the terrain elevation."""

import numpy as np

from floodcore.analysis.terrain.exclusion import get_terrain_model
from floodcore.geo.window import PixelWindow
from floodcore.layers.config import Layers
from floodcore.messages.i18n import mark_translatable
from floodcore.results.result import Result
from floodcore.types import Array

DEPTH_BAND_LIMITS_M = (0.5, 1.5)
DEPTH_BAND_LABELS = ("under 0.5 m", "0.5 to 1.5 m", "over 1.5 m", "unknown")
DEPTH_BAND_COLOURS = ((160, 220, 255, 255), (0, 150, 255, 255), (105, 55, 230, 255), (150, 150, 190, 255))
PRECISION_M = 1 / 128  # finer than any DEM; quantization makes the file smaller and faster to write
DEPTH_ACCURACY_NOTICE = mark_translatable(
    "Depth is a rough estimate from the height of the shore. It is often wrong by 0.5 m on a good terrain model, and by"
    " 2 m or more on a 30 m surface model, whose heights include trees and roofs. Do not use it to judge whether a road"
    " can be passed."
)


def classify_depth(below_water_m: Array) -> Array:
    """Return the index in `DEPTH_BAND_LABELS` of each depth in `below_water_m`."""
    bands = np.isnan(below_water_m) * np.uint8(len(DEPTH_BAND_LABELS) - 1)
    for limit in DEPTH_BAND_LIMITS_M:
        bands += below_water_m >= limit
    return np.asarray(bands)


def compute_depth_m(result: Result, layers: Layers, window: PixelWindow) -> Array:
    """Return the float32 depth on `window`, with NaN where there is no flood, no DEM, or no shoreline in range."""
    is_flooded = result.read_flood_mask(window)
    if not is_flooded.any():
        return np.full(window.shape, np.nan, "float32")
    depths_m = np.maximum(get_terrain_model(result, layers).compute_submergence_m(window), 0)
    return np.where(is_flooded, np.round(depths_m / PRECISION_M) * PRECISION_M, np.float32(np.nan))
