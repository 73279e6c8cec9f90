"""Fine-tuning replaces an existing model only when it finishes with a better one."""

import shutil

import pytest

import floodcore
from tests.support.service import read_directory


@pytest.fixture
def finetune_arguments(pair, tmp_path):
    """Arguments that overwrite the user model "mine" in `tmp_path`."""
    shutil.copytree(floodcore.find_model("cnn2d-1").directory, tmp_path / "mine")
    return {"seconds": 1, "overwrite": True, "models_folder": tmp_path, **pair}


def test_finetune_keeps_model_after_late_cancel(finetune_arguments, tmp_path):
    def cancel_when_complete(fraction_done, stage):
        if fraction_done == 1:
            raise KeyboardInterrupt

    before = read_directory(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        floodcore.finetune("mine", "cnn2d-1", progress=cancel_when_complete, **finetune_arguments)
    assert read_directory(tmp_path) == before


def test_finetune_keeps_parent_without_improvement(finetune_arguments, tmp_path):
    before = read_directory(tmp_path)
    with pytest.raises(floodcore.TrainingError) as error_info:
        floodcore.finetune("mine", "mine", learning_rate=1e-6, **finetune_arguments)
    assert error_info.value.code == "parent_kept" and read_directory(tmp_path) == before
