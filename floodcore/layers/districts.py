"""District boundaries: selection of the administrative level, and each district's name, code and parent."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.geometry import compute_outside_area_m2, repair_geometries
from floodcore.geo.grid import Grid
from floodcore.io import files
from floodcore.io.vector import reader
from floodcore.io.vector.features import FeatureTable
from floodcore.layers import column_inference
from floodcore.layers.column_inference import AttributeColumn
from floodcore.layers.counts import DropReason, FeatureCount
from floodcore.layers.providers import boundaries
from floodcore.types import Array, Paths

# Features within this distance of the map are also read: they may be parts of its districts, and aid column inference.
MARGIN_M = 100_000


@dataclass(frozen=True)
class District:
    name: str
    code: str | None
    parent: str | None
    shape: Any  # in pixel coordinates, clipped to the map
    outside_area_m2: float  # its area outside the map


@dataclass(frozen=True)
class _AdminLevel:
    """A boundary layer, at its own administrative level or at a coarser one defined by a parent column."""

    name: str
    layer: FeatureTable
    shapes: Array  # in pixel coordinates
    is_on_map: Array
    columns: list[AttributeColumn]
    name_column: AttributeColumn | None

    @property
    def is_aggregated(self) -> bool:
        """Whether each district is a union of features of a finer level."""
        finest_column = column_inference.find_name_column(self.columns)
        return bool(self.name_column and finest_column and self.name_column.level < finest_column.level)

    def has_name(self, requested_name: str) -> bool:
        aliases = [self.name, self.name.removeprefix("ADM").removeprefix("admin_level ")]
        aliases += [] if self.is_aggregated else [self.layer.name]
        return requested_name.casefold() in map(str.casefold, aliases)


def _split_by_admin_level(layer: FeatureTable) -> list[tuple[str | None, FeatureTable]]:
    """Return a (name, layer) pair per `admin_level` value, because OpenStreetMap stores all levels in one layer."""
    level_values = np.array(layer.get_text_column("admin_level"))
    admin_levels = sorted(set(level_values.tolist()) - {""})
    return [
        (f"admin_level {level_value}", layer.select_rows(level_values == level_value)) for level_value in admin_levels
    ] or [(None, layer)]


def _read_levels(paths: Paths, grid: Grid, should_read_all: bool = False) -> list[_AdminLevel]:
    """Return the levels in `paths` that intersect `grid`, finest first."""
    search_grid = None if should_read_all else grid.crop(grid.window.pad(round(MARGIN_M / grid.pixel_m)))
    levels = []
    for source_layer in reader.read_layers(paths, 2, search_grid):
        for name, layer in _split_by_admin_level(source_layer):
            shapes = layer.to_pixels(grid)
            is_on_map = shapely.intersects(shapes, shapely.box(0, 0, grid.width, grid.height))
            if not is_on_map.any():
                continue
            columns = column_inference.classify_columns(layer)
            name_column = column_inference.find_name_column(columns)
            level_number = boundaries.parse_column_level(name_column.heading) if name_column else None
            level_number = boundaries.parse_layer_level(layer.name) if level_number is None else level_number
            name = name or (layer.name if level_number is None else f"ADM{level_number}")
            levels.append(_AdminLevel(name, layer, shapes, is_on_map, columns, name_column))
    if not levels:
        raise InputError("features_off_map", files.describe_paths(paths))
    levels.sort(key=lambda level: (level.is_on_map.sum(), len(level.shapes), level.name), reverse=True)
    return levels


def _add_parent_levels(levels: list[_AdminLevel]) -> list[_AdminLevel]:
    """Return `levels`, followed by the levels that exist only as a parent column such as NAME_1."""
    existing_names = {level.name for level in levels}
    all_levels = list(levels)
    for level in levels:
        parents = (
            column_inference.find_parent_columns(level.columns, level.name_column, level.name_column.level)
            if level.name_column
            else []
        )
        columns_by_level = {boundaries.parse_column_level(column.heading): column for column in reversed(parents)}
        for level_number in sorted(set(columns_by_level) - {None}, key=str, reverse=True):
            if f"ADM{level_number}" not in existing_names:
                all_levels.append(replace(level, name=f"ADM{level_number}", name_column=columns_by_level[level_number]))
    return all_levels


def _list_column_names(levels: list[_AdminLevel]) -> list[str]:
    default_headings = [level.name_column.heading for level in levels if level.name_column]
    other_headings = [column.heading for level in levels for column in level.columns if column.role != "measure"]
    return list(dict.fromkeys(default_headings + other_headings))


def district_choices(paths: Paths, grid: Grid) -> dict[str, list[str]]:
    """List what `Layers` can take as `district_level` and `district_column`.

    Args:
        paths: The districts' files, folders or zips.
        grid: The map's grid.

    Returns:
        The columns of each level that lies on the map. The level and the column that are used by default come first.

    Example:
        >>> floodcore.district_choices("boundaries.zip", floodcore.open_result("run").grid)
    """
    by_name = defaultdict(list)
    for level in _add_parent_levels(_read_levels(paths, grid)):
        by_name[level.name].append(level)
    return {name: _list_column_names(levels) for name, levels in by_name.items()}


def _select_finest_levels(levels: list[_AdminLevel]) -> list[_AdminLevel]:
    """Return `levels` without those that contain a finer level, which would be counted twice."""
    selected_levels = []
    points = np.zeros(0, object)
    for level in levels:
        shapes = level.shapes[level.is_on_map]
        if not shapely.STRtree(shapes).query(points, "within").size:
            selected_levels.append(level)
            points = np.concatenate([points, shapely.point_on_surface(shapes)])
    return selected_levels


def _select_levels(
    levels: list[_AdminLevel], subject: str, level_name: str | None, heading: str | None
) -> list[_AdminLevel]:
    if level_name:
        available_levels = _add_parent_levels(levels)
        levels = [level for level in available_levels if level.has_name(level_name)]
        if not levels:
            names = ", ".join(dict.fromkeys(level.name for level in available_levels))
            raise InputError("no_such_district_level", subject, level=level_name, levels=names)
    if heading:
        headings = ", ".join(_list_column_names(levels))
        levels = [
            replace(level, name_column=column)
            for level in levels
            for column in level.columns
            if column.heading.casefold() == heading.casefold()
        ]
        if not levels:
            raise InputError("no_such_district_column", subject, column=heading, columns=headings)
    return _select_finest_levels(levels)


def _has_shared_border(shapes: Array) -> bool:
    shapes = repair_geometries(shapes)
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    is_unique_pair = first < second
    return bool(
        shapely.length(shapely.intersection(shapes[first[is_unique_pair]], shapes[second[is_unique_pair]])).any()
    )


def _group_features(level: _AdminLevel, keys: list[AttributeColumn], allows_adjacent: bool) -> list[list[int]]:
    """Return the feature indices of each district on the map. Features with equal `keys` form one district."""
    indices_by_key: dict[object, list[int]] = defaultdict(list)
    first_copies: dict[object, int] = {}
    for index, wkb in enumerate(shapely.to_wkb(shapely.normalize(level.layer.shapes)).tolist()):
        key = tuple(column.values[index] for column in keys)
        if first_copies.setdefault((key, wkb), index) == index:
            indices_by_key[key if any(key[:2]) else index].append(index)
    groups = []
    for group in indices_by_key.values():
        if not level.is_on_map[group].any():
            continue
        if len(group) > 1 and not allows_adjacent and _has_shared_border(level.layer.shapes[group]):
            groups += [[index] for index in group if level.is_on_map[index]]
        else:
            groups.append(group)
    return groups


def _build_district_shape(level: _AdminLevel, group: list[int], grid: Grid) -> tuple[Any, float]:
    """Return the union of the features in `group` clipped to `grid`, and its area outside `grid` in m²."""
    extent = shapely.box(0, 0, grid.width, grid.height)
    shapes = level.shapes[group]
    is_simple = len(group) == 1 and shapes[0].geom_type == "Polygon"
    shape = shapes[0] if is_simple else shapely.union_all(shapes)
    if extent.contains(shape) and level.layer.shapes[group[0]].geom_type == "Polygon" and len(group) == 1:
        return shape, 0.0
    full_shape = shapely.union_all(repair_geometries(level.layer.shapes[group]))
    return shape & extent, compute_outside_area_m2(full_shape, level.layer.crs, shape, grid)


def _build_districts(level: _AdminLevel, grid: Grid) -> tuple[list[District], int]:
    """Return the districts of `level`, and the number of distinct features on the map that they consist of."""
    name_column = level.name_column
    code_column = None
    parent_columns = []
    if name_column:
        finest_column = column_inference.find_name_column(level.columns) or name_column
        level_number = min(name_column.level, finest_column.level)
        code_column = column_inference.find_code_column(level.columns, level_number, not level.is_aggregated)
        parent_columns = column_inference.find_parent_columns(level.columns, name_column, level_number)
    keys = [column for column in (name_column, code_column, *parent_columns) if column]
    is_identified = bool(code_column) or level.is_aggregated
    if name_column and not is_identified:
        keys += [column for column in level.columns if column.role != "measure"]
    districts: list[District] = []
    groups = _group_features(level, keys, allows_adjacent=is_identified)
    for group in groups:
        first_index = group[0]
        name, district_code, parent = (
            column.values[first_index] if column else ""
            for column in (name_column, code_column, *parent_columns, None)[:3]
        )
        column_inference.check_name_encoding([name, parent], level.layer.name)
        name = name or district_code or f"Unnamed district {len(districts) + 1}"
        districts.append(
            District(name, district_code or None, parent or None, *_build_district_shape(level, group, grid))
        )
    return districts, sum(int(level.is_on_map[group].sum()) for group in groups)


def read_districts(
    paths: Paths, grid: Grid, level: str | None, column: str | None
) -> tuple[list[District], FeatureCount]:
    """Return the districts that touch `grid`, and the feature count of the layers at their level."""
    subject = files.describe_paths(paths)
    selected_levels = _select_levels(_read_levels(paths, grid), subject, level, column)
    if any(
        candidate.is_aggregated for candidate in selected_levels
    ):  # a province's other districts may lie far from the map
        selected_levels = _select_levels(_read_levels(paths, grid, should_read_all=True), subject, level, column)
    districts, counted, dropped = [], 0, Counter[DropReason]()
    for selected_level in selected_levels:
        level_districts, feature_count = _build_districts(selected_level, grid)
        districts += level_districts
        counted += feature_count
        dropped.update(cast(dict[DropReason, int], selected_level.layer.dropped))
        dropped["off_map"] += int(np.sum(~selected_level.is_on_map))
        dropped["duplicate"] += int(selected_level.is_on_map.sum()) - feature_count
    return districts, FeatureCount(counted, dropped)


def open_districts(paths: Paths, grid: Grid, level: str | None = None, column: str | None = None) -> list[District]:
    """Return the districts that intersect `grid`."""
    return read_districts(paths, grid, level, column)[0]
