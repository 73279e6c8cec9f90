"""Detect leakage: scoring a model on regions that trained it or its ancestors, which inflates the score."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS
from floodcore.geo.window import PixelWindow
from floodcore.layers.reference.reader import ReferenceLabels
from floodcore.messages.catalog import Message
from floodcore.models.cards import CHECKPOINT_INPUTS
from floodcore.models.registry import FloodModel
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array
from floodcore.utils import filesystem, hashing

TRAINING_EXTENT_FILE = "footprint.json"
BUNDLED_SCENES_PATH = Path(__file__).with_name("shipped_scenes.txt")
LEAKAGE_CODES = (
    "scored_on_training_ground",
    "scored_on_training_place",
    "training_ground_unknown",
)  # in decreasing severity
LonLat = tuple[float, float]


def compute_scene_fingerprint(pair: ScenePair) -> str:
    """Return a hash of the post-event pixels of `pair`, which is independent of file name, archive and format."""
    scene = pair.after
    chunks = [hashing.format_key(scene.grid.window.shape).encode()]
    for window in scene.grid.window.sample_windows(64, 3):
        pixels = scene.read(scene.grid, window, scene.bands[:1])
        chunks.append(np.where(pixels.observed, pixels.backscatter * 10, 0).round().astype("<i4").tobytes())
    return hashing.hash_chunks(chunks, 16)


@functools.cache
def _load_bundled_fingerprints() -> frozenset[str]:
    return frozenset(BUNDLED_SCENES_PATH.read_text("ascii").split())


@dataclass(frozen=True)
class TrainingRegion:
    """A window of a scene that a model was trained on. Field names are keys of footprint.json."""

    scene: str  # from `compute_scene_fingerprint`
    box: PixelWindow
    corners: tuple[LonLat, LonLat, LonLat, LonLat] | None  # longitude and latitude


def build_training_regions(pair: ScenePair, windows: Iterable[PixelWindow]) -> list[TrainingRegion]:
    def compute_corners(window: PixelWindow) -> tuple[LonLat, LonLat, LonLat, LonLat]:
        top, left, bottom, right = window.pad(-1)  # so that adjacent windows cannot overlap after rounding
        points = pair.grid.to_lonlat(np.array([left, right, right, left]), np.array([top, top, bottom, bottom]))
        first, second, third, fourth = zip(*np.round(points, 6).tolist(), strict=True)
        return first, second, third, fourth

    scene_fingerprint = compute_scene_fingerprint(pair)
    return [
        TrainingRegion(scene_fingerprint, window, compute_corners(window) if pair.grid.crs else None)
        for window in windows
    ]


@dataclass(frozen=True)
class TrainingExtent:
    """All regions that trained a model or its ancestors. Field names are keys of footprint.json."""

    pieces: list[TrainingRegion] = field(default_factory=list)
    shipped: bool = False  # whether it includes the training data of the bundled weights
    complete: bool = True  # false if the model or an ancestor has no record of its training regions

    def __or__(self, other: TrainingExtent) -> TrainingExtent:
        regions = list(dict.fromkeys(self.pieces + other.pieces))
        return TrainingExtent(regions, self.shipped or other.shipped, self.complete and other.complete)

    @functools.cached_property
    def _windows_by_scene(self) -> dict[str, list[PixelWindow]]:
        windows = defaultdict(list)
        for region in self.pieces:
            windows[region.scene].append(region.box)
        return windows

    @functools.cached_property
    def _corners(self) -> Array:
        return np.array([region.corners for region in self.pieces if region.corners]).reshape(-1, 4, 2)

    def find_trained_windows(self, pair: ScenePair) -> list[PixelWindow]:
        """Return the windows of `pair` whose pixels, from this same scene, trained the model."""
        if not (self.pieces or self.shipped):
            return []
        scene_fingerprint = compute_scene_fingerprint(pair)
        if self.shipped and scene_fingerprint in _load_bundled_fingerprints():
            return [pair.grid.window]
        crop_window = pair.after.grid.compute_window(pair.grid)
        return [
            window.translate(-crop_window.top, -crop_window.left)
            for window in self._windows_by_scene.get(scene_fingerprint, ())
        ]

    def _find_colocated_windows(self, pair: ScenePair) -> list[PixelWindow]:
        """Return the windows of `pair` that geographically overlap a training region of any scene."""
        if not (pair.grid.crs and len(self._corners)):
            return []
        cols, rows = pair.grid.to_pixels(self._corners[..., 0], self._corners[..., 1], LONLAT_CRS)
        overlaps_columns = (cols.max(1) > 0) & (cols.min(1) < pair.grid.width)
        overlaps_rows = (rows.max(1) > 0) & (rows.min(1) < pair.grid.height)
        return [
            PixelWindow.from_points(cols[index], rows[index])
            for index in np.flatnonzero(overlaps_columns & overlaps_rows)
        ]

    def detect_leakage(
        self, pair: ScenePair, read_labels: Callable[[PixelWindow], Array], scored_window: PixelWindow
    ) -> str | None:
        """Return the most severe of `LEAKAGE_CODES` that applies to the labels in `scored_window`, or None."""

        def has_labels(windows: list[PixelWindow]) -> bool:
            return any(
                read_labels(window & scored_window).max() >= 0 for window in windows if (window & scored_window).size
            )

        if has_labels(self.find_trained_windows(pair)):
            return "scored_on_training_ground"
        if has_labels(self._find_colocated_windows(pair)):
            return "scored_on_training_place"
        return None if self.complete else "training_ground_unknown"

    def write(self, directory: Path) -> None:
        with filesystem.atomic_file(directory / TRAINING_EXTENT_FILE) as temporary_path:
            temporary_path.write_bytes(msgspec.json.encode(self))


def build_leakage_warnings(model: FloodModel, leakage_codes: Iterable[str | None]) -> list[Message]:
    """Return a list with the warning for the most severe of `leakage_codes`, or an empty list."""
    unique_codes = set(leakage_codes)
    return [Message(code, model=model.name) for code in LEAKAGE_CODES if code in unique_codes][:1]


def collect_model_warnings(model: FloodModel, pair: ScenePair, reference: ReferenceLabels | None) -> list[Message]:
    """Return the warnings for mapping `pair` with `model`: leakage into `reference`, or an untuned input type."""
    messages = (
        build_leakage_warnings(
            model, [load_training_extent(model).detect_leakage(pair, reference.read, pair.grid.window)]
        )
        if reference
        else []
    )
    tuning = model.card.tuning
    if tuning and tuning.input != model.architecture.get_input_type(pair.bands):
        messages.append(Message("tuned_for_other_input", model=model.name, inputs=CHECKPOINT_INPUTS[tuning.input]))
    return messages


def parse_training_extent(content: bytes) -> TrainingExtent:
    """Parse the JSON `content` of footprint.json. Raise ValueError if it is invalid."""
    return msgspec.json.decode(content, type=TrainingExtent)


def load_training_extent(model: FloodModel) -> TrainingExtent:
    """Return the training extent of `model` from its footprint.json, or else infer it from its card."""
    path = model.directory / TRAINING_EXTENT_FILE
    if path.exists():
        try:
            return parse_training_extent(path.read_bytes())
        except ValueError as error:
            raise InputError("card_damaged", model.name) from error
    card = model.card
    # Among models without footprint.json, only the bundled ones were trained with no test split.
    is_bundled_training = not card.tuning and not any(training.recipe.test_share for training in card.training.values())
    return TrainingExtent(shipped=bool(model.architecture.input_types), complete=is_bundled_training)
