"""Scenes whose georeference or nodata value is in a sidecar file."""

import zipfile

import numpy as np
import pytest
from affine import Affine
from rasterio.crs import CRS

import floodcore
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.sar.units import DUAL_POLARISATIONS
from tests.scenes.helpers import COLS, build_vrt, get_pair_error_code, read_full_chip, write_text_file
from tests.support.scenes import UTM, read_flood_classes, translate_georeference, write_image


def write_world_file(path, transform):
    centre = transform @ Affine.translation(0.5, 0.5)
    path.write_text("\r\n".join(map(str, (centre.a, centre.d, centre.b, centre.e, centre.c, centre.f))))


@pytest.mark.parametrize("variant", ["world file and prj", "aux.xml", "in a zip"])
def test_open_pair_reads_georeference_from_sidecar(flood, pair, tmp_path, variant):
    pre = write_image(tmp_path / "a.tif", flood.before[..., 60:], georeference={})
    transform = translate_georeference(UTM, 0, 60)["transform"]
    wkt = CRS.from_string(UTM["crs"]).to_wkt()
    if variant == "aux.xml":
        coefficients = ", ".join(map(str, transform.to_gdal()))
        sidecar = f"<PAMDataset><SRS>{wkt}</SRS><GeoTransform>{coefficients}</GeoTransform></PAMDataset>"
        (tmp_path / "a.tif.aux.xml").write_text(sidecar)
    else:
        write_world_file(tmp_path / "a.tfw", transform)
        (tmp_path / "a.prj").write_text(wkt)
    if variant == "in a zip":
        with zipfile.ZipFile(pre := tmp_path / "all.zip", "w") as archive:
            for path in tmp_path.glob("a.*"):
                archive.write(path, f"scene/{path.name}")
    chip = read_full_chip(pre, pair["post"])
    assert np.array_equal(chip.valid, COLS >= 60) and np.array_equal(chip.before[..., 60:], flood.before[..., 60:])


def test_open_pair_without_crs_requires_equal_world_files(flood, tmp_path):
    paths = [
        write_image(tmp_path / f"{name}.tif", date, georeference={}) for name, date in zip("ab", flood, strict=False)
    ]
    for path in paths:
        write_world_file(path.with_suffix(".tfw"), UTM["transform"])
    assert read_full_chip(*paths).valid.all()
    write_world_file(tmp_path / "a.tfw", translate_georeference(UTM, 0, 60)["transform"])
    assert get_pair_error_code(*paths) == "no_coordinate_system"


def test_raster_reader_reads_nodata_from_sidecar(tmp_path):
    path = write_image(tmp_path / "in" / "people.tif", np.full((9, 9), 65535, "uint16"), georeference={})
    sidecar = path.with_name("people.tif.aux.xml")
    band = '<PAMRasterBand band="1"><NoDataValue>6.5535E+04</NoDataValue></PAMRasterBand>'
    sidecar.write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert RasterReader(InputFile(path)).nodata == 65535


def test_raster_reader_rejects_sidecar_that_names_other_file(tmp_path):
    path = write_image(tmp_path / "in" / "people.tif", np.full((9, 9), 65535, "uint16"), georeference={})
    sidecar = path.with_name("people.tif.aux.xml")
    (other_path := tmp_path / "other.wkt").write_text(CRS.from_epsg(4326).to_wkt())
    sidecar.write_text(f"<PAMDataset><SRS>{other_path}</SRS></PAMDataset>")
    with pytest.raises(floodcore.InputError) as raised:
        RasterReader(InputFile(path))
    assert raised.value.code == "sidecar_damaged"


def test_detect_ignores_sidecars_that_replace_data(flood, pair, result, tmp_path):
    post = write_image(tmp_path / "b.tif", flood.after, DUAL_POLARISATIONS)
    write_text_file(tmp_path / "b.tif.aux.xml", "<PAMDataset><GeoTransform>0,1,0,0,0,-1</GeoTransform></PAMDataset>")
    write_text_file(tmp_path / "b.tif.ovr", build_vrt(pair["reference"]))
    assert np.array_equal(
        read_flood_classes(floodcore.detect(pair["pre"], tmp_path, tmp_path / "run")), read_flood_classes(result)
    )
    assert post.exists()
