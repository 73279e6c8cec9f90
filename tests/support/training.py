"""Helpers that make training tests fast and isolated."""

from contextlib import contextmanager

import pytest

UNLIMITED_BUDGET_S = 3600  # the step limit is always reached first
QUICK_TUNING = {"steps": 40, "seconds": UNLIMITED_BUDGET_S}


@contextmanager
def reduce_training_data():
    """Build training data from fewer examples, for tests that do not measure forgetting."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("floodcore.training.replay.REPLAY_SCENE_COUNT", 20)
        monkeypatch.setattr("floodcore.training.loaders.PATCH_SOURCE_EXAMPLES", 100)
        yield


@contextmanager
def use_home_directory(directory):
    """Set FLOODCORE_HOME to `directory` in a module fixture, which is set up before the per-test home."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("FLOODCORE_HOME", str(directory))
        yield directory


def get_warning_codes(warnings):
    return [warning.code for warning in warnings]
