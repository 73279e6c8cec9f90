"""Group the items of a STAC catalogue into satellite passes over an area."""

import functools
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import shapely

from floodcore.catalog import bounding_box, http, stac
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.download import RemoteBand
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.mosaic import MosaicMetadata
from floodcore.catalog.stac import get_asset, get_item_time
from floodcore.errors import InputError
from floodcore.sar.orbits import is_consecutive_orbit

FIRST_DAY = date(2014, 10, 3)  # of Sentinel-1's data
DAYS_BEFORE = 60
DAYS_AFTER = 24  # search range for the after scene
MAX_FOLLOW_UP_DAYS = 90  # search range for later passes
SAME_PASS_TOLERANCE = timedelta(minutes=15)
MAX_SLICE_GAP = timedelta(minutes=4)  # slices are 25 seconds apart, and two satellites may be only eight minutes apart
BANDS = ("vv", "vh")


@dataclass(frozen=True)
class SatellitePass:
    """One pass of a satellite over the area."""

    time: datetime
    orbit: int | None  # relative
    direction: str | None
    items: list[Any]  # its slices, in order
    footprint: Any  # within the area
    coverage: float
    bands: tuple[str, ...]  # asset keys: vv, vh
    satellite: str | None = None  # such as S1A
    catalogue: Catalogue = Catalogue()

    @property
    def key(self) -> str:
        return f"{self.time:%Y%m%dT%H%M%S}"

    @property
    def day(self) -> date:
        return self.time.date()

    def describe(self) -> dict[str, Any]:
        return {
            "date": f"{self.time:%Y-%m-%d %H:%M} UTC",
            "orbit": self.orbit,
            "direction": self.direction,
            "satellite": self.satellite,
            "coverage": round(self.coverage, 3),
            "polarisations": "+".join(self.bands).upper(),
        }

    def create_remote_band(self, key: str, bbox: BoundingBox) -> RemoteBand:
        """Return the polarisation `key` of this pass over `bbox`, for download."""
        period = (self.time - timedelta(hours=1), self.time + timedelta(hours=1))
        search = functools.partial(stac.search_items, self.catalogue, bbox, period)
        return RemoteBand(
            self.catalogue, self.items, key, bounding_box.to_grid(bbox), _build_mosaic_metadata(self, key), search
        )


def _build_mosaic_metadata(satellite_pass: SatellitePass, band: str) -> MosaicMetadata:
    tags = {
        "ACQUISITION_START": satellite_pass.key,
        "RELATIVE_ORBIT": str(satellite_pass.orbit or ""),
        "ORBIT_PASS_DIRECTION": satellite_pass.direction or "",
    }
    if not satellite_pass.catalogue.is_eodc:
        return MosaicMetadata(band.upper(), tags)
    with http.translate_parse_errors(satellite_pass.catalogue.address, ZeroDivisionError):
        band_entries = [get_asset(item, band).extra_fields["raster:bands"][0] for item in satellite_pass.items]
        ((scale, nodata),) = {(float(entry["scale"]), float(entry["nodata"])) for entry in band_entries}
        # EODC's scale is a divisor, contrary to STAC. Integer dB never needs a scale above 1, so accept either form.
        return MosaicMetadata(band.upper(), tags, min(scale, 1 / scale), nodata)


def parse_day(event: date | str) -> date:
    try:
        day = date.fromisoformat(str(event).strip()[:10])
    except ValueError as error:
        raise InputError("not_a_date", str(event) or "The day") from error
    if not FIRST_DAY <= day <= datetime.now(UTC).date() + timedelta(1):  # it is tomorrow already in the far east
        raise InputError("day_out_of_range", day, first=FIRST_DAY)
    return day


def _is_same_track(item: Any, other_item: Any) -> bool:
    orbits = [candidate.properties.get("sat:relative_orbit") for candidate in (item, other_item)]
    if None in orbits or orbits[0] == orbits[1]:
        return None not in orbits
    is_ascending = all(candidate.properties.get("sat:orbit_state") == "ascending" for candidate in (item, other_item))
    time_offset = (get_item_time(item) - get_item_time(other_item) + SAME_PASS_TOLERANCE) % timedelta(1)
    return is_ascending and is_consecutive_orbit(*orbits) and time_offset < 2 * SAME_PASS_TOLERANCE


def _resolve_orbit(item: Any, items: list[Any]) -> int | None:
    """Return the lowest relative orbit among the `items` on the track of `item`, which is the same on every date."""
    orbits = (other_item.properties["sat:relative_orbit"] for other_item in items if _is_same_track(item, other_item))
    return min(map(int, orbits), default=None)


def _parse_satellite(item: Any) -> str | None:
    names = [str(item.properties.get("platform")), item.id, *(asset.href for asset in item.assets.values())]
    match = re.search(r"(?<![A-Z0-9])S(?:ENTINEL-)?1([A-D])", " ".join(names).upper())
    return f"S1{match[1]}" if match else None


def _group_by_pass(items: list[Any]) -> list[list[Any]]:
    groups: list[list[Any]] = []
    for item in items:
        if groups and get_item_time(item) - get_item_time(groups[-1][-1]) < MAX_SLICE_GAP:
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def list_passes(catalogue: Catalogue, bbox: BoundingBox, day: date) -> list[SatellitePass]:
    """Return the passes over `bbox` from `DAYS_BEFORE` before `day` to `MAX_FOLLOW_UP_DAYS` after it, oldest first."""
    midnight = datetime.combine(day, time(), UTC)
    return search_passes(
        catalogue, bbox, (midnight - timedelta(DAYS_BEFORE), midnight + timedelta(MAX_FOLLOW_UP_DAYS + 1))
    )


def search_passes(catalogue: Catalogue, bbox: BoundingBox, period: stac.TimeRange) -> list[SatellitePass]:
    """Return the passes over `bbox` in `period`, oldest first."""
    search_items = stac.search_items(catalogue, bbox, period)
    items = [item for item in search_items if item.geometry and any(get_asset(item, band) for band in BANDS)]
    passes = []
    with http.translate_parse_errors(catalogue.address, shapely.errors.ShapelyError):
        for group in _group_by_pass(items):
            footprint = shapely.union_all([bounding_box.clip_to_bbox(item.geometry, bbox) for item in group])
            passes.append(
                SatellitePass(
                    time=get_item_time(group[0]),
                    orbit=_resolve_orbit(group[0], items),
                    direction=group[0].properties.get("sat:orbit_state"),
                    items=group,
                    footprint=footprint,
                    coverage=footprint.area / bounding_box.to_geometry(bbox).area,
                    bands=tuple(band for band in BANDS if all(get_asset(item, band) for item in group)),
                    satellite=_parse_satellite(group[0]),
                    catalogue=catalogue,
                )
            )
    return [satellite_pass for satellite_pass in passes if satellite_pass.coverage and satellite_pass.bands]
