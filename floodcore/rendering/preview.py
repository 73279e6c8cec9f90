"""A preview of an input pair, with its metadata and thumbnails, before inference."""

from dataclasses import dataclass

import numpy as np

from floodcore.geo.grid import Grid
from floodcore.io.raster import limit_gdal_cache
from floodcore.layers.reference.reader import open_reference
from floodcore.messages.catalog import Message
from floodcore.rendering.raster import build_north_up_grid
from floodcore.sar.units import to_grayscale
from floodcore.scenes.options import Reading
from floodcore.scenes.pair import PairMetadata
from floodcore.scenes.pairing import open_pair
from floodcore.scenes.source import BackscatterSource
from floodcore.types import Array, Paths
from floodcore.utils.concurrency import map_parallel

PREVIEW_SIZE_PX = 520
NODATA_GREY = np.uint8(235)
OVERLAP_COLOURS = np.array([(235, 235, 235), (150, 150, 150), (11, 92, 173)], "uint8")  # by count of valid dates


@dataclass
class PairPreview:
    metadata: PairMetadata
    warnings: list[Message]
    before: Array
    after: Array
    overlap: Array
    reference: str | None  # the label convention of the reference


def _read_grayscale(source: BackscatterSource, grid: Grid, band: str) -> Array:
    pixels = source.read(grid, grid.window, (band,))
    return to_grayscale(pixels.backscatter[0], pixels.observed, band)


def build_preview(
    pre: Paths, post: Paths, reference: Paths | None = None, reading: Reading | None = None
) -> PairPreview:
    with limit_gdal_cache():
        pair = open_pair(pre, post, reading=reading)
        preview_grid = build_north_up_grid(pair.grid, PREVIEW_SIZE_PX)
        before, after = map_parallel(
            lambda source: _read_grayscale(source, preview_grid, pair.bands[0]), (pair.before, pair.after)
        )
        convention = open_reference(reference, pair.grid).convention if reference else None
    overlap = OVERLAP_COLOURS[(before > 0).astype(int) + (after > 0)]
    before, after = (np.where(grey, grey, NODATA_GREY) for grey in (before, after))
    return PairPreview(pair.metadata, pair.warnings, before, after, overlap, convention)
