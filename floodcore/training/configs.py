"""Hyperparameter presets."""

from dataclasses import replace
from typing import Any

from floodcore.errors import InputError
from floodcore.models.architectures import CONTEXT_STAGE, Architecture
from floodcore.models.training_config import TrainingConfig
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.simulation.regional import REGION_SIZE

DEFAULT_SAMPLE_COUNT = 10_000  # pixels sampled for an experiment; the paper does not state its count
PAPER_CONFIG = TrainingConfig(
    "paper",
    batch=64,
    learning_rate=1e-3,
    epochs=100,
    optimizer="adam",
    weight_decay=0,
    decay=False,
    augment=False,
    clip_norm=0,
    test_share=0.2,
)


def get_standard_config(architecture: Architecture, input_type: str) -> TrainingConfig:
    """Return the hyperparameters of the bundled checkpoint of `architecture` for `input_type`."""
    if input_type == CONTEXT_STAGE:
        return TrainingConfig("standard", 16, 3e-3, 5_200, weight_decay=0.1, crop=REGION_SIZE, steadiness=12.0)
    if (architecture.name, input_type) == ("vit", "vv"):  # does not converge at the default learning rate
        return TrainingConfig("standard", 128, 6e-4, 1400)
    if architecture.uses_cascade:
        return (
            TrainingConfig("standard", 128, 2e-3, 400)
            if input_type == GRAYSCALE_BAND
            else TrainingConfig("standard", 256, 2e-3, 1000)
        )
    if architecture.family == "pixel":
        return TrainingConfig("standard", 512, 5e-3, 2000)
    if input_type == GRAYSCALE_BAND:
        return TrainingConfig("standard", 20, 2e-3, 14_000, weight_decay=0.15)
    return TrainingConfig("standard", 20, 2e-3, 60_000, steadiness=4.0)


def get_tuning_config(architecture: Architecture) -> TrainingConfig:
    """Return the fine-tuning hyperparameters. The time budget ends the run, so `steps` is only an upper limit."""
    if architecture.family == "pixel":
        return TrainingConfig(
            "tuning",
            128 if architecture.uses_cascade else 512,
            4e-4 if architecture.uses_cascade else 2e-3,
            50_000,
            weight_decay=0,
        )
    return TrainingConfig("tuning", 12, 6e-4, 50_000, weight_decay=0)


def get_preset_config(name: str, architecture: Architecture, input_type: str, has_user_data: bool) -> TrainingConfig:
    if name == "paper":
        return PAPER_CONFIG
    if name != "standard":
        raise InputError("no_such_preset", name)
    return replace(get_standard_config(architecture, input_type), test_share=0.1 if has_user_data else 0)


def apply_overrides(config: TrainingConfig, **overrides: Any) -> TrainingConfig:
    """Return `config` with those of `overrides` that are not None, after checking their ranges."""
    specified = {key: value for key, value in overrides.items() if value is not None}
    for key, value in specified.items():
        if not (2 if key == "batch" else 0 if key == "seed" else 1e-12) <= value < 2**32:
            raise InputError("setting_out_of_range", f"{key.replace('_', ' ')} {value}")
    return replace(replace(config, steps=0) if "epochs" in specified else config, **specified)
