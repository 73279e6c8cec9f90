"""Every command reports the layer warnings that `impact` does."""

import os
import subprocess
import sys

import pytest

import floodcore
from floodcore.cli.main import run_command


@pytest.fixture
def points_path(result, tmp_path):
    longitude, latitude = result.grid.to_lonlat(20, 20)
    path = tmp_path / "clinics.csv"
    path.write_text(f"name,latitude,longitude\nFirst,{latitude},{longitude}\nSecond,,\n")
    return path


@pytest.mark.parametrize(
    "arguments",
    [
        "impact --facilities",
        "export --out a.csv --what facilities --facilities",
        "export --out a.csv --facilities",
        "export --out a.gpkg --facilities",
        "export --out a.html --facilities",
        "report --out a.pdf --facilities",
        "export --out a.csv --what places --settlements",
        "places --settlements",
    ],
)
def test_command_prints_layer_warning_once(arguments, result, points_path, capsys, monkeypatch):
    monkeypatch.chdir(points_path.parent)
    expected = floodcore.impact(result, floodcore.Layers(facilities=points_path)).warnings[0]
    command, *options = arguments.split()
    run_command([command, str(result.folder), *options, str(points_path)])
    assert capsys.readouterr().err.count(expected.format_text("command_line")) == 1


def test_export_issues_python_warning(result, points_path, tmp_path):
    with pytest.warns(UserWarning, match="position"):
        floodcore.export(result, tmp_path / "a.csv", "facilities", floodcore.Layers(facilities=points_path))


def test_main_escapes_unencodable_output(result, tmp_path):
    corrected = floodcore.correct(result, tmp_path / "run", floodcore.Corrections())
    command = [sys.executable, "-m", "floodcore", "relabel", corrected.folder, "--title", "Łeba"]
    process = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert process.stdout.startswith(rb"\u0141eba")
