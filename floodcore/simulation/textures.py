"""Random shapes and textures for simulated terrain."""

import cv2
import numpy as np
from numpy.random import Generator

from floodcore.types import Array


def apply_gaussian_blur(values: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(values.astype("float32", copy=False), (0, 0), sigma)


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def generate_fractal_noise(rng: Generator, size: int, scale: float, roughness: float = 0.55) -> Array:
    """Return fractal noise with unit standard deviation, whose largest features span about `scale` pixels."""
    cells = max(int(size / scale), 1) + 2
    total, weight = rng.standard_normal((cells, cells), "float32"), 1.0
    while cells * 4 < size:
        cells, weight = cells * 2, weight * roughness
        total = cv2.resize(total, (cells, cells), interpolation=cv2.INTER_CUBIC)
        total += np.float32(weight) * rng.standard_normal((cells, cells), "float32")
    total = cv2.resize(total, (size, size), interpolation=cv2.INTER_CUBIC)
    return (total - total.mean()) / (total.std() + 1e-6)


def select_lowest_fraction(height: Array, fraction: float) -> Array:
    """Return the mask of the lowest `fraction` of the pixels in `height`."""
    return height < np.quantile(height[::4, ::4], fraction)


def generate_parcels(rng: Generator, size: int, parcel_size: float) -> Array:
    """Return a map of parcel IDs below 4096: rotated strips, divided at irregular lengths."""
    angle = rng.uniform(0, np.pi)
    y, x = np.ogrid[:size, :size]
    y, x = y.astype("float32"), x.astype("float32")
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    bend = generate_fractal_noise(rng, size, 150, 0.3) * rng.uniform(0, 4)
    axial_position = (x * cos + y * sin + bend + 2 * size).astype("int32")
    lateral_position = y * cos - x * sin + rng.uniform(-0.25, 0.25) * axial_position.astype("float32") + 3 * size
    strip = np.cumsum(rng.random(5 * size) < 1 / parcel_size)[axial_position]
    length = (parcel_size * rng.uniform(0.6, 3, 5 * size)).astype("float32")[strip]
    return (strip * 61 + (lateral_position / length).astype("int32")) % 4096


def sample_per_parcel(rng: Generator, fields: Array, fraction: float = 1.0) -> Array:
    """Return one standard normal value per parcel of `fields`, with zero in all but `fraction` of the parcels."""
    return (rng.standard_normal(4096, "float32") * (rng.random(4096) < fraction))[fields]


def generate_line_mask(rng: Generator, size: int, width: float, meander: float) -> Array:
    """Return the mask of a random line of `width` pixels: a river, or a road if `meander` is 0."""
    steps = np.arange(-size, size, 2.0)
    wave = sum(np.sin(steps / rng.uniform(8, 45) + rng.uniform(0, 7)) for _ in range(3))
    heading = rng.uniform(0, 2 * np.pi) + meander * wave
    path = np.cumsum(2 * np.stack([np.cos(heading), np.sin(heading)], 1), 0)
    path += rng.uniform(0.1, 0.9, 2) * size - path[len(path) // 2]
    canvas = np.zeros((size, size), "uint8")
    return cv2.polylines(canvas, [path.astype("int32")], False, 1, max(int(width), 1)) > 0


def sample_random_crop(rng: Generator, source: Array, size: int, zoom: float = 1.0) -> Array:
    """Return a randomly rotated square crop of the last two axes of `source`, enlarged by `zoom`."""
    crop_size = min(int(size / zoom), *source.shape[-2:])
    top, left = (rng.integers(extent - crop_size + 1) for extent in source.shape[-2:])
    crop = np.rot90(source[..., top : top + crop_size, left : left + crop_size], int(rng.integers(4)), (-2, -1))
    channels = np.ascontiguousarray(crop, "float32").reshape(-1, crop_size, crop_size)
    if crop_size != size:
        channels = np.stack([cv2.resize(channel, (size, size)) for channel in channels])
    return channels.reshape(*source.shape[:-2], size, size)
