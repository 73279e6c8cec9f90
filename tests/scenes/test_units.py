"""Inference of units and polarisations from pixel values."""

import contextlib

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil

import floodcore
from floodcore.cli.main import run_command
from floodcore.sar.units import to_power
from tests.scenes.helpers import (
    SHAPE,
    generate_speckled_power,
)
from tests.support.scenes import write_image


@pytest.mark.parametrize("bands", [[1], [2], [1, 2]], ids=str)
@pytest.mark.parametrize("units", ["power", "amplitude"])
def test_open_pair_never_misreads_real_linear_units(data, tmp_path, bands, units):
    inferred_units, names = [], [("VV", "VH")[band - 1] for band in bands]
    for chip in sorted(data.glob("sen1floods11/*_S1Hand.tif")):
        with rasterio.open(chip) as dataset:
            path = write_image(
                tmp_path / "x.tif", to_power(dataset.read(bands) / (1 if units == "power" else 2)), names
            )
        with contextlib.suppress(floodcore.AmbiguousInputError):
            inferred_units.append(floodcore.open_pair(path, path).describe()["post"]["bands"][0]["units"])
    assert set(inferred_units) == {units} and len(inferred_units) >= (10 if units == "power" else 7)


@pytest.mark.parametrize("variant", ["single look", "all water"])
def test_open_pair_never_reads_amplitude_as_power(flood, tmp_path, variant):
    smooth = cv2.blur(to_power(flood.after[0]), (5, 5)) / 8
    power = (
        smooth * generate_speckled_power(0, SHAPE, looks=1)
        if variant == "single look"
        else generate_speckled_power(-20, SHAPE)
    )
    path = write_image(tmp_path / "x_VV.tif", np.sqrt(power))
    try:
        assert floodcore.open_pair(path, path).metadata.post.bands[0].units == "amplitude"
    except floodcore.AmbiguousInputError as error:
        assert error.code == "power_or_amplitude"


def test_open_pair_rejects_ambiguous_polarisation(flood, tmp_path):
    dates = [write_image(tmp_path / f"{index}.tif", date[0] - 4) for index, date in enumerate(flood[:2])]
    with pytest.raises(floodcore.AmbiguousInputError, match="fits both VV and VH"):
        floodcore.open_pair(*dates)


def test_detect_command_records_band_override(flood, tmp_path):
    dates = [write_image(tmp_path / f"{index}.tif", date[0] - 4) for index, date in enumerate(flood[:2])]
    assert (
        run_command(
            ["detect", "--pre", str(dates[0]), "--post", str(dates[1]), "--bands", "vv", "--out", str(tmp_path / "run")]
        )
        == 0
    )
    assert floodcore.open_result(tmp_path / "run").record.inputs.post.bands[0].polarisation_from == "you"
