"""GeoParquet, through pyarrow. pyogrio's build of GDAL has no Parquet driver."""

import json
from typing import Any

import numpy as np
import pyproj
import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io import limits, streams
from floodcore.io.files import InputFile
from floodcore.io.vector import points
from floodcore.io.vector.features import (
    Envelope,
    FeatureTable,
    compute_intersection_mask,
    compute_search_envelopes,
    to_text,
)
from floodcore.types import Array

BOUNDS = ("xmin", "ymin", "xmax", "ymax")
BATCH_SIZE = 65_536


def _find_geometry(source: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the geometry column's name and its GeoParquet metadata, or None for a plain table."""
    if text := (source.metadata.metadata or {}).get(b"geo"):
        metadata = json.loads(text)
        return metadata["primary_column"], metadata["columns"][metadata["primary_column"]]
    for column in source.schema:
        if column.logical_type.type in ("GEOMETRY", "GEOGRAPHY"):  # Parquet's own types, which GeoParquet 2 uses
            crs = json.loads(column.logical_type.to_json()).get("crs") or LONLAT_CRS
            if isinstance(crs, str) and crs.startswith("projjson:"):
                crs = source.metadata.metadata[crs.removeprefix("projjson:").encode()].decode()
            return column.path, {"crs": crs.replace("srid:", "EPSG:") if isinstance(crs, str) else crs}
        if column.path == "geometry" and column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE":
            return column.path, {}
    return None


def _parse_crs(metadata: dict[str, Any]) -> str | None:
    """Return the CRS in the column `metadata`. A missing `crs` means OGC:CRS84, and null means unknown."""
    if (definition := metadata.get("crs", LONLAT_CRS)) is None:
        return None
    crs = pyproj.CRS(definition)
    return LONLAT_CRS if crs.equals(LONLAT_CRS, ignore_axis_order=True) else crs.to_wkt()


def _decode_geometries(column: Any, encoding: str) -> Array:
    if encoding.upper() == "WKB":
        return np.asarray(shapely.from_wkb(column.to_numpy(zero_copy_only=False)))
    shapes = np.full(len(column), None)
    column = getattr(column, "storage", column)
    values = column.drop_null()
    if len(values):
        offsets: list[Array] = []
        while hasattr(values, "offsets"):  # GeoArrow nests one list for each level of the geometry
            offsets.insert(0, values.offsets.to_numpy() - values.offsets[0].as_py())
            values = values.flatten()
        points = np.stack([values.field(axis).to_numpy(zero_copy_only=False) for axis in "xy"], 1)
        decoded = shapely.from_ragged_array(shapely.GeometryType[encoding.upper()], points, offsets or None)
        shapes[column.is_valid().to_numpy(zero_copy_only=False)] = decoded
    return shapes


def _may_intersect(row_group: Any, covering: list[list[str]], envelopes: list[Envelope]) -> bool:
    """Return False if the statistics of the `covering` columns put every row outside `envelopes`."""
    chunks = {chunk.path_in_schema: chunk for chunk in map(row_group.column, range(row_group.num_columns))}
    statistics = [chunks[".".join(path)].statistics for path in covering]
    if not statistics or not all(item and item.has_min_max and not item.null_count for item in statistics):
        return True
    west, south, east, north = statistics
    return bool(compute_intersection_mask(envelopes, np.array([[west.min, south.min, east.max, north.max]]))[0])


def _compute_keep_mask(bounds: Array, envelopes: list[Envelope]) -> Array:
    return np.asarray(compute_intersection_mask(envelopes, bounds) | np.isnan(bounds).any(1))


def _read_geometries(
    file: InputFile, source: Any, name: str, metadata: dict[str, Any], search_grid: Grid | None
) -> FeatureTable:
    crs, encoding = _parse_crs(metadata), metadata.get("encoding", "WKB")
    envelopes = compute_search_envelopes(search_grid, crs) if search_grid and crs else None
    paths = metadata.get("covering", {}).get("bbox") or {key: ["bbox", key] for key in BOUNDS}
    covering = [paths[key] for key in BOUNDS]
    if not {".".join(path) for path in covering} <= {column.path for column in source.schema}:
        covering = []
    row_groups = [
        index
        for index in range(source.num_row_groups)
        if envelopes is None or _may_intersect(source.metadata.row_group(index), covering, envelopes)
    ]
    attributes = [key for key in source.schema_arrow.names if key != name and not (covering and key == covering[0][0])]
    shapes: list[Any] = []
    columns: dict[str, list[Any]] = {key: [] for key in attributes}

    def append_rows(batch: Any, geometries: Array) -> None:
        shapes.extend(geometries)
        for key, values in columns.items():
            values += batch[key].to_pylist(maps_as_pydicts="lossy")

    byte_count = 0
    for batch in source.iter_batches(BATCH_SIZE, row_groups) if row_groups else ():
        if envelopes is not None and covering:  # avoids decoding distant geometries
            fields = [batch[column].flatten()[batch[column].type.get_field_index(key)] for column, key in covering]
            bounds = np.stack([field.to_numpy(zero_copy_only=False) for field in fields], 1)
            batch = batch.filter(_compute_keep_mask(bounds, envelopes))
        geometries = _decode_geometries(batch[name], encoding)
        if envelopes is not None:
            is_near = _compute_keep_mask(shapely.bounds(geometries), envelopes)
            batch, geometries = batch.filter(is_near), geometries[is_near]
        byte_count += batch.nbytes
        streams.check_size(file, byte_count, limits.MAX_VECTOR_BYTES)
        append_rows(batch, geometries)
    if not shapes and source.metadata.num_rows:  # one feature shows the layer's geometry type
        batch = next(source.iter_batches(1))
        append_rows(batch, _decode_geometries(batch[name], encoding))
    dropped = {"off_map": source.metadata.num_rows - len(shapes)}
    return FeatureTable(file.stem, np.array(shapes, object), crs, columns, dropped=dropped)


def read_layers(file: InputFile, search_grid: Grid | None) -> list[FeatureTable]:
    import pyarrow.parquet  # slow to import

    # A path would be parsed as a URI, and seeking in a compressed zip member is slow.
    content = pyarrow.BufferReader(streams.read_content(file, limits.MAX_VECTOR_BYTES)) if file.member else None
    with content or pyarrow.OSFile(str(file.path)) as stream:
        source = pyarrow.parquet.ParquetFile(stream)
        if geometry := _find_geometry(source):
            return [_read_geometries(file, source, *geometry, search_grid)]
        header = source.schema_arrow.names
        if not points.is_header(header):
            raise InputError("no_position_columns", file.name)
        rows = (list(map(to_text, row.values())) for batch in source.iter_batches() for row in batch.to_pylist())
        return [points.parse_rows(file, header, rows, search_grid)]
