"""The PNG export: one map with its header, legend, scale bar and credits."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.layer_warnings import collect_layer_warnings
from floodcore.messages.i18n import mark_translatable, tr
from floodcore.presentation import summary
from floodcore.presentation.provenance import Provenance
from floodcore.rendering.features import MapFeatures
from floodcore.reports.header import PageHeader, build_page_header, describe_accuracy
from floodcore.reports.map_figure import MapFigure, MapRenderer
from floodcore.reports.options import ReportOptions
from floodcore.reports.typst import open_compiler
from floodcore.results.result import Result

MAP_TITLES = {
    "flood": mark_translatable("Flood map"),
    "probability": mark_translatable("Chance of flood"),
    "errors": mark_translatable("Errors against the reference"),
}
MAP_SIZE_MM = 220  # the map's longer dimension, which sets the relative size of the text
MAP_SIZE_RANGE_PX = (1540, 2000)  # the minimum and maximum of that dimension. Typst needs about 40 bytes per pixel


@dataclass(frozen=True)
class PngContent:
    header: PageHeader
    map: MapFigure
    metrics: list[summary.HeadlineMetric]
    warnings: list[str]
    limitations_notice: str


def write_png(
    result: Result,
    path: Path,
    primary_layer: str,
    impact: Impact | None,
    features: MapFeatures,
    result_provenance: Provenance,
    report_options: ReportOptions,
) -> None:
    """Write a map of `primary_layer` to `path`, whose directory also receives temporary files."""
    pixels_per_mm = float(np.clip(max(result.grid.window.shape), *MAP_SIZE_RANGE_PX)) / MAP_SIZE_MM
    with open_compiler(path) as compiler:
        renderer = MapRenderer(compiler, result, features, primary_layer, pixels_per_mm)
        warnings = [
            warning.format_text("app")
            for warning in (*summary.collect_result_warnings(result), *collect_layer_warnings(impact))
        ]
        content = PngContent(
            build_page_header(renderer, tr(MAP_TITLES[primary_layer]), result_provenance, report_options),
            renderer.render_full_extent(MAP_SIZE_MM, MAP_SIZE_MM),
            [summary.build_flood_metric(result), *summary.build_nonzero_coverage_metrics(result, impact)],
            [describe_accuracy(result), *warnings] if primary_layer == "errors" else warnings,
            tr(summary.RADAR_LIMITATIONS_NOTICE),
        )
        png_bytes = compiler.compile_png("png_map", content, pixels_per_mm)
    png_info = PngImagePlugin.PngInfo()
    for name, value in result_provenance.to_dict().items():
        png_info.add_text(name, value)
    Image.open(io.BytesIO(png_bytes)).convert("RGB").save(path, pnginfo=png_info, compress_level=1)
