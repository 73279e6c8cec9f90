"""Windowed downloads: retries, resumption, signatures and cancellation."""

import datetime
import signal
import subprocess
import sys

import numpy as np
import pystac
import pytest
import shapely

from floodcore.catalog import download, http, mosaic, signing
from floodcore.catalog.endpoints import Catalogue
from floodcore.geo.grid import Grid
from tests.catalog.helpers import (
    build_fetch_arguments,
    capture_error,
    fetch_scenes,
    get_warning_codes,
)
from tests.support import servers
from tests.support.scenes import UTM, read_first_band, to_lonlat_geojson, translate_georeference, write_image

WIDE_BBOX = shapely.geometry.shape(to_lonlat_geojson(shapely.box(-600, -600, 900, 900))).bounds


@pytest.fixture
def signing_server(server, monkeypatch):
    """The mock server, with files that require a token, as in the Planetary Computer's storage."""
    monkeypatch.setattr(signing, "STORAGE_HOST", "127.0.0.1")
    signing.clear_token_cache()
    server.token_bytes = 1e12
    return server


def read_scene_bytes(fetched):
    return [path.read_bytes() for directory in (fetched.pre, fetched.post) for path in sorted(directory.glob("*.tif"))]


@pytest.mark.parametrize("fault", ["catalogue limited", "files limited", "broken"])
def test_fetch_retries_transient_fault(server, tmp_path, fault):
    server.faults[fault] = 2
    retried = fetch_scenes(server, tmp_path / "a")
    assert server.faults[fault] == 0
    assert read_scene_bytes(retried) == read_scene_bytes(fetch_scenes(server, tmp_path / "b", cache=tmp_path / "cache"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [("catalogue limited", "limiting requests"), ("files limited", "limiting requests"), ("broken", "kept breaking")],
)
def test_fetch_writes_nothing_on_persistent_fault(server, tmp_path, home, fault, message):
    server.faults[fault] = 10**6
    assert message in str(capture_error(fetch_scenes, server, tmp_path / "out"))
    assert not list(home.glob("cache/*.tif")) and not (tmp_path / "out").exists()


def test_fetch_renews_expired_tokens_without_repeating_windows(signing_server, tmp_path, monkeypatch):
    monkeypatch.setattr(mosaic, "WINDOW_SIZE_PX", 256)
    expected = fetch_scenes(signing_server, tmp_path / "a", bbox=WIDE_BBOX, cache=tmp_path / "cache")
    expected_bytes = signing_server.sent_bytes
    signing_server.token_bytes = 5e6  # a band is 13 MB
    slow = fetch_scenes(signing_server, tmp_path / "b", bbox=WIDE_BBOX)
    assert read_scene_bytes(slow) == read_scene_bytes(expected)
    assert len(signing_server.tokens) > 10 and signing_server.sent_bytes - expected_bytes < 1.3 * expected_bytes


def test_fetch_resumes_from_cached_windows(server, tmp_path, monkeypatch):
    monkeypatch.setattr(mosaic, "WINDOW_SIZE_PX", 256)
    expected = fetch_scenes(server, tmp_path / "a", bbox=WIDE_BBOX, cache=tmp_path / "cache")
    expected_bytes = server.sent_bytes
    server.reset()
    server.intercept = lambda path, body: server.sent_bytes > 0.2 * expected_bytes and (503,)  # within the first band
    assert capture_error(fetch_scenes, server, tmp_path / "b", bbox=WIDE_BBOX).code == "catalogue_failing"
    server.reset()
    assert (
        read_scene_bytes(fetch_scenes(server, tmp_path / "b", bbox=WIDE_BBOX)) == read_scene_bytes(expected)
        and server.sent_bytes < 0.85 * expected_bytes
    )


def test_fetch_retries_dropped_token_request(signing_server, tmp_path):
    signing_server.faults["broken"] = 1
    signing_server.intercept = lambda path, body: (
        path.startswith("/token") and signing_server.requested_paths.count(path) == 2 and "disconnect"
    )
    assert get_warning_codes(fetch_scenes(signing_server, tmp_path / "out")) == []


def test_download_file_retries_dropped_connection(server, tmp_path):

    server.intercept = lambda path, body: len(server.requested_paths) == 1 and "disconnect"
    assert (
        http.download_file(f"{server.url}/items.json", ".json", tmp_path, 1, lambda fraction_done: None).stat().st_size
    )


def test_download_mosaic_has_no_gap_after_failed_request(server, tmp_path):
    """A striped file stores its georeference far from its start, and GDAL opens it even if that request fails."""
    values = np.full((4000, 8), 7, "int16")
    items = []
    for name, columns in (("west", 0), ("east", 8)):
        write_image(
            server.directory / f"{name}.tif",
            values,
            georeference=translate_georeference(UTM, 0, columns),
            compress="lzw",
            blockysize=1,
        )
        items.append(pystac.Item(name, None, None, datetime.datetime(2021, 1, 1), {}))
        items[-1].add_asset("vv", pystac.Asset(f"{server.url}/{name}.tif"))
    area = Grid(UTM["crs"], UTM["transform"], 16, 8)
    band = download.RemoteBand(Catalogue(server.catalog), items, "vv", area, mosaic.MosaicMetadata("VV"), list)
    download.download_mosaic(band, tmp_path, lambda fraction_done: None)
    for failing_index in range(1, server.requested_paths.count("/east.tif") + 1):
        server.reset()
        server.intercept = lambda path, body, nth=failing_index: (
            path == "/east.tif" and server.requested_paths.count(path) == nth and (503,)
        )
        assert (
            read_first_band(download.download_mosaic(band, tmp_path / str(failing_index), lambda fraction_done: None))
            == 7
        ).all()


def test_fetch_error_omits_rejected_signature(signing_server, tmp_path):
    signing_server.token_bytes = 0
    error = capture_error(fetch_scenes, signing_server, tmp_path)
    assert error.code == "download_refused" and error.__context__ is None
    assert "sig=" not in str(error) and "key" not in str(error).lower()


@pytest.mark.parametrize("path_prefix", ["/stac", "/token"])
def test_fetch_does_not_retry_read_timeout(signing_server, tmp_path, monkeypatch, path_prefix):
    monkeypatch.setattr(http, "READ_TIMEOUT_S", 1)
    signing_server.intercept = lambda path, body: path.startswith(path_prefix) and "stall"
    assert capture_error(fetch_scenes, signing_server, tmp_path).code == "catalogue_silent"
    assert sum(path.startswith(path_prefix) for path in signing_server.requested_paths) == 1


def test_fetch_is_cancelled_by_progress_callback_when_stalled(server, tmp_path, monkeypatch):
    def cancel_if_stalled(fraction_done, stage):
        if server.stalled.is_set():
            raise InterruptedError

    monkeypatch.setitem(download.GDAL_REMOTE_OPTIONS, "GDAL_HTTP_LOW_SPEED_TIME", 5)  # ends the abandoned thread
    server.intercept = lambda path, body: path.endswith(".tif") and "stall"
    with pytest.raises(InterruptedError):
        fetch_scenes(server, tmp_path, progress=cancel_if_stalled)


def test_fetch_command_exits_on_sigterm_when_stalled(server, tmp_path):
    # Stall only after the search of this command, so that an abandoned thread of another test cannot set `stalled`.
    server.intercept = lambda path, body: path.endswith(".tif") and server.page_count and "stall"
    setup_code = (
        "from floodcore.catalog import download; download.GDAL_REMOTE_OPTIONS.pop('GDAL_HTTP_LOW_SPEED_TIME'); "
    )
    command = [
        sys.executable,
        "-c",
        f"{setup_code}import floodcore.__main__",
        *build_fetch_arguments(server),
        "--out",
        tmp_path,
    ]
    with servers.run_process(command, stderr=subprocess.DEVNULL, cwd=servers.ROOT) as process:
        assert server.stalled.wait(60)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
