"""Recognise, from its content, a file that floodcore exported. Any other file is replaced only with `overwrite`."""

import mmap
import re
import zipfile
from pathlib import Path, PurePosixPath

from PIL import Image

from floodcore.errors import InputError
from floodcore.io import files
from floodcore.io.raster import RasterReader

NOTES = "floodcore.txt"  # the provenance file of an exported zip
STYLES = "layer_styles"  # the style table of an exported GeoPackage
PROJECT_COMMENT = b"floodcore"  # the zip comment of an event file, and of a .qgz until QGIS saves the project
PROVENANCE_KEYS = {"simulated", "threshold", "corrections", "credits"}
CHANGE_PALETTE = {0: (240, 236, 225, 255), 1: (230, 60, 40, 255), 2: (0, 170, 255, 255)}  # untagged up to 0.3.0
TIMELINE_MEMBER = re.compile(r"(timeline|durations|districts)\.csv|(greatest_extent|passes_\w+|days_at_\w+)\.tif")
AGREEMENT_FILENAME = "agreement.png"
AGREEMENT_SIZE_PX = 2000
HEADER_BYTES = 2**16
# Each pattern matches the writer's exact serialisation, so a file that another program has saved again does not match.
HEADER_PATTERNS = {
    ".csv": rb'\xef\xbb\xbf("measure","value"\r\n"title",|("\w+",)+"simulated","threshold","corrections","credits"\r'
    rb'|"name","status","flood_area_km2","message"\r|\r\n\Z)',  # the last two are batch summaries
    ".md": rb"(?s)# Leaderboard\r?\n.*`floodcore leaderboard --out docs/leaderboard\.md`",
    ".geojson": rb'\{"type": "FeatureCollection", "simulated": (true|false), "threshold": ',
    ".kml": rb'<\?xml[^\n]*\n<kml [^>]*><Document><name>[\w ]+</name><Style id="flood"><PolyStyle><color>b0ffaa00<',
    ".html": rb'(?s)<!doctype html>.*?</title><meta name="simulated" content="(yes|no)"><meta name="threshold" ',
}
PDF_KEYWORDS = re.compile(rb"<pdf:Keywords>Simulated: (yes|no); Threshold: ")


def _is_exported_geotiff(path: Path) -> bool:
    raster = RasterReader(files.InputFile(path))
    raster.close()
    has_provenance = {name.lower() for name in raster.tags} >= PROVENANCE_KEYS
    has_change_palette = CHANGE_PALETTE.items() <= (raster.palette or {}).items()
    return has_provenance or has_change_palette or raster.tags.get("FLOODCORE") in ("flood", "change")


def _is_exported_png(path: Path) -> bool:
    with Image.open(path, formats=["PNG"]) as image:
        if path.name == AGREEMENT_FILENAME and not image.info:  # written without metadata, which image editors add
            return image.mode == "RGB" and abs(max(image.size) - AGREEMENT_SIZE_PX) <= 1
        return image.info.keys() >= PROVENANCE_KEYS


def _is_exported_pdf(path: Path) -> bool:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # An editor saves annotations as an incremental update, which appends a second end-of-file marker.
        return bool(PDF_KEYWORDS.search(content)) and content.find(b"%%EOF") == content.rfind(b"%%EOF")


def _is_exported_zip(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
    if "card.json" in names:  # an exported model
        return all(PurePosixPath(name).suffix in (".json", ".npz", ".png") for name in names)
    return NOTES in names and all(
        TIMELINE_MEMBER.fullmatch(name) or str(PurePosixPath(name).with_suffix(".qml")) in names
        for name in names - {NOTES}
    )


def _has_export_comment(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.comment == PROJECT_COMMENT


def _is_exported_geopackage(path: Path) -> bool:
    """Raise InputError if a layer lacks the provenance metadata that every exported layer has."""
    import pyogrio

    source = files.quote_ogr_path(path)
    with path.open("rb") as stream:
        if stream.read(16) != b"SQLite format 3\0":
            return False
    try:
        layer_names = [name for name, _ in pyogrio.list_layers(source) if name != STYLES]
        metadata = {name: pyogrio.read_info(source, name)["layer_metadata"] or {} for name in layer_names}
    except pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError:
        return False
    for name, items in metadata.items():
        if not items.keys() >= {"simulated", "threshold"}:
            raise InputError("geopackage_has_layers", path, layer=name)
    return bool(layer_names) and not _has_raster_tiles(path)


def _has_raster_tiles(geopackage_path: Path) -> bool:
    """Return whether `geopackage_path` has raster content, which `pyogrio.list_layers` omits."""
    import pyogrio.raw

    query = "SELECT table_name FROM gpkg_contents WHERE data_type NOT IN ('features', 'attributes')"
    return bool(len(pyogrio.raw.read(files.quote_ogr_path(geopackage_path), sql=query)[3][0]))


RECOGNISERS = {
    ".tif": _is_exported_geotiff,
    ".tiff": _is_exported_geotiff,
    ".png": _is_exported_png,
    ".pdf": _is_exported_pdf,
    ".zip": _is_exported_zip,
    ".qgz": _has_export_comment,
    ".floodcore": _has_export_comment,
}


def _is_exported(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".gpkg":
        return _is_exported_geopackage(path)
    try:
        if suffix in HEADER_PATTERNS:
            return bool(re.match(HEADER_PATTERNS[suffix], files.InputFile(path).read_bytes(HEADER_BYTES)))
        return suffix in RECOGNISERS and RECOGNISERS[suffix](path)
    except InputError, OSError, ValueError, zipfile.BadZipFile, Image.DecompressionBombError:
        return False


def check_replaceable(path: Path) -> None:
    """Raise InputError unless `path` is absent, empty, or an earlier export of floodcore."""
    if path.is_file() and path.stat().st_size and not _is_exported(path):
        raise InputError("zip_not_an_export" if path.suffix.lower() == ".zip" else "foreign_file", path)
