"""An event whose second pass covers only the western half of the first, and whose layers could not be fetched."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest

from floodcore.results import writer
from floodcore.service.events.store import FloodEvent
from floodcore.service.workspace import Workspace
from tests.support import browser
from tests.support.app_client import AppClient
from tests.support.browser import get_flooded_area, wait_until_idle
from tests.support.requirements import require_module
from tests.support.results import FLOOD, build_missing_layer_warnings, write_synthetic_result
from tests.support.service import make_drawing

expect = require_module("playwright.sync_api").expect
PASSES = {"wide": (200, "2021-09-16/2021-09-18"), "narrow": (100, "2021-11-26/2021-11-28")}  # width and date, by map id


@pytest.fixture(scope="module")
def event(app, result):
    flood_event = FloodEvent.from_workspace(Workspace(app.home, "")).create(title="Passes")
    for map_id, (width, date) in PASSES.items():
        mapped = write_synthetic_result(
            app.home / "runs" / map_id, np.full((100, width), FLOOD, "uint8"), result, date=date
        )
        warnings = build_missing_layer_warnings("population", "districts")
        writer.update_metadata(mapped, replace(mapped.record, messages=warnings))
        flood_event.add_map(map_id)
    yield flood_event
    for name in ("events", "runs", "notices"):
        shutil.rmtree(app.home / name, ignore_errors=True)


@pytest.fixture(scope="module")
def event_page(app, chrome, event):
    with browser.open_tab(chrome, 1280, 720) as page:
        page.goto(f"{app.url}/?run=wide")
        expect(get_flooded_area(page)).to_have_text("2.00 km²")
        yield page


def test_pass_slider_labels_do_not_overlap(event_page):
    slider = event_page.get_by_test_id("stSlider").nth(1)
    slider.hover()
    boxes = [text.bounding_box() for text in slider.locator("p").filter(visible=True).all()]
    assert len(boxes) > 1 and not any(browser.is_overlapping(*pair) for pair in itertools.combinations(boxes, 2))


def test_back_button_restores_pass(event_page):
    event_page.get_by_role("slider", name="Pass of the satellite").press("ArrowRight")
    expect(get_flooded_area(event_page)).to_have_text("1.00 km²")
    wait_until_idle(event_page)
    event_page.go_back()
    expect(get_flooded_area(event_page)).to_have_text("2.00 km²")


def test_rerun_with_stale_url_keeps_active_run(app, event):
    client = AppClient(app.url, "run=narrow").run_page("past_runs")
    client.query = "run=wide"
    assert client.run_page("past_runs").query == "run=narrow"


def test_missing_layers_have_one_warning_without_urls(event_page):
    expect(event_page.get_by_role("alert")).to_have_text(
        ["The population and districts layers could not be fetched."
         " Until you add them, the figures that need them are unknown, not zero."]
    )  # fmt: skip


def test_fetch_again_button_adds_layers_and_clears_their_warning(event_page, server):
    server.intercept = lambda path, body: path.startswith("/ghsl") and (404,)
    event_page.get_by_role("button", name="Fetch again").click()
    expect(event_page.get_by_text("Simulated West").first).to_be_attached()
    expect(event_page.get_by_role("alert").first).to_contain_text("The population layer could not be fetched")
    server.reset()
    wait_until_idle(event_page)
    event_page.get_by_role("button", name="Fetch again").click()
    expect(event_page.get_by_text("People on flooded ground").first).to_be_visible()
    expect(event_page.get_by_text("could not be fetched")).to_have_count(0)


def test_export_is_not_announced_in_other_tab(app, event_page):
    other_page = event_page.context.new_page()
    event_page.get_by_role("tab", name="Downloads").click()
    with browser.pause_workers(app):
        browser.click_button(event_page, "Summary (CSV)")
        other_page.goto(f"{app.url}/past_runs")
        other_page.get_by_role("button", name="Cancel").wait_for()
    expect(other_page.get_by_role("button", name="Cancel")).to_have_count(0)
    wait_until_idle(other_page)
    expect(other_page.get_by_text("ready.")).to_have_count(0)
    other_page.close()


def test_area_outside_one_pass_is_unobserved(event, event_page):
    event.add_drawing(make_drawing("east", "area", 120, 0, 180, 100))
    event_page.get_by_role("slider", name="Pass of the satellite").press("ArrowRight")
    expect(get_flooded_area(event_page)).to_have_text("unknown")
    wait_until_idle(event_page)
    expect(event_page.get_by_test_id("stAlertContentError")).to_have_count(0)
    browser.navigate_to(event_page, "Timeline")
    expect(event_page.get_by_text("100.0% was not observed")).to_be_visible()
    expect(event_page.locator(".headlines b").nth(1)).to_have_text("0.60 km²")
    assert event_page.errors == []
