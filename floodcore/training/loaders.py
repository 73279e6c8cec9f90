"""Data loaders: crops for tile networks, and class-balanced patches for pixel networks."""

import functools
import itertools
import math
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from floodcore.models.architectures import Architecture
from floodcore.models.training_config import TrainingConfig
from floodcore.models.transforms import build_patch_input, build_tile_input, extract_patches
from floodcore.sar.chip import UNLABELLED, Chip, LabeledChip
from floodcore.training.sampling import ExampleSampler
from floodcore.types import Array

Batch = tuple[Array, Array]  # inputs, and targets with flood first on the last axis
PaddedTile = tuple[Batch, tuple[int, ...]]  # a tile, and its shape before padding
POOL_SIZE = 2500
NEW_EXAMPLES_PER_BATCH = 1
MAX_VIEW_SHIFT_PX = 12
PATCH_SOURCE_EXAMPLES = 1500
PIXELS_PER_CLASS = 250_000
VALIDATION_BATCH_SIZE = 4096


@dataclass(frozen=True)
class DataLoader:
    """An infinite stream of training batches, and a fixed list of validation batches."""

    iter_batches: Callable[[int], Iterator[Batch]]  # takes the first step
    validation: list[Batch]
    epoch_size: int  # samples in an epoch
    # Both offsets are added to the flood logit in the loss, so that the network learns the prior of a full scene.
    prior_logit_offset: float = 0.0  # for the over-representation of flood in all examples
    sampling_logit_offset: float = 0.0  # for the class balancing of the training batches


def build_tile_arrays(example: LabeledChip, min_size: int = 64) -> Batch:
    """Return the input and targets of `example`, padded with unlabelled pixels to a multiple of 64."""
    x, y = build_tile_input(example.chip), np.stack([example.flood, example.water], -1)
    if example.corrections is not None:
        x = np.concatenate([x, example.corrections], -1, dtype="float16")
    y = np.where(example.chip.valid[..., None], y, UNLABELLED).astype("float16")
    padding = [(0, max(-size % 64, min_size - size)) for size in x.shape[:2]] + [(0, 0)]
    return np.pad(x, padding), np.pad(y, padding, constant_values=UNLABELLED)


def apply_random_rotation(rng: Generator, *arrays: Array, axes: tuple[int, int] = (0, 1)) -> list[Array]:
    rotations, should_flip = int(rng.integers(4)), rng.random() < 0.5
    return [np.rot90(np.flip(array, axes[0]) if should_flip else array, rotations, axes) for array in arrays]


def sample_random_crop(rng: Generator, tile: PaddedTile, config: TrainingConfig) -> list[Array]:
    """Return a random crop of `tile`. Offsets are biased towards the border, which is otherwise undersampled."""
    (arrays, shape), size = tile, config.crop
    top, left = (
        int(np.clip(rng.integers(-16, max(length - size, 0) + 17), 0, max(length - size, 0))) for length in shape
    )
    crops = [array[top : top + size, left : left + size] for array in arrays]
    return apply_random_rotation(rng, *crops) if config.augment else crops


def sample_paired_views(
    rng: Generator, tile: PaddedTile, config: TrainingConfig, batch_index: int
) -> list[list[Array]]:
    """Return two overlapping crops of `tile`, for positions `batch_index` and `batch_index + 1` of a batch.

    The targets have an extra channel: in the second view, the flat batch index of the same pixel in the first, or -1.
    """
    (x, y), shape = tile
    size = config.crop
    pixel_ids = np.arange(x.shape[0] * x.shape[1], dtype="int32").reshape(x.shape[:2])
    max_offset = np.maximum(np.subtract(shape, size), 0)
    corner = rng.integers(-16, max_offset + 17)
    views = []
    for top, left in (
        np.clip(corner, 0, max_offset),
        np.clip(corner + rng.integers(-MAX_VIEW_SHIFT_PX, MAX_VIEW_SHIFT_PX, 2), 0, max_offset),
    ):
        views.append(
            apply_random_rotation(rng, *(array[top : top + size, left : left + size] for array in (x, y, pixel_ids)))
        )
    flat_indexes = np.full(pixel_ids.size, -1, "float32")
    flat_indexes[views[0][2].ravel()] = np.arange(size * size) + batch_index * size * size
    correspondences = np.full((size, size), -1, "float32"), flat_indexes[views[1][2]]
    return [
        [view[0], np.dstack([view[1], correspondence])]
        for view, correspondence in zip(views, correspondences, strict=True)
    ]


def stack_crops(crops: list[list[Array]]) -> Batch:
    x, y = zip(*crops, strict=True)
    return np.stack(x, dtype="float32"), np.stack(y, dtype="float32")


def build_full_tile_batches(examples: list[LabeledChip]) -> list[Batch]:
    return [(x[None].astype("float32"), y[None].astype("float32")) for x, y in map(build_tile_arrays, examples)]


def create_tile_loader(sampler: ExampleSampler, config: TrainingConfig) -> DataLoader:
    """Return a loader of random crops. Simulation is slower than training, so examples are reused from a pool."""

    def iter_batches(step: int) -> Iterator[Batch]:
        rng = np.random.default_rng([config.seed, step])
        pool: deque[tuple[weakref.ref[LabeledChip], PaddedTile]] = deque(maxlen=POOL_SIZE)
        while True:
            for _ in range(NEW_EXAMPLES_PER_BATCH if pool else 10 * config.batch):
                example = sampler.sample_example(rng)
                # A user's tile is sampled many times, and a copy per sample would take gigabytes.
                cached_tile = next((tile for source, tile in pool if source() is example), None)
                pool.append(
                    (
                        weakref.ref(example),
                        cached_tile or (build_tile_arrays(example, config.crop), example.flood.shape),
                    )
                )
            tiles = [pool[index][1] for index in rng.integers(len(pool), size=config.batch)]
            if config.steadiness:
                batch_indexes = range(0, config.batch, 2)
                yield stack_crops(
                    [
                        crop
                        for batch_index in batch_indexes
                        for crop in sample_paired_views(rng, tiles[batch_index], config, batch_index)
                    ]
                )
            else:
                yield stack_crops([sample_random_crop(rng, tile, config) for tile in tiles])

    return DataLoader(
        iter_batches, build_full_tile_batches(sampler.validation), config.batch * 100, sampler.prior_logit_offset
    )


def extract_chip_patches(chip: Chip, rows: Array, cols: Array) -> Array:
    image = np.pad(build_patch_input(chip), [(1, 1), (1, 1), (0, 0)])
    return extract_patches(image, rows + 1, cols + 1)


def sample_pixels(rng: Generator, example: LabeledChip, flood_rate: float, dry_rate: float) -> Batch:
    """Return patches and targets of labelled pixels, sampled with probability `flood_rate` or `dry_rate`."""
    is_labeled = example.chip.valid & (example.flood >= 0)
    rate = np.where(example.flood >= 0.5, flood_rate, dry_rate)
    rows, cols = np.nonzero(is_labeled & (rng.random(is_labeled.shape, "float32") < rate))
    return extract_chip_patches(example.chip, rows, cols), example.flood[rows, cols, None].astype("float32")


def concatenate_batches(batches: list[Batch]) -> Batch:
    x, y = zip(*batches, strict=True)
    return np.concatenate(x), np.concatenate(y)


def sample_uniform_patches(rng: Generator, examples: list[LabeledChip], count: int) -> Batch:
    """Return about `count` labelled patches, with the class distribution of `examples`."""
    rate = min(count / max(sum(np.count_nonzero(example.flood >= 0) for example in examples), 1), 1)
    return concatenate_batches([sample_pixels(rng, example, rate, rate) for example in examples])


@functools.lru_cache(1)
def _sample_balanced_patches(sampler: ExampleSampler, seed: int) -> tuple[Batch, float]:
    """Return approximately class-balanced patches, and the log ratio of the flood and dry sampling rates."""
    rng = np.random.default_rng(seed)
    sample_labels = [sampler.sample_example(rng).flood for _ in range(100)]
    counts = [
        np.mean([np.count_nonzero(predicate(label)) for label in sample_labels])
        for predicate in (lambda y: y >= 0.5, lambda y: y == 0)
    ]
    flood_rate, dry_rate = (min(PIXELS_PER_CLASS / PATCH_SOURCE_EXAMPLES / max(float(count), 1), 1) for count in counts)
    pixels = concatenate_batches(
        [sample_pixels(rng, sampler.sample_example(rng), flood_rate, dry_rate) for _ in range(PATCH_SOURCE_EXAMPLES)]
    )
    return pixels, float(np.log(flood_rate / dry_rate))


def create_patch_loader(sampler: ExampleSampler, config: TrainingConfig) -> DataLoader:
    (x, y), logit_offset = _sample_balanced_patches(sampler, config.seed)

    def iter_batches(step: int) -> Iterator[Batch]:
        rng = np.random.default_rng([config.seed, step])
        while True:
            indexes = rng.integers(len(x), size=config.batch)
            yield (apply_random_rotation(rng, x[indexes], axes=(1, 2))[0] if config.augment else x[indexes]), y[indexes]

    validation = sample_uniform_patches(np.random.default_rng(config.seed), sampler.validation, 8000)
    return DataLoader(iter_batches, [validation], len(x), sampler.prior_logit_offset, logit_offset)


def create_epoch_loader(training: Batch, validation: Batch, config: TrainingConfig) -> DataLoader:
    """Return a loader of every patch once per epoch. The order depends only on the seed, so resuming is exact."""
    x, y = training
    steps_per_epoch = math.ceil(len(x) / config.batch)

    def iter_batches(step: int) -> Iterator[Batch]:
        first_epoch, skipped_steps = divmod(step, steps_per_epoch)
        for epoch in itertools.count(first_epoch):
            order = np.random.default_rng([config.seed, epoch]).permutation(len(x))
            for indexes in np.resize(order, (steps_per_epoch, config.batch))[
                skipped_steps if epoch == first_epoch else 0 :
            ]:
                yield x[indexes], y[indexes]

    validation_chunks = (np.array_split(array, math.ceil(len(array) / VALIDATION_BATCH_SIZE)) for array in validation)
    return DataLoader(iter_batches, list(zip(*validation_chunks, strict=True)), steps_per_epoch * config.batch)


def create_loader(architecture: Architecture, sampler: ExampleSampler, config: TrainingConfig) -> DataLoader:
    return (create_tile_loader if architecture.family == "tile" else create_patch_loader)(sampler, config)
