"""Thermal noise, border noise and calibration, through `preprocess`."""

import numpy as np
import pytest
import rasterio

import floodcore
from floodcore.geo.window import PixelWindow
from floodcore.preprocessing import measurement, safe
from tests.support import grd


def compute_shore_errors_db(path):
    bands, lon, lat = grd.read_scene(path)
    regions = ((np.abs(lon - 12.5 - offset) < 0.007) & (np.abs(lat - 42) < 0.012) for offset in (-0.008, 0.008))
    means = np.array([bands[:, region].mean(1) for region in regions])
    return np.abs(10 * np.log10(means / [grd.LAND_GAMMA0, grd.WATER_GAMMA0]))


@pytest.mark.parametrize("ipf_version", [2.33, 2.43, 2.72, 3.4])
def test_preprocess_recovers_land_and_water(ipf_version, dem, tmp_path):
    product = grd.write_product(tmp_path / "p", grd.get_shore_gamma0, grd.create_bounds(), ipf_version=ipf_version)
    assert compute_shore_errors_db(floodcore.preprocess(product, dem, tmp_path / "out.tif")).max() < 0.05


@pytest.mark.parametrize("has_noise", [True, False])
def test_preprocess_recovers_land_and_water_with_real_tables(has_noise, find_real_product, dem, tmp_path):
    template = find_real_product("5371")
    product = grd.write_product(
        tmp_path / "p", grd.get_shore_gamma0, grd.create_bounds(), template=template, has_noise=has_noise
    )
    assert compute_shore_errors_db(floodcore.preprocess(product, dem, tmp_path / "out.tif")).max() < 0.05


def test_preprocess_keeps_negative_water_observed(dem, tmp_path):
    product = grd.write_product(tmp_path / "p", lambda lon, lat: [1e-5 + 0 * lon], grd.create_bounds(), looks=4.4)
    assert (grd.read_scene(floodcore.preprocess(product, dem, tmp_path / "out.tif"))[0][0, 20:-20, 20:-20] > 0).all()


@pytest.mark.parametrize(("ipf_version", "is_masked"), [(2.72, True), (2.91, False)])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_read_beta0_masks_only_old_border_runs(quarter_turns, ipf_version, is_masked, tmp_path):
    product = grd.write_product(
        tmp_path / "p", grd.get_land_gamma0, grd.create_bounds(radius_m=100), ipf_version=ipf_version
    )
    amplitude, is_border = np.full((3000, 3000), 200, "uint16"), np.zeros((3000, 3000), bool)
    amplitude[:, :150], amplitude[1500, 20], is_border[:, :150] = 12, 60, True
    amplitude[1400:1600, 300:400] = 12  # a calm lake
    vh_path, vv_path = sorted(product.glob("measurement/*"))
    for path, values in ((vv_path, amplitude), (vh_path, np.full_like(amplitude, 100))):
        with rasterio.open(path, "r+") as dataset:
            dataset.write(np.rot90(values, quarter_turns), 1)
    [reader] = measurement.open_readers(safe.open_slices(product), ["VV", "VH"], tmp_path, print)
    window = PixelWindow(100, 100, 2900, 2900)

    _, is_valid = reader.read_beta0(window)

    assert np.array_equal(~is_valid, np.rot90(is_border & is_masked, quarter_turns)[100:2900, 100:2900])
