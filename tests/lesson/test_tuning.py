import pytest

from floodcore.lesson import tuning
from floodcore.training.significance import MIN_STEPS


@pytest.fixture(scope="module")
def exercise(tmp_path_factory):
    return tuning.prepare_exercise(tmp_path_factory.mktemp("exercise"))


@pytest.fixture(scope="module")
def outcome(exercise, tmp_path_factory):
    return tuning.tune_on_squares(exercise.suggest_squares(), tmp_path_factory.mktemp("tuning"))


def test_tune_on_squares_improves_held_out_marsh(exercise, outcome):
    before, after = exercise.held_out_map, outcome.held_out_map
    assert after.compute_iou() > before.compute_iou() + 0.15
    assert after.compute_error_rates().found_fraction > 0.75
    assert after.compute_error_rates().false_alarm_fraction < 0.15


def test_tune_on_squares_runs_fixed_step_count(outcome):
    assert outcome.step_count == tuning.STEP_COUNT >= MIN_STEPS


def test_prepare_exercise_holds_out_different_scene(exercise):
    assert (exercise.training_map.background != exercise.held_out_map.background).mean() > 0.9


def test_suggest_squares_is_sufficient(exercise):
    assert exercise.count_squares(exercise.suggest_squares()).is_sufficient


@pytest.mark.parametrize("square_indexes", [[], [0, 8, 16, 56, 63], [12, 20, 28, 29], range(len(tuning.SQUARES))])
def test_count_squares_without_both_classes_or_too_many(exercise, square_indexes):
    assert not exercise.count_squares(square_indexes).is_sufficient
