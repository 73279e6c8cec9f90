"""Mass-preserving resampling of population from source cells to the pixels of a map."""

import math

import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.layers.population import PopulationLayer, PopulationTile
from floodcore.layers.raster import compute_covering_windows
from floodcore.types import Array

# Above this cell size, a pixel's fraction of a cell is computed from areas, not by counting pixels.
MAX_COUNTED_CELL_SIZE_PX = 128


def resample_population(population: PopulationLayer, grid: Grid, window: PixelWindow) -> Array:
    """Return the population of each pixel of `window`. Overlapping tiles with equal values are counted once."""
    if population.census:
        return population.census.rasterize(window)
    total, *other_arrays = (_resample_tile(tile, grid, window) for tile in population.tiles)
    for tile_population in other_arrays:
        total += np.where(np.isclose(total, tile_population, rtol=1e-3, atol=0), 0, tile_population)
    return total


def _resample_tile(tile: PopulationTile, grid: Grid, window: PixelWindow) -> Array:
    population = np.zeros(window.shape)
    source_windows = compute_covering_windows(tile.grid, grid.crop(window))
    for source_window in source_windows:
        counts = tile.read_counts(source_window)
        if not counts.any():
            continue
        cell_grid = tile.grid.crop(source_window)
        cell_axes = _compute_cell_axes(cell_grid, grid.crop(window))
        if np.hypot(*cell_axes).min() < 1.5:
            population += _aggregate_fine_cells(counts, cell_grid, grid, window)
        else:
            population += _distribute_coarse_cells(
                counts, cell_grid, grid, window, cell_axes, is_at_seam=len(source_windows) > 1
            )
    return population


def _compute_cell_axes(cell_grid: Grid, target_grid: Grid) -> Array:
    """Return a matrix whose columns are the two edge vectors of a cell, in pixels of `target_grid`.

    It is measured on `target_grid`, because the corner cells of a global grid have no valid coordinates.
    """
    cols, rows = target_grid.create_mesh()
    origins, x_neighbours, y_neighbours = (
        np.reshape(cell_grid.to_pixels(*target_grid.to_world(cols + dx, rows + dy), target_grid.crs), (2, -1))
        for dx, dy in ((0, 0), (1, 0), (0, 1))
    )
    is_near = np.abs(origins[0] - cell_grid.width / 2) <= cell_grid.width  # the other points lie beyond a seam
    steps = [
        np.nanmedian((end - origins)[:, is_near if is_near.any() else ~is_near], 1)
        for end in (x_neighbours, y_neighbours)
    ]
    return np.linalg.inv(np.transpose(steps))


def _compute_cell_indices(cell_grid: Grid, grid: Grid, window: PixelWindow, is_at_seam: bool) -> Array:
    """Return the flat index of the cell under each pixel, or the cell count where there is none."""
    if is_at_seam:  # `map_pixels_to` interpolates, which fails across the seam of a global grid
        rows, cols = np.mgrid[window.top : window.bottom, window.left : window.right] + 0.5
        cols, rows = np.floor(cell_grid.to_pixels(*grid.to_world(cols, rows), grid.crs))
    else:
        cols, rows = (np.floor(axis + 0.5).astype("int32") for axis in grid.map_pixels_to(window, cell_grid))
    is_inside = cell_grid.window.contains(cols, rows)
    return np.where(is_inside, rows * cell_grid.width + cols, cell_grid.window.size).astype(int)


def _distribute_coarse_cells(
    counts: Array, cell_grid: Grid, grid: Grid, window: PixelWindow, cell_axes: Array, is_at_seam: bool
) -> Array:
    """Return the population per pixel, dividing each cell's count among all its pixels, on or off the map."""
    radius_px = math.ceil(np.abs(cell_axes).sum(1).max())
    if radius_px > MAX_COUNTED_CELL_SIZE_PX:
        population_per_pixel = np.append(counts, 0) / abs(np.linalg.det(cell_axes))
        return np.asarray(population_per_pixel[_compute_cell_indices(cell_grid, grid, window, is_at_seam)])
    padded_window = window.pad(radius_px + 2)
    cell_indices = _compute_cell_indices(cell_grid, grid, padded_window, is_at_seam)
    pixel_counts = np.bincount(cell_indices.ravel(), minlength=counts.size + 1)
    population_per_pixel = np.append(counts, 0) / np.maximum(pixel_counts, 1)
    return np.asarray(population_per_pixel[cell_indices[window.get_slices_in(padded_window)]])


def _aggregate_fine_cells(counts: Array, cell_grid: Grid, grid: Grid, window: PixelWindow) -> Array:
    """Return the population per pixel, binning each cell as 3 x 3 subcells, since it may contain no pixel centre."""
    rows, cols = np.nonzero(counts)
    subcell_counts = counts[rows, cols] / 9
    population = np.zeros(window.size)
    for subrow, subcolumn in np.ndindex(3, 3):
        x, y = grid.to_pixels(
            *cell_grid.to_world(cols + (subcolumn + 0.5) / 3, rows + (subrow + 0.5) / 3), cell_grid.crs
        )
        x = np.floor(x + 1e-6) - window.left
        y = np.floor(y + 1e-6) - window.top
        is_inside = (x >= 0) & (x < window.shape[1]) & (y >= 0) & (y < window.shape[0])
        population += np.bincount(
            (y * window.shape[1] + x)[is_inside].astype(int), subcell_counts[is_inside], window.size
        )
    return population.reshape(window.shape)
