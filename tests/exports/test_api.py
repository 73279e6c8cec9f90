import pyogrio.raw
import pypdf
import pytest

import floodcore
from floodcore.cli.main import run_command
from tests.support.scenes import scale_to_8_bit, write_image


def test_export_rejects_path_inside_result(result):
    assert run_command(["export", str(result.folder), "--out", str(result.folder / "flood.tif")]) == 2


@pytest.fixture(scope="module")
def dry_result(pair, tmp_path_factory):
    return floodcore.detect(pair["pre"], pair["pre"], tmp_path_factory.mktemp("dry") / "run")


@pytest.mark.parametrize("extension", ["gpkg", "geojson"])
def test_export_without_flood_has_no_features(dry_result, tmp_path, extension):
    assert len(pyogrio.raw.read(floodcore.export(dry_result, tmp_path / f"f.{extension}"), layer=0)[2]) == 0


def test_report_identical_scenes_has_warning(dry_result, tmp_path):
    assert "same image" in pypdf.PdfReader(floodcore.report(dry_result, tmp_path / "f.pdf")).pages[0].extract_text()


@pytest.fixture(scope="module")
def ungeoreferenced_result(flood, tmp_path_factory):
    directory = tmp_path_factory.mktemp("grayscale")
    scenes = [
        write_image(directory / f"{index}.png", scale_to_8_bit(scene[0]), georeference={})
        for index, scene in enumerate(flood[:2])
    ]
    return floodcore.detect(*scenes, directory / "run")


def test_flood_area_without_georeference_is_none(ungeoreferenced_result):
    assert ungeoreferenced_result.flood_area_km2 is None
    assert ungeoreferenced_result.figures.flood_area_km2 is None


def test_report_without_georeference_has_notice(ungeoreferenced_result, tmp_path):
    path = floodcore.report(ungeoreferenced_result, tmp_path / "b.pdf")
    assert "No georeference" in pypdf.PdfReader(path).pages[0].extract_text()


def test_export_html_without_georeference(ungeoreferenced_result, tmp_path):
    assert floodcore.export(ungeoreferenced_result, tmp_path / "m.html").stat().st_size > 100_000


def test_export_kml_without_georeference_raises(ungeoreferenced_result, tmp_path):
    with pytest.raises(floodcore.InputError, match="no georeference"):
        floodcore.export(ungeoreferenced_result, tmp_path / "f.kml")
