"""Statistics from an `AreaHistogram`, checked against pixel counts."""

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from floodcore.geo.grid import Grid
from floodcore.results.histogram import AreaHistogram
from tests.support.results import count_confusion_matrix
from tests.support.strategies import SEEDS


def generate_histogram(seed):
    """Return random pixel values, random labels, and their histogram after a JSON round trip."""
    rng = np.random.default_rng(seed)
    grid = Grid(None, Affine.identity(), 300, 20)
    pixel_values = rng.choice([*range(102), 254, 255], grid.window.shape).astype("uint8")
    labels = rng.integers(-1, 2, grid.window.shape)
    histogram = AreaHistogram.from_pixels(grid, grid.window, pixel_values, labels)
    return pixel_values, labels, AreaHistogram.from_json(histogram.to_json())


@given(SEEDS, st.integers(1, 100))
def test_compute_confusion_matrix_matches_pixel_counts(seed, threshold_percent):
    pixel_values, labels, histogram = generate_histogram(seed)
    is_flooded = (pixel_values >= threshold_percent) & (pixel_values <= 100)
    expected = count_confusion_matrix(is_flooded, np.where(pixel_values > 101, -1, labels))
    assert histogram.compute_confusion_matrix(threshold_percent / 100) == expected


@given(SEEDS, st.integers(1, 100))
def test_compute_statistics_matches_pixel_counts(seed, threshold_percent):
    pixel_values, _, histogram = generate_histogram(seed)
    is_flooded = (pixel_values >= threshold_percent) & (pixel_values <= 100)
    statistics = histogram.compute_statistics(threshold_percent / 100, False, True)
    assert statistics.flood_share == pytest.approx(is_flooded.sum() / (pixel_values <= 101).sum())
