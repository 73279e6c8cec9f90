"""Helpers that call the service layer as a page would."""

import shutil
import tempfile
import time

import shapely

import floodcore
from floodcore.service import workspace
from floodcore.service.events import runs
from floodcore.service.events.schema import Drawing
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.scheduler import Job
from floodcore.service.tasks import detection, queries
from floodcore.utils import filesystem
from tests.support.scenes import to_lonlat_geojson

JOB_TIMEOUT_S = 600  # only reached on failure, so it allows for a slow, loaded machine


def wait_until(condition):
    deadline = time.monotonic() + JOB_TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def wait_for_output(job):
    assert job.finished.wait(JOB_TIMEOUT_S) and job.state == "done", job.error
    return job.output


def upload_file(event, role, path, name=None):
    with workspace.create_work_directory() as work_directory:
        event.add_upload(role, name or path.name, shutil.copyfile(path, work_directory / "upload"))


def create_draft(user_workspace, pair):
    event = FloodEvent.from_workspace(user_workspace)
    for role, path in pair.items():
        upload_file(event, role, path)
    return event


def submit_draft(event, model="otsu", exact=False):
    return detection.submit_detection(event, detection.get_draft_scenes(event), floodcore.find_model(model), 1, exact)


def create_run(user_workspace, pair, model="otsu"):
    event = create_draft(user_workspace, pair)
    return runs.EventRun(event, wait_for_output(submit_draft(event, model)))


def create_sample_run(user_workspace):
    job_or_run = detection.submit_sample_detection(user_workspace, "simulated-river", floodcore.find_model("otsu"))
    return runs.find_run(user_workspace, wait_for_output(job_or_run)) if isinstance(job_or_run, Job) else job_or_run


def get_corrected_result(run):
    result_or_job = queries.query_corrected_result(run)
    if isinstance(result_or_job, Job):
        wait_for_output(result_or_job)
    return queries.query_corrected_result(run)


def make_drawing(name, label, *bounds):
    return Drawing(name, label, dict(to_lonlat_geojson(shapely.box(*bounds))))


def read_directory(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def hold_temporary_directories(output_path):
    """Create a work directory and a system temporary directory, list them in `output_path`, and block."""
    with workspace.create_work_directory() as work_directory, tempfile.TemporaryDirectory() as system_directory:
        filesystem.write_json(output_path, [str(work_directory), system_directory])
        time.sleep(JOB_TIMEOUT_S)
