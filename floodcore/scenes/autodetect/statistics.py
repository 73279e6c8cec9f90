"""Statistical tests of pixel values: whether they can be backscatter, and in which units and polarisation."""

import numpy as np

from floodcore.sar.units import to_db
from floodcore.types import Array

UNITS = ("db", "power", "amplitude")
PLAUSIBLE_RANGE_DB = (-70.0, 60.0)  # beyond these a value is an untagged nodata, such as -99 or -32768
MIN_POWER = 1e-5
# Over land: the level of the upper quartile in dB, as mean and spread.
UPPER_QUARTILE_DB = {"VV": (-8.3, 2.6), "VH": (-14.8, 2.8)}
AMBIGUOUS_LOG_ODDS_RANGE = (-2.5, 2.0)  # log odds of amplitude: below it is power, above it is amplitude


def select_valid_values(sample: Array, nodata: float | None) -> Array:
    """Return the finite values of `sample` that are neither `nodata` nor a common untagged fill value."""
    values = sample.astype("float64")
    is_valid = (
        np.isfinite(values) & (values != 0) & (values > PLAUSIBLE_RANGE_DB[0]) & (values < 1e30) & (values != 9999)
    )
    return values[is_valid & (sample != nodata)]


def is_plausible_fill(value: float) -> bool:
    """Return whether `value` is implausible as the backscatter of a constant region, in any units."""
    return abs(value) >= 30 or 0 < value <= 1.001e-3 or abs(value) == 1


def convert_to_db(values: Array, units: str) -> Array:
    if units == "db":
        return values
    backscatter_db = to_db(np.maximum(values, MIN_POWER))
    return backscatter_db * 2 if units == "amplitude" else backscatter_db


def is_plausible_backscatter(values: Array, units: str) -> bool:
    """Return whether `values`, in `units`, are within the range that Sentinel-1 measures."""
    low, median, high = np.percentile(values, [5, 50, 95])
    if units == "db":
        return bool(-45 < median < 3 and low < -3 and high > low)
    return bool(low > -0.02 and high > low and median > 0 and -42 < convert_to_db(np.array(median), units) < 1.5)


def is_mask(sample: Array) -> bool:
    values = sample[np.isfinite(sample)]
    nonzero_values = values[values != 0]
    return bool(values.size and ((nonzero_values == 1).all() or (nonzero_values == 255).all()))


def _compute_log_likelihood(value: float, mean: float, spread: float, low_spread: float = 0) -> float:
    """Return a heavy-tailed log likelihood of `value`, so that no single outlying feature dominates."""
    spread = low_spread if low_spread and value < mean else spread
    return float(-4 * np.log1p(((value - mean) / spread) ** 2 / 7))


def compute_same_level_log_odds(difference_db: float) -> float:
    """Return the log odds that the levels of two dates of one region differ by `difference_db`."""
    return _compute_log_likelihood(difference_db, 0, 1.5)


def compute_amplitude_log_odds(bands: list[tuple[str | None, Array]]) -> float:
    """Return the log odds that `bands` are amplitude, not power. Amplitude read as power halves every value in dB."""

    def score_units(units: str) -> float:
        low, median, upper, high = np.array(
            [np.percentile(convert_to_db(values, units), [2, 50, 75, 98]) for _, values in bands]
        ).T
        total = 0.0
        for index, (name, _) in enumerate(bands):
            # Water and desert lie far below land, but nothing lies far above it.
            total += max(
                _compute_log_likelihood(upper[index], *UPPER_QUARTILE_DB[band], 4.5)
                for band in ([name] if name else UPPER_QUARTILE_DB)
            )
            total += _compute_log_likelihood(high[index] - median[index], 5.8, 2.2, 1.2) / len(bands)
            total += _compute_log_likelihood(median[index] - low[index], 7, 6, 2) / len(bands)
        return total + (_compute_log_likelihood(abs(median[0] - median[1]), 6.6, 2.4, 1) if len(bands) == 2 else 0)

    log_odds = score_units("amplitude") - score_units("power") - 1.0  # power is the more common
    return max(log_odds, 0) if _is_plausible_open_water([values for _, values in bands]) else log_odds


def _is_plausible_open_water(bands: list[Array]) -> bool:
    """Return whether `bands` could be open water in amplitude, which resembles filtered land in power."""
    low, median, high = np.array([np.percentile(convert_to_db(values, "amplitude"), [2, 50, 98]) for values in bands]).T
    return bool(np.all((median > -33) & (median < -15) & (high - low < 13)) and np.ptp(median) < 11)


def estimate_speckle_growth(samples: list[Array], max_value: float) -> tuple[float, float] | None:
    """Return the exponent of speckle against brightness (1 if linear, 0 in dB), and the median relative speckle.

    Only values of `samples` between 0 and `max_value` count. Returns None if there are too few.
    """
    cropped_samples = (sample[: len(sample) // 4 * 4, : sample.shape[1] // 4 * 4] for sample in samples)
    cells = np.concatenate(
        [
            sample.reshape(len(sample) // 4, 4, sample.shape[1] // 4, 4).swapaxes(1, 2).reshape(-1, 16)
            for sample in cropped_samples
        ]
    )
    cells = cells[(cells.min(1) > 0) & (cells.max(1) < max_value) & (cells.max(1) > cells.min(1))]
    level = cells.mean(1)
    speckle = cells.std(1)
    if len(cells) < 100 or not np.ptp(level):
        return None
    return float(np.polyfit(np.log(level), np.log(speckle), 1)[0]), float(np.median(speckle / level))


def infer_units_from_speckle(samples: list[Array]) -> str | None:
    """Return "power" or "amplitude" from the speckle of `samples`, or None if it is inconclusive.

    Unfiltered speckle exceeds the local median by 1.8 dB in one pixel in six; in amplitude, by half of that.

    Single-look amplitude exceeds it as much, but its lower tail is far longer than its upper tail.
    Smooth values are inconclusive, since they may be filtered.
    """
    cells = [
        sample[top : top + 10, left : left + 10]
        for sample in samples
        for top in range(0, max(len(sample) - 9, 1), 10)
        for left in range(0, max(sample.shape[1] - 9, 1), 10)
    ]
    measured = [cell.ravel() for cell in cells if (cell > 0).all() and np.isfinite(cell).all()]
    if not measured:
        return None
    low, median, upper, high = np.percentile(to_db(np.array(measured)), [5, 50, 84, 95], axis=1)
    if np.percentile(upper - median, 25) <= 1.35:
        return None
    dark_tail_db = np.median(median - low)
    if dark_tail_db < 1.42 * np.median(high - median) or dark_tail_db > 8.5:
        return "power"
    return "amplitude" if dark_tail_db < 6.3 else None


def infer_single_polarisation(backscatter_db: Array) -> str | None:
    """Return "VV" or "VH" from the level of `backscatter_db`, or None in the range where both are plausible."""
    median, upper, top = np.percentile(backscatter_db, [50, 75, 99.5])
    if median > -11.7 or upper > -9.5:
        return "VV"
    return "VH" if median < -14.5 and top < -8 else None
