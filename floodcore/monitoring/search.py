"""Search the catalogue for an area, and decide which of its passes need work. It downloads no scene."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta

from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.passes import DAYS_BEFORE, MAX_SLICE_GAP, SAME_PASS_TOLERANCE, SatellitePass, search_passes
from floodcore.catalog.selection import DEFAULT_BASELINE_PASSES, MIN_COVERAGE_FRACTION, REVISIT_DAYS
from floodcore.catalog.stac import TimeRange
from floodcore.catalog.swaths import clip_to_swaths
from floodcore.errors import CatalogError
from floodcore.messages.catalog import Message
from floodcore.monitoring import baselines
from floodcore.monitoring.state import AreaState, PassRecord
from floodcore.sar.orbits import is_consecutive_orbit

LATE_ARRIVAL_DAYS = 120  # each search goes this far back from the newest known pass
MAX_PUBLICATION_DELAY = timedelta(3)  # after it, a pass that the primary collection lacks is taken from another
MIN_COVERAGE_GAIN = 0.005  # of the area, for a new slice to cause a new revision


def _add_missing_passes(
    passes: list[SatellitePass], catalogue: Catalogue, state: AreaState, since: date, period: TimeRange
) -> list[SatellitePass]:
    """Return `passes` with those of `catalogue` of which they, and the records in `state`, lack more than half."""
    records = [record for record in state.passes if record.collection != catalogue.collection]
    references = [other for other in passes if other.day < since]

    def is_missing(candidate: SatellitePass) -> bool:
        if candidate.day < since and any(is_same_track(other, candidate) for other in references):
            return False
        known_passes = filter(None, [find_pass(candidate, passes), find_pass(candidate, records)])
        return all(other.coverage < MIN_COVERAGE_FRACTION * candidate.coverage for other in known_passes)

    candidates = [
        candidate
        for candidate in search_passes(catalogue, state.bbox, period)
        if datetime.now(UTC) - candidate.time > MAX_PUBLICATION_DELAY
        and candidate.items[0].properties.get("sar:instrument_mode", "IW") == "IW"  # no other mode can be preprocessed
        and is_missing(candidate)
    ]
    if catalogue.is_eodc:
        candidates = list(filter(is_missing, clip_to_swaths(candidates, state.bbox, since)))
    retained_passes = [other for other in passes if not find_pass(other, candidates)]
    return sorted(retained_passes + candidates, key=lambda other: other.time)


def _has_gap(passes: Sequence[SatellitePass], period: TimeRange) -> bool:
    """Return whether a revisit of half of the area is missing from `passes` in `period`."""
    times = [period[0], *(other.time for other in passes if other.coverage >= MIN_COVERAGE_FRACTION), period[1]]
    max_interval = timedelta(REVISIT_DAYS) + MAX_PUBLICATION_DELAY
    return any(later - earlier > max_interval for earlier, later in itertools.pairwise(times))


def search_area(
    catalogue: Catalogue, state: AreaState, since: date, on_error: Callable[[Message], object]
) -> list[SatellitePass]:
    """Return the passes over the area of `state` that may be new to it, oldest first.

    As in `fetch`, raw GRD and then the fallback supply what `catalogue` lacks. If it fails and the fallback is searched
    instead, its error is passed to `on_error`.
    """
    first_day, is_incremental = since - timedelta(DAYS_BEFORE), False
    if state.since == since and state.passes:
        late_arrival_day = state.passes[-1].day - timedelta(LATE_ARRIVAL_DAYS)
        is_incremental = late_arrival_day <= (state.search_from or date.max)
        first_day = max(first_day, min(late_arrival_day, state.search_from or date.max))
    start, end = period = datetime.combine(first_day, time(), UTC), datetime.now(UTC) + timedelta(1)
    if start >= end:
        return []
    try:
        passes = search_passes(catalogue, state.bbox, period)
    except CatalogError as error:
        if not (catalogue.fallback and is_incremental):  # no later search would return to the older passes
            raise
        on_error(error.message)
        return _add_missing_passes([], catalogue.fallback, state, since, period)
    for alternative in filter(None, [catalogue.grd_alternative, catalogue.fallback]):
        if alternative.is_grd or _has_gap(passes, period):
            with contextlib.suppress(CatalogError):  # the collection is optional, and a lasting gap is a stale area
                passes = _add_missing_passes(passes, alternative, state, since, period)
    return passes


def find_pass[Pass: (SatellitePass, PassRecord)](
    target: SatellitePass | PassRecord, passes: Sequence[Pass]
) -> Pass | None:
    """Return `target` among the chronological `passes`. Its time changes if an earlier slice reaches the catalogue."""
    index = bisect.bisect(passes, target.time - MAX_SLICE_GAP, key=lambda other: other.time)
    return passes[index] if index < len(passes) and passes[index].time < target.time + MAX_SLICE_GAP else None


def is_same_track(first: SatellitePass | PassRecord, second: SatellitePass | PassRecord) -> bool:
    """Compare the relative orbits, whose number steps up at the equator. Without them, compare the times of day."""
    half_day = timedelta(hours=12)
    time_offset = abs((first.time - second.time + half_day) % timedelta(1) - half_day)
    if first.orbit is None or second.orbit is None:
        return time_offset < MAX_SLICE_GAP
    return first.orbit == second.orbit or (
        first.direction == second.direction == "ascending"
        and is_consecutive_orbit(first.orbit, second.orbit)
        and time_offset < SAME_PASS_TOLERANCE
    )


def _has_new_slices(satellite_pass: SatellitePass, record: PassRecord) -> bool:
    return satellite_pass.coverage > record.coverage + MIN_COVERAGE_GAIN


def _has_better_baseline(record: PassRecord, records: Sequence[PassRecord]) -> bool:
    """Return whether `record` lacks a dry baseline, and one exists now."""
    flooded_scenes = (other.scene for other in records if other.is_dry is False)
    if record.status != "no_baseline" and set(record.baseline).isdisjoint(flooded_scenes):
        return False
    scenes = [other.scene for other in baselines.select_baseline(record, records)]
    return bool(scenes) and scenes != record.baseline


def _select_references(passes: Sequence[SatellitePass], target: SatellitePass, since: date) -> list[SatellitePass]:
    """Return the newest passes before `since` on the track of `target`, and the oldest, which may precede a flood."""
    candidates = [other for other in passes if other.day < since and is_same_track(other, target)]
    max_coverage = max((other.coverage for other in candidates), default=0)
    candidates = [other for other in candidates if other.coverage >= baselines.MIN_RELATIVE_COVERAGE * max_coverage]
    return candidates[:1] + candidates[1:][-DEFAULT_BASELINE_PASSES:]


def list_pending_passes(
    passes: Sequence[SatellitePass], records: Sequence[PassRecord], since: date
) -> list[SatellitePass]:
    """Return those of `passes` to process, oldest first, with the references of each track that has no map yet."""
    pending: dict[datetime, SatellitePass] = {}
    for satellite_pass in (other for other in passes if other.day >= since):
        record = find_pass(satellite_pass, records)
        if (
            not record
            or record.status == "reference"  # `since` has been moved back
            or _has_new_slices(satellite_pass, record)
            or _has_better_baseline(record, records)
        ):
            pending[satellite_pass.time] = satellite_pass
        if any(other.status == "mapped" and is_same_track(other, satellite_pass) for other in records):
            continue
        references = _select_references(passes, satellite_pass, since)
        if not (references or record):  # only another track can show whether this first pass is dry
            targets = [other for other in passes if other.day < since]
            references = [reference for target in targets for reference in _select_references(passes, target, since)]
        for reference in references:
            reference_record = find_pass(reference, records)
            if not reference_record or _has_new_slices(reference, reference_record):
                pending[reference.time] = reference
    return [pending[pass_time] for pass_time in sorted(pending)]
