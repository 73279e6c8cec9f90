"""Low-resolution exclusion classes and depth, held in memory for rendering at any threshold."""

from dataclasses import dataclass

import numpy as np

from floodcore.analysis.cache import cache_by_inputs
from floodcore.analysis.terrain.exclusion import get_terrain_model
from floodcore.analysis.terrain.water_surface import compute_cell_step
from floodcore.geo.grid import Grid
from floodcore.geo.resampling import Resampler
from floodcore.geo.window import PixelWindow, map_windows
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import Layers
from floodcore.results import exclusion
from floodcore.results.exclusion import ExclusionClass, FloodPlausibility
from floodcore.results.result import Result, compute_preview_decimation
from floodcore.types import Array

PLAUSIBILITY_FACTOR = 8  # a stored class is its terrain class plus this times its `FloodPlausibility`
UNKNOWN_DEPTH = 255


@dataclass(frozen=True, eq=False)
class TerrainOverview:
    """Exclusion classes and depth at the resolution of the result's preview images."""

    grid: Grid
    exclusion_classes: Array
    depth_dm: Array | None  # None without a DEM
    class_value_pairs: Array | None = None  # each stored class and pixel value that occur together, if known

    def _resample(self, values: Array, grid: Grid) -> Array:
        return Resampler.from_grids(self.grid, grid, grid.window).resample_nearest(values)

    def compute_exclusion_classes(self, pixel_values: Array, threshold: float, grid: Grid) -> Array:
        """Return the `ExclusionClass` of each of `pixel_values`, which are on `grid`."""
        return _classify_stored(self._resample(self.exclusion_classes, grid), pixel_values, threshold)

    def compute_depth_m(self, grid: Grid) -> Array:
        """Return the depth below the water surface on `grid`, or NaN where it is unknown."""
        if self.depth_dm is None:
            return np.full(grid.window.shape, np.nan)
        depths_dm = self._resample(self.depth_dm, grid)
        return np.where(depths_dm == UNKNOWN_DEPTH, np.nan, (depths_dm + 0.5) / 10)

    def list_present_classes(self, threshold: float) -> set[int]:
        """Return each `ExclusionClass` on the map at `threshold`. Without `class_value_pairs`, it is a superset."""
        if self.class_value_pairs is None:
            class_ids = set(np.flatnonzero(np.bincount(self.exclusion_classes.ravel())).tolist())
            return (
                class_ids | {ExclusionClass.FLOOD_AMONG_BUILDINGS}
                if ExclusionClass.BUILT_UP in class_ids
                else class_ids
            )
        return set(_classify_stored(self.class_value_pairs[0], self.class_value_pairs[1], threshold).tolist())


def _classify_stored(stored_classes: Array, pixel_values: Array, threshold: float) -> Array:
    plausibility, terrain_classes = np.divmod(stored_classes, PLAUSIBILITY_FACTOR)
    return exclusion.classify_exclusions(terrain_classes, pixel_values, threshold, plausibility)


def _list_class_value_pairs(stored_classes: Array, pixel_values: Array) -> Array:
    is_present = np.zeros((256, 256), bool)
    is_present[stored_classes, pixel_values] = True
    return np.array(np.nonzero(is_present), "uint8")


def build_scene_overview(result: Result) -> TerrainOverview | None:
    """Return the overview from the pre-event scene alone, or None if `result` has no exclusion cells."""
    cells = result.exclusion_cells
    return (
        None
        if cells is None
        else TerrainOverview(result.grid.downsample(exclusion.compute_cell_size_px(result.grid)), cells, None)
    )


@cache_by_inputs
def _build_cell_overview(result: Result, layers: Layers) -> TerrainOverview | None:
    """Return the scene's overview with the possibly flooded cells marked."""
    overview = build_scene_overview(result)
    if not (overview and result.grid.crs):
        return overview
    with limit_gdal_cache():
        is_plausible = get_terrain_model(result, layers).plausible_cells
        pixel_values = result.resample_pixel_values(overview.grid, overview.grid.window)
    rows, cols = (
        np.arange(size) * exclusion.compute_cell_size_px(result.grid) // compute_cell_step(result.grid)
        for size in overview.exclusion_classes.shape
    )
    stored_classes = overview.exclusion_classes + is_plausible[np.ix_(rows, cols)] * np.uint8(
        PLAUSIBILITY_FACTOR * FloodPlausibility.POSSIBLE
    )
    pairs = _list_class_value_pairs(stored_classes, pixel_values)
    return TerrainOverview(overview.grid, stored_classes, None, pairs)


@cache_by_inputs
def _build_layer_overview(result: Result, layers: Layers) -> TerrainOverview:
    terrain_model = get_terrain_model(result, layers)
    step = compute_preview_decimation(result.grid)

    def downsample_window(window: PixelWindow) -> Array:
        exclusion_classes = terrain_model.classify_exclusion(window) + np.uint8(
            PLAUSIBILITY_FACTOR
        ) * terrain_model.classify_plausibility(window)
        depths_dm = np.clip(10 * terrain_model.compute_submergence_m(window)[::step, ::step], 0, UNKNOWN_DEPTH - 1)
        return np.stack(
            [
                exclusion_classes[::step, ::step],
                np.nan_to_num(depths_dm, nan=UNKNOWN_DEPTH).astype("uint8"),
                result.read_pixel_values(window)[::step, ::step],
            ]
        )

    values = np.zeros((3, *result.grid.window.get_decimated_shape(step)), "uint8")
    with limit_gdal_cache():
        terrain_model.precompute()
        for window, window_values in map_windows(downsample_window, result.grid.window):
            values[:, window.top // step :, window.left // step :][
                :, : window_values.shape[1], : window_values.shape[2]
            ] = window_values
    return TerrainOverview(
        result.grid.downsample(step),
        values[0],
        values[1] if layers.dem else None,
        _list_class_value_pairs(values[0], values[2]),
    )


def build_overview(result: Result, layers: Layers) -> TerrainOverview | None:
    if not (layers.dem or layers.land_cover):
        return _build_cell_overview(result, Layers())
    return _build_layer_overview(
        result, Layers(land_cover=layers.land_cover, dem=layers.dem, dem_units=layers.dem_units)
    )
