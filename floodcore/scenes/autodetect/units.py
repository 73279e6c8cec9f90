"""Infer units and polarisations from all the files of a date together, or raise AmbiguousInputError."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.sar.units import DUAL_POLARISATIONS
from floodcore.scenes.autodetect import statistics
from floodcore.scenes.band import BackscatterBand
from floodcore.scenes.granule import Granule
from floodcore.types import Array

MIN_POLARISATION_GAP_DB = 1.5  # between VV and VH; 5 to 8 over land
HINT_LOG_ODDS = 3.0  # the weight of a hint from speckle or a file name, and the penalty for dates in mixed units


def _concatenate_samples(bands: list[BackscatterBand]) -> Array:
    return np.concatenate([band.sample for band in bands])


def _convert_samples_to_db(bands: list[BackscatterBand], default_units: str | None = None) -> Array:
    return np.concatenate(
        [statistics.convert_to_db(band.sample, band.units or default_units or "power") for band in bands]
    )


def _compute_median_db(bands: list[BackscatterBand]) -> float:
    return float(np.median(_convert_samples_to_db(bands)))


def has_same_extent(first_granule: Granule, second_granule: Granule) -> bool:
    first_window, second_window = (
        first_granule.raster.grid.window,
        first_granule.raster.grid.compute_window(second_granule.raster.grid),
    )
    return (first_window & second_window).size > 0.95 * max(first_window.size, second_window.size)


def _assign_by_brightness(
    first_bands: list[BackscatterBand], second_bands: list[BackscatterBand], subject: str
) -> None:
    gap_db = _compute_median_db(first_bands) - _compute_median_db(second_bands)
    if abs(gap_db) < MIN_POLARISATION_GAP_DB:
        raise AmbiguousInputError("equally_bright", subject)
    for bands, name in zip(
        (first_bands, second_bands), DUAL_POLARISATIONS if gap_db > 0 else DUAL_POLARISATIONS[::-1], strict=True
    ):
        for band in bands:
            band.name, band.name_source = name, "values"


def infer_dual_polarisations(granules: list[Granule], min_gap_db: float = 0) -> None:
    """Name pairs of unnamed bands or files of the same extent in `granules`: the brighter is VV, the other VH.

    Files of different days are two dates, and so are any that are within `min_gap_db` of each other.
    """
    for granule in granules:
        if len(granule.bands) == 2 and not granule.bands[0].name:
            _assign_by_brightness(granule.bands[:1], granule.bands[1:], granule.raster.file.name)
    unnamed_granules = [granule for granule in granules if not granule.bands[0].name]
    levels = (
        [(granule, _compute_median_db(granule.bands)) for granule in unnamed_granules]
        if 1 < len(unnamed_granules) <= 100
        else []
    )
    for (first_granule, first_level_db), (second_granule, second_level_db) in itertools.combinations(levels, 2):
        if (
            first_granule.bands[0].name
            or second_granule.bands[0].name
            or first_granule.acquisition.count_days_from(second_granule.acquisition)
        ):
            continue
        if abs(first_level_db - second_level_db) >= min_gap_db and has_same_extent(first_granule, second_granule):
            _assign_by_brightness(
                first_granule.bands,
                second_granule.bands,
                f"{first_granule.raster.file.name} and {second_granule.raster.file.name}",
            )


def _group_by_name(bands: Iterable[BackscatterBand]) -> dict[str | None, list[BackscatterBand]]:
    groups = defaultdict(list)
    for band in bands:
        groups[band.name].append(band)
    return groups


def _compute_unit_log_odds(bands: list[BackscatterBand]) -> dict[str | None, float]:
    """Return the log odds of each candidate unit. All `bands` share one, since open water alone is uninformative."""
    if not bands:
        return {None: 0}
    pooled = [(name, _concatenate_samples(group)) for name, group in _group_by_name(bands).items()]
    possible_units = [
        units
        for units in statistics.UNITS[1:]
        if all(statistics.is_plausible_backscatter(values, units) for _, values in pooled)
    ]
    if len(possible_units) == 1:
        return {possible_units[0]: 0}
    hints = [{"amplitude": HINT_LOG_ODDS, "power": -HINT_LOG_ODDS, None: 0}[band.likely_units] for band in bands]
    hint = min(hints, key=abs)
    log_odds = statistics.compute_amplitude_log_odds(pooled) + hint
    # With a hint of amplitude, the result is at least ambiguous, so that the user is asked.
    return {"power": 0, "amplitude": max(log_odds, 0) if hint > 0 else log_odds}


def infer_units(dates: list[tuple[str, list[Granule]]]) -> list[str]:
    """Set unknown units to power or amplitude jointly for all `dates`, whose upper levels should be similar.

    Returns the names of the dates whose units are ambiguous.
    """
    bands = [
        [band for granule in granules if not granule.is_grayscale for band in granule.bands if band.sample.size]
        for _, granules in dates
    ]
    unresolved_bands = [[band for band in date if not band.units] for date in bands]
    if not any(unresolved_bands):
        return []
    log_odds_by_date = [_compute_unit_log_odds(date) for date in unresolved_bands]

    def compute_upper_levels(date: list[BackscatterBand], units: str | None) -> dict[str | None, float]:
        return {
            name: float(np.percentile(_convert_samples_to_db(group, units), 90))
            for name, group in _group_by_name(date).items()
        }

    def score_hypothesis(hypothesis: tuple[str | None, ...]) -> float:
        first, *_, last = [*map(compute_upper_levels, bands, hypothesis, strict=True)] * 2
        level_log_odds = [
            statistics.compute_same_level_log_odds(first[first_name] - last[last_name])
            for first_name in first
            for last_name in last
            if first_name == last_name or None in (first_name, last_name)
        ]
        evidence = [date[units] for date, units in zip(log_odds_by_date, hypothesis, strict=True) if len(date) > 1]
        has_mixed_units = {"power", "amplitude"} <= set(hypothesis)
        return float(np.mean(evidence or 0) + max(level_log_odds, default=0)) - HINT_LOG_ODDS * has_mixed_units

    hypotheses = {hypothesis: score_hypothesis(hypothesis) for hypothesis in itertools.product(*log_odds_by_date)}
    ambiguous_names = []
    for index, (subject, _) in enumerate(dates):
        power, amplitude = (
            max((odds for hypothesis, odds in hypotheses.items() if hypothesis[index] == units), default=-np.inf)
            for units in statistics.UNITS[1:]
        )
        if (
            unresolved_bands[index]
            and statistics.AMBIGUOUS_LOG_ODDS_RANGE[0] < amplitude - power < statistics.AMBIGUOUS_LOG_ODDS_RANGE[1]
        ):
            ambiguous_names.append(subject)
        for band in unresolved_bands[index]:
            band.units, band.units_source = "amplitude" if amplitude > power else "power", "values"
    return ambiguous_names


def raise_if_units_ambiguous(ambiguous_names: list[str]) -> None:
    if ambiguous_names:
        raise AmbiguousInputError("power_or_amplitude", ambiguous_names[0])


def infer_single_polarisations(granules: list[Granule], other_date: list[Granule], subject: str) -> None:
    """Name the unnamed bands of `granules` after a named band of similar level, or else by their absolute level."""
    unnamed_bands = [granule.bands[0] for granule in granules if not granule.bands[0].name]
    if not unnamed_bands:
        return
    named_bands = _group_by_name(
        band
        for granule in granules + other_date
        for band in granule.bands
        if band.name in DUAL_POLARISATIONS and band.sample.size
    )
    upper_quartile_db = np.percentile(_convert_samples_to_db(unnamed_bands), 75)
    matching_names = [
        name
        for name, bands in named_bands.items()
        if abs(np.percentile(_convert_samples_to_db(bands), 75) - upper_quartile_db) < 2.5
    ]
    name = (
        matching_names[0]
        if len(matching_names) == 1
        else statistics.infer_single_polarisation(_convert_samples_to_db(unnamed_bands))
    )
    if not name:
        raise AmbiguousInputError("vv_or_vh", subject, median=_compute_median_db(unnamed_bands))
    for band in unnamed_bands:
        band.name, band.name_source = name, "values"


def check_polarisations(granules: list[Granule]) -> None:
    for granule in granules:
        if unsupported_names := [band.name for band in granule.bands if band.name in ("HH", "HV")]:
            granule.bands = [band for band in granule.bands if band.name not in unsupported_names]
            if not granule.bands:
                raise InputError(
                    "unsupported_polarisation", granule.raster.file.name, bands="+".join(map(str, unsupported_names))
                )
    vv, vh = (
        [band for granule in granules for band in granule.bands if band.name == name] for name in DUAL_POLARISATIONS
    )
    is_user_specified = any(band.name_source == "you" for band in vv + vh)
    if len(vv) == len(vh) > 0 and not is_user_specified and _compute_median_db(vh) - _compute_median_db(vv) > 3:
        raise AmbiguousInputError("vh_brighter", granules[0].raster.file.name)
