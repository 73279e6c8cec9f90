"""The file uploader and the file list of an event."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from floodcore.messages.catalog import Message
from floodcore.messages.i18n import current_language, tr
from floodcore.service import server_files, tiles
from floodcore.service.events.store import FloodEvent
from floodcore.service.settings import get_settings
from floodcore.service.tasks import detection
from floodcore.utils import hashing
from pages.components import session
from pages.components.session import escape_markdown
from pages.server import routes

UPLOADER_HTML = """
<div class="drop-zone"><input type="file" multiple><span></span><small></small><button hidden></button></div>
<p role="status"></p>
"""
UPLOADER_SCRIPT = (routes.STATIC_DIRECTORY / "upload.js").read_text("utf-8")
UPLOADER_CSS = (routes.STATIC_DIRECTORY / "upload.css").read_text("utf-8")


def render_drop_zone(target: tiles.UploadTarget | tiles.EventImportTarget, label: str, key: str) -> None:
    max_upload_mb = routes.get_max_upload_mb()
    upload_token = tiles.upload_tokens.issue_token(target)
    data = {
        "label": label,
        "url": routes.build_route_url(f"upload/{upload_token}?language={current_language.get()}"),
        "add": tr("Add files"),
        "cancel": tr("Cancel"),
        "hint": tr("or drop them here. Up to {most_mb:,} MB each.", most_mb=max_upload_mb),
        "transferFailed": tr("it did not arrive. Check the connection and your free space, and add it again."),
        "maxBytes": max_upload_mb * 2**20,
        "tooLarge": Message("upload_too_large", most_mb=max_upload_mb).format_text("app"),
    }
    uploader = st.components.v2.component("upload", html=UPLOADER_HTML, css=UPLOADER_CSS, js=UPLOADER_SCRIPT)
    uploader(key=f"upload-{key}", data=data, on_sent_change=lambda: None)


def render_uploader(
    event: FloodEvent,
    role: str,
    label: str,
    key: str,
    list_paths: Callable[[], list[str]] = server_files.list_server_paths,
) -> None:
    """Render inputs that add files to `role` of `event`, by upload or from the operator's scene directory."""
    render_drop_zone(tiles.UploadTarget(event, role), label, key)
    if not get_settings().scene_directory:
        return

    def add_server_file() -> None:
        name = st.session_state[f"offered-{key}"]
        st.session_state[f"offered-{key}"] = None
        if name:
            event.add_files(role, server_files.resolve_server_paths([name]))

    st.selectbox(
        tr("{files}, from the server's folder", files=label),
        list_paths(),
        None,
        key=f"offered-{key}",
        on_change=session.wrap_callback(add_server_file),
        placeholder=tr("Or choose from the server's folder"),
        accept_new_options=True,
        label_visibility="collapsed",
    )


def _render_file_row(event: FloodEvent, role: str, path: Path, heading: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(escape_markdown(f"{heading}: {path.name}" if heading else path.name), width="stretch")
        st.button(
            tr("Remove"),
            key=f"remove-{role}-{hashing.compute_digest(path)}",  # so a double click cannot remove the next file
            on_click=session.wrap_callback(detection.remove_file, event, role, path),
            type="tertiary",
            icon=":material/close:",
        )


def render_file_list(event: FloodEvent, headings: dict[str, str]) -> None:
    """Render the files of `event` for each role in `headings`, prefixed by the role's heading unless it is empty."""
    with st.container(gap=None):
        for role, heading in headings.items():
            for path in event.get_files(role):
                _render_file_row(event, role, path, heading)
