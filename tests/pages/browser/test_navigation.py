"""The menu, the header and the Help page's links, on a workshop server at the width of a phone."""

import pytest

from tests.support import browser, servers
from tests.support.browser import get_heading, wait_until_idle
from tests.support.requirements import require_module

expect = require_module("playwright.sync_api").expect


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    with servers.run_app(tmp_path_factory.mktemp("workshop"), "--workshop") as server:
        yield server


@pytest.fixture(scope="module")
def phone_page(workshop, chrome):
    with browser.open_tab(chrome, 390, 780, locale="es-ES") as page:
        page.goto(f"{workshop.url}/help")
        yield page


def test_header_does_not_cover_title(phone_page):
    title = get_heading(phone_page).first.bounding_box()
    assert not browser.is_overlapping(title, phone_page.get_by_test_id("stHeader").bounding_box())


def test_menu_is_grouped_and_translated(phone_page):
    phone_page.get_by_test_id("stExpandSidebarButton").click()
    expect(phone_page.get_by_test_id("stNavSectionHeader").first).to_contain_text("Crear un mapa")
    phone_page.get_by_role("link", name="Buscar escenas").wait_for()


def test_help_link_opens_its_section(phone_page):
    url = phone_page.locator('a[href*="topic="][href*="#"]').first.evaluate("link => link.href")
    phone_page.goto(url)
    expect(phone_page.locator(f'[id="{url.partition("#")[2]}"]')).to_be_in_viewport()
    wait_until_idle(phone_page)
    assert phone_page.url == url
