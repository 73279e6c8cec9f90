"""The Downloads tab, and the button that makes the briefing."""

from collections.abc import Iterable
from typing import NamedTuple

import streamlit as st

from floodcore.analysis.layer_warnings import collect_layer_warnings
from floodcore.exports.formats import DOWNLOAD_GROUPS
from floodcore.messages.i18n import current_language, tr
from floodcore.presentation import summary
from floodcore.presentation.key_messages import ChangeSummary
from floodcore.reports import options
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import LOGO_ROLE
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.tasks import queries
from floodcore.service.tasks.analysis import ImpactTaskOutput
from floodcore.service.tasks.archive import EVENT_FILENAME
from floodcore.service.tasks.exports import BRIEFING_FILENAME
from floodcore.utils import hashing
from pages.components import event_file, jobs, session, uploads, widgets
from pages.components.session import escape_markdown


class ChangeStatus(NamedTuple):
    """The change since the previous pass. `change` is None for a first pass, or if the two are not comparable."""

    change: ChangeSummary | None = None
    is_pending: bool = False


def _list_available_downloads(run: EventRun, result: Result) -> dict[str, dict[str, str]]:
    """Return the labels of the available downloads, by group and file name."""
    provided_layers = run.get_layers().get_provided_paths()
    is_georeferenced = bool(result.grid.crs)
    available = {
        tr(group): {
            download.filename: tr(download.label)
            for download in downloads
            if download.is_available(provided_layers, result.has_reference, is_georeferenced)
        }
        for group, downloads in DOWNLOAD_GROUPS.items()
    }
    return {group: files for group, files in available.items() if files}


def _get_export_job_ids(run: EventRun, widget_key: str) -> dict[str, str]:
    """Return the export job ids by file name. Any change to the event resets them, since the files are then stale."""
    state_digest = hashing.compute_digest(run.id, run.event.state, run.unverified_result.record, current_language.get())
    return st.session_state.setdefault(f"exports-{widget_key}-{state_digest}", {})


def render_export_jobs(run: EventRun, job_ids: Iterable[str], widget_key: str = "downloads") -> None:
    for job_id in job_ids:
        if job := get_scheduler().find_job(run.workspace, job_id):
            jobs.render_download_job(job, widget_key)


def render_briefing_button(run: EventRun, result: Result, change_status: ChangeStatus, widget_key: str) -> None:
    job_ids_by_file = _get_export_job_ids(run, widget_key)
    if st.button(
        tr("Briefing (PDF)"),
        f"briefing-{widget_key}",
        type="primary",
        width="stretch",
        disabled=change_status.is_pending,
    ):
        job = queries.submit_briefing(
            run, result, change_status.change.earlier_result if change_status.change else None
        )
        job_ids_by_file[BRIEFING_FILENAME] = job.id
    render_export_jobs(run, job_ids_by_file.values(), widget_key)


def _render_report_options(run: EventRun) -> None:
    event = run.event

    st.markdown(f"**{tr('For the briefing (optional)')}**")
    text_column, logo_column = st.columns(2)
    text_column.text_input(
        tr("Your agency"), max_chars=options.MAX_AGENCY_CHARACTERS, **session.bind_event_field(event, "agency")
    )
    text_column.text_area(
        tr("A note for the first page"),
        max_chars=options.MAX_NOTE_CHARACTERS,
        **session.bind_event_field(event, "note"),
    )
    with logo_column:
        st.caption(tr("Your logo, as PNG or JPEG. The last one that you add is used."))
        uploads.render_uploader(event, LOGO_ROLE, tr("Logo"), LOGO_ROLE)
        uploads.render_file_list(event, {LOGO_ROLE: ""})


def render_downloads_tab(
    run: EventRun, result: Result, change_status: ChangeStatus, impact_output: ImpactTaskOutput | None
) -> None:
    st.caption(escape_markdown(f"{tr('Every file follows the map as it is now.')} {summary.describe_method(result)}"))
    job_ids_by_file = _get_export_job_ids(run, "downloads")
    for column, (heading, files) in zip(st.columns(4), _list_available_downloads(run, result).items(), strict=False):
        column.markdown(f"**{heading}**")
        for name, label in files.items():
            if column.button(label, width="stretch"):
                job_ids_by_file[name] = queries.submit_export(run, result, name).id
    if job := event_file.render_export_form(run.event):
        job_ids_by_file[EVENT_FILENAME] = job.id
    with st.container():
        render_export_jobs(run, job_ids_by_file.values())
        widgets.render_warnings(collect_layer_warnings(impact_output.impact if impact_output else None))
    _render_report_options(run)
    with st.container(width=260):
        render_briefing_button(run, result, change_status, "tab")
