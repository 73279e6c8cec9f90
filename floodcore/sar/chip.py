"""In-memory windows of an aligned pair: the input of every model, in training and in inference."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.types import Array

UNLABELLED = -1


@dataclass(frozen=True)
class Chip:
    """Both dates as float32 (band, row, column), in dB or as grayscale from 0 to 255. Undefined where not `valid`."""

    before: Array
    after: Array
    valid: Array
    bands: tuple[str, ...]  # a subset of DUAL_POLARISATIONS, or (GRAYSCALE_BAND,)
    normalization_stats: tuple[tuple[float, float], ...] = ()  # each full grayscale image's median and deviation

    @property
    def is_grayscale(self) -> bool:
        return self.bands == (GRAYSCALE_BAND,)

    def select_band(self, name: str) -> Chip:
        index = self.bands.index(name)
        return replace(self, before=self.before[index : index + 1], after=self.after[index : index + 1], bands=(name,))

    def apply_transform(self, transform: Callable[[Array], Array]) -> Chip:
        """Return the chip with `transform` applied to every array. `transform` must act on the last two axes."""
        return replace(self, before=transform(self.before), after=transform(self.after), valid=transform(self.valid))


@dataclass(frozen=True)
class LabeledChip:
    """A chip with per-pixel labels from 0 to 1, or UNLABELLED."""

    chip: Chip
    flood: Array
    water: Array  # pre-event water
    corrections: Array | None = None  # (row, column, 2) logit shifts from a frozen context path, for tuning

    def apply_transform(self, transform: Callable[[Array], Array]) -> LabeledChip:
        return LabeledChip(self.chip.apply_transform(transform), transform(self.flood), transform(self.water))


def compute_normalization_stats(values: Array) -> tuple[float, float]:
    """Return the median and standard deviation of grayscale `values`, which substitute for calibration."""
    if not values.size:
        return 128.0, 64.0
    return float(np.median(values)), max(float(values.std()), 4.0)


def create_grayscale_chip(before: Array, after: Array, valid: Array) -> Chip:
    """Return a chip of the full grayscale images `before` and `after`, with their normalisation statistics."""
    normalization_stats = (compute_normalization_stats(before[valid]), compute_normalization_stats(after[valid]))
    return Chip(
        before[None].astype("float32"), after[None].astype("float32"), valid, (GRAYSCALE_BAND,), normalization_stats
    )
