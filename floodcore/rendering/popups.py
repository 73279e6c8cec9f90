"""The content of the map's click popups, in the current locale."""

import math
from typing import NotRequired, TypedDict

import numpy as np
import shapely

from floodcore.analysis.comparison import PixelProbe, locate_pixel
from floodcore.geo.grid import ELLIPSOID, wrap_longitude
from floodcore.geo.window import PixelWindow
from floodcore.layers import gazetteer
from floodcore.messages.i18n import format_number, tr
from floodcore.presentation import formatting, labels
from floodcore.rendering.features import DistrictFeature, FacilityFeature, MapFeatures, ReportFeature, TownFeature
from floodcore.results.classes import (
    ADDED_FLOOD_CLASS,
    FLOOD_CLASSES,
    OUTSIDE_AOI,
    classify_pixels,
    has_probability,
    is_flood,
)
from floodcore.results.exclusion import EXCLUSION_CLASSES, ExclusionClass
from floodcore.results.result import Result
from floodcore.sar.units import GRAYSCALE_BAND

SEARCH_RADIUS_KM = 50
PopupRow = tuple[str, str]


class Popup(TypedDict):
    title: str
    rows: list[PopupRow]
    note: NotRequired[str]


def build_town_popup(town: TownFeature) -> Popup:
    return Popup(title=town.name, rows=[(tr("Access by road"), tr(town.access))] if town.access else [])


def build_district_popup(district: DistrictFeature) -> Popup:
    statistics = district.statistics
    rows = [(tr("Flooded share"), formatting.format_percentage(statistics["flooded_share"]))]
    if unobserved_fraction := statistics["unobserved_share"]:
        rows.append((tr(labels.DISTRICT_UNOBSERVED_LABEL), formatting.format_percentage(unobserved_fraction)))
    if (population := statistics.get("people")) is not None:
        rows.append((tr("People in the flood"), formatting.format_rounded_count(population)))
    if (population := statistics.get("possibly_flooded_people", 0)) > 0.5:
        rows.append((tr("More people, possibly flooded"), formatting.format_rounded_count(population)))
    return Popup(title=district.label, rows=rows)


def build_facility_popup(facility: FacilityFeature) -> Popup:
    attributes = facility.attributes
    rows = [
        (tr("Type"), labels.translate_facility_type(attributes["type"])),
        (tr("State"), tr(attributes["state"])),
        (tr("Access by road"), tr(attributes["access"])),
    ]
    return Popup(title=attributes["facility"], rows=rows)


def build_report_popup(report: ReportFeature) -> Popup:
    attributes = report.attributes
    rows = [
        (tr("Reported"), tr(attributes["status"])),
        (tr("Time"), attributes["time"]),
        (tr("Note"), attributes["note"]),
    ]
    popup = Popup(title=tr("Field report"), rows=[row for row in rows if row[1]])
    if attributes["disagrees"]:
        popup["note"] = tr("Disagrees with the map")
    return popup


def _build_location_rows(result: Result, features: MapFeatures, longitude: float, latitude: float) -> list[PopupRow]:
    rows = []
    names = [town.name for town in features.towns]
    points = [(town.longitude, town.latitude) for town in features.towns]
    if not result.is_simulated:
        for nearby_town, _ in gazetteer.find_towns_near(longitude, latitude, SEARCH_RADIUS_KM, 1):
            names.append(nearby_town.name)
            points.append((nearby_town.longitude, nearby_town.latitude))
    if points:
        origins = np.full(len(points), longitude), np.full(len(points), latitude)
        distances_km = np.asarray(ELLIPSOID.inv(*origins, *np.array(points).T)[2]) / 1000
        rows.append(
            (
                tr("Nearest town"),
                tr("{name}, {km:.1f} km away", name=names[distances_km.argmin()], km=distances_km.min()),
            )
        )
    rows += [
        (tr("District"), district.label)
        for district in features.districts
        if shapely.contains_xy(district.shape, longitude, latitude)
    ]
    # Use a decimal point in every locale, so that the coordinates can be entered in navigation apps.
    return [*rows, (tr("Latitude, longitude"), f"\u2066{latitude:.5f}, {wrap_longitude(longitude):.5f}\u2069")]


def _build_backscatter_rows(result: Result, probe: PixelProbe | None) -> list[PopupRow]:
    if not (probe and probe["backscatter"]):
        return [(tr("Radar"), tr("The scenes could not be read."))]
    unit = "" if result.record.inputs.bands == (GRAYSCALE_BAND,) else " dB"
    rows = []
    for label, bands in zip((tr("Radar before"), tr("Radar after")), probe["backscatter"].values(), strict=True):
        values = [f"{band} {format_number(value, '.1f')}" for band, value in bands.items() if value is not None]
        rows.append((label, f"\u2066{' · '.join(values)}{unit}\u2069" if values else tr("not observed")))
    return rows


def _find_added_source(result: Result, window: PixelWindow) -> str:
    """Return the source and date of the added flood in the one-pixel `window`, or "" if there is none."""
    number = result.read_added_sources(window).item()
    return (result.record.added_flood or [])[number - 1].label if number else ""


def build_pixel_popup(
    result: Result, uncorrected: Result, features: MapFeatures, x: float, y: float, probe: PixelProbe | None
) -> Popup:
    """Return the popup for the pixel at (`x`, `y`): degrees, or column and row if `result` has no CRS.

    `uncorrected` is `result` before corrections. `probe` holds the pixel's backscatter, if it could be read.
    """
    grid = result.grid
    location_rows = (
        _build_location_rows(result, features, x, y) if grid.crs else [(tr("Column, row"), f"{x:.0f}, {y:.0f}")]
    )
    window = locate_pixel(grid, x, y)
    pixel_values = (
        result.read_pixel_values(window) if (window & grid.window).size else np.full((1, 1), OUTSIDE_AOI, "uint8")
    )
    if pixel_values.item() == OUTSIDE_AOI:
        return Popup(
            title=tr("Not mapped"), rows=location_rows, note=tr("Nothing is known here, which does not mean dry.")
        )
    if uncorrected.read_flood_mask(window).item() and not result.read_flood_mask(window).item():
        note = tr("The model marked flood here. See the Corrections tab.")
        return Popup(
            title=tr("Removed by a correction"),
            rows=[*location_rows, *_build_backscatter_rows(result, probe)],
            note=note,
        )
    terrain_overview = features.overview
    exclusion_class = (
        terrain_overview.compute_exclusion_classes(pixel_values, result.threshold, grid.crop(window)).item()
        if terrain_overview
        else ExclusionClass.OPEN
    )
    is_hidden = exclusion_class not in (ExclusionClass.OPEN, ExclusionClass.FLOOD_AMONG_BUILDINGS)
    rows = []
    radar_values = result.read_radar_values(window)
    added_source = _find_added_source(result, window)
    if added_source:
        rows.append((tr("Source"), added_source))
    # On ground that may be flooded unseen, a low probability would be read as evidence that it is dry.
    if (
        has_probability(radar_values).item()
        and result.record.model.graded
        and exclusion_class != ExclusionClass.POSSIBLY_FLOODED
    ):
        label = tr("Chance by radar alone") if is_hidden or added_source else tr("Chance of flood")
        rows.append((label, format_number(radar_values.item() / 100, ".0%")))
    if is_flood(pixel_values, result.threshold).item() or exclusion_class == ExclusionClass.PROBABLY_FLOODED:
        depth_m = terrain_overview.compute_depth_m(grid.crop(window)).item() if terrain_overview else math.nan
        has_dem = terrain_overview and terrain_overview.depth_dm is not None
        unknown_label = tr("unknown") if has_dem else tr("needs an elevation layer")
        rows.append(
            (tr("Depth"), tr("roughly {metres:.1f} m", metres=depth_m) if math.isfinite(depth_m) else unknown_label)
        )
    name, _ = (
        EXCLUSION_CLASSES.get(exclusion_class) or FLOOD_CLASSES[classify_pixels(pixel_values, result.threshold).item()]
    )
    popup = Popup(
        title=tr(ADDED_FLOOD_CLASS[0] if added_source else name),
        rows=[*rows, *location_rows, *_build_backscatter_rows(result, probe)],
    )
    if exclusion_class == ExclusionClass.POSSIBLY_FLOODED:
        popup["note"] = tr("Radar cannot see a flood here, and the mapped flood is near or around it. Check it first.")
    elif is_hidden:
        popup["note"] = tr("Radar may not see a flood here, so a low chance does not mean dry.")
    return popup
