"""The default model's recall in each flooded district of Canoas, and its flood IoU on Kuro Siwo.

An unmet target is a strict expected failure, paired with a regression test at the measured level.
"""

import cv2
import numpy as np
import pytest

import floodcore
from floodcore.datasets import test_sets
from tests.acceptance.test_accuracy import mark_expected_failure, read_bands
from tests.support.scenes import compute_mask_iou, read_flood_classes

KURO_SIWO_FLOOD, KURO_SIWO_UNLABELLED = 2, 3


@pytest.fixture(scope="module")
def district_recalls(data, tmp_path_factory):
    """The fraction of each flooded district that is mapped as flood, from north to south."""
    reading = floodcore.Reading(test_sets.CANOAS_OVERRIDE, test_sets.CANOAS_OVERRIDE)
    output_directory = tmp_path_factory.mktemp("canoas") / "run"
    result = floodcore.detect(data / "canoas/before", data / "canoas/after", output_directory, reading=reading)
    is_flooded_street = read_bands(data / "canoas/flooded-streets.tif")[0] == 1
    _, districts = cv2.connectedComponents(is_flooded_street.astype("uint8"))
    is_flood = read_flood_classes(result) == 1
    north, south = (is_flood[districts == label].mean() for label in np.unique(districts[is_flooded_street]))
    return {"north": north, "south": south}


@pytest.fixture(scope="module")
def kuro_siwo_iou(data, tmp_path_factory):
    """The flood IoU, pooled over the labelled pixels of all tiles."""
    predicted, expected = [], []
    for tile in sorted(data.glob("kuro-siwo/*")):
        output_directory = tmp_path_factory.mktemp("kuro-siwo") / "run"
        pixel_classes = read_flood_classes(floodcore.detect(tile / "pre_1.tif", tile / "post.tif", output_directory))
        labels = read_bands(tile / "MK0_MLU.tif")[0]
        is_scored = (labels != KURO_SIWO_UNLABELLED) & (pixel_classes != 255)
        predicted.append(pixel_classes[is_scored] == 1)
        expected.append(labels[is_scored] == KURO_SIWO_FLOOD)
    return compute_mask_iou(np.concatenate(predicted), np.concatenate(expected))


@pytest.mark.parametrize(("district", "minimum"), [("south", 0.8), mark_expected_failure("north", 0.8)])
def test_default_model_meets_district_recall_target(district_recalls, district, minimum):
    assert district_recalls[district] >= minimum


@pytest.mark.parametrize("minimum", [0.42, mark_expected_failure(0.45)])
def test_default_model_meets_kuro_siwo_target(kuro_siwo_iou, minimum):
    assert kuro_siwo_iou >= minimum
