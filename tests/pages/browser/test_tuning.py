"""The Fine-tune, Experiment and Models pages."""

import json
import re
import zipfile

import floodcore
from floodcore.models.architectures import PAPER_MODELS
from tests.support.browser import (
    click_button,
    download_file,
    draw_shape,
    enter_text,
    get_heading,
    get_map_view,
    navigate_to,
    pause_workers,
    reload_page,
    select_option,
    upload_files,
    wait_for_tiles,
    wait_until_idle,
)
from tests.support.datasets import write_grayscale_dataset
from tests.support.requirements import require_module
from tests.support.scenes import zip_directory

expect = require_module("playwright.sync_api").expect
TRAINING_TIMEOUT_MS = 600_000  # for a job that must start TensorFlow on a loaded machine


def wait_for_models_page(page):
    """Wait for the charts and table of the Models page, whose late layout shift would close an open select box."""
    expect(page.get_by_test_id("stVegaLiteChart").locator(".marks")).to_have_count(2)
    page.get_by_test_id("stDataFrame").locator("canvas").first.wait_for()
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)


def test_fine_tune_page_with_drawn_labels(app, page):
    page.goto(f"{app.url}/fine_tune")
    wait_for_tiles(page)
    assert 12 <= get_map_view(page)[0] <= 13  # the zoom that shows the whole scene
    draw_shape(page, "Draw flooded", (0.17, 0.66), (0.2, 0.66), (0.2, 0.7), (0.17, 0.7))
    expect(page.get_by_text("1 flooded and 0 dry")).to_be_visible()
    draw_shape(page, "Draw dry", (0.5, 0.2), (0.54, 0.2), (0.54, 0.25))
    expect(page.get_by_text("1 flooded and 1 dry")).to_be_visible()
    reload_page(page)
    exported = json.loads(download_file(page, "Export as GeoJSON").read_text())
    assert [shape["properties"]["label"] for shape in exported["features"]] == ["flooded", "dry"]
    enter_text(page, "Time budget (seconds)", "8")
    page.get_by_role("button", name="Tune", exact=True).click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    reload_page(page)
    expect(page.get_by_test_id("stVegaLiteChart").first).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    expect(page.get_by_text("too few labels to tell")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    reload_page(page)
    click_button(page, "Map these scenes with it")
    expect(page.get_by_text("Model: my-region")).to_be_visible()
    expect(get_heading(page)).to_have_text("Simulated river flood")
    expect(page.get_by_text("People in the flood")).to_be_visible()
    navigate_to(page, "Fine-tune")
    expect(page.get_by_text("1 flooded and 1 dry")).to_be_visible()

    second_page = page.context.new_page()
    for tab in (page, second_page):
        tab.goto(f"{app.url}/models")
        wait_for_models_page(tab)
        select_option(tab, "Model", "my-region")
        tab.get_by_role("button", name="Download", exact=True).wait_for()
    assert floodcore.import_model(download_file(page, "Download")).card.parent == "cct-u-vit-wide"
    for tab, expected_text in ((page, "Deleted the model my-region"), (second_page, "my-region: ")):
        tab.get_by_role("button", name="Delete").first.click()
        click_button(tab, "Delete it for good")
        expect(tab.get_by_test_id("stToast").filter(has_text=expected_text).first).to_be_visible()
        expect(tab.get_by_test_id("stException")).to_have_count(0)
    assert not (app.home / "models" / "my-region").exists()


def test_fine_tune_page_rejects_invalid_dataset(app, page, tmp_path):
    page.goto(f"{app.url}/fine_tune")
    page.get_by_text("A dataset", exact=True).click()
    (tmp_path / "broken.zip").write_bytes(b"rubbish")
    upload_files(page, tmp_path / "broken.zip")
    expect(page.get_by_role("alert")).to_contain_text("broken.zip: ")
    expect(page.get_by_role("button", name="Tune", exact=True)).to_be_disabled()
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_fine_tune_page_with_8bit_dataset(app, page, tmp_path):
    page.goto(f"{app.url}/fine_tune")
    page.get_by_text("A dataset", exact=True).click()
    upload_files(page, zip_directory(write_grayscale_dataset(tmp_path / "set")))
    reload_page(page)
    expect(page.get_by_text("set.zip")).to_be_visible()
    enter_text(page, "Name of the new model", "my-")
    enter_text(page, "Time budget (seconds)", "5")
    page.get_by_role("button", name="Tune", exact=True).dblclick()
    expect(page.get_by_text("It was tuned for 8-bit pictures")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    expect(page.get_by_text("tuning changes nothing in their map")).to_be_visible()
    expect(page.get_by_role("button", name="Map these scenes with it")).to_have_count(0)
    step_labels = page.get_by_test_id("stVegaLiteChart").locator(".role-axis-label").first
    expect(step_labels).to_have_text(re.compile(r"^[0-9,]+$"))
    for width in (1920, 1024, 700):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function("""() => {
            const [image, chart] = ["stImage] img", "stVegaLiteChart]"].map(
                name => document.querySelector("[data-testid=" + name)?.getBoundingClientRect());
            return image?.width > 200 && chart && (image.right <= chart.left || image.bottom <= chart.top) }""")
    floodcore.delete_model("my-", app.home / "models")


def test_experiment_page_job_continues_on_another_page(app, page):
    page.goto(f"{app.url}/experiment")
    enter_text(page, "Pixels", "1000")
    enter_text(page, "Epochs", "1")
    models = page.get_by_role("combobox", name="Models")
    for index in range(8, 1, -1):
        models.press("Backspace")
        expect(page.get_by_test_id("stMultiSelect").get_by_text(PAPER_MODELS[index], exact=True)).to_have_count(0)
    wait_until_idle(page)
    page.get_by_role("button", name="Run the experiment").dblclick()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(1)
    with pause_workers(app):
        click_button(page, "Cancel")
        expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    reload_page(page)
    expect(page.get_by_label("Epochs", exact=True)).to_have_value("1")
    click_button(page, "Run the experiment")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    with pause_workers(app):
        navigate_to(page, "Models")
        expect(page.get_by_text("Use the default")).to_be_visible()
    page.get_by_role("button", name="Show it").click(timeout=TRAINING_TIMEOUT_MS)
    expect(page.get_by_text("Simulated data: ")).to_be_visible()
    expect(page.get_by_text("trained for 1 epoch on")).to_be_visible()
    expect(page.get_by_test_id("stImage")).to_have_count(4)
    with zipfile.ZipFile(download_file(page, "Download the tables and figures")) as archive:
        assert len(archive.read("scores.csv").splitlines()) == 3 and "errors.png" in archive.namelist()
    page.get_by_text("Keep one of these models").click()
    for expected_text in ("Added my-cnn2d-1", "a model of this name exists"):
        click_button(page, "Add to my models")
        expect(page.get_by_text(expected_text)).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    floodcore.delete_model("my-cnn2d-1", app.home / "models")
