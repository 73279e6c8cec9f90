"""The lesson's tuning exercise: label squares of one marsh, tune the default model, and map another marsh."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import floodcore
from floodcore.geo.window import PixelWindow
from floodcore.lesson.mapping import LessonMap, map_scene
from floodcore.lesson.scenes import HELD_OUT_MARSH_SEED, MARSH_SIZE_PX, TRAINING_MARSH_SEED, simulate_marsh
from floodcore.models import DEFAULT_MODEL
from floodcore.results.classes import DEFAULT_THRESHOLD, is_flood
from floodcore.types import Array
from floodcore.utils.progress import ProgressCallback, ignore_progress, scale_progress

MARSH_WINDOW = PixelWindow(0, 0, MARSH_SIZE_PX, MARSH_SIZE_PX)
SQUARES_PER_AXIS = 8
SQUARES = list(MARSH_WINDOW.iter_tiles(MARSH_SIZE_PX // SQUARES_PER_AXIS))  # in row-major order
MIN_MISSED_SQUARES, MIN_DRY_SQUARES = 3, 2
MAX_SQUARES = 9  # from ten, `finetune` would hold some of them out
MIN_MISSED_FRACTION, MIN_DRY_FRACTION = 0.2, 0.6  # of a square's pixels
UNKNOWN_LABEL = 255
STEP_COUNT, BATCH_SIZE, LEARNING_RATE = 60, 6, 2e-3
TIME_BUDGET_S = 3600  # so large that `STEP_COUNT` ends the run on any computer


class SquareCounts(NamedTuple):
    missed_count: int  # squares with flood that the default model misses
    dry_count: int
    total_count: int

    @property
    def is_sufficient(self) -> bool:
        return (
            self.missed_count >= MIN_MISSED_SQUARES
            and self.dry_count >= MIN_DRY_SQUARES
            and self.total_count <= MAX_SQUARES
        )


def _compute_square_fractions(mask: Array) -> Array:
    return np.array([mask[square.get_slices_in(MARSH_WINDOW)].mean() for square in SQUARES])


@dataclass(frozen=True)
class TuningExercise:
    """The default model's maps of both marshes, before tuning."""

    training_map: LessonMap
    held_out_map: LessonMap

    def _find_missed_squares(self) -> Array:
        is_missed = (self.training_map.labels == 1) & ~is_flood(self.training_map.pixel_values, DEFAULT_THRESHOLD)
        return np.flatnonzero(_compute_square_fractions(is_missed) >= MIN_MISSED_FRACTION)

    def _find_dry_squares(self) -> Array:
        return np.flatnonzero(_compute_square_fractions(self.training_map.labels == 0) >= MIN_DRY_FRACTION)

    def count_squares(self, square_indexes: Collection[int]) -> SquareCounts:
        missed_count, dry_count = (
            len(set(candidates) & set(square_indexes))
            for candidates in (self._find_missed_squares(), self._find_dry_squares())
        )
        return SquareCounts(missed_count, dry_count, len(square_indexes))

    def suggest_squares(self) -> list[int]:
        """Return a sufficient selection that is spread over the marsh. Visitors who use it share one tuning."""
        groups = (
            (self._find_missed_squares(), MIN_MISSED_SQUARES + 1),
            (self._find_dry_squares(), MIN_DRY_SQUARES + 1),
        )
        parts = (part for candidates, count in groups for part in np.array_split(candidates, count))
        return sorted({int(part[len(part) // 2]) for part in parts if len(part)})


def prepare_exercise(work_directory: Path, progress: ProgressCallback = ignore_progress) -> TuningExercise:
    training_map, held_out_map = (
        map_scene(
            simulate_marsh(seed),
            DEFAULT_MODEL,
            work_directory / f"marsh-{seed}",
            scale_progress(progress, index / 2, (index + 1) / 2),
        )
        for index, seed in enumerate((TRAINING_MARSH_SEED, HELD_OUT_MARSH_SEED))
    )
    return TuningExercise(training_map, held_out_map)


class TuningOutcome(NamedTuple):
    held_out_map: LessonMap
    step_count: int


def tune_on_squares(
    square_indexes: Collection[int], work_directory: Path, progress: ProgressCallback = ignore_progress
) -> TuningOutcome:
    """Tune the default model on the true labels of `square_indexes` in the training marsh, and map the other marsh."""
    scene = simulate_marsh(TRAINING_MARSH_SEED)
    labels = np.full(MARSH_WINDOW.shape, UNKNOWN_LABEL, "uint8")
    for square_index in square_indexes:
        slices = SQUARES[square_index].get_slices_in(MARSH_WINDOW)
        labels[slices] = scene.labels[slices]
    paths = scene.write_files(work_directory / "training", labels)
    model = floodcore.finetune(
        "lesson",
        pre=paths["pre"],
        post=paths["post"],
        reference=paths["reference"],
        seconds=TIME_BUDGET_S,
        learning_rate=LEARNING_RATE,
        batch=BATCH_SIZE,
        steps=STEP_COUNT,
        models_folder=work_directory / "models",
        progress=scale_progress(progress, 0, 0.95),
    )
    assert model.card.tuning
    held_out_map = map_scene(
        simulate_marsh(HELD_OUT_MARSH_SEED), model, work_directory / "held-out", scale_progress(progress, 0.95, 1)
    )
    return TuningOutcome(held_out_map, model.card.tuning.recipe.steps)
