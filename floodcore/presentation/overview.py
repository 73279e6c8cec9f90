"""The text of the overview in the current locale, shared by the app, the command line and the briefing."""

from collections.abc import Sequence
from typing import NamedTuple

from floodcore.analysis.exposure.check_first import CheckFirstRow
from floodcore.analysis.overview import AreaState, Overview, OverviewRow
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import format_day, format_number, join_names, mark_translatable, tr
from floodcore.presentation import formatting, summary
from floodcore.utils.dates import Period

MAX_NAMES = 3
MIN_REPORTED_UNOBSERVED_FRACTION = 0.01
MIN_REPORTED_HIDDEN_FRACTION = 0.25
STATE_LABELS: dict[AreaState, str] = {
    "flood": mark_translatable("Flood at the last pass"),
    "unknown": mark_translatable("Not known"),
    "minor flood": mark_translatable("Flood under the alert limit"),
    "no flood seen": mark_translatable("No flood seen"),
}
TOTALS_NOTICE = mark_translatable(
    "Ground counts once in the totals, if the last pass of any area shows flood on it. Simulated maps are left out."
)


class RowText(NamedTuple):
    """The table cells of an `OverviewRow`, in the order of `get_column_headings`, and the notes below them."""

    name: str
    state: str
    last_pass: str
    flooded: str
    people: str
    trend: str
    check_first: str
    notes: list[str]


def get_column_headings() -> list[str]:
    return [tr("Area"), tr("State"), tr("Last pass"), tr("Flooded"), tr("People"), tr("Trend"), tr("Check first")]


def describe_area_type(row: OverviewRow) -> str:
    return tr("Watched area") if row.is_watched else tr("Event, not watched")


def _format_trend(row: OverviewRow) -> str:
    if row.trend == "unknown" or not (row.last_pass and row.last_pass.change):
        return tr("unknown")
    area = formatting.format_km2(abs(row.last_pass.change.net_change_km2))
    labels = {"rising": tr("up {area}", area=area), "falling": tr("down {area}", area=area), "steady": tr("steady")}
    return labels[row.trend]


def _format_problem(problem: Message, area_name: str) -> str:
    """Format `problem`, without the subject if that only repeats `area_name`."""
    parameters = dict(problem.parameters)
    if parameters.pop("subject", None) != area_name:
        return problem.format_text("app")
    text = Message(problem.code, **parameters).format_text("app")
    return text[:1].upper() + text[1:]


def format_row(row: OverviewRow) -> RowText:
    notes = [_format_problem(problem, row.name) for problem in row.problems]
    state = tr("Simulated: not a real flood") if row.is_simulated else tr(STATE_LABELS[row.state])
    unknown = tr("unknown")
    if not (last_pass := row.last_pass):
        return RowText(row.name, state, tr("no pass"), unknown, unknown, unknown, "", notes)
    flooded = formatting.format_percentage(last_pass.flood_share)
    if last_pass.flood_area_km2 is not None:
        flooded = formatting.format_km2(last_pass.flood_area_km2)
    if last_pass.flood_share is not None and last_pass.unobserved_share >= MIN_REPORTED_UNOBSERVED_FRACTION:
        flooded = tr("{area} ({share:.0%} not observed)", area=flooded, share=last_pass.unobserved_share)
    if row.state in ("minor flood", "no flood seen") and (last_pass.hidden_share or 0) >= MIN_REPORTED_HIDDEN_FRACTION:
        hidden_percentage = format_number(last_pass.hidden_share or 0, ".0%")
        notes.append(tr("On {share} of the map, a flood could be hidden from radar.", share=hidden_percentage))
    check_first = [
        tr("{name} ({amount})", name=place["district"], amount=summary.format_check_first_amount(place))
        for place in last_pass.check_first[:MAX_NAMES]
    ]
    return RowText(
        name=row.name,
        state=state,
        last_pass=formatting.format_period(last_pass.date),
        flooded=flooded,
        people=unknown if last_pass.people is None else formatting.format_rounded_count(last_pass.people),
        trend=_format_trend(row),
        check_first=tr(", ").join(check_first),
        notes=notes,
    )


def _format_date_range(rows: Sequence[OverviewRow]) -> str:
    periods = [Period.parse(row.last_pass.date) for row in rows if row.last_pass and row.last_pass.date]
    if not periods:
        return tr("date unknown")
    first, last = min(period.first for period in periods), max(period.last for period in periods)
    return format_day(last) if first == last else formatting.format_period(f"{first}/{last}")


def list_uncertain_rows(overview: Overview) -> list[OverviewRow]:
    """Return the real rows whose present situation is not known, including those with flood at the last pass."""
    return [row for row in overview.real_rows if row.problems or row.state == "unknown"]


def build_overview_metrics(overview: Overview) -> list[summary.HeadlineMetric]:
    rows = overview.real_rows
    measured_rows = [row for row in rows if row.last_pass and row.last_pass.flood_area_km2 is not None]
    counted_rows = [row for row in rows if row.last_pass and row.last_pass.people is not None]

    def format_count(count: int) -> str:
        return tr("{count:,} of {total:,}", count=count, total=len(rows))

    area_note = tr("Areas counted: {count}", count=format_count(len(measured_rows)))
    return [
        (
            tr("Areas with flood"),
            format_count(sum(row.state == "flood" for row in rows)),
            tr("at their last pass"),
        ),
        (
            tr("Areas without a current view"),
            format_count(len(list_uncertain_rows(overview))),
            tr("they may be flooded now"),
        ),
        (
            tr("Flooded"),
            tr("unknown") if overview.flood_area_km2 is None else formatting.format_km2(overview.flood_area_km2),
            f"{_format_date_range(measured_rows)} · {area_note}" if measured_rows else area_note,
        ),
        (
            tr("People on flooded ground"),
            tr("unknown")
            if overview.people is None
            else tr("about {count}", count=formatting.format_rounded_count(overview.people)),
            tr("Areas counted: {count}", count=format_count(len(counted_rows))),
        ),
    ]


def _join_first_names(names: Sequence[str]) -> str:
    remainder = [tr("{count:,} more", count=len(names) - MAX_NAMES)] if len(names) > MAX_NAMES else []
    return join_names([*names[:MAX_NAMES], *remainder])


def _describe_check_first(rows: Sequence[OverviewRow]) -> str:
    """Name the first places of the check first lists. Past events rank last, and a place in two areas appears once."""
    candidates = [(row, place) for row in rows if row.last_pass for place in row.last_pass.check_first]
    candidates.sort(key=lambda item: (item[0].is_past_event, -(item[1]["people"] or 0), -item[1]["built_up_km2"]))
    places: dict[tuple[str, int], CheckFirstRow] = {}
    for row, place in candidates:
        label = place["district"] if place["district"] == row.name else f"{place['district']} · {row.name}"
        places.setdefault((place["district"], round(place["latitude"])), place | {"district": label})
    return summary.describe_check_first(list(places.values()), MAX_NAMES)


def build_overview_messages(overview: Overview) -> list[str]:
    """Return the key messages of `overview`, in order of importance."""
    rows = overview.real_rows
    flooded_names = [
        tr("{name} ({amount})", name=row.name, amount=formatting.format_period(row.last_pass.date))
        for row in rows
        if row.last_pass and row.state == "flood"
    ]
    rising_names = [row.name for row in rows if row.trend == "rising" and not row.is_past_event]
    uncertain_names = [row.name for row in list_uncertain_rows(overview)]
    messages = [
        flooded_names and tr("Flood at the last pass: {names}.", names=_join_first_names(flooded_names)),
        rising_names and tr("The flood has grown in: {names}.", names=_join_first_names(rising_names)),
        _describe_check_first(rows),
        uncertain_names
        and tr("No current view, so do not assume they are dry: {names}.", names=_join_first_names(uncertain_names)),
    ]
    if not rows:
        return [tr("There is no watched area and no real event yet.")]
    if all(row.state == "no flood seen" for row in rows):
        return [tr("Radar shows no flood on the ground that it observed. That does not prove that there is none.")]
    if minor_names := [row.name for row in rows if row.state == "minor flood"]:
        messages.append(tr("Flood under the alert limit: {names}.", names=_join_first_names(minor_names)))
    return [message for message in messages if message]
