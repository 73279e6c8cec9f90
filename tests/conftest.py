"""Fixtures and collection hooks shared by all tests."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import floodcore
from floodcore.layers.config import IMPACT_LAYERS
from tests.support import scenes, servers
from tests.support.requirements import require_module, skip_or_fail

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

DATA_DIRECTORY = Path(os.environ.get("FLOODCORE_DATA") or Path(__file__).parents[2] / "shared" / "data").absolute()


def pytest_itemcollected(item):
    """Run each test module in one xdist worker to share its fixtures, and all browser tests in one to share the app."""
    item.add_marker(
        pytest.mark.xdist_group(
            "browser" if item.path.parent.name == "browser" else f"{item.path.parent.name}.{item.path.stem}"
        )
    )


def pytest_collection_modifyitems(config, items):
    """Select only test_live.py, which contacts real services, if FLOODCORE_LIVE is set. Otherwise deselect it."""
    is_live = bool(os.environ.get("FLOODCORE_LIVE"))
    config.hook.pytest_deselected(items=[item for item in items if (item.path.name == "test_live.py") != is_live])
    items[:] = [item for item in items if (item.path.name == "test_live.py") == is_live]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("FLOODCORE_HOME", str(directory))
    return directory


@pytest.fixture(scope="session")
def data():
    if not (DATA_DIRECTORY / "puerto-rico").is_dir():
        skip_or_fail("requires the real data: set FLOODCORE_DATA")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def chromium():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return executable or skip_or_fail("requires Chromium on the PATH")


@pytest.fixture(scope="session")
def flood():
    return scenes.simulate_flood_scene()


@pytest.fixture(scope="session")
def pair(flood, tmp_path_factory):
    """The paths of the simulated before scene, after scene and reference."""
    return scenes.write_pair(tmp_path_factory.mktemp("pair"), flood)


@pytest.fixture(scope="session")
def result(pair, tmp_path_factory):
    return floodcore.detect(**pair, out=tmp_path_factory.mktemp("mapped") / "run")


@pytest.fixture(scope="session")
def stac(flood, tmp_path_factory):
    require_module("rustac")
    with (
        servers.serve_catalogue(tmp_path_factory.mktemp("stac"), flood) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, address in server.environment.items():  # for this process, and for the apps and workers it starts
            patch.setenv(name, address)
        yield server


@pytest.fixture
def server(stac, monkeypatch):
    """The mock server of every external service, with injected faults cleared and retry delays disabled."""
    monkeypatch.setattr("floodcore.catalog.http.RETRY_DELAYS_S", (0, 0, 0))
    stac.reset()
    yield stac
    stac.reset()


@pytest.fixture(scope="session")
def river_sample(tmp_path_factory):
    """The files of the simulated river sample, by role."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOODCORE_HOME", str(tmp_path_factory.mktemp("home")))
        return floodcore.sample_files("simulated-river")


@pytest.fixture(scope="session")
def river_layers(river_sample):
    return floodcore.Layers(**{role: paths for role, paths in river_sample.items() if role in IMPACT_LAYERS})


@pytest.fixture(scope="session")
def river_result(river_sample, tmp_path_factory):
    return floodcore.detect(river_sample["pre"], river_sample["post"], tmp_path_factory.mktemp("river") / "run")
