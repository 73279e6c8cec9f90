"""The Flood map page: layout, layers, popups, passes and languages."""

import io
import re

import numpy as np
import pypdf
import pytest
from PIL import Image

import floodcore
from floodcore.rendering import symbols
from floodcore.results.classes import FLOOD_CLASSES
from floodcore.service.events.store import FloodEvent
from floodcore.service.workspace import Workspace
from tests.support import browser
from tests.support.browser import (
    BLUE,
    count_pixels,
    download_file,
    get_flooded_area,
    get_map_frame,
    get_map_view,
    is_overlapping,
    reload_page,
    select_option,
    upload_files,
    wait_for_tiles,
    wait_until_idle,
)
from tests.support.requirements import require_module
from tests.support.scenes import write_image

expect = require_module("playwright.sync_api").expect


def open_sample(app, page):
    page.goto(app.url)
    wait_for_tiles(page)
    get_map_frame(page).locator(".town").first.wait_for()
    wait_until_idle(page)
    return get_map_frame(page)


def is_inside(box, width, height):
    return box["x"] >= 0 and box["y"] >= 0 and box["x"] + box["width"] <= width and box["y"] + box["height"] <= height


@pytest.mark.parametrize(("width", "height"), [(390, 780), (1024, 768), (1280, 720), (1920, 1080)])
def test_flood_map_layout_fits_viewport(app, chrome, page, width, height):
    with browser.open_tab(chrome, width, height) as page:
        frame = open_sample(app, page)
        canvas = page.locator("iframe").bounding_box()
        assert canvas["height"] > (0.5 if width < 500 else 0.75) * height and canvas["width"] > 0.68 * width
        controls = [
            frame.locator(name) for name in (".legend", ".radar", ".tools", ".leaflet-control-zoom", ".full-screen")
        ]
        boxes = [control.bounding_box() for control in controls]
        for box in (
            canvas,
            *boxes,
            page.get_by_test_id("stSlider").bounding_box(),
            get_flooded_area(page).bounding_box(),
        ):
            assert is_inside(box, width, height)
        assert not any(is_overlapping(first, other) for index, first in enumerate(boxes) for other in boxes[:index])
        assert count_pixels(page, BLUE) > 5000
        assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
        frame.get_by_role("button", name="Full screen").click()
        assert page.locator("iframe").bounding_box() == {"x": 0, "y": 0, "width": width, "height": height}
        frame.get_by_role("button", name="Full screen").click()
        assert page.locator("iframe").bounding_box()["height"] == canvas["height"]


def test_flood_map_legend_toggles_layers(app, page):
    frame = open_sample(app, page)
    expect(frame.locator(".town").get_by_text("Bridge Town")).to_be_visible()
    for switch, selector in (("Towns", ".town"), ("Facilities", ".facility"), ("District border", ".district")):
        expect(frame.locator(selector).first).to_be_attached()
        frame.get_by_role("checkbox", name=switch).click()
        expect(frame.locator(selector)).to_have_count(0)
    red = count_pixels(page, symbols.RED[:3])
    frame.get_by_role("checkbox", name="Roads").click()
    assert red > 200 and count_pixels(page, symbols.RED[:3]) == 0
    blue, earlier_water = count_pixels(page, BLUE), count_pixels(page, FLOOD_CLASSES[2][1][:3])
    frame.get_by_role("checkbox", name="Flooded share").click()
    assert count_pixels(page, BLUE) == pytest.approx(blue, 0.02)
    assert count_pixels(page, FLOOD_CLASSES[2][1][:3]) == pytest.approx(earlier_water, 0.05)
    frame.get_by_role("checkbox", name="Swipe").click()
    frame.get_by_role("slider", name="Swipe").press("End")
    assert count_pixels(page, BLUE) < blue / 20 and frame.locator(".leaflet-after-pane img").count()


def test_flood_map_click_shows_popup(app, page):
    frame = open_sample(app, page)
    (result,) = map(floodcore.open_result, app.home.glob("samples/*simulated*cct-u-vit-wide*"))
    lon, lat = result.grid.to_lonlat(150.5, 640.5)
    position = frame.locator("body").evaluate(f"() => map.latLngToContainerPoint([{lat}, {lon}])")
    frame.locator(".leaflet-container").first.click(position=position)
    card = frame.locator(".card")
    for pattern in (r"^Flood", r"Chance of flood\d+%", r"Depthroughly \d", "Willow Flats", "km away", f"{lat:.2f}"):
        expect(card).to_contain_text(re.compile(pattern))
    expect(card).to_contain_text(re.compile(r"Radar before.VV -\d.*VH -\d.*Radar after.VV -\d"))


def test_flood_map_table_row_focuses_map(app, page):
    frame = open_sample(app, page)
    start = get_map_view(page)
    table = page.get_by_test_id("stDataFrame").first
    table.scroll_into_view_if_needed()
    wait_until_idle(page)
    table.click(position={"x": 60, "y": 52})
    expect(frame.get_by_role("tooltip")).to_have_text("Bridge Town")
    expect(page.locator("iframe")).to_be_in_viewport(ratio=0.9)
    assert get_map_view(page)[0] > start[0]


@pytest.fixture
def pass_areas(app, page, pair, flood, tmp_path):
    """The formatted flooded areas of an event's two passes, whose map ids are "first" and "second"."""
    drier = write_image(tmp_path / "drier.tif", np.where(np.arange(420) < 200, flood.before, flood.after), ("VV", "VH"))
    event = FloodEvent.from_workspace(Workspace(app.home, "")).create(title="Passes")
    areas = []
    for name, post, day in (("first", pair["post"], "2024-05-06"), ("second", drier, "2024-05-18")):
        result = floodcore.detect(pair["pre"], post, app.home / "runs" / name, pre_date="2024-04-24", post_date=day)
        event.add_map(name)
        areas.append(f"{result.flood_area_km2:.2f} km²")
    return areas


def test_flood_map_pass_slider_switches_map(app, page, pass_areas):
    page.goto(f"{app.url}/?run=first")
    wait_for_tiles(page)
    expect(get_flooded_area(page)).to_have_text(pass_areas[0])
    browser.zoom_in(page)
    zoomed_view = get_map_view(page)
    page.get_by_role("slider", name="Pass of the satellite").press("ArrowRight")
    expect(get_flooded_area(page)).to_have_text(pass_areas[1])
    expect(page.get_by_text("After: 18 May 2024")).to_be_visible()
    assert get_map_view(page) == pytest.approx(zoomed_view) and "run=second" in page.url
    expect(page.get_by_text("Since the last pass")).to_be_visible()

    page.get_by_role("tab", name="Details").click()
    page.get_by_label("After: date", exact=True).fill("2024-05-19")
    browser.click_button(page, "Save")
    expect(page.get_by_text("After: 19 May 2024")).to_be_visible()
    page.get_by_role("slider").first.press("PageUp")
    wait_until_idle(page)
    assert "run=second" in page.url and not page.get_by_test_id("stAlertContentError").count()


def test_flood_map_briefing_uses_event_settings(app, page, pass_areas, tmp_path):
    page.goto(f"{app.url}/?run=second")
    expect(page.get_by_text("Since the last pass")).to_be_visible()

    page.get_by_role("tab", name="Downloads").click()
    browser.enter_text(page, "Your agency", "River Office")
    Image.new("RGB", (80, 40), "red").save(tmp_path / "logo.png")
    upload_files(page, tmp_path / "logo.png")
    reload_page(page)
    first = pypdf.PdfReader(io.BytesIO(download_file(page, "Briefing (PDF)").read_bytes())).pages[0]
    text = " ".join(first.extract_text().split())
    assert "River Office" in text and "6 May 2024" in text and (80, 40) in [image.image.size for image in first.images]
    expect(page.get_by_role("link", name="Save briefing.pdf")).to_have_count(1)
    page.get_by_role("tab", name="Downloads").click()
    browser.enter_text(page, "Your agency", "Another Office")
    expect(page.get_by_role("link", name="Save briefing.pdf")).to_have_count(0)


def test_flood_map_requests_each_radar_tile_once(app, page):
    tiles = []
    page.on("request", lambda request: tiles.extend(re.findall(r"/after/(\d+)/(\d+)/(\d+)\.png", request.url)))
    open_sample(app, page)
    assert len({zoom for zoom, _, _ in tiles}) == 1 and len(set(tiles)) == len(tiles)


def test_flood_map_during_pending_correction(app, page):
    frame = open_sample(app, page)
    radar = []
    page.on("request", lambda request: radar.extend(re.findall(r"/after/.*", request.url)))
    with browser.pause_workers(app):
        browser.draw_shape(page, "Erase a false alarm", (0.2, 0.2), (0.6, 0.2), (0.6, 0.8), (0.2, 0.8))
        expect(page.get_by_text("Your corrections are not applied yet")).to_be_visible()
        uncorrected = get_flooded_area(page).inner_text()
        page.get_by_role("slider").press("End")
        expect(get_flooded_area(page)).not_to_have_text(uncorrected)
        wait_until_idle(page)
        expect(page.get_by_role("progressbar")).to_have_count(1)
        expect(frame.locator(".town").first).to_be_visible()
    expect(page.get_by_text("Districts, worst first")).to_be_visible()
    wait_for_tiles(page)
    assert radar == []


def test_flood_map_warns_of_incomplete_reference(app, page, data):
    directory = data / "puerto-rico"
    scenes = directory / "preflood3_03.tiff", directory / "postflood1_03.tiff"
    floodcore.detect(*scenes, app.home / "runs" / "maria", reference=directory / "reference")
    page.goto(f"{app.url}/?run=maria")
    get_map_frame(page).get_by_role("radio", name="Errors").click()
    expect(get_map_frame(page).locator(".body").get_by_text("known to be incomplete")).to_be_visible()
    page.get_by_role("tab", name="Accuracy").click()
    expect(page.get_by_role("alert").filter(has_text="known to be incomplete")).to_be_visible()


def test_flood_map_language_selection_overrides_browser_locale(app, chrome, page):
    with browser.open_tab(chrome, locale="fr-CA") as page:
        frame = open_sample(app, page)
        expect(page.get_by_text("14 mars 2024")).to_be_visible()
        expect(get_flooded_area(page)).to_have_text(re.compile(r"^\d+,\d.km²"))
        expect(frame.get_by_text("Légende")).to_be_visible()
        select_option(page, "Langue", "Español")
        reload_page(page)
        expect(page.get_by_text("14 de marzo de 2024")).to_be_visible()
        with page.expect_download() as download_info:
            page.locator(".st-key-briefing-panel button").click()
        assert "14 de marzo de 2024" in " ".join(
            pypdf.PdfReader(download_info.value.path()).pages[0].extract_text().split()
        )
        browser.navigate_to(page, "Cronología")
        expect(page.get_by_text("This event has one pass")).to_be_visible()
        browser.navigate_to(page, "Ayuda")
        expect(browser.get_heading(page).first).to_have_text("Help")


def drag_slider(page, track, thumb):
    page.mouse.move(thumb["x"] + thumb["width"] / 2, thumb["y"] + thumb["height"] / 2)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"], thumb["y"], steps=5)
    page.mouse.up()
    return "95"


def press_arrow_key(page, track, thumb):
    page.get_by_role("slider").press("ArrowRight")
    return "51"


def tap_slider(page, track, thumb):
    page.touchscreen.tap(track["x"] + 0.9 * track["width"], thumb["y"] + thumb["height"] / 2)
    return re.compile(r"^[89]\d$")


@pytest.mark.parametrize("increase_threshold", [drag_slider, press_arrow_key, tap_slider])
def test_threshold_slider_increases_rightwards_in_arabic(app, chrome, page, increase_threshold):
    """A mounting slider can miss a `languagechange` event; this test suppresses all of them."""
    with browser.open_tab(chrome, locale="ar-EG", has_touch=True) as page:
        page.add_init_script("onlanguagechange = event => event.stopImmediatePropagation()")
        open_sample(app, page)
        track = page.get_by_test_id("stSlider").bounding_box()
        assert track["x"] < page.locator("iframe").bounding_box()["x"]
        slider = page.get_by_role("slider")
        expect(slider).to_have_value(increase_threshold(page, track, slider.bounding_box()))


def test_help_page_renders_manual_offline(app, page):
    page.goto(f"{app.url}/help")
    image = page.get_by_test_id("stMarkdownContainer").locator("img").first
    expect(image).not_to_have_js_property("naturalWidth", 0)
    link = page.locator('a[href*="topic=inputs"]').first
    page.goto(link.evaluate("link => link.href"))
    expect(page.get_by_role("combobox")).to_have_value(re.compile("input|scenes", re.IGNORECASE))
    assert page.external_requests == []


def test_flood_map_basemap_is_opt_in_with_attribution(app, page, result):
    """The basemap's tile requests are blocked, like every non-local request."""
    browser.store_results(app, result, "Town")
    page.goto(f"{app.url}/?run=Town")
    wait_for_tiles(page)
    assert page.external_requests == []
    frame = get_map_frame(page)
    credit = frame.locator(".leaflet-control-attribution")
    frame.get_by_role("radio", name="Street").click()
    expect(credit.get_by_role("link")).to_have_attribute("href", "https://www.openstreetmap.org/copyright")
    frame.get_by_role("radio", name="Satellite").click()
    expect(credit).to_contain_text("Powered by Esri. Source: Esri, Vantor")


def test_timeline_page_shows_flood_durations(app, page, pass_areas):
    page.goto(f"{app.url}/timeline?run=second")
    durations_table = page.get_by_test_id("stDataFrame").nth(1)
    expect(durations_table).to_contain_text("Not seen dry at the last pass")
    expect(page.get_by_text("Receded since the pass before")).to_be_visible()
