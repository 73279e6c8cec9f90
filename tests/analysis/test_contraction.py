"""The contracted road graph has the connectivity of the full graph."""

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import DisjointSet

from floodcore.analysis.roads.contraction import ComponentLabeler, ContractedGraph
from floodcore.analysis.roads.graph import RoadGraph
from floodcore.geo.grid import Grid
from floodcore.layers.infrastructure import AssetCollection
from floodcore.layers.providers.osm import RoadAttributes
from tests.support.scenes import UTM

GRID = Grid(UTM["crs"], UTM["transform"], 24, 24)


def build_road_graph(rng, pixel_values):
    """Return a graph of random lines. Their vertices are on a lattice, so that many lines meet at one point."""
    lines = shapely.linestrings(rng.integers(0, 4, (12, 3, 2)) * 6 + [[2.5], [2.5], [3.5]])
    roads = [RoadAttributes("", "", "", "", 0)] * len(lines)
    assets = AssetCollection(lines, roads=roads, source_lines=lines)
    return RoadGraph.build(assets, GRID, lambda window: pixel_values[window.get_slices_in(GRID.window)])


@given(st.integers(0, 2**32), st.integers(0, 3))
def test_component_labeler_matches_union_find(seed, max_usable_value):
    rng = np.random.default_rng(seed)
    road_graph = build_road_graph(rng, rng.integers(0, 5, (8, 8), "uint8").repeat(3, 0).repeat(3, 1))
    is_usable = (road_graph.edge_pixel_values <= max_usable_value) & (road_graph.edge_line_indices >= 0)
    edges = np.flatnonzero(is_usable)
    nodes = DisjointSet(range(len(road_graph.stations)))
    for first, second in [*road_graph.junctions.T, *zip(edges, edges + 1, strict=True)]:
        nodes.merge(first, second)
    expected = np.array([nodes[edge] for edge in edges])

    graph = ContractedGraph.build(road_graph, road_graph.edge_pixel_values)
    labels = ComponentLabeler(graph)(is_usable[graph.source_edges])[graph.contracted_edges]
    assert np.array_equal(labels >= 0, is_usable)
    assert np.array_equal(labels[edges, None] == labels[edges], expected[:, None] == expected)


def test_contracted_graph_of_dry_network_has_one_edge_and_the_gaps():
    road_graph = build_road_graph(np.random.default_rng(0), np.zeros((24, 24), "uint8"))
    graph = ContractedGraph.build(road_graph, road_graph.edge_pixel_values)
    assert len(road_graph.edge_pixel_values) > 50 and len(graph.source_edges) == 2
