"""CSV files and workbooks whose rows hold a latitude and a longitude, or a geometry as text."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io import files, limits, streams
from floodcore.io.csv import Row, split_header, stream_rows
from floodcore.io.files import InputFile
from floodcore.io.vector import coordinates
from floodcore.io.vector.features import (
    FeatureTable,
    compute_intersection_mask,
    compute_search_envelopes,
    normalize_name,
    to_text,
)
from floodcore.messages.catalog import Message
from floodcore.types import Array

TABLE_SUFFIXES = files.TEXT_TABLE_SUFFIXES + files.WORKBOOK_SUFFIXES
# Patterns of headings, from the most certain to the least.
LATITUDE_PATTERNS = (r"lat(itude?)?", r".*\b(lat|latitude?|breitengrad)\b.*", r"((point|coord) )?y( ?coord\w*)?")
LONGITUDE_PATTERNS = (
    r"lo?ng?|longitude?",
    r".*\b(lon|lng|longitude?|längengrad)\b.*",
    r"((point|coord) )?x( ?coord\w*)?",
)
GEOMETRY_PATTERNS = (r"(\w+ )?wkt( geom(etry)?)?", r"(the )?geom(etry)?|geo")
GEOMETRY_TEXT = re.compile(r'(?i)(POINT|LINESTRING|POLYGON)[ ZM]*\([\s(]*-?\d|"coordinates"')
HASHTAG = re.compile(r"#[a-z]\w*(\s*\+\s*[a-z]\w*)*", re.IGNORECASE)
BATCH_SIZE = 20_000  # rows. The first batch is not filtered, so that a small table is validated on all its rows.
HEAD_BYTES = 8192


def _find_columns(header: Row, patterns: tuple[str, ...]) -> list[int]:
    headings = [normalize_name(cell[:100]) for cell in header]
    for pattern in patterns:
        if indices := [index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
            return indices
    return []


def _has_axes(header: Row) -> bool:
    latitudes, longitudes = _find_columns(header, LATITUDE_PATTERNS), _find_columns(header, LONGITUDE_PATTERNS)
    return bool(latitudes and longitudes and latitudes != longitudes)


def is_header(row: Row) -> bool:
    return _has_axes(row) or bool(_find_columns(row, GEOMETRY_PATTERNS))


def _is_hashtag_row(row: Row) -> bool:
    return any(row) and all(cell.startswith("#") for cell in row if cell)


def _normalize_hashtag(cell: str) -> str:
    """Return the canonical form of the HXL hashtag `cell`. HXL ignores case, whitespace and attribute order."""
    hashtag, *attributes = "".join(cell.lower().split()).split("+")
    return "+".join([hashtag, *sorted(attributes)])


def _read_head(file: InputFile) -> str:
    """Return the ASCII of the first lines. Downloads hold other tables too, in any encoding."""
    return file.read_bytes(HEAD_BYTES).decode("ascii", "ignore")


def _read_header(file: InputFile) -> Row:
    return stream_rows(io.StringIO(_read_head(file), newline=""), file.name, is_header)[0]


def is_geojson_sequence(file: InputFile) -> bool:
    """Return whether the table `file` is really line-delimited GeoJSON, as Microsoft's .csv.gz buildings are."""
    return (
        file.suffix in files.TEXT_TABLE_SUFFIXES
        and re.match(r'\s*\{\s*"(type|geometry)"', _read_head(file)) is not None
    )


def has_geometries(file: InputFile) -> bool:
    """Return whether `file` has geometry text. A heading is insufficient: a data dictionary may list one."""
    has_column = bool(_find_columns(_read_header(file), GEOMETRY_PATTERNS))
    return is_geojson_sequence(file) or (has_column and GEOMETRY_TEXT.search(_read_head(file)) is not None)


def _select_position_sheets(sheets: dict[str, list[Row]]) -> dict[str, list[Row]]:
    return {
        name: rows
        for name, rows in sheets.items()
        if (header := split_header(iter(rows), is_header)[0])
        and (_has_axes(header) or any(GEOMETRY_TEXT.search(cell) for row in rows for cell in row))
    }


def has_positions(file: InputFile) -> bool:
    if file.suffix in files.TEXT_TABLE_SUFFIXES:
        return _has_axes(_read_header(file)) or has_geometries(file)
    try:
        return bool(_select_position_sheets(_read_sheets(file)))
    except InputError, ValueError, RuntimeError:
        return False


def _is_total(row: Row) -> bool:
    return next(filter(None, row)).lower().rstrip(":") in ("total", "totals", "grand total")


def _parse_axis(name: str, header: Row, rows: list[Row], patterns: tuple[str, ...], hemispheres: str) -> Array:
    """Return one coordinate of each row, or NaN where it has none."""
    first, *others = _find_columns(header, patterns)
    for other in others:
        if any(row[first] != row[other] for row in rows):
            raise AmbiguousInputError("two_position_columns", name, first=header[first], second=header[other])
    values = np.full(len(rows), np.nan)
    for index, row in enumerate(rows):
        try:
            values[index] = coordinates.parse_degrees(row[first], hemispheres)
        except ValueError as error:
            if not _is_total(row):
                row_text = ", ".join(row)
                raise InputError("not_degrees", name, column=header[first], value=row[first], row=row_text) from error
    return values


def _parse_points(name: str, header: Row, rows: list[Row]) -> Array:
    y, x = (
        _parse_axis(name, header, rows, LATITUDE_PATTERNS, "NS"),
        _parse_axis(name, header, rows, LONGITUDE_PATTERNS, "EW"),
    )
    for index in np.flatnonzero((np.abs(y) > 90) & ~(np.abs(x) <= 90)):  # invalid even if the axes are swapped
        row, column = rows[index], _find_columns(header, LATITUDE_PATTERNS)[0]
        if not _is_total(row):
            raise InputError("not_degrees", name, column=header[column], value=row[column], row=", ".join(row))
        x[index] = np.nan
    is_total = np.array([_is_total(row) for row in rows], bool)
    tolerance = 0.01 if np.count_nonzero(~is_total) > 1 else 1e-9  # one row's sum is a position on the map
    x[is_total & (np.hypot(x - np.nansum(x[~is_total]), y - np.nansum(y[~is_total])) < tolerance)] = np.nan
    has_position = np.isfinite(x + y) & ((x != 0) | (y != 0))  # forms write 0, 0 for no position
    return np.where(has_position, shapely.points(x, y), np.array(None))


def _parse_shapes(name: str, header: Row, rows: list[Row], column: int | None) -> Array:
    """Return each row's geometry from `column` (WKT, EWKT or GeoJSON), or else its latitude and longitude."""
    if column is None:
        return _parse_points(name, header, rows)
    cells = np.array([row[column].removeprefix("SRID=4326;") for row in rows], object)
    is_json = np.array([cell.startswith("{") for cell in cells], bool)
    shapes = shapely.from_wkt(np.where(is_json, np.array(None), cells), on_invalid="ignore")
    shapes[is_json] = shapely.from_geojson(cells[is_json], on_invalid="ignore")
    unusable = np.flatnonzero(~(np.abs(shapely.bounds(shapes)) <= (360, 90, 360, 90)).all(1))
    if _has_axes(header):
        shapes[unusable] = _parse_points(name, header, [rows[index] for index in unusable])
        return np.asarray(shapes)
    for index in unusable:
        cell = cells[index]
        if not (cell.lower() in coordinates.MISSING or shapely.is_empty(shapes[index]) or _is_total(rows[index])):
            raise InputError("invalid_geometry_text", name, column=header[column], value=cell[:60])
    return np.asarray(shapes)


def _iterate_batches(name: str, header: Row, rows: Iterator[Row]) -> Iterator[list[Row]]:
    while batch := list(itertools.islice(rows, BATCH_SIZE)):
        for row in batch:
            if any(row[len(header) :]):  # its cells are shifted, as by unquoted decimal commas
                raise InputError("row_too_long", name, row=", ".join(row)[:500])
        yield [row for row in batch if any(row) and row != header and not _is_hashtag_row(row)]


def parse_rows(file: InputFile, header: Row, rows: Iterator[Row], search_grid: Grid | None) -> FeatureTable:
    """Build a layer from the `rows` below `header`. A row named Total is a feature if its position is not a sum."""
    first_rows = list(itertools.islice(rows, 1))
    tags = first_rows[0] if first_rows and _is_hashtag_row(first_rows[0]) else header
    hashtags = {_normalize_hashtag(tag): key for tag, key in zip(tags, header, strict=False) if HASHTAG.fullmatch(tag)}
    geometry_column = next(iter(_find_columns(header, GEOMETRY_PATTERNS)), None)
    kept_rows: list[Row] = []
    kept_shapes: list[Any] = []
    transposed: list[Row] = []
    off_map_count = byte_count = 0
    has_row_on_map = False
    for index, batch in enumerate(_iterate_batches(file.name, header, itertools.chain(first_rows, rows))):
        shapes = _parse_shapes(file.name, header, batch, geometry_column)
        x, y = shapely.get_x(shapes), shapely.get_y(shapes)
        is_transposed = np.abs(y) > 90
        shapes[is_transposed] = None
        bounds = shapely.bounds(shapes)
        is_kept = np.isnan(bounds[:, 0])
        is_near = (
            compute_intersection_mask(compute_search_envelopes(search_grid, LONLAT_CRS), bounds)
            if search_grid
            else ~is_kept
        )
        if search_grid:
            is_transposed |= coordinates.find_transposed(x, y, search_grid)
        has_row_on_map |= bool(is_near.any())
        transposed += [row for row in itertools.compress(batch, is_transposed) if not _is_total(row)]
        is_kept[is_kept] = [not _is_total(row) for row in itertools.compress(batch, is_kept)]
        is_far = np.isfinite(bounds[:, 0]) & ~is_near
        is_kept |= is_near | (is_far & (index == 0))
        off_map_count += int(np.count_nonzero(is_far & ~is_kept))
        selected = list(itertools.compress(batch, is_kept))
        kept_rows += selected
        kept_shapes.extend(shapes[is_kept])
        byte_count += sum(len(cell) + 1 for row in selected for cell in row)
        streams.check_size(file, byte_count, limits.MAX_TEXT_VECTOR_BYTES)
    warnings = []
    if transposed:
        example = ", ".join(filter(None, transposed[0]))[:200]
        if not has_row_on_map:
            raise InputError("positions_transposed", file.name, count=len(transposed), row=example)
        warnings.append(Message("positions_transposed", subject=file.name, count=len(transposed), row=example))
    columns = {key: [row[index] for row in kept_rows] for index, key in enumerate(header) if index != geometry_column}
    dropped = {"off_map": off_map_count}
    return FeatureTable(
        file.stem, np.array(kept_shapes, object), LONLAT_CRS, columns, tuple(warnings), dropped, hashtags
    )


@contextmanager
def _allow_long_cells(is_enabled: bool) -> Iterator[None]:
    """Lift the csv module's global field limit if `is_enabled`, for long WKT. The limit detects unclosed quotes."""
    previous = csv.field_size_limit()
    csv.field_size_limit(limits.MAX_TEXT_VECTOR_BYTES if is_enabled else previous)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def read_csv(file: InputFile, search_grid: Grid | None) -> list[FeatureTable]:
    with file.open() as stream, _allow_long_cells(has_geometries(file)):
        lines = streams.iterate_lines(file, io.TextIOWrapper(stream, "utf-8-sig", newline=""))
        try:
            header, rows = stream_rows(lines, file.name, is_header)
            if not header:
                raise InputError("no_position_columns", file.name)
            return [parse_rows(file, header, rows, search_grid)]
        except UnicodeError as error:
            raise InputError("table_not_utf8", file.name) from error


def _read_sheets(file: InputFile) -> dict[str, list[Row]]:
    """Return the cells of each sheet as text."""
    import pyogrio  # slow to import

    streams.check_size(file, file.size, limits.MAX_WORKBOOK_BYTES)
    with file.open() as stream:
        members = zipfile.ZipFile(stream).infolist() if zipfile.is_zipfile(stream) else []
    streams.check_size(file, sum(member.file_size for member in members), limits.MAX_VECTOR_BYTES)
    # The prefix selects the driver, so GDAL does not guess one from the content, and pyogrio does not parse the path.
    path = f"{'ODS' if file.suffix == '.ods' else 'XLSX'}:{files.escape_braces(file.gdal_path)}"
    sheets = {}
    for name, _ in pyogrio.list_layers(path):
        columns = pyogrio.raw.read(path, layer=name, HEADERS="DISABLE", FIELD_TYPES="STRING")[3]
        sheets[name] = [list(map(to_text, row)) for row in zip(*columns, strict=True)]
    return sheets


def read_workbook(file: InputFile, search_grid: Grid | None) -> list[FeatureTable]:
    """Return one layer for each sheet that has positions."""
    sheets = _read_sheets(file)
    selected = _select_position_sheets(sheets)
    layers = [
        replace(parse_rows(file, *split_header(iter(rows), is_header), search_grid), name=name)
        for name, rows in selected.items()
    ]
    unread_names = [  # sheets with several multi-cell rows are tables; the others are notes
        name
        for name, rows in sheets.items()
        if name not in selected and sum(sum(map(bool, row)) > 1 for row in rows) > 1
    ]
    if not layers:
        raise InputError("no_position_columns", file.name)
    if unread_names:
        warning = Message("sheets_not_read", subject=file.name, names=", ".join(unread_names))
        layers[0] = replace(layers[0], warnings=(*layers[0].warnings, warning))
    return layers if len(layers) > 1 else [replace(layers[0], name=file.stem)]
