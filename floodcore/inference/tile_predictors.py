"""Predictors for the default model's networks, which map a whole window at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np

from floodcore.geo.window import PixelWindow, downsample_window
from floodcore.inference.input_cache import InputCache
from floodcore.inference.predictors import CascadeCounts, NetworkPredictor, encode_prediction
from floodcore.models import transforms
from floodcore.models.architectures import CONTEXT_RADIUS_PX, DECODER_HALO_PX, HALO_PX, OVERVIEW_FACTOR
from floodcore.sar.chip import Chip
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array

type InputBuilder = Callable[[PixelWindow], tuple[Array, ...]]  # returns the network's inputs for a window


def _unfold_cells(cells: Array, shape: tuple[int, int]) -> Array:
    """Unfold the central `shape` pixels of (32, rows, cols) probabilities to (2, *shape) percentages."""
    border = DECODER_HALO_PX // 4
    percents = cv2.convertScaleAbs(cells.reshape(-1, cells.shape[2]), alpha=100).reshape(4, 4, 2, *cells.shape[1:])
    output = np.empty((2, *shape), "uint8")
    for row, class_index in np.ndindex(4, 2):
        columns = percents[row, :, class_index, border:-border, border:-border]
        output[class_index, row::4] = cv2.merge(list(columns)).reshape(-1, shape[1])
    return output


def _classify_water(percentages: Array) -> tuple[Array, Array]:
    """Return the flood percentages, and the mask of pre-event water."""
    flood, water = percentages
    # A pixel that is probably either flood or pre-event water, as on a river bank, must not be classed as dry.
    return flood, (water > flood) & (flood + water >= 50)


class _WindowNetworkPredictor(NetworkPredictor):
    halo = HALO_PX
    alignment = 64
    fixed_shape: tuple[int, int] | None = None  # of the windows that get a graph compiled for their shape

    def predict_percentages(self, window: PixelWindow, build_inputs: InputBuilder) -> Array:
        """Return the flood and pre-event water percentages of `window`, in halves if memory runs out."""
        try:
            inputs = (array[None] for array in build_inputs(window))
            cells = self.run_network(*inputs, has_fixed_shapes=window.shape == self.fixed_shape)[0]
            return _unfold_cells(self.check_finite(cells), window.shape)
        except MemoryError:
            shape = list(window.shape)
            axis = int(shape[1] > shape[0])
            if shape[axis] <= self.alignment:
                raise
            shape[axis] = math.ceil(shape[axis] / (2 * self.alignment)) * self.alignment
            halves = window.iter_tiles(*shape)
            return np.concatenate([self.predict_percentages(half, build_inputs) for half in halves], 1 + axis)


class TilePredictor(_WindowNetworkPredictor):
    """Runs the tile network that has no context path."""

    def predict_flood_and_water(self, chip: Chip, window: PixelWindow, counts: CascadeCounts) -> tuple[Array, Array]:
        channels = transforms.build_tile_channels(chip)

        def build_inputs(part: PixelWindow) -> tuple[Array]:
            return (channels[part.pad(self.halo).get_slices_in(window.pad(self.halo))],)

        return _classify_water(self.predict_percentages(window, build_inputs))


@dataclass
class ContextPredictor(_WindowNetworkPredictor):
    """Runs the tile network that also takes an overview of the kilometres around each window."""

    input_cache: InputCache = field(kw_only=True)

    def expand_window(self, window: PixelWindow) -> PixelWindow:
        """Expand the windows at a scene's edges to `fixed_shape`, since a second graph would double the memory."""
        top, left, *_ = aligned_window = super().expand_window(window)
        return aligned_window | PixelWindow(0, 0, *self.fixed_shape or (0, 0)).translate(top, left)

    def predict_aligned(self, pair: ScenePair, window: PixelWindow, counts: CascadeCounts) -> tuple[Chip, Array]:
        padded_window, overview_window = window.pad(self.halo), window.pad(CONTEXT_RADIUS_PX)
        block = self.input_cache.read(padded_window, overview_window)

        def build_inputs(part: PixelWindow) -> tuple[Array, Array]:
            cells = downsample_window(part.pad(CONTEXT_RADIUS_PX), OVERVIEW_FACTOR)
            return (
                block.pixels[part.pad(self.halo).get_slices_in(padded_window)[1:]],
                block.overview[cells.get_slices_in(downsample_window(overview_window, OVERVIEW_FACTOR))[1:]],
            )

        chip = transforms.decode_tile_input(self.crop_halo(block.pixels), self.crop_halo(block.valid), pair.bands)
        return chip, encode_prediction(
            chip.valid, lambda: _classify_water(self.predict_percentages(window, build_inputs))
        )
