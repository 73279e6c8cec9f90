"""Acquisition dates that are known to a day, a month or a range of days."""

import calendar
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from floodcore.errors import InputError

MIN_OBSERVATION_DATE = date(1978, 1, 1)  # the year of Seasat, the first radar imaging satellite


def get_max_observation_date() -> date:
    """Return tomorrow's date in UTC, which is the current date in the easternmost time zones."""
    return datetime.now(UTC).date() + timedelta(1)


def _parse_date_bounds(text: str) -> tuple[date, date]:
    if len(text) == len("2024-05"):
        first_day = date.fromisoformat(f"{text}-01")
        return first_day, first_day.replace(day=calendar.monthrange(first_day.year, first_day.month)[1])
    day = date.fromisoformat(text.replace(" ", "T").partition("T")[0])
    return day, day


class Period(NamedTuple):
    """The days from `first` to `last` inclusive, formatted as 2024-05-06, 2024-05 or 2024-05-06/2024-05-08."""

    first: date
    last: date

    @staticmethod
    def parse(value: date | str) -> Period:
        start, _, end = str(value).strip().partition("/")
        try:
            period = Period(_parse_date_bounds(start)[0], _parse_date_bounds(end or start)[1])
        except ValueError as error:
            raise InputError("not_a_period", value) from error
        if period.first > period.last:
            raise InputError("not_a_period", value)
        return period

    def __str__(self) -> str:
        if self.first == self.last:
            return str(self.first)
        month = f"{self.first:%Y-%m}"
        return month if self == _parse_date_bounds(month) else f"{self.first}/{self.last}"


def validate_observation_date(value: date | str) -> str:
    """Return the user-supplied `value` in its normal form. Raise InputError if it is malformed, future or too early."""
    period, max_date = Period.parse(value), get_max_observation_date()
    # The current month is valid, although its last day is in the future.
    if not MIN_OBSERVATION_DATE <= period.first <= max_date or period.last.replace(day=1) > max_date:
        raise InputError("date_out_of_range", value, year=str(MIN_OBSERVATION_DATE.year))
    return str(period)


def is_later(period: str | None, other_period: str | None) -> bool:
    """Return whether both periods are known and `period` starts after `other_period` ends."""
    return bool(period and other_period and Period.parse(period).first > Period.parse(other_period).last)
