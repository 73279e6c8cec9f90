import contextlib
import csv
import io
import json
import shutil
from types import SimpleNamespace

import cv2
import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.experiments import results, sampling
from floodcore.models.architectures import PAPER_MODELS
from tests.support.datasets import write_grayscale_dataset, write_label_polygons, write_single_date_dataset
from tests.support.scenes import zip_directory
from tests.support.training import get_warning_codes, use_home_directory

SMALL_SETTINGS = {"models": ["cnn2d-1"], "samples": 1000, "epochs": 4}
YELLOW_BGR, MAGENTA_BGR = (0, 255, 255), (255, 0, 255)


@pytest.fixture(scope="module", autouse=True)
def small_previews(tmp_path_factory):
    """Limit the pixels that each model maps for the figures. Also give the module's fixtures a home directory."""
    with pytest.MonkeyPatch.context() as monkeypatch, use_home_directory(tmp_path_factory.mktemp("home")):
        monkeypatch.setattr(sampling, "MAX_PREVIEW_PIXELS", 15_000)
        yield


@pytest.fixture(scope="module")
def command_run(pair, tmp_path_factory):
    """The directory, the standard output and the score rows of the `experiment` command with all models."""
    directory = tmp_path_factory.mktemp("study")
    arguments = [argument for role, path in pair.items() for argument in (f"--{role}", str(path))]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert (
            run_command(["experiment", *arguments, "--out", str(directory), "--samples", "1000", "--epochs", "4"]) == 0
        )
    with (directory / "scores.csv").open(encoding="utf-8-sig") as file:
        rows = {row["model"]: row for row in csv.DictReader(file)}
    return SimpleNamespace(directory=directory, output=output.getvalue(), rows=rows)


@pytest.fixture(scope="module")
def saved_experiment(pair, tmp_path_factory):
    """The directory of an experiment that was run without `keep_models`, and then again with it."""
    directory = tmp_path_factory.mktemp("study")
    floodcore.experiment(directory, **pair, **SMALL_SETTINGS)
    assert not (directory / "models").exists()
    floodcore.experiment(directory, **pair, **SMALL_SETTINGS, keep_models=True)
    return directory


@pytest.fixture
def experiment_copy(saved_experiment, tmp_path):
    return shutil.copytree(saved_experiment, tmp_path / "study")


def get_scores_without_timings(experiment):
    return [{key: row[key] for key in row if not key.endswith(("_s", "_batch"))} for row in experiment.scores]


def assert_rejected(directory, expected_code, **settings):
    with pytest.raises(floodcore.InputError) as error_info:
        floodcore.experiment(directory, **settings)
    assert error_info.value.code == expected_code
    assert not directory.exists()


def test_experiment_command_trains_all_paper_models(command_run):
    assert tuple(command_run.rows) == PAPER_MODELS
    assert len(command_run.rows) == 9
    assert float(command_run.rows["cct-u-vit"]["parameters"]) == 669_482


@pytest.mark.parametrize("model", PAPER_MODELS)
def test_experiment_command_writes_scores(command_run, model):
    row = command_run.rows[model]
    for prefix in ("", "held_out_"):
        assert float(row[f"{prefix}accuracy"]) > 0.85
        assert float(row[f"{prefix}kappa"]) == pytest.approx(2 * float(row[f"{prefix}accuracy"]) - 1)
    assert min(float(row[key]) for key in ("f1", "miou", "size_mb", "training_s", "inference_s_per_batch")) > 0


@pytest.mark.parametrize("name", results.FIGURE_TITLES)
def test_experiment_command_writes_figure(command_run, name):
    assert cv2.imread(str(command_run.directory / name)).std() > 10


def test_experiment_command_plots_both_error_types(command_run):
    image = cv2.imread(str(command_run.directory / "errors.png"))[:-150]  # without the legend
    assert all((image == colour).all(2).any() for colour in (YELLOW_BGR, MAGENTA_BGR))


def test_experiment_command_prints_method(command_run):
    assert "700 pixels" in command_run.output


def test_experiment_command_keeps_no_weights_by_default(command_run):
    assert not list(command_run.directory.rglob("*.npz"))


def test_experiment_resumes_to_identical_scores(pair, tmp_path):
    settings = pair | SMALL_SETTINGS | {"models": ["cnn2d-1", "hybrid-cnn"]}  # the second has dropout
    directory, reported_steps = tmp_path / "interrupted", []

    def interrupt_second_model(metrics):
        reported_steps.append(metrics.step)
        if len(reported_steps) == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        floodcore.experiment(directory, **settings, on_report=interrupt_second_model)
    assert results.is_unfinished(directory)
    assert not (directory / "scores.csv").exists()
    resumed = floodcore.experiment(directory, **settings, on_report=interrupt_second_model)
    assert reported_steps == [11, 22, 33, 44] * 2
    assert not results.is_unfinished(resumed.folder)
    expected = floodcore.experiment(tmp_path / "uninterrupted", **settings)
    assert get_scores_without_timings(resumed) == get_scores_without_timings(expected)
    assert resumed.trials[1].training.curve == expected.trials[1].training.curve
    assert results.read_experiment(resumed.folder).scores == resumed.scores


def test_experiment_rerun_reuses_saved_model(pair, experiment_copy):
    floodcore.experiment(experiment_copy, **pair, **SMALL_SETTINGS, keep_models=True, on_report=pytest.fail)
    result = floodcore.detect(**pair, model=experiment_copy / "models" / "cnn2d-1")
    assert result.metrics["iou"] > 0.7
    assert result.warnings[0].code == "scored_on_training_ground"


def test_experiment_model_card_credits_no_bundled_data(saved_experiment):
    assert "OMBRIA" not in (saved_experiment / "models" / "cnn2d-1" / "card.json").read_text()


def test_experiment_rejects_other_settings_without_overwrite(pair, saved_experiment, experiment_copy):
    with pytest.raises(floodcore.InputError, match="other data or settings"):
        floodcore.experiment(experiment_copy, **pair, **SMALL_SETTINGS, seed=1)
    assert results.read_experiment(experiment_copy).key == results.read_experiment(saved_experiment).key


def test_experiment_overwrite_replaces_previous_outputs(pair, saved_experiment, experiment_copy):
    replacement = floodcore.experiment(experiment_copy, **pair, **SMALL_SETTINGS, seed=1, overwrite=True)
    assert replacement.key != results.read_experiment(saved_experiment).key
    assert not (experiment_copy / "models").exists()


@pytest.fixture(scope="module")
def zip_experiment(tmp_path_factory):
    """An experiment on a zip whose name has spreadsheet, TeX and Markdown syntax."""
    directory = tmp_path_factory.mktemp("zip")
    dataset = zip_directory(write_grayscale_dataset(directory / "set"), directory / "=$\\frac$ `x`.zip")
    return floodcore.experiment(directory / "study", dataset=dataset, **SMALL_SETTINGS)


def test_experiment_on_dataset_holds_out_tiles(zip_experiment):
    assert zip_experiment.unit == "tile"
    assert zip_experiment.scores[0]["held_out_accuracy"] > 0.85


def test_experiment_escapes_dataset_name_in_csv(zip_experiment):
    assert "\"'=$" in (zip_experiment.folder / "scores.csv").read_text("utf-8-sig")


def test_experiment_with_few_labels_reports_only_random_split(pair, tmp_path):
    rectangles = [(10, 10, 20, 20), (200, 200, 230, 230)]
    labels = write_label_polygons(tmp_path / "labels.geojson", rectangles, ["flooded", "dry"])
    experiment = floodcore.experiment(tmp_path / "study", **pair | {"reference": labels}, **SMALL_SETTINGS)
    assert get_warning_codes(experiment.warnings) == ["nothing_held_out", "fewer_samples"]
    assert experiment.pixels == (140, 20, 40)
    assert experiment.scores[0]["held_out_accuracy"] is None
    assert "flatter" in (experiment.folder / "tables.md").read_text("utf-8")
    assert json.loads((experiment.folder / "experiment.json").read_bytes())["trials"][0]["held_out"] is None


@pytest.mark.parametrize(
    ("settings", "expected_code"),
    [
        ({"models": ["otsu"]}, "no_such_network"),
        ({"models": []}, "no_such_network"),
        ({"samples": 10**9}, "setting_outside"),
        ({"epochs": 0}, "setting_outside"),
        ({"seed": -1}, "setting_out_of_range"),
        ({"seed": 2**32}, "setting_out_of_range"),
        ({"reference": None}, "labels_missing"),
    ],
)
def test_experiment_rejects_invalid_setting(pair, tmp_path, settings, expected_code):
    assert_rejected(tmp_path / "study", expected_code, **pair | settings)


def test_experiment_rejects_too_few_pixels(pair, tmp_path):
    rectangles = [(10, 10, 13, 13), (200, 200, 230, 230)]
    labels = write_label_polygons(tmp_path / "labels.geojson", rectangles, ["flooded", "dry"])
    assert_rejected(tmp_path / "study", "too_few_pixels", **pair | {"reference": labels})


def test_experiment_rejects_single_date_dataset(tmp_path):
    assert_rejected(tmp_path / "study", "experiment_needs_pairs", dataset=write_single_date_dataset(tmp_path / "chips"))


def test_experiment_rejects_unrelated_output_directory(pair, tmp_path):
    (tmp_path / "notes.txt").write_text("user content")
    with pytest.raises(floodcore.InputError, match="not an experiment's"):
        floodcore.experiment(tmp_path, **pair, **SMALL_SETTINGS)
