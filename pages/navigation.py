"""The navigation bar, job banner and footer that surround every page."""

from pathlib import Path

import streamlit as st

from floodcore.messages.i18n import mark_translatable, tr, use_locale
from floodcore.service.settings import get_settings
from pages.components import jobs, session

STATIC_DIRECTORY = Path(__file__).parent / "static"
# Maps each section to its page scripts and their titles. The pages of the section "" are top-level entries.
MENU = {
    "": {"explore.py": mark_translatable("Flood map")},
    mark_translatable("Make a map"): {
        "find_scenes.py": mark_translatable("Find scenes"),
        "new_map.py": mark_translatable("New map"),
    },
    mark_translatable("Follow floods"): {
        "overview.py": mark_translatable("Overview"),
        "timeline.py": mark_translatable("Timeline"),
        "past_runs.py": mark_translatable("Past runs"),
    },
    mark_translatable("Check and improve"): {
        "compare.py": mark_translatable("Compare"),
        "fine_tune.py": mark_translatable("Fine-tune"),
        "models.py": mark_translatable("Models"),
    },
    mark_translatable("Learn"): {
        "lesson.py": mark_translatable("Lesson"),
        "experiment.py": mark_translatable("Experiment"),
        "help.py": mark_translatable("Help"),
    },
}
DEFAULT_PAGE_SCRIPT = "explore.py"
TRANSLATED_URL_PATHS = ("", "overview", "lesson")  # the default page has an empty URL path


def render_menu() -> st.Page:
    """Render `MENU` in the selected language, whatever the language of the page, and return the current page."""
    with use_locale(session.get_selected_language()):
        sections = {
            tr(section): [
                st.Page(script, title=tr(title), default=script == DEFAULT_PAGE_SCRIPT)
                for script, title in titles.items()
            ]
            for section, titles in MENU.items()
        }
    return st.navigation(sections, position="top", expanded=True)


st.set_page_config("floodcore", "🌊", "wide")
st.logo(str(STATIC_DIRECTORY / "logo.svg"), size="large")
st.html(STATIC_DIRECTORY / "style.css")
page = render_menu()
session.sync_query_parameters(is_new_page=page.url_path != st.session_state.get("page"))
st.session_state["is-translated"] = page.url_path in TRANSLATED_URL_PATHS
session.render_queued_toasts()
with session.use_page_locale():
    with st.container(key="jobs"), session.display_errors():  # always rendered, so the elements below keep their index
        jobs.render_job_banner(page.url_path)
    with st.container(key="unseen"):
        session.set_document_language()
        session.set_workspace_cookie()
    with session.display_errors():
        page.run()
    if get_settings().is_workshop:
        st.caption(
            tr(
                "This browser remembers your private workspace. The page's address opens it too, so do not share that."
                " It holds up to {quota_gb:g} GB, and is deleted after {hours:g} h unused.",
                quota_gb=get_settings().quota_gb,
                hours=get_settings().lifetime_hours,
            )
        )
