"""Writers of the document formats. Typst and its fonts are imported only for a PDF or a PNG."""

from pathlib import Path

from floodcore.analysis.exposure.impact import Impact
from floodcore.exports.tables import compute_optional_impact
from floodcore.layers.config import Layers
from floodcore.presentation.provenance import Provenance, build_provenance
from floodcore.rendering.features import MapFeatures, build_map_features
from floodcore.reports import html
from floodcore.reports.options import ReportOptions
from floodcore.results.result import Result


def _build_document_inputs(result: Result, layers: Layers) -> tuple[Impact | None, MapFeatures, Provenance]:
    provenance = build_provenance(result, layers)
    impact = compute_optional_impact(result, layers)
    return impact, build_map_features(result, layers, impact), provenance


def write_html(result: Result, path: Path, content: str, layers: Layers, report_options: ReportOptions) -> None:
    """Write the standalone HTML map of `result` to `path`."""
    html.write_webpage(result, path, *_build_document_inputs(result, layers))


def write_pdf(result: Result, path: Path, content: str, layers: Layers, report_options: ReportOptions) -> None:
    """Write the PDF briefing of `result` to `path`."""
    from floodcore.reports import pdf

    pdf.write_briefing(result, path, *_build_document_inputs(result, layers), report_options)


def write_png(result: Result, path: Path, content: str, layers: Layers, report_options: ReportOptions) -> None:
    """Write a PNG map of the `content` layer of `result` to `path`."""
    from floodcore.reports import png

    png.write_png(result, path, content, *_build_document_inputs(result, layers), report_options)
