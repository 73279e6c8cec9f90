"""Simulate dry land on two dates, with the changes that can be mistaken for a flood.

`backscatter_db` is (date, band, row, column) with bands VV and VH. The `add_*` functions modify it in place.
"""

import numpy as np
from numpy.random import Generator

from floodcore.simulation.sources import SimulationAssets
from floodcore.simulation.textures import (
    apply_gaussian_blur,
    generate_fractal_noise,
    generate_line_mask,
    generate_parcels,
    sample_log_uniform,
    sample_per_parcel,
    sample_random_crop,
    select_lowest_fraction,
)
from floodcore.types import Array


def make_band_values(vv: float, vh: float) -> Array:
    return np.array([vv, vh], "float32")[:, None, None]


MAX_SEASONAL_CHANGE_DB = make_band_values(3.2, 4.4)  # maximum deviation of a field from its mean


def generate_texture(rng: Generator, size: int, assets: SimulationAssets, zoom: float) -> Array:
    """Return a real or fractal terrain texture with a standard deviation of about 1."""
    if assets.textures and rng.random() < 0.7:
        real_texture = apply_gaussian_blur(
            sample_random_crop(rng, assets.textures[rng.integers(len(assets.textures))], size, max(zoom, 0.75)), 0.8
        )
        return np.clip((real_texture - np.median(real_texture)) / (real_texture.std() + 1), -2.2, 4)
    return generate_fractal_noise(rng, size, sample_log_uniform(rng, 8, 90) * zoom, rng.uniform(0.5, 0.95))


def generate_land_cover(rng: Generator, size: int, assets: SimulationAssets, zoom: float, is_desert: bool) -> Array:
    """Return (band, row, column) backscatter in dB of vegetation, or of desert, which is as dark as water."""
    vv = rng.uniform(-22, -14) if is_desert else rng.uniform(-14, -5.5)
    cross_ratio_db = rng.uniform(6, 11) if is_desert else rng.uniform(5, 7.5) + rng.random() * max(-vv - 9, 0) * 0.5
    pattern = generate_texture(rng, size, assets, zoom) * rng.uniform(0.6, 2.4)
    backscatter_db = make_band_values(vv, vv - cross_ratio_db) + pattern * make_band_values(1, rng.uniform(0.7, 1.3))
    backscatter_db[1] += generate_fractal_noise(rng, size, 20 * zoom, 0.8) * rng.uniform(0.2, 1.1)
    return backscatter_db


def add_crops(rng: Generator, backscatter_db: Array, fields: Array, strength: float) -> None:
    """Add per-field offsets, and per-date changes scaled by `strength` for growth, harvest and ploughing."""
    size = backscatter_db.shape[-1]
    farmland = select_lowest_fraction(generate_fractal_noise(rng, size, 100), rng.uniform(0.4, 1))
    bare = make_band_values(rng.uniform(-17, -13), rng.uniform(-24.5, -20.5))  # minimum backscatter of dry soil
    floor = np.minimum(backscatter_db, bare + 0.6 * generate_fractal_noise(rng, size, 10, 0.8))
    level = sample_per_parcel(rng, fields) * rng.uniform(0.3, 2)
    backscatter_db += farmland * np.stack([level, level + sample_per_parcel(rng, fields) * rng.uniform(0.3, 1.5)])
    for date in backscatter_db:
        common_change = sample_per_parcel(rng, fields, rng.uniform(0.2, 1))
        change = np.stack(
            [
                0.7 * common_change + 0.5 * sample_per_parcel(rng, fields),
                0.9 * common_change + 0.7 * sample_per_parcel(rng, fields, 0.7),
            ]
        )
        date += farmland * MAX_SEASONAL_CHANGE_DB * np.tanh(strength * change / MAX_SEASONAL_CHANGE_DB)
    np.maximum(backscatter_db, floor, out=backscatter_db)
    np.minimum(backscatter_db, make_band_values(-2, -9), out=backscatter_db, where=farmland)


def add_radiometric_drift(rng: Generator, backscatter_db: Array, assets: SimulationAssets, zoom: float) -> None:
    """Add smooth changes of a few dB for calibration drift, wet soil and wind damage."""
    size = backscatter_db.shape[-1]
    for date in backscatter_db:
        drift = rng.normal(0, 0.8)
        date += make_band_values(drift + rng.normal(0, 0.5), drift + rng.normal(0, 0.5))
        date += generate_texture(rng, size, assets, zoom) * make_band_values(
            rng.uniform(0.1, 1.1), rng.uniform(0.1, 0.9)
        )
    if rng.random() < 0.25:
        rain = apply_gaussian_blur(
            select_lowest_fraction(generate_fractal_noise(rng, size, 120), rng.uniform(0.2, 1)), rng.uniform(2, 8)
        )
        backscatter_db[rng.integers(2)] += rain * rng.uniform(1, 4) * make_band_values(1, rng.uniform(0.3, 0.8))


def add_local_changes(rng: Generator, backscatter_db: Array, zoom: float) -> None:
    """Add small brighter or darker patches, as from mowing, felling, puddles or a different look angle."""
    size = backscatter_db.shape[-1]
    for date in backscatter_db:
        noise = generate_fractal_noise(rng, size, sample_log_uniform(rng, 6, 22) * zoom, 0.6)
        changes = np.sign(noise) * np.clip(np.abs(noise) - rng.uniform(1.1, 2.4), 0, 0.5) * 2
        date += changes * rng.uniform(2, 7.5) * make_band_values(rng.uniform(0.5, 1), rng.uniform(0.7, 1))


def add_clearing(rng: Generator, date: Array, mask: Array) -> None:
    """Darken `date` in `mask`, as mowing or burning does. VH decreases more than VV, but stays above water."""
    size = date.shape[-1]
    floor = make_band_values(rng.uniform(-15.5, -12), rng.uniform(-23.5, -20)) + 0.7 * generate_fractal_noise(
        rng, size, 14, 0.8
    )
    decrease_db = make_band_values(rng.uniform(1, 5), rng.uniform(3, 7.5)) * (
        1 + rng.uniform(0, 0.3) * generate_fractal_noise(rng, size, 25, 0.7)
    )
    date -= np.clip(np.minimum(date - floor, decrease_db), 0, None) * apply_gaussian_blur(mask, rng.uniform(0.5, 2.5))


def add_bare_fields(rng: Generator, date: Array, fields: Array) -> Array:
    """Darken random `fields` on one `date`, as harvesting or sowing does, and return their mask."""
    size = date.shape[-1]
    bare = apply_gaussian_blur(
        sample_per_parcel(rng, fields, sample_log_uniform(rng, 0.03, 0.7)) != 0, rng.uniform(0.5, 1.8)
    )
    vv = np.clip(rng.uniform(-17, -10.5) + sample_per_parcel(rng, fields) * 1.5, -19, -9)
    cross_ratio_db = np.clip(rng.uniform(5.5, 10.5) + sample_per_parcel(rng, fields) * 1.5, 3, 12)
    darkest_vh = np.interp(vv, [-19, -15], [-22, -26])  # only water is darker in both bands
    level = np.stack([vv, np.maximum(vv - cross_ratio_db, darkest_vh)]) + generate_fractal_noise(
        rng, size, 14, 0.8
    ) * rng.uniform(0.3, 1)
    date -= np.clip(date - level, 0, None) * bare
    return bare


def add_regional_backscatter_drop(rng: Generator, backscatter_db: Array, assets: SimulationAssets, zoom: float) -> None:
    """Darken most of one date by several dB but keep its texture, as drying, freezing or wet snow does."""
    size = backscatter_db.shape[-1]
    dark, wet = backscatter_db[::-1] if rng.random() < 0.8 else backscatter_db
    median_db = np.median(dark[:, ::4, ::4], (1, 2))[:, None, None]
    vv = rng.uniform(-16.5, -10.5)
    level = np.minimum(make_band_values(vv, max(vv - rng.uniform(6, 11), -26)), median_db)
    pattern = (dark - median_db) * rng.uniform(0.6, 1.3)
    pattern += (
        generate_texture(rng, size, assets, zoom) * rng.uniform(0, 1.3) * make_band_values(1, rng.uniform(0.8, 1.4))
    )
    dried = np.maximum(level + pattern, np.minimum(dark, level - 3.5))
    affected_weight: Array | float = 1.0
    if rng.random() < 0.55:  # forests, towns and valleys are unaffected
        height = generate_fractal_noise(rng, size, sample_log_uniform(rng, 30, 200), rng.uniform(0.4, 0.75))
        affected_weight = apply_gaussian_blur(select_lowest_fraction(height, rng.uniform(0.5, 0.97)), rng.uniform(1, 9))
    dark += (dried - dark) * affected_weight
    if rng.random() < 0.6:  # rain makes the other date bright and uniform
        wet += (median_db - wet) * rng.uniform(0, 0.35) + rng.uniform(0, 3.5) * make_band_values(
            1, rng.uniform(0.7, 1.4)
        )


def add_built_up_area(rng: Generator, backscatter_db: Array, fraction: float) -> Array:
    """Add bright, high-variance built-up blocks over `fraction` of the scene, and return their mask."""
    size = backscatter_db.shape[-1]
    town = select_lowest_fraction(generate_fractal_noise(rng, size, sample_log_uniform(rng, 40, 160), 0.65), fraction)
    walls = generate_fractal_noise(rng, size, 4, 1.0) + 0.4 * generate_fractal_noise(rng, size, 25, 0.8)
    built_up_db = make_band_values(rng.uniform(-10, -2), rng.uniform(-17, -10)) + walls * rng.uniform(
        1.8, 4.5
    ) * make_band_values(1, 0.8)
    for date in backscatter_db:
        np.copyto(date, built_up_db + generate_fractal_noise(rng, size, 4, 1.0) * rng.uniform(0.3, 2.2), where=town)
    return town


def add_look_angle_change(rng: Generator, backscatter_db: Array, town: Array, zoom: float) -> None:
    """Brighten or darken buildings and blocks in `town`, as a different orbit's look angle does."""
    size = backscatter_db.shape[-1]
    blocks = generate_parcels(rng, size, max(sample_log_uniform(rng, 10, 45) * zoom, 3))
    for date in backscatter_db:
        gain_db = apply_gaussian_blur(
            np.abs(sample_per_parcel(rng, blocks, rng.uniform(0.03, 0.3))), 1.5
        ) * rng.uniform(2, 7)
        walls = generate_fractal_noise(rng, size, 5, 1.0) * rng.uniform(0.5, 2.5)
        date += town * (np.minimum(gain_db, 11) * make_band_values(1, rng.uniform(-0.2, 1)) + walls)
        date += rng.normal(0, 1.1) + town * rng.normal(0, 0.7)


def add_relief(rng: Generator, backscatter_db: Array, zoom: float) -> Array:
    """Add bright slopes and radar shadow, which depend on the orbit, and return the mask of steep terrain."""
    size = backscatter_db.shape[-1]
    height = apply_gaussian_blur(
        -np.abs(generate_fractal_noise(rng, size, sample_log_uniform(rng, 25, 90) * zoom, 0.4)), 1.2
    )
    slope = np.gradient(height, axis=int(rng.integers(2)))
    slope /= slope.std() + 1e-6
    strength, shadow_threshold = rng.uniform(1, 4), rng.uniform(1.1, 3)
    for date, look_factor in zip(
        backscatter_db, (1, float(rng.choice([1, 1, rng.uniform(0.6, 1.3), -1]))), strict=True
    ):
        facing = slope * np.float32(look_factor)
        date += strength * np.clip(facing, -2.5, 3)
        np.copyto(date, make_band_values(-24, -30), where=facing < -shadow_threshold)
    return np.abs(slope) * strength > 2.5


def add_paved_surface(rng: Generator, backscatter_db: Array, zoom: float) -> None:
    """Add a road or a runway, which is dark on both dates."""
    strip = generate_line_mask(
        rng, backscatter_db.shape[-1], sample_log_uniform(rng, 1, 8) * zoom, rng.uniform(0, 0.08)
    )
    np.copyto(backscatter_db, make_band_values(rng.uniform(-22, -14), rng.uniform(-29, -21)), where=strip)


def generate_fields(rng: Generator, size: int, zoom: float) -> Array:
    return generate_parcels(rng, size, max(sample_log_uniform(rng, 7, 50) * zoom, 3))
