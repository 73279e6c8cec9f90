"""Exposure of population, land and assets to a flood, from user-supplied layers."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NotRequired, TypedDict, cast, get_args

import numpy as np

from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.analysis.exposure import check_first
from floodcore.analysis.exposure.accuracy import DistrictAccuracyRow, build_accuracy_rows
from floodcore.analysis.exposure.check_first import CheckFirstRow
from floodcore.analysis.exposure.facilities import rank_facility_type
from floodcore.analysis.exposure.zonal import (
    STRATA_SHAPE,
    ZonalStatistics,
    ZonalSums,
    compute_zonal_statistics,
)
from floodcore.analysis.field_reports import FieldReportRow, compare_field_reports
from floodcore.analysis.roads.accessibility import AccessReport, AccessState, assess_access
from floodcore.analysis.terrain.depth import DEPTH_BAND_LABELS
from floodcore.errors import InputError
from floodcore.layers.config import Layers
from floodcore.layers.counts import LayerCountRow
from floodcore.layers.districts import District
from floodcore.layers.providers.worldcover import WORLDCOVER_CLASSES
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import mark_translatable
from floodcore.results.classes import OUTSIDE_AOI, PIXEL_VALUES, PRE_EVENT_WATER, UNOBSERVED, has_probability, is_flood
from floodcore.results.exclusion import EXCLUSION_CLASSES, ExclusionClass, FloodPlausibility
from floodcore.results.histogram import HIGH_CONFIDENCE_THRESHOLD, LOW_CONFIDENCE_THRESHOLD
from floodcore.results.result import ResultLike, to_result
from floodcore.types import Array

DRY_STATE, FLOODED_STATE, UNOBSERVED_STATE, OUTSIDE_STATE = PIXEL_STATES = range(4)
OUTSIDE_DISTRICTS = mark_translatable("Outside any district")
MIN_OUTSIDE_FRACTION = 0.01  # of the flood or of its population, for a warning. Less can be gaps between boundaries
ASSUMED_UNITS = {"population_units_assumed": {"population": "people"}, "dem_units_assumed": {"dem": "metres"}}
FacilityState = Literal[
    "flooded", "probably flooded", "possibly flooded", "not observed", "hidden", "in earlier water", "no flood seen"
]


class ExposureTotals(TypedDict):
    flooded: float
    unobserved: float
    mapped: float  # the total on the map
    low: float  # flood that is very likely, and not among buildings
    high: float  # flood that is possible
    among_buildings: float  # a part of `flooded`, with much lower confidence
    hidden: float  # in the exclusion mask, with no flood detected
    hidden_beside_flood: float  # the part of `hidden` that is possibly or probably flooded
    probably_flooded: float | None  # a part of `hidden_beside_flood`. None without a DEM


class ExposureRow(TypedDict):
    """The amounts in one class of pixels. The last four keys are present only with their layers."""

    area_km2: float
    people: NotRequired[float]
    buildings: NotRequired[float]
    facilities: NotRequired[float]
    road_km: NotRequired[float]


class DepthRow(ExposureRow):
    depth: str


class ExclusionRow(ExposureRow):
    ground: str


class DistrictRow(TypedDict):
    """District statistics, None if it is unobserved. The last five keys are present only with their layers."""

    district: str
    code: str | None
    parent: str | None
    flooded_km2: float | None
    flooded_share: float | None
    observed_km2: float
    unobserved_share: float
    hidden_share: float
    possibly_flooded_km2: float  # hidden ground that is possibly or probably flooded
    people: NotRequired[float | None]
    buildings: NotRequired[float | None]
    facilities: NotRequired[float | None]
    road_km: NotRequired[float | None]
    possibly_flooded_people: NotRequired[float]


class LandCoverRow(TypedDict):
    land_cover: str
    flooded_km2: float


class FacilityRow(TypedDict):
    facility: str
    type: str
    state: FacilityState
    longitude: float
    latitude: float
    district: str | None
    depth_m: float | None  # None unless it is flooded or probably flooded, and there is a DEM
    distance_to_flood_m: int | None  # to the nearest 10. None if the map has no flood
    access: AccessState  # "unknown" without roads


@dataclass
class Impact:
    """The flooded, unobserved and total amount of each layer, with tables by district, land cover and depth."""

    totals: dict[str, ExposureTotals] = field(default_factory=dict)
    districts: list[DistrictRow] = field(default_factory=list)  # worst first
    land_cover: list[LandCoverRow] = field(default_factory=list)
    facilities: list[FacilityRow] = field(default_factory=list)  # all on the map, worst first
    district_shapes: list[Any] = field(default_factory=list, repr=False)  # in the result's pixels, in the same order
    warnings: list[Message] = field(default_factory=list)
    depths: list[DepthRow] = field(default_factory=list)  # of the observed flood, if there is a DEM
    hidden: list[ExclusionRow] = field(default_factory=list)  # the rows are disjoint
    access: AccessReport | None = None  # if there are roads. It has its own warnings
    outside_districts: DistrictRow | None = None  # the rest of the map, if any flood lies outside every district
    population_nodata_share: float = 0.0  # of the map. No one is counted there
    layer_counts: list[LayerCountRow] = field(default_factory=list)  # features read, counted and dropped
    check_first: list[CheckFirstRow] = field(default_factory=list)  # most people on possibly flooded ground first
    district_accuracy: list[DistrictAccuracyRow] = field(default_factory=list)  # if the result has a reference
    # (cell, 3): column and row in the result's pixels, and people on flooded or possibly flooded ground
    affected_population: Array = field(default_factory=lambda: np.zeros((0, 3)), repr=False, compare=False)
    field_reports: list[FieldReportRow] = field(default_factory=list)  # those that disagree with the map first

    @property
    def district_table(self) -> list[DistrictRow]:
        """`districts`, followed by `outside_districts` if there is one."""
        return [*self.districts, self.outside_districts] if self.outside_districts else self.districts

    @property
    def outside_districts_share(self) -> float:
        """The fraction of the flooded area that lies outside every district."""
        outside_km2 = self.outside_districts["flooded_km2"] if self.outside_districts else None
        return outside_km2 / self.totals["area_km2"]["flooded"] if outside_km2 else 0.0

    @property
    def assumed_units(self) -> dict[str, str]:
        """By layer, the unit that was assumed because neither the file nor `Layers` states one."""
        return {layer: unit for warning in self.warnings for layer, unit in ASSUMED_UNITS.get(warning.code, {}).items()}

    @property
    def qualifiers(self) -> dict[str, float | str]:
        """The gaps in coverage and the assumed units that apply to the totals, as keys for JSON and CSV."""
        values: dict[str, float | str] = {
            "population_nodata_share": self.population_nodata_share,
            "outside_districts_share": self.outside_districts_share,
            **{f"assumed_{layer}_units": unit for layer, unit in self.assumed_units.items()},
        }
        return {key: value for key, value in values.items() if value}

    @property
    def district_labels(self) -> list[str]:
        """The districts' names in the same order. One that repeats is followed by its parent and its code."""
        return _label_districts([(row["district"], row["parent"], row["code"]) for row in self.districts])


def _label_districts(districts: list[tuple[str, str | None, str | None]]) -> list[str]:
    """Return the name of each (name, parent, code), followed by the other two if it repeats."""
    name_counts = Counter(name for name, _, _ in districts)
    labels = []
    for name, parent, code in districts:
        details = [detail for detail in (parent, code) if detail and detail != name]
        labels.append(f"{name} ({', '.join(details)})" if details and name_counts[name] > 1 else name)
    return labels


def _build_state_table(threshold: float) -> Array:
    """Return a lookup table from pixel value to one of `PIXEL_STATES` at `threshold`."""
    states = np.full(len(PIXEL_VALUES), DRY_STATE)
    states[is_flood(PIXEL_VALUES, threshold)] = FLOODED_STATE
    states[UNOBSERVED] = UNOBSERVED_STATE
    states[OUTSIDE_AOI] = OUTSIDE_STATE
    return states


def _sum_by_state(zonal_sums: ZonalSums, states: Array, zone_count: int) -> Array:
    """Return the sums as a (zone, amount, state) array, without pixels outside the AOI."""
    keys = zonal_sums.zones * len(PIXEL_STATES) + states[zonal_sums.pixel_values]
    totals = [
        np.bincount(keys, amounts, zone_count * len(PIXEL_STATES)).reshape(zone_count, len(PIXEL_STATES))
        for amounts in zonal_sums.amounts.T
    ]
    return np.stack(totals, 1)[..., :OUTSIDE_STATE].astype(float)


def _build_district_row(
    district: District, amounts: dict[str, list[float]], outside_km2: float, excluded_km2: float, plausible: Array
) -> DistrictRow:
    area_by_state = amounts["area_km2"]
    observed_km2 = area_by_state[DRY_STATE] + area_by_state[FLOODED_STATE]
    row = DistrictRow(
        district=district.name,
        code=district.code,
        parent=district.parent,
        flooded_km2=area_by_state[FLOODED_STATE] if observed_km2 else None,
        flooded_share=area_by_state[FLOODED_STATE] / observed_km2 if observed_km2 else None,
        observed_km2=observed_km2,
        unobserved_share=(area_by_state[UNOBSERVED_STATE] + outside_km2) / (sum(area_by_state) + outside_km2),
        hidden_share=excluded_km2 / (sum(area_by_state) + outside_km2),
        possibly_flooded_km2=float(plausible[check_first.AREA]),
    )
    counts = {
        amount_name: values[FLOODED_STATE] if observed_km2 else None
        for amount_name, values in amounts.items()
        if amount_name != "area_km2"
    }
    if "people" in amounts:
        counts["possibly_flooded_people"] = float(plausible[check_first.POPULATION])
    return cast(DistrictRow, {**row, **counts})


def _build_district_rows(
    statistics: ZonalStatistics, states: Array, has_area: bool, plausible_by_zone: dict[int, Array]
) -> list[tuple[DistrictRow, Any]]:
    """Return (row, shape) pairs, worst affected first. If `has_area`, area outside the map is ignored.

    The row for the pixels outside every district has the shape None.
    """
    districts = [*statistics.districts, District(OUTSIDE_DISTRICTS, None, None, None, 0.0)]
    by_zone = _sum_by_state(statistics.by_district, states, 2 * len(districts))
    district_sums = (by_zone[::2] + by_zone[1::2]).tolist()
    zones, pixel_values, amounts_km2 = (
        statistics.by_district.zones,
        statistics.by_district.pixel_values,
        statistics.by_district.amounts[:, 0],
    )
    excluded_areas_km2 = np.bincount(
        zones, amounts_km2 * ((states[pixel_values] == DRY_STATE) & has_probability(pixel_values)), len(by_zone)
    )[1::2]
    plausible_sums = np.zeros((len(districts), len(check_first.AMOUNT_INDICES)))
    for zone, zone_amounts in plausible_by_zone.items():
        plausible_sums[min(zone, len(statistics.districts))] += zone_amounts
    rows = []
    for district, amount_sums, excluded_km2, plausible in zip(
        districts, district_sums, excluded_areas_km2.tolist(), plausible_sums, strict=True
    ):
        amounts = dict(zip(statistics.amount_names, amount_sums, strict=True))
        if any(amounts["area_km2"]):
            outside_km2 = 0 if has_area else district.outside_area_m2 / 1e6
            rows.append((_build_district_row(district, amounts, outside_km2, excluded_km2, plausible), district.shape))
    return sorted(rows, key=lambda item: (-(item[0].get("people") or 0), -(item[0]["flooded_km2"] or 0)))


def check_outside_districts(
    row: Mapping[str, Any] | None, flooded_km2: float | None, flooded_population: float | None
) -> list[Message]:
    """Warn if `row`, which is outside every district, has a significant fraction of either total."""
    if not (row and flooded_km2):
        return []
    area_fraction = (row["flooded_km2"] or 0) / flooded_km2
    population_fraction = (row.get("people") or 0) / flooded_population if flooded_population else 0
    if max(area_fraction, population_fraction) < MIN_OUTSIDE_FRACTION:
        return []
    return [Message("flood_outside_districts", share=area_fraction)]


def _build_land_cover_rows(zonal_sums: ZonalSums, states: Array) -> list[LandCoverRow]:
    is_flooded = states[zonal_sums.pixel_values] == FLOODED_STATE
    areas_km2 = np.bincount(zonal_sums.zones[is_flooded], zonal_sums.amounts[is_flooded, 0])
    class_ids = sorted(np.flatnonzero(areas_km2).tolist(), key=lambda class_id: -areas_km2[class_id])
    is_worldcover = set(zonal_sums.zones.tolist()) <= {0, *WORLDCOVER_CLASSES}
    names = (WORLDCOVER_CLASSES if is_worldcover else {}) | {0: "No land cover data"}
    return [
        LandCoverRow(land_cover=names.get(class_id, f"Class {class_id}"), flooded_km2=float(areas_km2[class_id]))
        for class_id in class_ids
    ]


class _ExposureMasks:
    """Class masks at a threshold, for pixels or rows of `ZonalSums` with the given values and strata."""

    def __init__(self, pixel_values: Array, strata: Array, threshold: float) -> None:
        self.exclusion_class, plausibility, self.depth_band = np.unravel_index(strata, STRATA_SHAPE)
        self.pixel_values = pixel_values
        self.is_flooded = is_flood(PIXEL_VALUES, threshold)[pixel_values]
        self.is_among_buildings = self.is_flooded & (self.exclusion_class == ExclusionClass.BUILT_UP)
        self.is_very_likely = (
            is_flood(PIXEL_VALUES, max(threshold, HIGH_CONFIDENCE_THRESHOLD))[pixel_values] & ~self.is_among_buildings
        )
        self.is_possible = is_flood(PIXEL_VALUES, min(threshold, LOW_CONFIDENCE_THRESHOLD))[pixel_values]
        self.is_hidden = (
            has_probability(pixel_values) & ~self.is_flooded & (self.exclusion_class != ExclusionClass.OPEN)
        )
        self.is_possibly_flooded = self.is_hidden & (plausibility != FloodPlausibility.REMOTE)
        self.is_probably_flooded = self.is_hidden & (plausibility == FloodPlausibility.PROBABLE)


def _sum_amounts(statistics: ZonalStatistics, row_mask: Array) -> dict[str, float]:
    return dict(zip(statistics.amount_names, statistics.by_stratum.amounts[row_mask].sum(0).tolist(), strict=True))


def _compute_totals(statistics: ZonalStatistics, masks: _ExposureMasks, has_dem: bool) -> dict[str, ExposureTotals]:
    def sum_by_class(values: Array) -> ExposureTotals:
        return ExposureTotals(
            flooded=float(values @ masks.is_flooded),
            unobserved=float(values @ (masks.pixel_values == UNOBSERVED)),
            mapped=float(values @ (masks.pixel_values != OUTSIDE_AOI)),
            low=float(values @ masks.is_very_likely),
            high=float(values @ masks.is_possible),
            among_buildings=float(values @ masks.is_among_buildings),
            hidden=float(values @ masks.is_hidden),
            hidden_beside_flood=float(values @ masks.is_possibly_flooded),
            probably_flooded=float(values @ masks.is_probably_flooded) if has_dem else None,
        )

    return dict(zip(statistics.amount_names, map(sum_by_class, statistics.by_stratum.amounts.T), strict=True))


def _build_depth_rows(statistics: ZonalStatistics, masks: _ExposureMasks) -> list[DepthRow]:
    rows = [
        cast(DepthRow, {"depth": name, **_sum_amounts(statistics, masks.is_flooded & (masks.depth_band == band))})
        for band, name in enumerate(DEPTH_BAND_LABELS)
    ]
    return rows if rows[-1]["area_km2"] else rows[:-1]  # the last band is for unknown depths


def _build_exclusion_rows(statistics: ZonalStatistics, masks: _ExposureMasks) -> list[ExclusionRow]:
    row_classes = np.select(
        [masks.is_among_buildings, masks.is_probably_flooded, masks.is_possibly_flooded, masks.is_hidden],
        [
            ExclusionClass.FLOOD_AMONG_BUILDINGS,
            ExclusionClass.PROBABLY_FLOODED,
            ExclusionClass.POSSIBLY_FLOODED,
            masks.exclusion_class,
        ],
    )
    return [
        cast(ExclusionRow, {"ground": name, **_sum_amounts(statistics, row_classes == exclusion_class)})
        for exclusion_class, (name, _) in EXCLUSION_CLASSES.items()
        if (row_classes == exclusion_class).any()
    ]


def _build_facility_rows(
    statistics: ZonalStatistics, threshold: float, access: AccessReport | None
) -> list[FacilityRow]:
    if not statistics.distances:
        return []
    pixel_values = np.array([facility.pixel_value for facility in statistics.facilities])
    masks = _ExposureMasks(pixel_values, np.array([facility.stratum for facility in statistics.facilities]), threshold)
    # In the order of `FacilityState`, which is worst first.
    state_masks = [
        masks.is_flooded,
        masks.is_probably_flooded,
        masks.is_possibly_flooded,
        pixel_values == UNOBSERVED,
        masks.is_hidden,
        pixel_values == PRE_EVENT_WATER,
    ]
    ranks = np.select(state_masks, range(len(state_masks)), len(state_masks))
    states = get_args(FacilityState)
    is_in_water = masks.is_flooded | masks.is_probably_flooded
    distances_m = statistics.distances.compute_distances_m(threshold)
    rows = []
    type_ranks = np.array([rank_facility_type(facility.type) for facility in statistics.facilities])
    for index in np.lexsort((distances_m, type_ranks, ranks)).tolist():
        facility = statistics.facilities[index]
        if facility.pixel_value == OUTSIDE_AOI:
            continue
        has_depth = is_in_water[index] and math.isfinite(facility.below_water_m)
        rows.append(
            FacilityRow(
                facility=facility.name,
                type=facility.type,
                state=states[ranks[index]],
                longitude=round(facility.longitude, 6),
                latitude=round(facility.latitude, 6),
                district=statistics.facility_districts[index],
                depth_m=round(max(facility.below_water_m, 0.0), 1) if has_depth else None,
                distance_to_flood_m=10 * round(distances_m[index] / 10) if math.isfinite(distances_m[index]) else None,
                access=access.facilities[index]["access"] if access else "unknown",
            )
        )
    return rows


def _list_layer_counts(
    statistics: ZonalStatistics, totals: dict[str, ExposureTotals], access: AccessReport | None
) -> list[LayerCountRow]:
    """Return each layer's feature counts. A feature is off the map if its representative point is outside the AOI."""
    counts = statistics.feature_counts | {"settlements": access.settlement_count if access else None}
    mapped_counts: dict[str, int] = {
        layer: round(totals[layer]["mapped"]) for layer in ("buildings", "facilities") if layer in totals
    }
    mapped_counts |= {"settlements": len(access.settlements)} if access else {}
    return [
        count.limit_to(mapped_counts.get(layer, count.counted)).to_row(layer)
        for layer, count in counts.items()
        if count
    ]


def impact(result: ResultLike, layers: Layers | None = None) -> Impact:
    """Count the population and assets in the flood. A repeat call at another threshold reads no file again.

    Args:
        result: A result, or its folder.
        layers: Districts, population and other layers.

    Returns:
        The totals, the check first list, and tables of districts, land cover, facilities, depths, hidden ground and
        road access.

    Raises:
        AmbiguousInputError: If a layer can be read in two ways. Its message names the option that resolves it.

    Example:
        >>> floodcore.impact("run", floodcore.Layers(population="people.tif")).totals["people"]["flooded"]
    """
    result = to_result(result)
    if not result.grid.crs:
        raise InputError("impact_needs_georeference", result.record.title)
    layers = layers or Layers()
    result = apply_default_corrections(result, layers)
    statistics = compute_zonal_statistics(result, layers)
    states = _build_state_table(result.threshold)
    masks = _ExposureMasks(statistics.by_stratum.pixel_values, statistics.by_stratum.zones, result.threshold)
    totals = _compute_totals(statistics, masks, bool(layers.dem))
    access = assess_access(result, layers) if layers.roads else None
    warnings = list(statistics.warnings)
    field_reports, report_warnings = compare_field_reports(result, layers)
    warnings += report_warnings
    if layers.settlements and not layers.roads:
        warnings.append(Message("settlements_need_roads"))
    if "people" in totals and not totals["people"]["mapped"]:
        warnings.append(Message("population_empty"))
    plausible_by_zone = statistics.plausible_sums.sum_by_zone(result.threshold)
    zone_rows = _build_district_rows(statistics, states, result.record.has_area, plausible_by_zone)
    districts = [(row, shape) for row, shape in zone_rows if shape is not None]
    outside = next((row for row, shape in zone_rows if shape is None and row["flooded_km2"]), None)
    flooded_population = totals["people"]["flooded"] if "people" in totals else None
    warnings += check_outside_districts(outside, totals["area_km2"]["flooded"], flooded_population)
    facilities = _build_facility_rows(statistics, result.threshold, access)
    if access:
        pairs = zip(access.facilities, statistics.facilities, strict=True)
        access = replace(access, facilities=[row for row, facility in pairs if facility.pixel_value != OUTSIDE_AOI])
    labels = _label_districts([(district.name, district.parent, district.code) for district in statistics.districts])
    by_label = statistics.by_reference_label
    return Impact(
        totals=totals,
        districts=[row for row, _ in districts],
        land_cover=_build_land_cover_rows(statistics.by_land_cover, states),
        facilities=facilities,
        district_shapes=[shape for _, shape in districts],
        warnings=warnings,
        depths=_build_depth_rows(statistics, masks) if layers.dem else [],
        hidden=_build_exclusion_rows(statistics, masks),
        access=access,
        outside_districts=outside,
        field_reports=field_reports,
        layer_counts=_list_layer_counts(statistics, totals, access),
        population_nodata_share=statistics.population_gap,
        check_first=check_first.build_check_first_rows(
            plausible_by_zone, result.grid, labels, statistics.place_names, "people" in totals
        ),
        district_accuracy=build_accuracy_rows(
            by_label.zones, by_label.pixel_values, by_label.amounts[:, 0], labels, result.threshold
        ),
        affected_population=statistics.affected_population,
    )
