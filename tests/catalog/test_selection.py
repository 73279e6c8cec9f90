"""Selection of passes, and the fallback catalogue."""

import datetime
import json

import numpy as np
import pytest

import floodcore
from floodcore.catalog import endpoints
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.selection import search_with_fallback
from floodcore.cli.main import run_command
from floodcore.presentation.provenance import build_provenance
from tests.catalog.helpers import (
    EVENT_DATE,
    build_fetch_arguments,
    capture_error,
    fetch_scenes,
    get_warning_codes,
)
from tests.support.scenes import read_first_band


@pytest.fixture
def fallback_server(server, monkeypatch):
    monkeypatch.setenv("FLOODCORE_FALLBACK_CATALOG", server.fallback_catalog)
    return server


def test_select_passes_extends_baseline_with_other_satellite(server):
    baseline = (
        search_with_fallback(Catalogue(server.catalog), server.bbox, EVENT_DATE)
        .select_passes(baseline_count=9)
        .baseline
    )
    assert [satellite_pass.satellite for satellite_pass in baseline] == ["S1A"] * 4 + ["S1B"]


def test_fetch_command_never_proposes_different_orbits(server, tmp_path, capsys):
    arguments = [*build_fetch_arguments(server, "2023-03-15"), "--out", str(tmp_path)]
    assert run_command(arguments) == 2 and "--before and --after" in capsys.readouterr().err


def test_fetch_command_rejects_reversed_passes(server, tmp_path):
    arguments = [*build_fetch_arguments(server, "2023-03-15"), "--out", str(tmp_path)]
    assert run_command([*arguments, "--before", "2023-03-20", "--after", "2023-03-01"]) == 2


def test_fetch_command_warns_about_selected_different_orbits(server, tmp_path, capsys):
    arguments = [*build_fetch_arguments(server, "2023-03-15"), "--out", str(tmp_path)]
    assert run_command([*arguments, "--before", "2023-03-01", "--after", "2023-03-20"]) == 0
    assert "different orbits" in capsys.readouterr().err
    assert floodcore.open_pair(tmp_path / "pre", tmp_path / "post").warnings[0].code == "different_orbits"


def test_fetch_falls_back_to_eodc_without_pair(fallback_server, result, flood, tmp_path):
    fetched = fetch_scenes(fallback_server, tmp_path, event="2022-06-17")
    assert get_warning_codes(fetched) == ["first_catalogue_lacks_pair", "eodc_scenes", "passes_cover_part"]
    # The primary catalogue has 7 June too, at a finer resolution.
    assert {
        json.loads((directory / "pass.json").read_text())["catalog"] for directory in (fetched.pre, fetched.post)
    } == {fallback_server.fallback_catalog}
    pair = floodcore.open_pair(fetched.pre, fetched.post)
    chip = pair.read(pair.grid.window)
    assert [(band.units, band.scale, band.nodata) for band in pair.metadata.post.bands] == [("db", 0.1, "-9999.0")] * 2
    assert np.median(chip.before[0][chip.valid]) == pytest.approx(np.median(flood.before[0]), abs=0.5)
    fetched_result = floodcore.detect(fetched.pre, fetched.post)
    assert fetched_result.flood_area_km2 == pytest.approx(result.flood_area_km2, 0.1)
    assert "TU Wien and EODC" in build_provenance(fetched_result, floodcore.Layers()).credits


def test_search_clips_eodc_tiles_to_swaths(server):
    search_result = search_with_fallback(
        Catalogue(server.fallback_catalog, endpoints.EODC_COLLECTION), server.bbox, datetime.date(2022, 6, 17)
    )
    assert [satellite_pass.orbit for satellite_pass in search_result.passes] == [152, 72, 152, 72]
    assert 0.2 < search_result.passes[0].coverage < 0.33 and 0.7 < search_result.passes[1].coverage < 1
    assert search_result.select_passes().after.day == datetime.date(2022, 6, 19)


@pytest.mark.parametrize("path_prefix", ["/stac", "/dry"])
def test_fetch_falls_back_for_both_dates_on_outage(fallback_server, tmp_path, path_prefix):
    fallback_server.intercept = lambda path, body: path.startswith(path_prefix) and (503,)
    fetched = fetch_scenes(fallback_server, tmp_path)
    assert get_warning_codes(fetched) == ["first_catalogue_failed", "eodc_scenes", "passes_cover_part"]
    assert {read_first_band(path).dtype.name for path in tmp_path.glob("p*/*.tif")} == {"int16"}


def test_fetch_reports_outage_when_fallback_has_no_pass(fallback_server, tmp_path):
    fallback_server.intercept = lambda path, body: path.startswith("/stac") and (503,)
    assert capture_error(fetch_scenes, fallback_server, tmp_path, event="2022-01-10").code == "catalogue_failing"


def test_fetch_skips_fallback_when_primary_has_pair(fallback_server, tmp_path):
    assert get_warning_codes(fetch_scenes(fallback_server, tmp_path)) == [] and not any(
        path.startswith("/eodc") for path in fallback_server.requested_paths
    )


def test_fetch_reports_failure_of_both_catalogues(fallback_server, tmp_path):
    fallback_server.intercept = lambda path, body: (403,)
    assert capture_error(fetch_scenes, fallback_server, tmp_path).code == "both_catalogues_failed"


def test_catalogue_has_fallback_only_by_default(fallback_server, monkeypatch):
    monkeypatch.delenv("FLOODCORE_FALLBACK_CATALOG")
    assert Catalogue(fallback_server.catalog).fallback is None and Catalogue().fallback.address == endpoints.EODC
