"""The GeoPackage, the zipped shapefiles, and the provenance in every export."""

import csv
import html
import json
import re
import sqlite3
import xml.etree.ElementTree as ElementTree
import zipfile
from dataclasses import replace

import numpy as np
import pyogrio.raw
import pypdf
import pytest
import rasterio
import shapely
from PIL import Image
from shapely import LineString, Point

import floodcore
from floodcore.results.classes import PRE_EVENT_WATER, UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import write_geojson_layer, write_image

DISTRICTS = ["أربيل", "East"]


@pytest.fixture(scope="module")
def export_inputs(result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gis")
    pixel_values = np.zeros((200, 200), "uint8")
    pixel_values[100:120] = FLOOD
    pixel_values[:10, :50] = PRE_EVENT_WATER
    pixel_values[180:, 100:] = UNOBSERVED
    land_cover = np.full(pixel_values.shape, 40, "uint8")
    land_cover[20:40, 20:70] = 50
    lines = [LineString([(-5, 50.5), (205, 50.5)]), LineString([(50.5, 50.5), (50.5, 160)])]
    tags = {"highway": ["primary", "track"], "name": ["High Road", "Mill Lane"], "osm_id": ["1", "2"]}
    halves = [shapely.box(0, 0, 100, 200), shapely.box(100, 0, 200, 200)]
    layers = floodcore.Layers(
        districts=write_geojson_layer(directory / "districts.geojson", halves, name=DISTRICTS),
        roads=write_geojson_layer(directory / "R&D roads.geojson", lines, **tags),
        facilities=write_geojson_layer(
            directory / "clinics.geojson", [Point(52, 158), Point(150, 52)], name=["South", "North"]
        ),
        land_cover=write_image(directory / "ESA_WorldCover.tif", land_cover),
        dem=write_image(
            directory / "dem.tif", np.tile(np.abs(np.arange(200, dtype="float32") - 109.5) / 5, (200, 1)).T
        ),
    )
    uncorrected = write_synthetic_result(directory / "run", pixel_values, result, simulated=True, brightness=128)
    return floodcore.correct(uncorrected, directory / "corrected", floodcore.Corrections(min_patch_ha=1)).at(
        0.7
    ), layers


def read_layer_columns(path, layer):
    metadata, _, shapes, columns = pyogrio.raw.read(path, layer=layer)
    return dict(zip(metadata["fields"], columns, strict=True)) | {"shapes": shapely.from_wkb(shapes)}


@pytest.fixture(scope="module", params=["gpkg", "zip"])
def export_path(export_inputs, tmp_path_factory, request):
    result, layers = export_inputs
    return floodcore.export(result, tmp_path_factory.mktemp("export") / f"all.{request.param}", layers=layers)


@pytest.fixture(scope="module")
def geopackage_path(export_inputs, tmp_path_factory):
    result, layers = export_inputs
    return floodcore.export(result, tmp_path_factory.mktemp("export") / "all.gpkg", layers=layers)


@pytest.mark.parametrize(
    ("layer", "expected_km2"), [("flood", 0.4), ("earlier_water", 0.05), ("unobserved", 0.2), ("depth", 0.4)]
)
def test_export_polygon_layer_area(export_path, layer, expected_km2):
    columns = read_layer_columns(export_path, layer)
    assert columns["area_km2"].sum() == pytest.approx(expected_km2, rel=0.002)
    assert shapely.area(columns["shapes"]).sum() == pytest.approx(expected_km2 * 1e6)


def test_export_exclusion_layer_area(export_path):
    columns = read_layer_columns(export_path, "hidden")
    assert columns["area_km2"][
        np.isin(columns["kind"], ["Hidden: built-up", "Possibly flooded, not seen"])
    ].sum() == pytest.approx(0.1, rel=0.002)


def test_export_district_layer_names(export_path):
    assert sorted(read_layer_columns(export_path, "districts")["district"]) == sorted(DISTRICTS)


def test_export_road_layer_has_flooded_sections(export_path):
    roads = read_layer_columns(export_path, "flooded_roads")
    assert (roads["name"].tolist(), roads["length_km"]) == (["Mill Lane"], pytest.approx([0.2], abs=0.003))


def test_export_facility_layer_has_access(export_path):
    facilities = read_layer_columns(export_path, "facilities")
    assert dict(zip(facilities["facility"], facilities["access"], strict=True)) == {"South": "cut off", "North": "open"}


def test_export_mapped_area_layer_marks_simulation(export_path):
    assert read_layer_columns(export_path, "mapped_area")["simulated"].tolist() == ["yes"]


def test_export_replaces_previous_export(export_inputs, export_path, tmp_path):
    path = export_path.copy_into(tmp_path)
    assert floodcore.export(export_inputs[0], path) == path


def test_write_geopackage_flood_layer_is_first(geopackage_path):
    assert pyogrio.list_layers(geopackage_path)[0][0] == "flood"


def test_write_geopackage_supports_bbox_query(geopackage_path):
    assert len(pyogrio.raw.read(geopackage_path, "facilities", bbox=(400_000, 4_008_000, 401_000, 4_009_000))[2]) == 1


def test_write_geopackage_records_layer_bounds(geopackage_path):
    assert pyogrio.read_info(geopackage_path, "flood")["total_bounds"] == (400_000, 4_008_800, 402_000, 4_009_000)


def test_write_geopackage_styles_every_feature(geopackage_path):
    database = sqlite3.connect(geopackage_path)
    style_query = "SELECT styleQML FROM layer_styles WHERE f_table_schema='' AND f_table_name=? AND f_geometry_column=?"
    for layer, column, geometry_type in database.execute(
        "SELECT table_name, column_name, geometry_type_name FROM gpkg_geometry_columns"
    ):
        ((qml,),) = database.execute(f"{style_query} AND useAsDefault", (layer, column))
        renderer = ElementTree.fromstring(qml).find("renderer-v2")
        symbol_type = {"POINT": "marker", "LINESTRING": "line"}.get(geometry_type, "fill")
        assert {symbol.get("type") for symbol in renderer.iter("symbol")} == {symbol_type}
        if field := renderer.get("attr"):
            assert set(read_layer_columns(geopackage_path, layer)[field]) <= {
                category.get("value") for category in renderer.iter("category")
            }


def test_export_does_not_replace_user_zip(export_inputs, tmp_path):
    with zipfile.ZipFile(tmp_path / "mine.zip", "w") as archive:
        archive.writestr("notes.txt", "mine")
    with pytest.raises(floodcore.InputError, match="did not write"):
        floodcore.export(export_inputs[0], tmp_path / "mine.zip")


@pytest.mark.parametrize("extension", ["gpkg", "zip"])
def test_export_round_trips_as_reference(result, pair, tmp_path, extension):
    path = floodcore.export(result, tmp_path / f"flood.{extension}")
    assert floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", reference=path).metrics["iou"] > 0.999


def lowercase_keys(tags):
    return {name.lower(): value for name, value in tags.items()}


def read_kml_data(path):
    return {data.get("name"): data[0].text for data in ElementTree.parse(path).iterfind(".//{*}Data")}


def parse_key_values(text, separator):
    return lowercase_keys(dict(line.split(": ", 1) for line in text.split(separator) if ": " in line))


def read_first_csv_row(path):
    return next(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def read_html_meta(path):
    return {
        name: html.unescape(text) for name, text in re.findall(r'<meta name="(\w+)" content="(.*?)">', path.read_text())
    }


PROVENANCE_READERS = {
    ("tif", "flood"): lambda path: lowercase_keys(rasterio.open(path).tags()),
    ("tif", "probability"): lambda path: lowercase_keys(rasterio.open(path).tags()),
    ("tif", "hidden"): lambda path: lowercase_keys(rasterio.open(path).tags()),
    ("tif", "depth"): lambda path: lowercase_keys(rasterio.open(path).tags()),
    ("png", None): lambda path: Image.open(path).text,
    ("csv", "roads"): read_first_csv_row,
    ("csv", "summary"): lambda path: dict(csv.reader(path.read_text("utf-8-sig").splitlines())),
    ("geojson", None): lambda path: json.loads(path.read_text()),
    ("kml", None): read_kml_data,
    ("gpkg", None): lambda path: pyogrio.read_info(path, "flood")["layer_metadata"],
    ("zip", None): lambda path: parse_key_values(zipfile.ZipFile(path).read("floodcore.txt").decode(), "\n"),
    ("html", None): read_html_meta,
    ("pdf", None): lambda path: parse_key_values(pypdf.PdfReader(path).metadata["/Keywords"], "; "),
}


@pytest.mark.parametrize(("extension", "content"), PROVENANCE_READERS)
def test_export_embeds_provenance(export_inputs, tmp_path, extension, content):
    result, layers = export_inputs
    provenance = PROVENANCE_READERS[extension, content](
        floodcore.export(result, tmp_path / f"f.{extension}", content, replace(layers, districts=None, max_slope_deg=0))
    )
    assert float(provenance["threshold"]) == 0.7
    assert provenance["simulated"] in ("yes", "true", True)
    assert provenance["corrections"] == "patches under 1 ha removed"
    assert "R&D roads.geojson (© OpenStreetMap contributors, ODbL)" in provenance["credits"]
    assert "ESA WorldCover" in provenance["credits"]
