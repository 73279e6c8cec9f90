"""GeoTIFF exports: flood classes, probability, errors, the exclusion mask and depth."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio

from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.analysis.layer_warnings import WarningHandler, emit_warning
from floodcore.analysis.terrain import exclusion
from floodcore.analysis.terrain.depth import DEPTH_ACCURACY_NOTICE, compute_depth_m
from floodcore.analysis.terrain.exclusion import get_terrain_model
from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow, map_windows
from floodcore.io import files
from floodcore.io.cog import open_cog_writer
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import DEFAULT_MAX_SLOPE_DEG, DemUnits, Layers
from floodcore.presentation.provenance import build_provenance
from floodcore.rendering import raster
from floodcore.results import classes, writer
from floodcore.results.exclusion import EXCLUSION_CLASSES
from floodcore.results.metrics import classify_errors
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.types import Array, PathLike, Paths
from floodcore.utils import filesystem

# With `sparse_ok`, blocks without flood are omitted from the file.
CREATION_OPTIONS = {"tiled": True, "compress": "deflate", "zlevel": 1, "sparse_ok": True, "bigtiff": "IF_SAFER"}


def write_depth(result: Result, path: Path, layers: Layers) -> None:
    """Write the estimated depth of `result` in metres to `path`, from `layers.dem`."""
    dem_label = files.describe_paths(layers.dem or ())
    level_m = get_terrain_model(result, layers).water_surface.level_m
    if result.flood_area_km2 and np.isnan(level_m).all():
        raise InputError("no_shore", dem_label)
    profile = {
        "driver": "GTiff",
        "count": 1,
        "dtype": "float32",
        "nodata": np.nan,
        **result.grid.profile,
        **CREATION_OPTIONS,
    }
    with rasterio.open(path, "w", **profile) as dataset:
        dataset.units = ("m",)
        dataset.descriptions = ("Estimated depth",)
        dataset.update_tags(
            **build_provenance(result, layers).to_tags(),
            FLOODCORE="depth",
            DEM=dem_label,
            CAUTION=DEPTH_ACCURACY_NOTICE,
        )
        if any(tile.is_unit_assumed for tile in get_terrain_model(result, layers).dem):
            dataset.update_tags(ASSUMED_DEM_UNITS="metres")
        for window, depths_m in map_windows(lambda window: compute_depth_m(result, layers, window), result.grid.window):
            dataset.write(depths_m, 1, window=window.rasterio_window)


def depth(
    result: ResultLike,
    dem: Paths,
    out: PathLike,
    dem_units: DemUnits | None = None,
    *,
    max_slope_deg: float = DEFAULT_MAX_SLOPE_DEG,
    overwrite: bool = False,
    on_warning: WarningHandler = emit_warning,
) -> Path:
    """Estimate flood depth from the elevation of the shoreline, and write it as a GeoTIFF.

    Args:
        result: A result, or its directory.
        dem: Elevation, as files, directories or zips. A terrain model is much more accurate than a surface model.
        out: The output path. It receives float32 metres on the result's grid, with NaN where there is no flood or
            the depth is unknown.
        dem_units: "metres" or "feet", for a DEM whose metadata has no vertical unit.
        max_slope_deg: As for `Layers`.
        overwrite: Replace `out` even if floodcore did not write it.
        on_warning: Called with each warning about the DEM. By default, `warnings.warn`.

    Returns:
        The file's path.

    Raises:
        InputError: If there is flood, but none of its shore lies on the DEM.

    Example:
        >>> floodcore.depth("run", "dem.tif", "depth.tif")
    """
    result = to_result(result)
    out = Path(out).absolute()
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise InputError("depth_not_tiff", out)
    writer.check_export_path(out, [result], [dem], overwrite)
    layers = Layers(dem=files.to_path_list(dem), dem_units=dem_units, max_slope_deg=max_slope_deg)
    result = apply_default_corrections(result, layers)
    with limit_gdal_cache(), writer.translate_write_errors(out), filesystem.atomic_file(out) as temporary_path:
        write_depth(result, temporary_path, layers)
    for warning in get_terrain_model(result, layers).warnings:
        on_warning(warning)
    return out


def _write_raster(result: Result, path: Path, read_values: Callable[[PixelWindow], Array], **style: Any) -> None:
    with open_cog_writer(path, result.grid, **style) as dataset:
        for window, values in map_windows(read_values, result.grid.window):
            dataset.write(values, window)


def write_geotiff(result: Result, path: Path, content: str, layers: Layers) -> None:
    """Write the raster `content` of `result` to `path`, with provenance tags."""
    tags = build_provenance(result, layers).to_tags()
    if content == "depth":
        write_depth(result, path, layers)
    elif content == "hidden":
        exclusion.get_terrain_model(result, layers).precompute()
        legend = EXCLUSION_CLASSES
        tags["CLASSES"] = "; ".join(f"{value} {name}" for value, (name, _) in legend.items())
        colours = {int(value): colour for value, (_, colour) in legend.items()}

        def read_exclusion_classes(window: PixelWindow) -> Array:
            exclusion_classes = exclusion.compute_exclusion_classes(result, layers, window)
            exclusion_classes[~classes.is_observed(result.read_pixel_values(window))] = classes.UNOBSERVED
            return exclusion_classes

        colours[0] = classes.FLOOD_CLASSES[0][1]
        class_names = {0: "Not hidden"} | {int(value): name for value, (name, _) in legend.items()}
        _write_raster(result, path, read_exclusion_classes, colours=colours, class_names=class_names, **tags)
    elif content == "errors":
        colours = {int(value): colour for value, (_, colour) in raster.ERROR_CLASSES.items()}
        _write_raster(
            result,
            path,
            lambda window: classify_errors(
                result.read_radar_values(window), result.get_raster("reference").read([1], window)[0], result.threshold
            ),
            colours=colours,
            **tags,
        )
    elif content == "probability":
        colours = classes.build_probability_colormap()
        _write_raster(
            result, path, lambda window: result.get_raster(content).read([1], window)[0], colours=colours, **tags
        )
    else:
        table = classes.build_class_table(result.threshold)
        _write_raster(
            result,
            path,
            lambda window: cv2.LUT(result.read_pixel_values(window), table),
            **writer.build_flood_style(),
            **tags,
        )
