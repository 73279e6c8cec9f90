"""Contraction of the road graph, so that a connectivity query at a new threshold is cheap.

Connected edges of one class are usable or unusable together at every threshold, so they become one edge of the
contracted graph. A dry city of a million edges is then a single edge.
"""

from dataclasses import dataclass, field

import numpy as np

from floodcore.analysis.roads.graph import RoadGraph
from floodcore.types import Array


def _label_vertices(pairs: Array, vertex_count: int) -> Array:
    """Return the connected component of each vertex of the graph whose edges are the (2, n) `pairs`."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (vertex_count, vertex_count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def _pair_equal_keys(sorted_keys: Array, values: Array) -> Array:
    """Return the distinct pairs of `values` that have the same key, as a (2, n) array."""
    pairs, offset = [np.zeros((2, 0), int)], 1
    firsts = np.flatnonzero(sorted_keys[:-1] == sorted_keys[1:])
    while len(firsts):
        pairs.append(np.stack([values[firsts], values[firsts + offset]]))
        offset += 1
        firsts = firsts[firsts + offset < len(sorted_keys)]
        firsts = firsts[sorted_keys[firsts] == sorted_keys[firsts + offset]]
    shape = (int(values.max(initial=0)) + 1,) * 2
    packed_pairs = np.unique(np.ravel_multi_index(tuple(np.concatenate(pairs, 1)), shape))
    return np.array(np.unravel_index(packed_pairs, shape), "int32")


@dataclass(frozen=True)
class ContractedGraph:
    contracted_edges: Array  # for each edge of the `RoadGraph`, the index of the edge that contains it
    source_edges: Array  # for each edge, the index of one of its edges in the `RoadGraph`
    adjacent_edges: Array  # (2, n): pairs of edges that meet
    bounds_m: Array  # (4, edge): minimum x and y, then maximum x and y

    @staticmethod
    def build(road_graph: RoadGraph, edge_classes: Array) -> ContractedGraph:
        """Merge the connected edges that have the same non-negative integer in `edge_classes`."""
        junction_ids = _label_vertices(road_graph.junctions, len(road_graph.stations)).astype("int64")
        edges = np.flatnonzero(road_graph.edge_line_indices >= 0)
        class_count = int(edge_classes.max(initial=0)) + 1
        # A junction has one vertex for each class that meets there, so edges of different classes stay apart.
        keys = np.stack([junction_ids[edges], junction_ids[edges + 1]]) * class_count + edge_classes[edges]
        vertex_keys, edge_vertices = np.unique(keys, return_inverse=True)
        vertex_labels = _label_vertices(edge_vertices, len(vertex_keys))
        # The gaps between lines become one last edge, which meets no other.
        contracted_edges = np.full(len(edge_classes), vertex_labels.max(initial=-1) + 1, "int32")
        contracted_edges[edges] = vertex_labels[edge_vertices[0]]
        source_edges = np.zeros(contracted_edges.max(initial=-1) + 1, int)
        source_edges[contracted_edges] = np.arange(len(contracted_edges))

        bounds_m = np.repeat([[np.inf], [np.inf], [-np.inf], [-np.inf]], len(source_edges), 1)
        for axis, coordinates in enumerate(road_graph.lines.interpolate_points(road_graph.stations).T):
            for ends in (coordinates[:-1], coordinates[1:]):
                np.minimum.at(bounds_m[axis], contracted_edges, ends)
                np.maximum.at(bounds_m[axis + 2], contracted_edges, ends)
        adjacent_edges = _pair_equal_keys(vertex_keys // class_count, vertex_labels)
        return ContractedGraph(contracted_edges, source_edges, adjacent_edges, bounds_m)

    def reduce_edges(self, operation: np.ufunc, values: Array) -> Array:
        """Combine `values`, one for each edge of the `RoadGraph`, into one for each edge, starting from zero."""
        reduced = np.zeros(len(self.source_edges), values.dtype)
        operation.at(reduced, self.contracted_edges, values)
        return reduced


@dataclass(frozen=True)
class ComponentLabeler:
    """Labels the connected components of subgraphs. Most assumptions give the same subgraph, so labels are cached."""

    graph: ContractedGraph
    _labels_by_mask: dict[bytes, Array] = field(default_factory=dict)

    def __call__(self, is_usable: Array) -> Array:
        """Return the connected component of each edge, or -1 where `is_usable` is false."""
        key = is_usable.tobytes()
        if key not in self._labels_by_mask:
            first, second = pairs = self.graph.adjacent_edges
            labels = _label_vertices(pairs.compress(is_usable[first] & is_usable[second], 1), len(is_usable))
            self._labels_by_mask[key] = np.where(is_usable, labels, -1)
        return self._labels_by_mask[key]
