"""Map a pair, and write the result directory."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from floodcore.errors import InputError
from floodcore.geo.window import DEFAULT_WINDOW_SIZE_PX, PixelWindow
from floodcore.inference.cross_check import CrossChecker
from floodcore.inference.factory import create_predictor
from floodcore.inference.pipeline import WindowProcessor
from floodcore.inference.predictors import NetworkPredictor
from floodcore.inference.raw_pair import PREPROCESSING_PROGRESS_FRACTION, DemSource, RawPair, has_raw_products
from floodcore.inference.titles import build_default_title
from floodcore.io import files, raster
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import DemUnits
from floodcore.layers.reference.reader import open_reference
from floodcore.messages.catalog import Message
from floodcore.models import DEFAULT_MODEL, leakage
from floodcore.models.cards import CREDITS
from floodcore.models.registry import FloodModel, find_model
from floodcore.preprocessing.heights import DemDatum
from floodcore.results import classes, writer
from floodcore.results.metadata import CrossCheckCounts, DetectionSettings, InputMetadata, ModelMetadata, ResultMetadata
from floodcore.results.result import Result, read_result
from floodcore.results.window import WindowResult
from floodcore.runtime import selection
from floodcore.scenes.arrays import SceneInput
from floodcore.scenes.options import Reading
from floodcore.scenes.pair import ScenePair
from floodcore.scenes.pairing import open_pair
from floodcore.types import PathLike, Paths
from floodcore.utils import filesystem
from floodcore.utils.concurrency import get_thread_count
from floodcore.utils.paths import get_home_directory
from floodcore.utils.progress import ProgressCallback, describe_duration, ignore_progress, scale_progress

MAX_WINDOW_SIZE_PX = 4096
MAX_STRIP_CACHE_BYTES = 600 * 2**20
LONG_RUN_S = 60
# Approximate microseconds per pixel on one core, used only by `estimate_seconds`.
TILE_COST_US, SMALL_NETWORK_COST_US, CASCADE_COST_US, EXACT_COST_US = 0.19, 0.5, 2.5, 160.0


def estimate_seconds(model: FloodModel, pixel_count: float, exact: bool) -> float:
    architecture = model.architecture
    large_network_us = EXACT_COST_US if exact else CASCADE_COST_US
    microseconds = (
        large_network_us
        if architecture.uses_cascade
        else SMALL_NETWORK_COST_US
        if architecture.family == "pixel"
        else TILE_COST_US
    )
    return pixel_count * microseconds / 1e6 / get_thread_count() + (6 if architecture.uses_cascade else 1)


def _check_window(window: int) -> None:
    if window % 64 or window < 0:
        raise InputError("bad_window", f"window {window}")
    if window > MAX_WINDOW_SIZE_PX:
        raise InputError("window_too_large", f"window {window}", max_window=MAX_WINDOW_SIZE_PX)


def _plan_windows(pair: ScenePair, model: FloodModel, settings: DetectionSettings) -> tuple[list[PixelWindow], int]:
    """Return the windows, and the GDAL cache size at which each strip of a striped file is decoded only once."""
    height = width = settings.window or (
        128 if model.architecture.uses_cascade and settings.exact else DEFAULT_WINDOW_SIZE_PX
    )
    row_bytes = pair.before.row_bytes + pair.after.row_bytes
    if not settings.window and row_bytes * (height + 256) > MAX_STRIP_CACHE_BYTES:
        height, width = 512, 2048
    cache_bytes = min(raster.DEFAULT_CACHE_BYTES + row_bytes * (height + 256), MAX_STRIP_CACHE_BYTES)
    return list(pair.grid.window.iter_tiles(height, width)), cache_bytes


def _build_model_metadata(model: FloodModel, bands: tuple[str, ...]) -> ModelMetadata:
    is_probabilistic = model.architecture.family != "threshold"
    size_bytes = model.get_weights_path(bands).stat().st_size if is_probabilistic else 0
    return ModelMetadata(
        name=model.name,
        architecture=model.architecture.name,
        weights_sha256=model.compute_checksum(bands),
        graded=is_probabilistic,
        parameters=model.card.parameters,
        bytes=size_bytes,
        own_data_only=is_probabilistic and set(CREDITS).isdisjoint(model.card.credits),
    )


def _create_cross_checker(model: FloodModel, pair: ScenePair, settings: DetectionSettings) -> CrossChecker | None:
    if model.architecture.name == DEFAULT_MODEL:
        return None
    return CrossChecker(
        create_predictor(find_model(DEFAULT_MODEL), pair, settings.threshold, True, settings.device), pair
    )


class _WindowProgressTracker:
    """Reports progress and accumulates the counts for the result metadata while windows are written."""

    def __init__(self, window_count: int, device: str, progress: ProgressCallback) -> None:
        self.window_count = window_count
        self.stage = Message("mapping", device=device)
        self.progress = progress
        self.cascade_counts = Counter[str]()
        self.cross_check_counts = np.zeros((2, classes.PRE_EVENT_WATER), int)

    def track_windows(self, window_results: Iterator[WindowResult]) -> Iterator[WindowResult]:
        for completed_count, window_result in enumerate(window_results, 1):
            self.progress(
                0.95 * completed_count / self.window_count,
                self.stage if completed_count < self.window_count else Message("saving"),
            )
            self.cascade_counts.update(window_result.cascade_counts)
            if window_result.cross_check_counts is not None:
                self.cross_check_counts += window_result.cross_check_counts
            yield window_result


def create_run_path(parent: Path | None = None) -> Path:
    return (parent or get_home_directory() / "runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def detect(
    pre: SceneInput,
    post: SceneInput,
    out: PathLike | None = None,
    model: str | Path | FloodModel = DEFAULT_MODEL,
    reference: Paths | None = None,
    area: Paths | None = None,
    exact: bool = False,
    *,
    threshold: float = classes.DEFAULT_THRESHOLD,
    device: str = "auto",
    window: int = 0,
    reading: Reading | None = None,
    pre_date: date | str | None = None,
    post_date: date | str | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
    title: str | None = None,
    dem: Paths | None = None,
    dem_datum: DemDatum | None = None,
    dem_units: DemUnits | None = None,
) -> Result:
    """Map the flood between a before and an after scene.

    Args:
        pre: The scene before the flood: files, directories, zips, open rasterio datasets, xarray objects, or NumPy
            arrays of (band, row, column). Several dates of the same area form one baseline.
        post: The scene after the flood, in any of the same forms.
        out: The result directory. By default, a new one among the app's past runs.
        model: A model, its name or its directory.
        reference: A flood mask or polygons to score the map against.
        area: Polygons or a mask to clip the map to.
        exact: Run a large network on every pixel, with no cascade.
        threshold: The minimum probability of a flood pixel.
        device: "auto", "cpu" or "gpu".
        window: The processing window's size in pixels, a multiple of 64 up to 4096. It does not change the map.
        reading: Read options for files that are misread or ambiguous.
        pre_date: The acquisition date of `pre`, if its files do not state it.
        post_date: The acquisition date of `post`.
        scheduler: The address of a Dask cluster to distribute the windows over.
        progress: Called with the completed fraction and the stage. It may raise an exception to cancel.
        title: A name for the map. By default, its location and date.
        dem: The elevation model, which raw Sentinel-1 GRD products need. They are preprocessed onto one grid, where
            both dates, `dem` and `area` overlap. The preprocessed scenes are temporary: use `preprocess` to keep them.
        dem_datum: What the heights of `dem` are above: "geoid" or "ellipsoid". By default geoid, unless its CRS says
            otherwise.
        dem_units: "metres" or "feet", if `dem` does not state them.

    Returns:
        The finished result.

    Example:
        >>> result = floodcore.detect(["march.tif", "april.tif", "may.tif"], "flood.tif", out="run")
        >>> result.flood_area_km2
    """
    start_time = time.monotonic()
    _check_window(window)
    reading = (reading or Reading()).override_dates(pre_date, post_date)
    settings = DetectionSettings(classes.threshold_to_percent(threshold) / 100, exact, device, window, reading)
    out = Path(out).absolute() if out else create_run_path()
    selected_model = find_model(model)
    writer.check_destination(out)
    if has_raw_products(pre, post):
        raw_pair = RawPair.open(pre, post, reading)
        with writer.translate_write_errors(out), filesystem.temporary_directory(out.parent) as scene_directory:
            preprocessed = raw_pair.preprocess(
                DemSource(dem, dem_datum, dem_units),
                scene_directory,
                area,
                scheduler,
                scale_progress(progress, 0, PREPROCESSING_PROGRESS_FRACTION),
            )
            result = detect(
                preprocessed.pre,
                preprocessed.post,
                out,
                selected_model,
                reference,
                area,
                **vars(replace(settings, reading=preprocessed.reading)),
                scheduler=scheduler,
                progress=scale_progress(progress, PREPROCESSING_PROGRESS_FRACTION, 1),
                title=title,
            )
        return raw_pair.record_source_paths(preprocessed.add_warnings(result))
    with limit_gdal_cache(), selection.warm_up_in_background(device):
        all_bands_pair = open_pair(pre, post, area, reading)
        labels = open_reference(reference, all_bands_pair.grid, all_bands_pair.after.grid) if reference else None
    pair = all_bands_pair.select_bands(selected_model.architecture.select_bands(all_bands_pair.bands))
    windows, cache_bytes = _plan_windows(pair, selected_model, settings)
    seconds = estimate_seconds(selected_model, pair.grid.window.size * pair.coverage, exact)
    is_long = seconds > LONG_RUN_S and not selection.select_device(device).is_gpu  # the estimate is for a CPU
    progress(0, Message("long_run", duration=describe_duration(seconds)) if is_long else Message("starting"))

    with limit_gdal_cache(cache_bytes), writer.stage_result_directory(out) as staging_directory:
        predictor = create_predictor(selected_model, pair, settings.threshold, exact, device, windows)
        window_processor = WindowProcessor(
            pair,
            predictor,
            labels,
            _create_cross_checker(selected_model, all_bands_pair, settings),
            all_bands_pair.bands,
        )
        compute_device = predictor.device if isinstance(predictor, NetworkPredictor) else selection.get_cpu_device()
        device_description = f"the cluster at {scheduler}" if scheduler else compute_device.description
        tracker = _WindowProgressTracker(len(windows), device_description, progress)
        with closing(window_processor.stream_windows(windows, scheduler)) as window_results:
            histogram = writer.write_rasters(
                staging_directory, pair.grid, tracker.track_windows(window_results), settings.threshold
            )
        if not histogram.area_m2[classes.is_observed(classes.PIXEL_VALUES)].any():
            raise InputError("nothing_observed", files.describe_paths(area) if area else pair.after.name)
        if labels and not histogram.label_counts[:, classes.is_observed(classes.PIXEL_VALUES)].any():
            raise InputError("reference_off_observed", labels.name)
        metadata = ResultMetadata(
            title=title or build_default_title(pair.grid, pair.metadata),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            floodcore=version("floodcore"),
            model=_build_model_metadata(selected_model, pair.bands),
            settings=settings,
            device=device_description,
            seconds=round(time.monotonic() - start_time, 2),
            inputs=InputMetadata(
                **vars(pair.metadata),
                reference=labels.metadata if labels else None,
                area=[str(path) for path in files.to_path_list(area)],
            ),
            has_area=pair.area is not None,
            messages=leakage.collect_model_warnings(selected_model, all_bands_pair, labels) + pair.warnings,
            second_opinion=CrossCheckCounts(*tracker.cross_check_counts.tolist())
            if window_processor.cross_checker
            else None,
            **vars(predictor.build_metadata(tracker.cascade_counts)),
        )
        writer.write_metadata(staging_directory, metadata, histogram, pair.area)
    progress(1, Message("done"))
    return read_result(out)
