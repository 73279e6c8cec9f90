"""Classification of the bands and files of a product."""

import numpy as np
import pytest

import floodcore
from floodcore.sar.units import DUAL_POLARISATIONS, to_power
from tests.scenes.helpers import (
    write_with_extra_band,
    write_with_sibling,
)
from tests.support.scenes import UTM, translate_georeference, write_image


def write_with_empty_granule(directory, backscatter_db):
    write_image(
        directory / "b-1.tif", np.zeros((3, 300, 64), "float32"), georeference=translate_georeference(UTM, 0, -64)
    )
    return write_with_extra_band(directory, backscatter_db, 39 + backscatter_db[0] / 100).parent


def write_with_rendered_layer(directory, backscatter_db):
    write_image(directory / "Sentinel-1_IW_VV+VH_VV_-_decibel_gamma0.tiff", np.clip(backscatter_db[0] / 20 + 1, 0, 1))
    return write_image(directory / "b.tif", backscatter_db, DUAL_POLARISATIONS).parent


MISLEADING_INPUT_WRITERS = {
    "amplitude called gamma0": lambda directory, backscatter_db: write_image(
        directory / "gamma0.tif", to_power(backscatter_db / 2), DUAL_POLARISATIONS
    ),
    "power called raw": lambda directory, backscatter_db: write_image(
        directory / "raw.tif", to_power(backscatter_db), DUAL_POLARISATIONS
    ),
    "bands called masked": lambda directory, backscatter_db: write_image(
        directory / "b.tif", backscatter_db, ("VV_masked", "VH_calibration")
    ),
    "bands called b1 to b3": lambda directory, backscatter_db: write_with_extra_band(
        directory, backscatter_db, 39 + backscatter_db[0] / 100, ("b1", "b2", "b3")
    ),
    "a name like Sentinel-2's": lambda directory, backscatter_db: write_image(
        directory / "sentinel2023_b01.tif", backscatter_db
    ),
    "a water mask among the bands": lambda directory, backscatter_db: write_with_extra_band(
        directory, backscatter_db, backscatter_db[0] < -18, (*DUAL_POLARISATIONS, "water_mask")
    ),
    "a clipped DEM": lambda directory, backscatter_db: write_with_sibling(
        directory, backscatter_db, "dem_03_clip.tif", backscatter_db[0] + 40
    ),
    "a clipped mask": lambda directory, backscatter_db: write_with_sibling(
        directory, backscatter_db, "b_mask_clipped.tif", np.ones(backscatter_db.shape[1:], "uint8")
    ),
    "a ratio": lambda directory, backscatter_db: write_with_sibling(
        directory, backscatter_db, "VV_VH_ratio_db.tif", backscatter_db[1] - backscatter_db[0]
    ),
    "an empty part": write_with_empty_granule,
    "a rendered layer": write_with_rendered_layer,
}


def test_open_pair_rejects_real_raw_grd(data):
    for path in (data / "odd" / "raw-grd").iterdir():
        with pytest.raises(floodcore.InputError, match="raw Sentinel-1.*RTC"):
            floodcore.open_pair(path, path)


@pytest.mark.parametrize("case", MISLEADING_INPUT_WRITERS)
def test_open_pair_ignores_misleading_names(flood, pair, tmp_path, case):
    scene_pair = floodcore.open_pair(pair["pre"], MISLEADING_INPUT_WRITERS[case](tmp_path, flood.after))
    chip = scene_pair.read(scene_pair.grid.window)
    assert chip.valid.all() and np.allclose(chip.after, flood.after, atol=1e-3)
