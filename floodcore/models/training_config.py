"""Training hyperparameters."""

from dataclasses import dataclass

from floodcore.utils import hashing


@hashing.register_key_name("Recipe")
@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of one checkpoint. Field names are keys of `recipe` in card.json."""

    name: str
    batch: int
    learning_rate: float
    steps: int = 0
    epochs: int = 0  # passes over the sampled pixels; used when `steps` is 0
    optimizer: str = "muon"
    weight_decay: float = 0.03
    decay: bool = True  # warm up the learning rate, then decay it to zero
    augment: bool = True
    clip_norm: float = 1.0  # limit of the global gradient norm; 0 disables clipping
    crop: int = 128
    steadiness: float = 0.0  # weight of the consistency loss between two shifted and rotated views
    validation_share: float = 0.1
    test_share: float = 0.0
    seed: int = 0
