"""Preprocess the raw GRD products of a pair onto one grid, so that the pair can be mapped."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.geo.window import PixelWindow
from floodcore.io import files, limits
from floodcore.layers.config import DemUnits
from floodcore.messages.catalog import Message
from floodcore.preprocessing import pipeline, safe
from floodcore.preprocessing.heights import DemDatum
from floodcore.preprocessing.safe import Slice
from floodcore.results import writer
from floodcore.results.result import Result
from floodcore.scenes import validation
from floodcore.scenes.arrays import SceneInput
from floodcore.scenes.autodetect.filenames import Acquisition
from floodcore.scenes.options import Override, Reading
from floodcore.types import Paths
from floodcore.utils.progress import ProgressCallback, ignore_progress, scale_progress

PREPROCESSING_PROGRESS_FRACTION = 0.8  # of the progress of preprocessing and mapping together


@dataclass(frozen=True)
class DemSource:
    """The DEM for terrain correction. `datum` and `units` override what its files state."""

    paths: Paths | None = None
    datum: DemDatum | None = None
    units: DemUnits | None = None


def _to_items(scene_input: SceneInput) -> list[Any]:
    return (
        list(scene_input) if isinstance(scene_input, Sequence) and not isinstance(scene_input, str) else [scene_input]
    )


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_raw_item(item: Any) -> bool:
    return _is_path(item) and safe.is_raw_product(item)


def has_raw_products(*scene_inputs: SceneInput) -> bool:
    return any(_is_raw_item(item) for scene_input in scene_inputs for item in _to_items(scene_input))


@dataclass(frozen=True)
class RawInput:
    """The `pre` or `post` argument of `detect`, split into raw passes and the scenes that need no preprocessing."""

    paths: list[Path]
    passes: list[list[Slice]]  # oldest first
    other_items: list[Any]

    @staticmethod
    def open(scene_input: SceneInput) -> RawInput:
        items = _to_items(scene_input)
        paths = list(filter(_is_path, items))
        raw_paths = list(filter(_is_raw_item, items))
        other_items = [item for item in items if not _is_raw_item(item)]
        files.collect_files(list(filter(_is_path, other_items)))  # raises for a missing file or a damaged zip
        return RawInput(files.to_path_list(paths), safe.open_passes(raw_paths) if raw_paths else [], other_items)

    @property
    def name(self) -> str:
        return files.describe_paths(self.paths)

    @property
    def footprint(self) -> shapely.Geometry | None:
        """The union of the passes in degrees, or None if `other_items` may cover more."""
        if self.other_items:
            return None
        footprints = list(map(safe.get_footprint, self.passes))
        return shapely.union_all([_align_longitudes(footprint, footprints[0]) for footprint in footprints])

    def select_override(self, override: Override) -> Override:
        """Return `override` without the units, bands and scale if every scene is preprocessed, and so states them."""
        return override if self.other_items else Override(date=override.date)


def _align_longitudes(shape: shapely.Geometry, other_shape: shapely.Geometry) -> shapely.Geometry:
    """Return `shape` shifted by a multiple of 360 degrees to within 180 degrees of `other_shape`."""
    shift = 360 * round((other_shape.centroid.x - shape.centroid.x) / 360)
    return shapely.transform(shape, lambda coordinates: coordinates + (shift, 0))


@dataclass(frozen=True)
class PreprocessedPair:
    """The `pre`, `post` and `reading` arguments of `detect`, with each raw pass replaced by a GeoTIFF."""

    pre: list[Any]
    post: list[Any]
    reading: Reading
    warnings: list[Message]

    def add_warnings(self, result: Result) -> Result:
        """Store the preprocessing warnings in `result`, and return the updated result."""
        return writer.update_metadata(result, replace(result.record, messages=result.record.messages + self.warnings))


@dataclass(frozen=True)
class RawPair:
    """A pair with at least one raw product, validated from the annotations alone."""

    pre: RawInput
    post: RawInput
    reading: Reading

    @staticmethod
    def open(pre: SceneInput, post: SceneInput, reading: Reading) -> RawPair:
        raw_pair = RawPair(RawInput.open(pre), RawInput.open(post), reading)
        raw_pair._validate()
        return raw_pair

    def _validate(self) -> None:
        pair_name = f"{self.pre.name} and {self.post.name}"
        pre_days, post_days = (
            [str(slices[0].start_time.date()) for slices in raw_input.passes] for raw_input in (self.pre, self.post)
        )
        if len(post_days) > 1:
            raise InputError("several_raw_passes", self.post.name, first=post_days[0], last=post_days[-1])
        if len(pre_days) > limits.MAX_DATES:
            raise InputError("too_many_dates", self.pre.name, most=limits.MAX_DATES)
        if pre_days and post_days:
            validation.check_date_order(
                self.reading.pre.date or pre_days[-1],
                self.reading.post.date or post_days[0],
                pair_name,
                self.reading.any_order,
            )
        if not self.footprint.area:
            raise InputError("no_overlap", pair_name)

    @property
    def passes(self) -> list[list[Slice]]:
        return self.pre.passes + self.post.passes

    @property
    def has_different_orbits(self) -> bool:
        acquisitions = [
            Acquisition(first.start_time, True, first.relative_orbit, first.direction) for first, *_ in self.passes
        ]
        return any(validation.has_different_orbits(acquisition, acquisitions[-1]) for acquisition in acquisitions)

    @property
    def footprint(self) -> shapely.Geometry:
        """The ground in degrees that both dates may observe. Its longitudes are continuous across the antimeridian."""
        footprint = safe.get_footprint(self.passes[-1])
        if (other_footprint := self.pre.footprint) is None or not self.post.passes:
            return footprint if other_footprint is None else other_footprint
        return footprint & _align_longitudes(other_footprint, footprint)

    def derive_grid(self, dem: DemSource, area: Paths | None = None) -> Grid:
        """Return the grid of the latest raw pass, cropped to `dem`, `area` and the ground that both dates cover."""
        if not dem.paths:
            raise InputError("raw_needs_dem", (self.post if self.post.passes else self.pre).name)
        grid = pipeline.derive_grid(self.passes[-1], dem.paths, area)
        longitudes, latitudes = shapely.get_coordinates(shapely.segmentize(self.footprint, 0.01)).T
        window = PixelWindow.from_points(*grid.to_pixels(longitudes, latitudes, LONLAT_CRS)) & grid.window
        if not window.size:
            raise InputError("no_overlap", f"{self.pre.name} and {self.post.name}")
        return grid.crop(window)

    def preprocess(
        self,
        dem: DemSource,
        output_directory: Path,
        area: Paths | None = None,
        scheduler: str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> PreprocessedPair:
        """Write one GeoTIFF for each raw pass to `output_directory`, all on one grid."""
        grid = self.derive_grid(dem, area)
        output_directory.mkdir(parents=True, exist_ok=True)
        paths: list[Path] = []
        warnings: list[Message] = []
        pass_count = len(self.passes)
        for index, slices in enumerate(self.passes):
            role = "pre" if index < len(self.pre.passes) else "post"
            paths.append(output_directory / f"{role}_{slices[0].start_time:%Y%m%dT%H%M%S}_gamma0.tif")
            pipeline.preprocess_slices(
                slices,
                dem.paths,
                paths[-1],
                grid=grid,
                dem_datum=dem.datum,
                dem_units=dem.units,
                scheduler=scheduler,
                progress=scale_progress(progress, index / pass_count, (index + 1) / pass_count),
                on_warning=warnings.append,
            )
        return PreprocessedPair(
            self.pre.other_items + paths[: len(self.pre.passes)],
            self.post.other_items + paths[len(self.pre.passes) :],
            replace(
                self.reading,
                pre=self.pre.select_override(self.reading.pre),
                post=self.post.select_override(self.reading.post),
            ),
            list(dict.fromkeys(warnings)),
        )

    def record_source_paths(self, result: Result) -> Result:
        """Store the input paths in `result` instead of those of temporary GeoTIFFs, and return the updated result."""
        inputs = result.record.inputs
        pre, post = (
            replace(metadata, name=raw_input.name, paths=list(map(str, raw_input.paths)))
            if raw_input.passes
            else metadata
            for metadata, raw_input in ((inputs.pre, self.pre), (inputs.post, self.post))
        )
        return writer.update_metadata(result, replace(result.record, inputs=replace(inputs, pre=pre, post=post)))
