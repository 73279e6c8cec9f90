import csv

import shapely

import floodcore
from floodcore.messages.i18n import use_locale
from floodcore.presentation import summary
from tests.support.scenes import write_geojson_layer


def test_export_csv_escapes_formulas(result, tmp_path):
    names = ["أربيل", "=HYPERLINK(1)", "<b>ঢাকা</b> 武汉 {nb} **Ærø**"]
    shapes = [shapely.box(left, 0, left + 140, 300) for left in (0, 140, 280)]
    layers = floodcore.Layers(districts=write_geojson_layer(tmp_path / "d.geojson", shapes, name=names))
    with floodcore.export(result, tmp_path / "d.csv", "districts", layers).open(encoding="utf-8-sig") as stream:
        assert {row["district"] for row in csv.DictReader(stream)} == {names[0], "'" + names[1], names[2]}


def test_export_csv_is_not_translated(river_result, tmp_path):
    with use_locale("fr"):
        path = floodcore.export(river_result, tmp_path / "s.csv", language="fr")
    assert summary.SIMULATED_NOTICE in path.read_text("utf-8-sig")
