import subprocess
import sys
import textwrap

import pytest

import floodcore
from floodcore.models import DEFAULT_MODEL
from floodcore.runtime import keras_runtime
from tests.support.scenes import compute_mask_iou, read_flood_classes


def test_detect_rejects_absent_gpu(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(keras_runtime, "find_gpu", lambda: None)
    with pytest.raises(floodcore.InputError, match="sees no GPU"):
        floodcore.detect(**pair, out=tmp_path / "run", device="gpu")


def test_detect_on_gpu_matches_cpu(pair, tmp_path):
    if not keras_runtime.find_gpu():
        pytest.skip("requires a GPU")
    for model in (DEFAULT_MODEL, "cct-u-vit", "cnn3d-2"):
        gpu_result, cpu_result = (
            floodcore.detect(**pair, out=tmp_path / device, model=model, device=device) for device in ("gpu", "cpu")
        )
        assert gpu_result.record.device.startswith("GPU")
        assert compute_mask_iou(read_flood_classes(gpu_result) == 1, read_flood_classes(cpu_result) == 1) >= 0.99


def test_select_device_imports_no_backend_without_gpu_support():
    program = """
        import sys
        from floodcore.runtime import backends, selection
        backends.has_nvidia_driver = backends.platform.machine = lambda: False
        print(selection.select_device("auto").is_gpu, *{"jax", "keras", "tensorflow", "torch"} & set(sys.modules))
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True)
    assert output.split() == ["False"]


@pytest.mark.parametrize(("function", "argument"), [("finetune", "new"), ("train", "cnn2d-1"), ("experiment", "new")])
def test_training_rejects_missing_gpu_before_reading_data(monkeypatch, tmp_path, function, argument):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(keras_runtime, "find_gpu", lambda: None)
    with pytest.raises(floodcore.InputError, match="sees no GPU"):
        getattr(floodcore, function)(argument, dataset="absent", device="gpu")
