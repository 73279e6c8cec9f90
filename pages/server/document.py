"""Serves Streamlit's index.html with a script that must run before Streamlit's code loads.

Streamlit draws a slider's track left to right, but React Aria positions the handle in the direction of the browser's
locale, so the two disagree in Arabic. A slider that is mounting misses a later locale change, so a script inside the
app would usually run too late.
"""

from importlib.resources import files

import streamlit as st
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

LEFT_TO_RIGHT_SCRIPT = '<script>window[Symbol.for("react-aria.i18n.locale")] = "en"</script>'


class PageNameConvertor(StringConvertor):
    """Matches page names only, so that Streamlit still serves its other paths, such as `favicon.png`."""

    regex = "[A-Za-z_-]*"


def serve_index_html(request: Request) -> HTMLResponse:
    html = files("streamlit").joinpath("static", "index.html").read_text("utf-8")
    return HTMLResponse(
        html.replace("</head>", f"{LEFT_TO_RIGHT_SCRIPT}</head>"), headers={"Cache-Control": "no-cache"}
    )


def get_base_path() -> str:
    """Return server.baseUrlPath, which Streamlit prefixes to its own routes but not to custom ones."""
    return f"/{st.get_option('server.baseUrlPath').strip('/')}".rstrip("/")


def build_index_route() -> Route:
    register_url_convertor("page_name", PageNameConvertor())
    return Route(f"{get_base_path()}/{{name:page_name}}", serve_index_html)
