"""Corrections that several passes share, adapted to a pass that their layers do not overlap."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from floodcore.analysis.corrections import Corrections, make_water_mask_reader
from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow, downsample_window
from floodcore.layers.aoi import open_aoi
from floodcore.layers.elevation import open_dem
from floodcore.results import exclusion, writer
from floodcore.results.classes import UNOBSERVED
from floodcore.results.histogram import AreaHistogram
from floodcore.results.result import Result, compute_preview_decimation, read_result
from floodcore.results.window import WindowResult


def find_overlapping_grid(open_layer: Callable[[Grid], object], grids: Sequence[Grid]) -> Grid:
    """Return the first of `grids` on which `open_layer` succeeds. If none, return the first, to report its error."""
    for grid in grids:
        with contextlib.suppress(InputError):
            open_layer(grid)
            return grid
    return grids[0]


def _write_unobserved_result(result: Result, grid: Grid, output_directory: Path) -> Result:
    """Write a result of the same pass as `result` on `grid`, in which every pixel is unobserved."""

    def build_window(window: PixelWindow) -> WindowResult:
        pixel_values = np.full(window.shape, UNOBSERVED, "uint8")
        preview_shape = downsample_window(window, compute_preview_decimation(grid)).shape
        cell_shape = downsample_window(window, exclusion.compute_cell_size_px(grid)).shape
        return WindowResult(
            window,
            pixel_values,
            AreaHistogram.from_pixels(grid, window, pixel_values),
            previews=np.zeros((2, *preview_shape), "uint8"),
            backscatter_flags=np.zeros(cell_shape, "uint8") if result.stores_hidden_cells else None,
        )

    inputs = replace(result.record.inputs, reference=None, area_beyond_m2=0.0)
    metadata = replace(result.record, inputs=inputs, has_area=False, added_flood=None, second_opinion=None)
    with writer.stage_result_directory(output_directory) as staging_directory:
        windows = map(build_window, grid.window.iter_tiles())
        histogram = writer.write_rasters(staging_directory, grid, windows, result.threshold)
        writer.write_metadata(staging_directory, metadata, histogram, None)
    return read_result(output_directory).at(result.threshold)


def adapt_corrections(
    result: Result, corrections: Corrections, other_grids: Sequence[Grid], work_directory: Path
) -> tuple[Result, Corrections]:
    """Return the result to correct and its corrections. `other_grids` are those of the event's other passes.

    If the area of interest overlaps only other passes, the result is an unobserved one in `work_directory`. A DEM or a
    water layer that overlaps only other passes is omitted.
    """
    if not other_grids:
        return result, corrections
    if corrections.area:
        grid = find_overlapping_grid(functools.partial(open_aoi, corrections.area), [result.grid, *other_grids])
        if grid != result.grid:
            result = _write_unobserved_result(result, grid, work_directory / "unobserved")
    grids = [result.grid, *other_grids]
    dem, dem_units, water = corrections.dem, corrections.dem_units, corrections.permanent_water
    if dem and find_overlapping_grid(lambda grid: open_dem(dem, grid, dem_units), grids) != result.grid:
        corrections = replace(corrections, dem=None)
    if water and find_overlapping_grid(functools.partial(make_water_mask_reader, water), grids) != result.grid:
        corrections = replace(corrections, permanent_water=None)
    return result, corrections
