"""The trend of a flood: the last pass, compared with the previous observation of each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from floodcore.analysis.temporal.change import MAX_PARTIAL_COVERAGE
from floodcore.analysis.temporal.stack import PassStack, PassState
from floodcore.analysis.temporal.timeline import compute_common_grid
from floodcore.geo.window import PixelWindow
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

MAX_EARLIER_PASSES = 8
MIN_CHANGE_KM2 = 0.05  # speckle alone causes smaller changes
MIN_CHANGE_FRACTION = 0.1  # of the earlier flood

Trend = Literal["rising", "steady", "falling", "unknown"]


@dataclass(frozen=True)
class FloodChange:
    newly_flooded_km2: float
    still_flooded_km2: float
    receded_km2: float
    flood_not_seen_again_km2: float  # flood at its previous observation, and now unobserved or pre-event water

    @property
    def net_change_km2(self) -> float:
        return self.newly_flooded_km2 - self.receded_km2

    @property
    def tolerance_km2(self) -> float:
        earlier_km2 = self.still_flooded_km2 + self.receded_km2 + self.flood_not_seen_again_km2
        return max(MIN_CHANGE_KM2, MIN_CHANGE_FRACTION * earlier_km2)

    @property
    def trend(self) -> Trend:
        """The direction of `net_change_km2`. Lost coverage of the flood makes it unknown, unless it is rising."""
        if self.net_change_km2 > self.tolerance_km2:
            return "rising"
        if self.flood_not_seen_again_km2 > self.tolerance_km2:
            return "unknown"
        return "falling" if self.net_change_km2 < -self.tolerance_km2 else "steady"


def count_trend_passes(passes: Sequence[Result]) -> int:
    """Return how many of the last of the chronological `passes` a trend needs: back to one with full coverage."""
    areas_km2 = [result.figures.observed_km2 or 0 for result in passes[-MAX_EARLIER_PASSES - 1 :]]
    full_coverage_km2 = MAX_PARTIAL_COVERAGE * max(areas_km2)
    counts = (count for count, area_km2 in enumerate(reversed(areas_km2[:-1]), 2) if area_km2 >= full_coverage_km2)
    return next(counts, len(areas_km2))


def measure_flood_change(passes: Sequence[Result]) -> FloodChange | None:
    """Return the change at the last of the chronological, georeferenced `passes`, or None if none is comparable."""
    grid = compute_common_grid(passes[::-1])
    state_count = len(PassState)

    def sum_transitions(window: PixelWindow) -> Array:
        *earlier_states, last_states = PassStack.read(passes, grid, window).states
        previous_states = np.full_like(last_states, PassState.UNOBSERVED)
        for states in earlier_states:
            np.copyto(previous_states, states, where=states < PassState.UNOBSERVED.value)
        areas_km2 = np.repeat(grid.compute_row_areas_m2(window) / 1e6, window.shape[1])
        return np.bincount((previous_states * state_count + last_states).ravel(), areas_km2, state_count**2)

    area_km2 = np.sum(list(map_parallel(sum_transitions, grid.window.iter_tiles())), 0).reshape(state_count, -1)
    if not area_km2[: PassState.UNOBSERVED].any():
        return None
    return FloodChange(
        newly_flooded_km2=float(area_km2[PassState.DRY, PassState.FLOOD]),
        still_flooded_km2=float(area_km2[PassState.FLOOD, PassState.FLOOD]),
        receded_km2=float(area_km2[PassState.FLOOD, PassState.DRY]),
        flood_not_seen_again_km2=float(area_km2[PassState.FLOOD, PassState.WATER :].sum()),
    )
