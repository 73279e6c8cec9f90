"""Flood from a source other than the radar, merged into the pixel values of a corrected result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from floodcore.errors import InputError
from floodcore.geo import geometry
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.io import files
from floodcore.io.cog import PyramidLevel, open_cog_writer
from floodcore.io.vector import reader
from floodcore.layers.reference.reader import ReferenceLabels, open_reference
from floodcore.layers.reference.vector import ANY_WATER, FLOOD
from floodcore.results.classes import (
    ADDED_FLOOD_CLASS,
    ADDED_FLOOD_VALUE,
    OUTSIDE_AOI,
    PRE_EVENT_WATER,
    build_probability_colormap,
)
from floodcore.results.histogram import AreaHistogram
from floodcore.results.metadata import AddedFloodMetadata
from floodcore.results.result import ADDED_FLOOD_RASTER, RADAR_VALUES_RASTER, Result
from floodcore.results.window import WindowResult
from floodcore.types import Array, Paths

MAX_SOURCES = 254  # a source number is one byte


@dataclass(frozen=True)
class FloodSource:
    """Polygons or a mask of flood. An empty `source` is replaced by the file name."""

    paths: Paths
    source: str = ""
    date: str | None = None


def _open_labels(paths: Paths, grid: Grid) -> ReferenceLabels:
    try:
        return open_reference(paths, grid, accepts_points=False)
    except InputError as error:
        if error.code == "reference_off_scenes":
            raise InputError("added_flood_empty", files.describe_paths(paths)) from error
        raise


class FloodMerger:
    """Merges `sources` into each window of `result`, after its stored sources unless `keeps_stored` is false."""

    def __init__(self, result: Result, sources: Sequence[FloodSource], keeps_stored: bool) -> None:
        self.result = result
        self.stored_entries = (result.record.added_flood or []) if keeps_stored else []
        if len(self.stored_entries) + len(sources) > MAX_SOURCES:
            raise InputError("too_many_flood_sources", result.record.title, count=MAX_SOURCES)
        self.labels = [_open_labels(source.paths, result.grid) for source in sources]
        self.entries = self.stored_entries + [
            AddedFloodMetadata(" ".join(source.source.split()) or labels.name, source.date, labels.paths)
            for source, labels in zip(sources, self.labels, strict=True)
        ]
        self.histograms = [AreaHistogram() for _ in self.entries]
        self.has_flood = [False] * len(self.labels)

    def _read_source_numbers(self, window: PixelWindow) -> Array:
        """Return the 1-based index in `entries` of each pixel's source, or 0. The last source takes precedence."""
        numbers = np.zeros(window.shape, "uint8")
        if self.stored_entries:
            numbers = self.result.get_raster(ADDED_FLOOD_RASTER).read([1], window)[0]
        for index, labels in enumerate(self.labels):
            is_flooded = np.isin(labels.read(window), (FLOOD, ANY_WATER))
            numbers[is_flooded] = len(self.stored_entries) + index + 1
            self.has_flood[index] |= bool(is_flooded.any())
        return numbers

    def _merge_window(
        self, radar: WindowResult, number_raster: PyramidLevel, radar_raster: PyramidLevel
    ) -> WindowResult:
        grid, window = self.result.grid, radar.window
        numbers = self._read_source_numbers(window)
        numbers[np.isin(radar.pixel_values, (PRE_EVENT_WATER, OUTSIDE_AOI))] = 0
        number_raster.write(numbers, window)
        radar_raster.write(radar.pixel_values, window)
        for number in np.unique(numbers[numbers > 0]).tolist():
            covered_values = np.where(numbers == number, radar.pixel_values, np.uint8(OUTSIDE_AOI))
            self.histograms[number - 1] += AreaHistogram.from_pixels(grid, window, covered_values)
        pixel_values = np.where(numbers > 0, np.uint8(ADDED_FLOOD_VALUE), radar.pixel_values)
        area_m2 = AreaHistogram.from_pixels(grid, window, pixel_values).area_m2
        # The label counts stay those of the radar, so that added flood cannot change an accuracy score.
        return replace(radar, pixel_values=pixel_values, histogram=replace(radar.histogram, area_m2=area_m2))

    @contextmanager
    def merge_windows(self, directory: Path, windows: Iterator[WindowResult]) -> Iterator[Iterator[WindowResult]]:
        """Yield `windows` with the flood added, and write the source numbers and the radar's values to `directory`."""
        if not self.entries:
            yield windows
            return
        grid = self.result.grid
        colours = dict.fromkeys(range(1, MAX_SOURCES + 1), ADDED_FLOOD_CLASS[1])
        radar_colours = build_probability_colormap()  # with colours, overviews are sampled and not averaged
        with (
            open_cog_writer(directory / f"{ADDED_FLOOD_RASTER}.tif", grid=grid, colours=colours, nodata=0) as numbers,
            open_cog_writer(directory / f"{RADAR_VALUES_RASTER}.tif", grid=grid, colours=radar_colours) as radar_values,
        ):
            yield (self._merge_window(window, numbers, radar_values) for window in windows)
        for labels, has_flood in zip(self.labels, self.has_flood, strict=True):
            if not has_flood:
                raise InputError("added_flood_empty", labels.name)

    def build_metadata(self) -> list[AddedFloodMetadata] | None:
        """Return the metadata of each source after `merge_windows`, or None without any."""
        return [
            replace(
                entry,
                area_by_radar_value={
                    value: round(float(histogram.area_m2[value]), 3)
                    for value in np.flatnonzero(histogram.area_m2).tolist()
                    if value != OUTSIDE_AOI
                },
            )
            for entry, histogram in zip(self.entries, self.histograms, strict=True)
        ] or None


def write_added_flood_labels(result: Result, path: Path) -> None:
    """Write the added flood of `result` to the GeoJSON file `path`, as polygons with the label "flooded"."""
    grid, features = result.grid, []
    for window in grid.window.iter_tiles():
        mask = result.get_raster(ADDED_FLOOD_RASTER).read([1], window)[0] > 0
        transform = Affine.translation(window.left, window.top)
        for outline, _ in rasterio.features.shapes(mask.view("uint8"), mask, transform=transform):
            shape = shapely.geometry.shape(outline)
            shape = geometry.to_world(np.array([shape]), grid)[0] if grid.crs else shape
            features.append(
                {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"label": "flooded"}}
            )
    reader.write_geojson(path, features, bool(grid.crs))
