"""Download the before and after scenes for an area and a date, with their layers."""

import itertools
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import rasterio

from floodcore.catalog import bounding_box, grd, http, selection
from floodcore.catalog.bounding_box import DEFAULT_WIDTH_KM, BoundingBox
from floodcore.catalog.download import download_mosaic
from floodcore.catalog.endpoints import DEFAULT_COLLECTION, PLANETARY_COMPUTER, Catalogue
from floodcore.catalog.passes import SatellitePass, parse_day
from floodcore.catalog.plan import DownloadPlan, estimate_layer_download
from floodcore.catalog.providers import registry
from floodcore.catalog.providers.base import LayerRequest
from floodcore.catalog.providers.stac_rasters import DEM
from floodcore.catalog.selection import DEFAULT_BASELINE_PASSES
from floodcore.errors import CatalogError, InputError
from floodcore.geo.grid import Grid
from floodcore.io.files import InputFile
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers import attribution
from floodcore.layers.config import IMPACT_LAYERS, Layers
from floodcore.messages.catalog import Message
from floodcore.scenes.pairing import open_pair
from floodcore.scenes.tags import to_tags
from floodcore.types import PathLike
from floodcore.utils import filesystem
from floodcore.utils.paths import get_home_directory
from floodcore.utils.progress import ProgressCallback, ignore_progress, scale_progress

PASS_METADATA_FILE = "pass.json"
LATER_DIRECTORY = "later"
LOCAL_ERROR_CODES = ("download_broke", "download_disk_full")  # the fallback would not help, and a retry resumes
PAIR_WARNING_CODES = ("different_orbits", "passes_cover_part")  # each map recomputes these from its scenes


@dataclass
class FetchResult:
    """The paths that `fetch` wrote, and its warnings."""

    pre: Path  # a directory with every pass of the baseline
    post: Path
    layers: dict[str, Path] = field(default_factory=dict)  # by their names in `Layers` and `Corrections`
    warnings: list[Message] = field(default_factory=list)
    later: list[Path] = field(default_factory=list)  # a directory for each later pass, oldest first

    @property
    def impact_layers(self) -> Layers:
        """The downloaded layers, as `impact`, `report` and `timeline` take them."""
        paths: dict[str, Any] = {name: path for name, path in self.layers.items() if name in IMPACT_LAYERS}
        return Layers(**paths)


def _list_managed_directories(output_directory: Path) -> list[Path]:
    """Return the subdirectories of `output_directory` that a fetch replaces."""
    later = (
        sorted((output_directory / LATER_DIRECTORY).iterdir())
        if (output_directory / LATER_DIRECTORY).is_dir()
        else [output_directory / LATER_DIRECTORY]
    )
    return [output_directory / "pre", output_directory / "post", *later]


def _is_fetched_layer(layer: Path) -> bool:
    """Return whether `fetch` wrote `layer`, by its embedded credit. A user file may have the same name."""
    return bool(attribution.read_embedded_credit(InputFile(layer)))


def _archive_stale_layers(output_directory: Path, bbox: BoundingBox) -> None:
    """Move layers fetched for an area other than `bbox` to a subdirectory. The user may have edited them."""
    metadata_path = output_directory / "post" / PASS_METADATA_FILE
    is_another_area = metadata_path.exists() and filesystem.read_json(metadata_path).get("bbox") != list(bbox)
    if is_another_area and (
        layers := list(filter(_is_fetched_layer, registry.find_fetched_layers(output_directory).values()))
    ):
        archive_directory = output_directory / f"another-area-{secrets.token_hex(4)}"
        archive_directory.mkdir()  # mkdtemp would make it owner-only
        for path in layers:
            shutil.move(path, archive_directory)


def _check_destination(output_directory: Path, layers: list[str]) -> None:
    for name, path in registry.find_fetched_layers(output_directory).items():
        if name in layers and not _is_fetched_layer(path):
            raise InputError("fetch_folder_in_use", path.parent)
    for directory in filter(Path.exists, _list_managed_directories(output_directory)):
        managed_files = (
            filesystem.read_json(directory / PASS_METADATA_FILE)["files"]
            if (directory / PASS_METADATA_FILE).exists()
            else []
        )
        if directory.is_file() or any(
            path.name.removesuffix(".aux.xml") not in (PASS_METADATA_FILE, *managed_files)
            for path in directory.iterdir()
        ):
            raise InputError("fetch_folder_in_use", directory)


def build_scene_filename(satellite_pass: SatellitePass, band: str) -> str:
    """Return a file name in the convention of the provider, from which a map derives its data credit."""
    if satellite_pass.catalogue.is_eodc:
        return f"SIG0_{satellite_pass.key}__{band.upper()}_EODC.tif"
    if satellite_pass.catalogue.is_grd:
        return f"S1_{satellite_pass.key}_gamma0.tif"  # one file has every band
    suffix = ".rtc.tif" if satellite_pass.catalogue.collection == DEFAULT_COLLECTION else ".tif"
    return f"S1_{satellite_pass.key}_{band.upper()}{suffix}"


def _write_pass_directory(
    directory: Path, bbox: BoundingBox, passes: list[SatellitePass], files: dict[str, Path]
) -> None:
    for name, path in files.items():
        shutil.copyfile(path, directory / name)
    items = [item.id for satellite_pass in passes for item in satellite_pass.items]
    metadata = {"catalog": passes[0].catalogue.address, "bbox": bbox, "items": items, "files": list(files)}
    filesystem.write_json(directory / PASS_METADATA_FILE, passes[0].describe() | metadata)


def write_warning_tags(directory: Path, warnings: list[Message]) -> None:
    """Write `warnings` into the GeoTIFFs in `directory`, from which every map of them reads them."""
    tags = to_tags([warning for warning in warnings if warning.code not in PAIR_WARNING_CODES])
    for path in directory.glob("*.tif"):
        with rasterio.open(path, "r+") as dataset:
            dataset.update_tags(**tags)


def _collect_coverage_warnings(fetched: FetchResult) -> list[Message]:
    """Return the coverage warnings of `fetched` from its pixels, since catalogue footprints are approximate."""
    try:
        with limit_gdal_cache():
            pair_warnings = open_pair(fetched.pre, fetched.post).warnings
    except InputError as error:  # the files are fetched all the same, and mapping them will say what is wrong
        return [Message("passes_cover_part", share=0.0)] if error.code in ("no_overlap", "blank_scene") else []
    return [warning for warning in pair_warnings if warning.code == "passes_cover_part"]


def download_layer(name: str, bbox: BoundingBox, request: LayerRequest, path: Path) -> tuple[bool, list[Message]]:
    """Write the layer `name` to `path`. Return whether that succeeded, and the warnings, which include a failure."""
    estimate = estimate_layer_download(name, bbox)
    if not (reason := estimate.rejection_reason):
        try:
            with filesystem.atomic_file(path) as temporary_path:
                return True, registry.LAYER_PROVIDERS[name].fetch_layer(request, temporary_path)
        except (CatalogError, InputError) as error:
            reason = error.message
    return False, [Message("layer_not_fetched", layer=estimate.title, reason=reason)]


class _PlanExecutor:
    """Downloads the scenes and layers of one `DownloadPlan`, and reports progress."""

    def __init__(
        self, plan: DownloadPlan, output_directory: Path, cache_directory: Path, progress: ProgressCallback
    ) -> None:
        self.plan = plan
        self.scenes = plan.scenes
        self.output_directory = output_directory
        self.cache_directory = cache_directory
        self.progress = progress
        self.fetched = FetchResult(
            output_directory / "pre", output_directory / "post", warnings=list(plan.scenes.warnings)
        )
        self.started_mb = 0.0

    def _start_stage(self, size_mb: float, stage: Message) -> http.FractionCallback:
        """Report the start of `stage`, which downloads `size_mb`, and return its progress callback."""
        total_mb = self.plan.total_mb
        start_mb = self.started_mb
        self.started_mb += size_mb
        self.progress(start_mb / total_mb, stage)
        return lambda fraction_done: self.progress(min((start_mb + fraction_done * size_mb) / total_mb, 1), stage)

    def _preprocess_passes(self, passes: list[SatellitePass]) -> dict[str, Path]:
        """Download and preprocess the raw `passes`, and return the cached paths by output file name."""
        files = {}
        with filesystem.temporary_directory(self.cache_directory) as dem_directory:
            dem_path = dem_directory / grd.DEM_FILENAME
            dem_progress = self._start_stage(0, Message("downloading_layer", layer=DEM.title))
            dem_warnings = grd.fetch_dem(
                self.scenes.bbox, self.plan.catalog, dem_path, self.cache_directory, dem_progress
            )
            self.fetched.warnings += [warning for warning in dem_warnings if warning not in self.fetched.warnings]
            for satellite_pass in passes:
                start_mb = self.started_mb
                self.started_mb += self.scenes.estimate_size_mb([satellite_pass])
                files[build_scene_filename(satellite_pass, "")] = grd.fetch_preprocessed_pass(
                    satellite_pass,
                    self.scenes.bands,
                    self.scenes.bbox,
                    dem_path,
                    self.cache_directory,
                    scale_progress(self.progress, start_mb / self.plan.total_mb, self.started_mb / self.plan.total_mb),
                )
        return files

    def _download_passes(self, passes: list[SatellitePass]) -> dict[str, Path]:
        """Download `passes` to the cache, and return the cached paths by output file name."""
        if self.scenes.after.catalogue.is_grd:
            return self._preprocess_passes(passes)
        files = {}
        for satellite_pass, key in itertools.product(passes, self.scenes.bands):
            step_progress = self._start_stage(
                self.scenes.estimate_size_mb([satellite_pass]) / len(self.scenes.bands), Message("downloading")
            )
            files[build_scene_filename(satellite_pass, key)] = download_mosaic(
                satellite_pass.create_remote_band(key, self.scenes.bbox), self.cache_directory, step_progress
            )
        return files

    def _fetch_pair(self) -> None:
        """Write the pre and post directories. Remove existing later passes, whose orbit or catalogue may differ."""
        after = self._download_passes([self.scenes.after])
        before = self._download_passes(self.scenes.baseline)
        with (
            filesystem.atomic_directory(self.fetched.pre) as pre,
            filesystem.atomic_directory(self.fetched.post) as post,
        ):
            _write_pass_directory(pre, self.scenes.bbox, self.scenes.baseline, before)
            _write_pass_directory(post, self.scenes.bbox, [self.scenes.after], after)
            write_warning_tags(post, self.fetched.warnings)
            filesystem.remove_directory(self.output_directory / LATER_DIRECTORY)
            _archive_stale_layers(self.output_directory, self.scenes.bbox)
        self.fetched.warnings += _collect_coverage_warnings(self.fetched)

    def _fetch_later_pass(self, satellite_pass: SatellitePass) -> None:
        directory = self.output_directory / LATER_DIRECTORY / str(satellite_pass.day)
        try:
            files = self._download_passes([satellite_pass])
        except CatalogError as error:
            self.fetched.warnings.append(Message("later_pass_left_out", day=satellite_pass.day, reason=error.message))
            return
        with filesystem.atomic_directory(directory) as staging_directory:
            _write_pass_directory(staging_directory, self.scenes.bbox, [satellite_pass], files)
            write_warning_tags(staging_directory, self.fetched.warnings)
        self.fetched.later.append(directory)

    def _fetch_layer(self, name: str, grid: Grid) -> None:
        estimate = estimate_layer_download(name, self.scenes.bbox)
        step_progress = self._start_stage(estimate.size_mb, Message("downloading_layer", layer=estimate.title))
        request = LayerRequest(grid, self.scenes.day, self.plan.catalog, self.cache_directory, step_progress)
        path = self.output_directory / registry.LAYERS_DIRECTORY / registry.LAYER_PROVIDERS[name].file
        is_written, warnings = download_layer(name, self.scenes.bbox, request, path)
        self.fetched.warnings += warnings
        if is_written:
            self.fetched.layers[name] = path
        else:
            path.unlink(missing_ok=True)  # or an earlier fetch's would be used, against the warning

    def execute_plan(self) -> FetchResult:
        after = self.scenes.after
        before = ", ".join(sorted(str(satellite_pass.day) for satellite_pass in self.scenes.baseline))
        self.progress(0, Message("fetching", mb=self.plan.total_mb, before=before, after=after.day, orbit=after.orbit))
        self._fetch_pair()
        for satellite_pass in self.scenes.later:
            self._fetch_later_pass(satellite_pass)
        with rasterio.open(self.fetched.post / build_scene_filename(after, self.scenes.bands[0])) as dataset:
            grid = Grid.from_dataset(dataset)
        for name in self.plan.layers:
            self._fetch_layer(name, grid)
        for directory in (self.fetched.post, *self.fetched.later):
            write_warning_tags(directory, self.fetched.warnings)
        self.progress(1, Message("done"))
        return self.fetched


def execute_plan(
    plan: DownloadPlan, output_directory: Path, cache_directory: Path | None, progress: ProgressCallback
) -> FetchResult:
    return _PlanExecutor(
        plan, output_directory, cache_directory or get_home_directory() / "cache", progress
    ).execute_plan()


def fetch(
    bbox: BoundingBox | str,
    event: date | str,
    out: PathLike,
    catalog: str = PLANETARY_COMPUTER,
    *,
    collection: str = DEFAULT_COLLECTION,
    layers: bool | Iterable[str] = False,
    baseline: int = DEFAULT_BASELINE_PASSES,
    later: bool = False,
    chosen: tuple[str, str] | None = None,
    width_km: float = DEFAULT_WIDTH_KM,
    cache: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> FetchResult:
    """Find and download the scenes before and after a flood, and the layers that say who is in it.

    Args:
        bbox: West, south, east and north, in degrees; or the name of a town, as `find_towns` takes it.
        event: The day of the flood.
        out: The output directory, for `pre` and `post`, and for `later` and `layers` if they are requested.
        catalog: The URL of a STAC API. If it has no good pair, its raw GRD products are downloaded and preprocessed.
            If the default is unavailable or has neither, EODC's catalogue is tried.
        collection: Its collection of terrain-corrected scenes.
        layers: True for all, or some of "population", "districts", "roads", "facilities", "settlements", "dem",
            "permanent_water", "land_cover" and "optical". One that cannot be fetched is left out, with a warning.
        baseline: How many earlier passes to fetch, if the catalogue has so many.
        later: Also fetch every later pass of the same orbit, up to 90 days after the flood.
        chosen: The keys or the days of a before and an after pass, in place of the proposed pair.
        width_km: The width of the square around a town.
        cache: The directory in which downloads are cached. By default, in FLOODCORE_HOME.
        progress: As for `detect`.

    Example:
        >>> fetched = floodcore.fetch("Erbil, Iraq", "2021-12-17", "erbil", layers=True)
        >>> result = floodcore.detect(fetched.pre, fetched.post)
        >>> floodcore.impact(result, fetched.impact_layers).totals["people"]["flooded"]
    """
    day = parse_day(event)
    area = bounding_box.resolve_bbox(bbox, width_km)
    layer_names = registry.parse_layer_names(layers)
    directory = Path(out).absolute()
    _check_destination(directory, layer_names)
    primary_catalogue = Catalogue(catalog, collection)
    search_result = selection.search_with_fallback(primary_catalogue, area, day)
    plan = DownloadPlan(search_result.select_passes(chosen, baseline, later), layer_names, catalog)
    try:
        return execute_plan(plan, directory, cache, progress)
    except CatalogError as error:  # a search can succeed while the asset storage or the token service is down
        is_primary = search_result.catalogue in (primary_catalogue, primary_catalogue.grd_alternative)
        if chosen or not is_primary or error.code in LOCAL_ERROR_CODES:
            raise
        search_result = selection.search_fallback_catalogue(primary_catalogue, area, day, error)
    return execute_plan(
        DownloadPlan(search_result.select_passes(None, baseline, later), layer_names, catalog),
        directory,
        cache,
        progress,
    )
