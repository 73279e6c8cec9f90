"""Convert a chip to a network's input. Calibrated scenes are scaled by fixed physical constants only."""

import cv2
import numpy as np

from floodcore.sar.chip import Chip
from floodcore.sar.filters import apply_lee_filter, compute_masked_mean
from floodcore.sar.units import DUAL_POLARISATIONS, to_db, to_power
from floodcore.types import Array

LAND_DB = {"VV": -10.0, "VH": -17.0}
CLIP_RANGE_DB = {"VV": (-28.0, 4.0), "VH": (-33.0, -3.0)}  # from the thermal noise floor to bright buildings
SCALE_DB = 6.0
MISSING_BAND_VALUE = 3.0  # above any clipped value, so that the network can detect a missing polarisation
PRE_EVENT_WATER_MAX_DB = {"VV": -18.0, "VH": -24.0}
BYTE_SCALE, BYTE_ZERO = 40, 128  # an input value `x` is the byte 40 * x + 128, so that a step is 0.15 dB
UNOBSERVED_PIXEL = np.uint32(BYTE_ZERO * 0x01010101)  # the four bytes of an unobserved pixel
STRIP_ROWS = 32  # small enough to stay in the CPU cache between operations


def select_preferred_band(chip: Chip) -> Chip:
    """Return `chip` with one band, preferring VH, which is less sensitive to wind."""
    return chip.select_band("VH") if len(chip.bands) > 1 else chip


def despeckle_chip(chip: Chip) -> list[Array]:
    """Return both dates of the single-band `chip` after a 5 x 5 Lee filter, in the chip's units."""
    dates = (chip.before[0], chip.after[0])
    if chip.is_grayscale:
        return [apply_lee_filter(date, chip.valid) for date in dates]
    return [to_db(np.maximum(apply_lee_filter(to_power(np.clip(date, -60, 30)), chip.valid), 1e-6)) for date in dates]


def _scale_backscatter(backscatter_db: Array, band: str, out: Array | None = None) -> Array:
    scaled = np.clip(backscatter_db, *CLIP_RANGE_DB[band], out=out)
    scaled -= LAND_DB[band]
    scaled *= 1 / SCALE_DB
    return scaled


def _standardize_image(image: Array, stats: tuple[float, float]) -> Array:
    return np.clip((image - stats[0]) / (1.5 * stats[1]), -4, 4)


def _stack_channels(channels: list[Array], valid: Array) -> Array:
    """Stack `channels` on the last axis, with 0 (typical land) where `valid` is false."""
    stack = cv2.merge(channels)
    if not valid.all():
        stack[~valid] = 0
    return stack


def build_tile_channels(chip: Chip) -> Array:
    """Return (4, rows, cols) channels: VV and VH on both dates, or 8-bit dates both scaled and standardised."""
    channels = np.empty((4, *chip.valid.shape), "float32")
    for index, date in enumerate((chip.before, chip.after)):
        if chip.is_grayscale:
            channels[index] = date[0] / 64 - 2
            channels[index + 2] = _standardize_image(date[0], chip.normalization_stats[index])
            continue
        for band, channel in zip(DUAL_POLARISATIONS, channels[index::2], strict=True):
            if band not in chip.bands:
                channel[:] = MISSING_BAND_VALUE
                continue
            for top in range(0, len(channel), STRIP_ROWS):
                rows = slice(top, top + STRIP_ROWS)
                _scale_backscatter(date[chip.bands.index(band), rows], band, channel[rows])
    if not chip.valid.all():
        np.copyto(channels, 0, where=~chip.valid)
    return channels


def build_tile_input(chip: Chip) -> Array:
    """Return the result of `build_tile_channels` in the channels-last layout of Keras."""
    return cv2.merge(list(build_tile_channels(chip)))


def encode_tile_input(chip: Chip) -> Array:
    """Return the result of `build_tile_input` for a calibrated `chip` as bytes, in a fraction of the time."""
    channels = []
    for band in DUAL_POLARISATIONS:
        if band not in chip.bands:
            channels += [np.full(chip.valid.shape, BYTE_ZERO + BYTE_SCALE * MISSING_BAND_VALUE, "uint8")] * 2
            continue
        gain = BYTE_SCALE / SCALE_DB
        offset = BYTE_ZERO - gain * LAND_DB[band]
        low, high = (round(gain * limit + offset) for limit in CLIP_RANGE_DB[band])
        for date in (chip.before, chip.after):
            backscatter_db = date[chip.bands.index(band)]
            channel = cv2.addWeighted(backscatter_db, gain, backscatter_db, 0, offset, dtype=cv2.CV_8U)
            channels.append(channel.clip(np.uint8(low), np.uint8(high), out=channel))
    pixels = cv2.merge(channels)
    if not chip.valid.all():
        np.copyto(pixels.view("uint32")[..., 0], UNOBSERVED_PIXEL, where=~chip.valid)
    return pixels


def decode_tile_input(pixels: Array, valid: Array, bands: tuple[str, ...]) -> Chip:
    """Return the chip that `encode_tile_input` encoded as `pixels`, within `CLIP_RANGE_DB` and rounded to a step."""
    dates = np.empty((2, len(bands), *valid.shape), "float32")
    channels = cv2.split(pixels)
    for band_index, band in enumerate(bands):
        table = (np.arange(256, dtype="float32") - BYTE_ZERO) * (SCALE_DB / BYTE_SCALE) + LAND_DB[band]
        for date_index, date in enumerate(dates):
            cv2.LUT(channels[2 * DUAL_POLARISATIONS.index(band) + date_index], table, date[band_index])
    return Chip(dates[0], dates[1], valid, bands)


def build_patch_input(chip: Chip) -> Array:
    """Return a (rows, cols, 2) image of one polarisation on both dates, Lee-filtered and normalised."""
    chip = select_preferred_band(chip)
    dates = despeckle_chip(chip)
    if chip.is_grayscale:
        channels = [
            _standardize_image(date, stats) for date, stats in zip(dates, chip.normalization_stats, strict=True)
        ]
    else:
        channels = [_scale_backscatter(date, chip.bands[0]) for date in dates]
    return _stack_channels(channels, chip.valid)


def extract_patches(image: Array, rows: Array, cols: Array) -> Array:
    """Return the (n, 3, 3, 2) patches centred on `rows` and `cols`, which must not be on the border of `image`."""
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3, image.shape[2]))
    return windows[rows - 1, cols - 1, 0]


def detect_pre_event_water(chip: Chip) -> Array:
    """Return a mask of pre-event water from a fixed threshold, for models that do not predict it."""
    if chip.is_grayscale:
        return np.zeros_like(chip.valid)
    chip = select_preferred_band(chip)
    return (
        compute_masked_mean(chip.before[0], chip.valid, np.ones((5, 5), "float32"))
        < PRE_EVENT_WATER_MAX_DB[chip.bands[0]]
    )
