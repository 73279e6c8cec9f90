"""The clearest Sentinel-2 true-colour image in the days from the event."""

import functools
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import rasterio

from floodcore.catalog import bounding_box, stac
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.download import RemoteBand, download_mosaic
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.mosaic import MosaicMetadata
from floodcore.catalog.providers.base import LayerRequest
from floodcore.errors import CatalogError
from floodcore.geo.grid import Grid
from floodcore.layers import attribution, optical
from floodcore.messages.catalog import Message

COLLECTION, ASSET_KEY = "sentinel-2-l2a", "visual"  # an 8-bit RGB COG at 10 m, with 0 for no data
MB_PER_KM2 = 0.03
SEARCH_DAYS = 10  # from the event. An earlier image would show the flooded ground dry
CLEAR_FRACTION_PER_DAY = 0.02  # how much clearer an image must be for each day that it is later
MIN_CLEAR_FRACTION = 0.05
WARNING_CLEAR_FRACTION = 0.7


def estimate_size_mb(bbox: BoundingBox) -> float:
    return MB_PER_KM2 * bounding_box.compute_area_km2(bbox)


def _get_cloud_fraction(item: Any) -> float:
    cloud_percent = item.properties.get("eo:cloud_cover")
    return 0.5 if cloud_percent is None else float(cloud_percent) / 100


def _estimate_clear_fraction(items: list[Any], bbox: BoundingBox) -> float:
    """Return the cloud-free fraction of `bbox` in a mosaic of `items`. Cloud cover is known only for a whole item."""
    remaining = area = bounding_box.to_geometry(bbox)
    clear_area = 0.0
    for item in items:
        footprint = bounding_box.clip_to_bbox(item.geometry, bbox)
        clear_area += (remaining & footprint).area * (1 - _get_cloud_fraction(item))
        remaining -= footprint
    return float(clear_area / area.area)


def _write_rgb(packed_path: Path, path: Path, day: date) -> None:
    """Unpack the mosaic at `packed_path` into the three-band GeoTIFF `path`."""
    with rasterio.open(packed_path) as packed:
        grid = Grid.from_dataset(packed)
        profile = {"count": 3, "dtype": "uint8", "photometric": "RGB", "compress": "deflate", **grid.profile}
        with rasterio.open(path, "w", driver="GTiff", tiled=True, bigtiff="IF_SAFER", **profile) as image:
            credit = f"contains modified Copernicus Sentinel-2 data of {day}"
            image.update_tags(**{attribution.CREDIT_KEY: credit, optical.DATE_TAG: str(day)})
            for window in grid.window.iter_tiles():
                values = packed.read(1, window=window.rasterio_window)
                bands = np.stack([values >> shift & 255 for shift in (0, 8, 16)]).astype("uint8")
                image.write(bands, window=window.rasterio_window)
            image.build_overviews([2**level for level in range(1, 8) if min(grid.window.shape) >> level >= 256])


def fetch_true_colour(request: LayerRequest, path: Path) -> list[Message]:
    catalogue = Catalogue(request.catalog, COLLECTION)
    start = datetime.combine(request.day, time.min, UTC)
    search = functools.partial(stac.search_items, catalogue, request.bbox, (start, start + timedelta(SEARCH_DAYS)))
    items_by_day = defaultdict[date, list[Any]](list)
    for item in sorted(search(), key=_get_cloud_fraction):
        if item.geometry and stac.get_asset(item, ASSET_KEY):
            items_by_day[stac.get_item_time(item).date()].append(item)
    clear_fractions = {day: _estimate_clear_fraction(items, request.bbox) for day, items in items_by_day.items()}
    if not (days := [day for day, fraction in clear_fractions.items() if fraction >= MIN_CLEAR_FRACTION]):
        raise CatalogError("no_clear_optical_image", days=SEARCH_DAYS, day=str(request.day))
    best_day = max(days, key=lambda day: clear_fractions[day] - CLEAR_FRACTION_PER_DAY * (day - request.day).days)
    band = RemoteBand(
        catalogue, items_by_day[best_day], ASSET_KEY, request.padded_grid, MosaicMetadata("RGB"), search, is_rgb=True
    )
    _write_rgb(download_mosaic(band, request.cache_directory, request.progress), path, best_day)
    if clear_fractions[best_day] >= WARNING_CLEAR_FRACTION:
        return []
    return [Message("optical_image_cloudy", day=str(best_day), share=1 - clear_fractions[best_day])]
