"""Inputs for training labels, shared by the Fine-tune and Experiment pages."""

import json
from pathlib import Path

import streamlit as st

from floodcore.io import archives
from floodcore.io.vector import reader
from floodcore.rendering import raster
from floodcore.service import server_files
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import DATASET_ROLE, TUNING_ROLE
from floodcore.service.tasks.training import LabelSource, get_dataset_path
from pages.components import jobs, session, uploads, web_map, widgets

DRAWN_SOURCE = "Draw on the map"
REFERENCE_SOURCE = "A reference file"
DATASET_SOURCE = "A dataset"


def _render_added_flood_option(run: EventRun, has_dry_labels: bool) -> ResultRef | None:
    """Offer the flood added to `run` as labels. Return the corrected result that holds it, if it is selected."""
    if not run.list_flood_sources():
        return None
    is_selected = st.checkbox(
        "Also use the flood that was added under Corrections, as flooded labels",
        key=f"added-labels-{run.id}",
        disabled=not has_dry_labels,
    )
    if not has_dry_labels:
        st.caption("Draw some dry ground first. The added flood does not say which ground is dry.")
    corrected_result = jobs.wait_for_corrected_result(run) if is_selected and has_dry_labels else None
    return ResultRef.from_result(corrected_result) if corrected_result else None


def render_drawing_input(run: EventRun) -> LabelSource | None:
    drawings = run.event.get_drawings("flooded", "dry")
    result = run.uncorrected_result
    web_map.render_result_map(
        f"labels-{run.id}",
        run,
        [result],
        raster.DEFAULT_LAYERS,
        web_map.build_drawing_features(run, "flooded", "dry"),
        opacity=0.35,
        height=480,
        tools=["flooded", "dry"],
        on_draw=run.event.add_drawing,
    )
    flooded_count = len(run.event.get_drawings("flooded"))
    dry_count = len(drawings) - flooded_count
    with st.container(horizontal=True, vertical_alignment="center"):
        st.write(
            f"{flooded_count} flooded and {dry_count} dry {'polygon' if dry_count == 1 else 'polygons'}."
            " Unmarked ground teaches nothing."
        )
        if drawings:
            st.button(
                "Undo the last",
                key=f"undo-{drawings[-1].id}",
                on_click=session.wrap_callback(run.event.undo_drawing, drawings[-1].id),
            )
            collection = reader.build_feature_collection(
                [drawing.to_feature() for drawing in drawings], bool(result.grid.crs)
            )
            st.download_button("Export as GeoJSON", json.dumps(collection), "labels.geojson", on_click="ignore")
    if drawings and len(run.list_runs_of_same_pair()) < len(run.event.state.maps):
        st.warning("This event has several passes, and one set of labels. Check that they are true of this pass.")
    added_flood = _render_added_flood_option(run, has_dry_labels=flooded_count < len(drawings))
    return LabelSource(drawings=drawings, added_flood=added_flood) if drawings else None


def render_reference_input(run: EventRun) -> LabelSource | None:
    st.markdown("**A flood mask or polygons**")
    uploads.render_uploader(run.event, TUNING_ROLE, "A flood mask or polygons", TUNING_ROLE)
    uploads.render_file_list(run.event, {TUNING_ROLE: ""})
    if uploaded_paths := run.event.get_files(TUNING_ROLE):
        return LabelSource(reference=uploaded_paths)
    run_reference_paths = [Path(path) for path in run.get_scenes().reference]
    st.caption(
        "With none given, this map's own reference is used."
        if run_reference_paths
        else "This map has no reference of its own."
    )
    widgets.render_reference_warning(run.unverified_result)
    return LabelSource(reference=run_reference_paths) if run_reference_paths else None


def render_dataset_input(run: EventRun) -> LabelSource | None:
    st.markdown("**A zip of labelled pairs**")
    uploads.render_uploader(run.event, DATASET_ROLE, "A dataset", DATASET_ROLE, server_files.list_server_datasets)
    uploads.render_file_list(run.event, {DATASET_ROLE: ""})
    st.caption(
        "It may have folders A, B and Label, or a folder for each event with files named pre, post and reference."
        f" {archives.LIMITS_DESCRIPTION}"
    )
    dataset_path = get_dataset_path(run.event)
    return LabelSource(dataset=dataset_path) if dataset_path else None


SOURCE_RENDERERS = {
    DRAWN_SOURCE: render_drawing_input,
    REFERENCE_SOURCE: render_reference_input,
    DATASET_SOURCE: render_dataset_input,
}


def render_source_selector(run: EventRun, default: str, key: str) -> str:
    """Return the selected label source. It starts at a source with uploads, so a reload keeps those in use."""
    uploaded_sources = [
        source
        for source, role in ((DATASET_SOURCE, DATASET_ROLE), (REFERENCE_SOURCE, TUNING_ROLE))
        if run.event.get_files(role)
    ]
    if key not in st.session_state:
        st.session_state[key] = [*uploaded_sources, default][0]
    return st.radio("Labels", list(SOURCE_RENDERERS), key=key, horizontal=True, persist_state="session")
