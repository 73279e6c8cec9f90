"""Comparison of several models' results for one pair: overall statistics, votes and single pixels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from floodcore.errors import FloodcoreError, InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.geo.window import PixelWindow
from floodcore.messages.catalog import Message
from floodcore.models.leakage import LEAKAGE_CODES
from floodcore.results.classes import PRE_EVENT_WATER, UNOBSERVED, has_probability, is_flood, is_observed
from floodcore.results.metrics import ConfusionMatrix
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.scenes.options import Reading
from floodcore.scenes.pairing import open_pair
from floodcore.types import Array

METRIC_NAMES = ("iou", "precision", "recall", "f1", "miou", "oa", "kappa")


def count_flood_votes(results: Sequence[Result], grid: Grid, window: PixelWindow) -> Array:
    """Return how many `results` classify each pixel as flood, or `UNOBSERVED` where any has no prediction."""
    pixel_values = [result.resample_pixel_values(grid, window) for result in results]
    vote_counts = np.sum(
        [
            is_flood(result_values, result.threshold)
            for result_values, result in zip(pixel_values, results, strict=True)
        ],
        0,
    )
    return np.where(is_observed(np.stack(pixel_values)).all(0), vote_counts, UNOBSERVED).astype("uint8")


def model_table(results: Sequence[ResultLike]) -> list[dict[str, str | float | None]]:
    """Tabulate the results of several models for one pair.

    Args:
        results: Results, or their folders.

    Returns:
        A row per result, with its flooded area, any metrics, its run time and its model's size.

    Example:
        >>> floodcore.model_table(["by-default", "by-otsu"])
    """

    def build_row(result: Result) -> dict[str, str | float | None]:
        model = result.record.model
        metrics = result.metrics
        return {
            "model": model.name,
            "flood_area_km2": result.flood_area_km2,
            "flood_share": result.figures.flood_share,
            **({metric: metrics[metric] for metric in METRIC_NAMES} if metrics else {}),
            "seconds": result.record.seconds,
            "parameters": model.parameters,
            "size_kb": round(model.bytes / 1e3),
        }

    return [build_row(to_result(result)) for result in results]


class ErrorRates(NamedTuple):
    """A map's two kinds of error. A fraction is None if the reference has no pixel of that class."""

    found_fraction: float | None  # of the flooded pixels
    false_alarm_fraction: float | None  # of the dry pixels

    @staticmethod
    def from_matrix(matrix: ConfusionMatrix) -> ErrorRates:
        flooded_count, dry_count = matrix.tp + matrix.fn, matrix.fp + matrix.tn
        return ErrorRates(
            matrix.tp / flooded_count if flooded_count else None, matrix.fp / dry_count if dry_count else None
        )


def compute_error_rates(result: Result) -> ErrorRates:
    return ErrorRates.from_matrix(result.histogram.compute_confusion_matrix(result.threshold))


def list_score_warnings(result: Result) -> list[Message]:
    """Return the warnings of `result` that qualify its scores in a comparison of models."""
    return [warning for warning in result.warnings if warning.code in (*LEAKAGE_CODES, "tuned_for_other_input")]


@dataclass(frozen=True)
class SceneFiles:
    """The input arguments of `detect`."""

    pre: list[str]
    post: list[str]
    reference: list[str]
    area: list[str]
    reading: Reading

    @staticmethod
    def from_result(result: Result) -> SceneFiles:
        inputs = result.record.inputs
        reference = inputs.reference.paths if inputs.reference else []
        return SceneFiles(inputs.pre.paths, inputs.post.paths, reference, inputs.area, result.record.settings.reading)

    @property
    def paths(self) -> list[str]:
        return [*self.pre, *self.post, *self.reference, *self.area]

    def is_same_pair(self, other: SceneFiles) -> bool:
        """Return whether `other` has the same files and read options. In-memory scenes never match."""
        return bool(self.post) and self == other


class PixelProbe(TypedDict):
    backscatter: dict[str, dict[str, float | None]] | None  # by date and band; None if the scenes have moved
    probability: dict[str, float | str]  # by model name, with a qualifier where results share a model


def _decode_prediction(result: Result, pixel_values: Array) -> float | str:
    """Return the probability of one pixel, or its class name if the model is not probabilistic or has no value."""
    if not has_probability(pixel_values).item():
        return "earlier water" if pixel_values.item() == PRE_EVENT_WATER else "not observed"
    if result.record.model.graded:
        return float(pixel_values.item() / 100)
    return "flood" if is_flood(pixel_values, result.threshold).item() else "no flood seen"


def _read_backscatter(result: Result, window: PixelWindow) -> dict[str, dict[str, float | None]] | None:
    scene_files = SceneFiles.from_result(result)
    try:
        pair = open_pair(scene_files.pre, scene_files.post, reading=scene_files.reading)
    except FloodcoreError:
        return None
    backscatter_by_date = {}
    for date, source in (("before", pair.before), ("after", pair.after)):
        pixels = source.read(result.grid, window, pair.bands)
        values = [float(value) if pixels.observed.item() else None for value in pixels.backscatter.ravel()]
        backscatter_by_date[date] = dict(zip(pair.bands, values, strict=True))
    return backscatter_by_date


def locate_pixel(grid: Grid, x: float, y: float) -> PixelWindow:
    """Return the pixel at longitude `x` and latitude `y`, or column and row without a CRS. It may be off `grid`."""
    col, row = np.nan_to_num(grid.to_pixels(x, y, LONLAT_CRS), posinf=-1, neginf=-1, nan=-1)
    return PixelWindow(int(row // 1), int(col // 1), int(row // 1) + 1, int(col // 1) + 1)


def _label_results(results: Sequence[Result]) -> list[str]:
    """Return a unique label per result: its model name, qualified as needed by directory name and then position."""
    labels = [result.record.model.name for result in results]
    for qualifiers in ([result.folder.name for result in results], range(1, len(results) + 1)):
        counts = Counter(labels)
        pairs = zip(labels, qualifiers, strict=True)
        labels = [f"{label} ({qualifier})" if counts[label] > 1 else label for label, qualifier in pairs]
    return labels


def probe(results: ResultLike | Sequence[ResultLike], x: float, y: float) -> PixelProbe:
    """Read one pixel: its backscatter on both dates, and each result's prediction.

    Args:
        results: One or more results of one pair, or their folders.
        x: The longitude; or the column, in a map with no georeference.
        y: The latitude, or the row.

    Example:
        >>> floodcore.probe(["by-default", "by-otsu"], 43.91, 36.22)["probability"]
    """
    result_list = results if isinstance(results, Sequence) and not isinstance(results, str) else [results]
    opened_results = [to_result(result) for result in result_list]
    grid = opened_results[0].grid
    window = locate_pixel(grid, x, y)
    if not (window & grid.window).size:
        raise InputError("point_outside", f"{x:.5g}, {y:.5g}")
    labelled = zip(_label_results(opened_results), opened_results, strict=True)
    predictions = {
        label: _decode_prediction(result, result.resample_pixel_values(grid, window)) for label, result in labelled
    }
    return {"backscatter": _read_backscatter(opened_results[0], window), "probability": predictions}
