"""Download the windows of catalogue assets that cover an area. Each is cached, so that a download can resume."""

import shutil
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from filelock import FileLock
from rasterio.errors import RasterioError

from floodcore.catalog import http, signing
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.mosaic import WINDOW_SIZE_PX, MosaicLayout, MosaicMetadata, RasterMosaic, open_mosaic
from floodcore.catalog.stac import get_asset
from floodcore.errors import CatalogError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.types import Array
from floodcore.utils import filesystem

POLL_INTERVAL_S = 0.2
GDAL_REMOTE_OPTIONS = {
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/",  # otherwise GDAL caches failures
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MAX_RETRY": 0,  # a failure of any kind is retried here, with a new signature
    "GDAL_HTTP_CONNECTTIMEOUT": http.CONNECT_TIMEOUT_S,
    "GDAL_HTTP_LOW_SPEED_TIME": http.READ_TIMEOUT_S,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 100,
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
}


@dataclass
class RemoteBand:
    """The asset `key` of several STAC items, to be mosaicked over `area`."""

    catalogue: Catalogue
    items: list[Any]
    key: str
    area: Grid
    metadata: MosaicMetadata
    search: Callable[[], list[Any]]  # repeats the search, for a catalogue that returns signed URLs
    is_rgb: bool = False  # whether to pack three 8-bit bands into one value, as `mosaic.open_mosaic` describes

    def get_signed_urls(self) -> list[str]:
        hrefs = [get_asset(item, self.key).get_absolute_href() or "" for item in self.items]
        for item, href in zip(self.items, hrefs, strict=True):
            if not href.startswith(("http://", "https://")):
                raise CatalogError("asset_not_on_web", item=item.id)
        return [signing.sign_url(href, self.catalogue) for href in hrefs]

    def refresh_signatures(self) -> None:
        signing.clear_token_cache()
        if any("?" in get_asset(item, self.key).href for item in self.items):
            refreshed_items = {item.id: item for item in self.search() if get_asset(item, self.key)}
            self.items = [refreshed_items.get(item.id, item) for item in self.items]


@dataclass
class BandDownload:
    """A resumable download of selected windows of `band`. Each is saved in `block_directory` when it completes."""

    band: RemoteBand
    block_directory: Path
    select_windows: Callable[[MosaicLayout], list[PixelWindow]]
    fraction_done: float = 0.0
    stop_event: threading.Event = field(default_factory=threading.Event)
    open_source: Callable[[list[str], Grid, MosaicMetadata, bool], AbstractContextManager[RasterMosaic]] = open_mosaic

    def get_block_path(self, window: PixelWindow) -> Path:
        return self.block_directory / f"{window.top}-{window.left}.npy"

    def read(self, window: PixelWindow) -> Array:
        return np.asarray(np.load(self.get_block_path(window)))

    def _read_windows(self, urls: list[str]) -> MosaicLayout:
        gdal_paths = [f"/vsicurl/{url}" for url in urls]
        band = self.band
        with (
            rasterio.Env(**GDAL_REMOTE_OPTIONS),
            self.open_source(gdal_paths, band.area, band.metadata, band.is_rgb) as mosaic,
        ):
            windows = self.select_windows(mosaic.layout)
            for count, window in enumerate(windows, 1):
                if self.stop_event.is_set():
                    break
                if not self.get_block_path(window).exists():
                    values = mosaic.read(window)
                    with filesystem.atomic_file(self.get_block_path(window)) as temporary_path:
                        np.save(temporary_path, values)
                self.fraction_done = max(self.fraction_done, count / len(windows))
            return mosaic.layout

    def attempt_download(self, progress: http.FractionCallback) -> MosaicLayout:
        """Download the missing windows once, on a daemon thread, because a blocked GDAL read cannot be interrupted."""
        urls = self.band.get_signed_urls()
        future = futures.Future[MosaicLayout]()

        def run_download() -> None:
            try:
                future.set_result(self._read_windows(urls))
            except Exception as error:
                future.set_exception(error)

        progress(self.fraction_done)
        threading.Thread(target=run_download, daemon=True).start()
        try:
            while not futures.wait([future], POLL_INTERVAL_S).done:
                progress(self.fraction_done)
        except BaseException:
            self.stop_event.set()
            raise
        return future.result()

    def download_with_retries(self, progress: http.FractionCallback) -> MosaicLayout:
        """Download with a new signature on each retry. An attempt that makes progress restarts the retry schedule."""
        schedule = http.RetrySchedule()
        is_retry = False
        while True:
            try:
                if is_retry:
                    self.band.refresh_signatures()
                return self.attempt_download(progress)
            except http.TransientError:
                if not schedule.wait_for_retry():
                    raise
            except RasterioError:
                schedule.record_progress(self.fraction_done)
                if not schedule.wait_for_retry():
                    break
            is_retry = True
        raise _diagnose_failure(self.band)  # outside the handler, because the GDAL error contains a signed URL


def _diagnose_failure(band: RemoteBand) -> CatalogError:
    """Return the error for a failed download of `band` by requesting its URLs, since GDAL seldom reports the cause."""
    for item, url in zip(band.items, band.get_signed_urls(), strict=True):
        try:
            http.request_with_retries(
                "GET", url, retry_delays_s=(), stream=True, headers={"Range": "bytes=0-0"}
            ).close()
        except CatalogError as error:
            error_codes = {"catalogue_refused": "download_refused", "catalogue_not_found": "download_missing"}
            return CatalogError(error_codes[error.code], item=item.id) if error.code in error_codes else error
    return CatalogError("download_broke", item=band.items[0].id)


def download_mosaic(band: RemoteBand, cache_directory: Path, progress: http.FractionCallback) -> Path:
    files = [(item.id, get_asset(item, band.key).href.partition("?")[0]) for item in band.items]
    path = http.get_cache_path(cache_directory, ".tif", band.catalogue, files, band.area, band.metadata, WINDOW_SIZE_PX)
    band_download = BandDownload(band, path.with_suffix(".parts"), lambda layout: layout.windows)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            layout = band_download.download_with_retries(progress)
            with filesystem.atomic_file(path) as temporary_path:
                layout.write(temporary_path, band.metadata, band_download.read)
        shutil.rmtree(band_download.block_directory, ignore_errors=True)
    return path
