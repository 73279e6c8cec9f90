"""Uploads, drawings, settings and maps of events."""

import json
import os
import shutil
from pathlib import Path

import pytest
import shapely

import floodcore
from floodcore.service import workspace
from floodcore.service.events import runs, store
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks import detection, queries
from tests.support.scenes import scale_to_8_bit, to_lonlat_geojson, write_geojson_layer, write_image
from tests.support.service import (
    create_run,
    create_sample_run,
    get_corrected_result,
    make_drawing,
    submit_draft,
    upload_file,
    wait_for_output,
)


def test_add_upload_with_unsafe_or_duplicate_names(user_workspace, tmp_path):
    event = FloodEvent.from_workspace(user_workspace)
    names = ["../../up.tif", "C:\\x\\up.tif", "..", "iw-vv.rtc.tiff", "iw-vv.rtc.tiff", "é" * 300 + ".tif"]
    for index, name in enumerate(names):
        (tmp_path / "sent").write_text(str(index))
        upload_file(event, "pre", tmp_path / "sent", name)
    upload_file(event, "pre", tmp_path / "sent", names[-1])  # the same file again would count twice
    assert [path.read_text() for path in event.get_files("pre")] == list("012345")
    assert all(path.resolve().is_relative_to(event.directory) for path in event.get_files("pre"))
    for path in event.get_files("pre"):
        detection.remove_file(event, "pre", path)
    assert user_workspace.compute_used_bytes() == 0 and store.list_events(user_workspace) == {}


def test_event_settings_apply_to_later_maps(user_workspace, pair, flood, tmp_path):
    first = create_run(user_workspace, pair)
    event = first.event
    for name, count in (("hospitals", 2), ("schools", 3)):
        points = [shapely.Point(10 + index, 10) for index in range(count)]
        upload_file(event, "facilities", write_geojson_layer(tmp_path / f"{name}.geojson", points, name=[name] * count))
    event.add_drawing(make_drawing("a", "area", 0, 0, 210, 300))
    event.add_drawing(make_drawing("b", "flooded", 0, 0, 9, 9))
    event.update_state(threshold=0.8)

    second_run = runs.find_run(
        user_workspace, wait_for_output(detection.resubmit_detection(first, floodcore.find_model("cct-u-vit-wide")))
    )
    detection.begin_next_pass(second_run)
    upload_file(event, "post", write_image(tmp_path / "after.tif", flood.before[..., ::-1], ("VV", "VH")))
    later = runs.find_run(user_workspace, wait_for_output(submit_draft(event)))
    assert runs.list_event_runs(event) == [first, second_run, later] and list(store.list_events(user_workspace)) == [
        event
    ]
    assert (
        first.get_runs_by_model() == {"otsu": first, "cct-u-vit-wide": second_run}
        and len(event.get_drawings("flooded")) == 1
    )
    for run in (second_run, later):
        result = get_corrected_result(run)
        assert result.threshold == 0.8 and result.figures.observed_km2 == pytest.approx(6.3, 0.01)
        assert wait_for_output(queries.query_impact(run, result)).impact.totals["facilities"]["mapped"] == 5

    (post_path,) = later.get_scenes().post
    detection.delete_map(later)
    assert not Path(post_path).exists() and all(map(os.path.exists, first.get_scenes().paths))
    detection.delete_event(event)
    assert user_workspace.compute_used_bytes() == 0
    with pytest.raises(floodcore.InputError, match="not found"):
        event.update_state(threshold=0.5)  # as from a tab that is still open on it


def test_add_drawing_ignores_undone_drawing(user_workspace, pair):
    run = create_run(user_workspace, pair)
    event = run.event
    event.add_drawing(erasure := make_drawing("a", "erase", 0, 0, 420, 300))
    assert get_corrected_result(run).flood_area_km2 == 0
    event.undo_drawing("a")
    FloodEvent(user_workspace, event.id).add_drawing(erasure)  # an open page sends it again after a restart
    assert get_corrected_result(run).folder == run.directory


def test_relabel_shared_sample_affects_one_user(user_workspace):
    current_user, other_user = create_sample_run(user_workspace), create_sample_run(workspace.open_workspace())
    with pytest.raises(floodcore.InputError):
        current_user.relabel("Ours", None, "last Tuesday")
    renamed = current_user.relabel("Ours", None, "2024-04")
    assert runs.list_all_runs(user_workspace) == [renamed] and renamed.event.get_files(
        "districts"
    ) == other_user.event.get_files("districts")
    assert (renamed.unverified_result.record.title, renamed.unverified_result.record.inputs.post.date) == (
        "Ours",
        "2024-04",
    )
    assert other_user.unverified_result.record.title == "Simulated river flood"


def test_list_events_includes_damaged_results(user_workspace, flood, pair):
    arrays = floodcore.detect(flood.before, flood.after, user_workspace.root / "runs" / "arrays", "otsu")
    broken = shutil.copytree(arrays.folder, user_workspace.root / "runs" / "broken")
    (broken / "result.json").write_text(json.dumps({"format": 1}))
    damaged_run = create_run(user_workspace, pair)
    (damaged_run.event.directory / "event.json").write_text("{")
    event_states = store.list_events(user_workspace)
    assert {event.id for event in event_states} == {"arrays", "broken", damaged_run.id, damaged_run.event.id}
    assert event_states[damaged_run.event] is None and {run.id for run in runs.list_all_runs(user_workspace)} == {
        "arrays",
        damaged_run.id,
    }
    detection.delete_event(FloodEvent(user_workspace, "broken"))
    assert not broken.exists()


def test_resubmit_detection_rejects_result_from_arrays(user_workspace, flood):
    floodcore.detect(flood.before, flood.after, user_workspace.root / "runs" / "arrays", "otsu")
    with pytest.raises(floodcore.InputError) as error_info:
        detection.resubmit_detection(runs.find_run(user_workspace, "arrays"), floodcore.find_model("otsu"))
    assert error_info.value.code == "scenes_not_kept"


def test_add_upload_keeps_sidecars_readable(user_workspace, flood, tmp_path):
    event = FloodEvent.from_workspace(user_workspace)
    for role, date in (("pre", flood.before), ("post", flood.after)):
        image = write_image(
            tmp_path / role / "scene.png", scale_to_8_bit(date[0])
        )  # GDAL stores its georeference in scene.png.aux.xml
        for path in sorted(image.parent.iterdir(), reverse=True):
            upload_file(event, role, path)
    run = runs.EventRun(event, wait_for_output(submit_draft(event)))
    longitude, latitude = to_lonlat_geojson(shapely.Point(9, 9))["coordinates"]
    (tmp_path / "clinics.csv").write_text(f"name,latitude,longitude\nNorth,{latitude},{longitude}\n")
    upload_file(event, "facilities", tmp_path / "clinics.csv")
    assert wait_for_output(queries.query_impact(run, run.uncorrected_result)).impact.totals["facilities"]["mapped"] == 1


def test_remove_file_resets_layer_choices(user_workspace, pair, tmp_path):
    run = create_run(user_workspace, pair)
    boxes = [shapely.box(0, 0, 200, 300), shapely.box(200, 0, 420, 300)]
    upload_file(
        run.event, "districts", write_geojson_layer(tmp_path / "d.geojson", boxes, name=["A", "B"], local=["Ay", "Bee"])
    )
    assert list(wait_for_output(queries.query_district_choices(run)).values()) == [["name", "local"]]
    run.event.update_choices(district_column="local")
    assert {
        row["district"] for row in wait_for_output(queries.query_impact(run, run.uncorrected_result)).impact.districts
    } == {
        "Ay",
        "Bee",
    }
    detection.remove_file(run.event, "districts", run.event.get_files("districts")[0])
    assert run.get_layers() == floodcore.Layers()
    run.event.update_choices(dem_units="feet")
    assert run.get_layers() == floodcore.Layers(dem_units="feet")
