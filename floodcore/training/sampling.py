"""Samplers of training examples: simulated pairs mixed with real tiles, or the user's tiles."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from floodcore.datasets import training_sets
from floodcore.models.architectures import CALIBRATED
from floodcore.sar.chip import LabeledChip, create_grayscale_chip
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.simulation.generator import SceneFeature, simulate_pair
from floodcore.simulation.sensor import stretch_to_grayscale
from floodcore.simulation.sources import SimulationAssets
from floodcore.simulation.textures import apply_gaussian_blur, sample_log_uniform
from floodcore.types import Array

REAL_GRAYSCALE_FRACTION = 0.7
PIXEL_LABEL_FRACTION = 0.5  # of simulated 8-bit examples; the real ones are all smoothed, with generalised labels
# In a 3 x 3 patch, shallow flood resembles darkened dry land, which is so common in the examples that a network would
# classify such flood as dry. This offset maximises the flood IoU on the validation scenes.
PATCH_LOGIT_OFFSET = -0.8


@dataclass(frozen=True, eq=False)
class ExampleSampler:
    """A random source of training examples, with a fixed validation set."""

    sample_example: Callable[[Generator], LabeledChip]
    validation: list[LabeledChip]
    description: str
    prior_logit_offset: float = 0.0  # log ratio of the flood prior in the examples to that in a full scene


def create_list_sampler(training: list[LabeledChip], validation: list[LabeledChip], description: str) -> ExampleSampler:
    return ExampleSampler(lambda rng: training[rng.integers(len(training))], validation, description)


def select_band(example: LabeledChip, band: str) -> LabeledChip:
    return replace(example, chip=example.chip.select_band(band))


def simulate_example(
    rng: Generator,
    input_type: str,
    assets: SimulationAssets | None = None,
    size: int = 192,
    required_features: Collection[SceneFeature] = (),
) -> LabeledChip:
    """Return a simulated example with the bands and units of `input_type`."""
    if input_type == GRAYSCALE_BAND:
        has_pixel_labels = rng.random() < PIXEL_LABEL_FRACTION
        example = simulate_pair(
            rng,
            2 * size if has_pixel_labels else size,
            assets,
            has_pixel_labels=has_pixel_labels,
            required_features=required_features,
        )
        if has_pixel_labels:  # decimate, so that adjacent pixels have uncorrelated speckle
            decimate = itemgetter(np.s_[..., ::2, ::2])
            example = LabeledChip(
                example.chip.apply_transform(decimate), decimate(example.flood), decimate(example.water)
            )
        return replace(example, chip=stretch_to_grayscale(rng, example.chip, should_blur=not has_pixel_labels))
    band = input_type.upper() if input_type in ("vv", "vh") else str(rng.choice(["", "VV", "VH"], p=[0.66, 0.18, 0.16]))
    while True:  # some real sites have only VV
        # In a 3 x 3 patch, a clearing is indistinguishable from a shallow flood, so patch networks get none.
        example = simulate_pair(
            rng, size, assets, allow_clearings=input_type not in ("vv", "vh"), required_features=required_features
        )
        if not band or band in example.chip.bands:
            return select_band(example, band) if band else example


def _augment_grayscale_example(rng: Generator, example: LabeledChip) -> LabeledChip:
    """Return the 8-bit `example` with a random scale, blur, noise and contrast stretch."""
    size = int(len(example.flood) * sample_log_uniform(rng, 0.75, 1.35))

    def resize_array(values: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
        return cv2.resize(values, (size, size), interpolation=interpolation)

    def augment_image(image: Array) -> Array:
        values = resize_array(image) / 255
        if rng.random() < 0.3:
            values = apply_gaussian_blur(values, rng.uniform(0.5, 1.2))
        if rng.random() < 0.3:
            values += (
                apply_gaussian_blur(rng.standard_normal(values.shape, "float32"), 0.8)
                * rng.uniform(0, 1.2)
                * values.std()
            )
        values = np.clip(values, 0, 1) ** sample_log_uniform(rng, 0.75, 1.33)
        low, high = rng.uniform(-0.05, 0.2), rng.uniform(0.75, 1.05)
        return np.clip(low + values * (high - low) if rng.random() < 0.6 else values, 0, 1) * 255

    before, after = example.chip.before[0], example.chip.after[0]
    flood, water = (resize_array(label, cv2.INTER_NEAREST_EXACT) for label in (example.flood, example.water))
    random_draw = rng.random()
    if random_draw < 0.08:  # nothing changed, or the water receded
        before, after, flood = (before if random_draw < 0.04 else after), before, np.zeros_like(flood)
    return LabeledChip(
        create_grayscale_chip(augment_image(before), augment_image(after), np.ones(flood.shape, bool)), flood, water
    )


@functools.lru_cache(1)
def create_bundled_sampler(input_type: str, data_directory: Path) -> ExampleSampler:
    """Return the sampler that the bundled weights for `input_type` are trained with. It reads no test data."""
    assets, validation_assets = (
        training_sets.load_simulation_assets(data_directory, False),
        training_sets.load_simulation_assets(data_directory, True),
    )
    rng = np.random.default_rng(2**31)
    if input_type != GRAYSCALE_BAND:
        site_names = ", ".join(site.name for site in assets.sites)
        return ExampleSampler(
            lambda rng: simulate_example(rng, input_type, assets),
            [simulate_example(rng, input_type, validation_assets) for _ in range(300)],
            "Real dry pairs, as they are and with simulated floods put into them, and wholly simulated pairs. Textures"
            f" and flood outlines are from ombria/train. The real places are {site_names}.",
            0 if input_type == CALIBRATED else PATCH_LOGIT_OFFSET,
        )
    images = training_sets.load_grayscale_examples(data_directory, False)

    def sample_example(rng: Generator) -> LabeledChip:
        if rng.random() < REAL_GRAYSCALE_FRACTION:
            return _augment_grayscale_example(rng, images[rng.integers(len(images))])
        return simulate_example(rng, GRAYSCALE_BAND, assets)

    return ExampleSampler(
        sample_example,
        training_sets.load_grayscale_examples(data_directory, True)
        + [simulate_example(rng, GRAYSCALE_BAND, validation_assets, 256) for _ in range(20)],
        f"{len(images)} real pairs from ombria/train, mixed with simulated pairs stretched to 8 bits.",
    )
