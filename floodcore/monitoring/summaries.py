"""The passes of one row of the overview, and their summary, which is cached on disk."""

import contextlib
import functools
import importlib.metadata
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from floodcore.analysis.default_corrections import apply_default_corrections
from floodcore.analysis.exposure.impact import impact
from floodcore.analysis.overview import PassSummary
from floodcore.analysis.temporal import change, trend
from floodcore.analysis.temporal.stack import parse_pass_dates
from floodcore.errors import InputError
from floodcore.geo import mercator
from floodcore.io import files
from floodcore.layers.config import Layers
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import ENGLISH, use_locale
from floodcore.models import DEFAULT_MODEL
from floodcore.presentation import summary
from floodcore.presentation.provenance import collect_layer_credits
from floodcore.rendering import raster
from floodcore.results.result import METADATA_FILE, Result, open_result, read_result
from floodcore.service.events.runs import EventRun, list_event_runs
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks import analysis, timeline
from floodcore.utils import filesystem, hashing, serialization

CACHE_DIRECTORY_NAME = "overview"
CACHE_LIFETIME_S = 7 * 24 * 3600  # since the last use
THUMBNAIL_SIZE_PX = 256
MAX_CHECK_FIRST_ROWS = 5


def load_cached[Value](directory: Path, key: object, value_type: type[Value], compute: Callable[[], Value]) -> Value:
    """Return the value that is cached in `directory` under `key`. On a miss, call `compute` and store its result."""
    path = directory / f"{hashing.compute_digest(_get_version(), key, length=24)}.json"
    with contextlib.suppress(OSError, ValueError):
        os.utime(path)
        return serialization.from_json(filesystem.read_json(path), value_type)
    value = compute()
    with contextlib.suppress(OSError):  # a full or read-only disk must not hide a flood
        filesystem.write_json(path, serialization.to_json(value))
    return value


@functools.cache
def _get_version() -> str:
    return importlib.metadata.version("floodcore")


def remove_expired_entries(cache_directory: Path) -> None:
    for path in cache_directory.glob("*.json"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > CACHE_LIFETIME_S:
                path.unlink()


def select_event_passes(event: FloodEvent) -> list[EventRun]:
    """Return one readable run for each pass of `event`, by date. The default model takes precedence."""
    if not (runs := list_event_runs(event)[::-1]):
        return []
    default_runs = (run for run in runs if run.unverified_result.record.model.name == DEFAULT_MODEL)
    return timeline.select_pass_runs(next(default_runs, runs[0]))


@dataclass(frozen=True)
class PassSource:
    """The maps of an event, with its corrections, or else the maps in the directory of a watched area."""

    directories: Sequence[Path]
    layers: Layers
    cache_directory: Path
    event: FloodEvent | None = None

    @staticmethod
    def from_event(event: FloodEvent) -> PassSource:
        directories = list(map(event.workspace.get_result_directory, event.state.maps))
        cache_directory = event.workspace.root / CACHE_DIRECTORY_NAME
        return PassSource(directories, EventRun(event, "").get_layers(), cache_directory, event)

    @functools.cached_property
    def cache_key(self) -> str:
        state = self.event.state if self.event else None
        paths = [
            directory / name
            for directory in self.directories
            for name in (METADATA_FILE, "flood.tif", "probability.tif")
        ]
        paths += [path for paths in self.layers.get_provided_paths().values() for path in files.to_path_list(paths)]
        return hashing.compute_digest(state, self.layers, paths, list(map(hashing.get_file_signature, paths)))

    @functools.cached_property
    def readable_results(self) -> list[Result]:
        results = []
        for directory in self.directories:
            with contextlib.suppress(InputError):
                results.append(read_result(directory))
        return results

    @functools.cached_property
    def unverified_passes(self) -> list[Result]:
        """The result of each pass by date, without corrections. Raises InputError if no map is readable."""
        if not self.readable_results:
            return [read_result(self.directories[-1])]
        return (
            [run.unverified_result for run in select_event_passes(self.event)] if self.event else self.readable_results
        )

    def open_pass(self, unverified_result: Result) -> Result:
        """Return the corrected result for one of `unverified_passes`."""
        if self.event:
            return analysis.compute_corrected_result(EventRun(self.event, unverified_result.folder.name))
        return apply_default_corrections(open_result(unverified_result.folder), self.layers)

    def load_summary(self) -> PassSummary:
        return load_cached(self.cache_directory, self.cache_key, PassSummary, lambda: _summarize_last_pass(self))


def _measure_change(source: PassSource, last_pass: Result) -> tuple[trend.FloodChange | None, list[Message]]:
    passes = [result for result in source.unverified_passes if result.record.inputs.georeferenced]
    if len(passes) < 2:
        return None, []
    if not parse_pass_dates(passes):
        return None, [Message("order_unknown")]
    try:
        earlier_passes = list(map(source.open_pass, passes[-trend.count_trend_passes(passes) : -1]))
        flood_change = trend.measure_flood_change([*earlier_passes, last_pass])
    except InputError as error:
        return None, [error.message]
    return flood_change, change.find_mismatches(earlier_passes[-1], last_pass)


@use_locale(ENGLISH)  # credits are in the providers' own wording
def _summarize_last_pass(source: PassSource) -> PassSummary:
    result = source.open_pass(source.unverified_passes[-1])
    statistics = result.figures
    pass_summary = PassSummary(
        version=source.cache_key,
        unreadable_map_count=len(source.directories) - len(source.readable_results),
        date=result.record.inputs.post.date,
        pass_count=len(source.unverified_passes),
        is_simulated=result.is_simulated,
        flood_share=statistics.flood_share,
        unobserved_share=statistics.unobserved_share,
        warnings=summary.collect_result_warnings(apply_default_corrections(result, source.layers)),
    )
    if not result.grid.crs or statistics.flood_share is None:
        return pass_summary
    flood_change, warnings = _measure_change(source, result)
    # The overview reports no assets, and these are the slowest layers to read.
    layers = replace(source.layers, buildings=None, facilities=None, roads=None, field_reports=None, optical=None)
    try:
        flood_impact = impact(result, layers)
        warnings += [warning for warning in flood_impact.warnings if warning.code.startswith("population")]
    except InputError as error:
        layers = Layers()
        flood_impact = impact(result, layers)
        warnings.append(Message("layers_not_counted", reason=error.message))
    area_totals, population = flood_impact.totals["area_km2"], flood_impact.totals.get("people")
    extents_km2 = [other.figures.observed_km2 or 0 for other in source.unverified_passes]
    missing_fraction = 1 - extents_km2[-1] / max(*extents_km2, 1e-9)
    view = mercator.fit_view_to_grid(result.grid, THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX)
    return replace(
        pass_summary,
        unobserved_share=max(statistics.unobserved_share, missing_fraction),
        hidden_share=area_totals["hidden"] / area_totals["mapped"],
        flood_area_km2=statistics.flood_area_km2,
        people=population["flooded"] if population and population["mapped"] else None,
        check_first=flood_impact.check_first[:MAX_CHECK_FIRST_ROWS],
        change=flood_change,
        bounds=result.grid.lonlat_bounds,
        pixel_m=result.grid.pixel_m,
        warnings=pass_summary.warnings + warnings,
        credits=[] if result.is_simulated else [summary.DATA_CREDIT, *collect_layer_credits([result], layers)],
        thumbnail=raster.encode_png(raster.render_overlay([result], raster.DEFAULT_LAYERS, view)),
    )
