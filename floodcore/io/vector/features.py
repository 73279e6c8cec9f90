"""The geometries and attributes of a vector layer, and their projection onto a grid."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.geometry import repair_geometries
from floodcore.geo.grid import LONLAT_CRS, Grid, parse_crs
from floodcore.messages.catalog import Message
from floodcore.types import Array

PIXEL_CRS = "pixels"  # the `crs` of geometries in the pixel coordinates of an image without a georeference


class Envelope(NamedTuple):
    """A bounding box in the CRS of a layer."""

    west: float
    south: float
    east: float
    north: float

    def intersects(self, bounds: Array) -> Array:
        west, south, east, north = bounds.T
        return np.asarray((west <= self.east) & (east >= self.west) & (south <= self.north) & (north >= self.south))

    def contains(self, bounds: Array) -> Array:
        west, south, east, north = bounds.T
        return np.asarray((west >= self.west) & (east <= self.east) & (south >= self.south) & (north <= self.north))


def compute_search_envelopes(grid: Grid, crs: str | None) -> list[Envelope]:
    """Return the padded bounds of `grid` in `crs`. For a geographic `crs`, add copies shifted by ±360 degrees."""
    padded_grid = grid.crop(grid.window.pad(max(grid.window.shape) // 10 + 64))
    if not grid.crs or not crs:
        return [Envelope(*padded_grid.to_world(0, 0), *padded_grid.to_world(padded_grid.width, padded_grid.height))]
    x, y = padded_grid.to_world(*padded_grid.create_mesh(), crs)
    if not np.isfinite([x, y]).all():
        return []
    longitude_offsets = [0]
    if parse_crs(crs).is_geographic:
        x = x - 360 * np.round((x - x[8, 8]) / 360)
        longitude_offsets = [0, -360, 360]
    return [Envelope(x.min() + offset, y.min(), x.max() + offset, y.max()) for offset in longitude_offsets]


def compute_intersection_mask(envelopes: list[Envelope], bounds: Array) -> Array:
    mask = np.zeros(len(bounds), bool)
    for envelope in envelopes:
        mask |= envelope.intersects(bounds)
    return mask


def compute_bbox(envelopes: list[Envelope], extent: Any = None) -> tuple[float, ...]:
    """Return one box around the `envelopes` that touch a layer's `extent`, for a reader that takes a single filter."""
    selected = [
        envelope for envelope in envelopes if extent is None or envelope.intersects(np.array(extent))
    ] or envelopes[:1]
    return (*np.min(selected, 0)[:2].tolist(), *np.max(selected, 0)[2:].tolist())


def to_text(value: object) -> str:
    """Return `value` as text, or "" if it is missing. Strip the ".0" that GDAL adds in nullable integer columns."""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def normalize_name(name: str) -> str:
    """Return `name` as lowercase space-separated tokens: `shapeName` gives `shape name`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name))).lower()


@dataclass(frozen=True)
class FeatureTable:
    """A vector layer: `shapes`, and one value per shape in each of `columns`."""

    name: str
    shapes: Array
    crs: str | None = LONLAT_CRS
    columns: dict[str, list[Any]] = field(default_factory=dict)
    warnings: tuple[Message, ...] = ()
    dropped: dict[str, int] = field(default_factory=dict)  # rows that the reader left out: "no_position", "off_map"
    hashtags: dict[str, str] = field(default_factory=dict)  # HXL hashtag, such as "#loc+name", to its key in `columns`

    @staticmethod
    def from_rows(name: str, rows: list[tuple[Any, dict[str, Any]]], crs: str) -> FeatureTable:
        """Return a table of `rows`, each a feature's geometry and properties."""
        keys = dict.fromkeys(key for _, properties in rows for key in properties)
        columns = {key: [properties.get(key) for _, properties in rows] for key in keys}
        return FeatureTable(name, np.array([shape for shape, _ in rows], object), crs, columns)

    def get_column(self, *names: str) -> list[Any] | None:
        """Return the first column that one of `names` matches, by its case-insensitive heading or its HXL hashtag."""
        columns_by_lowercase_name = {name.lower(): values for name, values in self.columns.items()}
        columns_by_lowercase_name |= {
            hashtag: self.columns[name] for hashtag, name in self.hashtags.items() if name in self.columns
        }
        return next(
            (columns_by_lowercase_name[name.lower()] for name in names if name.lower() in columns_by_lowercase_name),
            None,
        )

    def get_text_column(self, *names: str) -> list[str]:
        """Return the first column that matches one of `names` as text, or empty strings if none does."""
        values = self.get_column(*names)
        return [to_text(value) for value in values] if values else [""] * len(self.shapes)

    def select_rows(self, mask: Any) -> FeatureTable:
        selected_indices = np.flatnonzero(mask).tolist()
        if len(selected_indices) == len(self.shapes):
            return self
        columns = {name: [values[index] for index in selected_indices] for name, values in self.columns.items()}
        return replace(self, shapes=self.shapes[selected_indices], columns=columns)

    def to_pixels(self, grid: Grid) -> Array:
        """Return the shapes in pixel coordinates, clipped to the padded bounds of `grid`. Those outside are empty."""
        if self.crs is None and grid.crs:
            raise InputError("no_crs", self.name)
        if (self.crs in (PIXEL_CRS, None)) != (grid.crs is None):
            raise InputError("one_layer_georeference", self.name)
        envelopes = compute_search_envelopes(grid, self.crs)
        bounds = shapely.bounds(self.shapes)
        is_near = compute_intersection_mask(envelopes, bounds)
        projected = np.full(len(self.shapes), shapely.Polygon())
        if not is_near.any():
            return projected
        shapes = repair_geometries(self.shapes[is_near])
        is_crossing = ~np.any([envelope.contains(bounds[is_near]) for envelope in envelopes], 0)
        clip_region = shapely.union_all([shapely.box(*envelope) for envelope in envelopes])
        shapes[is_crossing] = shapely.intersection(shapes[is_crossing], clip_region)
        if grid.crs:
            # A straight edge is curved in another projection, so long edges are densified.
            max_segment_length = (envelopes[0].east - envelopes[0].west) / 200
            is_long = shapely.length(shapes) > max_segment_length
            shapes[is_long] = shapely.segmentize(shapes[is_long], max_segment_length)
            shapes = repair_geometries(
                shapely.transform(shapes, lambda x, y: grid.to_pixels(x, y, self.crs), interleaved=False)
            )
        projected[is_near] = shapes
        return projected
