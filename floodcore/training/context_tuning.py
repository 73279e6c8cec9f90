"""Examples for tuning a local network under its frozen context path, which sees far beyond a training crop."""

import functools
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from floodcore.datasets.labeled import LabeledRegion
from floodcore.datasets.splits import DatasetSplit
from floodcore.geo.window import DEFAULT_WINDOW_SIZE_PX, PixelWindow
from floodcore.inference.input_cache import InputCache
from floodcore.models.architectures import CONTEXT_RADIUS_PX, TOKEN_SIZE_PX
from floodcore.models.transforms import BYTE_SCALE, BYTE_ZERO
from floodcore.sar.chip import LabeledChip
from floodcore.types import Array

NO_CORRECTION = np.zeros(2, "float16")
MAX_LOGIT_SHIFT = 10.0


def build_corrected_examples(
    regions: list[LabeledRegion], run_context_path: Callable[[Array], Array]
) -> list[LabeledChip]:
    """Return the examples of `regions`, each with the corrections that a map of its whole scene would apply.

    A correction is the shift of each local logit that gives the same decision as the path's gain and offset. A gain
    below 1 would keep the loss high on labels that are already right, and lowering it erases unlabelled kinds of flood.
    """
    pairs = {id(region.pair): region.pair for region in regions}

    @functools.lru_cache(4)  # adjacent regions share a tile
    def compute_corrections(pair_id: int, tile: PixelWindow) -> Array:
        overview = InputCache(pairs[pair_id]).read(tile, tile.pad(CONTEXT_RADIUS_PX)).overview
        cells = run_context_path((overview[None].astype("float32") - BYTE_ZERO) / BYTE_SCALE)[0]
        gain, offset = np.split(np.asarray(cells, "float32"), 2, -1)
        shifts = np.clip(offset / np.maximum(gain, 1e-3), -MAX_LOGIT_SHIFT, MAX_LOGIT_SHIFT)
        corrections = cv2.resize(shifts, tile.pad(CONTEXT_RADIUS_PX).shape[::-1])
        return corrections[CONTEXT_RADIUS_PX:-CONTEXT_RADIUS_PX, CONTEXT_RADIUS_PX:-CONTEXT_RADIUS_PX]

    examples = []
    for region in regions:
        example, *synthetic_examples = DatasetSplit.build_examples([region])
        example_window = DatasetSplit.get_example_window(region)
        corrections = np.tile(NO_CORRECTION, (*example_window.shape, 1))
        tiles = region.window.align(DEFAULT_WINDOW_SIZE_PX) & region.pair.grid.window.align(TOKEN_SIZE_PX)
        for tile in tiles.iter_tiles():
            overlap = tile & region.window  # the padding has no labels, so it needs no corrections
            tile_corrections = compute_corrections(id(region.pair), tile)
            corrections[overlap.get_slices_in(example_window)[1:]] = tile_corrections[overlap.get_slices_in(tile)[1:]]
        examples.append(replace(example, corrections=corrections))
        no_corrections = np.broadcast_to(NO_CORRECTION, corrections.shape)
        examples += [replace(synthetic, corrections=no_corrections) for synthetic in synthetic_examples]
    return examples
