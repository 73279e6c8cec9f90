"""Simulate the extent and the backscatter of permanent water and floods."""

import cv2
import numpy as np
from numpy.random import Generator

from floodcore.sar.units import to_power
from floodcore.simulation.land import make_band_values
from floodcore.simulation.sources import SimulationAssets
from floodcore.simulation.textures import (
    apply_gaussian_blur,
    generate_fractal_noise,
    generate_line_mask,
    sample_log_uniform,
    sample_per_parcel,
    sample_random_crop,
    select_lowest_fraction,
)
from floodcore.types import Array

MIN_PATCH_PIXELS = 30
MIN_URBAN_FLOOD_PIXELS = 4000
MAX_POND_PIXELS = 2000


def generate_water_power(rng: Generator, size: int, wind_probability: float) -> Array:
    """Return the (band, row, column) power of open water. With `wind_probability`, wind raises it, mainly in VV."""
    level = make_band_values(rng.uniform(-25, -16.5), rng.uniform(-31, -22.5))
    level = level + generate_fractal_noise(rng, size, 60) * make_band_values(rng.uniform(0.2, 1.5), 0.5)
    if rng.random() < wind_probability:
        rough = make_band_values(rng.uniform(-17, -7.5), min(level[1].mean() + rng.uniform(0, 3), -23))
        gusts = np.clip(generate_fractal_noise(rng, size, 120) * rng.uniform(0, 0.6) + rng.uniform(0.6, 1.3), 0, 1)
        level = (
            level
            + gusts * (rough - level)
            + generate_fractal_noise(rng, size, 12, 0.7) * make_band_values(rng.uniform(0, 0.9), 0.2)
        )
    return to_power(level)


def generate_permanent_water(rng: Generator, size: int, zoom: float) -> Array:
    random_draw = rng.random()
    water = np.zeros((size, size), bool)
    if random_draw < 0.07:
        return ~water
    if random_draw < 0.2:
        water |= select_lowest_fraction(generate_fractal_noise(rng, size, 200, 0.45), rng.uniform(0.1, 0.9))
    elif random_draw < 0.33:
        water |= select_lowest_fraction(generate_fractal_noise(rng, size, 45 * zoom, 0.45), rng.uniform(0.01, 0.15))
    if rng.random() < 0.25:
        water |= generate_line_mask(rng, size, sample_log_uniform(rng, 2, 30) * zoom, rng.uniform(0.1, 0.7))
    return water


def generate_flood_mask(
    rng: Generator, water: Array, fields: Array, assets: SimulationAssets, zoom: float
) -> tuple[Array, bool]:
    """Return a random flood mask, and whether it is entirely open water, as in paddies and between levees."""
    size = len(water)
    random_draw = rng.random()
    if random_draw < 0.1:
        return sample_per_parcel(rng, fields) + generate_fractal_noise(rng, size, 90) > rng.uniform(-1.8, 2), True
    if random_draw < 0.14:  # far from any shore
        return select_lowest_fraction(generate_fractal_noise(rng, size, 40, 0.7), rng.uniform(0.9, 1)), True
    if assets.masks and random_draw < 0.55:
        mask = assets.masks[rng.integers(len(assets.masks))]
        return apply_gaussian_blur(
            sample_random_crop(rng, mask, size, max(rng.uniform(0.8, 1.6) * zoom, 0.75)), 1
        ) > 0.5, False
    height = generate_fractal_noise(rng, size, sample_log_uniform(rng, 30, 220) * zoom, rng.uniform(0.4, 0.7))
    if random_draw > 0.78:  # a river over its banks
        bed = water if water.any() else generate_line_mask(rng, size, 1, rng.uniform(0.2, 0.7))
        height += compute_distance_to(bed) / rng.uniform(3, 20)
    if rng.random() < 0.4:
        height += sample_per_parcel(rng, fields) * rng.uniform(0.1, 0.5)
    return select_lowest_fraction(height, min(sample_log_uniform(rng, 0.03, 0.9) + water.mean(), 1)), False


def compute_distance_to(mask: Array) -> Array:
    return cv2.distanceTransform((~mask).astype("uint8"), cv2.DIST_L2, 3)


def generate_rough_water_power(rng: Generator, size: int) -> Array:
    """Return the (band, row, column) power of a turbulent river, which is much brighter than calm water."""
    vv = rng.uniform(-17, -11)
    return to_power(
        make_band_values(vv, rng.uniform(-27, -22)) + generate_fractal_noise(rng, size, 30, 0.7) * rng.uniform(0.3, 1.2)
    )


def _find_isolated_components(flood: Array) -> Array:
    """Return the mask of small, isolated components of `flood`, which would resemble bare fields if vegetated."""
    dilated = cv2.dilate(flood.astype("uint8"), np.ones((7, 7), "uint8"))
    count, component_labels = cv2.connectedComponents(dilated)
    return np.asarray((np.bincount(component_labels[flood], minlength=count) < MAX_POND_PIXELS)[component_labels])


def generate_vegetation_fraction(rng: Generator, flood: Array, pattern: Array) -> Array:
    """Return the (band, row, column) fraction of the land's backscatter that emergent vegetation retains."""
    shallows = rng.uniform(0, 5) * np.exp(-compute_distance_to(~flood) / 5)
    fraction_db = rng.uniform(-14, -6) + pattern * rng.uniform(1.5, 4.5) + shallows
    fraction = to_power(np.minimum(fraction_db, rng.uniform(-4.5, -1.5)))
    fraction *= ~_find_isolated_components(flood)
    return fraction * make_band_values(float(rng.choice([1, rng.uniform(1, 2.5)])), 1)  # double bounce raises VV


def apply_inundation(power: Array, flood: Array, surface: Array, fraction: Array | float) -> None:
    wet = surface * np.maximum(1 - fraction, 0) + power * fraction
    np.copyto(power, np.minimum(wet, power * 1.2), where=flood)


def remove_small_urban_floods(flood: Array, town: Array) -> Array:
    """Return `flood` without small components inside `town`, which resemble a change of look angle."""
    count, component_labels, stats, _ = cv2.connectedComponentsWithStats(flood.astype("uint8"))
    open_pixels = np.bincount(component_labels[~town], minlength=count)
    return (
        flood
        & ((open_pixels >= MIN_PATCH_PIXELS) | (stats[:, cv2.CC_STAT_AREA] >= MIN_URBAN_FLOOD_PIXELS))[component_labels]
    )


def apply_urban_flood(rng: Generator, power: Array, streets: Array) -> None:
    """Apply double bounce to `power` in flooded `streets`: VV increases, while VH changes little or decreases."""
    size = len(streets)
    noise = generate_fractal_noise(rng, size, sample_log_uniform(rng, 5, 14), 0.9)
    vv = rng.uniform(3, 7.5) + noise * rng.uniform(1, 2.5)
    vh = rng.uniform(-4, 1) + (noise + generate_fractal_noise(rng, size, 10, 0.9)) * rng.uniform(0.7, 2)
    power *= to_power(np.stack([vv, vh]) * apply_gaussian_blur(streets, 1))


def generalize_flood_mask(flood: Array) -> Array:
    """Return `flood` with narrow gaps closed and small components removed, as in published flood maps."""
    closed = cv2.morphologyEx(
        flood.astype("uint8"), cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    )
    _, component_labels, stats, _ = cv2.connectedComponentsWithStats(closed)
    return (closed > 0) & (stats[:, cv2.CC_STAT_AREA] >= MIN_PATCH_PIXELS)[component_labels]
