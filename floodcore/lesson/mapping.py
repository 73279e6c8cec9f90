"""Map the lesson's scenes with `detect`, and keep the maps in memory."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from floodcore.analysis.comparison import ErrorRates
from floodcore.inference.detection import detect
from floodcore.lesson.scenes import LessonScene, simulate_valley
from floodcore.models import DEFAULT_MODEL, PAPER_MODEL
from floodcore.models.registry import FloodModel
from floodcore.results.classes import DEFAULT_THRESHOLD
from floodcore.results.metrics import LABELS, ConfusionMatrix
from floodcore.sar.units import to_grayscale
from floodcore.types import Array
from floodcore.utils.progress import ProgressCallback, ignore_progress, scale_progress

COMPARED_MODELS = (PAPER_MODEL, DEFAULT_MODEL)


@dataclass(frozen=True, eq=False)
class LessonMap:
    """One model's map of a `LessonScene`, with the true labels and a grayscale image of the post-event scene."""

    pixel_values: Array
    labels: Array
    background: Array

    @functools.cached_property
    def _label_counts(self) -> Array:
        return np.stack([np.bincount(self.pixel_values[self.labels == label], minlength=256) for label in LABELS])

    def compute_confusion_matrix(self, threshold: float = DEFAULT_THRESHOLD) -> ConfusionMatrix:
        return ConfusionMatrix.from_label_counts(self._label_counts, threshold)

    def compute_error_rates(self, threshold: float = DEFAULT_THRESHOLD) -> ErrorRates:
        return ErrorRates.from_matrix(self.compute_confusion_matrix(threshold))

    def compute_iou(self) -> float:
        return self.compute_confusion_matrix().compute_scores()["iou"] or 0.0


def map_scene(
    scene: LessonScene, model: str | FloodModel, directory: Path, progress: ProgressCallback = ignore_progress
) -> LessonMap:
    """Return the map of `scene` by `model`. Intermediate files are left in `directory`, which must not exist."""
    paths = scene.write_files(directory, scene.labels)
    result = detect(paths["pre"], paths["post"], directory / "result", model, progress=progress)
    background = to_grayscale(scene.chip.after[0], scene.chip.valid, scene.chip.bands[0])
    return LessonMap(result.read_pixel_values(scene.window), scene.labels, background)


def map_valley(work_directory: Path, progress: ProgressCallback = ignore_progress) -> dict[str, LessonMap]:
    """Return the map of the valley by each of `COMPARED_MODELS`."""
    scene, count = simulate_valley(), len(COMPARED_MODELS)
    return {
        name: map_scene(
            scene, name, work_directory / name, scale_progress(progress, index / count, (index + 1) / count)
        )
        for index, name in enumerate(COMPARED_MODELS)
    }
