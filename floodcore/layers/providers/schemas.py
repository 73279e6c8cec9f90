"""The table of provider schemas, and a reader that presents any of them as OpenStreetMap tags."""

import ast
import contextlib
import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from floodcore.io.vector.features import FeatureTable, to_text
from floodcore.types import Array


@dataclass(frozen=True)
class ProviderSchema:
    provider: str
    # A layer matches if it has all the columns of one signature.
    signatures: tuple[tuple[str, ...], ...] = ()
    # From a tag's key to the columns that hold it, by priority. A dot selects a member of a nested value.
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    theme: str = ""  # the layer type of all its features, if the schema determines it
    has_all_themes: bool = False  # a feature without the tag of a theme is not of that theme
    has_list_literals: bool = False  # a column may hold the `repr` of a list


HXL_ALIASES = {
    "amenity": ("#loc+amenity",),
    "healthcare": ("#meta+healthcare",),
    "name": ("#loc+name",),
    "type": ("#loc+type",),
    "id": ("#loc+code", "#meta+id"),
}
OSM_ALIASES = HXL_ALIASES | {
    "@id": ("osm_way_id", "osm_id", "osmid", "full_id"),
    "@type": ("osm_type", "element_type", "element"),
    "name": ("#loc+name", "name:en"),
}
OVERTURE_ALIASES = {
    "@id": ("id",),
    "name": ("names.primary",),
    "ref": ("routes.ref",),
    "class": ("road.class",),
    "place": ("class",),
    "category": ("taxonomy.primary", "categories.primary", "categories.main", "basic_category", "class"),
}
GEOFABRIK, OVERTURE, CUSTOM = "Geofabrik", "Overture", "custom"

# The first match applies.
SCHEMAS = (
    # GDAL's OSM driver, which reads .osm and .pbf files
    ProviderSchema("OpenStreetMap", (("other_tags",), ("all_tags",)), OSM_ALIASES, has_all_themes=True),
    ProviderSchema(
        GEOFABRIK, (("fclass",),), OSM_ALIASES | dict.fromkeys(("amenity", "highway", "place"), ("fclass",))
    ),
    ProviderSchema("OSMnx", (("osmid",),), OSM_ALIASES, has_list_literals=True),
    ProviderSchema("OSMnx", (("element", "id"),), OSM_ALIASES | {"@id": ("id",)}),
    ProviderSchema(
        OVERTURE,
        (("basic_category",), ("taxonomy.primary",), ("categories.primary",), ("categories.main",)),
        OVERTURE_ALIASES,
        "facilities",
    ),
    ProviderSchema(
        OVERTURE,
        (("road_flags",), ("connectors",), ("connector_ids",), ("access_restrictions",), ("level_rules",)),
        OVERTURE_ALIASES,
        "roads",
    ),
    ProviderSchema(OVERTURE, (("id", "has_parts"), ("id", "building_id", "sources")), OVERTURE_ALIASES, "buildings"),
    ProviderSchema(
        OVERTURE, (("names.primary",), ("id", "sources", "version"), ("id", "subtype", "class")), OVERTURE_ALIASES
    ),
    # Overpass, the HOT export tool, QuickOSM, osmium and healthsites.io
    ProviderSchema("OpenStreetMap", (("osm_id",), ("osm_way_id",), ("@id",), ("full_id",)), OSM_ALIASES),
)
CUSTOM_SCHEMA = ProviderSchema(CUSTOM, aliases=HXL_ALIASES)  # a user's own table, with or without HXL hashtags

HSTORE_PAIR = re.compile(r'"((?:[^"\\]|\\.)+)"=>"((?:[^"\\]|\\.)*)"')
OSM_ID = re.compile(r"(?:([nwr])[a-z]*/?)?(-?[1-9]\d*)")
NUMPY_SCALAR = re.compile(r"np\.\w+(?=\()|(?<=\[)nan, |, nan\b")  # in the `repr` of a list, and not a literal
DBF_FIELD_LENGTH = 10


class FeatureId(NamedTuple):
    value: str = ""  # empty if the provider gives none
    namespace: str = ""  # "n", "w" or "r" for an OpenStreetMap element, "o" for Overture, or empty if unknown


def parse_nested_value(value: Any) -> Any:
    """Decode `value` if it is a JSON object or array, as formats without nested types store one."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value.tolist() if isinstance(value, np.ndarray) else value


def _get_member(value: Any, key: str) -> Any:
    value = parse_nested_value(value)
    if isinstance(value, list):
        return [item.get(key) for item in value if isinstance(item, dict)]
    return value.get(key) if isinstance(value, dict) else None


def _parse_tags(value: Any) -> Iterable[tuple[str, Any]]:
    """Return the pairs in a mapping, an Arrow map or an hstore string."""
    value = parse_nested_value(value)
    if isinstance(value, str):
        return [
            (key, re.sub(r"\\(.)", r"\1", text) if "\\" in text else text) for key, text in HSTORE_PAIR.findall(value)
        ]
    if isinstance(value, list):
        return [pair for pair in value if isinstance(pair, tuple)]
    return value.items() if isinstance(value, dict) else ()


def _split_hashtag(header: str) -> set[str]:
    return set(header.replace(" ", "").split("+"))


class FeatureAttributes:
    """The attributes of a layer's features by OpenStreetMap key, in any schema and file format."""

    def __init__(self, layer: FeatureTable) -> None:
        self.layer = layer
        self.feature_count = len(layer.shapes)
        self._columns = {header.lower(): values for header, values in layer.columns.items()}
        self._columns |= {
            hashtag: layer.columns[header] for hashtag, header in layer.hashtags.items() if header in layer.columns
        }
        self._cache: dict[str, list[str]] = {}
        self.schema = next(filter(self._match_schema, SCHEMAS), CUSTOM_SCHEMA)

    def _match_schema(self, schema: ProviderSchema) -> bool:
        return any(all(self.get_column(path) is not None for path in paths) for paths in schema.signatures)

    def get_column(self, path: str) -> list[Any] | None:
        """Return the raw values at `path`, which is a header, a dotted path or an HXL hashtag with attributes."""
        if path.startswith("#"):
            required = _split_hashtag(path)
            return next((values for key, values in self._columns.items() if required <= _split_hashtag(key)), None)
        field_name = path.replace(":", "_").replace(".", "_")
        for header in (path, field_name) if "." in path else (path, field_name, field_name[:DBF_FIELD_LENGTH]):
            if header in self._columns:
                return self._columns[header]
        parent, *keys = path.split(".")
        members = (
            [functools.reduce(_get_member, keys, value) for value in self._columns.get(parent, ())] if keys else []
        )
        return members if any(members) else None

    @functools.cached_property
    def _packed_tags(self) -> dict[str, dict[int, Any]]:
        """The tags that have no column, by key and then by feature index."""
        tags: dict[str, dict[int, Any]] = defaultdict(dict)
        for header in ("other_tags", "all_tags", "tags"):
            for index, packed in enumerate(self._columns.get(header, ())):
                for key, value in _parse_tags(packed):
                    tags[key][index] = value
        return dict(tags)

    def _format_value(self, value: Any) -> str:
        """Join the items of a list with semicolons, as OpenStreetMap does."""
        if self.schema.has_list_literals and isinstance(value, str) and value.startswith("["):
            with contextlib.suppress(ValueError, SyntaxError):
                value = ast.literal_eval(NUMPY_SCALAR.sub("", value))
        if isinstance(value, list | tuple | np.ndarray):
            return ";".join(filter(None, map(to_text, value)))
        return to_text(value)

    def _format_column(self, column: list[Any]) -> list[str]:
        if not self.schema.has_list_literals and set(map(type, column)) <= {str, type(None)}:
            return [value.strip() if value else "" for value in column]
        return list(map(self._format_value, column))

    def _read_tag(self, key: str) -> list[str]:
        values = [""] * self.feature_count
        for path in (key, *self.schema.aliases.get(key, ())):
            if column := self.get_column(path):
                texts = self._format_column(column)
                values = [value or text for value, text in zip(values, texts, strict=True)] if any(values) else texts
            for index, value in self._packed_tags.get(path, {}).items():
                values[index] = values[index] or self._format_value(value)
        return values

    def get_values(self, key: str) -> list[str]:
        """Return each feature's value for `key`, or an empty string."""
        if key not in self._cache:
            self._cache[key] = self._read_tag(key)
        return self._cache[key]

    def get_tags(self, keys: Iterable[str]) -> list[dict[str, str]]:
        """Return each feature's non-empty tags among `keys`."""
        rows: list[dict[str, str]] = [{} for _ in range(self.feature_count)]
        for key in keys:
            if any(values := self._cache.get(key) or self._read_tag(key)):
                for row, value in zip(rows, values, strict=True):
                    if value:
                        row[key] = value
        return rows

    def has_tag(self, key: str) -> Array:
        return np.array([value not in {"", "no"} for value in self.get_values(key)], bool)

    def match_tag(self, key: str, expected: frozenset[str]) -> Array:
        """Return a mask of the features that have any of the `expected` values for `key`."""
        values = self.get_values(key)
        matches = {value for value in set(values) if not expected.isdisjoint(value.split(";"))}
        return np.array([value in matches for value in values], bool) if matches else np.zeros(len(values), bool)

    def get_ids(self) -> list[FeatureId]:
        """Return the provider's ids. A custom schema has none, because its ids are not unique across files."""
        if self.schema.provider == OVERTURE:
            # A number is a row index that an export added. Overture's ids are UUIDs or hexadecimal strings.
            return [FeatureId() if value.isdecimal() else FeatureId(value, "o") for value in self.get_values("@id")]
        if self.schema is CUSTOM_SCHEMA:
            return [FeatureId()] * self.feature_count
        # In GDAL's layer of multipolygons, `osm_id` is a relation's id and `osm_way_id` is a way's.
        default_namespace = "r" if "osm_way_id" in self._columns else ""
        ids = []
        for value, element, way_id in zip(*map(self.get_values, ("@id", "@type", "osm_way_id")), strict=True):
            match = OSM_ID.fullmatch(value)
            namespace = match and (match[1] or element[:1].lower() or ("w" if way_id else default_namespace))
            ids.append(FeatureId(match[2], namespace or "") if match else FeatureId())
        return ids
