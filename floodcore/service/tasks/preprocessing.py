"""The preview of a pair with raw GRD products, and the task that preprocesses and maps it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from floodcore.analysis.comparison import SceneFiles
from floodcore.catalog import grd
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.providers.stac_rasters import DEM
from floodcore.geo.grid import wrap_longitude
from floodcore.inference.raw_pair import PREPROCESSING_PROGRESS_FRACTION, DemSource, RawPair
from floodcore.layers import elevation
from floodcore.layers.reference.reader import open_reference
from floodcore.messages.catalog import Message
from floodcore.service.events import store
from floodcore.service.jobs.task import TaskContext
from floodcore.service.tasks.mapping import DetectionTask
from floodcore.utils import filesystem
from floodcore.utils.paths import get_home_directory
from floodcore.utils.progress import scale_progress

DEM_PROGRESS_FRACTION = 0.1
BYTES_PER_PASS_PIXEL = 8  # two float32 bands


@dataclass(frozen=True)
class RawPairPreview:
    product_rows: list[dict[str, object]]
    pixel_count: int
    pass_count: int
    dem_download_mb: float  # 0 if a DEM was given
    warnings: list[Message]

    @property
    def size_bytes(self) -> float:
        """The maximum disk space for the preprocessed scenes and the fetched DEM."""
        return BYTES_PER_PASS_PIXEL * self.pixel_count * self.pass_count + 1e6 * self.dem_download_mb


def _get_bbox(raw_pair: RawPair) -> BoundingBox:
    west, south, east, north = raw_pair.footprint.bounds
    return wrap_longitude(west), south, wrap_longitude(east), north


def build_raw_preview(scenes: SceneFiles, dem: DemSource) -> RawPairPreview:
    """Validate the products of `scenes` and `dem` without reading their pixels, and estimate the work."""
    raw_pair = RawPair.open(scenes.pre, scenes.post, scenes.reading)
    bbox = _get_bbox(raw_pair)
    grid = raw_pair.derive_grid(dem) if dem.paths else grd.create_utm_grid(bbox)
    warnings = (
        elevation.get_unit_warnings(elevation.open_dem(dem.paths, grid, dem.units), dem.paths) if dem.paths else []
    )
    if raw_pair.has_different_orbits:
        warnings.append(Message("different_orbits"))
    if scenes.reference:
        open_reference(scenes.reference, grid)
    product_rows: list[dict[str, object]] = [
        {
            "date": role,
            "product": product_slice.name,
            "day": str(product_slice.start_time.date()),
            "orbit": product_slice.relative_orbit,
            "direction": product_slice.direction,
            "polarisations": "+".join(product_slice.polarisations),
        }
        for role, raw_input in (("before", raw_pair.pre), ("after", raw_pair.post))
        for slices in raw_input.passes
        for product_slice in slices
    ]
    dem_download_mb = 0 if dem.paths else DEM.estimate_size_mb(bbox)
    return RawPairPreview(product_rows, grid.window.size, len(raw_pair.passes), dem_download_mb, warnings)


@dataclass(frozen=True, kw_only=True)
class RawDetectionTask(DetectionTask):
    """Preprocesses and maps `scenes`. Without `dem.paths`, the DEM is fetched from `catalog`."""

    dem: DemSource
    catalog: str
    # Inside the event, because a result records the paths of its scenes. Excluded from the cache key: it is random.
    scene_directory: Path = field(repr=False)

    @property
    def fetched_dem_path(self) -> Path:
        return self.scene_directory / grd.DEM_FILENAME

    def _fetch_dem(self, raw_pair: RawPair, context: TaskContext) -> list[Message]:
        stage = Message("downloading_layer", layer=DEM.title)
        context.progress(0, stage)
        # Cached copies would count towards a workshop user's quota, so their cache lasts only as long as the job.
        with filesystem.temporary_directory(context.work_directory) as job_cache_directory:
            return grd.fetch_dem(
                _get_bbox(raw_pair),
                self.catalog,
                self.fetched_dem_path,
                job_cache_directory if self.event.workspace.token else get_home_directory() / "cache",
                lambda fraction_done: context.progress(DEM_PROGRESS_FRACTION * fraction_done, stage),
            )

    def run(self, context: TaskContext) -> str:
        context.progress(0, Message("reading_files"))
        raw_pair = RawPair.open(self.scenes.pre, self.scenes.post, self.scenes.reading)
        dem_warnings = [] if self.dem.paths else self._fetch_dem(raw_pair, context)
        preprocessed = raw_pair.preprocess(
            self.dem if self.dem.paths else DemSource(self.fetched_dem_path),
            self.scene_directory,
            self.scenes.area or None,
            progress=scale_progress(context.progress, DEM_PROGRESS_FRACTION, PREPROCESSING_PROGRESS_FRACTION),
        )
        pre, post = (list(map(str, paths)) for paths in (preprocessed.pre, preprocessed.post))
        result = self.detect_scenes(
            replace(self.scenes, pre=pre, post=post, reading=preprocessed.reading),
            replace(context, progress=scale_progress(context.progress, PREPROCESSING_PROGRESS_FRACTION, 1)),
        )
        replace(preprocessed, warnings=dem_warnings + preprocessed.warnings).add_warnings(result)
        return ""

    def commit(self, work_directory: Path, output: str) -> str:
        with store.event_lock:
            if not (self.dem.paths or self.event.get_files("dem")):
                self.event.set_files("dem", [self.fetched_dem_path])
            return super().commit(work_directory, output)
