import shutil

import pytest
import rasterio

from floodcore.monitoring import config
from floodcore.service.workspace import Workspace
from tests.support import browser
from tests.support.overview import build_pass, create_event, create_watched_area
from tests.support.reports import assert_contains_text, read_pdf_pages
from tests.support.requirements import require_module
from tests.support.scenes import UTM, translate_georeference

expect = require_module("playwright.sync_api").expect
MARKUP_NAME = "<img src=x onerror=alert(1)> *Delta*"


@pytest.fixture
def config_path(app, result, monkeypatch):
    """The app's monitor file, with a flooded area and a stale one. An event overlaps the first."""
    monkeypatch.setenv("FLOODCORE_HOME", str(app.home))
    flood_pass = build_pass((10, 10, 50))
    create_watched_area("Coast", result, {9: build_pass((10, 10, 20)), 2: flood_pass})
    georeference = translate_georeference(UTM, 0, 200)
    create_watched_area(MARKUP_NAME, result, {40: build_pass()}, left_px=200, georeference=georeference)
    create_event(Workspace(app.home), "River", result, {3: flood_pass})
    yield app.home / "monitor.toml"
    (app.home / "monitor.toml").unlink()
    shutil.rmtree(app.home / "maps")


def get_row(page, name):
    return page.locator(".overview tbody").filter(has_text=name)


def test_overview_opens_area_on_phone(app, page, config_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{app.url}/overview")
    expect(get_row(page, MARKUP_NAME)).to_contain_text("Not known")
    expect(page.locator(".headlines b")).to_have_text(["2 of 3", "1 of 3", "0.25 km²", "unknown"])
    expect(browser.get_map_frame(page).locator(".leaflet-marker-icon.area")).to_have_count(3)
    assert page.locator(".overview").evaluate("table => table.scrollWidth") <= 390
    assert_contains_text(read_pdf_pages(browser.download_file(page, "Overview briefing (PDF)"))[0], "Coast", "River")
    browser.click_button(page, "Coast")
    page.get_by_text("How often it has flooded").click()
    expect(browser.get_map_frame(page).locator(".legend")).to_contain_text("Flooded in 26% to 50% of passes")
    with rasterio.open(browser.download_file(page, "How often flooded (GeoTIFF)")) as dataset:
        assert dataset.read(1)[[0, 15, 45], 15].tolist() == [0, 100, 50]
    browser.click_button(page, "Timeline")
    expect(page.get_by_text("Flooded at the last pass")).to_be_visible()


def test_overview_adds_areas_by_name_and_by_drawing(app, page, config_path):
    page.goto(f"{app.url}/overview")
    get_row(page, "Coast").wait_for()
    browser.draw_shape(page, "Draw the area", (0.3, 0.3), (0.6, 0.6))
    page.get_by_label("Name", exact=True).fill("Drawn")
    browser.click_button(page, "Watch this area")
    expect(get_row(page, "Drawn")).to_contain_text("Not known")
    browser.enter_text(page, "Watch a new area", "Dorado, Puerto Rico")
    page.get_by_role("button", name="Dorado").first.click()
    browser.click_button(page, "Watch this area")
    expect(get_row(page, "Dorado")).to_contain_text("Not known")
    drawn_bbox, town_bbox = (area.location for area in config.read_config(config_path).areas[2:])
    assert (drawn_bbox[0], town_bbox[0]) == pytest.approx((43.9, -66.4), abs=0.1)
