"""The GeoTIFF of flood frequency over the passes of one area."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from floodcore.analysis.temporal.stack import NEVER_OBSERVED, PassStack
from floodcore.analysis.temporal.timeline import WINDOW_SIZE_PX, compute_common_grid
from floodcore.geo.window import map_windows
from floodcore.io.cog import open_cog_writer
from floodcore.layers.config import Layers
from floodcore.presentation.provenance import merge_provenance
from floodcore.rendering.overview import build_frequency_colormap
from floodcore.results.classes import FLOOD_CLASSES, PixelClass
from floodcore.results.result import Result

DESCRIPTION = (
    "The percentage of the passes that saw flood, out of those that observed the pixel."
    " 0 includes permanent water, and ground where a flood is hidden from radar"
)


def write_frequency_geotiff(passes: Sequence[Result], path: Path) -> None:
    """Write the flood frequency of the chronological `passes` to `path`, as percentages from 0 to 100."""
    grid = compute_common_grid(passes)
    colours = {0: FLOOD_CLASSES[PixelClass.NO_FLOOD_SEEN][1], **build_frequency_colormap()}
    tags: Mapping[str, str] = {
        "MEANING": DESCRIPTION,
        "PASSES": " ".join(result.record.inputs.post.date or "undated" for result in passes),
        **{name.upper(): value for name, value in merge_provenance(passes, Layers()).items()},
    }
    with open_cog_writer(path, grid, colours, NEVER_OBSERVED, class_names=None, **tags) as writer:
        for window, frequency in map_windows(
            lambda window: PassStack.read(passes, grid, window).compute_flood_frequency(), grid.window, WINDOW_SIZE_PX
        ):
            writer.write(frequency, window)
