"""In-memory rasters: NumPy arrays, xarray objects and open rasterio datasets.

Each is wrapped in a `RasterReader`, so that its units, bands and nodata are inferred exactly as for a file.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import RasterioError
from rasterio.io import DatasetReaderBase

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.geo.window import PixelWindow
from floodcore.io import limits
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader, check_raster_size
from floodcore.scenes.autodetect import filenames
from floodcore.scenes.autodetect.polarisations import POLARISATION_TAG_PATTERN
from floodcore.types import Array, PathLike

if TYPE_CHECKING:
    import xarray

type SingleInput = PathLike | Array | DatasetReaderBase | xarray.DataArray | xarray.Dataset
type SceneInput = SingleInput | Sequence[SingleInput]
ROW_NAMES = ("y", "lat", "latitude")
COLUMN_NAMES = ("x", "lon", "longitude")
TIME_NAMES = ("time", "t", "date")


class DatasetRaster(RasterReader):
    """A rasterio dataset that the caller opened and is responsible for closing."""

    def __init__(self, dataset: DatasetReaderBase) -> None:
        self._user_dataset = dataset
        super().__init__(InputFile(Path(dataset.name), is_explicit=True))

    @contextmanager
    def _acquire_dataset(self) -> Iterator[Any]:
        if self._user_dataset.closed:
            raise InputError("dataset_closed", self.file.name)
        try:
            with self._lock:
                yield self._user_dataset
        except RasterioError as error:
            raise InputError("pixels_unreadable", self.file.name) from error


class ArrayRaster(RasterReader):
    """A raster backed by one sliceable array per band. A lazy array is computed one window at a time."""

    def __init__(self, name: str, channels: Sequence[Any], grid: Grid) -> None:
        check_raster_size(name, grid)
        self._band_arrays = channels
        self._lock = threading.RLock()
        self.file = InputFile(Path(name), is_explicit=True)
        self.grid = grid
        self.count = len(channels)
        self.dtype = np.dtype(channels[0].dtype)
        self.nodata = None
        self.tags = {}
        self.band_tags = [{} for _ in channels]
        self.descriptions = self.units = (None,) * self.count
        self.scales = (1.0,) * self.count
        self.offsets = (0.0,) * self.count
        self.palette = None
        self.has_mask = np.ma.is_masked(channels[0]) and self.dtype.kind != "f"
        self.has_control_points = self.is_striped = False

    def read(self, indexes: Sequence[int], window: PixelWindow, dtype: str | None = None, step: int = 1) -> Array:
        blocks = [
            self._band_arrays[index - 1][window.top : window.bottom : step, window.left : window.right : step]
            for index in indexes
        ]
        fill_value = np.nan if self.dtype.kind == "f" else 0
        return np.array([np.ma.filled(np.asanyarray(block), fill_value) for block in blocks], dtype or self.dtype)

    def read_mask(self, window: PixelWindow, step: int = 1) -> Array:
        return ~np.ma.getmaskarray(
            self._band_arrays[0][window.top : window.bottom : step, window.left : window.right : step]
        )


def _from_numpy(name: str, values: Array) -> RasterReader:
    channels = values[None] if values.ndim == 2 else values
    has_valid_shape = channels.ndim == 3 and 0 < len(channels) <= limits.MAX_BANDS and min(channels.shape[1:]) > 4
    if not has_valid_shape or channels.dtype.kind not in "fiu":
        raise InputError("array_shape", name, shape=values.shape, dtype=values.dtype)
    return ArrayRaster(name, list(channels), Grid(None, Affine.identity(), channels.shape[2], channels.shape[1]))


def _find_crs(channel: xarray.DataArray) -> Any:
    """Return the CRS of `channel` from the attributes that rioxarray, odc-geo and stackstac set, or None."""
    candidates = [
        coordinate.attrs.get(key) for coordinate in channel.coords.values() for key in ("crs_wkt", "spatial_ref")
    ]
    candidates += [channel.attrs.get("crs"), "epsg" in channel.coords and f"EPSG:{channel.coords['epsg'].item()}"]
    return next(filter(None, candidates), LONLAT_CRS if channel.dims[0] in ROW_NAMES[1:] else None)


def _build_grid(name: str, channel: xarray.DataArray) -> Grid:
    height, width = channel.shape
    crs = _find_crs(channel)
    if not crs or not all(dimension in channel.coords for dimension in channel.dims):
        return Grid(None, Affine.identity(), width, height)
    y, x = (channel.coords[dimension].values.astype(float) for dimension in channel.dims)
    y_step, x_step = ((axis[-1] - axis[0]) / (len(axis) - 1) for axis in (y, x))
    if not (np.allclose(np.diff(y), y_step, 0.1, 0) and np.allclose(np.diff(x), x_step, 0.1, 0)):
        raise InputError("xarray_uneven", name)
    transform = Affine(x_step, 0, x[0] - x_step / 2, 0, y_step, y[0] - y_step / 2)
    return Grid(CRS.from_user_input(crs).to_wkt(), transform, width, height)


def _iter_bands(name: str, array: xarray.DataArray) -> Iterator[tuple[str | None, xarray.DataArray]]:
    """Yield the name and the (row, column) array of each band of the single-date `array`."""
    spatial_dimensions: list[Any] = [
        next((candidate for candidate in array.dims if candidate in known_names), None)
        for known_names in (ROW_NAMES, COLUMN_NAMES)
    ]
    spatial_dimensions = spatial_dimensions if all(spatial_dimensions) else list(array.dims[-2:])
    other_dimensions = [dimension for dimension in array.dims if dimension not in spatial_dimensions]
    if (
        len(other_dimensions) > 1
        or len(spatial_dimensions) < 2
        or min(array.sizes[dimension] for dimension in spatial_dimensions) < 2
    ):
        raise InputError("xarray_layout", name, dimensions=", ".join(map(str, array.dims)))
    array = array.transpose(*other_dimensions, *spatial_dimensions)
    long_names = np.atleast_1d(array.attrs.get("long_name", [])).tolist()
    channels = list(array) if other_dimensions else [array]
    for index, channel in enumerate(channels):
        labels = [channel.coords[key].item() for key in (*other_dimensions, "band") if key in channel.coords]
        labels += [
            long_names[index] if len(long_names) == len(channels) else None,
            None if other_dimensions else array.name,
        ]
        texts = [label for label in labels if isinstance(label, str)]
        yield next((text for text in texts if filenames.parse_polarisation(text)), texts[0] if texts else None), channel


def _create_single_date_raster(name: str, arrays: list[xarray.DataArray]) -> RasterReader:
    descriptions, channels = zip(*(band for array in arrays for band in _iter_bands(name, array)), strict=True)
    first_band = channels[0]
    raster = ArrayRaster(Path(first_band.encoding.get("source", name)).name, channels, _build_grid(name, first_band))
    raster.descriptions = descriptions
    raster.nodata = first_band.attrs.get("_FillValue", first_band.attrs.get("nodata"))
    raster.units = tuple(channel.attrs.get("units") for channel in channels)
    raster.scales = tuple(float(channel.attrs.get("scale_factor", 1)) for channel in channels)
    raster.offsets = tuple(float(channel.attrs.get("add_offset", 0)) for channel in channels)
    raster.tags = {str(key): str(value) for key, value in first_band.attrs.items()}
    raster.tags |= {
        str(key): str(value.values)
        for key, value in first_band.coords.items()
        if POLARISATION_TAG_PATTERN.search(str(key))
    }
    for key in set(TIME_NAMES) & set(first_band.coords):
        raster.tags["ACQUISITION_START"] = str(first_band.coords[key].values).replace("T00:00:00", "T")
    return raster


def _from_xarray(name: str, xarray_input: Any) -> list[RasterReader]:
    """Return one raster per time step of `xarray_input`. The variables of a Dataset become bands."""
    if time := next((dimension for dimension in xarray_input.dims if dimension in TIME_NAMES), None):
        time_slices = (xarray_input.isel({time: index}) for index in range(xarray_input.sizes[time]))
        return [raster for time_slice in time_slices for raster in _from_xarray(name, time_slice)]
    if not hasattr(xarray_input, "data_vars"):
        return [_create_single_date_raster(name, [xarray_input])]
    xarray_input = xarray_input.set_coords(
        [key for key, variable in xarray_input.data_vars.items() if variable.ndim == 0]
    )
    if not (arrays := [variable for variable in xarray_input.data_vars.values() if variable.ndim >= 2]):
        raise InputError("xarray_layout", name, dimensions=", ".join(map(str, xarray_input.dims)))
    return [
        _create_single_date_raster(name, [array.assign_attrs(xarray_input.attrs | array.attrs) for array in arrays])
    ]


def partition_inputs(scene_input: SceneInput, name: str) -> tuple[list[PathLike], list[RasterReader]]:
    """Split `scene_input` into paths and in-memory rasters. Rasters without a name are called `name`."""
    items = scene_input if isinstance(scene_input, Sequence) and not isinstance(scene_input, str) else [scene_input]
    paths: list[PathLike] = []
    rasters: list[RasterReader] = []
    for item in items:
        if isinstance(item, str | os.PathLike):
            paths.append(item)
        elif isinstance(item, DatasetReaderBase):
            rasters.append(DatasetRaster(item))
        elif isinstance(item, np.ndarray):
            rasters.append(_from_numpy(name, item))
        elif hasattr(item, "coords"):  # xarray is optional, so it is not imported to be recognised
            rasters += _from_xarray(name, item)
        else:
            raise InputError("not_a_scene", type(item).__name__)
    return paths, rasters
