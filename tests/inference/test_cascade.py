import pytest

import floodcore
from floodcore.inference.cascade import CascadePredictor
from floodcore.results.classes import is_flood
from tests.support.scenes import compute_mask_iou, read_first_band, read_flood_classes

MODEL = "hybrid-cnn"


@pytest.fixture(scope="module")
def exact_result(pair, tmp_path_factory):
    """The result without a cascade, whose probabilities do not depend on the threshold."""
    return floodcore.detect(**pair, out=tmp_path_factory.mktemp("exact") / "run", model=MODEL, exact=True)


def test_detect_exact_uses_no_cascade(exact_result):
    assert exact_result.record.screen is None


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_cascade_matches_exact_inference(pair, exact_result, tmp_path, threshold):
    cascade_result = floodcore.detect(**pair, out=tmp_path / "run", model=MODEL, threshold=threshold)
    expected_flood = is_flood(read_first_band(exact_result.folder / "probability.tif"), threshold)
    assert compute_mask_iou(read_flood_classes(cascade_result) == 1, expected_flood) >= 0.995
    assert cascade_result.record.screen.share_to_model < 0.08
    assert cascade_result.record.screen.agreement > 0.95


def test_cascade_defers_pixels_if_first_stage_is_wrong(pair, exact_result, tmp_path, monkeypatch):
    original_fit = CascadePredictor.fit

    def fit_with_bias(self, *arguments):
        original_fit(self, *arguments)
        self.first_stage_weights[-1] += 30

    monkeypatch.setattr(CascadePredictor, "fit", fit_with_bias)
    cascade_result = floodcore.detect(**pair, out=tmp_path / "run", model=MODEL)
    assert cascade_result.record.screen.agreement < 0.5 < cascade_result.record.screen.share_to_model
    assert compute_mask_iou(read_flood_classes(cascade_result) == 1, read_flood_classes(exact_result) == 1) >= 0.99
