"""Map one pass of a watched area against its baseline, decide whether it is dry, and store its record."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from floodcore.analysis.corrections import Corrections, correct
from floodcore.catalog import bounding_box
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.fetch import download_layer
from floodcore.catalog.passes import SatellitePass
from floodcore.catalog.providers import registry
from floodcore.catalog.providers.base import LayerRequest
from floodcore.errors import InputError
from floodcore.inference.detection import detect
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader, close_all_rasters
from floodcore.layers.config import Layers
from floodcore.messages.catalog import Message
from floodcore.monitoring import baselines, scenes, search, status
from floodcore.monitoring.alert_rules import AlertTracker, count_people
from floodcore.monitoring.config import DEFAULT_ALERT_KM2, MonitorConfig
from floodcore.monitoring.state import AreaState, PassRecord, WatchedArea
from floodcore.results import writer
from floodcore.results.result import Result
from floodcore.scenes.options import Reading
from floodcore.utils import filesystem

LAYER_CACHE_DIRECTORY_NAME = ".cache"  # in the output directory, because neighbouring areas share population tiles
MAX_DRY_FLOOD_FRACTION = 0.002  # of the observed area
MAX_DRY_LIMIT_FRACTION = 0.5  # of the area's `alert_km2`
MIN_BASELINE_COVERAGE = 0.9  # of a pass, for its map to show that all of it is dry
MIN_BRIGHTENING = 44  # preview values, about 4 dB
MAX_BRIGHTENING_SAMPLE_PX = 2048
NO_OVERLAP_CODES = ("no_overlap", "nothing_observed", "no_common_band")


def measure_brightening_km2(result: Result) -> float:
    """Return the area that is much brighter than in the baseline, which bounds the water that has receded."""
    before, after = result.get_raster("before"), result.get_raster("after")
    window = before.grid.window
    step = -(-max(window.shape) // MAX_BRIGHTENING_SAMPLE_PX)
    before_values, after_values = (raster.read([1], window, "float32", step)[0] for raster in (before, after))
    change = np.where((before_values > 0) & (after_values > 0), after_values - before_values, 0)
    return float(np.mean(cv2.blur(change, (5, 5)) > MIN_BRIGHTENING) * window.size * before.grid.pixel_m**2 / 1e6)


class PassMapper:
    """Processes the passes of one area in one run. The caller holds the area's lock."""

    def __init__(self, config: MonitorConfig, area: WatchedArea, state: AreaState) -> None:
        self.config = config
        self.area = area
        self.scene_store = scenes.SceneStore(area.directory, Catalogue(config.catalog), state.bbox)
        self.warnings: list[Message] = []
        self.failures: list[Message] = []  # which did not prevent a map
        self._requested_layers: set[str] = set()

    @property
    def layers(self) -> Layers:
        """The downloaded layers that affect an alert."""
        paths = registry.find_fetched_layers(self.area.directory)
        paths = {name: path for name, path in paths.items() if name in self.config.layers}
        return Layers(population=paths.get("population"), dem=paths.get("dem"), land_cover=paths.get("land_cover"))

    def _warn(self, reason: Message) -> None:
        self.warnings.append(Message("as_written", subject=self.area.name, text=reason))

    def _download_layers(self, names: Sequence[str], state: AreaState, record: PassRecord) -> None:
        scene_path = max((self.scene_store.directory / record.scene).glob("*.tif"))
        with contextlib.closing(RasterReader(InputFile(scene_path))) as raster:
            cache_directory = self.config.output_directory / LAYER_CACHE_DIRECTORY_NAME
            request = LayerRequest(raster.grid, record.day, self.config.catalog, cache_directory, lambda fraction: None)
        for name in names:
            path = self.area.directory / registry.LAYERS_DIRECTORY / registry.LAYER_PROVIDERS[name].file
            _, warnings = download_layer(name, state.bbox, request, path)
            for warning in warnings:
                self._warn(warning)
            if name != "optical":
                state.layer_warnings[name] = warnings

    def _download_missing_layers(self, state: AreaState, record: PassRecord) -> None:
        """Request each missing layer once in a run. The optical image is of one day, so it waits for an alert."""
        excluded_names = {"optical", *self._requested_layers, *registry.find_fetched_layers(self.area.directory)}
        if names := [name for name in self.config.layers if name not in excluded_names]:
            self._requested_layers.update(names)
            self._download_layers(names, state, record)

    def _compare(self, baseline: Sequence[PassRecord], record: PassRecord, directory: Path) -> Result | None:
        """Return the slope-corrected map of `record`, in `directory`. None if `baseline` observes none of it."""
        if not baseline:
            return None
        pre, post = self.scene_store.get_pair(baseline, record)
        reading = Reading(any_order=baseline[0].time > record.time)
        try:
            result = detect(pre, post, directory / "detected", reading=reading, title=self.area.name)
        except InputError as error:
            if error.code == "after_in_baseline":  # a catalogue can serve the same pixels for two dates
                return self._compare(baseline[:1], record, directory)
            if error.code in NO_OVERLAP_CODES:
                return None
            raise
        if dem := self.layers.dem:
            try:
                return correct(result, directory / "corrected", Corrections(dem=dem))
            except InputError as error:
                self._warn(error.message)
        return result

    def _get_dry_limit_km2(self, result: Result) -> float:
        """Return the flood area below which `result` counts as dry, since every map has some false positives."""
        alert_km2 = self.area.config.alert_km2 or DEFAULT_ALERT_KM2
        return min(MAX_DRY_FLOOD_FRACTION * (result.figures.observed_km2 or 0), MAX_DRY_LIMIT_FRACTION * alert_km2)

    def _is_dry(self, result: Result) -> bool:
        return (result.flood_area_km2 or 0) <= self._get_dry_limit_km2(result)

    def _screen_with_other_track(self, record: PassRecord, records: Sequence[PassRecord], directory: Path) -> float:
        """Return the possible flood in km² of a pass that its own track cannot judge, or 0 if it appears dry."""
        result = self._compare(baselines.select_other_track_baseline(record, records), record, directory / "screened")
        return 0.0 if not result or self._is_dry(result) else result.flood_area_km2 or 0.0

    def _find_flooded_members(
        self, baseline: Sequence[PassRecord], record: PassRecord, result: Result, directory: Path
    ) -> list[PassRecord]:
        """Return the newest passes of `baseline` that are flooded in comparison with the later, dry `record`.

        A flood that began before the first known pass shows only in this direction, once it has receded.
        """
        dry_limit_km2 = self._get_dry_limit_km2(result)
        flooded_members: list[PassRecord] = []
        for member in baseline if measure_brightening_km2(result) > dry_limit_km2 / 2 else ():
            # A member with a dry map of its own needs stronger evidence.
            limit_km2 = (self.area.config.alert_km2 or DEFAULT_ALERT_KM2) if member.status == "mapped" else 0
            reverse_result = self._compare([record], member, directory / "reversed")
            if not reverse_result or (reverse_result.flood_area_km2 or 0) <= max(limit_km2, dry_limit_km2):
                break
            flooded_members.append(member)
        return flooded_members

    def _create_record(self, satellite_pass: SatellitePass, state: AreaState) -> PassRecord:
        """Download `satellite_pass`, and return its record before any comparison."""
        scene = scenes.build_scene_name(satellite_pass)
        valid_footprint = scenes.measure_footprint(self.scene_store.download_scene(satellite_pass, scene), state.bbox)
        tracks = [other.track for other in state.passes if search.is_same_track(other, satellite_pass)]
        record = PassRecord(
            time=satellite_pass.time,
            track=tracks[0] if tracks else max((other.track for other in state.passes), default=0) + 1,
            orbit=satellite_pass.orbit,
            direction=satellite_pass.direction,
            footprint=shapely.to_wkt(
                shapely.set_precision((satellite_pass.footprint & valid_footprint).buffer(0), 1e-6)
            ),
            coverage=satellite_pass.coverage,
            scene=scene,
            collection=satellite_pass.catalogue.collection,
            status="reference" if satellite_pass.day < self.area.config.since else "no_baseline",
        )
        if not (earlier_revision := search.find_pass(satellite_pass, state.passes)):
            return record
        return replace(
            earlier_revision,
            footprint=record.footprint,
            coverage=record.coverage,
            scene=scene,
            collection=record.collection,
            status=record.status,
            revision=earlier_revision.revision + 1,
            flood_area_km2=None,
            is_reported=False,
        )

    def _count_people(self, record: PassRecord, result: Result) -> None:
        totals = None
        try:
            totals = count_people(result, self.layers)
        except InputError as error:
            self._warn(error.message)
        record.people = totals["flooded"] if totals else None
        record.check_first_people = totals["hidden_beside_flood"] if totals else 0.0
        if self.area.config.alert_people and not totals:
            km2_limit = self.area.config.alert_km2 or DEFAULT_ALERT_KM2
            self.failures.append(Message("population_missing", area_km2=km2_limit))

    def _store_map(self, record: PassRecord, result: Result, state: AreaState, records: Sequence[PassRecord]) -> None:
        """Count the impact of `result`, evaluate its alert, and move it to the directory of `record`."""
        bbox_area = bounding_box.to_geometry(state.bbox).area
        footprint_fraction = baselines.parse_footprint(record.footprint).area / bbox_area
        footprint_km2 = footprint_fraction * bounding_box.compute_area_km2(state.bbox)
        record.status, record.flood_area_km2 = "mapped", result.flood_area_km2
        record.observed_fraction = min((result.figures.observed_km2 or 0) / footprint_km2, 1)
        self._count_people(record, result)
        other_maps = [other for other in records if other.status == "mapped"]
        AlertTracker(self.area, self.layers).add_map(record, result, other_maps)
        if record.is_alerted:
            record.is_dry = False
            if "optical" in self.config.layers and all(other.time < record.time for other in other_maps):
                self._download_layers(["optical"], state, record)
        layer_warnings = [warning for name in self.config.layers for warning in state.layer_warnings.get(name, ())]
        writer.update_metadata(result, replace(result.record, messages=[*result.record.messages, *layer_warnings]))
        close_all_rasters()  # Windows cannot rename an open file
        filesystem.move_directory(result.folder, self.area.get_map_directory(record))

    def _examine_pass(self, record: PassRecord, state: AreaState, records: list[PassRecord], directory: Path) -> None:
        """Complete `record` by comparing it with the area's other `records`."""
        self._download_missing_layers(state, record)
        baseline = baselines.select_baseline(record, records)
        record.baseline = [other.scene for other in baseline]
        result = self._compare(baseline, record, directory)
        # An earlier revision may have been found flooded by a later pass, which this comparison cannot show.
        record.is_dry = record.is_dry is not False and (not result or self._is_dry(result))
        if result and record.is_dry:
            for member in self._find_flooded_members(baseline, record, result, directory):
                member.is_dry = False
                if member.status == "no_baseline":  # it was never shown to be dry, so the map is void
                    result = None
        if record.status == "reference":
            return
        is_unverified = not result or baselines.compute_overlap_fraction(record, baseline) < MIN_BASELINE_COVERAGE
        if record.is_dry and is_unverified and (flood_km2 := self._screen_with_other_track(record, records, directory)):
            record.is_dry, record.flood_area_km2 = None, flood_km2
        if result:
            self._store_map(record, result, state, records)

    def process_pass(self, satellite_pass: SatellitePass, state: AreaState) -> None:
        """Add `satellite_pass` to `state`. Writing the state commits it; a kill before that repeats the pass."""
        earlier_revision = search.find_pass(satellite_pass, state.passes)
        records = [other for other in state.passes if other is not earlier_revision]
        record = self._create_record(satellite_pass, state)
        if baselines.parse_footprint(record.footprint).is_empty:
            record.status, record.is_dry = "unusable", None
            self.warnings.append(Message("pass_empty", subject=self.area.name, day=record.day))
        else:
            with filesystem.temporary_directory(self.area.directory) as directory:
                self._examine_pass(record, state, records, directory)
                close_all_rasters()
        if earlier_revision and earlier_revision.status == "mapped" and record.status != "mapped":
            record = replace(earlier_revision, coverage=record.coverage, baseline=record.baseline)
        if record.status == "no_baseline":
            self.warnings.append(status.describe_unmapped_pass(self.area.name, record))
        state.passes = sorted([*records, record], key=lambda other: other.time)
        self.area.write_state(state)
        self.scene_store.delete_unused_scenes(state.passes)
        AlertTracker(self.area, self.layers).delete_unused_masks(state.passes)
