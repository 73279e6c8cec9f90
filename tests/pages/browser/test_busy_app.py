"""Downloads, buttons and cancellation while other work goes on."""

import shutil
import urllib.request
import zipfile

import pytest

from floodcore.service.tasks.experiments import EXPERIMENT_DIRECTORY_NAME
from tests.pages.browser.test_compare import replace_paper_model
from tests.support.browser import click_button, download_file, navigate_to, store_results, upload_files
from tests.support.datasets import write_grayscale_dataset
from tests.support.requirements import require_module
from tests.support.scenes import zip_directory
from tests.support.servers import ROOT
from tests.support.service import wait_until

expect = require_module("playwright.sync_api").expect
EXPORT_LABELS = ("Flood map (GeoTIFF)", "Chance of flood (GeoTIFF)", "Summary (CSV)", "Patches (CSV)", "GeoJSON", "KML")


def click_and_get_download(page, label):
    with page.expect_download() as download_info:
        click_button(page, label)
    return download_info.value


def fetch_bytes(url):
    with urllib.request.urlopen(url) as response:
        return response.read()


@pytest.fixture
def tuning_page(app, page, result, tmp_path):
    """The Fine-tune page, with a job whose worker is suspended after it has started to extract its dataset."""
    store_results(app, result, "Busy")
    page.goto(f"{app.url}/fine_tune?run=Busy")
    page.get_by_text("A dataset", exact=True).click()
    upload_files(page, zip_directory(write_grayscale_dataset(tmp_path / "set")))
    earlier_workers = set(app.children())
    click_button(page, "Tune")
    wait_until(lambda: any(app.home.glob("scratch/*/set.zip")))
    (worker,) = set(app.children()) - earlier_workers
    worker.suspend()
    yield page
    if worker.is_running():
        worker.kill()


def test_save_links_outlive_later_exports(app, page, result):
    store_results(app, result, "Exported")
    page.goto(f"{app.url}/?run=Exported")
    page.get_by_role("tab", name="Downloads").click()
    downloads = [click_and_get_download(page, label) for label in EXPORT_LABELS]
    for download in downloads:
        assert fetch_bytes(download.url) == download.path().read_bytes()

    shutil.rmtree(app.home / "downloads")  # as after an hour
    download_file(page, "KML")
    expect(page.get_by_text("the link has expired")).to_have_count(len(EXPORT_LABELS) - 1)
    expect(page.get_by_role("link", name="Save ")).to_have_count(1)


def test_pages_respond_during_tuning_and_cancel_removes_dataset(app, tuning_page):
    page = tuning_page
    (event_path,) = app.home.glob("events/*/event.json")
    shutil.copytree(ROOT / "tests/stored/experiment-1/experiment", event_path.parent / EXPERIMENT_DIRECTORY_NAME)
    navigate_to(page, "Experiment")
    download = click_and_get_download(page, "Download the tables and figures")
    page.wait_for_timeout(1500)  # several reruns of the progress bar, as on a slow connection
    assert zipfile.is_zipfile(download.path()) and fetch_bytes(download.url) == download.path().read_bytes()

    navigate_to(page, "Compare")
    replace_paper_model(page, "otsu")
    click_button(page, "Run the models")
    expect(page.get_by_text("Where the models agree")).to_be_visible()

    expect(page.get_by_role("button", name="Cancel")).to_have_count(1)
    assert any(app.home.glob("scratch/*/set.zip"))
    click_button(page, "Cancel")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    assert not any(app.home.glob("scratch/*/set.zip"))
