from types import SimpleNamespace

import numpy as np
import pytest

import floodcore
from floodcore.cli.main import run_command
from tests.support.datasets import write_event_dataset, write_grayscale_dataset, write_single_date_dataset
from tests.support.scenes import write_pair
from tests.support.training import reduce_training_data, use_home_directory


@pytest.fixture(scope="module", autouse=True)
def reduced_training_data():
    with reduce_training_data():
        yield


@pytest.fixture(scope="module")
def resumed_training(tmp_path_factory):
    """A training run on single dates that was interrupted at step 100 of 200, and then resumed."""
    reported_steps = []

    def interrupt_training_at_midpoint(input_type, metrics):
        reported_steps.append(metrics.step)
        if len(reported_steps) == 10:
            raise KeyboardInterrupt

    dataset = write_single_date_dataset(tmp_path_factory.mktemp("set"))
    settings = {"name": "custom", "dataset": dataset, "steps": 200, "on_report": interrupt_training_at_midpoint}
    with use_home_directory(tmp_path_factory.mktemp("home")):
        with pytest.raises(KeyboardInterrupt):
            floodcore.train("cnn2d-1", **settings)
        names_after_interrupt = [model.name for model in floodcore.list_models()]
        model = floodcore.train("cnn2d-1", **settings)
    return SimpleNamespace(model=model, reported_steps=reported_steps, names_after_interrupt=names_after_interrupt)


def test_train_saves_no_model_if_interrupted(resumed_training):
    assert "custom" not in resumed_training.names_after_interrupt


def test_train_resumes_from_last_report(resumed_training):
    assert resumed_training.reported_steps == list(range(10, 201, 10))
    assert resumed_training.model.card.training["vh"].recipe.seed == 0


def test_train_warns_of_single_date_score(resumed_training):
    assert "fixed threshold" in resumed_training.model.card.scores["held-out events"]["warning"]


def test_train_on_single_dates_learns_flood(resumed_training, tmp_path):
    assert floodcore.evaluate(write_event_dataset(tmp_path), resumed_training.model)["iou"] > 0.7


def test_evaluate_rejects_untrained_input_type(resumed_training, tmp_path):
    with pytest.raises(floodcore.InputError, match="not trained for picture"):
        floodcore.evaluate(write_grayscale_dataset(tmp_path, count=1), resumed_training.model)


def test_train_names_unreadable_tile(tmp_path):
    dataset = write_grayscale_dataset(tmp_path / "set")
    (dataset / "A" / "3.png").write_bytes(b"truncated")
    (scores,) = floodcore.train("cnn2d-1", dataset=dataset, steps=2).card.scores.values()
    assert "1 of the tiles could not be used" in scores["warning"]
    assert "3.png" in scores["warning"]


def test_train_restarts_if_labels_changed(flood, tmp_path):
    reported_steps = []

    def interrupt_training(input_type, metrics):
        reported_steps.append(metrics.step)
        raise KeyboardInterrupt

    corrected_truth = flood.truth.copy()
    corrected_truth[::2, ::2] &= corrected_truth[1::2, 1::2]
    for truth in (flood.truth, corrected_truth):
        paths = write_pair(tmp_path, flood._replace(truth=truth))
        with pytest.raises(KeyboardInterrupt):
            floodcore.train("cnn2d-1", **paths, steps=20, on_report=interrupt_training)
    assert reported_steps == [1, 1]


def test_train_command_applies_paper_preset(tmp_path):
    arguments = ["--model", "cnn2d-1", "--preset", "paper", "--steps", "2", "--name", "custom"]
    assert run_command(["train", *arguments, "--dataset", str(write_grayscale_dataset(tmp_path / "set"))]) == 0
    config = floodcore.find_model("custom").card.training["picture"].recipe
    assert (config.optimizer, config.batch, config.epochs) == ("adam", 64, 100)
    assert (config.augment, config.test_share) == (False, 0.2)


def test_train_context_stage_keeps_local_network(data, monkeypatch, tmp_path):
    monkeypatch.setenv("FLOODCORE_DATA", str(data))
    model = floodcore.train(inputs=["context"], out=tmp_path / "rebuilt", steps=2, batch=2)
    rebuilt, bundled = (
        np.load(m.directory / "calibrated.npz") for m in (model, floodcore.find_model(model.architecture.name))
    )
    changed_names = [name for name in bundled if not np.array_equal(bundled[name], rebuilt[name])]
    assert changed_names
    assert all(name.startswith("context") for name in changed_names)
    assert list(model.card.training) == ["context"]
