"""Measure how fine-tuning on a few polygons changes the rest of Canoas: `python -m benchmarks.canoas_tuning`.

FLOODCORE_DATA must hold the data that docs/models.md lists. The tuned models are discarded.
"""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import shapely
from rasterio import features

import floodcore
from benchmarks.speed import print_row
from floodcore.datasets import test_sets
from floodcore.datasets.labeled import SPLIT_BUFFER_PX, LabeledRegion, open_tile
from floodcore.datasets.layouts import DatasetTile
from floodcore.evaluation import leaderboard, scoring
from floodcore.geo import geometry
from floodcore.geo.window import PixelWindow
from floodcore.io.vector import reader
from floodcore.layers.reference.reader import open_reference
from floodcore.layers.reference.vector import DRY, FLOOD
from floodcore.models import DEFAULT_MODEL
from floodcore.models.registry import FloodModel
from floodcore.utils.paths import get_data_directory

# Reference flood in the first window gives the flooded polygons, and dry pixels in the second the dry polygons.
LABEL_WINDOWS = {
    "The far west, and the north of the town": (PixelWindow(0, 0, 1536, 384), PixelWindow(0, 768, 512, 1536)),
    "The whole west, and the south of the town": (PixelWindow(0, 0, 1536, 768), PixelWindow(640, 768, 1280, 1536)),
    "The north-west, and the middle of the town": (PixelWindow(0, 0, 512, 640), PixelWindow(384, 896, 768, 1408)),
}


@dataclass(frozen=True)
class TuningScores:
    """Error rates outside the labelled windows and on the dry pairs, and the recall on flooded streets."""

    miss_rate: float
    false_alarm_rate: float
    dry_mean: float
    dry_worst: float
    street_recall: float


def open_canoas() -> tuple[DatasetTile, LabeledRegion]:
    sample = floodcore.sample_files("canoas")
    tile = DatasetTile("canoas", "", *([Path(path) for path in sample[role]] for role in ("pre", "post", "reference")))
    return tile, open_tile(tile)


def tune_on_windows(windows: tuple[PixelWindow, PixelWindow], work_directory: Path, **settings: Any) -> FloodModel:
    tile, region = open_canoas()
    polygons = []
    for window, label, name in zip(windows, (FLOOD, DRY), ("flooded", "dry"), strict=True):
        label_mask = region.read_labels(window) == label
        for polygon, _ in features.shapes(label_mask.astype("uint8"), label_mask):
            shape = geometry.to_world(
                geometry.translate_shape(shapely.geometry.shape(polygon), window.top, window.left), region.pair.grid
            )
            polygons.append({"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"label": name}})
    labels = work_directory / "labels.geojson"
    reader.write_geojson(labels, polygons, True)
    return floodcore.finetune(
        "tuned", pre=tile.pre, post=tile.post, reference=labels, models_folder=work_directory, **settings
    )


def measure_scores(model: FloodModel, windows: tuple[PixelWindow, PixelWindow]) -> TuningScores:
    _, region = open_canoas()
    held_out_matrix = scoring.compute_confusion_matrix(
        model, replace(region, excluded_windows=[window.pad(SPLIT_BUFFER_PX) for window in windows])
    )
    dry_scores: Any = leaderboard.score_dry_regions(
        model, test_sets.open_dry_sets(get_data_directory())[test_sets.DRY_PAIRS]
    )
    streets = open_reference(get_data_directory() / "canoas/flooded-streets.tif", region.pair.grid)
    street_matrix = scoring.compute_confusion_matrix(model, replace(region, reference=streets))
    return TuningScores(
        miss_rate=held_out_matrix.fn / (held_out_matrix.tp + held_out_matrix.fn),
        false_alarm_rate=held_out_matrix.fp / (held_out_matrix.fp + held_out_matrix.tn),
        dry_mean=dry_scores["flagged"],
        dry_worst=dry_scores["worst"],
        street_recall=street_matrix.tp / (street_matrix.tp + street_matrix.fn),
    )


if __name__ == "__main__":
    print_row("Labels", "Flood missed", "False alarms", "Dry pairs, mean", "Dry pairs, worst", "Streets found", "Steps")
    for name, label_windows in LABEL_WINDOWS.items():
        with tempfile.TemporaryDirectory() as directory:
            tuned_model = tune_on_windows(label_windows, Path(directory))
            outcomes = (
                vars(measure_scores(model, label_windows)).values()
                for model in (floodcore.find_model(DEFAULT_MODEL), tuned_model)
            )
            changes = (f"{before:.2%} to {after:.2%}" for before, after in zip(*outcomes, strict=True))
            print_row(name, *changes, str(tuned_model.card.tuning and tuned_model.card.tuning.recipe.steps))
