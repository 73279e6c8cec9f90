"""Backscatter that is stored with a scale and an offset."""

import numpy as np
import pytest

import floodcore
from floodcore import Override, Reading
from floodcore.cli.main import run_command
from floodcore.datasets import test_sets
from floodcore.sar.units import to_power
from tests.scenes.helpers import COLS, get_pair_error_code, read_full_chip
from tests.support.scenes import compute_mask_iou, read_first_band, read_flood_classes, write_image


@pytest.mark.parametrize(("factor", "dtype"), [(10, "int16"), (100, "int16"), (1000, "int32"), (100, "float32")])
def test_open_pair_infers_decimal_scale(flood, pair, tmp_path, factor, dtype):
    packed = np.where(COLS < 250, -9999, np.round(flood.after * factor)).astype(dtype)
    chip = read_full_chip(pair["pre"], write_image(tmp_path / "b.tif", packed))
    assert (chip.valid == (COLS >= 250)).mean() > 0.9999
    assert np.abs(chip.after - flood.after)[:, chip.valid].max() < 0.06


@pytest.mark.parametrize(
    ("pack", "override"),
    [
        (lambda backscatter_db: (backscatter_db + 50) / 51, Override("db", scale=51, offset=-50)),
        (lambda backscatter_db: (backscatter_db[1] + 45) / 70, Override("db", ("VH",), scale=70, offset=-45)),
        (
            lambda backscatter_db: np.round(to_power(backscatter_db / 2) * 1e4).astype("uint16"),
            Override("amplitude", scale=1e-4),
        ),
        (
            lambda backscatter_db: np.round((backscatter_db + 50) * 100).astype("uint16"),
            Override(scale=0.01, offset=-50),
        ),
    ],
)
def test_open_pair_requires_override_for_other_encodings(flood, pair, tmp_path, pack, override):
    post = write_image(tmp_path / "b.tif", pack(flood.after))
    assert get_pair_error_code(pair["pre"], post) in ("rescaled", "not_backscatter")
    chip = read_full_chip(pair["pre"], post, override)
    assert chip.valid.all() and np.abs(chip.after[-1] - flood.after[1]).max() < 0.1


def test_detect_command_applies_scale_flags(flood, pair, tmp_path):
    post = write_image(tmp_path / "b.tif", (flood.after + 50) / 51)
    flags = ["--scale", "51", "--offset", "-50", "--pre-scale", "1", "--pre-offset", "0", "--model", "unspider"]
    assert (
        run_command(["detect", "--pre", str(pair["pre"]), "--post", str(post), "--out", str(tmp_path / "run"), *flags])
        == 0
    )
    result = floodcore.open_result(tmp_path / "run")
    assert (
        compute_mask_iou(read_flood_classes(result) == 1, flood.truth) > 0.8
        and result.record.inputs.post.bands[0].scale == 51
    )


def test_open_pair_unpacks_real_canoas_tiles(data):
    reading = Reading(test_sets.CANOAS_OVERRIDE, test_sets.CANOAS_OVERRIDE)
    scene_pair = floodcore.open_pair(data / "canoas/before", data / "canoas/after", reading=reading)
    chip = scene_pair.read(scene_pair.grid.window)
    assert chip.valid.shape == (1536, 1536) and chip.valid.all()
    stored = read_first_band(data / "canoas/after/tile_1_2.png")
    assert np.allclose(chip.after[0, 512:1024, 1024:], (stored + 0.5) * 30 / 255 - 30, atol=1e-4)


def test_open_pair_unpacks_real_worldcereal_cube(data):
    cube = data / "dry/test/worldcereal.nc"
    scene_pair = floodcore.open_pair(cube, cube, reading=Reading().override_dates("2020-11", "2020-12"))
    stored = read_first_band(f'netcdf:"{cube}":S1-SIGMA0-VV')
    assert np.allclose(scene_pair.read(scene_pair.grid.window).before[0], 20 * np.log10(stored) - 83, atol=1e-3)
