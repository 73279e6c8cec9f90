"""If a graph differs from its network, run `python -m floodcore.devtools.export_graphs`."""

from unittest.mock import Mock

import numpy as np
import pytest

import floodcore
from floodcore.geo.window import PixelWindow
from floodcore.inference.factory import MIN_FIXED_SHAPE_WINDOWS, create_predictor
from floodcore.inference.predictors import predict_window
from floodcore.inference.tile_predictors import TilePredictor
from floodcore.models import DEFAULT_MODEL, transforms
from floodcore.models.architectures import ARCHITECTURES, HALO_PX
from floodcore.results.classes import has_probability
from floodcore.runtime import keras_runtime, selection
from floodcore.runtime.device import get_cpu_device
from floodcore.utils.paths import get_bundled_path


@pytest.fixture(scope="module")
def image():
    return np.random.default_rng(0).normal(-0.5, 1, (1, 192, 256, 4)).astype("float32")


def read_bundled_checkpoint(name):
    return min(get_bundled_path("weights").glob(f"**/{name}/*.npz")).read_bytes()


def test_tile_graph_matches_keras(image):
    architecture = ARCHITECTURES[DEFAULT_MODEL]
    checkpoint = (get_bundled_path("weights") / DEFAULT_MODEL / "picture.npz").read_bytes()
    logits = np.asarray(keras_runtime.load_network(architecture, checkpoint, DEFAULT_MODEL)(image))
    expected = 100 / (1 + np.exp(-logits))[0, HALO_PX:-HALO_PX, HALO_PX:-HALO_PX]
    predictor, channels = TilePredictor(architecture, checkpoint, DEFAULT_MODEL, "cpu"), np.moveaxis(image[0], 2, 0)
    actual = predictor.predict_percentages(PixelWindow(0, 0, *expected.shape[:2]), lambda _: (channels.copy(),))
    assert np.abs(np.moveaxis(actual, 0, 2) - expected).max() < 0.6


def test_context_graph_matches_keras(pair):
    model, scene_pair = floodcore.find_model(DEFAULT_MODEL), floodcore.open_pair(pair["pre"], pair["post"])
    network = keras_runtime.load_network(model.architecture, read_bundled_checkpoint(DEFAULT_MODEL), DEFAULT_MODEL)
    window, padding = PixelWindow(0, 0, 384, 448), 5 * HALO_PX
    pixels = transforms.encode_tile_input(scene_pair.read(window.pad(padding)))
    logits = network((pixels[None].astype("float32") - transforms.BYTE_ZERO) / transforms.BYTE_SCALE)
    expected = 100 / (1 + np.exp(-np.asarray(logits)[0, padding:-padding, padding:-padding, 0]))
    _, actual = predict_window(create_predictor(model, scene_pair, 0.5, True, "cpu"), scene_pair, window, {})
    differences = np.abs(actual - expected)[has_probability(actual)]
    assert np.percentile(differences, 99) < 1.5  # only the overview differs, by its rounding to bytes
    assert differences.max() < 5


def test_predict_window_compiles_one_graph_for_many_windows(pair, monkeypatch):
    model, scene_pair = floodcore.find_model(DEFAULT_MODEL), floodcore.open_pair(pair["pre"], pair["post"])
    windows = [PixelWindow(0, 0, 256, 256), PixelWindow(256, 128, 300, 256)]
    dynamic, fixed = (
        create_predictor(model, scene_pair, 0.5, True, "cpu", windows * count) for count in (1, MIN_FIXED_SHAPE_WINDOWS)
    )
    expected = [predict_window(dynamic, scene_pair, window, {})[1] for window in windows]
    monkeypatch.setattr(selection, "compile_checkpoint", compile_checkpoint := Mock(wraps=selection.compile_checkpoint))
    for window, expected_values in zip(windows, expected, strict=True):
        assert np.abs(predict_window(fixed, scene_pair, window, {})[1].astype(int) - expected_values).max() <= 1
    assert {call.args[-1] for call in compile_checkpoint.call_args_list} == {((1, 384, 384, 4), (1, 104, 104, 4))}


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if ARCHITECTURES[name].family == "pixel"])
def test_patch_graph_matches_keras(image, name):
    architecture, checkpoint = ARCHITECTURES[name], read_bundled_checkpoint(name)
    strip = image[:, :3, :150, :2].copy()
    patches = strip.reshape(3, 50, 3, 2).transpose(1, 0, 2, 3).copy()
    expected = np.diff(np.asarray(keras_runtime.load_network(architecture, checkpoint, name)(patches))).ravel()
    run_inference = selection.compile_checkpoint(architecture, checkpoint, name, get_cpu_device())
    actual = run_inference(patches) if architecture.uses_cascade else run_inference(strip)[0, ::3]
    assert np.abs(actual - expected).max() < 1e-3
