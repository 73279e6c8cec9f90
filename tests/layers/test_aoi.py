"""Areas of interest."""

import numpy as np
import pytest
import shapely

import floodcore
from tests.support.scenes import read_flood_classes, write_geojson_layer, write_image


def test_intersect_aois_speckled_masks(pair, tmp_path):
    first, second = np.random.default_rng(0).random((2, 300, 420)) > 0.15
    masks = [write_image(tmp_path / f"{index}.tif", mask.view("uint8")) for index, mask in enumerate((first, second))]
    result = floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", "otsu", area=masks[0])
    assert np.array_equal(read_flood_classes(result) != 255, first)
    limited = floodcore.correct(result, tmp_path / "limited", floodcore.Corrections(area=masks[1]))
    assert np.array_equal(read_flood_classes(limited) != 255, first & second)
    assert shapely.from_wkt((limited.folder / "area.wkt").read_text()).area == np.sum(first & second)


def test_open_aoi_area_off_map_is_unobserved(pair, result, tmp_path):
    wide = write_geojson_layer(tmp_path / "wide.geojson", [shapely.box(0, 0, 1680, 300)])
    mask = write_image(tmp_path / "wide.tif", np.ones((300, 1680), "uint8"))
    limited = [floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", "otsu", area=a) for a in (wide, mask)]
    assert all("75% of the area lies off" in limited_result.warnings[-1] for limited_result in limited)
    limited += [floodcore.correct(result, tmp_path / "a", floodcore.Corrections(area=wide))]
    limited += [floodcore.correct(limited[1], tmp_path / "b", floodcore.Corrections(min_patch_ha=1))]
    assert [limited_result.figures.unobserved_share for limited_result in limited] == pytest.approx(
        [0.75] * 4, abs=0.003
    )
