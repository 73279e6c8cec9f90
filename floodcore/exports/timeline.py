"""Export of a timeline: its tables, its rasters and a PNG image."""

import zipfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from floodcore.analysis.temporal.stack import EXTENT_CLASSES, PassStack, PassState, parse_pass_dates
from floodcore.analysis.temporal.timeline import WINDOW_SIZE_PX, Timeline
from floodcore.errors import InputError
from floodcore.exports import csv
from floodcore.exports.frequency import write_frequency_geotiff
from floodcore.geo import mercator
from floodcore.geo.window import PixelWindow, map_windows
from floodcore.io.cog import open_cog_writer
from floodcore.io.ownership import NOTES
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.config import Layers
from floodcore.layers.counts import describe_count
from floodcore.presentation import summary
from floodcore.presentation.provenance import merge_provenance
from floodcore.rendering import raster
from floodcore.results import writer
from floodcore.results.classes import PixelClass, build_probability_colormap
from floodcore.types import Array, PathLike
from floodcore.utils import filesystem

MAX_COUNT = 254  # rasters of days and passes saturate at this value
NODATA_VALUE = 255
IMAGE_SIZE_PX = 1200
MAX_COLOUR_CLASSES = 6
RASTER_DESCRIPTIONS = {
    "greatest_extent": "; ".join(f"{value} {name}" for value, (name, _) in EXTENT_CLASSES.items()),
    "passes_flooded": "The number of passes that saw flood",
    "passes_observed": "The number of passes that observed the ground",
    "days_at_least": "Days between passes that follow one another and both saw flood",
    "days_at_most": "Days up to the last pass on which the ground may have been under water",
}


def _compute_bands(pass_stack: PassStack) -> dict[str, Array]:
    extent = pass_stack.compute_maximum_extent()
    is_never_observed = extent == PixelClass.NOT_OBSERVED.value
    unobserved_count = pass_stack.count_state(PassState.UNOBSERVED) + pass_stack.count_state(PassState.OUTSIDE)
    counts = {
        "passes_flooded": pass_stack.count_state(PassState.FLOOD),
        "passes_observed": len(pass_stack.passes) - unobserved_count,
    }
    if parse_pass_dates(pass_stack.passes):
        counts |= {
            "days_at_least": pass_stack.compute_min_flood_days(),
            "days_at_most": pass_stack.compute_max_flood_days(),
        }
    bands = {
        name: np.where(is_never_observed | (values < 0), NODATA_VALUE, values.clip(0, MAX_COUNT))
        for name, values in counts.items()
    }
    return {"greatest_extent": extent} | {name: values.astype("uint8") for name, values in bands.items()}


def _write_rasters(flood_timeline: Timeline, directory: Path, metadata: dict[str, str]) -> None:
    def read_bands(window: PixelWindow) -> dict[str, Array]:
        return _compute_bands(PassStack.read(flood_timeline.results, flood_timeline.grid, window))

    tags = {name.upper(): value for name, value in metadata.items()}
    extent_colours = {int(value): colour for value, (_, colour) in EXTENT_CLASSES.items()}
    with ExitStack() as stack:
        rasters = {}
        for window, bands in map_windows(read_bands, flood_timeline.grid.window, WINDOW_SIZE_PX):
            for name, values in bands.items():
                if name not in rasters:
                    colours = extent_colours if name == "greatest_extent" else None
                    raster_tags: dict[str, Any] = {"MEANING": RASTER_DESCRIPTIONS[name], **tags}
                    cog_writer = open_cog_writer(
                        directory / f"{name}.tif", flood_timeline.grid, colours, NODATA_VALUE, **raster_tags
                    )
                    rasters[name] = stack.enter_context(cog_writer)
                rasters[name].write(values, window)


def render_timeline_png(flood_timeline: Timeline) -> tuple[bytes, raster.ColourLegend]:
    """Return a PNG of the maximum extent, coloured by the number of flooded passes, and its legend."""
    grid = mercator.fit_view_to_grid(flood_timeline.grid, IMAGE_SIZE_PX, IMAGE_SIZE_PX // 2)
    pass_stack = PassStack.read(flood_timeline.results, grid, grid.window)
    extent = pass_stack.compute_maximum_extent()
    flood_counts = pass_stack.count_state(PassState.FLOOD)
    image = np.zeros((*grid.window.shape, 4), "uint8")
    legend = []
    pass_count = len(flood_timeline.results)
    groups = np.array_split(np.arange(1, pass_count + 1), min(pass_count, MAX_COLOUR_CLASSES))
    for group, ramp_index in zip(groups, np.linspace(100, 25, len(groups)).astype(int)[::-1], strict=True):
        range_label = f"{group[0]} to {group[-1]}" if len(group) > 1 else f"{group[0]}"
        legend.append((f"Flooded in {range_label} of {pass_count} passes", build_probability_colormap()[ramp_index]))
        image[flood_counts >= group[0]] = legend[-1][1]
    for value, entry in EXTENT_CLASSES.items():
        if value != PixelClass.FLOOD:
            image[extent == value] = entry[1]
            legend.append(entry)
    return raster.encode_png(image), legend


def save_timeline(
    flood_timeline: Timeline, output_path: PathLike, layers: Layers | None = None, *, overwrite: bool = False
) -> Path:
    """Write `flood_timeline` to `output_path` atomically, and return the absolute path.

    Args:
        flood_timeline: The return value of `timeline`.
        output_path: A .csv for the table of passes, a .zip for all tables and rasters, or a .tif for the flood
            frequency: the percentage of the passes that saw flood, out of those that observed the pixel.
        layers: The layers that the timeline was computed with, for their credits.
        overwrite: Replace `output_path` even if floodcore did not write it.

    Example:
        >>> save_timeline(floodcore.timeline(["monday", "friday"]), "timeline.zip")
    """
    output_path = Path(output_path).absolute()
    layers = layers or Layers()
    if output_path.suffix.lower() not in (".csv", ".zip", ".tif"):
        raise InputError("unknown_ending", output_path.name, endings=".csv, .zip, .tif")
    for result in flood_timeline.results:
        result.check_unchanged()
    writer.check_export_path(output_path, flood_timeline.results, layers.get_provided_paths().values(), overwrite)
    metadata = merge_provenance(
        flood_timeline.results, Layers(districts=layers.districts, population=layers.population)
    )
    rows_by_table: dict[str, Sequence[Mapping[str, Any]]] = {
        "timeline": flood_timeline.passes,
        "durations": flood_timeline.durations,
        "districts": flood_timeline.district_table,
    }
    with (
        writer.translate_write_errors(output_path),
        limit_gdal_cache(),
        filesystem.atomic_file(output_path) as temporary_path,
    ):
        if output_path.suffix.lower() == ".csv":
            csv.write_csv(flood_timeline.passes, temporary_path, metadata)
            return output_path
        if output_path.suffix.lower() == ".tif":
            write_frequency_geotiff(flood_timeline.results, temporary_path)
            return output_path
        directory = temporary_path.parent / "parts"
        directory.mkdir()
        for name, rows in rows_by_table.items():
            if rows:
                csv.write_csv(rows, directory / f"{name}.csv", metadata)
        _write_rasters(flood_timeline, directory, metadata)
        notes = [f"{name.capitalize()}: {value}" for name, value in metadata.items()]
        with zipfile.ZipFile(temporary_path, "w") as archive:
            archive.writestr(
                NOTES,
                "\n".join(
                    [
                        *notes,
                        *map(describe_count, flood_timeline.layer_counts),
                        *flood_timeline.warnings,
                        summary.RADAR_LIMITATIONS_NOTICE,
                    ]
                )
                + "\n",
            )
            for member_path in sorted(directory.iterdir()):
                archive.write(member_path, member_path.name)
    return output_path
