"""Data tables whose headings, categories and numbers follow the page's language."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import shapely
import streamlit as st

from floodcore.messages import i18n
from floodcore.messages.i18n import tr
from floodcore.presentation import labels
from floodcore.presentation.labels import COLUMN_HEADINGS
from floodcore.rendering.features import compute_map_positions
from floodcore.service.events.runs import EventRun
from pages.components import session, web_map

TRANSLATED_COLUMNS = (
    "access",
    "depth",
    "ground",
    "land_cover",
    "map_state",
    "reason",
    "state",
    "status",
    "structure",
)  # never user text
COLUMN_TRANSLATORS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(TRANSLATED_COLUMNS, tr),
    "road_class": labels.translate_road_class,
    "type": labels.translate_facility_type,
}
INTEGER_COLUMNS = (
    "people",
    "possibly_flooded_people",
    "buildings",
    "facilities",
    "parameters",
    "size_kb",
    "pixels",
    "band",
)
MAX_MARKERS = 30
NO_ROW_INDEX = False  # a valid index to the server, which matches no row in the browser
Rows = Sequence[Mapping[str, Any]]
RowLocator = Callable[[int], tuple[Any, str]]  # maps a row index to its shape, in Leaflet coordinates, and its label


def _get_format_spec(key: str) -> str:
    """Return the format specification for the float column `key`."""
    return (
        ".2%"
        if key.endswith("share")
        else ".0f"
        if key in INTEGER_COLUMNS
        else ".4f"
        if key.endswith("itude")
        else ".2f"
    )


def render_table(rows: Rows, headings: Mapping[str, str] | None = None, **options: Any) -> Any:
    """Render `rows` without the columns that are empty in every row. `options` are passed to `st.dataframe`."""
    headings = COLUMN_HEADINGS | dict(headings or {})
    frame = pd.DataFrame(rows).dropna(axis="columns", how="all")
    for key in frame.columns.intersection(COLUMN_TRANSLATORS):
        frame[key] = frame[key].map(COLUMN_TRANSLATORS[key], "ignore")
    specs = {key: _get_format_spec(key) for key in frame.select_dtypes(float)}
    is_english = i18n.current_language.get() == i18n.ENGLISH

    def build_column_config(key: str) -> Any:
        heading = tr(headings.get(key) or (key.capitalize().replace("_", " ") if key.islower() else key))
        if key not in specs or not is_english:
            return st.column_config.Column(heading)
        return st.column_config.NumberColumn(heading, format="percent" if "%" in specs[key] else f"%{specs[key]}")

    # Streamlit's formats support only English and the browser's locale. A Styler supports any, but is much slower.
    formatters = {key: functools.partial(i18n.format_number, spec=spec) for key, spec in specs.items()}
    data = frame if is_english else frame.style.format(formatters, na_rep="")
    return st.dataframe(
        data, hide_index=True, column_config={key: build_column_config(key) for key in frame}, placeholder="", **options
    )


def _clear_selection(key: str, column: str) -> None:
    """Deselect the cell in `column` of the table `key`, because a click on a selected cell sends no event.

    Streamlit's table ignores a selection that equals the last one that it received, so two empty selections alternate.
    """
    is_odd_call = st.session_state[f"{key}-parity"] = not st.session_state.get(f"{key}-parity")
    st.session_state[key] = {"selection": {"cells": [] if is_odd_call else [(NO_ROW_INDEX, column)]}}


def render_map_linked_table(
    run: EventRun, key: str, rows: Rows, locate_row: RowLocator, headings: Mapping[str, str] | None = None
) -> None:
    key = f"table-{key}-{run.id}"

    def focus_selected_row() -> None:
        for row_index, column in st.session_state[key].selection.cells:
            if row_index is not NO_ROW_INDEX:
                web_map.focus_map_on_shape(run, *locate_row(row_index))
                _clear_selection(key, column)

    render_table(
        rows, headings, key=key, on_select=session.wrap_callback(focus_selected_row), selection_mode="single-cell"
    )


def to_multipoint(run: EventRun, rows: Rows) -> Any:
    """Return the longitudes and latitudes of `rows` as a MultiPoint in Leaflet coordinates."""
    return shapely.multipoints(compute_map_positions(rows, run.uncorrected_result.grid))


def render_point_table(run: EventRun, key: str, rows: Rows, label_column: str) -> None:
    def locate_row(index: int) -> tuple[Any, str]:
        return to_multipoint(run, [rows[index]]), str(rows[index][label_column] or index + 1)

    render_map_linked_table(run, key, rows, locate_row)
