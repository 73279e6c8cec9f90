"""Estimate the translation between the two dates of a pair, by cross-correlation of their texture."""

import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.sar.chip import Chip
from floodcore.scenes.source import BackscatterBlock
from floodcore.types import Array

if TYPE_CHECKING:
    from floodcore.scenes.pair import ScenePair

LOCAL_RADIUS_PX = 24  # pixels
WIDE_WINDOW_SIZE_PX = 1536
WIDE_WINDOW_COUNT = 3
MIN_WINDOW_SIZE_PX = 32
MAX_WIDE_SAMPLES = 384  # per axis: a larger window is downsampled
MIN_OVERLAP = 0.15  # of the observed pixels, at a candidate shift
MIN_PEAK_SCORE = 7.0  # in robust standard deviations of the correlation surface
MIN_PEAK_RATIO = 2.0  # to the score at zero shift


def _filter_band_pass(values: Array, valid: Array) -> Array:
    filled = np.where(valid, values, np.median(values[valid]))
    return cv2.GaussianBlur(filled, (0, 0), 1.2) - cv2.GaussianBlur(filled, (0, 0), 6)


def _estimate_local_shift(chips: list[Chip]) -> float | None:
    """Return the shift up to LOCAL_RADIUS, or None if the mean correlation of `chips` has no distinct peak."""
    inner = np.s_[LOCAL_RADIUS_PX:-LOCAL_RADIUS_PX, LOCAL_RADIUS_PX:-LOCAL_RADIUS_PX]
    surfaces = [
        cv2.matchTemplate(
            _filter_band_pass(chip.before[0], chip.valid),
            _filter_band_pass(chip.after[0], chip.valid)[inner],
            cv2.TM_CCOEFF_NORMED,
        )
        for chip in chips
        if chip.valid.mean() > 0.95 and min(chip.valid.shape) > 4 * LOCAL_RADIUS_PX
    ]
    if not surfaces or (surface := np.mean(surfaces, 0)).max() < max(0.15, 5 * surface.std()):
        return None
    if surface.max() < 1.15 * surface[LOCAL_RADIUS_PX, LOCAL_RADIUS_PX]:
        return 0.0
    return float(np.hypot(*np.subtract(np.unravel_index(surface.argmax(), surface.shape), LOCAL_RADIUS_PX)))


def _extract_texture(pixels: BackscatterBlock, factor: int) -> tuple[Array, Array]:
    """Return band-passed backscatter with unit local variance, downsampled by `factor`, and its validity mask.

    Normalising the variance keeps one bright target or shoreline from dominating the correlation.
    """
    weight = pixels.observed.astype("float32")
    total = np.where(pixels.observed, pixels.backscatter, 0).mean(0, dtype="float32")
    scale = 1 / factor
    weight, total = (cv2.resize(band, None, None, scale, scale, cv2.INTER_AREA) for band in (weight, total))
    mask = (weight > 0.5).astype("float32")

    def apply_masked_blur(values: Array, sigma: float) -> Array:
        return cv2.GaussianBlur(values * mask, (0, 0), sigma) / np.maximum(cv2.GaussianBlur(mask, (0, 0), sigma), 1e-3)

    values = total / np.maximum(weight, 1e-3)
    texture = apply_masked_blur(values, 0.7) - apply_masked_blur(values, 2.5)
    return mask * texture / np.sqrt(apply_masked_blur(texture**2, 4) + 1e-3), mask


def _compute_cross_correlation(first: Array, second: Array) -> Array:
    """Return the cross-correlation at every shift. Zero shift is at [0, 0], and negative shifts wrap around."""
    shape = [cv2.getOptimalDFTSize(2 * size) for size in first.shape]
    spectra = [cv2.dft(np.pad(a, [(0, shape[0] - a.shape[0]), (0, shape[1] - a.shape[1])])) for a in (first, second)]
    return cv2.idft(cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True), flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)


def _score_shifts(pair: ScenePair, window: PixelWindow) -> tuple[float, float, float]:
    """Return the best shift in `window` in pixels, its score, and the score at zero shift."""
    if min(window.shape) < MIN_WINDOW_SIZE_PX:
        return 0.0, 0.0, 0.0
    factor = math.ceil(math.sqrt(window.size) / MAX_WIDE_SAMPLES)
    (before, before_mask), (after, after_mask) = (
        _extract_texture(source.read(pair.grid, window, pair.bands), factor) for source in (pair.before, pair.after)
    )
    overlap = _compute_cross_correlation(before_mask, after_mask)
    is_candidate = overlap > max(MIN_OVERLAP * overlap.max(), 1000)
    if not is_candidate.any():
        return 0.0, 0.0, 0.0
    scores = is_candidate * _compute_cross_correlation(before, after) / np.sqrt(np.maximum(overlap, 1))
    scores /= max(1.48 * np.median(np.abs(scores[is_candidate])), 1)  # 1 is the deviation for white noise
    peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
    shift = factor * np.hypot(*np.minimum(peak, scores.shape - peak))
    return float(shift), float(scores.max()), float(scores[np.ix_([-1, 0, 1], [-1, 0, 1])].max())


def _select_wide_windows(pair: ScenePair) -> list[PixelWindow]:
    """Return the windows with most pixels observed on both dates. They extend beyond the pair's area, for context."""
    scenes_extent = pair.grid.compute_window(pair.after.grid) | pair.grid.compute_window(pair.before.grid)
    extent = pair.observed_window or pair.overlap_window
    padding = max(WIDE_WINDOW_SIZE_PX - max(extent.shape), 0) // 2
    windows = (extent.pad(padding) & scenes_extent).sample_windows(WIDE_WINDOW_SIZE_PX, 4)

    def count_valid_pixels(window: PixelWindow) -> int:
        samples = (window & pair.overlap_window).sample_windows(8, 3)
        return sum(int(np.count_nonzero(pair.read(sample).valid)) for sample in samples)

    return (
        windows
        if len(windows) <= WIDE_WINDOW_COUNT
        else sorted(windows, key=count_valid_pixels)[::-1][:WIDE_WINDOW_COUNT]
    )


def estimate_shift(pair: ScenePair, chips: list[Chip]) -> float:
    """Return the distance between the dates in pixels, or 0 if there is no evidence of any.

    The wide search runs only if `chips` do not match at any small shift, so most pairs skip it.
    """
    if (shift := _estimate_local_shift(chips)) is not None:
        return shift
    for window in _select_wide_windows(pair):
        shift, peak_score, zero_score = _score_shifts(pair, window)
        if peak_score > MIN_PEAK_SCORE:
            return shift if peak_score > MIN_PEAK_RATIO * zero_score else 0.0
    return 0.0
