"""The verdicts, limits and errors of `finetune`. tests/acceptance/test_tuning_accuracy.py checks what it learns."""

import shutil

import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.models import leakage
from floodcore.runtime import keras_runtime
from tests.support.datasets import write_grayscale_dataset, write_label_polygons
from tests.support.scenes import zip_directory
from tests.support.training import UNLIMITED_BUDGET_S, get_warning_codes, reduce_training_data


class FakeClock:
    """Replaces the `time` module. The first step takes 60 seconds, and each later step 1 second."""

    now_s = 0.0

    def get_time(self):
        return self.now_s

    def advance_step(self):
        self.now_s += 1 if self.now_s else 60

    monotonic = process_time = get_time


@pytest.fixture(autouse=True)
def reduced_training_data():
    with reduce_training_data():
        yield


@pytest.fixture
def existing_model(home):
    """A copy of `cnn2d-1` among the user's models."""
    shutil.copytree(floodcore.find_model("cnn2d-1").directory, home / "models" / "existing")
    return floodcore.find_model("existing")


def assert_model_unchanged(model):
    assert model.compute_checksum(("VH",)) == floodcore.find_model("cnn2d-1").compute_checksum(("VH",))
    assert list(model.directory.parent.iterdir()) == [model.directory]


def test_finetune_transformer_with_negligible_rate_is_no_better(pair):
    settings = {"seconds": UNLIMITED_BUDGET_S, "steps": 30, "learning_rate": 1e-9, "batch": 8}
    tuning = floodcore.finetune("tuned", "cct-u-vit", **pair, **settings).card.tuning
    assert tuning.verdict == "no better"
    assert "no better" in tuning.message


@pytest.mark.parametrize(
    ("rectangles", "labels", "expected_text"),
    [
        ([(200, 100, 240, 140)], ["flooded"], "every label is flooded"),
        ([(9000, 0, 9050, 50)] * 2, ["flooded", "dry"], "outside the scenes"),
    ],
)
def test_finetune_rejects_unusable_labels(pair, existing_model, tmp_path, rectangles, labels, expected_text):
    paths = pair | {"reference": write_label_polygons(tmp_path / "labels.geojson", rectangles, labels)}
    with pytest.raises(floodcore.FloodcoreError, match=expected_text):
        floodcore.finetune("existing", "cnn2d-1", overwrite=True, seconds=5, **paths)
    assert_model_unchanged(existing_model)


def test_finetune_preserves_existing_model_on_divergence(pair, existing_model):
    with pytest.raises(floodcore.FloodcoreError, match="diverged"):
        floodcore.finetune("existing", "cnn2d-1", overwrite=True, seconds=5, learning_rate=1e4, **pair)
    assert_model_unchanged(existing_model)


@pytest.mark.parametrize(
    ("name", "expected_text"),
    [("existing", "exists"), ("otsu", "shipped model"), ("../up", "cannot be a model's name")],
)
def test_finetune_rejects_unavailable_name(pair, existing_model, name, expected_text):
    with pytest.raises(floodcore.InputError, match=expected_text):
        floodcore.finetune(name, **pair)
    assert_model_unchanged(existing_model)


def test_finetune_names_unreadable_tile(tmp_path):
    dataset = write_grayscale_dataset(tmp_path / "set")
    (dataset / "A" / "3.png").write_bytes(b"truncated")
    message = floodcore.finetune("tuned", "cnn2d-1", dataset=dataset, steps=2).card.tuning.message
    assert "1 of the tiles could not be used" in message
    assert "3.png" in message


def test_finetune_on_grayscale_warns_for_calibrated_input(pair, tmp_path, capsys):
    dataset = str(zip_directory(write_grayscale_dataset(tmp_path / "set")))
    assert run_command(["finetune", "--model", "cnn2d-1", "--dataset", dataset, "--name", "tuned", "--steps", "2"]) == 0
    assert "tuned for 8-bit pictures" in capsys.readouterr().out
    assert get_warning_codes(floodcore.detect(**pair, model="tuned").warnings) == ["tuned_for_other_input"]


def test_finetune_excludes_regions_over_memory_limit(pair, monkeypatch):
    monkeypatch.setattr("floodcore.training.finetuning.MAX_PIXELS", 200_000)
    model = floodcore.finetune("tuned", "cnn2d-1", **pair, steps=2)
    tuning = model.card.tuning
    assert 4 <= tuning.trained <= 200_000 / 128**2
    assert len(leakage.load_training_extent(model).pieces) == tuning.trained + tuning.validated


def test_finetune_budget_starts_after_first_step(pair, monkeypatch):
    keras_runtime.import_keras()
    from floodcore.training import loop

    clock, compile_model = FakeClock(), loop._compile_model

    def compile_timed_model(*arguments):
        model = compile_model(*arguments)
        train_on_batch = model.train_on_batch

        def run_timed_step(*batch):
            clock.advance_step()
            return train_on_batch(*batch)

        model.train_on_batch = run_timed_step
        return model

    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(loop, "_compile_model", compile_timed_model)
    tuning = floodcore.finetune("tuned", "cnn2d-1", **pair, seconds=10, learning_rate=1e-9).card.tuning
    assert (tuning.recipe.steps, tuning.verdict) == (11, "too short")
    assert "too short to tell" in tuning.message


def test_finetune_accepts_integer_learning_rate(pair):
    model = floodcore.finetune("integer-rate", "cnn2d-1", **pair, steps=1, learning_rate=1)
    assert model.card.tuning.recipe.learning_rate == 1
