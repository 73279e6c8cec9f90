"""Terrain heights for geocoding: a mosaic of DEM tiles, and its vertical datum."""

import functools
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from floodcore.errors import InputError
from floodcore.geo.grid import Grid, parse_crs
from floodcore.geo.resampling import Resampler
from floodcore.layers.elevation import MAX_ELEVATION_M, MIN_VALID_ELEVATION, DemTile, read_elevation_m
from floodcore.layers.raster import compute_covering_windows
from floodcore.preprocessing.geoid import GeoidBand
from floodcore.types import Array

DemDatum = Literal["geoid", "ellipsoid"]
GEOID_MARGIN_DEGREES = 1


def _resolve_datum(tiles: list[DemTile], datum: DemDatum | None) -> DemDatum:
    """Return `datum` if it is given, "ellipsoid" if the CRS of `tiles` has ellipsoidal heights, and else "geoid"."""
    if datum and datum not in get_args(DemDatum):
        raise InputError("unknown_dem_datum", f"DEM datum {datum}", choices=", ".join(get_args(DemDatum)))
    crs = parse_crs(tiles[0].raster.grid.crs)
    names = [axis.name for axis in crs.axis_info] + [vertical_crs.name for vertical_crs in crs.sub_crs_list[1:]]
    return datum or ("ellipsoid" if any("ellipsoid" in name.lower() for name in names) else "geoid")


@dataclass(frozen=True, eq=False)
class HeightMosaic:
    """Heights in metres on `grid`, with NaN for nodata."""

    grid: Grid
    heights_m: Array

    def resample(self, grid: Grid) -> Array:
        return Resampler.from_grids(self.grid, grid, grid.window).resample_bilinear(self.heights_m, np.nan)


def _read_tile_m(tile: DemTile, grid: Grid) -> Array:
    """Return the heights of `tile` on `grid`. They are copied if the pixels coincide, and else interpolated."""
    tile_grid = tile.raster.grid
    window = tile_grid.compute_window(grid)
    is_aligned = tile_grid.crs == grid.crs and window.shape == grid.window.shape
    if not is_aligned or not (overlap := window & tile_grid.window).size:
        return read_elevation_m([tile], grid, grid.window)
    values = tile.raster.read_values(overlap) * np.float32(tile.metres_per_unit)
    values[(values <= MIN_VALID_ELEVATION) | (values >= MAX_ELEVATION_M)] = np.nan
    heights_m = np.full(window.shape, np.nan, "float32")
    heights_m[overlap.get_slices_in(window)] = values
    return heights_m


@dataclass(frozen=True)
class Dem:
    """DEM `tiles`, whose heights are above `geoid` or, if that is None, above the ellipsoid."""

    tiles: list[DemTile]
    geoid: GeoidBand | None

    @staticmethod
    def from_tiles(tiles: list[DemTile], grid: Grid, datum: DemDatum | None) -> Dem:
        if _resolve_datum(tiles, datum) == "ellipsoid":
            return Dem(tiles, None)
        _, south, _, north = grid.lonlat_bounds
        return Dem(tiles, GeoidBand.load(south - GEOID_MARGIN_DEGREES, north + GEOID_MARGIN_DEGREES))

    def read_mosaic(self, grid: Grid) -> HeightMosaic | None:
        """Return the heights that cover `grid`, or None if no tile does.

        Tiles are joined on their own pixel grid before interpolation, which would otherwise leave a step, and so a
        false slope, between them.
        """
        if not (tiles := [tile for tile in self.tiles if compute_covering_windows(tile.raster.grid, grid)]):
            return None
        tile_grid = min((tile.raster.grid for tile in tiles), key=lambda candidate: candidate.pixel_m)
        # The grid is centred on `grid` first, so that longitudes are continuous there even for a global tile.
        tile_grid = tile_grid.crop(tile_grid.compute_window(grid.crop(grid.window._replace(bottom=1, right=1))))
        tile_grid = tile_grid.downsample(max(int(grid.pixel_m / tile_grid.pixel_m + 0.01), 1))
        mosaic_grid = tile_grid.crop(tile_grid.compute_window(grid).pad(2))
        return HeightMosaic(mosaic_grid, functools.reduce(np.fmax, (_read_tile_m(tile, mosaic_grid) for tile in tiles)))

    def compute_datum_height_m(self, lon: Any, lat: Any) -> Any:
        """Return the height of the DEM's zero level above the ellipsoid at `lon`, `lat`."""
        return self.geoid.interpolate(lon, lat) if self.geoid else 0.0
