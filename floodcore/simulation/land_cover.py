"""Land cover and dry change at the scale of kilometres: the hard negatives for a network with wide context.

`ground_db` is (date, band, row, column) in dB, with bands VV and VH. Functions named `add_*` modify it in place.
"""

import cv2
import numpy as np
from numpy.random import Generator

from floodcore.simulation import land, terrain
from floodcore.simulation.sources import SimulationAssets
from floodcore.simulation.textures import (
    apply_gaussian_blur,
    generate_fractal_noise,
    generate_line_mask,
    generate_parcels,
    sample_log_uniform,
    sample_per_parcel,
    select_lowest_fraction,
)
from floodcore.types import Array


def find_field_edges(fields: Array) -> Array:
    return cv2.Laplacian(fields.astype("float32"), -1) > 0


def sample_districts(rng: Generator, size: int, zoom: float) -> Array:
    """Return a random value for each district of a town, with a standard normal distribution."""
    return sample_per_parcel(rng, generate_parcels(rng, size, sample_log_uniform(rng, 35, 220) * zoom))


def add_woods(rng: Generator, ground_db: Array, fields: Array, zoom: float) -> Array:
    """Add woods and hedgerows, which change little between the dates, and return their mask."""
    size = ground_db.shape[-1]
    pattern = generate_fractal_noise(rng, size, sample_log_uniform(rng, 30, 300) * zoom, 0.7) + sample_per_parcel(
        rng, fields
    ) * rng.uniform(0, 0.7)
    woods = select_lowest_fraction(pattern, sample_log_uniform(rng, 0.02, 0.5))
    if rng.random() < 0.5:
        woods |= find_field_edges(fields) & (generate_fractal_noise(rng, size, 40, 0.7) > rng.uniform(-1, 1))
    vv_db = rng.uniform(-10.5, -6.5)
    canopy_db = land.make_band_values(vv_db, vv_db - rng.uniform(5, 7)) + generate_fractal_noise(
        rng, size, 8, 0.9
    ) * rng.uniform(0.4, 1.4)
    for date_db in ground_db:
        np.copyto(date_db, canopy_db + np.float32(rng.normal(0, 0.5)), where=woods)
    return woods


def add_settlements(rng: Generator, ground_db: Array, assets: SimulationAssets, zoom: float) -> Array:
    """Add a town and villages, with real or procedural texture, and return their mask."""
    size = ground_db.shape[-1]
    pattern = generate_fractal_noise(rng, size, sample_log_uniform(rng, 120, 600) * zoom, rng.uniform(0.35, 0.65))
    town = select_lowest_fraction(
        pattern + sample_districts(rng, size, zoom) * rng.uniform(0, 0.6), rng.uniform(0.03, 0.8)
    )
    town |= select_lowest_fraction(
        generate_fractal_noise(rng, size, 50 * zoom, 0.5), sample_log_uniform(rng, 0.003, 0.08)
    )
    urban_sites = [site for site in assets.sites if site.is_urban]
    if urban_sites and rng.random() < 0.5:
        built_db = terrain.sample_real_terrain(rng, size, SimulationAssets(urban_sites)).backscatter_db
        built_db += generate_fractal_noise(rng, size, 4, 1.0) * rng.uniform(1, 2.5) + rng.uniform(-1, 2)
    else:
        built_db = ground_db.copy()
        land.add_built_up_area(rng, built_db, 1)
        built_db += sample_districts(rng, size, zoom) * land.make_band_values(rng.uniform(0, 2), rng.uniform(-0.5, 1))
    np.copyto(ground_db, built_db, where=town)
    for _ in range(rng.integers(3)):
        np.copyto(ground_db, ground_db - 5, where=town & generate_line_mask(rng, size, rng.uniform(1, 4), 0.03))
    return town


def add_district_change(rng: Generator, ground_db: Array, town: Array, zoom: float) -> None:
    """Brighten dry districts, as rain does, or another orbit that faces their street grid."""
    size = ground_db.shape[-1]
    weight = apply_gaussian_blur(town, 2)
    for date_db in ground_db:
        districts = sample_districts(rng, size, zoom)
        gain_db = districts * rng.uniform(0, 0.9) + (districts > rng.uniform(0.8, 2.2)) * rng.uniform(1, 6)
        gain_db += rng.exponential(0.7)
        gain_db *= 1 + generate_fractal_noise(rng, size, 8, 0.9) * rng.uniform(0, 0.6)
        date_db += gain_db * weight * land.make_band_values(1, rng.uniform(-0.2, 1))


def add_wet_fields(rng: Generator, date_db: Array, fields: Array, extent: Array) -> None:
    """Waterlog fields inside `extent`: VH falls, and VV falls on bare soil or rises among stubble."""
    size = date_db.shape[-1]
    is_wet = extent & (sample_per_parcel(rng, fields) + generate_fractal_noise(rng, size, 150) > rng.uniform(-1, 1.5))
    vv_db = np.clip(rng.uniform(-16, -6) + sample_per_parcel(rng, fields) * rng.uniform(0.5, 3), -18, -4)
    vh_db = rng.uniform(-24, -18) + sample_per_parcel(rng, fields) * rng.uniform(0.3, 1.5)
    level_db = np.stack([vv_db, np.clip(vh_db, -25, vv_db - 4)]) + generate_fractal_noise(
        rng, size, 20, 0.8
    ) * rng.uniform(0.4, 1.4)
    date_db += (level_db - date_db) * apply_gaussian_blur(is_wet, rng.uniform(0.6, 3))


def add_frozen_plain(rng: Generator, ground_db: Array, fields: Array, extent: Array, unchanged: Array) -> None:
    """Darken open land inside `extent` on one date, as frost, drought or wet snow does.

    Towns and woods (`unchanged`) and the brightest pixels darken much less, so they stand out as in a flood.
    """
    size = ground_db.shape[-1]
    dark_db, other_db = ground_db[::-1] if rng.random() < 0.88 else ground_db
    is_open = extent & ~unchanged
    if not is_open[::4, ::4].any():
        return
    median_db = np.median(dark_db[:, ::4, ::4][:, is_open[::4, ::4]], 1)[:, None, None]
    vv_db = rng.uniform(-16.5, -11.5)
    level_db = np.minimum(land.make_band_values(vv_db, max(vv_db - rng.uniform(6, 10), -25)), median_db)
    variation_db = sample_per_parcel(rng, fields) * rng.uniform(0, 1.3)
    variation_db += generate_fractal_noise(rng, size, sample_log_uniform(rng, 20, 300), 0.7) * rng.uniform(0.2, 1.2)
    frozen_db = level_db + (dark_db - median_db) * rng.uniform(0.4, 1.2) + variation_db * land.make_band_values(1, 1.2)
    frozen_db = np.maximum(frozen_db, np.minimum(dark_db, level_db - rng.uniform(2.5, 4.5)))
    weight = apply_gaussian_blur(is_open, sample_log_uniform(rng, 0.6, 4))
    if rng.random() < 0.6:
        weight *= np.clip((median_db[0] + rng.uniform(2.5, 6) - apply_gaussian_blur(dark_db[0], 1)) / 2, 0, 1)
    dark_db += (frozen_db - dark_db) * weight - apply_gaussian_blur(extent, 4) * (1 - weight) * rng.uniform(-0.5, 2.5)
    if rng.random() < 0.5:  # wet soil on the other date
        other_db += np.clip(land.make_band_values(-8, -14) - median_db, 0, 5) * rng.random() * weight
