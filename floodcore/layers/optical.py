"""A georeferenced optical image, as RGBA on any grid. It is only displayed, and changes no figure."""

import re
from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp

from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.resampling import compute_source_window
from floodcore.io import drivers, files
from floodcore.io.raster import RasterReader
from floodcore.io.vector.features import normalize_name
from floodcore.types import Array, Paths

DATE_TAG = "ACQUISITION_DATE"
RGB_NAME_PATTERNS = (r"red|(sr )?b0?4", r"green|(sr )?b0?3", r"blue|(sr )?b0?2")  # as Sentinel-2 and Landsat 8 have
STRETCH_PERCENTILES = (2, 98)


@dataclass(frozen=True)
class OpticalTile:
    raster: RasterReader
    rgb_indexes: tuple[int, ...]

    def read(self, grid: Grid) -> tuple[Array, Array]:
        """Return the (row, column, band) RGB values on `grid`, and a mask of the valid pixels."""
        raster = self.raster
        bands = {index: raster.warp(grid, grid.window, np.nan, index) for index in set(self.rgb_indexes)}
        values = np.dstack([bands[index] for index in self.rgb_indexes])
        is_valid = np.isfinite(values).any(2)
        values = np.nan_to_num(values)
        if raster.palette:
            colours = np.array([raster.palette.get(index, (0, 0, 0))[:3] for index in range(256)], "float32")
            values = colours[values[..., 0].astype("uint8")]
        if ColorInterp.alpha in raster.color_interpretations:
            alpha_index = raster.color_interpretations.index(ColorInterp.alpha) + 1
            return values, is_valid & (raster.warp(grid, grid.window, 0, alpha_index) > 0)
        return values, is_valid & values.any(2)  # pure black is the fill around a scene


@dataclass(frozen=True)
class OpticalImage:
    tiles: list[OpticalTile]
    stretch: tuple[float, float]  # the values that are black and white, in tiles that are not 8-bit
    date: str | None

    def render(self, grid: Grid) -> Array:
        """Return an RGBA image on `grid`. Where tiles overlap, the last takes precedence."""
        image = np.zeros((*grid.window.shape, 4), "uint8")
        for tile in self.tiles:
            values, is_valid = tile.read(grid)
            if tile.raster.dtype != np.uint8:
                values = np.interp(values, self.stretch, (0, 255))
            image[is_valid, :3] = values[is_valid]
            image[is_valid, 3] = 255
        return image


def _find_rgb_indexes(raster: RasterReader) -> tuple[int, ...]:
    """Return the red, green and blue bands by name, then by colour interpretation, and else the first three."""
    names = [normalize_name(name or "") for name in raster.descriptions]
    by_name = [
        next((index for index, name in enumerate(names, 1) if re.fullmatch(pattern, name)), 0)
        for pattern in RGB_NAME_PATTERNS
    ]
    if all(by_name):
        return tuple(by_name)
    colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    if set(colours) <= set(raster.color_interpretations):
        return tuple(raster.color_interpretations.index(colour) + 1 for colour in colours)
    return (1, 2, 3) if raster.count >= 3 else (1, 1, 1)


def _compute_stretch(tiles: list[OpticalTile]) -> tuple[float, float]:
    samples = [np.zeros(0)]
    for tile in tiles:
        if tile.raster.dtype != np.uint8:
            values = tile.raster.sample_values(should_search=True)[np.array(tile.rgb_indexes) - 1]
            samples.append(values[np.isfinite(values) & (values != 0) & (values != tile.raster.nodata)])
    values = np.concatenate(samples)
    low, high = np.percentile(values, STRETCH_PERCENTILES) if values.size else (0, 1)
    return float(low), float(high)


def open_optical_image(paths: Paths, grid: Grid) -> OpticalImage:
    """Return the rasters in `paths` that overlap `grid`, as one image."""
    rasters = [
        RasterReader(file)
        for file in files.collect_files(paths)
        if drivers.is_raster_layer(file) or file.suffix in files.RASTER_SUFFIXES
    ]
    if rasters and not any(raster.grid.crs for raster in rasters):
        raise InputError("optical_not_georeferenced", files.describe_paths(paths))
    tiles = [
        OpticalTile(raster, _find_rgb_indexes(raster))
        for raster in rasters
        if raster.grid.crs and compute_source_window(raster.grid, grid, grid.window)[0].size
    ]
    if not tiles:
        raise InputError("raster_off_map", files.describe_paths(paths))
    dates = {tile.raster.tags.get(DATE_TAG) for tile in tiles}
    return OpticalImage(tiles, _compute_stretch(tiles), dates.pop() if len(dates) == 1 else None)
