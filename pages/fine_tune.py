"""The Fine-tune page: tune a model on a region's labels, and show whether it improved."""

import streamlit as st

from floodcore.models.registry import FloodModel
from floodcore.service.events.runs import EventRun, find_run, list_all_runs
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.settings import get_settings
from floodcore.service.tasks import detection
from floodcore.service.tasks.training import FinetuneTask, TuningOptions, is_tuned_for_run, submit_finetune
from pages.components import jobs, label_form, model_card, session, widgets
from pages.components.session import escape_markdown


def render_options_form(parent: FloodModel) -> TuningOptions:
    name = st.text_input("Name of the new model", "my-region", max_chars=60, key="tuned-name", persist_state="session")
    name = name.strip()
    budget_help = "It counts from the first step. Reading the labels and judging the model take a little more."
    seconds = st.number_input(
        "Time budget (seconds)", 5, get_settings().max_tuning_duration_s, 60, 15, help=budget_help
    )
    existing_model = session.get_workspace().load_models().get(name)
    overwrite = bool(existing_model and not existing_model.is_bundled and st.checkbox("Replace my model of this name"))
    with st.expander("Expert settings"):
        placeholder = "Chosen for the model"
        learning_rate = st.number_input("Learning rate", 1e-6, 10.0, None, format="%.5f", placeholder=placeholder)
        max_batch_size = 64 if parent.architecture.family == "tile" else 2048
        batch = st.number_input("Batch size", 2, max_batch_size, None, placeholder=placeholder)
        seed = st.number_input("Seed", 0, 10**6, 0)
    return TuningOptions(name, seconds, overwrite, learning_rate, batch, seed)


def render_last_tuned_model(run: EventRun) -> None:
    """Render the outcome of the event's last fine-tuning, whose model and scenes are stored in the event."""
    tuned = run.event.state.tuned
    if not (tuned and (model := run.workspace.load_models().get(tuned.model))):
        return
    with st.container(border=True):
        model_card.render_tuning_outcome(model)
        if tuned.map_id not in run.event.state.maps:
            return
        tuning_run = find_run(run.workspace, tuned.map_id)
        scenes_label = f"{tuning_run.event.title} · {widgets.format_run_label(tuning_run)}"
        if not is_tuned_for_run(model, tuning_run):
            st.info(
                escape_markdown(
                    f"The scenes of {scenes_label} are another kind of input, so tuning changes nothing in their map."
                )
            )
            return
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Map these scenes with it", type="primary"):
                jobs.open_flood_map_page(detection.resubmit_detection(tuning_run, model))
            st.caption(escape_markdown(f"The scenes of {scenes_label}"))


active_run = jobs.require_active_run()
st.title("Fine-tune", anchor=False)
is_busy = any(
    isinstance(job.task, FinetuneTask) and job.is_active for job in get_scheduler().list_jobs(active_run.workspace)
)
with st.container():
    if not is_busy:
        render_last_tuned_model(active_run)

labels_column, form_column = st.columns([2.6, 1])
label_source = None
with labels_column, session.display_errors():
    label_source = label_form.SOURCE_RENDERERS[
        label_form.render_source_selector(active_run, label_form.DRAWN_SOURCE, "labels-from")
    ](active_run)
with form_column, session.display_errors():
    widgets.render_active_run_selector("Scenes", active_run, list_all_runs(active_run.workspace))
    parent_model = widgets.render_model_selector("tune-model", "Model to start from", networks_only=True)
    requested_options = render_options_form(parent_model)
    if st.button("Tune", type="primary", width="stretch", disabled=is_busy or not label_source) and label_source:
        jobs.assign_jobs_to_page(submit_finetune(active_run, parent_model, label_source, requested_options))
        st.rerun()
