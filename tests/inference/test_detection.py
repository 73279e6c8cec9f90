import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import rasterio

import floodcore
from floodcore.cli.main import run_command
from floodcore.models import DEFAULT_MODEL
from floodcore.models.architectures import BUNDLED_ARCHITECTURES
from tests.support.scenes import (
    UTM,
    compute_mask_iou,
    read_first_band,
    read_flood_classes,
    scale_to_8_bit,
    simulate_flood_scene,
    write_image,
    write_pair,
)

BAND_EXTRACTORS = {
    "VV": lambda backscatter_db: backscatter_db[0],
    "VH": lambda backscatter_db: backscatter_db[1],
    "picture": lambda backscatter_db: scale_to_8_bit(backscatter_db[0]),
}


def read_probability(result):
    return read_first_band(result.folder / "probability.tif").astype(int)


def build_detect_command(pair_paths, output_directory):
    arguments = ["--pre", pair_paths["pre"], "--post", pair_paths["post"], "--out", output_directory]
    return [sys.executable, "-m", "floodcore", "detect", *arguments, "--model", "otsu"]


def list_imported_modules(script):
    return subprocess.check_output([sys.executable, "-c", f"{script}; print(*sys.modules)"], text=True).split()


@pytest.fixture(scope="module")
def large_pair(tmp_path_factory):
    tile = simulate_flood_scene(512, 512)
    return write_pair(tmp_path_factory.mktemp("large"), type(tile)(*(np.tile(layer, (5, 5)) for layer in tile)))


@pytest.mark.parametrize("name", ["flood", "probability"])
def test_detect_writes_georeferenced_cog(result, name):
    with rasterio.open(result.folder / f"{name}.tif") as dataset:
        assert (dataset.dtypes, dataset.nodata) == (("uint8",), 255)
        assert (dataset.transform, dataset.crs) == (UTM["transform"], UTM["crs"])
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert dataset.colormap(1)


def test_detect_flood_class_matches_probability(result):
    probability = read_probability(result)
    assert np.array_equal(read_flood_classes(result) == 1, (probability >= 50) & (probability <= 100))


def test_detect_writes_metadata(result):
    metadata = json.loads((result.folder / "result.json").read_text())
    assert (metadata["format"], metadata["warnings"]) == (1, [])
    assert metadata["metrics"]["iou"] > 0.9
    assert metadata["flood_area_km2"] == pytest.approx(np.count_nonzero(read_flood_classes(result) == 1) / 1e4, 0.002)
    assert metadata["device"].startswith(("CPU", "GPU"))


@pytest.mark.parametrize("model", ["cct-u-vit-wide", "cnn3d-1", "unspider", "otsu"])
def test_detect_is_independent_of_window_size(pair, tmp_path, model):
    expected, *windowed_results = (
        floodcore.detect(**pair, out=tmp_path / str(size), model=model, window=size) for size in (0, 64, 192)
    )
    for actual in windowed_results:
        assert np.abs(read_probability(actual) - read_probability(expected)).max() <= 1
        assert np.count_nonzero(read_flood_classes(actual) != read_flood_classes(expected)) <= 1


@pytest.mark.parametrize(
    ("model", "band"),
    [
        (name, band)
        for name, architecture in BUNDLED_ARCHITECTURES.items()
        for band in BAND_EXTRACTORS
        # test_predictors.py checks the VH checkpoints of the large networks.
        if architecture.input_types and not (architecture.uses_cascade and band == "VH")
    ],
)
def test_detect_finds_flood_with_every_bundled_checkpoint(flood, tmp_path, model, band):
    rows = np.s_[..., 150:190, :]
    paths = [
        write_image(tmp_path / f"{index}_{band}.tif", BAND_EXTRACTORS[band](date)[rows])
        for index, date in enumerate(flood[:2])
    ]
    assert (
        compute_mask_iou(read_flood_classes(floodcore.detect(*paths, tmp_path / "run", model)) == 1, flood.truth[rows])
        > 0.6
    )


@pytest.mark.parametrize("model", [DEFAULT_MODEL, "hybrid-cnn"])
def test_detect_on_cpu_imports_no_tensorflow_or_telemetry(pair, model):
    paths = [str(pair["pre"]), str(pair["post"])]
    modules = list_imported_modules(f"import floodcore, sys; floodcore.detect(*{paths}, model={model!r}, device='cpu')")
    assert "openvino" in modules
    assert not [name for name in modules if name.startswith(("tensorflow", "keras")) or "telemetry" in name]


def test_public_api_imports_no_streamlit_or_tensorflow():
    modules = list_imported_modules(
        "import floodcore, sys, floodcore.service.tasks.detection;"
        " [getattr(floodcore, name) for name in floodcore.__all__]; floodcore.list_models()"
    )
    assert not {"streamlit", "tensorflow", "keras"} & set(modules)


def test_detect_reports_estimated_duration_before_long_run(pair, tmp_path, monkeypatch):
    def cancel_run(fraction_done, stage):
        raise KeyboardInterrupt(stage)

    monkeypatch.setattr("floodcore.inference.detection.LONG_RUN_S", 2)
    with pytest.raises(KeyboardInterrupt, match="This will take about"):
        floodcore.detect(**pair, out=tmp_path / "run", model="cct-u-vit", exact=True, progress=cancel_run)


def test_detect_rejects_oversized_window_before_reading():
    with pytest.raises(floodcore.InputError) as error_info:
        floodcore.detect("missing.tif", "missing.tif", window=2**20)
    assert error_info.value.code == "window_too_large"


def test_detect_rejects_unrelated_output_directory(pair, tmp_path):
    (tmp_path / "notes.txt").write_text("user content")
    with pytest.raises(floodcore.InputError, match="not a floodcore result"):
        floodcore.detect(**pair, out=tmp_path)


def test_detect_replaces_only_result_files(pair, tmp_path):
    floodcore.detect(**pair, out=tmp_path / "run", model="otsu")
    (tmp_path / "run" / "notes.txt").write_text("user content")
    replacement = floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", "unspider")
    assert (replacement.folder / "notes.txt").read_text() == "user content"
    assert not (replacement.folder / "reference.tif").exists()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_detect_preserves_previous_result_on_signal(pair, large_pair, tmp_path, signal_number):
    previous_result = floodcore.detect(**pair, out=tmp_path / "run", model="unspider")
    with subprocess.Popen(
        build_detect_command(large_pair, previous_result.folder),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob(".building-*/new")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode != 0
    assert floodcore.open_result(previous_result.folder).record == previous_result.record
    floodcore.detect(**pair, out=tmp_path / "next", model="otsu")
    assert sorted(os.listdir(tmp_path)) == ["next", "run"]


def test_command_exits_if_cleanup_deadlocks_after_signal():
    program = """
import signal, threading
from floodcore.cli import main

def deadlock_after_signal():
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
        threading.Event().wait()

main.CLEANUP_TIMEOUT_S, main.run_command = 0.1, deadlock_after_signal
main.main()
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stdout, process.stderr) == (1, "interrupted\n", "")


@pytest.mark.parametrize("max_file_bytes", [5_000, 400_000])
def test_detect_leaves_no_files_on_full_disk(large_pair, tmp_path, max_file_bytes):
    process = subprocess.run(
        build_detect_command(large_pair, tmp_path / "run"),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
    )
    assert process.returncode == 2
    assert "cannot be written" in process.stderr
    assert "Traceback" not in process.stderr
    assert os.listdir(tmp_path) == []


def test_inspect_command_prints_json(pair, capsys):
    assert run_command(["inspect", "--pre", str(pair["pre"]), "--post", str(pair["post"]), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["post"]["bands"][1]["units"] == "db"
