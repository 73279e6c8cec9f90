"""Clicks that locate something on the Flood map page. The tests share one page of the simulated sample."""

import shutil

import pytest

from floodcore.service.events.store import list_readable_events
from floodcore.service.workspace import Workspace
from tests.support import browser
from tests.support.browser import get_map_frame, wait_for_tiles, wait_until_idle
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect


@pytest.fixture(scope="module")
def sample_page(app, chrome):
    with browser.open_tab(chrome, reduced_motion="reduce") as page:
        page.goto(app.url)
        wait_for_tiles(page)
        page.get_by_role("heading", name="Flooded roads").wait_for()
        yield page
    shutil.rmtree(app.home / "events")


def click_first_row(page, heading):
    """Click the first row of the table that follows `heading`, and return the tooltip of its highlight on the map."""
    table = page.get_by_role("heading", name=heading).locator("xpath=following::*[@data-testid='stDataFrame'][1]")
    wait_until_idle(page)
    table.evaluate("table => table.scrollIntoView({block: 'center'})")
    expect(page.locator("iframe")).not_to_be_in_viewport(ratio=0.5)
    wait_until_idle(page)  # the table ignores the pointer just after a scroll
    for x in (50, 55):  # Streamlit's table accepts a click only after it has rendered a hover
        table.hover(position={"x": x, "y": 52})
        wait_until_idle(page)
    table.click(position={"x": 60, "y": 52}, delay=50)
    expect(page.locator("iframe")).to_be_in_viewport(ratio=0.9)
    return get_map_frame(page).get_by_role("tooltip")


@pytest.mark.parametrize("heading", ["Who is cut off", "Flooded roads", "Facilities, worst first"])
def test_table_row_highlights_location(sample_page, heading):
    expect(click_first_row(sample_page, heading)).to_be_in_viewport()
    assert sample_page.errors == []


def test_table_row_highlights_again_on_repeated_click(sample_page):
    for _ in range(3):
        expect(click_first_row(sample_page, "Districts, worst first")).to_have_text("Bridge Town")


def test_drawn_vertex_on_label_has_pointer_position(app, sample_page):
    frame = get_map_frame(sample_page)
    sample_page.locator("iframe").evaluate("frame => frame.scrollIntoView({block: 'center'})")
    frame.get_by_role("button", name="Erase a false alarm").click()
    frame.get_by_role("button", name="Discard").wait_for()
    label = frame.locator(".town span", has_text="Bridge Town").bounding_box()
    origin = frame.locator(".leaflet-container").first.bounding_box()
    x, y = round(label["x"] + label["width"] - 3), round(label["y"] + label["height"] / 2)
    expected = frame.locator("body").evaluate(
        "(_, point) => map.containerPointToLatLng(point)", [x - origin["x"], y - origin["y"]]
    )
    for dx, dy in ((0, 0), (40, 0), (40, 40)):
        sample_page.mouse.click(x + dx, y + dy)
    frame.get_by_role("button", name="Finish").click()
    sample_page.get_by_role("tab", name="Corrections").click()
    sample_page.get_by_role("button", name="Undo the last erasure").wait_for()
    events = list_readable_events(Workspace(app.home, ""))
    (drawing,) = (drawing for event in events for drawing in event.get_drawings("erase"))
    assert drawing.geometry["coordinates"][0][0] == pytest.approx([expected["lng"], expected["lat"]], abs=3e-4)
