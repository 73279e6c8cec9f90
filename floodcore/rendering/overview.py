"""The images and symbols of the overview map, and the image of flood frequency."""

import itertools
from collections.abc import Sequence

import numpy as np

from floodcore.analysis.overview import AreaState, Bounds, OverviewRow
from floodcore.analysis.temporal.stack import NEVER_OBSERVED, PassStack
from floodcore.analysis.temporal.timeline import WINDOW_SIZE_PX
from floodcore.geo.grid import Grid
from floodcore.geo.window import map_windows
from floodcore.messages.i18n import tr
from floodcore.presentation.overview import STATE_LABELS
from floodcore.rendering import legend, raster, symbols
from floodcore.rendering.legend import LegendEntry
from floodcore.results.classes import FLOOD_CLASSES, TRANSPARENT, PixelClass, build_probability_colormap
from floodcore.results.result import Result
from floodcore.types import Array, Colour

# No state is green: radar cannot show that an area is safe.
STATE_COLOURS: dict[AreaState, Colour] = {
    "flood": symbols.RED,
    "unknown": symbols.AMBER,
    "minor flood": (0, 110, 200, 255),
    "no flood seen": symbols.SLATE,
}
STATE_ICONS: dict[AreaState, str] = {  # SVG path data. The shapes differ, for print in greyscale
    "flood": "M8 1L15.3 14.5H.7z",
    "unknown": "M8 .8L15.2 8L8 15.2L.8 8z",
    "minor flood": "M8 3L13.5 13H2.5z",
    "no flood seen": "M4 4h8v8H4z",
}
# The upper bound in percent of each frequency class, and its index in the probability colour ramp.
FREQUENCY_CLASSES = {10: 15, 25: 35, 50: 55, 75: 75, 100: 100}
NEVER_OBSERVED_COLOUR = FLOOD_CLASSES[PixelClass.NOT_OBSERVED][1]
UNKNOWN_FILL_OPACITY = 0.35
MIN_VIEW_SPAN_DEG = 0.05
VIEW_MARGIN_FRACTION = 0.12


def build_state_symbol(state: AreaState) -> str:
    stroke_colour = symbols.to_css_colour(symbols.SLATE if state == "unknown" else symbols.WHITE)
    fill_colour = symbols.to_css_colour(STATE_COLOURS[state])
    return symbols.wrap_svg(f'<path d="{STATE_ICONS[state]}" fill="{fill_colour}" stroke="{stroke_colour}"/>')


def build_overview_legend() -> list[LegendEntry]:
    state_entries = [LegendEntry(tr(label), build_state_symbol(state)) for state, label in STATE_LABELS.items()]
    pixel_classes = (PixelClass.FLOOD, PixelClass.EARLIER_WATER, PixelClass.NOT_OBSERVED)
    return state_entries + legend.build_entries([FLOOD_CLASSES[value] for value in pixel_classes])


def shift_bounds(bounds: Bounds, view_west: float) -> Bounds:
    """Return `bounds` shifted by a multiple of 360 degrees, so that its centre is east of `view_west`."""
    west, south, east, north = bounds
    offset = -360 * (((west + east) / 2 - view_west) // 360)
    return west + offset, south, east + offset, north


def compute_view_bounds(rows: list[OverviewRow]) -> Bounds | None:
    """Return the narrowest bounds, with a margin, that contain all of `rows` that have a location."""
    if not (all_bounds := [row.bounds for row in rows if row.bounds]):
        return None
    centres = np.sort([(west + east + 360) / 2 % 360 - 180 for west, _, east, _ in all_bounds])
    first_centre = centres[np.argmax(np.diff(centres, prepend=centres[-1] - 360))]  # it follows the widest gap
    shifted = np.array([shift_bounds(bounds, first_centre - 1e-6) for bounds in all_bounds])
    (west, south), (east, north) = shifted[:, :2].min(0).tolist(), shifted[:, 2:].max(0).tolist()
    dx, dy = (VIEW_MARGIN_FRACTION * max(span, MIN_VIEW_SPAN_DEG) for span in (east - west, north - south))
    return west - dx, max(south - dy, -85), east + dx, min(north + dy, 85)


def build_frequency_colormap() -> dict[int, Colour]:
    """Return the colour of each flood frequency from 1 to 100 percent."""
    ramp = build_probability_colormap()
    return {
        percent: ramp[FREQUENCY_CLASSES[min(bound for bound in FREQUENCY_CLASSES if bound >= percent)]]
        for percent in range(1, 101)
    }


def build_image_legend(pixel_classes: raster.ColourLegend, shows_frequency: bool) -> list[LegendEntry]:
    """Return the legend of an image that has `pixel_classes` and, with `shows_frequency`, the frequency classes."""
    if not shows_frequency:
        return legend.build_entries(pixel_classes)
    colours = build_frequency_colormap()
    frequency_entries = [
        LegendEntry(
            tr("Flooded in {low:.0%} to {high:.0%} of passes", low=(low + 1) / 100, high=high / 100),
            symbols.build_area_symbol(colours[high]),
        )
        for low, high in itertools.pairwise([0, *FREQUENCY_CLASSES])
    ]
    unobserved_entry = LegendEntry(tr("Never observed"), symbols.build_area_symbol(NEVER_OBSERVED_COLOUR))
    return [*frequency_entries, unobserved_entry, *legend.build_entries(pixel_classes)]


def draw_frequency(image: Array, passes: Sequence[Result], view: Grid) -> None:
    """Draw the flood frequency of `passes` on the RGBA `image` of `view`, except where it is 0."""
    colours = build_frequency_colormap() | {NEVER_OBSERVED: NEVER_OBSERVED_COLOUR}
    colour_table = np.array([colours.get(value, TRANSPARENT) for value in range(256)], "uint8")
    for window, frequency in map_windows(
        lambda window: PassStack.read(passes, view, window).compute_flood_frequency(), view.window, WINDOW_SIZE_PX
    ):
        np.copyto(image[window.get_slices_in(view.window)[1:]], colour_table[frequency], where=frequency[..., None] > 0)
