"""The PDF briefing: a self-contained first page, then any remaining insets and tables."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from floodcore.analysis.exposure.check_first import list_check_first_places
from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.temporal.change import compare_results, compute_common_frame
from floodcore.inference.titles import has_default_title, inherit_title
from floodcore.messages.i18n import tr, tr_count
from floodcore.presentation import formatting, summary
from floodcore.presentation.key_messages import ChangeSummary, build_key_messages, qualify_partial_pass
from floodcore.presentation.provenance import Provenance
from floodcore.rendering.features import MapFeatures
from floodcore.reports import sections, tables
from floodcore.reports.header import PageHeader, build_page_header
from floodcore.reports.insets import MapInset, select_insets
from floodcore.reports.layout import PageLayout, PageMeasurements, compute_layout
from floodcore.reports.map_figure import MapFigure, MapRenderer
from floodcore.reports.options import ReportOptions
from floodcore.reports.sections import ReportSection
from floodcore.reports.tables import ReportTable
from floodcore.reports.typst import open_compiler
from floodcore.results.result import Result

INSET_SIZE_MM = 87  # two insets fill the page width


class TextDensity(NamedTuple):
    """Font size and content limits for the first page. Content over the limits moves to later pages."""

    text_pt: float
    max_rows: int
    max_names: int
    max_warnings: int
    min_map_height_mm: float


TEXT_DENSITIES = (  # the first that leaves `min_map_height_mm` for the map is used
    TextDensity(8.5, 5, 5, 8, 105),
    TextDensity(8, 5, 4, 6, 90),
    TextDensity(7.5, 4, 3, 5, 80),
    TextDensity(7.2, 3, 2, 4, 65),
    TextDensity(7, 3, 2, 2, 55),
    TextDensity(7, 1, 1, 1, 35),
)


@dataclass(frozen=True)
class FirstPageContent:
    text_pt: float
    messages: ReportSection
    metrics: list[summary.HeadlineMetric]
    note: tuple[str, str] | None  # a heading and the text
    warnings: ReportSection | None
    tables: list[ReportTable]  # the worst hit, and where to check first
    sections: list[ReportSection]


@dataclass(frozen=True)
class BriefingContent:
    header: PageHeader
    first_page: FirstPageContent
    keywords: str = ""
    layout: PageLayout | None = None
    map: MapFigure | None = None
    insets: list[MapFigure] = field(default_factory=list)  # the first `layout.inset_count` are on the first page
    insets_heading: str = ""
    overflow_warnings: ReportSection | None = None
    totals: list[summary.HeadlineMetric] = field(default_factory=list)
    tables: list[ReportTable] = field(default_factory=list)


class _BriefingInputs(NamedTuple):
    result: Result
    impact: Impact
    change: ChangeSummary | None
    insets: list[MapInset]
    warnings: list[str]
    note: str


def _build_first_page(inputs: _BriefingInputs, density: TextDensity) -> FirstPageContent:
    result, impact, change, insets, warnings, note = inputs
    towns = list(dict.fromkeys(inset.town for inset in insets if inset.town))
    visible_warnings = warnings[: density.max_warnings]
    if overflow_count := len(warnings) - len(visible_warnings):
        visible_warnings.append(tr("More warnings are on the next page: {count:,}.", count=overflow_count))
    return FirstPageContent(
        text_pt=density.text_pt,
        messages=ReportSection(tr("Key messages"), build_key_messages(result, impact, change, towns)),
        metrics=qualify_partial_pass(summary.build_first_page_metrics(result, impact), change),
        note=(tr("Note from the issuer"), note.strip()) if note.strip() else None,
        warnings=ReportSection(tr("Read before acting"), visible_warnings) if visible_warnings else None,
        tables=[
            table
            for table in (
                tables.build_district_ranking_table(result, impact, insets, density.max_rows),
                tables.build_check_first_table(impact, density.max_rows),
            )
            if table and table.rows
        ],
        sections=[
            sections.build_cut_off_section(impact, density.max_names),
            sections.build_change_section(result, change),
            sections.build_uncertainty_section(result, impact),
            sections.build_limitations_section(),
        ],
    )


def _fit_first_page(
    renderer: MapRenderer, page_header: PageHeader, inputs: _BriefingInputs
) -> tuple[BriefingContent, PageLayout, TextDensity]:
    """Select the first of `TEXT_DENSITIES` that fits one page. If none fits, the content overflows to a second."""
    for density in TEXT_DENSITIES:
        briefing = BriefingContent(page_header, _build_first_page(inputs, density))
        measurements = PageMeasurements(**renderer.compiler.measure("measure_briefing", briefing))
        if page_layout := compute_layout(renderer, measurements, len(inputs.insets), density.min_map_height_mm):
            return briefing, page_layout, density
    size = renderer.compute_size(
        measurements.width - measurements.horizontal_margin, TEXT_DENSITIES[0].min_map_height_mm
    )
    return briefing, PageLayout(False, *size), density


def _format_inset_caption(inset: MapInset) -> str:
    if inset.population > 0.5:
        return tr_count(
            "About {count:,} person at risk", "About {count:,} people at risk", formatting.round_count(inset.population)
        )
    if not inset.flooded_km2:
        return tr("No flood seen")
    return tr("About {area} km² flooded", area=tables.format_approximate_km2(inset.flooded_km2))


def write_briefing(
    result: Result,
    path: Path,
    impact: Impact | None,
    features: MapFeatures,
    result_provenance: Provenance,
    report_options: ReportOptions,
) -> None:
    """Write the briefing of `result` to `path`, whose directory also receives temporary files."""
    impact = impact or Impact(check_first=list_check_first_places(result))
    change = (
        ChangeSummary(report_options.earlier_result, compare_results(report_options.earlier_result, result))
        if report_options.earlier_result
        else None
    )
    insets = select_insets(result, features, impact.affected_population)
    inputs = _BriefingInputs(
        result, impact, change, insets, sections.collect_warnings(result, impact, change), report_options.note
    )
    document_type = tr("Simulated flood briefing") if result.is_simulated else tr("Flood briefing")
    extent = None
    if change:
        extent = compute_common_frame(change.earlier_result, result) if change.is_partial else None
        if not report_options.title and has_default_title(result):
            report_options = replace(report_options, title=inherit_title(change.earlier_result, result))
    with open_compiler(path) as compiler:
        renderer = MapRenderer(compiler, result, features, extent=extent)
        briefing, page_layout, density = _fit_first_page(
            renderer, build_page_header(renderer, document_type, result_provenance, report_options), inputs
        )
        overflow_warnings = inputs.warnings[density.max_warnings :]
        briefing = replace(
            briefing,
            keywords=result_provenance.to_text().replace("\n", "; "),
            layout=page_layout,
            map=renderer.render_full_extent(page_layout.map_width, page_layout.map_height, insets),
            insets=[
                renderer.render_inset(
                    inset,
                    page_layout.inset_size if index < page_layout.inset_count else INSET_SIZE_MM,
                    _format_inset_caption(inset),
                )
                for index, inset in enumerate(insets)
            ],
            insets_heading=tr("Close-ups of the worst places"),
            overflow_warnings=ReportSection(tr("More warnings"), overflow_warnings) if overflow_warnings else None,
            totals=summary.build_total_metrics(impact),
            tables=tables.build_appendix_tables(result, impact),
        )
        path.write_bytes(compiler.compile_pdf("briefing", briefing))
