"""The Lesson page on a phone, with every non-local request blocked."""

import re

import pytest

from floodcore.lesson import probes, scenes
from tests.support import browser
from tests.support.browser import click_button, reload_page, wait_until_idle
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect
PHONE_WIDTH_PX = 390


@pytest.fixture(scope="module")
def phone_tab(app, chrome):
    with browser.open_tab(chrome, PHONE_WIDTH_PX, 800) as tab:
        tab.goto(f"{app.url}/lesson?step=9&pixel=9999-1&squares=x-99&tuned=1")  # every value is out of range
        yield tab


@pytest.fixture
def lesson_page(phone_tab):
    yield phone_tab
    assert phone_tab.errors == phone_tab.external_requests == []
    assert phone_tab.get_by_test_id("stException").count() == 0
    assert phone_tab.get_by_test_id("stMain").evaluate("main => main.scrollWidth") <= PHONE_WIDTH_PX


def select_radio(page, name):
    page.get_by_role("radio", name=name).click()
    wait_until_idle(page)


def get_card_values(page):
    return page.locator(".headlines b")


def read_percentages(page):
    return [float(text.strip("<>%")) for text in get_card_values(page).all_inner_texts()]


def test_lesson_backscatter_step_shows_clicked_pixel(lesson_page):
    select_radio(lesson_page, "1 Radar")
    expect(lesson_page.get_by_text("Every scene here is simulated")).to_be_visible()
    lesson_page.locator(".picker .frame").last.click(position={"x": 82, "y": 68})
    expect(lesson_page.get_by_text("off a wall")).to_be_visible()
    lesson_page.wait_for_url(re.compile(r"pixel=\d{3}-\d{3}"))
    pixel = tuple(map(int, re.search(r"pixel=(\d+)-(\d+)", lesson_page.url).groups()))
    before_db, after_db = probes.read_backscatter(scenes.simulate_valley(), pixel)["VV"]
    expect(get_card_values(lesson_page).first).to_have_text(f"{round(before_db)} → {round(after_db)} dB")


def test_lesson_swipe_clips_second_image(lesson_page):
    select_radio(lesson_page, "1 Radar")
    lesson_page.get_by_role("slider", name="Swipe").press("End")
    expect(lesson_page.get_by_alt_text("Lee filter")).to_have_css("clip-path", "inset(0px 0px 0px 100%)")


def test_lesson_model_inputs_step_shows_each_prediction(lesson_page):
    select_radio(lesson_page, "1 Radar")
    lesson_page.get_by_role("button", name="Next step").dblclick()
    expect(lesson_page.get_by_text("Its answer")).to_have_count(2)
    select_radio(lesson_page, "Flooded street")
    expect(lesson_page.locator(".patch span")).to_have_count(18)
    expect(lesson_page.locator(".headlines small")).to_have_text(["Wrong: a missed flood", "Right"])
    for caption in ("about 640 m in full detail", "about 6 km, in coarse blocks"):
        expect(lesson_page.get_by_text(caption)).to_be_visible()
    expect(lesson_page.get_by_text("Transformer path")).to_be_visible()


def test_lesson_errors_step_threshold_trades_misses_for_false_alarms(lesson_page):
    select_radio(lesson_page, "3 Errors")
    expect(get_card_values(lesson_page)).to_have_count(4)
    expect(lesson_page.get_by_role("alert")).to_contain_text("can miss whole flooded districts")
    percentages = []
    for key in ("Home", "End"):
        previous_text = get_card_values(lesson_page).first.inner_text()
        lesson_page.get_by_role("slider").press(key)
        expect(get_card_values(lesson_page).first).not_to_have_text(previous_text)
        wait_until_idle(lesson_page)
        percentages.append(read_percentages(lesson_page))
    # Missed and falsely marked, for each model.
    assert [high > low for low, high in zip(*percentages, strict=True)] == [True, False, True, False]


def test_lesson_tuning_step_keeps_squares_over_reload(lesson_page):
    select_radio(lesson_page, "4 Teach")
    for number in (1, 2, 13):
        lesson_page.get_by_role("button", name=f"Square {number}", exact=True).click()
    lesson_page.wait_for_url(re.compile("squares=0-1-12"))
    reload_page(lesson_page)
    expect(lesson_page.get_by_role("button", name="Square", pressed=True)).to_have_count(3)
    expect(get_card_values(lesson_page)).to_have_text(["1 / 3", "2 / 2 ✓"])
    expect(lesson_page.get_by_role("button", name="Tune", exact=True)).to_be_disabled()


def test_lesson_tuning_step_starts_cancellable_job(lesson_page):
    select_radio(lesson_page, "4 Teach")
    click_button(lesson_page, "Choose for me")
    expect(get_card_values(lesson_page).first).to_contain_text("✓")
    click_button(lesson_page, "Tune")
    lesson_page.get_by_role("button", name="Cancel").wait_for()
    click_button(lesson_page, "Square 1")  # a second job would wait behind the first, which has no Cancel button then
    lesson_page.wait_for_url(re.compile("squares=0-"))
    wait_until_idle(lesson_page)
    expect(lesson_page.get_by_role("button", name="Tune", exact=True)).to_be_disabled()
    click_button(lesson_page, "Cancel")
    expect(lesson_page.get_by_role("button", name="Try again")).to_be_visible()
    expect(lesson_page.get_by_role("button", name="Tune", exact=True)).to_be_enabled()
