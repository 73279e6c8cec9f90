"""A thread-safe raster reader that blocks references to other files and bounds memory use."""

import itertools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import RasterioError

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid, allow_missing_georeference
from floodcore.geo.resampling import TIE_BREAK_PX, Resampler, compute_source_window
from floodcore.geo.window import PixelWindow
from floodcore.io import drivers, limits
from floodcore.io.files import InputFile
from floodcore.io.sidecars import SidecarBandMetadata, check_driver_sidecars, read_sidecars
from floodcore.types import Array

DEFAULT_CACHE_BYTES = 96 * 2**20
MAX_OPEN_FILES = 48
MIN_CONSTANT_RUN_PX = 48
_open_rasters: OrderedDict[int, RasterReader] = OrderedDict()
_open_rasters_lock = threading.Lock()


def check_raster_size(name: str, grid: Grid) -> None:
    if grid.window.size > limits.MAX_PIXELS or max(grid.window.shape) > limits.MAX_SIZE_PX:
        raise InputError(
            "raster_too_large",
            name,
            width=grid.width,
            height=grid.height,
            pixels=limits.MAX_PIXELS,
            side=limits.MAX_SIZE_PX,
        )


def create_gdal_env(file: InputFile) -> rasterio.Env:
    needs_header = drivers.RAW_DRIVERS.intersection(drivers.get_drivers(file))
    return rasterio.Env(
        GDAL_DISABLE_READDIR_ON_OPEN="TRUE" if needs_header else "EMPTY_DIR",  # no sidecars
        CPL_VSIL_GZIP_WRITE_PROPERTIES=False,
        GDAL_PAM_ENABLED=False,
        GTIFF_DIRECT_IO=True,  # uncompressed files bypass the cache
        GDAL_ERROR_ON_LIBJPEG_WARNING=True,
        GDAL_PNG_WHOLE_IMAGE_OPTIM=False,  # which would read a truncated file without complaint
    )


def _is_in_degrees(transform: Affine) -> bool:
    """Return whether `transform` is in degrees: no projected grid has such small pixels so near its origin."""
    return 0 < abs(transform.determinant) < 0.01**2 and abs(transform.c) <= 360 and abs(transform.f) <= 90


class RasterReader:
    """A reader of one raster file. Threads may share it, and then share GDAL's block cache."""

    max_bands = limits.MAX_BANDS
    band_index = 1  # the default band of `read_values` and `warp`
    transform_without_crs: Affine | None = None  # a transform that has no CRS, and so is not used in `grid`

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self._dataset: Any = None
        self._lock = threading.RLock()
        with self._acquire_dataset() as dataset:
            self.grid = Grid.from_dataset(dataset)
            self._validate_dataset(dataset)
            self.count: int = dataset.count
            self.dtype = np.dtype(dataset.dtypes[0])
            self.nodata: float | None = dataset.nodata
            self.tags: dict[str, str] = dataset.tags()
            self.band_tags: list[dict[str, str]] = [dataset.tags(index) for index in dataset.indexes]
            self.descriptions: tuple[str | None, ...] = dataset.descriptions
            self.units: tuple[str | None, ...] = dataset.units
            self.scales: tuple[float, ...] = dataset.scales
            self.offsets: tuple[float, ...] = dataset.offsets
            self.has_control_points = bool(dataset.gcps[0]) and not self.grid.crs
            self.color_interpretations: tuple[ColorInterp, ...] = dataset.colorinterp
            self.palette = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else None
            self.has_mask = MaskFlags.per_dataset in dataset.mask_flag_enums[0]
            is_uncached = dataset.driver == "GTiff" and not dataset.compression
            self.is_striped = dataset.block_shapes[0][1] == dataset.width and not is_uncached
            self._apply_sidecars(dataset)

    def _apply_sidecars(self, dataset: Any) -> None:
        """Fill in metadata that `dataset` lacks from its sidecars. As in GDAL, their nodata value takes precedence."""
        sidecar_metadata = read_sidecars(self.file, needs_georeference=not self.grid.crs)
        transform = sidecar_metadata.transform if dataset.transform.is_identity else dataset.transform
        if transform and not self.grid.crs:
            crs = (
                dataset.crs
                or sidecar_metadata.crs
                or (CRS.from_string(LONLAT_CRS) if _is_in_degrees(transform) else None)
            )
            self.grid = Grid.from_dataset(
                SimpleNamespace(crs=crs, transform=transform, width=dataset.width, height=dataset.height)
            )
            self.transform_without_crs = None if self.grid.crs or transform.is_degenerate else transform
        band_metadata = [sidecar_metadata.bands.get(index, SidecarBandMetadata()) for index in dataset.indexes]
        if band_metadata[0].nodata is not None:
            self.nodata = band_metadata[0].nodata
        self.descriptions = tuple(
            file_value or band_entry.description
            for file_value, band_entry in zip(self.descriptions, band_metadata, strict=True)
        )
        self.units = tuple(
            file_value or band_entry.units for file_value, band_entry in zip(self.units, band_metadata, strict=True)
        )
        if set(self.scales) == {1} and not any(self.offsets):
            self.scales = tuple(band_entry.scale for band_entry in band_metadata)
            self.offsets = tuple(band_entry.offset for band_entry in band_metadata)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_dataset": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.RLock())

    def _validate_dataset(self, dataset: Any) -> None:
        name = self.file.name
        check_raster_size(name, self.grid)
        if not dataset.count or "complex" in dataset.dtypes[0]:
            raise InputError("complex_values", name)
        sample_bytes = np.dtype(dataset.dtypes[0]).itemsize * dataset.count
        if (
            dataset.count > self.max_bands
            or np.prod(dataset.block_shapes[0], dtype=float) * sample_bytes > limits.MAX_BLOCK_BYTES
        ):
            raise InputError("too_many_bands", name, bands=limits.MAX_BANDS, mb=limits.MAX_BLOCK_BYTES >> 20)
        if dataset.tags(ns="OVERVIEWS"):
            raise InputError("external_overviews", name)
        if dataset.driver in drivers.RAW_DRIVERS and 0 < self.file.size < self.grid.window.size * sample_bytes:
            raise InputError("file_cut_short", name)
        # An Erdas Imagine file stores the paths of its overviews and of its spill file.
        if dataset.driver == "HFA" and len({os.path.dirname(path) for path in dataset.files}) > 1:
            raise InputError("external_overviews", name)

    def _open_dataset(self) -> Any:
        check_driver_sidecars(self.file)
        prefix = "/vsigzip/" if drivers.get_suffix(self.file) == ".hgt.gz" else ""
        try:
            return rasterio.DatasetReader(prefix + self.file.gdal_path, driver=drivers.get_drivers(self.file))
        except RasterioError:
            drivers.check_format(self.file)
            raise

    @contextmanager
    def _acquire_dataset(self) -> Iterator[Any]:
        try:
            with self._lock, create_gdal_env(self.file):
                if self._dataset is None:
                    with allow_missing_georeference():
                        self._dataset = self._open_dataset()
                yield self._dataset
        except (RasterioError, UnicodeError) as error:
            raise InputError(
                "not_an_image" if self._dataset is None else "pixels_unreadable", self.file.name
            ) from error
        finally:
            self.file.check_unchanged()
        with _open_rasters_lock:
            _open_rasters[id(self)] = self
            _open_rasters.move_to_end(id(self))
            oldest = _open_rasters.popitem(last=False)[1] if len(_open_rasters) > MAX_OPEN_FILES else None
        if oldest:
            oldest.close()

    def close(self) -> None:
        with self._lock:
            self._dataset = None

    def read(self, indexes: Sequence[int], window: PixelWindow, dtype: str | None = None, step: int = 1) -> Array:
        """Return the bands `indexes` (from 1) as (band, row, column). `window` must lie inside the raster."""
        shape = (len(indexes), *window.get_decimated_shape(step))
        with self._acquire_dataset() as dataset:
            return np.asarray(
                dataset.read(list(indexes), window=window.rasterio_window, out_shape=shape, out_dtype=dtype)
            )

    def read_mask(self, window: PixelWindow, step: int = 1) -> Array:
        with self._acquire_dataset() as dataset:
            return np.asarray(
                dataset.read_masks(1, window=window.rasterio_window, out_shape=window.get_decimated_shape(step)) > 0
            )

    def read_values(self, window: PixelWindow, step: int = 1, index: int | None = None) -> Array:
        """Return band `index` within `window` as float32, with NaN for nodata."""
        values = self.read([index or self.band_index], window, "float32", step)[0]
        if self.nodata is not None:
            with np.errstate(over="ignore"):  # the nodata value of a float64 band can exceed float32
                values[values == np.float32(self.nodata)] = np.nan
        return np.asarray(values)

    def sample_values(self, should_search: bool = False) -> Array:
        """Return a (band, n) sample of raw values. It includes the last block, so a truncated file raises an error.

        With `should_search`, a large file whose sample is empty is scanned until data is found.
        """
        indexes = range(1, self.count + 1)
        if self.grid.window.size * self.count <= 2**23:
            step = max(int((self.grid.window.size / 2**16) ** 0.5), 1)
            return self.read(indexes, self.grid.window)[:, ::step, ::step].reshape(self.count, -1)
        for size, count in ((32, 7), (8, 24)):
            blocks = [
                self.read(indexes, window).reshape(self.count, -1)
                for window in self.grid.window.sample_windows(size, count)
            ]
            varying_count = sum(block[0].min() < block[0].max() for block in blocks)
            if varying_count >= 12:
                break
        if should_search and varying_count < 3:
            blocks += itertools.islice(self._iter_nonempty_tiles(), 8)
        return np.concatenate(blocks, 1)

    def _iter_nonempty_tiles(self) -> Iterator[Array]:
        """Yield a (band, n) sample of each tile that is not constant."""
        for window in self.grid.window.iter_tiles():
            first_band = self.read([1], window)[0]
            if np.fmin.reduce(first_band, None) < np.fmax.reduce(first_band, None):
                has_data = np.isfinite(first_band) & (first_band != 0) & (first_band != self.nodata)
                values = self.read(range(1, self.count + 1), window)[:, has_data]
                yield values[:, :: values.shape[1] // 2**14 + 1]

    def read_sample_windows(self, index: int, size: int) -> list[Array]:
        """Return up to 25 evenly spaced `size` x `size` windows of the raw values of band `index`."""
        return [self.read([index], window, "float32")[0] for window in self.grid.window.sample_windows(size, 5)]

    def find_constant_corners(self, index: int) -> set[float]:
        """Return the values of band `index` that are constant along an edge from a corner, which indicates fill."""
        full_extent, constant_values = self.grid.window, set()
        if min(full_extent.shape) < MIN_CONSTANT_RUN_PX:
            return set()
        for top, left in itertools.product(
            (0, full_extent.bottom - MIN_CONSTANT_RUN_PX), (0, full_extent.right - MIN_CONSTANT_RUN_PX)
        ):
            corner = self.read(
                [index], PixelWindow(top, left, top + MIN_CONSTANT_RUN_PX, left + MIN_CONSTANT_RUN_PX), "float32"
            )[0]
            runs = corner[-1 if top else 0], corner[:, -1 if left else 0]
            constant_values |= {float(run[0]) for run in runs if (run == run[0]).all()}
        return constant_values

    def warp(
        self,
        grid: Grid,
        window: PixelWindow,
        fill_value: float,
        index: int | None = None,
        derive: Callable[[Array, Grid], Array] | None = None,
    ) -> Array:
        """Resample band `index` to `window` of `grid` as float32, by nearest neighbour, with `fill_value` for nodata.

        `derive` is applied to the source pixels before resampling, for example to compute slope from elevation.
        """
        source_window, step = compute_source_window(self.grid, grid, window)
        if not source_window.size:
            return np.full(window.shape, fill_value, "float32")
        values = self.read_values(source_window, step, index)
        values[np.isnan(values)] = fill_value
        if derive:
            values = derive(values, self.grid.crop(source_window).downsample(step)).astype("float32")
        resampler = Resampler.from_grids(self.grid, grid, window).fit_to_shape(
            source_window, values.shape, TIE_BREAK_PX
        )
        return resampler.resample_nearest(values, fill_value)


def close_all_rasters() -> None:
    """Close every open raster file, so that it can be moved or deleted. A reader reopens its file on demand."""
    with _open_rasters_lock:
        rasters = list(_open_rasters.values())
        _open_rasters.clear()
    for raster in rasters:
        raster.close()


@contextmanager
def limit_gdal_cache(cache_bytes: int = DEFAULT_CACHE_BYTES) -> Iterator[None]:
    """Limit GDAL's block cache, which defaults to 5% of memory, to `cache_bytes`. Close all rasters on exit."""
    previous_limit = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", cache_bytes)
    try:
        yield
    finally:
        close_all_rasters()
        set_gdal_config("GDAL_CACHEMAX", previous_limit)


TIFF_BYTE_ORDERS = (b"II", b"MM")


def open_external_mask(raster: RasterReader) -> RasterReader | None:
    """Return the .msk sidecar of `raster`, if it has one. GDAL writes it as a TIFF of the same size."""
    file = raster.file
    if not (sidecar := file.find_sibling(f"{file.name}.msk") or file.find_sibling(f"{file.name}.MSK")):
        return None
    if (
        sidecar.read_bytes(2) not in TIFF_BYTE_ORDERS
        or (mask := RasterReader(sidecar)).grid.window != raster.grid.window
    ):
        raise InputError("sidecar_damaged", sidecar.name)
    return mask
