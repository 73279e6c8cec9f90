"""Elevation, permanent water and land cover, from the catalogue."""

import functools
import shutil
from dataclasses import dataclass
from pathlib import Path

import shapely

from floodcore.catalog import bounding_box, stac
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.download import RemoteBand, download_mosaic
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.mosaic import MosaicMetadata
from floodcore.catalog.providers.base import LayerRequest
from floodcore.errors import CatalogError
from floodcore.layers import attribution
from floodcore.messages.catalog import Message
from floodcore.scenes.coverage import FULL_COVERAGE_FRACTION


@dataclass(frozen=True)
class StacLayerCollection:
    title: Message
    name: str
    key: str
    mb_per_km2: float
    credit: str
    units: str | None = None

    def estimate_size_mb(self, bbox: BoundingBox) -> float:
        return self.mb_per_km2 * bounding_box.compute_area_km2(bbox)

    def fetch_layer(self, request: LayerRequest, path: Path) -> list[Message]:
        """Write the mosaic to `path`, latest item first. Gaps are not visible in the file, so they return a warning."""
        catalogue = Catalogue(request.catalog, self.name)
        search = functools.partial(stac.search_items, catalogue, request.bbox)
        if not (items := [item for item in reversed(search()) if stac.get_asset(item, self.key)]):
            raise CatalogError("collection_empty", collection=self.name)
        metadata = MosaicMetadata(
            self.key.upper(), {attribution.CREDIT_KEY: self.credit} | ({"UNITS": self.units} if self.units else {})
        )
        band = RemoteBand(catalogue, items, self.key, request.padded_grid, metadata, search)
        shutil.copyfile(download_mosaic(band, request.cache_directory, request.progress), path)
        footprints = shapely.union_all(
            [bounding_box.clip_to_bbox(item.geometry, request.bbox) for item in items if item.geometry]
        )
        fraction = footprints.area / bounding_box.to_geometry(request.bbox).area
        return (
            []
            if fraction >= FULL_COVERAGE_FRACTION
            else [Message("layer_covers_part", layer=self.title, share=fraction)]
        )


DEM = StacLayerCollection(
    Message("dem_layer"),
    "cop-dem-glo-30",
    "data",
    0.005,
    "produced using Copernicus WorldDEM-30 © DLR e.V. 2010-2014 and © Airbus Defence and Space GmbH 2014-2018,"
    " provided under COPERNICUS by the European Union and ESA; all rights reserved",
    units="metres",
)
PERMANENT_WATER = StacLayerCollection(
    Message("permanent_water_layer"), "jrc-gsw", "occurrence", 0.002, "Global Surface Water, EC JRC/Google"
)
LAND_COVER = StacLayerCollection(
    Message("land_cover_layer"), "esa-worldcover", "map", 0.012, "ESA WorldCover, CC BY 4.0"
)
