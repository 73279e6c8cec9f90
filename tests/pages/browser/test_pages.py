"""Every page, in Chromium, against the real server."""

import re
import shutil

import numpy as np
import psutil
import pytest
import shapely

import floodcore
from floodcore.rendering.raster import OUTSIDE_AOI_CLASS
from tests.support import browser, servers
from tests.support.browser import (
    BLUE,
    MAGENTA,
    YELLOW,
    click_button,
    count_pixels,
    download_file,
    draw_shape,
    enter_text,
    get_flooded_area,
    get_heading,
    get_map_frame,
    get_map_view,
    navigate_to,
    pause_workers,
    reload_page,
    select_option,
    store_results,
    upload_files,
    wait_for_tiles,
    wait_until_idle,
)
from tests.support.requirements import require_module
from tests.support.scenes import read_first_band, scale_to_8_bit, write_geojson_layer, write_image

expect = require_module("playwright.sync_api").expect


def test_app_opens_simulated_sample_offline(app, page):
    page.goto(app.url)
    wait_for_tiles(page)
    expect(page.get_by_text("Simulated: not a real flood")).to_be_visible()
    expect(page.get_by_text("People on flooded ground")).to_be_visible()
    assert count_pixels(page, BLUE) > 20_000
    assert page.external_requests == []


def test_app_listens_on_loopback_only(app):
    addresses = {link.laddr.ip for link in app.net_connections() if link.status == psutil.CONN_LISTEN}
    assert addresses <= {"127.0.0.1", "::1"}


def test_map_controls_preserve_view(app, page):
    page.goto(app.url)
    wait_for_tiles(page)
    expect(page.get_by_text("People on flooded ground")).to_be_visible()
    browser.zoom_in(page)
    zoomed_view, before, runs = (
        get_map_view(page),
        get_flooded_area(page).inner_text(),
        list(app.home.glob("samples/*")),
    )
    page.get_by_role("slider").first.press("End")
    expect(get_flooded_area(page)).not_to_have_text(before)
    for name, layers in (("Chance of flood", "probability"), ("Depth", "depth"), ("Flood", "flood")):
        get_map_frame(page).get_by_role("radio", name=re.compile(f"^{name}")).click()
        wait_for_tiles(page, layers)
    get_map_frame(page).get_by_role("radio", name="Before").click()
    expect(get_map_frame(page).locator(".leaflet-before-pane img").first).to_be_attached()
    assert get_map_view(page) == pytest.approx(zoomed_view) and list(app.home.glob("samples/*")) == runs
    assert page.external_requests == []


def test_downloads_tab_follows_threshold(app, page, tmp_path):
    page.goto(app.url)
    wait_for_tiles(page)
    before = get_flooded_area(page).inner_text()
    page.get_by_role("slider").first.press("End")
    expect(get_flooded_area(page)).not_to_have_text(before)

    page.get_by_role("tab", name="Downloads").click()
    saved = shutil.copy(download_file(page, "Flood map (GeoTIFF)"), tmp_path / "f.tif")
    assert np.count_nonzero(read_first_band(saved) == 1) / 1e4 == pytest.approx(
        float(get_flooded_area(page).inner_text().split()[0]), 0.01
    )
    assert download_file(page, "Briefing (PDF)").read_bytes().startswith(b"%PDF")
    assert page.external_requests == []


def test_corrections_tab_undoes_erasure_after_reload(app, page):
    page.goto(app.url)
    wait_for_tiles(page)

    before = get_flooded_area(page).inner_text()
    draw_shape(page, "Erase a false alarm", (0.2, 0.2), (0.6, 0.2), (0.6, 0.8), (0.2, 0.8))
    expect(get_flooded_area(page)).not_to_have_text(before)
    reload_page(page)
    page.get_by_role("tab", name="Corrections").click()
    page.get_by_role("button", name="Undo the last erasure").click()
    expect(get_flooded_area(page)).to_have_text(before)
    assert page.external_requests == []


def test_new_map_page_from_upload_to_past_runs(app, page, pair, flood, tmp_path):
    name = "**أربيل** <img src=x> [a](b) $x$ :smile: {{7}}.tif"
    page.goto(f"{app.url}/new_map")
    upload_files(
        page,
        pair["pre"],
        shutil.copy(pair["post"], tmp_path / name),
        write_image(tmp_path / "r.tif", np.roll(flood.truth, 15, 1).astype("uint8")),
    )
    expect(page.get_by_text("Observed on both dates (blue): about 100%")).to_be_visible()
    enter_text(page, "After: date", "2024-05")
    page.get_by_text("Correct how the files are read").click()
    enter_text(page, "Before: scale", "100")
    expect(page.get_by_role("alert")).to_contain_text("before.tif")
    enter_text(page, "Before: scale", "")
    enter_text(page, "Name of the map", name)
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(page.get_by_text("After: May 2024 · Model: cct-u-vit-wide")).to_be_visible()
    get_map_frame(page).get_by_role("radio", name="Errors").click()
    wait_for_tiles(page, "errors")
    assert min(count_pixels(page, YELLOW), count_pixels(page, MAGENTA)) > 500
    for tab, text in (("Accuracy", "The map finds"), ("Details", "Mapped on")):
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_text(text)).to_be_visible()
    page.get_by_role("tab", name="Impact").click()
    upload_files(
        page,
        write_geojson_layer(
            tmp_path / "districts.geojson", [shapely.box(0, 0, 420, 300)], name=["<img src=x onerror=alert(1)>{{7*7}}"]
        ),
    )
    get_map_frame(page).locator(".district span").click()
    expect(get_map_frame(page).locator(".card > b")).to_have_text("<img src=x onerror=alert(1)>{{7*7}}")
    page.goto(f"{app.url}/past_runs")
    page.get_by_role("button", name="Open").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    page.get_by_role("tab", name="Details").click()
    page.get_by_label("Name of the event").fill("Erbil")
    page.get_by_label("After: date", exact=True).fill("2024-05-06/2024-05-08")
    click_button(page, "Save")
    expect(get_heading(page)).to_have_text("Erbil")
    expect(page.get_by_text("After: 6 May 2024 to 8 May 2024 · Model")).to_be_visible()
    assert page.external_requests == []


def test_new_map_page_with_8bit_images(app, page, flood, pair, tmp_path):
    dates = [
        write_image(tmp_path / f"picture{index}.png", scale_to_8_bit(date[0]), georeference={})
        for index, date in enumerate(flood[:2])
    ]
    page.goto(f"{app.url}/new_map")
    upload_files(page, dates[0], pair["post"])
    expect(page.get_by_role("alert")).to_contain_text("it is a picture")
    reload_page(page)
    page.get_by_role("button", name="Remove").nth(1).dblclick()
    expect(page.get_by_role("button", name="Remove")).to_have_count(1)
    upload_files(page, dates[1], start_index=1)
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_text("of the picture, which has no scale")).to_be_visible()
    wait_for_tiles(page)
    assert count_pixels(page, BLUE) > 10_000
    draw_shape(page, "Limit to an area", (0.1, 0.12), (0.5, 0.12), (0.5, 0.85), (0.1, 0.85))
    page.get_by_role("tab", name="Corrections").click()
    expect(page.get_by_text("; limited to an area")).to_be_visible()
    expect(page.get_by_role("alert").last).to_contain_text("The map is limited to an area")
    expect(get_map_frame(page).get_by_text(OUTSIDE_AOI_CLASS[0])).to_be_visible()
    (area,) = app.home.glob("events/*/corrected-*/area.wkt")
    frame = get_map_frame(page).locator(".leaflet-container").bounding_box()
    corner = (
        get_map_frame(page).locator("body").evaluate(f"() => map.containerPointToLatLng([0, {0.85 * frame['height']}])")
    )
    assert shapely.from_wkt(area.read_text()).bounds[2:] == pytest.approx((210, -corner["lat"]), abs=4)


def test_compare_page_with_undated_results(app, page, pair, flood, result, tmp_path):
    store_results(app, result, "Wet")
    drier = write_image(tmp_path / "drier.tif", np.where(np.arange(420) < 200, flood.before, flood.after), ("VV", "VH"))
    later = floodcore.detect(pair["pre"], drier, app.home / "runs" / "Drier", title="Drier")
    page.goto(f"{app.url}/?run=Drier")
    page.get_by_role("slider").first.press("End")
    expect(get_flooded_area(page)).to_have_text(f"{later.at(0.95).flood_area_km2:.2f} km²")
    navigate_to(page, "Compare")
    page.get_by_role("radio", name="Two results").click()
    select_option(page, "The other map", "Wet")
    expect(page.get_by_text("Which was taken first?")).to_be_visible()
    expect(page.locator(".headlines")).to_have_count(0)
    page.get_by_test_id("stRadio").get_by_text("Wet").click()
    receded = floodcore.compare_results(result, later.at(0.95))["receded_km2"]
    expect(page.locator(".headlines b").nth(2)).to_have_text(f"{receded:.2f} km²")
    expect(page.get_by_text("Give both the same threshold")).to_be_visible()
    wait_for_tiles(page, "change")


def test_past_runs_page_double_click_deletes_one_event(app, page, result):
    store_results(app, result, "First", "Second", "Third", "Broken")
    (app.home / "runs" / "Broken" / "result.json").write_text("{}")
    second_page = page.context.new_page()
    second_page.goto(f"{app.url}/?run=Second")
    wait_for_tiles(second_page)
    page.goto(f"{app.url}/past_runs")
    expect(page.get_by_text("result.json")).to_be_visible()
    click_button(page.locator(".st-key-event-Second"), "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("“Second”")
    page.get_by_role("button", name="Delete it").dblclick(delay=60)
    expect(page.get_by_test_id("stToast")).to_contain_text("Deleted “Second”")
    wait_until_idle(page)
    assert {path.name for path in app.home.glob("runs/*")} == {"First", "Third", "Broken"}
    second_page.get_by_role("slider").first.press("End")
    expect(second_page.get_by_role("alert").filter(has_text="deleted in another tab").first).to_be_visible()
    assert not second_page.get_by_test_id("stException").count() and not (app.home / "events" / "Second").exists()


def test_layer_form_removes_files_individually(app, page, result, tmp_path):
    def get_row(name):
        return page.get_by_test_id("stHorizontalBlock").filter(has_text=name).last

    store_results(app, result, "Town")
    page.goto(f"{app.url}/?run=Town")
    (tmp_path / "bad.geojson").write_text("not a layer")
    upload_files(page, tmp_path / "bad.geojson")
    expect(page.get_by_role("alert")).to_contain_text("bad.geojson")
    upload_files(
        page,
        write_geojson_layer(tmp_path / "wards.geojson", [shapely.box(0, 0, 420, 300)], name=["All"], local=["Tudo"]),
    )
    get_row("Districts: bad.geojson").get_by_role("button").click()
    expect(page.get_by_text("Districts, worst first")).to_be_visible()
    page.get_by_text("Correct how the layers are read").click()
    page.get_by_role("combobox", name="Column with the districts").wait_for()
    wait_until_idle(page)  # a layout shift would close the open list
    select_option(page, "Column with the districts", "local")
    expect(page.get_by_test_id("stDataFrame").first).to_contain_text("Tudo")
    select_option(page, "Layer to add", "Facilities")
    for name, count in (("clinics", 2), ("schools", 3)):
        upload_files(
            page, write_geojson_layer(tmp_path / f"{name}.geojson", [shapely.Point(9, 9 + row) for row in range(count)])
        )
    expect(page.get_by_text("of 5 on the map")).to_be_visible()
    get_row("Facilities: schools.geojson").get_by_role("button").click()
    expect(page.get_by_text("of 2 on the map")).to_be_visible()
    expect(page.get_by_text("Districts, worst first")).to_be_visible()
    wait_until_idle(page)
    assert sorted(path.stem for path in app.home.glob("events/Town/files/*/*")) == ["clinics", "wards"]


def test_new_map_page_retains_draft_after_cancel(app, page, pair):
    page.goto(f"{app.url}/new_map")
    upload_files(page, pair["pre"], pair["post"])
    enter_text(page, "Name of the map", "Newest")
    navigate_to(page, "Models")
    navigate_to(page, "New map")
    expect(page.get_by_text("Observed on both dates")).to_be_visible()
    with pause_workers(app):
        click_button(page, "Run")
        expect(get_heading(page)).to_have_text("Making your map")
        click_button(page, "Cancel")
        page.get_by_role("link", name="Back to New map").click()
        expect(page.get_by_label("Name of the map")).to_have_value("Newest")


def test_detection_job_updates_every_tab(app, page, pair, result):
    store_results(app, result, "Earlier")
    page.goto(f"{app.url}/new_map")
    upload_files(page, pair["pre"], pair["post"])
    enter_text(page, "Name of the map", "Newest")
    expect(page.get_by_text("Observed on both dates")).to_be_visible()
    second_page, third_page = page.context.new_page(), page.context.new_page()
    with pause_workers(app):
        click_button(page, "Run")
        expect(get_heading(page)).to_have_text("Making your map")
        for tab in (second_page, third_page):
            tab.goto(page.url)
            expect(get_heading(tab)).to_have_text("Making your map")
        navigate_to(page, "Past runs")
        click_button(page.locator(".st-key-event-Earlier"), "Open")
        wait_for_tiles(page)
        navigate_to(page, "Past runs")
    for tab in (second_page, third_page):
        expect(get_heading(tab)).to_have_text("Newest")
    expect(page.get_by_text("Newest, cct-u-vit-wide: ready.")).to_be_visible()
    click_button(page.locator(".st-key-event-Earlier"), "Open")
    expect(get_heading(page)).to_have_text("Earlier")
    click_button(page, "Show it")
    expect(get_heading(page)).to_have_text("Newest")

    for tab in (second_page, third_page):
        wait_for_tiles(tab)
    second_page.get_by_role("slider").first.press("End")
    expect(get_flooded_area(second_page)).not_to_have_text(get_flooded_area(third_page).inner_text())
    third_page.get_by_role("tab", name="Downloads").click()
    expect(get_flooded_area(third_page)).to_have_text(get_flooded_area(second_page).inner_text())
    expect(third_page.get_by_test_id("stSlider").first).to_contain_text(re.compile(r"chance of\s*95%"))


def test_workshop_with_base_path_survives_restart(chrome, pair, tmp_path):
    options = {
        "STREAMLIT_SERVER_BASE_URL_PATH": "flood/room",
        "FLOODCORE_QUOTA_GB": "0.02",
        "port": servers.find_free_port(),
    }
    (tmp_path / "large.tif").write_bytes(bytes(30_000_000))
    with browser.open_tab(chrome) as page:
        with servers.run_app(tmp_path, "--workshop", **options) as server:
            page.goto(f"{server.url}/flood/room/new_map")
            page.locator("input[type=file]").first.set_input_files(tmp_path / "large.tif")
            expect(page.get_by_text("large.tif: it would take your workspace over its 0.02 GB")).to_be_visible()
            upload_files(page, pair["pre"], pair["post"])
            click_button(page, "Run")
            wait_for_tiles(page)
            uncorrected_area = get_flooded_area(page).inner_text()
            page.get_by_role("tab", name="Downloads").click()
            assert download_file(page, "Summary (CSV)").read_text("utf-8-sig").startswith('"measure"')
            draw_shape(page, "Erase a false alarm", (0.2, 0.2), (0.6, 0.2), (0.6, 0.8), (0.2, 0.8))
            expect(get_flooded_area(page)).not_to_have_text(uncorrected_area)
            page.get_by_role("tab", name="Corrections").click()
            click_button(page, "Undo the last erasure")
            expect(get_flooded_area(page)).to_have_text(uncorrected_area)

            second_page = page.context.new_page()
            second_page.goto(f"{server.url}/flood/room/past_runs")
            click_button(second_page, "Open")
            second_page.get_by_role("tab", name="Details").click()
            with pause_workers(server):
                click_button(second_page, "Map again")
                expect(get_heading(second_page)).to_have_text("Making your map")
                server.kill()
        with servers.run_app(tmp_path, "--workshop", **options):
            for tab in (second_page, page):
                expect(tab.get_by_text("The app was stopped before this was finished")).to_be_visible()
            draw_shape(page, "Erase a false alarm", (0.24, 0.8), (0.27, 0.8), (0.27, 0.9))
            page.get_by_role("tab", name="Corrections").click()
            expect(page.get_by_text("false alarms erased by hand")).to_be_visible()
            expect(get_flooded_area(page)).to_have_text(uncorrected_area)
        assert len(list(tmp_path.glob("workshop/*"))) == 1
