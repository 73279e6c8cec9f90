"""Build the overview from the watched areas and the events of a workspace. It makes no network request."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from floodcore.analysis.overlap import FloodOverlap, bounds_intersect, measure_flood_overlap
from floodcore.analysis.overview import Overview, OverviewRow, PassSummary, sort_rows
from floodcore.analysis.temporal.trend import MIN_CHANGE_KM2
from floodcore.catalog import bounding_box
from floodcore.catalog.providers.registry import find_fetched_layers
from floodcore.errors import FloodcoreError, InputError
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import IMPACT_LAYERS, Layers
from floodcore.messages.catalog import Message
from floodcore.monitoring import registry, summaries
from floodcore.monitoring.config import DEFAULT_STALE_DAYS, read_config
from floodcore.monitoring.events import get_map_id
from floodcore.monitoring.state import read_monitor_state
from floodcore.monitoring.status import AreaStatus, list_area_statuses
from floodcore.monitoring.summaries import CACHE_DIRECTORY_NAME, PassSource
from floodcore.results.result import Result
from floodcore.service.events import store
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.worker import to_error_message
from floodcore.service.workspace import Workspace
from floodcore.types import PathLike
from floodcore.utils import hashing
from floodcore.utils.dates import Period
from floodcore.utils.paths import get_home_directory
from floodcore.utils.progress import ProgressCallback, ignore_progress

MAX_RUN_AGE = timedelta(days=2)
MAX_UNOBSERVED_FRACTION = 0.1  # above it, the last pass does not represent its area


class SourcedRow(NamedTuple):
    row: OverviewRow
    source: PassSource | None = None


def get_area_key(status: AreaStatus) -> str:
    return hashing.compute_digest(str(status.config_path), status.name)


def find_area_source(workspace: Workspace, status: AreaStatus) -> PassSource | None:
    """Return the area's event in `workspace` if it has the last pass, so that its corrections count, else its maps."""
    if not (status.area and status.passes and (state := status.area.read_state())):
        return None
    event = FloodEvent(workspace, state.id)
    with contextlib.suppress(InputError):  # the event is missing or damaged
        if get_map_id(state, status.passes[-1]) in event.state.maps:
            return PassSource.from_event(event)
    layer_paths: dict[str, Any] = {
        role: path for role, path in find_fetched_layers(status.area.directory).items() if role in IMPACT_LAYERS
    }
    directories = list(map(status.area.get_map_directory, status.passes))
    return PassSource(directories, Layers(**layer_paths), get_home_directory() / CACHE_DIRECTORY_NAME)


def _list_pass_problems(last_pass: PassSummary) -> list[Message]:
    problems = []
    if last_pass.unreadable_map_count:
        problems.append(Message("maps_unreadable", count=last_pass.unreadable_map_count))
    if last_pass.unobserved_share > MAX_UNOBSERVED_FRACTION:
        problems.append(Message("last_pass_partial", share=last_pass.unobserved_share))
    if last_pass.change and (area_km2 := last_pass.change.flood_not_seen_again_km2) > MIN_CHANGE_KM2:
        problems.append(Message("flood_not_seen_again", area_km2=area_km2))
    return problems


def _has_check_first_alert(status: AreaStatus) -> bool:
    if not (status.area and status.passes):
        return False
    return status.passes[-1].alerted_check_first_people >= status.area.config.check_first_limit


def _build_area_row(workspace: Workspace, status: AreaStatus, now: datetime) -> SourcedRow:
    failure, source, last_pass = status.failure, None, None
    try:
        source = find_area_source(workspace, status)
        last_pass = source.load_summary() if source else None
    except (FloodcoreError, OSError) as error:
        failure = to_error_message(error)
    # A failure can name the host's paths and services, which a workshop user must not see.
    problems = [Message("area_check_failed") if workspace.token else failure] if failure else []
    if status.area and not status.last_run:
        problems.append(Message("area_never_checked"))
    elif status.last_run and now - status.last_run > MAX_RUN_AGE:
        problems.append(Message("area_check_overdue", day=status.last_run.date()))
    problems += status.warnings + (_list_pass_problems(last_pass) if last_pass else [])
    row = OverviewRow(
        key=get_area_key(status),
        name=status.name,
        is_watched=True,
        bounds=bounding_box.to_grid(status.bbox).lonlat_bounds if status.bbox else None,
        last_pass=last_pass,
        problems=problems or ([] if last_pass else [Message("area_awaiting_pass")]),
        alert_km2=status.area.config.alert_km2 if status.area else None,
        alert_people=status.area.config.alert_people if status.area else None,
        has_check_first_alert=_has_check_first_alert(status),
    )
    return SourcedRow(row, source)


def _build_event_row(event: FloodEvent, now: datetime) -> SourcedRow:
    row = OverviewRow(key=event.id, name=event.id)
    try:
        row = replace(row, name=event.title)
        source = PassSource.from_event(event)
        last_pass = source.load_summary()
    except (FloodcoreError, OSError) as error:
        return SourcedRow(replace(row, problems=[to_error_message(error)]))
    problems = _list_pass_problems(last_pass)
    if last_pass.is_simulated:
        return SourcedRow(replace(row, last_pass=last_pass, problems=problems))
    if not last_pass.date:
        problems.append(Message("event_undated"))
    elif (now.date() - Period.parse(last_pass.date).last).days > DEFAULT_STALE_DAYS:
        problems.append(Message("event_outdated", days=DEFAULT_STALE_DAYS))
    return SourcedRow(replace(row, bounds=last_pass.bounds, last_pass=last_pass, problems=problems), source)


class _FloodedMap(NamedTuple):
    summary: PassSummary
    source: PassSource

    def open(self) -> tuple[Result, Layers]:
        layers = Layers() if self.summary.people is None else self.source.layers
        return self.source.open_pass(self.source.unverified_passes[-1]), layers


def _compute_totals(
    sourced_rows: Sequence[SourcedRow], progress: ProgressCallback
) -> tuple[float | None, float | None]:
    """Return the area and the population of the union of the real floods: their sum, less each one's overlap."""
    maps = [
        _FloodedMap(row.last_pass, source)
        for row, source in sourced_rows
        if source and row.last_pass and row.last_pass.flood_area_km2 is not None and not row.is_simulated
    ]
    areas_km2 = [flooded_map.summary.flood_area_km2 or 0 for flooded_map in maps]
    counts = [flooded_map.summary.people for flooded_map in maps if flooded_map.summary.people is not None]
    # Coarsest first, so that each overlap is measured on the finer of two grids.
    flooded_maps = sorted(
        (flooded_map for flooded_map in maps if flooded_map.summary.flood_area_km2),
        key=lambda flooded_map: -round(flooded_map.summary.pixel_m or 0),
    )
    overlaps = []
    for index, flooded_map in enumerate(flooded_maps):
        progress(index / len(flooded_maps), Message("comparing"))
        bounds = flooded_map.summary.bounds or ()
        if others := [other for other in flooded_maps[:index] if bounds_intersect(bounds, other.summary.bounds or ())]:
            overlaps.append(_load_overlap(flooded_map, others))
    return (
        sum(areas_km2) - sum(overlap.area_km2 for overlap in overlaps) if areas_km2 else None,
        sum(counts) - sum(overlap.population for overlap in overlaps) if counts else None,
    )


def _load_overlap(flooded_map: _FloodedMap, others: list[_FloodedMap]) -> FloodOverlap:
    # Where several of `others` overlap, the first is counted. That must be the densest, which the total retains.
    others = sorted(others, key=lambda other: -(other.summary.people or 0) / (other.summary.flood_area_km2 or 1))
    sources = [other.source for other in (flooded_map, *others)]
    owner = next((source for source in sources if source.event), sources[0])  # only an event's cache is private
    return summaries.load_cached(
        owner.cache_directory,
        [source.cache_key for source in sources],
        FloodOverlap,
        lambda: measure_flood_overlap(*flooded_map.open(), [other.open() for other in others]),
    )


def _list_channel_warnings(config_paths: Sequence[Path]) -> list[Message]:
    reasons = []
    for path in config_paths:
        with contextlib.suppress(InputError):  # an invalid file is a row of the overview
            config = read_config(path)
            failures = read_monitor_state(config).channel_failures
            reasons += [failures[name].message for name in config.channels if name in failures]
            reasons += config.invalid_channels.values()
    return [Message("alerts_not_delivered", reason=reason) for reason in reasons]


def list_mapped_events(workspace: Workspace) -> list[FloodEvent]:
    """Return the events of `workspace` that have a map or are damaged, oldest first."""
    return [event for event, state in reversed(store.list_events(workspace).items()) if not state or state.maps]


def compute_overview(
    workspace: Workspace,
    config_paths: Sequence[Path],
    events: Sequence[FloodEvent],
    now: datetime,
    progress: ProgressCallback = ignore_progress,
) -> Overview:
    """Return the overview of the areas in `config_paths` and of `events`. The event of an area is not repeated."""
    statuses, warnings = list_area_statuses(now, config_paths), _list_channel_warnings(config_paths)
    area_event_ids = {status.event_id for status in statuses}
    entries: list[AreaStatus | FloodEvent] = [*statuses, *(event for event in events if event.id not in area_event_ids)]
    sourced_rows = []
    with limit_gdal_cache():
        for index, entry in enumerate(entries):
            progress(0.9 * index / len(entries), Message("counting"))
            sourced_rows.append(
                _build_area_row(workspace, entry, now)
                if isinstance(entry, AreaStatus)
                else _build_event_row(entry, now)
            )
        totals = _compute_totals(sourced_rows, lambda done, stage: progress(0.9 + done / 10, stage))
    for root in {workspace.root, get_home_directory()}:
        summaries.remove_expired_entries(root / CACHE_DIRECTORY_NAME)
    if workspace.token and warnings:
        warnings = [Message("alerts_not_delivered", reason=Message("ask_the_host"))]
    return Overview(now, sort_rows([row for row, _ in sourced_rows]), *totals, warnings)


def build_overview(
    monitor_files: PathLike | Sequence[PathLike] = (), progress: ProgressCallback = ignore_progress
) -> Overview:
    """Summarise the last pass of many areas, and total them so that overlapping flood counts once.

    Args:
        monitor_files: The monitor files whose areas to include. By default, every watched area and event of the app.
        progress: As for `detect`.

    Returns:
        The totals, and a row for each area with its `state`, `trend`, `last_pass` and `problems`.

    Raises:
        InputError: If one of `monitor_files` is missing or invalid. A fault in one area is among its `problems`.

    Example:
        >>> overview = floodcore.build_overview()
        >>> overview.flood_area_km2, [(row.name, row.state) for row in overview.rows]
    """
    workspace = Workspace(get_home_directory())
    paths = [monitor_files] if isinstance(monitor_files, str | os.PathLike) else monitor_files
    config_paths = list({Path(path).resolve(): read_config(path).path for path in paths}.values())
    if config_paths:
        return compute_overview(workspace, config_paths, [], datetime.now(UTC), progress)
    events = list_mapped_events(workspace)
    return compute_overview(workspace, registry.list_config_paths(), events, datetime.now(UTC), progress)
