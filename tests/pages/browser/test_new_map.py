"""Invalid input on the New map page. The tests share one page, whose draft has swapped scenes."""

import shutil

import pytest

from floodcore.service.events.store import FloodEvent
from floodcore.service.workspace import Workspace
from tests.support import browser
from tests.support.browser import enter_text
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect


@pytest.fixture(scope="module")
def draft_page(app, chrome, pair):
    event = FloodEvent.from_workspace(Workspace(app.home, ""))
    event.add_files("pre", [pair["post"]])
    event.add_files("post", [pair["pre"]])
    with browser.open_tab(chrome) as page:
        page.goto(f"{app.url}/new_map")
        yield page
    event.clear_scenes()
    shutil.rmtree(event.directory)


def get_run_button(page):
    return page.get_by_role("button", name="Run", exact=True)


def test_swap_button_exchanges_scenes(draft_page):
    expect(draft_page.get_by_role("alert")).to_contain_text("Swap them")
    draft_page.get_by_role("button", name="Swap before and after").click()
    expect(get_run_button(draft_page)).to_be_visible()
    expect(draft_page.get_by_test_id("stColumn").first).to_contain_text("before.tif")


@pytest.mark.parametrize(("text", "expected"), [("22/09/2017", "is not a date"), ("2071-09-22", "from 1978 to today")])
def test_invalid_date_stays_in_input_and_blocks_run(draft_page, text, expected):
    enter_text(draft_page, "After: date", text)
    expect(draft_page.get_by_role("alert")).to_contain_text(expected)
    expect(draft_page.get_by_label("After: date", exact=True)).to_have_value(text)
    expect(get_run_button(draft_page)).to_have_count(0)
    enter_text(draft_page, "After: date", "")
    expect(draft_page.get_by_text(expected)).to_have_count(0)
