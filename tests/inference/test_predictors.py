import numpy as np
import pytest

import floodcore
from floodcore.geo.window import PixelWindow
from floodcore.inference.factory import create_predictor
from floodcore.inference.predictors import predict_window
from floodcore.models import transforms
from floodcore.models.architectures import PAPER_MODELS
from floodcore.runtime import keras_runtime, selection


@pytest.fixture(scope="module")
def scene_pair(pair):
    return floodcore.open_pair(pair["pre"], pair["post"])


def create_exact_predictor(model_name, scene_pair):
    return create_predictor(floodcore.find_model(model_name), scene_pair, 0.5, True, "cpu")


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_compute_logits_matches_keras_network(scene_pair, name):
    model, vh_pair = floodcore.find_model(name), scene_pair.select_bands(("VH",))
    network = keras_runtime.load_network(model.architecture, model.get_weights_path(("VH",)).read_bytes(), name)
    assert network.count_params() == model.card.parameters
    image = transforms.build_patch_input(vh_pair.read(PixelWindow(100, 0, 105, 400)))
    requested_mask = np.ones((3, 398), bool)
    rows, cols = np.nonzero(requested_mask)
    expected = np.diff(np.asarray(network(transforms.extract_patches(image, rows + 1, cols + 1)))).ravel()
    actual = create_exact_predictor(name, vh_pair).compute_logits(image, requested_mask, None, {}).ravel()
    assert np.abs(1 / (1 + np.exp(-actual)) - 1 / (1 + np.exp(-expected))).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "max_input_size"), [("cct-u-vit-wide", 260 * 260 * 4), ("hybrid-cnn", 30 * 18), ("cnn2d-1", 7000)]
)
def test_predict_window_splits_input_on_memory_error(scene_pair, monkeypatch, name, max_input_size):
    window = PixelWindow(0, 0, 64 if name == "hybrid-cnn" else 256, 256)
    _, expected = predict_window(create_exact_predictor(name, scene_pair), scene_pair, window, {})
    compile_checkpoint, rejected_sizes = selection.compile_checkpoint, []

    def compile_with_memory_limit(*arguments):
        def run_inference(*inputs):
            if inputs[0].size > max_input_size:
                rejected_sizes.append(inputs[0].size)
                raise MemoryError
            return compile_checkpoint(*arguments)(*inputs)

        return run_inference

    monkeypatch.setattr(selection, "compile_checkpoint", compile_with_memory_limit)
    _, actual = predict_window(create_exact_predictor(name, scene_pair), scene_pair, window, {})
    assert np.abs(actual.astype(int) - expected).max() <= 1
    assert rejected_sizes


@pytest.mark.parametrize("name", ["cct-u-vit-wide", "hybrid-cnn"])
@pytest.mark.parametrize("is_observed", [True, False])
def test_select_precision_requires_matching_flood_pixels(scene_pair, flood, name, is_observed):
    predictor = create_exact_predictor(name, scene_pair)
    top, left = np.argwhere(flood.truth)[3000] // 64 * 64
    window = PixelWindow(top, left, top + 64, left + 64).translate(0, 0 if is_observed else -4096)
    assert predictor.select_precision(scene_pair, [window], 0.5).use_half_precision == is_observed
