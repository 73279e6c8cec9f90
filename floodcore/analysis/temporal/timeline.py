"""Flood statistics over time, for any number of passes against one baseline."""

import functools
import itertools
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

import numpy as np
import shapely

from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.analysis.exposure.coverage import get_gap_warnings, measure_population_gap
from floodcore.analysis.exposure.impact import OUTSIDE_DISTRICTS, check_outside_districts
from floodcore.analysis.exposure.population import resample_population
from floodcore.analysis.missing_layers import list_other_warnings, summarize_missing_layers
from floodcore.analysis.temporal import change
from floodcore.analysis.temporal.alignment import check_alignment
from floodcore.analysis.temporal.stack import CHANGE_BY_TRANSITION, ChangeClass, PassStack, PassState, parse_pass_dates
from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import Layers
from floodcore.layers.counts import LayerCountRow
from floodcore.layers.districts import District, read_districts
from floodcore.layers.population import PopulationLayer, open_population
from floodcore.messages.catalog import Message
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.types import Array
from floodcore.utils.arrays import concatenate_ranges
from floodcore.utils.concurrency import map_parallel
from floodcore.utils.progress import ProgressCallback, ignore_progress, scale_progress

WINDOW_SIZE_PX = 512
AREA_INDEX, POPULATION_INDEX = range(2)
TRANSITION_SHAPE = (len(PassState), len(PassState))  # from a pixel's state in one pass to its state in the next
OBSERVED_STATES = slice(PassState.DRY, PassState.UNOBSERVED)


class PassStatistics(TypedDict):
    """Statistics of one pass, and its change since the previous pass.

    None means unknown: no pixel was observed, there is no population layer, or the maps have no georeference.
    """

    flooded_km2: float | None
    flooded_share: float | None  # of the observed area
    unobserved_km2: float | None
    unobserved_share: float
    people: float | None  # on flooded pixels
    people_unobserved: float | None
    newly_flooded_km2: float | None
    still_flooded_km2: float | None
    receded_km2: float | None
    flood_not_seen_again_km2: float | None  # previously flooded, and now unobserved or classed as pre-event water


class _PassIdentity(TypedDict):
    number: int
    date: str | None


class PassRow(PassStatistics, _PassIdentity):
    pass


class _DistrictIdentity(TypedDict):
    district: str
    code: str | None
    parent: str | None


class DistrictChangeRow(PassStatistics, _DistrictIdentity):
    """Statistics of a district at the last pass. Its area outside the maps counts as unobserved."""

    greatest_km2: float | None
    longest_days_at_least: int | None


class DurationRow(TypedDict):
    """The area with a given number of flooded passes and minimum flood duration."""

    passes_flooded: int
    days_at_least: int | None  # None without dates
    area_km2: float | None
    share: float  # of the greatest extent
    people: float | None
    not_yet_dry_share: float  # the fraction of this area that the last pass did not observe as dry


@dataclass
class Timeline:
    passes: list[PassRow]  # in chronological order
    greatest_km2: float | None  # flooded in at least one pass
    greatest_share: float  # of the mapped area
    greatest_people: float | None
    durations: list[DurationRow]  # longest first
    districts: list[DistrictChangeRow]  # worst first
    warnings: list[Message]
    results: list[Result] = field(repr=False)  # in the order of `passes`
    grid: Grid = field(repr=False)  # the first pass's grid, extended to contain the others
    outside_districts: DistrictChangeRow | None = None  # the rest of the maps, if any pass has flood there
    layer_counts: list[LayerCountRow] = field(default_factory=list)  # features read, counted and dropped

    @property
    def district_table(self) -> list[DistrictChangeRow]:
        """`districts`, followed by `outside_districts` if there is one."""
        return [*self.districts, self.outside_districts] if self.outside_districts else self.districts


class _WindowSums(NamedTuple):
    """Sums over one window. The last axis of the transition arrays is km² and population."""

    transitions: Array  # (pass, state before, state, 2)
    durations: dict[tuple[int, int], Array]  # by days and passes: km2, people, and km2 not yet dry
    district_indices: Array  # of the districts that intersect the window
    district_transitions: Array  # (district, state before, state, 2), at the last pass
    district_max_extent_km2: Array
    district_days: Array


def _sum_by_key(keys: Array, amounts: Sequence[Array], shape: tuple[int, ...]) -> Array:
    size = int(np.prod(shape))
    return np.stack([np.bincount(keys, values, size) for values in amounts], -1).reshape(*shape, len(amounts))


def _add_outside_runs(
    runs: tuple[Array, Array, Array], pixel_count: int, outside_index: int
) -> tuple[Array, Array, Array]:
    """Return `runs`, and a run with the index `outside_index` for each range of pixels that none of them covers."""
    starts, lengths, district_indices = runs
    order = np.argsort(starts)
    gap_starts = np.r_[0, np.maximum.accumulate((starts + lengths)[order])].astype(int)
    gap_lengths = np.r_[starts[order], pixel_count].astype(int) - gap_starts
    is_gap = gap_lengths > 0
    gap_indices = np.full(is_gap.sum(), outside_index)
    return np.r_[starts, gap_starts[is_gap]], np.r_[lengths, gap_lengths[is_gap]], np.r_[district_indices, gap_indices]


def _aggregate_window(pass_stack: PassStack, amounts: list[Array], runs: tuple[Array, Array, Array]) -> _WindowSums:
    states = pass_stack.states.reshape(len(pass_stack.passes), -1)
    earlier = [np.full_like(states[0], PassState.UNOBSERVED), *states[:-1]]
    transitions = [
        previous_states * np.uint8(len(PassState)) + current_states
        for previous_states, current_states in zip(earlier, states, strict=True)
    ]
    flood_counts = pass_stack.count_state(PassState.FLOOD).ravel()
    days = pass_stack.compute_min_flood_days().ravel()

    flooded_indices = np.flatnonzero(flood_counts)
    duration_keys, duration_indices = np.unique(
        days[flooded_indices].astype(int) * (len(states) + 1) + flood_counts[flooded_indices], return_inverse=True
    )
    still_wet_km2 = amounts[AREA_INDEX][flooded_indices] * (states[-1, flooded_indices] != PassState.DRY.value)
    duration_sums = _sum_by_key(
        duration_indices,
        [amounts[AREA_INDEX][flooded_indices], amounts[POPULATION_INDEX][flooded_indices], still_wet_km2],
        (len(duration_keys),),
    )

    starts, lengths, run_districts = runs
    districts, district_positions = np.unique(run_districts, return_inverse=True)
    pixels = concatenate_ranges(starts, lengths)
    district = np.repeat(district_positions, lengths)
    district_amounts = [values[pixels] for values in amounts]
    max_days = np.zeros(len(districts), "int32")
    np.maximum.at(max_days, district, days[pixels])
    return _WindowSums(
        np.stack([_sum_by_key(transition, amounts, TRANSITION_SHAPE) for transition in transitions]),
        {divmod(key, len(states) + 1): sums for key, sums in zip(duration_keys.tolist(), duration_sums, strict=True)},
        districts,
        _sum_by_key(
            district * len(PassState) ** 2 + transitions[-1][pixels],
            district_amounts,
            (len(districts), *TRANSITION_SHAPE),
        ),
        np.bincount(district, district_amounts[AREA_INDEX] * (flood_counts[pixels] > 0), len(districts)),
        max_days,
    )


def sort_by_date(results: Sequence[Result]) -> list[Result]:
    """Return `results` sorted by date, or in their input order if any has no date."""
    dates = parse_pass_dates(results)
    return [results[index] for index in sorted(range(len(dates)), key=dates.__getitem__)] or list(results)


def compute_common_grid(passes: Sequence[Result]) -> Grid:
    """Return the first grid, extended to contain all `passes`. Raises InputError if one overlaps no other."""
    first_grid = passes[0].grid
    if not first_grid.crs:
        return first_grid
    windows = [first_grid.compute_window(result.grid) for result in passes]
    for index, window in enumerate(windows):
        other_windows = windows[:index] + windows[index + 1 :]
        if other_windows and not any((window & other).size for other in other_windows):
            raise InputError("pass_apart", passes[index].folder.name)
    return first_grid.crop(functools.reduce(operator.or_, windows))


def _validate_passes(passes: list[Result], layers: Layers) -> None:
    if not passes:
        raise InputError("no_passes_given", "timeline")
    first = passes[0]
    for earlier, later in itertools.pairwise(passes):
        check_alignment(earlier, later, f"{earlier.folder.name} and {later.folder.name}")
    if not first.grid.crs and (layers.population or layers.districts):
        raise InputError("impact_needs_georeference", first.record.title)
    for first_pass, second_pass in itertools.combinations(passes, 2):
        if first_pass.folder == second_pass.folder or change.is_same_pass(first_pass, second_pass):
            raise InputError("pass_repeated", f"{first_pass.folder.name} and {second_pass.folder.name}")


def _collect_warnings(passes: list[Result]) -> list[Message]:
    warnings = [warning for pair in itertools.pairwise(passes) for warning in change.find_mismatches(*pair)]
    if not parse_pass_dates(passes):
        warnings.append(Message("passes_undated"))
    baselines = {(tuple(sorted(result.record.inputs.pre.paths)), result.record.inputs.pre.date) for result in passes}
    if len(baselines) > 1:
        warnings.append(Message("baselines_differ"))
    for pass_number, result in enumerate(passes, 1):
        pass_warnings = list_other_warnings(result.warnings)
        warnings += [Message("of_pass", number=pass_number, warning=warning) for warning in pass_warnings]
    warnings += summarize_missing_layers(warning for result in passes for warning in result.warnings)
    return list(dict.fromkeys(warnings))


class _TimelineAccumulator:
    """Accumulates `_WindowSums` incrementally, so that memory does not grow with the scene."""

    def __init__(self, passes: list[Result], districts: list[District], has_population: bool) -> None:
        self.passes = passes
        self.districts = districts = [*districts, District(OUTSIDE_DISTRICTS, None, None, None, 0.0)]
        self.has_population = has_population
        self.is_dated = bool(parse_pass_dates(passes))
        self.transitions = np.zeros((len(passes), *TRANSITION_SHAPE, 2))
        self.durations: dict[tuple[int, int], Array] = {}
        self.district_transitions = np.zeros((len(districts), *TRANSITION_SHAPE, 2))
        self.district_max_extent_km2 = np.zeros(len(districts))
        self.district_days = np.zeros(len(districts), int)

    def add(self, sums: _WindowSums) -> None:
        self.transitions += sums.transitions
        for key, amounts in sums.durations.items():
            self.durations[key] = self.durations.get(key, 0) + amounts
        self.district_transitions[sums.district_indices] += sums.district_transitions
        self.district_max_extent_km2[sums.district_indices] += sums.district_max_extent_km2
        np.maximum.at(self.district_days, sums.district_indices, sums.district_days)

    def replace_pass(self, index: int, other: _TimelineAccumulator) -> None:
        """Replace the sums over the observed pixels of pass `index` with those of the last pass of `other`."""
        self.transitions[index, :, OBSERVED_STATES] = other.transitions[-1, :, OBSERVED_STATES]
        if index == len(self.passes) - 1:
            self.district_transitions[:, :, OBSERVED_STATES] = other.district_transitions[:, :, OBSERVED_STATES]
            flooded_km2 = self.district_transitions[:, :, PassState.FLOOD, AREA_INDEX].sum(1)
            self.district_max_extent_km2 = np.maximum(self.district_max_extent_km2, flooded_km2)

    def to_optional_km2(self, area: float) -> float | None:
        """Return `area`, or None without a georeference, where areas are pixel counts."""
        return float(area) if self.passes[0].grid.crs else None

    def _compute_statistics(self, transition: Array, is_first: bool, outside_km2: float = 0) -> PassStatistics:
        area = transition[..., AREA_INDEX]
        state_totals = transition.sum(0)
        observed_km2 = state_totals[OBSERVED_STATES, AREA_INDEX].sum()
        unobserved_km2 = state_totals[PassState.UNOBSERVED, AREA_INDEX] + outside_km2
        is_compared = area[OBSERVED_STATES, OBSERVED_STATES].any()
        unconfirmed_flood_km2 = area[PassState.FLOOD, [PassState.WATER, PassState.UNOBSERVED]].sum()

        def sum_change_km2(change_class: ChangeClass) -> float | None:
            return (
                self.to_optional_km2(area[np.equal(CHANGE_BY_TRANSITION, change_class)].sum()) if is_compared else None
            )

        return PassStatistics(
            flooded_km2=self.to_optional_km2(state_totals[PassState.FLOOD, AREA_INDEX]) if observed_km2 else None,
            flooded_share=float(state_totals[PassState.FLOOD, AREA_INDEX] / observed_km2) if observed_km2 else None,
            unobserved_km2=self.to_optional_km2(unobserved_km2),
            unobserved_share=float(unobserved_km2 / (observed_km2 + unobserved_km2)),
            people=float(state_totals[PassState.FLOOD, POPULATION_INDEX])
            if observed_km2 and self.has_population
            else None,
            people_unobserved=float(state_totals[PassState.UNOBSERVED, POPULATION_INDEX])
            if self.has_population
            else None,
            newly_flooded_km2=sum_change_km2(ChangeClass.NEWLY_FLOODED),
            still_flooded_km2=sum_change_km2(ChangeClass.STILL_FLOODED),
            receded_km2=sum_change_km2(ChangeClass.RECEDED),
            flood_not_seen_again_km2=None if is_first else self.to_optional_km2(unconfirmed_flood_km2),
        )

    @property
    def max_extent_totals(self) -> Array:
        """The area, the population and the area not yet dry of the maximum flood extent."""
        return np.asarray(sum(self.durations.values(), np.zeros(3)))

    def build_pass_rows(self) -> list[PassRow]:
        rows = []
        for index, (result, transition) in enumerate(zip(self.passes, self.transitions, strict=True)):
            statistics = self._compute_statistics(transition, not index)
            if statistics["flooded_share"] is not None:  # the map's own figures, so that both round alike
                statistics["flooded_km2"] = result.flood_area_km2
                statistics["flooded_share"] = result.figures.flood_share
            rows.append(PassRow(number=index + 1, date=result.record.inputs.post.date, **statistics))
        return rows

    def collect_coverage_warnings(self) -> list[Message]:
        """Return a warning for each pass that observed only part of what the previous pass did."""
        return [
            Message("of_pass", number=number, warning=warning)
            for number, area in enumerate(self.transitions[:, OBSERVED_STATES, :, AREA_INDEX], 1)
            if area.any()
            for warning in change.get_coverage_warnings(float(area[:, OBSERVED_STATES].sum() / area.sum()))
        ]

    def build_duration_rows(self) -> list[DurationRow]:
        max_extent_km2 = self.max_extent_totals[AREA_INDEX]
        return [
            DurationRow(
                passes_flooded=flood_count,
                days_at_least=days if self.is_dated else None,
                area_km2=self.to_optional_km2(area),
                share=float(area / max_extent_km2),
                people=float(population) if self.has_population else None,
                not_yet_dry_share=float(still_wet_km2 / area),
            )
            for (days, flood_count), (area, population, still_wet_km2) in sorted(self.durations.items(), reverse=True)
        ]

    def build_district_rows(self) -> tuple[list[DistrictChangeRow], DistrictChangeRow | None]:
        """Return the districts, worst first, and the row for flood outside every district."""
        rows = {}
        has_area = all(
            result.record.has_area for result in self.passes
        )  # with an AOI, area outside the maps is ignored
        for index, district in enumerate(self.districts):
            transition = self.district_transitions[index]
            if not transition[:, : PassState.OUTSIDE, AREA_INDEX].any():
                continue
            outside_km2 = (
                0 if has_area else transition[:, PassState.OUTSIDE, AREA_INDEX].sum() + district.outside_area_m2 / 1e6
            )
            statistics = self._compute_statistics(transition, len(self.passes) == 1, outside_km2)
            max_extent_km2 = float(self.district_max_extent_km2[index])
            rows[index] = DistrictChangeRow(
                district=district.name,
                code=district.code,
                parent=district.parent,
                **statistics,
                greatest_km2=max_extent_km2 if max_extent_km2 or statistics["flooded_km2"] is not None else None,
                longest_days_at_least=int(self.district_days[index]) if max_extent_km2 and self.is_dated else None,
            )
        outside = rows.pop(len(self.districts) - 1, None)
        ranked = sorted(rows.values(), key=lambda row: (-(row["people"] or 0), -(row["flooded_km2"] or 0)))
        return ranked, outside if outside and outside["greatest_km2"] else None


def _accumulate_passes(
    passes: list[Result],
    grid: Grid,
    districts: list[District],
    population: PopulationLayer | None,
    progress: ProgressCallback,
) -> _TimelineAccumulator:
    """Return the sums of `passes` on `grid`. The shapes of `districts` are in its pixel coordinates."""
    rasterizer = PolygonRasterizer([district.shape for district in districts])

    def sum_window(window: PixelWindow) -> _WindowSums:
        row_km2 = grid.compute_row_areas_m2(window) / 1e6
        population_counts = (
            resample_population(population, grid, window).ravel() if population else np.zeros(window.size)
        )
        amounts = [np.repeat(row_km2, window.shape[1]), population_counts]
        runs = rasterizer.get_runs(window)
        if districts:
            runs = _add_outside_runs(runs, window.size, len(districts))
        return _aggregate_window(PassStack.read(passes, grid, window), amounts, runs)

    totals = _TimelineAccumulator(passes, districts, population is not None)
    windows = list(grid.window.iter_tiles(WINDOW_SIZE_PX))
    for window_index, sums in enumerate(map_parallel(sum_window, windows)):
        progress(window_index / len(windows), Message("comparing"))
        totals.add(sums)
    return totals


def _is_aligned(grid: Grid, other_grid: Grid) -> bool:
    """Return whether the pixels of `grid` coincide with pixels of `other_grid`."""
    cols, rows = grid.create_mesh()
    offset = grid.compute_offset_to(other_grid)
    other_cols, other_rows = other_grid.to_pixels(*grid.to_world(cols, rows), grid.crs)
    return offset is not None and np.allclose([other_rows - offset[0], other_cols - offset[1]], [rows, cols], 0, 0.01)


def _reproject_districts(districts: list[District], source_grid: Grid, target_grid: Grid) -> list[District]:
    def transform_pixels(cols: Array, rows: Array) -> tuple[Array, Array]:
        return target_grid.to_pixels(*source_grid.to_world(cols, rows), source_grid.crs)

    return [
        replace(district, shape=shapely.transform(district.shape, transform_pixels, interleaved=False))
        for district in districts
    ]


def timeline(
    results: Sequence[ResultLike], layers: Layers | None = None, progress: ProgressCallback = ignore_progress
) -> Timeline:
    """Follow a flood through several passes. Ground that a pass did not observe is never taken for dry.

    Args:
        results: A result, or its folder, for each pass, all mapped against one baseline. They are put in order by
            their dates. Without dates, give the earliest first.
        layers: Its `population` and `districts` are counted, and its `dem` removes flood from slopes.
        progress: As for `detect`.

    Returns:
        The area and people at each pass, the greatest extent, how long ground stayed under water, and the change
        since the last pass by district.

    Example:
        >>> timeline = floodcore.timeline(["monday", "friday", "sunday"], floodcore.Layers(population="people.tif"))
        >>> timeline.greatest_km2, [row["flooded_km2"] for row in timeline.passes]
    """
    result_list = [results] if isinstance(results, (str, os.PathLike, Result)) else results
    passes = sort_by_date([to_result(result) for result in result_list])
    layers = layers or Layers()
    _validate_passes(passes, layers)
    grid = compute_common_grid(passes)
    passes = [apply_default_corrections(result, layers) for result in passes]
    warnings = _collect_warnings(passes)
    with limit_gdal_cache():
        population = None
        if layers.population:
            population = open_population(layers, grid)
            warnings += get_gap_warnings(measure_population_gap(population, passes[0], grid)) + population.warnings
        feature_counts = {"population": population.feature_count if population else None}
        districts: list[District] = []
        if layers.districts:
            districts, feature_counts["districts"] = read_districts(
                layers.districts, grid, layers.district_level, layers.district_column
            )
        resampled_indices = [index for index, result in enumerate(passes) if not _is_aligned(result.grid, grid)]
        step_fraction = 1 / (len(resampled_indices) + 1)
        totals = _accumulate_passes(passes, grid, districts, population, scale_progress(progress, 0, step_fraction))
        # Resampling changes a pass's figures by about 1%, so they are measured on its own grid, as for its map.
        for step, index in enumerate(resampled_indices, 1):
            pass_grid = passes[index].grid
            pass_districts = _reproject_districts(districts, grid, pass_grid) if index == len(passes) - 1 else []
            pass_progress = scale_progress(progress, step * step_fraction, (step + 1) * step_fraction)
            pass_pair = passes[max(index - 1, 0) : index + 1]
            totals.replace_pass(
                index, _accumulate_passes(pass_pair, pass_grid, pass_districts, population, pass_progress)
            )
    mapped_area, total_population = totals.transitions[0, :, : PassState.OUTSIDE].sum((0, 1)).tolist()
    if population:
        population.check_plausible_density(total_population, mapped_area)
        warnings += [] if total_population else [Message("population_empty")]
    pass_rows = totals.build_pass_rows()
    district_rows, outside = totals.build_district_rows()
    warnings += check_outside_districts(outside, pass_rows[-1]["flooded_km2"], pass_rows[-1]["people"])
    max_extent_km2 = max(totals.max_extent_totals[AREA_INDEX], *(row["flooded_km2"] or 0 for row in pass_rows))
    max_population = max(totals.max_extent_totals[POPULATION_INDEX], *(row["people"] or 0 for row in pass_rows))
    return Timeline(
        passes=pass_rows,
        greatest_km2=totals.to_optional_km2(max_extent_km2),
        greatest_share=float(max_extent_km2 / mapped_area),
        greatest_people=float(max_population) if population else None,
        durations=totals.build_duration_rows(),
        districts=district_rows,
        warnings=totals.collect_coverage_warnings() + warnings,
        results=passes,
        grid=grid,
        outside_districts=outside,
        layer_counts=[count.to_row(layer) for layer, count in feature_counts.items() if count],
    )
