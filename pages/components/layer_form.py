"""The form for an event's layers: uploader, file list and read options."""

from typing import Any

import streamlit as st

from floodcore.io import limits
from floodcore.layers.config import LAYER_KINDS
from floodcore.messages.i18n import mark_translatable, tr
from floodcore.service.events.runs import EventRun
from floodcore.service.tasks import queries
from pages.components import jobs, session, uploads

AUTO_DETECT_LABEL = mark_translatable("Work it out")
POPULATION_UNIT_LABELS = {
    "people": mark_translatable("People in each of its own cells"),
    "density": mark_translatable("People for each km²"),
    "per_hectare": mark_translatable("People for each hectare"),
    "per_1_arcsec": mark_translatable("People in cells of 1 arc-second (about 30 m), resampled"),
    "per_3_arcsec": mark_translatable("People in cells of 3 arc-seconds (about 100 m), resampled"),
    "per_30_arcsec": mark_translatable("People in cells of 30 arc-seconds (about 1 km), resampled"),
}


def _translate_labels(labels: dict[str, str]) -> dict[str, str]:
    return {value: tr(label) for value, label in labels.items()}


def _render_choice_selector(
    run: EventRun, label: str, field: str, options: dict[str, str], **other_choices: Any
) -> None:
    """Render a select box for `field`. `options` maps values to labels; `other_choices` are saved with a change."""

    def save_choice(value: str) -> None:
        run.event.update_choices(**{field: value or None}, **other_choices)

    selected_value = getattr(run.event.state.choices, field) or ""
    labels = {"": tr(AUTO_DETECT_LABEL)} | options
    labels.setdefault(selected_value, selected_value)  # it may have been chosen on another of the event's maps
    st.selectbox(label, **session.bind_selectbox(f"{field}-{run.id}", labels, selected_value, save_choice))


def _render_district_options(run: EventRun) -> None:
    if not (levels := jobs.wait_for_result(queries.query_district_choices(run))):
        return
    _render_choice_selector(
        run, tr("District level"), "district_level", {name: name for name in levels}, district_column=None
    )
    columns = levels.get(run.event.state.choices.district_level or "") or next(iter(levels.values()))
    _render_choice_selector(
        run, tr("Column with the districts' names"), "district_column", {name: name for name in columns}
    )


def _render_population_options(run: EventRun) -> None:
    def save_bands(bands: list[int]) -> None:
        run.event.update_choices(population_bands=tuple(bands))

    _render_choice_selector(
        run, tr("What one value of People counts"), "population_units", _translate_labels(POPULATION_UNIT_LABELS)
    )
    widget_options = session.bind_widget(
        f"bands-{run.id}", list(run.event.state.choices.population_bands), save_bands, "default"
    )
    st.multiselect(
        tr("Bands of People to add up"),
        range(1, limits.MAX_BANDS + 1),
        placeholder=tr(AUTO_DETECT_LABEL),
        **widget_options,
    )

    def save_column(name: str) -> None:
        run.event.update_choices(population_column=name.strip() or None)

    column = session.bind_widget(
        f"population-column-{run.id}", run.event.state.choices.population_column or "", save_column
    )
    st.text_input(tr("Column with the count of People, for polygons"), placeholder=tr(AUTO_DETECT_LABEL), **column)


def _render_facility_options(run: EventRun) -> None:
    def save_types(text: str) -> None:
        run.event.update_choices(facility_types=tuple(filter(None, map(str.strip, text.split(",")))))

    widget_options = session.bind_widget(
        f"types-{run.id}", ", ".join(run.event.state.choices.facility_types), save_types
    )
    st.text_input(
        tr("Types of facility to count"), placeholder=tr("Worked out. For example hospital, school"), **widget_options
    )


def _render_dem_options(run: EventRun) -> None:
    _render_choice_selector(
        run, tr("The DEM's heights are in"), "dem_units", {"metres": tr("Metres"), "feet": tr("Feet")}
    )


OPTION_RENDERERS = {
    "districts": _render_district_options,
    "population": _render_population_options,
    "facilities": _render_facility_options,
    "dem": _render_dem_options,
}


def _render_layer_options(run: EventRun, roles: dict[str, str], key: str) -> None:
    if not (
        renderers := [
            render_options
            for role, render_options in OPTION_RENDERERS.items()
            if role in roles and run.event.get_files(role)
        ]
    ):
        return
    expander = st.expander(tr("Correct how the layers are read"), key=f"{key}-choices", on_change="rerun")
    if expander.open:  # listing the levels reads the districts again
        with expander:
            for render_options in renderers:
                render_options(run)


def render_layer_form(run: EventRun, layer_names: tuple[str, ...], key: str) -> None:
    roles = {name: tr(LAYER_KINDS[name].label) for name in layer_names}
    state_key = f"{key}-role"
    role = st.session_state.get(state_key) or next(iter(roles))
    widget_options = session.bind_selectbox(
        key, roles, role, lambda new_role: st.session_state.update({state_key: new_role})
    )
    st.selectbox(tr("Layer to add"), **widget_options)
    uploads.render_uploader(run.event, role, tr("Files of {layer}", layer=roles[role]), key)
    uploads.render_file_list(run.event, roles)
    _render_layer_options(run, roles, key)
