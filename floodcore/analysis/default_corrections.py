"""The slope correction that a DEM in `Layers` implies, so that every interface reports the same flood."""

import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

from floodcore.analysis.cache import cache_by_inputs
from floodcore.analysis.corrections import Corrections, correct
from floodcore.analysis.missing_layers import drop_resolved_warnings
from floodcore.layers.config import Layers
from floodcore.results.result import Result


@cache_by_inputs
def _correct_slopes(result: Result, layers: Layers) -> Result:
    """Return a corrected copy of `result` in a temporary directory, which is deleted when no copy references it."""
    directory = Path(tempfile.mkdtemp(prefix="floodcore-"))
    corrections = Corrections(dem=layers.dem, max_slope_deg=layers.max_slope_deg, dem_units=layers.dem_units)
    try:
        corrected = correct(result, directory / result.folder.name, corrections)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise
    weakref.finalize(corrected.histogram, shutil.rmtree, directory, ignore_errors=True)  # `Result.at` shares it
    return corrected


def apply_default_corrections(result: Result, layers: Layers) -> Result:
    """Return `result` without flood on slopes over `layers.max_slope_deg`. Its directory is not modified.

    No flood is removed if there is no DEM or georeference, the limit is 0, or it has a slope correction already.
    Warnings that one of `layers` could not be fetched are dropped.
    """
    result = drop_resolved_warnings(result, layers.get_provided_paths())
    is_corrected = any(step.kind == "slope" for step in result.record.corrections)
    if is_corrected or not (layers.dem and layers.max_slope_deg and result.grid.crs):
        return result
    dem_layers = Layers(dem=layers.dem, dem_units=layers.dem_units, max_slope_deg=layers.max_slope_deg)
    corrected = _correct_slopes(result, dem_layers)
    # `relabel` does not invalidate the cache, and the caller reports the DEM's warnings with those of other layers.
    metadata = replace(
        result.record, corrections=corrected.record.corrections, added_flood=corrected.record.added_flood
    )
    return replace(corrected, record=metadata, threshold=result.threshold)
