"""The Find scenes page: search a catalogue by town and date, then fetch and map scenes and layers."""

import contextlib
import functools

import shapely
import streamlit as st

from floodcore.catalog import bounding_box
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.passes import MAX_FOLLOW_UP_DAYS, SatellitePass
from floodcore.catalog.plan import DownloadPlan
from floodcore.catalog.providers import registry
from floodcore.catalog.selection import DEFAULT_BASELINE_PASSES, CatalogSearchResult
from floodcore.errors import CatalogError, InputError
from floodcore.geo.grid import wrap_longitude
from floodcore.layers import gazetteer
from floodcore.layers.gazetteer import Town
from floodcore.rendering import leaflet
from floodcore.service.events.schema import Drawing
from floodcore.service.settings import get_settings
from floodcore.service.tasks import catalog, search
from floodcore.service.tasks.search import SEARCH_PRESETS, SearchState, load_search, update_search
from pages.components import jobs, session, tables, web_map, widgets
from pages.components.session import escape_markdown

CUSTOM_AREA_LABEL = "Another place"
BBOX_EDGE_LABELS = ("West", "South", "East", "North")
WIDTH_LABELS = {str(km): f"{km} km" for km in (10, 20, 30, 50, 100)}


def unwrap_antimeridian(bbox: BoundingBox) -> BoundingBox:
    """Return `bbox` with an east edge beyond 180 if it crosses the antimeridian, as Leaflet expects."""
    west, south, east, north = bbox
    return west, south, east + 360 * (east < west), north


def focus_map_on(bbox: BoundingBox) -> None:
    with contextlib.suppress(InputError):  # the edges are entered one at a time, so `bbox` may be invalid
        west, south, east, north = unwrap_antimeridian(bounding_box.validate_bbox(bbox))
        st.session_state["find-focus"] = {"bounds": [[south, west], [north, east]]}


def apply_bbox(bbox: BoundingBox, **fields: object) -> None:
    update_search(user_workspace, bbox=bbox, town=None, **fields)
    st.session_state["find-town"] = ""


def apply_preset(name: str) -> None:
    if name in SEARCH_PRESETS:
        bbox, day = SEARCH_PRESETS[name]
        apply_bbox(bbox, day=day, bad_day=None)
        focus_map_on(bbox)
    else:
        session.queue_toast("Type the name of a town, draw the area on the map, or type its sides.")


def apply_bbox_edge(index: int, value: float) -> None:
    west, south, east, north = (
        value if edge_index == index else old_value
        for edge_index, old_value in enumerate(load_search(user_workspace).bbox)
    )
    apply_bbox((west, south, east, north))
    focus_map_on((west, south, east, north))


def apply_drawn_bbox(drawing: Drawing) -> None:
    drawn_ids = load_search(user_workspace).drawn
    if drawing.id not in drawn_ids:
        west, south, east, north = shapely.geometry.shape(drawing.geometry).bounds
        apply_bbox((wrap_longitude(west), south, wrap_longitude(east), north), drawn=(*drawn_ids, drawing.id))


def apply_town(town: Town, width_km: float | str) -> None:
    search.select_town(user_workspace, town, float(width_km))
    st.session_state["find-town"] = ""
    focus_map_on(load_search(user_workspace).bbox)


def render_town_input(search_state: SearchState) -> bool:
    """Render the town search. Returns False while a name is entered but no town is selected."""
    hint = search_state.town.label if search_state.town else "Type a name in Latin letters and press Enter"
    name = st.text_input("Town", placeholder=hint, key="find-town").strip()
    if not name:
        if search_state.town:
            set_width = functools.partial(apply_town, search_state.town)
            label = escape_markdown(f"Width of the area around {search_state.town.name}")
            st.selectbox(
                label, **session.bind_selectbox("width", WIDTH_LABELS, f"{search_state.width_km:.0f}", set_width)
            )
        return True
    matching_towns = jobs.wait_for_result(search.query_towns(user_workspace, name))
    if matching_towns == []:
        st.warning(
            "No town of that name is known. Write it in Latin letters, try its local spelling or a larger town nearby,"
            " or draw the area."
        )
    elif matching_towns:
        st.caption(
            escape_markdown(f"Choose the town. If it is not here, add its country after a comma. {gazetteer.CREDIT}")
        )
        for index, town in enumerate(matching_towns):
            label = escape_markdown(town.label + f" ({town.population:,} people)" * (town.population > 1))
            st.button(
                label,
                f"town-{index}",
                on_click=session.wrap_callback(apply_town, town, search_state.width_km),
                width="stretch",
            )
    return False


def render_area_options(search_state: SearchState) -> None:
    preset_labels = {name: name for name in SEARCH_PRESETS} | {CUSTOM_AREA_LABEL: CUSTOM_AREA_LABEL}
    st.selectbox(
        "A known flood",
        **session.bind_selectbox("preset", preset_labels, search_state.preset_name or CUSTOM_AREA_LABEL, apply_preset),
    )
    with st.expander("The area's sides, and the catalogue"):
        for edge_pair in (BBOX_EDGE_LABELS[::2], BBOX_EDGE_LABELS[1::2]):
            for column, edge_label in zip(st.columns(2), edge_pair, strict=True):
                index = BBOX_EDGE_LABELS.index(edge_label)
                input_options = session.bind_widget(
                    edge_label, search_state.bbox[index], functools.partial(apply_bbox_edge, index)
                )
                column.number_input(edge_label, step=0.05, format="%.4f", **input_options)
        if not get_settings().is_workshop:
            catalog_url = search_state.catalogue.address
            input_options = session.bind_widget(
                "catalog", catalog_url, lambda text: update_search(user_workspace, catalog=text.strip())
            )
            st.text_input("Catalogue (a STAC API)", **input_options)
        if search_state.catalogue.fallback:
            checkbox_options = session.bind_widget(
                "second",
                search_state.second_only,
                lambda is_checked: update_search(user_workspace, second_only=is_checked),
            )
            st.checkbox("Search only the second catalogue (EODC)", **checkbox_options)


def render_search_form(search_state: SearchState) -> tuple[CatalogSearchResult, str] | None:
    """Render the search form, and return the search result with its job id once there is one."""
    is_area_selected = render_town_input(search_state)
    day_options = session.bind_widget(
        "day", search_state.day_text, functools.partial(search.select_day, user_workspace)
    )
    st.text_input("Day of the flood (year-month-day)", placeholder="2021-12-17", **day_options)
    is_pressed = st.button("Search", type="primary", width="stretch", disabled=not is_area_selected)
    with st.container(), session.display_errors():
        search_state.build_task()  # reports an invalid day or edge immediately
        if is_pressed and is_area_selected:
            search.start_search(user_workspace)
        if (
            is_area_selected
            and (job := search.query_passes(user_workspace))
            and (search_result := jobs.wait_for_result(job))
        ):
            st.caption(f"Passes found: {len(search_result.passes)}. The results are below the map.")
            return search_result, job.id
    return None


def render_area_map(search_state: SearchState) -> None:
    bbox_geometry = shapely.geometry.mapping(shapely.box(*unwrap_antimeridian(search_state.bbox)))
    shape = leaflet.build_styled_feature(bbox_geometry, web_map.DRAWING_TOOLS["box"]["colour"], 0.1)
    state = {"shapes": [shape], "tools": ["box"], "focus": st.session_state.get("find-focus")}
    web_map.render_map("find-map", [[-60, -170], [70, 170]], state, height=460, on_draw=apply_drawn_bbox)


def render_pass_selector(
    label: str, candidates: list[SatellitePass], default: SatellitePass, key: str
) -> SatellitePass:
    labels = {
        satellite_pass.key: "{date}, orbit {orbit}, covers {coverage:.0%}".format(**satellite_pass.describe())
        for satellite_pass in candidates
    }
    selected_key = st.selectbox(
        label, list(labels), candidates.index(default), labels.__getitem__, key=f"{label}-{key}"
    )
    return candidates[list(labels).index(selected_key)]


def propose_post_pass(search_result: CatalogSearchResult) -> SatellitePass:
    try:
        return search_result.propose_pair()[1]
    except CatalogError as error:
        if error.code != "no_same_orbit":
            raise
        widgets.render_warnings([error.message])
        return max(search_result.post_event_passes, key=lambda satellite_pass: satellite_pass.coverage)


def render_plan_form(
    search_result: CatalogSearchResult, proposed_pass: SatellitePass, search_id: str, catalog: str
) -> DownloadPlan:
    after = render_pass_selector("After the flood", search_result.post_event_passes, proposed_pass, search_id)
    ranked_passes = search_result.rank_pre_event_passes(after) or sorted(
        search_result.pre_event_passes[::-1], key=lambda satellite_pass: -satellite_pass.coverage
    )
    before = render_pass_selector(
        "Before the flood", search_result.pre_event_passes, ranked_passes[0], f"{search_id}-{after.key}"
    )
    uses_baseline = st.checkbox(
        f"Compare with up to {DEFAULT_BASELINE_PASSES} earlier passes",
        True,
        help="Then one wet or frozen day cannot mislead the map.",
    )
    includes_later = st.checkbox(
        "Also map the later passes, for the timeline",
        help=f"Every pass of the same orbit, up to {MAX_FOLLOW_UP_DAYS} days after the flood.",
    )
    scenes = search_result.select_passes(
        (before.key, after.key), DEFAULT_BASELINE_PASSES if uses_baseline else 1, includes_later
    )
    if includes_later and not scenes.later:
        st.info("The catalogue has no later pass of this orbit yet.")
    names = list(registry.LAYER_PROVIDERS)
    layers = st.pills(
        "Layers",
        names,
        selection_mode="multi",
        wrap=True,
        default=names,
        format_func=lambda name: registry.get_layer_title(name).capitalize(),
    )
    return DownloadPlan(scenes, registry.parse_layer_names(layers), catalog)


def render_download_sizes(plan: DownloadPlan) -> None:
    st.table(
        [
            {
                "Download": escape_markdown(size.title.capitalize()),
                "From": escape_markdown(size.source),
                "About MB": escape_markdown(size.formatted_size),
            }
            for size in plan.estimates
        ]
    )
    st.caption("The sizes are estimates. If a layer cannot be fetched, the map is still made, and it says so.")


def render_search_results(search_state: SearchState, search_result: CatalogSearchResult, search_id: str) -> None:
    st.header(escape_markdown(f"Passes around {search_result.day}"), anchor=False)
    widgets.render_warnings(search_result.warnings)
    if search_result.passes:
        with st.expander("All the passes over the area"):
            rows = [satellite_pass.describe() for satellite_pass in search_result.passes]
            tables.render_table([{key.replace("coverage", "coverage_share"): row[key] for key in row} for row in rows])
    proposed_pass = propose_post_pass(search_result)
    options_column, sizes_column = st.columns(2, gap="medium")
    with options_column:
        plan = render_plan_form(search_result, proposed_pass, search_id, search_state.catalogue.address)
        model = widgets.render_model_selector("find-model")
        widgets.render_warnings(warning for warning in plan.warnings if warning not in search_result.warnings)
    with sizes_column:
        render_download_sizes(plan)
        # The key includes the search id, so a click cannot start a newer search's plan from another tab.
        label = f"Fetch about {plan.total_mb:,.0f} MB and map it"
        if st.button(label, f"fetch-{search_id}", type="primary", width="stretch"):
            jobs.open_flood_map_page(catalog.submit_fetch_and_detect(user_workspace, plan, model, search_state.title))


st.title("Find scenes", anchor=False)
st.caption("Give a town and the day of the flood. Towns are found offline, and Search needs the internet.")
user_workspace = session.get_workspace()
saved_search = load_search(user_workspace)
if "find-focus" not in st.session_state:
    focus_map_on(saved_search.bbox)
left, right = st.columns([1, 2])
with left:
    search_output = render_search_form(saved_search)
    render_area_options(saved_search)
with right:
    render_area_map(saved_search)
if search_output:
    render_search_results(saved_search, *search_output)
