"""Flooded roads, and the reachability of the main road network from settlements and facilities."""

import itertools
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
import shapely

from floodcore.analysis.cache import cache_by_inputs
from floodcore.analysis.exposure.facilities import load_facilities
from floodcore.analysis.field_reports import load_field_reports
from floodcore.analysis.places import load_settlements
from floodcore.analysis.roads.closures import close_reported_roads
from floodcore.analysis.roads.contraction import ComponentLabeler, ContractedGraph
from floodcore.analysis.roads.graph import PixelValueReader, RoadGraph, RoadLinks
from floodcore.analysis.roads.sampling import get_road_importance, load_roads
from floodcore.analysis.roads.sections import FloodedRoadSection, RoadRow, SectionIndex, to_rounded_lonlat
from floodcore.analysis.terrain.exclusion import get_terrain_model
from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import Layers
from floodcore.layers.counts import FeatureCount
from floodcore.layers.infrastructure import AssetCollection
from floodcore.messages.catalog import Message
from floodcore.results.classes import (
    DEFAULT_THRESHOLD,
    PIXEL_VALUES,
    PRE_EVENT_WATER,
    has_probability,
    is_flood,
    is_observed,
)
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.types import Array

AccessState = Literal["open", "cut off", "unknown"]
AccessReason = Literal[
    "no flood seen on route",
    "over a bridge to check",
    "roads flooded",
    "dry only on foot",
    "road destroyed",
    "route possibly flooded",
    "road reported closed",
    "route not observed",
    "route leaves the map",
    "no route before",
    "no road nearby",
]
STATE_BY_REASON: dict[AccessReason, AccessState] = {
    "no flood seen on route": "open",
    "over a bridge to check": "open",
    "roads flooded": "cut off",
    "dry only on foot": "cut off",
    "road destroyed": "cut off",
    "route possibly flooded": "unknown",
    "road reported closed": "cut off",
    "route not observed": "unknown",
    "route leaves the map": "unknown",
    "no route before": "unknown",
    "no road nearby": "unknown",
}

PASSABLE, POSSIBLY_FLOODED, UNCERTAIN, BLOCKED = range(4)
MAX_FACILITY_ROAD_DISTANCE_M = 300
MAX_SETTLEMENT_ROAD_DISTANCE_M = 1000  # a gazetteer's point is an arbitrary position in the town
LINK_TOLERANCE_M = 20  # a location at a junction links to both roads
POSSIBLY_FLOODED_OFFSET = 128  # added to the values of possibly or probably flooded pixels; no map uses that range


class AccessRow(TypedDict):
    name: str
    access: AccessState
    reason: AccessReason
    longitude: float
    latitude: float


@dataclass
class AccessReport:
    roads: list[RoadRow] = field(default_factory=list)  # longest first, without footways, bridges and tunnels
    footways: list[RoadRow] = field(default_factory=list)
    bridges: list[FloodedRoadSection] = field(default_factory=list)  # and tunnels, in the flood: to be inspected
    settlements: list[AccessRow] = field(default_factory=list)  # those cut off first, and then the unknown
    facilities: list[AccessRow] = field(default_factory=list)  # in the order of `load_facilities`
    stretches: list[FloodedRoadSection] = field(default_factory=list, repr=False)  # of all roads and structures
    stretch_shapes: list[Any] = field(default_factory=list, repr=False)  # in the result's pixels, in the same order
    warnings: list[Message] = field(default_factory=list)
    settlement_count: FeatureCount | None = field(default=None, repr=False)  # None for the gazetteer's towns


class _LinkedLocations(NamedTuple):
    names: list[str]
    pixels: Array
    road_links: RoadLinks
    foot_links: RoadLinks

    def contract(self, graph: ContractedGraph) -> _LinkedLocations:
        """Return the locations with links to the edges of `graph`."""
        road_links, foot_links = (
            links._replace(edge_indices=graph.contracted_edges[links.edge_indices])
            for links in (self.road_links, self.foot_links)
        )
        return self._replace(road_links=road_links, foot_links=foot_links)


class _EdgeAttributes(NamedTuple):
    """Everything that decides whether an edge is usable."""

    pixel_values: Array
    is_drivable: Array
    is_walkable: Array
    is_destroyed: Array
    is_submersible: Array
    is_bridge: Array
    is_tunnel: Array
    is_reported_closed: Array

    def encode_classes(self) -> Array:
        """Return one integer for each edge, which is equal for edges with equal attributes."""
        pixel_values, *flags = self
        return np.asarray(np.packbits(flags, 0)[0].astype("uint16") << 8 | pixel_values)


class _AccessGraph(NamedTuple):
    """The inputs of the access analysis that do not depend on the threshold."""

    section_index: SectionIndex
    graph: ContractedGraph
    edges: _EdgeAttributes  # of each edge of `graph`, like the next three
    weighted_km: Array  # length times importance
    importance: Array  # the maximum
    exit_importance: Array  # the maximum among its parts that leave the map
    exit_edges: Array
    settlements: _LinkedLocations
    facilities: _LinkedLocations
    warnings: list[Message]
    settlement_count: FeatureCount | None


def _make_pixel_reader(result: Result, layers: Layers) -> PixelValueReader:
    terrain_model = get_terrain_model(result, layers)
    terrain_model.precompute()

    def read_pixel_values(window: PixelWindow) -> Array:
        pixel_values = result.read_pixel_values(window)
        if (is_plausible := terrain_model.classify_plausibility(window) > 0).any():
            is_hidden = has_probability(pixel_values) & (terrain_model.classify_exclusion(window) > 0)
            pixel_values[is_plausible & is_hidden] += POSSIBLY_FLOODED_OFFSET
        return pixel_values

    return read_pixel_values


def _link_locations(
    assets: AssetCollection, road_graph: RoadGraph, max_distance_m: float, read_pixel_values: PixelValueReader
) -> _LinkedLocations:
    """Link `assets` to the at-grade roads and footways within `max_distance_m`, excluding bridges and tunnels."""
    pixels = shapely.get_coordinates(shapely.point_on_surface(assets.shapes))
    is_at_grade = np.array(
        [not road.structure and road.restriction not in ("closed", "destroyed") for road in road_graph.roads]
    )
    footway_mask = np.array([road.is_foot_only for road in road_graph.roads])
    road_links = road_graph.link_points(
        pixels, is_at_grade & ~footway_mask, max_distance_m, LINK_TOLERANCE_M, read_pixel_values
    )
    foot_links = (
        road_graph.link_points(pixels, is_at_grade, max_distance_m, LINK_TOLERANCE_M, read_pixel_values)
        if footway_mask.any()
        else road_links
    )
    return _LinkedLocations(assets.names, pixels, road_links, foot_links)


@cache_by_inputs
def _build_access_graph(result: Result, layers: Layers) -> _AccessGraph:
    grid = result.grid
    read_pixel_values = _make_pixel_reader(result, layers)
    road_graph = RoadGraph.build(load_roads(result, layers), grid, read_pixel_values)
    road_graph, is_reported_closed, closure_warnings = close_reported_roads(
        road_graph, load_field_reports(result, layers)
    )
    settlements = load_settlements(result, layers)
    facilities = load_facilities(result, layers) if layers.facilities else AssetCollection(np.zeros(0, object))
    roads = road_graph.roads
    weights = list(map(get_road_importance, roads))
    warnings = [*settlements.warnings, *closure_warnings]
    if not any(weights):
        warnings.append(Message("no_main_roads"))
    if merged_count := sum(road.has_unlocated_structure for road in roads):
        warnings.append(Message("bridges_not_located", count=merged_count))
    elif not any(road.structure == "bridge" for road in roads):
        warnings.append(Message("no_bridges_marked"))
    edges = _EdgeAttributes(
        road_graph.edge_pixel_values,
        road_graph.broadcast_to_edges(
            [road.restriction != "closed" and not road.is_foot_only for road in roads], False
        ),
        road_graph.broadcast_to_edges([road.restriction != "closed" for road in roads], False),
        road_graph.broadcast_to_edges([road.restriction == "destroyed" for road in roads], False),
        road_graph.broadcast_to_edges([road.is_submersible for road in roads], False),
        road_graph.broadcast_to_edges([road.structure == "bridge" for road in roads], False),
        road_graph.broadcast_to_edges([road.structure == "tunnel" for road in roads], False),
        is_reported_closed,
    )
    graph = ContractedGraph.build(road_graph, edges.encode_classes())
    importance = road_graph.broadcast_to_edges(weights, 0)
    is_exit = np.zeros(len(importance), bool)
    is_exit[road_graph.exit_edges] = True
    return _AccessGraph(
        SectionIndex.build(road_graph),
        graph,
        _EdgeAttributes(*(values[graph.source_edges] for values in edges)),
        graph.reduce_edges(np.add, road_graph.edge_lengths_km * importance),
        graph.reduce_edges(np.maximum, importance),
        graph.reduce_edges(np.maximum, importance * is_exit),
        np.unique(graph.contracted_edges[is_exit]),
        _link_locations(settlements, road_graph, MAX_SETTLEMENT_ROAD_DISTANCE_M, read_pixel_values).contract(graph),
        _link_locations(facilities, road_graph, MAX_FACILITY_ROAD_DISTANCE_M, read_pixel_values).contract(graph),
        warnings,
        settlements.feature_count,
    )


def _build_condition_table(threshold: float) -> Array:
    """Return a lookup table from pixel value to the condition of an at-grade road. Pre-event water is passable."""
    condition_by_value = np.where(is_observed(PIXEL_VALUES), PASSABLE, UNCERTAIN)
    condition_by_value[PIXEL_VALUES[has_probability(PIXEL_VALUES)] + POSSIBLY_FLOODED_OFFSET] = POSSIBLY_FLOODED
    flooded_values = np.flatnonzero(is_flood(PIXEL_VALUES, threshold))
    condition_by_value[flooded_values] = BLOCKED
    condition_by_value[flooded_values + POSSIBLY_FLOODED_OFFSET] = BLOCKED
    return condition_by_value


def _select_connected_edges(components: Array, edges: Array) -> Array:
    """Return a mask of the edges that share a connected component with any of `edges`."""
    is_selected = np.zeros(len(components) + 1, bool)
    is_selected[components[edges]] = True
    is_selected[-1] = False  # the label of unusable edges
    return np.asarray(is_selected[components])


def _select_main_component(access_graph: _AccessGraph, components: Array, is_counted: Array) -> Array:
    """Return a mask of the component with the greatest class-weighted length. The largest extent breaks ties.

    Unweighted length would select a town's dense streets over the highway from which the town is cut off.
    """
    edges = np.flatnonzero(is_counted & (components >= 0))
    if not len(edges):
        return np.zeros(len(components), bool)
    weights = np.bincount(components[edges], access_graph.weighted_km[edges])
    edges = edges[weights[components[edges]] == weights.max()]
    bounds_m = np.repeat([[np.inf], [np.inf], [-np.inf], [-np.inf]], len(weights), 1)
    for row, operation in enumerate((np.minimum, np.minimum, np.maximum, np.maximum)):
        operation.at(bounds_m[row], components[edges], access_graph.graph.bounds_m[row, edges])
    candidates = np.flatnonzero(np.isfinite(bounds_m[0]))[::-1]
    extents_m = np.hypot(*(bounds_m[2:, candidates] - bounds_m[:2, candidates]))
    return np.asarray(components == candidates[extents_m.argmax()])


def _find_main_network(
    access_graph: _AccessGraph, label_components: ComponentLabeler, edge_conditions: Array
) -> tuple[Array, Array]:
    """Return the edge masks of the main network before and during the flood."""
    edges = access_graph.edges
    is_usable = edges.is_drivable if edges.is_drivable.any() else edges.is_walkable
    # The offset that marks possibly flooded pixels takes their values out of the observed range.
    is_observed_edge = _build_condition_table(DEFAULT_THRESHOLD)[edges.pixel_values] != UNCERTAIN
    pre_event_edges = _select_main_component(access_graph, label_components(is_usable), is_observed_edge)
    is_counted = pre_event_edges
    # If the most important roads leave the map, a component enclosed by flood is isolated, whatever its size.
    max_importance = access_graph.importance[pre_event_edges].max(initial=0)
    if max_importance and max_importance in access_graph.exit_importance[pre_event_edges]:
        is_counted = _select_connected_edges(
            label_components(pre_event_edges & (edge_conditions != BLOCKED)), access_graph.exit_edges
        )
    # If no road is known to be passable, the locations on possibly flooded roads are unknown, not cut off.
    for max_condition in (PASSABLE, POSSIBLY_FLOODED):
        components = label_components(pre_event_edges & (edge_conditions <= max_condition))
        if (main_edges := _select_main_component(access_graph, components, is_counted)).any():
            break
    return pre_event_edges, main_edges


class _Reachability(NamedTuple):
    """Edge masks of connectivity to the main network, each under a different assumption."""

    is_reachable_without_bridges: Array  # without flooded bridges or tunnels
    is_reachable: Array
    is_reachable_over_hidden_ground: Array
    is_possibly_reachable: Array
    leads_off_map: Array
    is_reachable_if_repaired: Array
    was_reachable: Array

    @staticmethod
    def from_graph(
        is_usable: Array,
        access_graph: _AccessGraph,
        label_components: ComponentLabeler,
        edge_conditions: Array,
        is_flooded_structure: Array,
        main_edges: tuple[Array, Array],
    ) -> _Reachability:
        main_before, main_now = main_edges
        unblocked_components = label_components(is_usable & (edge_conditions != BLOCKED))
        repaired = unblocked_components
        if access_graph.edges.is_destroyed.any():
            repaired = label_components(is_usable & ((edge_conditions != BLOCKED) | access_graph.edges.is_destroyed))
        return _Reachability(
            _select_connected_edges(
                label_components(is_usable & (edge_conditions == PASSABLE) & ~is_flooded_structure), main_now
            ),
            _select_connected_edges(label_components(is_usable & (edge_conditions == PASSABLE)), main_now),
            _select_connected_edges(label_components(is_usable & (edge_conditions <= POSSIBLY_FLOODED)), main_now),
            _select_connected_edges(unblocked_components, main_now),
            _select_connected_edges(unblocked_components, access_graph.exit_edges),
            _select_connected_edges(repaired, main_now),
            _select_connected_edges(
                label_components(is_usable), np.append(np.flatnonzero(main_before), access_graph.exit_edges)
            ),
        )


def _classify_access(
    links: RoadLinks, location_count: int, reachability: _Reachability, condition_by_value: Array
) -> list[AccessReason]:
    """Return the `AccessReason` of each location, from the best of its `links`."""
    link_conditions = np.full(len(links.edge_indices), PASSABLE)
    # A link across pre-event water is uncertain, because no crossing is known.
    np.maximum.at(
        link_conditions,
        links.run_link_indices,
        np.where(links.run_pixel_values == PRE_EVENT_WATER, UNCERTAIN, condition_by_value[links.run_pixel_values]),
    )
    masks_by_reason: dict[AccessReason, Array] = {
        "no flood seen on route": (link_conditions == PASSABLE)
        & reachability.is_reachable_without_bridges[links.edge_indices],
        "over a bridge to check": (link_conditions == PASSABLE) & reachability.is_reachable[links.edge_indices],
        "route possibly flooded": (link_conditions <= POSSIBLY_FLOODED)
        & reachability.is_reachable_over_hidden_ground[links.edge_indices],
        "route not observed": (link_conditions != BLOCKED) & reachability.is_possibly_reachable[links.edge_indices],
        "route leaves the map": (link_conditions != BLOCKED) & reachability.leads_off_map[links.edge_indices],
        "road destroyed": (link_conditions != BLOCKED) & reachability.is_reachable_if_repaired[links.edge_indices],
        "roads flooded": reachability.was_reachable[links.edge_indices],
        "no route before": np.ones(len(link_conditions), bool),
    }
    reasons: list[AccessReason] = [*masks_by_reason, "no road nearby"]
    best_rank = np.full(location_count, len(masks_by_reason))
    np.minimum.at(best_rank, links.location_indices, np.argmax(list(masks_by_reason.values()), 0))
    return [reasons[index] for index in best_rank]


def _build_access_rows(
    locations: _LinkedLocations,
    road_reachability: _Reachability,
    foot_reachability: _Reachability,
    condition_by_value: Array,
    grid: Grid,
) -> list[AccessRow]:
    driving_reasons = _classify_access(
        locations.road_links, len(locations.names), road_reachability, condition_by_value
    )
    walking_reasons = _classify_access(
        locations.foot_links, len(locations.names), foot_reachability, condition_by_value
    )
    rows = []
    for name, reason, walking_reason, lon, lat in zip(
        locations.names, driving_reasons, walking_reasons, *to_rounded_lonlat(grid, locations.pixels), strict=True
    ):
        if reason in ("no road nearby", "no route before"):  # it had no vehicle access before the flood
            reason = walking_reason
        elif reason == "roads flooded" and STATE_BY_REASON[walking_reason] == "open":
            reason = "dry only on foot"
        rows.append(AccessRow(name=name, access=STATE_BY_REASON[reason], reason=reason, longitude=lon, latitude=lat))
    return rows


def _assess_routes(
    access_graph: _AccessGraph,
    edge_conditions: Array,
    is_flooded_structure: Array,
    condition_by_value: Array,
    grid: Grid,
) -> list[list[AccessRow]]:
    """Return the access rows of the settlements and of the facilities."""
    if not (access_graph.settlements.names or access_graph.facilities.names):
        return [[], []]
    edges = access_graph.edges
    label_components = ComponentLabeler(access_graph.graph)
    main_before, main_now = _find_main_network(access_graph, label_components, edge_conditions)
    # The main network may itself span a flooded bridge.
    core_edges = _select_main_component(access_graph, label_components(main_now & ~is_flooded_structure), main_now)
    main_edges = main_before, core_edges if core_edges.any() else main_now
    road_reachability = _Reachability.from_graph(
        edges.is_drivable, access_graph, label_components, edge_conditions, is_flooded_structure, main_edges
    )
    foot_reachability = road_reachability
    if (edges.is_walkable != edges.is_drivable).any():
        foot_reachability = _Reachability.from_graph(
            edges.is_walkable, access_graph, label_components, edge_conditions, is_flooded_structure, main_edges
        )
    return [
        _build_access_rows(locations, road_reachability, foot_reachability, condition_by_value, grid)
        for locations in (access_graph.settlements, access_graph.facilities)
    ]


def assess_access(result: ResultLike, layers: Layers) -> AccessReport:
    """List the flooded roads and the isolated locations. A repeat call at another threshold reads no file again.

    Args:
        result: A result, or its folder.
        layers: Roads, and any facilities and settlements. Without settlements, the gazetteer's towns are used.

    Example:
        >>> assess_access("run", floodcore.Layers(roads="roads.gpkg", facilities="clinics.csv")).facilities
    """
    result = to_result(result)
    grid = result.grid
    if not grid.crs:
        raise InputError("impact_needs_georeference", result.record.title)
    if not layers.roads:
        raise InputError("access_needs_roads", result.record.title)
    with limit_gdal_cache():
        access_graph = _build_access_graph(result, layers)

    edges = access_graph.edges
    condition_by_value = _build_condition_table(result.threshold)
    edge_conditions = condition_by_value[edges.pixel_values]
    is_flooded_structure = (edge_conditions == BLOCKED) & (edges.is_bridge | edges.is_tunnel)
    edge_conditions[is_flooded_structure] = np.where(edges.is_bridge[is_flooded_structure], PASSABLE, UNCERTAIN)
    # The river at a ford is pre-event water, and radar does not measure how far it has risen.
    edge_conditions[edges.is_submersible & (edges.pixel_values == PRE_EVENT_WATER)] = UNCERTAIN
    edge_conditions[edges.is_destroyed] = BLOCKED
    settlements, facilities = _assess_routes(
        access_graph, edge_conditions, is_flooded_structure, condition_by_value, grid
    )
    if edges.is_reported_closed.any():
        rows_without_closures = settlements + facilities
        edge_conditions[edges.is_reported_closed] = BLOCKED
        settlements, facilities = _assess_routes(
            access_graph, edge_conditions, is_flooded_structure, condition_by_value, grid
        )
        for row, row_without_closures in zip(settlements + facilities, rows_without_closures, strict=True):
            if row["access"] == "cut off" != row_without_closures["access"]:
                row["reason"] = "road reported closed"
    if result.area is not None:
        settlements = list(
            itertools.compress(settlements, shapely.contains_xy(result.area, access_graph.settlements.pixels))
        )
    flooded_roads = access_graph.section_index.find_flooded_roads(condition_by_value == BLOCKED)
    return AccessReport(
        roads=flooded_roads.roads,
        footways=flooded_roads.footways,
        bridges=[section for section in flooded_roads.sections if section["structure"]],
        settlements=sorted(settlements, key=lambda row: ("cut off", "unknown", "open").index(row["access"])),
        facilities=facilities,
        stretches=flooded_roads.sections,
        stretch_shapes=flooded_roads.shapes,
        warnings=list(access_graph.warnings),
        settlement_count=access_graph.settlement_count,
    )
