"""Grouping files by date, and rejection of invalid inputs."""

import zipfile

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint

import floodcore
from floodcore.cli.main import run_command
from floodcore.sar.units import DUAL_POLARISATIONS, to_power
from tests.scenes.helpers import build_vrt, write_text_file
from tests.support.scenes import UTM, scale_to_8_bit, translate_georeference, write_image


def truncate_file(path, fraction=0.6):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    return path


def write_header_only(path, size, **profile):
    with rasterio.open(
        path, "w", width=size, height=size, count=1, dtype="float32", sparse_ok=True, bigtiff="YES", **UTM, **profile
    ):
        return path


def write_with_overview_file(path, values, target):
    with rasterio.open(write_image(path, values), "r+") as dataset:
        dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(target))
    return path


def write_zip(path, name, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return path


GCP_GEOREFERENCE = {
    "gcps": [GroundControlPoint(row, col, 44 + col / 1e4, 36 - row / 1e4) for row in (0, 300) for col in (0, 420)],
    "crs": "EPSG:4326",
}


RANDOM_RGB = np.random.default_rng(0).integers(255, size=(3, 300, 420), dtype="uint8")


INVALID_INPUT_WRITERS = {
    "no such file": lambda directory, backscatter_db: directory / "absent.tif",
    "not a GeoTIFF": lambda directory, backscatter_db: write_text_file(directory / "b.tif", "hello"),
    "not a GeoTIFF, PNG": lambda directory, backscatter_db: write_text_file(
        directory / "b.tif", build_vrt(write_image(directory / "secret.tif", backscatter_db))
    ),
    "cut short": lambda directory, backscatter_db: truncate_file(write_image(directory / "b.tif", backscatter_db)),
    "damaged or cut short": lambda directory, backscatter_db: truncate_file(
        write_image(directory / "b.png", scale_to_8_bit(backscatter_db[0]), georeference={})
    ),
    "the file is cut short": lambda directory, backscatter_db: truncate_file(
        write_image(directory / "b.img", backscatter_db, driver="ENVI")
    ),
    "do not overlap": lambda directory, backscatter_db: write_image(
        directory / "b.tif", backscatter_db, georeference=translate_georeference(UTM, 9000)
    ),
    "no observed pixels": lambda directory, backscatter_db: write_image(directory / "b.tif", backscatter_db * np.nan),
    "raw Sentinel-1": lambda directory, backscatter_db: write_image(
        directory / "b.tif", (to_power(backscatter_db / 2) * 600).astype("uint16"), georeference=GCP_GEOREFERENCE
    ),
    "optical": lambda directory, backscatter_db: write_image(directory / "b.tif", RANDOM_RGB),
    "optical or false": lambda directory, backscatter_db: write_image(
        directory / "b.tif", RANDOM_RGB.astype("uint16") * 30
    ),
    "may be optical": lambda directory, backscatter_db: write_image(
        directory / "b.tif", RANDOM_RGB.astype("float32") / 900
    ),
    "it is a picture": lambda directory, backscatter_db: write_image(
        directory / "b.tif", scale_to_8_bit(backscatter_db[0])
    ),
    "cannot be calibrated": lambda directory, backscatter_db: write_image(directory / "b.tif", backscatter_db + 47),
    "clipped to 0..1": lambda directory, backscatter_db: write_image(
        directory / "b.tif", np.clip(backscatter_db[0] / 14 + 1.4, 0, 1)
    ),
    "equally bright": lambda directory, backscatter_db: write_image(directory / "b.tif", backscatter_db[[0, 0]]),
    "brighter than": lambda directory, backscatter_db: write_image(
        directory / "b.tif", backscatter_db[::-1], DUAL_POLARISATIONS
    ),
    "know only VV and VH": lambda directory, backscatter_db: write_image(directory / "b_HH.tif", backscatter_db[0]),
    "only one of them has a georeference": lambda directory, backscatter_db: write_image(
        directory / "b.tif", backscatter_db, georeference={}
    ),
    "over the limit": lambda directory, backscatter_db: write_header_only(
        directory / "b.tif", 400_000, tiled=True, blockxsize=8192, blockysize=8192
    ),
    "blocks of over": lambda directory, backscatter_db: write_header_only(
        directory / "b.tif", 40_000, tiled=True, blockxsize=16384, blockysize=16384
    ),
    "points at another file": lambda directory, backscatter_db: write_with_overview_file(
        directory / "b.tif", backscatter_db, directory / "secret.tif"
    ),
    "times its size": lambda directory, backscatter_db: write_zip(directory / "b.zip", "b.tif", bytes(2**27)),
    "lead out of it": lambda directory, backscatter_db: write_zip(directory / "b.zip", "../b.tif", b"x"),
    "zip is damaged": lambda directory, backscatter_db: truncate_file(
        write_zip(directory / "b.zip", "b.tif", RANDOM_RGB.tobytes())
    ),
    "no radar image": lambda directory, backscatter_db: write_zip(directory / "b.zip", "notes.txt", b"x"),
}


@pytest.mark.parametrize("cause", INVALID_INPUT_WRITERS)
def test_detect_command_rejects_invalid_input_with_cause(flood, pair, tmp_path, capsys, cause):
    post, output_directory = INVALID_INPUT_WRITERS[cause](tmp_path, flood.after), tmp_path / "results" / "run"
    assert run_command(["detect", "--pre", str(pair["pre"]), "--post", str(post), "--out", str(output_directory)]) == 2
    message = capsys.readouterr().err
    assert post.name in message and cause in message and "Traceback" not in message
    assert not list(tmp_path.glob("results/*"))


def test_open_pair_rejects_overlapping_after_dates(flood, pair, tmp_path):
    early, late = tmp_path / "after" / "S1_20211209.tif", tmp_path / "after" / "S1_20211221.tif"
    write_image(early, flood.before[:, :, :370], DUAL_POLARISATIONS)
    write_image(late, flood.after[:, :, 50:], DUAL_POLARISATIONS, georeference=translate_georeference(UTM, 0, 50))
    with pytest.raises(floodcore.AmbiguousInputError, match="several dates"):
        floodcore.open_pair(pair["pre"], early.parent)


def test_detect_mosaics_adjacent_after_dates(flood, pair, tmp_path):
    early = tmp_path / "after" / "S1_20211209.tif"
    write_image(
        early.with_name("S1_20211221.tif"),
        flood.after[:, :, 50:],
        DUAL_POLARISATIONS,
        georeference=translate_georeference(UTM, 0, 50),
    )
    write_image(early, flood.after[:, :, :100], DUAL_POLARISATIONS)
    for _ in range(2):  # the second time, the directory contains the first result
        result = floodcore.detect(pair["pre"], early.parent, early.parent / "run", "otsu")
        assert "from 2021-12-09 to 2021-12-21" in result.warnings[-1]
