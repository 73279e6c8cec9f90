"""Run the paper's experiment: train its networks, and score them on a random split and on held-out regions."""

import functools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from floodcore.datasets import labeled, splits
from floodcore.datasets.labeled import OpenedTiles
from floodcore.errors import InputError
from floodcore.experiments import results, sampling
from floodcore.experiments.results import WORK_DIRECTORY, Experiment, TrialResult
from floodcore.experiments.sampling import PixelSample
from floodcore.exports.csv import write_csv
from floodcore.inference.predictors import PatchPredictor, run_sliding_network
from floodcore.io import archives
from floodcore.io.raster import limit_gdal_cache
from floodcore.messages.catalog import Message
from floodcore.models import cards, checkpoints
from floodcore.models.architectures import ARCHITECTURES, PAPER_MODELS, Architecture
from floodcore.models.cards import TrainingMetrics
from floodcore.models.leakage import TrainingExtent
from floodcore.models.training_config import TrainingConfig
from floodcore.results.metrics import ConfusionMatrix
from floodcore.runtime import keras_runtime, selection
from floodcore.scenes.options import Reading
from floodcore.training import configs
from floodcore.training.loaders import Batch, create_epoch_loader
from floodcore.types import Array, PathLike, Paths
from floodcore.utils import filesystem, hashing, serialization
from floodcore.utils.progress import ProgressCallback, describe_duration, ignore_progress

MIN_SAMPLES = 100
MAX_SAMPLES = 5_000_000
MAX_EPOCHS = 10_000
HELD_OUT_FRACTION = 0.2
TIMED_BATCHES = 20
LONG_RUN_S = 60
# Approximate milliseconds per step on one core, used only by `estimate_seconds`.
STEP_MS = {"hybrid-cnn": 2.5, "unet": 13, "unet-path": 13, "vit": 26, "cnn-transformer": 25}
SMALL_STEP_MS = 1.2
LARGE_STEP_MS = 33
OVERHEAD_STEPS = 500  # the cost of start-up and mapping
CLASS_BALANCE_LIMITATION = (
    "It learned from as many flooded as dry pixels, so it marks too much flood where flood is rare."
)


def _resolve_architectures(models: Sequence[str]) -> list[Architecture]:
    supported_names = [name for name, architecture in ARCHITECTURES.items() if architecture.family == "pixel"]
    names = [models] if isinstance(models, str) else list(dict.fromkeys(models))
    if unsupported_names := [name for name in names or ["(no model)"] if name not in supported_names]:
        raise InputError("no_such_network", unsupported_names[0], networks=", ".join(supported_names))
    return [ARCHITECTURES[name] for name in names]


def _build_config(samples: int, epochs: int, seed: int) -> TrainingConfig:
    for name, value, minimum, maximum in (
        ("samples", samples, MIN_SAMPLES, MAX_SAMPLES),
        ("epochs", epochs, 1, MAX_EPOCHS),
    ):
        if not minimum <= value <= maximum:
            raise InputError("setting_outside", f"{name} {value}", least=minimum, most=maximum)
    return configs.apply_overrides(configs.PAPER_CONFIG, epochs=epochs, seed=seed)


def estimate_seconds(models: Sequence[str], samples: int, epochs: int) -> float:
    """Return the approximate duration on a CPU. Raise InputError for settings that `experiment` rejects."""
    config = _build_config(samples, epochs, 0)
    steps = samples * (1 - config.validation_share - config.test_share) * epochs / config.batch
    step_ms = (
        STEP_MS.get(architecture.name, LARGE_STEP_MS if architecture.uses_cascade else SMALL_STEP_MS)
        for architecture in _resolve_architectures(models)
    )
    return (steps + OVERHEAD_STEPS) * sum(step_ms) / 1e3


def _compute_confusion_matrix(predictor: PatchPredictor, batch: Batch) -> ConfusionMatrix:
    predicted = _predict_flood(predictor, batch[0])
    flooded = batch[1][:, 0] == 1
    cases = predicted & flooded, predicted & ~flooded, ~predicted & flooded, ~predicted & ~flooded
    return ConfusionMatrix(*(int(case.sum()) for case in cases))


def _predict_flood(predictor: PatchPredictor, patches: Array) -> Array:
    """Return the flood mask of `patches`, using the backend of `detect`. Sliding networks get them as one image."""
    if predictor.architecture.uses_cascade:
        return predictor.check_finite(predictor.predict_patches(patches)) >= 0
    image = patches.reshape(-1, 3, 2)
    return predictor.check_finite(run_sliding_network(predictor.run_network, image, 2**15)[::3, 0]) >= 0


def _measure_batch_seconds(network: Any, patches: Array) -> float:
    """Return the Keras inference time for `patches`, as the minimum of several runs to exclude background load."""

    def time_batch() -> float:
        start_time = time.perf_counter()
        network.predict_on_batch(patches)
        return time.perf_counter() - start_time

    return min(time_batch() for _ in range(TIMED_BATCHES))


@dataclass(frozen=True)
class _ExperimentRunner:
    """Runs and caches the trials of one experiment, which share its samples and hyperparameters."""

    output_directory: Path
    dataset_name: str
    input_type: str
    pixel_sample: PixelSample
    config: TrainingConfig
    training_extent: TrainingExtent
    held_out_warnings: list[Message]
    device_choice: str

    @functools.cached_property
    def key(self) -> str:
        return hashing.hash_text(self.pixel_sample.digest + hashing.format_key(self.config), 16)

    @property
    def work_directory(self) -> Path:
        return self.output_directory / WORK_DIRECTORY / self.key

    def load_finished_trial(self, name: str, needs_weights: bool) -> TrialResult | None:
        with suppress(OSError, ValueError):
            trial = serialization.from_json(filesystem.read_json(self.work_directory / f"{name}.json"), TrialResult)
            card_path = self.output_directory / results.MODELS_DIRECTORY / name / cards.CARD_FILE
            if not needs_weights or (self.work_directory / name).exists():
                return trial
            if cards.parse_card(card_path.read_bytes()).training.get(self.input_type) == trial.training:
                return trial
        return None

    def load_flood_map(self, name: str) -> Array:
        return np.asarray(np.load(self.work_directory / f"{name}.npy"))

    def run_trial(
        self, architecture: Architecture, on_step: Callable[[float], None], on_report: Callable[[TrainingMetrics], None]
    ) -> TrialResult:
        """Train and score one network, resuming from its checkpoint if there is one."""
        network = keras_runtime.create_network(architecture, self.config.seed)
        from floodcore.training.loop import fit_network

        name = architecture.name
        checkpoint = self.work_directory / f"{name}.npz"
        loader = create_epoch_loader(self.pixel_sample.training, self.pixel_sample.validation, self.config)
        training = fit_network(
            network, loader, self.config, self.dataset_name, on_report, checkpoint, None, on_step, self.config.epochs
        )
        with filesystem.atomic_directory(self.work_directory / name) as directory:
            checkpoints.write_weights(network, directory / f"{self.input_type}.npz")
            predictor = PatchPredictor(
                architecture, (directory / f"{self.input_type}.npz").read_bytes(), name, self.device_choice
            )
            trial = TrialResult(
                model=name,
                random_split=_compute_confusion_matrix(predictor, self.pixel_sample.test),
                held_out=self.pixel_sample.held_out
                and _compute_confusion_matrix(predictor, self.pixel_sample.held_out),
                parameters=network.count_params(),
                size_mb=4 * network.count_params() / 1e6,
                inference_s_per_batch=_measure_batch_seconds(network, next(loader.iter_batches(0))[0]),
                device=selection.select_device(self.device_choice).description,
                training=training,
            )
            self._write_card(directory, architecture, trial)
        preview = self.pixel_sample.preview
        flood = np.zeros_like(preview.observed)
        flood[preview.observed] = _predict_flood(predictor, preview.patches[preview.observed])
        np.save(self.work_directory / f"{name}.npy", flood)
        filesystem.write_json(self.work_directory / f"{name}.json", serialization.to_json(trial))
        checkpoint.unlink()
        return trial

    def _write_card(self, directory: Path, architecture: Architecture, trial: TrialResult) -> None:
        card = cards.create_trained_card(
            architecture, trial.parameters, self.input_type, self.dataset_name, trial.training
        )
        scores: dict[str, cards.TestScores] = {
            "random split of pixels, class-balanced": trial.random_split.compute_scores()
        }
        if trial.held_out:
            held_out = cards.prepend_warnings(trial.held_out.compute_scores(), self.held_out_warnings)
            scores["held-out ground, class-balanced"] = held_out
        cards.write_card(
            directory, replace(card, known_failures=[CLASS_BALANCE_LIMITATION, *card.known_failures], scores=scores)
        )
        self.training_extent.write(directory)


@contextmanager
def _lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Lock `output_directory`. Raise InputError if it is locked or holds anything but an experiment."""
    is_experiment_directory = (output_directory / WORK_DIRECTORY).is_dir() or (
        output_directory / results.EXPERIMENT_FILE
    ).exists()
    if (
        output_directory.exists()
        and not is_experiment_directory
        and (not output_directory.is_dir() or any(output_directory.iterdir()))
    ):
        raise InputError("experiment_folder_in_use", output_directory)
    (output_directory / WORK_DIRECTORY).mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(output_directory / WORK_DIRECTORY / "lock", timeout=0):
            yield
    except filelock.Timeout as error:
        raise InputError("experiment_running", output_directory) from error


def _collect_warnings(split: splits.DatasetSplit, pixel_sample: PixelSample, samples: int) -> list[Message]:
    messages = [Message("nothing_held_out", advice=split.advice)] if split.advice else split.warnings
    return messages + (
        [Message("fewer_samples", count=pixel_sample.count, samples=samples)]
        if pixel_sample.count < samples - 1
        else []
    )


def _prepare_samples(
    tiles: OpenedTiles, dataset_name: str, samples: int, config: TrainingConfig
) -> tuple[splits.DatasetSplit, PixelSample]:
    if tiles[0][1].is_single_date:
        raise InputError("experiment_needs_pairs", dataset_name)
    split = splits.split_dataset(tiles, (0, HELD_OUT_FRACTION), config.seed, dataset_name)
    pixel_sample = sampling.draw_pixel_sample(tiles, split, samples, config)
    if pixel_sample.count < MIN_SAMPLES:
        raise InputError("too_few_pixels", dataset_name, least=MIN_SAMPLES // 2)
    return split, pixel_sample


def _run_trials(
    runner: _ExperimentRunner,
    architectures: list[Architecture],
    keep_models: bool,
    progress: ProgressCallback,
    on_report: Callable[[TrainingMetrics], None],
) -> list[TrialResult]:
    """Run the unfinished trials and return all of them. Progress is weighted by each estimated duration."""
    epochs = runner.config.epochs
    device = selection.select_device(runner.device_choice)
    finished_trials = {
        candidate.name: trial
        for candidate in architectures
        if (trial := runner.load_finished_trial(candidate.name, keep_models))
    }
    costs_s = {
        candidate.name: estimate_seconds([candidate.name], runner.pixel_sample.count, epochs)
        for candidate in architectures
    }

    def report_progress(name: str, fraction_done: float) -> None:
        spent_s = sum(costs_s[finished_name] for finished_name in finished_trials) + fraction_done * costs_s[name]
        epoch = min(int(fraction_done * epochs) + 1, epochs)
        stage = Message(
            "trial",
            model=name,
            number=len(finished_trials) + 1,
            count=len(costs_s),
            epoch=epoch,
            epochs=epochs,
            device=device.description,
        )
        progress(0.98 * spent_s / sum(costs_s.values()), stage)

    remaining_s = sum(cost_s for name, cost_s in costs_s.items() if name not in finished_trials)
    if remaining_s > LONG_RUN_S and not device.is_gpu:  # the estimate is for a CPU
        progress(0, Message("long_run", duration=describe_duration(remaining_s)))
    for architecture in architectures:
        if architecture.name not in finished_trials:
            on_step = functools.partial(report_progress, architecture.name)
            on_step(0)
            with keras_runtime.train_on_device(device):
                finished_trials[architecture.name] = runner.run_trial(architecture, on_step, on_report)
    return [finished_trials[architecture.name] for architecture in architectures]


def _publish_results(
    experiment_result: Experiment, runner: _ExperimentRunner, keep_models: bool, is_replacement: bool
) -> None:
    """Write the tables, figures and models to the output directory, replacing those of a previous experiment."""
    from floodcore.experiments import plots

    with filesystem.temporary_directory(runner.output_directory) as staging_directory:
        write_csv(experiment_result.scores, staging_directory / results.SCORES_FILE, {"data": experiment_result.title})
        points = [
            {"model": completed_trial.model, **asdict(metrics)}
            for completed_trial in experiment_result.trials
            for metrics in completed_trial.training.curve
        ]
        write_csv(points, staging_directory / results.CURVES_FILE)
        (staging_directory / results.TABLES_FILE).write_text(experiment_result.to_markdown(), "utf-8")
        plots.write_figures(
            experiment_result,
            runner.pixel_sample.preview,
            [runner.load_flood_map(trial.model) for trial in experiment_result.trials],
            staging_directory,
        )
        experiment_result.write(staging_directory)
        if is_replacement:
            filesystem.remove_directory(runner.output_directory / results.MODELS_DIRECTORY)
        for trial in experiment_result.trials:
            if keep_models and (runner.work_directory / trial.model).exists():
                filesystem.move_directory(
                    runner.work_directory / trial.model,
                    runner.output_directory / results.MODELS_DIRECTORY / trial.model,
                )
        for name in results.OUTPUT_FILES:
            os.replace(staging_directory / name, runner.output_directory / name)
    for stale_directory in [*runner.work_directory.parent.glob("*/"), *runner.work_directory.glob("*/")]:
        if stale_directory != runner.work_directory:
            filesystem.remove_directory(stale_directory)
    (runner.output_directory / WORK_DIRECTORY / results.UNFINISHED_MARKER).unlink()


def experiment(
    out: PathLike,
    *,
    pre: Paths | None = None,
    post: Paths | None = None,
    reference: Paths | None = None,
    dataset: PathLike | None = None,
    models: Sequence[str] = PAPER_MODELS,
    samples: int = configs.DEFAULT_SAMPLE_COUNT,
    epochs: int = configs.PAPER_CONFIG.epochs,
    seed: int = 0,
    keep_models: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    reading: Reading | None = None,
    progress: ProgressCallback = ignore_progress,
    on_report: Callable[[TrainingMetrics], None] = lambda metrics: None,
) -> Experiment:
    """Repeat the paper's experiment on the user's labelled data. The same call resumes an interrupted experiment.

    Args:
        out: The directory for the tables and the figures.
        pre, post, reference: One pair and its labels.
        dataset: A directory or a zip of labelled pairs, instead of those three.
        models: The networks to train. By default, the paper's nine.
        samples: The number of pixels to sample. Half are flooded, and they are split 70/10/20.
        epochs: Passes over the training pixels.
        seed: Determines the held-out regions, the sampled pixels and the initial weights.
        keep_models: Save each trained model in `out`/models, as a directory that `detect` accepts as its model.
        overwrite: Replace a finished experiment in `out` that had other data or settings.
        device, reading, progress: As for `detect`.
        on_report: Called with each point of each learning curve.

    Returns:
        The scores, and the paths of the figures.

    Example:
        >>> scenes = {"pre": "before.tif", "post": "after.tif", "reference": "truth.tif"}
        >>> study = floodcore.experiment("study", **scenes, models=["cnn2d-1"], samples=500, epochs=1)
        >>> study.scores[0]["accuracy"], study.scores[0]["held_out_accuracy"]
    """
    out = Path(out).absolute()
    architectures = _resolve_architectures(models)
    config = _build_config(samples, epochs, seed)
    selection.select_device(device)  # rejects an unavailable device before the data is read
    progress(0, Message("reading_labels"))
    with limit_gdal_cache(), archives.open_dataset_directory(dataset) as directory:
        tiles, dataset_name, skip_warnings = labeled.open_labeled_dataset(
            directory, pre, post, reference, reading, labeled.MAX_TRAINING_TILES
        )
        split, pixel_sample = _prepare_samples(tiles, dataset_name, samples, config)
        pair = tiles[0][1].pair
        input_type = architectures[0].get_input_type(pair.bands)
        runner = _ExperimentRunner(
            out, dataset_name, input_type, pixel_sample, config, split.training_extent, split.warnings, device
        )
        is_simulated = pair.metadata.post.simulated
    with _lock_output_directory(out):
        is_replacement = (out / results.EXPERIMENT_FILE).exists() and not results.has_key(out, runner.key)
        if is_replacement and not overwrite:
            raise InputError("other_experiment", out)
        (out / WORK_DIRECTORY / results.UNFINISHED_MARKER).touch()
        trials = _run_trials(runner, architectures, keep_models, progress, on_report)
        experiment_result = Experiment(
            key=runner.key,
            data=dataset_name,
            simulated=is_simulated,
            unit=split.unit,
            pieces_held_out=len(split.test),
            pixels=pixel_sample.counts,
            warnings=_collect_warnings(split, pixel_sample, samples) + skip_warnings,
            trials=trials,
            folder=out,
        )
        progress(0.98, Message("drawing_figures"))
        _publish_results(experiment_result, runner, keep_models, is_replacement)
    progress(1, Message("done"))
    return experiment_result
