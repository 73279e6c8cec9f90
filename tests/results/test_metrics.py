"""Accuracy scores."""

import numpy as np
import pytest
from hypothesis import given

from floodcore.results.metrics import ConfusionMatrix
from tests.support.results import count_confusion_matrix
from tests.support.strategies import SEEDS


def generate_predictions(seed):
    rng = np.random.default_rng(seed)
    return rng.random(400) < rng.uniform(0.2, 0.8), rng.integers(-1, 2, 400)


@given(SEEDS)
def test_compute_scores_matches_definitions(seed):
    is_flooded, labels = generate_predictions(seed)
    predicted, actual = is_flooded[labels >= 0], labels[labels >= 0] == 1
    random_agreement = predicted.mean() * actual.mean() + (~predicted).mean() * (~actual).mean()
    ious = [(a & b).sum() / (a | b).sum() for a, b in ((predicted, actual), (~predicted, ~actual))]
    accuracy = (predicted == actual).mean()
    expected = {
        "iou": ious[0],
        "miou": np.mean(ious),
        "oa": accuracy,
        "precision": actual[predicted].mean(),
        "recall": predicted[actual].mean(),
        "kappa": (accuracy - random_agreement) / (1 - random_agreement),
        "f1": 2 * ious[0] / (1 + ious[0]),
    }
    scores = count_confusion_matrix(is_flooded, labels).compute_scores()
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


@given(SEEDS)
def test_balance_classes_makes_kappa_linear_in_accuracy(seed):
    scores = count_confusion_matrix(*generate_predictions(seed)).balance_classes().compute_scores()
    assert scores["kappa"] == pytest.approx(2 * scores["oa"] - 1)


@pytest.mark.parametrize(("matrix", "name"), [(ConfusionMatrix(tn=9), "iou"), (ConfusionMatrix(), "oa")])
def test_compute_scores_returns_none_for_zero_denominator(matrix, name):
    assert matrix.compute_scores()[name] is None
