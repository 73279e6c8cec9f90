"""Download the part of a raw GRD pass that an area needs, and preprocess it."""

import functools
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import rasterio
from affine import Affine
from filelock import FileLock

from floodcore.catalog import bounding_box, http, signing
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.download import BandDownload, RemoteBand
from floodcore.catalog.mosaic import WINDOW_SIZE_PX, MosaicLayout, MosaicMetadata, RasterMosaic
from floodcore.catalog.passes import SatellitePass
from floodcore.catalog.providers.base import LayerRequest
from floodcore.catalog.providers.stac_rasters import DEM
from floodcore.catalog.stac import get_asset
from floodcore.errors import CatalogError, InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import close_all_rasters
from floodcore.messages.catalog import Message
from floodcore.preprocessing import pipeline, safe
from floodcore.preprocessing.terrain import get_utm_crs
from floodcore.utils import filesystem
from floodcore.utils.progress import ProgressCallback, scale_progress

PIXEL_SIZE_M = 10
DEM_REQUEST_CELL_DEG = 0.005  # `LayerRequest` pads by 20 cells, about 10 km: terrain that can cause layover or shadow
MEASUREMENT_MARGIN_PX = 600  # for layover, shadow and the margins of the preprocessing windows
MAX_ANNOTATION_MB = 50
DOWNLOAD_PROGRESS_FRACTION = 0.6  # of one pass; the rest is preprocessing
DEM_FILENAME = "cop-dem-glo-30.tif"


def fetch_dem(
    bbox: BoundingBox, catalog: str, path: Path, cache_directory: Path, progress: http.FractionCallback
) -> list[Message]:
    """Write the Copernicus DEM of `bbox`, with a margin, to `path`, and return the warnings about its coverage."""
    west, south, east, north = bbox
    width, height = (math.ceil(span / DEM_REQUEST_CELL_DEG) for span in ((east - west) % 360, north - south))
    grid = Grid(LONLAT_CRS, Affine(DEM_REQUEST_CELL_DEG, 0, west, 0, -DEM_REQUEST_CELL_DEG, north), width, height)
    try:
        with filesystem.atomic_file(path) as temporary_path:
            return DEM.fetch_layer(LayerRequest(grid, date.today(), catalog, cache_directory, progress), temporary_path)
    except CatalogError as error:
        raise CatalogError("raw_dem_not_fetched", reason=error.message) from error


def create_utm_grid(bbox: BoundingBox) -> Grid:
    """Return the smallest grid that covers `bbox` in the UTM zone of its centre, aligned to `PIXEL_SIZE_M`."""
    area_grid = bounding_box.to_grid(bbox)
    crs = get_utm_crs(*area_grid.to_world(0.5, 0.5))
    origin_grid = Grid(crs, Affine.scale(PIXEL_SIZE_M, -PIXEL_SIZE_M), 1, 1)
    return origin_grid.crop(origin_grid.compute_window(area_grid))


@contextmanager
def _open_measurement(
    gdal_paths: list[str], area: Grid, metadata: MosaicMetadata, is_rgb: bool
) -> Iterator[RasterMosaic]:
    """Open one measurement in radar geometry. Any geotransform is ignored, because it is not the true location."""
    with rasterio.DatasetReader(gdal_paths[0], driver=["GTiff"]) as dataset:
        grid = Grid(None, Affine.identity(), dataset.width, dataset.height)
        layout = MosaicLayout(grid, [], dataset.dtypes[0], None, 1, 0)
        yield RasterMosaic(layout, [grid], [lambda window: dataset.read(1, window=window.rasterio_window)])


def _list_annotation_urls(item: Any, bands: list[str]) -> dict[str, str]:
    """Return the URLs of the XML files of `item`, by their path in the local product directory."""

    def get_href(key: str) -> str:
        if not (asset := get_asset(item, key)):
            raise CatalogError("grd_asset_missing", item=item.id, asset=key)
        return str(asset.get_absolute_href() or "")

    urls = {"manifest.safe": get_href("safe-manifest")}
    for band in bands:
        urls |= {
            # The Planetary Computer's asset may be the interference report, which is in a subdirectory.
            f"annotation/iw-{band}.xml": re.sub(
                r"/(annotation/)?(rfi/)?rfi-", "/annotation/", get_href(f"schema-product-{band}")
            ),
            f"annotation/calibration/calibration-iw-{band}.xml": get_href(f"schema-calibration-{band}"),
            f"annotation/calibration/noise-iw-{band}.xml": get_href(f"schema-noise-{band}"),
        }
    return urls


@dataclass(frozen=True)
class _SliceDownload:
    """Writes one catalogue item as a product directory whose measurements are sparse outside `grid`."""

    remote_bands: list[RemoteBand]  # of one item
    grid: Grid
    work_directory: Path  # keeps the downloaded files and blocks, so that a download can resume

    @property
    def item(self) -> Any:
        return self.remote_bands[0].items[0]

    @property
    def product_directory(self) -> Path:
        return self.work_directory / (re.sub(r"[^\w-]", "_", self.item.id) + ".SAFE")

    def _download_annotations(self, progress: http.FractionCallback) -> None:
        signing.clear_token_cache()  # the token may have expired while the previous pass was preprocessed
        for name, href in _list_annotation_urls(self.item, [band.key for band in self.remote_bands]).items():
            if not (path := self.product_directory / name).exists():
                if not href.startswith(("http://", "https://")):
                    raise CatalogError("asset_not_on_web", item=self.item.id)
                url = signing.sign_url(href, self.remote_bands[0].catalogue)
                path.parent.mkdir(parents=True, exist_ok=True)
                http.download_file(url, ".xml", self.work_directory, MAX_ANNOTATION_MB, progress).replace(path)

    def _download_measurement(self, band: RemoteBand, window: PixelWindow, progress: http.FractionCallback) -> None:
        """Write the measurement of `band` at its full size, with pixels only in `window`."""

        def select_windows(layout: MosaicLayout) -> list[PixelWindow]:
            tiles = window.align(WINDOW_SIZE_PX).iter_tiles(WINDOW_SIZE_PX)
            return [overlap for tile in tiles if (overlap := tile & window & layout.grid.window).size]

        download = BandDownload(band, self.work_directory / band.key, select_windows, open_source=_open_measurement)
        layout = download.download_with_retries(progress)
        with (
            filesystem.atomic_file(self.product_directory / "measurement" / f"iw-{band.key}.tiff") as path,
            rasterio.open(
                path,
                "w",
                driver="GTiff",
                count=1,
                dtype=layout.dtype,
                tiled=True,
                sparse_ok=True,
                **layout.grid.profile,
            ) as dataset,
        ):
            for tile in select_windows(layout):
                dataset.write(download.read(tile), 1, window=tile.rasterio_window)

    def write_product(self, progress: http.FractionCallback) -> Path:
        self._download_annotations(lambda fraction_done: progress(0))
        for band in self.remote_bands:  # a product opens only if it has measurements, so write empty ones first
            self._download_measurement(band, PixelWindow(0, 0, 0, 0), lambda fraction_done: progress(0))
        (product_slice,) = safe.open_slices(self.product_directory)
        window = product_slice.geometry.compute_window(*self.grid.to_lonlat(*self.grid.create_mesh()))
        close_all_rasters()  # Windows cannot replace an open file
        for index, band in enumerate(self.remote_bands):
            band_progress = functools.partial(_report_step, progress, index, len(self.remote_bands))
            if window.size:
                self._download_measurement(band, window.pad(MEASUREMENT_MARGIN_PX), band_progress)
        return self.product_directory


def _report_step(progress: http.FractionCallback, index: int, step_count: int, fraction_done: float) -> None:
    progress((index + fraction_done) / step_count)


def fetch_preprocessed_pass(
    satellite_pass: SatellitePass,
    bands: list[str],
    bbox: BoundingBox,
    dem_path: Path,
    cache_directory: Path,
    progress: ProgressCallback,
) -> Path:
    """Return the cached GeoTIFF of `bands` of `satellite_pass` over `bbox`, as terrain-flattened gamma0."""
    grid = create_utm_grid(bbox)
    item_ids = [item.id for item in satellite_pass.items]
    path = http.get_cache_path(cache_directory, ".tif", satellite_pass.catalogue, item_ids, bands, grid)
    work_directory = path.with_suffix(".parts")

    def report_download(fraction_done: float) -> None:
        progress(DOWNLOAD_PROGRESS_FRACTION * fraction_done, Message("downloading"))

    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            remote_bands = [satellite_pass.create_remote_band(key, bbox) for key in bands]
            try:
                products = [
                    _SliceDownload(
                        [replace(band, items=[item]) for band in remote_bands], grid, work_directory / str(index)
                    ).write_product(functools.partial(_report_step, report_download, index, len(item_ids)))
                    for index, item in enumerate(satellite_pass.items)
                ]
                pipeline.preprocess(
                    products,
                    dem_path,
                    path,
                    grid=grid,
                    progress=scale_progress(progress, DOWNLOAD_PROGRESS_FRACTION, 1),
                )
            except InputError as error:
                shutil.rmtree(work_directory, ignore_errors=True)  # so that the next attempt downloads it again
                raise CatalogError("grd_not_preprocessed", day=satellite_pass.day, reason=error.message) from error
            finally:
                close_all_rasters()
        shutil.rmtree(work_directory, ignore_errors=True)
    return path
