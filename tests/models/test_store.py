import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.evaluation import leaderboard
from floodcore.models import store
from tests.support.scenes import write_pair
from tests.support.training import get_warning_codes

MODEL_NAME = "نموذج 1"


@pytest.fixture
def archive_path(tmp_path):
    """An export of `cnn2d-1`, which has also been imported as `MODEL_NAME`."""
    path = floodcore.export_model("cnn2d-1", tmp_path / "model.zip")
    assert run_command(["models", "--import", str(path), "--name", MODEL_NAME]) == 0
    return path


@pytest.mark.parametrize("name", ["বন্যা", "น้ำท่วม", "बाढ़ 2024", "ශ්\u200dරී", "سیل\u200cها", "cre\u0301e\u0301"])
def test_resolve_model_destination_accepts_combining_marks(tmp_path, name):
    assert store.resolve_model_destination(name, False, tmp_path) == tmp_path / name


@pytest.mark.parametrize("name", ["", "\u09be", "a/b", "..", "বন্যা.", "a\u202eb", "a" * 61])
def test_resolve_model_destination_rejects_invalid_name(tmp_path, name):
    with pytest.raises(floodcore.InputError, match="cannot be a model's name"):
        store.resolve_model_destination(name, False, tmp_path)


def test_import_model_gives_usable_model(archive_path, pair, tmp_path):
    assert floodcore.detect(**pair, out=tmp_path / "run", model=MODEL_NAME).metrics["iou"] > 0.7


@pytest.mark.parametrize("defect", ["pickled", "wrong shapes", "truncated"])
def test_import_model_rejects_damaged_archive(archive_path, tmp_path, defect):
    damaged_path, pickled_path = tmp_path / "input.zip", tmp_path / "vh.npz"
    if defect == "truncated":
        damaged_path.write_bytes(archive_path.read_bytes()[:5000])
    else:
        np.savez(pickled_path, np.array([print], object))
        mismatched_path = floodcore.find_model("cnn2d-2").get_weights_path(("VH",))
        with zipfile.ZipFile(damaged_path, "w") as archive:
            archive.write(floodcore.find_model("cnn2d-1").directory / "card.json", "card.json")
            archive.write(pickled_path if defect == "pickled" else mismatched_path, "vh.npz")
    with pytest.raises(floodcore.InputError, match="damaged"):
        floodcore.import_model(damaged_path, MODEL_NAME, overwrite=True)


def test_import_model_rejects_missing_file(tmp_path):
    with pytest.raises(floodcore.InputError, match="no such file"):
        floodcore.import_model(tmp_path / "mistyped.zip")


def test_detect_rejects_damaged_weights(archive_path, pair, tmp_path, home):
    (home / "models" / MODEL_NAME / "vh.npz").write_bytes(b"invalid")
    with pytest.raises(floodcore.InputError, match="weights are damaged"):
        floodcore.detect(**pair, out=tmp_path / "run", model=MODEL_NAME)


def test_models_command_deletes_user_model_with_damaged_weights(archive_path, home):
    (home / "models" / MODEL_NAME / "vh.npz").write_bytes(b"invalid")
    assert run_command(["models", "--delete", MODEL_NAME]) == 0
    assert list((home / "models").iterdir()) == []


def test_models_command_does_not_delete_bundled_model():
    assert run_command(["models", "--delete", "unet"]) == 2


def test_import_model_accepts_tuned_ablation(flood, tmp_path):
    tuning = floodcore.find_model(Path(__file__).parents[1] / "stored" / "model-2").card.tuning
    ablation = leaderboard.load_ablation_models()[0]
    tuned_model = replace(ablation, card=replace(ablation.card, tuning=replace(tuning, input="vh")))
    model = floodcore.import_model(floodcore.export_model(tuned_model, tmp_path / "model.zip"), "ablation")
    paths = write_pair(tmp_path / "small", type(flood)(*(layer[..., :64, :64] for layer in flood)))
    warnings = floodcore.detect(paths["pre"], paths["post"], model=model).warnings
    assert "tuned_for_other_input" not in get_warning_codes(warnings)


@pytest.mark.parametrize("completed_renames", [0, 1])
def test_import_model_preserves_existing_model_if_killed(tmp_path, completed_renames):
    floodcore.import_model(floodcore.export_model("cnn2d-1", tmp_path / "old.zip"), "custom")
    new_path = str(floodcore.export_model("cnn2d-2", tmp_path / "new.zip"))
    script = f"""if True:
        import os, pathlib, floodcore
        rename, calls = pathlib.Path.rename, iter(range(9))
        pathlib.Path.rename = lambda *paths: os._exit(9) if next(calls) == {completed_renames} else rename(*paths)
        floodcore.import_model({new_path!r}, "custom", overwrite=True)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    expected_checksum = floodcore.find_model("cnn2d-1").compute_checksum(("VH",))
    assert floodcore.find_model("custom").compute_checksum(("VH",)) == expected_checksum
