"""Search a catalogue, select the passes for a flood, and fall back to a second catalogue."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from floodcore.catalog import bounding_box, swaths
from floodcore.catalog.bounding_box import DEFAULT_WIDTH_KM, BoundingBox
from floodcore.catalog.endpoints import DEFAULT_COLLECTION, PLANETARY_COMPUTER, Catalogue
from floodcore.catalog.passes import DAYS_AFTER, DAYS_BEFORE, SatellitePass, list_passes, parse_day
from floodcore.errors import CatalogError, InputError
from floodcore.io import limits
from floodcore.messages.catalog import Message

DEFAULT_BASELINE_PASSES = 3  # earlier passes
MIN_COVERAGE_FRACTION = 0.5
REVISIT_DAYS = 12  # a catalogue whose first pair comes later than this has a gap
LATE_PASS_DAYS = 5  # after so long, a pass may have missed much of a flood
EODC_TILE_KM = 300
KM_PER_DEGREE = 111  # of latitude


def compute_shared_coverage(before: SatellitePass, after: SatellitePass) -> float:
    return float((before.footprint & after.footprint).area / after.footprint.area * after.coverage)


def get_shared_bands(before: SatellitePass, after: SatellitePass) -> list[str]:
    return [band for band in after.bands if band in before.bands]


def is_same_orbit(first_pass: SatellitePass, second_pass: SatellitePass) -> bool:
    return first_pass.orbit is not None and first_pass.orbit == second_pass.orbit


@dataclass(frozen=True)
class PassSelection:
    """The passes to fetch. All are from one catalogue, because the difference between two could pass for flood."""

    bbox: BoundingBox
    day: date
    baseline: list[SatellitePass]  # the selected before pass comes first
    after: SatellitePass
    later: list[SatellitePass]
    warnings: list[Message]

    @property
    def bands(self) -> list[str]:
        return get_shared_bands(self.baseline[0], self.after)

    @property
    def coverage(self) -> float:
        return max(compute_shared_coverage(before, self.after) for before in self.baseline)

    def estimate_size_mb(self, passes: list[SatellitePass]) -> float:
        """Return the uncompressed size of `passes`: 4 bytes a pixel at 10 m, or 2 at 20 m in full EODC tile rows."""
        _, south, _, north = self.bbox
        area_km2 = bounding_box.compute_area_km2(self.bbox)
        rows_km2 = max(area_km2, (north - south) * KM_PER_DEGREE * EODC_TILE_KM)
        band_mb = 0.005 * rows_km2 if self.after.catalogue.is_eodc else 0.04 * area_km2
        return band_mb * len(self.bands) * sum(satellite_pass.coverage for satellite_pass in passes)


@dataclass(frozen=True)
class CatalogSearchResult:
    bbox: BoundingBox
    day: date
    catalogue: Catalogue
    all_passes: list[SatellitePass]  # oldest first, with those that are too late to be the after scene
    warnings: list[Message] = field(default_factory=list)

    @property
    def passes(self) -> list[SatellitePass]:
        return [
            satellite_pass for satellite_pass in self.all_passes if (satellite_pass.day - self.day).days <= DAYS_AFTER
        ]

    @property
    def pre_event_passes(self) -> list[SatellitePass]:
        return [satellite_pass for satellite_pass in self.passes if satellite_pass.day < self.day]

    @property
    def post_event_passes(self) -> list[SatellitePass]:
        return [satellite_pass for satellite_pass in self.passes if satellite_pass.day >= self.day]

    def rank_pre_event_passes(
        self, after: SatellitePass, orbit_reference: SatellitePass | None = None
    ) -> list[SatellitePass]:
        """Return the pre-event passes in the orbit of `orbit_reference` or `after`: same satellite first, then latest.

        Passes with much less shared coverage than the best are omitted.
        """
        candidates = [
            satellite_pass
            for satellite_pass in self.pre_event_passes
            if is_same_orbit(satellite_pass, orbit_reference or after) and get_shared_bands(satellite_pass, after)
        ]
        max_coverage = max((compute_shared_coverage(satellite_pass, after) for satellite_pass in candidates), default=0)
        candidates = [
            satellite_pass
            for satellite_pass in candidates
            if max_coverage and compute_shared_coverage(satellite_pass, after) >= 0.9 * max_coverage
        ]
        return sorted(
            candidates,
            key=lambda satellite_pass: (satellite_pass.satellite == after.satellite, satellite_pass.time),
            reverse=True,
        )

    def propose_pair(self) -> tuple[SatellitePass, SatellitePass]:
        """Return the first (before, after) pair that covers half of the area, or else the pair that covers most."""
        if not self.passes:
            raise CatalogError("no_passes", event=self.day)
        if not self.post_event_passes:
            raise CatalogError("no_pass_yet", event=self.day, last=self.passes[-1].day)
        if not self.pre_event_passes:
            raise CatalogError("no_pass_before", event=self.day, days_before=DAYS_BEFORE)
        pairs = [
            (ranked[0], after) for after in self.post_event_passes if (ranked := self.rank_pre_event_passes(after))
        ]
        if not pairs:
            raise CatalogError("no_same_orbit", event=self.day, days_before=DAYS_BEFORE)
        return max(pairs, key=lambda pair: min(compute_shared_coverage(*pair), MIN_COVERAGE_FRACTION))

    @property
    def rank(self) -> tuple[bool, ...]:
        """Sort key: has a pair, it covers half, it is timely, has passes before and after the event, has any pass."""
        availability = (bool(self.pre_event_passes and self.post_event_passes), bool(self.passes))
        with suppress(CatalogError):
            before, after = self.propose_pair()
            is_timely = (after.day - self.day).days <= REVISIT_DAYS
            return True, compute_shared_coverage(before, after) >= MIN_COVERAGE_FRACTION, is_timely, *availability
        return False, False, False, *availability

    def find_pass(self, name: str) -> SatellitePass:
        """Return the pass for `name`: its key, or its day with enough of its time to be unique."""
        digits = re.sub(r"\D", "", name)
        candidates = [
            satellite_pass
            for satellite_pass in self.all_passes
            if len(digits) >= 8 and satellite_pass.key.replace("T", "").startswith(digits)
        ]
        if len(candidates) > 1:
            raise InputError(
                "which_pass",
                name,
                passes=", ".join(f"{satellite_pass.time:%Y-%m-%dT%H:%M}" for satellite_pass in candidates),
            )
        if not candidates:
            raise CatalogError("passes_gone")
        return candidates[0]

    def select_passes(
        self,
        selected_names: tuple[str, str] | None = None,
        baseline_count: int = DEFAULT_BASELINE_PASSES,
        include_later: bool = False,
    ) -> PassSelection:
        """Return the proposed passes, or the (before, after) `selected_names`. The baseline is from one orbit."""
        if not 1 <= baseline_count <= limits.MAX_DATES:
            raise InputError("baseline_out_of_range", baseline_count, most=limits.MAX_DATES)
        before, after = map(self.find_pass, selected_names) if selected_names else self.propose_pair()
        if before.time >= after.time:
            raise InputError("passes_out_of_order", f"{before.day} and {after.day}")
        if not (bands := set(get_shared_bands(before, after))):
            raise CatalogError("passes_share_no_band")
        if not compute_shared_coverage(before, after):
            raise CatalogError("passes_share_no_ground")
        other_pre_passes = [
            satellite_pass
            for satellite_pass in self.rank_pre_event_passes(after, before)
            if satellite_pass.time < after.time and satellite_pass != before
        ]
        later_passes = [
            satellite_pass
            for satellite_pass in self.all_passes
            if include_later and satellite_pass.time > after.time and is_same_orbit(satellite_pass, after)
        ]
        warnings = self.warnings + [Message("different_orbits")] * (not is_same_orbit(before, after))
        if (days := (after.day - self.day).days) >= LATE_PASS_DAYS:
            warnings.append(Message("after_pass_late", days=days))
        return PassSelection(
            bbox=self.bbox,
            day=self.day,
            baseline=[
                satellite_pass for satellite_pass in (before, *other_pre_passes) if bands <= set(satellite_pass.bands)
            ][:baseline_count],
            after=after,
            later=[
                satellite_pass
                for satellite_pass in later_passes
                if bands <= set(satellite_pass.bands) and compute_shared_coverage(before, satellite_pass)
            ],
            warnings=warnings,
        )


def list_collection_warnings(catalogue: Catalogue) -> list[Message]:
    """Return the warnings that apply to every map of scenes from `catalogue`."""
    return [Message("eodc_scenes")] * catalogue.is_eodc + [Message("grd_scenes")] * catalogue.is_grd


def search_catalogue(catalogue: Catalogue, bbox: BoundingBox, day: date, *warnings: Message) -> CatalogSearchResult:
    passes = list_passes(catalogue, bbox, day)
    if catalogue.is_eodc:
        passes = swaths.clip_to_swaths(passes, bbox, day)
    return CatalogSearchResult(bbox, day, catalogue, passes, [*warnings, *list_collection_warnings(catalogue)])


def search_fallback_catalogue(
    catalogue: Catalogue, bbox: BoundingBox, day: date, error: CatalogError
) -> CatalogSearchResult:
    """Search the fallback of `catalogue`, which failed with `error`. Re-raise that if the fallback lacks passes."""
    if not (fallback := catalogue.fallback):
        raise error
    try:
        search_result = search_catalogue(fallback, bbox, day, Message("first_catalogue_failed", reason=error.message))
    except CatalogError as fallback_error:
        raise CatalogError(
            "both_catalogues_failed", first=error.message, second=fallback_error.message
        ) from fallback_error
    if not (search_result.pre_event_passes and search_result.post_event_passes):
        raise error
    return search_result


def search_with_fallback(catalogue: Catalogue, bbox: BoundingBox, day: date) -> CatalogSearchResult:
    """Search `catalogue`. If it fails or lacks a good pair, return a better result of its GRD or its fallback."""
    try:
        primary_result = search_catalogue(catalogue, bbox, day)
    except CatalogError as error:
        return search_fallback_catalogue(catalogue, bbox, day, error)
    if not all(primary_result.rank) and (grd_catalogue := catalogue.grd_alternative):
        with suppress(CatalogError):  # a STAC API need not have this collection
            grd_result = search_catalogue(grd_catalogue, bbox, day, Message("rtc_lacks_pair"))
            primary_result = max(primary_result, grd_result, key=lambda search_result: search_result.rank)
    if all(primary_result.rank) or not (fallback := catalogue.fallback):
        return primary_result
    try:
        fallback_result = search_catalogue(fallback, bbox, day, Message("first_catalogue_lacks_pair"))
    except CatalogError as error:
        return replace(
            primary_result,
            warnings=[*primary_result.warnings, Message("second_catalogue_failed", reason=error.message)],
        )
    return fallback_result if fallback_result.rank > primary_result.rank else primary_result


def find_passes(
    bbox: BoundingBox | str,
    event: date | str,
    catalog: str = PLANETARY_COMPUTER,
    collection: str = DEFAULT_COLLECTION,
    *,
    width_km: float = DEFAULT_WIDTH_KM,
) -> list[SatellitePass]:
    """List the satellite's passes over an area, from 60 days before an event to 24 after.

    Args:
        bbox: West, south, east and north, in degrees; or the name of a town, as `find_towns` takes it.
        event: The day of the flood.
        catalog: The URL of a STAC API. If the default has no good pair, its raw GRD and then EODC are tried.
        collection: Its collection of terrain-corrected scenes.
        width_km: The width of the square around a town.

    Returns:
        The passes of one catalogue, oldest first. The slices of one pass count as one.

    Example:
        >>> passes = floodcore.find_passes((43.85, 36.05, 44.2, 36.3), "2021-12-17")
    """
    return search_with_fallback(
        Catalogue(catalog, collection), bounding_box.resolve_bbox(bbox, width_km), parse_day(event)
    ).passes
