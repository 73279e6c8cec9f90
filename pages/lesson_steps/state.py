"""The visitor's progress. The URL keeps it over a reload, and the session over a visit to another page."""

import re
from collections.abc import Iterable

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx


def save_integers(name: str, values: Iterable[int]) -> None:
    st.session_state[f"lesson-{name}"] = st.query_params[name] = "-".join(map(str, values))


def load_integers(name: str) -> list[int]:
    """Return the saved values of `name`. The URL can be edited, so the caller must check their range.

    As in `session.sync_query_parameters`, a rerun can have a stale URL, so the session normally takes precedence.
    """
    key, url_text, context = f"lesson-{name}", st.query_params.get(name, ""), get_script_run_ctx()
    if key not in st.session_state or context and context.is_history_navigation:
        st.session_state[key] = url_text
    if (text := st.session_state[key]) != url_text:
        st.query_params[name] = text
    return [int(digits) for digits in re.findall(r"[0-9]{1,6}", text)]
