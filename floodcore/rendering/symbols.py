"""Styles and SVG symbols of towns, districts, roads and facilities, shared by the app and the reports."""

from typing import NamedTuple

import numpy as np

from floodcore.analysis.exposure.facilities import FacilityKind
from floodcore.analysis.roads.accessibility import AccessState
from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.layers.field_reports import ReportStatus
from floodcore.messages.i18n import mark_translatable
from floodcore.rendering.features import FacilityCondition, RoadKind
from floodcore.types import Array, Colour

RED: Colour = (222, 20, 30, 255)
ORANGE: Colour = (235, 105, 0, 255)
AMBER: Colour = (255, 190, 30, 255)
PURPLE: Colour = (150, 20, 150, 255)
SLATE: Colour = (55, 65, 80, 255)
GREY: Colour = (200, 200, 200, 255)
WHITE: Colour = (255, 255, 255, 255)
BORDER_COLOUR: Colour = (70, 35, 90, 255)
MAX_MINOR_SEGMENTS = 30_000  # above this count, minor roads are drawn only at high zoom
MAX_MINOR_ROAD_PIXEL_M = 25  # the pixel size that counts as high zoom


class RoadStyle(NamedTuple):
    label: str
    colour: Colour
    width: float
    casing: Colour


ROAD_STYLES: dict[RoadKind, RoadStyle] = {  # in drawing order
    "minor": RoadStyle(mark_translatable("Road"), (255, 255, 255, 215), 1, (55, 65, 80, 90)),
    "main": RoadStyle(mark_translatable("Main road"), (255, 240, 190, 255), 2, SLATE),
    "to check": RoadStyle(mark_translatable("Bridge or tunnel to check"), AMBER, 3, SLATE),
    "flooded": RoadStyle(mark_translatable("Flooded road"), RED, 3, WHITE),
}
CONDITION_STYLES: dict[FacilityCondition, tuple[str, Colour]] = {
    "flooded": (mark_translatable("Flooded"), RED),
    "probably flooded": (mark_translatable("Probably flooded"), ORANGE),
    "cut off": (mark_translatable("Cut off by road"), PURPLE),
    "possibly flooded": (mark_translatable("Possibly flooded"), AMBER),
    "unknown": (mark_translatable("Radar cannot tell"), GREY),
    "no flood seen": (mark_translatable("No flood seen"), SLATE),
}
# The label of each facility category, and its icon as an SVG path in a 16 x 16 view box.
FACILITY_ICONS: dict[FacilityKind, tuple[str, str]] = {
    "health": (mark_translatable("Health"), "M6.5 3.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z"),
    "school": (mark_translatable("School"), "M8 3.5l5.6 3L8 9.5l-5.6-3zM4.8 9l3.2 1.7L11.2 9v2.5L8 13l-3.2-1.5z"),
    "emergency": (mark_translatable("Emergency service or shelter"), "M8 3l5.2 9.5H9.5L8 9l-1.5 3.5H2.8z"),
    "utility": (mark_translatable("Water, power or fuel"), "M9.5 2.5L4.5 9h3l-1 4.5l5-6.5h-3z"),
    "other": (mark_translatable("Other facility"), "M5.5 5.5h5v5h-5z"),
}
TOWN_STYLES: dict[AccessState | None, tuple[str, Colour]] = {
    None: (mark_translatable("Town or village"), WHITE),
    "open": (mark_translatable("Town with an open road"), WHITE),
    "unknown": (mark_translatable("Town, access unknown"), AMBER),
    "cut off": (mark_translatable("Town cut off by road"), PURPLE),
}
REPORT_STYLES: dict[ReportStatus, tuple[str, Colour]] = {
    "flooded": (mark_translatable("Reported flooded"), (0, 60, 230, 255)),
    "dry": (mark_translatable("Reported dry"), (250, 235, 190, 255)),
    "road closed": (mark_translatable("Road reported closed"), RED),
}
# District fill colours, by the lower bound of the flooded fraction. None resembles a water colour.
DISTRICT_COLOURS: dict[float, Colour] = {
    0.0: (255, 250, 225, 150),
    0.02: (255, 205, 110, 170),
    0.1: (245, 125, 55, 170),
    0.25: (190, 30, 40, 170),
}
UNKNOWN_DISTRICT_COLOUR: Colour = (150, 150, 150, 170)


def to_css_colour(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}{:02x}".format(*colour)


def wrap_svg(content: str) -> str:
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16" width="16" height="16">{content}</svg>'


def build_area_symbol(colour: Colour) -> str:
    return wrap_svg(f'<rect x="1" y="1" width="14" height="14" rx="2" fill="{to_css_colour(colour)}" stroke="#0004"/>')


def build_hatched_symbol() -> str:
    lines = '<path d="M1 6l5-5M1 12L12 1M4 15L15 4M10 15l5-5" stroke="#464646" stroke-width="1.6"/>'
    return wrap_svg(f'<rect x="1" y="1" width="14" height="14" fill="#ebebeb" stroke="#0004"/>{lines}')


def build_dotted_symbol(colour: Colour, dot_colour: Colour) -> str:
    squares = f'<path d="M3 3h3v3H3zM10 3h3v3h-3zM3 10h3v3H3zM10 10h3v3h-3z" fill="{to_css_colour(dot_colour)}"/>'
    return wrap_svg(
        f'<rect x="1" y="1" width="14" height="14" fill="{to_css_colour(colour)}" stroke="#0004"/>{squares}'
    )


def build_road_symbol(kind: RoadKind) -> str:
    style = ROAD_STYLES[kind]
    casing = f'<path d="M0 8h16" stroke="{to_css_colour(SLATE)}" stroke-width="{style.width + 1.5}"/>'
    return wrap_svg(
        f'{casing}<path d="M0 8h16" stroke="{to_css_colour(style.colour)}" stroke-width="{style.width + 0.5}"/>'
    )


def build_border_symbol(colour: Colour = BORDER_COLOUR, width: float = 1.2) -> str:
    return wrap_svg(f'<path d="M0 8h16" stroke="{to_css_colour(colour)}" stroke-width="{width}"/>')


def build_town_symbol(access: AccessState | None) -> str:
    radius = 5.5 if access == "cut off" else 3.5
    stroke_colour = WHITE if access == "cut off" else SLATE
    fill, stroke = to_css_colour(TOWN_STYLES[access][1]), to_css_colour(stroke_colour)
    return wrap_svg(f'<circle cx="8" cy="8" r="{radius}" fill="{fill}" stroke="{stroke}" stroke-width="1.5"/>')


def build_facility_symbol(kind: FacilityKind | None, condition: FacilityCondition) -> str:
    """Return the SVG icon of `kind` on the colour of `condition`, or only that colour if `kind` is None."""
    icon_colour = SLATE if condition in ("possibly flooded", "unknown") else WHITE
    fill = to_css_colour(CONDITION_STYLES[condition][1])
    stroke = to_css_colour(icon_colour)
    background = f'<rect x="0.6" y="0.6" width="14.8" height="14.8" rx="3.5" fill="{fill}" stroke="{stroke}"/>'
    return wrap_svg(
        background + (f'<path d="{FACILITY_ICONS[kind][1]}" fill="{to_css_colour(icon_colour)}"/>' if kind else "")
    )


def build_report_symbol(status: ReportStatus) -> str:
    diamond = 'd="M8 1.5L14.5 8L8 14.5L1.5 8z"'
    return wrap_svg(
        f'<path {diamond} fill="none" stroke="#fff" stroke-width="2.5" stroke-linejoin="round"/>'
        f'<path {diamond} fill="{to_css_colour(REPORT_STYLES[status][1])}" stroke="#000"/>'
    )


def get_district_colour(flooded_fraction: float | None) -> Colour:
    return (
        UNKNOWN_DISTRICT_COLOUR
        if flooded_fraction is None
        else DISTRICT_COLOURS[max(lower_bound for lower_bound in DISTRICT_COLOURS if flooded_fraction >= lower_bound)]
    )


def draw_roads(roads: dict[RoadKind, Array], view: Grid, scale: float = 1) -> Array:
    """Return an RGBA image of `roads` on the Web Mercator `view`. `scale` multiplies the line widths."""
    image = np.zeros((view.height, view.width, 4), "uint8")
    margin = 4 * scale
    (left, right), (top, bottom) = view.to_world(
        *np.array([[-margin, view.width + margin], [-margin, view.height + margin]])
    )
    for kind, style in ROAD_STYLES.items():
        segments = roads.get(kind, np.zeros((0, 2, 2)))
        if kind == "minor" and len(segments) > MAX_MINOR_SEGMENTS and view.transform.a * scale > MAX_MINOR_ROAD_PIXEL_M:
            continue
        (x, end_x), (y, end_y) = segments.T
        is_outside = (np.maximum(x, end_x) < left) | (np.minimum(x, end_x) > right)
        is_outside |= (np.maximum(y, end_y) < bottom) | (np.minimum(y, end_y) > top)
        visible_segments = segments[~is_outside]
        lines = mercator.to_fixed_point(*view.to_pixels(visible_segments[..., 0], visible_segments[..., 1]))
        mercator.draw_lines(image, lines, style.casing, (style.width + 1.2) * scale)
        mercator.draw_lines(image, lines, style.colour, style.width * scale)
    return image
