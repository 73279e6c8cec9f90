"""The exclusion mask from the scenes, land cover and a DEM, and the parts that are possibly or probably flooded."""

import functools
import math

import numpy as np

from floodcore.analysis.cache import cache_by_inputs
from floodcore.analysis.terrain import plausibility, water_surface
from floodcore.analysis.terrain.water_surface import SHORE_THRESHOLD, WaterSurface
from floodcore.errors import InputError
from floodcore.geo import resampling
from floodcore.geo.components import ConnectedComponents, label_components
from floodcore.geo.window import PixelWindow
from floodcore.io import files
from floodcore.layers import elevation
from floodcore.layers.config import Layers
from floodcore.layers.providers.worldcover import WORLDCOVER_CLASSES
from floodcore.layers.raster import LAND_COVER_BANDS, LayerRaster, collect_coverage_warnings, open_raster_tiles
from floodcore.messages.catalog import Message
from floodcore.results import exclusion
from floodcore.results.classes import has_probability, is_flood
from floodcore.results.exclusion import ExclusionClass, FloodPlausibility
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

EXCLUSION_BY_LAND_COVER = {10: ExclusionClass.FOREST, 95: ExclusionClass.FOREST, 50: ExclusionClass.BUILT_UP}
# Sentinel-1 incidence angles are 29 to 46 degrees. These are the minimum slopes that cause layover or shadow.
LAYOVER_SLOPE = math.tan(math.radians(29))
SHADOW_SLOPE = math.tan(math.radians(90 - 46))


def _is_worldcover(tile: LayerRaster) -> bool:
    return set(np.unique(tile.sample_valid_values()).tolist()) <= {0, *WORLDCOVER_CLASSES}


def _build_land_cover_table() -> Array:
    """Return a lookup table from (land cover class, exclusion class of the scene) to the final exclusion class."""
    table = np.tile(np.arange(len(ExclusionClass), dtype="uint8"), (256, 1))
    # Land cover overrides the scene for forest, but not for built-up areas, which may be newer than it.
    table[list(WORLDCOVER_CLASSES), ExclusionClass.FOREST] = ExclusionClass.OPEN
    for land_cover, exclusion_class in EXCLUSION_BY_LAND_COVER.items():
        table[land_cover] = exclusion_class
    return table


class TerrainModel:
    """Lazily computed terrain data of a result, from its land cover and DEM. It does not depend on the threshold."""

    def __init__(self, result: Result, layers: Layers) -> None:
        self.result = result
        self.grid = result.grid
        if layers.dem and not self.grid.crs:
            raise InputError("depth_needs_georeference", result.record.title)
        self.dem = elevation.open_dem(layers.dem, self.grid, layers.dem_units) if layers.dem else []
        tiles = open_raster_tiles(layers.land_cover, self.grid, LAND_COVER_BANDS) if layers.land_cover else []
        self.land_cover = [tile for tile in tiles if _is_worldcover(tile)]
        self.warnings: list[Message] = []
        if layers.dem:
            self.warnings += collect_coverage_warnings("depth_gap", [tile.raster for tile in self.dem], self.grid)
            self.warnings += elevation.get_unit_warnings(self.dem, layers.dem)
        if layers.land_cover and not self.land_cover:
            self.warnings.append(Message("land_cover_unknown", subject=files.describe_paths(layers.land_cover)))

    def read_elevation_m(self, window: PixelWindow) -> Array:
        return elevation.read_elevation_m(self.dem, self.grid, window)

    def classify_cover(self, window: PixelWindow) -> Array:
        """Return the `ExclusionClass` of each pixel of `window`, from the pre-event scene and land cover."""
        cells = self.result.exclusion_cells
        exclusion_classes = np.zeros(window.shape, "uint8")
        if cells is not None:
            exclusion_classes = resampling.upsample_cells(cells, exclusion.compute_cell_size_px(self.grid), window)
        if self.land_cover:
            land_cover_classes = np.fmax.reduce([tile.warp(self.grid, window, 0) for tile in self.land_cover])
            exclusion_classes = _build_land_cover_table()[
                np.nan_to_num(land_cover_classes).astype("uint8"), exclusion_classes
            ]
        return exclusion_classes

    def _compute_layover_shadow_mask(self, window: PixelWindow) -> Array:
        """Return a mask of layover and shadow. The radar looks east if ascending, west if descending, or either way."""
        padded_window = window.pad(1) & self.grid.window
        if min(padded_window.shape) < 2:
            return np.zeros(window.shape, bool)
        row_gradient, column_gradient = np.gradient(self.read_elevation_m(padded_window))
        transform = self.grid.transform
        east = np.array([transform.a, transform.b]) / np.hypot([transform.a, transform.b], [transform.d, transform.e])
        per_column, per_row = (east / self.grid.spacing_m).tolist()
        rise_to_east = (column_gradient * per_column + row_gradient * per_row)[window.get_slices_in(padded_window)]
        direction = (self.result.record.inputs.post.direction or "").lower()
        max_uphill_slope = SHADOW_SLOPE if direction == "descending" else LAYOVER_SLOPE
        max_downhill_slope = SHADOW_SLOPE if direction == "ascending" else LAYOVER_SLOPE
        return np.asarray((rise_to_east > max_uphill_slope) | (rise_to_east < -max_downhill_slope))

    def classify_exclusion(self, window: PixelWindow) -> Array:
        """Return the classes of `classify_cover`, with layover and shadow from the DEM."""
        exclusion_classes = self.classify_cover(window)
        return (
            np.where(
                self._compute_layover_shadow_mask(window), np.uint8(ExclusionClass.LAYOVER_OR_SHADOW), exclusion_classes
            )
            if self.dem
            else exclusion_classes
        )

    @functools.cached_property
    def water_surface(self) -> WaterSurface:
        return water_surface.estimate_surface(
            self.result, self.read_elevation_m, lambda window: self.classify_cover(window) != ExclusionClass.OPEN.value
        )

    def compute_submergence_m(self, window: PixelWindow) -> Array:
        """Return the water level minus the terrain elevation on `window`, or NaN where either is unknown."""
        if not self.dem:
            return np.full(window.shape, np.nan, "float32")
        return np.asarray(self.water_surface.interpolate_level_m(window) - self.read_elevation_m(window))

    def _compute_cell_fractions(self, window: PixelWindow) -> Array:
        """Return the fraction of each cell of `window` that is flood, and the fraction that is open and dry."""
        step = water_surface.compute_cell_step(self.grid)
        pixel_values = self.result.read_pixel_values(window)
        is_flooded = is_flood(pixel_values, SHORE_THRESHOLD)
        is_dry = (
            has_probability(pixel_values) & ~is_flooded & (self.classify_cover(window) == ExclusionClass.OPEN.value)
        )
        return np.stack([water_surface.compute_flooded_fractions(mask, step) for mask in (is_flooded, is_dry)])

    @functools.cached_property
    def _flood_cells(self) -> tuple[Array, Array]:
        """By cell, the distance to a flood of at least `MIN_FLOOD_AREA_M2`, and whether a flood is plausible."""
        step = water_surface.compute_cell_step(self.grid)
        fractions = np.zeros((2, *self.grid.window.get_decimated_shape(step)), "float32")
        windows = list(self.grid.window.iter_tiles())
        _ = self.result.exclusion_cells  # loaded before the threads start
        for window, cells in zip(windows, map_parallel(self._compute_cell_fractions, windows), strict=True):
            fractions[:, window.top // step :, window.left // step :][:, : cells.shape[1], : cells.shape[2]] = cells
        cell_m = step * self.grid.pixel_m
        is_large = plausibility.compute_patch_areas_m2(fractions[0], cell_m) >= plausibility.MIN_FLOOD_AREA_M2
        return (
            water_surface.compute_distance_transform_m(is_large, cell_m),
            plausibility.find_plausible_cells(fractions[0], fractions[1], cell_m),
        )

    @property
    def plausible_cells(self) -> Array:
        """Whether a flood is plausible in each cell of `compute_cell_step` pixels, regardless of the DEM."""
        return self._flood_cells[1]

    def read_flood_distance_m(self, window: PixelWindow) -> Array:
        """Return the distance to the flood for each pixel of `window`, at cell resolution."""
        return resampling.upsample_cells(self._flood_cells[0], water_surface.compute_cell_step(self.grid), window)

    def _compute_submerged_masks(self, window: PixelWindow) -> tuple[Array, Array]:
        """Return masks of the observed flood, and of the excluded pixels below the water surface."""
        distance_m = self.read_flood_distance_m(window)
        is_in_range = distance_m <= water_surface.MAX_EXTRAPOLATION_DISTANCE_M
        if not is_in_range.any():
            return is_in_range, is_in_range
        pixel_values = self.result.read_pixel_values(window)
        is_observed_flood = is_flood(pixel_values, SHORE_THRESHOLD) & (distance_m == 0)
        is_submerged = (
            is_in_range & has_probability(pixel_values) & (self.classify_cover(window) != ExclusionClass.OPEN.value)
        )
        return is_observed_flood, is_submerged & (
            self.compute_submergence_m(window) > 0
        ) if is_submerged.any() else is_submerged

    @functools.cached_property
    def _flood_connectivity(self) -> dict[PixelWindow, Array]:
        """By window, whether each submerged component is connected to the flood, possibly through other windows."""
        flooded_labels: dict[PixelWindow, Array] = {}

        def read_submerged_mask(window: PixelWindow) -> Array:
            is_observed_flood, is_submerged = self._compute_submerged_masks(window)
            flooded_labels[window] = (
                np.flatnonzero(np.bincount(label_components(is_observed_flood | is_submerged)[is_observed_flood])) - 1
            )
            return np.asarray(is_observed_flood | is_submerged)

        components = ConnectedComponents.from_mask(self.grid, read_submerged_mask)
        is_connected = np.zeros(len(components.area_m2), bool)
        for window, labels in flooded_labels.items():
            is_connected[components.ids_by_window[window][labels]] = True
        return {
            window: np.append(False, is_connected[component_ids])
            for window, component_ids in components.ids_by_window.items()
        }

    def precompute(self) -> None:
        """Evaluate the full-extent cached properties, before several threads request windows."""
        _ = self.result.exclusion_cells
        if self.grid.crs:
            _ = self._flood_cells
        if self.dem:
            _ = self.water_surface, self._flood_connectivity

    def compute_probable_flood_mask(self, window: PixelWindow) -> Array:
        """Return a mask of the excluded pixels that are below the water surface and connected to the flood."""
        mask = np.zeros(window.shape, bool)
        if not self.dem:
            return mask
        self.precompute()
        for tile_window, is_connected in self._flood_connectivity.items():
            overlap = tile_window & window
            if overlap.size and is_connected.any():
                is_observed_flood, is_submerged = self._compute_submerged_masks(tile_window)
                mask[overlap.get_slices_in(window)] = (
                    is_submerged & is_connected[label_components(is_observed_flood | is_submerged)]
                )[overlap.get_slices_in(tile_window)]
        return mask

    def compute_possible_flood_mask(self, window: PixelWindow) -> Array:
        """Return a mask of the pixels that are near or enclosed by the flood, and not far above its surface."""
        if not self.grid.crs:  # distances are unknown
            return np.zeros(window.shape, bool)
        step = water_surface.compute_cell_step(self.grid)
        mask = resampling.upsample_cells(self.plausible_cells.view("uint8"), step, window) > 0
        if self.dem and mask.any():
            mask &= ~(self.compute_submergence_m(window) < -plausibility.MAX_HEIGHT_ABOVE_WATER_M)
        return mask

    def classify_plausibility(self, window: PixelWindow) -> Array:
        """Return the uint8 `FloodPlausibility` of each pixel of `window`. It applies to the exclusion mask only."""
        levels = self.compute_possible_flood_mask(window) * np.uint8(FloodPlausibility.POSSIBLE)
        levels[self.compute_probable_flood_mask(window)] = FloodPlausibility.PROBABLE
        return levels


_get_cached_terrain_model = cache_by_inputs(TerrainModel)


def get_terrain_model(result: Result, layers: Layers) -> TerrainModel:
    """Return the `TerrainModel` of `result`, cached while it, its land cover and its DEM are unchanged."""
    return _get_cached_terrain_model(
        result, Layers(land_cover=layers.land_cover, dem=layers.dem, dem_units=layers.dem_units)
    )


def compute_exclusion_classes(result: Result, layers: Layers, window: PixelWindow) -> Array:
    """Return the uint8 `ExclusionClass` of each pixel of `window`.

    It is 0 for open terrain, whether flooded or not, for pre-event water and for unobserved pixels.
    """
    terrain_model = get_terrain_model(result, layers)
    return exclusion.classify_exclusions(
        terrain_model.classify_exclusion(window),
        result.read_pixel_values(window),
        result.threshold,
        terrain_model.classify_plausibility(window),
    )
