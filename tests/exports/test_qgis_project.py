"""The structure of an exported QGIS project. QGIS itself is not required."""

import zipfile
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pytest
import shapely
from PIL import Image

import floodcore
from floodcore.exports.gis_layers import ACCESS_COLOURS, GREEN, STATE_COLOURS
from floodcore.io.cog import GDAL_METADATA
from tests.support.results import write_synthetic_result
from tests.support.scenes import write_geojson_layer

pytestmark = pytest.mark.xdist_group("qgis_project")


@pytest.fixture(scope="module")
def project_directory(river_result, river_layers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    layers = floodcore.Layers(districts=river_layers.districts, facilities=river_layers.facilities)
    with zipfile.ZipFile(floodcore.export(river_result, directory / "map.qgz", layers=layers)) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture
def map_layers(project_directory):
    """The `maplayer` elements by layer name, from the top of the map to the bottom."""
    root = ElementTree.parse(project_directory / "flood.qgs")
    elements = {element.findtext("id"): element for element in root.iter("maplayer")}
    return {
        node.get("id").removeprefix("floodcore_"): elements[node.get("id")] for node in root.iter("layer-tree-layer")
    }


def test_write_project_attaches_every_source(project_directory, map_layers):
    geopackage_layers = pyogrio.list_layers(project_directory / "flood.gpkg")[:, 0]
    available = {f"flood.gpkg|layername={name}" for name in geopackage_layers}
    available |= {path.name for path in project_directory.glob("*.tif")}
    assert {layer.findtext("datasource").removeprefix("attachment:") for layer in map_layers.values()} <= available


def test_write_project_orders_layers(map_layers):
    expected = ["facilities", "districts", "hidden", "flood", "after_tif"]
    assert [name for name in map_layers if name in expected] == expected


def test_write_project_labels_named_layers(map_layers):
    labelled = {name for name, layer in map_layers.items() if layer.get("labelsEnabled") == "1"}
    assert labelled == {"towns", "facilities", "districts"}


def test_write_project_exclusion_layer_is_translucent(map_layers):
    colours = map_layers["hidden"].iterfind(".//Option[@name='color']")
    assert max(int(colour.get("value").split(",")[3]) for colour in colours) < 255


def test_point_styles_use_green_only_without_doubt():
    colours = ACCESS_COLOURS | STATE_COLOURS
    assert {value for value, colour in colours.items() if colour == GREEN} == {"open", "no flood seen"}


def test_flood_raster_has_attribute_table(result):
    with Image.open(result.folder / "flood.tif") as image:
        rows = ElementTree.fromstring(image.tag_v2[GDAL_METADATA]).iter("Row")
    expected = {"0": "No flood seen", "1": "Flood", "2": "Water before the event", "255": "Not observed"}
    assert {row[0].text: row[1].text for row in rows} == expected


def test_export_does_not_replace_project_saved_by_qgis(result, tmp_path):
    with zipfile.ZipFile(tmp_path / "map.qgz", "w") as archive:
        archive.writestr("map.qgs", "<qgis/>")
    with pytest.raises(floodcore.InputError, match="not a floodcore export"):
        floodcore.export(result, tmp_path / "map.qgz")


@pytest.fixture(scope="module")
def evidence_path(result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evidence")
    dry_result = write_synthetic_result(directory / "run", np.zeros((200, 200), "uint8"), result)
    outline = write_geojson_layer(directory / "outline.geojson", [shapely.box(0, 0, 100, 100)])
    corrected = floodcore.correct(
        dry_result, directory / "added", floodcore.Corrections(add_flood=outline, flood_source="Drone")
    )
    reports = write_geojson_layer(directory / "reports.geojson", [shapely.Point(170, 170)], status=["flooded"])
    return floodcore.export(corrected, directory / "map.gpkg", layers=floodcore.Layers(field_reports=reports))


def test_export_added_flood_layer_names_source(evidence_path):
    area_km2, sources = pyogrio.raw.read(evidence_path, "added_flood")[3]
    assert (sources.tolist(), area_km2.sum()) == (["Drone"], pytest.approx(1, 0.01))


def test_export_field_report_layer_has_status(evidence_path):
    assert pyogrio.raw.read(evidence_path, "field_reports", columns=["status"])[3][0].tolist() == ["flooded"]
