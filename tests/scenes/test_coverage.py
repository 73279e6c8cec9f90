"""The fraction of a pair that was observed on both dates."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil

import floodcore
from floodcore.geo.window import PixelWindow
from floodcore.sar.units import DUAL_POLARISATIONS
from tests.support.scenes import UTM, read_flood_classes, simulate_flood_scene, translate_georeference, write_image


def test_open_pair_reads_almost_empty_scene(flood, tmp_path):
    data_window = PixelWindow(1050, 1560, 1090, 1600)
    for name, date in zip("ab", flood, strict=False):
        size = {"width": 4000, "height": 4000, "count": 2, "dtype": "float32", "tiled": True, "sparse_ok": True}
        with rasterio.open(tmp_path / f"{name}.tif", "w", **size, **UTM) as dataset:
            dataset.write(date[:, :40, :40], window=data_window.rasterio_window)
    scene_pair = floodcore.open_pair(tmp_path / "a.tif", tmp_path / "b.tif")
    assert np.array_equal(scene_pair.read(data_window).after, flood.after[:, :40, :40]) and scene_pair.sample_chips(
        24, 40
    )
    assert scene_pair.coverage == pytest.approx(1e-4) and not scene_pair.warnings


def test_detect_overlap_warning_matches_map(tmp_path):
    large = simulate_flood_scene(400, 400)
    before, after = (np.tile(date[:1], (1, 4, 4)) for date in large[:2])
    before[:, np.add.outer(np.arange(1600), np.arange(1600)) > 1234] = 0
    result = floodcore.detect(
        write_image(tmp_path / "a_VV.tif", before), write_image(tmp_path / "b_VV.tif", after), model="otsu"
    )
    (warning,) = (warning for warning in result.warnings if warning.code == "little_overlap")
    assert warning.parameters["share"] == pytest.approx(np.mean(read_flood_classes(result) != 255))


def test_open_pair_ignores_gap_between_granules(flood, tmp_path):
    for name, date in zip("ab", flood, strict=False):
        for offset in (0, 1800):
            write_image(
                tmp_path / name / f"{offset}.tif",
                date,
                DUAL_POLARISATIONS,
                georeference=translate_georeference(UTM, offset, offset),
            )
    assert not floodcore.open_pair(tmp_path / "a", tmp_path / "b").warnings


def test_detect_warns_about_small_overlap(flood, pair, tmp_path):
    pre = write_image(tmp_path / "a.tif", flood.before[:, :, 400:], georeference=translate_georeference(UTM, 0, 400))
    assert floodcore.open_pair(pre, pair["post"]).coverage == pytest.approx(20 / 420, abs=0.01)
    result = floodcore.detect(pre, pair["post"], tmp_path / "run")
    assert (read_flood_classes(result)[:, :400] == 255).all() and (read_flood_classes(result)[:, 400:] != 255).all()
    assert "overlap on only 5%" in result.warnings[-1]
