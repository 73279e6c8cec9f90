"""Field reports, compared with the map at their positions."""

from typing import Literal, TypedDict

import numpy as np

from floodcore.analysis.cache import cache_by_inputs
from floodcore.geo.grid import wrap_longitude
from floodcore.geo.window import PixelWindow
from floodcore.layers.config import Layers
from floodcore.layers.field_reports import FieldReports, ReportStatus, read_field_reports
from floodcore.messages.catalog import Message
from floodcore.results.classes import OUTSIDE_AOI, PixelClass, classify_pixels
from floodcore.results.result import Result
from floodcore.types import Array

MapState = Literal["flooded", "no flood seen", "earlier water", "not observed"]
MAP_STATES: dict[int, MapState] = {
    PixelClass.FLOOD: "flooded",
    PixelClass.NO_FLOOD_SEEN: "no flood seen",
    PixelClass.EARLIER_WATER: "earlier water",
    PixelClass.NOT_OBSERVED: "not observed",
}
CONFLICTING_STATES: dict[ReportStatus, tuple[MapState, ...]] = {
    "flooded": ("no flood seen",),
    "road closed": ("no flood seen",),  # the map alone would route over it
    "dry": ("flooded", "earlier water"),
}
TOLERANCE_PX = 1  # a report agrees if any pixel this near does, because a phone's position is imprecise


class FieldReportRow(TypedDict):
    status: ReportStatus
    map_state: MapState
    disagrees: bool
    time: str
    note: str
    longitude: float
    latitude: float


@cache_by_inputs
def load_field_reports(result: Result, layers: Layers) -> FieldReports:
    if not layers.field_reports:
        return FieldReports([], np.zeros((0, 2)), [])
    return read_field_reports(layers.field_reports, result.grid)


@cache_by_inputs
def _sample_pixel_values(result: Result, layers: Layers) -> list[tuple[int, Array]]:
    """Return the pixel value under each report, and the values within `TOLERANCE_PX` of it."""
    samples = []
    for col, row in load_field_reports(result, layers).pixels.astype(int).tolist():
        window = PixelWindow(row, col, row + 1, col + 1).pad(TOLERANCE_PX) & result.grid.window
        values = result.read_pixel_values(window)
        samples.append((int(values[row - window.top, col - window.left]), values))
    return samples


def compare_field_reports(result: Result, layers: Layers) -> tuple[list[FieldReportRow], list[Message]]:
    """Return a row for each report in the area of interest, disagreements first, and the warnings."""
    if not layers.field_reports:
        return [], []
    reports, pixels, warnings = load_field_reports(result, layers)
    longitudes, latitudes = result.grid.to_lonlat(*pixels.T)
    rows = []
    for report, (pixel_value, nearby_values), longitude, latitude in zip(
        reports, _sample_pixel_values(result, layers), wrap_longitude(longitudes), latitudes, strict=True
    ):
        if pixel_value == OUTSIDE_AOI:
            continue
        state = MAP_STATES[classify_pixels(np.full((1, 1), pixel_value, "uint8"), result.threshold).item()]
        nearby_states = {MAP_STATES[value] for value in classify_pixels(nearby_values, result.threshold).flat}
        agreeing_state = "no flood seen" if report.status == "dry" else "flooded"
        rows.append(
            FieldReportRow(
                status=report.status,
                map_state=state,
                disagrees=state in CONFLICTING_STATES[report.status] and agreeing_state not in nearby_states,
                time=report.time,
                note=report.note,
                longitude=round(float(longitude), 6),
                latitude=round(float(latitude), 6),
            )
        )
    if count := sum(row["disagrees"] for row in rows):
        warnings = [Message("reports_disagree", count=count), *warnings]
    return sorted(rows, key=lambda row: not row["disagrees"]), warnings
