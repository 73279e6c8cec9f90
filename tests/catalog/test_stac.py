"""Errors of a STAC API."""

import pytest

import floodcore
from tests.catalog.helpers import EVENT_DATE, capture_error


@pytest.mark.parametrize("endpoint", ["/stac", "/stac/search"])
@pytest.mark.parametrize(
    ("response", "code"),
    [
        ((200, b"[]"), "catalogue_bad_answer"),
        ((200, b"null"), "catalogue_bad_answer"),
        ((200, b'{"error": "down"}'), "catalogue_bad_answer"),
        ((200, b'{"features": [{"id": 1}]}'), "catalogue_bad_answer"),
        ((200, b"<html>Sign in to the Wi-Fi</html>"), "catalogue_bad_answer"),
        ((404,), "catalogue_not_found"),
        ((403,), "catalogue_refused"),
        ((503,), "catalogue_failing"),
    ],
)
def test_find_passes_reports_specific_error(server, endpoint, response, code):
    server.intercept = lambda path, body: path.rstrip("/") == endpoint and response
    error = capture_error(floodcore.find_passes, server.bbox, EVENT_DATE, server.catalog)
    assert error.code == code and "connection" not in str(error) and "reached" not in str(error)
