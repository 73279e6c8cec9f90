"""The output file, progress, cancellation, clusters and the command."""

import shutil

import numpy as np
import pytest
import rasterio
from scipy import ndimage

import floodcore
from floodcore.cli.main import run_command
from floodcore.preprocessing import pipeline
from tests.support import grd
from tests.support.requirements import require_module


@pytest.mark.parametrize("mission", ["S1A", "S1D"])
def test_preprocess_output_has_acquisition(mission, dem, tmp_path):
    from floodcore.scenes.loader import open_scenes
    from floodcore.scenes.options import Override

    product = grd.write_product(tmp_path / "p", grd.get_shore_gamma0, grd.create_bounds(), looks=4.4, mission=mission)
    [scene] = open_scenes(floodcore.preprocess(product, dem, tmp_path / "out.tif"), Override())
    acquisition = scene.granules[0].acquisition
    assert (str(acquisition.time), acquisition.orbit, acquisition.direction) == (
        "2021-12-23 05:11:27",
        22,
        "descending",
    )
    assert [(band.name, band.units) for band in scene.granules[0].bands] == [("VV", "power"), ("VH", "power")]


def test_preprocess_does_not_depend_on_window_size(product, dem, tmp_path, monkeypatch):
    expected = grd.read_scene(floodcore.preprocess(product, dem, tmp_path / "a.tif"))[0][:, 20:-20, 20:-20]
    monkeypatch.setattr(pipeline, "WINDOW_SIZE_PX", 256)
    actual = grd.read_scene(floodcore.preprocess(product, dem, tmp_path / "b.tif"))[0][:, 20:-20, 20:-20]
    np.testing.assert_allclose(actual, expected, rtol=0.02)


def test_preprocess_reports_increasing_progress(product, dem, tmp_path):
    fractions = []
    floodcore.preprocess(product, dem, tmp_path / "out.tif", progress=lambda fraction, _: fractions.append(fraction))
    assert (fractions[0], fractions[-1], fractions) == (0, 1, sorted(fractions))


@pytest.mark.parametrize("stage_code", ["extracting_product", "correcting_terrain"])
def test_preprocess_cancelled_leaves_no_file(stage_code, product, dem, tmp_path):
    def cancel(fraction, stage):
        if stage.code == stage_code:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        floodcore.preprocess(product, dem, tmp_path / "out" / "out.tif", progress=cancel)
    assert not list((tmp_path / "out").iterdir())


def test_preprocess_on_cluster_matches_local(product, dem, tmp_path):
    distributed = require_module("distributed")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        actual = floodcore.preprocess(product, dem, tmp_path / "a.tif", scheduler=cluster.scheduler_address)
    expected = floodcore.preprocess(product, dem, tmp_path / "b.tif")
    np.testing.assert_array_equal(grd.read_scene(actual)[0], grd.read_scene(expected)[0])


def test_preprocess_command_replaces_only_own_output(product, dem, tmp_path):
    output_path = shutil.copy(dem, tmp_path / "out.tif")
    command = ["preprocess", str(product), "--dem", str(dem), "--out", str(output_path)]
    assert [run_command(command + extra) for extra in ([], ["--overwrite"], [])] == [2, 0, 0]


def test_preprocess_never_replaces_input(product, dem):
    with pytest.raises(floodcore.InputError, match="one of the inputs"):
        floodcore.preprocess(product, dem, dem, overwrite=True)


def test_detect_on_preprocessed_flood_matches_rtc(data, find_real_product, tmp_path):
    dem = data / "grd" / "Rome-30m-DEM.tif"
    with rasterio.open(dem) as dataset:
        heights_m, to_pixels = dataset.read(1).astype(float), ~dataset.transform
    bounds = grd.create_bounds((12.495, 41.975), 2000)

    def get_height_m(lon, lat):
        cols, rows = to_pixels @ (lon, lat)
        return ndimage.map_coordinates(heights_m, [rows - 0.5, cols - 0.5], order=1, mode="nearest")

    def get_flood_gamma0(lon, lat):
        return np.where(
            get_height_m(lon, lat) < 24, np.reshape(grd.WATER_GAMMA0, (2, 1, 1)), grd.get_land_gamma0(lon, lat)
        )

    area = grd.write_dem(tmp_path / "area.tif", grd.create_bounds((12.495, 41.975), 1800), lambda lon, lat: 1 + 0 * lon)
    random, paths = np.random.default_rng(0), {"grd": [], "rtc": []}
    for date, gamma0 in (("2021-12-11", grd.get_land_gamma0), ("2021-12-23", get_flood_gamma0)):
        product = grd.write_product(
            tmp_path / f"{date}.zip", gamma0, bounds, get_height_m, date, 4.4, find_real_product("5371")
        )
        paths["grd"].append(floodcore.preprocess(product, dem, tmp_path / f"grd-{date}.tif", area=area))
        paths["rtc"].append(shutil.copy(paths["grd"][-1], tmp_path / f"rtc-{date}.tif"))
        bands, lon, lat = grd.read_scene(paths["grd"][-1])
        with rasterio.open(paths["rtc"][-1], "r+") as dataset:
            dataset.write((gamma0(lon, lat) * random.gamma(4.4, 1 / 4.4, bands.shape)).astype("float32"))

    floods = []
    for name, pair in paths.items():
        with rasterio.open(floodcore.detect(*pair, tmp_path / name).folder / "flood.tif") as dataset:
            floods.append(dataset.read(1) == 1)
    assert floods[1].mean() > 0.1
    assert np.logical_and(*floods).sum() / np.logical_or(*floods).sum() > 0.95
