"""Streaming insertion of features into a GeoPackage layer through SQLite.

GDAL creates the empty layer. Its writer parses each geometry, which doubles the memory for a polygon with many holes,
and does not stop when the disk is full.
"""

import errno
import sqlite3
import struct
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floodcore.types import Array

GEOMETRY_COLUMN = "geom"
# "GP", the version, flags for little-endian numbers and an envelope, the coordinate system, and that envelope.
GEOMETRY_HEADER = struct.Struct("<2sBBi4d")


class FeatureBatch(NamedTuple):
    """A batch of features in the CRS of the layer."""

    wkb: Array
    bounds: Array  # (feature, 4): west, south, east, north
    fields: dict[str, Array]  # NaN or None where a value is unknown


def _insert_features(database: sqlite3.Connection, layer: str, batches: Iterable[FeatureBatch]) -> None:
    ((crs_id,),) = database.execute("SELECT srs_id FROM gpkg_contents WHERE table_name = ?", (layer,))
    index_table = f"rtree_{layer}_{GEOMETRY_COLUMN}"
    feature_count = 0
    for wkb, bounds, fields in batches:
        ids = range(feature_count + 1, feature_count + len(wkb) + 1)
        envelopes = np.nan_to_num(bounds[:, [0, 2, 1, 3]]).tolist()
        columns = ", ".join(f'"{name}"' for name in ("fid", GEOMETRY_COLUMN, *fields))
        sizes = (GEOMETRY_HEADER.size + len(shape) for shape in wkb)
        rows = zip(ids, sizes, *(values.tolist() for values in fields.values()), strict=True)
        # Geometries are written into preallocated blobs, because SQLite would copy a bound value twice.
        database.executemany(f"INSERT INTO {layer} ({columns}) VALUES (?, zeroblob(?){', ?' * len(fields)})", rows)
        for feature_id, envelope, shape in zip(ids, envelopes, wkb, strict=True):
            with database.blobopen(layer, GEOMETRY_COLUMN, feature_id) as blob:
                blob.write(GEOMETRY_HEADER.pack(b"GP", 0, 3, crs_id, *envelope))
                blob.write(shape)
        index_rows = ((feature_id, *envelope) for feature_id, envelope in zip(ids, envelopes, strict=True))
        database.executemany(f"INSERT INTO {index_table} VALUES (?, ?, ?, ?, ?)", index_rows)
        feature_count += len(wkb)
    extent = f"(min_x, min_y, max_x, max_y) = (SELECT min(minx), min(miny), max(maxx), max(maxy) FROM {index_table})"
    database.execute(f"UPDATE gpkg_contents SET {extent} WHERE table_name = ?", (layer,))
    database.execute("UPDATE gpkg_ogr_contents SET feature_count = ? WHERE table_name = ?", (feature_count, layer))


def write_features(path: Path, layer: str, batches: Iterable[FeatureBatch]) -> None:
    """Insert `batches` into the empty `layer`. Layer and field names are not escaped, so must not be user input."""
    try:
        with closing(sqlite3.connect(path)) as database, database:
            # The spatial index triggers call functions that only GDAL defines, so they are dropped and recreated.
            trigger_query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
            triggers = database.execute(trigger_query, (layer,)).fetchall()
            database.execute("BEGIN")
            for name, _ in triggers:
                database.execute(f'DROP TRIGGER "{name}"')
            _insert_features(database, layer, batches)
            for _, statement in triggers:
                database.execute(statement)
    except sqlite3.Error as error:
        raise OSError(errno.EIO, None) from error
