"""Retries and resumable downloads."""

import time

import pytest

from floodcore.catalog import http
from floodcore.errors import CatalogError
from tests.support import servers

GATEWAY_TIMEOUT_S = 30  # the Planetary Computer's


@pytest.fixture
def sleep_delays(monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    return delays


@pytest.mark.parametrize("has_ranges", [True, False])
def test_download_file_resumes_interrupted_transfer(server, tmp_path, has_ranges):
    (tile,) = server.directory.glob("ghsl/**/*.zip")
    server.faults = {"broken": 2, "no ranges": 0 if has_ranges else 9}
    url = f"{server.url}/{tile.relative_to(server.directory).as_posix()}"
    assert http.download_file(url, ".zip", tmp_path, 1, lambda fraction_done: None).read_bytes() == tile.read_bytes()
    assert server.faults["broken"] == 0 and (server.sent_bytes < 1.3 * tile.stat().st_size) == has_ranges


def test_request_with_retries_retries_late_gateway_timeout(tmp_path, monkeypatch):
    time_scale = 1 / 20
    monkeypatch.setattr(http, "READ_TIMEOUT_S", http.READ_TIMEOUT_S * time_scale)

    def respond_after_gateway_timeout(path, body):
        if len(server.requested_paths) > 1:
            return 200, b"items"
        time.sleep((GATEWAY_TIMEOUT_S + 1) * time_scale)
        return (504,)

    with servers.serve_directory(tmp_path) as server:
        server.intercept = respond_after_gateway_timeout
        assert http.request_with_retries("GET", server.url).content == b"items"


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_delays"),
    [(503, "", [0.5, 1, 2, 4]), (429, 3, [3, 3, 3, 4]), (429, 60, [60] * 4), (429, 61, []), (404, "", [])],
)
def test_request_with_retries_follows_schedule(tmp_path, sleep_delays, status, retry_after, expected_delays):
    with servers.serve_directory(tmp_path) as server:
        server.intercept = lambda path, body: (status, b"", False, {"Retry-After": retry_after})
        with pytest.raises(CatalogError):
            http.request_with_retries("GET", server.url)
    assert sleep_delays == expected_delays


def test_retry_schedule_restarts_only_on_progress():
    schedule = http.RetrySchedule([1, 2])
    delays = []
    for progress in (0, 5, 5, 5):
        schedule.record_progress(progress)
        delays.append(schedule.pop_delay())
    assert delays == [1, 1, 2, None]


def test_create_catalog_error_omits_credentials():
    error = http.create_catalog_error("catalogue_failing", "https://ana:s3@cret@example.org/stac?key=1", status=500)
    assert error.message.parameters["catalog"] == "https://example.org/stac"
