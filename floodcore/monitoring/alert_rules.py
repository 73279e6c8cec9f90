"""Decide whether a map raises an alert, and keep the alerted masks of an area consistent in any order of arrival."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from floodcore.analysis.corrections import Corrections, correct
from floodcore.analysis.exposure.impact import ExposureTotals, impact
from floodcore.io.raster import close_all_rasters
from floodcore.layers.config import Layers
from floodcore.monitoring.alerted_water import MaskComparison
from floodcore.monitoring.config import DEFAULT_ALERT_KM2
from floodcore.monitoring.state import Alert, PassRecord, WatchedArea
from floodcore.results.result import Result, read_result
from floodcore.utils import filesystem

MASKS_DIRECTORY_NAME = "alerted"
MIN_FULL_COVERAGE = 0.9  # of the area. A smaller pass cannot show that fewer people need checking


def count_people(result: Result, layers: Layers) -> ExposureTotals | None:
    """Return the population totals of `result`, or None if `layers` has no population on it."""
    if not layers.population:
        return None
    totals = impact(result, layers).totals["people"]
    return totals if totals["mapped"] else None


@dataclass(frozen=True)
class AlertTracker:
    area: WatchedArea
    layers: Layers

    @property
    def masks_directory(self) -> Path:
        return self.area.directory / MASKS_DIRECTORY_NAME

    def _compare(self, result: Result, records: Sequence[PassRecord]) -> MaskComparison:
        names = dict.fromkeys(record.alerted_mask for record in records)
        return MaskComparison(result, [self.masks_directory / name for name in names if name])

    def _count_people_at_new_water(self, comparison: MaskComparison) -> ExposureTotals | None:
        if not comparison.mask_paths:
            return count_people(comparison.result, self.layers)
        with filesystem.temporary_directory(self.area.directory) as directory:
            comparison.write_known_water(directory / "known.tif")
            corrections = Corrections(permanent_water=directory / "known.tif")
            totals = count_people(correct(comparison.result, directory / "new", corrections), self.layers)
            close_all_rasters()
        return totals

    def evaluate_map(self, record: PassRecord, result: Result, known_records: Sequence[PassRecord]) -> Alert | None:
        """Return the alert that `result` raises, given the alerted water of `known_records`, or None."""
        limits = self.area.config
        comparison = self._compare(result, known_records)
        if not (new_km2 := comparison.measure_new_water_km2()):
            return None
        alert = Alert(new_flood_km2=new_km2)
        km2_limit = limits.alert_km2 or (DEFAULT_ALERT_KM2 if record.people is None else None)
        if km2_limit and new_km2 >= km2_limit:
            return alert
        check_first_limit = limits.check_first_limit
        known_check_first = max((other.alerted_check_first_people for other in known_records), default=0)
        # On a dry pass, false positives beside a town would put its people on the list.
        has_more_to_check = not record.is_dry and record.check_first_people - known_check_first >= check_first_limit
        has_enough_people = limits.alert_people and (record.people or 0) >= limits.alert_people
        if (has_enough_people or has_more_to_check) and (totals := self._count_people_at_new_water(comparison)):
            if limits.alert_people and totals["flooded"] >= limits.alert_people:
                return replace(alert, new_people=totals["flooded"])
            if has_more_to_check and totals["hidden_beside_flood"] >= check_first_limit:
                return replace(alert, new_check_first_people=totals["hidden_beside_flood"])
        return None

    def _update_mask(self, record: PassRecord, result: Result, previous: PassRecord | None) -> None:
        comparison = self._compare(result, [previous] if previous else [])
        record.alerted_mask, record.alerted_check_first_people = None, 0.0
        if not (record.is_alerted or comparison.mask_paths):
            return
        name = (
            f"{record.key}-{secrets.token_hex(3)}.tif"  # the stored state refers to the old file until it is replaced
        )
        if not comparison.write_updated_mask(self.masks_directory / name, record.track, record.is_alerted):
            return
        record.alerted_mask = name
        known_check_first = previous.alerted_check_first_people if previous else 0.0
        if record.coverage >= MIN_FULL_COVERAGE:
            known_check_first = min(known_check_first, record.check_first_people)
        record.alerted_check_first_people = max(known_check_first, record.check_first_people * record.is_alerted)

    def add_map(self, record: PassRecord, result: Result, maps: Sequence[PassRecord]) -> None:
        """Evaluate `result`, the corrected map of `record`, and update the masks of `record` and of later `maps`.

        `maps` are the area's other mapped passes. For a late pass, water that a later map alerted is not new.
        """
        previous = next((other for other in reversed(maps) if other.time < record.time), None)
        later_maps = [other for other in maps if other.time > record.time]
        if alert := self.evaluate_map(record, result, [*filter(None, [previous]), record, *later_maps]):
            record.alerts = [*record.alerts, alert]
            record.is_alerted = record.is_alert_new = True
        self._update_mask(record, result, previous)
        for previous, later in zip([record, *later_maps], later_maps, strict=False):
            if (directory := self.area.get_map_directory(later)).exists():
                self._update_mask(later, read_result(directory), previous)

    def delete_unused_masks(self, records: Sequence[PassRecord]) -> None:
        used_names = {record.alerted_mask for record in records}
        for path in self.masks_directory.glob("*.tif"):
            if path.name not in used_names:
                with contextlib.suppress(OSError):
                    path.unlink()
