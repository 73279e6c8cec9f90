"""A before and an after source on one grid."""

from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

import shapely

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.messages.catalog import Message
from floodcore.sar.chip import Chip
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.scenes import artifacts, interference
from floodcore.scenes.source import BackscatterSource, SourceMetadata
from floodcore.types import Array
from floodcore.utils import serialization


@dataclass(frozen=True, kw_only=True)
class PairMetadata:
    pre: SourceMetadata
    post: SourceMetadata
    bands: tuple[str, ...]
    width: int
    height: int
    georeferenced: bool
    coverage: float
    area_beyond_m2: float = 0.0


@dataclass
class ScenePair:
    """A before and an after source that were validated against each other, as `open_pair` returns them."""

    before: BackscatterSource
    after: BackscatterSource
    grid: Grid  # that of the after scene, cropped to the area
    bands: tuple[str, ...]
    area: shapely.Geometry | None = None  # in the grid's pixels
    warnings: list[Message] = field(default_factory=list)
    coverage: float = 1.0  # estimated fraction of the grid that was observed on both dates
    normalization_stats: tuple[tuple[float, float], ...] = ()
    aoi_outside_m2: float = 0.0  # the part of the area that lies outside the after scene
    observed_window: PixelWindow | None = None  # contains observed pixels; set if the sample windows contain none
    _stripe_cache: artifacts.BlockMaskCache = field(
        default_factory=lambda: artifacts.BlockMaskCache(interference.PADDING_PX), repr=False
    )

    def read(self, window: PixelWindow) -> Chip:
        if self.is_grayscale or not window.size:
            return self._read_window(window)
        full_extent = self.grid.window
        padded_window = window.align(artifacts.CELL_SIZE_PX).pad(interference.HALO_PX) & (
            full_extent | window.align(artifacts.CELL_SIZE_PX)
        )
        padded_chip = self._read_window(padded_window)
        chip = padded_chip.apply_transform(itemgetter(window.get_slices_in(padded_window)))
        if (cells := interference.find_candidate_cells(padded_chip)).any():
            candidate_window = artifacts.compute_cell_bounds(cells, padded_window)
            chip.valid[
                self._stripe_cache.read(window, candidate_window, full_extent, self.bands, self._find_stripes)
            ] = False
        return chip

    def _find_stripes(self, window: PixelWindow) -> Array:
        return interference.detect_stripes(self._read_window(window))

    def _read_window(self, window: PixelWindow) -> Chip:
        before = self.before.read(self.grid, window, self.bands)
        after = self.after.read(self.grid, window, self.bands)
        return Chip(
            before.backscatter,
            after.backscatter,
            before.observed & after.observed,
            self.bands,
            self.normalization_stats,
        )

    def select_bands(self, bands: tuple[str, ...]) -> ScenePair:
        return replace(self, bands=bands)

    @property
    def is_grayscale(self) -> bool:
        return self.bands == (GRAYSCALE_BAND,)

    @property
    def overlap_window(self) -> PixelWindow:
        return self.grid.window & self.grid.compute_window(self.before.grid)

    def sample_chips(self, size: int, count: int) -> list[Chip]:
        """Return the chips with valid pixels among `count` x `count` evenly spaced windows of `size` pixels."""
        chips = (
            self.read(window) for window in (self.observed_window or self.overlap_window).sample_windows(size, count)
        )
        return [chip for chip in chips if chip.valid.any()]

    @property
    def metadata(self) -> PairMetadata:
        return PairMetadata(
            pre=self.before.metadata,
            post=self.after.metadata,
            bands=self.bands,
            width=self.grid.width,
            height=self.grid.height,
            georeferenced=bool(self.grid.crs),
            coverage=round(self.coverage, 3),
            area_beyond_m2=self.aoi_outside_m2,
        )

    def describe(self) -> dict[str, Any]:
        """Return the metadata and warnings of the pair, as `floodcore inspect --json` prints them."""
        return {**serialization.to_json(self.metadata), "bands": list(self.bands), "warnings": self.warnings}
