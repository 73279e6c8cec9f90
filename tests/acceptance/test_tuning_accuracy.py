"""Fine-tuning improves the map outside its labels, without catastrophic forgetting."""

from types import SimpleNamespace

import numpy as np
import pytest

import floodcore
from benchmarks import canoas_tuning
from floodcore.datasets import test_sets
from floodcore.evaluation import scoring
from tests.support.datasets import write_label_polygons
from tests.support.scenes import compute_mask_iou, read_flood_classes, simulate_flood_scene, write_pair
from tests.support.training import UNLIMITED_BUDGET_S, use_home_directory

BANDS = ("VV", "VH")
TUNING_STEPS = {"cct-u-vit-wide": 250, "cnn2d-2": 1000}


@pytest.fixture(scope="module")
def bright_flood_halves(tmp_path_factory):
    """The west and east halves of a scene whose flood is 17 dB brighter than open water."""
    scene, directory = simulate_flood_scene(512, 1024, 4), tmp_path_factory.mktemp("bright")
    scene = scene._replace(after=np.where(scene.truth, scene.after + np.float32(17), scene.after))
    return [
        write_pair(directory / name, type(scene)(*(layer[..., cols] for layer in scene)))
        for name, cols in (("west", np.s_[:512]), ("east", np.s_[512:]))
    ]


@pytest.fixture(scope="module", params=TUNING_STEPS)
def west_tuning(request, bright_flood_halves, tmp_path_factory):
    """A bundled model, its checksum before tuning, and the result of tuning it on the west half."""
    with use_home_directory(tmp_path_factory.mktemp("home")):
        parent = floodcore.find_model(request.param)
        parent_checksum = parent.compute_checksum(BANDS)
        settings = {"seconds": UNLIMITED_BUDGET_S, "steps": TUNING_STEPS[parent.name]}
        model = floodcore.finetune("tuned", parent.name, **bright_flood_halves[0], **settings)
    return SimpleNamespace(parent=parent, parent_checksum=parent_checksum, model=model)


def test_finetune_improves_unseen_half(west_tuning, bright_flood_halves):
    iou_before, iou_after = (
        floodcore.detect(**bright_flood_halves[1], model=model).metrics["iou"]
        for model in (west_tuning.parent, west_tuning.model)
    )
    assert iou_after > iou_before + 0.05


def test_finetune_records_improvement(west_tuning):
    model = west_tuning.model
    assert (model.card.tuning.verdict, model.card.parent) == ("better", west_tuning.parent.name)
    assert (model.directory / "errors_after.png").exists()


def test_finetune_leaves_parent_unchanged(west_tuning):
    assert west_tuning.parent.compute_checksum(BANDS) == west_tuning.parent_checksum


def test_finetune_still_detects_dark_flood(west_tuning, pair, flood):
    assert (
        compute_mask_iou(read_flood_classes(floodcore.detect(**pair, model=west_tuning.model)) == 1, flood.truth) > 0.8
    )


def test_finetune_on_five_polygons_has_low_false_positive_rate(data, tmp_path):
    pre, post = (sorted(data.glob(f"puerto-rico/{name}_0[1-5].tiff")) for name in ("preflood3", "postflood1"))
    grid = floodcore.open_pair(pre, post).grid
    rectangles = [(x, y, x + 24, y + 18) for x, y in ((800, 115), (1040, 105), (1330, 60), (600, 300), (1650, 200))]
    georeference = {"crs": grid.crs, "transform": grid.transform}
    labels = write_label_polygons(tmp_path / "labels.geojson", rectangles, ["flooded"] * 3 + ["dry"] * 2, georeference)
    model = floodcore.finetune("tuned", pre=pre, post=post, reference=labels, seconds=UNLIMITED_BUDGET_S, steps=300)
    assert model.card.tuning.verdict == "too few labels"
    assert "Add " in model.card.tuning.message
    for name, regions in test_sets.open_dry_sets(data).items():
        assert 1 - scoring.score_regions(model, regions)["oa"] < 0.002, name


def test_finetune_on_part_of_canoas_improves_remainder(data, monkeypatch, tmp_path):
    """300 steps are fewer than the default budget of 60 seconds allows on one core."""
    monkeypatch.setenv("FLOODCORE_DATA", str(data))
    windows = next(iter(canoas_tuning.LABEL_WINDOWS.values()))
    tuned_model = canoas_tuning.tune_on_windows(windows, tmp_path, seconds=UNLIMITED_BUDGET_S, steps=300)
    before, after = (
        canoas_tuning.measure_scores(model, windows) for model in (floodcore.find_model("cct-u-vit-wide"), tuned_model)
    )
    assert after.miss_rate <= before.miss_rate * 2 / 3
    assert after.false_alarm_rate <= before.false_alarm_rate
    assert after.dry_mean <= 0.002
    assert after.street_recall > 0.85 * before.street_recall  # although no flooded street is labelled
