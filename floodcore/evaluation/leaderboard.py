"""Score every bundled model on the test sets, and store the scores in the model cards."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import replace

from floodcore.datasets import test_sets
from floodcore.datasets.labeled import LabeledRegion
from floodcore.evaluation import scoring
from floodcore.geo.window import PixelWindow
from floodcore.inference.factory import create_predictor
from floodcore.inference.pipeline import WindowProcessor
from floodcore.io.raster import limit_gdal_cache
from floodcore.messages.catalog import Message
from floodcore.models import cards
from floodcore.models.architectures import ABLATIONS, BUNDLED_ARCHITECTURES
from floodcore.models.cards import TestScores
from floodcore.models.registry import FloodModel, find_model, open_model
from floodcore.results.metrics import ConfusionMatrix
from floodcore.utils.paths import get_bundled_path, get_data_directory
from floodcore.utils.progress import ProgressCallback, ignore_progress

MAX_SLOW_MODEL_PIXELS = 55_000  # per test set, for networks that take about 0.1 ms per pixel
MIN_DRY_PAIR_PIXELS = 2_500  # per dry pair


def _measure_throughput(model: FloodModel, region: LabeledRegion) -> float:
    """Return the pixels per second of exact inference on `region`, after a warm-up and including the reads."""
    pair = region.pair.select_bands(model.architecture.select_bands(region.pair.bands))
    window_processor = WindowProcessor(pair, create_predictor(model, pair, 0.5, True, "cpu"))
    windows = list(
        PixelWindow(128, 0, 256, 256).iter_tiles(128)
        if model.architecture.uses_cascade
        else pair.grid.window.iter_tiles(704)
    )
    list(window_processor.stream_windows(windows[:1]))
    start_time = time.monotonic()
    list(window_processor.stream_windows(windows))
    return sum(window.size for window in windows) / (time.monotonic() - start_time)


def _select_stride(model: FloodModel, regions: list[LabeledRegion], max_pixels: float) -> int:
    return (
        scoring.compute_stride(sum(region.window.size for region in regions), max_pixels)
        if model.architecture.uses_cascade
        else 1
    )


def _compute_false_positive_rate(matrix: ConfusionMatrix) -> float:
    return matrix.fp / max(matrix.fp + matrix.tn, 1)


def score_dry_regions(model: FloodModel, regions: list[LabeledRegion]) -> TestScores:
    """Return the mean ("flagged") and maximum ("worst") false positive rate over the flood-free `regions`."""
    max_pixels = max(MAX_SLOW_MODEL_PIXELS / 3 / len(regions), MIN_DRY_PAIR_PIXELS)
    false_positive_rates = [
        _compute_false_positive_rate(
            scoring.compute_confusion_matrix(model, region, _select_stride(model, [region], max_pixels))
        )
        for region in regions
    ]
    return {"flagged": statistics.mean(false_positive_rates), "worst": max(false_positive_rates)}


def score_flood_regions(model: FloodModel, regions: list[LabeledRegion]) -> TestScores:
    """Return the scores of `model` pooled over `regions`, both unweighted and class-balanced."""
    matrices = scoring.compute_confusion_matrices(model, regions, _select_stride(model, regions, MAX_SLOW_MODEL_PIXELS))
    total = ConfusionMatrix.sum_matrices(matrices)
    scores = total.compute_scores()
    return {
        **{measure: scores[measure] for measure in ("iou", "precision", "recall")},
        **{f"balanced_{key}": total.balance_classes().compute_scores()[key] for key in ("oa", "kappa", "f1", "miou")},
        "flagged": _compute_false_positive_rate(total),
        "tile_miou": scoring.compute_mean_miou(matrices),
    }


def _can_map(model: FloodModel, region: LabeledRegion) -> bool:
    if model.architecture.input_types:
        return model.compute_checksum(region.pair.bands) is not None
    return not (model.name == "unspider" and region.pair.is_grayscale)


def load_ablation_models() -> list[FloodModel]:
    return [open_model(get_bundled_path("weights") / "ablations" / name) for name in ABLATIONS]


def _rescore_model(model: FloodModel, regions_by_set: test_sets.TestSets) -> None:
    dry_set_names = (test_sets.DRY_PAIRS, *test_sets.NO_FLOOD_SETS)
    scores = {
        name: (score_dry_regions if name in dry_set_names else score_flood_regions)(model, regions)
        for name, regions in regions_by_set.items()
        if all(_can_map(model, region) for region in regions)
    }
    speed = round(_measure_throughput(model, regions_by_set[test_sets.PUERTO_RICO][0]), -2)
    cards.update_card(
        model.directory, model.architecture, lambda card: replace(card, scores=scores, pixels_per_second=speed)
    )


def rescore_models(model_names: Iterable[str] = (), progress: ProgressCallback = ignore_progress) -> None:
    """Update the scores in the cards of the bundled models in `model_names`, or of all if it is empty."""
    models = [
        model
        for model in (*map(find_model, BUNDLED_ARCHITECTURES), *load_ablation_models())
        if not model_names or model.name in model_names
    ]
    with limit_gdal_cache():
        regions_by_set = test_sets.open_test_sets(get_data_directory()) if models else {}
        for index, model in enumerate(models):
            progress(index / len(models), Message("scoring", model=model.name))
            _rescore_model(model, regions_by_set)
