"""Cross-check a simpler model's flood pixels with the default model, since darkened dry land misleads them."""

from dataclasses import dataclass

import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.inference.predictors import Predictor, predict_window
from floodcore.results import classes
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array

MAX_DRY_PERCENT = 10
MAX_FULL_CHECK_PIXELS = 4_000_000  # in a larger scene, one random cell per window is checked
CELL_SIZE_PX = 256


@dataclass
class CrossChecker:
    """Counts the flood pixels of a window that the default model's `predictor` classifies as dry."""

    predictor: Predictor
    pair: ScenePair  # with all bands, although the checked model may read only one

    def __call__(self, window: PixelWindow, pixel_values: Array) -> Array:
        """Return two histograms over `pixel_values` 0 to 100: the checked pixels, and those predicted dry."""
        cells = (
            [window] if self.pair.grid.window.size <= MAX_FULL_CHECK_PIXELS else list(window.iter_tiles(CELL_SIZE_PX))
        )
        cell = cells[np.random.default_rng(window).integers(len(cells))]
        checked_values = pixel_values[cell.get_slices_in(window)]
        is_flagged = classes.is_flood(checked_values, classes.MIN_THRESHOLD)
        if not is_flagged.any():
            return np.zeros((2, classes.PRE_EVENT_WATER), int)
        _, default_model_values = predict_window(self.predictor, self.pair, cell, {})
        masks = is_flagged, is_flagged & (default_model_values < MAX_DRY_PERCENT)
        return np.array([np.bincount(checked_values[mask], minlength=classes.PRE_EVENT_WATER) for mask in masks])
