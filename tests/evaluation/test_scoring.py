import functools
import json
import zipfile

import numpy as np
import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.io import archives
from tests.support.datasets import write_event_dataset, write_grayscale_dataset, write_single_date_dataset
from tests.support.scenes import write_image

DATASET_WRITERS = {
    "S1GFloods": write_grayscale_dataset,
    "S1GFloods, renamed": functools.partial(write_grayscale_dataset, directory_names=("Pre", "Post", "GT")),
    "OMBRIA": functools.partial(write_grayscale_dataset, directory_names=("BEFORE", "AFTER", "MASK")),
    "events": write_event_dataset,
    "Sen1Floods11": write_single_date_dataset,
}


def write_zip(path, member_names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in member_names:
            archive.writestr(name, b"content" * 9)
    return path


def assert_rejected(path, expected_code, home):
    with pytest.raises(floodcore.InputError) as error_info:
        floodcore.evaluate(path)
    assert error_info.value.code == expected_code
    assert str(error_info.value).startswith(path.name)
    assert not any(entry.is_file() for entry in home.rglob("*"))


@pytest.mark.parametrize("layout", DATASET_WRITERS)
def test_evaluate_command_reads_layout(layout, tmp_path, capsys):
    assert run_command(["evaluate", "--dataset", str(DATASET_WRITERS[layout](tmp_path)), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["tiles"] == 12
    assert min(scores[key] for key in ("iou", "miou", "tile_miou", "oa", "kappa", "f1")) > 0.7
    assert any("for all water" in warning for warning in scores["warnings"]) == (layout == "Sen1Floods11")
    assert scores["class_balanced"]["kappa"] == pytest.approx(2 * scores["class_balanced"]["oa"] - 1)


@pytest.mark.parametrize(
    ("member_names", "expected_code"),
    [
        (["../A/1.png"], "zip_escapes"),
        (list(map(str, range(5001))), "zip_too_large"),
        (["notes.txt"], "empty_dataset"),
        (["A", "A/1.png"], "zip_damaged"),
    ],
)
def test_evaluate_rejects_invalid_zip_members(tmp_path, home, member_names, expected_code):
    assert_rejected(write_zip(tmp_path / "set.zip", member_names), expected_code, home)


def test_evaluate_rejects_zip_with_wrong_checksum(tmp_path, home):
    path = write_zip(tmp_path / "set.zip", ["A/1.png"])
    path.write_bytes(path.read_bytes().replace(b"content", b"CONTENT", 1))
    assert_rejected(path, "zip_damaged", home)


def test_evaluate_rejects_single_raster(tmp_path, home):
    assert_rejected(write_image(tmp_path / "one.tif", np.zeros((9, 9), "uint8")), "no_dataset_folder", home)


def test_evaluate_rejects_zip_over_size_limit(tmp_path, home, monkeypatch):
    monkeypatch.setattr(archives, "MAX_EXTRACTED_GB", 1e-9)
    with pytest.raises(floodcore.InputError, match="would unpack to more than"):
        floodcore.evaluate(write_zip(tmp_path / "set.zip", ["A/1.png"]))
    assert not any(entry.is_file() for entry in home.rglob("*"))
