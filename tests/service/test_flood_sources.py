"""Flood that is drawn or uploaded in the app."""

from dataclasses import replace

import pytest
import shapely

from floodcore.service.events import flood_sources
from tests.support.scenes import write_geojson_layer
from tests.support.service import create_run, get_corrected_result, make_drawing, upload_file


@pytest.fixture
def run_with_drawing(user_workspace, pair):
    run = create_run(user_workspace, pair)
    run.add_drawing(make_drawing("first", "added_flood", 0, 0, 420, 50))
    return run


def test_corrected_result_has_each_source(run_with_drawing, tmp_path):
    run = run_with_drawing
    (drawn,) = run.list_flood_sources()
    flood_sources.save_source_state(run.event, drawn.key, replace(drawn.state, source="Drone", date="2024-05-06"))
    path = write_geojson_layer(tmp_path / "ems.geojson", [shapely.box(0, 250, 420, 300)])
    upload_file(run.event, flood_sources.get_upload_role(run.unverified_result), path)
    corrected = get_corrected_result(run)
    assert corrected.record.format_flood_sources() == "ems.geojson; Drone (2024-05-06)"
    assert corrected.flood_area_km2 > run.uncorrected_result.flood_area_km2


def test_undo_drawing_removes_added_flood(run_with_drawing):
    run_with_drawing.event.undo_drawing("first")
    assert run_with_drawing.get_corrected_directory() == run_with_drawing.directory


def test_list_flood_sources_excludes_other_pass(run_with_drawing, result):
    assert flood_sources.list_flood_sources(run_with_drawing.event, result) == []
