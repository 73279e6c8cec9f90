"""Raster layers: file formats, mask bands, scale and offset, units and band names."""

import gzip
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.enums import ColorInterp

import floodcore
from floodcore.analysis.corrections import make_water_mask_reader
from floodcore.geo.grid import Grid
from floodcore.layers import elevation
from floodcore.layers.reference.reader import open_reference

GRID = Grid("EPSG:4326", Affine(0.001, 0, 10.4, 0, -0.001, 45.6), 40, 30)
TILE = Grid("EPSG:4326", Affine(1 / 1200, 0, 10 - 1 / 2400, 0, -1 / 1200, 46 + 1 / 2400), 1201, 1201)
LEFT_HALF = np.broadcast_to(np.arange(40) < 20, (30, 40))


def write_raster(path, bands, grid=GRID, dtype="float32", nodata=None, **attributes):
    with rasterio.open(path, "w", driver="GTiff", count=len(bands), dtype=dtype, nodata=nodata, **grid.profile) as file:
        for name, value in attributes.items():
            setattr(file, name, value)
        file.write(np.array([np.broadcast_to(band, grid.window.shape) for band in bands], dtype))
    return path


def write_tile(directory, name, driver):
    source = write_raster(directory / "source.tif", [120], TILE, "int16")
    (directory / "tile").mkdir()
    rasterio.shutil.copy(source, directory / "tile" / name, driver=driver)
    return directory / "tile" / name


def read_elevations_m(paths):
    return elevation.read_elevation_m(elevation.open_dem(paths, GRID), GRID, GRID.window)


def get_error(function, *arguments):
    with pytest.raises(floodcore.InputError) as caught:
        function(*arguments)
    return caught.value


@pytest.mark.parametrize("packaging", ["file", "directory", "uploads", "zip"])
@pytest.mark.parametrize(
    ("name", "driver"),
    [("N45E010.hgt", "SRTMHGT"), ("n45.dt1", "DTED"), ("a.asc", "AAIGrid"), ("a.bil", "EHdr"), ("a.img", "HFA")],
)
def test_open_dem_tile_format(tmp_path, name, driver, packaging):
    path = write_tile(tmp_path, name, driver)
    parts = list(path.parent.iterdir())
    with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
        for part in parts:
            archive.write(part, part.name)
    paths = {"file": path, "directory": path.parent, "uploads": parts, "zip": tmp_path / f"{name}.zip"}[packaging]
    assert (read_elevations_m(paths) == 120).all()


def test_open_dem_gzipped_hgt(tmp_path):
    path = tmp_path / "N45E010.hgt.gz"
    path.write_bytes(gzip.compress(np.full((1201, 1201), 120, ">i2").tobytes()))
    assert (read_elevations_m(path) == 120).all()


@pytest.mark.parametrize(("name", "expected"), [("a.vrt", "GDAL VRT"), ("a.nc", "NetCDF"), ("a.tif.gz", ".gz archive")])
@pytest.mark.parametrize("as_directory", [False, True])
def test_open_dem_unsupported_format(tmp_path, name, expected, as_directory):
    (tmp_path / name).write_text("content")
    assert expected in str(get_error(read_elevations_m, tmp_path if as_directory else tmp_path / name))


def test_open_dem_missing_header(tmp_path):
    path = write_tile(tmp_path, "a.bil", "EHdr")
    path.with_suffix(".hdr").unlink()
    assert get_error(read_elevations_m, path).code == "raster_header_missing"


def test_open_dem_overview_beside_raw_format(tmp_path):
    path = write_tile(tmp_path, "a.bil", "EHdr")
    write_raster(path.with_name("a.bil.ovr"), [0])
    assert get_error(read_elevations_m, path).code == "unsafe_sidecar"


@pytest.mark.parametrize("is_internal", [True, False])
def test_read_elevation_m_mask_band(tmp_path, is_internal):
    path = write_raster(tmp_path / "a.tif", [LEFT_HALF * 50])
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_internal), rasterio.open(path, "r+") as file:
        file.write_mask(LEFT_HALF.copy())
    np.testing.assert_allclose(read_elevations_m(path), np.where(LEFT_HALF, 50, np.nan))


def test_read_elevation_m_float_alpha_band(tmp_path):
    colors = (ColorInterp.gray, ColorInterp.alpha)
    path = write_raster(tmp_path / "a.tif", [LEFT_HALF * 50, LEFT_HALF * 255], colorinterp=colors)
    np.testing.assert_allclose(read_elevations_m(path), np.where(LEFT_HALF, 50, np.nan))


@pytest.mark.parametrize(
    ("bands", "attributes", "expected"),
    [
        ([1500], {"scales": (0.1,), "offsets": (-100,)}, 50),
        ([3, 100], {"descriptions": ("num", "elevation"), "units": ("", "ft")}, 30.48),
        ([3, 100], {"descriptions": ("elevation_error", "elevation")}, 100),
    ],
)
def test_read_elevation_m_band_metadata(tmp_path, bands, attributes, expected):
    np.testing.assert_allclose(read_elevations_m(write_raster(tmp_path / "a.tif", bands, **attributes)), expected, 1e-5)


def test_open_dem_no_elevation_band(tmp_path):
    path = write_raster(tmp_path / "a.tif", [3, 100], descriptions=("slope", "aspect"))
    assert get_error(read_elevations_m, path).code == "layer_bands_unclear"


@pytest.mark.parametrize(
    ("name", "unit", "override", "expected"),
    [
        ("lidar", "", None, ["dem_units_assumed"]),
        ("dem_10m", "", None, ["dem_units_assumed"]),
        ("lidar", "m", None, []),
        ("lidar", "", "metres", []),
        ("Copernicus_DSM_COG_10_N45_00_E010_00_DEM", "", None, []),
        ("USGS_13_n35w080", "", None, []),
        ("ALPSMLC30_N045E010_DSM", "", None, []),
    ],
)
def test_get_unit_warnings_by_source(tmp_path, name, unit, override, expected):
    path = write_raster(tmp_path / f"{name}.tif", [50], units=(unit,))
    warnings = elevation.get_unit_warnings(elevation.open_dem(path, GRID, override), path)
    assert [warning.code for warning in warnings] == expected


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        (("seasonality",), [np.where(LEFT_HALF, 11, 1)]),
        (("occurrence",), [np.where(LEFT_HALF, 80, 10)]),
        (("transition",), [np.where(LEFT_HALF, 7, 4)]),
        (("max_extent", "seasonality"), [1, np.where(LEFT_HALF, 12, 1)]),
    ],
)
def test_water_mask_reader_band_name(tmp_path, names, bands):
    path = write_raster(tmp_path / "gsw.tif", bands, dtype="uint8", descriptions=names)
    assert (make_water_mask_reader(path, GRID)(GRID.window) == LEFT_HALF).all()


@pytest.mark.parametrize("name", ["extent_10E_50Nv1_4_2021.tif", "recurrence_10E_50Nv1_4_2021.tif"])
def test_water_mask_reader_non_permanent_layer(tmp_path, name):
    assert (
        get_error(make_water_mask_reader, write_raster(tmp_path / name, [1]), GRID).code == "water_layer_not_permanent"
    )


def test_open_reference_mask_band(tmp_path):
    flooded = np.broadcast_to(np.arange(40) < 10, (30, 40))
    path = write_raster(tmp_path / "a.tif", [flooded * 9, flooded], dtype="uint8", descriptions=("duration", "flooded"))
    with rasterio.open(path, "r+") as file:
        file.write_mask(LEFT_HALF.copy())
    assert (open_reference(path, GRID).read(GRID.window) == np.where(LEFT_HALF, flooded, -1)).all()
