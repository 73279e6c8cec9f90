import pytest

from floodcore.results.metrics import ConfusionMatrix
from floodcore.training.significance import assess_improvement


def assess_iou_change(iou_before, iou_after, steps=500):
    before, after = (
        [ConfusionMatrix(round(iou * 1e4), 0, round(1e4 - iou * 1e4), 9)] * 3 for iou in (iou_before, iou_after)
    )
    return assess_improvement(before, after, steps, "parent")


@pytest.mark.parametrize(
    ("iou_before", "iou_after", "steps", "expected_verdict"),
    [
        (0.58, 0.59, 500, "no better"),
        (0.9849, 0.9891, 500, "better"),
        (0.9, 0.8, 500, "no better"),
        (1, 1, 500, "unsure"),
        (0.6, 0.6, 1, "too short"),
        (0.6, 0.9, 1, "better"),
    ],
)
def test_assess_improvement_uses_relative_error_reduction(iou_before, iou_after, steps, expected_verdict):
    assert assess_iou_change(iou_before, iou_after, steps)[0] == expected_verdict


@pytest.mark.parametrize(
    ("iou_before", "iou_after", "expected_text"),
    [(0.58, 0.59, "had to reach 0.601"), (0.9849, 0.9891, "from 0.985 to 0.989, which removes 27%")],
)
def test_assess_improvement_message_states_scores(iou_before, iou_after, expected_text):
    assert expected_text in assess_iou_change(iou_before, iou_after)[1]
