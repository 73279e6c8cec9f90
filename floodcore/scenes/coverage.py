"""The fraction of a pair that was observed on both dates."""

from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow
from floodcore.messages.catalog import Message
from floodcore.sar.chip import Chip
from floodcore.scenes.pair import ScenePair
from floodcore.utils.concurrency import map_parallel

MAX_FULL_READ_PIXELS = 2**21
TILE_SIZE_PX = 1024
MIN_OVERLAP_FRACTION = 0.7
FULL_COVERAGE_FRACTION = 0.99


def _sample_valid_pixels(pair: ScenePair) -> tuple[float, list[Chip]]:
    """Return the estimated valid pixel count and sample chips. A second, denser sampling detects a thin overlap."""
    overlap = pair.overlap_window
    if overlap.size <= MAX_FULL_READ_PIXELS:
        full_chip = pair.read(overlap)
        sample_chips = (
            full_chip.apply_transform(itemgetter(window.get_slices_in(overlap)))
            for window in overlap.sample_windows(128, 6)
        )
        return int(np.count_nonzero(full_chip.valid)), [
            sample_chip for sample_chip in sample_chips if sample_chip.valid.any()
        ] or [full_chip]
    for size, count in ((128, 5), (24, 40)):
        windows = overlap.sample_windows(size, count)
        if chips := [chip for chip in map(pair.read, windows) if chip.valid.any()]:
            valid_pixel_count = sum(np.count_nonzero(chip.valid) for chip in chips)
            return valid_pixel_count / sum(window.size for window in windows) * overlap.size, chips
    return 0, []


def _scan_valid_pixels(pair: ScenePair) -> tuple[int, PixelWindow]:
    """Return the exact valid pixel count, and the bounding window of the valid pixels of the tile that has most."""

    def scan_tile(window: PixelWindow) -> tuple[int, PixelWindow]:
        rows, cols = np.nonzero(pair.read(window).valid)
        return len(rows), PixelWindow.from_points(cols + window.left + 0.5, rows + window.top + 0.5)

    tile_counts = list(map_parallel(scan_tile, pair.overlap_window.iter_tiles(TILE_SIZE_PX)))
    return sum(count for count, _ in tile_counts), max(tile_counts)[1]


def estimate_coverage(pair: ScenePair) -> list[Chip]:
    """Set `pair.coverage` and return sample chips, or an empty list if no pixel was observed on both dates."""
    valid_pixel_count, chips = _sample_valid_pixels(pair) if pair.overlap_window.size else (0, [])
    if not valid_pixel_count and pair.overlap_window.size > MAX_FULL_READ_PIXELS:
        valid_pixel_count, pair.observed_window = _scan_valid_pixels(pair)
        chips = pair.sample_chips(128, 5) or [pair.read(pair.observed_window)] if valid_pixel_count else []
    pair.coverage = valid_pixel_count / pair.grid.window.size
    return chips if valid_pixel_count else []


def compute_observed_fraction(pair: ScenePair) -> float:
    """Return the exact fraction of the grid or area of `pair` that was observed on both dates, reading all of it."""
    aoi_rasterizer = None if pair.area is None else PolygonRasterizer([pair.area])

    def count_valid_pixels(window: PixelWindow) -> int:
        valid = pair.read(window).valid
        return int(np.count_nonzero(valid & (aoi_rasterizer.rasterize(window) > 0) if aoi_rasterizer else valid))

    size = pair.grid.window.size if pair.area is None else pair.area.area + pair.aoi_outside_m2 / pair.grid.pixel_m**2
    return float(sum(map_parallel(count_valid_pixels, pair.overlap_window.iter_tiles(TILE_SIZE_PX))) / size)


def _estimate_overlap(pair: ScenePair) -> float:
    """Estimate the intersection over union of the pixels that the two dates observed."""
    full_extent = pair.grid.window
    aoi_rasterizer = None if pair.area is None else PolygonRasterizer([pair.area])
    intersection_count = union_count = 0
    for window in (
        [full_extent]
        if full_extent.size <= MAX_FULL_READ_PIXELS
        else [*full_extent.sample_windows(32, 9), *filter(None, [pair.observed_window])]
    ):
        before, after = (source.read(pair.grid, window, pair.bands).observed for source in (pair.before, pair.after))
        inside = aoi_rasterizer.rasterize(window) > 0 if aoi_rasterizer else True
        intersection_count += int(np.count_nonzero(before & after & inside))
        union_count += int(np.count_nonzero((before | after) & inside))
    return intersection_count / union_count if union_count else 1.0


def iter_coverage_warnings(pair: ScenePair, is_fetched: bool) -> Iterator[Message]:
    """Yield warnings about incomplete coverage. If `is_fetched`, pixels that both dates missed count as missing."""
    if pair.area is not None and pair.aoi_outside_m2:
        outside_fraction = pair.aoi_outside_m2 / (pair.aoi_outside_m2 + pair.area.area * pair.grid.pixel_m**2)
        if outside_fraction > 0.05:
            yield Message("area_partly_off", share=outside_fraction)
    if is_fetched:
        if (
            pair.coverage < FULL_COVERAGE_FRACTION
            and (fraction := compute_observed_fraction(pair)) < FULL_COVERAGE_FRACTION
        ):
            yield Message("passes_cover_part", share=fraction)
    elif pair.coverage < MIN_OVERLAP_FRACTION and _estimate_overlap(pair) < MIN_OVERLAP_FRACTION:
        fraction = compute_observed_fraction(pair)
        if pair.area is None:
            pair.coverage = fraction
        yield Message("little_overlap", share=fraction)
