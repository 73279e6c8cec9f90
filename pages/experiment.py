"""Repeat the paper's experiment on the user's own labels."""

import streamlit as st

from floodcore.experiments import results, runner
from floodcore.experiments.results import Experiment
from floodcore.models.architectures import PAPER_MODELS
from floodcore.service.events.runs import EventRun, list_all_runs
from floodcore.service.events.schema import ExperimentOptions
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.tasks import experiments
from floodcore.service.tasks.experiments import ExperimentTask
from floodcore.utils.progress import describe_duration
from pages.components import jobs, label_form, model_card, session, tables, widgets
from pages.components.session import escape_markdown


def render_options_form(run: EventRun) -> ExperimentOptions:
    """Render the experiment options, initialised from the event's last ones so that a reload can resume it."""
    key = run.event.id
    initial_options = st.session_state.setdefault(
        f"experiment-{key}", run.event.state.experiment or experiments.get_default_options()
    )
    models = st.multiselect(
        "Models", PAPER_MODELS, initial_options.models, key=f"models-{key}", wrap=True, persist_state="session"
    )
    with st.container(horizontal=True):
        samples, epochs, seed = (
            st.number_input(
                label, minimum, maximum, value, step, help=hint, key=f"{label}-{key}", persist_state="session"
            )
            for label, minimum, maximum, value, step, hint in (
                (
                    "Pixels",
                    runner.MIN_SAMPLES,
                    runner.MAX_SAMPLES,
                    initial_options.samples,
                    1000,
                    "Half are flooded.",
                ),
                (
                    "Epochs",
                    1,
                    runner.MAX_EPOCHS,
                    initial_options.epochs,
                    1,
                    "Passes over the pixels. The paper made 100.",
                ),
                (
                    "Seed",
                    0,
                    10**6,
                    initial_options.seed,
                    1,
                    "Decides the held-out ground, the pixels and the first weights.",
                ),
            )
        )
    return ExperimentOptions(tuple(models), samples, epochs, seed)


def render_model_import_form(run: EventRun, experiment_result: Experiment) -> None:
    with st.expander("Keep one of these models"), session.display_errors():
        model = st.selectbox("Trained model", [trial.model for trial in experiment_result.trials])
        name = st.text_input("Name to keep it under", f"my-{model}", max_chars=60).strip()
        if st.button("Add to my models"):
            experiments.import_trained_model(run.workspace, experiment_result, model, name)
            st.success(escape_markdown(f"Added {name}. Its card is on the Models page."))


def render_experiment_results(run: EventRun, experiment_result: Experiment) -> None:
    st.header("Results", anchor=False)
    st.write(f"**{escape_markdown(experiment_result.title)}**")
    widgets.render_warnings(experiment_result.warnings)
    st.caption(escape_markdown(experiment_result.method_description))
    # Not a callable: Streamlit deletes its output after two reruns, and a progress bar reruns four times a second.
    st.download_button(
        "Download the tables and figures",
        experiments.zip_experiment_files(experiment_result),
        "experiment.zip",
        on_click="ignore",
    )
    *score_tables, cost_table = experiment_result.build_tables().items()
    for column, (heading, table) in zip(st.columns(len(score_tables)), score_tables, strict=True):
        with column:
            st.subheader(escape_markdown(heading), anchor=False)
            tables.render_table(table, height="content")
    st.subheader(cost_table[0], anchor=False)
    tables.render_table(cost_table[1], height="content")
    for path in experiment_result.figures:
        st.image(path.read_bytes(), results.FIGURE_TITLES[path.name], width=1200, output_format="PNG")
    render_model_import_form(run, experiment_result)


active_run = jobs.require_active_run()
st.title("Experiment", anchor=False)
st.write(
    f"Train the nine networks of {model_card.PAPER_LINK} on your own labels, by its recipe. Each is scored on a random"
    " split of pixels, as in the paper, and on ground that was held out, because neighbouring pixels flatter a model."
)
is_busy = any(
    isinstance(job.task, ExperimentTask) and job.is_active
    for job in get_scheduler().list_pending_jobs(active_run.event)
)
labels_column, form_column = st.columns([1.4, 1])
label_source = None
with labels_column, session.display_errors():
    widgets.render_active_run_selector("Scenes", active_run, list_all_runs(active_run.workspace))
    label_source = label_form.SOURCE_RENDERERS[
        label_form.render_source_selector(active_run, label_form.REFERENCE_SOURCE, "experiment-labels")
    ](active_run)
with form_column, session.display_errors():
    requested_options = render_options_form(active_run)
    if requested_options.models:
        estimated_seconds = runner.estimate_seconds(
            requested_options.models, requested_options.samples, requested_options.epochs
        )
        st.caption(f"This takes {describe_duration(estimated_seconds)} on a CPU. You may leave the page meanwhile.")
    if not is_busy and experiments.is_unfinished(active_run.event):
        st.info("An experiment was stopped here. Run it with the same labels and settings, and it goes on from there.")
    is_ready = label_source and requested_options.models and not is_busy
    if st.button("Run the experiment", type="primary", width="stretch", disabled=not is_ready) and label_source:
        jobs.assign_jobs_to_page(experiments.submit_experiment(active_run, label_source, requested_options))
        st.rerun()
if not is_busy and (last_experiment := experiments.read_last_experiment(active_run.event)):
    render_experiment_results(active_run, last_experiment)
