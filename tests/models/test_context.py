"""The default model's context path: its symmetry, its reach, and checkpoints that have none."""

import shutil

import numpy as np
import pytest

import floodcore
from floodcore.models import DEFAULT_MODEL, checkpoints
from floodcore.models.architectures import CONTEXT_RADIUS_PX, CORRECTION_CELL_PX, OVERVIEW_FACTOR
from floodcore.runtime import keras_runtime
from floodcore.training.context_loader import build_batch
from tests.support.scenes import compute_mask_iou, read_flood_classes

BANDS = ("VV", "VH")


@pytest.fixture(scope="module")
def run_context_path():
    model = floodcore.find_model(DEFAULT_MODEL)
    network = keras_runtime.load_network(model.architecture, model.get_weights_path(BANDS).read_bytes(), model.name)
    return lambda overview: np.asarray(network.get_layer("context")(overview[None].copy()))[0]


@pytest.fixture(scope="module")
def overview():
    return np.random.default_rng(0).normal(-0.7, 0.7, (96, 96, 4)).astype("float32")


@pytest.mark.parametrize("transform", [np.rot90, np.fliplr])
def test_context_path_is_equivariant(run_context_path, overview, transform):
    np.testing.assert_allclose(run_context_path(transform(overview)), transform(run_context_path(overview)), atol=1e-3)


@pytest.mark.parametrize(("distance_px", "has_effect"), [(CONTEXT_RADIUS_PX, False), (192, True)])
def test_context_path_reaches_only_its_radius(run_context_path, overview, distance_px, has_effect):
    window_right_px = 64
    changed = overview.copy()
    changed[:, (window_right_px + distance_px) // OVERVIEW_FACTOR :] -= 1.5
    differences = np.abs(run_context_path(changed) - run_context_path(overview))
    assert (differences[:, : window_right_px // CORRECTION_CELL_PX + 1].max() > 1e-4) == has_effect


def test_detect_uses_checkpoint_without_context_path(pair, flood, home):
    directory = shutil.copytree(floodcore.find_model(DEFAULT_MODEL).directory, home / "models" / "earlier")
    with np.load(directory / "calibrated.npz") as archive:
        arrays = {name: archive[name] for name in archive if not name.startswith("context")}
    np.savez(directory / "calibrated.npz", **arrays)
    model = floodcore.find_model("earlier")
    assert (
        checkpoints.identify_network(model.architecture, model.get_weights_path(BANDS).read_bytes()).name
        == DEFAULT_MODEL
    )
    assert compute_mask_iou(read_flood_classes(floodcore.detect(**pair, model=model)) == 1, flood.truth) > 0.9


def test_build_batch_pairs_cells_of_one_scene():
    rng = np.random.default_rng(0)
    scenes = [(rng.normal(size=(8, 8, 6)).astype("float32"), rng.integers(2, size=(8, 8, 2))) for _ in range(16)]
    inputs, targets = build_batch(rng, scenes)
    inputs = np.concatenate([inputs, inputs], 1)
    is_paired = targets[..., 2] >= 0
    assert is_paired.any()
    np.testing.assert_array_equal(inputs.reshape(-1, 6)[targets[is_paired][:, 2].astype(int)], inputs[is_paired])
