"""Large simulated pairs to time, in the layouts that providers use."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.sar.units import DUAL_POLARISATIONS
from floodcore.simulation import river
from floodcore.types import Array
from floodcore.utils import filesystem

LAYOUTS: dict[str, dict[str, Any]] = {
    "tiled": {"tiled": True},
    "striped": {},
    "compressed": {"tiled": True, "compress": "deflate", "zlevel": 1, "num_threads": "ALL_CPUS"},
    "striped and compressed": {"compress": "deflate", "zlevel": 1, "num_threads": "ALL_CPUS"},
    "differently projected": {"tiled": True},
}


@functools.cache
def _build_pattern() -> Array:
    """Return (date, band, row, column) backscatter of a river flood and three times as much dry land."""
    with tempfile.TemporaryDirectory() as work_directory:
        river.write_sample(Path(work_directory), seed=21)
        before, after = (
            rasterio.open(Path(work_directory) / f"simulated_{date}.tif").read()[:, :, :1400]
            for date in ("before", "after")
        )
    dry = np.stack([before, np.roll(before, 1, 2)])
    return np.concatenate([np.stack([before, after]), dry, dry[:, :, ::-1], dry[..., ::-1]], 2)


def _write_scene(path: Path, grid: Grid, pattern: Array, pattern_grid: Grid, layout: dict[str, Any]) -> None:
    profile = {"driver": "GTiff", "count": 2, "dtype": "float32", "bigtiff": "YES", **grid.profile, **layout}
    with filesystem.atomic_file(path) as temporary_path, rasterio.open(temporary_path, "w", **profile) as dataset:
        dataset.descriptions = DUAL_POLARISATIONS
        for window in grid.window.iter_tiles(256, grid.width):
            if grid == pattern_grid:
                values = pattern[:, np.arange(window.top, window.bottom) % pattern.shape[1]].take(
                    np.arange(grid.width), 2, mode="wrap"
                )
            else:
                cols, rows = (np.round(axis).astype(int) for axis in grid.map_pixels_to(window, pattern_grid))
                values = pattern[:, rows % pattern.shape[1], cols % pattern.shape[2]]
            dataset.write(values, window=window.rasterio_window)


def prepare_pair(directory: Path, width: int, height: int, layout: str = "tiled") -> list[Path]:
    """Return the paths of a `width` x `height` pair in `layout`, writing it to `directory` on first use."""
    grid = Grid("EPSG:32638", Affine(10, 0, 620_000, 0, -10, 4_000_000), width, height)
    paths = [directory / f"{width}x{height} {layout}" / f"{date}.tif" for date in ("before", "after")]
    for index, path in enumerate(paths):
        scene_grid = grid
        if layout == "differently projected" and index == 0:  # the next UTM zone
            zone = Grid("EPSG:32639", Affine(10, 0, 0, 0, -10, 5_000_000), 1, 1)
            scene_grid = zone.crop(PixelWindow(*zone.compute_window(grid)))
        if not path.exists():
            _write_scene(path, scene_grid, _build_pattern()[index], grid, LAYOUTS[layout])
    return paths
