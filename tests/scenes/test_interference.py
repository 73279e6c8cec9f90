"""Pixels under radio-frequency interference are unobserved."""

import cv2
import numpy as np
import pytest

import floodcore
from floodcore import Override
from floodcore.sar.units import DUAL_POLARISATIONS, to_db, to_power
from tests.scenes.helpers import COLS, ROWS, add_noisy_edge, generate_speckled_power, read_full_chip
from tests.support.scenes import write_image


def add_stripes(backscatter_db, stripe_coordinate):
    is_stripe = stripe_coordinate % 70 < 24
    return np.where(is_stripe, to_db(to_power(backscatter_db) + generate_speckled_power(-5)), backscatter_db), is_stripe


@pytest.mark.parametrize("date", [0, 1])
@pytest.mark.parametrize("stripe_coordinate", [ROWS, ROWS + COLS // 5], ids=["level", "slanted"])
def test_read_masks_interference_stripes(flood, date, stripe_coordinate):
    dates = list(flood[:2])
    dates[date], is_stripe = add_stripes(dates[date], stripe_coordinate)
    valid = (
        read_full_chip(*(item[1] for item in dates), Override(bands=("VH",))).valid
        if date
        else read_full_chip(*dates).valid
    )
    is_clear = cv2.dilate(is_stripe.view("uint8"), np.ones((17, 17))) == 0
    assert valid[is_stripe].mean() < 0.03 and valid[is_clear].all()


def test_read_validity_is_independent_of_window(flood, tmp_path):
    after = np.maximum(add_noisy_edge(flood, generate_speckled_power(-33), 380 - COLS - ROWS // 5) - 0.0003, 0)
    after[0] *= after[0] > 0.005 * flood.truth
    paths = (
        write_image(tmp_path / "a.tif", add_stripes(flood.before, ROWS)[0], DUAL_POLARISATIONS),
        write_image(tmp_path / "b.tif", after, DUAL_POLARISATIONS),
    )
    expected_valid = read_full_chip(*paths).valid
    scene_pair = floodcore.open_pair(*paths)
    for window in scene_pair.grid.window.iter_tiles(37, 53):
        assert np.array_equal(
            scene_pair.read(window).valid, expected_valid[window.get_slices_in(scene_pair.grid.window)]
        )
