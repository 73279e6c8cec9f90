"""Start a map: from the user's own scenes, or from a sample."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st

from floodcore.analysis.comparison import SceneFiles
from floodcore.datasets.samples import SAMPLES, get_thumbnail_path
from floodcore.errors import InputError
from floodcore.inference.detection import LONG_RUN_S, estimate_seconds
from floodcore.inference.raw_pair import DemSource, has_raw_products
from floodcore.messages.catalog import Message
from floodcore.presentation import summary
from floodcore.rendering.preview import PairPreview
from floodcore.scenes.options import Override
from floodcore.service.events.store import FloodEvent
from floodcore.service.settings import get_settings
from floodcore.service.tasks import detection, queries
from floodcore.utils import hashing
from floodcore.utils.dates import validate_observation_date
from floodcore.utils.progress import describe_duration
from pages.components import jobs, session, tables, uploads, widgets
from pages.components.session import escape_markdown

ROLE_LABELS = {
    "pre": "Before the flood",
    "post": "After the flood",
    "reference": "Reference, to score against (optional)",
}
DATE_ROLE_LABELS = {"pre": "Before", "post": "After"}
DEM_LABEL = "Elevation (DEM)"
DATUM_LABELS: dict[Any, str] = {"": "Work it out", "geoid": "Sea level (the geoid)", "ellipsoid": "The ellipsoid"}
DEM_UNIT_LABELS = {"": "Work it out", "metres": "Metres", "feet": "Feet"}
UNIT_LABELS = {"": "Work it out", "db": "dB", "power": "Power", "amplitude": "Amplitude", "picture": "Picture"}


def get_draft_event() -> FloodEvent:
    """Return the event that receives uploads: this session's draft, else the newest draft, else a new event."""
    draft_events = detection.list_draft_events(session.get_workspace())
    event: FloodEvent = st.session_state.get("draft") or FloodEvent.from_workspace(session.get_workspace())
    if draft_events and event not in draft_events:
        event = draft_events[0]
    elif not draft_events and event.exists:
        event = FloodEvent.from_workspace(session.get_workspace())
    st.session_state["draft"] = event
    return event


def make_override_setter(
    event: FloodEvent, date_role: str, field: str, parse: Callable[[Any], Any] = lambda value: value
) -> Callable[[Any], None]:
    """Return a callback that parses a widget's value and saves it as `field` of the Override for `date_role`."""

    def save_override(value: Any) -> None:
        reading = event.state.reading
        override = replace(getattr(reading, date_role), **{field: parse(value)})
        event.update_state(reading=replace(reading, **{date_role: override}))

    return save_override


def get_rejected_inputs(event: FloodEvent) -> dict[str, tuple[str, Message]]:
    """Return the text and the error of each invalid input of `event`, by widget name."""
    return st.session_state.setdefault(f"rejected-{event.id}", {})


def bind_override_input(
    event: FloodEvent, date_role: str, field: str, stored_text: str, parse: Callable[[str], Any]
) -> dict[str, Any]:
    """Return `bind_widget` arguments for a text input of an override. Invalid text stays in it, and blocks the run."""
    name, rejected_inputs = f"{date_role}-{field}", get_rejected_inputs(event)

    def save_text(text: str) -> None:
        rejected_inputs.pop(name, None)
        try:
            make_override_setter(event, date_role, field, parse)(text)
        except InputError as error:
            rejected_inputs[name] = text, error.message

    return session.bind_widget(name, rejected_inputs[name][0] if name in rejected_inputs else stored_text, save_text)


def parse_optional_date(text: str) -> str | None:
    return validate_observation_date(text) if text.strip() else None


def parse_band_names(text: str) -> tuple[str, ...]:
    return tuple(text.upper().replace(",", " ").split())


def parse_optional_float(text: str) -> float | None:
    """Parse `text`, or return None if it is blank. A number input is not used because it cannot be cleared."""
    try:
        return float(text) if text.strip() else None
    except ValueError as error:
        raise InputError("not_a_number", text) from error


def render_override_form(event: FloodEvent) -> None:
    reading = event.state.reading
    # Expand the form if overrides entered for earlier files still apply.
    has_overrides = any(replace(override, date=None) != Override() for override in (reading.pre, reading.post))
    with st.expander("Correct how the files are read", has_overrides or reading.any_order):
        for column, (date_role, name) in zip(st.columns(2), DATE_ROLE_LABELS.items(), strict=True):
            current_override = getattr(reading, date_role)
            save_units = make_override_setter(event, date_role, "units", lambda units: units or None)
            column.selectbox(
                f"{name}: units",
                **session.bind_selectbox(f"{date_role}-units", UNIT_LABELS, current_override.units or "", save_units),
            )
            band_options = session.bind_widget(
                f"{date_role}-bands",
                ",".join(current_override.bands),
                make_override_setter(event, date_role, "bands", parse_band_names),
            )
            column.text_input(f"{name}: bands in order", placeholder="Worked out. For example VH,VV,-", **band_options)
            for subcolumn, field in zip(column.columns(2), ("scale", "offset"), strict=True):
                value_text = (
                    "" if getattr(current_override, field) is None else f"{getattr(current_override, field):.15g}"
                )
                input_options = bind_override_input(event, date_role, field, value_text, parse_optional_float)
                subcolumn.text_input(f"{name}: {field}", placeholder="The file's own", **input_options)
        st.caption("For packed values: each value times the scale, plus the offset, is in the units that you choose.")
        order_options = session.bind_widget(
            "any-order",
            reading.any_order,
            lambda is_checked: event.update_state(reading=replace(event.state.reading, any_order=is_checked)),
        )
        st.checkbox("The before scene is meant to be the later one", **order_options)


def render_title_and_date_inputs(event: FloodEvent) -> None:
    state = event.state
    if not state.maps:
        title_options = session.bind_widget("title", state.title, lambda text: event.update_state(title=text.strip()))
        st.text_input("Name of the map", placeholder="Its place and date", max_chars=120, **title_options)
    for date_role, name in DATE_ROLE_LABELS.items():
        stored_date = getattr(state.reading, date_role).date or ""
        date_options = bind_override_input(event, date_role, "date", stored_date, parse_optional_date)
        st.text_input(
            f"{name}: date", placeholder="From the files, if they say", help=widgets.DATE_HELP, **date_options
        )


def render_preview(pair_preview: PairPreview) -> None:
    before, after, overlap = st.columns(3)
    for column, heading, date, image in (
        (before, "Before", "pre", pair_preview.before),
        (after, "After", "post", pair_preview.after),
    ):
        column.image(
            image, escape_markdown(f"{heading}: {summary.describe_scene(getattr(pair_preview.metadata, date))}")
        )
    overlap.image(
        pair_preview.overlap,
        f"Observed on both dates (blue): about {pair_preview.metadata.coverage:.0%}."
        " The rest will be marked as not observed.",
    )
    tables.render_table(
        [
            {"date": name} | row
            for name, date in (("before", "pre"), ("after", "post"))
            for row in summary.build_band_rows(getattr(pair_preview.metadata, date))
        ]
    )
    if pair_preview.reference:
        st.caption(escape_markdown(f"The reference is read as {pair_preview.reference}."))


def render_scene_uploaders(event: FloodEvent) -> None:
    for column, (role, label) in zip(st.columns(3), ROLE_LABELS.items(), strict=True):
        with column:
            st.markdown(f"**{label}**")
            uploads.render_uploader(event, role, label, role)
            uploads.render_file_list(event, {role: ""})
    st.caption(
        "GeoTIFFs as you downloaded them (one file, several, or a zip), raw Sentinel-1 GRD zips, NetCDF, or 8-bit"
        " pictures. Several before"
        " scenes of the same ground form one baseline, which gives fewer false alarms than any one of them."
    )
    if not (get_settings().scene_directory or get_settings().is_workshop):
        st.caption("For scenes too large to upload, the manual says how to let the app open a folder.")


def render_run_controls(event: FloodEvent, scenes: SceneFiles, pair_preview: PairPreview) -> None:
    """Render the model selector and the Run button, with the warnings directly above so that they are seen."""
    with st.container():
        widgets.render_warnings(pair_preview.warnings)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = widgets.render_model_selector("new-model")
        pixel_count = pair_preview.metadata.width * pair_preview.metadata.height
        is_exact = model.architecture.uses_cascade and st.checkbox("Run the model on every pixel (slow)")
        if (seconds := estimate_seconds(model, pixel_count, is_exact)) > LONG_RUN_S:
            st.write(f"This will take {describe_duration(seconds)}.")
        if st.button("Run", type="primary", width=160, key="start"):
            jobs.open_flood_map_page(detection.submit_detection(event, scenes, model, pixel_count, is_exact))


def render_dem_form(event: FloodEvent) -> DemSource:
    st.markdown(f"**{DEM_LABEL}**")
    st.caption(
        "Raw Sentinel-1 products are calibrated and terrain corrected first, which needs the height of the ground."
        " Only the ground that the DEM covers is mapped. If you add none, the Copernicus DEM is fetched."
    )
    uploader_column, datum_column, units_column = st.columns(3)
    with uploader_column:
        uploads.render_uploader(event, "dem", DEM_LABEL, "raw-dem")
        uploads.render_file_list(event, {"dem": ""})
    if not event.get_files("dem"):
        return DemSource()
    datum = datum_column.selectbox("Heights are above", list(DATUM_LABELS), format_func=DATUM_LABELS.__getitem__)
    units_options = session.bind_selectbox(
        "raw-dem-units",
        DEM_UNIT_LABELS,
        event.state.choices.dem_units or "",
        lambda units: event.update_choices(dem_units=units or None),
    )
    units_column.selectbox("Heights are in", **units_options)
    return detection.get_dem_source(event, datum or None)


def render_raw_run_controls(event: FloodEvent, scenes: SceneFiles) -> None:
    dem = render_dem_form(event)
    if not (raw_preview := jobs.wait_for_result(queries.query_raw_preview(event, scenes, dem))):
        return
    widgets.render_warnings(raw_preview.warnings)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = widgets.render_model_selector("new-model")
        is_exact = model.architecture.uses_cascade and st.checkbox("Run the model on every pixel (slow)")
        if st.button("Run", type="primary", width=160, key="start"):
            jobs.open_flood_map_page(
                detection.submit_raw_detection(event, scenes, dem, model, raw_preview.size_bytes, is_exact)
            )
    download_text = "" if dem.paths else f" About {max(raw_preview.dem_download_mb, 1):,.0f} MB of DEM will be fetched."
    st.caption(
        f"About {raw_preview.pixel_count / 1e6:,.1f} million pixels of each date will be preprocessed.{download_text}"
    )
    tables.render_table(raw_preview.product_rows)


def render_user_scene_form() -> None:
    event = get_draft_event()
    with st.container():
        if event.exists and event.state.maps:
            st.info(
                escape_markdown(
                    f"This map will join the event “{event.title}”, with its layers, drawings and settings."
                )
            )
            st.button(
                "Start a new event instead", on_click=session.wrap_callback(detection.discard_draft_scenes, event)
            )
    render_scene_uploaders(event)
    if not (event.get_files("pre") and event.get_files("post")):
        return
    scenes = detection.get_draft_scenes(event)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_title_and_date_inputs(event)
        st.button(
            "Swap before and after",
            key=f"swap-{hashing.compute_digest(scenes.pre)}",  # so that a double click swaps once
            on_click=session.wrap_callback(event.swap_scenes),
            icon=":material/swap_horiz:",
        )
    with st.container():
        if rejected_inputs := get_rejected_inputs(event):
            for _, message in rejected_inputs.values():
                st.error(escape_markdown(message.format_text("app")))
        elif has_raw_products(scenes.pre, scenes.post):
            render_raw_run_controls(event, scenes)
        elif pair_preview := jobs.wait_for_result(queries.query_preview(event, scenes)):
            render_run_controls(event, scenes, pair_preview)
            render_preview(pair_preview)
    render_override_form(event)


def render_sample_gallery() -> None:
    with st.container(horizontal=True, width=700):
        model = widgets.render_model_selector("sample-model", "Model for the sample")
    with st.container(key="samples"):
        for name, sample in SAMPLES.items():
            with st.container(border=True, height="stretch"):
                st.image(str(get_thumbnail_path(name)), width="stretch")
                if st.button(sample.title, key=f"sample-{name}", width="stretch"):
                    jobs.open_flood_map_page(detection.submit_sample_detection(session.get_workspace(), name, model))
                st.caption(sample.description)


with st.container(horizontal=True, vertical_alignment="center"):
    st.title("New map", anchor=False)
    st.page_link("find_scenes.py", label="No scenes yet? Find them by place and date", icon=":material/search:")
with session.display_errors():
    render_user_scene_form()
st.header("Or try a sample", anchor=False)
render_sample_gallery()
