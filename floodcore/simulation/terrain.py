"""The base terrain of a simulated scene: procedural, or cropped from a real site."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from floodcore.sar.units import DUAL_POLARISATIONS, to_db, to_power
from floodcore.simulation import land
from floodcore.simulation.sources import SimulationAssets, SiteTimeSeries
from floodcore.simulation.textures import (
    apply_gaussian_blur,
    generate_fractal_noise,
    sample_log_uniform,
    sample_random_crop,
)
from floodcore.types import Array

BUILT_UP_DB = -6.5  # minimum mean VV of a built-up block


@dataclass
class SimulatedTerrain:
    backscatter_db: Array  # (date, band, row, column), without speckle
    water: Array
    uncertain_water: Array  # as dark as water, but possibly dry
    town: Array
    zoom: float  # 1 for 10 m pixels, and less for coarser ones
    bands: tuple[str, ...] = DUAL_POLARISATIONS
    recorded_db: dict[int, Array] = field(default_factory=dict)  # by date, the real pixels with their speckle
    is_real: bool = False


def generate_terrain(
    rng: Generator, size: int, assets: SimulationAssets, zoom: float, is_desert: bool
) -> SimulatedTerrain:
    cover = land.generate_land_cover(rng, size, assets, zoom, is_desert)
    empty_mask = np.zeros((size, size), bool)
    return SimulatedTerrain(np.stack([cover, cover]), empty_mask, empty_mask, empty_mask, zoom)


def _synthesize_vh(rng: Generator, vv_db: Array) -> Array:
    """Return `vv_db` (date, 1, row, column) with a synthetic VH band, which is less bright on buildings."""
    size = vv_db.shape[-1]
    cross_ratio_db = rng.uniform(5.5, 8) + generate_fractal_noise(rng, size, 12, 0.9) * rng.uniform(0.4, 1.4)
    return np.concatenate([vv_db, vv_db - cross_ratio_db - np.maximum(vv_db + 7, 0) * rng.uniform(0.1, 0.7)], 1)


def _crop_site(rng: Generator, site: SiteTimeSeries, size: int) -> tuple[Array, Array, float]:
    """Return two dates of a random crop of `site`, its water labels and its zoom. Small sites are mirror-padded."""
    count = len(site.backscatter_db)
    dates = rng.permutation(count)[:2] if count > 1 else np.zeros(2, int)
    if count > 2 and rng.random() < 0.3:  # a bright date, then a darker one: the hardest flood-free case
        levels = site.backscatter_db[:, 0, ::8, ::8].mean((1, 2))
        dates = np.array([np.argsort(levels)[-1 - rng.integers(3)], np.argsort(levels)[rng.integers(count - 3)]])
    zoom_factor = sample_log_uniform(rng, 1.2, 3) if site.is_coarse and rng.random() < 0.3 else 1.0
    crop_size = int(size / zoom_factor)
    top, left = (rng.integers(max(extent - crop_size, 0) + 1) for extent in site.water.shape)
    crop_slices = np.s_[..., top : top + crop_size, left : left + crop_size]
    channels = np.concatenate([*site.backscatter_db[crop_slices][dates], site.water[crop_slices][None]])
    channels = np.pad(channels, [(0, 0), *((0, crop_size - extent) for extent in channels.shape[1:])], "reflect")
    channels = sample_random_crop(rng, channels, size, zoom_factor)
    return channels[:-1].reshape(2, -1, size, size), channels[-1], zoom_factor


def sample_real_terrain(rng: Generator, size: int, assets: SimulationAssets) -> SimulatedTerrain:
    weights = np.array([site.weight for site in assets.sites])
    site = assets.sites[rng.choice(len(weights), p=weights / weights.sum())]
    recorded, label, zoom_factor = _crop_site(rng, site, size)
    has_two_dates = len(site.backscatter_db) > 1
    is_resimulated = site.is_averaged and (not has_two_dates or rng.random() < 0.6)
    bands = DUAL_POLARISATIONS if is_resimulated else DUAL_POLARISATIONS[: recorded.shape[1]]
    if recorded.shape[1] == 1:
        recorded = _synthesize_vh(rng, recorded)
    backscatter_db = recorded.copy()
    if not is_resimulated:
        sigma = rng.uniform(1.1, 2)
        backscatter_db = to_db(
            np.array([[apply_gaussian_blur(band, sigma) for band in date] for date in to_power(recorded)])
        )
    recorded_dates = () if is_resimulated else (0, 1) if has_two_dates else (int(rng.integers(2)),)
    built_up = (
        apply_gaussian_blur(to_db(cv2.blur(to_power(np.minimum(backscatter_db[0, 0], 3)), (15, 15))), 5) > BUILT_UP_DB
    )
    return SimulatedTerrain(
        backscatter_db,
        water=label > 0.75,
        uncertain_water=abs(label - 0.5) <= 0.25,
        town=built_up & (not site.is_coarse),
        zoom=min(zoom_factor / 3, 1) if site.is_coarse else 1.0,
        bands=bands,
        recorded_db={date: recorded[date] for date in recorded_dates},
        is_real=True,
    )
