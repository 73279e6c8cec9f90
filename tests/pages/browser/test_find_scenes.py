"""The Find scenes page."""

import pypdf
import pytest

from tests.support.browser import (
    BLUE,
    click_button,
    count_pixels,
    download_file,
    draw_shape,
    enter_text,
    navigate_to,
    select_option,
    wait_for_tiles,
)
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect
DAY_LABEL = "Day of the flood (year-month-day)"


@pytest.fixture
def search_page(app, page, server):
    (app.home / "search.json").unlink(missing_ok=True)
    page.goto(f"{app.url}/find_scenes")
    return page


def get_fetch_button(page):
    return page.get_by_role("button", name="and map it")


def expand_bbox_inputs(page):
    page.get_by_text("The area's sides").click()


def test_find_scenes_page_from_town_name_to_briefing(search_page, server):
    enter_text(search_page, "Town", "erbill")
    expect(search_page.get_by_role("button", name="Search", exact=True)).to_be_disabled()
    search_page.get_by_role("button", name="Erbil, Erbil, Iraq").click()
    select_option(search_page, "Width of the area around Erbil", "10 km")
    enter_text(search_page, DAY_LABEL, "2021-12-18")
    assert server.requested_paths == []
    click_button(search_page, "Search")
    expect(search_page.get_by_role("heading", name="Passes around 2021-12-18")).to_be_visible()
    search_page.reload()
    expect(search_page.get_by_text("GHS-POP")).to_be_visible()
    assert all(path.startswith("/stac") for path in server.requested_paths)
    get_fetch_button(search_page).click()
    wait_for_tiles(search_page)
    assert count_pixels(search_page, BLUE) > 2000
    pages = pypdf.PdfReader(download_file(search_page, "Briefing (PDF)")).pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert all(phrase in text for phrase in ("Erbil, Iraq", "People", "Simulated East", "GHS-POP", "geoBoundaries"))
    assert search_page.external_requests == []


def test_find_scenes_page_persists_drawn_area(app, search_page):
    expand_bbox_inputs(search_page)
    draw_shape(search_page, "Draw the area", (0.4, 0.3), (0.6, 0.7))
    expect(search_page.get_by_label("West", exact=True)).not_to_have_value("43.8500")
    west = search_page.get_by_label("West", exact=True).input_value()
    navigate_to(search_page, "Models")
    search_page.goto(f"{app.url}/find_scenes")
    expand_bbox_inputs(search_page)
    expect(search_page.get_by_label("West", exact=True)).to_have_value(west)


@pytest.mark.parametrize(
    ("label", "value", "message"), [(DAY_LABEL, "2009-01-01", "no pass for"), ("West", "200", "not an")]
)
def test_find_scenes_page_hides_passes_after_invalid_input(search_page, label, value, message):
    expand_bbox_inputs(search_page)
    click_button(search_page, "Search")
    expect(get_fetch_button(search_page)).to_be_visible()
    valid_value = search_page.get_by_label(label, exact=True).input_value()
    search_page.get_by_label(label, exact=True).fill(value)
    click_button(search_page, "Search")
    expect(search_page.get_by_test_id("stAlert").filter(has_text=message)).to_be_visible()
    expect(search_page.get_by_role("heading", name="Passes around")).to_have_count(0)
    enter_text(search_page, label, valid_value)
    click_button(search_page, "Search")
    expect(get_fetch_button(search_page)).to_be_visible()


def test_find_scenes_page_retries_failed_searches(search_page, server):
    server.intercept = lambda path, body: "stall"
    enter_text(search_page, DAY_LABEL, "2023-03-15")
    click_button(search_page, "Search")
    assert server.stalled.wait(60)
    click_button(search_page, "Cancel")
    server.intercept = lambda path, body: (200, b"[]")
    click_button(search_page, "Try again")
    expect(search_page.get_by_text("is not what that kind of service should give")).to_be_visible()
    server.reset()
    click_button(search_page, "Try again")
    expect(search_page.get_by_text("The scenes are from different orbits")).to_be_visible()
    expect(get_fetch_button(search_page)).to_be_enabled()
