"""The request that a layer provider receives, and the GeoJSON writer for vector layers."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import shapely

from floodcore.catalog import bounding_box, http
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.geo.grid import Grid
from floodcore.layers import attribution

MARGIN_PIXELS = 20  # slopes and coarse cells need data beyond the map
# A name in the source data may contain U+FFFD, and the layer readers reject that as a decoding error.
REPLACEMENT_CHARACTER = "\ufffd".encode()
FeatureRow = tuple[Any, dict[str, Any]]  # a shape in degrees, and its properties


@dataclass(frozen=True)
class LayerRequest:
    grid: Grid  # of the map. It is a rectangle in another projection, so it extends beyond the requested bbox
    day: date
    catalog: str
    cache_directory: Path
    progress: http.FractionCallback

    @property
    def padded_grid(self) -> Grid:
        return self.grid.crop(self.grid.window.pad(MARGIN_PIXELS))

    @property
    def bbox(self) -> BoundingBox:
        return bounding_box.from_grid(self.padded_grid)


def write_features(path: Path, rows: list[FeatureRow], source: str) -> None:
    features = [
        {"type": "Feature", "geometry": msgspec.Raw(shapely.to_geojson(shape)), "properties": properties}
        for shape, properties in rows
    ]
    text = msgspec.json.encode({"type": "FeatureCollection", attribution.CREDIT_KEY: source, "features": features})
    path.write_bytes(text.replace(REPLACEMENT_CHARACTER, b"?"))
