"""GeoJSON reader. It replaces GDAL's, which follows links and infers the format from the content."""

import codecs
import itertools
import json
import re
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io import limits, streams
from floodcore.io.files import InputFile
from floodcore.io.vector.features import (
    PIXEL_CRS,
    Envelope,
    FeatureTable,
    compute_intersection_mask,
    compute_search_envelopes,
)
from floodcore.types import Array

FEATURE_BATCH_SIZE = 20_000  # features whose coordinates are in memory at once
RECORD_PADDING = codecs.BOM_UTF8 + b"\x1e \t\r\n"  # RFC 8142 starts each record with 0x1E
SEQUENCE_START = re.compile(rb"(\xef\xbb\xbf)?\s*(\x1e|\{[^\n]*\}\s*\n\{)")
# Other formats that are saved as .json, by a member that GeoJSON does not have.
OTHER_FORMATS = {
    "TopoJSON": re.compile(rb'"type"\s*:\s*"Topology"'),
    "Esri JSON": re.compile(rb'"esriGeometry|"spatialReference"'),
    "Overpass JSON": re.compile(rb'"osm3s"'),
}


class _RawFeatureCollection(msgspec.Struct):
    features: list[msgspec.Raw]
    crs: Any = None
    type: str = "FeatureCollection"


class _RawGeometry(msgspec.Struct, gc=False):
    coordinates: msgspec.Raw = msgspec.Raw()


class _RawFeature(msgspec.Struct, gc=False):
    geometry: _RawGeometry | None = None


def _parse_crs_member(name: str, member: Any) -> str:
    crs_name = str(member.get("properties", {}).get("name", "")) if member else "CRS84"
    if epsg_match := re.search(r"EPSG\D+(?:[\d.]*:)?(\d+)$", crs_name):
        return f"EPSG:{epsg_match[1]}"
    if crs_name.endswith("CRS84"):
        return LONLAT_CRS
    if crs_name == PIXEL_CRS:
        return PIXEL_CRS
    raise InputError("crs_not_epsg", name)


def _scan_feature_bounds(features: list[msgspec.Raw]) -> Array:
    """Return the west, south, east and north of each of `features`, or NaN if it has no coordinates."""
    parsed = msgspec.json.decode(b"[" + b",".join(features) + b"]", type=list[_RawFeature])
    texts = [(feature.geometry and feature.geometry.coordinates) or b"[null,null]" for feature in parsed]
    text = b",".join(texts)
    characters = np.frombuffer(text, "uint8")
    numbers = np.array(msgspec.json.decode(b"[" + text.translate(None, b"[]") + b"]"), float)
    # A number's index is the count of commas before it. A number that follows an opening bracket is an x.
    commas = np.flatnonzero(characters == ord(","))
    is_x = np.zeros(len(numbers), bool)
    is_x[np.searchsorted(commas, np.flatnonzero(characters == ord("[")))] = True
    x_indices = np.flatnonzero(is_x)
    points = np.stack([numbers[x_indices], numbers[x_indices + 1]], 1)
    lengths = np.fromiter(map(len, texts), int) + 1
    start_indices = np.searchsorted(x_indices, np.searchsorted(commas, np.cumsum(lengths) - lengths))
    return np.hstack([np.minimum.reduceat(points, start_indices), np.maximum.reduceat(points, start_indices)])


def _select_intersecting(features: list[msgspec.Raw], envelopes: list[Envelope]) -> list[msgspec.Raw]:
    """Drop the `features` outside `envelopes`. Keep those whose bounds `_scan_feature_bounds` cannot determine."""
    try:
        bounds = _scan_feature_bounds(features)
    except msgspec.DecodeError, ValueError, IndexError:
        return features
    return [
        features[index]
        for index in np.flatnonzero(compute_intersection_mask(envelopes, bounds) | np.isnan(bounds[:, 0]))
    ]


def _filter_collection(name: str, content: bytes, search_grid: Grid) -> tuple[bytes, int]:
    """Return the result of `filter_features_near`, and the number of features that it dropped."""
    try:
        collection = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=_RawFeatureCollection)
    except msgspec.DecodeError:
        return content, 0
    crs = _parse_crs_member(name, collection.crs)
    if crs == PIXEL_CRS:
        return content, 0
    envelopes = compute_search_envelopes(search_grid, crs)
    kept = collection.features[:1]
    for start in range(1, len(collection.features), FEATURE_BATCH_SIZE):
        kept += _select_intersecting(collection.features[start : start + FEATURE_BATCH_SIZE], envelopes)
    return msgspec.json.encode(_RawFeatureCollection(kept, collection.crs)), len(collection.features) - len(kept)


def filter_features_near(name: str, content: bytes, search_grid: Grid) -> bytes:
    """Return `content` without the features far from `search_grid`. This is much faster than parsing them.

    The first feature is always kept, to show the layer's geometry type.
    """
    return _filter_collection(name, content, search_grid)[0]


def _filter_sequence(file: InputFile, search_grid: Grid | None) -> tuple[bytes, int]:
    """Like `_filter_collection`, for a file with one feature on each line."""
    with file.open() as stream:
        lines = (line.strip(RECORD_PADDING) for line in streams.iterate_lines(file, stream))
        records = map(msgspec.Raw, filter(None, lines))
        kept = list(itertools.islice(records, 1))
        byte_count = off_map_count = 0
        while batch := list(itertools.islice(records, FEATURE_BATCH_SIZE)):
            selected = (
                _select_intersecting(batch, compute_search_envelopes(search_grid, LONLAT_CRS)) if search_grid else batch
            )
            kept += selected
            off_map_count += len(batch) - len(selected)
            byte_count += sum(map(len, selected))
            streams.check_size(file, byte_count, limits.MAX_TEXT_VECTOR_BYTES)
    return msgspec.json.encode(_RawFeatureCollection(kept)), off_map_count


def _parse_geometry(geometry: Any) -> Any:
    return shapely.geometry.shape(geometry) if geometry else None


def parse_geojson(name: str, content: bytes) -> FeatureTable:
    document = json.loads(content)
    feature_objects = document["features"] if document["type"].lower() == "featurecollection" else [document]
    feature_objects = [item if item["type"].lower() == "feature" else {"geometry": item} for item in feature_objects]
    crs = _parse_crs_member(name, document.get("crs"))
    rows = [(_parse_geometry(feature.get("geometry")), feature.get("properties") or {}) for feature in feature_objects]
    return FeatureTable.from_rows(name, rows, crs)


def read_layers(file: InputFile, search_grid: Grid | None) -> list[FeatureTable]:
    """Read one document, or one feature on each line. Publishers use the same extensions for both."""
    head = file.read_bytes(2**20)
    if SEQUENCE_START.match(head):
        content, off_map_count = _filter_sequence(file, search_grid)
    else:
        content = streams.read_content(file, limits.MAX_VECTOR_BYTES if search_grid else limits.MAX_TEXT_VECTOR_BYTES)
        content, off_map_count = _filter_collection(file.stem, content, search_grid) if search_grid else (content, 0)
        streams.check_size(file, len(content), limits.MAX_TEXT_VECTOR_BYTES)
    try:
        layer = parse_geojson(file.stem, content)
    except KeyError, ValueError, AttributeError, shapely.errors.ShapelyError:
        for name, marker in OTHER_FORMATS.items():
            if marker.search(head):
                raise InputError("unsupported_vector_format", file.name, format=name) from None
        raise
    return [replace(layer, dropped={"off_map": off_map_count})]
