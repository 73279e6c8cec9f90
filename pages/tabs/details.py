"""The Details tab: relabelling, rerunning, and the metadata of a map's inputs."""

import streamlit as st

from floodcore.messages.i18n import current_language, tr
from floodcore.presentation import summary
from floodcore.results.result import Result
from floodcore.service.events.runs import EventRun, list_event_runs
from floodcore.service.tasks import detection
from pages.components import jobs, session, tables, widgets
from pages.components.session import escape_markdown


def _render_relabel_form(run: EventRun) -> None:
    metadata = run.unverified_result.record
    with st.form(f"relabel-{run.id}", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        title = st.text_input(tr("Name of the event"), metadata.title, max_chars=120)
        pre_date = st.text_input(tr("Before: date"), metadata.inputs.pre.date or "", help=tr(widgets.DATE_HELP))
        post_date = st.text_input(tr("After: date"), metadata.inputs.post.date or "", help=tr(widgets.DATE_HELP))
        if st.form_submit_button(tr("Save")):
            session.set_active_run(run.relabel(title.strip(), pre_date.strip() or None, post_date.strip() or None).id)
            st.rerun()


def render_next_pass_button(run: EventRun, label: str) -> None:
    if st.button(label, help=tr("A later after scene, against the same before scenes.")):
        detection.begin_next_pass(run)
        st.session_state["draft"] = run.event
        st.switch_page("new_map.py")


def _render_rerun_controls(run: EventRun) -> None:
    if len(event_runs := list_event_runs(run.event)) > 1:
        widgets.render_active_run_selector(tr("Map of this event"), run, event_runs, False)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = widgets.render_model_selector(
            f"again-{current_language.get()}", tr("Map these scenes with another model")
        )
        if st.button(tr("Map again")):
            jobs.open_flood_map_page(detection.resubmit_detection(run, model))
        render_next_pass_button(run, tr("Map the next pass"))
    st.caption(tr("Either way the new map joins this event, with its layers, drawings and settings."))


def render_details_tab(run: EventRun, result: Result) -> None:
    for render_section in (_render_relabel_form, _render_rerun_controls):
        with st.container(), session.display_errors():
            render_section(run)
    metadata = result.record
    timing_text = tr("Mapped on {device} in {seconds:.1f} s.", device=metadata.device, seconds=metadata.seconds)
    st.write(escape_markdown(f"{summary.describe_method(result)} {timing_text}"))
    if cascade := metadata.screen:
        text = tr(
            "A quick screen answered where it was sure. The model itself answered {share:.1%} of the pixels.",
            share=cascade.share_to_model,
        )
        if cascade.checked_pixels:
            audit_values = {"share": cascade.agreement, "count": cascade.checked_pixels}
            text += " " + tr("It agreed with the screen on {share:.2%} of {count:,} random others.", **audit_values)
        st.write(text)
    for heading, scene in ((tr("Before"), metadata.inputs.pre), (tr("After"), metadata.inputs.post)):
        st.write(f"**{heading}:** {escape_markdown(summary.describe_scene(scene))}")
        tables.render_table(summary.build_band_rows(scene))
    if reference := metadata.inputs.reference:
        st.write(escape_markdown(tr("Reference: {name}, read as {kind}.", name=reference.name, kind=reference.read_as)))
