"""The overview of many areas: a summary of the last pass of each, its state, and the totals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from floodcore.analysis.exposure.check_first import CheckFirstRow
from floodcore.analysis.temporal.trend import FloodChange, Trend
from floodcore.messages.catalog import Message

# Most urgent first. "minor flood" is under the alert limit of a watched area.
AreaState = Literal["flood", "unknown", "minor flood", "no flood seen"]
Bounds = tuple[float, float, float, float]  # west, south, east, north. East exceeds 180 across the antimeridian


@dataclass(frozen=True, kw_only=True)
class PassSummary:
    """The figures of the last pass of an area. None means unknown."""

    version: str  # changes with the maps, their corrections and their layers
    date: str | None
    pass_count: int
    unreadable_map_count: int
    is_simulated: bool
    flood_share: float | None  # of the observed area
    unobserved_share: float  # of the largest extent of any pass
    hidden_share: float | None = None  # of the map: in the exclusion mask, with no flood detected
    flood_area_km2: float | None = None
    people: float | None = None  # on flooded pixels
    check_first: list[CheckFirstRow] = field(default_factory=list)
    change: FloodChange | None = None
    bounds: Bounds | None = None
    pixel_m: float | None = None
    warnings: list[Message] = field(default_factory=list)
    credits: list[str] = field(default_factory=list)
    thumbnail: bytes | None = field(default=None, repr=False)  # a Web Mercator PNG of `bounds`


@dataclass(frozen=True, kw_only=True)
class OverviewRow:
    """A watched area or an event."""

    key: str  # the id of an event, or a digest of the monitor file and name of a watched area
    name: str
    is_watched: bool = False
    bounds: Bounds | None = None  # None if it has no real location
    last_pass: PassSummary | None = None
    problems: list[Message] = field(default_factory=list)  # why the present situation may differ from `last_pass`
    alert_km2: float | None = None
    alert_people: float | None = None
    has_check_first_alert: bool = False  # whether alerted water still has enough people to check first beside it

    @property
    def is_simulated(self) -> bool:
        return bool(self.last_pass and self.last_pass.is_simulated)

    @property
    def is_past_event(self) -> bool:
        return any(problem.code == "event_outdated" for problem in self.problems)

    @property
    def trend(self) -> Trend:
        return self.last_pass.change.trend if self.last_pass and self.last_pass.change else "unknown"

    @property
    def state(self) -> AreaState:
        """Any problem rules out "minor flood" and "no flood seen"."""
        if not self.last_pass or self.last_pass.flood_share is None:
            return "unknown"
        amounts = (self.last_pass.flood_area_km2, self.alert_km2), (self.last_pass.people, self.alert_people)
        exceeds_limits = [amount >= limit for amount, limit in amounts if amount is not None and limit is not None]
        if self.last_pass.flood_share and (self.has_check_first_alert or any(exceeds_limits) or not exceeds_limits):
            return "flood"
        if self.problems:
            return "unknown"
        return "minor flood" if self.last_pass.flood_share else "no flood seen"

    def to_dict(self) -> dict[str, Any]:
        last_pass = self.last_pass
        return {
            "area": self.name,
            "watched": self.is_watched,
            "simulated": self.is_simulated,
            "state": self.state,
            "last_pass": last_pass and last_pass.date,
            "flood_area_km2": last_pass and last_pass.flood_area_km2,
            "unobserved_share": last_pass.unobserved_share if last_pass else 1.0,
            "hidden_share": last_pass and last_pass.hidden_share,
            "people": last_pass and last_pass.people,
            "trend": self.trend,
            "check_first": last_pass.check_first if last_pass else [],
            "problems": self.problems,
            "warnings": last_pass.warnings if last_pass else [],
        }


@dataclass(frozen=True)
class Overview:
    """Every watched area and event, as returned by `build_overview`.

    Attributes:
        time: When it was built, in UTC.
        rows: Most urgent first, with the simulated ones last.
        flood_area_km2: The union of the flood at the last pass of every real row, or None if none has a figure.
        people: The population of that union, in the rows that have a population layer, or None if none has.
        warnings: Problems that concern no single row, such as a failing alert channel.
    """

    time: datetime
    rows: list[OverviewRow]
    flood_area_km2: float | None
    people: float | None
    warnings: list[Message] = field(default_factory=list)

    @property
    def real_rows(self) -> list[OverviewRow]:
        return [row for row in self.rows if not row.is_simulated]

    def find_row(self, key: str | None) -> OverviewRow | None:
        return next((row for row in self.rows if row.key == key), None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "time": self.time.isoformat(timespec="seconds"),
            "flood_area_km2": self.flood_area_km2,
            "people": self.people,
            "warnings": self.warnings,
            "areas": [row.to_dict() for row in self.rows],
        }


def sort_rows(rows: Sequence[OverviewRow]) -> list[OverviewRow]:
    """Return `rows` by urgency. Within a state, past events come last."""

    def get_sort_key(row: OverviewRow) -> tuple[Any, ...]:
        amounts = (row.last_pass.people, row.last_pass.flood_area_km2) if row.last_pass else (0, 0)
        state_rank = get_args(AreaState).index(row.state)
        return row.is_simulated, state_rank, row.is_past_event, [-(amount or 0) for amount in amounts], row.name

    return sorted(rows, key=get_sort_key)
