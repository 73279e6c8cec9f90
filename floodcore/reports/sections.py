"""The text sections below the briefing's map, in the current locale."""

from collections.abc import Sequence
from typing import NamedTuple

from floodcore.analysis.exposure.facilities import rank_facility_type
from floodcore.analysis.exposure.impact import Impact
from floodcore.analysis.layer_warnings import collect_layer_warnings
from floodcore.analysis.temporal.change import is_same_pass
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import join_names, tr
from floodcore.presentation import formatting, summary
from floodcore.presentation.key_messages import ChangeSummary
from floodcore.reports.header import describe_accuracy
from floodcore.results.result import Result

LOW_RECALL = 0.9  # below it, the district with the most missed flood is named


class ReportSection(NamedTuple):
    heading: str
    paragraphs: list[str]


def _format_cut_off_names(cut_off: Sequence[str], max_names: int) -> str:
    names = list(filter(None, cut_off))[:max_names]
    if not names:
        return ""
    if len(names) < len(cut_off):
        names.append(tr("{count:,} more", count=len(cut_off) - len(names)))
    return tr("Cut off by road: {names}.", names=join_names(names))


def build_cut_off_section(impact: Impact, max_names: int) -> ReportSection:
    heading = tr("Who is cut off")
    if not impact.access:
        return ReportSection(heading, [tr("Not assessed, because there is no map of the roads.")])
    facilities = sorted(impact.facilities, key=lambda row: rank_facility_type(row["type"]))
    settlement_names = [row["name"] for row in impact.access.settlements if row["access"] == "cut off"]
    facility_names = [row["facility"] for row in facilities if row["access"] == "cut off"]
    groups = [
        names
        for names, rows in ((settlement_names, impact.access.settlements), (facility_names, impact.access.facilities))
        if rows
    ]
    paragraphs = [
        f"{counts} {_format_cut_off_names(names, max_names)}".strip()
        for counts, names in zip(summary.describe_access_counts(impact), groups, strict=True)
    ]
    return ReportSection(heading, paragraphs or [tr("There are no settlements or facilities on the map to check.")])


def build_change_section(result: Result, change: ChangeSummary | None) -> ReportSection:
    heading = tr("Change since the last pass")
    if not change:
        return ReportSection(heading, [tr("Not known: there is no earlier pass to compare with.")])
    if is_same_pass(change.earlier_result, result):
        return ReportSection(heading, [Message("same_pass").format_text("app")])
    sentences = [
        tr("Last pass: {date}.", date=formatting.format_period(change.earlier_result.record.inputs.post.date)),
        tr(
            "On ground observed both times: {new} newly flooded, {still} still flooded, {receded} receded.",
            new=change.format_area("newly_flooded"),
            still=change.format_area("still_flooded"),
            receded=change.format_area("receded"),
        ),
    ]
    if change.has_area("undecided"):
        sentences.append(tr("Undecided: {area}.", area=change.format_area("undecided")))
    return ReportSection(heading, [" ".join(sentences)])


def build_uncertainty_section(result: Result, impact: Impact) -> ReportSection:
    sentences = [tr("The map was made automatically from radar, and has not been checked on the ground.")]
    if impact.field_reports or result.record.added_flood:
        sentences = [tr("The map was made automatically from radar, and other evidence covers only part of it.")]
    area_range_km2 = result.figures.flood_area_range_km2
    if area_range_km2 and area_range_km2[1]:
        low, high = map(formatting.format_km2, area_range_km2)
        sentences.append(tr("Flood is very likely on {low}, and possible on up to {high}.", low=low, high=high))
    if "people" in impact.totals:
        sentences.append(
            tr("The population is an estimate too, so the true number of people can lie outside the range.")
        )
    sentences.append(describe_accuracy(result))
    if len(impact.district_accuracy) > 1 and (impact.district_accuracy[0]["recall"] or 0) < LOW_RECALL:
        row = impact.district_accuracy[0]
        sentences.append(
            tr("It misses most in {name}, where it finds {share:.0%}.", name=row["district"], share=row["recall"])
        )
    return ReportSection(tr("How sure it is"), [" ".join(sentences).strip()])


def build_limitations_section() -> ReportSection:
    return ReportSection(tr("What radar misses"), [tr(summary.RADAR_LIMITATIONS_NOTICE)])


def collect_warnings(result: Result, impact: Impact, change: ChangeSummary | None) -> list[str]:
    """Return the text of the result, change and layer warnings, in that order and without duplicates."""
    all_warnings = summary.collect_result_warnings(result)
    if change:
        comparison_warnings = summary.collect_change_warnings(change.earlier_result, result, change.areas)
        all_warnings += [
            warning for warning in comparison_warnings if warning.code not in ("of_later", "same_pass", "pass_partial")
        ]
    all_warnings += collect_layer_warnings(impact)
    return [warning.format_text("app") for warning in dict.fromkeys(all_warnings)]
