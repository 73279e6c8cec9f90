"""`preprocess`: choose the output grid, correct it window by window, and write the GeoTIFF."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.errors import RasterioError

from floodcore.errors import InputError
from floodcore.geo.geometry import compute_bounding_window
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.geo.window import PixelWindow
from floodcore.io import cluster, files, ownership
from floodcore.io.raster import RasterReader, check_raster_size, close_all_rasters, limit_gdal_cache
from floodcore.layers import elevation
from floodcore.layers.config import DemUnits
from floodcore.layers.elevation import DemTile
from floodcore.layers.raster import compute_covering_windows
from floodcore.messages.catalog import Message
from floodcore.preprocessing.heights import Dem, DemDatum
from floodcore.preprocessing.measurement import SliceReader, open_readers
from floodcore.preprocessing.safe import Slice, get_footprint, open_slices
from floodcore.preprocessing.terrain import correct_terrain, get_utm_crs
from floodcore.types import Array, PathLike, Paths
from floodcore.utils import filesystem
from floodcore.utils.concurrency import map_parallel
from floodcore.utils.progress import ProgressCallback, ignore_progress

OUTPUT_TAG_VALUE = "backscatter"  # of the tag FLOODCORE, which identifies the files that `preprocess` may replace
BLOCK_SIZE_PX = 256
WINDOW_SIZE_PX = 1024
FOOTPRINT_MARGIN_M = 3000  # terrain moves the edge of a slice from where its coarse geolocation grid has it
EXTRACTION_FRACTION = 0.1  # of the progress
# Speckle hardly compresses, so only the blocks without data are omitted.
CREATION_OPTIONS = {"tiled": True, "interleave": "band", "sparse_ok": True, "bigtiff": "IF_SAFER"}


def _project_shape(shape: Any, transform: Callable[[Array, Array], tuple[Array, Array]]) -> Any:
    dense_shape = shapely.segmentize(shape, shape.length / 200)
    return shapely.make_valid(shapely.transform(dense_shape, transform, interleaved=False))


def _project_footprint(footprint: Any, grid: Grid) -> Any:
    """Return the longitude and latitude polygon `footprint` in the pixels of `grid`, with its margin."""
    projected = _project_shape(footprint, lambda lon, lat: grid.to_pixels(lon, lat, LONLAT_CRS))
    return projected.buffer(FOOTPRINT_MARGIN_M / grid.pixel_m)


def _project_extent(source_grid: Grid, grid: Grid) -> Any:
    """Return the extent of `source_grid` in the pixels of `grid`."""
    extent = shapely.box(0, 0, source_grid.width, source_grid.height)
    return _project_shape(extent, lambda cols, rows: grid.to_pixels(*source_grid.to_world(cols, rows), source_grid.crs))


def _open_dem_tiles(dem: Paths | None, grid: Grid, units: DemUnits | None, product_name: str) -> list[DemTile]:
    if not dem:
        raise InputError("raw_needs_dem", product_name)
    try:
        return elevation.open_dem(dem, grid, units)
    except InputError as error:
        if error.code == "raster_off_map":
            raise InputError("dem_misses_product", files.describe_paths(dem), product=product_name) from error
        raise


def _derive_grid_in_crs(slices: Sequence[Slice], dem: Paths | None, area: Paths | None, crs: str) -> Grid:
    spacing_m = slices[0].geometry.spacing_m
    lon, lat = slices[0].footprint.centroid.coords[0]
    grid = Grid(crs, Affine.scale(spacing_m, -spacing_m), 1, 1)
    grid = grid.crop(PixelWindow.from_points(*grid.to_pixels(np.array([lon]), np.array([lat]), LONLAT_CRS)))
    grid = grid.crop(compute_bounding_window(_project_footprint(get_footprint(slices), grid)))
    overlap = _project_footprint(get_footprint(slices), grid)
    if area:
        from floodcore.layers.aoi import open_aoi  # slow to import

        overlap &= open_aoi(area, grid)[0]
        if not overlap.area:
            raise InputError("area_off_scenes", files.describe_paths(area))
    overlap &= shapely.union_all(
        [
            _project_extent(tile.raster.grid.crop(window), grid)
            for tile in _open_dem_tiles(dem, grid, "metres", slices[0].name)  # the unit does not affect the extent
            for window in compute_covering_windows(tile.raster.grid, grid)
        ]
    )
    if not overlap.area:
        raise InputError("dem_misses_product", files.describe_paths(dem or []), product=slices[0].name)
    return grid.crop(compute_bounding_window(overlap))


def derive_grid(slices: Sequence[Slice], dem: Paths | None, area: Paths | None = None) -> Grid:
    """Return the UTM grid of the overlap of `slices`, `dem` and `area`, aligned to multiples of the pixel spacing."""
    grid = _derive_grid_in_crs(slices, dem, area, get_utm_crs(*get_footprint(slices).centroid.coords[0]))
    crs = get_utm_crs(*grid.to_lonlat(grid.width / 2, grid.height / 2))
    return grid if crs == grid.crs else _derive_grid_in_crs(slices, dem, area, crs)


def _is_preprocessed_scene(path: Path) -> bool:
    try:
        raster = RasterReader(files.InputFile(path))
    except InputError:
        return False
    raster.close()
    return raster.tags.get("FLOODCORE") == OUTPUT_TAG_VALUE


def _check_output_path(output_path: Path, inputs: Sequence[Paths], overwrite: bool) -> None:
    if output_path.suffix.lower() not in (".tif", ".tiff"):
        raise InputError("unknown_ending", output_path.name, endings=".tif, .tiff")
    if not output_path.exists():
        return
    if any(path.exists() and path.samefile(output_path) for paths in inputs for path in files.to_path_list(paths)):
        raise InputError("export_over_input", output_path)
    if _is_preprocessed_scene(output_path):
        return
    if (output_path.parent / "result.json").exists():
        raise InputError("export_over_result", output_path)
    if not overwrite:
        ownership.check_replaceable(output_path)


@dataclass(frozen=True)
class _WindowTask:
    """Corrects one window of `grid`. `footprints` are those of `readers`, in its pixels."""

    readers: list[SliceReader]
    footprints: list[Any]
    dem: Dem
    grid: Grid

    def __call__(self, window: PixelWindow) -> Array | None:
        is_needed = shapely.intersects(self.footprints, _to_box(window))
        readers = [reader for reader, is_used in zip(self.readers, is_needed, strict=True) if is_used]
        return correct_terrain(readers, self.dem, self.grid.crop(window))


def _to_box(window: PixelWindow) -> Any:
    return shapely.box(window.left, window.top, window.right, window.bottom)


def _write_windows(path: Path, task: _WindowTask, scheduler: str | None, progress: ProgressCallback) -> bool:
    """Write every window of `task` to the new GeoTIFF `path`. Return whether any pixel was observed."""
    first_slice, polarisations = task.readers[0].grd_slice, tuple(task.readers[0].rasters)
    # A window of a coarser grid has fewer pixels, so that it needs no more radar pixels.
    window_size = min(WINDOW_SIZE_PX * first_slice.geometry.spacing_m / task.grid.pixel_m, WINDOW_SIZE_PX)
    windows = [
        window
        for window in task.grid.window.iter_tiles(max(round(window_size / BLOCK_SIZE_PX), 1) * BLOCK_SIZE_PX)
        if shapely.intersects(task.footprints, _to_box(window)).any()
    ]
    outputs = cluster.map_on_cluster(scheduler, task, windows) if scheduler else map_parallel(task, windows)
    profile = task.grid.profile | CREATION_OPTIONS | {"count": len(polarisations), "dtype": "float32", "nodata": np.nan}
    has_data = False
    with closing(outputs), rasterio.open(path, "w", driver="GTiff", **profile) as dataset:
        dataset.descriptions, dataset.units = polarisations, ("power",) * len(polarisations)
        dataset.update_tags(
            FLOODCORE=OUTPUT_TAG_VALUE,
            FLOODCORE_PRODUCTS=",".join(reader.grd_slice.name for reader in task.readers),
            FLOODCORE_DEM=files.describe_paths([tile.raster.file.name for tile in task.dem.tiles]),
            ACQUISITION_START=first_slice.start_time.isoformat(timespec="seconds"),
            RELATIVE_ORBIT=first_slice.relative_orbit,
            ORBIT_PASS_DIRECTION=first_slice.direction,
            MISSION=first_slice.mission,
            RADIOMETRY="terrain-flattened gamma0",
            DEM_DATUM="geoid" if task.dem.geoid else "ellipsoid",
        )
        for done_count, (window, gamma0) in enumerate(zip(windows, outputs, strict=True), 1):
            if gamma0 is not None:
                dataset.write(gamma0, window=window.rasterio_window)
                has_data = True
            fraction_done = EXTRACTION_FRACTION + (1 - EXTRACTION_FRACTION) * done_count / len(windows)
            progress(fraction_done, Message("correcting_terrain"))
    return has_data


def preprocess_slices(
    slices: Sequence[Slice],
    dem: Paths | None,
    out: PathLike,
    *,
    area: Paths | None = None,
    dem_datum: DemDatum | None = None,
    dem_units: DemUnits | None = None,
    grid: Grid | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    on_warning: Callable[[Message], object] = warnings.warn,
) -> Path:
    """Run `preprocess` on the opened `slices` of one pass."""
    output_path = Path(out).expanduser().absolute()
    name = slices[0].name
    with limit_gdal_cache():
        grid = grid or derive_grid(slices, dem, area)
        if not grid.crs:
            raise InputError("raw_nothing_observed", name)
        check_raster_size(name, grid)
        tiles = _open_dem_tiles(dem, grid, dem_units, name)
        input_paths = [tile.raster.file.path for tile in tiles]
        input_paths += [channel.measurement.path for item in slices for channel in item.channels.values()]
        _check_output_path(output_path, [input_paths, dem or [], area or []], overwrite)
        input_warnings = elevation.get_unit_warnings(tiles, dem or [])
        terrain = Dem.from_tiles(tiles, grid, dem_datum)

        slices = [item for item in slices if _project_footprint(item.footprint, grid).intersects(_to_box(grid.window))]
        if not slices:
            raise InputError("raw_nothing_observed", name)
        polarisations = [band for band in slices[0].channels if all(band in item.channels for item in slices)]
        try:
            with filesystem.atomic_file(output_path) as temporary_path:
                readers = open_readers(
                    slices,
                    polarisations,
                    temporary_path.parent / "extracted",
                    lambda fraction: progress(EXTRACTION_FRACTION * fraction, Message("extracting_product")),
                )
                task = _WindowTask(
                    readers, [_project_footprint(item.footprint, grid) for item in slices], terrain, grid
                )
                try:
                    if not _write_windows(temporary_path, task, scheduler, progress):
                        raise InputError("raw_nothing_observed", name)
                finally:
                    close_all_rasters()  # Windows cannot delete an open file
        except RasterioError as error:
            raise InputError("cannot_write_raster", output_path) from error
    for warning in input_warnings:
        on_warning(warning)
    return output_path


def preprocess(
    products: Paths,
    dem: Paths | None,
    out: PathLike,
    *,
    area: Paths | None = None,
    dem_datum: DemDatum | None = None,
    dem_units: DemUnits | None = None,
    grid: Grid | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    on_warning: Callable[[Message], object] = warnings.warn,
) -> Path:
    """Denoise, calibrate and terrain-correct raw Sentinel-1 GRD, and write it atomically as a GeoTIFF.

    The bands are VV and, if present, VH: terrain-flattened gamma0 as float32 power. Layover, shadow and ground
    without data or heights are NaN.

    Args:
        products: One SAFE zip or directory, or several slices of one pass.
        dem: The elevation raster, or its tiles.
        out: The .tif to write.
        area: Polygons or a mask. Only their bounding box is processed.
        dem_datum: "geoid" or "ellipsoid". By default "geoid", unless the DEM's CRS has ellipsoidal heights.
        dem_units: "metres" or "feet", if the DEM does not state its unit.
        grid: The output grid, such as the `grid` of a result, instead of `area`. By default, a UTM grid at the
            product's pixel spacing, where the product, `dem` and `area` overlap.
        scheduler: The address of a Dask scheduler. Its workers need the inputs and the directory of `out`.
        overwrite: Replace `out` even if floodcore did not write it.
        progress: Called with the fraction done and the stage. It may raise an exception to cancel.
        on_warning: Called with each warning about the inputs. By default, `warnings.warn`.

    Returns:
        The path of the GeoTIFF.

    Example:
        >>> floodcore.preprocess("S1A_IW_GRDH.zip", "S1A_dem.tif", "gamma0.tif")
    """
    progress(0, Message("starting"))
    return preprocess_slices(
        open_slices(products),
        dem,
        out,
        area=area,
        dem_datum=dem_datum,
        dem_units=dem_units,
        grid=grid,
        scheduler=scheduler,
        overwrite=overwrite,
        progress=progress,
        on_warning=on_warning,
    )
