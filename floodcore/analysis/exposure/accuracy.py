"""Accuracy against the reference in each district, because a map-wide score can hide a district that is missed."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from floodcore.results.classes import PIXEL_VALUES
from floodcore.results.metrics import LABELS, ConfusionMatrix
from floodcore.types import Array


class DistrictAccuracyRow(TypedDict):
    district: str
    reference_km2: float  # the reference's flood on observed ground
    recall: float | None
    precision: float | None
    iou: float | None


def build_accuracy_rows(
    zones: Array, pixel_values: Array, areas_km2: Array, district_labels: Sequence[str], threshold: float
) -> list[DistrictAccuracyRow]:
    """Return a row per district in which the reference has flood, in descending order of missed area.

    The three arrays are parallel. A zone is `len(LABELS)` times the district's index, plus the reference label.
    """
    district_indices, labels = np.divmod(zones, len(LABELS))
    order = np.argsort(district_indices, kind="stable")
    present_indices, starts = np.unique(district_indices[order], return_index=True)
    rows = []
    for index, selected in zip(present_indices.tolist(), np.split(order, starts)[1:], strict=True):
        areas_m2 = np.zeros((len(LABELS), len(PIXEL_VALUES)))
        np.add.at(areas_m2, (labels[selected], pixel_values[selected]), areas_km2[selected] * 1e6)
        matrix = ConfusionMatrix.from_label_counts(areas_m2, threshold)
        if reference_m2 := matrix.tp + matrix.fn:
            scores = matrix.compute_scores()
            rows.append(
                DistrictAccuracyRow(
                    district=district_labels[index],
                    reference_km2=reference_m2 / 1e6,
                    recall=scores["recall"],
                    precision=scores["precision"],
                    iou=scores["iou"],
                )
            )
    return sorted(rows, key=lambda row: -row["reference_km2"] * (1 - (row["recall"] or 0)))
