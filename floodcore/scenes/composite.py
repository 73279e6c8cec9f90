"""Median composite of several pre-event scenes, which is robust to a single wet or frozen date."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.scenes.autodetect.filenames import Acquisition
from floodcore.scenes.scene import Scene, compute_union_grid
from floodcore.scenes.source import BackscatterBlock, BackscatterSource, PixelStatus, SourceMetadata
from floodcore.types import Array


@functools.cache
def _build_sorting_network(size: int) -> list[tuple[int, int]]:
    """Return the index pairs that Batcher's odd-even merge sort compares: O(n log² n) of them."""
    pairs = []
    for run in (2**power for power in range((size - 1).bit_length())):
        for gap in (run >> shift for shift in range(run.bit_length())):
            for start in range(gap % run, size - gap, 2 * gap):
                lows = range(start, min(start + gap, size - gap))
                pairs += [(low, low + gap) for low in lows if low // (2 * run) == (low + gap) // (2 * run)]
    return pairs


def compute_median(arrays: list[Array]) -> Array:
    """Return the per-pixel median of the finite values of `arrays`, sorting it in place. Missing values are +inf."""
    # Comparing entire arrays is many times faster than np.sort along so short an axis.
    for low, high in _build_sorting_network(len(arrays)):
        arrays[low], arrays[high] = np.minimum(arrays[low], arrays[high]), np.maximum(arrays[low], arrays[high])
    medians = np.zeros_like(arrays[0])
    for count in range(len(arrays), 0, -1):
        is_finite = np.isfinite(arrays[count - 1])
        has_count = is_finite if count == len(arrays) else is_finite & np.isinf(arrays[count])
        np.copyto(medians, (arrays[(count - 1) // 2] + arrays[count // 2]) / 2, where=has_count)
        if is_finite.all():
            break
    return medians


@dataclass
class MedianComposite:
    """A source whose pixels are the median, in dB, of the `scenes` that observed them."""

    scenes: list[Scene]  # oldest first

    @property
    def name(self) -> str:
        return self.scenes[-1].name

    @functools.cached_property
    def grid(self) -> Grid:
        return compute_union_grid(self.name, [scene.grid for scene in reversed(self.scenes)])

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(sorted({band for scene in self.scenes for band in scene.bands}, reverse=True))

    @property
    def acquisition(self) -> Acquisition:
        return self.scenes[-1].acquisition

    @property
    def row_bytes(self) -> int:
        return sum(scene.row_bytes for scene in self.scenes)

    @property
    def metadata(self) -> SourceMetadata:
        scene_metadata = [scene.metadata for scene in self.scenes]
        return replace(
            scene_metadata[-1],
            simulated=any(metadata.simulated for metadata in scene_metadata),
            bands=[band for metadata in scene_metadata for band in metadata.bands],
            baseline=[metadata.date for metadata in scene_metadata],
            preprocessed_from=[name for metadata in scene_metadata for name in metadata.preprocessed_from],
        )

    def read(self, grid: Grid, window: PixelWindow, bands: tuple[str, ...]) -> BackscatterBlock:
        arrays_by_band: dict[str, list[Array]] = {band: [] for band in bands}
        status = np.full(window.shape, PixelStatus.NO_DATA, "uint8")
        for scene in self.scenes:
            if scene_bands := tuple(band for band in bands if band in scene.bands):
                pixels = scene.read(grid, window, scene_bands)
                np.copyto(pixels.backscatter, np.inf, where=~pixels.observed)
                np.maximum(status, pixels.status, out=status)
                for band, channel in zip(scene_bands, pixels.backscatter, strict=True):
                    arrays_by_band[band].append(channel)
        backscatter = np.stack([compute_median(arrays_by_band[band]) for band in bands])
        status[np.logical_and.reduce([np.isfinite(arrays_by_band[band][0]) for band in bands])] = PixelStatus.OBSERVED
        return BackscatterBlock(backscatter, status)


def to_source(scenes: list[Scene]) -> BackscatterSource:
    return scenes[0] if len(scenes) == 1 else MedianComposite(scenes)
