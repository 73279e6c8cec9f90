"""Simulated pairs several kilometres wide, in which only the context separates floods from dry change."""

from collections.abc import Collection

import numpy as np
from numpy.random import Generator

from floodcore.sar.chip import UNLABELLED, Chip, LabeledChip
from floodcore.sar.units import to_db, to_power
from floodcore.simulation import generator, land, land_cover, sensor, terrain, water
from floodcore.simulation.generator import AFTER, BEFORE, SceneFeature, _FloodMasks, _SimulationState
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

REGION_SIZE = 512
MAX_STREET_DISTANCE_PX = 230  # pixels from open floodwater to the furthest flooded street
MIN_OPEN_PIXELS = 1500  # of floodwater, for any street to flood


class _Region(_SimulationState):
    def generate_flood_mask(self) -> tuple[Array, bool]:
        """Return a flood extent of any size up to the whole scene, and whether it is all open water."""
        rng, size, zoom = self.rng, len(self.empty_mask), self.terrain.zoom
        choice = rng.random()
        if choice < 0.12:  # paddies
            height = sample_per_parcel(rng, self.fields) + generate_fractal_noise(
                rng, size, sample_log_uniform(rng, 60, 500)
            ) * rng.uniform(1, 3)
            return select_lowest_fraction(height, sample_log_uniform(rng, 0.03, 0.95)), True
        if choice < 0.16:  # far from any shore
            return select_lowest_fraction(generate_fractal_noise(rng, size, 60, 0.7), rng.uniform(0.88, 1)), True
        if self.assets.masks and choice < 0.42:
            mask = self.assets.masks[rng.integers(len(self.assets.masks))]
            mask = np.pad(mask, len(mask) // 2, "reflect")
            return apply_gaussian_blur(
                sample_random_crop(rng, mask, size, max(sample_log_uniform(rng, 1, 4) * zoom, 1)), 1
            ) > 0.5, False
        height = generate_fractal_noise(rng, size, sample_log_uniform(rng, 60, 900) * zoom, rng.uniform(0.35, 0.7))
        if choice > 0.75:  # a river over its banks
            bed = self.terrain.water if self.terrain.water.any() else _draw_river(rng, size)
            height += water.compute_distance_to(bed) / sample_log_uniform(rng, 5, 80)
        if rng.random() < 0.4:
            height += sample_per_parcel(rng, self.fields) * rng.uniform(0.05, 0.4)
        if rng.random() < 0.3:  # levees and embankments
            height += land_cover.sample_districts(rng, size, 1.5 * zoom) * rng.uniform(0.3, 1.2)
        fraction = sample_log_uniform(rng, 0.01, 0.4) if rng.random() < 0.45 else rng.uniform(0.2, 0.85)
        return select_lowest_fraction(height, min(fraction + self.terrain.water.mean(), 1)), False


def _draw_river(rng: Generator, size: int) -> Array:
    """Return the centre line of a river whose meanders may be kilometres long."""
    factor = int(rng.choice([1, 2, 4]))
    return generate_line_mask(rng, size // factor, 1, rng.uniform(0.05, 0.5)).repeat(factor, 0).repeat(factor, 1)


def _create_region(
    rng: Generator, size: int, assets: SimulationAssets, required_features: Collection[SceneFeature]
) -> tuple[_Region, bool]:
    """Return the scene, and whether it is desert."""
    is_desert = False
    if assets.sites and rng.random() < generator.REAL_TERRAIN_FRACTION:
        site = terrain.sample_real_terrain(rng, size, assets)
        calibration_db = np.float32(rng.normal(0, 0.7)) + land.make_band_values(0, rng.normal(0, 0.5))
        site.backscatter_db += calibration_db
        site.recorded_db = {date: values + calibration_db for date, values in site.recorded_db.items()}
    else:
        zoom = rng.uniform(0.33, 0.6) if rng.random() < 0.15 else 1.0
        is_desert = not required_features and rng.random() < 0.08
        site = terrain.generate_terrain(rng, size, assets, zoom, is_desert)
        site.water = water.generate_permanent_water(rng, size, zoom)
    fields = land.generate_fields(rng, size, site.zoom * rng.uniform(1, 1.6))
    return _Region(rng, assets, None, site, fields, np.zeros((size, size), bool), required_features), is_desert


def _add_dry_change(scene: _Region, is_desert: bool, is_frozen: bool) -> tuple[Array, Array]:
    """Return the power of the dry terrain on both dates, and the mask of terrain too steep to flood."""
    rng, site = scene.rng, scene.terrain
    power, steep = generator._apply_land_changes(scene, is_desert, allow_clearings=True)
    ground_db, woods = to_db(power), scene.empty_mask
    if not (site.is_real or is_desert) and scene.should_include(0.5):
        woods = land_cover.add_woods(rng, ground_db, scene.fields, site.zoom) & ~site.town
    if not (site.recorded_db or steep.any()) and scene.should_include(0.55 if is_frozen else 0.4, "dry districts"):
        site.town = site.town | land_cover.add_settlements(rng, ground_db, scene.assets, site.zoom)
        if scene.should_include(0.5):
            land.add_look_angle_change(rng, ground_db, site.town, site.zoom)
    if site.town.any() and scene.should_include(0.5, "dry districts"):
        land_cover.add_district_change(rng, ground_db, site.town, site.zoom)
    if is_frozen:
        extent = scene.generate_flood_mask()[0] if scene.should_include(0.3) else ~scene.empty_mask
        land_cover.add_frozen_plain(rng, ground_db, scene.fields, extent, site.town | woods)
    elif not is_desert and scene.should_include(0.1):
        extent = scene.generate_flood_mask()[0] & ~site.town & ~woods
        land_cover.add_wet_fields(rng, ground_db[int(scene.should_include(0.25))], scene.fields, extent)
    return to_power(np.where(site.water | site.uncertain_water, site.backscatter_db, ground_db)), steep


def _add_swollen_river(scene: _Region, power: Array) -> _FloodMasks:
    """Fill a river's floodplain. The current roughens the middle, which may be as bright as dry land."""
    rng, size = scene.rng, len(scene.empty_mask)
    distance = water.compute_distance_to(_draw_river(rng, size))
    half_width = sample_log_uniform(rng, 5, 70) * scene.terrain.zoom
    relative = distance / (half_width * np.exp(generate_fractal_noise(rng, size, 150, 0.5) * rng.uniform(0.08, 0.45)))
    channel = relative < 1
    bed = relative < rng.uniform(0, 0.5) * (1 + 0.5 * generate_fractal_noise(rng, size, 4 * half_width))
    if scene.terrain.town.any() or scene.should_include(0.5):  # grass, or gravel bars
        vv_db = rng.uniform(-14, -5.5)
        bank_db = land.make_band_values(vv_db, vv_db - rng.uniform(6, 9)) + generate_fractal_noise(
            rng, size, 15, 0.9
        ) * rng.uniform(0.8, 2)
        np.copyto(power[BEFORE], to_power(bank_db), where=channel)
    bed_power = (
        water.generate_rough_water_power(rng, size)
        if scene.should_include(0.4)
        else water.generate_water_power(rng, size, 0.1)
    )
    np.copyto(power[BEFORE], bed_power, where=bed)
    roughness = np.clip(
        rng.uniform(0.3, 1.8) - relative * rng.random() + 0.4 * generate_fractal_noise(rng, size, 90), 0, 1
    )
    surface = water.generate_rough_water_power(rng, size) ** roughness * water.generate_water_power(rng, size, 0) ** (
        1 - roughness
    )
    bridge = generate_line_mask(rng, size, rng.uniform(1, 4), 0) & scene.should_include(0.5)
    np.copyto(power[AFTER], surface, where=channel & ~bridge)
    return _FloodMasks(channel & ~bed, bridge, bed)


def _sample_vegetation(scene: _Region, extent: Array) -> tuple[Array | float, Array]:
    """Return the fraction of the land's backscatter that emergent plants keep, and the mask of closed canopy.

    Every part of a large flood has open water near it. Without that it would look like a frozen plain.
    """
    rng, size, zoom = scene.rng, len(extent), scene.terrain.zoom
    fraction: Array | float = rng.uniform(0, 0.03)
    canopy = scene.empty_mask
    if scene.should_include(0.7):
        pattern = land.generate_texture(rng, size, scene.assets, zoom) * 0.8
        fraction = water.generate_vegetation_fraction(
            rng, extent, pattern + sample_per_parcel(rng, scene.fields) * rng.uniform(0, 0.6)
        )
        depth = generate_fractal_noise(rng, size, sample_log_uniform(rng, 25, 160) * zoom, 0.7) + rng.uniform(-0.7, 1)
        fraction *= np.clip(0.3 - depth, 0, 1)
    if scene.should_include(0.4):
        canopy = select_lowest_fraction(
            generate_fractal_noise(rng, size, sample_log_uniform(rng, 9, 30) * zoom, 0.7), rng.uniform(0.05, 0.35)
        )
    return fraction, canopy


def _flood_streets(scene: _Region, power: Array, streets: Array) -> None:
    """Add the double bounce of water and walls, whose strength depends on each district's street grid."""
    rng, size = scene.rng, len(streets)
    districts = land_cover.sample_districts(rng, size, scene.terrain.zoom)
    gain_db = np.clip(rng.uniform(1.5, 7) + districts * rng.uniform(0.5, 2.5), 1, 9)
    grain = generate_fractal_noise(rng, size, sample_log_uniform(rng, 5, 14), 0.9)
    vv_db = gain_db + grain * rng.uniform(0.7, 2.5)
    vh_db = rng.uniform(-3.5, 1) + (grain + generate_fractal_noise(rng, size, 10, 0.9)) * rng.uniform(0.5, 1.8)
    vh_db += gain_db * rng.uniform(0, 0.3)
    power *= to_power(np.stack([vv_db, vh_db]) * apply_gaussian_blur(streets, 1))


def _add_flood(scene: _Region, power: Array, steep: Array, is_desert: bool) -> _FloodMasks:
    rng, site, size = scene.rng, scene.terrain, len(steep)
    extent, is_open = scene.generate_flood_mask()
    extent = extent & ~site.water & ~steep
    town = site.town
    if town.any():
        if site.is_real:  # a district with its gardens, and not only its brightest blocks
            town = town | (apply_gaussian_blur(town, 10) > rng.uniform(0.15, 0.6))
        if scene.should_include(0.35, "dry districts") or np.count_nonzero(extent & ~town) < MIN_OPEN_PIXELS:
            extent &= ~town  # on high ground, or behind a levee
        extent &= water.compute_distance_to(apply_gaussian_blur(extent & ~town, 4) > 0.6) < MAX_STREET_DISTANCE_PX
        town = town & ~select_lowest_fraction(
            generate_fractal_noise(rng, size, 14, 0.8), sample_log_uniform(rng, 0.003, 0.08)
        )  # yards and parks
    fraction, canopy = (0.01, scene.empty_mask) if is_open or is_desert else _sample_vegetation(scene, extent)
    banks = land_cover.find_field_edges(scene.fields) & scene.should_include(0.15)
    hidden = extent & (town | banks | canopy)
    submerged = extent & ~hidden
    water.apply_inundation(power[AFTER], submerged, water.generate_water_power(rng, size, 0.08), fraction)
    if not site.is_real and not scene.required_features and scene.should_include(0.08):  # a marsh, or an earlier flood
        water.apply_inundation(power[BEFORE], submerged, water.generate_water_power(rng, size, 0.05), fraction)
        return _FloodMasks(scene.empty_mask, scene.empty_mask, submerged)
    if not is_desert and scene.should_include(0.45, "wet fields"):
        before_db = to_db(power[BEFORE])
        land_cover.add_wet_fields(rng, before_db, land.generate_fields(rng, size, 2 * site.zoom), submerged)
        power[BEFORE] = to_power(before_db)
    if (extent & town).any():
        _flood_streets(scene, power[AFTER], extent & town)
    return _FloodMasks(extent, hidden, scene.empty_mask)


def _replace_land(scene: _Region, date_power: Array, mask: Array) -> None:
    """Replace `mask` with procedural land, and an irregular margin too, so that no seam follows `mask`."""
    rng, size = scene.rng, len(mask)
    cover_db = land.generate_land_cover(rng, size, scene.assets, 1, False)
    vv_db = rng.uniform(-12, -7)
    cover_db += land.make_band_values(vv_db, vv_db - rng.uniform(5.5, 7.5)) - cover_db.mean((1, 2), keepdims=True)
    cover_db += sample_per_parcel(rng, scene.fields) * rng.uniform(0, 1.5)
    margin = 4 + sample_log_uniform(rng, 5, 80) * np.exp(0.7 * generate_fractal_noise(rng, size, 80))
    weight = apply_gaussian_blur(water.compute_distance_to(mask) < margin, 1.5)
    date_power[:] = to_power(to_db(date_power) * (1 - weight) + cover_db * weight)


def _relabel_water_as_flood(scene: _Region, power: Array, labelled_water: Array) -> _FloodMasks:
    """Use a real chip as the after date, and make its water the flood. The deepest part may be permanent."""
    rng, site = scene.rng, scene.terrain
    site.recorded_db = {AFTER: next(iter(site.recorded_db.values()))}
    power[AFTER] = to_power(site.backscatter_db[AFTER])
    _replace_land(scene, power[BEFORE], labelled_water)
    permanent = scene.empty_mask
    if scene.should_include(0.35):
        depth = water.compute_distance_to(~site.water) * np.exp(0.5 * generate_fractal_noise(rng, len(permanent), 100))
        permanent = depth > sample_log_uniform(rng, 4, 40)
        np.copyto(power[BEFORE], water.generate_water_power(rng, len(permanent), 0.1), where=permanent)
    # Wide water that is no darker than a frozen plain, and far from darker water, is left unlabelled.
    is_faint = labelled_water & ~site.water
    is_ambiguous = is_faint & (apply_gaussian_blur(is_faint, 10) > 0.55)
    site.uncertain_water = site.uncertain_water & ~labelled_water | is_ambiguous
    site.water = scene.empty_mask
    return _FloodMasks(labelled_water & ~permanent, scene.empty_mask, permanent)


def _add_water(scene: _Region, power: Array, steep: Array, is_desert: bool, is_frozen: bool) -> _FloodMasks:
    rng, site, size = scene.rng, scene.terrain, len(steep)
    flood = _FloodMasks(scene.empty_mask, scene.empty_mask, scene.empty_mask)
    can_hold_river = not (is_desert or scene.required_features or site.water.mean() > 0.02 or steep.any())
    if can_hold_river and not is_frozen and scene.should_include(0.13):
        flood = _add_swollen_river(scene, power)
    elif scene.should_include(0.15 if steep.any() or is_frozen else 0.3 if is_desert else 0.65, "flood"):
        flood = _add_flood(scene, power, steep, is_desert)
    elif scene.should_include(0.08):  # receding water
        flood = _FloodMasks(scene.empty_mask, scene.empty_mask, scene.generate_flood_mask()[0] & ~site.water)
        np.copyto(power[BEFORE], water.generate_water_power(rng, size, 0.25), where=flood.pre_event_water)
    scene.add_permanent_water(power)
    return flood


def _sample_valid_mask(scene: _Region, observed_db: Array) -> Array:
    """Return the observed pixels: all of them, or those inside a swath edge or a small clip."""
    valid = sensor.simulate_swath_edge(scene.rng, observed_db) if scene.should_include(0.13) else ~scene.empty_mask
    return valid & sensor.generate_clip_mask(scene.rng, len(valid)) if scene.should_include(0.15) else valid


def _create_chip(observed_db: Array, valid: Array, bands: tuple[str, ...]) -> Chip:
    return Chip(observed_db[BEFORE, : len(bands)], observed_db[AFTER, : len(bands)], valid, bands)


def _create_single_date_example(scene: _Region) -> LabeledChip:
    """Return a real chip as both dates, with its water labels."""
    site = scene.terrain
    observed_db = np.stack([*site.recorded_db.values()] * 2)
    valid = _sample_valid_mask(scene, observed_db.copy())
    return LabeledChip(
        _create_chip(observed_db, valid, site.bands),
        np.where(valid, 0, UNLABELLED).astype("int8"),
        np.where(valid & ~site.uncertain_water, site.water, UNLABELLED).astype("int8"),
    )


def simulate_region(
    rng: Generator,
    size: int = REGION_SIZE,
    assets: SimulationAssets | None = None,
    required_features: Collection[SceneFeature] = (),
) -> LabeledChip:
    """Return a random pair of `size` x `size` pixels, which includes every component named in `required_features`."""
    scene, is_desert = _create_region(rng, size, assets or SimulationAssets(), required_features)
    site, labelled_water = scene.terrain, scene.terrain.water
    is_real_chip = len(site.recorded_db) == 1
    if is_real_chip:
        if not required_features and scene.should_include(0.15):
            return _create_single_date_example(scene)
        # Labelled water that is as bright as a wet field must not teach that wet fields are pre-event water.
        vv_db, vh_db = (apply_gaussian_blur(band, 2) for band in site.backscatter_db[BEFORE])
        site.water = labelled_water & ((vv_db < -17) | (vh_db < -24.5))
        site.uncertain_water = site.uncertain_water | labelled_water & ~site.water
    has_real_flood = (
        is_real_chip and not required_features and 0.015 < labelled_water.mean() < 0.9 and scene.should_include(0.4)
    )
    is_frozen = not (is_desert or has_real_flood) and scene.should_include(
        0 if required_features else 0.24, "frozen plain"
    )
    power, steep = _add_dry_change(scene, is_desert, is_frozen)
    is_dark_land = (to_db(power[BEFORE, 0]) < -19) & ~labelled_water
    if has_real_flood:
        flood = _relabel_water_as_flood(scene, power, labelled_water)
    else:
        if is_real_chip and BEFORE not in site.recorded_db and not labelled_water.any() and scene.should_include(0.3):
            _replace_land(scene, power[BEFORE], scene.generate_flood_mask()[0])
        flood = _add_water(scene, power, steep, is_desert, is_frozen)
    pre_event_water = site.water | flood.pre_event_water
    uncertain_water = site.uncertain_water | is_dark_land
    observed_db = generator._simulate_acquisition(scene, power, flood.extent | flood.pre_event_water)
    for date, is_water in ((BEFORE, pre_event_water), (AFTER, site.water | flood.extent)):
        if scene.should_include(0.15):
            sensor.darken_calm_water(rng, observed_db[date], is_water)
    sensor.apply_export_artifacts(rng, observed_db)
    valid = _sample_valid_mask(scene, observed_db)
    darkening_db = apply_gaussian_blur(to_db(power[BEFORE] / power[AFTER])[: len(site.bands)].max(0), 3)
    is_invisible = flood.extent & (~flood.obscured & (darkening_db < 1) | site.uncertain_water)
    return LabeledChip(
        _create_chip(observed_db, valid, site.bands),
        np.where(
            valid & ~is_invisible, water.generalize_flood_mask(flood.extent) & ~pre_event_water, UNLABELLED
        ).astype("int8"),
        np.where(valid & ~uncertain_water, pre_event_water, UNLABELLED).astype("int8"),
    )
