"""A season over three areas, from the command line, against local catalogue, webhook and mail servers."""

import base64
import io
import json

import pypdf
import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.monitoring import status
from floodcore.service.events import runs, store
from floodcore.service.workspace import open_workspace
from tests.support.season import FLOOD, FLOOD_KM2, GROWN_FLOOD, serve_mail

DAYS = range(0, 60, 8)
WATER_BY_AREA = {
    "River": [None, None, FLOOD, FLOOD, GROWN_FLOOD, GROWN_FLOOD, GROWN_FLOOD, None],
    "Hills": [None] * 8,
    "Delta": [None] * 7 + [FLOOD],
}
EXPECTED_ALERTS = [("River", 16), ("River", 32), ("Delta", 56)]


@pytest.mark.parametrize("season", [("vv", "vh")], indirect=True)
def test_monitor_alerts_once_for_flood_and_again_for_growth(season, tmp_path, monkeypatch, capsys):
    areas = [season.format_area(name, region) for region, name in enumerate(WATER_BY_AREA)]
    config_path = season.write_config(tmp_path / "areas.toml", *areas, channels=["HOOK", "MAIL"])

    def run_monitor():
        assert run_command(["monitor", str(config_path), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    rows = []
    for region in range(3):
        season.add_pass(-8, region=region)
    monkeypatch.setenv("HOOK", season.get_webhook_url("token"))
    with serve_mail() as (mail_url, mails):
        monkeypatch.setenv("MAIL", mail_url)
        for indices in ((0, 1, 2), (3, 4), (5, 6, 7)):
            for index in indices:
                for region, water in enumerate(WATER_BY_AREA.values()):
                    season.add_pass(DAYS[index], water[index], region=region)
            rows += run_monitor()
        season.server.requested_paths.clear()
        assert run_monitor() == []
    assert all(path.startswith("/season") for path in season.server.requested_paths)  # no download and no message

    assert rows == [
        {
            "area": name,
            "date": str(season.get_date(day)),
            "flood_area_km2": pytest.approx(FLOOD_KM2 * {None: 0, FLOOD: 1, GROWN_FLOOD: 2}[water[index]], abs=0.05),
            "alert": (name, day) in EXPECTED_ALERTS,
        }
        for index, day in enumerate(DAYS)
        for name, water in WATER_BY_AREA.items()
    ]

    posts = [post for post in season.webhook_messages if post["title"].startswith("Flood alert")]
    alert_mails = [mail for mail in mails if mail["Subject"].startswith("Flood alert")]
    assert [post["title"].split(",")[0] for post in posts] == [f"Flood alert: {name}" for name, _ in EXPECTED_ALERTS]
    assert [mail["Subject"] for mail in alert_mails] == [post["title"] for post in posts]
    briefing = next(alert_mails[1].iter_attachments()).get_content()
    assert briefing == base64.b64decode(posts[1]["attachments"][0]["base64"])
    assert "replaces no. 1" in " ".join(pypdf.PdfReader(io.BytesIO(briefing)).pages[0].extract_text().lower().split())

    river = status.list_area_statuses()[0]
    assert (river.warnings, river.failure, river.passes[-1].day) == ([], None, season.get_date(56))
    results = [floodcore.open_result(river.area.get_map_directory(record)) for record in river.passes]
    flooded_dates = {str(season.get_date(day)) for day in DAYS[2:7]}
    assert all(
        flooded_dates.isdisjoint(result.record.inputs.pre.baseline or [result.record.inputs.pre.date])
        for result in results
    )
    kept_dates = sorted(path.name[:8] for path in river.area.directory.glob("scenes/[!.]*"))
    assert kept_dates == [f"{season.get_date(day):%Y%m%d}" for day in (-8, 0, 8, 56)]

    events = {state.title: event for event, state in store.list_readable_events(open_workspace()).items()}
    assert events.keys() == WATER_BY_AREA.keys()
    event_areas_km2 = [run.uncorrected_result.flood_area_km2 for run in runs.list_event_runs(events["River"])]
    assert event_areas_km2 == [row["flood_area_km2"] for row in rows if row["area"] == "River"]
