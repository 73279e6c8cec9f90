"""A cascade classifier: a small first stage predicts the confident pixels, and the full network the rest.

The first stage is fitted for each run, to that model, scene and threshold. In each cell, two of the pixels that it
accepts are checked against the network: a random one, and the least confident. A failed check defers more pixels.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from floodcore.geo.window import PixelWindow
from floodcore.inference.predictors import CascadeCounts, PatchPredictor, run_sliding_network, to_logit
from floodcore.models import transforms
from floodcore.models.architectures import FIRST_STAGE_ARCHITECTURE, FIRST_STAGE_WIDTHS
from floodcore.results.metadata import CascadeMetadata, InferenceMetadata
from floodcore.runtime import selection
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

MIN_CASCADE_PIXELS = 70_000  # below this, exact inference is faster than fitting the first stage
CELL_SIZE_PX = 64
MAX_POOL_PATCHES = 300_000
# Numbers of patches that the full network labels for the first stage.
INITIAL_PATCH_COUNT = 4_000
BOUNDARY_PATCH_COUNT = 12_000
HELD_OUT_PATCH_COUNT = 2_000
MAX_FLIP_FRACTION = 0.002  # of the flood pixels
MAX_ABS_LOGIT = 10.0


def _sample_patch_pool(pair: ScenePair, rng: Generator) -> Array:
    """Return patches sampled across `pair`, excluding invalid pixels and pre-event water."""
    chips = pair.sample_chips(72, 14) or pair.sample_chips(24, 40)
    patch_batches = [np.zeros((0, 3, 3, 2), "float32")]
    for chip in chips:
        rows, cols = np.nonzero((chip.valid & ~transforms.detect_pre_event_water(chip))[1:-1, 1:-1])
        indexes = rng.permutation(len(rows))[: MAX_POOL_PATCHES // len(chips)]
        if len(indexes):
            patch_batches.append(
                transforms.extract_patches(transforms.build_patch_input(chip), rows[indexes] + 1, cols[indexes] + 1)
            )
    return np.concatenate(patch_batches)


def _add_synthetic_floods(pool: Array, rng: Generator) -> Array:
    """Return `pool` with darkened copies appended, because the sample windows may miss a small flood."""
    synthetic = pool[rng.integers(len(pool), size=max(len(pool) // 12, 20_000))]
    synthetic += rng.normal(0, 0.5, (len(synthetic), 1, 1, 2)).astype("float32")
    synthetic[..., 1] -= rng.uniform(0, 2.2, (len(synthetic), 1, 1)).astype("float32")
    return np.concatenate([pool, np.maximum(synthetic, -3)])


def _compute_logits(weights: list[Array], patches: Array) -> Array:
    x = patches.reshape(len(patches), -1)
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = np.maximum(x @ kernel + bias, 0)
    return (x @ weights[-2] + weights[-1])[:, 0]


def _train_first_stage(weights: list[Array], patches: Array, targets: Array, steps: int, rng: Generator) -> None:
    """Update `weights` in place by Adam on a Huber loss. NumPy avoids a framework's compilation time."""
    inputs, first_moments, second_moments = (
        patches.reshape(len(patches), -1),
        [0 * w for w in weights],
        [0 * w for w in weights],
    )
    for step in range(1, steps + 1):
        indexes = rng.integers(len(inputs), size=256)
        layers = [inputs[indexes]]
        for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            layers.append(np.maximum(layers[-1] @ kernel + bias, 0))
        output = layers[-1] @ weights[-2] + weights[-1]
        clipped_output = np.clip(output, -MAX_ABS_LOGIT, MAX_ABS_LOGIT)  # no loss for differences beyond the limit
        error = np.clip(clipped_output - np.clip(targets[indexes, None], -MAX_ABS_LOGIT, MAX_ABS_LOGIT), -0.2, 0.2)
        gradients: list[Array] = []
        for layer, kernel in zip(layers[::-1], weights[-2::-2], strict=True):
            gradients[:0] = [layer.T @ error, error.sum(0)]
            error = error @ kernel.T * (layer > 0)
        rate = 0.012 * (1 - step / steps) * (1 - 0.99**step) ** 0.5
        for weight, gradient, first_moment, second_moment in zip(
            weights, gradients, first_moments, second_moments, strict=True
        ):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient * gradient - second_moment) + 1e-12
            weight -= rate * first_moment / np.sqrt(second_moment)


@dataclass
class CascadePredictor(PatchPredictor):
    """A patch predictor that runs the full network only where the first stage is not confident."""

    first_stage_weights: list[Array] = field(default_factory=list)
    threshold_percent: int = 50
    margin: float = np.inf  # first-stage logits within this distance of `decision_logit` are deferred
    iou_by_threshold: dict[int, float] = field(default_factory=dict)

    alignment = CELL_SIZE_PX

    @property
    def decision_logit(self) -> float:
        """The logit at which a pixel becomes flood."""
        return to_logit((self.threshold_percent - 0.5) / 100)

    def fit(self, pair: ScenePair, threshold_percent: int) -> None:
        """Train the first stage on patches of `pair`, and set `margin` for `threshold_percent`."""
        rng, self.threshold_percent = np.random.default_rng(0), threshold_percent
        sizes = (18, *FIRST_STAGE_WIDTHS, 1)
        for size, width in zip(sizes, sizes[1:], strict=False):
            self.first_stage_weights += [
                (rng.normal(size=(size, width)) / size**0.5).astype("float32"),
                np.zeros(width, "float32"),
            ]
        if len(real_patches := _sample_patch_pool(pair, rng)) < 1000:
            return  # too few patches to validate a first stage, so every pixel is deferred
        pool = _add_synthetic_floods(real_patches, rng)

        def label_patches(indexes: Array) -> Array:
            return np.concatenate(list(map_parallel(self.predict_patches, np.array_split(pool[indexes], 8))))

        def sample_near_boundary(count: int, pool_size: int, spread: float) -> Array:
            distance = np.abs(_compute_logits(self.first_stage_weights, pool[:pool_size]) - self.decision_logit)
            return np.argsort(np.minimum(distance, 5 * spread) / spread - rng.gumbel(size=pool_size))[:count]

        indexes = np.concatenate(
            [
                rng.integers(len(real_patches), size=INITIAL_PATCH_COUNT // 2),
                rng.integers(len(real_patches), len(pool), INITIAL_PATCH_COUNT // 2),
            ]
        )
        targets = label_patches(indexes)
        _train_first_stage(self.first_stage_weights, pool[indexes], targets, 800, rng)
        boundary_indexes = sample_near_boundary(BOUNDARY_PATCH_COUNT, len(pool), 1.0)
        indexes, targets = (
            np.concatenate([indexes, boundary_indexes]),
            np.concatenate([targets, label_patches(boundary_indexes)]),
        )
        _train_first_stage(self.first_stage_weights, pool[indexes], targets, 5000, rng)
        held_out = np.setdiff1d(
            sample_near_boundary(4 * HELD_OUT_PATCH_COUNT, len(pool), 0.7), indexes, assume_unique=True
        )[:HELD_OUT_PATCH_COUNT]
        limits = -MAX_ABS_LOGIT, MAX_ABS_LOGIT
        errors = np.abs(
            np.clip(label_patches(held_out), *limits)
            - np.clip(_compute_logits(self.first_stage_weights, pool[held_out]), *limits)
        )
        self._set_margin(_compute_logits(self.first_stage_weights, real_patches), errors)

    def _set_margin(self, logits: Array, errors: Array) -> None:
        """Set the smallest margin within `MAX_FLIP_FRACTION`. A pixel flips if its error exceeds its distance."""

        def estimate_flip_fraction(boundary: float, margin: float) -> float:
            pixels_per_logit = np.count_nonzero(np.abs(logits - boundary) < 1) / 2 + 5
            return float(
                pixels_per_logit * np.maximum(errors - margin, 0).mean() / (np.count_nonzero(logits > boundary) + 5)
            )

        margins = np.geomspace(0.02, 2 * MAX_ABS_LOGIT, 100)
        self.margin = float(
            next(
                margin for margin in margins if estimate_flip_fraction(self.decision_logit, margin) <= MAX_FLIP_FRACTION
            )
        )
        self.iou_by_threshold = {
            percent: round(max(1 - estimate_flip_fraction(to_logit((percent - 0.5) / 100), 0), 0), 4)
            for percent in range(5, 100, 5)
        }

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key not in ("first_stage_function", "batch_size")}

    @functools.cached_property
    def first_stage_function(self) -> Callable[[Array], Array]:
        layers = [*(f"hidden{index}" for index in range(len(FIRST_STAGE_WIDTHS))), "head"]
        names = [f"{layer}/{weight_name}" for layer in layers for weight_name in ("kernel", "bias")]
        return selection.compile_network(
            FIRST_STAGE_ARCHITECTURE, dict(zip(names, self.first_stage_weights, strict=True)), self.device
        )

    def compute_logits(self, image: Array, requested_mask: Array, window: PixelWindow, counts: CascadeCounts) -> Array:
        logits = run_sliding_network(self.first_stage_function, image, 256 * self.batch_size)
        distance, first_stage_flood = np.abs(logits - self.decision_logit), logits > self.decision_logit
        deferred, cells = requested_mask & (distance < self.margin), list(window.iter_tiles(CELL_SIZE_PX))
        accepted, spot_checked, least_confident = (
            requested_mask & ~deferred,
            np.zeros_like(deferred),
            np.zeros_like(deferred),
        )
        confidence = np.where(accepted, distance, np.inf)
        for cell in cells:
            cell_slices = cell.get_slices_in(window)
            spot_checked[cell_slices].flat[np.random.default_rng(cell[:2]).integers(cell.size)] = True
            least_confident[cell_slices].flat[confidence[cell_slices].argmin()] = True
        spot_checked &= accepted
        pending, evaluated, error_count = (
            deferred | spot_checked | least_confident & accepted,
            np.zeros_like(deferred),
            None,
        )
        while pending.any():
            for index, predictions in self.predict_masked_pixels(image, pending):
                logits[index] = predictions
            evaluated |= pending
            flipped = pending & ((logits > self.decision_logit) != first_stage_flood)
            error_count = np.count_nonzero(flipped & spot_checked) if error_count is None else error_count
            # A flip near or beyond the margin shows that the first stage is less accurate in this cell.
            rows, cols = np.nonzero(flipped & (distance > 0.75 * self.margin))
            pending = np.zeros_like(deferred)
            for row, col in zip(rows.tolist(), cols.tolist(), strict=True):
                neighbour_slices = np.s_[
                    row // CELL_SIZE_PX * CELL_SIZE_PX : (row // CELL_SIZE_PX + 1) * CELL_SIZE_PX,
                    col // CELL_SIZE_PX * CELL_SIZE_PX : (col // CELL_SIZE_PX + 1) * CELL_SIZE_PX,
                ]
                pending[neighbour_slices] |= distance[neighbour_slices] < 2 * distance[row, col]
            pending &= requested_mask & ~evaluated
        totals = {"pixels": requested_mask, "to_model": evaluated, "checked": spot_checked}
        counts |= {key: int(np.count_nonzero(mask)) for key, mask in totals.items()} | {
            "disagreed": int(error_count or 0)
        }
        return logits

    def build_metadata(self, counts: CascadeCounts) -> InferenceMetadata:
        checked_count = counts.get("checked", 0)
        cascade = CascadeMetadata(
            threshold=self.threshold_percent / 100,
            share_to_model=counts.get("to_model", 0) / max(counts.get("pixels", 0), 1),
            checked_pixels=checked_count,
            agreement=1 - counts["disagreed"] / checked_count if checked_count else None,
            estimated_iou_at_other_thresholds=self.iou_by_threshold,
        )
        return replace(super().build_metadata(counts), screen=cascade)
