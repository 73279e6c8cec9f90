"""District boundaries: levels, columns, encodings and repeated names."""

import csv
import json
import pickle

import pypdf
import pytest
import shapely

import floodcore
from floodcore.cli.main import run_command
from floodcore.utils import serialization
from tests.support.layers import (
    HALVES,
    get_impact_error_code,
    write_vector_layer,
)
from tests.support.scenes import write_geojson_layer, zip_directory


def list_districts(result, path, **choices):
    rows = floodcore.impact(result, floodcore.Layers(path, **choices)).districts
    return sorted((row["district"], row["code"], row["parent"]) for row in rows)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"name": ["Pueblo"] * 2, "id": [1, 3]}, [("Pueblo", "1", None), ("Pueblo", "3", None)]),
        ({"name": ["Pueblo"] * 2}, [("Pueblo", None, None)] * 2),
        ({"name": ["Pueblo"] * 2, "province": ["N", "S"]}, [("Pueblo", None, "N"), ("Pueblo", None, "S")]),
        ({"DISTRICT": ["North"] * 2, "WARD_NO": [7.0, 9.0]}, [("7", None, "North"), ("9", None, "North")]),
        ({"district": ["North"] * 2, "fokontany": ["A", "B"]}, [("A", None, "North"), ("B", None, "North")]),
        ({"num": [7, 9], "Shape_Area": [1.5, 2.5]}, [("7", None, None), ("9", None, None)]),
        (
            {"GID_1": ["X.1"] * 2, "NAME_1": ["N"] * 2, "GID_2": ["X.1.1", "X.1.2"], "NAME_2": ["A", "B"]},
            [("A", "X.1.1", "N"), ("B", "X.1.2", "N")],
        ),
        (
            {
                "admin1Name": ["N", "S"],
                "admin2Name_fr": ["Ile"] * 2,
                "admin2Name_en": ["Isle"] * 2,
                "admin2Pcode": ["01", "02"],
            },
            [("Isle", "01", "N"), ("Isle", "02", "S")],
        ),
        ({"ADM2_EN": ["Isle"] * 2, "ADM2_PCODE": ["X01"] * 2, "OBJECTID": [1, 2]}, [("Isle", "X01", None)]),
        ({"shapeName": ["A", None], "shapeID": ["1B", "2B"]}, [("2B", "2B", None), ("A", "1B", None)]),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_read_districts_infers_columns(result, tmp_path, columns, expected):
    assert list_districts(result, write_geojson_layer(tmp_path / "d.geojson", HALVES, **columns)) == expected


def test_read_districts_repeated_name_is_parent(result, tmp_path):
    thirds = [shapely.box(left, 0, left + 140, 300) for left in (0, 140, 280)]
    path = write_geojson_layer(tmp_path / "d.geojson", thirds, name=["North"] * 3, ward=[7, 8, 9])
    assert list_districts(result, path) == [(ward, None, "North") for ward in "789"]


def write_accented_districts(directory, encoding):
    return write_vector_layer(directory / encoding / "d.shp", HALVES, {"name": ["Kpélé", "Ærø"]}, encoding=encoding)


@pytest.mark.parametrize("encoding", ["UTF-8", "CP1252"])
def test_read_districts_declared_encoding(result, tmp_path, encoding):
    assert [row[0] for row in list_districts(result, write_accented_districts(tmp_path, encoding))] == ["Kpélé", "Ærø"]


def test_read_districts_undeclared_utf8(result, tmp_path):
    path = write_accented_districts(tmp_path, "UTF-8")
    path.with_suffix(".cpg").unlink()
    assert [row[0] for row in list_districts(result, zip_directory(path.parent))] == ["Kpélé", "Ærø"]


def test_read_districts_legacy_encoding_requires_cpg(result, tmp_path):
    path = write_accented_districts(tmp_path, "CP1252")
    path.with_suffix(".cpg").unlink()
    assert get_impact_error_code(result, districts=path) == "names_not_utf8"
    path.with_suffix(".cpg").write_text("1252")
    assert [row[0] for row in list_districts(result, path)] == ["Kpélé", "Ærø"]


@pytest.fixture
def gadm_directory(tmp_path):
    far = shapely.box(20_000, 0, 20_420, 300)
    columns = {"NAME_1": ["North"] * 3, "NAME_2": ["A", "B", "C"], "NL_NAME_2": ["أ", "ب", "ج"]}
    write_geojson_layer(tmp_path / "gadm41_IRQ_2.json", [*HALVES, far], **columns)
    write_geojson_layer(tmp_path / "gadm41_IRQ_0.json", [shapely.box(0, 0, 420, 300)], COUNTRY=["Iraq"])
    return tmp_path


def test_district_choices_gadm(result, gadm_directory):
    assert floodcore.district_choices(gadm_directory, result.grid) == {
        "ADM2": ["NAME_2", "NAME_1", "NL_NAME_2"],
        "ADM0": ["COUNTRY"],
        "ADM1": ["NAME_1", "NAME_2", "NL_NAME_2"],
    }


def test_read_districts_selected_column(result, gadm_directory):
    assert list_districts(result, gadm_directory, district_column="nl_name_2") == [
        ("أ", None, "North"),
        ("ب", None, "North"),
    ]


def test_read_districts_selected_level(result, gadm_directory):
    assert list_districts(result, gadm_directory, district_level="gadm41_IRQ_0") == [("Iraq", None, None)]


def test_impact_command_parent_district_level(result, gadm_directory, capsys):
    assert (
        run_command(
            ["impact", str(result.folder), "--districts", str(gadm_directory), "--district-level", "1", "--json"]
        )
        == 0
    )
    (province,) = json.loads(capsys.readouterr().out)["districts"]
    assert (province["district"], province["unobserved_share"]) == ("North", pytest.approx(0.5, abs=0.01))


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"district_level": "ADM4"}, "no_such_district_level"), ({"district_column": "ward"}, "no_such_district_column")],
)
def test_read_districts_invalid_selection(result, gadm_directory, options, expected):
    assert get_impact_error_code(result, districts=gadm_directory, **options) == expected


def test_read_districts_osm_admin_levels(result, tmp_path):
    shapes = [shapely.box(0, 0, 420, 300), *HALVES]
    path = write_geojson_layer(tmp_path / "osm.geojson", shapes, name=["North", "A", "B"], admin_level=["4", "6", "6"])
    assert [row[0] for row in list_districts(result, path)] == ["A", "B"]
    assert [row[0] for row in list_districts(result, path, district_level="admin_level 4")] == ["North"]


@pytest.fixture
def homonym_layers(tmp_path):
    return floodcore.Layers(
        write_geojson_layer(tmp_path / "d.geojson", HALVES, name=["Pueblo"] * 2, code=["07", "09"], province=["N", "S"])
    )


def test_export_csv_repeated_district_names(result, homonym_layers, tmp_path):
    with floodcore.export(result, tmp_path / "d.csv", "districts", homonym_layers).open(encoding="utf-8-sig") as stream:
        assert {(row["code"], row["parent"]) for row in csv.DictReader(stream)} == {("07", "N"), ("09", "S")}


def test_impact_command_repeated_district_names(result, homonym_layers, capsys):
    run_command(["impact", str(result.folder), "--districts", str(homonym_layers.districts)])
    text = capsys.readouterr().out
    assert "Pueblo (N, 07)" in text and "Pueblo (S, 09)" in text


def test_report_repeated_district_names(result, homonym_layers, tmp_path):
    text = pypdf.PdfReader(floodcore.report(result, tmp_path / "b.pdf", homonym_layers)).pages[0].extract_text()
    assert "Pueblo (N, 07)" in text and "Pueblo (S, 09)" in text


def test_impact_districts_are_serializable(result, homonym_layers):
    impact = floodcore.impact(result, homonym_layers)
    assert pickle.loads(pickle.dumps(impact)) == impact
    assert json.loads(json.dumps(serialization.to_json(impact.districts))) == impact.districts
