"""`fetch` with layers, against mocks of their services."""

import json
import shlex
import shutil
from types import SimpleNamespace

import pypdf
import pytest
import shapely

import floodcore
from floodcore.catalog import http
from floodcore.catalog.providers import overpass, registry
from floodcore.catalog.providers.base import write_features
from floodcore.cli.main import run_command
from floodcore.presentation.provenance import build_provenance
from tests.support import exposure
from tests.support.scenes import to_lonlat_geojson, write_geojson_layer

OSM_LAYERS = {"roads", "facilities", "settlements"}


CREDITS = ("Catalyst", "GHS-POP", "Bureau simulé & Co", "OpenStreetMap contributors", "© DLR", "ESA WorldCover")


@pytest.fixture
def retry_delays(monkeypatch):
    """The delays between retries, which are recorded instead of slept."""
    delays = []
    for module in (http, overpass):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=delays.append))
    return delays


def fetch_layers(server, output_directory, layers=True, **options):
    return floodcore.fetch(
        server.bbox, "2021-12-17", output_directory, server.catalog, layers=layers, baseline=1, **options
    )


def get_omission_codes(fetched):
    return [item.parameters["reason"].code for item in fetched.warnings if item.code == "layer_not_fetched"]


def build_town_arguments(server):
    return ["fetch", "--place", "erbil", "--width-km", "6", "--event", "2021-12-17", "--catalog", server.catalog]


def test_fetch_layers_give_expected_impact(server, tmp_path):
    fetched = fetch_layers(server, tmp_path / "out")
    assert list(fetched.layers) == list(registry.LAYER_PROVIDERS) and fetched.warnings == []
    result = floodcore.detect(fetched.pre, fetched.post)
    flood_impact = floodcore.impact(result, fetched.impact_layers)
    cell_km2 = 0.0749 * 0.0925  # 3 arc-seconds at 36.2 N
    for amount in ("flooded", "mapped"):
        expected = exposure.POPULATION_PER_CELL * flood_impact.totals["area_km2"][amount] / cell_km2
        assert flood_impact.totals["people"][amount] == pytest.approx(expected, 0.01)
    assert {row["district"] for row in flood_impact.districts} == set(
        exposure.DISTRICTS
    ) and flood_impact.warnings == []
    assert sorted((row["facility"], row["type"]) for row in flood_impact.facilities) == [
        ("Simulated Clinic", "clinic"),
        ("Simulated School", "school"),
    ]
    assert flood_impact.totals["road_km"]["mapped"] == pytest.approx(result.grid.width / 100 + 1.3, 0.01)
    assert [row["name"] for row in flood_impact.access.settlements] == ["Simulated Village"]
    assert flood_impact.land_cover == [
        {"land_cover": "Cropland", "flooded_km2": pytest.approx(result.flood_area_km2, 0.001)}
    ]


def test_fetch_layers_keep_credits_when_renamed(server, tmp_path):
    fetched = fetch_layers(server, tmp_path / "out")
    result = floodcore.detect(fetched.pre, fetched.post, model="otsu")
    water = floodcore.Corrections(permanent_water=shutil.move(fetched.layers["permanent_water"], tmp_path))
    renamed = {
        name: shutil.move(path, tmp_path / f"{index}{path.suffix}")
        for index, (name, path) in enumerate(fetched.impact_layers.get_provided_paths().items())
    }
    corrected = floodcore.correct(result, tmp_path / "fixed", water)
    shutil.rmtree(tmp_path / "out")
    credits = build_provenance(corrected, floodcore.Layers(**renamed)).credits
    assert [credit for credit in (*CREDITS, "EC JRC/Google") if credit not in credits] == []


def test_fetch_layers_reuses_cache(server, tmp_path):
    fetch_layers(server, tmp_path / "out")
    refetched = fetch_layers(server, tmp_path / "again")
    assert len(refetched.layers) == len(registry.LAYER_PROVIDERS) and server.requested_paths.count("/overpass") == 3
    assert sum(path.endswith((".zip", ".geojson")) for path in server.requested_paths) == 2


def test_fetch_command_lists_plan_without_downloading(server, capsys):
    arguments = build_town_arguments(server)
    assert run_command([*arguments, "--layers", "--later", "--list"]) == 0
    output = capsys.readouterr().out
    assert all(
        fragment in output for fragment in ("GHS-POP", "geoBoundaries", "later: 2022-01-14", "Proposed: 2021-12-09")
    )
    assert all(path.startswith("/stac") for path in server.requested_paths)


def test_fetch_command_prints_working_next_commands(server, tmp_path, capsys):
    arguments = build_town_arguments(server)
    assert run_command([*arguments, "--layers", "--later", "--out", str(tmp_path / "my flood")]) == 0
    commands = [shlex.split(line)[1:] for line in capsys.readouterr().out.partition("Next:\n")[2].splitlines()]
    assert [(command[0], run_command(command)) for command in commands] == [
        ("detect", 0),
        ("report", 0),
        ("timeline", 0),
    ]
    pages = pypdf.PdfReader(tmp_path / "my flood" / "briefing.pdf").pages
    text = "".join("".join(page.extract_text() for page in pages).split())
    assert [fragment for fragment in (*CREDITS, "Simulated East") if fragment.replace(" ", "") not in text] == []


@pytest.mark.parametrize(
    ("path_prefix", "response", "omitted_layers", "reason"),
    [
        ("/ghsl", (404,), {"population"}, "population_tile_missing"),
        ("/ghsl", (200, b"<html>Sign in</html>"), {"population"}, "catalogue_bad_answer"),
        ("/gbOpen", (200, b"[]"), {"districts"}, "no_districts_here"),
        ("/gbOpen", (200, b"[1]"), {"districts"}, "catalogue_bad_answer"),
        ("/IRQ", (200, b"version https://git-lfs.github.com/spec/v1"), {"districts"}, "catalogue_bad_answer"),
        ("/overpass", (200, b'{"elements": []}'), OSM_LAYERS, "nothing_mapped_here"),
        ("/overpass", (200, b"[]"), OSM_LAYERS, "catalogue_bad_answer"),
        ("/data.tif", (403,), {"dem"}, "download_refused"),
    ],
)
def test_fetch_omits_only_layer_of_failing_provider(server, tmp_path, path_prefix, response, omitted_layers, reason):
    for name in omitted_layers:  # left by an earlier fetch of another area
        (tmp_path / "layers").mkdir(exist_ok=True)
        write_features(tmp_path / "layers" / registry.LAYER_PROVIDERS[name].file, [], "A source")
    server.intercept = lambda path, body: path.startswith(path_prefix) and response
    fetched = fetch_layers(server, tmp_path)
    assert set(registry.LAYER_PROVIDERS) - set(fetched.layers) == omitted_layers
    assert registry.find_fetched_layers(tmp_path) == fetched.layers
    assert get_omission_codes(fetched) == [reason] * len(omitted_layers) and "unknown, not zero" in fetched.warnings[0]
    server.reset()
    assert set(fetch_layers(server, tmp_path, omitted_layers).layers) == (
        set() if reason == "nothing_mapped_here" else omitted_layers
    )


def test_fetch_warnings_propagate_to_report(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FLOODCORE_FALLBACK_CATALOG", server.fallback_catalog)
    server.intercept = lambda path, body: path.startswith(("/stac", "/ghsl")) and (503,)
    fetched = fetch_layers(server, tmp_path / "out", ["population"])
    post_directory = shutil.move(fetched.post, tmp_path / "moved")
    (post_directory / "pass.json").unlink()
    assert (
        run_command(
            ["detect", "--pre", str(fetched.pre), "--post", str(post_directory), "--out", str(tmp_path / "run")]
        )
        == 0
    )
    warnings = floodcore.open_result(tmp_path / "run").warnings
    assert sorted(warnings) == sorted(fetched.warnings)
    assert {"first_catalogue_failed", "eodc_scenes", "passes_cover_part"} < {item.code for item in warnings}
    assert run_command(["report", str(tmp_path / "run"), "--out", str(tmp_path / "briefing.pdf")]) == 0
    text = "".join("".join(page.extract_text() for page in pypdf.PdfReader(tmp_path / "briefing.pdf").pages).split())
    assert "lessreliableinhills" in text and "unknown,notzero" in text


def test_fetch_never_replaces_user_layer(server, tmp_path):
    user_layer = write_geojson_layer(tmp_path / "layers" / "roads.geojson", [shapely.LineString([(0, 0), (9, 9)])])
    with pytest.raises(floodcore.InputError, match="holds other files"):
        fetch_layers(server, tmp_path)
    assert list(fetch_layers(server, tmp_path, ["dem"]).layers) == ["dem"] and user_layer.exists()


def test_fetch_archives_layers_of_other_area(server, tmp_path):
    user_layer = write_geojson_layer(tmp_path / "layers" / "districts.geojson", [shapely.box(0, 0, 9, 9)])
    fetch_layers(server, tmp_path, ["dem"])
    fetch_layers(server, tmp_path, ["roads"])
    assert set(registry.find_fetched_layers(tmp_path)) == {"districts", "roads", "dem"}
    west, south, east, north = server.bbox
    floodcore.fetch((west, south, east + 0.01, north), "2021-12-17", tmp_path, server.catalog, baseline=1)
    assert registry.find_fetched_layers(tmp_path) == {"districts": user_layer}
    assert {path.name for path in tmp_path.glob("another-area-*/*")} == {"roads.geojson", "dem_data.tif"}


def test_fetch_omits_incomplete_overpass_response(server, tmp_path):
    def time_out_road_query(path, body):
        if b"highway" in body:
            response = json.loads(exposure.handle_overpass_query(body, "floodcore")[1])
            return 200, json.dumps(response | {"remark": "runtime error: Query timed out"}).encode()

    server.intercept = time_out_road_query
    fetched = fetch_layers(server, tmp_path, OSM_LAYERS)
    assert set(fetched.layers) == OSM_LAYERS - {"roads"} and get_omission_codes(fetched) == ["overpass_gave_up"]


def test_fetch_warns_about_partial_dem(server, tmp_path):
    half_covered_bbox = shapely.geometry.shape(to_lonlat_geojson(shapely.box(-1200, 0, -1000, 100))).bounds
    fetched = floodcore.fetch(half_covered_bbox, "2021-12-17", tmp_path, server.catalog, layers=["dem"], baseline=1)
    assert "elevation layer that was fetched covers 50%" in fetched.warnings[-1]


def test_fetch_waits_after_overpass_rate_limit(server, tmp_path, retry_delays):
    server.intercept = lambda path, body: path == "/overpass" and server.requested_paths.count(path) <= 3 and (429,)
    assert list(fetch_layers(server, tmp_path, ["roads", "settlements"]).layers) == ["settlements"]
    assert retry_delays == [30, 60, 30] and server.requested_paths.count("/overpass") == 4


def test_estimate_size_mb_rejects_large_overpass_area():
    with pytest.raises(floodcore.CatalogError, match="at most 10,000 km²"):
        overpass.ROADS.estimate_size_mb((43, 35, 45, 37))


def test_fetch_enforces_daily_overpass_quota(server, tmp_path, monkeypatch):
    fetch_layers(server, tmp_path, ["settlements"])
    monkeypatch.setattr(overpass, "MAX_DAILY_MB", overpass.MAX_DOWNLOAD_MB)
    assert get_omission_codes(fetch_layers(server, tmp_path, ["facilities"])) == ["overpass_day_used"]
    assert server.requested_paths.count("/overpass") == 1


def test_fetch_enforces_overpass_response_limit(server, tmp_path, monkeypatch):
    monkeypatch.setattr(overpass, "MAX_DOWNLOAD_MB", 1e-5)
    assert get_omission_codes(fetch_layers(server, tmp_path, ["facilities"])) == ["download_too_large"]
