"""Fine-tuning loaders, which mix user labels with the parent's predictions on simulated scenes.

The replayed predictions prevent catastrophic forgetting.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from floodcore.models.architectures import Architecture
from floodcore.models.training_config import TrainingConfig
from floodcore.sar.chip import UNLABELLED, LabeledChip
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.training import loaders
from floodcore.training.loaders import Batch, DataLoader
from floodcore.training.sampling import simulate_example
from floodcore.types import Array

ParentPredictor = Callable[[Array], Array]  # inputs to logits
REPLAY_SCENE_COUNT, REPLAY_PATCH_COUNT, USER_PATCH_COUNT = 240, 9_000, 200_000
FLOODED_TOWN_FRACTION = 0.4
MIN_FLOODED_STREET_FRACTION = 0.08  # of the pixels of a flooded-town scene
MAX_REPLAY_SHIFT = 7.0
SUFFICIENT_LABEL_PIXELS = 1_000_000


def _to_probability(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def compute_replay_fraction(examples: list[LabeledChip], input_type: str) -> float:
    """Return the replayed fraction of a batch: higher for fewer labels, and halved for 8-bit input."""
    labeled_count = sum(np.count_nonzero(example.flood >= 0) for example in examples)
    fraction = float(np.interp(np.log10(max(labeled_count, 1)), [4, np.log10(SUFFICIENT_LABEL_PIXELS)], [0.6, 0.25]))
    return fraction / 2 if input_type == GRAYSCALE_BAND else fraction


def _simulate_flooded_town(rng: np.random.Generator, input_type: str, size: int) -> LabeledChip:
    while True:
        scene = simulate_example(rng, input_type, size=size, required_features=("town", "flood"))
        streets = (scene.flood == 1) & (scene.chip.after[0] > scene.chip.before[0])  # open water would darken
        if streets.mean() > MIN_FLOODED_STREET_FRACTION:
            return scene


@functools.lru_cache(2)  # simulating takes about 10 s, and a workshop tunes many times with one seed
def _simulate_replay_inputs(seed: int, input_type: str, size: int, count: int) -> tuple[Array, Array]:
    """Return the network inputs of `count` simulated scenes, and a random shift of the two logits for each.

    Flooded towns are oversampled, because user labels seldom include flooded streets.
    """
    rng = np.random.default_rng(seed)
    town_count = 0 if input_type == GRAYSCALE_BAND else round(FLOODED_TOWN_FRACTION * count)
    scenes = [_simulate_flooded_town(rng, input_type, size) for _ in range(town_count)]
    scenes += [simulate_example(rng, input_type, size=size) for _ in range(count - town_count)]
    shifts = rng.uniform(-MAX_REPLAY_SHIFT, MAX_REPLAY_SHIFT, (count, 1, 1, 2)).astype("float32")
    return np.stack([loaders.build_tile_arrays(scene)[0] for scene in scenes]), shifts


def _create_tile_loader(
    parent: ParentPredictor,
    input_type: str,
    user_examples: list[LabeledChip],
    validation_examples: list[LabeledChip],
    config: TrainingConfig,
) -> DataLoader:
    fraction = compute_replay_fraction(user_examples, input_type)
    tiles = [(loaders.build_tile_arrays(example, config.crop), example.flood.shape) for example in user_examples]
    inputs, shifts = _simulate_replay_inputs(config.seed, input_type, config.crop, REPLAY_SCENE_COUNT)
    if user_examples[0].corrections is not None:
        # The context path moves the decision boundary, so replay must preserve the logits over that whole range.
        inputs = np.concatenate([inputs, np.broadcast_to(shifts, (*inputs.shape[:3], 2))], -1)
    soft_targets = np.concatenate(
        [_to_probability(parent(chunk)) for chunk in np.split(inputs, REPLAY_SCENE_COUNT // 20)]
    )
    replay_count = max(round(config.batch * fraction), 1)

    def iter_batches(step: int) -> Iterator[Batch]:
        rng = np.random.default_rng([config.seed, step])
        while True:
            crops = [
                loaders.sample_random_crop(rng, tiles[i], config)
                for i in rng.integers(len(tiles), size=config.batch - replay_count)
            ]
            # The loss is a mean over labelled pixels, so replay labels are subsampled in proportion to the user's.
            density = np.mean([np.mean(y[..., 0] >= 0) for _, y in crops])
            replay_mask = rng.random((config.crop, config.crop, 1), "float32") < 2 * density + 0.01
            indexes = rng.integers(REPLAY_SCENE_COUNT, size=replay_count)
            yield loaders.stack_crops(
                crops
                + [
                    loaders.apply_random_rotation(rng, inputs[i], np.where(replay_mask, soft_targets[i], UNLABELLED))
                    for i in indexes
                ]
            )

    return DataLoader(iter_batches, loaders.build_full_tile_batches(validation_examples), len(tiles))


def _create_patch_loader(
    parent: ParentPredictor,
    input_type: str,
    user_examples: list[LabeledChip],
    validation_examples: list[LabeledChip],
    config: TrainingConfig,
) -> DataLoader:
    rng = np.random.default_rng(config.seed)
    x, y = loaders.sample_uniform_patches(rng, user_examples, USER_PATCH_COUNT)
    inputs, _ = loaders.sample_uniform_patches(
        rng, [simulate_example(rng, input_type, size=96) for _ in range(REPLAY_SCENE_COUNT)], REPLAY_PATCH_COUNT
    )
    soft_targets = np.concatenate([_to_probability(parent(chunk)) for chunk in np.array_split(inputs, 30)])
    replay_count = max(round(config.batch * compute_replay_fraction(user_examples, input_type)), 1)

    def iter_batches(step: int) -> Iterator[Batch]:
        rng = np.random.default_rng([config.seed, step])
        while True:
            user_indexes, replay_indexes = (
                rng.integers(len(x), size=config.batch - replay_count),
                rng.integers(len(inputs), size=replay_count),
            )
            yield loaders.concatenate_batches(
                [
                    (loaders.apply_random_rotation(rng, x[user_indexes], axes=(1, 2))[0], y[user_indexes]),
                    (inputs[replay_indexes], soft_targets[replay_indexes]),
                ]
            )

    return DataLoader(iter_batches, [loaders.sample_uniform_patches(rng, validation_examples, 2500)], len(x))


def create_tuning_loader(
    architecture: Architecture,
    parent: ParentPredictor,
    input_type: str,
    user_examples: list[LabeledChip],
    validation_examples: list[LabeledChip],
    config: TrainingConfig,
) -> DataLoader:
    return (_create_tile_loader if architecture.family == "tile" else _create_patch_loader)(
        parent, input_type, user_examples, validation_examples, config
    )
