"""Fill values and border noise are unobserved, and water that was clipped to zero is observed."""

import cv2
import numpy as np
import pytest

import floodcore
from floodcore.sar.units import DUAL_POLARISATIONS, to_db, to_power
from tests.scenes.helpers import COLS, ROWS, add_noisy_edge, generate_speckled_power, read_full_chip
from tests.support.scenes import compute_mask_iou, read_flood_classes, write_image


def test_read_masks_border_of_ones(flood, pair, tmp_path):
    outside = np.hypot(ROWS - 150, COLS - 210) > 170
    chip = read_full_chip(
        pair["pre"], write_image(tmp_path / "b.tif", np.where(outside, 1, to_power(flood.after)), DUAL_POLARISATIONS)
    )
    assert np.array_equal(chip.valid, ~outside)


@pytest.mark.parametrize(
    "fill",
    [generate_speckled_power(-44), generate_speckled_power(-31), 0.00225, 0.2],
    ids=["faint", "dark", "flat", "bright"],
)
@pytest.mark.parametrize("depth", [COLS, 299 - ROWS, 380 - COLS - ROWS // 5], ids=["left", "bottom", "slanted"])
def test_read_masks_strip_at_swath_edge(flood, pair, tmp_path, fill, depth):
    valid = read_full_chip(
        pair["pre"], write_image(tmp_path / "b.tif", add_noisy_edge(flood, fill, depth), DUAL_POLARISATIONS)
    ).valid
    assert valid[depth < 45].mean() < 0.005 and valid[depth > 52].all()


def test_read_keeps_calm_water_at_edge(flood, pair, tmp_path):
    bay = np.hypot(ROWS - 150, COLS) < 70
    after = np.where(flood.truth | bay, generate_speckled_power(-31), to_power(flood.after))
    assert read_full_chip(pair["pre"], write_image(tmp_path / "b.tif", after, DUAL_POLARISATIONS)).valid.all()


def test_read_keeps_water_at_clip_limit(flood, pair, tmp_path):
    after = np.maximum(np.where(COLS < 60, to_db(generate_speckled_power(-30)), flood.after), -22)
    assert read_full_chip(pair["pre"], write_image(tmp_path / "b.tif", after, DUAL_POLARISATIONS)).valid.all()


@pytest.mark.parametrize("nodata", [None, 0])
def test_detect_maps_water_clipped_to_zero(flood, pair, tmp_path, nodata):
    noise = np.array([0.007, 0.004], "float32")[:, None, None]
    after = np.maximum(to_power(flood.after) - noise, 0) * (COLS < 390)
    pixel_classes = read_flood_classes(
        floodcore.detect(pair["pre"], write_image(tmp_path / "b.tif", after, DUAL_POLARISATIONS, nodata=nodata))
    )
    assert (pixel_classes[:, 390:] == 255).all() and np.mean(pixel_classes[:, :388] == 255) < 0.002
    assert compute_mask_iou(pixel_classes == 1, flood.truth & (COLS < 390)) > 0.9


def test_read_restores_zero_vh_water_from_vv_file(flood, pair, tmp_path):
    write_image(tmp_path / "VV.tif", to_power(flood.after[0]), nodata=0)
    write_image(tmp_path / "VH.tif", to_power(flood.after[1]) * ~flood.truth * (ROWS < 280), nodata=0)
    valid = read_full_chip(pair["pre"], tmp_path).valid
    assert valid[flood.truth].mean() > 0.99 and valid[280:][~flood.truth[280:]].mean() < 0.03


@pytest.mark.parametrize("border", [0, np.nan, np.inf, -np.inf, -9999, -32768])
@pytest.mark.parametrize("is_power", [False, True])
def test_detect_masks_nodata_border(flood, pair, tmp_path, border, is_power):
    y, x = np.ogrid[:300, :420]
    outside = x + 0.3 * y > 380
    after = np.where(outside, np.float32(border), to_power(flood.after) if is_power else flood.after)
    pixel_classes = read_flood_classes(
        floodcore.detect(pair["pre"], write_image(tmp_path / "b.tif", after), tmp_path / "run")
    )
    assert np.array_equal(pixel_classes == 255, outside)
    assert not (pixel_classes == 1)[
        (x + 0.3 * y > 372) & (cv2.dilate(flood.truth.view("uint8"), np.ones((9, 9))) == 0)
    ].any()


@pytest.mark.parametrize(("fill", "is_power"), [(-50, False), (-30, False), (1e-6, True), (65535, True), (255, True)])
def test_detect_masks_untagged_constant_border(flood, pair, tmp_path, fill, is_power):
    after = to_power(flood.after) if is_power else flood.after.copy()
    after[:, :, 350:] = fill
    pixel_classes = read_flood_classes(
        floodcore.detect(pair["pre"], write_image(tmp_path / "b.tif", after), tmp_path / "run", "unspider")
    )
    assert (pixel_classes[:, 350:] == 255).all() and (pixel_classes[:, :350] != 255).all()


@pytest.mark.parametrize("fill", [-50, 1e-10])
def test_detect_masks_constant_interior_gap(flood, pair, tmp_path, fill):
    after, gap = flood.after.copy() if fill < 0 else to_power(flood.after), np.zeros((300, 420), bool)
    gap[:90, 150:260] = gap[200:215, 301:330] = True
    after[:, gap] = fill
    pixel_classes = read_flood_classes(
        floodcore.detect(
            pair["pre"], write_image(tmp_path / "b.tif", after, DUAL_POLARISATIONS), tmp_path / "run", "unspider"
        )
    )
    assert np.array_equal(pixel_classes == 255, gap)
