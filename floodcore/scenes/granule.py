"""One file of a scene, read in dB with the status of each pixel."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.io.raster import RasterReader
from floodcore.sar.units import DUAL_POLARISATIONS, GRAYSCALE_BAND
from floodcore.scenes import artifacts
from floodcore.scenes.autodetect import filenames, statistics
from floodcore.scenes.band import BackscatterBand
from floodcore.scenes.grayscale import GrayscaleMapping
from floodcore.scenes.masks import MaskBand
from floodcore.scenes.source import BackscatterBlock, PixelStatus
from floodcore.types import Array

MAX_STRIP_WIDTH_PX = 512
FLOAT32_MAX = float(np.finfo("float32").max)


def _find_candidate_cells(band: BackscatterBand, pixels: BackscatterBlock) -> Array:
    """Return the border-noise candidates of the first band of `pixels`. All bands share one swath edge."""
    limits_db = statistics.convert_to_db(np.array(band.clip_limits), str(band.units))
    allowed_constants_db = np.append(limits_db, band.offset or artifacts.CLIPPED_DB) if band.is_speckled else None
    return artifacts.find_candidate_cells(pixels.backscatter[0], pixels.observed, str(band.name), allowed_constants_db)


def _to_float32(value: float) -> np.float32:
    return np.float32(np.clip(value, -FLOAT32_MAX, FLOAT32_MAX))


def _get_plausible_range(band: BackscatterBand) -> tuple[float, float]:
    return statistics.PLAUSIBLE_RANGE_DB if band.units == "db" else (-0.5, 1e6)


def _unpack_values(band: BackscatterBand, values: Array) -> None:
    if (band.scale, band.offset) != (1, 0):
        values *= band.scale
        values += band.offset


def _to_db(band: BackscatterBand, channel: Array, measured: Array) -> None:
    """Convert the unpacked `channel` to dB in place, and clear its constant fill regions in `measured`."""
    for gap in artifacts.find_constant_gaps(channel, band.units):
        measured &= ~gap
    if band.units in ("power", "amplitude"):
        channel[:] = statistics.convert_to_db(channel, band.units)


@dataclass
class Granule:
    """One raster of a scene, with its backscatter bands and masks."""

    raster: RasterReader
    bands: list[BackscatterBand] = field(default_factory=list)
    masks: list[MaskBand] = field(default_factory=list)
    grayscale_mapping: GrayscaleMapping | None = None  # set for an 8-bit image
    _strip_cache: artifacts.BlockMaskCache = field(
        default_factory=lambda: artifacts.BlockMaskCache(MAX_STRIP_WIDTH_PX), init=False, repr=False
    )

    def __getstate__(self) -> dict[str, object]:
        """Return the state without the band samples, which cluster workers do not need."""
        return self.__dict__ | {"bands": [replace(band, sample=band.sample[:0]) for band in self.bands]}

    @functools.cached_property
    def acquisition(self) -> filenames.Acquisition:
        return filenames.parse_acquisition(self.raster.file, self.raster.tags)

    @property
    def is_grayscale(self) -> bool:
        return self.bands[0].name == GRAYSCALE_BAND

    def read(self, bands: list[BackscatterBand], window: PixelWindow, step: int = 1) -> BackscatterBlock:
        """Read `bands` in `window` of the grid of the file, decimated by `step`."""
        if step > 1 or not all(band.name in DUAL_POLARISATIONS and band.units for band in bands):
            return self._read_window(bands, window, step)
        full_extent = self.raster.grid.window
        padded_window = window.align(8).pad(artifacts.HALO_PX) & full_extent
        pixels = self._read_window(bands, padded_window)
        status = pixels.status[window.get_slices_in(padded_window)]
        if (cells := _find_candidate_cells(bands[0], pixels)).any():
            key = tuple(band.index for band in bands)
            compute_mask = functools.partial(self._find_strips, bands)
            status[
                self._strip_cache.read(
                    window, artifacts.compute_cell_bounds(cells, padded_window), full_extent, key, compute_mask
                )
            ] = PixelStatus.NO_DATA
        return BackscatterBlock(pixels.backscatter[window.get_slices_in(padded_window)], status)

    def _find_strips(self, bands: list[BackscatterBand], window: PixelWindow) -> Array:
        pixels = self._read_window(bands, window)
        cells = _find_candidate_cells(bands[0], pixels)
        return artifacts.find_edge_strips(pixels.backscatter[0], pixels.observed, str(bands[0].name), cells)

    def _read_window(self, bands: list[BackscatterBand], window: PixelWindow, step: int = 1) -> BackscatterBlock:
        values = self.raster.read([band.index for band in bands], window, "float32", step)
        if self.grayscale_mapping:
            valid = self._is_not_nodata(values[0]) & self.grayscale_mapping.apply(values[0], window, step)
        else:
            valid = self._calibrate_bands(bands, values)
        if self.raster.has_mask:
            valid &= self.raster.read_mask(window, step)
        status = (~valid).view("uint8")
        for mask in self.masks:
            np.maximum(status, mask.read(self.raster, window, step), out=status)
        return BackscatterBlock(values, status)

    def _is_not_nodata(self, raw: Array) -> Array:
        nodata = self.raster.nodata
        if nodata is None or not np.isfinite(nodata):
            return np.ones(raw.shape, bool)
        return np.asarray(raw != _to_float32(nodata))

    def _calibrate_bands(self, bands: list[BackscatterBand], values: Array) -> Array:
        """Convert the raw `values` to dB in place, and return the mask of pixels that are measured in every band."""
        if all(map(self._is_fully_valid, bands, values, strict=True)):
            valid = np.ones(values.shape[1:], bool)
            for band, channel in zip(bands, values, strict=True):
                _unpack_values(band, channel)
                _to_db(band, channel, valid)
            return valid
        zeros = [channel == 0 for channel in values]
        measured = [
            self._calibrate_band(band, channel, zero) for band, channel, zero in zip(bands, values, zeros, strict=True)
        ]
        for index, (band, zero) in enumerate(zip(bands, zeros, strict=True)):
            if zero.any():
                measured[index] |= self._find_valid_zeros(bands, values, measured, index, zero)
                if band.units != "db" and not band.offset:
                    values[index][zero] = artifacts.CLIPPED_DB
        return functools.reduce(np.logical_and, measured)

    def _is_fully_valid(self, band: BackscatterBand, raw: Array) -> bool:
        """Return whether `raw` has only valid values. This fast path needs little more than its minimum and maximum."""
        extremes = np.array([raw.min(), raw.max()])
        nodata_values = [
            _to_float32(nodata_value)
            for nodata_value in (0, self.raster.nodata, *band.fill_values)
            if nodata_value is not None
        ]
        if any(
            (raw == nodata_value).any() for nodata_value in nodata_values if extremes[0] <= nodata_value <= extremes[1]
        ):
            return False
        _unpack_values(band, extremes)
        low, high = _get_plausible_range(band)
        return bool(low < extremes.min() and extremes.max() < high)

    def _calibrate_band(self, band: BackscatterBand, channel: Array, zero: Array) -> Array:
        measured = self._is_not_nodata(channel) & ~zero
        for fill in band.fill_values:
            measured &= channel != np.float32(fill)
        _unpack_values(band, channel)
        low, high = _get_plausible_range(band)
        measured &= (channel > low) & (channel < high)
        _to_db(band, channel, measured)
        return measured

    def _find_valid_zeros(
        self, bands: list[BackscatterBand], values: Array, measured: list[Array], index: int, zero: Array
    ) -> Array:
        """Return the `zero` pixels of band `index` that are measurements rather than nodata.

        Zero can also be a quantization level of packed values, or water after noise removal.
        """
        band = bands[index]
        is_linear = band.units in ("power", "amplitude") and not band.offset
        is_quantization_level = (
            not is_linear and self.raster.nodata != 0 and (band.offset or self.raster.dtype.kind != "f")
        )
        valid_zeros = np.zeros_like(zero)
        if (
            band.name not in DUAL_POLARISATIONS
            or not (is_linear or is_quantization_level)
            or not any(is_measured.any() for is_measured in measured)
        ):
            return valid_zeros
        if is_quantization_level and any(mask.valid_rule == "nonzero" for mask in self.masks):
            return zero  # the validity mask already marks the missing pixels
        scattered_zeros = artifacts.find_scattered_zeros(zero, measured[index])
        if is_quantization_level:
            valid_zeros |= scattered_zeros
        elif scattered_zeros.any():
            valid_zeros |= scattered_zeros & artifacts.find_noise_floor_regions(
                values[index], measured[index], str(band.name)
            )
        # The other polarisation shows whether the pixel was observed, and whether it is water.
        for other_band, channel, is_measured in zip(bands, values, measured, strict=True):
            if other_band is not band and (is_linear or band.offset < artifacts.CLIPPED_WATER_MAX_DB["VV"]):
                valid_zeros |= is_measured & (
                    scattered_zeros | zero & (channel < artifacts.CLIPPED_WATER_MAX_DB[str(other_band.name)])
                )
        return valid_zeros
