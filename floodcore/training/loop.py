"""The training loop for new networks and for fine-tuning. It uses only Keras, so any backend can run it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from floodcore.errors import TrainingError
from floodcore.models.cards import TrainingMetrics, TrainingSummary
from floodcore.models.training_config import TrainingConfig
from floodcore.training.loaders import Batch, DataLoader
from floodcore.training.optimizers import KernelMuon
from floodcore.types import Array
from floodcore.utils import filesystem

DEFAULT_REPORT_COUNT = 20
MAX_VALIDATION_TIME_FRACTION = 0.2  # of the time budget
WATER_LOSS_WEIGHT = 0.4


@dataclass
class _TrainingState:
    step: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    curve: list[TrainingMetrics] = field(default_factory=list)
    best_weights: list[Array] = field(default_factory=list)  # the weights at the lowest validation loss


def build_logit_model(network: Any) -> Any:
    """Return `network` with one logit per target. A pixel network's two outputs are reduced to their difference."""
    outputs = network.outputs[0]
    return network if len(outputs.shape) == 4 else keras.Model(network.inputs[0], outputs[:, 1:] - outputs[:, :1])


def freeze_batch_norm(network: Any) -> Callable[[Array], Array]:
    """Freeze batch normalisation, which few labels would bias, and return the logit function of `network`."""
    for layer in network.layers:
        layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    return build_logit_model(network).predict_on_batch


def _compute_consistency_loss(logits: Any, correspondences: Any) -> Any:
    """Return the mean symmetric KL divergence between the predictions for corresponding pixels of paired views."""
    view_logits = logits[1::2]
    correspondences = correspondences[1::2]
    paired_logits = ops.take(ops.reshape(logits, (-1,)), ops.cast(ops.maximum(correspondences, 0), "int32"))
    divergence = (ops.sigmoid(view_logits) - ops.sigmoid(paired_logits)) * (view_logits - paired_logits)
    return ops.mean(divergence * ops.cast(correspondences >= 0, "float32"))


def _create_loss_function(logit_offset: float, consistency_weight: float) -> Callable[[Any, Any], Any]:
    def compute_loss(targets: Any, logits: Any) -> Any:
        count = logits.shape[-1]
        labels = ops.cast(targets[..., :count], "float32")
        shifted = logits + ops.convert_to_tensor([logit_offset, 0][:count], "float32")
        weight = ops.cast(labels >= 0, "float32") * ops.convert_to_tensor([1, WATER_LOSS_WEIGHT][:count], "float32")
        entropy = ops.sum(weight * (ops.softplus(shifted) - labels * shifted)) / (ops.sum(weight) + 1)
        return (
            entropy + consistency_weight * _compute_consistency_loss(logits[..., 0], targets[..., -1])
            if consistency_weight
            else entropy
        )

    return compute_loss


def _compute_validation_metrics(logit_model: Any, loader: DataLoader) -> tuple[float, float]:
    """Return the cross-entropy and the flood IoU on the validation batches of `loader`."""
    lattice = (slice(None), *[slice(None, None, loader.validation_stride)] * (loader.validation[0][1].ndim - 2), 0)
    predictions = [
        (np.asarray(logit_model.predict_on_batch(x), "float32")[lattice] + loader.prior_logit_offset, y[lattice])
        for x, y in loader.validation
    ]
    logit, target = (np.concatenate([prediction[i][prediction[1] >= 0] for prediction in predictions]) for i in (0, 1))
    union = int(np.count_nonzero((logit > 0) | (target >= 0.5)))
    loss = float(np.mean(np.logaddexp(0, logit) - target * logit))
    return loss, np.count_nonzero((logit > 0) & (target >= 0.5)) / max(union, 1)


def _list_state_variables(logit_model: Any) -> list[Any]:
    return [*logit_model.variables, *logit_model.optimizer.variables]  # including the dropout seeds


def _save_checkpoint(path: Path, logit_model: Any, state: _TrainingState) -> None:
    counters = np.array([state.step, state.seconds, state.cpu_seconds])
    curve = np.array([astuple(metrics) for metrics in state.curve])
    with filesystem.atomic_file(path) as temporary_path:
        np.savez(
            temporary_path,
            counters,
            curve,
            *map(ops.convert_to_numpy, _list_state_variables(logit_model)),
            *state.best_weights,
        )


def _load_checkpoint(path: Path, logit_model: Any) -> _TrainingState:
    with np.load(path) as archive:
        counters, curve, *arrays = (archive[f"arr_{index}"] for index in range(len(archive)))
    variables = _list_state_variables(logit_model)
    for variable, array in zip(variables, arrays, strict=False):
        variable.assign(array)
    step, seconds, cpu_seconds = counters.tolist()
    history = [TrainingMetrics(int(point[0]), *point[1:]) for point in curve.tolist()]
    return _TrainingState(int(step), seconds, cpu_seconds, history, arrays[len(variables) :])


def _compile_model(network: Any, loader: DataLoader, config: TrainingConfig) -> Any:
    logit_model = build_logit_model(network)
    optimizer = (KernelMuon if config.optimizer == "muon" else keras.optimizers.Adam)(
        float(config.learning_rate), weight_decay=config.weight_decay or None, global_clipnorm=config.clip_norm or None
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    use_xla = keras.config.backend() == "jax"  # without it, JAX dispatches one operation at a time
    logit_model.compile(
        optimizer,
        _create_loss_function(loader.prior_logit_offset + loader.sampling_logit_offset, config.steadiness),
        jit_compile=use_xla,
    )
    optimizer.build(logit_model.trainable_weights)
    return logit_model


def _run_steps(learner: Any, batches: Iterator[Batch], count: int) -> float:
    """Run `count` training steps, and return their mean loss."""
    if count > 1:
        history = learner.fit((batch for batch in batches), steps_per_epoch=count, shuffle=False, verbose=0).history
        return float(history["loss"][-1])
    learner.reset_metrics()
    return float(learner.train_on_batch(*next(batches)))


def fit_network(
    network: Any,
    loader: DataLoader,
    config: TrainingConfig,
    data_description: str,
    on_report: Callable[[TrainingMetrics], None],
    checkpoint: Path | None = None,
    seconds: float | None = None,
    on_step: Callable[[float], None] = lambda fraction_done: None,
    report_count: int = DEFAULT_REPORT_COUNT,
) -> TrainingSummary:
    """Train `network` for the steps in `config` or for `seconds`, and restore the best validated weights.

    `data_description` is stored in the summary. An existing `checkpoint` is resumed. Timing starts after the first
    step, which builds the graphs.
    """
    steps = config.steps or max(config.epochs * loader.epoch_size // config.batch, 1)
    warm_up_steps = min(steps / 10, 10 if config.name == "tuning" else 100)
    logit_model = _compile_model(network, loader, config)
    state = _load_checkpoint(checkpoint, logit_model) if checkpoint and checkpoint.exists() else _TrainingState()
    batches = loader.iter_batches(state.step)
    fraction_done = state.step / steps
    losses: list[float] = []
    start_times = None
    validation_s = 0.0
    while fraction_done < 1:
        rate_factor = min((state.step + 1) / warm_up_steps, 1, 1.4 * (1 - fraction_done) + 0.01) if config.decay else 1
        logit_model.optimizer.learning_rate = float(config.learning_rate * rate_factor)
        count = max(min(loader.steps_per_call, state.step // 10, steps - state.step), 1)
        losses.append(_run_steps(logit_model, batches, count))
        if not np.isfinite(losses[-1]) or losses[-1] > 100 * max(losses[0], 1):
            raise TrainingError("diverged")
        if not start_times:
            _compute_validation_metrics(logit_model, loader)
            start_times = time.monotonic() - state.seconds, time.process_time() - state.cpu_seconds
        state.step += count
        state.seconds = time.monotonic() - start_times[0]
        state.cpu_seconds = time.process_time() - start_times[1]
        previous_fraction = fraction_done
        fraction_done = min(max(state.step / steps, state.seconds / seconds if seconds else 0), 1)
        on_step(fraction_done)
        is_due = int(fraction_done * report_count + 1e-9) > int(previous_fraction * report_count + 1e-9)
        has_time = not seconds or validation_s <= MAX_VALIDATION_TIME_FRACTION * fraction_done * seconds
        if fraction_done == 1 or is_due and has_time:
            metrics = TrainingMetrics(
                state.step, fraction_done, float(np.mean(losses)), *_compute_validation_metrics(logit_model, loader)
            )
            validation_s += time.monotonic() - start_times[0] - state.seconds
            losses.clear()
            if not np.isfinite(metrics.validation_loss):
                raise TrainingError("diverged")
            if all(metrics.validation_loss < previous_metrics.validation_loss for previous_metrics in state.curve):
                state.best_weights = network.get_weights()
            state.curve.append(metrics)
            if checkpoint:
                _save_checkpoint(checkpoint, logit_model, state)
            on_report(metrics)
    if max(np.abs(weight).max() for weight in state.best_weights) > np.finfo("float16").max:
        raise TrainingError("diverged")
    network.set_weights(state.best_weights)
    return TrainingSummary(
        data_description,
        config,
        state.step,
        *_compute_validation_metrics(logit_model, loader),
        state.curve,
        state.seconds,
        state.cpu_seconds,
    )
