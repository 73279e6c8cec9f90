"""Predictors convert a chip to encoded pixel values. They are picklable, for use on a cluster."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import ClassVar

import cv2
import numpy as np

from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.models import transforms
from floodcore.models.architectures import Architecture
from floodcore.results.classes import PRE_EVENT_WATER, UNOBSERVED, is_flood
from floodcore.results.metadata import InferenceMetadata
from floodcore.runtime import selection
from floodcore.sar.chip import Chip
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array

CascadeCounts = dict[str, int]
BATCH_SIZES = {"cpu": 128, "gpu": 65_536}


def logits_to_percent(logits: Array) -> Array:
    return cv2.convertScaleAbs(cv2.divide(100.0, cv2.exp(-np.maximum(logits, -30)) + 1))


def to_logit(probability: float) -> float:
    return float(np.log(probability / (1 - probability)))


def encode_prediction(valid: Array, predict: Callable[[], tuple[Array, Array]]) -> Array:
    """Return pixel values from the flood percentages and the water mask of `predict`, which an empty window skips."""
    if not valid.any():
        return np.full(valid.shape, UNOBSERVED, "uint8")
    pixel_values, water = predict()
    np.copyto(pixel_values, PRE_EVENT_WATER, where=water)
    np.copyto(pixel_values, UNOBSERVED, where=~valid)
    return pixel_values


class Predictor:
    """Predicts the interior of a chip that is padded by `halo` pixels on each side."""

    halo = 8
    alignment: ClassVar[int] = 1  # window edges must be multiples of this

    def predict_flood_and_water(self, chip: Chip, window: PixelWindow, counts: CascadeCounts) -> tuple[Array, Array]:
        raise NotImplementedError

    def crop_halo(self, values: Array, retained_px: int = 0) -> Array:
        border = self.halo - retained_px
        return values[border:-border, border:-border]

    def __call__(self, chip: Chip, window: PixelWindow, counts: CascadeCounts) -> Array:
        return encode_prediction(self.crop_halo(chip.valid), lambda: self.predict_flood_and_water(chip, window, counts))

    def expand_window(self, window: PixelWindow) -> PixelWindow:
        """Return the window to pass to `predict_aligned` in order to cover `window`."""
        return window.align(self.alignment)

    def predict_aligned(self, pair: ScenePair, window: PixelWindow, counts: CascadeCounts) -> tuple[Chip, Array]:
        """Return what `predict_window` does, for a `window` whose edges are multiples of `alignment`."""
        padded_window = window.pad(self.halo)
        chip = pair.read(padded_window)
        return chip.apply_transform(itemgetter(window.get_slices_in(padded_window))), self(chip, window, counts)

    def build_metadata(self, counts: CascadeCounts) -> InferenceMetadata:
        return InferenceMetadata()


def predict_window(
    predictor: Predictor, pair: ScenePair, window: PixelWindow, counts: CascadeCounts
) -> tuple[Chip, Array]:
    """Return the chip of `pair` in `window`, and its predicted pixel values."""
    aligned_window = predictor.expand_window(window)
    chip, pixel_values = predictor.predict_aligned(pair, aligned_window, counts)
    slices = window.get_slices_in(aligned_window)
    return chip.apply_transform(itemgetter(slices)), pixel_values[slices]


@dataclass
class NetworkPredictor(Predictor):
    """Base class of predictors that run the checkpoint content `weights`."""

    architecture: Architecture
    weights: bytes
    name: str
    device_choice: str = "auto"
    use_half_precision: bool = False
    out_of_memory_size: float = field(default=math.inf, init=False)  # element count of the smallest failed input

    @property
    def device(self) -> selection.Device:
        return selection.select_device(self.device_choice)

    def run_network(self, *inputs: Array, has_fixed_shapes: bool = False) -> Array:
        """Run the network. Inputs as large as an earlier failure are refused: a failed allocation can take 10 s."""
        input_size = sum(array.size for array in inputs)
        if input_size >= self.out_of_memory_size:
            raise MemoryError(self.device.description)
        fixed_shapes = tuple(array.shape for array in inputs) if has_fixed_shapes and not self.device.is_gpu else ()
        try:
            return selection.compile_checkpoint(
                self.architecture, self.weights, self.name, self.device, self.use_half_precision, fixed_shapes
            )(*inputs)
        except MemoryError:
            self.out_of_memory_size = min(self.out_of_memory_size, input_size)
            raise

    def build_metadata(self, counts: CascadeCounts) -> InferenceMetadata:
        return InferenceMetadata(precision="mixed float16" if self.use_half_precision else "float32")

    def check_finite(self, logits: Array) -> Array:
        if not np.isfinite(logits.max(initial=0)):
            raise InputError("model_no_answer", self.name)
        return logits

    def select_precision(self, pair: ScenePair, windows: list[PixelWindow], threshold: float) -> NetworkPredictor:
        """Return a half-precision copy if it changes at most 1 in 500 flood pixels of `windows`, or else `self`."""
        half_predictor = replace(self, use_half_precision=True)
        try:
            float32_values, half_values = (
                np.stack([predict_window(predictor, pair, window, {})[1] for window in windows])
                for predictor in (self, half_predictor)
            )
        except InputError:  # float16 overflowed
            return self
        flood, half_flood = (is_flood(pixel_values, threshold) for pixel_values in (float32_values, half_values))
        return (
            half_predictor
            if flood.any() and np.count_nonzero(flood != half_flood) <= np.count_nonzero(flood) / 500
            else self
        )


def run_sliding_network(inference_function: Callable[[Array], Array], image: Array, max_pixels: int) -> Array:
    """Run a fully convolutional network on `image` in strips of about `max_pixels`, to bound its memory."""
    rows = max(max_pixels // image.shape[1], 8)
    try:
        return np.concatenate(
            [inference_function(image[None, top : top + rows + 2]).copy() for top in range(0, len(image) - 2, rows)]
        )
    except MemoryError:
        if rows == 8:
            raise
        return run_sliding_network(inference_function, image, max_pixels // 2)


class PatchPredictor(NetworkPredictor):
    """Runs one of the paper's patch networks, with no cascade."""

    @functools.cached_property
    def batch_size(self) -> int:
        return BATCH_SIZES["gpu" if self.device.is_gpu else "cpu"]

    def predict_patches(self, patches: Array) -> Array:
        inference_function, batch_logits, start = self.run_network, [np.zeros(0, "float32")], 0
        while start < len(patches):
            size = self.batch_size
            try:
                batch_logits.append(inference_function(patches[start : start + size]).copy())
                start += size
            except MemoryError:
                if size == 1:
                    raise
                self.batch_size = size // 2
        return np.concatenate(batch_logits)

    def predict_masked_pixels(self, image: Array, requested_mask: Array) -> Iterator[tuple[tuple[Array, Array], Array]]:
        for positions in np.array_split(np.argwhere(requested_mask), np.count_nonzero(requested_mask) // 65_536 + 1):
            rows, cols = positions.T
            yield (rows, cols), self.predict_patches(transforms.extract_patches(image, rows + 1, cols + 1))

    def compute_logits(self, image: Array, requested_mask: Array, window: PixelWindow, counts: CascadeCounts) -> Array:
        """Return the logits of `image` without its 1-pixel border. They are valid where `requested_mask` is true."""
        if not self.architecture.uses_cascade:
            return run_sliding_network(self.run_network, image, 128 * self.batch_size)
        logits = np.zeros(requested_mask.shape, "float32")
        for index, predictions in self.predict_masked_pixels(image, requested_mask):
            logits[index] = predictions
        return logits

    def predict_flood_and_water(self, chip: Chip, window: PixelWindow, counts: CascadeCounts) -> tuple[Array, Array]:
        water = self.crop_halo(transforms.detect_pre_event_water(chip))
        logits = self.compute_logits(
            self.crop_halo(transforms.build_patch_input(chip), 1), self.crop_halo(chip.valid) & ~water, window, counts
        )
        return logits_to_percent(self.check_finite(logits)), water
