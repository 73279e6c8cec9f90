"""Searching and fetching, as jobs."""

import pytest

import floodcore
from floodcore.catalog.plan import DownloadPlan
from floodcore.catalog.providers import registry
from floodcore.service.events import runs, store
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.tasks import detection, search, timeline
from floodcore.service.tasks.catalog import submit_fetch_and_detect
from floodcore.utils import filesystem
from tests.support.service import JOB_TIMEOUT_S, create_run, wait_for_output


@pytest.fixture
def search_workspace(user_workspace, server, monkeypatch):
    """A workspace whose search has the test area and a custom catalogue URL, which a workshop ignores."""
    monkeypatch.setenv("FLOODCORE_CATALOG", server.catalog)
    search.update_search(user_workspace, bbox=server.bbox, catalog=f"{server.url}/elsewhere")
    return user_workspace


def build_plan(user_workspace, layers=False, later=False):
    search.start_search(user_workspace)
    search_result = wait_for_output(search.query_passes(user_workspace))
    return DownloadPlan(
        search_result.select_passes(include_later=later),
        registry.parse_layer_names(layers),
        search_result.catalogue.address,
    )


def submit_plan(user_workspace, plan, title="Place"):
    return submit_fetch_and_detect(user_workspace, plan, floodcore.find_model("otsu"), title)


def test_submit_fetch_and_detect_with_one_failing_layer(search_workspace, server):
    server.intercept = lambda path, body: path.startswith("/ghsl") and (404,)
    plan = build_plan(search_workspace, layers=True, later=True)
    job = submit_plan(search_workspace, plan)
    assert submit_plan(search_workspace, plan) is job  # a double click
    run = runs.find_run(search_workspace, wait_for_output(job))
    assert list(store.list_events(search_workspace)) == [run.event]
    assert set(run.event.state.files) == set(registry.LAYER_PROVIDERS) - {"population"}
    passes = [item.unverified_result for item in timeline.select_pass_runs(run)]
    assert [result.record.inputs.post.date for result in passes] == ["2021-12-21", "2022-01-14"]
    assert all("population layer could not be fetched" in result.warnings[-1] for result in passes)
    assert not any(path.startswith("/elsewhere") for path in server.requested_paths)
    size = run.event.compute_size_bytes()
    assert 0 < search_workspace.compute_used_bytes() - size < 1000  # the search
    detection.delete_event(run.event)
    assert search_workspace.compute_used_bytes() < 1000


def test_submit_fetch_and_detect_over_quota(search_workspace, monkeypatch):
    plan = build_plan(search_workspace, layers=True, later=True)
    run = runs.find_run(search_workspace, wait_for_output(submit_plan(search_workspace, plan)))
    size = run.event.compute_size_bytes()
    detection.delete_event(run.event)

    job = submit_plan(search_workspace, plan)
    monkeypatch.setenv("FLOODCORE_QUOTA_GB", str(size / 2e9))  # as if the estimate had been too low
    assert job.finished.wait(JOB_TIMEOUT_S) and job.error.code == "over_quota"
    assert store.list_events(search_workspace) == {} and search_workspace.compute_used_bytes() < 2000


def test_cancel_stalled_download_frees_queue(search_workspace, server):
    plan = build_plan(search_workspace)
    server.intercept = lambda path, body: path.endswith(".tif") and "stall"
    stalled = submit_plan(search_workspace, plan)
    assert server.stalled.wait(JOB_TIMEOUT_S)
    worker = get_scheduler().workers[stalled.queue]
    server.reset()
    waiting = submit_plan(search_workspace, plan, "Next")
    assert get_scheduler().cancel(stalled) and wait_for_output(waiting) and not worker.is_alive
    assert [state.title for state in store.list_events(search_workspace).values()] == ["Next"]


def test_start_search_with_unresponsive_catalogue(search_workspace, server, pair):
    server.intercept = lambda path, body: "stall"
    search.start_search(search_workspace)
    stalled_job = search.query_passes(search_workspace)
    assert server.stalled.wait(JOB_TIMEOUT_S)
    search.start_search(search_workspace)  # a second click
    assert (
        create_run(search_workspace, pair)
        and search.query_passes(search_workspace) is stalled_job
        and stalled_job.state == "running"
    )
    search.select_day(search_workspace, "2021-12-16")
    assert stalled_job.state == "cancelled" and search.query_passes(search_workspace) is None
    server.reset()
    assert build_plan(search_workspace).scenes.after.key == "20211221T030000"


def test_start_search_bypasses_cache(search_workspace, server):
    build_plan(search_workspace)
    pages = server.page_count
    build_plan(search_workspace)
    assert server.page_count == 2 * pages


@pytest.mark.parametrize(
    ("day_text", "code"), [("2009-01-01", "day_out_of_range"), ("17/12/2021", "not_a_date"), ("", "not_a_date")]
)
def test_start_search_rejects_invalid_day(search_workspace, day_text, code):
    build_plan(search_workspace)
    search.select_day(search_workspace, day_text)
    with pytest.raises(floodcore.InputError) as error_info:
        search.start_search(search_workspace)
    assert error_info.value.code == code and search.query_passes(search_workspace) is None


def test_load_search_from_earlier_release(user_workspace):
    stored = {"bbox": [1.0, 2.0, 3.0, 4.0], "day": "2020-01-02", "catalog": "", "drawn": ["a"]}
    filesystem.write_json(user_workspace.root / "search.json", stored)
    assert search.load_search(user_workspace).title == "Flood of 2020-01-02 at 3.00, 1.00"
