"""Model cards: a model's inputs, training data, scores and known failures. Field names are keys of card.json."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from floodcore.messages.catalog import Message
from floodcore.models.architectures import Architecture
from floodcore.models.training_config import TrainingConfig
from floodcore.utils import filesystem, hashing, serialization
from floodcore.utils.paths import get_home_directory

CARD_FILE = "card.json"
FORMAT_VERSION = 2  # version 1 stores the weights by position, and later versions by name
TuningVerdict = Literal["better", "no better", "unsure", "too short", "too few labels"]
Measures = dict[str, float | None]
TestScores = Mapping[str, float | str | None | Mapping[str, float | str | None]]


@hashing.register_key_name("Report")
@dataclass(frozen=True)
class TrainingMetrics:
    """The losses and validation IoU at `step`. `done` is the completed fraction of the training."""

    step: int
    done: float
    loss: float
    validation_loss: float
    validation_iou: float


@hashing.register_key_name("Training")
@dataclass(frozen=True)
class TrainingSummary:
    """The data, settings and results of training one checkpoint."""

    data: str
    recipe: TrainingConfig
    steps: int
    validation_loss: float
    validation_iou: float
    curve: list[TrainingMetrics] = field(default_factory=list)
    seconds: float | None = None  # wall-clock time
    cpu_seconds: float | None = None  # summed over all cores


@dataclass(frozen=True, kw_only=True)
class TuningSummary:
    """The data, settings and held-out scores of a fine-tuning run."""

    data: str
    input: str  # the input type of the checkpoint that was tuned
    recipe: TrainingConfig
    curve: list[TrainingMetrics]
    unit: str  # of the split: "event", "tile" or "block"
    held_out: int
    validated: int
    trained: int
    verdict: TuningVerdict
    before: Measures | None
    after: Measures | None
    message: str  # the verdict, preceded by any warnings
    doubted: bool = False  # whether there are warnings, such as for leakage from the parent's training data


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """The content of card.json."""

    format: int = FORMAT_VERSION
    architecture: str
    summary: str
    inputs: str
    preprocessing: str
    known_failures: list[str]
    credits: list[str]
    parameters: int = 0  # of its largest checkpoint
    training: dict[str, TrainingSummary] = field(default_factory=dict)  # by input type
    scores: dict[str, TestScores] = field(default_factory=dict)  # by test set
    pixels_per_second: float | None = None
    parent: str | None = None
    tuning: TuningSummary | None = None

    @property
    def tuned_input_message(self) -> Message | None:
        """A message that names the input type that was fine-tuned, or None if the model is not tuned."""
        if not self.tuning:
            return None
        return Message("tuned_serves", inputs=CHECKPOINT_INPUTS[self.tuning.input], parent=self.parent)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in serialization.to_json(self).items() if value is not None}


CREDITS = [
    "Contains modified Copernicus Sentinel data, which is free to use with this notice.",
    "OMBRIA: Drakonakis et al., 2022, with masks from Copernicus EMS Rapid Mapping. No licence is known to us.",
    "Sen1Floods11: labelled by Cloud to Street. No licence is known to us.",
    "Land tiles: examples in the IBM/terramind repository. No licence for the data is known to us.",
    "Porto Alegre: the Open Flood project (Insper), under the MIT licence.",
    "Dry series and averaged chips: the repositories that docs/models.md lists.",
]
RADAR_LIMITATION = "Water among buildings or under trees is mostly invisible to radar, and wind can hide open water."
INPUT_DESCRIPTIONS = {
    "tile": "Calibrated VV and VH, or either alone, at 10 to 30 m; or two 8-bit pictures.",
    "pixel": "One calibrated polarisation (VH when there are both); or two 8-bit pictures.",
    "threshold": "One calibrated polarisation (VH when there are both). otsu also takes pictures.",
}
CHECKPOINT_INPUTS = {
    "calibrated": Message("takes_calibrated"),
    "vh": Message("takes_vh"),
    "vv": Message("takes_vv"),
    "picture": Message("takes_picture"),
}
PREPROCESSING = {
    "tile": "dB clipped and scaled by fixed constants, with no speckle filter. Pictures are also standardised.",
    "pixel": "Lee 5x5 filter in power, then dB scaled by fixed constants. Pictures are filtered and standardised.",
    "threshold": "unspider: the mean within 50 m, in dB. otsu: Lee 5x5 filter.",
}
KNOWN_FAILURES = {
    "tile": [
        "With VV alone, a sea that was rough before and calm after can pass for flood.",
        "Ground that is as dark as water on both dates, such as sand, can pass for earlier water.",
        "A field that becomes as smooth as water between the dates can pass for flood.",
        "Between different orbits, a block of houses that flares up can pass for flooded streets.",
        "Its context spans kilometres, so one mistake can cover a whole district or plain.",
        "It finds only part of the flooded streets, and of flood that vegetation stands in.",
        "Pictures have lost their calibration, and are mapped much less well than calibrated scenes.",
    ],
    "pixel": [
        "It sees about 70 m of ground, so dried, frozen or harvested ground and calmed seas can pass for flood.",
        "With VV alone it misses much more of a flood than with VH.",
        "Earlier water comes from a fixed threshold, and is not marked in pictures.",
    ],
    "threshold": [
        "It answers yes or no, with no probability.",
        "Any darkening passes for flood, and otsu finds a flood even where there is none.",
        "Earlier water comes from a fixed threshold, and is not marked in pictures.",
    ],
}


def parse_card(content: bytes) -> ModelCard:
    """Parse the JSON `content` of a card. Raise ValueError if it is invalid or its format is too new."""
    card = serialization.from_json(json.loads(content), ModelCard)
    if card.format > FORMAT_VERSION:
        raise ValueError(f"card format {card.format} is newer than the supported format {FORMAT_VERSION}")
    if card.tuning and card.tuning.held_out and not (card.tuning.before and card.tuning.after):
        raise ValueError(f"tuning.held_out is {card.tuning.held_out}, but tuning.before or tuning.after is missing")
    if card.tuning and card.tuning.input not in CHECKPOINT_INPUTS:
        raise ValueError(f"tuning.input must be one of {list(CHECKPOINT_INPUTS)}, got {card.tuning.input!r}")
    json.dumps(card.to_json(), allow_nan=False)
    return card


def write_card(directory: Path, card: ModelCard) -> None:
    filesystem.write_json(directory / CARD_FILE, card.to_json())


def _create_default_card(architecture: Architecture) -> ModelCard:
    family = architecture.family
    return ModelCard(
        architecture=architecture.name,
        summary=architecture.summary,
        inputs=INPUT_DESCRIPTIONS[family],
        preprocessing=PREPROCESSING[family],
        known_failures=[*KNOWN_FAILURES[family], RADAR_LIMITATION],
        credits=CREDITS if family != "threshold" else [],
    )


def create_trained_card(
    architecture: Architecture, parameters: int, input_type: str, data: str, training: TrainingSummary
) -> ModelCard:
    """Return the card of a network trained only on the user's `data`, without the bundled model's claims."""
    return replace(
        _create_default_card(architecture),
        summary=f"{architecture.name}, trained from scratch on {data}.",
        inputs=f"Only {CHECKPOINT_INPUTS[input_type]}.",
        known_failures=[
            "It has seen only its own training data, so it may fail on any other ground.",
            RADAR_LIMITATION,
        ],
        credits=[f"It learned from {data} alone, so the terms of that data apply."],
        parameters=parameters,
        training={input_type: training},
    )


def prepend_warnings(scores: Measures, warnings: list[Message]) -> TestScores:
    """Return `scores` with `warnings` as the first entry, so that a reader of the card sees them first."""
    return {"warning": " ".join(warnings), **scores} if warnings else scores


def update_card(directory: Path, architecture: Architecture, update: Callable[[ModelCard], ModelCard]) -> None:
    """Apply `update` to the card in `directory`, and refresh its descriptions from `architecture`.

    A file lock is held, because a model's checkpoints may be trained concurrently.
    """
    get_home_directory().mkdir(parents=True, exist_ok=True)
    with FileLock(get_home_directory() / "cards.lock"):
        card = _create_default_card(architecture)
        if (directory / CARD_FILE).exists():
            existing_card = parse_card((directory / CARD_FILE).read_bytes())
            card = replace(
                card,
                parameters=existing_card.parameters,
                training=existing_card.training,
                scores=existing_card.scores,
                pixels_per_second=existing_card.pixels_per_second,
            )
        write_card(directory, update(card))


def record_training(
    directory: Path, architecture: Architecture, parameters: int, input_type: str, summary: TrainingSummary
) -> None:
    """Add the training `summary` of `input_type` to the card, and clear the scores of the previous weights."""
    update_card(
        directory,
        architecture,
        lambda card: replace(
            card, parameters=max(parameters, card.parameters), training=card.training | {input_type: summary}, scores={}
        ),
    )
