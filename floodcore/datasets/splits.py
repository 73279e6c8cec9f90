"""Split labelled regions spatially into training, validation and test subsets, with buffers between them."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from floodcore.datasets.labeled import SPLIT_BUFFER_PX, LabeledRegion, OpenedTiles
from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.messages.catalog import Message
from floodcore.models import leakage
from floodcore.models.leakage import TrainingExtent
from floodcore.sar.chip import LabeledChip
from floodcore.types import Array

PADDING_PX = 48
MAX_TILE_SIZE_PX = 640
MAX_BLOCKS = 400
BLOCK_SIZES_PX = {256: 2**22, 128: 2**18, 64: 0}  # block size to the pixel count that a scene must exceed
MIN_UNITS = 10
MIN_FLOODED_UNITS = 5
MIN_EVENTS = 5
MIN_CLASS_PIXELS = 200  # per class and subset, for a meaningful score
MIN_TOTAL_CLASS_PIXELS = 5 * MIN_CLASS_PIXELS  # the test subset is a fifth of the total
MAX_SPLIT_ATTEMPTS = 60
RegionGroup = list[LabeledRegion]  # regions that must be in the same subset
SplitFractions = tuple[float, float]  # validation, test


def _get_padding(region: LabeledRegion) -> int:
    return 0 if region.window == region.pair.grid.window else PADDING_PX


@dataclass(frozen=True)
class DatasetSplit:
    """Training, validation and test regions, split by `unit`: "event", "tile" or "block"."""

    training: list[LabeledRegion]
    validation: list[LabeledRegion]
    test: list[LabeledRegion]
    unit: str
    advice: Message | None = None  # which labels to add, if there are too few for a test subset

    @staticmethod
    def build_examples(regions: list[LabeledRegion]) -> list[LabeledChip]:
        return [example for region in regions for example in region.build_examples(_get_padding(region))]

    @staticmethod
    def get_example_window(region: LabeledRegion) -> PixelWindow:
        return region.get_padded_window(_get_padding(region))

    def subsample_training(self, max_pixels: int) -> DatasetSplit:
        """Return a copy with evenly spaced training regions of about `max_pixels` in total, to bound memory."""
        pixel_count = sum(region.window.pad(_get_padding(region)).size for region in self.training)
        return replace(self, training=self.training[:: math.ceil(pixel_count / max_pixels)])

    @functools.cached_property
    def training_extent(self) -> TrainingExtent:
        """The extent of the training regions and of the validation regions, which select the checkpoint."""
        regions_by_pair = _group_by_pair(self.training + self.validation).values()
        return TrainingExtent(
            [
                training_region
                for regions in regions_by_pair
                for training_region in leakage.build_training_regions(
                    regions[0].pair, (region.window for region in regions)
                )
            ]
        )

    @functools.cached_property
    def warnings(self) -> list[Message]:
        """A warning if test regions overlap training regions, as different tiles of a dataset can."""
        is_repeated = any(region.detect_leakage(self.training_extent) for region in self.test)
        return [Message("held_out_ground_repeated")] if is_repeated else []


def _group_by_pair(regions: Sequence[LabeledRegion]) -> dict[int, list[LabeledRegion]]:
    groups = defaultdict(list)
    for region in regions:
        groups[id(region.pair)].append(region)
    return groups


def _sample_blocks(region: LabeledRegion, block_size: int, rng: Generator) -> list[LabeledRegion]:
    windows_by_class: dict[bool, list[PixelWindow]] = {True: [], False: []}
    for window in region.window.iter_tiles():
        labels = region.reference.read(window)
        for block_window in window.iter_tiles(block_size) if labels.max() >= 0 else ():
            if (max_label := labels[block_window.get_slices_in(window)].max()) >= 0:
                windows_by_class[bool(max_label)].append(block_window)
    selected_windows = [
        windows[index]
        for windows in windows_by_class.values()
        for index in rng.permutation(len(windows))[: MAX_BLOCKS // 2]
    ]
    return [replace(region, window=block_window) for block_window in selected_windows]


def _iter_groupings(opened_tiles: OpenedTiles, rng: Generator) -> Iterator[tuple[str, list[RegionGroup]]]:
    """Yield (unit, groups) candidates for a split, from the most independent units to the most numerous."""
    max_pixel_count = max(region.window.size for _, region in opened_tiles)
    block_sizes = [block_size for block_size, pixels in BLOCK_SIZES_PX.items() if max_pixel_count > pixels]
    if len(opened_tiles) >= MIN_UNITS:
        tiles = [
            _sample_blocks(region, block_sizes[0], rng) if max(region.window.shape) > MAX_TILE_SIZE_PX else [region]
            for _, region in opened_tiles
        ]
        events = defaultdict[str, RegionGroup](list)
        for (tile, _), tile_regions in zip(opened_tiles, tiles, strict=True):
            events[tile.group if tile else ""] += tile_regions
        if len(events) >= MIN_EVENTS:
            yield "event", list(events.values())
        yield "tile", tiles
    for block_size in block_sizes:
        yield "block", [[block] for _, region in opened_tiles for block in _sample_blocks(region, block_size, rng)]


def _apply_split_buffers(subsets: Sequence[list[LabeledRegion]]) -> list[list[LabeledRegion]]:
    def trim_region(region: LabeledRegion, other_regions: list[LabeledRegion]) -> LabeledRegion:
        top, left, bottom, right = region.window
        borders = [PixelWindow(top - 1, left - 1, top, right + 1), PixelWindow(top - 1, left - 1, bottom + 1, left)]
        borders += [
            PixelWindow(bottom, left - 1, bottom + 1, right + 1),
            PixelWindow(top - 1, right, bottom + 1, right + 1),
        ]
        insets = [
            SPLIT_BUFFER_PX * any((border & other_region.window).size for other_region in other_regions)
            for border in borders
        ]
        return replace(
            region, window=PixelWindow(top + insets[0], left + insets[1], bottom - insets[2], right - insets[3])
        )

    buffered_subsets = []
    for subset in subsets:
        other_regions = _group_by_pair(
            [region for other_subset in subsets if other_subset is not subset for region in other_subset]
        )
        regions = (trim_region(region, other_regions[id(region.pair)]) for region in subset)
        buffered_subsets.append([region for region in regions if region.window.size])
    return buffered_subsets


class _SplitSampler:
    """Draws random splits until one is usable, so that one unusable draw is not reported as too few labels."""

    def __init__(self, fractions: SplitFractions, seed: int) -> None:
        self.fractions = fractions
        self.seed = seed
        self._counts: dict[tuple[int, PixelWindow], tuple[int, int]] = {}

    def count_class_pixels(self, regions: Sequence[LabeledRegion]) -> Array:
        """Return the total numbers of flooded and of dry pixels in `regions`."""
        for region in regions:
            if (id(region.pair), region.window) not in self._counts:
                self._counts[id(region.pair), region.window] = region.count_classes()
        return np.asarray(np.sum([(0, 0), *(self._counts[id(region.pair), region.window] for region in regions)], 0))

    def partition_by_class(self, groups: list[RegionGroup]) -> tuple[list[RegionGroup], list[RegionGroup]]:
        """Return the `groups` that contain flood, and those that contain only dry pixels."""
        counts = [self.count_class_pixels(group) for group in groups]
        return (
            [group for group, (flooded, _) in zip(groups, counts, strict=True) if flooded],
            [group for group, (flooded, dry) in zip(groups, counts, strict=True) if dry and not flooded],
        )

    def _assign_groups(
        self, groups: list[RegionGroup], trained_group_ids: set[int], extra_test_count: int, rng: Generator
    ) -> list[list[RegionGroup]]:
        """Return the training, validation and test groups.

        The test subset gets `extra_test_count` groups beyond its fraction, and none in `trained_group_ids`.
        """
        shuffled_groups = [groups[index] for index in rng.permutation(len(groups))]
        validation_count, test_count = (
            max(round(fraction * len(shuffled_groups)), 1) if fraction else 0 for fraction in self.fractions
        )
        test = [group for group in shuffled_groups if id(group) not in trained_group_ids][
            : min(test_count + extra_test_count, len(shuffled_groups) // 2)
        ]
        test_ids = set(map(id, test))
        remaining_groups = [group for group in shuffled_groups if id(group) not in test_ids]
        validation_count = min(validation_count, len(remaining_groups) // 2)
        return [remaining_groups[validation_count:], remaining_groups[:validation_count], test]

    def find_split(
        self, unit: str, groups: list[RegionGroup], trained_windows: dict[int, list[PixelWindow]]
    ) -> DatasetSplit | None:
        flooded, dry = self.partition_by_class(groups)
        min_units = MIN_EVENTS if unit == "event" else MIN_UNITS
        if len(flooded) < MIN_FLOODED_UNITS or len(flooded) + len(dry) < min_units:
            return None
        trained_group_ids = {
            id(candidate_group)
            for candidate_group in groups
            if any(
                (candidate_region.window & window).size
                for candidate_region in candidate_group
                for window in trained_windows.get(id(candidate_region.pair), ())
            )
        }
        rng = np.random.default_rng(self.seed)
        fallback_split = None
        for attempt in range(MAX_SPLIT_ATTEMPTS):
            assignments = [
                self._assign_groups(class_groups, trained_group_ids, attempt // 10, rng)
                for class_groups in (flooded, dry)
            ]
            subsets = [
                [region for assignment in assignments for group in assignment[subset_index] for region in group]
                for subset_index in range(3)
            ]
            training, validation, test = _apply_split_buffers(subsets)
            if min(*self.count_class_pixels(training), *self.count_class_pixels(test)) < MIN_CLASS_PIXELS:
                continue
            if not self.fractions[0] or self.count_class_pixels(validation).all():
                return DatasetSplit(training, validation, test, unit)
            fallback_split = fallback_split or DatasetSplit(training + validation, [], test, unit)
        return fallback_split


def _build_labeling_advice(flooded_count: int, dry_count: int, class_counts: Array) -> Message:
    """Return which labels to add, given the numbers of flooded and dry blocks and the pixels per class."""
    missing_flooded = max(MIN_FLOODED_UNITS - flooded_count, 0)
    missing_dry = max(MIN_UNITS - flooded_count - missing_flooded - dry_count, 0)
    is_scarce = class_counts < MIN_TOTAL_CLASS_PIXELS
    if not (missing_flooded or missing_dry or is_scarce.any()):  # one class lies in too few of the blocks
        is_scarce = class_counts == class_counts.min()
    missing_flooded, missing_dry = np.maximum([missing_flooded, missing_dry], 3 * is_scarce).tolist()
    code = "add_both" if missing_flooded and missing_dry else "add_flooded" if missing_flooded else "add_dry"
    return Message("add_labels", what=Message(code, flooded=missing_flooded, dry=missing_dry))


def split_dataset(
    tiles: OpenedTiles, fractions: SplitFractions, seed: int, subject: str, parent_extent: TrainingExtent | None = None
) -> DatasetSplit:
    """Split `tiles` by event if events are known, else by tile, else by block.

    With too few labels, all regions are used for training. The test subset includes regions in `parent_extent` only
    if there are too few others. `subject` names the dataset in errors.
    """
    split_sampler = _SplitSampler(fractions, seed)
    trained_windows = (
        {id(region.pair): parent_extent.find_trained_windows(region.pair) for _, region in tiles}
        if parent_extent
        else {}
    )
    can_avoid_leakage = any(trained_windows.values()) and not all(
        region.window in trained_windows[id(region.pair)] for _, region in tiles
    )
    for excluded_windows in (trained_windows, {}) if can_avoid_leakage else ({},):
        for unit, groups in _iter_groupings(tiles, np.random.default_rng(seed)):
            class_counts = split_sampler.count_class_pixels(list(itertools.chain(*groups)))
            if not class_counts.any():
                raise InputError("labels_unobserved", subject)
            if not class_counts.all():
                raise InputError("all_flooded" if class_counts[0] else "all_dry", subject)
            if split := split_sampler.find_split(unit, groups, excluded_windows):
                return split
    flooded, dry = split_sampler.partition_by_class(groups)
    return DatasetSplit(
        list(itertools.chain(*flooded, *dry)),
        [],
        [],
        unit,
        _build_labeling_advice(len(flooded), len(dry), class_counts),
    )
