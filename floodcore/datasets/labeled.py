"""Open labelled pairs, and read training examples from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floodcore.datasets.layouts import DatasetTile, find_tiles
from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.io import files
from floodcore.layers.reference.reader import ReferenceLabels, open_reference
from floodcore.layers.reference.vector import ANY_WATER, DRY, FLOOD
from floodcore.messages.catalog import Message
from floodcore.models.leakage import TrainingExtent
from floodcore.models.transforms import detect_pre_event_water
from floodcore.sar.chip import UNLABELLED, Chip, LabeledChip
from floodcore.scenes.options import Reading
from floodcore.scenes.pair import ScenePair
from floodcore.scenes.pairing import open_pair
from floodcore.types import Array, Paths

MAX_TRAINING_TILES = 6_000
SPLIT_BUFFER_PX = 16  # unlabelled pixels on each side of a border between the subsets of a split


@dataclass
class LabeledRegion:
    """A window of a scene pair, with its reference labels."""

    name: str
    pair: ScenePair
    reference: ReferenceLabels
    window: PixelWindow
    is_single_date: bool = False
    excluded_windows: Sequence[PixelWindow] = ()  # read as unlabelled

    def read_labels(self, window: PixelWindow) -> Array:
        labels = self.reference.read(window)
        for excluded_window in self.excluded_windows:
            if (excluded_window & window).size:
                labels[(excluded_window & window).get_slices_in(window)] = UNLABELLED
        return labels

    def detect_leakage(self, training_extent: TrainingExtent) -> str | None:
        return training_extent.detect_leakage(self.pair, self.read_labels, self.window)

    def count_classes(self) -> tuple[int, int]:
        """Return the numbers of flooded and of dry pixels."""
        example = self.read_example()
        labels = example.water if self.is_single_date else example.flood
        return int(np.count_nonzero(labels == 1)), int(np.count_nonzero(labels == 0))

    def get_padded_window(self, padding: int) -> PixelWindow:
        return self.window.pad(padding) & self.pair.grid.window

    def read_example(self, padding: int = 0) -> LabeledChip:
        """Return the region's pixels and targets, with `padding` unlabelled pixels on each side."""
        padded_window = self.get_padded_window(padding)
        chip, labels = self.pair.read(padded_window), np.full(padded_window.shape, UNLABELLED, "int8")
        labels[self.window.get_slices_in(padded_window)] = self.read_labels(self.window)
        targets = np.where(chip.valid & (labels >= 0), labels != DRY, UNLABELLED).astype("int8")
        if self.is_single_date:
            return LabeledChip(chip, np.minimum(targets, 0), targets)
        # As in scoring, an "any water" label on pre-event water is ambiguous.
        targets[(labels == ANY_WATER) & detect_pre_event_water(chip)] = UNLABELLED
        return LabeledChip(chip, targets, np.where((labels == FLOOD) & chip.valid, 0, UNLABELLED).astype("int8"))

    def build_examples(self, padding: int = 0) -> list[LabeledChip]:
        """Return the region's example. For a single date, add one with a synthetic pre-event scene of nearby land."""
        example = self.read_example(padding)
        wet, land = self.read_labels(self.window) == ANY_WATER, example.water == 0
        if not self.is_single_date or padding or not wet.any() or land.mean() < 0.05:
            return [example]
        after = example.chip.after
        before, filled = np.zeros_like(after), np.zeros_like(land)
        for shift in np.random.default_rng(0).integers(len(land), size=(60, 2)):
            usable = np.roll(land, shift, (0, 1)) & ~filled
            np.copyto(before, np.roll(after, shift, (1, 2)), where=usable)
            filled |= usable
        np.copyto(before, np.roll(after, 3, 2), where=np.roll(land, 3, 1) & land)  # similar terrain, different speckle
        chip = Chip(before, after, example.chip.valid & filled, example.chip.bands, example.chip.normalization_stats)
        return [example, LabeledChip(chip, example.water, np.minimum(example.water, 0))]


OpenedTiles = Sequence[tuple[DatasetTile | None, LabeledRegion]]


def open_tile(tile: DatasetTile, reading: Reading | None = None) -> LabeledRegion:
    pair = open_pair(tile.pre, tile.post, reading=reading)
    return LabeledRegion(
        tile.name, pair, open_reference(tile.reference, pair.grid), pair.grid.window, tile.pre == tile.post
    )


def open_tiles(
    tiles: Sequence[DatasetTile], skipped: list[Message], reading: Reading | None = None
) -> Iterator[tuple[DatasetTile, LabeledRegion]]:
    """Yield each tile with its region. Errors are appended to `skipped`, and raised if over 10% of `tiles` fail."""
    for tile in tiles:
        try:
            yield tile, open_tile(tile, reading)
        except InputError as error:
            skipped.append(error.message)
            if len(skipped) > len(tiles) // 10:
                raise


class LabeledDataset(NamedTuple):
    """The opened tiles of a dataset, with warnings about those that were skipped."""

    tiles: OpenedTiles
    name: str
    warnings: list[Message]


def open_labeled_dataset(
    dataset: Path | None,
    pre: Paths | None,
    post: Paths | None,
    reference: Paths | None,
    reading: Reading | None,
    max_tiles: int,
) -> LabeledDataset:
    """Open at most `max_tiles` training tiles of `dataset`, or else the pair `pre`, `post` with its `reference`."""
    if dataset and not (pre or post or reference):
        tiles = find_tiles(dataset, "train")
        tiles = [tiles[index] for index in sorted(np.random.default_rng(0).permutation(len(tiles))[:max_tiles])]
        skipped: list[Message] = []
        opened_tiles = list(open_tiles(tiles, skipped, reading))
        name = dataset.absolute().name
        if len({region.pair.bands for _, region in opened_tiles}) > 1:
            raise InputError("mixed_dataset", name)
        warnings = [Message("tiles_left_out", count=len(skipped), reason=skipped[0])] if skipped else []
        return LabeledDataset(opened_tiles, name, warnings)
    if dataset or not (pre and post and reference):
        raise InputError("labels_missing", "labels")
    pair = open_pair(pre, post, reading=reading)
    region = LabeledRegion(pair.after.name, pair, open_reference(reference, pair.grid), pair.grid.window)
    label_files = [
        path
        for path in files.to_path_list(reference)
        if path.suffix.lower() in (*files.RASTER_SUFFIXES, *files.VECTOR_SUFFIXES)
    ]
    return LabeledDataset(
        [(None, region)], f"{files.describe_paths(label_files or reference)} on {pair.after.name}", []
    )
