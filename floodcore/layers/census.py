"""Population as polygons with a count, such as census sectors."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import shapely

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo import geometry
from floodcore.geo.geometry import repair_geometries
from floodcore.geo.grid import Grid
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow
from floodcore.io import files
from floodcore.io.vector import reader
from floodcore.io.vector.features import FeatureTable, normalize_name, to_text
from floodcore.layers.counts import DropReason, FeatureCount
from floodcore.layers.providers import population
from floodcore.messages.catalog import Message
from floodcore.types import Array, Paths
from floodcore.utils.arrays import concatenate_ranges

UNITS_PER_KM2 = {"density": 1, "per_hectare": 100}
MIN_DUPLICATE_OVERLAP = 0.95  # of the larger polygon. Two exports of one polygon differ by rounding
MAX_OVERLAPPING_FRACTION = 0.01  # of the population. Real boundaries have a few digitizing errors
MAX_LISTED_COLUMNS = 12
NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")


class _CensusPolygons(NamedTuple):
    shapes: Array  # in pixels, clipped to the grid
    counts: Array  # the population of each clipped shape
    dropped: Counter[DropReason]


@dataclass(frozen=True)
class CensusLayer:
    """Each polygon's population is distributed evenly over the pixels whose centres it contains."""

    rasterizer: PolygonRasterizer
    population_per_pixel: Array  # of each polygon
    subpixel_sectors: Array  # the column, row and population of each polygon that contains no pixel centre
    shapes: Array
    warnings: list[Message]
    feature_count: FeatureCount

    def rasterize(self, window: PixelWindow) -> Array:
        starts, lengths, polygon_indices = self.rasterizer.get_runs(window)
        cols, rows, counts = self.subpixel_sectors[:, window.contains(*self.subpixel_sectors[:2])]
        subpixel_indexes = (rows.astype(int) - window.top) * window.shape[1] + cols.astype(int) - window.left
        indexes = np.concatenate([concatenate_ranges(starts, lengths), subpixel_indexes])
        weights = np.concatenate([np.repeat(self.population_per_pixel[polygon_indices], lengths), counts])
        return np.bincount(indexes, weights, window.size).astype(float).reshape(window.shape)


def _list_numeric_columns(layer: FeatureTable) -> list[str]:
    return [
        name
        for name, values in layer.columns.items()
        if any(NUMBER_PATTERN.fullmatch(to_text(value)) for value in values)
    ]


def _select_column(layer: FeatureTable, requested_column: str | None) -> str:
    numeric_columns = _list_numeric_columns(layer)
    if requested_column:
        matches = [name for name in layer.columns if name.casefold() == requested_column.casefold()]
    else:
        matches = [name for name in layer.columns if population.is_count_column(name)]
    if len(matches) == 1:
        return matches[0]
    if not numeric_columns:
        raise InputError("population_without_counts", layer.name)
    column_listing = ", ".join((matches or numeric_columns)[:MAX_LISTED_COLUMNS])
    if requested_column:
        raise InputError("no_such_population_column", layer.name, column=requested_column, columns=column_listing)
    raise AmbiguousInputError("population_column_unclear", layer.name, columns=column_listing)


def _parse_counts(layer: FeatureTable, column: str) -> Array:
    """Return the values of `column`. A blank, a suppressed value such as X, and a negative code are NaN."""
    counts = np.full(len(layer.shapes), np.nan)
    for index, text in enumerate(map(to_text, layer.columns[column])):
        if NUMBER_PATTERN.fullmatch(text):
            counts[index] = float(text)
        elif re.search(r"\d", text):
            raise InputError("population_count_invalid", layer.name, column=column, value=text[:40])
    return np.where(counts >= 0, counts, np.nan)


def _merge_parts(layer: FeatureTable) -> FeatureTable:
    """Merge the rows that are equal in every column, including an identifier: parts or copies of one polygon."""
    identifiers = [
        layer.get_text_column(name)
        for name in layer.columns
        if re.search(population.IDENTIFIER_COLUMN_PATTERN, normalize_name(name))
    ]
    if not any(all(values) and 2 * len(set(values)) >= len(values) for values in identifiers):
        return layer
    groups = defaultdict(list)
    for index, row in enumerate(zip(*layer.columns.values(), strict=True)):
        groups[tuple(map(to_text, row))].append(index)
    shapes, is_kept = layer.shapes.copy(), np.zeros(len(layer.shapes), bool)
    for indexes in groups.values():
        is_kept[indexes[0]] = True
        if len(indexes) > 1:
            shapes[indexes[0]] = shapely.union_all(repair_geometries(shapes[indexes]))
    return FeatureTable(layer.name, shapes, layer.crs, layer.columns).select_rows(is_kept)


def _read_census_polygons(
    layer: FeatureTable, grid: Grid, requested_column: str | None, units: str | None
) -> _CensusPolygons:
    dropped = Counter(cast(dict[DropReason, int], layer.dropped))
    row_count = len(layer.shapes)
    layer = _merge_parts(layer)
    dropped["duplicate"] += row_count - len(layer.shapes)
    extent = shapely.box(0, 0, grid.width, grid.height)
    shapes = layer.to_pixels(grid)
    is_clipped = ~shapely.contains_properly(extent, shapes)
    shapes[is_clipped] = shapely.intersection(shapes[is_clipped], extent)
    is_on_grid = shapely.area(shapes) > 0
    dropped["off_map"] += int(np.sum(~is_on_grid))
    if not is_on_grid.any():
        return _CensusPolygons(shapes[:0], np.zeros(0), dropped)
    layer, shapes, is_clipped = layer.select_rows(is_on_grid), shapes[is_on_grid], is_clipped[is_on_grid]
    column = _select_column(layer, requested_column)
    counts = _parse_counts(layer, column)
    area_m2 = shapely.area(shapes) * grid.compute_pixel_area_m2(*shapely.get_coordinates(shapely.centroid(shapes)).T)
    units = units or population.parse_population_units(column)
    if units in UNITS_PER_KM2:
        counts *= UNITS_PER_KM2[units] * area_m2 / 1e6
    else:
        for index in np.flatnonzero(is_clipped):
            outside_m2 = geometry.compute_outside_area_m2(
                repair_geometries(layer.shapes[[index]])[0], layer.crs, shapes[index], grid
            )
            counts[index] *= area_m2[index] / (area_m2[index] + outside_m2)
    has_count = np.isfinite(counts)
    dropped["no_value"] += int(np.sum(~has_count))
    return _CensusPolygons(shapes[has_count], counts[has_count], dropped)


def _drop_duplicates(shapes: Array, counts: Array, subject: str) -> tuple[Array, Array]:
    """Return `shapes` and `counts` without duplicates. Raise on other overlaps, such as two administrative levels."""
    inner, outer = shapely.STRtree(shapes).query(shapely.point_on_surface(shapes), "within")
    is_pair = (inner != outer) & (counts[inner] > 0) & (counts[outer] > 0)
    inner, outer = inner[is_pair], outer[is_pair]
    areas = shapely.area(shapes)
    overlap = shapely.area(shapely.intersection(shapes[inner], shapes[outer])) / np.maximum(areas[inner], areas[outer])
    is_duplicate = (overlap > MIN_DUPLICATE_OVERLAP) & np.isclose(counts[inner], counts[outer], rtol=0.005)
    is_kept = np.ones(len(shapes), bool)
    is_kept[np.maximum(inner, outer)[is_duplicate]] = False
    overlapping = np.unique(inner[is_kept[inner] & is_kept[outer]])
    if counts[overlapping].sum() > MAX_OVERLAPPING_FRACTION * counts[is_kept].sum():
        raise AmbiguousInputError("population_polygons_overlap", subject)
    return shapes[is_kept], counts[is_kept]


def open_census(paths: Paths, grid: Grid, column: str | None = None, units: str | None = None) -> CensusLayer:
    """Read the polygons of `paths`. One that extends beyond `grid` contributes in proportion to its area on it."""
    subject = files.describe_paths(paths)
    if units and units not in ("people", *UNITS_PER_KM2):
        raise InputError("unknown_layer_units", f"population units {units}", choices="people, density, per_hectare")
    layers = reader.read_layers(paths, 2, grid)
    shape_arrays, count_arrays, drop_counts = zip(
        *(_read_census_polygons(layer, grid, column, units) for layer in layers), strict=True
    )
    shapes, counts = _drop_duplicates(np.concatenate(shape_arrays), np.concatenate(count_arrays), subject)
    warnings = [warning for layer in layers for warning in layer.warnings]
    dropped: Counter[DropReason] = sum(drop_counts, Counter[DropReason]())
    dropped["duplicate"] += sum(map(len, shape_arrays)) - len(shapes)
    if missing_count := dropped["no_value"]:
        warnings.append(Message("population_counts_missing", subject=subject, count=missing_count))
    elif not len(shapes):
        raise InputError("features_off_map", subject)
    rasterizer = PolygonRasterizer(shapes)
    _, lengths, polygon_indices = rasterizer.get_runs(grid.window)
    pixel_counts = np.bincount(polygon_indices, lengths, len(shapes))
    is_subpixel = pixel_counts == 0
    points = shapely.get_coordinates(shapely.point_on_surface(shapes[is_subpixel]))
    subpixel_sectors = np.vstack([points.T, counts[is_subpixel]])
    feature_count = FeatureCount(len(shapes), dropped)
    return CensusLayer(
        rasterizer, counts / np.maximum(pixel_counts, 1), subpixel_sectors, shapes, warnings, feature_count
    )
