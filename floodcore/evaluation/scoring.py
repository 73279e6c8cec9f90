"""Score a model on labelled regions, always with exact inference."""

import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypedDict, cast

import numpy as np

from floodcore.datasets import labeled, layouts
from floodcore.datasets.labeled import SPLIT_BUFFER_PX, LabeledRegion
from floodcore.datasets.layouts import DatasetTile
from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.inference.factory import create_predictor
from floodcore.inference.pipeline import WindowProcessor
from floodcore.inference.predictors import CascadeCounts, PatchPredictor
from floodcore.io import archives
from floodcore.io.raster import limit_gdal_cache
from floodcore.messages.catalog import Message
from floodcore.models import DEFAULT_MODEL, leakage
from floodcore.models.architectures import Architecture
from floodcore.models.leakage import TrainingExtent
from floodcore.models.registry import FloodModel, find_model
from floodcore.results.classes import DEFAULT_THRESHOLD, PRE_EVENT_WATER
from floodcore.results.histogram import AreaHistogram
from floodcore.results.metrics import ConfusionMatrix, Scores
from floodcore.results.window import WindowResult
from floodcore.sar.chip import UNLABELLED
from floodcore.scenes.options import Reading
from floodcore.types import Array, PathLike
from floodcore.utils.concurrency import map_parallel
from floodcore.utils.progress import ProgressCallback, ignore_progress

Evaluation = TypedDict(
    "Evaluation",
    {
        "warnings": list[Message],
        "model": str,
        "class": Literal["flood", "water"],
        "iou": float | None,
        "miou": float | None,
        "oa": float | None,
        "kappa": float | None,
        "f1": float | None,
        "precision": float | None,
        "recall": float | None,
        "tp": int,
        "fp": int,
        "fn": int,
        "tn": int,
        "tile_miou": float | None,
        "tiles": int,
        "pixels": str,
        "class_balanced": Scores,
        "skipped": list[Message],
    },
)


def build_lattice_mask(window: PixelWindow, stride: int) -> Array:
    """Return a mask of `window` that is true at the centre of each `stride` x `stride` cell of the scene."""
    rows, cols = np.ogrid[window.top : window.bottom, window.left : window.right]
    return (rows % stride == stride // 2) & (cols % stride == stride // 2)


def compute_stride(pixel_count: float, max_pixels: float) -> int:
    """Return the smallest lattice stride that reduces `pixel_count` to at most `max_pixels`."""
    return max(math.ceil((pixel_count / max_pixels) ** 0.5), 1)


class _LatticePredictor(PatchPredictor):
    """A patch predictor that evaluates only every `stride`-th row and column."""

    stride = 1

    def compute_logits(self, image: Array, requested_mask: Array, window: PixelWindow, counts: CascadeCounts) -> Array:
        return super().compute_logits(image, requested_mask & build_lattice_mask(window, self.stride), window, counts)


def iter_labeled_windows(
    model: FloodModel, region: LabeledRegion, stride: int = 1, device: str = "auto"
) -> Iterator[WindowResult]:
    """Yield the window results that `detect` gives for `region`, labelled only on a lattice of `stride`."""
    pair = region.pair.select_bands(model.architecture.select_bands(region.pair.bands))
    predictor = create_predictor(model, pair, DEFAULT_THRESHOLD, True, device)
    if isinstance(predictor, PatchPredictor):
        predictor = _LatticePredictor(predictor.architecture, predictor.weights, predictor.name, device)
        predictor.stride = stride
    for window_result in WindowProcessor(pair, predictor).stream_windows(region.window.iter_tiles()):
        window_result.labels = np.where(
            build_lattice_mask(window_result.window, stride), region.read_labels(window_result.window), UNLABELLED
        )
        if region.is_single_date:  # both dates are one image, so water is scored instead of flood
            window_result.pixel_values[window_result.pixel_values == PRE_EVENT_WATER] = 100
        window_result.histogram = AreaHistogram.from_pixels(
            pair.grid, window_result.window, window_result.pixel_values, window_result.labels
        )
        yield window_result


def build_single_date_warnings(architecture: Architecture, is_single_date: bool) -> list[Message]:
    """Return the warning for a single-date score, if any. Only a tile network predicts water itself."""
    code = "scored_on_water" if architecture.family == "tile" else "scored_on_fixed_threshold"
    return [Message(code)] if is_single_date else []


def compute_confusion_matrix(
    model: FloodModel,
    region: LabeledRegion,
    stride: int = 1,
    threshold: float = DEFAULT_THRESHOLD,
    device: str = "auto",
) -> ConfusionMatrix:
    window_results = iter_labeled_windows(model, region, stride, device)
    return sum((window_result.histogram for window_result in window_results), AreaHistogram()).compute_confusion_matrix(
        threshold
    )


def compute_confusion_matrices(
    model: FloodModel,
    regions: Iterable[LabeledRegion],
    stride: int = 1,
    threshold: float = DEFAULT_THRESHOLD,
    device: str = "auto",
) -> list[ConfusionMatrix]:
    return list(
        map_parallel(lambda region: compute_confusion_matrix(model, region, stride, threshold, device), regions)
    )


def compute_mean_miou(matrices: list[ConfusionMatrix]) -> float | None:
    defined_mious = [miou for matrix in matrices if (miou := matrix.compute_scores()["miou"]) is not None]
    return statistics.mean(defined_mious) if defined_mious else None


def score_regions(
    model: FloodModel,
    regions: Iterable[LabeledRegion],
    stride: int = 1,
    threshold: float = DEFAULT_THRESHOLD,
    device: str = "auto",
) -> Evaluation:
    matrices = compute_confusion_matrices(model, regions, stride, threshold, device)
    total = ConfusionMatrix.sum_matrices(matrices)
    evaluation: dict[str, object] = {
        "warnings": [],
        "model": model.name,
        "class": "flood",
        **total.compute_scores(),
        "tile_miou": compute_mean_miou(matrices),
        "tiles": sum(map(any, matrices)),
        "pixels": "all" if stride == 1 else f"one in {stride * stride}, on a lattice",
        "class_balanced": total.balance_classes().compute_scores(),
        "skipped": [],
    }
    return cast(Evaluation, evaluation)


@dataclass
class _EvaluationPass:
    """One iteration over a dataset's tiles, which records skipped tiles and leakage."""

    model: FloodModel
    training_extent: TrainingExtent
    excludes_training_data: bool
    skipped: list[Message] = field(default_factory=list)
    leakage_codes: set[str | None] = field(default_factory=set)
    trained_tile_count: int = 0

    def iter_regions(
        self, tiles: list[DatasetTile], reading: Reading | None, progress: ProgressCallback
    ) -> Iterator[LabeledRegion]:
        for index, (_, region) in enumerate(labeled.open_tiles(tiles, self.skipped, reading)):
            progress(index / len(tiles), Message("scoring", model=self.model.name))
            windows = self.training_extent.find_trained_windows(region.pair) if self.excludes_training_data else []
            self.trained_tile_count += bool(windows)
            if region.window not in windows:
                held_out_region = replace(
                    region, excluded_windows=[window.pad(2 * SPLIT_BUFFER_PX) for window in windows]
                )
                self.leakage_codes.add(held_out_region.detect_leakage(self.training_extent))
                yield held_out_region


def evaluate(
    dataset: PathLike,
    model: str | Path | FloodModel = DEFAULT_MODEL,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    stride: int = 1,
    device: str = "auto",
    reading: Reading | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Score a model on a directory of labelled pairs.

    Args:
        dataset: The directory, or a zip of it. If it has a `test` directory, only that is read.
        model: A model, its name or its directory.
        stride: Score only every Nth row and column, which speeds up large networks.
        threshold, device, reading, progress: As for `detect`.

    Returns:
        The scores, pooled over every labelled, observed pixel. `tile_miou` is the mean of each tile's mIoU.
        `class_balanced` weighs flooded and dry pixels equally, as the paper does, and is not comparable with the rest.
        Regions that trained the model or its parent are excluded, unless there are no others. `warnings` reports
        either case.

    Example:
        >>> floodcore.evaluate("my-tiles", "cnn2d-2")["iou"]
    """
    selected_model = find_model(model)
    training_extent = leakage.load_training_extent(selected_model)
    if stride < 1:
        raise InputError("bad_stride", f"stride {stride}")
    with limit_gdal_cache(), archives.open_dataset_directory(dataset) as directory:
        tiles = layouts.find_tiles(directory or Path(), "test")
        for excludes_training_data in (True, False):
            evaluation_pass = _EvaluationPass(selected_model, training_extent, excludes_training_data)
            scores = score_regions(
                selected_model, evaluation_pass.iter_regions(tiles, reading, progress), stride, threshold, device
            )
            if scores["tiles"] or not evaluation_pass.trained_tile_count:
                break
    scores["warnings"] = leakage.build_leakage_warnings(selected_model, evaluation_pass.leakage_codes)
    if evaluation_pass.trained_tile_count:
        scores["warnings"].append(
            Message(
                "training_ground_left_out",
                model=selected_model.name,
                count=evaluation_pass.trained_tile_count,
                tiles=len(tiles),
            )
        )
    is_single_date = tiles[0].pre == tiles[0].post
    scores["warnings"] += build_single_date_warnings(selected_model.architecture, is_single_date)
    scores["class"] = "water" if is_single_date else "flood"
    scores["skipped"] = evaluation_pass.skipped
    return scores
