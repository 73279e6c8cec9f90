import numpy as np

from floodcore.simulation.generator import simulate_pair


def test_simulate_pair_is_deterministic():
    first, second = (simulate_pair(np.random.default_rng(3), 96) for _ in range(2))
    assert np.array_equal(first.chip.after, second.chip.after)


def test_simulate_pair_has_finite_backscatter():
    assert np.isfinite(simulate_pair(np.random.default_rng(3), 96).chip.after).all()
