"""Corrections of a result."""

import numpy as np
import pytest
import shapely
from scipy import ndimage

import floodcore
from floodcore.analysis import corrections
from floodcore.geo.grid import Grid
from tests.support.scenes import UTM, read_flood_classes, write_geojson_layer, write_image, zip_directory

GRID = Grid(UTM["crs"], UTM["transform"], 40, 40)


@pytest.mark.parametrize("pack", [lambda directory: directory, zip_directory], ids=["directory", "zip"])
def test_water_mask_reader_merges_rasters_with_polygons(tmp_path, pack):
    directory = tmp_path / "water"
    directory.mkdir()
    mask = np.zeros((40, 40), "uint8")
    mask[:10] = 1
    write_image(directory / "mask.tif", mask)
    write_geojson_layer(directory / "lakes.geojson", [shapely.box(0, 20, 40, 25)], UTM)
    (directory / "preview.png").write_bytes(b"")
    assert corrections.make_water_mask_reader(pack(directory), GRID)(GRID.window).sum() == 40 * 15


def test_correct_each_correction_type(result, tmp_path):
    flood_mask, (y, x) = read_flood_classes(result) == 1, np.mgrid[:300, :420]
    labels, _ = ndimage.label(flood_mask)
    sizes = np.bincount(labels.ravel())
    hectares = (np.sort(sizes[1:])[-1] - 5) / 100
    left, occurrence = (
        write_geojson_layer(tmp_path / "left.geojson", [shapely.box(-9, -9, 200, 309)]),
        np.where(y < 150, 91, 23).astype("uint8"),
    )
    cases = {
        "min_patch": ({"min_patch_ha": hectares}, flood_mask & (sizes[labels] > hectares * 100)),
        "slope": ({"dem": write_image(tmp_path / "dem.tif", np.maximum(x - 200, 0) * 1.4)}, flood_mask & (x <= 200)),
        "permanent_water": (
            {"permanent_water": write_image(tmp_path / "water.tif", occurrence)},
            flood_mask & (y >= 150),
        ),
        "erase": ({"erase": left}, flood_mask & (x >= 200)),
        "area": ({"area": left}, flood_mask & (x < 200)),
    }
    for kind, (settings, expected) in cases.items():
        corrected = floodcore.correct(result, tmp_path / kind, floodcore.Corrections(**settings))
        assert np.array_equal(read_flood_classes(corrected) == 1, expected), kind
        assert (
            corrected.flood_area_km2 == pytest.approx(expected.sum() / 1e4, 0.002)
            and corrected.flood_area_km2 < result.flood_area_km2
        )
        assert [entry.kind for entry in corrected.record.corrections] == [kind]
        assert corrected.figures.flood_area_km2 == pytest.approx(corrected.flood_area_km2)


def test_correct_rejects_in_place_output(result):
    with pytest.raises(floodcore.InputError, match="being corrected"):
        floodcore.correct(result, result.folder, floodcore.Corrections(1))


def test_correct_ignores_dem_auxiliary_files(result, tmp_path):
    noise = np.random.default_rng(0).integers(0, 12, (300, 420)).astype("uint8")
    write_image(tmp_path / "dem" / "tile_DEM.tif", np.full((300, 420), 5, "float32"))
    write_image(tmp_path / "dem" / "AUXFILES" / "tile_EDM.tif", noise)
    slopes = floodcore.Corrections(dem=tmp_path / "dem")
    assert floodcore.correct(result, tmp_path / "a", slopes).flood_area_km2 == pytest.approx(result.flood_area_km2)
    write_image(tmp_path / "dem" / "tile_other.tif", noise)
    with pytest.raises(floodcore.AmbiguousInputError, match="same ground"):
        floodcore.correct(result, tmp_path / "b", slopes)
