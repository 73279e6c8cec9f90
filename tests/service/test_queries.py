"""Read-only queries, with real worker processes."""

import zipfile

import psutil
import pytest
import shapely

import floodcore
from floodcore.service import tiles
from floodcore.service.events import runs
from floodcore.service.jobs.scheduler import JobQueue, get_scheduler
from floodcore.service.tasks import detection, queries, timeline
from tests.support.scenes import write_geojson_layer, write_image
from tests.support.service import (
    JOB_TIMEOUT_S,
    create_run,
    create_sample_run,
    get_corrected_result,
    make_drawing,
    submit_draft,
    upload_file,
    wait_for_output,
)


def test_query_impact_selects_queue_by_layer_size(user_workspace, tmp_path):
    run = create_sample_run(user_workspace)
    result = get_corrected_result(run)
    assert wait_for_output(queries.query_impact(run, result)).impact and {
        job.queue for job in get_scheduler().list_jobs(user_workspace)
    } == {JobQueue.QUICK}
    roads = run.event.get_files("roads")[0].read_text()
    (tmp_path / "many.geojson").write_text(roads + " " * 6_000_000)
    upload_file(run.event, "roads", tmp_path / "many.geojson")
    job = queries.query_impact(run, result)
    assert job.queue == JobQueue.ANALYSIS and get_scheduler().cancel(job) and job.finished.wait(JOB_TIMEOUT_S)


def test_query_corrected_result_unites_drawn_with_uploaded_area(user_workspace, pair, tmp_path):
    run = create_run(user_workspace, pair)
    event = run.event
    event.add_drawing(make_drawing("b", "area", 0, 0, 100, 100))
    upload_file(event, "area", write_geojson_layer(tmp_path / "area.geojson", [shapely.box(200, 0, 400, 100)]))
    assert get_corrected_result(run).figures.observed_km2 == pytest.approx(3, 0.01)


def test_query_corrected_result_evicts_old_copies(user_workspace, pair):
    run = create_run(user_workspace, pair)
    for hectares in (1, 2, 3, 4, 5, 1):
        run.event.update_state(min_patch_ha=hectares)
        assert get_corrected_result(run).record.corrections[0].min_patch_ha == hectares
        assert get_corrected_result(run).read_flood_mask(run.uncorrected_result.grid.window).any()
    assert len(list(run.event.directory.glob("corrected-*"))) == 3
    assert not [file for file in psutil.Process().open_files() if "(deleted)" in file.path and ".tif" in file.path]


def test_query_timeline_with_two_passes(user_workspace, pair, flood, tmp_path):
    first = create_run(user_workspace, pair).relabel("Riverside, 2024-05-03", "2024-05-01", "2024-05-03")
    event = first.event
    detection.begin_next_pass(first)
    upload_file(event, "post", write_image(tmp_path / "after_20240509.tif", flood.before[..., ::-1], ("VV", "VH")))
    later = runs.find_run(user_workspace, wait_for_output(submit_draft(event)))
    assert later.unverified_result.record.title == "Riverside, 2024-05-09"
    wait_for_output(detection.resubmit_detection(first, floodcore.find_model("cnn2d-1")))
    assert timeline.select_pass_runs(later) == [first, later]
    results = [get_corrected_result(run) for run in (first, later)]
    rows = wait_for_output(queries.query_timeline(later, results)).statistics.passes
    assert [row["flooded_km2"] for row in rows] == pytest.approx([item.flood_area_km2 for item in results], rel=0.001)
    for job in (
        queries.submit_timeline_export(later, results, "timeline.zip"),
        queries.submit_export(later, results[1], "shapefiles.zip"),
    ):
        assert zipfile.is_zipfile(tiles.get_download_path(*wait_for_output(job).split("/")))
