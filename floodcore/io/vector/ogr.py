"""GeoPackage, shapefile, FlatGeobuf and File Geodatabase, which GDAL reads once their signatures are checked."""

import functools
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.io import limits, streams
from floodcore.io.files import GEODATABASE_CATALOG, InputFile, quote_ogr_path
from floodcore.io.sqlite import has_write_ahead_log, open_database
from floodcore.io.vector import shapefile
from floodcore.io.vector.features import Envelope, FeatureTable, compute_bbox, compute_search_envelopes
from floodcore.types import Array

SPATIAL_INDEX_PATTERN = re.compile(r'(?i)CREATE VIRTUAL TABLE ("[^"]+"|\w+) USING rtree\([\w, ]+\)')
# GDAL selects a driver by searching the header as a C string, so an early NUL byte rules out the text formats.
FLATGEOBUF_SIGNATURE = re.compile(rb"fgb\x03fgb.{0,4}\0", re.DOTALL)
MAX_UNFILTERED_COUNT = 20_000  # features; a bbox filter would hide those that have no geometry


def _check_schema(database: sqlite3.Connection, name: str) -> None:
    for (statement,) in database.execute("SELECT sql FROM sqlite_master WHERE rootpage = 0 AND type != 'trigger'"):
        if not SPATIAL_INDEX_PATTERN.fullmatch(statement):
            raise InputError("geopackage_views", name)


def _check_geopackage(file: InputFile) -> None:
    if file.read_bytes(16) != b"SQLite format 3\0":
        raise ValueError(f"{file.name} has no SQLite signature")
    with closing(sqlite3.connect(":memory:") if file.member else open_database(file.path, "immutable=1")) as database:
        if file.member:
            image = bytearray(file.read_bytes())
            image[18:20] = b"\1\1"  # SQLite cannot open a write-ahead database in memory
            database.deserialize(image)
        database.execute("SELECT 1 FROM gpkg_contents")
        _check_schema(database, file.name)
    # GDAL applies a write-ahead log, except in a zip or where SQLite cannot open it, as in a read-only directory.
    if not file.member and has_write_ahead_log(file.path):
        with suppress(sqlite3.OperationalError), closing(open_database(file.path)) as database:
            _check_schema(database, file.name)


def _get_path(file: InputFile) -> str:
    path = file.gdal_path
    return quote_ogr_path(path[: -len(GEODATABASE_CATALOG) - 1] if path.endswith(GEODATABASE_CATALOG) else path)


def _query_feature_ids(file: InputFile, layer: str, shape_column: str, envelopes: list[Envelope]) -> Array:
    """Return the IDs of features that may intersect `envelopes` or are empty, and of one non-empty feature."""
    import pyogrio

    if file.suffix == ".shp":
        return shapefile.query_feature_ids(file, envelopes)
    quoted_column = '"' + shape_column.replace('"', '""') + '"'
    empty_condition = f"{quoted_column} IS NULL OR ST_IsEmpty({quoted_column})"
    filters: list[dict[str, Any]] = [{"bbox": tuple(envelope)} for envelope in envelopes]
    filters += [{"where": empty_condition}, {"where": f"NOT ({empty_condition})", "max_features": 1}]
    feature_ids = set()
    for filter_options in filters:
        ids = pyogrio.raw.read(_get_path(file), layer=layer, columns=[], return_fids=True, **filter_options)[1]
        feature_ids.update(ids.tolist())
    return np.array(sorted(feature_ids), int)


def _read_layer(file: InputFile, layer: str, search_grid: Grid | None, encoding: str | None) -> FeatureTable:
    import pyogrio

    path = _get_path(file)
    info = pyogrio.read_info(path, layer, encoding=encoding)
    envelopes = compute_search_envelopes(search_grid, info["crs"]) if search_grid and info["crs"] else None
    selection: dict[str, Any] = {}
    if envelopes is not None and file.suffix in (".gpkg", ".shp"):
        selection = {"fids": _query_feature_ids(file, layer, info["geometry_name"], envelopes)}
    elif envelopes and info["features"] > MAX_UNFILTERED_COUNT:
        selection = {"bbox": compute_bbox(envelopes, info["total_bounds"])}
    read_features = functools.partial(pyogrio.raw.read, path, layer=layer, encoding=encoding, force_2d=True)
    meta, _, shapes, values = read_features(**selection)
    if "bbox" in selection and not len(shapes):  # one feature shows the layer's geometry type
        meta, _, shapes, values = read_features(max_features=1)
    columns = {name: column.tolist() for name, column in zip(meta["fields"], values, strict=True)}
    dropped = {"off_map": max(info["features"] - len(shapes), 0)}
    return FeatureTable(layer, shapely.from_wkb(shapes), meta["crs"], columns, dropped=dropped)


def _select_layer_names(file: InputFile, names: list[str]) -> list[str]:
    """Return `names`, or only "flood" for a floodcore export, whose other layers would be mistaken for flood."""
    is_export = (
        not file.is_explicit and file.find_sibling("mapped_area.qml")
        if file.suffix == ".shp"
        else "mapped_area" in names
    )
    return [name for name in names if name == "flood" or not is_export]


def read_ogr_layers(file: InputFile, search_grid: Grid | None) -> Iterator[FeatureTable]:
    import pyogrio  # slow to import, and most runs have no vectors

    if file.is_gzipped:  # SQLite needs random access
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "content.gpkg")
            path.write_bytes(streams.read_content(file, limits.MAX_VECTOR_BYTES))
            layers = list(read_ogr_layers(InputFile(path), search_grid))
        yield from (layers if len(layers) > 1 else [replace(layer, name=file.stem) for layer in layers])
        return
    if file.suffix == ".gpkg":
        _check_geopackage(file)
    elif file.suffix == ".shp":
        shapefile.check_shapefile(file)
    elif not (file.gdal_path.endswith(GEODATABASE_CATALOG) or FLATGEOBUF_SIGNATURE.match(file.read_bytes(12))):
        raise ValueError(f"{file.name} has no {file.suffix} signature")
    is_encoding_undeclared = file.suffix == ".shp" and not shapefile.has_declared_encoding(file)
    names = [name for name, geometry_type in pyogrio.list_layers(_get_path(file)) if geometry_type]
    for name in _select_layer_names(file, names):
        layer = _read_layer(file, name, search_grid, shapefile.PASSTHROUGH_ENCODING if is_encoding_undeclared else None)
        if is_encoding_undeclared:
            layer = shapefile.decode_as_utf8(layer)
        yield layer if len(names) > 1 else replace(layer, name=file.stem)
