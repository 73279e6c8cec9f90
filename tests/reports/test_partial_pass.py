"""A later pass that covers 40% of the earlier one is never reported as a recovery."""

import numpy as np
import pytest

import floodcore
from floodcore.analysis.temporal.change import compute_common_frame
from floodcore.cli.main import run_command
from floodcore.inference.titles import build_default_title, replace_title_date
from floodcore.presentation import summary
from floodcore.presentation.key_messages import ChangeSummary, build_key_messages, qualify_partial_pass
from tests.support.reports import assert_contains_text, read_pdf_pages
from tests.support.results import write_synthetic_result

COVERAGE_TEXT = "observed only 40% of the ground"


@pytest.fixture(params=["cropped", "nodata"])
def passes(request, result, tmp_path):
    pixel_values = np.zeros((300, 400), "uint8")
    pixel_values[100:200, 140:340] = 90
    earlier = write_synthetic_result(tmp_path / "Riverside", pixel_values, result, date="2024-05-03")
    pixel_values[:, 160:] = 255
    later_values = pixel_values[:, :160].copy() if request.param == "cropped" else pixel_values
    return earlier, write_synthetic_result(tmp_path / "later", later_values, result, date="2024-05-09")


def build_change_summary(earlier, later):
    return ChangeSummary(earlier, floodcore.compare_results(earlier, later))


def test_key_messages_start_with_coverage(passes):
    assert COVERAGE_TEXT in build_key_messages(passes[1], change=build_change_summary(*passes))[0]


def test_qualify_partial_pass_states_coverage(passes):
    metrics = qualify_partial_pass(summary.build_headline_metrics(passes[1]), build_change_summary(*passes))
    assert metrics[0][0] == "Flooded, in the 40% seen again"
    assert [value for label, value, _ in metrics if label == "Not observed"] == ["60.0%"]


def test_qualify_partial_pass_ignores_larger_pass(passes):
    full, partial = passes
    metrics = summary.build_headline_metrics(full)
    partial = floodcore.relabel(partial, post_date="2024-05-02")
    assert qualify_partial_pass(metrics, build_change_summary(partial, full)) == metrics


def test_compute_common_frame_contains_earlier_pass(passes):
    assert compute_common_frame(*passes).width == pytest.approx(400, abs=2)


def test_change_command_warns_about_coverage(passes, capsys):
    assert run_command(["change", *(str(result.folder) for result in passes)]) == 0
    assert COVERAGE_TEXT in capsys.readouterr().err


def test_timeline_warns_about_coverage(passes):
    assert COVERAGE_TEXT in str(floodcore.timeline(passes).warnings[0])


@pytest.mark.parametrize("passes", ["cropped"], indirect=True)
def test_report_keeps_earlier_title(passes, tmp_path):
    earlier, later = passes
    later = floodcore.relabel(later, build_default_title(later.grid, later.record.inputs))
    first_page = read_pdf_pages(floodcore.report(later, tmp_path / "briefing.pdf", earlier=earlier))[0]
    assert_contains_text(first_page, "Riverside", COVERAGE_TEXT)


@pytest.mark.parametrize(
    ("title", "new_date", "expected"),
    [
        ("Canoas, 2024-05-06", "2024-05-12", "Canoas, 2024-05-12"),
        ("Canoas, 2024-05-06", None, "Canoas"),
        ("Canoas", "2024-05-12", "Canoas"),
    ],
)
def test_replace_title_date(title, new_date, expected):
    assert replace_title_date(title, "2024-05-06", new_date) == expected
