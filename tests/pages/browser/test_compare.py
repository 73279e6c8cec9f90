import shutil

import pytest

import floodcore
from floodcore.geo.window import PixelWindow
from floodcore.models import DEFAULT_MODEL, PAPER_MODEL, leakage
from floodcore.scenes.pairing import open_pair
from tests.support import scenes
from tests.support.browser import (
    click_button,
    get_map_frame,
    navigate_to,
    pause_workers,
    reload_page,
    select_option,
    store_results,
    wait_for_tiles,
    wait_until_idle,
)
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect


@pytest.fixture
def compare_page(app, page, result):
    store_results(app, result, "Wet")
    page.goto(f"{app.url}/compare?run=Wet")
    page.get_by_role("button", name="Run the models").wait_for()
    return page


@pytest.fixture
def trained_model_name(app, pair, tmp_path):
    """The name of a user model whose training extent is a window of `pair`."""
    archive = floodcore.export_model("cnn2d-1", tmp_path / "model.zip")
    model = floodcore.import_model(archive, "local-model", models_folder=app.home / "models")
    regions = leakage.build_training_regions(open_pair(pair["pre"], pair["post"]), [PixelWindow(0, 0, 128, 128)])
    leakage.TrainingExtent(regions).write(model.directory)
    yield model.name
    shutil.rmtree(model.directory)


def replace_paper_model(page, name):
    page.get_by_role("button", name=f"Remove {PAPER_MODEL}", exact=True).click()
    wait_until_idle(page)
    page.get_by_role("combobox", name="Models").fill(name)
    page.get_by_role("option", name=name, exact=True).click()
    page.keyboard.press("Escape")
    wait_until_idle(page)


def test_compare_page_leads_with_error_rates_of_default_and_paper_models(compare_page, result):
    expect(compare_page.get_by_text(f"{DEFAULT_MODEL}, the default model")).to_be_visible()
    expect(compare_page.get_by_text(f"{PAPER_MODEL}, the paper's model")).to_be_visible()
    expect(compare_page.locator(".headlines > div").first).to_contain_text("Found")
    found_percent = float(compare_page.locator(".headlines b").first.inner_text().strip(">%"))
    assert found_percent == pytest.approx(100 * result.metrics["recall"], abs=0.1)
    expect(compare_page.get_by_test_id("stDataFrame")).to_be_hidden()


def test_compare_page_keeps_selected_models(compare_page):
    replace_paper_model(compare_page, "otsu")
    navigate_to(compare_page, "Past runs")
    navigate_to(compare_page, "Compare")
    reload_page(compare_page)
    expect(compare_page.get_by_test_id("stMultiSelect")).to_contain_text("otsu")
    expect(compare_page.get_by_text("the paper's model")).to_have_count(0)


def test_compare_page_warns_of_scores_on_training_regions(trained_model_name, compare_page):
    replace_paper_model(compare_page, trained_model_name)
    click_button(compare_page, "Run the models")
    expect(compare_page.get_by_text(f"ground that the model {trained_model_name} learned from")).to_be_visible()


def test_compare_page_with_models_on_one_pair(app, compare_page):
    replace_paper_model(compare_page, "otsu")
    with pause_workers(app):
        click_button(compare_page, "Run the models")
        expect(compare_page.get_by_role("button", name="Run the models")).to_be_disabled()
    wait_for_tiles(compare_page, "agreement")
    expect(compare_page.get_by_test_id("stImageContainer")).to_have_count(2)
    get_map_frame(compare_page).locator(".leaflet-container").click()
    expect(compare_page.get_by_text("otsu:")).to_be_visible()
    compare_page.get_by_role("radio", name="Two results").click()
    select_option(compare_page, "The other map", "otsu")
    expect(compare_page.get_by_text("nothing has flooded or receded between them")).to_be_visible()
    expect(compare_page.locator(".headlines")).to_have_count(0)


def test_compare_page_rejects_images_of_different_locations(app, page, tmp_path):
    for seed, title in enumerate(("North", "South")):
        flood = scenes.simulate_flood_scene(seed=seed)
        paths = scenes.write_grayscale_images(tmp_path / title, flood.before, flood.after)
        floodcore.detect(*paths, app.home / "runs" / title, "otsu", title=title, post_date=f"2024-05-0{seed + 1}")
    page.goto(f"{app.url}/compare?run=North")
    page.get_by_role("radio", name="Two results").click()
    select_option(page, "The other map", "South")
    expect(page.get_by_text("do not show the same ground")).to_be_visible()
    expect(page.locator(".headlines")).to_have_count(0)
