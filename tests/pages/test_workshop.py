import re

import pytest

import floodcore
from tests.support import servers
from tests.support.app_client import AppClient, run_concurrent_clients


@pytest.fixture(scope="module")
def workshop(data, tmp_path_factory):
    """A workshop server on which twenty clients have mapped the same sample."""
    home = tmp_path_factory.mktemp("workshop")
    with servers.run_app(home, "--workshop", FLOODCORE_DATA=str(data)) as app:
        app.home = home
        app.clients = run_concurrent_clients(app.url, 20, "Puerto Rico, Hurricane Maria")
        app.tokens = [re.search("workspace=([0-9a-f]+)", client.query)[1] for client in app.clients]
        yield app


def test_workshop_serves_concurrent_clients_without_errors(workshop):
    assert [client.errors for client in workshop.clients] == [[]] * 20


def test_workshop_issues_unique_tokens(workshop):
    assert len(set(workshop.tokens)) == len({client.tiles for client in workshop.clients}) == 20


def test_workshop_maps_shared_sample_once(workshop):
    assert len(list(workshop.home.glob("samples/*puerto-rico*"))) == 1


def test_workshop_memory_is_bounded(workshop):
    assert sum(process.memory_info().rss for process in (workshop, *workshop.children(recursive=True))) < 4e9


def test_workshop_isolates_workspaces(workshop, pair, tmp_path):
    root = workshop.home / "workshop" / workshop.tokens[0]
    floodcore.detect(**pair, out=root / "runs" / "r", model="otsu", title="Private title")
    archive = floodcore.export_model("cnn2d-1", tmp_path / "m.zip")
    floodcore.import_model(archive, "privatemodel", models_folder=root / "models")
    for token, is_owner in zip(workshop.tokens, (True, False), strict=False):
        text = "".join(
            str(AppClient(workshop.url, f"workspace={token}&run=r").run_page(page).elements)
            for page in ("", "past_runs", "models")
        )
        assert ("Private title" in text, "privatemodel" in text) == (is_owner, is_owner)


def test_workshop_hides_catalogue_input(workshop):
    assert "Catalogue" not in str(workshop.clients[0].run_page("find_scenes").elements)
