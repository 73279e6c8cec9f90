"""Accuracy of a flood map against a reference, over the pixels that are both observed and labelled."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from floodcore.layers.reference.vector import ANY_WATER, DRY, FLOOD
from floodcore.results.classes import PIXEL_VALUES, PRE_EVENT_WATER, is_flood, is_observed
from floodcore.types import Array

Scores = dict[str, float | None]
LABELS = (DRY, FLOOD, ANY_WATER)


class ErrorMapClass(IntEnum):
    """The values of an exported error map."""

    TRUE_NEGATIVE = 0
    TRUE_POSITIVE = 1
    FALSE_POSITIVE = 2
    FALSE_NEGATIVE = 3
    NOT_EVALUATED = 255


def build_error_class_table(threshold: float) -> Array:
    """Return the `ErrorMapClass` of each (label, pixel value). Pre-event water labelled ANY_WATER is not evaluated."""
    flood = is_flood(PIXEL_VALUES, threshold)
    table = np.full((256, 256), ErrorMapClass.NOT_EVALUATED, "uint8")
    table[DRY] = np.where(flood, ErrorMapClass.FALSE_POSITIVE, ErrorMapClass.TRUE_NEGATIVE)
    table[[FLOOD, ANY_WATER]] = np.where(flood, ErrorMapClass.TRUE_POSITIVE, ErrorMapClass.FALSE_NEGATIVE)
    table[ANY_WATER, PRE_EVENT_WATER] = ErrorMapClass.NOT_EVALUATED
    table[:, ~is_observed(PIXEL_VALUES)] = ErrorMapClass.NOT_EVALUATED
    return table


def classify_errors(pixel_values: Array, labels: Array, threshold: float) -> Array:
    return np.asarray(build_error_class_table(threshold)[labels.astype("uint8"), pixel_values])


def _divide_or_none(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


class ConfusionMatrix(NamedTuple):
    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @staticmethod
    def from_label_counts(label_counts: Array, threshold: float) -> ConfusionMatrix:
        """Return the matrix at `threshold` from `label_counts`, indexed by label and pixel value."""
        table = build_error_class_table(threshold)[: len(LABELS)]
        order = (
            ErrorMapClass.TRUE_POSITIVE,
            ErrorMapClass.FALSE_POSITIVE,
            ErrorMapClass.FALSE_NEGATIVE,
            ErrorMapClass.TRUE_NEGATIVE,
        )
        return ConfusionMatrix(*(int(label_counts[table == error_class].sum()) for error_class in order))

    @staticmethod
    def sum_matrices(matrices: list[ConfusionMatrix]) -> ConfusionMatrix:
        return ConfusionMatrix(*map(sum, zip(*matrices, strict=True)))

    def compute_scores(self) -> Scores:
        """Return the accuracy scores and the four counts. A score whose denominator is zero is None."""
        tp, fp, fn, tn = self
        count = sum(self)
        expected_agreement = (tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)
        ious = _divide_or_none(tp, tp + fp + fn), _divide_or_none(tn, tn + fp + fn)
        defined_ious = [iou for iou in ious if iou is not None]
        return {
            "iou": ious[0],
            "miou": _divide_or_none(sum(defined_ious), len(defined_ious)),
            "oa": _divide_or_none(tp + tn, count),
            "kappa": _divide_or_none((tp + tn) * count - expected_agreement, count * count - expected_agreement),
            "f1": _divide_or_none(2 * tp, 2 * tp + fp + fn),
            "precision": _divide_or_none(tp, tp + fp),
            "recall": _divide_or_none(tp, tp + fn),
            **self._asdict(),
        }

    def balance_classes(self) -> ConfusionMatrix:
        """Return the expected matrix of a sample with equal numbers of flooded and dry pixels, as in the paper."""
        positive_count, negative_count = self.tp + self.fn, self.fp + self.tn
        size = min(positive_count, negative_count)
        tp, tn = round(self.tp * size / max(positive_count, 1)), round(self.tn * size / max(negative_count, 1))
        return ConfusionMatrix(tp, size - tn, size - tp, tn)
