"""Train a model from scratch, with resumable checkpoints, and record the training in its card."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from floodcore.datasets import labeled, splits
from floodcore.datasets.labeled import LabeledDataset
from floodcore.errors import InputError
from floodcore.evaluation import scoring
from floodcore.io import archives
from floodcore.io.raster import limit_gdal_cache
from floodcore.models import DEFAULT_MODEL, cards, checkpoints, store
from floodcore.models.architectures import ARCHITECTURES, CALIBRATED, CONTEXT_NETWORK, CONTEXT_STAGE, Architecture
from floodcore.models.cards import CARD_FILE, TrainingMetrics, TrainingSummary
from floodcore.models.leakage import TrainingExtent
from floodcore.models.registry import FloodModel, find_model, open_model
from floodcore.models.training_config import TrainingConfig
from floodcore.results.metrics import ConfusionMatrix
from floodcore.runtime import keras_runtime, selection
from floodcore.sar.chip import LabeledChip
from floodcore.scenes.options import Reading
from floodcore.training import configs, context_loader, sampling
from floodcore.training.loaders import create_loader
from floodcore.training.sampling import ExampleSampler
from floodcore.types import PathLike, Paths
from floodcore.utils import hashing
from floodcore.utils.paths import get_data_directory, get_home_directory

MetricsCallback = Callable[[str, TrainingMetrics], None]
MAX_PIXELS = 320_000_000
MAX_VALIDATION_REGIONS = 200


def _get_work_directory(*identity: object) -> Path:
    return get_home_directory() / "checkpoints" / hashing.compute_digest(*identity, length=16)


def _hash_examples(examples: list[LabeledChip]) -> str:
    return hashing.hash_chunks(
        layer.tobytes()
        for example in examples
        for layer in (example.chip.before, example.chip.after, example.flood, example.water)
    )


def train_checkpoint(
    architecture: Architecture,
    input_type: str,
    sampler: ExampleSampler,
    config: TrainingConfig,
    directory: Path,
    device: str,
    on_report: MetricsCallback,
) -> tuple[int, TrainingSummary]:
    """Train the checkpoint for `input_type` into `directory`, and return the parameter count and the summary.

    A call with the same arguments resumes an interrupted run.
    """
    checkpoint = _get_work_directory(
        architecture.name, input_type, sampler.description, config, directory.absolute()
    ).with_suffix(".npz")
    loader = create_loader(architecture, sampler, config)
    with keras_runtime.train_on_device(selection.select_device(device)):
        from floodcore.training.loop import fit_network

        network = keras_runtime.create_network(architecture, config.seed)
        summary = fit_network(
            network, loader, config, sampler.description, functools.partial(on_report, input_type), checkpoint
        )
        checkpoints.write_weights(network, directory / f"{input_type}.npz")
    checkpoint.unlink()
    return network.count_params(), summary


def _train_context_path(
    config: TrainingConfig, directory: Path, device: str, on_report: MetricsCallback
) -> tuple[int, TrainingSummary]:
    """Add a context path to the calibrated checkpoint in `directory`, or else to the bundled one's local network."""
    output_path = directory / f"{CALIBRATED}.npz"
    local_path = output_path if output_path.exists() else find_model(DEFAULT_MODEL).directory / output_path.name
    local_weights = checkpoints.read_weights(ARCHITECTURES[DEFAULT_MODEL], local_path.read_bytes(), DEFAULT_MODEL)
    description = context_loader.describe_scenes(get_data_directory())
    checkpoint = _get_work_directory(CONTEXT_STAGE, description, config, directory.absolute()).with_suffix(".npz")
    with (
        keras_runtime.train_on_device(selection.select_device(device)),
        context_loader.open_context_loader(get_data_directory(), local_weights, config) as loader,
    ):
        from floodcore.models.networks.context import build_context_trainer
        from floodcore.training.loop import fit_network

        network = keras_runtime.create_network(CONTEXT_NETWORK, config.seed)
        for path, variable in checkpoints.get_variables(network.get_local_network()).items():
            variable.assign(local_weights[path])
        report = functools.partial(on_report, CONTEXT_STAGE)
        summary = fit_network(build_context_trainer(network), loader, config, description, report, checkpoint)
        checkpoints.write_weights(network, output_path)
    checkpoint.unlink()
    return network.count_params(), summary


def _train_on_user_data(
    architecture: Architecture,
    dataset: LabeledDataset,
    config: TrainingConfig,
    directory: Path,
    device: str,
    on_report: MetricsCallback,
) -> FloodModel:
    """Return a model trained on `dataset`, in a work directory keyed by the examples, `config` and `directory`."""
    tiles, dataset_name, skip_warnings = dataset
    fractions = config.validation_share, config.test_share
    split = splits.split_dataset(tiles, fractions, config.seed, dataset_name).subsample_training(MAX_PIXELS)
    if split.advice:
        raise InputError("too_few_tiles", dataset_name, advice=split.advice)
    description = (
        f"{dataset_name}: {len(split.training)} pieces to train, {len(split.validation)} to validate and"
        f" {len(split.test)} to test, split by {split.unit}."
    )
    training = split.build_examples(split.training)
    validation = split.build_examples((split.validation or split.training)[:MAX_VALIDATION_REGIONS])
    sampler = sampling.create_list_sampler(training, validation, description)
    input_type = architecture.get_input_type(tiles[0][1].pair.bands)
    work_directory = _get_work_directory(architecture.name, directory, config, _hash_examples(training + validation))
    parameter_count, summary = train_checkpoint(
        architecture, input_type, sampler, config, work_directory, device, on_report
    )
    card = cards.create_trained_card(architecture, parameter_count, input_type, dataset_name, summary)
    held_out = ConfusionMatrix.sum_matrices(
        scoring.compute_confusion_matrices(
            FloodModel(directory.name, architecture, work_directory, card), split.test, device=device
        )
    )
    warnings = (
        split.warnings + scoring.build_single_date_warnings(architecture, tiles[0][1].is_single_date) + skip_warnings
    )
    scores = cards.prepend_warnings(held_out.compute_scores(), warnings)
    cards.write_card(work_directory, replace(card, scores={f"held-out {split.unit}s": scores}))
    split.training_extent.write(work_directory)
    return open_model(work_directory)


def _train_on_bundled_data(
    architecture: Architecture,
    config_by_input: dict[str, TrainingConfig],
    directory: Path,
    device: str,
    on_report: MetricsCallback,
) -> FloodModel:
    """Return a model in a work directory, with a checkpoint for each input type in `config_by_input`."""
    work_directory = _get_work_directory(architecture.name, directory, config_by_input)
    for input_type, config in config_by_input.items():
        if (work_directory / CARD_FILE).exists() and input_type in open_model(work_directory).card.training:
            continue
        if input_type == CONTEXT_STAGE:
            parameter_count, summary = _train_context_path(config, work_directory, device, on_report)
        else:
            sampler = sampling.create_bundled_sampler(input_type, get_data_directory())
            parameter_count, summary = train_checkpoint(
                architecture, input_type, sampler, config, work_directory, device, on_report
            )
        cards.record_training(work_directory, architecture, parameter_count, input_type, summary)
    TrainingExtent(shipped=True).write(work_directory)
    return open_model(work_directory)


def train(
    model: str = DEFAULT_MODEL,
    *,
    name: str | None = None,
    out: PathLike | None = None,
    dataset: PathLike | None = None,
    pre: Paths | None = None,
    post: Paths | None = None,
    reference: Paths | None = None,
    reading: Reading | None = None,
    preset: str = "standard",
    inputs: Sequence[str] = (),
    overwrite: bool = False,
    device: str = "auto",
    on_report: MetricsCallback = lambda input_type, metrics: None,
    steps: int | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    batch: int | None = None,
    seed: int | None = None,
) -> FloodModel:
    """Train a network from scratch. The model is saved only at the end, and the same call resumes a stopped run.

    Args:
        model: The architecture.
        name: The new model's name among the user's models.
        out: A directory to save the model in, instead of `name`.
        dataset: A directory or a zip of labelled pairs.
        pre, post, reference: One pair and its labels. With no labels, the bundled weights are retrained from
            FLOODCORE_DATA.
        device, reading: As for `detect`.
        preset: "standard", or "paper" for the paper's hyperparameters.
        inputs: With no labels, only these checkpoints, such as "vh" or "picture". "context" is the second stage of
            the default model's "calibrated".
        overwrite: Replace an existing model.
        on_report: Called with the checkpoint's name and each point of its learning curve.
        steps, epochs, learning_rate, batch, seed: Overrides of the preset.

    Returns:
        The new model. If labels were passed, its `card.scores` holds its scores on held-out regions, with a
        "warning" if they may mislead.

    Example:
        >>> floodcore.train("cnn2d-1", dataset="my-tiles", steps=20, name="my-cnn")
    """
    if model not in ARCHITECTURES or not ARCHITECTURES[model].input_types:
        networks = ", ".join(name for name, candidate in ARCHITECTURES.items() if candidate.input_types)
        raise InputError("no_such_network", model, networks=networks)
    architecture = ARCHITECTURES[model]
    directory = Path(out).absolute() if out else store.resolve_model_destination(name or f"my-{model}", overwrite)
    if directory.exists() and any(directory.iterdir()) and not (overwrite and (directory / CARD_FILE).exists()):
        raise InputError("model_folder_in_use", directory)
    stages = (*architecture.input_types, *[CONTEXT_STAGE] * (CALIBRATED in architecture.input_types))
    if not set(inputs) <= set(stages):
        raise InputError("no_such_input", ", ".join(inputs), model=model, inputs=", ".join(stages))
    selection.select_device(device)  # rejects an unavailable device before the data is read
    overrides = {"steps": steps, "epochs": epochs, "learning_rate": learning_rate, "batch": batch, "seed": seed}
    has_user_data = bool(dataset or pre or post or reference)
    config_by_input = {
        input_type: configs.apply_overrides(
            configs.get_preset_config(preset, architecture, input_type, has_user_data), **overrides
        )
        for input_type in stages
    }
    with limit_gdal_cache(), archives.open_dataset_directory(dataset) as dataset_directory:
        if has_user_data:
            labeled_dataset = labeled.open_labeled_dataset(
                dataset_directory, pre, post, reference, reading, labeled.MAX_TRAINING_TILES
            )
            config = config_by_input[architecture.get_input_type(labeled_dataset.tiles[0][1].pair.bands)]
            trained_model = _train_on_user_data(architecture, labeled_dataset, config, directory, device, on_report)
        else:
            trained_model = _train_on_bundled_data(
                architecture,
                {stage: config for stage, config in config_by_input.items() if stage in (inputs or stages)},
                directory,
                device,
                on_report,
            )
    return store.install_model(trained_model, directory, keep_other_checkpoints=bool(inputs) and not has_user_data)
