"""Session state (workspace, active run, language), mirrored in the URL, and widget bindings to stored values."""

import json
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from floodcore.errors import FloodcoreError
from floodcore.messages import i18n
from floodcore.service.events.runs import list_all_runs
from floodcore.service.events.store import FloodEvent
from floodcore.service.jobs.worker import to_error_message
from floodcore.service.tasks import detection
from floodcore.service.workspace import Workspace, is_known_token, open_workspace
from floodcore.utils import hashing

PERSISTED_QUERY_PARAMETERS = ("run", "language")
MANUAL_TOPIC_PARAMETER = "topic"
COOKIE_NAME = "floodcore_workspace"
COOKIE_LIFETIME_S = 365 * 24 * 3600


def escape_markdown(text: object) -> str:
    """Escape `text` so that Markdown renders it literally. A word joiner prevents automatic links."""
    unlinked = re.sub(r"(?i)(www(?=\.)|:(?=//)|(?=@))", "\\1\u2060", " ".join(str(text).split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", unlinked)


def get_selected_language() -> str:
    """Return the language that the user selected, or else the browser's first language with a translation."""
    browser_languages = re.findall(r"(?:^|,)\s*([\w-]+)", st.context.headers.get("Accept-Language", ""))
    selected_language = st.session_state.get("language") or st.query_params.get("language", "")
    return i18n.negotiate_language([selected_language, *browser_languages])


def set_language(language_code: str) -> None:
    st.session_state["language"] = st.query_params["language"] = language_code


def use_page_locale() -> AbstractContextManager[None]:
    """Return a context manager for the page's locale. Callbacks and fragments bypass navigation.py, so need it."""
    return i18n.use_locale(get_selected_language() if st.session_state.get("is-translated") else i18n.ENGLISH)


def set_document_language() -> None:
    """Set the document's language and text direction, for screen readers and the style sheet."""
    st.html(
        f"""<script>
        document.documentElement.lang = {json.dumps(i18n.current_language.get())};
        document.documentElement.dataset.direction = {json.dumps(i18n.get_text_direction())};
        </script>""",
        unsafe_allow_javascript=True,
    )


@contextmanager
def display_errors() -> Iterator[None]:
    try:
        yield
    except (FloodcoreError, OSError) as error:
        st.error(escape_markdown(to_error_message(error).format_text("app")))


def queue_toast(text: str) -> None:
    """Queue a toast with `text` for the next rerun."""
    st.session_state.setdefault("queued-toasts", []).append(text)


def render_queued_toasts() -> None:
    for text in st.session_state.pop("queued-toasts", ()):
        st.toast(escape_markdown(text), duration="long")


def wrap_callback(action: Callable[..., object], *arguments: Any) -> Callable[[], None]:
    """Return a widget callback that calls `action` and shows errors as toasts; it runs outside `display_errors`."""

    def run_callback() -> None:
        with use_page_locale():
            try:
                action(*arguments)
            except (FloodcoreError, OSError) as error:
                queue_toast(to_error_message(error).format_text("app"))

    return run_callback


def bind_widget(name: str, value: Any, save: Callable[[Any], object], argument: str = "value") -> dict[str, Any]:
    """Return the keyword arguments of a widget that shows the stored `value` and calls `save` on a change.

    If the widget differs from `value`, as after a change in another tab, a new key replaces it. Setting it through the
    session state is unsafe: if that rerun is interrupted, the browser sends the widget's default as the user's input.
    """
    keys = st.session_state.setdefault("saved-keys", {})
    if name not in keys or st.session_state.get(keys[name]) != value:
        keys[name] = f"{name}-{secrets.token_hex(4)}"
    key = keys[name]

    def save_input() -> None:
        if keys[name] == key:  # a rerun that the browser requested earlier can still hold a replaced widget's value
            save(st.session_state[key])

    return {"key": key, argument: value, "on_change": wrap_callback(save_input)}


def bind_event_field(event: FloodEvent, name: str) -> dict[str, Any]:
    """Return `bind_widget` arguments for the field `name` of the state of `event`."""
    return bind_widget(
        f"{name}-{event.id}", getattr(event.state, name), lambda new_value: event.update_state(**{name: new_value})
    )


def bind_selectbox(name: str, labels: dict[str, str], value: str, save: Callable[[str], object]) -> dict[str, Any]:
    """Return `bind_widget` arguments for a select box. `labels` maps values to labels.

    The browser returns the label rather than the value, so the widget key depends on `labels`.
    """
    options = bind_widget(f"{name}-{hashing.compute_digest(labels)}", value, save, "index")
    return options | {"options": list(labels), "index": list(labels).index(value), "format_func": labels.__getitem__}


def get_workspace() -> Workspace:
    session_token = st.session_state.get("workspace")
    user_workspace = open_workspace(
        session_token, st.query_params.get("workspace"), st.context.cookies.get(COOKIE_NAME)
    )
    if user_workspace.token != session_token:
        st.session_state["workspace"] = user_workspace.token
        detection.clean_up_events(user_workspace)
    return user_workspace


def set_workspace_cookie() -> None:
    """Store the workspace token in a cookie for new tabs. A valid cookie is kept, even on another user's link."""
    token = get_workspace().token
    if token and not is_known_token(st.context.cookies.get(COOKIE_NAME)):
        cookie = f"{COOKIE_NAME}={token}; max-age={COOKIE_LIFETIME_S}; path=/; samesite=lax"
        st.html(f"<script>document.cookie = {json.dumps(cookie)}</script>", unsafe_allow_javascript=True)


def sync_query_parameters(is_new_page: bool) -> None:
    """Synchronise the URL and the session.

    The URL takes precedence only on a new page and after Back or Forward. Any other rerun may have been requested
    before the browser received the session's last change, and so have a stale URL.
    """
    context = get_script_run_ctx()
    is_navigation = is_new_page or bool(context and context.is_history_navigation)
    for name in PERSISTED_QUERY_PARAMETERS:
        url_value, session_value = st.query_params.get(name), st.session_state.get(name)
        st.session_state[name] = (url_value or session_value) if is_navigation else (session_value or url_value)
    if MANUAL_TOPIC_PARAMETER in st.query_params:  # Streamlit drops the URL's #section when it writes a parameter
        return
    for name, value in {
        "workspace": get_workspace().token,
        **{name: st.session_state[name] for name in PERSISTED_QUERY_PARAMETERS},
    }.items():
        if value and st.query_params.get(name) != value:
            st.query_params[name] = value


def get_active_run_id() -> str | None:
    return st.session_state.get("run")


def set_active_run(map_id: str | None) -> None:
    st.session_state["run"] = map_id
    if map_id:
        st.query_params["run"] = map_id
    else:
        st.query_params.pop("run", None)


def clear_deleted_run() -> None:
    """Clear the active run if it no longer exists, so that deleting it shows no "not found" error."""
    if not any(run.id == get_active_run_id() for run in list_all_runs(get_workspace())):
        set_active_run(None)
