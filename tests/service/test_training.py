"""Fine-tuning and experiment jobs."""

import shutil

import pytest

import floodcore
from floodcore.service import server_files
from floodcore.service.events.schema import DATASET_ROLE, TUNING_ROLE, ExperimentOptions, TunedModelRef
from floodcore.service.jobs.scheduler import get_scheduler
from floodcore.service.tasks import detection, experiments
from floodcore.service.tasks.training import LabelSource, TuningOptions, get_dataset_path, submit_finetune
from tests.support.datasets import write_grayscale_dataset
from tests.support.scenes import zip_directory
from tests.support.service import JOB_TIMEOUT_S, create_run, read_directory, upload_file, wait_for_output, wait_until


def test_submit_finetune_cancelled_during_evaluation(user_workspace, pair):
    run = create_run(user_workspace, {role: pair[role] for role in ("pre", "post")})
    upload_file(run.event, TUNING_ROLE, pair["reference"])
    shutil.copytree(floodcore.find_model("cnn2d-1").directory, user_workspace.models_directory / "mine")
    before = read_directory(user_workspace.models_directory)
    labels = LabelSource(reference=run.event.get_files(TUNING_ROLE))
    job = submit_finetune(run, floodcore.find_model("cnn2d-2"), labels, TuningOptions("mine", 3, overwrite=True))
    detection.remove_file(run.event, TUNING_ROLE, labels.reference[0])  # the queued job must still find it
    wait_until(lambda: job.stage.code in ("judging", "done") or not job.is_active)
    assert get_scheduler().cancel(job), job.error
    assert job.finished.wait(JOB_TIMEOUT_S) and read_directory(user_workspace.models_directory) == before
    assert run.event.state.tuned is None and not labels.reference[0].exists()


def test_submit_finetune_with_dataset(user_workspace, pair, data):
    run = create_run(user_workspace, pair)
    shutil.copytree(floodcore.find_model("cnn2d-1").directory, user_workspace.models_directory / "mine")
    parent = user_workspace.get_model("mine")
    job = submit_finetune(run, parent, LabelSource(dataset=data / "ombria"), TuningOptions("other", 1))
    assert wait_for_output(job) == "other" and user_workspace.get_model("other").card.parent == "mine"
    assert user_workspace.get_model(
        "other"
    ).card.tuning.doubted  # the bundled parent was trained on OMBRIA's training tiles
    assert run.event.state.tuned == TunedModelRef("other", run.id)


def test_submit_finetune_keeps_parent_without_improvement(user_workspace, pair):
    run = create_run(user_workspace, pair)
    shutil.copytree(floodcore.find_model("cnn2d-1").directory, user_workspace.models_directory / "mine")
    parent = user_workspace.get_model("mine")
    before = read_directory(parent.directory)
    run.event.update_state(tuned=TunedModelRef("other", run.id))
    options = TuningOptions("mine", 1, overwrite=True, learning_rate=1e-6)
    job = submit_finetune(run, parent, LabelSource(reference=[pair["reference"]]), options)
    assert job.finished.wait(JOB_TIMEOUT_S) and job.error.code == "parent_kept"
    assert read_directory(parent.directory) == before and run.event.state.tuned == TunedModelRef("other", run.id)


def test_submit_finetune_checks_extracted_size_against_quota(user_workspace, pair, tmp_path, monkeypatch):
    run = create_run(user_workspace, pair)
    monkeypatch.setenv("FLOODCORE_FOLDER", str(tmp_path))
    (write_grayscale_dataset(tmp_path / "set") / "padding.bin").write_bytes(bytes(40_000_000))
    zip_directory(tmp_path / "set")
    assert {".", "set", "set.zip"} <= set(server_files.list_server_datasets())
    run.event.add_files(DATASET_ROLE, server_files.resolve_server_paths(["set.zip"]))
    monkeypatch.setenv("FLOODCORE_QUOTA_GB", "0.03")
    with pytest.raises(floodcore.InputError, match="over its 0.03 GB"):
        submit_finetune(
            run,
            floodcore.find_model("cnn2d-1"),
            LabelSource(dataset=get_dataset_path(run.event)),
            TuningOptions("mine"),
        )
    run.event.add_files(DATASET_ROLE, server_files.resolve_server_paths(["set"]))
    with pytest.raises(floodcore.InputError, match="only one dataset"):
        get_dataset_path(run.event)


def test_submit_experiment_rejects_long_run_in_workshop(user_workspace, pair):
    with pytest.raises(floodcore.InputError, match="Choose fewer models"):
        experiments.submit_experiment(
            create_run(user_workspace, pair), LabelSource(reference=[pair["reference"]]), ExperimentOptions()
        )


def test_submit_experiment_resumes_after_cancel(user_workspace, pair):
    run = create_run(user_workspace, pair)
    labels = LabelSource(reference=[pair["reference"]])
    options = ExperimentOptions(("cnn2d-1", "cnn2d-2"), 1000, 40)
    first = experiments.submit_experiment(run, labels, options)
    wait_until(lambda: first.stage.parameters.get("model") == "cnn2d-2" or not first.is_active)
    assert get_scheduler().cancel(first) and first.finished.wait(JOB_TIMEOUT_S)
    assert experiments.is_unfinished(run.event) and experiments.read_last_experiment(run.event) is None
    (finished,) = run.event.directory.rglob("cnn2d-1.json")
    saved_trial = finished.read_bytes()
    wait_for_output(experiments.submit_experiment(run, labels, run.event.state.experiment))
    assert finished.read_bytes() == saved_trial and not experiments.is_unfinished(run.event)
    assert [row["model"] for row in experiments.read_last_experiment(run.event).scores] == ["cnn2d-1", "cnn2d-2"]
