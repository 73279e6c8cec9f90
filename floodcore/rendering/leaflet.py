"""The state that the scripts in `static/` render: legend, features and UI strings, in the current locale."""

import functools
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import shapely

from floodcore.analysis.terrain.depth import DEPTH_ACCURACY_NOTICE
from floodcore.geo.grid import Grid
from floodcore.layers.optical import OpticalImage
from floodcore.messages import i18n
from floodcore.messages.i18n import tr
from floodcore.rendering import legend, popups, symbols
from floodcore.rendering.features import MapFeatures, TownFeature, project_to_lonlat
from floodcore.results.result import Result
from floodcore.results.threshold_warnings import get_reference_warning

LEAFLET_DIRECTORY = Path(str(files("xstatic.pkg.leaflet"))) / "data"
STATIC_DIRECTORY = Path(__file__).parent / "static"
SCRIPT_FILENAMES = ("map.js", "legend.js", "features.js", "drawing.js", "swipe.js")
PINNED_LAYERS = ("water", "unobserved", "hidden")  # their entries stay visible when the legend is collapsed
INITIALLY_HIDDEN_LAYERS = ("shading",)
DEGREE_DIGITS = 5  # about a metre
Json = dict[str, Any]


@functools.cache
def bundle_scripts() -> str:
    """Return one script with Leaflet, the map scripts and their styles, so that the map is laid out only once."""
    styles = "\n".join(
        path.read_text("utf-8") for path in (LEAFLET_DIRECTORY / "leaflet.css", STATIC_DIRECTORY / "map.css")
    )
    style_script = f'document.head.appendChild(document.createElement("style")).textContent = {json.dumps(styles)}'
    paths = [LEAFLET_DIRECTORY / "leaflet.js", *(STATIC_DIRECTORY / name for name in SCRIPT_FILENAMES)]
    return "\n;".join([style_script, *(path.read_text("utf-8") for path in paths)])


def to_leaflet_bounds(grid: Grid) -> list[list[float]]:
    """Return [[south, west], [north, east]] of `grid`. Without a CRS, y is negated, as `L.CRS.Simple` has y up."""
    if not grid.crs:
        (left, right), (top, bottom) = zip(grid.to_world(0, 0), grid.to_world(grid.width, grid.height), strict=True)
        return [[-bottom, left], [-top, right]]
    west, south, east, north = grid.lonlat_bounds
    return [[south, west], [north, east]]


def to_geojson(shape: Any) -> Json:
    return dict(json.loads(shapely.to_geojson(shapely.transform(shape, lambda points: points.round(DEGREE_DIGITS)))))


def flip_y_axis(shape: Any) -> Any:
    """Convert `shape` between pixel coordinates and `L.CRS.Simple` coordinates, in either direction."""
    return shapely.transform(shape, lambda points: points * [1, -1])


def to_leaflet_coordinates(shape: Any, grid: Grid) -> Any:
    """Convert `shape` from the pixels of `grid` to degrees, or to `L.CRS.Simple` if `grid` has no CRS."""
    return project_to_lonlat(shape, grid) if grid.crs else flip_y_axis(shape)


def build_styled_feature(geometry: Json, colour: str, fill_opacity: float = 0) -> Json:
    return {"type": "Feature", "geometry": geometry, "properties": {"colour": colour, "fill": fill_opacity}}


def build_extent_feature(grid: Grid) -> Json:
    extent = shapely.box(0, 0, grid.width, grid.height)
    return build_styled_feature(to_geojson(to_leaflet_coordinates(extent, grid)), symbols.to_css_colour(symbols.SLATE))


def build_locale_state() -> Json:
    """Return the UI strings, language and text direction that every map state includes."""
    ui_strings = {
        "legend": tr("Legend and layers"),
        "view": tr("Show"),
        "scene": tr("Radar"),
        "before": tr("Before"),
        "after": tr("After"),
        "optical": tr("Optical"),
        "off": tr("Off"),
        "swipe": tr("Swipe"),
        "beforeOnly": tr("Radar before"),
        "afterOnly": tr("Radar after"),
        "offOnly": tr("Radar after"),
        "swipeMap": tr("Flood map"),
        "opacity": tr("Opacity"),
        "basemap": tr("Basemap (needs internet)"),
        "fullScreen": tr("Full screen"),
        "zoomIn": tr("Zoom in"),
        "zoomOut": tr("Zoom out"),
        "loadFailed": tr("Not loaded. Reload the page."),
        "drawBox": tr("Click two opposite corners"),
        "drawPolygon": tr("Click the corners, then"),
        "finish": tr("Finish"),
        "discard": tr("Discard"),
    }
    return {"strings": ui_strings, "language": i18n.current_language.get(), "direction": i18n.get_text_direction()}


def _serialize_legend_entries(entries: Iterable[legend.LegendEntry]) -> list[Json]:
    return [entry._asdict() for entry in entries]


def serialize_legend(
    results: Sequence[Result], layers: dict[str, legend.LegendLayer], optical: OpticalImage | None = None
) -> Json:
    reference_warning = get_reference_warning(results[-1].record)
    notes = {"depth": tr(DEPTH_ACCURACY_NOTICE), "errors": reference_warning and reference_warning.format_text("app")}
    serialized_layers = [
        {
            "name": name,
            "title": layer.title,
            "entries": _serialize_legend_entries(layer.entries),
            "note": notes.get(name),
            "hasWarning": name == "errors" and bool(reference_warning),
            "isEnabledByDefault": name not in INITIALLY_HIDDEN_LAYERS,
            "isPinned": name in PINNED_LAYERS,
        }
        for name, layer in layers.items()
    ]
    return {
        "views": [layer for layer in serialized_layers if layer["name"] in legend.EXCLUSIVE_LAYERS],
        "layers": [layer for layer in serialized_layers if layer["name"] not in legend.EXCLUSIVE_LAYERS],
        "fixedEntries": _serialize_legend_entries(legend.build_fixed_entries(*results)),
        "hasRadar": True,
        "opticalCaption": optical and " ".join(filter(None, [tr("Optical image"), optical.date])),
    }


def _serialize_town(town: TownFeature) -> Json:
    position = town.latitude, town.longitude
    return {
        "position": position,
        "symbol": str(town.access),
        "isPriority": town.access == "cut off",
        **popups.build_town_popup(town),
    }


def serialize_features(features: MapFeatures) -> Json:
    """Return `features` as JSON for `features.js`, each with its popup content."""
    districts = [
        {
            "position": (district.latitude, district.longitude),
            "shape": to_geojson(district.shape),
            "fillColour": symbols.to_css_colour(symbols.get_district_colour(district.statistics["flooded_share"])),
            **popups.build_district_popup(district),
        }
        for district in features.districts
    ]
    facilities = [
        {
            "position": (facility.latitude, facility.longitude),
            "symbol": f"{facility.kind} {facility.condition}",
            "isPriority": facility.condition in ("flooded", "probably flooded", "possibly flooded"),
            **popups.build_facility_popup(facility),
        }
        for facility in features.facilities
    ]
    svg_symbols = {str(state): symbols.build_town_symbol(state) for state in symbols.TOWN_STYLES}
    svg_symbols |= {
        f"{kind} {state}": symbols.build_facility_symbol(kind, state)
        for kind in symbols.FACILITY_ICONS
        for state in symbols.CONDITION_STYLES
    }
    svg_symbols |= {f"report {status}": symbols.build_report_symbol(status) for status in symbols.REPORT_STYLES}
    return {
        "towns": list(map(_serialize_town, features.towns)),
        "districts": districts,
        "facilities": facilities,
        "reports": [
            {
                "position": (report.latitude, report.longitude),
                "symbol": f"report {report.attributes['status']}",
                **popups.build_report_popup(report),
            }
            for report in features.reports
        ],
        "symbols": svg_symbols,
        "borderColour": symbols.to_css_colour(symbols.BORDER_COLOUR),
    }
