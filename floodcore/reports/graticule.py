"""Coordinate ticks and the scale bar of a printed map. Lengths are in millimetres."""

import math
from typing import NamedTuple

from floodcore.geo import mercator
from floodcore.geo.grid import Grid, wrap_longitude
from floodcore.messages.i18n import format_number, tr

TICK_SPACING_MM = 45
CORNER_CLEARANCE_MM = 6
MAX_SCALE_BAR_MM = 40


class LabeledOffset(NamedTuple):
    text: str
    offset_mm: float


class Graticule(NamedTuple):
    longitudes: list[LabeledOffset]  # from the left
    latitudes: list[LabeledOffset]  # from the top
    scale: LabeledOffset


def _round_down_step(span: float) -> float:
    power = 10 ** math.floor(math.log10(span))
    return float(max(step * power for step in (1, 2, 5) if step * power <= span))


def format_degrees(value: float, hemispheres: str, digits: int) -> str:
    """Format `value` with `digits` decimals and a letter from `hemispheres` ("NS" or "EW"), which is not translated."""
    return f"{format_number(abs(value), f'.{digits}f')}°{hemispheres[value < 0]}"


def _compute_tick_values(low: float, high: float, length_mm: float) -> tuple[list[float], int]:
    """Return round tick values between `low` and `high`, and the number of decimals that they need."""
    step = _round_down_step((high - low) / max(length_mm / TICK_SPACING_MM, 1.2))
    values = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return values, max(-math.floor(math.log10(step)), 0)


def _drop_overlapping_ticks(ticks: list[LabeledOffset], length_mm: float) -> list[LabeledOffset]:
    """Return `ticks` without those whose label would overlap a corner or the previous label."""
    retained: list[LabeledOffset] = []
    for tick in sorted(ticks, key=lambda tick: tick.offset_mm):
        min_offset_mm = retained[-1].offset_mm + 2 * CORNER_CLEARANCE_MM if retained else CORNER_CLEARANCE_MM
        if min_offset_mm <= tick.offset_mm <= length_mm - CORNER_CLEARANCE_MM:
            retained.append(tick)
    return retained


def build_graticule(view: Grid, width_mm: float) -> Graticule:
    """Return the ticks and scale bar of the Web Mercator `view`. The scale is exact at the centre of the view."""
    mm_per_pixel = width_mm / view.width
    height_mm = view.height * mm_per_pixel
    west, south, east, north = mercator.compute_lonlat_bounds(view)
    values, digits = _compute_tick_values(west, east, width_mm)
    longitudes = [
        LabeledOffset(
            format_degrees(wrap_longitude(value), "EW", digits),
            float(mercator.project_to_pixels(view, value, north)[0]) * mm_per_pixel,
        )
        for value in values
    ]
    values, digits = _compute_tick_values(south, north, height_mm)
    latitudes = [
        LabeledOffset(
            format_degrees(value, "NS", digits), float(mercator.project_to_pixels(view, west, value)[1]) * mm_per_pixel
        )
        for value in values
    ]
    metres_per_mm = view.pixel_m / mm_per_pixel
    scale_length_m = _round_down_step(min(MAX_SCALE_BAR_MM, width_mm / 3) * metres_per_mm)
    text = (
        tr("{length:g} km", length=scale_length_m / 1000)
        if scale_length_m >= 1000
        else tr("{length:g} m", length=scale_length_m)
    )
    return Graticule(
        _drop_overlapping_ticks(longitudes, width_mm),
        _drop_overlapping_ticks(latitudes, height_mm),
        LabeledOffset(text, scale_length_m / metres_per_mm),
    )
