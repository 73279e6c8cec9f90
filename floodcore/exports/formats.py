"""The table of export formats, from which `export`, the command line's help and the app's downloads are derived.

The command line imports this module at start-up, so it references writers by name and imports none of them.
"""

from collections.abc import Container
from pathlib import PurePath
from typing import Literal, NamedTuple

from floodcore.messages.i18n import mark_translatable


class ExportFormat(NamedTuple):
    """A file format that `export` writes.

    `writer` is a "module:function" reference. The function takes `(result, path, layers)` for a vector format,
    `(result, path, content, layers)` for a raster or a table, and also `report_options` for a document.
    """

    category: Literal["raster", "table", "vector", "document"]  # only documents are translated
    writer: str
    contents: tuple[str, ...] = ("flood",)  # the valid values of `what`; the first is the default
    reports_impact: bool = True  # whether the file contains values from `impact`


MAP_CONTENTS = ("flood", "probability", "errors")
TABLE_CONTENTS = ("summary", "districts", "land_cover", "facilities", "patches", "roads", "settlements", "places")
EXPORT_FORMATS = {
    ".tif": ExportFormat(
        "raster", "floodcore.exports.geotiff:write_geotiff", (*MAP_CONTENTS, "hidden", "depth"), reports_impact=False
    ),
    ".png": ExportFormat("document", "floodcore.exports.documents:write_png", MAP_CONTENTS),
    ".csv": ExportFormat("table", "floodcore.exports.tables:write_table", TABLE_CONTENTS),
    ".gpkg": ExportFormat("vector", "floodcore.exports.gis:write_geopackage"),
    ".qgz": ExportFormat("vector", "floodcore.exports.qgis_project:write_project"),
    ".zip": ExportFormat("vector", "floodcore.exports.gis:write_shapefiles"),
    ".geojson": ExportFormat("vector", "floodcore.exports.polygons:write_geojson", reports_impact=False),
    ".kml": ExportFormat("vector", "floodcore.exports.polygons:write_kml", reports_impact=False),
    ".html": ExportFormat("document", "floodcore.exports.documents:write_html"),
    ".pdf": ExportFormat("document", "floodcore.exports.documents:write_pdf"),
}
# The layer that each content requires.
REQUIRED_LAYERS = {"settlements": "roads", "depth": "dem"} | {
    name: name for name in ("districts", "land_cover", "facilities", "roads")
}


def normalize_suffix(suffix: str) -> str:
    """Return the file `suffix` as `EXPORT_FORMATS` spells it."""
    return suffix.lower().replace(".tiff", ".tif")


def describe_contents() -> str:
    """Return help text that lists the contents of each format that has more than one."""
    return ". ".join(
        f"{suffix}: {', '.join(export_format.contents)}"
        for suffix, export_format in EXPORT_FORMATS.items()
        if len(export_format.contents) > 1
    )


class DownloadOption(NamedTuple):
    """A file that the app's Downloads tab offers."""

    filename: str
    label: str
    content: str = "flood"

    def is_available(self, provided_layers: Container[str], has_reference: bool, is_georeferenced: bool) -> bool:
        """Return whether a result with these properties and layers can be exported to this file."""
        if self.content in REQUIRED_LAYERS:
            return REQUIRED_LAYERS[self.content] in provided_layers
        if self.content == "errors":
            return has_reference
        is_vector = EXPORT_FORMATS[PurePath(self.filename).suffix].category == "vector"
        return is_georeferenced or not (is_vector or self.content in ("hidden", "places"))


DOWNLOAD_GROUPS = {
    mark_translatable("To share"): (
        DownloadOption("map.html", mark_translatable("Map that opens offline (HTML)")),
        DownloadOption("flood.png", mark_translatable("Flood picture (PNG)")),
        DownloadOption("errors.png", mark_translatable("Error picture (PNG)"), "errors"),
    ),
    mark_translatable("Rasters"): (
        DownloadOption("flood.tif", mark_translatable("Flood map (GeoTIFF)")),
        DownloadOption("probability.tif", mark_translatable("Chance of flood (GeoTIFF)"), "probability"),
        DownloadOption("errors.tif", mark_translatable("Error map (GeoTIFF)"), "errors"),
        DownloadOption("hidden.tif", mark_translatable("Hidden ground (GeoTIFF)"), "hidden"),
        DownloadOption("depth.tif", mark_translatable("Depth (GeoTIFF)"), "depth"),
    ),
    mark_translatable("Polygons"): (
        DownloadOption("flood.qgz", mark_translatable("QGIS project")),
        DownloadOption("flood.gpkg", "GeoPackage"),
        DownloadOption("shapefiles.zip", "Shapefiles (zip)"),
        DownloadOption("flood.geojson", "GeoJSON"),
        DownloadOption("flood.kml", "KML"),
    ),
    mark_translatable("Tables"): (
        DownloadOption("summary.csv", mark_translatable("Summary (CSV)"), "summary"),
        DownloadOption("patches.csv", mark_translatable("Patches (CSV)"), "patches"),
        DownloadOption("places.csv", mark_translatable("Places (CSV)"), "places"),
        DownloadOption("districts.csv", mark_translatable("Districts (CSV)"), "districts"),
        DownloadOption("land_cover.csv", mark_translatable("Land cover (CSV)"), "land_cover"),
        DownloadOption("facilities.csv", mark_translatable("Facilities (CSV)"), "facilities"),
        DownloadOption("roads.csv", mark_translatable("Roads (CSV)"), "roads"),
        DownloadOption("settlements.csv", mark_translatable("Settlements (CSV)"), "settlements"),
    ),
}
DOWNLOAD_CONTENTS = {option.filename: option.content for options in DOWNLOAD_GROUPS.values() for option in options}
