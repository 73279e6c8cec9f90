"""`fetch` from a catalogue that has a pair only as raw GRD."""

import pytest

import floodcore
from floodcore.catalog import grd as grd_download
from tests.catalog.helpers import capture_error, get_warning_codes
from tests.support import grd
from tests.support.raw_flood import BOUNDS, RawFlood, serve_grd_catalogue
from tests.support.requirements import require_module


@pytest.fixture(scope="module")
def raw_flood(tmp_path_factory):
    return RawFlood(tmp_path_factory.mktemp("raw"))


@pytest.fixture(scope="module")
def grd_stac(raw_flood):
    require_module("rustac")
    with serve_grd_catalogue(raw_flood) as server:
        yield server


@pytest.fixture
def grd_server(grd_stac, monkeypatch):
    monkeypatch.setattr("floodcore.catalog.http.RETRY_DELAYS_S", (0, 0, 0))
    monkeypatch.setenv("FLOODCORE_FALLBACK_CATALOG", "none")
    grd_stac.reset()
    return grd_stac


def fetch_flood(server, output_directory, bbox=BOUNDS):
    return floodcore.fetch(bbox, "2021-12-22", output_directory, server.catalog)


def test_fetch_uses_grd_for_both_dates(raw_flood, grd_server, tmp_path):
    fetched = fetch_flood(grd_server, tmp_path)
    result = floodcore.detect(fetched.pre, fetched.post)
    assert get_warning_codes(fetched) == ["rtc_lacks_pair", "grd_scenes"]
    assert set(fetched.warnings) <= set(result.warnings)
    assert result.record.inputs.pre.preprocessed_from == ["before.SAFE"]
    assert raw_flood.compute_iou_with_rtc(result) >= 0.95


def test_monitor_uses_grd_if_rtc_lacks_passes(grd_server, tmp_path):
    empty_page = b'{"type": "FeatureCollection", "features": [], "links": []}'
    grd_server.intercept = lambda path, body: b"sentinel-1-rtc" in body and (200, empty_page)
    area = f'name = "Valley"\nbbox = {list(map(float, BOUNDS))}\nsince = 2021-12-22\nalert_km2 = 100'
    (tmp_path / "areas.toml").write_text(f'catalog = "{grd_server.catalog}"\nlayers = []\n[[area]]\n{area}')
    run = floodcore.monitor(tmp_path / "areas.toml")
    assert [(row["date"], row["flood_area_km2"] > 2) for row in run.rows] == [("2021-12-23", True)]
    assert get_warning_codes(floodcore.open_result(next(tmp_path.glob("maps/*/2021*"))))[0] == "grd_scenes"


def test_fetch_downloads_only_needed_blocks(raw_flood, grd_server, tmp_path):
    fetch_flood(grd_server, tmp_path, grd.create_bounds(radius_m=500))
    assert grd_server.sent_bytes < 0.5 * sum(path.stat().st_size for path in raw_flood.directory.rglob("*.tiff"))


@pytest.mark.parametrize(
    ("path_suffix", "response", "expected_code"),
    [("cop-dem.tif", (404,), "raw_dem_not_fetched"), ("noise-iw-vv.xml", (200, b"<"), "grd_not_preprocessed")],
)
def test_fetch_with_failing_file(grd_server, tmp_path, path_suffix, response, expected_code):
    grd_server.intercept = lambda path, body: path.endswith(path_suffix) and response
    assert capture_error(fetch_flood, grd_server, tmp_path).code == expected_code


def test_create_utm_grid_across_antimeridian():
    grid = grd_download.create_utm_grid((179.95, -17.0, -179.9, -16.9))
    assert (grid.crs, round(grid.width, -2)) == ("EPSG:32701", 1600)
