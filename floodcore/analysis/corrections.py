"""Corrections, written as a new result so that the map, statistics and exports agree and the original is kept."""

import math
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np

from floodcore.analysis.added_flood import FloodMerger, FloodSource
from floodcore.errors import InputError
from floodcore.geo.components import ConnectedComponents, label_components
from floodcore.geo.grid import Grid
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow
from floodcore.io import drivers, files
from floodcore.io.raster import limit_gdal_cache
from floodcore.io.vector import reader
from floodcore.io.vector.features import normalize_name
from floodcore.layers.aoi import intersect_aois, open_aoi
from floodcore.layers.config import DEFAULT_MAX_SLOPE_DEG, DemUnits
from floodcore.layers.elevation import MIN_VALID_ELEVATION, DemTile, get_unit_warnings, open_dem
from floodcore.layers.providers.worldcover import PERMANENT_WATER, WORLDCOVER_CLASSES
from floodcore.layers.raster import WATER_BANDS, LayerRaster, collect_coverage_warnings, open_raster_tiles
from floodcore.results import writer
from floodcore.results.classes import OUTSIDE_AOI, PRE_EVENT_WATER, has_probability, is_flood
from floodcore.results.histogram import AreaHistogram
from floodcore.results.metadata import CorrectionMetadata
from floodcore.results.result import EXCLUSION_FILE, Result, ResultLike, read_result, to_result
from floodcore.results.window import WindowResult
from floodcore.types import Array, PathLike, Paths
from floodcore.utils.concurrency import map_parallel
from floodcore.utils.dates import validate_observation_date

MaskReader = Callable[[PixelWindow], Array]
MIN_PERMANENT_OCCURRENCE_PERCENT = 75
MIN_PERMANENT_MONTHS = 10
# The layers of JRC Global Surface Water, by band name or file name, and their ranges of values for permanent water.
SURFACE_WATER_LAYER_PATTERN = (
    r"(?P<occurrence>occurrence)|(?P<seasonality>seasonality)|(?P<transition>^transitions?\b)"
    r"|(?P<other>^(recurrence|max extent|change (abs|norm))\b|^(extent|change)(?= \d+ ?[ew] \d+ ?[ns]))"
)
PERMANENT_VALUES = {
    "occurrence": [(MIN_PERMANENT_OCCURRENCE_PERCENT, 100)],  # percent
    "seasonality": [(MIN_PERMANENT_MONTHS, 12)],
    "transition": [(1, 2), (7, 7)],  # permanent, new permanent, seasonal to permanent
}

FULL_EXTENT_WARNING_CODES = ("passes_cover_part", "little_overlap")  # their fractions do not apply to an AOI


@dataclass(frozen=True)
class Corrections:
    """The corrections that `correct` applies.

    Args:
        min_patch_ha: Remove smaller patches of flood. Without a georeference, a pixel counts as 100 m2.
        dem: Elevation, to remove flood from slopes.
        max_slope_deg: The steepest ground that may be flooded, used with `dem`.
        permanent_water: A mask or polygons of ground to set apart as earlier water.
        erase: Polygons round false alarms.
        area: Polygons or a mask to limit every figure to.
        dem_units: "metres" or "feet", for a DEM that does not say which its heights are.
        add_flood: Polygons or a mask of flood that the radar missed, in any form that a reference may have. It is
            flood at every threshold, except on earlier water. No later correction removes it from the map's area, and
            accuracy scores ignore it.
        flood_source: Who or what saw `add_flood`. By default, its file name.
        flood_date: When `add_flood` was seen, as 2024-05-06.
        remove_added_flood: Remove the flood that earlier corrections added.

    Example:
        >>> floodcore.Corrections(min_patch_ha=0.5, dem="dem.tif")
    """

    min_patch_ha: float = 0.0
    dem: Paths | None = None
    max_slope_deg: float = DEFAULT_MAX_SLOPE_DEG
    permanent_water: Paths | None = None
    erase: Paths | None = None
    area: Paths | None = None
    dem_units: DemUnits | None = None
    add_flood: Paths | None = None
    flood_source: str = ""
    flood_date: date | str | None = None
    remove_added_flood: bool = False

    def to_steps(self) -> list[CorrectionMetadata]:
        def to_strings(paths: Paths | None) -> list[str]:
            return [str(path) for path in files.to_path_list(paths)]

        steps = [
            CorrectionMetadata("area", to_strings(self.area)),
            CorrectionMetadata("slope", to_strings(self.dem), max_slope_deg=self.max_slope_deg),
            CorrectionMetadata("permanent_water", to_strings(self.permanent_water)),
            CorrectionMetadata("erase", to_strings(self.erase)),
            CorrectionMetadata("min_patch", min_patch_ha=self.min_patch_ha),
        ]
        return [step for step in steps if step.paths or step.min_patch_ha]


def _compute_slope(heights: Array, grid: Grid) -> Array:
    """Return the gradient magnitude of `heights`, in their unit per metre."""
    if min(heights.shape) < 2:
        return np.zeros_like(heights)
    return np.hypot(*np.gradient(np.where(heights < MIN_VALID_ELEVATION, np.nan, heights), *grid.spacing_m[::-1]))


def _make_slope_mask_reader(tiles: list[DemTile], max_slope_deg: float, grid: Grid) -> MaskReader:
    max_gradient = math.tan(math.radians(max_slope_deg))
    return lambda window: (
        np.fmax.reduce(
            [tile.raster.warp(grid, window, np.nan, derive=_compute_slope) * tile.metres_per_unit for tile in tiles]
        )
        > max_gradient
    )


def _infer_water_predicate(raster: LayerRaster) -> Callable[[Array], Array]:
    """Return a permanent-water predicate for a mask, WorldCover or JRC `raster`. Its band name has priority."""
    for name in (raster.band_name, raster.file.stem):
        if match := re.search(SURFACE_WATER_LAYER_PATTERN, normalize_name(name)):
            if match.lastgroup not in PERMANENT_VALUES:
                raise InputError("water_layer_not_permanent", raster.file.name, layer=match[0])
            return _make_permanent_value_predicate(match.lastgroup)
    unique_values = set(np.unique(raster.sample_valid_values()).tolist())
    if unique_values <= {*range(13), 255} and 12 in unique_values:
        return _make_permanent_value_predicate("seasonality")
    if unique_values <= {0, 1} or unique_values <= {0, 255}:
        return lambda values: values > 0
    if unique_values <= {*WORLDCOVER_CLASSES, 0} and unique_values - {0, 100}:
        return lambda values: values == PERMANENT_WATER
    if unique_values <= {0, 1, 255}:
        return lambda values: values == 1
    if not 12 < max(unique_values - {255}) <= 100:
        raise InputError("unknown_water_layer", raster.file.name)
    return _make_permanent_value_predicate("occurrence")


def _make_permanent_value_predicate(layer: str) -> Callable[[Array], Array]:
    ranges = PERMANENT_VALUES[layer]
    return lambda values: np.asarray(np.any([(values >= low) & (values <= high) for low, high in ranges], 0))


def _make_polygon_mask_reader(paths: Paths, grid: Grid) -> MaskReader:
    rasterizer = PolygonRasterizer(reader.read_layer(paths, 2, grid).to_pixels(grid))
    return lambda window: rasterizer.rasterize(window) > 0


def _is_water_raster(file: files.InputFile) -> bool:
    """Return whether `file` is a raster layer, and not a preview image."""
    return drivers.is_raster_layer(file) and file.suffix not in reader.AUXILIARY_SUFFIXES


def make_water_mask_reader(paths: Paths, grid: Grid) -> MaskReader:
    """Return a reader of the permanent-water mask in `paths`, which may hold polygons, rasters or both."""
    contents = {path: files.collect_files(path) for path in files.to_path_list(paths)}
    vector_paths = [path for path, members in contents.items() if any(map(reader.is_vector, members))]
    polygon_readers = [_make_polygon_mask_reader(vector_paths, grid)] if vector_paths else []
    raster_paths = [
        path for path, members in contents.items() if path not in vector_paths or any(map(_is_water_raster, members))
    ]
    tiles = (
        [(tile, _infer_water_predicate(tile)) for tile in open_raster_tiles(raster_paths, grid, WATER_BANDS)]
        if raster_paths
        else []
    )

    def read_water_mask(window: PixelWindow) -> Array:
        masks = [predicate(tile.warp(grid, window, 0)) for tile, predicate in tiles] + [
            read_mask(window) for read_mask in polygon_readers
        ]
        return np.asarray(np.any(masks, 0))

    return read_water_mask


def correct(result: ResultLike, out: PathLike, corrections: Corrections) -> Result:
    """Write a corrected copy of `result` at its threshold. Removed flood gets a probability of 0.

    Args:
        result: A result, or its folder.
        out: The folder for the copy.
        corrections: The corrections to apply.

    Example:
        >>> floodcore.correct("run", "corrected", floodcore.Corrections(min_patch_ha=0.5))
    """
    flood_date = validate_observation_date(corrections.flood_date) if corrections.flood_date else None
    sources = (
        [FloodSource(corrections.add_flood, corrections.flood_source, flood_date)] if corrections.add_flood else []
    )
    return write_corrected_result(to_result(result), out, corrections, sources)


def write_corrected_result(
    result: Result, out: PathLike, corrections: Corrections, flood_sources: Sequence[FloodSource]
) -> Result:
    """Apply `corrections` to the radar's own values, and then add `flood_sources` in place of `add_flood`."""
    if Path(out).resolve() == result.folder.resolve():
        raise InputError("correcting_in_place", out)
    if not (0 <= corrections.min_patch_ha < math.inf and 0 < corrections.max_slope_deg < 90):
        raise InputError("correction_out_of_range", "corrections")
    grid = result.grid
    area = result.area
    metadata = result.record
    if corrections.dem and not grid.crs:
        raise InputError("slopes_need_georeference", files.describe_paths(corrections.dem))
    inputs = metadata.inputs
    warnings = list(metadata.messages)
    removal_readers = []
    if corrections.area:
        shape, outside_area_m2 = open_aoi(corrections.area, grid)
        inputs = replace(
            inputs, area_beyond_m2=outside_area_m2 if area is None else min(outside_area_m2, inputs.area_beyond_m2)
        )
        area = shape if area is None else intersect_aois(shape, area)
        warnings = [warning for warning in warnings if warning.code not in FULL_EXTENT_WARNING_CODES]
    if corrections.dem:
        tiles = open_dem(corrections.dem, grid, corrections.dem_units)
        warnings += collect_coverage_warnings("dem_gap", [tile.raster for tile in tiles], grid)
        warnings += get_unit_warnings(tiles, corrections.dem)
        removal_readers.append(_make_slope_mask_reader(tiles, corrections.max_slope_deg, grid))
    aoi_rasterizer = None if area is None else PolygonRasterizer([area])
    removal_readers += [_make_polygon_mask_reader(corrections.erase, grid)] if corrections.erase else []
    read_water_mask = make_water_mask_reader(corrections.permanent_water, grid) if corrections.permanent_water else None

    flood_merger = FloodMerger(result, flood_sources, keeps_stored=not corrections.remove_added_flood)

    def read_masked_values(window: PixelWindow) -> Array:
        pixel_values = result.read_radar_values(window)
        for read_mask in removal_readers:
            pixel_values[has_probability(pixel_values) & read_mask(window)] = 0
        if read_water_mask:
            pixel_values[has_probability(pixel_values) & read_water_mask(window)] = PRE_EVENT_WATER
        return pixel_values

    def compute_flood_mask(pixel_values: Array) -> Array:
        return is_flood(pixel_values, result.threshold)

    def correct_window(window: PixelWindow) -> WindowResult:
        pixel_values, labels = read_masked_values(window), result.read_labels(window)
        if components:
            is_small = components.area_m2[components.ids_by_window[window]] < corrections.min_patch_ha * (
                1e4 if grid.crs else 100
            )
            pixel_values[np.append(False, is_small)[label_components(compute_flood_mask(pixel_values))]] = 0
        if aoi_rasterizer:
            pixel_values[aoi_rasterizer.rasterize(window) == 0] = OUTSIDE_AOI
        return WindowResult(window, pixel_values, AreaHistogram.from_pixels(grid, window, pixel_values, labels), labels)

    with limit_gdal_cache(), writer.stage_result_directory(Path(out).absolute()) as staging_directory:
        components = (
            ConnectedComponents.from_mask(grid, lambda window: compute_flood_mask(read_masked_values(window)))
            if corrections.min_patch_ha
            else None
        )
        radar_windows = map_parallel(correct_window, grid.window.iter_tiles())
        with flood_merger.merge_windows(staging_directory, radar_windows) as windows:
            area_histogram = writer.write_rasters(staging_directory, grid, windows, result.threshold)
        for name in ("before.tif", "after.tif", EXCLUSION_FILE):
            if (result.folder / name).exists():
                shutil.copyfile(result.folder / name, staging_directory / name)
        corrected_metadata = replace(
            metadata,
            inputs=inputs,
            messages=warnings,
            has_area=area is not None,
            settings=replace(metadata.settings, threshold=result.threshold),
            corrections=metadata.corrections + corrections.to_steps(),
            added_flood=flood_merger.build_metadata(),
            uncorrected_flood_area_km2=metadata.uncorrected_flood_area_km2 or result.flood_area_km2,
        )
        writer.write_metadata(staging_directory, corrected_metadata, area_histogram, area)
    return read_result(Path(out).absolute())
