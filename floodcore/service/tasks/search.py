"""The persisted form state of the Find scenes page, and its town and catalogue searches."""

import secrets
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from floodcore.catalog import bounding_box, selection
from floodcore.catalog.bounding_box import DEFAULT_WIDTH_KM, BoundingBox
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.passes import parse_day
from floodcore.catalog.selection import CatalogSearchResult
from floodcore.errors import InputError
from floodcore.layers import gazetteer
from floodcore.layers.gazetteer import Town
from floodcore.messages.catalog import Message
from floodcore.presentation import formatting
from floodcore.service.events import store
from floodcore.service.jobs.scheduler import Job, JobQueue, get_scheduler
from floodcore.service.jobs.task import FunctionTask
from floodcore.service.settings import get_settings
from floodcore.service.workspace import Workspace
from floodcore.utils import filesystem, serialization

SEARCH_PRESETS: dict[str, tuple[BoundingBox, date]] = {
    "Erbil, Iraq, December 2021": ((43.85, 36.05, 44.2, 36.3), date(2021, 12, 17)),
    "Thessaly, Greece, September 2023": ((21.9, 39.4, 22.3, 39.65), date(2023, 9, 6)),
    "Sindh, Pakistan, August 2022": ((67.6, 27.3, 68.0, 27.65), date(2022, 8, 26)),
    "Emilia-Romagna, Italy, May 2023": ((11.7, 44.4, 12.1, 44.62), date(2023, 5, 18)),
    "Beira, Mozambique, March 2019": ((34.35, -20.0, 34.75, -19.65), date(2019, 3, 17)),
}


@dataclass(frozen=True)
class SearchState:
    """The contents of search.json."""

    bbox: BoundingBox
    day: date
    catalog: str = ""  # empty for the operator's default
    drawn: tuple[str, ...] = ()  # ids of the rectangles drawn so far, which an open page may resend
    town: Town | None = None  # set if `bbox` is the square around a town
    width_km: float = DEFAULT_WIDTH_KM
    bad_day: str | None = None  # the input text, if it did not parse as a searchable `day`
    second_only: bool = False

    @property
    def preset_name(self) -> str | None:
        return next((name for name, preset in SEARCH_PRESETS.items() if preset == (self.bbox, self.day)), None)

    @property
    def title(self) -> str:
        if self.town:
            return f"{self.town.name}, {self.town.country}, flood of {formatting.format_period(str(self.day))}"
        west, south, _, north = self.bbox
        return self.preset_name or f"Flood of {self.day} at {(south + north) / 2:.2f}, {west:.2f}"

    @property
    def day_text(self) -> str:
        return str(self.day) if self.bad_day is None else self.bad_day

    @property
    def catalogue(self) -> Catalogue:
        """The catalogue to search. Workshop users cannot override the operator's URL."""
        return Catalogue(
            get_settings().catalog if get_settings().is_workshop else self.catalog or get_settings().catalog
        )

    def build_task(self) -> FunctionTask[CatalogSearchResult]:
        """Return the search task. Raises InputError if `bbox` or `day_text` is invalid."""
        catalogue = (self.second_only and self.catalogue.fallback) or self.catalogue
        arguments = (catalogue, bounding_box.validate_bbox(self.bbox), parse_day(self.day_text))
        return FunctionTask(Message("asking_catalogue"), selection.search_with_fallback, arguments)


# The last search of each workspace, with a nonce that distinguishes it from an identical earlier one.
# Not persisted, so that a restarted app sends no request until the user searches.
_submitted_searches: dict[Workspace, tuple[FunctionTask[CatalogSearchResult], str]] = {}


def load_search(workspace: Workspace) -> SearchState:
    with store.event_lock:
        try:
            return serialization.from_json(filesystem.read_json(workspace.root / "search.json"), SearchState)
        except OSError, ValueError:
            return SearchState(*next(iter(SEARCH_PRESETS.values())))


def update_search(workspace: Workspace, **fields: Any) -> None:
    """Save `fields` in the search state. If it changes, discard the last search and cancel any that is active."""
    with store.event_lock:
        old_search = load_search(workspace)
        new_search = replace(old_search, **fields)
        filesystem.write_json(workspace.root / "search.json", serialization.to_json(new_search))
    if new_search != old_search:
        _submitted_searches.pop(workspace, None)
        for job in get_scheduler().list_jobs(workspace):
            if job.queue == JobQueue.SEARCH:
                get_scheduler().cancel(job)


def select_town(workspace: Workspace, town: Town, width_km: float) -> None:
    update_search(
        workspace,
        bbox=bounding_box.create_square_bbox(town.longitude, town.latitude, width_km),
        town=town,
        width_km=width_km,
    )


def select_day(workspace: Workspace, day_text: str) -> None:
    try:
        update_search(workspace, day=parse_day(day_text), bad_day=None)
    except InputError:
        update_search(workspace, bad_day=day_text)


def query_towns(workspace: Workspace, name: str) -> Job[list[Town]]:
    task = FunctionTask(Message("finding_towns"), gazetteer.find_towns, (name,))
    return get_scheduler().submit_cached(Job(task, workspace, None, JobQueue.QUICK, "Towns", "towns"))


def start_search(workspace: Workspace) -> None:
    """Start an uncached search, since a new pass may have been published, unless a search is already active."""
    if not ((job := query_passes(workspace)) and job.is_active):
        _submitted_searches[workspace] = load_search(workspace).build_task(), secrets.token_hex(8)


def query_passes(workspace: Workspace) -> Job[CatalogSearchResult] | None:
    """Return the job of the last started search, or None if the search state has changed since."""
    if not (submitted_search := _submitted_searches.get(workspace)):
        return None
    task, nonce = submitted_search
    return get_scheduler().submit_cached(Job(task, workspace, None, JobQueue.SEARCH, "Search", "passes", nonce))
