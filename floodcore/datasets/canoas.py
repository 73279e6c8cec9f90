"""Mosaic the published 8-bit RGB tiles of Canoas into calibrated, georeferenced GeoTIFFs."""

from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.layers import attribution, optical
from floodcore.sar.units import DUAL_POLARISATIONS
from floodcore.types import Array

PIXEL_DEGREES = 8.983152841e-05
GRID = Grid(LONLAT_CRS, Affine(PIXEL_DEGREES, 0, -51.245041, 0, -PIXEL_DEGREES, -29.8334607725), 1536, 1536)


def list_tile_names(role: str) -> list[str]:
    """Return the relative paths of the nine tiles of `role`, which is "before", "after" or "optical-after"."""
    return [f"canoas/{role}/tile_{row}_{col}.png" for row in range(3) for col in range(3)]


def read_tile(path: Path) -> Array:
    """Return VV and VH in dB, decoded from the red and green channels of the tile at `path`."""
    tile = RasterReader(InputFile(path))
    return np.asarray((tile.read([1, 2], tile.grid.window, "float32") + 0.5) * 30 / 255 - 30)


def mosaic_tiles(paths: list[Path]) -> Array:
    tiles = [read_tile(path) for path in paths]
    return np.block([tiles[start : start + 3] for start in (0, 3, 6)])


def write_scene(paths: list[Path], output_path: Path) -> None:
    with rasterio.open(output_path, "w", driver="GTiff", count=2, dtype="float32", tiled=True, **GRID.profile) as scene:
        scene.write(mosaic_tiles(paths))
        scene.descriptions = DUAL_POLARISATIONS


def write_optical_image(paths: list[Path], output_path: Path) -> None:
    """Mosaic the Sentinel-2 true-colour tiles at `paths`, which are on the grid of the radar tiles."""
    tiles = [tile.read([1, 2, 3], tile.grid.window) for tile in (RasterReader(InputFile(path)) for path in paths)]
    profile = {"count": 3, "dtype": "uint8", "photometric": "RGB", "tiled": True, **GRID.profile}
    with rasterio.open(output_path, "w", driver="GTiff", **profile) as image:
        image.update_tags(**{attribution.CREDIT_KEY: "Copernicus Sentinel-2 data", optical.DATE_TAG: "2024-05"})
        image.write(np.block([tiles[start : start + 3] for start in (0, 3, 6)]))
