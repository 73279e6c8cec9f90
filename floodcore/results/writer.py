"""Atomic, window-by-window writing of a result directory."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow, downsample_window
from floodcore.io import files, ownership
from floodcore.io.cog import PyramidLevel, open_cog_writer
from floodcore.io.raster import RasterReader, close_all_rasters
from floodcore.results import classes, exclusion, threshold_warnings
from floodcore.results.histogram import AreaHistogram
from floodcore.results.metadata import ResultMetadata
from floodcore.results.result import (
    ADDED_RASTER_NAMES,
    AOI_FILE,
    EXCLUSION_FILE,
    FORMAT_VERSION,
    METADATA_FILE,
    RESULT_FILES,
    Result,
    compute_preview_decimation,
    compute_summary_statistics,
    read_result,
)
from floodcore.results.window import WindowResult
from floodcore.types import Array, Paths
from floodcore.utils import filesystem, serialization

REFERENCE_COLOURS = {0: (240, 236, 225, 255), 1: (0, 140, 90, 255), 2: (0, 140, 90, 255)}


def build_flood_style() -> dict[str, Any]:
    colours = {int(value): colour for value, (_, colour) in classes.FLOOD_CLASSES.items()}
    class_descriptions = "; ".join(f"{value} {name}" for value, (name, _) in classes.FLOOD_CLASSES.items())
    class_names = {int(value): name for value, (name, _) in classes.FLOOD_CLASSES.items()}
    return {"colours": colours, "class_names": class_names, "FLOODCORE": "flood", "CLASSES": class_descriptions}


def check_destination(output_directory: Path) -> None:
    """Raise InputError if writing a result to `output_directory` could overwrite the user's files."""
    if output_directory.is_dir():
        filesystem.recover_interrupted_writes(output_directory.resolve().parent)
    if output_directory.exists() and not (
        output_directory.is_dir() and (_is_result(output_directory) or not any(output_directory.iterdir()))
    ):
        raise InputError("destination_taken", output_directory)
    try:
        existing_result = read_result(output_directory)
    except InputError:  # no result, or its metadata is too damaged to list its files
        return
    for name, belongs_to_result in (
        ("reference.tif", existing_result.has_reference),
        (AOI_FILE, existing_result.record.has_area),
        *((f"{name}.tif", bool(existing_result.record.added_flood)) for name in ADDED_RASTER_NAMES),
    ):
        if (output_directory / name).exists() and not belongs_to_result:
            raise InputError("foreign_file_in_result", output_directory / name)


def check_export_path(
    output_path: Path, results: Iterable[Result], other_inputs: Iterable[Paths] = (), overwrite: bool = False
) -> None:
    """Raise InputError if `output_path` is a result file or an input or, without `overwrite`, is not an export."""
    if output_path.name in RESULT_FILES and (output_path.parent / METADATA_FILE).exists():
        raise InputError("export_over_result", output_path)
    sources = list(other_inputs)
    for metadata in (result.record for result in results):
        inputs = metadata.inputs
        entries = filter(
            None, (inputs.pre, inputs.post, inputs.reference, *metadata.corrections, *(metadata.added_flood or ()))
        )
        sources += [inputs.area, *(entry.paths for entry in entries)]
    if output_path.exists() and any(
        path.exists() and path.samefile(output_path) for paths in sources for path in files.to_path_list(paths)
    ):
        raise InputError("export_over_input", output_path)
    if not overwrite:
        ownership.check_replaceable(output_path)


def _is_result(directory: Path) -> bool:
    """Return whether `directory` has a valid result.json or flood.tif. File names alone may be the user's."""
    with suppress(InputError):
        read_result(directory)
        return True
    with suppress(InputError):
        raster = RasterReader(files.InputFile(directory / "flood.tif"))
        raster.close()
        is_native = raster.tags.get("FLOODCORE") == "flood" and "THRESHOLD" not in raster.tags  # an export has that tag
        return is_native and any((directory / name).exists() for name in (METADATA_FILE, "probability.tif"))
    return False


@contextmanager
def translate_write_errors(output_path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if reason := error.strerror:
            raise InputError("cannot_write", output_path, reason=reason) from error
        raise InputError("cannot_write_raster", output_path) from error


@contextmanager
def stage_result_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files replace the result in `output_directory`. Other files are preserved."""
    check_destination(output_directory)
    directory = output_directory.resolve()
    transaction = (
        filesystem.replace_files(directory, RESULT_FILES)
        if directory.exists()
        else filesystem.atomic_directory(directory)
    )
    with translate_write_errors(output_directory), transaction as staging_directory:
        yield staging_directory
        close_all_rasters()  # Windows cannot rename an open file


def _write_exclusion_raster(path: Path, cell_grid: Grid, flags: Array) -> None:
    colours = {int(category): colour for category, (_, colour) in exclusion.EXCLUSION_CLASSES.items()}
    with open_cog_writer(path, grid=cell_grid, colours=colours) as raster:
        raster.write(exclusion.categorize_cells(flags), cell_grid.window)


def write_rasters(
    directory: Path, grid: Grid, window_results: Iterable[WindowResult], threshold: float
) -> AreaHistogram:
    step = compute_preview_decimation(grid)
    preview_style = {"grid": grid.downsample(step), "colours": None, "nodata": 0}
    styles: dict[str, dict[str, Any]] = {
        "flood": {"grid": grid, **build_flood_style()},
        "probability": {"grid": grid, "colours": classes.build_probability_colormap()},
        "reference": {"grid": grid, "colours": REFERENCE_COLOURS},
        "before": preview_style,
        "after": preview_style,
    }
    histogram = AreaHistogram()
    cell_size_px = exclusion.compute_cell_size_px(grid)
    cell_grid = grid.downsample(cell_size_px)
    flags = np.zeros(cell_grid.window.shape, "uint8")
    has_flags = False
    rasters: dict[str, PyramidLevel] = {}
    with ExitStack() as stack:

        def write_window(name: str, values: Array, window: PixelWindow) -> None:
            if name not in rasters:
                rasters[name] = stack.enter_context(open_cog_writer(directory / f"{name}.tif", **styles[name]))
            rasters[name].write(values, window)

        for window_result in window_results:
            histogram += window_result.histogram
            write_window("flood", classes.classify_pixels(window_result.pixel_values, threshold), window_result.window)
            write_window(
                "probability",
                cv2.LUT(window_result.pixel_values, classes.build_probability_table()),
                window_result.window,
            )
            if window_result.labels is not None:
                write_window("reference", window_result.labels.view(np.uint8), window_result.window)
            if window_result.previews is not None:
                write_window("before", window_result.previews[0], downsample_window(window_result.window, step))
                write_window("after", window_result.previews[1], downsample_window(window_result.window, step))
            if window_result.backscatter_flags is not None:
                flags[downsample_window(window_result.window, cell_size_px).get_slices_in(cell_grid.window)] = (
                    window_result.backscatter_flags
                )
                has_flags = True
    if has_flags:
        _write_exclusion_raster(directory / EXCLUSION_FILE, cell_grid, flags)
    return histogram


def _write_json(directory: Path, metadata: ResultMetadata, histogram: AreaHistogram) -> None:
    """Write result.json, with the statistics and warning texts first for other programs to read."""
    threshold = metadata.settings.threshold
    statistics = serialization.to_json(compute_summary_statistics(metadata, histogram, threshold))
    if metadata.inputs.reference:
        statistics["metrics"] = histogram.compute_confusion_matrix(threshold).compute_scores()
    metadata_fields = {key: value for key, value in serialization.to_json(metadata).items() if value is not None}
    warnings = threshold_warnings.collect_warnings(metadata, threshold)
    filesystem.write_json(
        directory / METADATA_FILE,
        {"format": FORMAT_VERSION, **statistics, "warnings": warnings, **metadata_fields, "tally": histogram.to_json()},
    )


def write_metadata(
    directory: Path, metadata: ResultMetadata, histogram: AreaHistogram, area: shapely.Geometry | None
) -> None:
    """Write result.json and `area`. The part of `area` outside the rasters is added to `histogram` as unobserved."""
    histogram.area_m2[classes.UNOBSERVED] += metadata.inputs.area_beyond_m2
    if area is not None:
        (directory / AOI_FILE).write_text(area.wkt, "ascii")
    _write_json(directory, metadata, histogram)


def update_metadata(result: Result, metadata: ResultMetadata) -> Result:
    """Rewrite the result.json of `result` with `metadata`, and return the updated result."""
    with translate_write_errors(result.folder):
        _write_json(result.folder, metadata, result.histogram)
    return replace(result, record=metadata)
