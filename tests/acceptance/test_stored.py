"""Every released file format still opens. The files in tests/stored are from simulated scenes; never change them."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import floodcore
from floodcore.experiments import results as experiment_results
from floodcore.models import cards, checkpoints
from floodcore.models.architectures import BUNDLED_ARCHITECTURES
from floodcore.monitoring import state as monitor_state
from floodcore.monitoring.config import read_config
from floodcore.monitoring.status import get_area_statuses
from floodcore.results import result
from floodcore.runtime import keras_runtime
from tests.support.scenes import read_first_band

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


@pytest.fixture(params=range(1, result.FORMAT_VERSION + 1))
def stored_result(request, tmp_path):
    return floodcore.open_result(shutil.copytree(STORED_DIRECTORY / f"result-{request.param}", tmp_path / "run"))


def test_open_result_reads_stored_result(stored_result):
    stored = json.loads((stored_result.folder / "result.json").read_bytes())
    assert stored_result.flood_area_km2 == pytest.approx(stored["flood_area_km2"])
    assert stored_result.metrics == pytest.approx(stored["metrics"]) and stored_result.is_simulated


def test_export_accepts_stored_result(stored_result, tmp_path):
    exported_path = floodcore.export(stored_result, tmp_path / "flood.tif")
    assert np.array_equal(read_first_band(exported_path), read_first_band(stored_result.folder / "flood.tif"))


def test_report_accepts_stored_result(stored_result, tmp_path):
    assert floodcore.report(stored_result, tmp_path / "briefing.pdf").read_bytes().startswith(b"%PDF")


def test_correct_accepts_stored_result(stored_result, tmp_path):
    corrected = floodcore.correct(stored_result, tmp_path / "corrected", floodcore.Corrections(min_patch_ha=0.01))
    assert corrected.figures == stored_result.figures


@pytest.fixture(params=range(1, cards.FORMAT_VERSION + 1))
def stored_model_name(request, home):
    return shutil.copytree(STORED_DIRECTORY / f"model-{request.param}", home / "models" / "old").name


def test_import_model_accepts_exported_stored_model(stored_model_name, tmp_path):
    imported = floodcore.import_model(floodcore.export_model(stored_model_name, tmp_path / "old.zip"), "new")
    assert imported.card.parent == "cnn2d-1" and imported.card.tuning.verdict == "better"
    assert (imported.directory / "errors_after.png").exists()


def test_detect_accepts_stored_model(stored_model_name, pair, tmp_path):
    assert floodcore.detect(**pair, out=tmp_path / "run", model=stored_model_name).metrics["iou"] > 0.9


def test_read_weights_names_weights_stored_by_position(tmp_path):
    """Card format 1 stored weights in the order of the bundled files, so that order must never change."""
    orders = []
    for architecture in (architecture for architecture in BUNDLED_ARCHITECTURES.values() if architecture.input_types):
        content = floodcore.find_model(architecture.name).get_weights_path(("picture",)).read_bytes()
        network = keras_runtime.load_network(architecture, content, "new")
        np.savez(tmp_path / "old.npz", *network.get_weights())
        weights = checkpoints.read_weights(architecture, (tmp_path / "old.npz").read_bytes(), "old")
        assert all(
            np.array_equal(weights[name], variable) for name, variable in checkpoints.get_variables(network).items()
        )
        orders.append(list(weights))
    assert hashlib.sha256(json.dumps(orders).encode()).hexdigest()[:12] == "7ec3c1bee52d"


@pytest.fixture(params=range(1, experiment_results.FORMAT_VERSION + 1))
def stored_experiment(request, tmp_path):
    """A directory with the inputs of an experiment, and its output in `experiment`."""
    return shutil.copytree(STORED_DIRECTORY / f"experiment-{request.param}", tmp_path / "stored")


def rerun_experiment(directory, epochs):
    paths = {"pre": directory / "before.tif", "post": directory / "after.tif", "reference": directory / "truth.tif"}
    return floodcore.experiment(
        directory / "experiment", **paths, models=["cnn2d-1"], samples=400, epochs=epochs, keep_models=True
    )


def test_read_experiment_reads_every_stored_field(stored_experiment, tmp_path):
    directory = stored_experiment / "experiment"
    experiment = experiment_results.read_experiment(directory)
    experiment.write(tmp_path)
    assert json.loads((tmp_path / "experiment.json").read_bytes()) == json.loads(
        (directory / "experiment.json").read_bytes()
    )
    assert experiment.scores[0]["accuracy"] == 0.95 and all(path.exists() for path in experiment.figures)


def test_detect_accepts_model_of_stored_experiment(stored_experiment, pair):
    assert floodcore.detect(**pair, model=str(stored_experiment / "experiment/models/cnn2d-1")).metrics["iou"] > 0.5


def test_experiment_reuses_stored_trials(stored_experiment):
    stored = experiment_results.read_experiment(stored_experiment / "experiment")
    rerun = rerun_experiment(stored_experiment, epochs=2)
    assert (rerun.key, rerun.trials) == (stored.key, stored.trials)


def test_experiment_rejects_other_settings_than_stored(stored_experiment):
    with pytest.raises(floodcore.InputError) as raised:
        rerun_experiment(stored_experiment, epochs=3)
    assert raised.value.code == "other_experiment"


@pytest.mark.parametrize("version", range(1, monitor_state.FORMAT_VERSION + 1))
def test_get_area_statuses_reads_stored_monitor(version):
    (area_status,) = get_area_statuses(read_config(STORED_DIRECTORY / f"monitor-{version}" / "areas.toml"))
    (record,) = area_status.passes
    assert area_status.last_run and record.alerts[0].delivered_channels == ["HOOK"]
    assert read_first_band(area_status.area.directory / "alerted" / record.alerted_mask).max() == record.track
