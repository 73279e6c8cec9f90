"""An event leaves through the Downloads tab, and returns through Past runs."""

import shutil

from tests.support import browser
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect


def test_event_file_round_trip(app, page, result, tmp_path):
    browser.store_results(app, result, "Delta")
    page.goto(f"{app.url}/?run=Delta")
    expected_area = browser.get_flooded_area(page).inner_text()
    page.get_by_role("tab", name="Downloads").click()
    path = shutil.copyfile(browser.download_file(page, "Export the event"), tmp_path / "delta.floodcore")
    (damaged_path := tmp_path / "damaged.floodcore").write_bytes(path.read_bytes()[:-100])

    page.goto(f"{app.url}/past_runs")
    page.get_by_text("Import an event").click()
    page.locator("input[type=file]").set_input_files([damaged_path, path])

    expect(page.get_by_text("damaged.floodcore: it is damaged")).to_be_visible()
    expect(page.get_by_role("button", name="Open", exact=True)).to_have_count(2)
    browser.click_button(page, "Open")
    expect(browser.get_flooded_area(page)).to_have_text(expected_area)
    assert "run=Delta" not in page.url
