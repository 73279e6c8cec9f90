"""The table of vector formats: each extension's reader and size limit, or the name of a format that is refused."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.io import files, limits, streams
from floodcore.io.files import InputFile
from floodcore.io.vector import geojson, kml, ogr, osm, parquet, points
from floodcore.io.vector.features import FeatureTable


class VectorFormat(NamedTuple):
    """The file suffixes, reader function and size limit of a vector format."""

    suffixes: tuple[str, ...]
    read: Callable[..., Iterable[FeatureTable]]  # takes the file and the grid to filter by
    max_bytes: int
    takes_dimensions: bool = False  # as a third argument, because each layer costs a pass over the file


FORMATS = (
    VectorFormat(files.GEOJSON_SUFFIXES, geojson.read_layers, limits.MAX_STREAMED_VECTOR_BYTES),
    VectorFormat(files.PARQUET_SUFFIXES, parquet.read_layers, limits.MAX_STREAMED_VECTOR_BYTES),
    VectorFormat(files.TEXT_TABLE_SUFFIXES, points.read_csv, limits.MAX_STREAMED_VECTOR_BYTES),
    VectorFormat(files.WORKBOOK_SUFFIXES, points.read_workbook, limits.MAX_WORKBOOK_BYTES),
    VectorFormat((".gpkg", ".shp", ".fgb", ".gdb"), ogr.read_ogr_layers, limits.MAX_VECTOR_BYTES),
    VectorFormat((".kml",), kml.read_layers, limits.MAX_TEXT_VECTOR_BYTES),
    VectorFormat((".pbf",), osm.read_pbf, limits.MAX_VECTOR_BYTES, takes_dimensions=True),
    VectorFormat((".osm",), osm.read_xml, limits.MAX_TEXT_VECTOR_BYTES, takes_dimensions=True),
)

# By the code of the message that says how to convert them.
UNSUPPORTED_FORMATS = {
    "unsupported_vector_format": {
        ".arrow": "Arrow",
        ".dgn": "MicroStation DGN",
        ".dwg": "AutoCAD DWG",
        ".dxf": "AutoCAD DXF",
        ".e00": "ArcInfo E00",
        ".feather": "Feather",
        ".gml": "GML",
        ".gpx": "GPX",
        ".mbtiles": "MBTiles",
        ".mdb": "Personal Geodatabase",
        ".mif": "MapInfo MIF",
        ".mvt": "Mapbox Vector Tile",
        ".pmtiles": "PMTiles",
        ".sqlite": "SpatiaLite",
        ".tab": "MapInfo TAB",
        ".topojson": "TopoJSON",
    },
    "unsupported_workbook_format": {".numbers": "Numbers", ".xls": "Excel 97-2003", ".xlsb": "Excel Binary"},
    "unsupported_archive_format": {
        ".7z": "7-Zip",
        ".bz2": "bzip2",
        ".gz": "gzip",
        ".kmz": "KMZ",  # a zip or a KMZ is listed as a file only inside another zip
        ".rar": "RAR",
        ".tar": "tar",
        ".tgz": "tar",
        ".xz": "xz",
        ".zip": "zip",
        ".zst": "Zstandard",
    },
}


def check_supported(file: InputFile) -> None:
    """Raise an InputError that names the format of `file`, if it is a known one that has no reader."""
    for code, names in UNSUPPORTED_FORMATS.items():
        if file.suffix in names:
            raise InputError(code, file.name, format=names[file.suffix])


def read_layers(file: InputFile, search_grid: Grid | None, dimensions: Collection[int]) -> list[FeatureTable]:
    check_supported(file)
    suffix = ".geojsonl" if points.is_geojson_sequence(file) else file.suffix
    (file_format,) = (entry for entry in FORMATS if suffix in entry.suffixes)
    streams.check_size(file, file.size, file_format.max_bytes)
    return list(file_format.read(file, search_grid, *[dimensions] * file_format.takes_dimensions))
