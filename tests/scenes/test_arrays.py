"""In-memory inputs give the same map as files."""

import numpy as np
import pytest
import rasterio

import floodcore
from floodcore.sar.units import to_power
from tests.support.requirements import require_module
from tests.support.scenes import read_first_band, read_flood_classes


def build_xarray_openers():
    rioxarray = require_module("rioxarray")
    open_array = rioxarray.open_rasterio
    return {
        "DataArray": open_array,
        "masked, lazy": lambda path: open_array(path, masked=True, chunks=128),
        "Dataset": lambda path: open_array(path).assign_coords(band=["vv", "vh"]).to_dataset("band")[["vh", "vv"]],
        "bands last": lambda path: open_array(path).transpose("y", "x", "band"),
        "one time": lambda path: open_array(path).expand_dims("time"),
    }


@pytest.mark.parametrize("variant", ["DataArray", "masked, lazy", "Dataset", "bands last", "one time"])
def test_detect_maps_xarray_like_file(variant, pair, result):
    convert = build_xarray_openers()[variant]
    actual_result = floodcore.detect(convert(pair["pre"]), convert(pair["post"]))
    assert np.array_equal(
        read_first_band(actual_result.folder / "probability.tif"), read_first_band(result.folder / "probability.tif")
    )
    assert actual_result.flood_area_km2 == pytest.approx(result.flood_area_km2)


def test_detect_maps_open_dataset_without_closing_it(pair, result):
    memory = rasterio.MemoryFile(pair["post"].read_bytes())
    with rasterio.open(pair["pre"]) as before, memory.open() as after:
        assert np.array_equal(read_flood_classes(floodcore.detect(before, after)), read_flood_classes(result))
        assert not before.closed


def test_detect_rejects_closed_dataset(pair):
    with rasterio.open(pair["pre"]) as before, rasterio.open(pair["post"]) as after:
        pass
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.detect(before, after)
    assert raised.value.code == "dataset_closed"


@pytest.mark.parametrize("convert", [np.copy, lambda backscatter_db: to_power(backscatter_db[::-1]).astype("float64")])
def test_detect_maps_numpy_array_without_modifying_it(flood, result, convert):
    before, after = convert(flood.before), convert(flood.after)
    actual_result = floodcore.detect(before, after)
    assert (
        np.count_nonzero(read_flood_classes(actual_result) != read_flood_classes(result)) <= 2
        and actual_result.flood_area_km2 is None
    )
    assert np.array_equal(after, convert(flood.after))


def test_detect_treats_masked_pixels_as_unobserved(flood):
    after = np.ma.array(flood.after, mask=np.zeros(flood.after.shape, bool))
    after.mask[:, :40] = True
    assert (read_flood_classes(floodcore.detect(flood.before, after)) == 255).sum(1).tolist() == [420] * 40 + [0] * 260


@pytest.mark.parametrize(
    ("invalid_input", "code"), [(np.ones((300, 420, 2)), "array_shape"), ({"vv": 1}, "not_a_scene")]
)
def test_detect_rejects_invalid_scene_input(flood, invalid_input, code):
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.detect(invalid_input, flood.after)
    assert raised.value.code == code
