"""The accuracy of the bundled weights on test data. docs/models.md lists each score with its target.

An unmet target is a strict expected failure, paired with a regression test at the measured level.
"""

import functools
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio

import floodcore
from floodcore.datasets import test_sets
from floodcore.evaluation import leaderboard, scoring
from floodcore.geo.window import PixelWindow
from floodcore.inference.factory import create_predictor
from floodcore.inference.predictors import predict_window
from floodcore.models import DEFAULT_MODEL
from floodcore.models.architectures import BUNDLED_ARCHITECTURES
from floodcore.presentation import summary
from floodcore.results.classes import PRE_EVENT_WATER, is_flood
from floodcore.simulation.generator import simulate_pair
from tests.support.scenes import compute_mask_iou, read_flood_classes


def mark_expected_failure(*values):
    return pytest.param(*values, marks=pytest.mark.xfail(strict=True, reason="the target is not met"))


def read_bands(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


@pytest.fixture(scope="module")
def regions_by_set(data):
    return test_sets.open_test_sets(data)


@pytest.fixture(scope="module")
def get_scores(regions_by_set):
    """A cached function that scores the default model on a test set, and checks that its card agrees."""
    model = floodcore.find_model(DEFAULT_MODEL)

    @functools.cache
    def compute_scores(set_name):
        is_dry = set_name in (test_sets.DRY_PAIRS, *test_sets.NO_FLOOD_SETS)
        score_regions = leaderboard.score_dry_regions if is_dry else leaderboard.score_flood_regions
        scores = score_regions(model, regions_by_set[set_name])
        assert scores == pytest.approx(model.card.scores[set_name], abs=0.003)
        return scores

    return compute_scores


@pytest.fixture(scope="module")
def map_puerto_rico(data, tmp_path_factory):
    """A cached function that maps Puerto Rico with a model, from the pre-event files that match a pattern."""

    @functools.cache
    def detect_flood(model=DEFAULT_MODEL, pre_pattern="preflood3"):
        pre, post = (sorted(data.glob(f"puerto-rico/{name}_0[1-5].tiff")) for name in (pre_pattern, "postflood1"))
        output_directory = tmp_path_factory.mktemp("puerto-rico") / "run"
        return floodcore.detect(pre, post, output_directory, model, data / "puerto-rico" / "reference")

    return detect_flood


@pytest.fixture(scope="module")
def get_false_positive_rate():
    """A cached function that runs the default model on 30 simulated dry pairs with a confounder."""
    model, override = floodcore.find_model(DEFAULT_MODEL), floodcore.Override(units="db", bands=("VV", "VH"))

    def predict_centre(chip):
        scene_pair = floodcore.open_pair(chip.before, chip.after, reading=floodcore.Reading(override, override))
        predictor = create_predictor(model, scene_pair, 0.5, True, "cpu")
        return predict_window(predictor, scene_pair, PixelWindow(64, 64, 320, 320), {})[1]

    @functools.cache
    def compute_rate(confounder):
        rng = np.random.default_rng(77)
        chips = (simulate_pair(rng, 384, confounder=confounder, allow_clearings=False).chip for _ in range(30))
        return is_flood(np.stack([predict_centre(chip) for chip in chips]), 0.5).mean()

    return compute_rate


@pytest.fixture(scope="module")
def california_dates(data):
    """The VH and VV paths of each date, oldest first."""
    paths = sorted(data.glob("dry/test/california-*/*.tif"))
    return [paths[index : index + 2] for index in range(0, len(paths), 2)]


@pytest.mark.parametrize(
    ("set_name", "measure", "minimum"),
    [
        ("Canoas", "iou", 0.97),
        ("Canoas, flooded streets", "recall", 0.47),
        mark_expected_failure("Canoas, flooded streets", "recall", 0.5),
        ("Puerto Rico", "iou", 0.55),
        ("Puerto Rico", "recall", 0.78),
        ("Puerto Rico, VV alone", "iou", 0.55),
        ("OMBRIA test", "tile_miou", 0.635),
        ("OMBRIA France 2021", "iou", 0.705),
        ("Bern", "iou", 0.6),
        mark_expected_failure("Bern", "iou", 0.65),
        ("Sen1Floods11 water", "iou", 0.22),
        mark_expected_failure("Sen1Floods11 water", "iou", 0.452),
    ],
)
def test_default_model_meets_flood_target(get_scores, set_name, measure, minimum):
    assert get_scores(set_name)[measure] >= minimum


@pytest.mark.parametrize(
    ("set_name", "measure", "maximum"),
    [
        ("Dry pairs", "flagged", 0.002),
        ("Dry pairs", "worst", 0.02),
        ("Canoas", "flagged", 0.003),
        *((name, "flagged", 0.001) for name in test_sets.NO_FLOOD_SETS),
    ],
)
def test_default_model_meets_false_positive_target(get_scores, set_name, measure, maximum):
    assert get_scores(set_name)[measure] <= maximum


@pytest.mark.parametrize("darkening_db", [3, 5, 8, 12])
def test_detect_maps_very_dark_water(flood, darkening_db):
    after = np.where(flood.truth, flood.after - darkening_db, flood.after)
    pixel_classes = read_flood_classes(floodcore.detect(flood.before, after))
    assert compute_mask_iou(pixel_classes == 1, flood.truth & (pixel_classes != 255)) > 0.9
    assert np.mean(pixel_classes == 255) < 0.02


def test_detect_maps_flooded_paddies(data):
    dates = read_bands(data / "paddy" / "example.tif")
    vh_override = floodcore.Override(bands=("VH",))
    result = floodcore.detect(dates[6], dates[9], reading=floodcore.Reading(vh_override, vh_override))
    assert (read_flood_classes(result) == 1)[dates[9] < -26].mean() >= 0.95


@pytest.mark.parametrize(("min_water", "min_flood"), [(0.5, 0.2), mark_expected_failure(0.7, 0.35)])
def test_detect_maps_only_river_at_koriyama(data, min_water, min_flood):
    before, after = (read_bands(path)[0] for path in sorted(data.glob("koriyama/*.tif")))
    vv_override = floodcore.Override(bands=("VV",))
    pixel_classes = read_flood_classes(
        floodcore.detect(before, after, reading=floodcore.Reading(vv_override, vv_override))
    )
    # The river is the dark pixels near this line, which was digitised from the post-event scene.
    cols = np.arange(15, 290)
    rows = np.interp(cols, [15, 50, 100, 150, 200, 250, 290], [272, 220, 175, 140, 112, 80, 45]).astype(int)
    corridor = rows + np.arange(-8, 9)[:, None], cols
    river_classes = pixel_classes[corridor][cv2.blur(after, (5, 5))[corridor] < -10]
    assert np.mean(river_classes > 0) > min_water
    assert np.mean(river_classes == 1) > min_flood
    assert np.mean(pixel_classes[:100, :130] == 1) < 0.02  # the town


@pytest.fixture(scope="module")
def get_transformed_iou(regions_by_set):
    """A cached function that returns the least flood IoU between a test set's map and those of its crops and flips."""

    @functools.cache
    def compute_min_iou(set_name):
        scene_pair = regions_by_set[set_name][0].pair
        chip = scene_pair.read(scene_pair.grid.window)
        dates = np.where(chip.valid, [chip.before, chip.after], np.nan)
        expected = read_flood_classes(floodcore.detect(*dates)) == 1
        crops = [np.s_[..., offset:, offset:] for offset in range(1, 8)]
        return min(
            compute_mask_iou(read_flood_classes(floodcore.detect(*dates[index])) == 1, expected[index])
            for index in (*crops, np.s_[..., ::-1], np.s_[..., ::-1, :])
        )

    return compute_min_iou


@pytest.mark.parametrize(
    ("set_name", "minimum"), [("Puerto Rico", 0.95), ("Canoas", 0.94), mark_expected_failure("Canoas", 0.95)]
)
def test_detect_is_stable_under_crop_or_flip(get_transformed_iou, set_name, minimum):
    assert get_transformed_iou(set_name) >= minimum


def test_detect_maps_river_flood_missing_from_reference(map_puerto_rico):
    assert np.count_nonzero(read_flood_classes(map_puerto_rico())[340:490, 1820:1930] == 1) > 1000


@pytest.mark.parametrize(
    ("model", "min_iou"), [("cct-u-vit", 0.53), mark_expected_failure("cct-u-vit", 0.55), ("unspider", 0.6)]
)
def test_other_model_meets_puerto_rico_target(map_puerto_rico, model, min_iou):
    assert map_puerto_rico(model).metrics["iou"] >= min_iou


def test_detect_with_baseline_has_few_false_positives(california_dates):
    for index in range(3, 21):
        result = floodcore.detect(sum(california_dates[index - 3 : index], []), california_dates[index])
        assert len(result.record.inputs.pre.baseline) == 3
        assert result.figures.flood_share <= 0.005


def test_detect_with_baseline_keeps_recall(map_puerto_rico):
    result = map_puerto_rico(pre_pattern="preflood[123]")
    assert len(result.record.inputs.pre.baseline) == 3
    assert result.metrics["iou"] >= 0.55
    assert result.metrics["recall"] >= map_puerto_rico().metrics["recall"] - 0.03


@pytest.mark.parametrize("model", ["unspider", "otsu", "cnn2d-2"])
def test_cross_check_warns_of_false_flood(california_dates, model):
    result = floodcore.detect(*california_dates[11:13], None, model, threshold=0.3)
    assert result.figures.flood_share > 0.02
    assert result.warnings[0].code == "default_model_disagrees"
    assert "default model" in summary.build_headline_metrics(result)[0][2]
    assert json.loads((result.folder / "result.json").read_bytes())["warnings"][0] == result.warnings[0]


def test_cross_check_accepts_correct_map(pair):
    assert floodcore.detect(**pair, model="cnn2d-2").warnings == []


def test_default_model_finds_only_pre_event_water_in_identical_dates(regions_by_set):
    model = floodcore.find_model(DEFAULT_MODEL)
    for region in regions_by_set["Sen1Floods11 water"]:
        (window_result,) = scoring.iter_labeled_windows(model, replace(region, is_single_date=False))
        assert not is_flood(window_result.pixel_values, 0.5).any()
        assert (window_result.pixel_values == PRE_EVENT_WATER).any()


@pytest.mark.parametrize(
    ("confounder", "max_rate"),
    [
        *((name, 0.005) for name in ("desert", "shadow", "dry spell", "town", "interference")),
        ("crops", 0.03),
        mark_expected_failure("crops", 0.005),
    ],
)
def test_default_model_ignores_simulated_confounder(get_false_positive_rate, confounder, max_rate):
    assert get_false_positive_rate(confounder) <= max_rate


def test_bundled_cards_rank_default_model_best_on_dry_pairs():
    rates = {name: floodcore.find_model(name).card.scores["Dry pairs"]["flagged"] for name in BUNDLED_ARCHITECTURES}
    assert (min(rates, key=rates.get), max(rates, key=rates.get)) == (DEFAULT_MODEL, "otsu")
