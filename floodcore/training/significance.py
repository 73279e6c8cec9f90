"""Test whether fine-tuning significantly improved the flood IoU on held-out regions."""

import math
from pathlib import Path

import numpy as np

from floodcore.errors import TrainingError
from floodcore.messages.catalog import Message
from floodcore.models.cards import TuningSummary, TuningVerdict
from floodcore.results.metrics import ConfusionMatrix
from floodcore.types import Array

MIN_RELATIVE_GAIN = 0.05  # as a fraction of 1 minus the parent's flood IoU
MIN_STEPS = 30
BOOTSTRAP_SAMPLES = 500
MIN_CONFIDENCE = 0.9
VERDICTS: dict[str, TuningVerdict] = {
    "tuned_better": "better",
    "tuned_too_short": "too short",
    "tuned_unsure": "unsure",
    "tuned_no_room": "unsure",
    "tuned_no_better": "no better",
    "tuned_no_gain": "no better",
}


def _compute_iou(counts: Array) -> Array:
    return counts[..., 0] / np.maximum(counts[..., :3].sum(-1), 1)


def _is_significant(before_counts: Array, after_counts: Array) -> bool:
    """Return whether the IoU improves in at least `MIN_CONFIDENCE` of the bootstrap resamples of the regions."""
    bootstrap_indexes = np.random.default_rng(0).integers(
        len(before_counts), size=(BOOTSTRAP_SAMPLES, len(before_counts))
    )
    return len(before_counts) >= 2 and bool(
        np.mean(
            _compute_iou(after_counts[bootstrap_indexes].sum(1)) > _compute_iou(before_counts[bootstrap_indexes].sum(1))
        )
        >= MIN_CONFIDENCE
    )


def assess_improvement(
    before: list[ConfusionMatrix],
    after: list[ConfusionMatrix],
    steps: int,
    parent_name: str,
    advice: Message | None = None,
) -> tuple[TuningVerdict, Message]:
    """Return the verdict and its message, from the per-region confusion matrices `before` and `after` tuning.

    The verdict uses the rounded scores, so that it never contradicts the numbers in the message.
    """
    if advice:
        few_steps_note = f" {Message('few_steps', steps=steps)}" if steps < MIN_STEPS else ""
        return "too few labels", Message("tuned_too_few_labels", advice=advice, short=few_steps_note)
    before_counts = np.array(before)
    after_counts = np.array(after)
    before_permille, after_permille = (
        round(1000 * float(_compute_iou(counts.sum(0)))) for counts in (before_counts, after_counts)
    )
    required_permille = before_permille + max(math.ceil(MIN_RELATIVE_GAIN * (1000 - before_permille)), 1)
    if after_permille >= required_permille and _is_significant(before_counts, after_counts):
        code = "tuned_better"
    elif steps < MIN_STEPS:
        code = "tuned_too_short"
    elif after_permille >= required_permille:
        code = "tuned_unsure"
    elif before_permille == after_permille == 1000:
        code = "tuned_no_room"
    else:
        code = "tuned_no_better" if after_permille > before_permille else "tuned_no_gain"
    return VERDICTS[code], Message(
        code,
        parent=parent_name,
        before=before_permille / 1000,
        after=after_permille / 1000,
        needed=required_permille / 1000,
        share=(after_permille - before_permille) / max(1000 - before_permille, 1),
        steps=Message("few_steps", steps=steps),
    )


def check_replacement(parent_directory: Path, directory: Path, tuning: TuningSummary | None) -> None:
    """Raise TrainingError if `directory` is `parent_directory` and `tuning` showed no improvement."""
    if (
        tuning
        and tuning.verdict in ("no better", "too short")
        and directory.exists()
        and directory.samefile(parent_directory)
    ):
        raise TrainingError("parent_kept", verdict=tuning.message, parent=parent_directory.name)
