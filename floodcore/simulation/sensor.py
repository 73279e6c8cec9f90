"""Simulate the sensor and its processing: speckle, noise, filters and export artefacts."""

import cv2
import numpy as np
from numpy.random import Generator

from floodcore.sar.chip import Chip, create_grayscale_chip
from floodcore.sar.filters import apply_lee_filter
from floodcore.sar.units import to_db, to_power
from floodcore.simulation.textures import apply_gaussian_blur, generate_fractal_noise, sample_log_uniform
from floodcore.types import Array


def generate_speckle(rng: Generator, shape: tuple[int, ...], looks: float, correlation_px: float) -> Array:
    """Return gamma-distributed gain of mean 1, correlated over `correlation_px` (Wilson-Hilferty approximation)."""
    kernel = cv2.getGaussianKernel(5, correlation_px).astype("float32")
    kernel /= np.sqrt((kernel**2).sum())
    noise = rng.standard_normal((int(np.prod(shape[:-1])), shape[-1]), "float32")
    root = cv2.sepFilter2D(noise, -1, kernel, kernel).reshape(shape) / (3 * looks**0.5) + (1 - 1 / (9 * looks))
    return np.maximum(root * root * root, 1e-3)


def simulate_observation(rng: Generator, power: Array, is_coarse: bool) -> Array:
    """Convert noise-free (date, band, row, column) `power` to observed dB. `is_coarse` means 20 or 30 m pixels."""
    looks = rng.uniform(8, 40) if is_coarse else rng.uniform(4, 6) if rng.random() < 0.75 else rng.uniform(6, 14)
    correlation_px = rng.uniform(0.3, 0.6) if is_coarse else rng.uniform(0.5, 1.0)
    noise_floor = to_power(rng.uniform(-31, -24, (2, 1, 1, 1)).astype("float32"))
    if rng.random() < 0.7:
        noise_floor[1] = noise_floor[0]
    noise_free = np.array([[apply_gaussian_blur(band, correlation_px) for band in date] for date in power])
    observed_db = (noise_free + noise_floor) * generate_speckle(rng, power.shape, looks, correlation_px)
    if rng.random() < 0.65:  # thermal noise removal leaves a long dark tail
        observed_db = np.maximum(observed_db - noise_floor * rng.uniform(0.6, 1.0), 1e-5)
    if rng.random() < 0.25:  # a pixel of misregistration
        observed_db[0] = np.roll(observed_db[0], tuple(rng.integers(-1, 2, 2)), (1, 2))
    for date, probability in zip(observed_db, (0.25, 0.08), strict=True):
        if rng.random() < probability:  # resampled from another grid, perhaps a coarser one
            sigma = rng.uniform(0.35, 0.7) if rng.random() < 0.8 else rng.uniform(0.9, 1.5)
            date[:] = [apply_gaussian_blur(band, sigma) for band in date]
    if rng.random() < 0.35:
        observed_db = apply_speckle_filter(rng, observed_db)
    return to_db(np.maximum(observed_db, 1e-5))


def apply_speckle_filter(rng: Generator, power: Array) -> Array:
    """Return `power` after a randomly selected Lee, boxcar or median filter, as users apply before export."""
    size, random_draw = int(rng.choice([3, 3, 3, 5, 5, 7])), rng.random()
    all_valid = np.ones(power.shape[-2:], bool)

    def smooth_band(band: Array) -> Array:
        if random_draw < 0.55:
            return apply_lee_filter(band, all_valid, size)
        return cv2.blur(band, (size, size)) if random_draw < 0.8 else cv2.medianBlur(band, min(size, 5))

    return np.array([[smooth_band(band) for band in date] for date in power])


def _compute_directional_distance(rng: Generator, size: int, skew: float) -> Array:
    """Return each pixel's signed distance from the centre, along a direction within `skew` radians of an axis."""
    y, x = np.ogrid[:size, :size]
    angle = rng.integers(4) * np.pi / 2 + rng.choice([0, rng.uniform(-skew, skew)])
    return ((x - size / 2) * np.cos(angle) + (y - size / 2) * np.sin(angle)).astype("float32")


def add_interference(rng: Generator, date_db: Array) -> None:
    """Add radio-frequency interference to `date_db` in place: bright, straight stripes, strongest in VH."""
    size = date_db.shape[-1]
    distance = _compute_directional_distance(rng, size, 0.35)
    phase = distance / sample_log_uniform(rng, 1.5, 14) + rng.uniform(0, 7)
    stripes = np.clip((np.sin(phase) - rng.uniform(-0.5, 0.7)) * sample_log_uniform(rng, 1, 20), 0, 1)
    stripes *= to_power(generate_fractal_noise(rng, size, 150) * rng.uniform(0, 2.5)) * generate_speckle(
        rng, (size, size), 4, 0.6
    )
    strength = sample_log_uniform(rng, 0.02, 0.6) * np.array([rng.choice([0, 0.3, 1]), 1], "float32")
    date_db[:] = to_db(to_power(date_db) + strength[:, None, None] * stripes)


def darken_calm_water(rng: Generator, date_db: Array, water: Array) -> None:
    """Darken calm `water` in `date_db` in place, as in a product with thorough thermal noise removal."""
    date_db -= rng.uniform(2, 13) * apply_gaussian_blur(water & (apply_gaussian_blur(date_db[0], 1.5) < -15), 0.7)


def apply_export_artifacts(rng: Generator, observed_db: Array) -> None:
    """Randomly apply nearest-neighbour upsampling and clipping to an 8-bit range to `observed_db`, in place."""
    size = observed_db.shape[-1]
    if rng.random() < 0.07:
        for channel in observed_db.reshape(-1, size, size):
            halved = cv2.resize(channel, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            channel[:] = cv2.resize(halved, (size, size), interpolation=cv2.INTER_NEAREST)
    if rng.random() < 0.2:
        np.clip(observed_db, [[[int(rng.choice([-30, -25]))]], [[-30]]], rng.choice([0, 0, 5]), out=observed_db)


def simulate_swath_edge(rng: Generator, observed_db: Array) -> Array:
    """Return the mask of pixels inside a random swath, and possibly darken its edge in `observed_db`.

    Wide border noise is masked by the scene reader instead: a network trained to treat it as dry misses calm water.
    """
    size = observed_db.shape[-1]
    depth = rng.uniform(0, 0.4) * size - _compute_directional_distance(rng, size, 0.3)
    for date in observed_db:
        if rng.random() < 0.3:  # resampling that ignores nodata darkens the edge
            date -= np.clip(1 - depth / rng.uniform(1, 3.5), 0, 1) * rng.uniform(8, 25)
    return (depth > 0) & (rng.random(depth.shape, "float32") >= rng.choice([0, 0, 0, 0.01]))


def generate_clip_mask(rng: Generator, size: int) -> Array:
    """Return a random rectangular mask, for a scene that is smaller than the network's input."""
    inside = np.zeros((size, size), bool)
    height, width = rng.integers(size // 5, size * 3 // 4, 2)
    top, left = ((size - length) // 2 + rng.integers(-size // 8, size // 8) for length in (height, width))
    inside[top : top + height, left : left + width] = True
    return inside


def stretch_to_grayscale(rng: Generator, chip: Chip, should_blur: bool) -> Chip:
    """Return an 8-bit rendering of one band of the calibrated `chip`, with a random contrast stretch."""
    band = int(rng.random() < 0.25) % len(chip.bands)
    dates = np.stack([chip.before[band], chip.after[band]])
    style = rng.random()
    if should_blur:
        dates = np.stack([apply_gaussian_blur(date, rng.uniform(0.5, 1.5)) for date in dates])
    if style < 0.35:  # amplitude, on one scale for both dates
        dates = to_power(dates / 2)
        low, high = np.zeros(2), np.median(dates[0]) * rng.uniform(1.7, 3.5) * rng.uniform(0.9, 1.1, 2)
    elif style < 0.55:  # a fixed range of dB
        low, high = np.full(2, rng.uniform(-30, -20) - 6 * band), np.full(2, rng.uniform(-3, 5) - 6 * band)
    else:  # a separate percentile stretch for each date
        clip_percent = rng.choice([0, 0, 0.5, 2])
        low, high = np.percentile(dates[:, ::2, ::2], [clip_percent, 100 - clip_percent], axis=(1, 2))
    scaled = (dates - low[:, None, None]) / (high - low + 1e-6)[:, None, None]
    before, after = np.round(np.clip(scaled, 0, 1) * 255)
    return create_grayscale_chip(before, after, chip.valid)
