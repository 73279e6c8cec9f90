"""Per-pixel states over several passes: maximum extent, flood duration and change classes."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.results.classes import FLOOD_CLASSES, OUTSIDE_AOI, PixelClass, classify_pixels
from floodcore.results.result import Result
from floodcore.types import Array, Colour
from floodcore.utils.dates import Period


class PassState(IntEnum):
    """The state of a pixel in one pass. The first three values equal those of flood.tif."""

    DRY = 0
    FLOOD = 1
    WATER = 2
    UNOBSERVED = 3
    OUTSIDE = 4  # outside the extent or AOI of every pass


class ChangeClass(IntEnum):
    """Pixel values of the change raster."""

    NO_CHANGE = 0
    NEWLY_FLOODED = 1
    STILL_FLOODED = 2
    RECEDED = 3
    UNDECIDED = 4  # flood, then pre-event water: no model predicts whether that has receded
    NOT_OBSERVED = 255


def _build_change_table() -> Array:
    table = np.full((len(PassState), len(PassState)), ChangeClass.NOT_OBSERVED, "uint8")
    table[: PassState.UNOBSERVED, : PassState.UNOBSERVED] = ChangeClass.NO_CHANGE
    table[PassState.DRY, PassState.FLOOD] = ChangeClass.NEWLY_FLOODED
    table[PassState.FLOOD, PassState.FLOOD] = ChangeClass.STILL_FLOODED
    table[PassState.FLOOD, PassState.DRY] = ChangeClass.RECEDED
    table[PassState.FLOOD, PassState.WATER] = ChangeClass.UNDECIDED
    return table


CHANGE_BY_TRANSITION = _build_change_table()  # indexed by the earlier and the later `PassState`
PARTLY_UNOBSERVED = 3
NEVER_OBSERVED = 255  # the nodata value of a flood frequency
EXTENT_CLASSES: dict[int, tuple[str, Colour]] = {
    PixelClass.NO_FLOOD_SEEN: ("No flood seen in any pass", FLOOD_CLASSES[PixelClass.NO_FLOOD_SEEN][1]),
    PixelClass.FLOOD: ("Flooded in at least one pass", FLOOD_CLASSES[PixelClass.FLOOD][1]),
    PixelClass.EARLIER_WATER: FLOOD_CLASSES[PixelClass.EARLIER_WATER],
    PARTLY_UNOBSERVED: ("No flood seen, but missed by some passes", (205, 195, 215, 255)),
    PixelClass.NOT_OBSERVED: ("Never observed", FLOOD_CLASSES[PixelClass.NOT_OBSERVED][1]),
}


def parse_pass_dates(passes: Sequence[Result]) -> list[Period]:
    """Return the post-event date of each of `passes`, or an empty list if any has none."""
    dates = [result.record.inputs.post.date for result in passes]
    return [Period.parse(date) for date in dates if date] if all(dates) else []


class PassStack(NamedTuple):
    passes: Sequence[Result]  # in chronological order
    states: Array  # (pass, row, column) of `PassState`

    @staticmethod
    def read(passes: Sequence[Result], grid: Grid, window: PixelWindow) -> PassStack:
        states = np.empty((len(passes), *window.shape), "uint8")
        is_outside = np.ones(window.shape, bool)
        for pass_states, result in zip(states, passes, strict=True):
            pixel_values = result.resample_pixel_values(grid, window)
            is_outside &= pixel_values == OUTSIDE_AOI
            np.minimum(classify_pixels(pixel_values, result.threshold), PassState.UNOBSERVED.value, out=pass_states)
        states[:, is_outside] = PassState.OUTSIDE
        return PassStack(passes, states)

    def count_state(self, state: PassState) -> Array:
        counts = np.zeros(self.states.shape[1:], "uint16")
        for pass_states in self.states:
            counts += pass_states == state.value
        return counts

    def compute_maximum_extent(self) -> Array:
        """Return the key of `EXTENT_CLASSES` for each pixel."""
        unobserved_counts = self.count_state(PassState.UNOBSERVED) + self.count_state(PassState.OUTSIDE)
        extent = np.where(unobserved_counts, np.uint8(PARTLY_UNOBSERVED), np.uint8(PixelClass.NO_FLOOD_SEEN))
        extent[self.count_state(PassState.WATER) > 0] = PixelClass.EARLIER_WATER
        extent[self.count_state(PassState.FLOOD) > 0] = PixelClass.FLOOD
        extent[unobserved_counts == len(self.passes)] = PixelClass.NOT_OBSERVED
        return extent

    def compute_flood_frequency(self) -> Array:
        """Return the percentage of the passes that saw flood, out of those that observed each pixel.

        It is 0 or 100 only if that is exact, and `NEVER_OBSERVED` if no pass observed the pixel.
        """
        flood_counts = self.count_state(PassState.FLOOD)
        observed_counts = flood_counts + self.count_state(PassState.DRY) + self.count_state(PassState.WATER)
        percentages = np.rint(np.float32(100) * flood_counts / np.maximum(observed_counts, 1)).astype("uint8")
        percentages = percentages.clip(flood_counts > 0, np.uint8(100) - (flood_counts < observed_counts))
        percentages[observed_counts == 0] = NEVER_OBSERVED
        return np.asarray(percentages)

    def compute_min_flood_days(self) -> Array:
        """Return a lower bound on flood duration: the days between consecutive flooded passes, or 0 without dates."""
        dates = parse_pass_dates(self.passes)
        days = np.zeros(self.states.shape[1:], "int32")
        was_flooded = np.zeros(days.shape, bool)
        for index in range(1, len(dates)):
            earlier, later = dates[index - 1 : index + 1]
            is_flooded = (self.states[index - 1 : index + 1] == PassState.FLOOD.value).all(0)
            # A date may be a period, so an interval runs from the last day of its first pass to the first of its last.
            days[is_flooded & was_flooded] += (later.first - earlier.first).days
            days[is_flooded & ~was_flooded] += max((later.first - earlier.last).days, 0)
            was_flooded = is_flooded
        return days

    def compute_max_flood_days(self) -> Array:
        """Return an upper bound on flood duration: the days adjacent to each non-dry pass, or -1 if unknown."""
        dates = parse_pass_dates(self.passes)
        baseline = self.passes[0].record.inputs.pre.date
        days = np.zeros(self.states.shape[1:], "int32")
        earlier = Period.parse(baseline) if baseline else None
        was_wet = np.zeros(days.shape, bool)
        for pass_states, later in zip(self.states, dates, strict=False):
            is_wet = pass_states != PassState.DRY.value
            if earlier:
                days[was_wet] += max((later.last - earlier.last).days, 0)
                days[is_wet & ~was_wet] += max((later.last - earlier.first).days, 0)
            earlier = later
            was_wet = is_wet
        if not baseline:
            days[self.states[0] != PassState.DRY.value] = -1
        return days if dates else np.full_like(days, -1)
