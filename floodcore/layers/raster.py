"""User-supplied raster layers, such as a DEM: file and band selection, and coverage of a grid."""

import itertools
import re
from collections.abc import Sequence

import numpy as np
from rasterio.enums import ColorInterp

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.io import drivers, files
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader, open_external_mask
from floodcore.io.vector.features import normalize_name
from floodcore.messages.catalog import Message
from floodcore.types import Array, Paths

# Auxiliary files of the Copernicus, ALOS and ASTER DEMs, and of WorldCover.
AUXILIARY_FILE_PATTERN = re.compile(r"(?i)_(edm|flm|hem|wbm|msk|stk|num|ql(_\w+)?|inputquality|hillshade)$")


# For each type of layer, patterns for the name of its band in a multi-band file, in order of preference.
ELEVATION_BANDS = (r"\b(dtm|terrain)\b", r"\b(dem|dsm|elev\w*|heights?|altitude|z)\b")
LAND_COVER_BANDS = (r"\b(map|land ?cover|lulc|lc|labels?|class\w*)\b",)
WATER_BANDS = (r"\boccurrence\b", r"\bseasonality\b", r"\bperm", r"\btransitions?\b", r"\b(water|map)\b")
REFERENCE_BANDS = (r"^flood(ed)?$", r"flood", r"\b(labels?|class\w*|water|mask|red)\b")
MASK_BAND_NAMES = ("alpha", "datamask")


class LayerRaster(RasterReader):
    """A raster whose values have its mask band, alpha band, scale and offset applied."""

    def __init__(self, file: InputFile, band_patterns: Sequence[str] = ()) -> None:
        super().__init__(file)
        self.alpha_indexes = [
            index
            for index in range(2, self.count + 1)
            if self.color_interpretations[index - 1] == ColorInterp.alpha
            or (self.descriptions[index - 1] or "").lower() in MASK_BAND_NAMES
        ]
        self.external_mask = open_external_mask(self)
        self.band_index = self._select_band(band_patterns)

    def _select_band(self, patterns: Sequence[str]) -> int:
        """Return the index of the band whose name matches, or 1 if there are not several named bands."""
        names = {
            index: name
            for index, name in enumerate(self.descriptions, 1)
            if name and index not in self.alpha_indexes and not re.fullmatch(r"(?i)(band|b|layer)[ _]?\d+", name)
        }
        for pattern in patterns:
            if matches := [index for index, name in names.items() if re.search(pattern, normalize_name(name))]:
                return min(matches, key=lambda index: len(names[index]))  # "elevation", not "elevation_error"
        if patterns and len(names) > 1:
            band_listing = ", ".join(f"{index} {name}" for index, name in itertools.islice(names.items(), 12))
            raise AmbiguousInputError("layer_bands_unclear", self.file.name, bands=band_listing)
        return 1

    @property
    def band_name(self) -> str:
        return self.descriptions[self.band_index - 1] or ""

    def read_values(self, window: PixelWindow, step: int = 1, index: int | None = None) -> Array:
        index = index or self.band_index
        values = super().read_values(window, step, index)
        if self.has_mask:
            values[~self.read_mask(window, step)] = np.nan
        for alpha_index in self.alpha_indexes:  # GDAL's mask ignores alpha in a float file, or beside a nodata value
            values[self.read([alpha_index], window, step=step)[0] == 0] = np.nan
        if mask := self.external_mask:
            values[mask.read([min(index, mask.count)], window, step=step)[0] == 0] = np.nan
        values *= self.scales[index - 1]
        values += self.offsets[index - 1]
        return values

    def sample_valid_values(self) -> Array:
        """Return valid values of the default band, sampled across the full extent."""
        extent = self.grid.window
        if extent.size <= 2**23:
            step = max(int((extent.size / 2**16) ** 0.5), 1)
            values = self.read_values(extent)[::step, ::step]
        else:
            windows = [*extent.sample_windows(32, 7), *extent.sample_windows(8, 16)]
            values = np.concatenate([self.read_values(window).ravel() for window in windows])
        return np.asarray(values[np.isfinite(values)])


def open_raster_layer(file: InputFile, grid: Grid, band_patterns: Sequence[str] = ()) -> LayerRaster:
    """Open `file` for resampling to `grid`. A raster without a georeference must have the shape of `grid`."""
    raster = LayerRaster(file, band_patterns)
    if not (raster.grid.crs and grid.crs):
        if raster.grid.window != grid.window:
            raise InputError(
                "layer_unplaced",
                file.name,
                layer_width=raster.grid.width,
                layer_height=raster.grid.height,
                width=grid.width,
                height=grid.height,
            )
        raster.grid = grid
    return raster


def compute_covering_windows(raster_grid: Grid, grid: Grid) -> list[PixelWindow]:
    """Return the windows of `raster_grid` that cover `grid`: two if it spans the seam of a global raster."""
    cols, rows = raster_grid.to_pixels(*grid.to_world(*grid.create_mesh()), grid.crs)
    sorted_cols = np.sort(cols[np.isfinite(cols)])
    gaps = np.diff(sorted_cols)
    windows = [PixelWindow.from_points(cols, rows)]
    if gaps.size and gaps.max() > np.ptp(sorted_cols) / 2:
        is_west = cols <= sorted_cols[gaps.argmax()]
        half_windows = [PixelWindow.from_points(cols[half], rows[half]) for half in (is_west, ~is_west)]
        # The seam lies between two points of the mesh.
        seam_padding = max(*half_windows[0].shape, *half_windows[1].shape) // 8 + 1
        windows = [half.pad(seam_padding) for half in half_windows]
    return [window.pad(1) & raster_grid.window for window in windows if (window & raster_grid.window).size]


def _is_preview(file: InputFile) -> bool:
    """Return whether `file` is an image in a directory or a zip that no sidecar georeferences."""
    if file.is_explicit or file.suffix not in (".png", ".jpg", ".jpeg"):
        return False
    names = [stem + suffix for stem in (file.stem, f"{file.name}.aux") for suffix in drivers.SIDECAR_SUFFIXES]
    return not any(map(file.find_sibling, names))


def open_intersecting_rasters(paths: Paths, grid: Grid, band_patterns: Sequence[str] = ()) -> list[LayerRaster]:
    """Return the rasters in `paths` that intersect `grid`, without auxiliary files and previews."""
    inputs = [file for file in files.collect_files(paths) if file.suffix not in drivers.SIDECAR_SUFFIXES]
    candidates = [file for file in inputs if file.is_explicit or drivers.is_raster_layer(file)]
    if not candidates:
        for file in inputs:
            drivers.check_format(file)
    selected = [file for file in candidates if not (AUXILIARY_FILE_PATTERN.search(file.stem) or _is_preview(file))]
    selected = selected or candidates
    rasters = [open_raster_layer(file, grid, band_patterns) for file in selected]
    if not (intersecting_rasters := [raster for raster in rasters if compute_covering_windows(raster.grid, grid)]):
        raise InputError("raster_off_map", files.describe_paths(paths))
    return intersecting_rasters


def check_tiles(rasters: Sequence[RasterReader], subject: str) -> None:
    """Raise if two `rasters` from a directory have the same grid, because they are different layers, not tiles."""
    for first, second in itertools.combinations([raster for raster in rasters if not raster.file.is_explicit], 2):
        if first.grid == second.grid:
            raise AmbiguousInputError("layers_overlap", subject, first=first.file.name, second=second.file.name)


def open_raster_tiles(paths: Paths, grid: Grid, band_patterns: Sequence[str] = ()) -> list[LayerRaster]:
    """Return the tiles of the raster layer in `paths` that intersect `grid`."""
    rasters = open_intersecting_rasters(paths, grid, band_patterns)
    check_tiles(rasters, files.describe_paths(paths))
    return rasters


def collect_coverage_warnings(code: str, tiles: Sequence[RasterReader], grid: Grid) -> list[Message]:
    """Warn if the extents of `tiles` do not cover `grid`. Nodata within a tile is not measured here."""
    cols, rows = np.meshgrid(*((np.arange(100) + 0.5) * size / 100 for size in (grid.width, grid.height)))
    x, y = grid.to_world(cols, rows)
    covered_fraction = np.mean(np.any([tile.grid.contains(x, y, grid.crs) for tile in tiles], 0))
    return [Message(code, share=covered_fraction)] if covered_fraction < 0.98 else []
