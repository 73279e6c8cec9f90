"""Product layouts, and the errors for unusable products."""

import shutil
import zipfile

import numpy as np
import pytest
import rasterio.shutil

import floodcore
from floodcore.preprocessing import safe
from tests.support import grd


@pytest.fixture
def directory(product, tmp_path):
    """An extracted copy of `product`."""
    shutil.unpack_archive(product, tmp_path)
    return tmp_path / "product.SAFE"


def get_error_code(products, dem, tmp_path):
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.preprocess(products, dem, tmp_path / "output" / "out.tif")
    assert not list(tmp_path.glob("output/*"))
    return raised.value.code


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def use_short_names(directory):
    for path in list(directory.rglob("*s1a-*")):
        path.rename(path.with_stem(f"{path.stem.partition('s1a-')[0]}iw-{'vv' if '-vv-' in path.name else 'vh'}"))
    return directory


def convert_to_cog(directory):
    for path in list(directory.rglob("*s1a-*")):
        new_path = path.with_stem(f"{path.stem}-cog")
        if path.suffix == ".tiff":
            rasterio.shutil.copy(path, new_path, driver="COG", compress="zstd", overviews="none", level=1)
            path.unlink()
        else:
            path.rename(new_path)
    return directory


def write_stored_zip(directory):
    with zipfile.ZipFile(path := directory.with_name("a {1} [b]!;.zip"), "w") as archive:
        for member in directory.rglob("*.*"):
            archive.write(member, member.relative_to(directory))
    return path


@pytest.mark.parametrize(
    "convert", [lambda directory: directory / "manifest.safe", use_short_names, convert_to_cog, write_stored_zip]
)
def test_preprocess_gives_same_output_for_layout(convert, directory, product, dem, tmp_path):
    actual = floodcore.preprocess(convert(directory), dem, tmp_path / "a {1} [b]!;" / "actual.tif")
    expected = floodcore.preprocess(product, dem, tmp_path / "expected.tif")
    np.testing.assert_array_equal(grd.read_scene(shutil.move(actual, tmp_path))[0], grd.read_scene(expected)[0])


@pytest.mark.parametrize(
    ("pattern", "old", "new", "code"),
    [
        ("manifest.safe", ">GRD<", ">SLC<", "raw_not_grd"),
        ("manifest.safe", ">VV<", ">HH<", "raw_not_vv"),
        ("manifest.safe", "<XFDU", '<!DOCTYPE XFDU [<!ENTITY a "b">]><XFDU', "raw_file_damaged"),
        ("annotation/*-vv-*", "</product>", "", "raw_file_damaged"),
        ("annotation/*-vv-*", "orbitList", "otherList", "raw_file_damaged"),
        ("annotation/*-vv-*", "<numberOfLines>3000", "<numberOfLines>3001", "raw_size_differs"),
        ("annotation/calibration/calibration*-vh-*", "474.0", "nan", "raw_file_damaged"),
    ],
)
def test_preprocess_rejects_invalid_xml(pattern, old, new, code, directory, dem, tmp_path):
    replace_text(next(directory.glob(pattern)), old, new)
    assert get_error_code(directory, dem, tmp_path) == code


@pytest.mark.parametrize("pattern", ["measurement/*-vv-*", "annotation/calibration/noise*-vh-*"])
def test_preprocess_rejects_incomplete_product(pattern, directory, dem, tmp_path):
    next(directory.glob(pattern)).unlink()
    assert get_error_code(directory, dem, tmp_path) == "raw_file_missing"


@pytest.mark.parametrize("damage", ["truncated", ".tiff", ".xml"])
def test_preprocess_rejects_damaged_zip(damage, product, dem, tmp_path):
    content = bytearray(product.read_bytes())
    if damage == "truncated":
        del content[-1000:]
    else:
        with zipfile.ZipFile(product) as archive:
            member = next(
                item for item in archive.infolist() if item.filename.endswith(damage) and "-vv-" in item.filename
            )
        content[member.header_offset + 30 + len(member.filename) + member.compress_size // 2] ^= 0x55
    (tmp_path / "damaged.zip").write_bytes(content)
    assert get_error_code(tmp_path / "damaged.zip", dem, tmp_path) == "zip_damaged"


@pytest.mark.parametrize("identifier", ["BB15", "D9A1"])
def test_preprocess_rejects_real_hh_product(identifier, find_real_product, dem, tmp_path):
    assert get_error_code(find_real_product(identifier), dem, tmp_path) == "raw_not_vv"


def test_preprocess_rejects_several_passes(product, dem, tmp_path):
    other = grd.write_product(tmp_path / "p", grd.get_land_gamma0, grd.create_bounds(radius_m=100), date="2022-01-04")
    assert get_error_code([product, other], dem, tmp_path) == "raw_passes_differ"


def test_preprocess_rejects_missing_dem(product, tmp_path):
    assert get_error_code(product, None, tmp_path) == "raw_needs_dem"


@pytest.mark.parametrize(("center", "code"), [((20, 10), "dem_misses_product"), ((12.6, 42), "raw_nothing_observed")])
def test_preprocess_rejects_dem_elsewhere(center, code, product, tmp_path):
    assert get_error_code(product, grd.write_dem(tmp_path / "dem.tif", grd.create_bounds(center)), tmp_path) == code


def test_is_raw_product_distinguishes_inputs(product, directory, dem, tmp_path):
    assert [safe.is_raw_product(path) for path in (product, directory, dem, tmp_path / "no")] == [
        True,
        True,
        False,
        False,
    ]
