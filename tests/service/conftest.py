import pytest

from floodcore.service import workspace
from floodcore.service.jobs.scheduler import get_scheduler


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A module-scoped home directory, because workers outlive a test and retain their initial FLOODCORE_HOME."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOODCORE_HOME", str(directory := tmp_path_factory.mktemp("home")))
        patch.setenv("FLOODCORE_WORKSHOP", "1")
        yield directory
    get_scheduler().stop()


@pytest.fixture
def user_workspace(home):
    return workspace.open_workspace()
