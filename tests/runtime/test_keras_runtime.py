"""The GPU's code, on the CPU and on this process's Keras backend. test_backends.py runs it on the other backends."""

from unittest.mock import Mock

import numpy as np
import pytest

import floodcore
from floodcore.models import DEFAULT_MODEL, checkpoints
from floodcore.models.architectures import CONTEXT_NETWORK
from floodcore.runtime import keras_runtime, selection
from floodcore.runtime.device import get_cpu_device

INPUT_SHAPES = {
    (DEFAULT_MODEL, "VH"): [(1, 192, 192, 4), (1, 80, 80, 4)],
    (DEFAULT_MODEL, "picture"): [(1, 4, 192, 192)],
    ("cct-u-vit", "VH"): [(40, 3, 3, 2)],
    ("cnn3d-2", "VH"): [(1, 9, 9, 2)],
}


def load_weights(name, band="VH"):
    model = floodcore.find_model(name)
    checkpoint = model.get_weights_path((band,)).read_bytes()
    network = checkpoints.identify_network(model.architecture, checkpoint)
    return network, checkpoints.read_weights(network, checkpoint, name)


@pytest.fixture(scope="module")
def raise_allocation_error():
    """Raise the backend's own error for a request of 256 TiB. It is requested once: TensorFlow retries for 10 s."""
    ops = keras_runtime.import_keras().ops
    with pytest.raises(Exception, match="(?i)memory|allocat") as raised:
        ops.convert_to_numpy(ops.ones((2**23, 2**23)))
    return Mock(side_effect=raised.value)


@pytest.mark.parametrize(("name", "band"), INPUT_SHAPES)
@pytest.mark.parametrize(("use_half_precision", "tolerance"), [(False, 1e-3), (True, 0.1)])
def test_compile_with_keras_matches_openvino(name, band, use_half_precision, tolerance):
    architecture, arrays = load_weights(name, band)
    inputs = [np.random.default_rng(0).normal(-0.5, 1, shape).astype("float32") for shape in INPUT_SHAPES[name, band]]
    if architecture == CONTEXT_NETWORK:
        inputs = [(values * 20 + 128).clip(0, 255).astype("uint8") for values in inputs]
    expected = selection.compile_network(architecture, arrays, get_cpu_device())(*inputs)
    actual = keras_runtime.compile_with_keras(architecture, arrays, get_cpu_device(), use_half_precision)(*inputs)
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_compile_with_keras_raises_memory_error_when_allocation_fails(monkeypatch, raise_allocation_error):
    monkeypatch.setattr(keras_runtime.select_backend(), "compile_function", lambda *_: raise_allocation_error)
    run_inference = keras_runtime.compile_with_keras(*load_weights("cnn2d-1"), get_cpu_device(), False)
    with pytest.raises(MemoryError) as raised:
        run_inference()
    assert raised.value.__context__ is None  # a chained traceback would keep tensors allocated


def test_compile_with_keras_propagates_other_errors():
    run_inference = keras_runtime.compile_with_keras(*load_weights("cnn2d-1"), get_cpu_device(), False)
    with pytest.raises(Exception, match=r"(?i)shape|channel|dimension|depth") as raised:
        run_inference(np.zeros((1, 9, 9, 5), "float32"))
    assert not isinstance(raised.value, MemoryError)


def test_train_on_device_reports_failed_allocation(raise_allocation_error):
    with pytest.raises(floodcore.InputError, match="smaller batch"), keras_runtime.train_on_device(get_cpu_device()):
        raise_allocation_error()


def test_finetune_reports_device(pair, monkeypatch):
    monkeypatch.setattr("floodcore.training.replay.REPLAY_SCENE_COUNT", 20)
    stages = set()
    model = floodcore.finetune("tuned", **pair, steps=2, batch=2, device="cpu", progress=lambda _, s: stages.add(s))
    assert model.card.tuning.recipe.steps == 2
    assert f"Tuning on {get_cpu_device().description}" in stages


def test_train_lowers_validation_loss(pair):
    model = floodcore.train("cnn2d-1", **pair, steps=40, device="cpu")
    (training,) = model.card.training.values()
    assert training.validation_loss < training.curve[0].validation_loss


def test_experiment_records_device(pair, tmp_path):
    study = floodcore.experiment(tmp_path / "study", **pair, models=["cnn2d-1"], samples=200, epochs=1, device="cpu")
    assert study.trials[0].device == get_cpu_device().description
