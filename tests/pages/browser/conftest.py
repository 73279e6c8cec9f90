import shutil

import pytest

from tests.support import browser, servers


@pytest.fixture(scope="package")
def chrome(chromium):
    with browser.launch_browser(chromium) as instance:
        yield instance


@pytest.fixture(scope="package")
def app(stac, tmp_path_factory):
    home = tmp_path_factory.mktemp("an app")
    with servers.run_app(home, "--catalog", stac.catalog) as process:
        process.home = home
        yield process


@pytest.fixture
def page(app, chrome):
    with browser.open_tab(chrome) as new_page:
        yield new_page
        assert new_page.errors == [] and new_page.get_by_test_id("stException").count() == 0
    for kind in ("events", "runs", "notices"):
        shutil.rmtree(app.home / kind, ignore_errors=True)
