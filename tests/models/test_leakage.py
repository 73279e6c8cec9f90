"""A score either excludes the regions that trained the model, or has a warning."""

import contextlib
import io
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.datasets import labeled, training_sets
from floodcore.models import leakage
from tests.support.datasets import write_grayscale_dataset
from tests.support.scenes import UTM, translate_georeference, write_pair, zip_directory
from tests.support.training import QUICK_TUNING, get_warning_codes, reduce_training_data, use_home_directory

MODEL_WITHOUT_EXTENT = Path(__file__).parents[1] / "stored" / "model-2"


@pytest.fixture(scope="module", autouse=True)
def reduced_training_data():
    with reduce_training_data():
        yield


@pytest.fixture(scope="module")
def tile_training(tmp_path_factory):
    """A dataset of 12 tiles, the model that the `train` command fitted to it, and the command's output."""
    dataset = write_grayscale_dataset(tmp_path_factory.mktemp("tiles") / "set")
    with use_home_directory(tmp_path_factory.mktemp("home")), contextlib.redirect_stdout(io.StringIO()) as output:
        arguments = ["--model", "cnn2d-1", "--dataset", str(dataset), "--steps", "60", "--name", "my-"]
        assert run_command(["train", *arguments]) == 0
        return SimpleNamespace(dataset=dataset, model=floodcore.find_model("my-"), output=output.getvalue())


@pytest.fixture(scope="module")
def scene_model(pair, tmp_path_factory):
    """A model that was trained on blocks of `pair`."""
    with use_home_directory(tmp_path_factory.mktemp("home")):
        return floodcore.train("cnn2d-1", **pair, steps=60)


@pytest.fixture(scope="module")
def tuning_chain(tmp_path_factory):
    """A dataset of 20 tiles, a model tuned on it, and that model tuned again with another seed."""
    dataset = write_grayscale_dataset(tmp_path_factory.mktemp("tiles") / "set", count=20)
    with use_home_directory(tmp_path_factory.mktemp("home")):
        parent = floodcore.finetune("first", "cnn2d-1", dataset=dataset, **QUICK_TUNING)
        child = floodcore.finetune("second", "first", dataset=dataset, seed=5, **QUICK_TUNING)
    return SimpleNamespace(dataset=dataset, parent=parent, child=child)


@pytest.fixture(scope="module")
def duplicate_tiles_zip(tmp_path_factory):
    directory = tmp_path_factory.mktemp("duplicates") / "copies"
    for index in range(10):
        write_grayscale_dataset(directory / str(index), count=1)
    return zip_directory(directory)


@pytest.fixture(scope="module")
def bundled_training_tiles(data):
    return training_sets.list_labeled_tiles(data)


def test_train_command_prints_held_out_score(tile_training):
    held_out_iou = tile_training.model.card.scores["held-out tiles"]["iou"]
    assert f"{held_out_iou:.3f}" in tile_training.output.partition("held-out tiles")[2]


def test_train_card_describes_only_user_data(tile_training):
    card = tile_training.model.card
    assert not any(name in str(card) for name in ("OMBRIA", "Sen1Floods11"))
    assert card.inputs == "Only 8-bit pictures."


def test_evaluate_excludes_training_tiles_after_export_or_rename(tile_training, tmp_path):
    floodcore.import_model(floodcore.export_model(tile_training.model, tmp_path / "model.zip"), "copy")
    scores = floodcore.evaluate(zip_directory(shutil.copytree(tile_training.dataset, tmp_path / "other name")), "copy")
    assert scores["tp"] == tile_training.model.card.scores["held-out tiles"]["tp"]
    assert scores["tiles"] < 3


def test_evaluate_command_reports_excluded_tiles_first(tile_training, capsys):
    dataset, model = tile_training.dataset, tile_training.model
    excluded_count = 12 - floodcore.evaluate(dataset, model)["tiles"]
    assert run_command(["evaluate", "--dataset", str(dataset), "--model", str(model.directory)]) == 0
    assert f"in {excluded_count} of the 12 tiles" in capsys.readouterr().out.splitlines()[0]


def test_evaluate_scores_all_unseen_tiles(tile_training, tmp_path):
    scores = floodcore.evaluate(write_grayscale_dataset(tmp_path, count=2, first_seed=50), tile_training.model)
    assert (scores["warnings"], scores["tiles"]) == ([], 2)


def test_train_on_one_scene_scores_held_out_blocks(scene_model):
    assert scene_model.card.scores["held-out blocks"]["iou"] > 0.7
    assert "warning" not in scene_model.card.scores["held-out blocks"]


def test_evaluate_excludes_training_blocks(scene_model, flood, tmp_path):
    scores = floodcore.evaluate(write_pair(tmp_path / "copy", flood)["pre"].parent, scene_model)
    assert get_warning_codes(scores["warnings"]) == ["training_ground_left_out"]
    assert 0 < scores["tp"] < flood.truth.sum() / 3


def test_detect_warns_of_reference_on_training_scene(scene_model, pair):
    assert get_warning_codes(floodcore.detect(**pair, model=scene_model).warnings) == ["scored_on_training_ground"]


def test_detect_without_reference_has_no_leakage_warning(scene_model, pair):
    assert floodcore.detect(pair["pre"], pair["post"], model=scene_model).warnings == []


@pytest.mark.parametrize(("offset", "expected_codes"), [((20, 50), ["scored_on_training_place"]), ((300, 0), [])])
def test_evaluate_warns_only_of_geographic_overlap(scene_model, flood, tmp_path, offset, expected_codes):
    write_pair(
        tmp_path / "crop", type(flood)(*(layer[..., 20:, 50:] for layer in flood)), translate_georeference(UTM, *offset)
    )
    assert get_warning_codes(floodcore.evaluate(tmp_path / "crop", scene_model)["warnings"]) == expected_codes


def test_train_command_warns_of_overlapping_tiles(flood, tmp_path, capsys):
    for index in range(10):
        crop = type(flood)(*(layer[..., 20 * index : 20 * index + 100, :] for layer in flood))
        write_pair(tmp_path / "overlapping" / str(index), crop, translate_georeference(UTM, 20 * index))
    assert run_command(["train", "--model", "cnn2d-1", "--dataset", str(tmp_path / "overlapping"), "--steps", "2"]) == 0
    assert capsys.readouterr().out.startswith("Some of the held-out ground is also in tiles that trained")


def test_finetune_warns_of_duplicate_tiles(duplicate_tiles_zip):
    tuning = floodcore.finetune("tuned", "cnn2d-1", dataset=duplicate_tiles_zip, steps=2).card.tuning
    assert tuning.doubted
    assert tuning.message.startswith("Some of the held-out ground")


def test_experiment_warns_of_duplicate_tiles(duplicate_tiles_zip, tmp_path):
    settings = {"models": ["cnn2d-1"], "samples": 100, "epochs": 1, "keep_models": True}
    experiment = floodcore.experiment(tmp_path / "study", dataset=duplicate_tiles_zip, **settings)
    assert get_warning_codes(experiment.warnings) == ["held_out_ground_repeated"]
    scores = floodcore.find_model(experiment.folder / "models" / "cnn2d-1").card.scores
    assert scores["held-out ground, class-balanced"]["warning"] == experiment.warnings[0]


def test_evaluate_warns_of_unknown_training_extent(pair):
    warnings = floodcore.evaluate(pair["pre"].parent, MODEL_WITHOUT_EXTENT)["warnings"]
    assert get_warning_codes(warnings) == ["training_ground_unknown"]


def test_finetune_inherits_unknown_training_extent(pair):
    tuning = floodcore.finetune("child", MODEL_WITHOUT_EXTENT, **pair, steps=2).card.tuning
    assert tuning.doubted
    assert tuning.message.startswith("There is no full record")
    assert not leakage.load_training_extent(floodcore.find_model("child")).complete


def test_bundled_fingerprints_match_training_tiles(bundled_training_tiles):
    fingerprints = leakage.BUNDLED_SCENES_PATH.read_text().split()
    assert len(fingerprints) == len(bundled_training_tiles)
    sampled_pairs = [labeled.open_tile(tile).pair for tile in bundled_training_tiles[::-40]]
    assert list(map(leakage.compute_scene_fingerprint, sampled_pairs)) == fingerprints[::-40]


@pytest.mark.parametrize(("model", "expected_codes"), [("cct-u-vit-wide", ["scored_on_training_ground"]), ("otsu", [])])
def test_evaluate_warns_of_bundled_training_tile(bundled_training_tiles, tmp_path, model, expected_codes):
    for role in ("pre", "post", "reference"):
        shutil.copy(getattr(bundled_training_tiles[0], role)[0], tmp_path / f"{role}.png")
    scores = floodcore.evaluate(tmp_path, model)
    assert (get_warning_codes(scores["warnings"]), scores["tiles"]) == (expected_codes, 1)


def test_finetune_holds_out_tiles_that_trained_no_ancestor(tuning_chain):
    parent, child = tuning_chain.parent, tuning_chain.child
    assert (child.card.tuning.held_out, child.card.tuning.doubted) == (4, False)
    assert child.card.tuning.before == parent.card.tuning.after
    assert set(leakage.load_training_extent(child).pieces) == set(leakage.load_training_extent(parent).pieces)


def test_finetune_warns_if_every_tile_trained_an_ancestor(tuning_chain, tmp_path):
    dataset = shutil.copytree(tuning_chain.dataset, tmp_path / "set")
    parent_extent = leakage.load_training_extent(tuning_chain.parent)
    for _, region in labeled.open_labeled_dataset(dataset, None, None, None, None, 99).tiles:
        if not parent_extent.find_trained_windows(region.pair):
            for path in dataset.glob(f"*/{region.name}.png"):
                path.unlink()
    tuning = floodcore.finetune("third", tuning_chain.child, dataset=dataset, steps=2).card.tuning
    assert tuning.doubted
    assert tuning.message.startswith("The scores against the reference include ground that the model")
