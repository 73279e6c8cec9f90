"""Uncalibrated 8-bit images."""

import numpy as np
import pytest

import floodcore
from floodcore.sar.units import to_power
from tests.support.scenes import compute_mask_iou, read_flood_classes, scale_to_8_bit, write_image


@pytest.mark.parametrize("white", [1, 0.4])
def test_detect_maps_image_of_linear_power(flood, white):
    dates = [np.clip(to_power(date[0]) * 255 / white, 0, 255).round().astype("uint8") for date in flood[:2]]
    assert compute_mask_iou(read_flood_classes(floodcore.detect(*dates)) == 1, flood.truth) > 0.8


def test_detect_masks_black_border(flood, tmp_path):
    y, x = np.ogrid[:300, :420]
    outside, after = x + 0.3 * y > 380, scale_to_8_bit(flood.after[0])
    after[outside], after[40:60, 50:70] = 0, 0
    pixel_classes = read_flood_classes(
        floodcore.detect(
            write_image(tmp_path / "a.png", scale_to_8_bit(flood.before[0]), georeference={}),
            write_image(tmp_path / "b.png", after, georeference={}),
            tmp_path / "run",
        )
    )
    assert (pixel_classes[x + 0.3 * y > 382] == 255).all() and (pixel_classes[~outside] != 255).all()


def test_detect_maps_uncalibrated_values_with_override(flood, tmp_path):
    dates = [write_image(tmp_path / f"{index}.tif", date[0] + 45) for index, date in enumerate(flood[:2])]
    override = floodcore.Override("picture")
    assert (
        compute_mask_iou(
            read_flood_classes(
                floodcore.detect(*dates, tmp_path / "run", reading=floodcore.Reading(override, override))
            )
            == 1,
            flood.truth,
        )
        > 0.7
    )


def test_open_pair_reads_rendered_layer_as_image(flood, tmp_path):
    name = "2023-04-{}-00_00_2023-04-23-23_59_Sentinel-1_IW_VV+VH_VV_-_decibel_gamma0.tiff"
    dates = [
        write_image(tmp_path / name.format(day), np.clip(date[[0, 0, 0]] / 20 + 1, 0, 1))
        for day, date in ((11, flood.before), (23, flood.after))
    ]
    assert floodcore.open_pair(*dates).bands == ("picture",)
