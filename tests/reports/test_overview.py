from dataclasses import replace
from datetime import UTC, datetime

import pytest

import floodcore
from floodcore.analysis.overlap import bounds_intersect
from floodcore.analysis.overview import Overview, OverviewRow, PassSummary
from floodcore.cli.main import run_command
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import LANGUAGES, tr, use_locale
from floodcore.presentation.overview import build_overview_metrics
from floodcore.rendering.overview import compute_view_bounds
from tests.support.overview import build_pass, create_watched_area
from tests.support.reports import assert_contains_text, normalize_text, read_pdf_pages

MARKUP_NAME = '#read("data.json") *Coast*'
LAST_PASS = PassSummary(
    version="",
    date="2024-05-06",
    pass_count=1,
    unreadable_map_count=0,
    is_simulated=False,
    flood_share=0.1,
    unobserved_share=0,
    flood_area_km2=123,
    people=4500,
    check_first=[{"district": "Old Town", "people": 320, "built_up_km2": 1, "longitude": 44, "latitude": 36}],
)
FLOODED_ROW = OverviewRow(key="a", name=MARKUP_NAME, bounds=(44, 36, 44.3, 36.3), last_pass=LAST_PASS)
UNKNOWN_ROW = OverviewRow(
    key="b", name="Delta", is_watched=True, bounds=(45, 36, 45.3, 36.3), problems=[Message("area_awaiting_pass")]
)
OVERVIEW = Overview(datetime(2024, 5, 7, tzinfo=UTC), [FLOODED_ROW, UNKNOWN_ROW], 123, 4500)


def test_report_overview_states_figures_and_problems(tmp_path):
    (page,) = read_pdf_pages(floodcore.report_overview(OVERVIEW, tmp_path / "overview.pdf"))
    assert_contains_text(
        page,
        MARKUP_NAME,
        "123 km²",
        "about 4,500",
        "Old Town",
        "Not known",
        "No pass has been mapped yet",
        "dry: Delta",
    )


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_report_overview_is_translated(tmp_path, language):
    overview = replace(OVERVIEW, rows=[replace(row, bounds=None) for row in OVERVIEW.rows])
    (page,) = read_pdf_pages(floodcore.report_overview(overview, tmp_path / "overview.pdf", language=language))
    assert "Delta" in page and normalize_text("Key messages") not in page
    with use_locale(language):
        assert language == "ar" or normalize_text(tr("Key messages")) in page  # pypdf reorders Arabic


def test_report_overview_lists_every_one_of_many_areas(tmp_path):
    rows = [replace(UNKNOWN_ROW, name=f"Basin {number}.") for number in range(100)]
    pages = read_pdf_pages(floodcore.report_overview(replace(OVERVIEW, rows=rows), tmp_path / "overview.pdf"))
    assert_contains_text("".join(pages), *(row.name for row in rows))


def test_report_overview_keeps_foreign_file(tmp_path):
    (path := tmp_path / "overview.pdf").write_text("mine")
    with pytest.raises(floodcore.InputError):
        floodcore.report_overview(OVERVIEW, path)
    assert path.read_text() == "mine"


def test_overview_command_replaces_earlier_briefing(result, tmp_path):
    path = floodcore.report_overview(floodcore.build_overview(), tmp_path / "overview.pdf")
    create_watched_area("Coast", result, {2: build_pass((10, 10, 50))})
    assert run_command(["overview", "--out", str(path)]) == 0
    assert_contains_text(read_pdf_pages(path)[0], "Coast", "0.25 km²")


def test_build_overview_metrics_without_pass_are_unknown():
    metrics = build_overview_metrics(Overview(OVERVIEW.time, [UNKNOWN_ROW], None, None))
    assert [value for _, value, _ in metrics] == ["0 of 1", "1 of 1", "unknown", "unknown"]


def test_compute_view_bounds_spans_antimeridian():
    rows = [replace(UNKNOWN_ROW, bounds=(west, -18, west + 1, -17)) for west in (177, -179)]
    west, _, east, _ = compute_view_bounds(rows)
    assert 175 < west < 177 and 182 < east < 184


@pytest.mark.parametrize(("west", "is_expected"), [(-179.8, True), (179, True), (-179, False), (0, False)])
def test_bounds_intersect_across_antimeridian(west, is_expected):
    first, second = (179.5, 0, 180.5, 1), (west, 0.5, west + 1, 2)
    assert bounds_intersect(first, second) == bounds_intersect(second, first) == is_expected
