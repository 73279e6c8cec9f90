"""Accuracy, time and memory of depth and probable flood. Run as `python -m benchmarks.depth`.

The flood extents are ground truth, so the errors are those of the DEM and the method alone.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio

import floodcore
from benchmarks import scenes
from floodcore.analysis.terrain.depth import compute_depth_m
from floodcore.analysis.terrain.exclusion import compute_exclusion_classes
from floodcore.geo.grid import Grid
from floodcore.results import writer
from floodcore.results.exclusion import ExclusionClass
from floodcore.results.histogram import AreaHistogram
from floodcore.results.result import Result
from floodcore.results.window import WindowResult
from floodcore.types import Array
from floodcore.utils.paths import get_data_directory

TREES, CROPS = 10, 40


class FloodScenario(NamedTuple):
    grid: Grid
    ground_m: Array
    depth_m: Array  # NaN where it is dry


def _read_raster(path: Path) -> tuple[Grid, Array]:
    with rasterio.open(path) as dataset:
        return Grid.from_dataset(dataset), dataset.read(1, masked=True).filled(np.nan)


def _write_raster(path: Path, grid: Grid, values: Array) -> Path:
    with rasterio.open(path, "w", driver="GTiff", count=1, dtype=values.dtype, tiled=True, **grid.profile) as dataset:
        dataset.write(values, 1)
    return path


def load_pee_dee(data_directory: Path) -> FloodScenario:
    return FloodScenario(
        *_read_raster(data_directory / "pee-dee" / "dem.tif"), _read_raster(data_directory / "pee-dee" / "depth.tif")[1]
    )


def simulate_flood(dem: Path) -> FloodScenario:
    """Return a simulated flood on `dem`: a plane with a slope of 0.5 m/km that covers the lowest fifth."""
    grid, ground_m = _read_raster(dem)
    fall_m = np.arange(grid.height, dtype="float32")[:, None] * grid.spacing_m[1] * 0.0005
    below_m = np.percentile(ground_m - fall_m, 20) + fall_m - ground_m
    return FloodScenario(grid, ground_m, np.where(below_m > 0, below_m, np.nan))


def _write_result(directory: Path, grid: Grid, wet_mask: Array, template: Result) -> Result:
    """Write a result whose flood is exactly `wet_mask`, with the metadata of `template`."""
    pixel_values = wet_mask * np.uint8(100)
    grayscale = np.full((2, *wet_mask.shape), 128, "uint8")
    window = WindowResult(
        grid.window, pixel_values, AreaHistogram.from_pixels(grid, grid.window, pixel_values), None, grayscale
    )
    metadata = replace(template.record, inputs=replace(template.record.inputs, reference=None))
    directory.mkdir(parents=True)
    # Results of 0.1.0 have no hidden_cells.tif, and neither does this one.
    writer.write_metadata(
        directory, replace(metadata, floodcore="0.1.0"), writer.write_rasters(directory, grid, [window], 0.5), None
    )
    return floodcore.open_result(directory)


def measure_depth_error_m(
    flood: FloodScenario, directory: Path, template: Result, dem_m: Array | None = None, missed: Array | None = None
) -> float:
    """Return the mean absolute depth error over the mapped flood. A pixel without a depth counts as 0 m."""
    wet_mask = np.isfinite(flood.depth_m) & (True if missed is None else ~missed)
    result = _write_result(directory, flood.grid, wet_mask, template)
    dem = _write_raster(directory / "dem.tif", flood.grid, flood.ground_m if dem_m is None else dem_m)
    depth_m = compute_depth_m(result, floodcore.Layers(dem=dem), flood.grid.window)
    return float(np.abs(np.nan_to_num(depth_m) - flood.depth_m)[wet_mask].mean())


def generate_forest_mask(flood: FloodScenario, seed: int, fraction: float = 0.3) -> Array:
    """Return a mask of random patches, about 1 km wide, that cover `fraction` of the grid."""
    noise = np.random.default_rng(seed).normal(size=flood.ground_m.shape).astype("float32")
    smooth = cv2.GaussianBlur(noise, (0, 0), 300 / flood.grid.pixel_m)
    return np.asarray(smooth > np.quantile(smooth, 1 - fraction))


def measure_recovery(flood: FloodScenario, directory: Path, template: Result, seed: int) -> tuple[float, float]:
    """Return the true and the false probable flood area, as fractions of the flood under forest."""
    wet_mask = np.isfinite(flood.depth_m)
    forest_mask = generate_forest_mask(flood, seed)
    result = _write_result(directory, flood.grid, wet_mask & ~forest_mask, template)
    layers = floodcore.Layers(
        max_slope_deg=0,
        dem=_write_raster(directory / "dem.tif", flood.grid, flood.ground_m),
        land_cover=_write_raster(
            directory / "cover.tif", flood.grid, np.where(forest_mask, TREES, CROPS).astype("uint8")
        ),
    )
    probable = compute_exclusion_classes(result, layers, flood.grid.window) == ExclusionClass.PROBABLY_FLOODED
    occluded_count = np.count_nonzero(wet_mask & forest_mask)
    return np.count_nonzero(probable & wet_mask) / occluded_count, np.count_nonzero(
        probable & ~wet_mask
    ) / occluded_count


def _print_accuracy(data_directory: Path, temporary_directory: Path, template: Result) -> None:
    river = load_pee_dee(data_directory)
    error_m = measure_depth_error_m(river, temporary_directory / "river", template)
    print(f"Pee Dee: mean absolute error {error_m:.2f} m")
    canopy_m = river.ground_m + generate_forest_mask(river, 0) * np.float32(15)
    error_m = measure_depth_error_m(river, temporary_directory / "trees", template, canopy_m)
    print(f"  with 15 m trees in the DEM: {error_m:.2f} m")
    error_m = measure_depth_error_m(
        river, temporary_directory / "missed", template, missed=generate_forest_mask(river, 0, 0.15)
    )
    print(f"  with 15% of the ground wrongly shown as dry and open: {error_m:.2f} m")
    for seed in range(3):
        recovered, excess = measure_recovery(river, temporary_directory / f"hidden {seed}", template, seed)
        print(f"  hidden by woods {seed}: {recovered:.0%} recovered, {excess:.0%} excess")
    for dem in sorted((data_directory / "puerto-rico" / "dem").glob("*.tiff")):
        flood = simulate_flood(dem)
        error_m = measure_depth_error_m(flood, temporary_directory / dem.stem, template)
        print(f"Simulated on {dem.stem}: error {error_m:.2f} m, mean depth {np.nanmean(flood.depth_m):.2f} m")
        recovered, excess = measure_recovery(flood, temporary_directory / f"hidden {dem.stem}", template, 0)
        print(f"  hidden by woods: {recovered:.0%} recovered, {excess:.0%} excess")


def _time_command(*arguments: object) -> str:
    command = [sys.executable, "-m", "benchmarks.stopwatch", "floodcore", *map(str, arguments)]
    _, gigabytes, cpu_s = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    return f"{arguments[0]} {cpu_s:.1f} s and {gigabytes:.2f} GB"


def _print_scaling(temporary_directory: Path, width: int, height: int) -> Result:
    before, after = scenes.prepare_pair(temporary_directory, width, height)
    result_directory = before.parent / "run"
    detect_timing = _time_command("detect", "--pre", before, "--post", after, "--out", result_directory)
    result = floodcore.open_result(result_directory)
    wet_mask = result.read_flood_mask(result.grid.window)[::3, ::3].astype("float32")
    dem = _write_raster(
        result_directory.parent / "dem.tif", result.grid.downsample(3), 10 - 4 * cv2.blur(wet_mask, (15, 15))
    )
    depth_timing = _time_command(
        "depth", result_directory, "--dem", dem, "--out", result_directory.parent / "depth.tif"
    )
    impact_timing = _time_command("impact", result_directory, "--dem", dem)
    print(f"{width * height / 1e6:.1f} Mpx, CPU time: {detect_timing}; {depth_timing}; {impact_timing}")
    rng = np.random.default_rng(0)
    lon, lat = result.grid.to_lonlat(*rng.uniform(0, (width, height), (width * height // 2400, 2)).T)
    facilities_path = result_directory.parent / "places.csv"
    np.savetxt(facilities_path, np.stack([lon, lat], 1), "%.6f", ",", header="longitude,latitude", comments="")
    layers = floodcore.Layers(dem=dem, facilities=facilities_path, max_slope_deg=0)
    floodcore.impact(result, layers)
    start_time = time.process_time()
    floodcore.impact(result.at(0.7), layers)
    print(f"  another threshold, with {len(lon):,} facilities: {time.process_time() - start_time:.2f} s")
    return result


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        temporary_directory = Path(name)
        template = _print_scaling(temporary_directory, 1536, 1536)
        _print_scaling(temporary_directory, 4860, 4860)
        if (get_data_directory() / "pee-dee").is_dir():
            _print_accuracy(get_data_directory(), temporary_directory, template)
        else:
            print("Set FLOODCORE_DATA to measure the accuracy too.")


if __name__ == "__main__":
    main()
