"""The header, legend and footer content that the PDF and the PNG share."""

from dataclasses import dataclass
from datetime import UTC, datetime

from floodcore.layers import coastlines
from floodcore.messages.i18n import format_day, mark_translatable, tr
from floodcore.presentation import summary
from floodcore.presentation.provenance import Provenance
from floodcore.rendering.legend import LegendEntry
from floodcore.reports.locator import render_locator_map
from floodcore.reports.map_figure import MapFigure, MapRenderer
from floodcore.reports.options import BriefingEdition, ReportOptions
from floodcore.results.result import Result
from floodcore.results.threshold_warnings import get_reference_warning

TRAINING_CREDIT = mark_translatable(
    "Trained on simulated scenes, OMBRIA (Drakonakis et al., 2022; Copernicus EMS) and Sen1Floods11 (Cloud to Street)."
)


@dataclass(frozen=True)
class PageHeader:
    document_type: str
    title: str
    dates: str
    issued: str
    replaces: str  # empty unless the document replaces a numbered briefing
    agency: str
    logo: str | None
    simulated: str  # empty for a real flood
    legend_heading: str
    legend_entries: list[LegendEntry]
    map_note: str
    locator: MapFigure | None
    method: str
    credits: str  # in English, in the providers' own wording
    translation: str


def describe_accuracy(result: Result) -> str:
    """Return the agreement of `result` with its reference and any reference warning, or "" without a reference."""
    if not result.metrics:
        return ""
    reference_warning = get_reference_warning(result.record)
    return summary.describe_agreement(result.metrics) + (
        f" {reference_warning.format_text('app')}" if reference_warning else ""
    )


def _build_map_note(renderer: MapRenderer) -> str:
    if not renderer.result.grid.crs:
        return tr("No georeference: scale, north and coordinates are unknown.")
    note = tr("Grey: the radar scene after the event.")
    if renderer.features.towns or renderer.features.facilities:
        note += " " + tr("Where there is no room for every place, the largest and the worst hit are drawn.")
    return note


def _format_time(moment: datetime) -> dict[str, str]:
    moment = moment.astimezone(UTC)
    return {"date": format_day(moment.date()), "time": moment.strftime("%H:%M")}


def _describe_replaced(edition: BriefingEdition) -> str:
    return tr("Replaces no. {number} of {date}, {time} UTC", number=edition.number, **_format_time(edition.issued))


def build_page_header(
    renderer: MapRenderer, document_type: str, result_provenance: Provenance, report_options: ReportOptions
) -> PageHeader:
    result = renderer.result
    edition = report_options.edition
    if edition:
        document_type = tr("{document} no. {number}", document=document_type, number=edition.number)
    locator_map = render_locator_map(renderer.compiler, result)
    model = result.record.model
    training_credit = (
        tr("This is a user's own model, trained only on that user's data.")
        if model.own_data_only
        else tr(TRAINING_CREDIT)
    )
    method_sentences = [summary.describe_method(result), training_credit if model.graded else ""]
    method_sentences.append(tr("Made with floodcore {version}.", version=result.record.floodcore))
    return PageHeader(
        document_type=document_type,
        title=report_options.title or result.record.title,
        dates=summary.format_pair_dates(result),
        issued=tr("Issued {date}, {time} UTC", **_format_time(edition.issued if edition else datetime.now(UTC))),
        replaces=_describe_replaced(edition.replaces) if edition and edition.replaces else "",
        agency=report_options.agency,
        logo=renderer.compiler.add_image(report_options.logo, "png") if report_options.logo else None,
        simulated=tr(summary.SIMULATED_NOTICE) if result.is_simulated else "",
        legend_heading=tr("Legend"),
        legend_entries=renderer.build_legend_entries(),
        map_note=_build_map_note(renderer),
        locator=locator_map,
        method=" ".join(filter(None, method_sentences)),
        credits=f"{result_provenance.credits} {coastlines.CREDIT}" if locator_map else result_provenance.credits,
        translation=summary.get_translation_notice(),
    )
