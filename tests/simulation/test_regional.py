import numpy as np
import pytest

from floodcore.simulation.regional import simulate_region


def test_simulate_region_is_reproducible():
    first, second = (simulate_region(np.random.default_rng(3), 128) for _ in range(2))
    np.testing.assert_array_equal(first.chip.after, second.chip.after)


@pytest.mark.parametrize("seed", range(20))
def test_simulate_region_has_consistent_labels(seed):
    example = simulate_region(np.random.default_rng(seed), 128)
    assert np.isfinite([example.chip.before, example.chip.after]).all()
    assert not ((example.flood == 1) & (example.water == 1)).any()
    assert (example.flood[~example.chip.valid] < 0).all()


def test_simulate_region_darkens_frozen_plain_without_flood():
    examples = [simulate_region(np.random.default_rng(seed), 128, None, ("frozen plain",)) for seed in range(12)]
    changes_db = [(example.chip.after - example.chip.before)[:, example.flood == 0].ravel() for example in examples]
    assert np.median(np.concatenate(changes_db)) < -1
