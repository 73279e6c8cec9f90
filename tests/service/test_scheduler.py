"""The job scheduler, with real worker processes."""

from pathlib import Path

import psutil

import floodcore
from floodcore.messages.catalog import Message
from floodcore.service import workspace
from floodcore.service.events import runs
from floodcore.service.jobs.scheduler import Job, JobQueue, JobScheduler, get_scheduler
from floodcore.service.jobs.task import FunctionTask
from floodcore.service.tasks import detection, queries
from floodcore.utils import filesystem
from tests.support.service import (
    JOB_TIMEOUT_S,
    create_draft,
    create_run,
    hold_temporary_directories,
    read_directory,
    submit_draft,
    wait_for_output,
    wait_until,
)


def test_scheduler_continues_fairly_after_worker_death(user_workspace, pair, home):
    other = workspace.open_workspace()
    otsu = floodcore.find_model("otsu")
    drafts = [create_draft(user_workspace, pair) for _ in range(4)]
    worker = psutil.Process(get_scheduler().get_worker(JobQueue.QUICK).process.pid)
    worker.suspend()
    killed, second, third, cancelled = map(submit_draft, drafts)
    assert submit_draft(drafts[1]) is second
    wait_until(lambda: killed.state == "running")
    other_user, current_user = (
        detection.submit_sample_detection(user, "simulated-river", otsu) for user in (other, user_workspace)
    )
    assert [get_scheduler().get_queue_position(job) for job in (other_user, second, third)] == [1, 2, 3]
    assert get_scheduler().cancel(cancelled) and detection.list_draft_events(user_workspace) == [drafts[3]]
    worker.kill()
    assert wait_for_output(current_user) == wait_for_output(other_user) and len(list(home.glob("samples/*"))) == 1
    assert [job.state for job in (killed, second, third, cancelled)] == ["failed", "done", "done", "cancelled"]
    assert [notice.message.code for notice in get_scheduler().list_failure_notices(user_workspace)] == ["worker_died"]

    assert set(detection.list_draft_events(user_workspace)) == {drafts[0], drafts[3]}  # their uploads are still drafts
    assert runs.EventRun(drafts[0], wait_for_output(submit_draft(drafts[0]))).uncorrected_result.metrics["iou"] > 0.8
    assert (
        detection.list_draft_events(user_workspace) == [drafts[3]]
        and get_scheduler().list_failure_notices(user_workspace) == []
    )


def test_list_failure_notices_after_restart(user_workspace, pair):
    worker = psutil.Process(get_scheduler().get_worker(JobQueue.QUICK).process.pid)
    worker.suspend()
    job = submit_draft(create_draft(user_workspace, pair))
    assert get_scheduler().list_failure_notices(user_workspace) == []
    (notice,) = JobScheduler().list_failure_notices(user_workspace)  # the scheduler after a restart
    worker.resume()
    assert notice.message.code == "interrupted" and notice.title == job.title
    wait_for_output(job)
    assert JobScheduler().list_failure_notices(user_workspace) == []


def test_cancel_leaves_workspace_unchanged(user_workspace, pair, home):
    run = create_run(user_workspace, pair)
    event = create_draft(user_workspace, pair)
    before = read_directory(user_workspace.root)
    slow = submit_draft(event, "vit", exact=True)
    wait_until(lambda: any(home.glob("scratch/*/.building*")))
    export = queries.submit_export(run, run.uncorrected_result, "briefing.pdf")
    wait_until(lambda: export.state != "waiting")
    assert get_scheduler().cancel(slow) and get_scheduler().cancel(export)
    assert slow.finished.wait(JOB_TIMEOUT_S) and export.finished.wait(60)
    assert read_directory(user_workspace.root) == before and not any(home.glob("scratch/*"))


def test_cancel_removes_temporary_files_of_worker(user_workspace, tmp_path):
    task = FunctionTask(Message("starting"), hold_temporary_directories, (tmp_path / "paths.json",))
    job = get_scheduler().submit(Job(task, user_workspace, None, JobQueue.TUNING, "Blocked"))
    wait_until(lambda: (tmp_path / "paths.json").exists() or job.finished.is_set())
    directories = [Path(path) for path in filesystem.read_json(tmp_path / "paths.json")]
    assert [directory.exists() for directory in directories] == [True, True]
    assert get_scheduler().cancel(job) and job.finished.wait(JOB_TIMEOUT_S)
    assert [directory.exists() for directory in directories] == [False, False]
