"""Sample the class-balanced pixels of an experiment, and the preview that its figures show."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from floodcore.datasets.labeled import LabeledRegion, OpenedTiles
from floodcore.datasets.splits import DatasetSplit
from floodcore.evaluation import scoring
from floodcore.geo.window import PixelWindow
from floodcore.models.training_config import TrainingConfig
from floodcore.sar.chip import UNLABELLED
from floodcore.sar.units import to_grayscale
from floodcore.training.loaders import Batch, concatenate_batches, extract_chip_patches
from floodcore.types import Array
from floodcore.utils import hashing

PADDING_PX = 8  # context for the speckle filter and the patch
MAX_PREVIEW_PIXELS = 160_000  # the resolution of one panel of a figure
MAX_PREVIEW_TILES = 4
GUTTER_PX = 4


@dataclass(frozen=True)
class ExperimentPreview:
    """The region that the figures show, decimated to every `stride`-th row and column."""

    before: Array  # 8-bit grayscale
    after: Array
    labels: Array
    observed: Array
    inside: Array  # false between the tiles of a dataset
    held_out: Array
    patches: Array  # (row, column, 3, 3, 2)
    stride: int


@dataclass(frozen=True)
class PixelSample:
    """The patches of the random split and of the held-out regions, with the preview."""

    training: Batch
    validation: Batch
    test: Batch
    held_out: Batch | None
    preview: ExperimentPreview

    @property
    def counts(self) -> tuple[int, int, int]:
        return len(self.training[0]), len(self.validation[0]), len(self.test[0])

    @property
    def count(self) -> int:
        return sum(self.counts)

    @property
    def digest(self) -> str:
        arrays = (*self.training, *self.validation, *self.test, *(self.held_out or ()), self.preview.patches)
        return hashing.hash_chunks(array.tobytes() for array in arrays)


def sample_balanced_patches(regions: list[LabeledRegion], count: int, rng: Generator) -> tuple[Batch, Batch]:
    """Return shuffled flooded and dry patches: `count` of each, or as many as the rarer class has."""
    totals = np.array([region.count_classes() for region in regions])
    count = min(count, *totals.sum(0))
    cumulative_counts = totals.cumsum(0)
    sampled_ranks = [rng.choice(total, count, replace=False) for total in cumulative_counts[-1]]
    class_batches: tuple[list[Batch], list[Batch]] = [], []
    for region, starts, stops in zip(regions, cumulative_counts - totals, cumulative_counts, strict=True):
        region_ranks = [
            ranks[(ranks >= start) & (ranks < stop)] - start
            for ranks, start, stop in zip(sampled_ranks, starts, stops, strict=True)
        ]
        if not any(map(len, region_ranks)):
            continue
        example = region.read_example(PADDING_PX)
        for label, ranks, batches in zip((1, 0), region_ranks, class_batches, strict=True):
            rows, cols = np.argwhere(example.flood == label)[ranks].T
            batches.append((extract_chip_patches(example.chip, rows, cols), np.full((len(ranks), 1), label, "float32")))
    order = rng.permutation(count)
    flooded, dry = ((x[order], y[order]) for x, y in map(concatenate_batches, class_batches))
    return flooded, dry


def _build_region_preview(region: LabeledRegion, held_out: list[LabeledRegion], stride: int) -> ExperimentPreview:
    """Return the preview of the pair of `region`, read window by window to bound memory."""
    full_extent = region.pair.grid.window
    shape = full_extent.get_decimated_shape(stride)
    preview = ExperimentPreview(
        before=np.zeros(shape, "uint8"),
        after=np.zeros(shape, "uint8"),
        labels=np.full(shape, UNLABELLED, "int8"),
        observed=np.zeros(shape, bool),
        inside=np.ones(shape, bool),
        held_out=np.zeros(shape, bool),
        patches=np.zeros((*shape, 3, 3, 2), "float32"),
        stride=stride,
    )
    for window in full_extent.iter_tiles(stride * math.ceil(1024 / stride)):
        example = replace(region, window=window).read_example(PADDING_PX)
        chip = example.chip
        padded_window = window.pad(PADDING_PX) & full_extent
        rows, cols = np.mgrid[window.top : window.bottom : stride, window.left : window.right : stride]
        preview_indexes = rows // stride, cols // stride
        chip_indexes = rows - padded_window.top, cols - padded_window.left
        preview.before[preview_indexes] = to_grayscale(chip.before[0], chip.valid, chip.bands[0])[chip_indexes]
        preview.after[preview_indexes] = to_grayscale(chip.after[0], chip.valid, chip.bands[0])[chip_indexes]
        preview.labels[preview_indexes] = example.flood[chip_indexes]
        preview.observed[preview_indexes] = chip.valid[chip_indexes]
        preview.patches[preview_indexes] = extract_chip_patches(chip, *chip_indexes)
    for held_out_region in held_out:
        if held_out_region.pair is region.pair:
            preview.held_out[
                PixelWindow(*(math.ceil(edge / stride) for edge in held_out_region.window)).get_slices_in(full_extent)
            ] = True
    return preview


def _concatenate_previews(previews: list[ExperimentPreview]) -> ExperimentPreview:
    height = max(len(preview.labels) for preview in previews)

    def concatenate_field(name: str) -> Array:
        layers = [getattr(preview, name) for preview in previews]
        paddings = ([(0, height - len(layer)), (0, GUTTER_PX)] + [(0, 0)] * (layer.ndim - 2) for layer in layers)
        return np.hstack([np.pad(layer, padding) for layer, padding in zip(layers, paddings, strict=True)])[
            :, :-GUTTER_PX
        ]

    return ExperimentPreview(
        **{name: concatenate_field(name) for name in vars(previews[0]) if name != "stride"}, stride=previews[0].stride
    )


def build_preview(tiles: OpenedTiles, split: DatasetSplit) -> ExperimentPreview:
    """Return the preview of a single pair, or of the first `MAX_PREVIEW_TILES` tiles with held-out regions."""
    regions_by_pair = {id(region.pair): region for _, region in tiles}
    preview_regions = [
        regions_by_pair[key] for key in dict.fromkeys(id(region.pair) for region in split.test or split.training)
    ]
    preview_regions = preview_regions[:MAX_PREVIEW_TILES]
    stride = scoring.compute_stride(sum(region.window.size for region in preview_regions), MAX_PREVIEW_PIXELS)
    return _concatenate_previews([_build_region_preview(region, split.test, stride) for region in preview_regions])


def draw_pixel_sample(tiles: OpenedTiles, split: DatasetSplit, samples: int, config: TrainingConfig) -> PixelSample:
    """Sample `samples` pixels for the random split from `split.training`, and as many from `split.test`."""
    rng = np.random.default_rng(config.seed)
    class_batches = sample_balanced_patches(split.training, samples // 2, rng)
    count = len(class_batches[0][0])
    test_count = round(count * config.test_share)
    validation_count = round(count * config.validation_share)
    subset_slices = (
        slice(test_count + validation_count, None),
        slice(test_count, test_count + validation_count),
        slice(test_count),
    )
    training, validation, test = (
        concatenate_batches([(x[subset_slice], y[subset_slice]) for x, y in class_batches])
        for subset_slice in subset_slices
    )
    held_out = concatenate_batches(list(sample_balanced_patches(split.test, samples // 2, rng))) if split.test else None
    return PixelSample(training, validation, test, held_out, build_preview(tiles, split))
