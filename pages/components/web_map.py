"""The folium map. The base map is constant, which preserves the view; content reaches its scripts as a state object."""

import base64
import json
import secrets
from collections.abc import Callable, Sequence
from typing import Any

import folium
import shapely
import streamlit as st
from branca.element import MacroElement, Template
from streamlit_folium import st_folium

from floodcore.messages import i18n
from floodcore.messages.i18n import mark_translatable, tr
from floodcore.rendering import leaflet, legend
from floodcore.rendering.features import MapFeatures
from floodcore.rendering.leaflet import Json
from floodcore.results.result import Result
from floodcore.service import tiles
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import Drawing, DrawingLabel
from floodcore.utils import hashing
from pages.components import session

ROUTE_PREFIX = "../../floodcore"  # from the component's frame; relative, so that it works behind a proxy
# Browsers cache the script, so its URL contains a digest of its content.
SCRIPT_URL = f"{ROUTE_PREFIX}/map/{hashing.compute_digest(leaflet.bundle_scripts())}.js"
TILE_PATH_TEMPLATE = "{z}/{x}/{y}.png"
BASEMAPS = {
    "Street": {
        "title": mark_translatable("Street"),
        "url": "https://tile.openstreetmap.org/{z}/{x}/{y}.png",
        "credit": '© <a href="https://www.openstreetmap.org/copyright" target="_blank">OpenStreetMap</a> contributors',
    },
    "Satellite": {
        "title": mark_translatable("Satellite"),
        "url": "https://server.arcgisonline.com/ArcGIS/rest/services/World_Imagery/MapServer/tile/{z}/{y}/{x}",
        "credit": 'Powered by <a href="https://www.esri.com" target="_blank">Esri</a>.'
        " Source: Esri, Vantor, Earthstar Geographics, and the GIS User Community",
    },
}
WORLD_CREDIT = "GSHHG, GeoNames"
MAX_WORLD_ZOOM = 10  # under a flood map. At higher zooms, the coarse coastline could be mistaken for the flood edge
DRAWING_TOOLS = {
    "area": {"label": mark_translatable("Limit to an area"), "colour": "#ff8c00"},
    "erase": {"label": mark_translatable("Erase a false alarm"), "colour": "#e5322d"},
    "added_flood": {"label": mark_translatable("Add missed flood"), "colour": "#005ae6"},
    "flooded": {"label": "Draw flooded", "colour": "#0040ff"},
    "dry": {"label": "Draw dry", "colour": "#ff8c00"},
    "box": {"label": mark_translatable("Draw the area"), "colour": "#ff8c00"},
}


class _MapScriptCall(MacroElement):
    """Calls `method` of the map script. `argument` is base64-encoded, so it cannot be parsed as template or script."""

    _template = Template(
        "{% macro script(this, kwargs) %}"
        'floodMap.{{ this.method }}(map_div, "{{ this.encoded_argument }}");'
        "{% endmacro %}"
    )

    def __init__(self, method: str, argument: Any) -> None:
        super().__init__()
        self.method = method
        self.encoded_argument = base64.b64encode(json.dumps(argument).encode()).decode()


def build_basemap_state() -> Json:
    return {
        "basemaps": {name: basemap | {"title": tr(basemap["title"])} for name, basemap in BASEMAPS.items()},
        "basemap": "",
    }


def _build_world_state() -> Json:
    """Return the state of a world map without a result."""
    return {
        "legend": {"views": [], "layers": [], **build_basemap_state()},
        "tiles": {"world": f"{ROUTE_PREFIX}/world/{TILE_PATH_TEMPLATE}"},
        "worldCredit": WORLD_CREDIT,
        "worldMaxZoom": 22,
        "features": f"{ROUTE_PREFIX}/world/places?bbox={{bbox}}",
    }


def render_map(
    key: str,
    bounds: Any,
    state: Json,
    is_georeferenced: bool = True,
    height: int = 540,
    on_draw: Callable[[Drawing], None] | None = None,
    returns_clicks: bool = False,
) -> tuple[float, float] | None:
    """Render a map of `state`, whose missing keys default to the world map. With `returns_clicks`, return (x, y).

    Before each rerun, `on_draw` is called with every shape drawn since the map was loaded, oldest first.
    """
    base_map = folium.Map(
        tiles=None, crs="EPSG3857" if is_georeferenced else "Simple", zoom_snap=0.25, double_click_zoom=False
    )
    base_map.default_js = [("leaflet", SCRIPT_URL)]
    base_map.default_css = []
    _MapScriptCall("initialize", {"bounds": bounds, "georeferenced": is_georeferenced}).add_to(base_map)
    layers = folium.FeatureGroup()
    tools = [
        DRAWING_TOOLS[kind] | {"kind": kind, "label": tr(DRAWING_TOOLS[kind]["label"])}
        for kind in state.get("tools", ())
    ]
    _MapScriptCall("update", leaflet.build_locale_state() | _build_world_state() | state | {"tools": tools}).add_to(
        layers
    )

    def handle_drawing_change() -> None:
        for feature in st.session_state[key].get("all_drawings") or ():
            geometry = _convert_drawing_geometry(feature["geometry"], is_georeferenced)
            if on_draw:
                on_draw(Drawing(feature["properties"]["drawn"], feature["properties"]["label"], geometry))

    returned_objects = ["all_drawings"] * bool(on_draw) + ["last_clicked"] * returns_clicks
    map_output = st_folium(
        base_map,
        key,
        height,
        use_container_width=True,
        returned_objects=returned_objects,
        feature_group_to_add=layers,
        on_change=session.wrap_callback(handle_drawing_change),
    )
    click = (map_output or {}).get("last_clicked")
    return (click["lng"], click["lat"] if is_georeferenced else -click["lat"]) if click else None


def _convert_drawing_geometry(geometry: Json, is_georeferenced: bool) -> Json:
    """Convert `geometry` between Leaflet and stored coordinates. The conversion is its own inverse."""
    return geometry if is_georeferenced else leaflet.to_geojson(leaflet.flip_y_axis(shapely.geometry.shape(geometry)))


def build_drawing_features(run: EventRun, *labels: DrawingLabel) -> list[Json]:
    is_georeferenced = bool(run.uncorrected_result.grid.crs)
    return [
        leaflet.build_styled_feature(
            _convert_drawing_geometry(drawing.geometry, is_georeferenced),
            DRAWING_TOOLS[drawing.label]["colour"],
            0 if drawing.label == "area" else 0.25,
        )
        for drawing in run.event.get_drawings(*labels)
    ]


def focus_map_on_shape(run: EventRun, shape: Any, label: str) -> None:
    """Scroll to the flood map and highlight `shape`, which is in Leaflet coordinates."""
    margin = 0.004 if run.uncorrected_result.grid.crs else 30  # degrees or pixels
    west, south, east, north = shape.buffer(margin).bounds
    label_point = shape.representative_point()
    st.session_state[f"focus-{run.event.id}"] = {
        "bounds": [[south, west], [north, east]],
        "shape": leaflet.to_geojson(shape),
        "label": label,
        "labelPosition": [label_point.y, label_point.x],
        "asked": secrets.token_hex(4),  # so that the same row can be asked for twice
    }


def build_result_state(
    run: EventRun, results: Sequence[Result], layers: dict[str, legend.LegendLayer], features: MapFeatures | None
) -> Json:
    """Return the map state that shows `layers` of `results` over the scenes of `run`."""
    result = results[-1]
    token = tiles.issue_map_token(run, results, features)
    tile_url = f"{ROUTE_PREFIX}/tiles/{token}/{{layers}}/{TILE_PATH_TEMPLATE}"
    # A fixed threshold keeps the URLs of scene tiles stable, so the browser can cache them.
    scenes_token = tiles.issue_map_token(run, [run.uncorrected_result.at(0.5)])
    scene_tile_url = f"{ROUTE_PREFIX}/tiles/{scenes_token}/{{layers}}/{TILE_PATH_TEMPLATE}"
    has_real_location = result.grid.crs and not result.is_simulated
    language_query = f"language={i18n.current_language.get()}"
    return {
        "legend": leaflet.serialize_legend(results, layers, features.optical if features else None)
        | (build_basemap_state() if has_real_location else {}),
        "tiles": {
            "flood": tile_url,
            "roads": tile_url,
            "optical": tile_url,
            "before": scene_tile_url,
            "after": scene_tile_url,
        }
        | (_build_world_state()["tiles"] if has_real_location else {}),
        "worldMaxZoom": MAX_WORLD_ZOOM,
        "features": f"{ROUTE_PREFIX}/places/{token}?{language_query}" if features else None,
        "pointUrl": f"{ROUTE_PREFIX}/point/{token}?{language_query}" if features else None,
        "shapes": [leaflet.build_extent_feature(result.grid)],
    }


def render_result_map(
    key: str,
    run: EventRun,
    results: Sequence[Result],
    layers: Sequence[str],
    shapes: Sequence[Json] = (),
    opacity: float = 1,
    tools: Sequence[str] = (),
    **options: Any,
) -> tuple[float, float] | None:
    """Render `results` without towns or roads. `options` are passed to `render_map`."""
    grid = results[-1].grid
    state = build_result_state(run, results, legend.build_raster_layers(results, layers), None)
    state["legend"]["opacity"] = 100 * opacity
    state |= {"shapes": [*state["shapes"], *shapes], "tools": tools}
    return render_map(key, leaflet.to_leaflet_bounds(grid), state, bool(grid.crs), **options)
