"""Baselines and alerts in irregular seasons."""

from pathlib import Path

import numpy as np
import pytest

import floodcore
from floodcore.monitoring import status
from tests.support.scenes import write_image
from tests.support.season import EAST_FLOOD, EAST_HALF, FLOOD, FLOOD_KM2, SIZE_PX, WEST_HALF

pytestmark = pytest.mark.usefixtures("stub_briefings")


@pytest.fixture
def run_monitor(season, config_path):
    """Return a function that runs the monitor, and returns each row's day, number of `FLOOD` areas and alert."""

    def run_and_summarize():
        run_and_summarize.run = run = floodcore.monitor(config_path)
        assert not run.failures
        days = {str(season.get_date(day)): day for day in range(-60, 61)}
        return [(days[row["date"]], round(row["flood_area_km2"] / FLOOD_KM2), row["alert"]) for row in run.rows]

    return run_and_summarize


def get_baseline_days(season):
    """Return the days of the baseline of each map, by its day."""
    days = {f"{season.get_date(day):%Y%m%d}": day for day in range(-60, 61)}
    records = status.list_area_statuses()[0].passes
    return {days[record.scene[:8]]: [days[scene[:8]] for scene in record.baseline] for record in records}


def open_maps():
    (coast,) = status.list_area_statuses()
    return [floodcore.open_result(coast.area.get_map_directory(record)) for record in coast.passes]


def list_map_warning_codes():
    return [[warning.code for warning in result.warnings] for result in open_maps()]


def test_monitor_alerts_once_across_orbits_and_again_when_water_returns(season, run_monitor):
    for day, water in ((-12, None), (0, FLOOD), (12, None), (24, FLOOD)):
        season.add_pass(day, water)
    for day, water in ((-6, None), (6, FLOOD)):
        season.add_pass(day, water, orbit=152)
    assert run_monitor() == [(0, 1, True), (6, 1, False), (12, 0, False), (24, 1, True)]
    assert get_baseline_days(season) == {0: [-12], 6: [-6], 12: [-12], 24: [12, -12]}


@pytest.mark.parametrize(("flooded_days", "expected_baseline"), [((-24, -12), [-36]), ((-36,), [-12, -24])])
def test_monitor_excludes_flooded_passes_before_since(season, run_monitor, flooded_days, expected_baseline):
    for day in (-36, -24, -12):
        season.add_pass(day, FLOOD if day in flooded_days else None)
    season.add_pass(0, FLOOD)
    assert run_monitor() == [(0, 1, True)]
    assert get_baseline_days(season) == {0: expected_baseline}


def test_monitor_drops_baseline_once_its_flood_has_receded(season, run_monitor):
    for day, water in ((-24, FLOOD), (-12, FLOOD), (0, None), (12, FLOOD)):
        season.add_pass(day, water)
    assert run_monitor() == [(0, 0, False), (12, 1, True)]
    assert get_baseline_days(season)[12] == [0]


def test_monitor_keeps_flooded_pass_out_of_baseline_after_revision(season, config_path, run_monitor):
    season.add_pass(-24, FLOOD)
    season.add_pass(0)
    run_monitor()
    season.since = season.get_date(-24)
    season.write_config(config_path)
    run_monitor()
    assert status.list_area_statuses()[0].area.read_state().passes[0].is_dry is False


def test_monitor_warns_on_map_of_partial_pass(season, run_monitor):
    season.add_pass(-12)
    season.add_pass(0, columns=WEST_HALF)
    run_monitor()
    assert "passes_cover_part" in list_map_warning_codes()[0]


def test_monitor_fills_gap_from_fallback_with_baseline_of_same_collection(season, run_monitor, monkeypatch):
    monkeypatch.setenv("FLOODCORE_FALLBACK_CATALOG", f"{season.url}/fallback")
    monkeypatch.setattr("floodcore.monitoring.scenes.SceneStore.delete_unused_scenes", lambda store, records: None)
    season.add_pass(-12)
    season.add_pass(48, FLOOD)
    for day, water in ((-12, None), (24, FLOOD), (48, FLOOD), (59, FLOOD)):  # the last may still reach the primary
        season.add_pass(day, water, is_eodc=True)
    assert run_monitor() == [(24, 1, True), (48, 1, False)]
    assert ["eodc_scenes" in codes for codes in list_map_warning_codes()] == [True, False]
    inputs = open_maps()[0].record.inputs
    assert all(any(Path(path).glob("*_EODC.tif")) for path in (*inputs.pre.paths, *inputs.post.paths))
    season.add_pass(24, FLOOD)
    assert run_monitor() == []


def test_monitor_uses_collection_of_baseline_if_primary_lacks_it(season, run_monitor, monkeypatch):
    monkeypatch.setenv("FLOODCORE_FALLBACK_CATALOG", f"{season.url}/fallback")
    season.add_pass(-12, is_eodc=True)
    for is_eodc in (False, True):
        season.add_pass(0, FLOOD, is_eodc=is_eodc)
    assert run_monitor() == [(0, 1, True)]
    assert "eodc_scenes" in list_map_warning_codes()[0]


def test_monitor_uses_fallback_in_outage_and_reports_failure(season, config_path, run_monitor, monkeypatch):
    monkeypatch.setenv("FLOODCORE_FALLBACK_CATALOG", f"{season.url}/fallback")
    season.add_pass(-12)
    season.add_pass(0)
    run_monitor()
    for day, water in ((0, None), (12, FLOOD)):
        season.add_pass(day, water, is_eodc=True)
    season.is_down = True
    run = floodcore.monitor(config_path)
    assert [row["alert"] for row in run.rows] == [True]
    assert ["HTTP 503" in failure for failure in run.failures] == [True]


def test_monitor_excludes_flood_below_limit_from_baseline(season, run_monitor):
    for day, right in ((-12, 0), (0, 28), (12, 36)):
        season.add_pass(day, right and (20, 20, 140, right))
    assert [alert for _, _, alert in run_monitor()] == [False, True]
    assert get_baseline_days(season)[12] == [-12]


def test_monitor_warns_of_flooded_pass_whose_orbit_has_no_baseline(season, run_monitor):
    season.add_pass(-12)
    season.add_pass(42, FLOOD, orbit=152)
    season.add_pass(54, FLOOD, orbit=152)
    assert run_monitor() == []
    assert "pass_possibly_flooded" in [warning.code for warning in status.list_area_statuses()[0].warnings]
    season.add_pass(-6, orbit=152)
    assert run_monitor() == [(42, 1, True), (54, 1, False)]


def test_monitor_uses_dry_first_pass_of_orbit_as_baseline(season, run_monitor):
    season.add_pass(-12)
    season.add_pass(6, orbit=152)
    season.add_pass(18, FLOOD, orbit=152)
    assert run_monitor() == [(18, 1, True)]
    assert "pass_without_baseline" in [warning.code for warning in run_monitor.run.warnings]


def test_monitor_maps_pass_again_when_slice_arrives(season, run_monitor):
    season.add_pass(-12)
    season.add_pass(0, FLOOD, columns=EAST_HALF)
    assert run_monitor() == [(0, 0, False)]
    season.add_pass(12, FLOOD)
    assert run_monitor() == [(12, 1, True)]
    season.add_pass(0, FLOOD, columns=WEST_HALF)
    assert run_monitor() == [(0, 1, False)]
    assert get_baseline_days(season) == {0: [-12], 12: [-12]}


def test_monitor_remembers_water_that_partial_or_late_pass_saw(season, run_monitor):
    season.add_pass(-12)
    season.add_pass(12, EAST_FLOOD, columns=WEST_HALF)
    assert run_monitor() == [(12, 0, False)]
    season.add_pass(0, EAST_FLOOD)
    season.add_pass(24, EAST_FLOOD)
    assert run_monitor() == [(0, 1, True), (24, 1, False)]


def test_monitor_skips_blank_scene_and_accepts_identical_scenes(season, run_monitor):
    for day in (-24, -12, 0):
        season.add_pass(day, seed=0)
    for path in season.add_pass(12):
        write_image(path, np.full((SIZE_PX, SIZE_PX), -32768, "float32"), nodata=-32768)
    assert run_monitor() == [(0, 0, False)]
    assert "pass_empty" in [warning.code for warning in run_monitor.run.warnings]


def publish_population(monkeypatch, people):
    def write_population(name, bbox, request, path):
        write_image(path, people.astype("float32"), tags={"units": "people"})
        return True, []

    monkeypatch.setattr("floodcore.monitoring.mapping.download_layer", write_population)


def test_monitor_alerts_for_people_on_new_water_only(season, config_path, run_monitor, monkeypatch):
    people = np.zeros((SIZE_PX, SIZE_PX))
    people[30:40, 25:35] = people[30:40, 115:125] = 1
    publish_population(monkeypatch, people)
    season.write_config(config_path, season.format_area(limit="alert_people = 50"), layers=["population"])
    for day, right in ((-12, 0), (0, 50), (12, 80), (24, 140)):
        season.add_pass(day, right and (20, 20, 140, right))
    assert [alert for _, _, alert in run_monitor()] == [True, False, True]


def test_monitor_alerts_once_for_people_to_check_first(season, config_path, run_monitor, monkeypatch):
    town = (20, 50, 140, 100)
    people = np.zeros((SIZE_PX, SIZE_PX))
    people[30:130, 60:90] = 1
    publish_population(monkeypatch, people)
    season.write_config(config_path, season.format_area(limit="alert_km2 = 2"), layers=["population"])
    for day, water in ((-12, None), (0, None), (12, FLOOD), (24, FLOOD)):
        season.add_pass(day, water, town=town)
    assert run_monitor() == [(0, 0, False), (12, 1, True), (24, 1, False)]
    assert floodcore.build_overview().rows[0].state == "flood"  # although it is under `alert_km2`


def test_monitor_alerts_by_area_if_population_is_unavailable(season, config_path, monkeypatch):
    monkeypatch.setenv("FLOODCORE_POPULATION_URL", f"{season.server.url}/missing")
    season.write_config(config_path, season.format_area(limit="alert_people = 50"), layers=["population"])
    season.add_pass(-12)
    season.add_pass(0, (20, 20, 140, 80))
    run = floodcore.monitor(config_path)
    assert run.rows[0]["alert"]
    assert "People could not be counted" in run.failures[0]
