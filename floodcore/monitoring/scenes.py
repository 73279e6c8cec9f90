"""Download the scenes of a watched area, and delete those that no later map needs."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import shapely

from floodcore.catalog import bounding_box, grd
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.download import download_mosaic
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.fetch import build_scene_filename, write_warning_tags
from floodcore.catalog.passes import SatellitePass, search_passes
from floodcore.catalog.selection import list_collection_warnings
from floodcore.catalog.swaths import MAX_SEGMENT_PX
from floodcore.errors import CatalogError
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader, close_all_rasters, limit_gdal_cache
from floodcore.monitoring import baselines, search
from floodcore.monitoring.state import SCENES_DIRECTORY_NAME, PassRecord
from floodcore.utils import filesystem, hashing
from floodcore.utils.progress import ignore_progress

CACHE_DIRECTORY_NAME = ".partial"  # in the scenes directory, so that an interrupted download resumes
FOOTPRINT_SAMPLE_COUNT = 128  # per axis


def build_scene_name(satellite_pass: SatellitePass) -> str:
    return f"{satellite_pass.key}-{hashing.compute_digest([item.id for item in satellite_pass.items], length=6)}"


def measure_footprint(scene_directory: Path, bbox: BoundingBox) -> shapely.Geometry:
    """Return the convex hull in `bbox` of a scene's valid pixels, which a catalogue's footprint can overstate."""
    with contextlib.closing(RasterReader(InputFile(max(scene_directory.glob("*.tif"))))) as raster, limit_gdal_cache():
        grid = raster.grid
        values = raster.read_values(grid.window, max(min(grid.window.shape) // FOOTPRINT_SAMPLE_COUNT, 1))
    is_valid = np.isfinite(values) & (values != 0)
    if not (rows := np.flatnonzero(is_valid.any(1))).size:
        return shapely.Polygon()
    lefts, rights = is_valid[rows].argmax(1), is_valid.shape[1] - is_valid[rows, ::-1].argmax(1)
    hull = shapely.multipolygons(shapely.box(lefts, rows, rights, rows + 1)).convex_hull
    hull = shapely.transform(hull, lambda points: points * [grid.width, grid.height] / is_valid.shape[::-1])
    footprint = shapely.transform(hull.segmentize(10 * MAX_SEGMENT_PX), grid.to_lonlat, interleaved=False)
    return bounding_box.clip_to_bbox(shapely.geometry.mapping(footprint), bbox)


def _list_required_scenes(records: Sequence[PassRecord], bbox: BoundingBox) -> set[str]:
    """Return, for each track, the baseline of its next pass, and its newest pass with the baseline of that."""
    required_scenes = set()
    for newest in {record.track: record for record in records}.values():
        next_pass = replace(newest, time=newest.time + timedelta(1), footprint=bounding_box.to_geometry(bbox).wkt)
        required_scenes |= {newest.scene, *newest.baseline}
        required_scenes |= {record.scene for record in baselines.select_baseline(next_pass, records)}
    return required_scenes


@dataclass(frozen=True)
class SceneStore:
    area_directory: Path
    catalogue: Catalogue
    bbox: BoundingBox

    @property
    def directory(self) -> Path:
        return self.area_directory / SCENES_DIRECTORY_NAME

    def download_scene(self, satellite_pass: SatellitePass, name: str) -> Path:
        """Return the scene directory `name`. If it is missing, download `satellite_pass` to it."""
        if (self.directory / name).exists():
            return self.directory / name
        cache_directory, bands = self.directory / CACHE_DIRECTORY_NAME / name, list(satellite_pass.bands)
        warnings = list_collection_warnings(satellite_pass.catalogue)
        if satellite_pass.catalogue.is_grd:
            dem_path = cache_directory / grd.DEM_FILENAME
            warnings += grd.fetch_dem(self.bbox, self.catalogue.address, dem_path, cache_directory, lambda done: None)
            paths = {
                "": grd.fetch_preprocessed_pass(
                    satellite_pass, bands, self.bbox, dem_path, cache_directory, ignore_progress
                )
            }
        else:
            remote_bands = (satellite_pass.create_remote_band(band, self.bbox) for band in bands)
            paths = {band.key: download_mosaic(band, cache_directory, lambda done: None) for band in remote_bands}
        with filesystem.atomic_directory(self.directory / name) as staging_directory:
            for band, path in paths.items():
                path.rename(staging_directory / build_scene_filename(satellite_pass, band))
            write_warning_tags(staging_directory, warnings)
        return self.directory / name

    def _find_scene(self, record: PassRecord, collection: str) -> Path | None:
        """Return the directory of the pass of `record` in `collection`, after any download. None if it lacks it."""
        name = record.scene
        if collection != record.collection:
            name += f"-{hashing.compute_digest(collection, length=4)}"
        if (self.directory / name).exists():
            return self.directory / name
        period = record.time - timedelta(hours=1), record.time + timedelta(hours=1)
        for catalogue in filter(None, [self.catalogue, self.catalogue.grd_alternative, self.catalogue.fallback]):
            passes = search_passes(catalogue, self.bbox, period) if catalogue.collection == collection else []
            if satellite_pass := search.find_pass(record, passes):
                return self.download_scene(satellite_pass, name)
        return None

    def get_pair(self, baseline: Sequence[PassRecord], record: PassRecord) -> tuple[list[Path], Path]:
        """Return the scene directories of `baseline` and of `record`, without the passes that cannot be found.

        All are from one collection, preferably that of `record`, because the difference of two could pass for flood.
        """
        for collection in dict.fromkeys(other.collection for other in (record, *baseline)):
            pre = [scene for other in baseline if (scene := self._find_scene(other, collection))]
            if pre and (post := self._find_scene(record, collection)):
                return pre, post
        raise CatalogError("baseline_not_in_catalogue", day=baseline[0].day)

    def delete_unused_scenes(self, records: Sequence[PassRecord]) -> None:
        """Delete the scenes that are not required and the finished downloads, from every collection."""
        required_scenes = tuple(_list_required_scenes(records, self.bbox))
        recorded_scenes = tuple(record.scene for record in records)
        directories = [path for path in self.directory.glob("[!.]*") if not path.name.startswith(required_scenes)]
        directories += [
            path for path in self.directory.glob(f"{CACHE_DIRECTORY_NAME}/*") if path.name.startswith(recorded_scenes)
        ]
        close_all_rasters()  # Windows cannot delete an open file
        for directory in directories:
            with contextlib.suppress(OSError):  # open in the app on Windows. The next pass retries
                filesystem.remove_directory(directory)
