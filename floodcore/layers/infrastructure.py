"""Roads, buildings, facilities and settlements: layer selection, feature filtering and deduplication."""

import itertools
import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.geometry import explode_geometries
from floodcore.geo.grid import Grid, parse_crs
from floodcore.io import files
from floodcore.io.files import InputFile
from floodcore.io.vector import points, reader
from floodcore.io.vector.features import FeatureTable, normalize_name
from floodcore.layers import column_inference, duplicates
from floodcore.layers.counts import DropReason, FeatureCount
from floodcore.layers.providers import osm, overture
from floodcore.layers.providers.schemas import CUSTOM_SCHEMA, OVERTURE, FeatureAttributes
from floodcore.messages.catalog import Message
from floodcore.types import Array, Paths

AssetKind = Literal["roads", "buildings", "facilities", "settlements"]

# From a theme to the pattern of layer names that indicate it.
THEME_PATTERNS = {
    "roads": r"(?<!rail)road|highway|street|\b(tracks?|paths?|routes?|rues?|v[ií]as?|carreteras?|estradas?|jalan)\b"
    r"|transportation",
    "buildings": r"building|footprint(?<!image footprint)|built ?up|\b(houses?|b[aâ]timents?|edificios?)\b",
    "facilities": r"facilit|health|hospital|clinic|school|educat|shelter|police|worship|amenit|\bpois?\b|station|pump",
    "settlements": r"settlement|\b(places|villages|towns|cities|localities)\b",
    "other": r"waterway|railway|railroad|hydrograph|land ?use|land ?cover|boundar|coastline|contour|parcel|\badm ?\d"
    r"|area of interest|observed event|image footprint"
    r"|\b(rivers?|streams?|canals?|rail|fences?|barriers?|power ?lines?|pipelines?|natural|places|districts|aoi)\b",
}
TYPE_COLUMNS = ("type", "facility_type", "facility type", "category", "kind")
# The geometries to read from a file that has a layer for each. Fords are points.
GEOMETRY_DIMENSIONS = {"roads": (0, 1), "buildings": (0, 2), "facilities": (0, 2), "settlements": (0, 2)}
ROW_ID_COLUMNS = ("id", "code", "pcode")
FORD_TOLERANCE_M = 0.5  # between a ford's node and its road
MAX_NAMES_IN_MESSAGE = 8


@dataclass
class AssetCollection:
    """The features of one `AssetKind` that intersect the map."""

    shapes: Array  # in pixel coordinates
    names: list[str] = field(default_factory=list)  # of facilities and settlements
    types: list[str] = field(default_factory=list)  # of facilities
    warnings: list[Message] = field(default_factory=list)
    roads: list[osm.RoadAttributes] = field(default_factory=list)  # one per line
    source_lines: Array = field(default_factory=lambda: np.zeros(0, object))  # as `shapes`, without added vertices
    feature_count: FeatureCount | None = None  # None if no file was read


def _infer_themes(name: str) -> set[str]:
    """Return the themes that the layer name `name` indicates."""
    normalized_name = normalize_name(name)
    if geofabrik := osm.GEOFABRIK_LAYER_PATTERN.match(normalized_name):
        return {osm.GEOFABRIK_THEMES.get(geofabrik["theme"], "other")}
    return {theme for theme, pattern in THEME_PATTERNS.items() if re.search(pattern, normalized_name)}


def _is_readable(file: InputFile, kind: AssetKind) -> bool:
    is_table = file.suffix in points.TABLE_SUFFIXES and (file.is_explicit or points.has_positions(file))
    return is_table or reader.is_vector(file)


def _is_candidate_file(file: InputFile, kind: AssetKind) -> bool:
    """Return whether the name of `file`, which yielded no shapes, is compatible with `kind`."""
    themes = _infer_themes(file.stem)
    return file.suffix not in files.SCENE_SUFFIXES and (kind in themes or not themes)


def _select_files(readable: list[InputFile], kind: AssetKind) -> list[InputFile]:
    """Return one file per layer, without copies in other formats or Geofabrik themes unrelated to `kind`."""
    unique_files: dict[object, InputFile] = {}
    for file in readable:
        unique_files.setdefault(file if file.is_explicit else (file.directory, file.stem), file)
    relevant_files = [
        file
        for file in unique_files.values()
        if not osm.GEOFABRIK_LAYER_PATTERN.match(normalize_name(file.stem))
        or kind in _infer_themes(file.stem)
        or (kind == "roads" and osm.GEOFABRIK_FORD_LAYER_PATTERN.match(normalize_name(file.stem)))
    ]
    return relevant_files or list(unique_files.values())


def _classify_layer_relevance(attributes: FeatureAttributes, kind: AssetKind, is_explicit: bool) -> bool | None:
    """Return whether a layer is of `kind`, or None if uncertain. `is_explicit` means that the user named its file."""
    layer, schema = attributes.layer, attributes.schema
    themes = {schema.theme} if schema.theme else _infer_themes(layer.name)
    if kind in themes or schema.has_all_themes:
        return True
    if kind == "facilities" and not shapely.get_dimensions(layer.shapes).any():  # facility layer names are arbitrary
        return True if is_explicit or not themes else None
    if is_explicit:
        return None if "other" in themes else True
    return False if themes else None


class _SourceLayer(NamedTuple):
    attributes: FeatureAttributes
    shapes: Array  # in pixel coordinates
    is_kept: Array  # False for each feature that has been dropped


class _AssetReader:
    """Reads the layers of one type from `paths`, and counts the features that are dropped."""

    def __init__(self, paths: Paths, kind: AssetKind, grid: Grid) -> None:
        self.subject = files.describe_paths(paths)
        self.grid = grid
        self.spacing_m = np.array(grid.spacing_m)
        self.warnings: list[Message] = []
        self.dropped = Counter[DropReason]()
        self.unselected: list[FeatureTable] = []
        self.sources = []
        for attributes in self._select_layers(paths, kind):
            self._record_layer(attributes.layer)
            source = _SourceLayer(attributes, attributes.layer.to_pixels(grid), np.ones(attributes.feature_count, bool))
            self.drop_features(source, ~self.compute_in_extent_mask(source.shapes), "off_map")
            self.sources.append(source)
        if not any(source.is_kept.any() for source in self.sources):
            raise InputError("features_off_map", self.subject)

    def _record_layer(self, layer: FeatureTable) -> None:
        self.warnings += layer.warnings
        self.dropped.update(cast(dict[DropReason, int], layer.dropped))

    def _select_layers(self, paths: Paths, kind: AssetKind) -> list[FeatureAttributes]:
        """Return the layers of type `kind`. Warn of any that is unreadable, or of uncertain type."""
        readable, unreadable = reader.partition_files(paths, lambda file: _is_readable(file, kind))
        by_match: dict[bool | None, list[FeatureAttributes]] = {True: [], None: [], False: []}
        for file in _select_files(readable, kind):
            layers = reader.read_file(file, self.grid, GEOMETRY_DIMENSIONS[kind])
            for layer in layers:
                if not len(layer.shapes):
                    if _is_candidate_file(file, kind):
                        self._record_layer(layer)
                elif kind == "roads" and not (shapely.get_dimensions(layer.shapes) == 1).any():
                    self.unselected.append(layer)
                else:
                    attributes = FeatureAttributes(layer)
                    by_match[_classify_layer_relevance(attributes, kind, file.is_explicit and len(layers) == 1)].append(
                        attributes
                    )
        certain, uncertain, unrelated = by_match.values()
        if not (selected := certain or uncertain or unrelated):
            raise InputError("no_lines" if kind == "roads" else "no_features", self.subject)
        if certain and uncertain:
            skipped_names = ", ".join(attributes.layer.name for attributes in uncertain)
            self.warnings.append(Message("layers_left_out", subject=self.subject, layers=skipped_names))
        if unread_names := [file.name for file in unreadable if _is_candidate_file(file, kind)]:
            names = ", ".join(unread_names[:MAX_NAMES_IN_MESSAGE]) + "…" * (len(unread_names) > MAX_NAMES_IN_MESSAGE)
            self.warnings.append(Message("files_not_read", subject=self.subject, names=names))
        return selected

    def compute_in_extent_mask(self, shapes: Array) -> Array:
        extent = shapely.box(0, 0, self.grid.width, self.grid.height)
        shapely.prepare(extent)
        return np.asarray(shapely.intersects(extent, shapes))

    def drop_features(self, source: _SourceLayer, mask: Array, reason: DropReason) -> None:
        """Drop the features in `mask`. A feature is counted under the first `reason` for which it is dropped."""
        self.dropped[reason] += int(np.count_nonzero(mask & source.is_kept))
        source.is_kept[mask] = False

    def concatenate_kept_values(self, columns: list[list[Any]]) -> list[Any]:
        """Return the values of the kept features, from one column for each source."""
        pairs = zip(columns, self.sources, strict=True)
        return [value for column, source in pairs for value in itertools.compress(column, source.is_kept)]

    def merge_duplicates(self, names: list[str], types: list[str]) -> tuple[Array, Array]:
        """Return the indexes of the distinct features among the kept ones, and their shapes."""
        shapes = np.concatenate([source.shapes[source.is_kept] for source in self.sources])
        columns: tuple[list[list[Any]], ...] = (
            [[index] * len(source.shapes) for index, source in enumerate(self.sources)],
            [source.attributes.get_ids() for source in self.sources],
            [source.attributes.layer.get_text_column(*ROW_ID_COLUMNS) for source in self.sources],
        )
        source_indexes, ids, row_ids = map(self.concatenate_kept_values, columns)
        labels = ([value.casefold() for value in values] or [""] * len(shapes) for values in (names, types))
        identities = list(map(duplicates.FeatureIdentity, source_indexes, ids, *labels, row_ids, strict=True))
        return duplicates.merge_duplicates(shapes, identities, self.spacing_m)

    def count_features(self, distinct_count: int) -> FeatureCount:
        kept_count = sum(int(source.is_kept.sum()) for source in self.sources)
        return FeatureCount(
            distinct_count, self.dropped + Counter[DropReason]({"duplicate": kept_count - distinct_count})
        )


def open_buildings(paths: Paths, grid: Grid) -> AssetCollection:
    """Return the buildings on `grid`. A point in or on a footprint is a duplicate of that footprint."""
    asset_reader = _AssetReader(paths, "buildings", grid)
    for source in asset_reader.sources:
        asset_reader.drop_features(source, ~osm.match_buildings(source.attributes), "other_type")
    if not any(source.is_kept.any() for source in asset_reader.sources):
        raise InputError("no_buildings_among_shapes", asset_reader.subject)
    _, shapes = asset_reader.merge_duplicates([], [])
    shapes = np.delete(shapes, duplicates.find_points_in_polygons(shapes, asset_reader.spacing_m)[:, 0])
    return AssetCollection(
        shapes, warnings=asset_reader.warnings, feature_count=asset_reader.count_features(len(shapes))
    )


class _RoadSection(NamedTuple):
    """A part of a road feature over which its tags are constant."""

    feature: tuple[int, int]  # the index of its source, and its index in that source
    feature_id: str
    road: osm.RoadAttributes
    shape: Any
    source_line: Any


def _project_vertices(shapes: Array, crs: str | None, grid: Grid) -> Array:
    """Return `shapes` in pixels. Unlike `FeatureTable.to_pixels`, this adds no vertex."""
    if not grid.crs:
        return shapes
    return np.asarray(shapely.transform(shapes, lambda x, y: grid.to_pixels(x, y, crs), interleaved=False))


def _read_sections(asset_reader: _AssetReader, source_index: int) -> list[_RoadSection]:
    source = asset_reader.sources[source_index]
    attributes, layer = source.attributes, source.attributes.layer
    asset_reader.drop_features(
        source, (shapely.get_dimensions(layer.shapes) != 1) | ~osm.match_roads(attributes), "other_type"
    )
    asset_reader.drop_features(source, shapely.length(source.shapes) == 0, "no_position")
    indexes = np.flatnonzero(source.is_kept)
    all_tags = attributes.get_tags(osm.ROAD_KEYS)
    tags, lines, shapes = [all_tags[index] for index in indexes], layer.shapes[indexes], source.shapes[indexes]
    if attributes.schema.provider == OVERTURE and len(indexes):
        columns = list(filter(None, map(attributes.get_column, overture.RULE_COLUMNS)))
        is_geographic = bool(asset_reader.grid.crs) and parse_crs(str(layer.crs)).is_geographic
        rows = [
            (index, line, all_tags[index] | rule_tags)
            for index in indexes.tolist()
            for line, rule_tags in overture.split_segment(
                layer.shapes[index], [column[index] for column in columns], is_geographic
            )
        ]
        indexes, lines = np.array([row[0] for row in rows]), np.array([row[1] for row in rows], object)
        tags, shapes = [row[2] for row in rows], replace(layer, shapes=lines).to_pixels(asset_reader.grid)
    ids = attributes.get_ids()
    source_lines = _project_vertices(lines, layer.crs, asset_reader.grid)
    sections = [
        _RoadSection((source_index, index), ids[index].value, road, shape, line)
        for index, road, shape, line, is_empty in zip(
            indexes.tolist(),
            map(osm.parse_road, tags),
            shapes,
            source_lines,
            shapely.is_empty(shapes).tolist(),
            strict=True,
        )
        if road.restriction != "unused" and not is_empty
    ]
    is_in_use = np.zeros(len(source.shapes), bool)
    is_in_use[[section.feature[1] for section in sections]] = True
    asset_reader.drop_features(source, ~is_in_use, "not_in_use")
    return sections


def _mark_fords(asset_reader: _AssetReader, sections: list[_RoadSection]) -> None:
    """OpenStreetMap tags a narrow ford on a node. Mark the sections through such a node as submersible."""
    nodes = []
    for layer in (*asset_reader.unselected, *(source.attributes.layer for source in asset_reader.sources)):
        point_layer = layer.select_rows(shapely.get_dimensions(layer.shapes) == 0)
        tags = FeatureAttributes(point_layer).get_tags((*osm.SUBMERSIBLE_KEYS, *osm.SUBMERSIBLE_TAGS))
        if len((fords := point_layer.select_rows(list(map(osm.is_submersible, tags)))).shapes):
            nodes += fords.to_pixels(asset_reader.grid).tolist()
    if nodes:
        tree = shapely.STRtree([section.shape for section in sections])
        for index in tree.query(nodes, "dwithin", FORD_TOLERANCE_M / asset_reader.spacing_m.max())[1].tolist():
            road = sections[index].road._replace(structure="", is_submersible=True)
            sections[index] = sections[index]._replace(road=road)


def _rank_copy(section: _RoadSection) -> tuple[bool, ...]:
    """Return a sort key that puts the most restrictive copy of a road first, because providers omit tags."""
    road = section.road
    return osm.is_footway(road.road_class), not road.restriction, not road.is_submersible, not road.structure


def _encode_values(values: list[Hashable]) -> Array:
    """Return an integer for each value: equal for equal values, and -1 for an empty string."""
    codes: dict[Hashable, int] = {"": -1}
    return np.array([codes.setdefault(value, len(codes)) for value in values])


def open_roads(paths: Paths, grid: Grid) -> AssetCollection:
    asset_reader = _AssetReader(paths, "roads", grid)
    sections = [
        section for index in range(len(asset_reader.sources)) for section in _read_sections(asset_reader, index)
    ]
    if not sections:
        raise InputError("no_roads_among_lines", asset_reader.subject)
    _mark_fords(asset_reader, sections)
    sections.sort(key=_rank_copy)
    lines, section_indices = explode_geometries(np.array([section.shape for section in sections], object))
    is_line = shapely.length(lines) > 0
    sections = [sections[index] for index in section_indices[is_line].tolist()]
    keys = duplicates.LineKeys(
        np.array([section.feature[0] for section in sections]),
        _encode_values([section.feature_id for section in sections]),
        _encode_values([(section.road.level, section.road.restriction) for section in sections]),
    )
    indexes, lines = duplicates.trim_overlaps(lines[is_line], keys, asset_reader.spacing_m)
    sections = [sections[index] for index in indexes.tolist()]
    return AssetCollection(
        lines,
        warnings=asset_reader.warnings,
        roads=[section.road for section in sections],
        source_lines=np.array([section.source_line for section in sections], object),
        feature_count=asset_reader.count_features(len({section.feature for section in sections})),
    )


def _read_names(attributes: FeatureAttributes, is_tagged: bool) -> list[str]:
    """Return the names that the schema defines. Without any, select a column by its header and values."""
    has_schema = attributes.schema is not CUSTOM_SCHEMA or attributes.get_column("#loc+name")
    if has_schema and (any(attributes.get_values("name")) or attributes.schema.provider == OVERTURE):
        return attributes.get_values("name")
    columns = column_inference.classify_columns(attributes.layer)
    name_columns = [
        column for column in columns if column.role == "unknown" and "name" in normalize_name(column.heading).split()
    ]
    feature_columns = [column for column in columns if column.level == column_inference.FEATURE_LEVEL]
    # A column of bare numbers may be beds or pupils, unless it is called a code.
    unclassified_columns = [
        column
        for column in feature_columns
        if column.role == "code" or (column.role == "unknown" and column.has_letters)
    ]
    candidates = [
        column for column in name_columns or unclassified_columns if column.heading.lower() not in TYPE_COLUMNS
    ]
    column = column_inference.find_generic_name_column(columns) or (
        None if is_tagged and not name_columns else column_inference.find_name_column(candidates)
    )
    return column.values if column else attributes.get_values("name")


def _merge_named_features(asset_reader: _AssetReader, names: list[str], types: list[str]) -> tuple[Array, Array]:
    """Return the indices and shapes of the distinct features. A point in a polygon of the same name is a duplicate."""
    column_inference.check_name_encoding(names, asset_reader.subject)
    indexes, shapes = asset_reader.merge_duplicates(names, types)
    duplicate_indices = [
        point if shapely.get_num_geometries(shapes[polygon]) > 1 else polygon
        for point, polygon in duplicates.find_points_in_polygons(shapes, asset_reader.spacing_m).tolist()
        if names[indexes[point]] and names[indexes[point]] == names[indexes[polygon]]
    ]
    return np.delete(indexes, duplicate_indices), np.delete(shapes, duplicate_indices)


def _merge_campus_buildings(asset_reader: _AssetReader, types: list[list[str]]) -> None:
    """Merge each facility that has only a `building` tag into a surrounding campus of the same sector."""
    shapes = np.concatenate([source.shapes for source in asset_reader.sources])
    is_kept = np.concatenate([source.is_kept for source in asset_reader.sources])
    has_use = np.concatenate([osm.get_use_mask(source.attributes) for source in asset_reader.sources])
    is_building = np.concatenate([source.attributes.has_tag("building") for source in asset_reader.sources])
    sectors = np.array([osm.CAMPUS_SECTORS.get(value, value) for column in types for value in column], object)
    campuses = np.flatnonzero(is_kept & has_use & (shapely.get_dimensions(shapes) == 2))
    buildings = np.flatnonzero(is_kept & is_building & ~has_use)
    inner, outer = shapely.STRtree(shapes[campuses]).query(shapely.point_on_surface(shapes[buildings]), "within")
    is_member = np.zeros(len(shapes), bool)
    for building, campus in zip(buildings[inner].tolist(), campuses[outer].tolist(), strict=True):
        if sectors[building] == sectors[campus]:
            is_member[building] = True
            shapes[campus] = shapely.geometrycollections(shapely.get_parts(shapes[[campus, building]]))
    start = 0
    for source in asset_reader.sources:
        stop = start + len(source.shapes)
        source.shapes[:] = shapes[start:stop]
        asset_reader.drop_features(source, is_member[start:stop], "duplicate")
        start = stop


def open_facilities(paths: Paths, grid: Grid, requested_types: tuple[str, ...] = ()) -> AssetCollection:
    """Return the facilities on `grid`, each typed by its tags, else a type column, else its layer's name."""
    asset_reader = _AssetReader(paths, "facilities", grid)
    requested = set(map(normalize_name, requested_types))
    rows = []
    skipped_counts = Counter[str]()
    for source in asset_reader.sources:
        attributes, layer = source.attributes, source.attributes.layer
        tagged_types, is_facility = osm.classify_facilities(attributes)
        columns = tagged_types, layer.get_text_column(*TYPE_COLUMNS), attributes.get_values("type")
        column_types = [next(filter(None, values), "") for values in zip(*columns, strict=True)]
        if requested:
            pairs = zip(column_types, attributes.get_values("category"), strict=True)
            is_facility = np.array(
                [
                    bool(requested & {normalize_name(value or layer.name), normalize_name(category)})
                    for value, category in pairs
                ],
                bool,
            )
        excluded = itertools.compress(column_types, source.is_kept & ~is_facility)
        # A general extract's layers are named after geometry types, which are not types of place.
        skipped_counts.update(
            value or layer.name for value in excluded if value or not attributes.schema.has_all_themes
        )
        asset_reader.drop_features(source, ~is_facility, "other_type")
        asset_reader.drop_features(source, osm.match_unused_facilities(attributes), "not_in_use")
        rows.append(
            [(*row, layer.name) for row in zip(_read_names(attributes, any(tagged_types)), column_types, strict=True)]
        )
    _merge_campus_buildings(asset_reader, [[value for _, value, _ in column] for column in rows])
    kept_rows = asset_reader.concatenate_kept_values(rows)
    most_common_types = ", ".join(value for value, _ in skipped_counts.most_common(MAX_NAMES_IN_MESSAGE))
    if not kept_rows:
        raise InputError("no_facilities_among_places", asset_reader.subject, types=most_common_types or "-")
    if skipped_counts and not requested:
        asset_reader.warnings.append(
            Message(
                "places_left_out", subject=asset_reader.subject, count=skipped_counts.total(), types=most_common_types
            )
        )
    # Only an unnamed facility is distinguished by its layer's name, because a copy of a file has another name.
    labels = [value or ("" if name else layer_name) for name, value, layer_name in kept_rows]
    indexes, shapes = _merge_named_features(asset_reader, [name for name, _, _ in kept_rows], labels)
    return AssetCollection(
        shapes,
        [kept_rows[index][0] or f"Unnamed facility {index + 1}" for index in indexes],
        [kept_rows[index][1] or kept_rows[index][2] for index in indexes],
        asset_reader.warnings,
        feature_count=asset_reader.count_features(len(shapes)),
    )


def open_settlements(paths: Paths, grid: Grid) -> AssetCollection:
    asset_reader = _AssetReader(paths, "settlements", grid)
    for source in asset_reader.sources:
        asset_reader.drop_features(source, ~osm.match_settlements(source.attributes), "other_type")
    names = asset_reader.concatenate_kept_values(
        [_read_names(source.attributes, is_tagged=False) for source in asset_reader.sources]
    )
    indexes, shapes = _merge_named_features(asset_reader, names, [])
    names = [names[index] or f"Unnamed settlement {index + 1}" for index in indexes]
    return AssetCollection(
        shapes, names, warnings=asset_reader.warnings, feature_count=asset_reader.count_features(len(shapes))
    )
