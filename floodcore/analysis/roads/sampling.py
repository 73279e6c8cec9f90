"""Cached road loading, and point sampling along road segments."""

from typing import NamedTuple

import numpy as np

from floodcore.analysis.cache import cache_by_inputs
from floodcore.geo.rasterize import concatenate_ranges
from floodcore.layers.config import Layers
from floodcore.layers.infrastructure import AssetCollection, open_roads
from floodcore.layers.providers.osm import RoadAttributes
from floodcore.results.result import Result
from floodcore.types import Array

# Weight per km of each road class when the main network is selected. Other classes have weight 0.
ROAD_CLASS_WEIGHTS = {"motorway": 10, "trunk": 10, "primary": 10, "secondary": 3, "tertiary": 1}


class SegmentSamples(NamedTuple):
    points: Array  # (sample, 2): column and row
    segment_indices: Array  # of each sample
    offsets: Array  # the index of each sample within its segment
    counts: Array  # the number of samples in each segment


def sample_segments(starts: Array, vectors: Array, spacing_px: float) -> SegmentSamples:
    """Divide each segment into equal intervals shorter than `spacing_px`, and return their midpoints."""
    counts = (np.hypot(*vectors.T) / spacing_px).astype(int) + 1
    offsets = concatenate_ranges(np.zeros_like(counts), counts)
    steps = np.repeat(vectors / counts[:, None], counts, 0)
    points = np.repeat(starts, counts, 0) + (offsets[:, None] + 0.5) * steps
    return SegmentSamples(points, np.repeat(np.arange(len(counts)), counts), offsets, counts)


def get_road_importance(road: RoadAttributes) -> int:
    return ROAD_CLASS_WEIGHTS.get(road.road_class.lower().removesuffix("_link"), 0)


@cache_by_inputs
def _open_cached_roads(result: Result, layers: Layers) -> AssetCollection:
    return open_roads(layers.roads or (), result.grid)


def load_roads(result: Result, layers: Layers) -> AssetCollection:
    return _open_cached_roads(result, Layers(roads=layers.roads))
