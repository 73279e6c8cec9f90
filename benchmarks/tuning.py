"""Measure the gain of 60 seconds of fine-tuning on held-out data. Run as `python -m benchmarks.tuning`.

FLOODCORE_DATA must hold the data that docs/models.md lists. The tuned models are discarded.
"""

import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

import floodcore
from benchmarks.speed import print_row
from floodcore.datasets import labeled, layouts
from floodcore.models import DEFAULT_MODEL
from floodcore.utils.paths import get_data_directory

SHIFT_DB = 12


def print_tuning_gain(name: str, training_directory: Path, test_directory: Path, work_directory: Path) -> None:
    start_time = time.monotonic()
    tuned = floodcore.finetune("tuned", dataset=training_directory, models_folder=work_directory, overwrite=True)
    seconds = time.monotonic() - start_time
    print_row(
        name, *(f"{floodcore.evaluate(test_directory, model)['iou']:.3f}" for model in (DEFAULT_MODEL, tuned)), seconds
    )


def split_france(data_directory: Path, work_directory: Path) -> list[Path]:
    halves = [work_directory / "even", work_directory / "odd"]
    for index, tile in enumerate(layouts.find_tiles(data_directory / "ombria/2021-france", "test")):
        for role, (path,) in (("pre", tile.pre), ("post", tile.post), ("label", tile.reference)):
            (halves[index % 2] / role).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, halves[index % 2] / role / f"{index}.png")
    return halves


def split_shifted_puerto_rico(data_directory: Path, work_directory: Path) -> list[Path]:
    """Write the west and east halves of Puerto Rico, with the post-event scene brighter by `SHIFT_DB`."""
    (tile,), halves = (
        layouts.find_tiles(data_directory / "puerto-rico", "test"),
        [work_directory / "west", work_directory / "east"],
    )
    region = labeled.open_tile(tile)
    for half, window in zip(
        halves, region.window.iter_tiles(region.window.shape[0], region.window.shape[1] // 2), strict=True
    ):
        half.mkdir()
        chip, labels = region.pair.read(window), region.reference.read(window)
        dates = np.where(chip.valid, [chip.before, chip.after + SHIFT_DB], np.nan)
        layers = {"pre": dates[0], "post": dates[1], "reference": labels.astype("uint8")[None]}
        for role, values in layers.items():
            profile: dict[str, Any] = {
                "count": len(values),
                "dtype": values.dtype,
                **region.pair.grid.crop(window).profile,
            }
            with rasterio.open(half / f"{role}.tif", "w", **profile) as target:
                target.write(values)
    return halves


if __name__ == "__main__":
    print_row("Tuned on one half, scored on the other", "Flood IoU before", "After", "Seconds")
    for name, split_dataset in (("france", split_france), ("shifted", split_shifted_puerto_rico)):
        with tempfile.TemporaryDirectory() as directory:
            first_half, second_half = split_dataset(get_data_directory(), Path(directory))
            print_tuning_gain(name, first_half, second_half, Path(directory) / "models")
