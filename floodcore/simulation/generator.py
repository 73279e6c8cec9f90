"""Simulated before and after scenes with known floods, for training and for tests."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from floodcore.sar.chip import UNLABELLED, Chip, LabeledChip
from floodcore.sar.units import to_db, to_power
from floodcore.simulation import land, sensor, terrain, water
from floodcore.simulation.sources import SimulationAssets
from floodcore.simulation.terrain import SimulatedTerrain
from floodcore.simulation.textures import (
    apply_gaussian_blur,
    generate_fractal_noise,
    generate_line_mask,
    sample_log_uniform,
    sample_per_parcel,
    select_lowest_fraction,
)
from floodcore.types import Array

Confounder = Literal["desert", "shadow", "crops", "dry spell", "town", "interference"]
SceneFeature = Confounder | Literal["flood", "frozen plain", "dry districts", "wet fields"]
BEFORE, AFTER = 0, 1
REAL_TERRAIN_FRACTION = 0.55


@dataclass
class _SimulationState:
    """The random generator, terrain and options of the pair that is being simulated."""

    rng: Generator
    assets: SimulationAssets
    confounder: Confounder | None
    terrain: SimulatedTerrain
    fields: Array
    empty_mask: Array
    required_features: Collection[SceneFeature]

    def should_include(self, probability: float, feature: SceneFeature | None = None) -> bool:
        if feature in self.required_features:
            return True
        return feature == self.confounder if self.confounder else self.rng.random() < probability

    def add_permanent_water(self, power: Array) -> None:
        """Write the terrain's water into `power`, on each date that has no recorded pixels."""
        mask = self.terrain.water
        for date in {BEFORE, AFTER} - set(self.terrain.recorded_db) if mask.any() else ():
            wind_probability = 0.55 if mask.mean() > 0.25 else 0.12
            np.copyto(power[date], water.generate_water_power(self.rng, len(mask), wind_probability), where=mask)

    def generate_flood_mask(self) -> tuple[Array, bool]:
        return water.generate_flood_mask(self.rng, self.terrain.water, self.fields, self.assets, self.terrain.zoom)


@dataclass(frozen=True)
class _FloodMasks:
    extent: Array
    obscured: Array  # flooded pixels under buildings, trees and banks, which do not darken
    pre_event_water: Array


def _apply_land_changes(scene: _SimulationState, is_desert: bool, allow_clearings: bool) -> tuple[Array, Array]:
    """Return the backscatter power of dry land on both dates, and the mask of terrain too steep to flood."""
    rng, base_terrain, zoom = scene.rng, scene.terrain, scene.terrain.zoom
    backscatter_db = base_terrain.backscatter_db.copy()
    steep = scene.empty_mask
    if len(base_terrain.recorded_db) == 2 and scene.should_include(0.45):  # two real dates already differ
        return to_power(backscatter_db), steep
    if scene.should_include(0.15 if base_terrain.is_real or is_desert else 0.55, "crops"):
        land.add_crops(rng, backscatter_db, scene.fields, rng.uniform(1.5 if scene.confounder else 0.3, 3))
    land.add_radiometric_drift(rng, backscatter_db, scene.assets, zoom)
    if scene.should_include(0.55):
        land.add_local_changes(rng, backscatter_db, zoom)
    for date, probability in ((BEFORE, 0.15), (AFTER, 0.35)):
        if not is_desert and scene.should_include(probability, "crops"):
            bare = land.add_bare_fields(rng, backscatter_db[date], scene.fields)
            backscatter_db[1 - date] += (
                bare * rng.uniform(0, 4) * land.make_band_values(1, rng.uniform(0, 0.6))
            )  # ploughed, and wet
    if allow_clearings and not is_desert and scene.should_include(0.03, "crops"):  # shaped like a flood
        land.add_clearing(rng, backscatter_db[int(rng.random() < 0.8)], scene.generate_flood_mask()[0])
    if not is_desert and scene.should_include(0.22, "dry spell"):
        land.add_regional_backscatter_drop(rng, backscatter_db, scene.assets, zoom)
    if not base_terrain.is_real and scene.should_include(0.25, "town"):
        base_terrain.town = land.add_built_up_area(rng, backscatter_db, sample_log_uniform(rng, 0.05, 0.95))
    if base_terrain.town.any() and scene.should_include(0.65, "town"):
        land.add_look_angle_change(rng, backscatter_db, base_terrain.town, zoom)
    if not base_terrain.is_real and scene.should_include(0.17, "shadow"):
        steep = land.add_relief(rng, backscatter_db, zoom)
    if scene.should_include(0.12):
        land.add_paved_surface(rng, backscatter_db, zoom)
    return to_power(
        np.where(base_terrain.water | base_terrain.uncertain_water, base_terrain.backscatter_db, backscatter_db)
    ), steep


def _simulate_river_flood(scene: _SimulationState, power: Array) -> _FloodMasks:
    """Add to `power` a narrow river that floods the grassland between its levees."""
    rng, size = scene.rng, len(scene.empty_mask)
    river_distance = water.compute_distance_to(generate_line_mask(rng, size, 1, rng.uniform(0.05, 0.4)))
    width = sample_log_uniform(rng, 5, 24) * scene.terrain.zoom
    floodway = river_distance < width * (1 + 0.12 * generate_fractal_noise(rng, size, 60))
    bed = river_distance < width * rng.uniform(0, 0.4) * (1 + 0.5 * generate_fractal_noise(rng, size, 25))
    grass = land.make_band_values(rng.uniform(-11, -5.5), rng.uniform(-18, -12.5)) + generate_fractal_noise(
        rng, size, 8, 0.9
    )
    np.copyto(power[BEFORE], to_power(grass), where=floodway)
    np.copyto(power[BEFORE], water.generate_rough_water_power(rng, size), where=bed)
    bridge = generate_line_mask(rng, size, rng.uniform(1, 4), 0) & scene.should_include(0.5)
    np.copyto(power[AFTER], water.generate_rough_water_power(rng, size), where=floodway & ~bridge)
    return _FloodMasks(floodway & ~bed, bridge, bed)


def _simulate_flood(scene: _SimulationState, power: Array, steep: Array, is_desert: bool) -> _FloodMasks:
    rng, base_terrain, size = scene.rng, scene.terrain, len(steep)
    flood_mask, is_open_water = scene.generate_flood_mask()
    extent = flood_mask & ~base_terrain.water & ~steep
    surface = water.generate_water_power(rng, size, 0.15)
    vegetation_fraction: Array | float = rng.uniform(0, 0.03)
    canopy = scene.empty_mask
    if not (is_open_water or is_desert) and scene.should_include(0.7):
        pattern = land.generate_texture(rng, size, scene.assets, base_terrain.zoom) * 0.8
        vegetation_fraction = water.generate_vegetation_fraction(
            rng, extent, pattern + sample_per_parcel(rng, scene.fields) * rng.uniform(0, 0.6)
        )
    # Clumps of trees and reeds obscure the water under them.
    if not (is_open_water or is_desert) and scene.should_include(0.4):
        canopy = select_lowest_fraction(
            generate_fractal_noise(rng, size, sample_log_uniform(rng, 9, 30) * base_terrain.zoom, 0.7),
            rng.uniform(0.08, 0.4),
        )
    banks = (cv2.Laplacian(scene.fields.astype("float32"), -1) > 0) & scene.should_include(0.15)
    town = base_terrain.town
    # Extend the town from its brightest blocks to the district, including gardens.
    if town.mean() > 0.15 and scene.should_include(0.5):
        town = apply_gaussian_blur(town, 10) > rng.uniform(0.15, 0.5)
    if town.any():
        # Exclude yards and parks.
        town = town & ~select_lowest_fraction(generate_fractal_noise(rng, size, 14, 0.8), rng.uniform(0, 0.08))
        extent = water.remove_small_urban_floods(extent, town)
    obscured = extent & (town | banks | canopy)
    water.apply_inundation(power[AFTER], extent & ~obscured, surface, vegetation_fraction)
    if not base_terrain.is_real and scene.should_include(0.1):  # a marsh, or a flood on both dates
        water.apply_inundation(
            power[BEFORE], extent & ~obscured, water.generate_water_power(rng, size, 0.05), vegetation_fraction
        )
        return _FloodMasks(scene.empty_mask, scene.empty_mask, extent & ~obscured)
    # Low-lying fields are often bare and dark before they flood.
    if not is_desert and scene.should_include(0.3):
        before_db = to_db(power[BEFORE])
        land.add_bare_fields(rng, before_db, land.generate_fields(rng, size, 2 * base_terrain.zoom))
        np.copyto(power[BEFORE], to_power(before_db), where=extent & ~obscured)
    if town.any():
        water.apply_urban_flood(rng, power[AFTER], extent & town)
    return _FloodMasks(extent, obscured, scene.empty_mask)


def _convert_water_to_flood(scene: _SimulationState, power: Array) -> _FloodMasks:
    """Relabel a real chip's water as flood, and write synthetic land under it in the pre-event `power`."""
    base_terrain = scene.terrain
    extent, base_terrain.water = base_terrain.water, scene.empty_mask
    base_terrain.recorded_db = dict(zip([AFTER], base_terrain.recorded_db.values(), strict=False))
    cover = land.generate_land_cover(scene.rng, len(extent), scene.assets, base_terrain.zoom, False)
    np.copyto(power[BEFORE], to_power(cover), where=apply_gaussian_blur(extent, 1.5) > 0.1)
    return _FloodMasks(extent, scene.empty_mask, scene.empty_mask)


def _add_water(scene: _SimulationState, power: Array, steep: Array, is_desert: bool) -> _FloodMasks:
    rng, base_terrain, size = scene.rng, scene.terrain, len(steep)
    flood = _FloodMasks(scene.empty_mask, scene.empty_mask, scene.empty_mask)
    if (
        base_terrain.is_real
        and len(base_terrain.recorded_db) < 2
        and 0.02 < base_terrain.water.mean() < 0.9
        and scene.should_include(0.5)
    ):
        flood = _convert_water_to_flood(scene, power)
    elif not (is_desert or base_terrain.water.any() or steep.any()) and scene.should_include(
        0.2 if base_terrain.town.mean() > 0.3 else 0.1
    ):
        flood = _simulate_river_flood(scene, power)
    elif scene.should_include(0.15 if steep.any() else 0.3 if is_desert else 0.58, "flood"):
        flood = _simulate_flood(scene, power, steep, is_desert)
    elif scene.should_include(0.1):  # receding water
        flood = _FloodMasks(scene.empty_mask, scene.empty_mask, scene.generate_flood_mask()[0] & ~base_terrain.water)
        np.copyto(power[BEFORE], water.generate_water_power(rng, size, 0.25), where=flood.pre_event_water)
    scene.add_permanent_water(power)
    return flood


def _simulate_acquisition(scene: _SimulationState, power: Array, wet: Array) -> Array:
    """Return both dates in dB. A real date keeps its recorded pixels and speckle, except where `power` changed."""
    base_terrain = scene.terrain
    observed_db = sensor.simulate_observation(scene.rng, power, base_terrain.zoom < 1)
    for date, recorded in base_terrain.recorded_db.items():
        change_db = np.array(
            [apply_gaussian_blur(band, 0.7) for band in to_db(power[date]) - base_terrain.backscatter_db[date]]
        )
        # Dry changes also get new speckle, so that new speckle alone does not identify a flood.
        speckle_weight = np.clip(-change_db / 5, 0, 1) * np.where(wet, scene.rng.uniform(0.6, 1), scene.rng.random())
        observed_db[date] = to_db(
            to_power(recorded + change_db) * (1 - speckle_weight) + to_power(observed_db[date]) * speckle_weight
        )
        np.minimum(observed_db[date], recorded.max(), out=observed_db[date])  # some sites were published clipped
    # Interference is not added over water, where it would resemble land.
    if not (wet.any() or base_terrain.water.any()) and scene.should_include(0.12, "interference"):
        sensor.add_interference(scene.rng, observed_db[int(scene.rng.random() < 0.3)])
    return observed_db.astype("float32")


def _create_terrain(
    rng: Generator, size: int, assets: SimulationAssets, confounder: Confounder | None, has_pixel_labels: bool
) -> tuple[SimulatedTerrain, bool]:
    """Return a real or procedural terrain, and whether it is desert."""
    if assets.sites and not confounder and rng.random() < REAL_TERRAIN_FRACTION:
        return terrain.sample_real_terrain(rng, size, assets), False
    zoom = rng.uniform(0.33, 0.6) if rng.random() < (0.4 if has_pixel_labels else 0.15) else 1.0
    is_desert = confounder == "desert" if confounder else rng.random() < 0.1
    base_terrain = terrain.generate_terrain(rng, size, assets, zoom, is_desert)
    if not confounder:
        base_terrain.water = water.generate_permanent_water(rng, size, zoom)
    return base_terrain, is_desert


def simulate_pair(
    rng: Generator,
    size: int = 192,
    assets: SimulationAssets | None = None,
    confounder: Confounder | None = None,
    *,
    has_pixel_labels: bool = False,
    allow_clearings: bool = True,
    required_features: Collection[SceneFeature] = (),
) -> LabeledChip:
    """Return a random labelled pair of `size` x `size` pixels.

    With a `confounder`, the pair shows that feature and no flood. With `has_pixel_labels`, the labels follow the open
    water exactly instead of being generalised. Each of `required_features` is always included.
    """
    assets = assets or SimulationAssets()
    base_terrain, is_desert = _create_terrain(rng, size, assets, confounder, has_pixel_labels)
    scene = _SimulationState(
        rng,
        assets,
        confounder,
        base_terrain,
        land.generate_fields(rng, size, base_terrain.zoom),
        np.zeros((size, size), bool),
        required_features,
    )
    power, steep = _apply_land_changes(scene, is_desert, allow_clearings)
    uncertain_water = base_terrain.uncertain_water | (to_db(power[BEFORE, 0]) < -19) & ~base_terrain.water
    flood = _add_water(scene, power, steep, is_desert)
    pre_event_water = base_terrain.water | flood.pre_event_water
    observed_db = _simulate_acquisition(scene, power, flood.extent | flood.pre_event_water)
    for date, wet in ((BEFORE, pre_event_water), (AFTER, base_terrain.water | flood.extent)):
        if scene.should_include(0.15):
            sensor.darken_calm_water(rng, observed_db[date], wet)
    if not flood.extent.any() and not flood.pre_event_water.any() and scene.should_include(0.06):
        # With one image as both dates, dark land cannot be distinguished from water.
        observed_db[:] = observed_db[max(base_terrain.recorded_db, default=BEFORE)]
        uncertain_water |= (
            (apply_gaussian_blur(observed_db[BEFORE, 0], 2) < -13)
            & (apply_gaussian_blur(observed_db[BEFORE, 1], 2) < -20)
            & ~pre_event_water
        )
    sensor.apply_export_artifacts(rng, observed_db)
    valid = sensor.simulate_swath_edge(rng, observed_db) if scene.should_include(0.13) else ~scene.empty_mask
    if scene.should_include(0.12):
        valid = valid & sensor.generate_clip_mask(rng, size)

    # A flood that does not change the backscatter is undetectable, so it is unlabelled.
    darkening_db = apply_gaussian_blur(to_db(power[BEFORE] / power[AFTER])[: len(base_terrain.bands)].max(0), 3)
    undetectable = flood.extent & (~flood.obscured & (darkening_db < 1) | base_terrain.uncertain_water)
    flood_labels = (
        flood.extent & ~flood.obscured if has_pixel_labels else water.generalize_flood_mask(flood.extent)
    ) & ~pre_event_water
    before, after = observed_db[:, : len(base_terrain.bands)]
    return LabeledChip(
        Chip(before, after, valid, base_terrain.bands),
        np.where(valid & ~undetectable, flood_labels, UNLABELLED).astype("int8"),
        np.where(valid & ~uncertain_water, pre_event_water, UNLABELLED).astype("int8"),
    )
