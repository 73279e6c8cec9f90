"""Select the baseline of a pass from an area's records: recent dry passes of the same track."""

import functools
from collections.abc import Sequence

import shapely

from floodcore.catalog.selection import DEFAULT_BASELINE_PASSES
from floodcore.monitoring.state import PassRecord

MIN_RELATIVE_COVERAGE = 0.9  # of the coverage that the best candidate shares with the pass
MIN_ADDED_COVERAGE = 0.05  # of the pass, for a partial candidate that extends the baseline
MIN_OVERLAP_FRACTION = 0.5


@functools.lru_cache(1024)
def parse_footprint(wkt: str) -> shapely.Geometry:
    return shapely.from_wkt(wkt)


def compute_overlap_fraction(record: PassRecord, other_records: Sequence[PassRecord]) -> float:
    """Return the fraction of the footprint of `record` that `other_records` cover."""
    footprint = parse_footprint(record.footprint)
    covered = shapely.union_all([parse_footprint(other.footprint) for other in other_records])
    return float((footprint & covered).area / footprint.area) if footprint.area else 0.0


def list_overlapping_maps(record: PassRecord, records: Sequence[PassRecord]) -> list[PassRecord]:
    """Return the mapped `records` that cover at least `MIN_OVERLAP_FRACTION` of `record`."""
    return [
        other
        for other in records
        if other.status == "mapped" and compute_overlap_fraction(record, [other]) >= MIN_OVERLAP_FRACTION
    ]


def is_known_dry(record: PassRecord, records: Sequence[PassRecord]) -> bool:
    """Return whether `record` is dry. An undecided one is if the maps directly before and after it are dry."""
    if record.is_dry is not None or record.status == "unusable":
        return bool(record.is_dry)
    maps = list_overlapping_maps(record, records)
    earlier = [other for other in maps if other.time < record.time]
    later = [other for other in maps if other.time > record.time]
    return bool(later) and all(other.is_dry for other in (*earlier[-1:], later[0]))


def select_baseline(record: PassRecord, records: Sequence[PassRecord], track: int | None = None) -> list[PassRecord]:
    """Return the dry `records` before `record` to compare it with, newest first, on `track` or else on its own."""
    candidates = [
        (other, overlap)
        for other in reversed(records)
        if other.track == (track or record.track)
        and other.time < record.time
        and is_known_dry(other, records)
        and (overlap := compute_overlap_fraction(record, [other]))
    ]
    max_overlap = max((overlap for _, overlap in candidates), default=0)
    baseline = [other for other, overlap in candidates if overlap >= MIN_RELATIVE_COVERAGE * max_overlap]
    del baseline[DEFAULT_BASELINE_PASSES:]
    for other, _ in candidates if max_overlap < 1 - MIN_ADDED_COVERAGE else ():
        covered_fraction = compute_overlap_fraction(record, baseline)
        if compute_overlap_fraction(record, [*baseline, other]) - covered_fraction >= MIN_ADDED_COVERAGE:
            baseline.append(other)
    return sorted(baseline, key=lambda other: other.time, reverse=True)


def select_other_track_baseline(record: PassRecord, records: Sequence[PassRecord]) -> list[PassRecord]:
    """Return the baseline of the other track that covers most of `record`, or an empty list if none overlaps it."""
    tracks = sorted({other.track for other in records} - {record.track})
    baselines = [select_baseline(record, records, track) for track in tracks]
    return max(baselines, key=lambda baseline: compute_overlap_fraction(record, baseline), default=[])
