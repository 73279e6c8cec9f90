"""The Lesson page: four steps on simulated scenes that teach what the paper's model and the default model do."""

from pathlib import Path

import streamlit as st

from floodcore.messages.i18n import tr
from floodcore.service.tasks import lesson
from pages.components import session, widgets
from pages.lesson_steps import backscatter, errors, model_inputs, state, tuning

STEPS = {
    1: (tr("Radar"), backscatter.render_backscatter_step),
    2: (tr("Models"), model_inputs.render_model_inputs_step),
    3: (tr("Errors"), errors.render_errors_step),
    4: (tr("Teach"), tuning.render_tuning_step),
}


def save_step(number: int) -> None:
    state.save_integers("step", [number])


st.html(Path(__file__).parent / "static" / "lesson.css")
step_number = next((number for number in state.load_integers("step") if number in STEPS), 1)
with st.container(horizontal_alignment="center"), st.container(key="lesson", width=1100, gap="xsmall"):
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(tr("Lesson"), anchor=False)
        widgets.render_language_selector()
        labels = {number: f"{number} {title}" for number, (title, _) in STEPS.items()}
        st.segmented_control(
            tr("Lesson"),
            labels,
            format_func=labels.__getitem__,
            required=True,
            label_visibility="collapsed",
            **session.bind_widget("lesson-step", step_number, save_step, "default"),
        )
    st.caption(tr("About fifteen minutes. Every scene here is simulated, so the truth is known."))
    with st.container(key=f"lesson-step-{step_number}"):
        STEPS[step_number][1]()
    if step_number + 1 in STEPS:
        # A key for each step, so that a double click advances once.
        st.button(
            tr("Next step"), f"lesson-next-{step_number}", type="primary", on_click=save_step, args=(step_number + 1,)
        )
    else:
        st.page_link("explore.py", label=tr("Now read a flood map"), icon=":material/map:")
    # The script runs again only when its text changes, which is with the step.
    st.html(
        f"<script data-step='{step_number}'>document.querySelector('[data-testid=stMain]').scrollTo(0, 0)</script>",
        unsafe_allow_javascript=True,
    )
if step_number == 1:
    lesson.query_valley_maps(session.get_workspace())  # so that the maps are ready for the next step
