"""The title and legend entries of each map layer, in the current locale."""

import base64
import html
from collections.abc import Sequence
from typing import NamedTuple

from floodcore.analysis.terrain.overview import TerrainOverview
from floodcore.messages.i18n import tr
from floodcore.rendering import raster, symbols
from floodcore.rendering.features import MapFeatures
from floodcore.results.classes import FLOOD_CLASSES, UNOBSERVED
from floodcore.results.exclusion import ExclusionClass
from floodcore.results.result import Result

# These layers colour the same pixels, so only one is shown at a time.
EXCLUSIVE_LAYERS = ("flood", "probability", "depth", "errors", "change", "agreement")
SINGLE_RESULT_LAYERS = ("flood", "probability", "depth", "errors", "water", "unobserved", "hidden")


class LegendEntry(NamedTuple):
    label: str
    symbol: str  # SVG


class LegendLayer(NamedTuple):
    title: str
    entries: list[LegendEntry]


def build_entries(entries: raster.ColourLegend) -> list[LegendEntry]:
    probably_flooded = raster.EXCLUSION_OVERLAY_CLASSES[ExclusionClass.PROBABLY_FLOODED]
    patterns = {
        FLOOD_CLASSES[UNOBSERVED]: symbols.build_hatched_symbol(),
        probably_flooded: symbols.build_dotted_symbol(probably_flooded[1], FLOOD_CLASSES[1][1]),
    }
    return [
        LegendEntry(tr(name), patterns.get((name, colour)) or symbols.build_area_symbol(colour))
        for name, colour in entries
    ]


def build_raster_layers(
    results: Sequence[Result], names: Sequence[str], terrain_overview: TerrainOverview | None = None
) -> dict[str, LegendLayer]:
    """Return the legend of each layer in `names` that `raster.render_overlay` can draw for `results`."""
    titles = {
        "flood": tr("Flood"),
        "probability": tr("Chance of flood"),
        "depth": tr("Depth, roughly"),
        "errors": tr("Errors"),
        "change": tr("Change"),
        "agreement": tr("Agreement"),
        "water": tr("Water before the event"),
        "hidden": tr("Hidden from radar"),
        "unobserved": tr("Not observed"),
    }
    entries = raster.build_layer_legends(results, terrain_overview)
    return {name: LegendLayer(titles[name], build_entries(entries[name])) for name in names if name in entries}


def _build_district_layers(features: MapFeatures) -> dict[str, LegendLayer]:
    if not features.districts:
        return {}
    fill_entries = [
        LegendEntry(tr("{share:.0%} or more", share=lower_bound), symbols.build_area_symbol(colour))
        for lower_bound, colour in symbols.DISTRICT_COLOURS.items()
    ]
    fill_entries[0] = fill_entries[0]._replace(label=tr("Under {share:.0%}", share=list(symbols.DISTRICT_COLOURS)[1]))
    if any(district.statistics["flooded_share"] is None for district in features.districts):
        fill_entries.append(LegendEntry(tr("Not observed"), symbols.build_area_symbol(symbols.UNKNOWN_DISTRICT_COLOUR)))
    return {
        "districts": LegendLayer(
            tr("District border"), [LegendEntry(tr("District border"), symbols.build_border_symbol())]
        ),
        "shading": LegendLayer(tr("Flooded share of each district"), fill_entries),
    }


def _build_facility_entries(features: MapFeatures) -> list[LegendEntry]:
    conditions = {facility.condition for facility in features.facilities}
    kinds = {facility.kind for facility in features.facilities}
    by_condition = [
        LegendEntry(tr(label), symbols.build_facility_symbol(None, condition))
        for condition, (label, _) in symbols.CONDITION_STYLES.items()
        if condition in conditions
    ]
    by_kind = [
        LegendEntry(tr(label), symbols.build_facility_symbol(kind, "no flood seen"))
        for kind, (label, _) in symbols.FACILITY_ICONS.items()
        if kind in kinds
    ]
    return by_condition + by_kind


def build_map_layers(result: Result, features: MapFeatures) -> dict[str, LegendLayer]:
    """Return the legend of each non-empty raster or feature layer of `result`, by layer name."""
    states = {town.access for town in features.towns}
    towns = [
        LegendEntry(tr(label), symbols.build_town_symbol(state))
        for state, (label, _) in symbols.TOWN_STYLES.items()
        if state in states
    ]
    roads = [
        LegendEntry(tr(symbols.ROAD_STYLES[kind].label), symbols.build_road_symbol(kind))
        for kind in reversed(features.roads)
    ]
    statuses = {report.attributes["status"] for report in features.reports}
    reports = [
        LegendEntry(tr(label), symbols.build_report_symbol(status))
        for status, (label, _) in symbols.REPORT_STYLES.items()
        if status in statuses
    ]
    layers = {
        **build_raster_layers([result], SINGLE_RESULT_LAYERS, features.overview),
        "towns": LegendLayer(tr("Towns"), towns),
        "roads": LegendLayer(tr("Roads"), roads),
        "facilities": LegendLayer(tr("Facilities"), _build_facility_entries(features)),
        "reports": LegendLayer(tr("Field reports"), reports),
        **_build_district_layers(features),
    }
    return {name: layer for name, layer in layers.items() if layer.entries}


def build_fixed_entries(*results: Result) -> list[LegendEntry]:
    """Return the entries that have no layer toggle: the AOI mask and the map extent."""
    extent_entry = LegendEntry(
        tr("Edge of the map. Nothing is known beyond it"), symbols.build_border_symbol(symbols.SLATE, 2.5)
    )
    return [
        *build_entries([raster.OUTSIDE_AOI_CLASS] if any(result.record.has_area for result in results) else []),
        extent_entry,
    ]


def to_html(entries: Sequence[LegendEntry]) -> str:
    """Return `entries` as inline HTML elements that wrap."""
    style = "display:inline-flex;align-items:center;gap:5px;margin-inline-end:14px"
    return "".join(
        f'<span style="{style}">{_to_image_tag(entry.symbol)}{html.escape(entry.label)}</span>' for entry in entries
    )


def _to_image_tag(symbol: str) -> str:
    """Return the SVG `symbol` as an <img> element, because Streamlit and notebooks strip inline SVG."""
    return f'<img alt="" src="data:image/svg+xml;base64,{base64.b64encode(symbol.encode()).decode()}">'
