"""Formatting of numbers, areas, counts and dates in the current locale."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from floodcore.analysis.exposure.impact import ExposureTotals
from floodcore.messages import i18n
from floodcore.messages.i18n import format_day, format_month, tr
from floodcore.utils.dates import Period


def format_number(value: float) -> str:
    if 0 < value < 0.005:
        return f"<{i18n.format_number(0.01, '.2f')}"
    return i18n.format_number(value, ",.0f" if value >= 100 or value == int(value) else ".1f" if value >= 10 else ".2f")


def format_km2(area_km2: float) -> str:
    return tr("{area} km²", area=format_number(area_km2))


def format_percentage(fraction: float | None) -> str:
    """Format `fraction` as a percentage, never rounding it to 0% or 100%."""
    if fraction is None:
        return tr("unknown")
    if 0 < fraction < 0.001:
        return f"<{i18n.format_number(0.001, '.1%')}"
    return (
        f">{i18n.format_number(0.999, '.1%')}" if 0.999 < fraction < 1 - 1e-9 else i18n.format_number(fraction, ".1%")
    )


def round_count(count: float, round_function: Callable[[float], int] = round) -> int:
    """Round `count` to two significant digits, and at least to tens from 10 up: the precision of population data."""
    unit = 1 if count < 10 else 10 ** max(int(math.log10(count)) - 1, 1)
    return int(round_function(round(count / unit, 6)) * unit)


def format_rounded_count(count: float, round_function: Callable[[float], int] = round) -> str:
    return i18n.format_number(round_count(count, round_function), ",")


def format_population_range(population: ExposureTotals) -> str:
    """Format the flooded range of `population`, rounding the low bound down and the high bound up."""
    low = format_rounded_count(population["low"], math.floor)
    high = format_rounded_count(population["high"], math.ceil)
    return low if low == high else tr("{low} to {high}", low=low, high=high)


def round_population(row: Mapping[str, Any]) -> dict[str, Any]:
    keys = [key for key in ("people", "possibly_flooded_people") if row.get(key)]
    return {**row, **{key: float(round_count(row[key])) for key in keys}}


def format_amount(kind: str, value: float) -> str:
    """Format `value` at the precision of the exposure type `kind`, a key of `labels.EXPOSURE_LABELS`."""
    return (
        format_rounded_count(value) if kind == "people" else format_number(value if kind == "road_km" else round(value))
    )


def format_period(date: str | None) -> str:
    """Format an ISO day, month or "first/last" interval, such as "21 December 2021" or "May 2024"."""
    if not date:
        return tr("date unknown")
    if "/" in date:
        first, last = map(format_period, date.split("/"))
        return tr("{first} to {last}", first=first, last=last)
    parsed = Period.parse(date)
    return format_day(parsed.first) if parsed.first == parsed.last else format_month(parsed.first)
