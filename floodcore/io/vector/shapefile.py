"""Shapefile support beyond GDAL's: missing-file errors, UTF-8 as the default encoding, and a fast spatial filter."""

import mmap
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from floodcore.errors import InputError
from floodcore.io.files import InputFile
from floodcore.io.vector.features import Envelope, FeatureTable, compute_intersection_mask
from floodcore.types import Array

SIGNATURE = b"\0\0\x27\x0a"
HEADER_BYTES = 100
POINT_TYPES = (1, 11, 21)  # their records hold x and y, where the others hold a bounding box
LANGUAGE_DRIVER_BYTE = 29  # of the .dbf, which is 0 if it names no code page
PASSTHROUGH_ENCODING = "ISO-8859-1"


def _find_sidecar(file: InputFile, suffix: str) -> InputFile | None:
    for cased_suffix in (suffix, suffix.upper()):
        if file.member:
            member = file.member[:-4] + cased_suffix
            if zipfile.Path(file.path, member).exists():
                return InputFile(file.path, member)
        elif file.path.with_suffix(cased_suffix).is_file():
            return InputFile(file.path.with_suffix(cased_suffix))
    return None


def check_shapefile(file: InputFile) -> None:
    if file.read_bytes(4) != SIGNATURE:
        raise ValueError(f"{file.name} has no shapefile signature")
    if not (_find_sidecar(file, ".shx") and _find_sidecar(file, ".dbf")):
        missing = [suffix for suffix in (".shx", ".dbf", ".prj") if not _find_sidecar(file, suffix)]
        raise InputError("shapefile_incomplete", file.name, missing=", ".join(missing))


def has_declared_encoding(file: InputFile) -> bool:
    dbf_file = _find_sidecar(file, ".dbf")
    return bool(_find_sidecar(file, ".cpg") or (dbf_file and dbf_file.read_bytes(32)[LANGUAGE_DRIVER_BYTE]))


def decode_as_utf8(layer: FeatureTable) -> FeatureTable:
    """Decode the text of `layer`, which was read as `PASSTHROUGH_ENCODING`, as UTF-8. Invalid bytes become U+FFFD."""

    def decode_value(value: Any) -> Any:
        return value.encode(PASSTHROUGH_ENCODING).decode("utf-8", "replace") if isinstance(value, str) else value

    return replace(
        layer, columns={decode_value(name): list(map(decode_value, values)) for name, values in layer.columns.items()}
    )


def _map_file_content(file: InputFile) -> Any:
    if file.member:
        return file.read_bytes()
    with file.path.open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def query_feature_ids(file: InputFile, envelopes: list[Envelope]) -> Array:
    """Return the IDs of records whose bounds intersect `envelopes`, of null records, and of the first shape."""
    index_file = _find_sidecar(file, ".shx")
    assert index_file is not None
    offsets, lengths = 2 * np.frombuffer(index_file.read_bytes(), ">i4", offset=HEADER_BYTES).reshape(-1, 2).T.astype(
        int
    )
    content = np.frombuffer(_map_file_content(file), "uint8")
    has_shape = lengths > 4  # a record with no shape holds only its type
    bounds_bytes = 16 if content[32] in POINT_TYPES else 32
    coordinates = sliding_window_view(content, bounds_bytes)[offsets[has_shape] + 12].view("<f8")
    bounds = np.hstack([coordinates, coordinates]) if bounds_bytes == 16 else coordinates
    shape_ids = np.flatnonzero(has_shape)
    return np.unique(
        np.concatenate(
            [shape_ids[compute_intersection_mask(envelopes, bounds)], shape_ids[:1], np.flatnonzero(~has_shape)]
        )
    )
