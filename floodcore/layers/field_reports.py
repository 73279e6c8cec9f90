"""Field reports: points with a status, a time and a note, from a table, a vector file or geotagged photos."""

import re
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io import files
from floodcore.io.files import InputFile
from floodcore.io.vector import points, reader
from floodcore.io.vector.features import FeatureTable, normalize_name
from floodcore.messages.catalog import Message
from floodcore.types import Array, Paths

ReportStatus = Literal["flooded", "dry", "road closed"]
# In English, Spanish, Portuguese, French and Arabic, after `normalize_name`.
STATUS_PATTERNS: dict[ReportStatus, str] = {
    "road closed": r"road (closed|closure|blocked)|(closed|blocked)( road)?|impassable|route (fermée|coupée)"
    r"|(carretera|camino|calle|v[ií]a|estrada|rua) (cerrad|cortad|fechad|interditad|bloquead)[ao]|طريق مغلق",
    "dry": r"dry|(not|no|un) ?flood(ed|ing)?|sec[ao]?|جاف",
    "flooded": r"flood(ed|ing)?|under ?water|inundated|(inund|alag)ad[ao]|inondée?|مغمور",
}
STATUS_COLUMNS = (
    "status",
    "#status",
    "condition",
    "observation",
    "estado",
    "situação",
    "statut",
    "état",
    "label",
    "state",
)
TIME_COLUMNS = ("time", "datetime", "date_time", "timestamp", "when", "observed_at", "hora", "heure")
DATE_COLUMNS = ("date", "#date", "fecha", "data")
NOTE_COLUMNS = ("note", "notes", "comment", "comments", "description", "#description", "remarks", "nota", "name")
PHOTO_SUFFIXES = (".jpg", ".jpeg")


class FieldReport(NamedTuple):
    status: ReportStatus
    time: str  # as the user wrote it
    note: str


class FieldReports(NamedTuple):
    reports: list[FieldReport]
    pixels: Array  # (report, x and y) on the grid
    warnings: list[Message]


def parse_status(text: str, allows_suffix: bool = False) -> ReportStatus | None:
    """Return the status that `text` is or, with `allows_suffix`, starts with."""
    suffix = r"(\W.*|\d.*)?" if allows_suffix else ""
    matches = (
        status
        for status, pattern in STATUS_PATTERNS.items()
        if re.fullmatch(f"({pattern}){suffix}", normalize_name(text))
    )
    return next(matches, None)


def _parse_gps_degrees(gps_tags: dict[int, Any], value_tag: int, hemisphere_tag: int) -> float:
    degrees = sum(float(part) / 60**index for index, part in enumerate(gps_tags.get(value_tag, [np.nan])))
    return -degrees if str(gps_tags.get(hemisphere_tag)).startswith(("S", "W")) else degrees


def _format_exif_time(text: str, utc_offset: str) -> str:
    try:
        return f"{datetime.strptime(text, '%Y:%m:%d %H:%M:%S')}{utc_offset}"
    except ValueError:
        return text


def _read_photo(file: InputFile) -> FeatureTable:
    """Return the report in the EXIF tags of `file`, or an empty table with a warning if it has no position."""
    from PIL import JpegImagePlugin
    from PIL.ExifTags import GPS, IFD, Base

    try:
        with file.open() as stream:
            exif = JpegImagePlugin.JpegImageFile(stream).getexif()  # decodes no pixel
            gps_tags, photo_tags = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif)
        longitude = _parse_gps_degrees(gps_tags, GPS.GPSLongitude, GPS.GPSLongitudeRef)
        latitude = _parse_gps_degrees(gps_tags, GPS.GPSLatitude, GPS.GPSLatitudeRef)
    except (OSError, SyntaxError, ValueError, TypeError) as error:
        raise InputError("not_an_image", file.name) from error
    if not (abs(longitude) <= 180 and abs(latitude) <= 90 and (longitude or latitude)):
        warning = Message("photo_without_position", name=file.name)
        return FeatureTable(file.name, np.zeros(0, object), warnings=(warning,))
    # Pillow decodes a text tag as Latin-1, and cameras write UTF-8.
    caption = (
        str(exif.get(Base.ImageDescription, "")).encode("latin-1", "replace").decode(errors="replace").strip("\0 ")
    )
    status = parse_status(caption, True) or parse_status(file.stem, True) or parse_status(file.directory.name)
    if not status:
        raise InputError("photo_without_status", file.name)
    time = _format_exif_time(
        str(photo_tags.get(Base.DateTimeOriginal, "")), str(photo_tags.get(Base.OffsetTimeOriginal, ""))
    )
    properties = {"status": status, "time": time, "note": f"{caption} ({file.name})" if caption else file.name}
    return FeatureTable.from_rows(file.name, [(shapely.Point(longitude, latitude), properties)], LONLAT_CRS)


def _is_point_file(file: InputFile) -> bool:
    is_table = file.suffix in points.TABLE_SUFFIXES and (file.is_explicit or points.has_positions(file))
    return is_table or reader.is_vector(file)


def _read_tables(paths: Paths, grid: Grid) -> list[FeatureTable]:
    tables = []
    for file in reader.partition_files(
        paths, lambda file: file.suffix in PHOTO_SUFFIXES or _is_point_file(file)
    ).readable:
        tables += [_read_photo(file)] if file.suffix in PHOTO_SUFFIXES else reader.read_file(file, grid)
    return tables


def _parse_reports(table: FeatureTable) -> list[FieldReport]:
    if table.get_column(*STATUS_COLUMNS) is None:
        raise InputError("no_report_status_column", table.name)
    columns = [table.get_text_column(*names) for names in (STATUS_COLUMNS, DATE_COLUMNS, TIME_COLUMNS, NOTE_COLUMNS)]
    reports = []
    for number, (status_text, date, time, note) in enumerate(zip(*columns, strict=True), 1):
        if not (status := parse_status(status_text)):
            raise InputError("unknown_report_status", table.name, number=number, status=status_text[:60])
        reports.append(FieldReport(status, time if date in time else f"{date} {time}".strip(), note))
    return reports


def read_field_reports(paths: Paths, grid: Grid) -> FieldReports:
    """Return the reports in `paths` that lie on `grid`. A line or a polygon counts as one point on it."""
    tables = _read_tables(paths, grid)
    warnings = [warning for table in tables for warning in table.warnings]
    if not (tables := [table for table in tables if len(table.shapes)]):
        raise InputError("no_located_reports", files.describe_paths(paths))
    reports = [report for table in tables for report in _parse_reports(table)]
    shapes = np.concatenate([table.to_pixels(grid) for table in tables])
    pixels = shapely.bounds(shapely.point_on_surface(shapes))[:, :2]  # NaN for an empty shape
    is_on_map = ((pixels >= 0) & (pixels < (grid.width, grid.height))).all(1)
    if count := int(np.sum(~is_on_map)) + sum(table.dropped.get("off_map", 0) for table in tables):
        warnings.append(Message("reports_off_map", count=count))
    return FieldReports([reports[index] for index in np.flatnonzero(is_on_map)], pixels[is_on_map], warnings)


def contains_reports(paths: Paths, grid: Grid) -> bool:
    """Return whether `paths` has a layer of points with a status column."""
    return any(
        len(table.shapes) and not shapely.get_dimensions(table.shapes).any() and table.get_column(*STATUS_COLUMNS)
        for file in files.collect_files(paths)
        if reader.is_vector(file) or (file.suffix in points.TABLE_SUFFIXES and points.has_positions(file))
        for table in reader.read_file(file, grid)
    )
