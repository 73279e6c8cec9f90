"""Validity and layover masks."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil

import floodcore
from floodcore import Override
from floodcore.rendering.preview import build_preview
from floodcore.sar.units import DUAL_POLARISATIONS, to_power
from floodcore.scenes.source import PixelStatus
from tests.scenes.helpers import (
    ROWS,
    SHAPE,
    get_pair_error_code,
    read_full_chip,
    write_with_extra_band,
    write_with_sibling,
)
from tests.support.scenes import write_image


def write_with_mask_band(path, flood, flags, name="mask"):
    return write_image(path, np.r_[to_power(flood.after), flags[None].astype("float32")], (*DUAL_POLARISATIONS, name))


def test_read_distinguishes_layover_from_nodata(flood, pair, tmp_path):
    mask = np.zeros(flood.truth.shape, "uint8")
    mask[0], mask[1], mask[2] = 1, 2, 255
    write_image(tmp_path / "OPERA_L2_VV.tif", to_power(flood.after[0]))
    write_image(tmp_path / "OPERA_L2_mask.tif", mask)
    scene_pair = floodcore.open_pair(pair["pre"], tmp_path)
    status = scene_pair.after.read(scene_pair.grid, scene_pair.grid.window, ("VV",)).status
    assert status[:4, 9].tolist() == [PixelStatus.LAYOVER_OR_SHADOW] * 2 + [PixelStatus.NO_DATA, PixelStatus.OBSERVED]


def test_build_preview_applies_mask_of_large_scene(flood, tmp_path):
    wide_db = np.tile(flood.after[:1], (1, 1, 12))
    valid = np.ones_like(wide_db)
    valid[..., :2520] = 0
    pre = write_image(tmp_path / "a.tif", wide_db + 0.1, ("VV",))
    preview = build_preview(pre, write_image(tmp_path / "b.tif", np.r_[wide_db, valid], ("VV", "dataMask")))
    is_overlap = preview.overlap[..., 0] == 11
    assert not is_overlap[:, :258].any() and is_overlap[:-1, 262:-1].all()


@pytest.mark.parametrize("is_internal", [True, False])
def test_open_pair_applies_mask_band(flood, pair, tmp_path, is_internal):
    power = to_power(flood.after)
    is_valid = np.zeros(power.shape[1:], bool)
    is_valid[:, :150] = True
    power[:, ~is_valid] = np.random.default_rng(0).uniform(100, 200, power[:, ~is_valid].shape)
    path = write_image(tmp_path / "after.tif", power)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal), rasterio.open(path, "r+") as dataset:
        dataset.write_mask(is_valid)
    scene_pair = floodcore.open_pair(pair["pre"], path)
    assert np.array_equal(scene_pair.read(scene_pair.grid.window).valid, is_valid)


@pytest.mark.parametrize(
    ("file", "valid_value", "invalid_value"),
    [("OPERA_export.tif", 0, 1), ("export.tif", 0, 2), ("export.tif", 0, 3), ("cube.tif", 1, 2), ("hub.tif", 1, 0)],
)
def test_open_pair_applies_mask_rule_of_provider(flood, pair, tmp_path, file, valid_value, invalid_value):
    chip = read_full_chip(
        pair["pre"], write_with_mask_band(tmp_path / file, flood, np.where(ROWS < 30, invalid_value, valid_value))
    )
    assert np.array_equal(chip.valid, ROWS >= 30)


def test_open_pair_rejects_ambiguous_mask(flood, pair, tmp_path):
    assert (
        get_pair_error_code(pair["pre"], write_with_mask_band(tmp_path / "b.tif", flood, ROWS < 30))
        == "unexplained_mask_band"
    )


@pytest.mark.parametrize(("mask_name", "observed"), [("LAYOVER", ROWS >= 30), ("VALID", ROWS < 30), ("-", ROWS >= 0)])
def test_open_pair_applies_mask_override(flood, pair, tmp_path, mask_name, observed):
    post = write_with_mask_band(tmp_path / "b.tif", flood, ROWS < 30)
    assert np.array_equal(
        read_full_chip(pair["pre"], post, Override(bands=(*DUAL_POLARISATIONS, mask_name))).valid, observed
    )


@pytest.mark.parametrize("stem", ["s1_rtc_0382A9_N04E007_2020_01_03_", ""])
def test_open_pair_reads_digital_earth_africa_directory(flood, pair, tmp_path, stem):
    for name, values in {"VV": flood.after[0], "VH": flood.after[1], "AREA": flood.before[0] + 3}.items():
        write_image(tmp_path / f"{stem}{name}.tif", to_power(values))
    write_image(tmp_path / f"{stem}ANGLE.tif", np.full(SHAPE, 38, "uint8"))
    write_image(tmp_path / f"{stem}MASK.tif", np.select([ROWS < 9, ROWS < 30], [0, 2], 1).astype("uint8"), nodata=0)
    chip = read_full_chip(pair["pre"], tmp_path)
    assert np.array_equal(chip.valid, ROWS >= 30) and np.allclose(chip.after[:, 30:], flood.after[:, 30:], atol=1e-3)


def test_open_pair_does_not_invert_mask_of_narrow_swath(flood, pair, tmp_path):
    inside = np.broadcast_to(np.arange(420) < 140, (300, 420))
    post = write_with_sibling(tmp_path, flood.after * inside, "mask.tif", inside.astype("uint8"))
    scene_pair = floodcore.open_pair(pair["pre"], post)
    assert np.array_equal(scene_pair.read(scene_pair.grid.window).valid, inside)


def test_open_pair_rejects_label_file_named_mask(flood, pair, tmp_path):
    with pytest.raises(floodcore.AmbiguousInputError, match="does not say as what"):
        floodcore.open_pair(
            pair["pre"], write_with_sibling(tmp_path / "a", flood.after, "mask.tif", flood.truth.astype("uint8"))
        )


def test_open_pair_rejects_label_band_unless_skipped(flood, pair, tmp_path):
    with pytest.raises(floodcore.AmbiguousInputError, match="would hide most"):
        floodcore.open_pair(pair["pre"], post := write_with_extra_band(tmp_path, flood.after, flood.truth))
    reading = floodcore.Reading(post=floodcore.Override(bands=(*DUAL_POLARISATIONS, "-")))
    assert floodcore.open_pair(pair["pre"], post, reading=reading).coverage == 1
