"""The commands that compare models and use their results."""

import contextlib
import io
import json

import numpy as np
import pytest
import shapely
from PIL import Image
from scipy import ndimage

from floodcore.cli.main import run_command
from tests.support.layers import project_to_lonlat
from tests.support.scenes import UTM


@pytest.fixture(scope="module")
def model_comparison(pair, tmp_path_factory):
    """The output directory and the printed rows of `compare` with two models."""
    directory = tmp_path_factory.mktemp("comparison")
    options = [argument for role, path in pair.items() for argument in (f"--{role}", str(path))]
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        assert (
            run_command(["compare", *options, "--models", "cct-u-vit-wide", "otsu", "--out", str(directory), "--json"])
            == 0
        )
    return directory, json.loads(stdout.getvalue())


def test_compare_command_scores_each_model(model_comparison):
    _, rows = model_comparison
    assert [row["iou"] > 0.8 for row in rows] == [True, True]


def test_probe_command_flooded_pixel(model_comparison, flood, capsys):
    directory, _ = model_comparison
    row, col = np.unravel_index(ndimage.distance_transform_edt(flood.truth).argmax(), flood.truth.shape)
    point = project_to_lonlat(shapely.Point(col + 0.5, row + 0.5), UTM)
    results = [str(directory / "otsu"), str(directory / "cct-u-vit-wide")]
    assert run_command(["probe", *results, "--lon", str(point.x), "--lat", str(point.y)]) == 0
    probe = json.loads(capsys.readouterr().out)
    assert probe["backscatter"]["after"]["VH"] == flood.after[1, row, col]
    assert probe["probability"]["cct-u-vit-wide"] > 0.8 and probe["probability"]["otsu"] == "flood"


def test_correct_command_output_is_valid_input(model_comparison, tmp_path):
    original, corrected = str(model_comparison[0] / "otsu"), str(tmp_path / "corrected")
    assert run_command(["correct", original, "--min-patch-ha", "1", "--out", corrected]) == 0
    assert run_command(["change", original, corrected]) == run_command(["impact", corrected]) == 0


def test_compare_command_replaces_foreign_image_only_with_overwrite(pair, tmp_path):
    Image.new("RGB", (4, 4)).save(path := tmp_path / "agreement.png")
    content = path.read_bytes()
    arguments = ["compare", f"--pre={pair['pre']}", f"--post={pair['post']}", "--models=otsu", f"--out={tmp_path}"]
    assert run_command(arguments) == 2 and path.read_bytes() == content
    assert run_command([*arguments, "--overwrite"]) == 0 and path.read_bytes() != content
    assert run_command(arguments) == 0
