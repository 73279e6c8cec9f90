"""Distance from points to the flood. The map is read once, and then any threshold can be queried."""

from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.analysis.terrain.water_surface import compute_cell_step
from floodcore.geo.window import PixelWindow
from floodcore.results.classes import PIXEL_VALUES, has_probability, is_flood
from floodcore.results.result import Result
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

RING_COUNT = 32  # within this radius in pixels, distance has pixel precision, and beyond it cell precision
POINT_BATCH_SIZE = 1000


@dataclass(frozen=True)
class FloodDistanceIndex:
    points_m: Array  # (point, 2): x and y from the map's top left corner
    ring_probabilities: Array  # (point, ring): the maximum flood probability at each distance in pixels
    cell_probabilities: Array  # the maximum in each cell
    pixel_m: float
    cell_m: Array  # width and height

    @staticmethod
    def from_result(result: Result, cols: Array, rows: Array) -> FloodDistanceIndex:
        grid = result.grid
        step = compute_cell_step(grid)
        spacing_m = np.array(grid.spacing_m)
        pixel_m = float(spacing_m.min())
        dy, dx = np.mgrid[-RING_COUNT : RING_COUNT + 1, -RING_COUNT : RING_COUNT + 1].reshape(2, -1)
        ring = np.round(np.hypot(dx * spacing_m[0], dy * spacing_m[1]) / pixel_m)
        radial_order = np.argsort(ring)[: np.count_nonzero(ring <= RING_COUNT)]
        ring_starts = np.searchsorted(ring[radial_order], np.arange(RING_COUNT + 1))
        ring_probabilities = np.zeros((len(cols), RING_COUNT + 1), "uint8")
        cell_probabilities = np.zeros(grid.window.get_decimated_shape(step), "uint8")

        def scan_window(window: PixelWindow) -> None:
            padded_window = window.align(step).pad(RING_COUNT)
            clipped_window = padded_window & grid.window
            probabilities = np.zeros(padded_window.shape, "uint8")
            pixel_values = result.get_raster("probability").read([1], clipped_window)[0]
            probabilities[clipped_window.get_slices_in(padded_window)] = cv2.LUT(
                pixel_values, PIXEL_VALUES * has_probability(PIXEL_VALUES)
            )
            cell_maxima = cv2.dilate(
                probabilities[window.align(step).get_slices_in(padded_window)], np.ones((step, step)), anchor=(0, 0)
            )
            cell_probabilities[
                PixelWindow(*(edge // step for edge in window.align(step))).get_slices_in(grid.window)
            ] = cell_maxima[::step, ::step]
            point_indices = np.flatnonzero(window.contains(cols, rows))
            offsets = (dy * padded_window.shape[1] + dx)[radial_order]
            for batch in np.array_split(point_indices, len(point_indices) // POINT_BATCH_SIZE + 1):
                pixels = (
                    (rows[batch].astype(int) - padded_window.top) * padded_window.shape[1]
                    + cols[batch].astype(int)
                    - padded_window.left
                )
                ring_probabilities[batch] = np.maximum.reduceat(
                    probabilities.ravel()[pixels[:, None] + offsets], ring_starts, 1
                )

        list(map_parallel(scan_window, grid.window.iter_tiles()))
        return FloodDistanceIndex(
            np.stack([cols, rows], 1) * spacing_m, ring_probabilities, cell_probabilities, pixel_m, spacing_m * step
        )

    def compute_distances_m(self, threshold: float) -> Array:
        """Return each point's distance to the flood at `threshold`, or infinity if there is no flood."""
        from scipy.spatial import KDTree

        flooded_cells = is_flood(self.cell_probabilities, threshold)
        if not flooded_cells.any():
            return np.full(len(self.points_m), np.inf)
        is_interior = cv2.erode(flooded_cells.view("uint8"), np.ones((3, 3)), borderValue=0) > 0
        centres_m = (np.argwhere(flooded_cells & ~is_interior)[:, ::-1] + 0.5) * self.cell_m
        cell_distances_m = KDTree(centres_m, balanced_tree=False).query(self.points_m)[0]
        flooded_rings = is_flood(self.ring_probabilities, threshold)
        return np.where(
            flooded_rings.any(1),
            flooded_rings.argmax(1) * self.pixel_m,
            np.maximum(cell_distances_m, RING_COUNT * self.pixel_m),
        )
