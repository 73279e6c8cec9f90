"""NumPy helpers."""

import numpy as np

from floodcore.types import Array


def concatenate_ranges(starts: Array, counts: Array) -> Array:
    """Return the concatenation of `np.arange(start, start + count)` for each pair of `starts` and `counts`."""
    offsets = np.cumsum(counts) - counts
    return np.asarray(np.repeat(starts - offsets, counts) + np.arange(counts.sum()))
