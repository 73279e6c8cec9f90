"""Detection of duplicate features: by provider id, by identical geometry, or as overlapping clipped copies."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
import shapely.ops

from floodcore.layers.providers.schemas import FeatureId
from floodcore.types import Array

TOLERANCE_M = 0.15  # exceeds the error of rounding degrees to 6 decimals
REVISION_TOLERANCE_M = 5.0  # between two revisions of the feature with one id
MIN_LENGTH_M = 0.5  # of an overlap between lines, and of the remainder of a trimmed line
MAX_CANDIDATES = 4  # compared for one id, so that a constant id column takes linear time
BATCH_SIZE = 50_000  # segments


class FeatureIdentity(NamedTuple):
    """The attributes that distinguish two features at the same position."""

    source: int  # the index of its layer
    feature_id: FeatureId
    name: str = ""
    type: str = ""
    row_id: str = ""  # unique within its layer only


def _hash_geometries(shapes_m: Array) -> list[bytes]:
    """Return keys that are independent of the direction and the first vertex of a line or ring."""
    rounded = shapely.transform(shapes_m, lambda points: np.round(points / TOLERANCE_M) + 0.0)
    return list(shapely.to_wkb(shapely.normalize(rounded)).tolist())


def _is_same_feature(first: FeatureIdentity, second: FeatureIdentity, first_m: Any, second_m: Any) -> bool:
    """Compare features with equal id values. A node, a way and a relation can share one, and Geofabrik omits which."""
    if first.feature_id.namespace and second.feature_id.namespace:
        return first.feature_id == second.feature_id
    is_point = shapely.get_dimensions([first_m, second_m]) == 0
    has_same_label = (first.name, first.type) == (second.name, second.type)
    is_near = bool(shapely.dwithin(first_m, second_m, REVISION_TOLERANCE_M))
    if is_point[0] != is_point[1]:
        return has_same_label and is_near
    return is_near or (has_same_label and bool(first.name or is_point[0]))


def _find_equal_polygons(shapes_m: Array, indexes: Array) -> Array:
    """Return (later, earlier) pairs among `indexes` whose outlines differ only by rounding."""
    bounds = shapely.bounds(shapes_m[indexes])
    west, south = bounds[:, :2].T
    corners = shapely.box(west - TOLERANCE_M, south - TOLERANCE_M, west + TOLERANCE_M, south + TOLERANCE_M)
    later, earlier = shapely.STRtree(shapely.points(west, south)).query(corners)
    is_close = (later > earlier) & (np.abs(bounds[later] - bounds[earlier]).max(1) <= TOLERANCE_M)
    pairs = indexes[np.stack([later, earlier], 1)[is_close]]
    return np.asarray(pairs[shapely.hausdorff_distance(*shapes_m[pairs.T]) <= 2 * TOLERANCE_M])


def merge_duplicates(shapes: Array, identities: Sequence[FeatureIdentity], spacing_m: Array) -> tuple[Array, Array]:
    """Return the indexes of the distinct features, and their shapes. Clipped copies of a polygon are united."""
    shapes_m = shapely.transform(shapes, lambda points: points * spacing_m)
    dimensions = shapely.get_dimensions(shapes)
    original = np.arange(len(shapes))  # for each feature, the index of its first copy
    by_id: dict[str, list[int]] = defaultdict(list)
    by_geometry: dict[Hashable, int] = {}
    row_ids: dict[Hashable, dict[str, int]] = defaultdict(dict)
    for index, (identity, geometry) in enumerate(zip(identities, _hash_geometries(shapes_m), strict=True)):
        if identity.feature_id.value:
            candidates = by_id[identity.feature_id.value]
            for other in candidates[-MAX_CANDIDATES:]:
                if _is_same_feature(identities[other], identity, shapes_m[other], shapes_m[index]):
                    original[index] = original[other]
            candidates.append(index)
        key: tuple[Hashable, ...] = (geometry, identity.name, identity.type)
        if not dimensions[index]:  # geocoding gives distinct rows of a layer the same point
            ranks = row_ids[identity.source, key]
            key += (ranks.setdefault(identity.feature_id.value or identity.row_id, len(ranks)),)
        first = by_geometry.setdefault(key, index)
        if original[index] == index:
            original[index] = original[first]

    is_distinct = original == np.arange(len(shapes))
    merged = shapes.copy()
    copies = defaultdict(list)
    for index in np.flatnonzero(~is_distinct & (dimensions > 0)).tolist():
        if not shapes[index].equals_exact(shapes[original[index]], 0):
            copies[int(original[index])].append(index)
    for index, others in copies.items():
        group = np.array([index, *others])
        merged[index] = shapely.union_all(shapes[group[dimensions[group] == dimensions[group].max()]])
    for later, earlier in _find_equal_polygons(shapes_m, np.flatnonzero(is_distinct & (dimensions == 2))).tolist():
        if (identities[later].name, identities[later].type) == (identities[earlier].name, identities[earlier].type):
            is_distinct[later] = False
    return np.flatnonzero(is_distinct), merged[is_distinct]


def find_points_in_polygons(shapes: Array, spacing_m: Array) -> Array:
    """Return (point, polygon) index pairs in which the point is inside the polygon or on its outline."""
    dimensions = shapely.get_dimensions(shapes)
    points, polygons = np.flatnonzero(dimensions == 0), np.flatnonzero(dimensions == 2)
    if not (len(points) and len(polygons)):
        return np.zeros((0, 2), int)
    inner, outer = shapely.STRtree(shapes[polygons]).query(shapes[points], "dwithin", TOLERANCE_M / spacing_m.max())
    return np.stack([points[inner], polygons[outer]], 1)


class LineKeys(NamedTuple):
    """Arrays of one integer key per line. A negative `feature` means no id."""

    source: Array
    feature: Array
    variant: Array  # lines with different ids and variants are distinct, as the decks of a bridge are


def _find_overlaps(lines_m: Array, keys: LineKeys) -> dict[int, list[tuple[float, float]]]:
    """Return, by line index, the ranges of distance along it that a line with a lower index covers."""
    points, point_line = shapely.get_coordinates(lines_m, return_index=True)
    steps = np.hypot(*np.diff(points, axis=0).T) * (point_line[:-1] == point_line[1:])
    distances = np.r_[0, np.cumsum(steps)]
    first = np.flatnonzero(steps)
    line, starts, ends, lengths = point_line[first], points[first], points[first + 1], steps[first]
    offsets = distances[first] - distances[np.searchsorted(point_line, line)]
    directions = (ends - starts) / lengths[:, None]
    margin = REVISION_TOLERANCE_M if np.ptp(keys.source) and keys.feature.max() >= 0 else TOLERANCE_M
    corners = np.stack([np.minimum(starts, ends) - margin / 2, np.maximum(starts, ends) + margin / 2], 1)
    envelopes = shapely.linestrings(corners)  # a diagonal has the envelope of its box, and is faster to build
    tree = shapely.STRtree(envelopes)
    overlaps = defaultdict(list)
    for batch_start in range(0, len(envelopes), BATCH_SIZE):
        later, earlier = tree.query(envelopes[batch_start : batch_start + BATCH_SIZE])
        later += batch_start
        is_candidate = line[earlier] < line[later]
        later, earlier = later[is_candidate], earlier[is_candidate]
        source, feature, variant = (np.stack([values[line[later]], values[line[earlier]]]) for values in keys)
        has_ids = (feature >= 0).all(0)
        is_revision = has_ids & (feature[0] == feature[1]) & (source[0] != source[1])
        is_distinct = has_ids & (feature[0] != feature[1]) & (variant[0] != variant[1])
        # The ends of the earlier segment, in the frame of the later one.
        relative = np.stack([starts[earlier], ends[earlier]]) - starts[later]
        x = (relative * directions[later]).sum(2)
        y = relative[..., 1] * directions[later, 0] - relative[..., 0] * directions[later, 1]
        covered = np.sort(x, 0).clip(0, lengths[later])
        with np.errstate(divide="ignore", invalid="ignore"):  # perpendicular segments fail the tests below
            slope = (y[1] - y[0]) / (x[1] - x[0])
            separation = np.abs(y[0] + slope * (covered - x[0])).max(0)
        is_overlap = (separation <= np.where(is_revision, REVISION_TOLERANCE_M, TOLERANCE_M)) & (np.abs(slope) < 0.5)
        is_overlap &= ~is_distinct & (covered[1] > covered[0])
        ranges = (covered + offsets[later]).T[is_overlap].tolist()
        for index, (low, high) in zip(line[later[is_overlap]].tolist(), ranges, strict=True):
            overlaps[index].append((low, high))
    return overlaps


def _subtract_ranges(length_m: float, ranges: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the ranges of (0, `length_m`) that remain. Short overlaps and short remainders are rounding errors."""
    merged_ranges: list[list[float]] = []
    for low, high in sorted(ranges):
        if merged_ranges and low <= merged_ranges[-1][1] + MIN_LENGTH_M:
            merged_ranges[-1][1] = max(merged_ranges[-1][1], high)
        else:
            merged_ranges.append([low, high])
    bounds = [
        0,
        *(bound for low, high in merged_ranges if high - low >= MIN_LENGTH_M for bound in (low, high)),
        length_m,
    ]
    remainders = list(zip(bounds[::2], bounds[1::2], strict=True))
    return remainders if len(remainders) == 1 else [pair for pair in remainders if pair[1] - pair[0] >= MIN_LENGTH_M]


def trim_overlaps(lines: Array, keys: LineKeys, spacing_m: Array) -> tuple[Array, Array]:
    """Remove from each of `lines` what an earlier one covers. Return the remainders' input indexes and geometries."""
    lines_m = shapely.transform(lines, lambda points: points * spacing_m)
    first_copies: dict[Hashable, int] = {}
    for index, key in enumerate(zip(_hash_geometries(lines_m), keys.variant.tolist(), strict=True)):
        first_copies.setdefault(key, index)
    distinct = np.array(list(first_copies.values()))
    overlaps = _find_overlaps(lines_m[distinct], LineKeys(*(values[distinct] for values in keys)))
    indexes, remainders = [], []
    for position, index in enumerate(distinct.tolist()):
        sections = [lines[index]]
        if position in overlaps:
            ranges = _subtract_ranges(lines_m[index].length, overlaps[position])
            sections_m = [shapely.ops.substring(lines_m[index], low, high) for low, high in ranges]
            sections = [shapely.transform(section, lambda points: points / spacing_m) for section in sections_m]
        indexes += [index] * len(sections)
        remainders += sections
    return np.array(indexes, int), np.array(remainders, object)
