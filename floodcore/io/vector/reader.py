"""Discovery, reading, validation and merging of vector layers, and GeoJSON output."""

import re
import sqlite3
import xml.etree.ElementTree as ElementTree
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import Grid, parse_crs, transform_coordinates
from floodcore.io import files
from floodcore.io.files import InputFile
from floodcore.io.vector import points, registry
from floodcore.io.vector.features import PIXEL_CRS, FeatureTable
from floodcore.messages.catalog import Message
from floodcore.types import Paths
from floodcore.utils import filesystem

AUXILIARY_SUFFIXES = ("", ".txt", ".md", ".pdf", ".htm", ".html", ".xml", ".qml", ".lyr", ".sld", ".png", ".jpg")


def read_file(
    file: InputFile, search_grid: Grid | None = None, dimensions: Collection[int] = (0, 1, 2)
) -> list[FeatureTable]:
    """Return the layers of `file`. Features far from `search_grid` and layers of other `dimensions` may be omitted."""
    try:
        layers = registry.read_layers(file, search_grid if search_grid and search_grid.crs else None, dimensions)
        return [_validate_layer(_drop_unlocated_features(layer, file)) for layer in layers]
    except (
        ValueError, KeyError, TypeError, AttributeError, IndexError, RuntimeError, RecursionError, OSError,
        ElementTree.ParseError, sqlite3.Error, shapely.errors.ShapelyError, pyproj.exceptions.CRSError,
    ) as error:  # fmt: skip
        raise InputError("vector_damaged", file.name) from error


def _drop_unlocated_features(layer: FeatureTable, file: InputFile) -> FeatureTable:
    """Return `layer` without the features that have no coordinates, with a warning if there were any."""
    has_position = np.isfinite(shapely.bounds(layer.shapes)).all(1)
    if has_position.all():
        return layer
    count = int(np.sum(~has_position))
    warnings = (*layer.warnings, Message("rows_without_position", subject=file.name, count=count))
    return replace(layer.select_rows(has_position), warnings=warnings, dropped=layer.dropped | {"no_position": count})


def _validate_layer(layer: FeatureTable) -> FeatureTable:
    if layer.crs not in (None, PIXEL_CRS) and parse_crs(str(layer.crs)).is_geographic and len(layer.shapes):
        _, south, _, north = shapely.total_bounds(layer.shapes)
        if south < -90 or north > 90:
            raise InputError("not_lonlat", layer.name)
    return replace(layer, shapes=shapely.force_2d(layer.shapes)) if shapely.has_z(layer.shapes).any() else layer


def is_vector(file: InputFile) -> bool:
    if file.suffix in (".json", ".jsonl", ".ndjson") and not file.is_explicit:  # packages hold other JSON too
        return re.search(rb'"Feature(Collection)?"|"coordinates"\s*:\s*\[\s*\[', file.read_bytes(2000)) is not None
    if file.suffix in files.TEXT_TABLE_SUFFIXES:
        return points.has_geometries(file)
    return file.suffix in files.VECTOR_SUFFIXES


class FilePartition(NamedTuple):
    readable: list[InputFile]
    unreadable: list[InputFile]  # excludes auxiliary files, and sidecars or copies of a readable file


def partition_files(paths: Paths, is_readable: Callable[[InputFile], bool] = is_vector) -> FilePartition:
    """Partition the files in `paths` by `is_readable`. Raise InputError for an explicitly named unreadable file."""
    input_files = files.collect_files(paths)
    readable = list(filter(is_readable, input_files))
    stems = {file.stem for file in readable}
    datasets = {(file.directory, file.stem) for file in readable if file.suffix not in points.TABLE_SUFFIXES}
    readable = [  # a download may repeat a dataset as a table
        file
        for file in readable
        if file.is_explicit or file.suffix not in points.TABLE_SUFFIXES or (file.directory, file.stem) not in datasets
    ]
    unreadable = [file for file in input_files if file.stem not in stems and file.suffix not in AUXILIARY_SUFFIXES]
    has_rasters = any(
        file.suffix in files.RASTER_SUFFIXES and file.suffix not in AUXILIARY_SUFFIXES for file in input_files
    )
    for file in unreadable:
        if file.is_explicit or not (readable or has_rasters):
            registry.check_supported(file)
        if readable and file.is_explicit:
            raise InputError("not_this_kind_of_layer", file.name)
    return FilePartition(readable, unreadable)


def read_layers(paths: Paths, dimension: int | None = None, search_grid: Grid | None = None) -> list[FeatureTable]:
    """Return the non-empty layers in `paths`, filtered by `dimension`: 0 points, 1 lines, 2 polygons, None all."""
    name = files.describe_paths(paths)
    dimensions = (0, 1, 2) if dimension is None else (dimension,)
    layers = [layer for file in partition_files(paths).readable for layer in read_file(file, search_grid, dimensions)]
    if dimension is not None:
        layers = [layer.select_rows(shapely.get_dimensions(layer.shapes) == dimension) for layer in layers]
    if not (layers := [layer for layer in layers if len(layer.shapes)]):
        raise InputError({None: "no_features", 0: "no_points", 1: "no_lines", 2: "no_polygons"}[dimension], name)
    return layers


def merge_layers(name: str, layers: list[FeatureTable]) -> FeatureTable:
    crs, keys = layers[0].crs, dict.fromkeys(key for layer in layers for key in layer.columns)
    shapes = [
        shapely.transform(
            layer.shapes, lambda x, y, source=layer.crs: transform_coordinates(x, y, source, crs), interleaved=False
        )
        for layer in layers
    ]
    columns = {
        key: [value for layer in layers for value in layer.columns.get(key, [None] * len(layer.shapes))] for key in keys
    }
    hashtags = {hashtag: key for layer in layers for hashtag, key in layer.hashtags.items()}
    return FeatureTable(name, np.concatenate(shapes), crs, columns, hashtags=hashtags)


def read_layer(paths: Paths, dimension: int | None = None, search_grid: Grid | None = None) -> FeatureTable:
    return merge_layers(files.describe_paths(paths), read_layers(paths, dimension, search_grid))


def build_feature_collection(features: list[dict[str, Any]], is_georeferenced: bool) -> dict[str, Any]:
    crs = {} if is_georeferenced else {"crs": {"type": "name", "properties": {"name": PIXEL_CRS}}}
    return {"type": "FeatureCollection", **crs, "features": features}


def write_geojson(path: Path, features: list[dict[str, Any]], is_georeferenced: bool) -> None:
    filesystem.write_json(path, build_feature_collection(features, is_georeferenced))
