"""The context network's input, cached as bytes so that overlapping windows read each pixel of a pair only once."""

import itertools
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import cv2
import numpy as np

from floodcore.geo.window import PixelWindow, downsample_window
from floodcore.models import transforms
from floodcore.models.architectures import OVERVIEW_FACTOR, TOKEN_SIZE_PX
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array

MAX_CACHED_PIXELS = 31_000_000  # more than one row of windows across a swath, at 4 bytes each
MAX_CACHED_BLOCKS = 256


class InputBlock(NamedTuple):
    pixels: Array  # from `transforms.encode_tile_input`
    valid: Array
    overview: Array  # the mean of each cell of `pixels`


def _find_rectangles(mask: Array) -> Iterator[PixelWindow]:
    """Yield disjoint rectangles that together cover the true cells of `mask`."""
    top = 0
    for row, equal_rows in itertools.groupby(mask.tolist()):
        bottom = top + len(list(equal_rows))
        for left, right in np.flatnonzero(np.diff([0, *row, 0])).reshape(-1, 2).tolist():
            yield PixelWindow(top, left, bottom, right)
        top = bottom


def _copy_overlap(source: Array, source_window: PixelWindow, target: Array, target_window: PixelWindow) -> None:
    """Copy between arrays whose first two axes are rows and columns."""
    if (overlap := source_window & target_window).size:
        target[overlap.get_slices_in(target_window)[1:]] = source[overlap.get_slices_in(source_window)[1:]]


class InputCache:
    """A thread-safe, bounded cache of blocks of `pair`. It changes only how much is read, never the values."""

    def __init__(self, pair: ScenePair) -> None:
        self.pair = pair
        self._blocks: deque[tuple[PixelWindow, Future[InputBlock]]] = deque(maxlen=MAX_CACHED_BLOCKS)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[ScenePair]]:
        return InputCache, (self.pair,)

    def _read_block(self, window: PixelWindow) -> InputBlock:
        chip = self.pair.read(window)
        pixels = transforms.encode_tile_input(chip)
        overview_size = downsample_window(window, OVERVIEW_FACTOR).shape[::-1]
        valid = np.broadcast_to(True, window.shape) if chip.valid.all() else chip.valid
        return InputBlock(pixels, valid, cv2.resize(pixels, overview_size, interpolation=cv2.INTER_AREA))

    def _get_blocks(self, window: PixelWindow) -> list[tuple[PixelWindow, InputBlock]]:
        """Return blocks that cover `window`, reading those parts that no other thread has read or is reading."""
        tokens = downsample_window(window, TOKEN_SIZE_PX)
        is_missing = np.ones(tokens.shape, bool)
        with self._lock:
            blocks = [(block_window, future) for block_window, future in self._blocks if (block_window & window).size]
            for block_window, _ in blocks:
                is_missing[downsample_window(block_window & window, TOKEN_SIZE_PX).get_slices_in(tokens)] = False
            new_blocks = [
                (PixelWindow(*(edge * TOKEN_SIZE_PX for edge in part)).translate(*window[:2]), Future[InputBlock]())
                for part in _find_rectangles(is_missing)
            ]
            self._blocks.extend(new_blocks)
            while sum(block_window.size for block_window, _ in self._blocks) > MAX_CACHED_PIXELS:
                self._blocks.popleft()
        for block_window, future in new_blocks:
            try:
                future.set_result(self._read_block(block_window))
            except BaseException as error:  # raised by `result`, here and in every thread that waits for the block
                future.set_exception(error)
        return [(block_window, future.result()) for block_window, future in blocks + new_blocks]

    def read(self, window: PixelWindow, overview_window: PixelWindow) -> InputBlock:
        """Return the pixels of `window`, and the overview of `overview_window`, which contains `window`.

        The edges of `overview_window` must be multiples of `TOKEN_SIZE_PX`.
        """
        cells = downsample_window(overview_window, OVERVIEW_FACTOR)
        output = InputBlock(
            np.empty((*window.shape, 4), "uint8"), np.empty(window.shape, bool), np.empty((*cells.shape, 4), "uint8")
        )
        for block_window, block in self._get_blocks(overview_window):
            _copy_overlap(block.pixels, block_window, output.pixels, window)
            _copy_overlap(block.valid, block_window, output.valid, window)
            _copy_overlap(block.overview, downsample_window(block_window, OVERVIEW_FACTOR), output.overview, cells)
        return output
