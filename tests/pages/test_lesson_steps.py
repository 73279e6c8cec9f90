import pytest
from streamlit.testing.v1 import AppTest


def render_tuning_outcome(percent_before, percent_after):
    """Render the outcome for two maps of a half-flooded scene, which give the flooded half these probabilities."""
    import numpy as np

    from floodcore.lesson.mapping import LessonMap
    from floodcore.lesson.tuning import TuningOutcome
    from pages.lesson_steps.tuning import render_outcome

    labels = np.tile(np.array([0, 1], "uint8"), (8, 4))
    before, after = (LessonMap(labels * percent, labels, labels) for percent in (percent_before, percent_after))
    render_outcome(before, TuningOutcome(after, 60))


@pytest.mark.parametrize(
    ("percents", "expected_found", "is_better"), [((10, 90), "0.0% → 100.0%", True), ((90, 10), "100.0% → 0.0%", False)]
)
def test_render_outcome_reports_measured_change(percents, expected_found, is_better):
    app = AppTest.from_function(render_tuning_outcome, args=percents, default_timeout=120).run()
    assert expected_found in app.get("html")[0].proto.body
    assert (len(app.success), len(app.warning)) == (is_better, not is_better)
