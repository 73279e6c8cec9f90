"""Mosaic several GeoTIFFs over an area, on the pixel grid of the first."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from floodcore.catalog.http import TransientError
from floodcore.errors import CatalogError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import check_raster_size
from floodcore.types import Array
from floodcore.utils import hashing

WINDOW_SIZE_PX = 1024  # an interrupted download loses at most one window
WindowReader = Callable[[PixelWindow], Array]


@hashing.register_key_name("Labels")
@dataclass(frozen=True)
class MosaicMetadata:
    """The band name and tags of a mosaic. `scale` and `nodata` override those of the source files."""

    band: str
    tags: dict[str, str] = field(default_factory=dict)
    scale: float | None = None
    nodata: float | None = None


@dataclass(frozen=True)
class MosaicLayout:
    grid: Grid
    windows: list[PixelWindow]  # they follow the first file's blocks, so that few blocks are needed by two
    dtype: str
    nodata: float | None
    scale: float
    offset: float

    def write(self, path: Path, metadata: MosaicMetadata, read_window: WindowReader) -> None:
        profile = {"count": 1, "dtype": self.dtype, "nodata": self.nodata, **self.grid.profile}
        with rasterio.open(path, "w", driver="GTiff", tiled=True, bigtiff="IF_SAFER", **profile) as dataset:
            dataset.descriptions = (metadata.band,)
            dataset.scales = (self.scale,)
            dataset.offsets = (self.offset,)
            dataset.update_tags(**metadata.tags)
            for window in self.windows:
                dataset.write(read_window(window), 1, window=window.rasterio_window)
        if path.stat().st_size < self.grid.window.size * np.dtype(self.dtype).itemsize:
            raise CatalogError("download_disk_full")


@dataclass(frozen=True)
class RasterMosaic:
    layout: MosaicLayout
    grids: list[Grid]  # of the files
    readers: list[WindowReader]

    def read(self, window: PixelWindow) -> Array:
        """Read `window`. Where files overlap, the first that has a value takes precedence."""
        nodata = self.layout.nodata
        values = self.readers[0](window)
        for read_window in self.readers[1:]:
            if (is_empty := (values == (nodata or 0)) | np.isnan(values) | (values == 0)).any():
                next_values = read_window(window)
                np.copyto(values, next_values, where=is_empty & (next_values != nodata) & ~np.isnan(next_values))
        return values


def _compute_layout(first_dataset: Any, area: Grid, metadata: MosaicMetadata) -> MosaicLayout:
    source_grid = Grid.from_dataset(first_dataset)
    area_window = source_grid.compute_window(area)
    grid = source_grid.crop(area_window)
    check_raster_size("the area", grid)
    default_nodata = np.nan if first_dataset.dtypes[0].startswith("float") else None
    return MosaicLayout(
        grid=grid,
        windows=[
            (window & area_window).translate(-area_window.top, -area_window.left)
            for window in area_window.align(WINDOW_SIZE_PX).iter_tiles(WINDOW_SIZE_PX)
        ],
        dtype=first_dataset.dtypes[0],
        nodata=next((value for value in (metadata.nodata, first_dataset.nodata) if value is not None), default_nodata),
        scale=metadata.scale or first_dataset.scales[0],
        offset=0.0 if metadata.scale else first_dataset.offsets[0],
    )


def _copy_window(source: Any, shift: tuple[int, int], layout: MosaicLayout, window: PixelWindow) -> Array:
    source_window = window.translate(*shift)
    overlap = source_window & Grid.from_dataset(source).window
    values = np.full(window.shape, layout.nodata or 0, layout.dtype)
    if overlap.size:
        values[overlap.get_slices_in(source_window)] = source.read(
            1, window=overlap.rasterio_window, masked=True
        ).filled(layout.nodata or 0)
    return values


def _create_window_reader(source: Any, layout: MosaicLayout, stack: ExitStack) -> WindowReader:
    """Return a reader of `source` on `layout.grid`. An aligned file is copied: exact, and no extra block is read."""
    if shift := layout.grid.compute_offset_to(Grid.from_dataset(source)):
        return functools.partial(_copy_window, source, shift, layout)
    resampling = Resampling.bilinear if layout.dtype.startswith("float") else Resampling.nearest
    nodata = {"src_nodata": layout.nodata if source.nodata is None else source.nodata, "nodata": layout.nodata}
    warped_dataset = stack.enter_context(WarpedVRT(source, resampling=resampling, **nodata, **layout.grid.profile))
    return lambda window: warped_dataset.read(1, window=window.rasterio_window)


def _create_rgb_reader(source: Any, layout: MosaicLayout, stack: ExitStack) -> WindowReader:
    if source.count < 3 or source.dtypes[0] != "uint8":
        raise CatalogError("asset_not_rgb")
    warped_dataset = stack.enter_context(WarpedVRT(source, **layout.grid.profile))

    def read_packed(window: PixelWindow) -> Array:
        red, green, blue = warped_dataset.read([1, 2, 3], window=window.rasterio_window).astype("uint32")
        return np.asarray(red | green << 8 | blue << 16)

    return read_packed


@contextmanager
def open_mosaic(
    gdal_paths: list[str], area: Grid, metadata: MosaicMetadata, is_rgb: bool = False
) -> Iterator[RasterMosaic]:
    """Open the GeoTIFFs at `gdal_paths`, which may be GDAL virtual paths, as one mosaic over `area`.

    With `is_rgb`, a value packs three 8-bit bands, with red in the lowest byte, so that each block is read only once.
    """
    with rasterio.Env(), ExitStack() as stack:  # the environment registers the drivers in a new process
        sources = [stack.enter_context(rasterio.DatasetReader(gdal_path, driver=["GTiff"])) for gdal_path in gdal_paths]
        grids = list(map(Grid.from_dataset, sources))
        if not all(grid.crs for grid in grids):  # GDAL also opens a file whose georeference failed to download
            raise TransientError("catalogue_not_corrected")
        layout = _compute_layout(sources[0], area, metadata)
        layout = replace(layout, dtype="uint32", nodata=0) if is_rgb else layout
        create_reader = _create_rgb_reader if is_rgb else _create_window_reader
        yield RasterMosaic(layout, grids, [create_reader(source, layout, stack) for source in sources])
