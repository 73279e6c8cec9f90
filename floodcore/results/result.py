"""Read access to a result directory."""

from __future__ import annotations  # lets a notebook display signatures that name the lazily imported xarray

import functools
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.resampling import compute_source_window
from floodcore.geo.window import PixelWindow
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.messages.catalog import Message
from floodcore.models import DEFAULT_MODEL
from floodcore.results import classes, exclusion, threshold_warnings
from floodcore.results.classes import PixelClass
from floodcore.results.histogram import AreaHistogram, SummaryStatistics
from floodcore.results.metadata import ResultMetadata
from floodcore.results.metrics import Scores
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.types import Array, PathLike
from floodcore.utils import filesystem, hashing, serialization

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

FORMAT_VERSION = 1
METADATA_FILE, AOI_FILE = "result.json", "area.wkt"
RASTER_NAMES = ("flood", "probability", "reference", "before", "after")
EXCLUSION_FILE = "hidden_cells.tif"  # absent in results from 0.1.0 and in results from 8-bit images
# Only a result with added flood has these two rasters.
ADDED_FLOOD_RASTER = "added_flood"  # the 1-based index of each pixel's source in `record.added_flood`, or 0
RADAR_VALUES_RASTER = "radar_values"  # the pixel values without the added flood
ADDED_RASTER_NAMES = (ADDED_FLOOD_RASTER, RADAR_VALUES_RASTER)
RESULT_FILES = (
    METADATA_FILE,
    AOI_FILE,
    EXCLUSION_FILE,
    *(f"{name}.tif{sidecar}" for name in RASTER_NAMES + ADDED_RASTER_NAMES for sidecar in ("", ".aux.xml")),
)
MAX_PREVIEW_SIZE_PX = 3200
MAX_SAMPLE_SIZE_CELLS = 512  # per axis, for `Result.hidden_share`


def compute_preview_decimation(grid: Grid) -> int:
    """Return the decimation factor of the before and after previews of a result on `grid`."""
    return int(2 ** max(math.ceil(math.log2(max(grid.window.shape) / MAX_PREVIEW_SIZE_PX)), 0))


def can_detect_pre_event_water(metadata: ResultMetadata) -> bool:
    """Return False for grayscale input to a non-default model, which detects pre-event water by a dB threshold."""
    return metadata.inputs.bands != (GRAYSCALE_BAND,) or metadata.model.architecture == DEFAULT_MODEL


def compute_summary_statistics(
    metadata: ResultMetadata, histogram: AreaHistogram, threshold: float
) -> SummaryStatistics:
    statistics = histogram.compute_statistics(threshold, metadata.inputs.georeferenced, metadata.model.graded)
    return (
        statistics
        if can_detect_pre_event_water(metadata)
        else replace(statistics, earlier_water_km2=None, earlier_water_share=None)
    )


type Signature = tuple[tuple[int, int] | None, ...]


def read_signature(directory: Path) -> Signature:
    """Return the size and modification time of the two main rasters, which change when `directory` is mapped again."""
    return hashing.get_file_signature(directory / "flood.tif"), hashing.get_file_signature(
        directory / "probability.tif"
    )


def _check_signature(directory: Path, expected: Signature) -> None:
    if read_signature(directory) != expected:
        raise InputError("result_changed", directory)


@dataclass(frozen=True)
class _ResultFile(InputFile):
    """A raster file of a result. `RasterReader` calls `check_unchanged` after every read."""

    result_signature: Signature = ()

    def check_unchanged(self) -> None:
        _check_signature(self.path.parent, self.result_signature)


@dataclass(frozen=True)
class Result:
    """A flood map stored in a directory, as returned by `detect` and `open_result`.

    Once its directory is mapped again, moved or deleted, every use of its rasters raises InputError.

    Attributes:
        folder: The result directory.
        record: The metadata: inputs, model and settings.
        threshold: The minimum probability of a flood pixel. It applies to all statistics, maps and exports.

    Example:
        >>> result = floodcore.open_result("run")
        >>> result.flood_area_km2, result.at(0.8).flood_area_km2
    """

    folder: Path
    record: ResultMetadata = field(repr=False)
    histogram: AreaHistogram = field(repr=False, compare=False)
    threshold: float
    _signature: Signature = field(repr=False)
    _rasters: dict[str, RasterReader] = field(default_factory=dict, repr=False, compare=False)
    _array_cache: dict[str, Array] = field(default_factory=dict, repr=False, compare=False)  # shared by every threshold

    def at(self, threshold: float) -> Result:
        """Return the same result at another `threshold`, without running the model again."""
        return replace(self, threshold=classes.threshold_to_percent(threshold) / 100)

    def check_unchanged(self) -> None:
        """Raise InputError if the directory no longer holds the map that `record` and `histogram` describe."""
        _check_signature(self.folder, self._signature)

    def get_raster(self, name: str) -> RasterReader:
        if name not in self._rasters:
            raster = RasterReader(_ResultFile(self.folder / f"{name}.tif", result_signature=self._signature))
            raster.nodata = None  # keeps "not observed" distinct from pixels outside the raster
            if not raster.grid.crs and name in ("before", "after"):
                raster.grid = self.grid.downsample(compute_preview_decimation(self.grid))
            self._rasters[name] = raster
        return self._rasters[name]

    @property
    def grid(self) -> Grid:
        return self.get_raster("flood").grid

    @functools.cached_property
    def area(self) -> shapely.Geometry | None:
        """The area of interest in the grid's pixels, or None."""
        if not self.record.has_area:
            return None
        self.check_unchanged()
        return shapely.from_wkt((self.folder / AOI_FILE).read_text("ascii"))

    @functools.cached_property
    def aoi_rasterizer(self) -> PolygonRasterizer | None:
        return None if self.area is None else PolygonRasterizer([self.area])

    @property
    def has_reference(self) -> bool:
        return self.record.inputs.reference is not None

    @property
    def is_simulated(self) -> bool:
        return bool(self.record.inputs.pre.simulated or self.record.inputs.post.simulated)

    @property
    def figures(self) -> SummaryStatistics:
        return compute_summary_statistics(self.record, self.histogram, self.threshold)

    @property
    def flood_area_km2(self) -> float | None:
        """The flooded area at `threshold`, or None without a georeference."""
        return self.figures.flood_area_km2

    @property
    def added_flood_km2(self) -> float | None:
        """The part of `flood_area_km2` that only an added source maps, or None without a georeference."""
        return self.record.compute_added_area(self.threshold) / 1e6 if self.record.inputs.georeferenced else None

    @property
    def metrics(self) -> Scores | None:
        """The accuracy scores of the radar's own map against the reference, or None without a reference."""
        return self.histogram.compute_confusion_matrix(self.threshold).compute_scores() if self.has_reference else None

    @property
    def warnings(self) -> list[Message]:
        """The warnings at `threshold`. Each is an English string with a `code` attribute."""
        return threshold_warnings.collect_warnings(self.record, self.threshold)

    @property
    def exclusion_cells(self) -> Array | None:
        """The `ExclusionClass` of each exclusion cell, or None for grayscale input, which has no dB values."""
        if self.record.inputs.bands == (GRAYSCALE_BAND,):
            return None
        if "hidden" not in self._array_cache:
            self._array_cache["hidden"] = self._read_exclusion_cells()
        return self._array_cache["hidden"]

    @property
    def stores_hidden_cells(self) -> bool:
        """Whether this result includes `EXCLUSION_FILE`. It is derived from `record`, so a missing file is an error."""
        return self.record.inputs.bands != (GRAYSCALE_BAND,) and self.record.floodcore != "0.1.0"

    @property
    def can_detect_forest(self) -> bool:
        """Whether the exclusion cells had VH, which forest detection needs. Version 0.1.0 stored only band 1."""
        bands = self.record.inputs.bands
        return "VH" in (bands if self.stores_hidden_cells else bands[:1])

    def _read_exclusion_cells(self) -> Array:
        if self.stores_hidden_cells:
            raster = self.get_raster(Path(EXCLUSION_FILE).stem)
            return np.asarray(raster.read([1], raster.grid.window)[0])
        before = self.get_raster("before")
        grayscale = before.read([1], before.grid.window)[0]
        shape = self.grid.window.get_decimated_shape(exclusion.compute_cell_size_px(self.grid))
        return exclusion.categorize_cells(
            exclusion.compute_preview_flags(grayscale, self.record.inputs.bands[0], shape)
        )

    @property
    def hidden_share(self) -> float | None:
        """The fraction of the map that is observed and dry but in the exclusion mask, where a flood may not show.

        It is estimated from the scenes only, from one pixel per sampled cell. It is None for grayscale input.
        """
        if (cells := self.exclusion_cells) is None:
            return None
        if "sample" not in self._array_cache:
            step = exclusion.compute_cell_size_px(self.grid) * math.ceil(max(cells.shape) / MAX_SAMPLE_SIZE_CELLS)
            probabilities = self.get_raster("probability").read([1], self.grid.window, step=step)[0]
            pixel_classes = self.get_raster("flood").read([1], self.grid.window, step=step)[0]
            probabilities[pixel_classes == PixelClass.EARLIER_WATER.value] = classes.PRE_EVENT_WATER
            categories = cv2.resize(cells, probabilities.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            self._array_cache["sample"] = np.stack([probabilities, categories])
        pixel_values, categories = self._array_cache["sample"]
        is_unflooded = classes.build_class_table(self.threshold) == PixelClass.NO_FLOOD_SEEN.value
        sampled_categories = categories[is_unflooded[pixel_values]]
        area_m2 = self.histogram.area_m2
        unflooded_fraction = area_m2[is_unflooded].sum() / max(area_m2.sum() - area_m2[classes.OUTSIDE_AOI], 1e-9)
        return float(unflooded_fraction * np.count_nonzero(sampled_categories) / max(sampled_categories.size, 1))

    def read_pixel_values(self, window: PixelWindow) -> Array:
        values = self.get_raster("probability").read([1], window)[0]
        values[self.get_raster("flood").read([1], window)[0] == PixelClass.EARLIER_WATER.value] = (
            classes.PRE_EVENT_WATER
        )
        if self.aoi_rasterizer:
            values[self.aoi_rasterizer.rasterize(window) == 0] = classes.OUTSIDE_AOI
        return values

    def resample_pixel_values(self, grid: Grid, window: PixelWindow) -> Array:
        """Return the pixel values on `window` of `grid`, with OUTSIDE_AOI outside the map or its area of interest."""
        if grid == self.grid:
            return self.read_pixel_values(window)
        values = self.get_raster("probability").warp(grid, window, classes.OUTSIDE_AOI).astype("uint8")
        values[self.get_raster("flood").warp(grid, window, 0) == PixelClass.EARLIER_WATER.value] = (
            classes.PRE_EVENT_WATER
        )
        values[(values == classes.UNOBSERVED) & self.compute_outside_aoi_mask(grid, window)] = classes.OUTSIDE_AOI
        return values

    def read_radar_values(self, window: PixelWindow, grid: Grid | None = None) -> Array:
        """Return the pixel values without added flood, on `window` of `grid`. Every accuracy score must use these."""
        grid = grid or self.grid
        if not self.record.added_flood:
            return self.resample_pixel_values(grid, window)
        return self._read_raster_on_grid(RADAR_VALUES_RASTER, grid, window, classes.OUTSIDE_AOI)

    def read_added_sources(self, window: PixelWindow, grid: Grid | None = None) -> Array:
        """Return the 1-based index in `record.added_flood` of each pixel that only an added source maps, or else 0."""
        if not self.record.added_flood:
            return np.zeros(window.shape, "uint8")
        numbers = self._read_raster_on_grid(ADDED_FLOOD_RASTER, grid or self.grid, window, 0)
        numbers[classes.is_flood(self.read_radar_values(window, grid), self.threshold)] = 0
        return numbers

    def _read_raster_on_grid(self, name: str, grid: Grid, window: PixelWindow, fill_value: int) -> Array:
        raster = self.get_raster(name)
        values = raster.read([1], window)[0] if grid == self.grid else raster.warp(grid, window, fill_value)
        return np.asarray(values, "uint8")

    def compute_outside_aoi_mask(self, grid: Grid, window: PixelWindow) -> Array:
        """Return which pixels in `window` of `grid` are inside the map but outside its area of interest."""
        source_window, step = compute_source_window(self.grid, grid, window)
        if self.area is None or not source_window.size:
            return np.zeros(window.shape, bool)
        # Not `PolygonRasterizer`, which differs from GDAL for an edge on a pixel centre, as an even `step` can cause.
        outside = np.ones(source_window.get_decimated_shape(step), "uint8")
        clipped_aoi = shapely.clip_by_rect(
            self.area, source_window.left - 1, source_window.top - 1, source_window.right + 1, source_window.bottom + 1
        )
        if polygons := [polygon for polygon in shapely.get_parts(clipped_aoi) if polygon.area]:
            transform = Affine.translation(source_window.left, source_window.top) @ Affine.scale(step)
            rasterio.features.rasterize([(polygon, 0) for polygon in polygons], out=outside, transform=transform)
        cols, rows = grid.map_pixels_to(window, self.grid)
        cols = np.floor(cols + 0.501).astype(int) - source_window.left
        rows = np.floor(rows + 0.501).astype(int) - source_window.top
        is_on_map = (cols >= 0) & (cols < source_window.shape[1]) & (rows >= 0) & (rows < source_window.shape[0])
        nearest = (rows // step).clip(0, outside.shape[0] - 1), (cols // step).clip(0, outside.shape[1] - 1)
        return np.asarray(is_on_map & (outside[nearest] > 0))

    def read_flood_mask(self, window: PixelWindow) -> Array:
        return classes.is_flood(self.get_raster("probability").read([1], window)[0], self.threshold)

    def read_labels(self, window: PixelWindow) -> Array | None:
        return self.get_raster("reference").read([1], window)[0].view(np.int8) if self.has_reference else None

    # `rendering` is a higher layer than `results`, so the next three methods import it lazily.

    def to_xarray(self) -> xarray.Dataset:
        """Load the full map as the variables `flood` and `probability`, with the values of their GeoTIFFs.

        Example:
            >>> result = floodcore.open_result("run")
            >>> (result.to_xarray().flood == 1).sum()
        """
        from floodcore.rendering import notebook

        return cast("xarray.Dataset", notebook.to_xarray(self))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the map and its legend with Matplotlib, in the CRS of the result.

        Args:
            ax: The axes to draw on. By default, those of a new figure.

        Example:
            >>> result = floodcore.open_result("run")
            >>> result.plot().figure.savefig("map.png")
        """
        from floodcore.rendering import notebook

        return cast("Axes", notebook.plot_result(self, ax))

    def _repr_html_(self) -> str:
        from floodcore.rendering import notebook

        return notebook.render_html(self)


ResultLike = Result | PathLike


def read_result(directory: Path) -> Result:
    """Return the result in `directory`, reading only result.json and without validating the rasters."""
    if not (directory / METADATA_FILE).exists() and not (directory / "probability.tif").exists():
        raise InputError("not_a_result", directory)
    signature = read_signature(directory)  # before the record, so that a concurrent replacement is detected
    try:
        data = filesystem.read_json(directory / METADATA_FILE)
        if data["format"] > FORMAT_VERSION:
            raise InputError("newer_result", directory)
        if "messages" not in data:  # version 0.1.0 stored only the warning texts
            data["messages"] = [Message("as_written", text=text).to_json() for text in data["warnings"]]
        metadata = serialization.from_json(data, ResultMetadata)
        histogram = AreaHistogram.from_json(
            serialization.from_json(data["tally"], dict[int, tuple[float, int, int, int]])
        )
        return Result(
            directory, metadata, histogram, classes.threshold_to_percent(metadata.settings.threshold) / 100, signature
        )
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError("result_damaged", directory, file=METADATA_FILE) from error


def _check_files(result: Result) -> None:
    """Raise InputError if a file of `result` is missing or corrupt. Reading a COG's last block detects truncation."""
    names = [name for name in RASTER_NAMES if name != "reference" or result.has_reference]
    names += ADDED_RASTER_NAMES if result.record.added_flood else ()
    for name in names + [Path(EXCLUSION_FILE).stem] * result.stores_hidden_cells:
        try:
            raster = result.get_raster(name)
            height, width = raster.grid.window.shape
            raster.read([1], PixelWindow(height - 1, width - 1, height, width))
            raster.close()
        except InputError as error:
            raise InputError("result_damaged", result.folder, file=f"{name}.tif") from error
    try:
        shapely.prepare(result.area)
    except (OSError, ValueError, shapely.errors.ShapelyError) as error:
        raise InputError("result_damaged", result.folder, file=AOI_FILE) from error


def open_result(folder: PathLike) -> Result:
    """Open a stored result.

    Args:
        folder: The directory that `detect` or `correct` wrote.

    Raises:
        InputError: If `folder` is not a result, or any of its files is missing or damaged.

    Example:
        >>> floodcore.open_result("run").flood_area_km2
    """
    folder = Path(folder).absolute()
    if not (folder / METADATA_FILE).exists():
        filesystem.recover_interrupted_writes(folder.resolve().parent)
    result = read_result(folder)
    _check_files(result)
    return result


def to_result(result: ResultLike) -> Result:
    if not isinstance(result, Result):
        return open_result(result)
    result.check_unchanged()
    return result
