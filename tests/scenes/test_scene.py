"""Mosaicking and resampling of granules."""

import numpy as np
from affine import Affine

import floodcore
from floodcore.sar.units import DUAL_POLARISATIONS
from tests.support.scenes import UTM, read_flood_classes, translate_georeference, write_image


def test_read_resamples_without_nodata_seam(flood, pair, tmp_path):
    flat = (
        np.full((2, 300, 420), 0.1, "float32")
        * np.array([1, 0.2], "float32")[:, None, None]
        * np.random.default_rng(0).uniform(0.9, 1.1, (300, 420))
    )
    flat[:, :, 200:] = 0
    georeference = UTM | {"transform": UTM["transform"] @ Affine.translation(0.4, 0.4) @ Affine.scale(1.3)}
    scene_pair = floodcore.open_pair(
        write_image(tmp_path / "a_power.tif", flat, DUAL_POLARISATIONS, georeference=georeference), pair["post"]
    )
    chip = scene_pair.read(scene_pair.grid.window)
    assert chip.valid[5:, 5:255].all() and not chip.valid[:, 262:].any()
    assert np.abs(chip.before[0][chip.valid] + 10).max() < 0.5


def test_detect_mosaics_two_slices(flood, pair, result, tmp_path):
    slices = [
        write_image(tmp_path / "s1.tif", flood.after[:, :170]),
        write_image(tmp_path / "s2.tif", flood.after[:, 150:], georeference=translate_georeference(UTM, 150)),
    ]
    assert np.array_equal(
        read_flood_classes(floodcore.detect(pair["pre"], slices[::-1], tmp_path / "run")), read_flood_classes(result)
    )
