"""The overview briefing: key messages, totals and a map of every area on the first page, then their table."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from PIL import Image

from floodcore.analysis.overview import Bounds, Overview, OverviewRow
from floodcore.errors import InputError
from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.layers import coastlines, gazetteer
from floodcore.messages.i18n import ENGLISH, LANGUAGES, format_day, tr, use_locale
from floodcore.presentation import overview as overview_text
from floodcore.presentation import summary
from floodcore.rendering import basemap, raster
from floodcore.rendering import overview as overview_rendering
from floodcore.rendering.features import find_world_towns
from floodcore.rendering.overview import STATE_COLOURS, UNKNOWN_FILL_OPACITY, shift_bounds
from floodcore.reports.graticule import build_graticule
from floodcore.reports.header import PageHeader
from floodcore.reports.map_figure import PIXELS_PER_MM, MapFigure
from floodcore.reports.map_labels import LabelPlacer
from floodcore.reports.options import ReportOptions, read_logo
from floodcore.reports.sections import ReportSection
from floodcore.reports.typst import TypstCompiler, open_compiler
from floodcore.results import writer
from floodcore.types import Array, PathLike
from floodcore.utils import filesystem

MAP_WIDTH_MM, MAP_HEIGHT_MM = 182, 100
MAX_MAP_LABEL_CHARACTERS = 24
MAX_NAMED_MARKERS = 20  # with more areas, a marker is labelled only with its row number
OUTLINE_WIDTH_PX = 3


@dataclass(frozen=True)
class OverviewTableRow:
    number: int
    symbol: str | None  # SVG
    area_type: str
    cells: list[str]
    notes: list[str]


@dataclass(frozen=True)
class OverviewContent:
    header: PageHeader
    keywords: str
    messages: ReportSection
    metrics: list[summary.HeadlineMetric]
    warnings: ReportSection | None
    limitations: str
    map: MapFigure | None
    headings: list[str]
    rows: list[OverviewTableRow]
    map_warnings: ReportSection | None


def _fit_view(bounds: Bounds) -> Grid:
    """Return the Web Mercator grid of the whole map figure, centred on `bounds`."""
    width, height = round(MAP_WIDTH_MM * PIXELS_PER_MM), round(MAP_HEIGHT_MM * PIXELS_PER_MM)
    view = mercator.fit_view_to_bounds(bounds, width, height)
    offset = Affine.translation((view.width - width) / 2, (view.height - height) / 2)
    return Grid(view.crs, view.transform @ offset, width, height)


def _get_image_region(image: Array, view: Grid, bounds: Bounds) -> Array:
    """Return the part of `image` within `bounds`, which are inside `view`."""
    west, south, east, north = bounds
    cols, rows = mercator.project_to_pixels(view, np.array([west, east]), np.array([north, south]))
    (left, right), (top, bottom) = (np.round(values).astype(int).clip(0) for values in (cols, rows))
    return image[top:bottom, left:right]


def _draw_areas(image: Array, view: Grid, rows: Sequence[OverviewRow], view_west: float) -> None:
    """Draw the tint of every unknown area, then the thumbnails, then the outlines, each with the first row on top."""
    located_rows = [(row, shift_bounds(row.bounds, view_west)) for row in reversed(rows) if row.bounds]
    for row, bounds in located_rows:
        if row.state == "unknown":
            region = _get_image_region(image, view, bounds)
            region[:] = region + UNKNOWN_FILL_OPACITY * (np.array(STATE_COLOURS[row.state]) - region)
    for row, _ in located_rows:
        if (last_pass := row.last_pass) and last_pass.thumbnail and last_pass.bounds:
            region = _get_image_region(image, view, shift_bounds(last_pass.bounds, view_west))
            if region.size:
                thumbnail = Image.open(io.BytesIO(last_pass.thumbnail)).resize(region.shape[1::-1])
                region[:] = Image.alpha_composite(Image.fromarray(region), thumbnail)
    for row, bounds in located_rows:
        outline = mercator.project_to_pixels(view, *shapely.get_coordinates(shapely.box(*bounds)).T)
        mercator.draw_lines(image, [mercator.to_fixed_point(*outline)], STATE_COLOURS[row.state], OUTLINE_WIDTH_PX)


def _render_map(compiler: TypstCompiler, rows: list[OverviewRow]) -> MapFigure | None:
    if not (view_bounds := overview_rendering.compute_view_bounds(rows)):
        return None
    view = _fit_view(view_bounds)
    image = basemap.draw_basemap(view)
    _draw_areas(image, view, rows, view_bounds[0])
    points = []
    for number, row in enumerate(rows, 1):
        if row.bounds:
            west, south, east, north = shift_bounds(row.bounds, view_bounds[0])
            name = row.name if len(row.name) <= MAX_MAP_LABEL_CHARACTERS else f"{row.name[:MAX_MAP_LABEL_CHARACTERS]}…"
            label = f"{number} {name}" if len(rows) <= MAX_NAMED_MARKERS else str(number)
            points.append(
                (overview_rendering.build_state_symbol(row.state), label, (west + east) / 2, (south + north) / 2)
            )
    label_placer = LabelPlacer(compiler, view, MAP_WIDTH_MM)
    label_placer.add_fixed_markers(points)
    label_placer.add_background_towns(find_world_towns(mercator.compute_lonlat_bounds(view)))
    image_names = [compiler.add_image(raster.encode_png(image), "png")]
    graticule = build_graticule(view, MAP_WIDTH_MM)
    return MapFigure(MAP_WIDTH_MM, MAP_HEIGHT_MM, image_names, label_placer.markers, label_placer.labels, [], graticule)


def _build_table_row(number: int, row: OverviewRow) -> OverviewTableRow:
    text = overview_text.format_row(row)
    symbol = None if row.is_simulated else overview_rendering.build_state_symbol(row.state)
    return OverviewTableRow(number, symbol, overview_text.describe_area_type(row), list(text[:-1]), text.notes)


def _build_map_warnings(rows: Sequence[OverviewRow]) -> ReportSection | None:
    """Return each distinct warning about the last passes once, after the numbers of its rows."""
    numbers_by_text: dict[str, list[str]] = {}
    for number, row in enumerate(rows, 1):
        for warning in row.last_pass.warnings if row.last_pass else ():
            numbers_by_text.setdefault(warning.format_text("app"), []).append(str(number))
    paragraphs = [
        tr("{subject}: {text}", subject=f"{tr('Area')} {tr(', ').join(numbers)}", text=text)
        for text, numbers in numbers_by_text.items()
    ]
    return ReportSection(tr("More warnings"), paragraphs) if paragraphs else None


def _build_content(compiler: TypstCompiler, overview: Overview, options: ReportOptions) -> OverviewContent:
    map_figure = _render_map(compiler, overview.rows)
    pass_credits = [credit for row in overview.rows if row.last_pass for credit in row.last_pass.credits]
    map_credits = [coastlines.CREDIT, gazetteer.CREDIT] if map_figure else []
    credits = " ".join(dict.fromkeys([*pass_credits, *map_credits]))
    is_simulated = bool(overview.rows) and not overview.real_rows
    header = PageHeader(
        document_type=tr("Overview briefing"),
        title=options.title or tr("Watched areas and events"),
        dates=tr("Each figure is from the last pass of its area."),
        issued=tr("Issued {date}, {time} UTC", date=format_day(overview.time.date()), time=f"{overview.time:%H:%M}"),
        replaces="",
        agency=options.agency,
        logo=compiler.add_image(options.logo, "png") if options.logo else None,
        simulated=tr(summary.SIMULATED_NOTICE) if is_simulated else "",
        legend_heading=tr("Legend"),
        legend_entries=overview_rendering.build_overview_legend(),
        map_note=tr("The numbers are those of the table. Nothing is known outside the outlines."),
        locator=None,
        method=tr(overview_text.TOTALS_NOTICE),
        credits=credits,
        translation=summary.get_translation_notice(),
    )
    warnings = [warning.format_text("app") for warning in overview.warnings]
    return OverviewContent(
        header=header,
        keywords=f"Simulated: {'yes' if is_simulated else 'no'}; Threshold: as in each event",
        messages=ReportSection(tr("Key messages"), overview_text.build_overview_messages(overview)),
        metrics=overview_text.build_overview_metrics(overview),
        warnings=ReportSection(tr("Read before acting"), warnings) if warnings else None,
        limitations=tr(summary.RADAR_LIMITATIONS_NOTICE),
        map=map_figure,
        headings=overview_text.get_column_headings(),
        rows=[_build_table_row(number, row) for number, row in enumerate(overview.rows, 1)],
        map_warnings=_build_map_warnings(overview.rows),
    )


def report_overview(
    overview: Overview,
    out: PathLike,
    title: str | None = None,
    *,
    language: str = ENGLISH,
    agency: str = "",
    logo: PathLike | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the overview briefing: key messages, totals, one map and one table.

    Args:
        overview: The return value of `build_overview`.
        out: The PDF to write.
        title: Replaces the default title.
        language: As for `report`.
        agency: As for `report`.
        logo: As for `report`.
        overwrite: Replace `out` even if floodcore did not write it.

    Returns:
        The path of the PDF.

    Example:
        >>> floodcore.report_overview(floodcore.build_overview(), "overview.pdf", language="fr")
    """
    output_path = Path(out).absolute()
    if output_path.suffix.lower() != ".pdf":
        raise InputError("briefing_ending", output_path.name)
    if language not in LANGUAGES:
        raise InputError("unknown_language", f"language {language}", languages=", ".join(LANGUAGES))
    options = ReportOptions(title, agency, read_logo(logo) if logo else None)
    writer.check_export_path(output_path, [], overwrite=overwrite)
    with (
        use_locale(language),
        writer.translate_write_errors(output_path),
        filesystem.atomic_file(output_path) as temporary_path,
        open_compiler(temporary_path) as compiler,
    ):
        temporary_path.write_bytes(compiler.compile_pdf("overview", _build_content(compiler, overview, options)))
    return output_path
