"""Faults of a run: kills, concurrency, failing services and edits of the monitor file."""

import itertools
import json
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.monitoring import mapping, state, status
from floodcore.service.events import store
from floodcore.service.workspace import open_workspace
from floodcore.utils import filesystem
from tests.support import servers
from tests.support.requirements import require_module
from tests.support.season import FLOOD

SECRET = "s3cret-token"
pytestmark = pytest.mark.usefixtures("stub_briefings")


class SimulatedKill(BaseException):
    pass


@pytest.fixture
def flooded_config(season, config_path, monkeypatch):
    """A monitor file with a webhook, and one area whose only pass since `since` is flooded."""
    monkeypatch.setenv("HOOK", season.get_webhook_url(SECRET))
    season.add_pass(-10)
    season.add_pass(50, FLOOD)
    return season.write_config(config_path, channels=["HOOK"])


def list_titles(season, prefix="Flood alert"):
    return [message["title"] for message in season.webhook_messages if message["title"].startswith(prefix)]


def list_alerts(run):
    return [(row["area"], row["alert"]) for row in run.rows]


def test_monitor_loses_nothing_if_killed_around_any_write(season, flooded_config, monkeypatch):
    """Each run is killed at the first write that no earlier run has been killed at."""
    write_json, seen_points, rows = filesystem.write_json, set(), []

    def kill_once(point):
        if point not in seen_points:
            seen_points.add(point)
            raise SimulatedKill

    def write_or_kill(path, value):
        if path.name not in ("area.json", "event.json"):
            return write_json(path, value)
        alerts = [alert for record in value.get("passes", ()) for alert in record["alerts"]]
        point = (path.name, len(value.get("passes", value.get("maps"))), str(alerts), value.get("search_from"))
        point += tuple(record["is_reported"] for record in value.get("passes", ()))
        kill_once(("before", point))
        write_json(path, value)
        kill_once(("after", point))

    def print_rows(run):
        kill_once("printing")
        rows.extend(list_alerts(run))

    monkeypatch.setattr(filesystem, "write_json", write_or_kill)
    for run_count in itertools.count(1):
        assert run_count < 40
        try:
            assert not floodcore.monitor(flooded_config, on_finish=print_rows).failures
            break
        except SimulatedKill:
            continue
    assert run_count > 15
    assert rows == [("Coast", True)] * 2  # one kill fell between the output and its record
    assert len(list_titles(season)) == 2  # and one between the delivery and its record
    assert [len(event.maps) for event in store.list_readable_events(open_workspace()).values()] == [1]
    assert floodcore.monitor(flooded_config).rows == []


def test_monitor_resumes_after_sigkill_during_download(season, flooded_config):
    season.server.intercept = lambda path, body: (
        "stall" if path.endswith("_vv.tif") else season.handle_request(path, body)
    )
    with servers.run_process([sys.executable, "-m", "floodcore", "monitor", flooded_config], cwd=servers.ROOT):
        assert season.server.stalled.wait(180)
    season.server.intercept = season.handle_request
    assert list_alerts(floodcore.monitor(flooded_config)) == [("Coast", True)]
    assert not list(flooded_config.parent.glob("maps/**/.building-*"))


def test_monitor_serializes_concurrent_runs(season, flooded_config):
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(floodcore.monitor, [flooded_config] * 2))
    assert sorted(map(list_alerts, runs)) == [[], [("Coast", True)]]
    assert len(list_titles(season)) == 1


def test_monitor_exits_2_if_other_run_does_not_end(config_path, monkeypatch, capsys):
    monkeypatch.setattr(state, "LOCK_TIMEOUT_S", 0)
    exit_codes = []
    second_run = threading.Thread(target=lambda: exit_codes.append(run_command(["monitor", str(config_path)])))
    floodcore.monitor(config_path, on_finish=lambda run: (second_run.start(), second_run.join()))
    assert exit_codes == [2] and "another run" in capsys.readouterr().err


def test_monitor_reports_catalogue_outage_once_and_recovers(season, flooded_config, capsys):
    season.is_down = True
    for _ in range(4):
        assert run_command(["monitor", str(flooded_config), "--json"]) == 1
        assert json.loads(capsys.readouterr().out) == []
    assert sum("Failed runs in a row" in message["message"] for message in season.webhook_messages) == 1
    assert status.list_area_statuses()[0].failure.code == "catalogue_failing"
    season.is_down = False
    assert list_alerts(floodcore.monitor(flooded_config)) == [("Coast", True)]
    assert status.list_area_statuses()[0].failure is None


def test_monitor_isolates_bad_areas_and_retries_missing_scene(season, flooded_config):
    hidden_path = season.add_pass(-10, region=1)[0]
    season.add_pass(0, FLOOD, region=1)
    hidden_path.rename(hidden_path.with_suffix(".hidden"))
    areas = [season.format_area("Typo", limit="alert_km = 1"), season.format_area("Bay", 1), season.format_area()]
    season.write_config(flooded_config, *areas)
    run = floodcore.monitor(flooded_config)
    assert list_alerts(run) == [("Coast", True)]
    assert [failure.partition(":")[0] for failure in run.failures] == ["Typo", "Bay"]
    hidden_path.with_suffix(".hidden").rename(hidden_path)
    assert list_alerts(floodcore.monitor(flooded_config)) == [("Bay", True)]


def test_monitor_retries_only_failed_channel_and_reveals_no_secret(
    season, flooded_config, monkeypatch, capfd, caplog, home
):
    caplog.set_level(logging.NOTSET)
    season.write_config(flooded_config, channels=["HOOK", "LATER"])
    monkeypatch.setenv("LATER", f"json://user:{SECRET}@127.0.0.1:{season.server.server_port}/missing/{SECRET}")
    assert run_command(["monitor", str(flooded_config)]) == 1
    monkeypatch.setenv("LATER", f"nonsense://{SECRET}")
    assert run_command(["monitor", str(flooded_config)]) == 1
    assert run_command(["monitor", str(flooded_config), "--test-channels"]) == 1
    assert len(list_titles(season)) == 1
    monkeypatch.setenv("LATER", season.get_webhook_url(SECRET))
    assert run_command(["monitor", str(flooded_config)]) == 0
    assert len(list_titles(season)) == 2
    output = "".join(capfd.readouterr())
    assert "LATER: the message was not delivered" in output and SECRET not in output + caplog.text
    stored_paths = [
        *flooded_config.parent.glob("maps/**/*.json"),
        *filter(lambda path: path.is_file(), home.rglob("*")),
    ]
    assert not any(SECRET.encode() in path.read_bytes() for path in stored_paths)


def test_monitor_sends_alert_if_briefing_fails(season, flooded_config, monkeypatch):
    monkeypatch.setattr("floodcore.monitoring.briefings.write_briefing", lambda *arguments: 1 / 0)
    assert "The briefing of" in floodcore.monitor(flooded_config).failures[0]
    assert len(list_titles(season)) == 1


def test_monitor_reports_stale_area_once(season, flooded_config):
    assert not floodcore.monitor(flooded_config).warnings
    assert status.list_area_statuses(datetime.now(UTC) + timedelta(7))[0].warnings[0].code == "area_stale"
    season.write_config(flooded_config, season.format_area(limit="stale_days = 5"), channels=["HOOK"])
    for _ in range(2):
        run = floodcore.monitor(flooded_config)
        assert [warning.code for warning in run.warnings] == ["area_stale"] and not run.failures
    assert len(list_titles(season, "Flood monitoring needs attention")) == 1


def test_monitor_keeps_history_of_renamed_area_but_not_of_moved_one(season, flooded_config):
    unsafe_name = "../CON: Río/Sur?"
    floodcore.monitor(flooded_config)
    season.write_config(flooded_config, season.format_area(unsafe_name))
    assert floodcore.monitor(flooded_config).rows == []
    (old_area,) = status.list_area_statuses()
    assert (old_area.name, len(old_area.passes)) == (unsafe_name, 1)

    season.add_pass(-10, region=1)
    season.add_pass(50, region=1)
    season.write_config(flooded_config, season.format_area(unsafe_name, region=1))
    assert list_alerts(floodcore.monitor(flooded_config)) == [(unsafe_name, False)]
    assert status.list_area_statuses()[0].area.directory.parent == flooded_config.parent / "maps"
    assert old_area.area.get_map_directory(old_area.passes[0]).exists()
    assert not (old_area.area.directory / "scenes").exists()


def test_monitor_propagates_cancellation(flooded_config):
    def cancel_mapping(fraction_done, stage):
        if stage.code == "checking_pass":
            raise TimeoutError

    with pytest.raises(TimeoutError):
        floodcore.monitor(flooded_config, progress=cancel_mapping)


def test_monitor_maps_areas_on_cluster(season, flooded_config):
    distributed = require_module("distributed")
    season.write_config(flooded_config, season.format_area(), season.format_area("Bay"), channels=["HOOK"])
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", scheduler_port=0, **options) as cluster:
        run = floodcore.monitor(flooded_config, scheduler=cluster.scheduler_address)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 2
    assert list_alerts(run) == [("Coast", True), ("Bay", True)]
    assert len(list_titles(season)) == 2


def test_monitor_sends_other_alerts_if_area_always_kills_run(season, flooded_config, monkeypatch):
    process_pass = mapping.PassMapper.process_pass

    def kill_at_last_pass(mapper, satellite_pass, area_state):
        if mapper.area.name == "Huge" and satellite_pass.day == season.get_date(58):
            raise SimulatedKill
        process_pass(mapper, satellite_pass, area_state)

    for day in (-10, 50, 58):
        season.add_pass(day, FLOOD if day > 0 else None, region=1)
    season.write_config(flooded_config, season.format_area("Huge", 1), season.format_area(), channels=["HOOK"])
    monkeypatch.setattr(mapping.PassMapper, "process_pass", kill_at_last_pass)
    for _ in range(2):
        with pytest.raises(SimulatedKill):
            floodcore.monitor(flooded_config)
    assert [title.partition(",")[0] for title in list_titles(season)] == ["Flood alert: Huge", "Flood alert: Coast"]


def test_monitor_warns_if_nothing_is_watched_yet(season, config_path):
    season.since = season.get_date(400)
    assert [warning.code for warning in floodcore.monitor(season.write_config(config_path)).warnings] == [
        "area_not_started"
    ]
    config_path.write_text("")
    assert [warning.code for warning in floodcore.monitor(config_path).warnings] == ["monitor_no_areas"]
