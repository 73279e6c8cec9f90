"""Infer the scale and offset of backscatter that is stored as integers, and detect rescaled values."""

from typing import NamedTuple

import numpy as np

from floodcore.io.raster import RasterReader
from floodcore.scenes.autodetect import statistics
from floodcore.scenes.autodetect.providers import SceneProvider
from floodcore.scenes.band import BackscatterBand
from floodcore.scenes.options import Override
from floodcore.types import Array

DECIMAL_SCALES = (0.1, 0.01, 0.001)
MAX_MEDIAN_DB = {"VV": -5.0, "VH": -9.0}  # only towns have a higher median, and their values far exceed 1


class ScaleOffset(NamedTuple):
    scale: float = 1.0
    offset: float = 0.0
    units: str | None = None  # if the encoding determines them
    units_source: str = ""


def _infer_decimal_scale(raw: Array) -> float | None:
    """Return the scale of `raw` stored as dB x 10, 100 or 1000, if exactly one gives a plausible level and spread."""
    raw = raw[np.isfinite(raw) & (raw != 0)]
    if not raw.size or raw.min() > statistics.PLAUSIBLE_RANGE_DB[0]:
        return None
    values, counts = np.unique(raw, return_counts=True)
    non_fill_values = raw[~np.isin(raw, values[counts > 0.05 * raw.size])]  # without untagged fills, such as -9999
    if non_fill_values.size < 20:
        return None
    low, median, high = np.percentile(non_fill_values, [5, 50, 95])
    if median > -45:
        return None
    plausible_scales = [
        scale for scale in DECIMAL_SCALES if -45 < median * scale < -2 and 1.5 < (high - low) * scale < 40
    ]
    return plausible_scales[0] if len(plausible_scales) == 1 else None


def infer_scale_offset(
    raster: RasterReader, index: int, raw: Array, override: Override, provider: SceneProvider
) -> ScaleOffset:
    if override.is_packed:
        return ScaleOffset(override.scale or 1.0, override.offset or 0.0)
    file_encoding = ScaleOffset(raster.scales[index - 1], raster.offsets[index - 1])
    if file_encoding != ScaleOffset():
        return file_encoding
    if provider.integer_scale and raster.dtype.kind == "u":
        return ScaleOffset(provider.integer_scale, 0.0, "amplitude", "name")
    if scale := _infer_decimal_scale(raw[raw != raster.nodata]):
        return ScaleOffset(scale, 0.0, "db", "values")
    return file_encoding


def get_integer_fill_values(raster: RasterReader) -> tuple[float, ...]:
    """Return the common fill values of the integer type of `raster`, which could unpack to plausible backscatter."""
    if raster.dtype.kind not in "iu" or raster.dtype.itemsize == 1:
        return ()
    dtype_range = np.iinfo(raster.dtype)
    return (
        (dtype_range.max,)
        if raster.dtype.kind == "u"
        else (dtype_range.min, dtype_range.min + 1, -9999, dtype_range.max)
    )


def is_clipped_image(values: Array) -> bool:
    """Return whether `values` saturate at 1, as after a display stretch to 0..1. Backscatter exceeds 1."""
    return bool(values.min() >= 0 and values.max() == 1 and np.mean(values == 1) > 2e-4)


def is_rescaled(raster: RasterReader, band: BackscatterBand) -> bool:
    """Return whether `band` is dB rescaled to about 0..1: no bright tail, and too bright or uniform to be linear."""
    median, top = np.percentile(band.sample, [50, 99])
    if band.units == "db" or top > 1.1 or median < 0.1:
        return False
    ceiling_db = MAX_MEDIAN_DB.get(band.name or "", MAX_MEDIAN_DB["VV"])
    if statistics.convert_to_db(np.array(median), band.units or "amplitude") > ceiling_db:
        return True
    speckle = None if band.units else statistics.estimate_speckle_growth(raster.read_sample_windows(band.index, 32), 1)
    return bool(speckle and speckle[0] < 0.3)


def find_clip_limits(values: Array) -> tuple[float, ...]:
    """Return the extremes of `values` that have other values near them. An isolated extreme is a fill value."""
    extremes = (float(values.min()), float(values.max())) if values.size else ()
    is_db = bool(values.size and np.median(values) < 0)

    def compute_nearby_fraction(extreme: float) -> float:
        return float(np.mean((values != extreme) & (np.abs(values - extreme) < (1 if is_db else abs(extreme) / 4))))

    return tuple(extreme for extreme in extremes if compute_nearby_fraction(extreme) > 5e-4)
