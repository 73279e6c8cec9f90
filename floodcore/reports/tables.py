"""The briefing's tables, formatted in the current locale."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from floodcore.analysis.exposure.facilities import rank_facility_type
from floodcore.analysis.exposure.impact import DistrictRow, FacilityRow, Impact
from floodcore.analysis.layer_warnings import describe_layer_counts
from floodcore.analysis.roads.accessibility import AccessReport
from floodcore.analysis.roads.sections import FloodedRoadSection, RoadRow
from floodcore.analysis.terrain import depth
from floodcore.geo.grid import wrap_longitude
from floodcore.messages.i18n import format_number, tr
from floodcore.presentation import formatting, labels, summary
from floodcore.presentation.labels import REPORT_COUNT_HEADINGS
from floodcore.reports.graticule import format_degrees
from floodcore.reports.insets import MapInset
from floodcore.results.result import Result

MAX_ROWS = 40
MIN_FIRST_PAGE_ROWS = 3
PLAUSIBLE_FLOOD_STATES = ("flooded", "probably flooded", "possibly flooded")
MAX_NOTE_LENGTH = 200


@dataclass(frozen=True)
class TableColumn:
    heading: str
    format_cell: Callable[[Any], str]
    is_number: bool = False


@dataclass(frozen=True)
class ReportTable:
    heading: str
    columns: list[tuple[str, bool]]  # (heading, is_number)
    rows: list[list[str]]
    note: str


def _build_table(
    heading: str, columns: list[TableColumn], rows: Sequence[Any], note: str = "", max_rows: int = MAX_ROWS
) -> ReportTable:
    """Format the first `max_rows` of `rows`, omitting the `columns` whose cells are all empty."""
    visible_rows = rows[:max_rows]
    columns = [column for column in columns if any(column.format_cell(row) for row in visible_rows)]
    if len(visible_rows) < len(rows):
        note = tr("The first {shown:,} of {count:,} are shown.", shown=len(visible_rows), count=len(rows)) + f" {note}"
    cells = [[column.format_cell(row) for column in columns] for row in visible_rows]
    return ReportTable(heading, [(column.heading, column.is_number) for column in columns], cells, note.strip())


def _format_position(longitude: float, latitude: float, digits: int = 4) -> str:
    return f"{format_degrees(latitude, 'NS', digits)}\xa0{format_degrees(wrap_longitude(longitude), 'EW', digits)}"


def _build_position_column() -> TableColumn:
    return TableColumn(tr("Position"), lambda row: _format_position(row["longitude"], row["latitude"]), True)


def _build_count_columns(kinds: Sequence[str]) -> list[TableColumn]:
    def build_column(kind: str) -> TableColumn:
        return TableColumn(
            tr(REPORT_COUNT_HEADINGS[kind]),
            lambda row: tr("unknown") if row[kind] is None else formatting.format_amount(kind, row[kind]),
            True,
        )

    return [build_column(kind) for kind in REPORT_COUNT_HEADINGS if kind in kinds]


def _build_area_column(key: str) -> TableColumn:
    return TableColumn(
        tr("Flooded, km²"), lambda row: tr("unknown") if row[key] is None else formatting.format_number(row[key]), True
    )


def _build_fraction_column(heading: str, key: str) -> TableColumn:
    return TableColumn(heading, lambda row: formatting.format_percentage(row[key]), True)


def _label_district_rows(impact: Impact) -> list[DistrictRow]:
    return [row | {"district": label} for row, label in zip(impact.districts, impact.district_labels, strict=True)]


def _build_district_columns(rows: Sequence[DistrictRow], kinds: Sequence[str]) -> list[TableColumn]:
    """Return the columns of a district table, without the unobserved fraction if it is 0 in all `rows`."""
    columns = [
        TableColumn(tr("District"), lambda row: row["district"]),
        _build_area_column("flooded_km2"),
        *_build_count_columns(kinds),
        _build_fraction_column(tr(labels.DISTRICT_UNOBSERVED_LABEL), "unobserved_share"),
    ]
    return columns if any(row["unobserved_share"] for row in rows) else columns[:-1]


def _build_possibly_flooded_columns(impact: Impact) -> list[TableColumn]:
    """Return a column of the possibly flooded population, or else area, unless it is 0 in every district."""
    key, format_value = (
        ("possibly_flooded_people", formatting.format_rounded_count)
        if "people" in impact.totals
        else ("possibly_flooded_km2", formatting.format_number)
    )
    column = TableColumn(tr(labels.COLUMN_HEADINGS[key]), lambda row: format_value(row[key]), True)
    return [column] if any(row["possibly_flooded_km2"] for row in impact.district_table) else []


def _append_outside_row(table: ReportTable, columns: list[TableColumn], impact: Impact) -> ReportTable:
    """Return `table` with the row for the area outside all districts, exempt from ranking and the row limit."""
    if not (impact.outside_districts and table.rows):
        return table
    row = summary.translate_district_table(impact)[-1]
    return replace(table, rows=[*table.rows, [column.format_cell(row) for column in columns]])


def format_approximate_km2(area_km2: float) -> str:
    """Format `area_km2` to two significant digits, for an area measured on a resampled grid."""
    return format_number(float(f"{area_km2:.2g}"), ",g") if area_km2 >= 0.01 else formatting.format_number(area_km2)


def build_district_ranking_table(
    result: Result, impact: Impact, insets: Sequence[MapInset], max_rows: int
) -> ReportTable | None:
    """Return the table of the most flooded districts, or of `insets` if no district is flooded, or None."""
    if flooded_rows := [row for row in _label_district_rows(impact) if row["flooded_km2"]]:
        columns = _build_district_columns(flooded_rows[:max_rows], ["people"] if "people" in impact.totals else [])
        note = summary.describe_partial_districts(result, impact)
        if unobserved_count := sum(row["flooded_km2"] is None for row in impact.districts):
            note = tr("Districts that were not observed at all: {count:,}.", count=unobserved_count) + f" {note}"
        return _append_outside_row(
            _build_table(tr("Worst-hit districts"), columns, flooded_rows, note, max_rows), columns, impact
        )
    columns = [
        TableColumn(tr("Close-up"), lambda inset: inset.letter, True),
        TableColumn(tr("Near"), lambda inset: inset.town or ""),
        TableColumn(tr("Position"), lambda inset: _format_position(inset.longitude, inset.latitude, 3), True),
        TableColumn(tr("Flooded km², about"), lambda inset: format_approximate_km2(inset.flooded_km2), True),
    ]
    return _build_table(tr("Worst-hit places"), columns, insets, max_rows=max_rows) if insets else None


def build_check_first_table(impact: Impact, max_rows: int = MAX_ROWS) -> ReportTable:
    amount_column = (
        _build_count_columns(["people"])[0]
        if "people" in impact.totals
        else TableColumn(tr("Built up, km²"), lambda row: formatting.format_number(row["built_up_km2"]), True)
    )
    columns = [
        TableColumn(tr("District") if impact.districts else tr("Near"), lambda row: row["district"]),
        amount_column,
        TableColumn(tr("Position"), lambda row: _format_position(row["longitude"], row["latitude"], 3), True),
    ]
    return _build_table(
        tr("Check first: possibly flooded"), columns, impact.check_first, tr(summary.CHECK_FIRST_NOTICE), max_rows
    )


def _build_accuracy_table(impact: Impact) -> ReportTable:
    columns = [
        TableColumn(tr("District"), lambda row: row["district"]),
        TableColumn(
            tr("Flood in the reference, km²"), lambda row: formatting.format_number(row["reference_km2"]), True
        ),
        *(_build_fraction_column(tr(labels.METRIC_LABELS[key]), key) for key in ("recall", "precision")),
    ]
    return _build_table(tr("Accuracy in each flooded district"), columns, impact.district_accuracy)


def _build_district_tables(result: Result, impact: Impact) -> list[ReportTable]:
    """Return separate tables of observed and unobserved districts, so that the row limit cannot drop the latter."""
    rows = _label_district_rows(impact)
    columns = _build_district_columns(impact.district_table, list(impact.totals)) + _build_possibly_flooded_columns(
        impact
    )
    hidden_column = _build_fraction_column(tr("Hidden from radar"), "hidden_share")
    observed_rows = [row for row in rows if row["flooded_km2"] is not None]
    unobserved_rows = [row for row in rows if row["flooded_km2"] is None]
    note = tr("The figures are of what lies in the flood.") + " " + summary.describe_partial_districts(result, impact)
    return [
        _append_outside_row(
            _build_table(tr("Districts, worst first"), [*columns, hidden_column], observed_rows, note),
            [*columns, hidden_column],
            impact,
        ),
        _build_table(tr("Districts that were not observed"), columns[:2], unobserved_rows),
    ]


def _format_depth(row: FacilityRow) -> str:
    return "" if row["depth_m"] is None else format_number(row["depth_m"], ".1f")


def _build_facility_table(impact: Impact) -> ReportTable:
    """Return the table of affected facilities in order of type priority, followed by those that are only in doubt."""
    rows = [
        row
        for row in impact.facilities
        if row["state"] not in ("no flood seen", "hidden") or row["access"] == "cut off"
    ]
    rows.sort(
        key=lambda row: (
            row["state"] not in PLAUSIBLE_FLOOD_STATES and row["access"] != "cut off",
            rank_facility_type(row["type"]),
        )
    )
    columns = [
        TableColumn(tr("Facility"), lambda row: row["facility"]),
        TableColumn(tr("Type"), lambda row: labels.translate_facility_type(row["type"])),
        TableColumn(tr("District"), lambda row: row["district"] or ""),
        TableColumn(tr("State"), lambda row: tr(row["state"])),
        TableColumn(tr("Access by road"), lambda row: tr(row["access"]) if impact.access else ""),
        TableColumn(tr("Rough depth, m"), _format_depth, True),
        _build_position_column(),
    ]
    return _build_table(tr("Facilities that are flooded, cut off or in doubt"), columns, rows)


def _format_road_name(row: RoadRow | FloodedRoadSection) -> str:
    return " ".join(filter(None, [row["number"], row["name"]])) or tr("No name")


def _build_access_tables(access: AccessReport) -> list[ReportTable]:
    settlement_columns = [
        TableColumn(tr("Settlement"), lambda row: row["name"] or tr("No name")),
        TableColumn(tr("Access by road"), lambda row: tr(row["access"])),
        TableColumn(tr("Reason"), lambda row: tr(row["reason"])),
        _build_position_column(),
    ]
    road_columns = [
        TableColumn(tr("Road"), _format_road_name),
        TableColumn(tr("Type"), lambda row: labels.translate_road_class(row["road_class"])),
    ]
    length_column = TableColumn(tr("Flooded, km"), lambda row: formatting.format_number(row["flooded_km"]), True)
    section_count_column = TableColumn(tr("Stretches"), lambda row: formatting.format_number(row["stretches"]), True)
    affected_rows = [row for row in access.settlements if row["access"] != "open"]
    return [
        _build_table(
            tr("Settlements that are cut off or in doubt"), settlement_columns, affected_rows, tr(summary.ACCESS_NOTICE)
        ),
        _build_table(tr("Flooded roads"), [*road_columns, length_column, section_count_column], access.roads),
        _build_table(tr("Bridges and tunnels to check"), [*road_columns, _build_position_column()], access.bridges),
    ]


def _build_depth_table(impact: Impact) -> ReportTable:
    columns = [
        TableColumn(tr("Depth"), lambda row: tr(row["depth"])),
        _build_area_column("area_km2"),
        *_build_count_columns(list(impact.totals)),
    ]
    rows = impact.depths if any(row["area_km2"] for row in impact.depths) else []
    return _build_table(tr("Depth, roughly"), columns, rows, tr(depth.DEPTH_ACCURACY_NOTICE))


def _build_field_report_table(impact: Impact) -> ReportTable:
    headings = labels.COLUMN_HEADINGS
    columns = [
        TableColumn(tr(headings["status"]), lambda row: tr(row["status"])),
        TableColumn(tr(headings["map_state"]), lambda row: tr(row["map_state"])),
        TableColumn(tr(headings["time"]), lambda row: textwrap.shorten(row["time"], 40, placeholder="…")),
        TableColumn(tr(headings["note"]), lambda row: textwrap.shorten(row["note"], MAX_NOTE_LENGTH, placeholder="…")),
        _build_position_column(),
    ]
    rows = [row for row in impact.field_reports if row["disagrees"]]
    return _build_table(tr("Field reports that disagree with the map"), columns, rows)


def build_appendix_tables(result: Result, impact: Impact) -> list[ReportTable]:
    """Return the non-empty tables that follow the first page."""
    tables = [
        *_build_district_tables(result, impact),
        *([build_check_first_table(impact)] if len(impact.check_first) > MIN_FIRST_PAGE_ROWS else []),
        _build_field_report_table(impact),
        _build_facility_table(impact),
        *_build_access_tables(impact.access or AccessReport()),
        _build_depth_table(impact),
        _build_accuracy_table(impact),
    ]
    tables.append(
        _build_table(
            tr("Layers"), [TableColumn(tr("Features read, counted and dropped"), str)], describe_layer_counts(impact)
        )
    )
    return [table for table in tables if table.rows]
