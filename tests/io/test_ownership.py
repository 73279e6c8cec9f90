"""An export replaces only earlier exports, and does not interpret special characters in its path."""

import shutil
import zipfile

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
from PIL import Image

import floodcore
from floodcore.cli.main import run_command
from floodcore.exports.timeline import save_timeline
from floodcore.io import ownership
from floodcore.io.files import InputFile
from floodcore.scenes.netcdf import NetcdfVariable
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import UTM, read_first_band, write_image

pytestmark = pytest.mark.filterwarnings("ignore:.*states no unit")

SUFFIXES = (".tif", ".png", ".csv", ".gpkg", ".qgz", ".zip", ".geojson", ".kml", ".html", ".pdf")
SPECIAL_NAMES = ("URGENT!flood", "a;b", "a?b", "a#b", "a%20b", "zip:a", "s3:a", "a.zip!b", "a{b")


@pytest.fixture(scope="module")
def dated_results(result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dated_results")
    pixel_values = np.zeros((64, 64), "uint8")
    pixel_values[10:30, 10:30] = FLOOD
    return [
        write_synthetic_result(directory / day, pixel_values, result, date=day) for day in ("2024-05-01", "2024-05-13")
    ]


@pytest.fixture(scope="module")
def dem_path(tmp_path_factory):
    return write_image(
        tmp_path_factory.mktemp("dem") / "dem.tif", np.tile(np.linspace(10, 20, 64, dtype="float32"), (64, 1))
    )


@pytest.fixture(params=[*SUFFIXES, "patches.csv", "report.pdf", "depth.tif", "change.tif", "time.csv", "time.zip"])
def output(request, dated_results, dem_path, tmp_path):
    """An output path, and a function that writes it."""
    path = tmp_path / f"out-{request.param}"
    writers = {
        "patches.csv": lambda **options: floodcore.export(dated_results[0], path, "patches", **options),
        "report.pdf": lambda **options: floodcore.report(dated_results[0], path, **options),
        "depth.tif": lambda **options: floodcore.depth(dated_results[0], dem_path, path, **options),
        "change.tif": lambda **options: floodcore.compare_results(*dated_results, path, **options),
        "time.csv": lambda **options: save_timeline(floodcore.timeline(dated_results), path, **options),
        "time.zip": lambda **options: save_timeline(floodcore.timeline(dated_results), path, **options),
    }
    return path, writers.get(request.param, lambda **options: floodcore.export(dated_results[0], path, **options))


def test_export_preserves_third_party_file(output):
    path, write_output = output
    path.write_text("site,depth_m\nFord,1.2\n")
    with pytest.raises(floodcore.InputError, match="overwrite=True"):
        write_output()
    assert path.read_text() == "site,depth_m\nFord,1.2\n"


def test_export_with_overwrite_leaves_replaceable_file(output):
    path, write_output = output
    path.write_text("site,depth_m\nFord,1.2\n")
    write_output(overwrite=True)
    assert ownership._is_exported(path)


def _write_flood_layer(path):
    pyogrio.raw.write(path, None, [np.array([1])], ["depth"], layer="flood")


def _write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(ownership.NOTES, "notes")
        archive.writestr("survey.csv", "site")


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("foreign.tif", lambda path: write_image(path, np.ones((4, 4), "uint8"))),
        ("foreign.png", lambda path: Image.new("L", (4, 4)).save(path)),
        ("foreign.pdf", lambda path: Image.new("1", (4, 4)).save(path)),
        ("foreign.geojson", lambda path: path.write_text('{"type": "FeatureCollection", "features": []}')),
        ("foreign.gpkg", _write_flood_layer),
        ("foreign.zip", _write_zip),
    ],
)
def test_check_replaceable_rejects_valid_third_party_file(name, write_file, tmp_path):
    write_file(tmp_path / name)
    with pytest.raises(floodcore.InputError):
        ownership.check_replaceable(tmp_path / name)


def test_check_replaceable_refuses_export_with_added_raster_tiles(dated_results, tmp_path):
    path = floodcore.export(dated_results[0], tmp_path / "flood.gpkg")
    write_image(path, np.ones((4, 4), "uint8"), driver="GPKG", APPEND_SUBDATASET="YES", RASTER_TABLE="photo")
    with pytest.raises(floodcore.InputError):
        ownership.check_replaceable(path)


def test_compare_results_replaces_untagged_change_map(dated_results, tmp_path):
    path = tmp_path / "change.tif"
    with rasterio.open(path, "w", "GTiff", 4, 4, 1, dtype="uint8", **UTM) as dataset:
        dataset.write_colormap(1, ownership.CHANGE_PALETTE)
    floodcore.compare_results(*dated_results, path)
    assert read_first_band(path).shape == (64, 64)


def test_export_with_overwrite_keeps_result_file(dated_results):
    with pytest.raises(floodcore.InputError) as error_info:
        floodcore.export(dated_results[0], dated_results[0].folder / "flood.tif", overwrite=True)
    assert error_info.value.code == "export_over_result"


@pytest.mark.parametrize(("flags", "exit_code"), [([], 2), (["--overwrite"], 0)])
def test_export_command_needs_overwrite_flag(flags, exit_code, dated_results, tmp_path):
    (tmp_path / "survey.csv").write_text("site\n")
    assert (
        run_command(["export", str(dated_results[0].folder), "--out", str(tmp_path / "survey.csv"), *flags])
        == exit_code
    )


def test_detect_refuses_directory_of_exports(pair, dated_results, tmp_path):
    for name in ("flood", "probability"):
        floodcore.export(dated_results[0], tmp_path / f"{name}.tif", name)
    shutil.copy(pair["pre"], tmp_path / "before.tif")
    with pytest.raises(floodcore.InputError) as error_info:
        floodcore.detect(tmp_path / "before.tif", pair["post"], tmp_path, "otsu")
    assert error_info.value.code == "destination_taken"


@pytest.mark.parametrize("name", SPECIAL_NAMES)
@pytest.mark.parametrize("template", ["{0}.gpkg", "{0}/{0}.gpkg", "{0}/{0}.zip"])
def test_export_takes_path_literally(name, template, dated_results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    floodcore.export(dated_results[0], template.format(name))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / template.format(name)]


def test_export_replaces_geopackage_at_special_path(dated_results, tmp_path):
    path = floodcore.export(dated_results[0], tmp_path / "a!b" / "c!d.gpkg")
    floodcore.export(dated_results[0].at(0.95), path)
    assert pyogrio.read_info(shutil.copy(path, tmp_path / "copy.gpkg"), "flood")["features"] == 0


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_depth_takes_paths_literally(name, dated_results, dem_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(dated_results[0].folder, name)
    shutil.copy(dem_path, f"{name}.tif")
    assert np.isfinite(read_first_band(floodcore.depth(name, f"{name}.tif", f"{name}/{name}.tif"))).any()


def test_export_model_preserves_third_party_zip(tmp_path):
    _write_zip(tmp_path / "model.zip")
    with pytest.raises(floodcore.InputError, match="overwrite=True"):
        floodcore.export_model("cnn2d-1", tmp_path / "model.zip")


def test_export_model_replaces_earlier_export(tmp_path):
    floodcore.export_model("otsu", tmp_path / "model.zip")
    with zipfile.ZipFile(floodcore.export_model("cnn2d-1", tmp_path / "model.zip")) as archive:
        assert b'"name": "cnn2d-1"' in archive.read("card.json")


@pytest.mark.parametrize("name", ['a"b"c', "a!b", "a:b"])
def test_variable_takes_netcdf_path_literally(name, dem_path, tmp_path):
    rasterio.shutil.copy(dem_path, tmp_path / "dem.nc", driver="netCDF")
    variable = NetcdfVariable(InputFile((tmp_path / "dem.nc").rename(tmp_path / f"{name}.nc")), "Band1")
    assert np.array_equal(variable.read([1], variable.grid.window)[0], read_first_band(dem_path))
