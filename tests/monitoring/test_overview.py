import io
import json
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from affine import Affine
from PIL import Image

import floodcore
from floodcore.cli.main import run_command
from floodcore.geo.grid import transform_coordinates
from floodcore.messages.catalog import Message
from floodcore.monitoring import editing, overview, overview_jobs, registry, state
from floodcore.monitoring.events import sync_event
from floodcore.presentation.overview import format_row
from floodcore.rendering.overview import build_frequency_colormap
from floodcore.service.jobs.task import TaskContext
from floodcore.service.workspace import Workspace
from floodcore.utils.progress import ignore_progress
from tests.support import season
from tests.support.overview import (
    TOLERANCE,
    build_pass,
    create_event,
    create_watched_area,
    get_past_date,
    write_population,
    write_run_state,
)
from tests.support.results import FLOOD
from tests.support.scenes import UTM, translate_georeference
from tests.support.service import make_drawing

DRY, SMALL, LARGE = build_pass(), build_pass((10, 10, 20)), build_pass((10, 10, 50))  # 0, 0.04 and 0.25 km²


@pytest.fixture
def workspace(home):
    return Workspace(home)


@pytest.fixture
def visitor(home):
    return Workspace(home / "workshop" / ("a" * 32), "a" * 32)


def build_single_row():
    (row,) = floodcore.build_overview().rows
    return row


def build_failure(message):
    return state.Failure(first_time=datetime.now(UTC), run_count=1, message=message)


def list_problem_codes(row):
    return [problem.code for problem in row.problems]


def compute_workspace_overview(workspace):
    events = overview.list_mapped_events(workspace)
    return overview.compute_overview(workspace, registry.list_config_paths(), events, datetime.now(UTC))


def test_build_overview_without_areas_has_unknown_totals():
    built = floodcore.build_overview()
    assert (built.rows, built.flood_area_km2, built.people) == ([], None, None)


@pytest.mark.parametrize(
    ("pixel_values", "expected_state"), [(DRY, "no flood seen"), (SMALL, "minor flood"), (LARGE, "flood")]
)
def test_build_overview_compares_flood_with_alert_limit(result, pixel_values, expected_state):
    create_watched_area("Coast", result, {2: pixel_values})
    row = build_single_row()
    assert (row.state, row.problems, row.last_pass.date) == (expected_state, [], str(get_past_date(2)))


@pytest.mark.parametrize(
    ("passes", "expected_code"),
    [
        ({}, "area_awaiting_pass"),
        ({40: DRY}, "area_stale"),
        ({2: build_pass(unobserved_columns=40)}, "last_pass_partial"),
        ({2: build_pass(unobserved_columns=100)}, "last_pass_partial"),
        (
            {9: build_pass((0, 0, 9), *((top, 0, 9) for top in range(9, 90, 9))), 2: build_pass(unobserved_columns=9)},
            "flood_not_seen_again",
        ),
    ],
)
def test_build_overview_without_usable_pass_is_unknown(result, passes, expected_code):
    create_watched_area("Coast", result, passes)
    row = build_single_row()
    assert (row.state, list_problem_codes(row)) == ("unknown", [expected_code])


def test_format_row_states_hidden_fraction_of_dry_area(result, workspace):
    create_event(workspace, "Town", result, {2: DRY}, brightness=1)
    assert format_row(build_single_row()).notes == ["On 100% of the map, a flood could be hidden from radar."]


def test_build_overview_failing_service_is_unknown(result):
    create_watched_area("Coast", result, {2: DRY})
    message = Message("as_written", text="The catalogue is down.")
    write_run_state(area_failures={"Coast": build_failure(message)})
    row = build_single_row()
    assert (row.state, row.problems) == ("unknown", [message])


def test_build_overview_overdue_run_is_unknown(result):
    create_watched_area("Coast", result, {5: DRY})
    write_run_state(days_ago=4)
    row = build_single_row()
    assert (row.state, list_problem_codes(row)) == ("unknown", ["area_check_overdue"])


def test_build_overview_reports_failing_channel(result, workspace):
    create_watched_area("Coast", result, {2: DRY})
    editing.add_channel(workspace, "ALERT_URL")
    failure = build_failure(Message("channel_variable_unset", subject="ALERT_URL"))
    write_run_state(channel_failures={"ALERT_URL": failure})
    assert [warning.code for warning in floodcore.build_overview().warnings] == ["alerts_not_delivered"]


def test_build_overview_invalid_monitor_file_is_unknown(home):
    (home / "monitor.toml").write_text("[[area")
    assert build_single_row().state == "unknown"


@pytest.mark.parametrize(("days_ago", "expected_code"), [(400, "event_outdated"), (None, "event_undated")])
def test_build_overview_dry_event_without_recent_date_is_unknown(result, workspace, days_ago, expected_code):
    create_event(workspace, "Old", result, {days_ago: DRY})
    row = build_single_row()
    assert (row.state, list_problem_codes(row)) == ("unknown", [expected_code])


@pytest.mark.parametrize("filename", ["result.json", "flood.tif"])
def test_build_overview_damaged_last_pass_is_unknown(result, workspace, filename):
    event = create_event(workspace, "Damaged", result, {9: DRY, 2: LARGE})
    create_event(workspace, "Intact", result, {2: LARGE})
    floodcore.build_overview()
    (workspace.get_result_directory(f"{event.id}-2") / filename).write_text("")
    states = {row.name: row.state for row in floodcore.build_overview().rows}
    assert states == {"Intact": "flood", "Damaged": "unknown"}


def test_build_overview_missing_population_keeps_flood(result, workspace, tmp_path):
    create_event(workspace, "River", result, {2: LARGE}, tmp_path / "deleted.tif")
    row = build_single_row()
    assert (row.state, row.last_pass.people) == ("flood", None)
    assert "layers_not_counted" in [warning.code for warning in row.last_pass.warnings]


@pytest.mark.parametrize(
    ("passes", "expected_trend"),
    [
        ({2: LARGE}, "unknown"),
        ({9: SMALL, 2: LARGE}, "rising"),
        ({2: SMALL, 9: LARGE}, "falling"),
        ({9: LARGE, 2: LARGE}, "steady"),
        ({9: LARGE, 2: build_pass(unobserved_columns=70)}, "unknown"),
        ({16: SMALL, 9: build_pass(unobserved_columns=70), 2: LARGE}, "rising"),
    ],
)
def test_build_overview_trend_uses_observed_pixels(result, workspace, passes, expected_trend):
    create_event(workspace, "River", result, passes)
    assert build_single_row().trend == expected_trend


def test_build_overview_counts_overlap_once(result, workspace, tmp_path):
    population = write_population(tmp_path / "people.tif")
    for left_px, days_ago in ((0, 2), (20, 5), (30, 9)):
        georeference = translate_georeference(UTM, 0, left_px)
        create_event(workspace, "River", result, {days_ago: LARGE}, population, georeference=georeference)
    built = floodcore.build_overview()
    assert (built.flood_area_km2, built.people) == pytest.approx((0.4, 2000), TOLERANCE)


def test_build_overview_counts_overlap_once_across_projections(result, workspace, tmp_path):
    population = write_population(tmp_path / "people.tif")
    create_event(workspace, "Fine", result, {2: LARGE}, population)
    west, north = transform_coordinates(400_050, 4_009_950, UTM["crs"], "EPSG:4326")
    georeference = {"crs": "EPSG:4326", "transform": Affine(0.0003, 0, west, 0, -0.0003, north)}
    create_event(
        workspace, "Coarse", result, {9: np.full((30, 30), FLOOD, "uint8")}, population, georeference=georeference
    )
    built = floodcore.build_overview()
    containing_pass = built.rows[0].last_pass
    assert (built.flood_area_km2, built.people) == pytest.approx(
        (containing_pass.flood_area_km2, containing_pass.people), 1e-6
    )


@pytest.mark.parametrize("densities", [(None, 0.5), (0.5, None), (0.1, 0.5), (0.5, 0.1), (0.1, 0.5, 0.3)])
def test_build_overview_overlap_keeps_higher_population(result, workspace, tmp_path, densities):
    for density in densities:
        create_event(
            workspace, "River", result, {2: LARGE}, density and write_population(tmp_path / f"{density}.tif", density)
        )
    assert floodcore.build_overview().people == pytest.approx(1250, TOLERANCE)


def test_build_overview_excludes_simulated_from_totals(result, workspace):
    create_event(workspace, "Sample", result, {2: LARGE}, simulated=True)
    create_event(workspace, "Real", result, {2: SMALL})
    built = floodcore.build_overview()
    assert built.flood_area_km2 == pytest.approx(0.04, TOLERANCE)
    assert [(row.name, bool(row.bounds)) for row in built.rows] == [("Real", True), ("Sample", False)]


def test_build_overview_lists_event_without_georeference(result, workspace):
    create_event(workspace, "Image", result, {2: LARGE}, georeference={"crs": None, "transform": Affine.identity()})
    built = floodcore.build_overview()
    assert (built.rows[0].state, built.rows[0].bounds, built.flood_area_km2) == ("flood", None, None)


def test_build_overview_applies_corrections_of_area_event(result, workspace):
    event = sync_event(workspace, create_watched_area("Coast", result, {2: LARGE}))
    floodcore.build_overview()
    event.add_drawing(make_drawing("false alarm", "erase", 0, 0, 40, 100))
    assert build_single_row().last_pass.flood_area_km2 == pytest.approx(0.1, TOLERANCE)


def test_build_overview_reuses_cached_summaries(result, workspace, monkeypatch):
    for title in "ab":
        create_event(workspace, title, result, {9: SMALL, 2: LARGE})
    expected = floodcore.build_overview()
    monkeypatch.delattr("floodcore.io.raster.RasterReader._open_dataset")
    built = floodcore.build_overview()
    assert (built.rows, built.flood_area_km2) == (expected.rows, expected.flood_area_km2)


def test_build_overview_with_monitor_file_omits_events(result, workspace, home):
    create_watched_area("Coast", result, {2: DRY})
    create_event(workspace, "River", result, {2: LARGE})
    assert [row.name for row in floodcore.build_overview([home / "monitor.toml"] * 2).rows] == ["Coast"]


def test_build_overview_missing_monitor_file_raises(tmp_path):
    with pytest.raises(floodcore.InputError) as error_info:
        floodcore.build_overview(tmp_path / "missing.toml")
    assert error_info.value.code == "no_such_file"


def test_compute_overview_isolates_workshop_users(result, workspace, visitor, home):
    other_visitor = Workspace(home / "workshop" / ("b" * 32), "b" * 32)
    create_watched_area("Coast", result, {2: DRY})
    for owner, title in ((workspace, "Host"), (visitor, "Mine"), (other_visitor, "Theirs")):
        create_event(owner, title, result, {2: LARGE})
    assert [row.name for row in compute_workspace_overview(visitor).rows] == ["Mine", "Coast"]


def test_compute_overview_hides_host_paths_from_workshop_user(result, visitor, home):
    area = create_watched_area("Coast", result, {2: DRY})
    shutil.rmtree(area.get_map_directory(area.read_state().passes[0]))
    built = compute_workspace_overview(visitor)
    assert built.rows[0].state == "unknown" and home.name not in json.dumps(built.to_dict())


def test_open_last_run_creates_event_with_every_pass(result, visitor):
    create_watched_area("Coast", result, {9: SMALL, 2: LARGE})
    run = overview_jobs.open_last_run(visitor, compute_workspace_overview(visitor).rows[0])
    assert (run.event.title, len(run.event.state.maps), run.workspace) == ("Coast", 2, visitor)
    assert run.unverified_result.record.inputs.post.date == str(get_past_date(2))


def test_area_image_task_draws_frequency_classes(result, workspace, tmp_path):
    create_watched_area("Coast", result, {9: SMALL, 2: LARGE})
    task = overview_jobs.AreaImageTask(overview_jobs.RowRef.from_row(workspace, build_single_row()), True)
    image = Image.open(io.BytesIO(task.run(TaskContext(tmp_path, ignore_progress, print)).png))
    colours = build_frequency_colormap()
    assert [image.getpixel((image.width * percent // 100,) * 2) for percent in (20, 45)] == [colours[100], colours[50]]


def test_compute_signature_changes_with_new_run(result, workspace):
    create_watched_area("Coast", result, {})
    task = overview_jobs.OverviewTask(workspace, registry.list_config_paths(), [])
    signature = task.compute_signature()
    write_run_state(area_failures={"Coast": build_failure(Message("starting"))})
    assert task.compute_signature() != signature


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (editing.add_area, ("Coast", (44, 36, 44.1, 36.1), get_past_date(1), 1)),
        (editing.remove_area, ("key",)),
        (editing.add_channel, ("ALERT_URL",)),
        (editing.remove_channel, ("ALERT_URL",)),
        (editing.submit_monitor_run, ()),
    ],
)
def test_editing_refuses_workshop_user(visitor, function, arguments):
    with pytest.raises(floodcore.FloodcoreError) as error_info:
        function(visitor, *arguments)
    assert error_info.value.code == "host_only" and not registry.list_config_paths()


def test_remove_area_keeps_event(result, workspace):
    sync_event(workspace, create_watched_area("Coast", result, {2: LARGE}))
    editing.remove_area(workspace, build_single_row().key)
    row = build_single_row()
    assert (row.name, row.is_watched) == ("Coast", False)


def test_monitor_task_maps_added_area(workspace, tmp_path):
    with season.serve_season(tmp_path / "catalogue", last_day=13) as catalogue:
        catalogue.add_pass(-12)
        catalogue.add_pass(12, season.FLOOD)
        path = catalogue.write_config(registry.get_default_config_path(), "")
        editing.add_area(workspace, "Coast", catalogue.get_bbox(), catalogue.since, season.ALERT_KM2)
        assert build_single_row().state == "unknown"
        editing.MonitorTask([path]).run(TaskContext(tmp_path, ignore_progress, print))
    row = build_single_row()
    assert (row.state, row.problems) == ("flood", [])
    assert row.last_pass.flood_area_km2 == pytest.approx(season.FLOOD_KM2, 0.1)


def test_overview_command_prints_json(result, capsys):
    create_watched_area("Coast", result, {9: SMALL, 2: LARGE})
    assert run_command(["overview", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["flood_area_km2"] == pytest.approx(0.25, TOLERANCE)
    assert {"area": "Coast", "state": "flood", "trend": "rising"}.items() <= printed["areas"][0].items()


def test_overview_command_prints_problems(result, capsys):
    create_watched_area("Coast", result, {40: DRY})
    assert run_command(["overview"]) == 0
    row_text = capsys.readouterr().out.splitlines()[-1]
    assert "Not known" in row_text and "no usable pass" in row_text
