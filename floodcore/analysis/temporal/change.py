"""Change detection between two results of one area."""

from pathlib import Path

import numpy as np

from floodcore.analysis.temporal.alignment import check_alignment
from floodcore.analysis.temporal.stack import CHANGE_BY_TRANSITION, ChangeClass, PassStack
from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import limit_gdal_cache
from floodcore.messages.catalog import Message
from floodcore.results import writer
from floodcore.results.classes import OUTSIDE_AOI, PIXEL_VALUES, UNOBSERVED, is_flood, is_observed
from floodcore.results.histogram import AreaHistogram
from floodcore.results.result import Result, ResultLike, to_result
from floodcore.types import Array, Colour, PathLike
from floodcore.utils import filesystem
from floodcore.utils.concurrency import map_parallel
from floodcore.utils.dates import is_later
from floodcore.utils.progress import ProgressCallback, ignore_progress

CHANGE_CLASSES: dict[int, tuple[str, Colour]] = {
    ChangeClass.NEWLY_FLOODED: ("Newly flooded", (230, 60, 40, 255)),
    ChangeClass.STILL_FLOODED: ("Still flooded", (0, 170, 255, 255)),
    ChangeClass.RECEDED: ("Receded", (70, 190, 90, 255)),
    ChangeClass.UNDECIDED: ("Undecided", (150, 90, 200, 255)),
    254: ("Left out of the area", (190, 170, 140, 255)),
    255: ("Not observed in both", (150, 150, 150, 255)),
}
MAX_PARTIAL_COVERAGE = 0.95  # a pass that observes more of the earlier pass than this fraction counts as complete


def classify_change(earlier: Result, later: Result, grid: Grid, window: PixelWindow) -> Array:
    """Return the `ChangeClass` of each pixel of `window`, or `OUTSIDE_AOI` where either result's AOI omits it."""
    earlier_states, later_states = PassStack.read([earlier, later], grid, window).states
    classes = CHANGE_BY_TRANSITION[earlier_states, later_states]
    is_outside_aoi = earlier.compute_outside_aoi_mask(grid, window) | later.compute_outside_aoi_mask(grid, window)
    classes[is_outside_aoi & (classes == ChangeClass.NOT_OBSERVED)] = OUTSIDE_AOI
    return np.asarray(classes)


def is_same_pass(first: Result, second: Result) -> bool:
    """Return whether `first` and `second` were mapped from the same post-event scene."""
    paths = first.record.inputs.post.paths
    if not paths or sorted(paths) != sorted(second.record.inputs.post.paths):
        return False
    # One file may hold several dates in different bands.
    first_bands, second_bands = ({band.band for band in result.record.inputs.post.bands} for result in (first, second))
    return not (first_bands.isdisjoint(second_bands) or is_order_known(first, second))


def is_order_known(first: Result, second: Result) -> bool:
    dates = first.record.inputs.post.date, second.record.inputs.post.date
    return is_later(*dates) or is_later(*reversed(dates))


def find_mismatches(earlier: Result, later: Result) -> list[Message]:
    """Return warnings about differences between `earlier` and `later` other than a change in flood extent."""
    if is_same_pass(earlier, later):
        return [Message("same_pass")]
    warnings = [] if is_order_known(earlier, later) else [Message("order_unknown")]
    models = [result.record.model for result in (earlier, later)]
    if (models[0].name, models[0].weights_sha256) != (models[1].name, models[1].weights_sha256):
        warnings.append(Message("models_differ", earlier=models[0].name, later=models[1].name))
    elif models[0].graded and earlier.threshold != later.threshold:
        warnings.append(Message("thresholds_differ", earlier=earlier.threshold, later=later.threshold))
    has_added_flood = {bool(result.record.added_flood) for result in (earlier, later)}
    if _get_correction_steps(earlier) != _get_correction_steps(later) or len(has_added_flood) > 1:
        warnings.append(Message("corrections_differ"))
    return warnings


def _get_correction_steps(result: Result) -> set[tuple[str, float | None, float | None]]:
    """Return the corrections of `result` except the AOI, because pixels outside either AOI are not compared."""
    steps = result.record.corrections
    return {(step.kind, step.max_slope_deg, step.min_patch_ha) for step in steps if step.kind != "area"}


def compute_coverage_fraction(earlier: Result, areas: dict[str, float]) -> float:
    """Return the fraction of the observed area of `earlier` that was observed again. `areas` is their comparison."""
    lost_area = 1e6 * areas["ground_not_seen_again_km2"] if earlier.grid.crs else areas["ground_not_seen_again_pixels"]
    return float(1 - lost_area / earlier.histogram.area_m2[is_observed(PIXEL_VALUES)].sum())


def get_coverage_warnings(coverage_fraction: float) -> list[Message]:
    return [Message("pass_partial", share=coverage_fraction)] if coverage_fraction <= MAX_PARTIAL_COVERAGE else []


def compute_common_frame(earlier: Result, later: Result) -> Grid:
    """Return the grid of `later`, extended to contain `earlier`."""
    grid = later.grid
    return grid.crop(grid.window | grid.compute_window(earlier.grid)) if grid.crs else grid


def compare_results(
    earlier: ResultLike,
    later: ResultLike,
    out: PathLike | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    overwrite: bool = False,
) -> dict[str, float]:
    """Measure the ground that is newly flooded, still flooded and receded, on the later result's grid.

    Args:
        earlier: A result, or its folder.
        later: A later result of the same place.
        out: A GeoTIFF to write the map of change to.
        progress: As for `detect`.
        overwrite: Replace `out` even if floodcore did not write it.

    Returns:
        Areas by name. `ground_not_seen_again` is the ground that the earlier result observed and the later did not,
        and `flood_not_seen_again` is the earlier flood on it.

    Example:
        >>> floodcore.compare_results("monday", "friday")["receded_km2"]
    """
    earlier = to_result(earlier)
    later = to_result(later)
    grid = later.grid
    subject = f"{earlier.record.title} and {later.record.title}"
    check_alignment(earlier, later, subject)
    dates = [result.record.inputs.post.date for result in (earlier, later)]
    if is_later(*dates):
        raise InputError("results_reversed", subject, earlier=dates[0], later=dates[1])

    if out:
        if Path(out).suffix.lower() not in (".tif", ".tiff"):
            raise InputError("change_map_ending", Path(out).name)
        writer.check_export_path(Path(out).absolute(), (earlier, later), overwrite=overwrite)

    def measure_lost_coverage(window: PixelWindow) -> Array:
        """Return the flooded area and the total area that only `earlier` observed."""
        pixel_values = earlier.read_pixel_values(window)
        is_lost = is_observed(pixel_values) & ~is_observed(later.resample_pixel_values(earlier.grid, window))
        lost_values = np.where(is_lost, pixel_values, np.uint8(UNOBSERVED))
        area_m2 = AreaHistogram.from_pixels(earlier.grid, window, lost_values).area_m2
        masks = is_flood(PIXEL_VALUES, earlier.threshold), is_observed(PIXEL_VALUES)
        return np.array([area_m2[mask].sum() for mask in masks])

    def classify_window(window: PixelWindow) -> tuple[PixelWindow, Array]:
        return window, classify_change(earlier, later, grid, window)

    with limit_gdal_cache():
        windows = list(grid.window.iter_tiles())
        area = AreaHistogram().area_m2
        for window_index, classified_window in enumerate(map_parallel(classify_window, windows)):
            progress(0.7 * window_index / len(windows), Message("comparing"))
            area += AreaHistogram.from_pixels(grid, *classified_window).area_m2
        if not area[:OUTSIDE_AOI].any():
            raise InputError("results_apart", subject)
        lost_flood_m2, lost_area_m2 = sum(
            map_parallel(measure_lost_coverage, earlier.grid.window.iter_tiles()), np.zeros(2)
        )
        if out:
            colours = {0: (240, 236, 225, 255)} | {value: colour for value, (_, colour) in CHANGE_CLASSES.items()}
            with (
                writer.translate_write_errors(Path(out)),
                filesystem.atomic_file(Path(out)) as temporary_path,
                writer.open_cog_writer(temporary_path, grid, colours, FLOODCORE="change") as dataset,
            ):
                for window, values in map_parallel(classify_window, grid.window.iter_tiles()):
                    dataset.write(values, window)
    unit, scale = ("km2", 1e6) if grid.crs else ("pixels", 1)
    names = {
        "newly_flooded": ChangeClass.NEWLY_FLOODED,
        "still_flooded": ChangeClass.STILL_FLOODED,
        "receded": ChangeClass.RECEDED,
        "undecided": ChangeClass.UNDECIDED,
        "unobserved": ChangeClass.NOT_OBSERVED,
    }
    areas = {name: area[value] for name, value in names.items()}
    areas |= {"flood_not_seen_again": lost_flood_m2, "ground_not_seen_again": lost_area_m2}
    return {f"{name}_{unit}": float(amount / scale) for name, amount in areas.items()}
