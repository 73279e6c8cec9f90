"""Detection of population rasters that were upsampled from larger cells."""

import numpy as np

from floodcore.types import Array

MIN_DISTINCT_VALUES = 4  # a single rectangle also has runs of equal length


def _has_row_repeats(values: Array) -> bool:
    rows, cols = np.nonzero(values[:, 1:] != values[:, :-1])
    run_values = values[rows[:-1], cols[:-1] + 1]
    is_complete_run = (rows[:-1] == rows[1:]) & (run_values > 0)
    lengths = np.diff(cols)[is_complete_run]
    if len(np.unique(run_values[is_complete_run])) < MIN_DISTINCT_VALUES:
        return False
    modal_length = np.bincount(lengths).argmax()
    return bool(np.mean(lengths == 1) < 0.1 and np.mean(np.abs(lengths - modal_length) <= 1) > 0.5)


def is_repeated(values: Array) -> bool:
    """Return whether `values` has blocks of constant size, as nearest-neighbour resampling produces."""
    return _has_row_repeats(values) and _has_row_repeats(values.T)


def is_interpolated(values: Array) -> bool:
    """Return whether `values` is smooth. In original counts, second differences are as large as first differences."""
    differences = np.diff(values)
    is_changing = (differences[:, :-1] != 0) & (differences[:, 1:] != 0)
    if np.count_nonzero(is_changing) < 1000:
        return False
    return bool(
        np.median(np.abs(np.diff(differences))[is_changing]) < 0.4 * np.median(np.abs(differences[:, 1:])[is_changing])
    )
