"""The status of each watched area, from stored state alone: its passes, and whether it is stale or failing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

import shapely

from floodcore.catalog import bounding_box
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.errors import InputError
from floodcore.messages.catalog import Message
from floodcore.monitoring import registry
from floodcore.monitoring.config import AreaConfig, MonitorConfig, read_config
from floodcore.monitoring.state import AreaState, Failure, PassRecord, WatchedArea, locate_areas, read_monitor_state

MIN_OBSERVED_FRACTION = 0.5  # of its footprint, for a pass to be usable
MIN_REVISITED_FRACTION = 0.9  # of the extent that any pass has mapped
MIN_COVERED_FRACTION = 0.9  # of the area


@dataclass(frozen=True)
class AreaStatus:
    name: str
    config_path: Path
    area: WatchedArea | None = None  # None if its entry, or the whole monitor file, is invalid
    bbox: BoundingBox | None = None
    event_id: str | None = None  # None until it has a map. `events.sync_event` creates the event
    passes: list[PassRecord] = field(default_factory=list)  # the mapped ones, oldest first
    last_run: datetime | None = None  # of its monitor file
    failure: Message | None = None  # why the last run failed, or why the area cannot run
    warnings: list[Message] = field(default_factory=list)  # why no alert may not mean no flood, including staleness


def is_usable(record: PassRecord) -> bool:
    return record.status == "mapped" and record.observed_fraction >= MIN_OBSERVED_FRACTION


def _find_revisit_time(usable_passes: list[PassRecord], mapped_extent: shapely.Geometry) -> datetime:
    """Return the latest time since which `usable_passes` have covered nearly all of `mapped_extent`."""
    revisited_extent = shapely.Polygon()
    for record in reversed(usable_passes):
        revisited_extent |= shapely.from_wkt(record.footprint)
        if revisited_extent.area >= MIN_REVISITED_FRACTION * mapped_extent.area:
            return record.time
    return usable_passes[0].time


def describe_unmapped_pass(name: str, record: PassRecord) -> Message:
    if record.is_dry is None and record.flood_area_km2:
        return Message("pass_possibly_flooded", subject=name, day=record.day, area_km2=record.flood_area_km2)
    return Message("pass_without_baseline", subject=name, day=record.day)


def collect_warnings(area: AreaConfig, state: AreaState | None, now: datetime) -> list[Message]:
    """Return the reasons why a flood in `area` could go without an alert at `now`, other than a failure."""
    passes = state.passes if state else []
    usable_passes = list(filter(is_usable, passes))
    stale_before = now - timedelta(min(area.stale_days, (now.date() - date(2000, 1, 1)).days))
    warnings = []
    if area.since > now.date() + timedelta(1):  # it is tomorrow already in the far east
        warnings.append(Message("area_not_started", subject=area.name, day=area.since))
    elif state and usable_passes:
        mapped_extent = shapely.union_all([shapely.from_wkt(record.footprint) for record in usable_passes])
        if (revisit_time := _find_revisit_time(usable_passes, mapped_extent)) < stale_before:
            warnings.append(Message("area_stale", subject=area.name, day=revisit_time.date()))
        if (fraction := mapped_extent.area / bounding_box.to_geometry(state.bbox).area) < MIN_COVERED_FRACTION:
            warnings.append(Message("area_partly_covered", subject=area.name, fraction=fraction))
    elif datetime.combine(area.since, time(), UTC) < stale_before:
        warnings.append(Message("area_never_mapped", subject=area.name, day=area.since))
    latest_passes = {record.track: record for record in passes if record.time >= stale_before or record is passes[-1]}
    return warnings + [
        describe_unmapped_pass(area.name, record) for record in latest_passes.values() if record.status == "no_baseline"
    ]


def _get_area_status(
    config: MonitorConfig, area: WatchedArea, failure: Failure | None, last_run: datetime | None, now: datetime
) -> AreaStatus:
    try:
        state = area.read_state()
        bbox = state.bbox if state else area.config.resolve_bbox()
    except InputError as error:
        return AreaStatus(area.name, config.path, area, last_run=last_run, failure=error.message)
    passes = state.mapped_passes if state else []
    return AreaStatus(
        name=area.name,
        config_path=config.path,
        area=area,
        bbox=bbox,
        event_id=state.id if state and passes else None,
        passes=passes,
        last_run=last_run,
        failure=failure.message if failure else None,
        warnings=collect_warnings(area.config, state, now),
    )


def get_area_statuses(config: MonitorConfig, now: datetime | None = None) -> list[AreaStatus]:
    """Return the status of each area of `config` at `now`, followed by its invalid areas. It makes no request."""
    monitor_state = read_monitor_state(config)
    now = now or datetime.now(UTC)
    return [
        _get_area_status(config, area, monitor_state.area_failures.get(area.name), monitor_state.last_run, now)
        for area in locate_areas(config)
    ] + [AreaStatus(name, config.path, failure=message) for name, message in config.invalid_areas.items()]


def list_area_statuses(now: datetime | None = None, config_paths: Sequence[Path] | None = None) -> list[AreaStatus]:
    """Return the areas of `config_paths`, by default the registered files. An invalid file is one failing area."""
    statuses = []
    for path in registry.list_config_paths() if config_paths is None else config_paths:
        try:
            statuses += get_area_statuses(read_config(path), now)
        except InputError as error:
            statuses.append(AreaStatus(path.name, path, failure=error.message))
    return statuses
