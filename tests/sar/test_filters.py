"""Speckle filters."""

import numpy as np
from hypothesis import given

from floodcore.sar.filters import apply_lee_filter
from tests.support.strategies import SEEDS


def generate_masked_speckle(seed):
    rng = np.random.default_rng(seed)
    return rng.gamma(4.4, 1 / 4.4, (40, 40)).astype("float32"), rng.random((40, 40)) > 0.2


@given(SEEDS)
def test_apply_lee_filter_ignores_invalid_pixels(seed):
    power, valid = generate_masked_speckle(seed)
    assert np.array_equal(
        apply_lee_filter(power, valid)[valid], apply_lee_filter(np.where(valid, power, np.nan), valid)[valid]
    )


@given(SEEDS)
def test_apply_lee_filter_reduces_speckle(seed):
    power, valid = generate_masked_speckle(seed)
    assert apply_lee_filter(power, valid)[valid].std() < 0.5 * power.std()
