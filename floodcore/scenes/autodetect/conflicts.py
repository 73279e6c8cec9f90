"""Find the granules of a product that cover the same region twice, and so belong to different dates."""

import functools

import numpy as np
import shapely

from floodcore.scenes.autodetect import units
from floodcore.scenes.granule import Granule
from floodcore.scenes.scene import Scene
from floodcore.types import Array

MIN_OVERLAP = 0.7  # granules of one date may overlap by less, as adjacent swaths do
MIN_DIFFERENT_FRACTION = 0.7
SAMPLE_SIZE = 16
SAMPLES_PER_AXIS = 6
CACHED_SAMPLE_COUNT = 256


class ConflictIndex:
    """Spatial index of granules that detects conflicts. Stacked granules share a sample grid, so each is read once."""

    def __init__(self, granules: list[Granule]) -> None:
        self._granules = granules
        self._extents = [granules[0].raster.grid.compute_window(granule.raster.grid) for granule in granules]
        self._tree = shapely.STRtree(shapely.box(*np.array(self._extents).T))
        self._read_sample = functools.lru_cache(CACHED_SAMPLE_COUNT)(self._read_sample_uncached)

    def find_first_conflict(self) -> tuple[int, int] | None:
        """Return the indexes of two conflicting granules, if there are any."""
        pairs = ((index, other) for index in range(len(self._granules)) for other in self._list_neighbours(index))
        return next((pair for pair in pairs if pair[0] < pair[1] and self._are_in_conflict(*pair)), None)

    def has_conflict(self, index: int, others: list[int]) -> bool:
        return any(self._are_in_conflict(index, other) for other in set(others) & set(self._list_neighbours(index)))

    def _list_neighbours(self, index: int) -> list[int]:
        return sorted(self._tree.query(self._tree.geometries[index]).tolist())

    def _covers_extent(self, outer: int, inner: int) -> bool:
        return (self._extents[outer] & self._extents[inner]).size >= MIN_OVERLAP * self._extents[inner].size

    def _are_in_conflict(self, *indexes: int) -> bool:
        inner, outer = sorted(indexes, key=lambda index: (self._extents[index].size, index))
        if not self._covers_extent(outer, inner):
            return False
        inner_granule, outer_granule = self._granules[inner], self._granules[outer]
        if inner_granule.acquisition.count_days_from(outer_granule.acquisition):
            return units.has_same_extent(inner_granule, outer_granule) or self._have_different_pixels(inner, outer)
        are_dated = inner_granule.acquisition.time and outer_granule.acquisition.time
        return self._have_different_pixels(inner, outer) and (
            not are_dated or units.has_same_extent(inner_granule, outer_granule)
        )

    def _have_different_pixels(self, inner: int, outer: int) -> bool:
        """Return whether two granules differ where both are observed, unlike duplicates or slices of one pass."""
        inner_bands, outer_bands = (
            {str(band.name) for band in self._granules[index].bands} for index in (inner, outer)
        )
        if not (shared_bands := inner_bands & outer_bands):
            return False
        if not self._granules[inner].raster.grid.crs:
            return True
        neighbours = self._list_neighbours(inner)
        anchor = next(
            index for index in neighbours if self._covers_extent(index, inner) and self._covers_extent(inner, index)
        )
        (first, is_inside), (second, _) = (self._read_sample(i, anchor, min(shared_bands)) for i in (inner, outer))
        observed_count = np.count_nonzero(is_inside & (np.isfinite(first) | np.isfinite(second)))
        return bool(np.count_nonzero(np.abs(first - second) > 0.01) > MIN_DIFFERENT_FRACTION * observed_count)

    def _read_sample_uncached(self, index: int, anchor: int, band: str) -> tuple[Array, Array]:
        """Sample a granule on the grid of `anchor`. Return its values, NaN if unobserved, and a mask of its extent."""
        grid = self._granules[anchor].raster.grid
        scene = Scene("", [self._granules[index]])
        extent = grid.compute_window(scene.grid)
        values, masks = [], []
        for window in grid.window.sample_windows(SAMPLE_SIZE, SAMPLES_PER_AXIS):
            pixels = scene.read(grid, window, (band,))
            values.append(np.where(pixels.observed, pixels.backscatter[0], np.nan))
            rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
            masks.append(extent.contains(columns, rows))
        return np.concatenate(values, None), np.concatenate(masks, None)
