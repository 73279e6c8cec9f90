"""NetCDF inputs."""

import subprocess
import sys
from datetime import datetime

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.crs import CRS

import floodcore
from floodcore import Reading
from floodcore.sar.units import DUAL_POLARISATIONS, to_power
from floodcore.scenes import netcdf
from tests.scenes.helpers import (
    COLS,
    ROWS,
    get_pair_error_code,
    read_full_chip,
)
from tests.support.scenes import UTM, compute_mask_iou, read_flood_classes


@pytest.fixture(scope="module")
def netcdf_series(flood, tmp_path_factory):
    """Four dates in one NetCDF file, 12 days apart from 2024-05-01. The last is flooded."""
    path = tmp_path_factory.mktemp("series") / "openEO.nc"
    dates = np.stack([flood.before + 1, flood.before - 1, flood.before, flood.after])
    with h5py.File(path, "w") as file:
        axes = {"t": np.arange(4) * 12, "y": 4_009_995.0 - 10 * ROWS[:, 0], "x": 400_005.0 + 10 * COLS[0]}
        for name, values in axes.items():
            file.create_dataset(name, data=values).make_scale(name)
        file["t"].attrs["units"] = np.bytes_("days since 2024-05-01")
        for name in "xy":
            file[name].attrs.update(standard_name=np.bytes_(f"projection_{name}_coordinate"), units=np.bytes_("m"))
        file.create_dataset("crs", data=0).attrs["spatial_ref"] = np.bytes_(CRS.from_string(UTM["crs"]).to_wkt())
        for index, band in enumerate(DUAL_POLARISATIONS):
            variable = file.create_dataset(band, data=to_power(dates[:, index]))
            variable.attrs["grid_mapping"] = np.bytes_("crs")
            for dimension, name in zip(variable.dims, axes, strict=True):
                dimension.attach_scale(file[name])
    return path


def test_open_pair_requires_after_date_for_series(netcdf_series):
    assert get_pair_error_code(netcdf_series, netcdf_series) == "choose_after_date"


def test_open_pair_rejects_before_date_absent_from_series(netcdf_series):
    assert (
        get_pair_error_code(netcdf_series, netcdf_series, reading=Reading().override_dates("2024-05-02", "2024-06"))
        == "choose_before_date"
    )


def test_open_pair_selects_dates_from_series(flood, netcdf_series):
    scene_pair = floodcore.open_pair(
        netcdf_series, netcdf_series, reading=Reading().override_dates("2024-05-13", "2024-06-06")
    )
    chip = scene_pair.read(scene_pair.grid.window)
    assert np.allclose(chip.before, flood.before - 1, atol=1e-3) and np.allclose(chip.after, flood.after, atol=1e-3)
    assert scene_pair.grid.transform == UTM["transform"]


def test_detect_composites_earlier_dates_of_series(flood, netcdf_series):
    result = floodcore.detect(netcdf_series, netcdf_series, model="unspider", post_date="2024-06-06")
    assert result.record.inputs.pre.baseline == ["2024-05-01", "2024-05-13", "2024-05-25"]
    assert compute_mask_iou(read_flood_classes(result) == 1, flood.truth) > 0.8


@pytest.mark.parametrize(
    ("value", "units", "expected"),
    [
        ("1.5", "days since 2024-05-01", datetime(2024, 5, 2, 12)),
        ("5", "seconds since 2024-05-01T10:00:00Z", datetime(2024, 5, 1, 10, 0, 5)),
        ("1.7e18", "nanoseconds since 1970-01-01", datetime(2023, 11, 14, 22, 13, 20)),
        ("24", "hours since 1-1-1 00:00:0.0", datetime(1, 1, 2)),
        ("5", "m", None),
    ],
)
def test_decode_time_parses_cf_units(value, units, expected):
    assert netcdf._decode_time(value, units) == expected


def test_inspect_command_opens_netcdf_in_fresh_process(netcdf_series):
    command = [sys.executable, "-m", "floodcore", "inspect", str(netcdf_series), "--pre-date", "2024-05-13"]
    assert "13 May 2024" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_open_pair_reads_single_date_netcdf(flood, pair, tmp_path):
    rasterio.shutil.copy(pair["post"], tmp_path / "b.nc", driver="netCDF")
    assert np.array_equal(read_full_chip(pair["pre"], tmp_path / "b.nc").after, flood.after)


def test_open_pair_rejects_netcdf_with_external_reference(pair, netcdf_series, tmp_path):
    with h5py.File(tmp_path / "link.nc", "w") as file:
        file["VV"] = h5py.ExternalLink(str(netcdf_series), "VV")
    with h5py.File(tmp_path / "values.nc", "w") as file:
        file.create_dataset("VV", (9, 9), "float32", external=[(str(pair["post"]), 0, 324)])
    assert {get_pair_error_code(pair["pre"], path) for path in tmp_path.iterdir()} == {"netcdf_points_elsewhere"}
