"""Pixel values of a result, and their classification by a threshold.

A pixel value is one byte: a flood probability from 0 to 100, or one of three reserved values. A threshold maps pixel
values to the four classes of flood.tif.
"""

import functools
from enum import IntEnum

import cv2
import numpy as np

from floodcore.errors import InputError
from floodcore.types import Array, Colour

PRE_EVENT_WATER = 101
OUTSIDE_AOI = 254  # outside the area of interest
UNOBSERVED = 255  # invalid on either date
DEFAULT_THRESHOLD = 0.5
MIN_THRESHOLD = 0.01


class PixelClass(IntEnum):
    """The values of flood.tif."""

    NO_FLOOD_SEEN = 0
    FLOOD = 1
    EARLIER_WATER = 2
    NOT_OBSERVED = 255


TRANSPARENT: Colour = (0, 0, 0, 0)
FLOOD_CLASSES: dict[int, tuple[str, Colour]] = {
    PixelClass.NO_FLOOD_SEEN: ("No flood seen", (240, 236, 225, 255)),
    PixelClass.FLOOD: ("Flood", (0, 170, 255, 255)),
    PixelClass.EARLIER_WATER: ("Water before the event", (20, 50, 120, 255)),
    PixelClass.NOT_OBSERVED: ("Not observed", (150, 150, 150, 255)),
}
ADDED_FLOOD_VALUE = 100  # the pixel value of flood from another source, which is flood at every threshold
ADDED_FLOOD_CLASS: tuple[str, Colour] = ("Flood added from another source", (0, 90, 230, 255))
PIXEL_VALUES = np.arange(256, dtype="uint8")


def threshold_to_percent(threshold: float) -> int:
    """Return the lowest pixel value that is flood at `threshold`. Raise InputError if `threshold` is out of range."""
    if not MIN_THRESHOLD <= threshold <= 1:
        raise InputError("bad_threshold", f"threshold {threshold}")
    return round(threshold * 100)


@functools.cache
def build_class_table(threshold: float) -> Array:
    """Return the lookup table from pixel value to `PixelClass` at `threshold`."""
    table = np.full(256, PixelClass.NOT_OBSERVED, "uint8")
    table[:PRE_EVENT_WATER] = PixelClass.NO_FLOOD_SEEN
    table[threshold_to_percent(threshold) : PRE_EVENT_WATER] = PixelClass.FLOOD
    table[PRE_EVENT_WATER] = PixelClass.EARLIER_WATER
    table.flags.writeable = False
    return table


def classify_pixels(pixel_values: Array, threshold: float) -> Array:
    return cv2.LUT(pixel_values.reshape(-1, pixel_values.shape[-1]), build_class_table(threshold)).reshape(
        pixel_values.shape
    )


def is_flood(pixel_values: Array, threshold: float) -> Array:
    return (pixel_values >= threshold_to_percent(threshold)) & has_probability(pixel_values)


def has_probability(pixel_values: Array) -> Array:
    """Return where `pixel_values` are observed and are not pre-event water."""
    return pixel_values < PRE_EVENT_WATER


def is_observed(pixel_values: Array) -> Array:
    return pixel_values <= PRE_EVENT_WATER


def build_probability_table() -> Array:
    table = np.full(256, 255, "uint8")
    table[:PRE_EVENT_WATER] = np.arange(PRE_EVENT_WATER)
    table[PRE_EVENT_WATER] = 0
    return table


def build_probability_colormap() -> dict[int, Colour]:
    stops = np.array([(255, 245, 200), (250, 170, 60), (215, 50, 60), (90, 10, 100)])
    ramp = np.stack(
        [np.interp(np.arange(PRE_EVENT_WATER), np.linspace(0, 100, len(stops)), channel) for channel in stops.T], 1
    )
    return {pixel_value: (int(red), int(green), int(blue), 255) for pixel_value, (red, green, blue) in enumerate(ramp)}
