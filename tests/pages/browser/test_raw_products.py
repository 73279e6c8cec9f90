"""New map, from raw GRD zips."""

from playwright.sync_api import expect

import floodcore
from tests.support import grd
from tests.support.browser import BLUE, click_button, count_pixels, upload_files, wait_for_tiles
from tests.support.raw_flood import RawFlood


def test_new_map_page_with_raw_products(app, page, tmp_path):
    flood = RawFlood(tmp_path)
    inputs = flood.write_inputs()
    page.goto(f"{app.url}/new_map")
    upload_files(page, inputs["pre"], inputs["post"])
    expect(page.get_by_text("MB of DEM will be fetched")).to_be_visible()
    upload_files(page, grd.write_dem(tmp_path / "far.tif", grd.create_bounds((14.0, 45.0))), start_index=3)
    expect(page.get_by_role("alert")).to_contain_text("far.tif: this DEM does not overlap")
    page.get_by_role("button", name="Remove").last.click()
    expect(page.get_by_text("MB of DEM will be fetched")).to_be_visible()
    upload_files(page, inputs["dem"], start_index=3)
    expect(page.get_by_text("MB of DEM will be fetched")).to_be_hidden()
    click_button(page, "Run")
    wait_for_tiles(page)
    assert count_pixels(page, BLUE) > 10_000
    (result_directory,) = (path for path in (app.home / "runs").glob("[0-9]*"))
    assert flood.compute_iou_with_rtc(floodcore.open_result(result_directory)) >= 0.95
