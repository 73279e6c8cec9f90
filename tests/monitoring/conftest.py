import pytest

from floodcore.monitoring import briefings
from tests.support.season import serve_season


@pytest.fixture
def season(tmp_path, monkeypatch, request):
    """The catalogue. Its scenes have only VV, which is faster, unless the test sets the bands."""
    monkeypatch.setattr("floodcore.catalog.http.RETRY_DELAYS_S", ())
    with serve_season(tmp_path / "catalogue", bands=getattr(request, "param", ("vv",))) as catalogue:
        yield catalogue


@pytest.fixture
def config_path(season, tmp_path):
    return season.write_config(tmp_path / "areas.toml")


@pytest.fixture
def stub_briefings(monkeypatch):
    """Replace the rendering of the PDF, which takes most of the time of a test with an alert."""

    def write_placeholder(run, result, path, **options):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"%PDF-1.7")

    monkeypatch.setattr(briefings, "issue_briefing", write_placeholder)
