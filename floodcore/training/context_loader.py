"""The data loader of the context path: worker processes simulate scenes, and run the local network on them.

Simulating a scene takes longer than training on it, so each is used several times until a newer one replaces it.
"""

import functools
import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import loky
import numpy as np
from numpy.random import Generator

from floodcore.datasets import training_sets
from floodcore.models import DEFAULT_MODEL, transforms
from floodcore.models.architectures import (
    ARCHITECTURES,
    CONTEXT_STAGE,
    DECODER_HALO_PX,
    HALO_PX,
    OVERVIEW_FACTOR,
    TOKEN_SIZE_PX,
)
from floodcore.models.checkpoints import Weights
from floodcore.models.training_config import TrainingConfig
from floodcore.runtime import openvino
from floodcore.sar.chip import UNLABELLED, LabeledChip
from floodcore.simulation.generator import SceneFeature
from floodcore.simulation.regional import REGION_SIZE, simulate_region
from floodcore.training.loaders import Batch, DataLoader, concatenate_batches
from floodcore.training.sampling import select_band
from floodcore.utils.concurrency import get_cpu_count, map_ordered

POOL_SIZE = 2500
SINGLE_BAND_FRACTION = 0.4  # of the scenes, which are used with one polarisation too
MAX_SHIFT_CELLS = TOKEN_SIZE_PX // OVERVIEW_FACTOR
PAIRED_FRACTION = 0.5  # of the odd samples, which are a second view of the scene before them
MAX_VALIDATION_SCENES = 144
# One validation scene in three is a hard case.
VALIDATION_CASES: tuple[tuple[SceneFeature, ...], ...] = (
    ("frozen plain",),
    ("flood", "dry districts"),
    ("flood", "wet fields"),
    *[()] * 6,
)


class _SceneSimulator:
    """The state of one worker process."""

    instance: _SceneSimulator

    def __init__(self, data_directory: Path, weights: Weights) -> None:
        cv2.setNumThreads(1)
        # Both sets are loaded now, because loky restarts a worker whose memory grows later.
        self.assets = {
            is_validation: training_sets.load_regional_assets(data_directory, is_validation)
            for is_validation in (False, True)
        }
        self.run_local_network = openvino.compile_graph(ARCHITECTURES[DEFAULT_MODEL].name, weights, 1, 1)
        _SceneSimulator.instance = self

    def summarize_example(self, example: LabeledChip) -> Batch:
        """Return the overview with the local logits, and the labels. Both are sampled at the centre of each cell."""
        channels = transforms.build_tile_channels(example.chip)
        cells = self.run_local_network(np.pad(channels, [(0, 0), (HALO_PX,) * 2, (HALO_PX,) * 2])[None])[0]
        first, step = DECODER_HALO_PX // 4 + 1, OVERVIEW_FACTOR // 4
        probabilities = np.moveaxis(cells[:2, first:-2:step, first:-2:step], 0, 2).clip(1e-6, 1 - 1e-6)
        overview = cv2.resize(cv2.merge(list(channels)), probabilities.shape[1::-1], interpolation=cv2.INTER_AREA)
        centres = (slice(OVERVIEW_FACTOR // 2, None, OVERVIEW_FACTOR),) * 2
        return (
            np.dstack([overview, np.log(probabilities / (1 - probabilities))]),
            np.dstack([example.flood[centres], example.water[centres]]),
        )


def _simulate_scenes(is_validation: bool, *seed: int) -> list[Batch]:
    """Return one simulated scene, and perhaps a copy of it with one polarisation."""
    simulator, rng = _SceneSimulator.instance, np.random.default_rng([is_validation, *seed])
    required_features = VALIDATION_CASES[seed[-1] % len(VALIDATION_CASES)] if is_validation else ()
    examples = [simulate_region(rng, REGION_SIZE, simulator.assets[is_validation], required_features)]
    if len(examples[0].chip.bands) == 2 and rng.random() < SINGLE_BAND_FRACTION:
        examples.append(select_band(examples[0], str(rng.choice(examples[0].chip.bands))))
    return [simulator.summarize_example(example) for example in examples]


def _add_calibration_error(rng: Generator, scene: Batch) -> Batch:
    x, y = scene
    offsets_db = rng.normal(0, 0.4) + rng.normal(0, 0.25, 2).repeat(2) + np.tile(rng.normal(0, 0.2, 2), 2)
    overview = x[..., :4]
    has_band = overview.max((0, 1)) < transforms.MISSING_BAND_VALUE - 0.1
    errors = (overview != 0) * (has_band * offsets_db / transforms.SCALE_DB).astype("float32")
    return np.dstack([overview + errors, x[..., 4:]]), y


def build_batch(rng: Generator, scenes: list[Batch]) -> Batch:
    """Return `scenes` at random offsets from the token grid, for `context.build_context_trainer`.

    The third channel of the targets is for the consistency loss, as in `loaders.sample_paired_views`.
    """
    size = len(scenes[0][0])
    padded_size = size + MAX_SHIFT_CELLS
    inputs = np.zeros((len(scenes), padded_size, padded_size, 6), "float32")
    targets = np.full((len(scenes), 2, padded_size, padded_size, 3), UNLABELLED, "float32")
    flat_indexes = np.arange(targets[..., 0].size).reshape(targets.shape[:-1])
    positions = [
        np.s_[top : top + size, left : left + size]
        for top, left in rng.integers(MAX_SHIFT_CELLS + 1, size=(len(scenes), 2))
    ]
    for index, position in enumerate(positions):
        if index % 2 and rng.random() < PAIRED_FRACTION:
            targets[index, 0, *position, 2] = flat_indexes[index - 1, 0, *positions[index - 1]]
        else:
            x, y = _add_calibration_error(rng, scenes[index])
        inputs[index, *position], targets[index, :, *position, :2] = x, y
    return inputs, targets.reshape(len(scenes), 2 * padded_size, padded_size, 3)


def describe_scenes(data_directory: Path) -> str:
    """Return the description of the training data for the model card."""
    names = ", ".join(site.name for site in training_sets.load_regional_assets(data_directory, False).sites)
    return (
        f"`floodcore train --inputs {CONTEXT_STAGE}` trains the context path on the frozen local network."
        f" Simulated scenes of {REGION_SIZE} x {REGION_SIZE} pixels, over half of them on real terrain. Textures and"
        f" flood outlines are from ombria/train. The real scenes are {names}."
    )


@contextmanager
def open_context_loader(data_directory: Path, local_weights: Weights, config: TrainingConfig) -> Iterator[DataLoader]:
    """Start the worker processes, and stop them on exit. Each step takes one new scene."""
    worker_count = get_cpu_count()
    # The standard library's workers would run the caller's script again, and with it this training.
    executor = loky.ProcessPoolExecutor(
        worker_count, initializer=_SceneSimulator, initargs=(data_directory, local_weights)
    )

    def iter_scenes(is_validation: bool, *seed: int) -> Iterator[list[Batch]]:
        submit = functools.partial(executor.submit, _simulate_scenes, is_validation, *seed)
        return map_ordered(submit, itertools.count(), 2 * worker_count)

    def iter_batches(first_step: int) -> Iterator[Batch]:
        rng = np.random.default_rng([config.seed, first_step])
        pool: deque[Batch] = deque(maxlen=POOL_SIZE)
        for scenes in iter_scenes(False, config.seed, first_step):
            pool.extend(scenes)
            if len(pool) >= config.batch:
                yield build_batch(rng, [pool[index] for index in rng.integers(len(pool), size=config.batch)])

    try:
        validation_scenes = itertools.islice(iter_scenes(True), min(config.steps or 1, MAX_VALIDATION_SCENES))
        validation = concatenate_batches(
            [
                (x[None], np.concatenate([y, np.full_like(y, UNLABELLED)])[None])  # no map uses the auxiliary output
                for x, y in itertools.chain.from_iterable(validation_scenes)
            ]
        )
        yield DataLoader(iter_batches, [validation], POOL_SIZE)
    finally:
        executor.shutdown(kill_workers=True)
