"""A scene: the mosaic of the granules of one date, readable in dB on any grid."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.resampling import Resampler, compute_source_window
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import check_raster_size
from floodcore.sar.units import DUAL_POLARISATIONS, GRAYSCALE_BAND, to_db, to_power
from floodcore.scenes import artifacts
from floodcore.scenes.autodetect.filenames import Acquisition
from floodcore.scenes.band import BackscatterBand
from floodcore.scenes.granule import Granule
from floodcore.scenes.source import BackscatterBlock, BandMetadata, PixelStatus, SourceMetadata
from floodcore.types import Array

MIN_DECIMATION_RATIO = 8  # a grid this many times coarser than a file is a preview, so the read is decimated


def compute_union_grid(name: str, grids: list[Grid]) -> Grid:
    """Return the first of `grids`, extended to cover all of them. `name` identifies the scene in errors."""
    grid = grids[0].crop(functools.reduce(PixelWindow.__or__, map(grids[0].compute_window, grids)))
    check_raster_size(name, grid)
    return grid


PRODUCTS_TAG = "FLOODCORE_PRODUCTS"  # written by `preprocess`: the names of the raw products, comma-separated


@dataclass(frozen=True)
class _GranulePosition:
    """The position of a granule on a target grid."""

    footprint: PixelWindow
    shift: tuple[int, int] | None  # row and column offset to the granule, if both grids are aligned
    ratio: float  # pixel size of the grid divided by that of the granule

    @staticmethod
    def from_grids(granule_grid: Grid, grid: Grid) -> _GranulePosition:
        shift = grid.compute_offset_to(granule_grid)
        footprint = granule_grid.window.translate(-shift[0], -shift[1]) if shift else grid.compute_window(granule_grid)
        return _GranulePosition(
            footprint, shift, abs(grid.transform.a) if not grid.crs else grid.pixel_m / granule_grid.pixel_m
        )


class _GranuleBlock(NamedTuple):
    """The pixels that one granule contributes to a window."""

    window: PixelWindow
    indexes: list[int]  # of its bands, among the requested bands
    pixels: BackscatterBlock


@dataclass
class Scene:
    """The mosaic of the granules of one date. Where they overlap, the first that observed a pixel takes precedence."""

    name: str
    granules: list[Granule]
    paths: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    override_date: str | None = None
    _positions: dict[Grid, list[_GranulePosition]] = field(default_factory=dict, init=False, repr=False)

    @property
    def bands(self) -> tuple[str, ...]:
        band_names = {band.name for granule in self.granules for band in granule.bands}
        return tuple(name for name in (*DUAL_POLARISATIONS, GRAYSCALE_BAND) if name in band_names)

    @property
    def acquisition(self) -> Acquisition:
        return next((granule for granule in self.granules if granule.acquisition.time), self.granules[0]).acquisition

    @property
    def times(self) -> list[datetime]:
        """The known acquisition times of the granules, sorted."""
        return sorted(granule.acquisition.time for granule in self.granules if granule.acquisition.time)

    @property
    def date(self) -> str | None:
        time = self.acquisition.time
        return self.override_date or (time.date().isoformat() if time else None)

    @functools.cached_property
    def grid(self) -> Grid:
        return compute_union_grid(self.name, [granule.raster.grid for granule in self.granules])

    @property
    def row_bytes(self) -> int:
        rasters = [granule.raster for granule in self.granules]
        striped = [raster for raster in rasters if raster.is_striped and raster.grid.width > 2048]
        return sum(raster.grid.width * raster.count * raster.dtype.itemsize for raster in striped)

    @property
    def metadata(self) -> SourceMetadata:
        return SourceMetadata(
            name=self.name,
            paths=self.paths,
            date=self.date,
            relative_orbit=self.acquisition.orbit,
            direction=self.acquisition.direction,
            simulated=any(granule.raster.tags.get("SIMULATED") == "yes" for granule in self.granules),
            width=self.grid.width,
            height=self.grid.height,
            pixel_m=round(self.grid.pixel_m, 1) if self.grid.crs else None,
            bands=[_build_band_metadata(granule, band) for granule in self.granules for band in granule.bands],
            ignored=self.ignored,
            preprocessed_from=[
                name
                for granule in self.granules
                for name in granule.raster.tags.get(PRODUCTS_TAG, "").split(",")
                if name
            ],
        )

    def _iter_blocks(self, grid: Grid, window: PixelWindow, bands: tuple[str, ...]) -> Iterator[_GranuleBlock]:
        if grid not in self._positions:
            self._positions[grid] = [
                _GranulePosition.from_grids(granule.raster.grid, grid) for granule in self.granules
            ]
        for granule, position in zip(self.granules, self._positions[grid], strict=True):
            granule_bands = [band for name in bands for band in granule.bands if band.name == name]
            overlap = window & position.footprint
            if not granule_bands or not overlap.size:
                continue
            if position.shift:
                pixels = granule.read(granule_bands, overlap.translate(*position.shift))
            else:
                pixels = _resample_granule(granule, granule_bands, grid, overlap, position.ratio)
            yield _GranuleBlock(overlap, [bands.index(str(band.name)) for band in granule_bands], pixels)

    def read(self, grid: Grid, window: PixelWindow, bands: tuple[str, ...]) -> BackscatterBlock:
        blocks = self._iter_blocks(grid, window, bands)
        first_blocks = list(itertools.islice(blocks, 1))
        for _, _, pixels in first_blocks:
            if pixels.backscatter.shape == (len(bands), *window.shape) and not pixels.status.any():
                return pixels
        return _mosaic_blocks(itertools.chain(first_blocks, blocks), window, bands)


def _mosaic_blocks(blocks: Iterable[_GranuleBlock], window: PixelWindow, bands: tuple[str, ...]) -> BackscatterBlock:
    backscatter = np.zeros((len(bands), *window.shape), "float32")
    is_observed = np.zeros(backscatter.shape, bool)
    zeros = np.zeros(backscatter.shape, bool)
    status = np.full(window.shape, PixelStatus.NO_DATA, "uint8")
    for overlap, indexes, pixels in blocks:
        slices = overlap.get_slices_in(window)[1:]
        np.maximum(status[slices], pixels.status, out=status[slices])
        for band, channel in zip(indexes, pixels.backscatter, strict=True):
            index = (band, *slices)
            is_new = pixels.observed & ~is_observed[index]
            np.copyto(backscatter[index], channel, where=True if is_new.all() else is_new)
            is_observed[index] |= is_new
            if len(indexes) < len(bands) and pixels.status.any():
                zeros[index] |= (channel == artifacts.CLIPPED_DB) & (pixels.status == PixelStatus.NO_DATA.value)
    if zeros.any():
        _restore_clipped_water(bands, backscatter, is_observed, zeros)
    status *= ~np.logical_and.reduce(is_observed)
    return BackscatterBlock(backscatter, status)


def _restore_clipped_water(bands: tuple[str, ...], backscatter: Array, is_observed: Array, zeros: Array) -> None:
    """Mark as observed, in place, the `zeros` of one polarisation where the other polarisation shows water."""
    for band_index, other_index in ((0, 1), (1, 0)):
        water = (
            zeros[band_index]
            & ~is_observed[band_index]
            & is_observed[other_index]
            & (backscatter[other_index] < artifacts.CLIPPED_WATER_MAX_DB[bands[other_index]])
        )
        backscatter[band_index][water] = artifacts.CLIPPED_DB
        is_observed[band_index] |= water


def _build_band_metadata(granule: Granule, band: BackscatterBand) -> BandMetadata:
    raster = granule.raster
    return BandMetadata(
        file=raster.file.name,
        band=band.index,
        polarisation=str(band.name),
        polarisation_from=band.name_source,
        units=str(band.units),
        units_from=band.units_source,
        nodata=None if raster.nodata is None else str(raster.nodata),
        masks=[f"band {mask.index}" if mask.raster is raster else mask.raster.file.name for mask in granule.masks],
        scale=band.scale,
        offset=band.offset,
    )


def _resample_granule(
    granule: Granule, bands: list[BackscatterBand], grid: Grid, window: PixelWindow, ratio: float
) -> BackscatterBlock:
    """Resample `granule` to `window` of `grid`, averaging power over observed pixels so that nodata leaves no seam."""
    granule_grid = granule.raster.grid
    source_window, _ = compute_source_window(granule_grid, grid, window, padding=round(ratio) + 2)
    if not source_window.size:
        return BackscatterBlock(
            np.zeros((len(bands), *window.shape), "float32"), np.full(window.shape, PixelStatus.NO_DATA, "uint8")
        )
    step = int(ratio / 2) if ratio >= MIN_DECIMATION_RATIO else 1
    kernel_size = round(ratio / step)
    resampler = Resampler.from_grids(granule_grid, grid, window).fit_to_step(source_window, step)
    pixels = granule.read(bands, source_window, step)
    channels = pixels.backscatter

    def resample_nearest(channel: Array) -> Array:
        return resampler.resample_nearest(channel, PixelStatus.NO_DATA.value)

    def resample_mean(channel: Array) -> Array:
        return resampler.resample_average(channel, kernel_size)

    status = resample_nearest(pixels.status)
    if abs(ratio - 1) < 0.02 and granule_grid.crs == grid.crs:  # the same pixels but for rounding: keep them sharp
        return BackscatterBlock(np.stack([resample_nearest(channel) for channel in channels]), status)
    np.copyto(channels, 0 if granule.is_grayscale else -np.inf, where=~pixels.observed)
    weight = np.maximum(resample_mean(pixels.observed.astype("float32")), 1e-6)
    means = np.stack(
        [resample_mean(channel if granule.is_grayscale else to_power(channel)) / weight for channel in channels]
    )
    return BackscatterBlock(means if granule.is_grayscale else to_db(np.maximum(means, 1e-7)), status)
