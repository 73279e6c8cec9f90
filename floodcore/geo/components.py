"""4-connected components of a mask, labelled per window and merged across window borders."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.window import DEFAULT_WINDOW_SIZE_PX, PixelWindow, map_windows
from floodcore.types import Array


def label_components(mask: Array) -> Array:
    """Return the label of each pixel of `mask`: 0 for the background, and from 1 for the components."""
    return np.asarray(cv2.connectedComponents(mask.view("uint8"), connectivity=4)[1])


@dataclass
class ConnectedComponents:
    """The area and bounds of each connected component of a mask, indexed by component ID."""

    area_m2: Array  # in pixels without a georeference
    bounds: Array  # (component, 4): top, left, bottom, right
    ids_by_window: dict[PixelWindow, Array]  # the component ID of each of a window's labels, from label 1

    @staticmethod
    def from_mask(grid: Grid, read_mask: Callable[[PixelWindow], Array], window_size: int = 0) -> ConnectedComponents:
        """Return the components of the mask on `grid`. A `window_size` of 0 selects the default."""
        from scipy.sparse import coo_array, csgraph

        def measure_window(window: PixelWindow) -> tuple[Array, Array, list[Array]]:
            mask = read_mask(window)
            if not mask.any():  # most windows of a large map
                return np.zeros(0), np.zeros((0, 4), int), [np.zeros(size, int) for size in window.shape[::-1] * 2]
            _, labels, stats, centres = cv2.connectedComponentsWithStats(mask.view("uint8"), connectivity=4)
            left, top, width, height, pixel_counts = stats[1:].T
            area_m2 = pixel_counts * grid.compute_pixel_area_m2(
                centres[1:, 0] + window.left, centres[1:, 1] + window.top
            )
            bounds = np.stack([top, left, top + height, left + width], 1) + [window.top, window.left] * 2
            return area_m2, bounds, [edge.copy() for edge in (labels[0], labels[:, 0], labels[-1], labels[:, -1])]

        windows = []
        window_statistics = []
        links = [np.zeros((2, 0), int)]
        label_offsets = [0]
        bottom_edges: dict[int, Array] = {}
        previous_right = np.zeros(0, int)
        for window, (area_m2, bounds, edges) in map_windows(
            measure_window, grid.window, window_size or DEFAULT_WINDOW_SIZE_PX
        ):
            windows.append(window)
            top, left, bottom, right = (np.where(edge > 0, edge + label_offsets[-1] - 1, -1) for edge in edges)
            for edge_labels, neighbour_labels in (
                (top, bottom_edges.get(window.left)),
                (left, previous_right if window.left else None),
            ):
                if neighbour_labels is not None:
                    links.append(
                        np.unique(
                            np.stack([edge_labels, neighbour_labels])[:, (edge_labels >= 0) & (neighbour_labels >= 0)],
                            axis=1,
                        )
                    )
            bottom_edges[window.left], previous_right = bottom, right
            window_statistics.append((area_m2, bounds))
            label_offsets.append(label_offsets[-1] + len(area_m2))
        label_pairs = np.concatenate(links, 1)
        graph = coo_array((np.ones(label_pairs.shape[1]), tuple(label_pairs)), (label_offsets[-1],) * 2)
        component_count, component_ids = csgraph.connected_components(graph, directed=False)
        areas, corners = (np.concatenate(column) for column in zip(*window_statistics, strict=True))
        merged_bounds = np.tile([grid.height, grid.width, 0, 0], (component_count, 1))
        np.minimum.at(merged_bounds[:, :2], component_ids, corners[:, :2])
        np.maximum.at(merged_bounds[:, 2:], component_ids, corners[:, 2:])
        return ConnectedComponents(
            np.bincount(component_ids, areas, component_count),
            merged_bounds,
            dict(zip(windows, np.split(component_ids, label_offsets[1:-1]), strict=True)),
        )
