"""Fine-tune a model within a time budget, and evaluate it on held-out regions."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from floodcore.datasets import splits
from floodcore.datasets.labeled import LabeledRegion, open_labeled_dataset
from floodcore.errors import InputError
from floodcore.evaluation import scoring
from floodcore.io import archives
from floodcore.io.raster import limit_gdal_cache
from floodcore.messages.catalog import Message
from floodcore.models import DEFAULT_MODEL, cards, checkpoints, leakage, store
from floodcore.models.architectures import CONTEXT_NETWORK
from floodcore.models.cards import TrainingMetrics, TrainingSummary, TuningSummary
from floodcore.models.registry import FloodModel, find_model, open_model
from floodcore.models.training_config import TrainingConfig
from floodcore.rendering import raster
from floodcore.results.classes import DEFAULT_THRESHOLD
from floodcore.results.metrics import ConfusionMatrix, classify_errors
from floodcore.runtime import keras_runtime, selection
from floodcore.runtime.device import Device
from floodcore.sar.units import to_grayscale
from floodcore.scenes.options import Reading
from floodcore.training import configs, replay, significance
from floodcore.training.context_tuning import build_corrected_examples
from floodcore.types import Array, PathLike, Paths
from floodcore.utils import filesystem
from floodcore.utils.concurrency import map_parallel
from floodcore.utils.progress import ProgressCallback, ignore_progress

SPLIT_FRACTIONS = (0.1, 0.2)  # validation, test
MAX_TILES = 500
MAX_PIXELS = 60_000_000
MAX_VALIDATION_REGIONS = 24
MAX_DURATION_S = 6 * 3600
MAX_SLOW_MODEL_PIXELS = 16_000
MIN_STEPS_PER_REPORT = 8  # a validation costs several steps
ERROR_IMAGE_COUNT = 4


def _evaluate_regions(
    model: FloodModel, test_regions: list[LabeledRegion], device: str
) -> tuple[list[ConfusionMatrix], list[Array]]:
    """Return a confusion matrix and an RGB error image for each of `test_regions`."""
    pixel_count = sum(region.window.size for region in test_regions)
    stride = scoring.compute_stride(pixel_count, MAX_SLOW_MODEL_PIXELS) if model.architecture.uses_cascade else 1

    def evaluate_region(region: LabeledRegion) -> tuple[ConfusionMatrix, Array]:
        window_result = next(scoring.iter_labeled_windows(model, region, stride, device))
        chip = region.pair.read(window_result.window)
        grayscale = to_grayscale(chip.after[0], chip.valid, chip.bands[0])
        errors = classify_errors(window_result.pixel_values, np.asarray(window_result.labels), DEFAULT_THRESHOLD)
        errors = cv2.erode(errors, np.ones((stride, stride), "uint8"))  # spread each lattice point over its cell
        image = np.dstack([grayscale] * 3)
        for value in (1, 2, 3):
            image[errors == value] = raster.ERROR_CLASSES[value][1][:3]
        return window_result.histogram.compute_confusion_matrix(DEFAULT_THRESHOLD), cv2.resize(
            image, (256, 256), interpolation=cv2.INTER_NEAREST
        )

    evaluations = list(map_parallel(evaluate_region, test_regions))
    return [matrix for matrix, _ in evaluations], [image for _, image in evaluations]


def _save_error_images(directory: Path, matrices: list[ConfusionMatrix], images: dict[str, list[Array]]) -> None:
    """Write, for each stage in `images`, a strip of the test regions with the most flood or error pixels."""
    selected_indexes = np.argsort([-(matrix.tp + matrix.fp + matrix.fn) for matrix in matrices])[:ERROR_IMAGE_COUNT]
    for stage, region_images in images.items() if matrices else ():
        strip = np.hstack(
            [np.pad(region_images[index], [(0, 0), (0, 6), (0, 0)], constant_values=255) for index in selected_indexes]
        )
        (directory / f"errors_{stage}.png").write_bytes(raster.encode_png(strip))


def _tune_checkpoint(
    parent: FloodModel,
    split: splits.DatasetSplit,
    config: TrainingConfig,
    seconds: float,
    output_path: Path,
    device: Device,
    progress: ProgressCallback,
    on_report: Callable[[TrainingMetrics], None],
) -> TrainingSummary:
    """Fine-tune `parent` on `split` for at most `seconds`, and write the checkpoint to `output_path`."""
    architecture = parent.architecture
    bands = split.training[0].pair.bands
    checkpoint = parent.get_weights_path(bands).read_bytes()
    network = trainer = keras_runtime.load_network(architecture, checkpoint, parent.name, config.seed)
    from floodcore.models.networks.context import build_local_trainer
    from floodcore.training.loop import DEFAULT_REPORT_COUNT, fit_network, freeze_batch_norm

    build_examples = split.build_examples
    if checkpoints.identify_network(architecture, checkpoint) == CONTEXT_NETWORK:
        trainer, run_context_path = build_local_trainer(network), network.get_layer("context").predict_on_batch
        build_examples = functools.partial(build_corrected_examples, run_context_path=run_context_path)
    user_examples = build_examples(split.training)
    validation_examples = build_examples((split.validation or split.training)[:MAX_VALIDATION_REGIONS])
    loader = replay.create_tuning_loader(
        architecture,
        freeze_batch_norm(trainer),
        architecture.get_input_type(bands),
        user_examples,
        validation_examples,
        config,
    )
    stage = Message("tuning", device=device.description)
    training = fit_network(
        trainer,
        loader,
        config,
        "",
        on_report,
        None,
        seconds,
        lambda fraction_done: progress(0.05 + 0.9 * fraction_done, stage),
        min(math.ceil(config.steps / MIN_STEPS_PER_REPORT), DEFAULT_REPORT_COUNT),
    )
    checkpoints.write_weights(network, output_path)
    return training


def finetune(
    name: str,
    model: str | Path | FloodModel = DEFAULT_MODEL,
    *,
    dataset: PathLike | None = None,
    pre: Paths | None = None,
    post: Paths | None = None,
    reference: Paths | None = None,
    seconds: float = 60,
    learning_rate: float | None = None,
    batch: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    device: str = "auto",
    reading: Reading | None = None,
    models_folder: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    on_report: Callable[[TrainingMetrics], None] = lambda metrics: None,
) -> FloodModel:
    """Fine-tune a model to a region, and evaluate it on held-out labels.

    Args:
        name: The new model's name.
        model: The model to start from.
        dataset: A directory or a zip of labelled pairs. Pass either this, or the next three.
        pre, post, reference: One pair and its labels.
        seconds: The time budget, counted from the first step. It excludes reading the labels and the evaluation.
        learning_rate, batch, seed: Overrides of the default hyperparameters.
        steps: Stop after this many steps, if within the time budget. This makes a run reproducible.
        overwrite: Replace a user model of this name. A model that is no better never replaces its parent.
        models_folder: The directory of the user's models. By default, the one in FLOODCORE_HOME.
        device, reading, progress: As for `detect`.
        on_report: Called with each point of the learning curve.

    Returns:
        The new model. Its `card.tuning` holds the scores before and after, and a verdict.

    Example:
        >>> scenes = {"pre": "before.tif", "post": "after.tif", "reference": "truth.tif"}
        >>> tuned = floodcore.finetune("my-region", "cnn2d-1", **scenes, steps=20)
        >>> print(tuned.card.tuning.message)
    """
    parent = find_model(model, models_folder)
    directory = store.resolve_model_destination(name, overwrite, models_folder)
    if parent.architecture.family == "threshold":
        raise InputError("nothing_to_tune", parent.name)
    if not 0 < seconds <= MAX_DURATION_S:
        raise InputError("bad_time_budget", f"{seconds} seconds", longest_s=MAX_DURATION_S)
    config = configs.apply_overrides(
        configs.get_tuning_config(parent.architecture), learning_rate=learning_rate, batch=batch, steps=steps, seed=seed
    )
    compute_device = selection.select_device(device)
    progress(0, Message("reading_labels"))
    with (
        limit_gdal_cache(),
        archives.open_dataset_directory(dataset) as dataset_directory,
        filesystem.atomic_directory(directory) as staging_directory,
    ):
        max_tiles = min(int(4 * seconds) + 40, MAX_TILES)
        opened_tiles, dataset_name, skip_warnings = open_labeled_dataset(
            dataset_directory, pre, post, reference, reading, max_tiles
        )
        input_type = parent.architecture.get_input_type(opened_tiles[0][1].pair.bands)
        parent_extent = leakage.load_training_extent(parent)
        split = splits.split_dataset(
            opened_tiles, SPLIT_FRACTIONS, seed, dataset_name, parent_extent
        ).subsample_training(MAX_PIXELS)
        store.copy_weights(parent, staging_directory)
        progress(0.02, Message("loading_model"))
        with keras_runtime.train_on_device(compute_device):
            training = _tune_checkpoint(
                parent,
                split,
                config,
                seconds,
                staging_directory / f"{input_type}.npz",
                compute_device,
                progress,
                on_report,
            )
        progress(0.95, Message("judging"))
        before, images_before = _evaluate_regions(parent, split.test, device)
        after, images_after = _evaluate_regions(replace(parent, directory=staging_directory), split.test, device)
        _save_error_images(staging_directory, before, {"before": images_before, "after": images_after})
        tuning_verdict, message = significance.assess_improvement(
            before, after, training.steps, parent.name, split.advice
        )
        warnings = leakage.build_leakage_warnings(
            parent, (region.detect_leakage(parent_extent) for region in split.test)
        )
        warnings += split.warnings
        warnings += scoring.build_single_date_warnings(
            parent.architecture, any(region.is_single_date for region in split.test)
        )
        tuning = TuningSummary(
            data=dataset_name,
            input=input_type,
            recipe=replace(config, steps=training.steps),
            curve=training.curve,
            unit=split.unit,
            held_out=len(split.test),
            validated=len(split.validation),
            trained=len(split.training),
            verdict=tuning_verdict,
            before=ConfusionMatrix.sum_matrices(before).compute_scores() if split.test else None,
            after=ConfusionMatrix.sum_matrices(after).compute_scores() if split.test else None,
            message=" ".join([*warnings, message, *skip_warnings]),
            doubted=bool(warnings),
        )
        significance.check_replacement(parent.directory, directory, tuning)
        summary = f"{parent.name}, tuned for {cards.CHECKPOINT_INPUTS[input_type]} on {dataset_name}."
        card = replace(
            parent.card, format=cards.FORMAT_VERSION, summary=summary, parent=parent.name, tuning=tuning, scores={}
        )
        cards.write_card(staging_directory, card)
        (parent_extent | split.training_extent).write(staging_directory)
        store.resolve_model_destination(name, overwrite, models_folder)  # another run may have taken the name meanwhile
        progress(1, Message("done"))  # the last cancellation point before the directory is committed
    return open_model(directory)
