"""The GDAL drivers that may open each file suffix. None of them follows a file's content to a URL."""

from floodcore.errors import InputError
from floodcore.io import files

DEFAULT_DRIVERS = ["GTiff", "PNG", "JPEG", "BMP"]
DRIVERS_BY_SUFFIX = {
    ".img": ["ENVI", "HFA"],
    ".hgt": ["SRTMHGT"],
    ".hgt.gz": ["SRTMHGT"],
    ".asc": ["AAIGrid"],
    ".dem": ["USGSDEM", "EHdr"],
    **dict.fromkeys((".dt0", ".dt1", ".dt2"), ["DTED"]),
    **dict.fromkeys((".bil", ".bip", ".bsq", ".flt"), ["EHdr", "ENVI"]),
}
RAW_DRIVERS = {"ENVI", "EHdr"}  # they need a .hdr file, so GDAL must be allowed to look for sidecars
LAYER_SUFFIXES = tuple(dict.fromkeys((*files.RASTER_SUFFIXES, *DRIVERS_BY_SUFFIX)))
SIDECAR_SUFFIXES = (
    ".hdr", ".prj", ".stx", ".clr", ".xml", ".msk", ".ovr", ".rrd", ".ige",
    ".wld", ".tfw", ".tifw", ".blw", ".pgw", ".jgw",
)  # fmt: skip
UNSUPPORTED_FORMATS = {
    ".vrt": "GDAL VRT",
    ".jp2": "JPEG 2000",
    ".ecw": "ECW",
    ".sid": "MrSID",
    ".adf": "Esri Grid",
    ".grd": "Surfer/GMT Grid",
    ".sdat": "SAGA Grid",
    ".rst": "Idrisi",
    ".ers": "ER Mapper",
    ".xyz": "XYZ",
    ".bag": "BAG",
    ".mbtiles": "MBTiles",
    ".gpkg": "GeoPackage",
    **dict.fromkeys(files.NETCDF_SUFFIXES, "NetCDF"),
    **dict.fromkeys((".hdf", ".h5", ".he5"), "HDF"),
    **dict.fromkeys((".grib", ".grb", ".grib2", ".grb2"), "GRIB"),
}
ARCHIVE_SUFFIXES = (".gz", ".tgz", ".tar", ".bz2", ".xz", ".7z", ".rar")


def get_suffix(file: files.InputFile) -> str:
    """Return the suffix that selects the drivers of `file`."""
    return ".hgt.gz" if file.name.lower().endswith(".hgt.gz") else file.suffix


def get_drivers(file: files.InputFile) -> list[str]:
    return DRIVERS_BY_SUFFIX.get(get_suffix(file), DEFAULT_DRIVERS)


def check_format(file: files.InputFile) -> None:
    """Raise an error that names the format of `file`, if its suffix is that of an unsupported raster or archive."""
    suffix = get_suffix(file)
    if suffix in UNSUPPORTED_FORMATS:
        raise InputError("raster_format_unsupported", file.name, format=UNSUPPORTED_FORMATS[suffix])
    if suffix in ARCHIVE_SUFFIXES:
        raise InputError("raster_in_archive", file.name, suffix=suffix)
    is_raw = RAW_DRIVERS.issuperset(get_drivers(file))
    if is_raw and not any(file.find_sibling(stem + end) for stem in (file.stem, file.name) for end in (".hdr", ".HDR")):
        raise InputError("raster_header_missing", file.name, header=f"{file.stem}.hdr")


def is_raster_layer(file: files.InputFile) -> bool:
    return get_suffix(file) in LAYER_SUFFIXES
