"""Events and results that earlier releases stored."""

import shutil
from pathlib import Path

import pytest

import floodcore
from floodcore.service import tiles, workspace
from floodcore.service.events import runs, schema, store
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks import detection, queries
from tests.support.service import (
    get_corrected_result,
    wait_for_output,
)

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def test_list_events_migrates_first_release(user_workspace):
    """The expected figures are those that 0.1.0 showed for them."""
    shutil.copytree(STORED_DIRECTORY / "home-1", user_workspace.root, dirs_exist_ok=True)
    for path in user_workspace.root.rglob("*.json"):
        path.write_text(path.read_text().replace("{home}", user_workspace.root.as_posix()))
    default_run, edited_run = runs.list_all_runs(user_workspace)
    assert [run.event.title for run in (default_run, edited_run)] == ["Riverside again", "Riverside"]
    assert get_corrected_result(default_run).flood_area_km2 == pytest.approx(0.2860589)
    result = get_corrected_result(edited_run)
    assert (result.threshold, result.flood_area_km2) == (0.65, pytest.approx(0.15928848))
    districts = {
        row["district"]: row["flooded_km2"]
        for row in wait_for_output(queries.query_impact(edited_run, result)).impact.districts
    }
    assert districts == pytest.approx({"East": 0.115564, "West": 0.043724}, 0.001)
    assert [shape.label for shape in edited_run.event.state.drawings] == ["area", "erase", "flooded", "dry"]
    assert runs.list_all_runs(user_workspace) == [default_run, edited_run]

    detection.delete_event(edited_run.event)  # the two share their uploaded scenes
    wait_for_output(detection.resubmit_detection(default_run, floodcore.find_model("otsu")))
    detection.delete_event(default_run.event)
    assert user_workspace.compute_used_bytes() == 0


@pytest.mark.parametrize("version", range(1, schema.EVENT_FORMAT_VERSION + 1))
def test_find_run_opens_stored_event(user_workspace, version):
    shutil.copytree(STORED_DIRECTORY / f"event-{version}", user_workspace.root / "events" / "old")
    event = FloodEvent(user_workspace, "old")
    (map_id,) = event.state.maps
    shutil.copytree(STORED_DIRECTORY / "result-1", user_workspace.get_result_directory(map_id))
    run = runs.find_run(user_workspace, map_id)
    result = get_corrected_result(run)
    assert result.threshold == 0.6 and {"erase", "min_patch"} <= {step.kind for step in result.record.corrections}
    assert [district.label for district in wait_for_output(queries.query_impact(run, result)).features.districts] == [
        "All"
    ]
    assert (
        tiles.get_download_path(*wait_for_output(queries.submit_briefing(run, result, None)).split("/"))
        .read_bytes()
        .startswith(b"%PDF")
    )


def test_resubmit_detection_with_sample_from_earlier_release(user_workspace, result):
    old = f"{workspace.SAMPLE_ID_PREFIX}simulated-river~cct-u-vit-wide~earlier"
    shutil.copytree(result.folder, user_workspace.get_result_directory(old))
    event = store.get_or_create_sample_event(user_workspace, "simulated-river", "Simulated river flood")
    event.add_map(old)
    wait_for_output(detection.resubmit_detection(runs.EventRun(event, old), floodcore.find_model("otsu")))
    assert set(runs.EventRun(event, old).get_runs_by_model()) == {"cct-u-vit-wide", "otsu"}
