"""The lesson's simulated scenes. They are generated from fixed seeds, so every process gets the same pixels."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import cv2
import numpy as np
from affine import Affine
from numpy.random import Generator

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.sar.chip import Chip
from floodcore.sar.filters import EQUIVALENT_LOOKS
from floodcore.sar.units import DUAL_POLARISATIONS, to_db, to_power
from floodcore.simulation import river
from floodcore.simulation.land import make_band_values
from floodcore.simulation.sensor import generate_speckle
from floodcore.simulation.textures import (
    apply_gaussian_blur,
    generate_fractal_noise,
    generate_parcels,
    sample_per_parcel,
)
from floodcore.simulation.water import compute_distance_to
from floodcore.types import Array

PIXEL_SIZE_M = 10
CASE_SIZE_PX = 640
TOWN_WINDOW = PixelWindow(0, 0, CASE_SIZE_PX, CASE_SIZE_PX)
PLAIN_WINDOW = TOWN_WINDOW.translate(0, CASE_SIZE_PX)
VALLEY_WINDOW = TOWN_WINDOW | PLAIN_WINDOW
MARSH_SIZE_PX = 512
TRAINING_MARSH_SEED, HELD_OUT_MARSH_SEED = 3, 4
Pixel = tuple[int, int]  # row, column


class Surface(IntEnum):
    """What a pixel truly is after the event."""

    DRY_FIELD = 0
    RIVER = 1
    FLOODED_FIELD = 2
    DRY_STREET = 3
    FLOODED_STREET = 4
    DARKENED_FIELD = 5
    DRY_REEDS = 6
    FLOODED_REEDS = 7


FLOODED_SURFACES = (Surface.FLOODED_FIELD, Surface.FLOODED_STREET, Surface.FLOODED_REEDS)


@dataclass(frozen=True, eq=False)
class LessonScene:
    chip: Chip
    surfaces: Array  # the `Surface` of each pixel

    @property
    def window(self) -> PixelWindow:
        return PixelWindow(0, 0, *self.surfaces.shape)

    @property
    def labels(self) -> Array:
        """1 where flooded, and 0 elsewhere."""
        return np.isin(self.surfaces, FLOODED_SURFACES).astype("uint8")

    def find_typical_pixel(self, surface: Surface) -> Pixel:
        """Return the pixel in the interior of `surface` whose backscatter is nearest to the median there."""
        distance = compute_distance_to(np.pad(self.surfaces != surface, 1, constant_values=True))[1:-1, 1:-1]
        rows, cols = np.nonzero(distance > 0.6 * distance.max())
        values = np.concatenate([self.chip.before[:, rows, cols], self.chip.after[:, rows, cols]])
        index = np.abs(values - np.median(values, 1, keepdims=True)).sum(0).argmin()
        return int(rows[index]), int(cols[index])

    def get_surface(self, pixel: Pixel) -> Surface:
        return Surface(self.surfaces[pixel])

    def write_files(self, directory: Path, labels: Array) -> dict[str, Path]:
        """Write both dates and `labels` as GeoTIFFs, and return their paths as arguments of `detect` or `finetune`."""
        directory.mkdir(parents=True)
        origin = river.GRID.transform
        transform = Affine(PIXEL_SIZE_M, 0, origin.c, 0, -PIXEL_SIZE_M, origin.f)
        grid = Grid(river.GRID.crs, transform, *self.surfaces.shape[::-1])
        paths = {role: directory / f"simulated_{role}.tif" for role in ("pre", "post", "reference")}
        river.write_raster(paths["pre"], self.chip.before, grid, DUAL_POLARISATIONS)
        river.write_raster(paths["post"], self.chip.after, grid, DUAL_POLARISATIONS)
        river.write_raster(paths["reference"], labels[None], grid)
        return paths


class _SceneBuilder:
    """Farmland on two dates, to which the lesson's scenes add a river, a flood and their own surfaces."""

    def __init__(self, rng: Generator, height: int, width: int) -> None:
        self.rng = rng
        self.surfaces = np.full((height, width), Surface.DRY_FIELD, "uint8")
        self.fields = generate_parcels(rng, width, 26)[:height]
        land_db = make_band_values(-9.5, -16) + 1.1 * self.sample_fields() + 0.6 * self.generate_noise(25, 0.8)
        self.before_db, self.after_db = (land_db + 0.5 * self.sample_fields() for _ in range(2))

    def generate_noise(self, scale: float, roughness: float = 0.55) -> Array:
        height, width = self.surfaces.shape
        return generate_fractal_noise(self.rng, width, scale, roughness)[:height]

    def sample_fields(self) -> Array:
        return sample_per_parcel(self.rng, self.fields)

    def set_surface(self, surface: Surface, mask: Array, before_db: Array, after_db: Array) -> None:
        self.surfaces[mask] = surface
        np.copyto(self.before_db, before_db, where=mask)
        np.copyto(self.after_db, after_db, where=mask)

    def generate_water_db(self) -> Array:
        return make_band_values(-21, -27) + 0.7 * self.generate_noise(60)

    def compute_river_distance(self, column: float) -> Array:
        """Return the distance to the centre line of a river that meanders from top to bottom around `column`."""
        rows = np.arange(-20, len(self.surfaces) + 20, 2)
        phases = self.rng.uniform(0, 2 * np.pi, 2)
        cols = column + 45 * np.sin(rows / 85 + phases[0]) + 16 * np.sin(rows / 24 + phases[1])
        line = np.stack([cols, rows], 1).astype("int32")
        return compute_distance_to(cv2.polylines(np.zeros_like(self.surfaces), [line], False, 1) > 0)

    def build_scene(self, river_mask: Array) -> LessonScene:
        """Add the river over every other surface, and return the scene with speckle."""
        self.set_surface(Surface.RIVER, river_mask, self.generate_water_db(), self.generate_water_db())
        before, after = (
            to_db(
                np.stack([apply_gaussian_blur(band, 0.6) for band in to_power(date_db)])
                * generate_speckle(self.rng, date_db.shape, EQUIVALENT_LOOKS, 0.6)
            ).astype("float32")
            for date_db in (self.before_db, self.after_db)
        )
        return LessonScene(Chip(before, after, np.ones_like(river_mask), DUAL_POLARISATIONS), self.surfaces)


def simulate_valley() -> LessonScene:
    """Return a flooded town in `TOWN_WINDOW`, beside a dry plain that frost has darkened in `PLAIN_WINDOW`."""
    builder = _SceneBuilder(np.random.default_rng(1), *VALLEY_WINDOW.shape)
    rows, cols = np.indices(VALLEY_WINDOW.shape, sparse=True)
    river_distance = builder.compute_river_distance(190)
    flood = river_distance + 22 * builder.generate_noise(130) + 5 * builder.sample_fields() < 135
    town = np.hypot(rows - 320, 0.85 * (cols - 385)) + 14 * builder.generate_noise(60) < 150
    plain = np.hypot(rows - 320, cols - 990) + 25 * builder.generate_noise(150) + 14 * builder.sample_fields() < 235
    frost_db = make_band_values(-5, -6.5) + 0.8 * builder.sample_fields()
    builder.set_surface(Surface.DARKENED_FIELD, plain, builder.before_db, builder.after_db + frost_db)
    builder.set_surface(Surface.FLOODED_FIELD, flood, builder.before_db, builder.generate_water_db())
    town_db = make_band_values(-5.5, -12.5) + 2.8 * builder.generate_noise(4, 1)
    builder.set_surface(Surface.DRY_STREET, town, town_db, town_db + 0.8 * builder.generate_noise(4, 1))
    # Double bounce, which is stronger in some districts than in others.
    gain_db = make_band_values(5, 0) + make_band_values(1.3, 0.6) * builder.generate_noise(70, 0.9)
    builder.set_surface(Surface.FLOODED_STREET, town & flood, town_db, builder.after_db + gain_db)
    return builder.build_scene(river_distance < 7)


def simulate_marsh(seed: int) -> LessonScene:
    """Return a flood among reed beds that it brightens in both bands. The training simulator has no such surface."""
    builder = _SceneBuilder(np.random.default_rng(seed), MARSH_SIZE_PX, MARSH_SIZE_PX)
    river_distance = builder.compute_river_distance(MARSH_SIZE_PX / 2)
    flood = river_distance + 20 * builder.generate_noise(130) < 125
    reeds = builder.generate_noise(110, 0.45) > river_distance / 160 - 0.35
    builder.set_surface(Surface.FLOODED_FIELD, flood, builder.before_db, builder.generate_water_db())
    reeds_db = make_band_values(-11, -17) + 0.5 * builder.generate_noise(30, 0.8)
    builder.set_surface(Surface.DRY_REEDS, reeds, reeds_db, reeds_db + 0.4 * builder.generate_noise(40))
    builder.set_surface(Surface.FLOODED_REEDS, reeds & flood, reeds_db, builder.after_db + make_band_values(6, 5))
    return builder.build_scene(river_distance < 7)
