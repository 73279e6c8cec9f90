"""Size, time and peak memory of the HTML map and the PNG. Run as `python -m benchmarks.documents DIRECTORY [SIZE...]`.

Each SIZE is the width of a square simulated scene, in pixels. The default sizes write about 2.5 GB to DIRECTORY.
"""

import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely

import floodcore
from benchmarks import scenes
from benchmarks.speed import print_row, time_detection, time_module
from floodcore.geo.grid import Grid
from floodcore.types import Array

DEFAULT_SIZES_PX = (2_000, 4_700, 9_400)  # 4, 22 and 88 million pixels
LAYER_PIXEL_STEP = 3
ROAD_COUNT = 5_000


def write_raster(path: Path, grid: Grid, values: Array) -> Path:
    with rasterio.open(
        path, "w", "GTiff", count=len(values), dtype=values.dtype, tiled=True, **grid.profile
    ) as dataset:
        dataset.write(values)
    return path


def write_layers(directory: Path, scene_grid: Grid) -> list[object]:
    """Write simulated layers that cover `scene_grid`, and return their command-line flags."""
    rng = np.random.default_rng(0)
    grid = scene_grid.downsample(LAYER_PIXEL_STEP)
    shape = grid.window.shape
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    rasters = {
        "dem": (20 + 5 * np.sin(rows / 40) + 5 * np.cos(cols / 70)).astype("float32")[None],
        "land-cover": np.array([10, 30, 40, 50], "uint8")[(rows // 20 + cols // 30) % 4][None],
        "population": rng.gamma(0.2, 1, (1, *shape)).astype("float32"),
        "optical": rng.integers(40, 200, (3, *shape), "uint8"),
    }
    paths = {name: write_raster(directory / f"{name}.tif", grid, values) for name, values in rasters.items()}
    vertices = rng.uniform(0, grid.width, (2, ROAD_COUNT, 1)) + rng.normal(0, 10, (2, ROAD_COUNT, 4)).cumsum(2)
    roads = shapely.to_wkb(shapely.linestrings(*grid.to_world(*vertices)))
    paths["roads"] = directory / "roads.gpkg"
    pyogrio.raw.write(paths["roads"], roads, [], [], geometry_type="LineString", crs=grid.crs)
    return [argument for name, path in paths.items() for argument in (f"--{name}", path)]


def benchmark_documents(directory: Path, size_px: int) -> None:
    paths = scenes.prepare_pair(directory, size_px, size_px)
    result_directory = directory / f"run {size_px}"
    if not result_directory.exists():
        time_detection(paths, result_directory)
    layer_flags = write_layers(paths[0].parent, floodcore.open_result(result_directory).grid)
    for output_path in (directory / "map.html", directory / "map.png"):
        for flags in ([], layer_flags):
            timing = time_module("floodcore", "export", result_directory, "--out", output_path, *flags)
            cells = output_path.stat().st_size / 1e6, timing.peak_gb, timing.cpu_seconds
            print_row(size_px**2 / 1e6, output_path.suffix, "five" if flags else "none", *cells)


if __name__ == "__main__":
    print_row("Mpx", "Format", "Layers", "MB", "Peak GB", "CPU seconds")
    for size in map(int, sys.argv[2:] or DEFAULT_SIZES_PX):
        benchmark_documents(Path(sys.argv[1]).absolute(), size)
