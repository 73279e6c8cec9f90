"""The preview and the job for raw GRD products."""

import pytest

import floodcore
from floodcore.analysis.comparison import SceneFiles
from floodcore.inference.raw_pair import DemSource
from floodcore.service.events import runs
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks import detection
from floodcore.service.tasks.preprocessing import build_raw_preview
from tests.support import grd, servers
from tests.support.raw_flood import RawFlood, serve_grd_catalogue
from tests.support.requirements import require_module
from tests.support.service import JOB_TIMEOUT_S, wait_for_output


@pytest.fixture(scope="module")
def raw_flood(tmp_path_factory):
    return RawFlood(tmp_path_factory.mktemp("raw"))


@pytest.fixture(scope="module")
def inputs(raw_flood):
    return raw_flood.write_inputs()


def submit_without_dem(user_workspace, inputs):
    event = FloodEvent.from_workspace(user_workspace)
    for role in ("pre", "post"):
        event.add_files(role, [inputs[role]])
    scenes = detection.get_draft_scenes(event)
    return detection.submit_raw_detection(event, scenes, DemSource(), floodcore.find_model("otsu"), 1)


def test_submit_raw_detection_keeps_scenes_with_fetched_dem(user_workspace, raw_flood, inputs, monkeypatch):
    require_module("rustac")
    with serve_grd_catalogue(raw_flood) as server:
        monkeypatch.setenv("FLOODCORE_CATALOG", server.catalog)
        run = runs.find_run(user_workspace, wait_for_output(submit_without_dem(user_workspace, inputs)))
    run.event.delete_unused_files()
    assert {role: paths[0].rpartition("/")[2] for role, paths in run.event.state.files.items()} == {
        "dem": "cop-dem-glo-30.tif"
    }
    assert run.event.get_files("dem")[0].exists()
    job = detection.resubmit_detection(run, floodcore.find_model("cct-u-vit-wide"))
    other_run = runs.find_run(user_workspace, wait_for_output(job))
    assert run.list_runs_of_same_pair() == [run, other_run]


def test_submit_raw_detection_without_dem_or_network(user_workspace, inputs, tmp_path, monkeypatch):
    with servers.serve_directory(tmp_path) as server:
        server.intercept = lambda path, body: "disconnect"
        monkeypatch.setenv("FLOODCORE_CATALOG", f"{server.url}/stac")
        job = submit_without_dem(user_workspace, inputs)
        assert job.finished.wait(JOB_TIMEOUT_S)
    assert job.error.code == "raw_dem_not_fetched"


def write_with_manifest_text(raw_flood, directory, old_text, new_text):
    product = raw_flood.write_product("post", directory / "product.SAFE")
    manifest = product / "manifest.safe"
    manifest.write_text(manifest.read_text().replace(old_text, new_text))
    return product


@pytest.mark.parametrize("expected_code", ["raw_not_grd", "raw_not_vv", "zip_damaged", "dem_misses_product"])
def test_build_raw_preview_rejects_input(raw_flood, inputs, tmp_path, expected_code):
    post, dem = inputs["post"], inputs["dem"]
    match expected_code:
        case "raw_not_grd":
            post = write_with_manifest_text(raw_flood, tmp_path, ">GRD<", ">SLC<")
        case "raw_not_vv":
            post = write_with_manifest_text(raw_flood, tmp_path, ">VV<", ">HH<")
        case "zip_damaged":
            (post := tmp_path / "truncated.zip").write_bytes(inputs["post"].read_bytes()[:5000])
        case "dem_misses_product":
            dem = grd.write_dem(tmp_path / "far.tif", grd.create_bounds((14.0, 45.0)))
    with pytest.raises(floodcore.InputError) as raised:
        build_raw_preview(SceneFiles([str(inputs["pre"])], [str(post)], [], [], floodcore.Reading()), DemSource(dem))
    assert raised.value.code == expected_code
