"""Classify the files of a product as backscatter, masks or auxiliary files."""

import re
from dataclasses import dataclass, replace

import numpy as np
from affine import Affine

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.io import files, limits
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.scenes import arrays, masks, netcdf
from floodcore.scenes.arrays import SceneInput
from floodcore.scenes.autodetect import filenames
from floodcore.scenes.autodetect.bands import detect_provider, interpret_raster
from floodcore.scenes.autodetect.providers import MaskRule, find_provider
from floodcore.scenes.granule import Granule
from floodcore.scenes.masks import MaskBand, MaskedRaster
from floodcore.scenes.options import Override

WORLD_FILE_SUFFIXES = (".tfw", ".tifw", ".tiffw", ".pgw", ".pngw", ".jgw", ".jpgw", ".jpegw", ".bpw", ".bmpw", ".wld")
SIDECAR_SUFFIXES = (
    *WORLD_FILE_SUFFIXES,
    ".xml",
    ".ovr",
    ".hdr",
    ".prj",
    ".txt",
    ".md",
    ".dim",
    ".kmz",
    ".log",
    ".msk",
    ".h5",
)
TILE_NAME_PATTERN = re.compile(r"tile_(\d\d?)_(\d\d?)$", re.IGNORECASE)


@dataclass
class InputProduct:
    """All inputs for the before or the after role of a pair. They may span several dates."""

    name: str
    paths: list[str]
    granules: list[Granule]
    ignored: list[str]


def _infer_mask_rule(mask: RasterReader, name_suffix: str, granule: Granule) -> MaskRule:
    if valid_rule := masks.infer_rule_from_name(name_suffix) or ("nonzero" if "data" in name_suffix.lower() else None):
        return valid_rule
    grid = granule.raster.grid
    samples = (
        mask.warp(grid, window, np.nan)[granule.read(granule.bands[:1], window).observed]
        for window in grid.window.sample_windows(32, 12)
    )
    flags = np.concatenate(list(samples))
    if valid_rule := masks.infer_rule_from_flags(flags[np.isfinite(flags)], detect_provider(mask)):
        return valid_rule
    raise AmbiguousInputError("unexplained_mask", mask.file.name)


def _attach_mask(file: InputFile, granules: list[Granule]) -> bool:
    prefix = filenames.MASK_PATTERN.sub("", file.stem)
    masked_granules = [
        candidate
        for candidate in granules
        if candidate.raster.file.directory == file.directory and candidate.raster.file.stem.startswith(prefix)
    ]
    if not masked_granules:
        return False
    raster = RasterReader(file)
    raster.nodata = None
    valid_rule = _infer_mask_rule(raster, file.stem[len(prefix) :], masked_granules[0])
    for granule in masked_granules:
        granule.masks.append(MaskBand(raster, 1, valid_rule))
    return True


def _is_scene_file(file: InputFile, is_only_file: bool, has_calibrated_files: bool) -> bool:
    if is_only_file:
        return True
    if "tie_point_grids" in file.directory.parts or filenames.MASK_PATTERN.search(file.stem):
        return False
    if filenames.AUXILIARY_FILE_PATTERN.search(file.stem):
        return False
    is_extra = (
        find_provider(file.stem).has_polarisation_in_names
        or has_calibrated_files
        and filenames.AMBIGUOUS_AUXILIARY_PATTERN.search(file.stem)
    )
    if is_extra and not filenames.parse_polarisation(file.stem):
        return False
    if file.suffix in (".png", ".jpg", ".jpeg", ".bmp"):  # beside GeoTIFFs these are previews
        return not has_calibrated_files
    return (
        file.suffix in files.SCENE_SUFFIXES
        or file.is_explicit
        and file.suffix not in SIDECAR_SUFFIXES + files.VECTOR_SUFFIXES
    )


def _position_tiles(rasters: list[RasterReader]) -> None:
    """Set the transforms of `rasters` without a CRS from their names, if all are named tile_ROW_COL."""
    matches = [TILE_NAME_PATTERN.search(raster.file.stem) for raster in rasters]
    positions = [(int(match[1]), int(match[2])) for match in matches if match]
    if len(positions) != len(rasters) or len({raster.grid for raster in rasters}) != 1 or rasters[0].grid.crs:
        return
    top, left = map(min, zip(*positions, strict=True))
    for raster, (row, col) in zip(rasters, positions, strict=True):
        corner = Affine.translation((col - left) * raster.grid.width, (row - top) * raster.grid.height)
        raster.grid = replace(raster.grid, transform=corner)


def _check_date_count(name: str, rasters: list[RasterReader]) -> None:
    """Refuse too many dated rasters of one extent from their headers, before any pixel is read."""
    if len(rasters) <= limits.MAX_DATES:
        return
    grid = rasters[0].grid
    extents = (
        (raster, grid.compute_window(raster.grid)) for raster in rasters if bool(raster.grid.crs) == bool(grid.crs)
    )
    stacked = [
        raster for raster, extent in extents if (extent & grid.window).size > 0.95 * max(extent.size, grid.window.size)
    ]
    times = filter(None, (filenames.parse_acquisition(raster.file, raster.tags).time for raster in stacked))
    if len({time.date() for time in times}) > limits.MAX_DATES:
        raise InputError("too_many_dates", name, most=limits.MAX_DATES)


def open_product(scene_input: SceneInput, override: Override, role: str, end_date: str | None = None) -> InputProduct:
    """Open `scene_input` as granules with their masks.

    `role` is "before", "after" or "scene". `end_date`, the date of the after scene, limits a multi-date file.
    """
    paths, rasters = arrays.partition_inputs(scene_input, role)
    name = files.describe_paths([*paths, *(raster.file.name for raster in rasters)])
    input_files = files.collect_files(paths)
    if any(file.name == "manifest.safe" for file in input_files):
        raise InputError("raw_product", name)
    has_calibrated_files = any(
        file.suffix in (".tif", ".tiff", ".img") and filenames.parse_polarisation(file.stem) for file in input_files
    )
    scene_files = [
        file
        for file in input_files
        if _is_scene_file(file, len(input_files) == 1 and file.is_explicit, has_calibrated_files)
    ]
    scene_files = [file for file in scene_files if not find_provider(file.stem).is_rendered] or scene_files
    if not scene_files and not rasters:
        raise InputError("no_radar_image", name)
    file_rasters: list[RasterReader] = []
    for file in scene_files:
        is_netcdf = file.suffix in files.NETCDF_SUFFIXES
        file_rasters += (
            netcdf.open_netcdf(file, override.date, end_date, role == "after") if is_netcdf else [MaskedRaster(file)]
        )
    _position_tiles(file_rasters)
    if role != "after":
        _check_date_count(name, [*file_rasters, *rasters])
    granules = [interpret_raster(raster, override) for raster in (*file_rasters, *rasters)]
    granules = [
        granule
        for granule in granules
        if all(band.sample.size for band in granule.bands) or all(band.name and band.units for band in granule.bands)
    ]
    if not any(band.sample.any() for granule in granules for band in granule.bands):
        raise InputError("blank_scene", name)
    other_files = [file for file in input_files if file not in scene_files and file.suffix in files.RASTER_SUFFIXES]
    ignored = [
        file.name
        for file in other_files
        if not (filenames.MASK_PATTERN.search(file.stem) and _attach_mask(file, granules))
    ]
    return InputProduct(name, [] if rasters else [str(path) for path in files.to_path_list(paths)], granules, ignored)
