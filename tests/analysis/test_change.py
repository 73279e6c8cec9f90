"""Change between two results."""

import numpy as np
import pyogrio.raw
import pytest
import shapely

import floodcore
from tests.support.scenes import UTM, read_first_band, read_flood_classes, translate_georeference, write_image


def test_compare_results_matches_pixel_counts(flood, pair, result, tmp_path):
    later = flood.after.copy()
    later[:, :150], later[:, 10:40, 300:400] = flood.before[:, :150], np.array([-22, -28])[:, None, None]
    second = floodcore.detect(
        pair["pre"],
        write_image(tmp_path / "c.tif", later[:, :, 20:], georeference=translate_georeference(UTM, 0, 20)),
        tmp_path / "run",
    )
    earlier_classes, later_classes = read_flood_classes(result)[:, 20:], read_flood_classes(second)
    expected = {
        "newly_flooded": (later_classes == 1) & (earlier_classes == 0),
        "still_flooded": (earlier_classes == 1) & (later_classes == 1),
        "receded": (earlier_classes == 1) & (later_classes == 0),
    }
    areas = floodcore.compare_results(result, second, tmp_path / "change.tif")
    for value, (name, mask) in enumerate(expected.items(), 1):
        assert areas[f"{name}_km2"] == pytest.approx(mask.sum() / 1e4, 0.002) and mask.any()
        assert np.array_equal(read_first_band(tmp_path / "change.tif") == value, mask)


def test_compare_results_real_recession(data, tmp_path):
    before, first, second = (
        sorted(data.glob(f"puerto-rico/{name}_0[34].tiff")) for name in ("preflood3", "postflood1", "postflood2")
    )
    areas = floodcore.compare_results(
        floodcore.detect(before, first, tmp_path / "a"), floodcore.detect(before, second, tmp_path / "b")
    )
    assert min(areas["still_flooded_km2"], areas["receded_km2"]) > 0.05


def test_compare_results_unobserved_later_pixels(flood, pair, result, tmp_path):
    drained = write_image(tmp_path / "c.tif", flood.before[:, :, :210], ("VV", "VH"))
    areas = floodcore.compare_results(result, floodcore.detect(pair["post"], drained, tmp_path / "run"))
    flood_mask = read_flood_classes(result) == 1
    assert areas["still_flooded_km2"] < 0.01 < areas["undecided_km2"]
    assert areas["flood_not_seen_again_km2"] == pytest.approx(flood_mask[:, 210:].sum() / 1e4, 0.002)


def test_check_export_path_protects_user_files(pair, tmp_path):
    result = floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", "otsu")
    project = tmp_path / "project.gpkg"
    pyogrio.raw.write(
        str(project), shapely.to_wkb([shapely.Point(1, 1)]), [], [], geometry_type="Point", crs="EPSG:4326"
    )
    user_file = write_image(result.folder / "reference.tif", np.ones((3, 3), "uint8"))
    attempts = {
        result.folder / "flood.tif": lambda path: floodcore.compare_results(result, result, path),
        pair["post"]: lambda path: floodcore.export(result, path),
        project: lambda path: floodcore.export(result, path),
        user_file: lambda path: floodcore.detect(pair["pre"], pair["post"], path.parent, "otsu"),
    }
    for path, attempt in attempts.items():
        before = path.read_bytes()
        with pytest.raises(floodcore.InputError):
            attempt(path)
        assert path.read_bytes() == before
    assert floodcore.export(result, floodcore.export(result, tmp_path / "flood.gpkg")).exists()
