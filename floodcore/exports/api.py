"""`export` and `report`: validate a request, and dispatch it to a writer in `formats.EXPORT_FORMATS`."""

import pkgutil
from dataclasses import replace
from pathlib import Path

from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.layer_warnings import WarningHandler, collect_layer_warnings, emit_warning
from floodcore.analysis.places import load_settlements
from floodcore.analysis.terrain import exclusion
from floodcore.errors import InputError
from floodcore.exports.formats import EXPORT_FORMATS, REQUIRED_LAYERS, normalize_suffix
from floodcore.exports.tables import compute_optional_impact
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import Layers
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import ENGLISH, LANGUAGES, use_locale
from floodcore.reports.options import ReportOptions, read_logo
from floodcore.results import writer
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.types import PathLike
from floodcore.utils import filesystem


def _collect_warnings(result: Result, suffix: str, content: str, layers: Layers) -> list[Message]:
    """Return the warnings about those of `layers` that the export of `content` in the format `suffix` reads."""
    if content in ("depth", "hidden"):
        return exclusion.get_terrain_model(result, layers).warnings
    if content == "places":
        return load_settlements(result, layers).warnings if layers.settlements else []
    return collect_layer_warnings(get_exported_impact(result, suffix, content, layers))


def get_exported_impact(result: Result, suffix: str, content: str | None, layers: Layers) -> Impact | None:
    """Return the cached impact that the export of `content` in the format `suffix` used, or None if it used none."""
    if not EXPORT_FORMATS[normalize_suffix(suffix)].reports_impact or content in ("patches", "places"):
        return None
    if content in ("roads", "settlements"):
        layers = replace(layers, districts=None, population=None, land_cover=None, buildings=None)
    return compute_optional_impact(result, layers)


def _write_export(
    result: Result,
    output_path: Path,
    content: str | None,
    layers: Layers,
    language: str,
    report_options: ReportOptions,
    overwrite: bool,
    on_warning: WarningHandler,
) -> Path:
    output_path = output_path.absolute()
    suffix = normalize_suffix(output_path.suffix)
    if language not in LANGUAGES:
        raise InputError("unknown_language", f"language {language}", languages=", ".join(LANGUAGES))
    if suffix not in EXPORT_FORMATS:
        raise InputError("unknown_ending", output_path.name, endings=", ".join(EXPORT_FORMATS))
    export_format = EXPORT_FORMATS[suffix]
    content = content or export_format.contents[0]
    if content not in export_format.contents:
        raise InputError("wrong_content", output_path.name, what=content, contents=", ".join(export_format.contents))
    if content == "errors" and not result.has_reference:
        raise InputError("errors_need_reference", result.record.title)
    if content in REQUIRED_LAYERS and REQUIRED_LAYERS[content] not in layers.get_provided_paths():
        raise InputError("table_needs_layer", content, option=REQUIRED_LAYERS[content].replace("_", "-"))
    if export_format.category == "vector" and not result.grid.crs:
        raise InputError("polygons_need_georeference", result.record.title)
    writer.check_export_path(output_path, [result], layers.get_provided_paths().values(), overwrite)
    result = apply_default_corrections(result, layers)
    if earlier := report_options.earlier_result:
        report_options = replace(report_options, earlier_result=apply_default_corrections(earlier, layers))
    output_language = language if export_format.category == "document" else ENGLISH
    with (
        use_locale(output_language),
        writer.translate_write_errors(output_path),
        limit_gdal_cache(),
        filesystem.atomic_file(output_path) as temporary_path,
    ):
        write_file = pkgutil.resolve_name(export_format.writer)
        if export_format.category == "vector":
            write_file(result, temporary_path, layers)
        elif export_format.category == "document":
            write_file(result, temporary_path, content, layers, report_options)
        else:
            write_file(result, temporary_path, content, layers)
        warnings = _collect_warnings(result, suffix, content, layers)
    for warning in warnings:
        on_warning(warning)
    return output_path


def export(
    result: ResultLike,
    out: PathLike,
    what: str | None = None,
    layers: Layers | None = None,
    title: str | None = None,
    *,
    language: str = ENGLISH,
    overwrite: bool = False,
    on_warning: WarningHandler = emit_warning,
) -> Path:
    """Write one file from `result` atomically, at the result's threshold.

    Args:
        result: A result, or its directory.
        out: The output path. Its suffix selects the format: .tif, .png, .gpkg, .qgz (QGIS project),
            .zip (shapefiles), .geojson, .kml, .csv, .html or .pdf.
        what: For .tif and .png, "flood", "probability" or "errors", and for .tif also "hidden" or "depth". For .csv,
            "summary", "districts", "land_cover", "facilities", "patches", "roads", "settlements" or "places".
        layers: The exposure layers for tables, briefings and GIS layers.
        title: For a briefing or a PNG, overrides the result's title.
        language: For .pdf, .png and .html: "en", "es", "fr", "pt" or "ar". Data files are always in English.
        overwrite: Replace `out` even if floodcore did not write it.
        on_warning: Called with each warning about the layers. By default, `warnings.warn`.

    Returns:
        The path of the file.

    Example:
        >>> floodcore.export("run", "flood.gpkg")
    """
    return _write_export(
        to_result(result), Path(out), what, layers or Layers(), language, ReportOptions(title), overwrite, on_warning
    )


def write_report(
    result: Result,
    output_path: Path,
    layers: Layers,
    language: str,
    report_options: ReportOptions,
    overwrite: bool,
    on_warning: WarningHandler,
) -> Path:
    """Write the PDF briefing of `result` to `output_path`."""
    if output_path.suffix.lower() != ".pdf":
        raise InputError("briefing_ending", output_path.name)
    return _write_export(result, output_path, None, layers, language, report_options, overwrite, on_warning)


def report(
    result: ResultLike,
    out: PathLike,
    layers: Layers | None = None,
    title: str | None = None,
    *,
    language: str = ENGLISH,
    agency: str = "",
    logo: PathLike | None = None,
    note: str = "",
    earlier: ResultLike | None = None,
    overwrite: bool = False,
    on_warning: WarningHandler = emit_warning,
) -> Path:
    """Write the PDF briefing: a self-contained first page, then any remaining insets and tables.

    Args:
        result: A result, or its directory.
        out: The PDF to write.
        layers: The exposure layers, such as districts, population and roads.
        title: Overrides the result's title.
        language: "en", "es", "fr", "pt" or "ar". The translations are machine-made and unreviewed.
        agency: The issuing agency, in at most 120 characters.
        logo: A PNG or JPEG file of at most 5 MB and 25 million pixels.
        note: Text for the first page, in at most 500 characters.
        earlier: The result of the previous pass, or its directory, to report the change since then.
        overwrite: Replace `out` even if floodcore did not write it.
        on_warning: Called with each warning about the layers. By default, `warnings.warn`.

    Returns:
        The path of the PDF.

    Example:
        >>> floodcore.report("run", "briefing.pdf", floodcore.Layers(districts="districts.geojson"), language="es")
    """
    report_options = ReportOptions(
        title, agency, read_logo(logo) if logo else None, note, to_result(earlier) if earlier else None
    )
    return write_report(
        to_result(result), Path(out), layers or Layers(), language, report_options, overwrite, on_warning
    )
