"""Flood patches, against SciPy."""

import numpy as np
import pytest
from scipy import ndimage

import floodcore
from tests.support.scenes import read_flood_classes


def test_largest_patches_sorted_by_area(result):
    labels, _ = ndimage.label(read_flood_classes(result) == 1)
    patches = floodcore.largest_patches(result, 2)
    assert [patch["area_km2"] for patch in patches] == pytest.approx(
        np.sort(np.bincount(labels.ravel())[1:])[::-1][:2] / 1e4, 0.002
    )
