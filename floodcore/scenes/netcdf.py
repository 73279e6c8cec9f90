"""NetCDF files, such as openEO's: a variable for each polarisation, and often many dates."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import rasterio

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import allow_missing_georeference
from floodcore.geo.window import PixelWindow
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader, create_gdal_env
from floodcore.scenes import masks
from floodcore.scenes.arrays import ArrayRaster
from floodcore.scenes.autodetect import filenames
from floodcore.scenes.autodetect.polarisations import POLARISATION_TAG_PATTERN
from floodcore.types import Array
from floodcore.utils.dates import Period

DEFAULT_COMPOSITE_DATES = 3


def _decode_time(value: str, units: str) -> datetime | None:
    """Return `value` as a time, or None if `units` are not CF time units, such as "days since 1990-01-01"."""
    import cftime

    step, _, epoch = units.partition(" since ")
    step, divisor = ("microseconds", 1000) if step.startswith("nanosecond") else (step, 1)  # cftime has no nanoseconds
    try:
        time: datetime = cftime.num2pydate(float(value) / divisor, f"{step} since {epoch}", "proleptic_gregorian")
    except ValueError, TypeError, IndexError:
        return None
    return time


def _check_self_contained(file: InputFile) -> None:
    """Raise InputError if `file`, being NetCDF-4 and thus HDF5, has links or datasets that refer to other files."""
    if file.read_bytes(3) == b"CDF":
        return
    import h5py

    def is_external_link(name: str, link: Any) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return True
        item = container[name]
        return True if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) else None

    try:
        with h5py.File(file.path, "r", locking=False) as container:
            if container.visititems_links(is_external_link):
                raise InputError("netcdf_points_elsewhere", file.name)
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError("not_an_image", file.name) from error


def _open_subdataset(file: InputFile, variable: str | None) -> Any:
    if variable and '"' in str(file.path):  # GDAL's subdataset syntax has no escape for a double quote
        with tempfile.TemporaryDirectory() as directory:
            link = Path(directory) / "dataset.nc"
            link.symlink_to(file.path)
            return _open_subdataset(InputFile(link), variable)
    return rasterio.DatasetReader(f'NETCDF:"{file.path}":{variable}' if variable else file.path, driver=["netCDF"])


class NetcdfVariable(RasterReader):
    """One NetCDF variable, which GDAL exposes with one band per date."""

    max_bands = 4096

    def __init__(self, file: InputFile, name: str) -> None:
        self.name = name
        super().__init__(file)

    def _open_dataset(self) -> Any:
        return _open_subdataset(self.file, self.name)

    def get_band_time(self, index: int) -> datetime | None:
        for key, value in self.band_tags[index - 1].items():
            dimension = key.removeprefix("NETCDF_DIM_")
            if (units := self.tags.get(f"{dimension}#units")) and (time := _decode_time(value, units)):
                return time
        return None


@dataclass(frozen=True)
class _LazyBand:
    """One band of a variable, which is read when it is sliced."""

    variable: NetcdfVariable
    index: int

    @property
    def dtype(self) -> Any:
        return self.variable.dtype

    def __getitem__(self, slices: tuple[slice, slice]) -> Array:
        rows, cols = slices
        window = PixelWindow(rows.start, cols.start, rows.stop, cols.stop)
        return self.variable.read([self.index], window, step=rows.step)[0]


def _open_variables(file: InputFile) -> list[NetcdfVariable]:
    try:
        with create_gdal_env(file), allow_missing_georeference(), _open_subdataset(file, None) as dataset:
            variable_names = [name.rpartition(":")[2] for name in dataset.subdatasets]
            variable_names = variable_names or [dataset.tags(1)["NETCDF_VARNAME"]]
    except (rasterio.errors.RasterioError, IndexError, KeyError) as error:
        raise InputError("not_an_image", file.name) from error
    mask_names = [name for name in variable_names if name.lower() == "mask" or masks.infer_rule_from_name(name)]
    other_names = [
        name for name in variable_names if name not in mask_names and not filenames.AUXILIARY_BAND_PATTERN.search(name)
    ]
    backscatter_names = [name for name in other_names if filenames.parse_polarisation(name)] or (
        other_names if len(other_names) <= 2 else []
    )
    if not backscatter_names:
        raise InputError("netcdf_no_radar", file.name, variables=", ".join(variable_names[:12]))
    return [NetcdfVariable(file, name) for name in backscatter_names + mask_names]


def _create_single_date_raster(file: InputFile, time: datetime | None, bands: list[_LazyBand]) -> RasterReader:
    first_variable = bands[0].variable
    raster = ArrayRaster(file.name, bands, first_variable.grid)
    raster.file = file
    raster.nodata = first_variable.nodata
    raster.descriptions = tuple(band.variable.name for band in bands)
    raster.units = tuple(band.variable.units[band.index - 1] for band in bands)
    raster.scales = tuple(band.variable.scales[band.index - 1] for band in bands)
    raster.offsets = tuple(band.variable.offsets[band.index - 1] for band in bands)
    raster.tags = {key: value for key, value in first_variable.tags.items() if POLARISATION_TAG_PATTERN.search(key)}
    if time:
        raster.tags["ACQUISITION_START"] = time.isoformat(timespec="seconds").removesuffix("T00:00:00")
    return raster


def _select_times(
    file: InputFile, times: list[datetime], date: str | None, end_date: str | None, is_after: bool
) -> list[datetime]:
    days = sorted({time.date() for time in times})
    selected_days = days
    if date and len(days) > 1:
        period = Period.parse(date)
        selected_days = [day for day in days if period.first <= day <= period.last]
    elif not is_after and len(days) > 1:
        selected_days = [day for day in days if not end_date or day < Period.parse(end_date).first][
            -DEFAULT_COMPOSITE_DATES:
        ]
    if not selected_days or is_after and len(selected_days) > 1:
        formatted_days = ", ".join(map(str, days if len(days) <= 40 else [*days[:20], "…", *days[-20:]]))
        raise AmbiguousInputError(
            "choose_after_date" if is_after else "choose_before_date", file.name, dates=formatted_days
        )
    return [time for time in times if time.date() in selected_days]


def open_netcdf(file: InputFile, date: str | None, end_date: str | None, is_after: bool) -> list[RasterReader]:
    """Return one raster per time in `date`. Without `date`, a before input gets the last dates before `end_date`."""
    if file.member or '"' in str(file.path):
        raise InputError("netcdf_in_zip" if file.member else "netcdf_path", file.name)
    _check_self_contained(file)
    bands_by_time: dict[datetime | None, list[_LazyBand]] = defaultdict(list)
    variables = _open_variables(file)
    for variable in variables:
        if variable.grid != variables[0].grid:
            raise InputError("netcdf_grids_differ", file.name)
        for index in range(1, variable.count + 1):
            bands_by_time[variable.get_band_time(index)].append(_LazyBand(variable, index))
    static_bands = bands_by_time.pop(None, [])
    if not bands_by_time:
        return [_create_single_date_raster(file, None, static_bands)]
    times = _select_times(file, sorted(filter(None, bands_by_time)), date, end_date, is_after)
    return [_create_single_date_raster(file, time, bands_by_time[time] + static_bands) for time in times]
