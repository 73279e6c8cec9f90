import pytest


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """One FLOODCORE_HOME for all report tests, so that the gazetteer is converted only once."""
    directory = tmp_path_factory.getbasetemp() / "reports_home"
    directory.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOODCORE_HOME", str(directory))
        yield directory
