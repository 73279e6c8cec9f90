"""`fetch`, against a real STAC API and a file server with range requests, both on loopback."""

import datetime

import numpy as np
import pytest
import shapely

import floodcore
from floodcore.cli.main import run_command
from tests.catalog.helpers import (
    EVENT_DATE,
    build_fetch_arguments,
    capture_error,
    fetch_scenes,
    get_warning_codes,
)
from tests.support import servers
from tests.support.scenes import to_lonlat_geojson, write_geojson_layer


def test_fetch_warns_about_late_after_pass(server, tmp_path):
    fetched = fetch_scenes(
        server, tmp_path, event=EVENT_DATE - datetime.timedelta(1), chosen=("2021-12-09", "2021-12-21")
    )
    (warning,) = floodcore.detect(fetched.pre, fetched.post, model="otsu").warnings[-1:]
    assert get_warning_codes(fetched) == ["after_pass_late"] and "5 days after the day of the flood" in warning


def test_fetch_command_downloads_only_area_of_proposed_passes(server, result, tmp_path):
    assert run_command([*build_fetch_arguments(server), "--out", str(tmp_path)]) == 0
    scene_bytes = 2 * sum(path.stat().st_size for path in server.directory.glob("[dw][re][yt]*.tif"))
    assert server.sent_bytes < 0.05 * scene_bytes and server.page_count > 2
    area = write_geojson_layer(tmp_path / "a.geojson", [shapely.box(0, 0, 420, 300)])
    fetched_result = floodcore.detect(tmp_path / "pre", tmp_path / "post", tmp_path / "run", area=area)
    inputs = fetched_result.record.inputs
    assert inputs.pre.baseline == ["2021-11-15", "2021-11-27", "2021-12-09"]  # 3 December is from S1B
    assert (inputs.post.date, inputs.pre.relative_orbit, inputs.post.relative_orbit) == ("2021-12-21", 72, 72)
    assert fetched_result.flood_area_km2 == pytest.approx(result.flood_area_km2, 0.03)
    assert fetched_result.figures.unobserved_share == 0 and fetched_result.warnings == []


def test_fetch_command_reuses_cache(server, tmp_path):
    assert run_command([*build_fetch_arguments(server), "--out", str(tmp_path)]) == 0
    server.reset()
    assert run_command([*build_fetch_arguments(server), "--out", str(tmp_path)]) == 0
    assert not any(path.endswith(".tif") for path in server.requested_paths)


def test_fetch_downloads_later_passes(server, tmp_path):
    fetched = fetch_scenes(server, tmp_path, later=True)
    assert [directory.name for directory in fetched.later] == ["2022-01-14"]
    results = [floodcore.detect(fetched.pre, post, model="otsu") for post in (fetched.post, *fetched.later)]
    assert [row["date"] for row in floodcore.timeline(results).passes] == ["2021-12-21", "2022-01-14"]


def test_fetch_removes_later_passes_unless_user_added_files(server, tmp_path):
    fetched = fetch_scenes(server, tmp_path, later=True)
    (fetched.later[0] / "notes.txt").touch()
    assert capture_error(fetch_scenes, server, tmp_path).code == "fetch_folder_in_use"
    (fetched.later[0] / "notes.txt").unlink()
    assert fetch_scenes(server, tmp_path).later == [] and not (tmp_path / "later").exists()


def test_fetch_reports_last_pass_before_event(server, tmp_path):
    assert "2022-06-07" in str(error := capture_error(fetch_scenes, server, tmp_path, event="2022-06-17"))
    assert error.code == "no_pass_yet"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"bbox": (179.9, 1, -179.9, 1.1)}, "no_passes"),
        ({"event": "2023-02-28"}, "no_pass_before"),
        ({"bbox": (1, 5, 2, 4)}, "not_an_area"),
        ({"bbox": (1, 5, np.nan, 6)}, "not_an_area"),
        ({"baseline": 0}, "baseline_out_of_range"),
        ({"layers": ["peple"]}, "no_such_layer"),
        *(({"event": day}, "day_out_of_range") for day in ("0001-01-01", "2013-05-01", "2999-01-01")),
    ],
)
def test_fetch_rejects_invalid_request(server, tmp_path, options, code):
    assert capture_error(fetch_scenes, server, tmp_path, **options).code == code


def test_fetch_reports_unreachable_catalogue(server, tmp_path):
    with servers.serve_directory(tmp_path) as stopped_server:
        pass
    assert (
        capture_error(floodcore.fetch, server.bbox, EVENT_DATE, tmp_path, stopped_server.url).code
        == "catalogue_unreachable"
    )


def test_fetch_warns_about_partial_coverage(server, tmp_path):
    half_covered_bbox = shapely.geometry.shape(to_lonlat_geojson(shapely.box(-1200, 0, -1000, 100))).bounds
    partial = fetch_scenes(server, tmp_path, bbox=half_covered_bbox)
    assert "cover only 50%" in partial.warnings[0]
    assert partial.warnings[0] in floodcore.open_pair(partial.pre, partial.post).warnings


def test_fetch_rejects_directory_with_user_files(server, tmp_path):
    fetch_scenes(server, tmp_path)
    (tmp_path / "pre" / "mine.tif").touch()
    assert capture_error(fetch_scenes, server, tmp_path).code == "fetch_folder_in_use"


def test_fetch_reports_missing_asset(server, tmp_path):
    server.intercept = lambda path, body: path.endswith(".tif") and (404,)
    assert capture_error(fetch_scenes, server, tmp_path / "new").code == "download_missing"
