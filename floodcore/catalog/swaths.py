"""Measure the swath footprint of each orbit, for a catalogue whose item geometries are not footprints.

The geometry of an EODC item is its 300 km tile, even if the swath covers only a corner of it.
"""

import tempfile
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from floodcore.catalog import bounding_box
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.download import BandDownload, RemoteBand
from floodcore.catalog.mosaic import MosaicLayout
from floodcore.catalog.passes import SatellitePass
from floodcore.geo.window import PixelWindow

SAMPLE_ROW_COUNT = 9  # pixel rows read across the area; swath edges are straight, so few are enough
MAX_SEGMENT_PX = 100  # a straight edge bends in another projection


def _select_sample_rows(layout: MosaicLayout) -> list[PixelWindow]:
    tops = np.linspace(0, layout.grid.height - 1, SAMPLE_ROW_COUNT).astype(int).tolist()
    return [PixelWindow(top, 0, top + 1, layout.grid.width) for top in tops]


def _measure_valid_footprint(band: RemoteBand, bbox: BoundingBox) -> Any:
    """Return the part of `bbox` in which `band` has valid pixels."""
    runs = []
    with tempfile.TemporaryDirectory() as block_directory:
        band_download = BandDownload(band, Path(block_directory), _select_sample_rows)
        layout = band_download.download_with_retries(lambda fraction_done: None)
        for row in _select_sample_rows(layout):
            columns = np.flatnonzero(band_download.read(row) != layout.nodata)
            if columns.size:
                runs.append(shapely.box(columns[0], row.top, columns[-1] + 1, row.bottom))
    if not runs:
        return shapely.Polygon()
    pixel_hull = shapely.MultiPolygon(runs).convex_hull.segmentize(MAX_SEGMENT_PX)
    footprint = shapely.transform(pixel_hull, layout.grid.to_lonlat, interleaved=False)
    return bounding_box.clip_to_bbox(shapely.geometry.mapping(footprint), bbox)


def clip_to_swaths(passes: list[SatellitePass], bbox: BoundingBox, day: date) -> list[SatellitePass]:
    """Return `passes` clipped to their swaths. One pass is read per orbit: with most items, then nearest to `day`."""
    ranked_passes = sorted(
        passes, key=lambda satellite_pass: (len(satellite_pass.items), -abs(satellite_pass.day - day))
    )
    samples = {satellite_pass.orbit: satellite_pass for satellite_pass in ranked_passes}
    swaths = {
        orbit: _measure_valid_footprint(satellite_pass.create_remote_band(satellite_pass.bands[0], bbox), bbox)
        for orbit, satellite_pass in samples.items()
    }
    clipped_passes = []
    for satellite_pass in passes:
        footprint = satellite_pass.footprint & swaths[satellite_pass.orbit]
        if footprint.area:
            clipped_passes.append(
                replace(
                    satellite_pass, footprint=footprint, coverage=footprint.area / bounding_box.to_geometry(bbox).area
                )
            )
    return clipped_passes
