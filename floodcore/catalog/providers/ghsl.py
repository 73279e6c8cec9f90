"""Population, from the European Commission's Global Human Settlement Layer (GHS-POP), in cells of about 90 m.

One set of tiles covers every country, so national borders leave no gaps.
"""

import itertools
import math
from pathlib import Path

import numpy as np
from rasterio.errors import RasterioError

from floodcore.catalog import endpoints, http
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.mosaic import MosaicMetadata, open_mosaic
from floodcore.catalog.providers.base import LayerRequest
from floodcore.errors import CatalogError
from floodcore.layers import attribution
from floodcore.messages.catalog import Message

ORIGIN_LONGITUDE = -180.0079167  # of the first tile
ORIGIN_LATITUDE = 89.0995833
TILE_DEG = 10
TILE_MB = 160  # where many people live. Others are smaller
MAX_DOWNLOAD_MB = 1000
YEARS = (2015, 2020, 2025, 2030)


def list_tile_names(bbox: BoundingBox) -> list[str]:
    west, south, east, north = bbox
    east = west + (east - west) % 360
    rows = range(math.floor((ORIGIN_LATITUDE - north) / TILE_DEG), math.floor((ORIGIN_LATITUDE - south) / TILE_DEG) + 1)
    columns = range(
        math.floor((west - ORIGIN_LONGITUDE) / TILE_DEG), math.floor((east - ORIGIN_LONGITUDE) / TILE_DEG) + 1
    )
    return [f"R{row + 1}_C{column % (360 // TILE_DEG) + 1}" for row, column in itertools.product(rows, columns)]


def estimate_size_mb(bbox: BoundingBox) -> float:
    return TILE_MB * len(list_tile_names(bbox))


def _download_tile(url: str, request: LayerRequest) -> Path:
    """Download the tile at `url`. A 404 raises: it may be open sea, but tiles at 180 degrees can have other numbers."""
    try:
        return http.download_file(url, ".zip", request.cache_directory, MAX_DOWNLOAD_MB, request.progress)
    except CatalogError as error:
        if error.code == "catalogue_not_found":
            raise http.create_catalog_error("population_tile_missing", url) from None
        raise


def fetch_population(request: LayerRequest, path: Path) -> list[Message]:
    """Write the population for `request` to `path`. Every tile is required, or its area would count as uninhabited."""
    year = min(YEARS, key=lambda year: abs(year - request.day.year))
    product = f"GHS_POP_E{year}_GLOBE_R2023A_4326_3ss"
    base_url = f"{endpoints.get_service_url('FLOODCORE_POPULATION_URL')}/{product}/V1-0/tiles"
    names = [f"{product}_V1_0_{tile}" for tile in list_tile_names(request.bbox)]
    archives = [_download_tile(f"{base_url}/{name}.zip", request) for name in names]
    members = [f"/vsizip/{{{archive}}}/{name}.tif" for archive, name in zip(archives, names, strict=True)]
    source = f"GHS-POP R2023A, estimate for {year}, European Commission Joint Research Centre, CC BY 4.0"
    metadata = MosaicMetadata("population count", {attribution.CREDIT_KEY: source})
    with (
        http.evict_on_parse_error(base_url, archives, RasterioError),
        open_mosaic(members, request.padded_grid, metadata) as mosaic,
    ):
        x, y = request.grid.to_world(*request.grid.create_mesh())
        if not np.any([tile.contains(x, y, request.grid.crs) for tile in mosaic.grids], 0).all():
            raise ValueError(f"the tiles {names} do not cover bbox={request.bbox}")
        mosaic.layout.write(path, metadata, mosaic.read)
    return []
