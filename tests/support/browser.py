"""Playwright helpers for Chromium, with every non-local request blocked."""

import re
import shutil
from contextlib import contextmanager

import cv2
import numpy as np

import floodcore

YELLOW, MAGENTA, BLUE = (255, 255, 0), (255, 0, 255), (0, 170, 255)
TIMEOUT_MS = 120_000  # only reached on failure, so it allows for a slow, loaded machine
EXTERNAL_URL = re.compile(r"https?://(?!127\.0\.0\.1)")
CHROMIUM_FLAGS = [
    "--no-proxy-server",
    "--no-sandbox",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def launch_browser(chromium):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@contextmanager
def open_tab(browser, width=1366, height=900, locale="en-GB", **options):
    with browser.new_context(viewport={"width": width, "height": height}, locale=locale, **options) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.external_requests = external_requests = []
        page.errors = []
        # CHROMIUM_FLAGS make these requests fail. Intercepting them instead would disable the HTTP cache.
        context.on("request", lambda request: EXTERNAL_URL.match(request.url) and external_requests.append(request.url))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page


def get_map_frame(page):
    return page.frame_locator("iframe").last


def wait_until_idle(page):
    page.wait_for_timeout(400)  # Streamlit gives no signal between a widget's change and the start of the rerun
    page.locator('[data-testid="stApp"][data-test-script-state="notRunning"]').wait_for()


def reload_page(page):
    """Reload `page`, and wait until it has rendered."""
    page.reload()
    get_heading(page).first.wait_for()
    wait_until_idle(page)


def wait_for_tiles(page, layers="flood"):
    frame = get_map_frame(page)
    frame.locator(f'.leaflet-flood-pane img.leaflet-tile-loaded[src*="{layers}."]').first.wait_for(state="attached")
    frame.locator("img.leaflet-tile:not(.leaflet-tile-loaded)").first.wait_for(state="detached")


def navigate_to(page, title):
    """Click the entry `title` of the top menu, after opening the section that contains it."""
    link = page.locator('[data-testid="stTopNavLink"], [data-testid="stTopNavDropdownLink"]').filter(has_text=title)
    page.get_by_test_id("stTopNavLink").first.wait_for()
    for section in page.get_by_test_id("stTopNavSection").filter(visible=True).all():
        if link.count():
            break
        section.click()
        page.get_by_test_id("stTopNavDropdownLink").first.wait_for()
        if not link.count():
            page.keyboard.press("Escape")
            page.get_by_test_id("stTopNavDropdownLink").first.wait_for(state="detached")
    link.click()
    wait_until_idle(page)


def upload_files(page, *paths, start_index=0):
    """Upload each of `paths` to consecutive uploaders, beginning at `start_index`."""
    for index, path in enumerate(paths, start_index):
        remove_buttons = page.get_by_role("button", name="Remove")
        page.locator("input[type=file]").nth(index).wait_for(state="attached")
        wait_until_idle(page)
        count = remove_buttons.count()
        page.locator("input[type=file]").nth(index).set_input_files(path)
        remove_buttons.nth(count).wait_for()
    wait_until_idle(page)


def select_option(page, label, option):
    """Select `option` in the select box `label`. Scrolling closes its list, so wait for the layout to be stable."""
    select_box = page.get_by_role("combobox", name=label)
    select_box.wait_for()
    wait_until_idle(page)
    select_box.scroll_into_view_if_needed()
    wait_until_idle(page)
    select_box.click()
    page.get_by_role("option").filter(has_text=option).first.click()
    wait_until_idle(page)


def enter_text(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")
    wait_until_idle(page)


def download_file(page, label):
    with page.expect_download() as download_info:
        page.get_by_role("button", name=label, exact=True).first.click()
    return download_info.value.path()


def draw_shape(page, tool, *corners):
    """Draw with `tool`. `corners` are fractions of the width and height of the map area left of the legend."""
    frame = get_map_frame(page)
    frame.get_by_role("button", name=tool).click()
    frame.get_by_role("button", name="Discard").wait_for()
    bounds = frame.locator(".leaflet-container").bounding_box()
    if frame.locator(".legend[open]").count():
        bounds["width"] = frame.locator(".legend").bounding_box()["x"] - bounds["x"]
    for x, y in corners:
        page.mouse.click(bounds["x"] + x * bounds["width"], bounds["y"] + y * bounds["height"])
    if len(corners) > 2:
        frame.get_by_role("button", name="Finish").click()
    wait_until_idle(page)


def count_pixels(page, colour):
    page.wait_for_timeout(500)  # tiles fade in
    screenshot = cv2.imdecode(np.frombuffer(page.locator("iframe").last.screenshot(), "uint8"), cv2.IMREAD_COLOR)[
        ..., ::-1
    ]
    return np.count_nonzero(np.abs(screenshot.astype(int) - colour).max(2) < 45)


def zoom_in(page):
    """Click the map's zoom button, and wait for the animation to end."""
    body = get_map_frame(page).locator("body")
    body.evaluate("() => { map.once('zoomend', () => document.body.dataset.zoomed = true) }")
    get_map_frame(page).get_by_role("button", name="Zoom in").click()
    get_map_frame(page).locator("body[data-zoomed]").wait_for(state="attached")
    body.evaluate("body => delete body.dataset.zoomed")


def get_map_view(page):
    return (
        get_map_frame(page).locator("body").evaluate("() => [map.getZoom(), map.getCenter().lat, map.getCenter().lng]")
    )


def is_overlapping(first, other):
    return all(
        first[start] < other[start] + other[size] and other[start] < first[start] + first[size]
        for start, size in (("x", "width"), ("y", "height"))
    )


def get_flooded_area(page):
    return page.locator(".headlines b").first


def get_heading(page):
    return page.get_by_role("heading", level=1)


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def store_results(app, result, *titles):
    """Store a copy of `result` in the home of `app` for each of `titles`, which are also the map ids."""
    for title in titles:
        floodcore.relabel(shutil.copytree(result.folder, app.home / "runs" / title), title)


@contextmanager
def pause_workers(server):
    """Suspend the worker processes of `server`, so that its jobs stay active during the block."""
    workers = server.children()
    for worker in workers:
        worker.suspend()
    try:
        yield
    finally:
        for worker in workers:
            if worker.is_running():
                worker.resume()
