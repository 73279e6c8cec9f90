"""Progress bars, Cancel buttons and outcomes of jobs."""

import html
import json
import time
from collections.abc import Sequence
from typing import Any, NoReturn

import streamlit as st

from floodcore.datasets.samples import SIMULATED
from floodcore.messages.i18n import tr
from floodcore.models import DEFAULT_MODEL
from floodcore.models.registry import find_model
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun, find_run
from floodcore.service.jobs import notifications
from floodcore.service.jobs.scheduler import Job, get_scheduler
from floodcore.service.tasks import detection, queries
from floodcore.service.tasks.exports import DownloadTask
from floodcore.service.tasks.training import TrainingTask
from floodcore.service.workspace import get_downloads_directory
from pages.components import session, widgets
from pages.components.session import escape_markdown
from pages.server import routes

DEFAULT_TIMEOUT_S = 0.4  # how long a page waits for a job before it renders a progress bar instead
TRAINING_PAGES = ("fine_tune", "experiment")  # the URL paths of the pages that show a loss curve
BUSY_JOB_COUNT = 4  # from this many active jobs, pages poll less often


def _cancel_job(job: Job[Any]) -> None:
    if get_scheduler().cancel(job):
        session.queue_toast(tr("{job}: cancelled. Nothing was changed.", job=job.title))
    else:
        session.queue_toast(tr("{job}: it had already ended.", job=job.title))


def _render_job_row(job: Job[Any], widget_key: str) -> None:
    row = st.container(horizontal=True, vertical_alignment="bottom")
    queue_position = get_scheduler().get_queue_position(job)
    status_parts = [
        job.title,
        tr("Waiting: {count} ahead of you", count=queue_position) if queue_position else job.stage.format_text("app"),
    ]
    if job.notice and job.notice != job.stage:
        status_parts.append(job.notice.format_text("app"))
    if job.state == "running" and not job.progress:  # some tasks report no progress fraction
        status_parts.append(tr("{seconds:.0f} s so far", seconds=time.monotonic() - job.start_time))
    row.progress(min(job.progress, 1.0), escape_markdown(". ".join(status_parts)))
    row.button(tr("Cancel"), key=f"cancel-{widget_key}-{job.id}", on_click=session.wrap_callback(_cancel_job, job))
    if job.training_metrics and st.session_state["page"] in TRAINING_PAGES:
        with st.container(width=700):
            widgets.render_loss_curve(job.training_metrics)


def render_job_progress(pending_jobs: Sequence[Job[Any]], widget_key: str) -> None:
    """Poll and render the progress of `pending_jobs`, and rerun the page when one finishes."""

    @st.fragment(run_every=0.25 if sum(job.is_active for job in get_scheduler().jobs) < BUSY_JOB_COUNT else 1)
    def render_rows() -> None:
        if any(job.finished.is_set() for job in pending_jobs):
            st.rerun()
        with session.use_page_locale():
            for job in pending_jobs:
                _render_job_row(job, widget_key)

    with st.container():
        render_rows()


def wait_for_result[Output](
    job: Job[Output], widget_key: str = "", timeout_s: float = DEFAULT_TIMEOUT_S
) -> Output | None:
    """Return the output of `job`. If there is none within `timeout_s`, render its progress or error instead."""
    if not job.finished.wait(0 if get_scheduler().get_queue_position(job) else timeout_s):
        render_job_progress([job], widget_key)
        return None
    if job.state != "done":
        if job.error:
            st.error(escape_markdown(job.error.format_text("app")))
        else:
            st.info(escape_markdown(tr("{job}: cancelled.", job=job.title)))
        st.button(
            tr("Try again"), key=f"again-{widget_key}-{job.id}", on_click=get_scheduler().invalidate_job, args=(job,)
        )
    return job.output


def wait_for_corrected_result(run: EventRun) -> Result | None:
    """Return the corrected result of `run`, or render the correction job and return None."""
    result_or_job = queries.query_corrected_result(run)
    if isinstance(result_or_job, Job):
        wait_for_result(result_or_job, run.id)
        result_or_job = queries.query_corrected_result(run) if result_or_job.state == "done" else result_or_job
    return result_or_job if isinstance(result_or_job, Result) else None


def render_download_link(job: Job[str]) -> None:
    """Start the download of the output of `job` once, and render a link for browsers that block that."""
    if not (get_downloads_directory() / str(job.output)).exists():
        st.caption(escape_markdown(tr("{job}: the link has expired. Ask for the file again.", job=job.title)))
        return
    url = routes.build_route_url(f"download/{job.output}")
    link = f'<a href="{url}" download>{html.escape(tr("Save {file}", file=url.rpartition("/")[2]))}</a>'
    started_job_ids = st.session_state.setdefault("downloads-started", set())
    if job.id not in started_job_ids:
        started_job_ids.add(job.id)
        anchor = json.dumps({"href": url, "download": ""})
        link += f'<script>Object.assign(document.createElement("a"), {anchor}).click()</script>'
    st.html(f"<span>{link}</span>", unsafe_allow_javascript=True, width="content")


def render_download_job(job: Job[str], widget_key: str) -> None:
    """Render the progress, the error or the download link of `job`."""
    assign_jobs_to_page(job)
    with st.container():
        if not job.finished.wait(DEFAULT_TIMEOUT_S):
            render_job_progress([job], widget_key)
        elif job.error:
            st.error(escape_markdown(job.error.format_text("app")))
        elif job.output:
            render_download_link(job)


def open_flood_map_page(job_or_run: Job[str] | EventRun) -> NoReturn:
    """Switch to the Flood map page. The URL names the job, so a reload or a second tab follows it too."""
    if isinstance(job_or_run, EventRun):
        session.set_active_run(job_or_run.id)
        st.switch_page("explore.py", query_params={"run": job_or_run.id})
    st.switch_page("explore.py", query_params={"job": job_or_run.id})


def _render_finished_job(job: Job[Any], watched_job_ids: set[str]) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(escape_markdown(tr("{job}: ready.", job=job.title)), width="stretch")
        if isinstance(job.task, DownloadTask):
            render_download_link(job)
        elif st.button(tr("Show it"), key=f"show-{job.id}", type="primary"):
            watched_job_ids.discard(job.id)
            if isinstance(job.task, TrainingTask):
                session.set_active_run(job.task.map_id)
                st.switch_page(job.task.page, query_params={"run": job.task.map_id})
            open_flood_map_page(find_run(job.workspace, str(job.output)))
        st.button(tr("Dismiss"), key=f"dismiss-{job.id}", on_click=watched_job_ids.discard, args=(job.id,))


def assign_jobs_to_page(*jobs_or_runs: Job[Any] | EventRun) -> None:
    """Mark the jobs as displayed by the current page, which suppresses their "ready" banner on it."""
    for job in jobs_or_runs:
        if isinstance(job, Job):
            st.session_state.setdefault("shown-by", {})[job.id] = st.session_state["page"]


def _select_announced_jobs(done_jobs: list[Job[Any]], page: str) -> list[Job[Any]]:
    """Return the `done_jobs` to announce on `page`: the exports that this tab requested, and the last other job."""
    pages_by_job_id = st.session_state.get("shown-by", {})
    undisplayed_jobs = [
        job for job in done_jobs if job.id != st.query_params.get("job") and pages_by_job_id.get(job.id) != page
    ]
    export_jobs = [job for job in undisplayed_jobs if isinstance(job.task, DownloadTask)]
    other_jobs = [job for job in undisplayed_jobs if job not in export_jobs]
    return [job for job in export_jobs if job.id in pages_by_job_id] + other_jobs[-1:]


def render_job_banner(page: str) -> None:
    """Render the user's pending, finished and failed jobs above `page`, without changing the active run."""
    st.session_state["page"] = page
    user_workspace = session.get_workspace()
    watched_job_ids = st.session_state.setdefault("watched", set())
    user_jobs = [job for job in get_scheduler().list_jobs(user_workspace) if not job.query_key]
    pending_jobs = [job for job in user_jobs if not job.finished.is_set()]
    watched_job_ids |= {job.id for job in pending_jobs}
    done_jobs = [
        job for job in user_jobs if job.state == "done" and job.id in watched_job_ids and job not in pending_jobs
    ]
    announced_jobs = _select_announced_jobs(done_jobs, page)
    watched_job_ids -= {job.id for job in done_jobs if job not in announced_jobs}
    for job in announced_jobs:
        _render_finished_job(job, watched_job_ids)
    for notice in get_scheduler().list_failure_notices(user_workspace):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.error(
                escape_markdown(
                    tr("{job} was not finished. {reason}", job=notice.title, reason=notice.message.format_text("app"))
                )
            )
            st.button(
                tr("Dismiss"),
                key=f"dismiss-{notice.job_id}",
                on_click=notifications.dismiss_notice,
                args=(user_workspace, notice.job_id),
            )
    if pending_jobs:
        render_job_progress(pending_jobs, "top")


def require_active_run() -> EventRun:
    """Return the active run, or else the simulated sample's. Stops the script while that is being mapped."""
    user_workspace = session.get_workspace()
    if map_id := session.get_active_run_id():
        return find_run(user_workspace, map_id)
    opening_job = get_scheduler().find_job(user_workspace, st.session_state.get("opening"))
    if opening_job and opening_job.state != "done":
        st.title(tr("Preparing the simulated sample"), anchor=False)
        if opening_job.finished.is_set():
            st.button(tr("Try again"), on_click=st.session_state.pop, args=("opening",))
        else:
            st.caption(tr("This happens once, and takes a few seconds."))
        st.stop()
    job_or_run = detection.submit_sample_detection(user_workspace, SIMULATED, find_model(DEFAULT_MODEL))
    if isinstance(job_or_run, Job):
        st.session_state["opening"] = job_or_run.id
        assign_jobs_to_page(job_or_run)
        st.rerun()
    return job_or_run
