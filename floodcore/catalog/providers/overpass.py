"""Roads, facilities and settlements from OpenStreetMap, through an Overpass server and within its rules.

They are: one query at a time, a wait of 30 seconds after a refusal, under 1 GB a day, and at most three identical
queries within the query's timeout.
"""

import itertools
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import msgspec
import requests
import shapely
from filelock import FileLock

from floodcore.catalog import bounding_box, endpoints, http
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.providers.base import FeatureRow, LayerRequest, write_features
from floodcore.errors import CatalogError, InputError
from floodcore.geo.grid import Grid
from floodcore.layers import infrastructure
from floodcore.layers.providers import osm
from floodcore.messages.catalog import Message
from floodcore.utils import filesystem
from floodcore.utils.paths import get_home_directory

QUERY_TIMEOUT_S = 180
QUEUE_TIMEOUT_S = 30  # the server may hold a query back before it starts
RETRY_DELAYS_S = (30, 60)
DUPLICATE_RETRY_DELAYS_S = (*RETRY_DELAYS_S, 120)  # their sum exceeds QUERY_TIMEOUT_S
ERROR_PAGE_PATTERN = re.compile(rb"\s*<.*(OSM3S Response|runtime error)", re.DOTALL)
MAX_DOWNLOAD_MB = 200
MAX_DAILY_MB = 1000
# The tags that the layer readers use. Each becomes a column, so the thousands of other keys are dropped.
KEPT_KEYS = frozenset(
    (*osm.ROAD_KEYS, *osm.FACILITY_KEYS, *osm.OTHER_PLACE_KEYS, *osm.TRANSIT_KEYS, "building", "shelter_type")
) - {"type", "class", "number", "street", "osmid"}  # column names of other schemas. A relation's `type` is its topology


class _OverpassPoint(msgspec.Struct, gc=False):
    lat: float
    lon: float


class _OverpassMember(msgspec.Struct, gc=False):
    """A node or a way, as `out geom` prints it."""

    lat: float | None = None
    lon: float | None = None
    geometry: list[_OverpassPoint] = []

    @property
    def coordinates(self) -> list[tuple[float, float]]:
        if self.lat is None or self.lon is None:
            return [(point.lon, point.lat) for point in self.geometry]
        return [(self.lon, self.lat)]


class _OverpassElement(_OverpassMember, kw_only=True):
    type: str
    id: int
    tags: dict[str, str] = {}
    members: list[_OverpassMember] = []

    def build_geometry(self, has_areas: bool) -> Any:
        """Return the geometry, or None if empty. With `has_areas`, closed ways and relations are polygons."""
        paths = [path for member in self.members or [self] if (path := member.coordinates)]
        lines = [shapely.LineString(path) for path in paths if len(path) > 1]
        if has_areas and lines and not (area := shapely.build_area(shapely.union_all(lines))).is_empty:
            return area
        if len(paths) > 1:
            return shapely.MultiPoint([path[0] for path in paths])
        return lines[0] if lines else shapely.Point(paths[0][0]) if paths else None

    def select_properties(self) -> dict[str, str]:
        tags = {"name": self.tags.get("name:en", "")} | self.tags
        kept_tags = {key: value for key, value in tags.items() if key in KEPT_KEYS}
        return {"@id": f"{self.type}/{self.id}"} | kept_tags


class _OverpassHeader(msgspec.Struct):
    timestamp_osm_base: str = ""  # of the last edit in the server's database. A mirror can be months behind


class _OverpassResponse(msgspec.Struct):
    elements: list[_OverpassElement]
    osm3s: _OverpassHeader = msgspec.field(default_factory=_OverpassHeader)
    remark: str = ""  # a query that ran out of time or memory still has status 200, and some of its elements

    def format_credit(self) -> str:
        try:
            age = f"as of {datetime.fromisoformat(self.osm3s.timestamp_osm_base).date()}"
        except ValueError:  # some mirrors give a replication sequence number
            age = "of unknown date"
        return f"© OpenStreetMap contributors, ODbL, {age}; it may be incomplete"


def _send_query(url: str, query: str, path: Path, today: date, progress: http.FractionCallback) -> None:
    """Write the reply to `path`, and add its size to the daily total. An HTML error page raises, though it is a 200."""
    usage_path = http.get_cache_path(get_home_directory() / "cache", ".json", url, today)
    used_mb = filesystem.read_json(usage_path) if usage_path.exists() else 0
    if used_mb + MAX_DOWNLOAD_MB > MAX_DAILY_MB:
        raise http.create_catalog_error("overpass_day_used", url, mb=MAX_DAILY_MB)
    response = http.request_with_retries(
        "POST", url, retry_delays_s=(), timeout_s=QUERY_TIMEOUT_S + QUEUE_TIMEOUT_S, data={"data": query}, stream=True
    )
    with filesystem.atomic_file(path) as temporary_path, temporary_path.open("w+b") as file:
        try:
            http.save_response(response, file, MAX_DOWNLOAD_MB, progress)
        except requests.RequestException:
            raise CatalogError("download_broke", item=url) from None
        finally:
            filesystem.write_json(usage_path, used_mb + file.tell() / 1e6)
        file.seek(0)
        if ERROR_PAGE_PATTERN.match(head := file.read(4096)):
            raise http.create_catalog_error(
                "overpass_duplicate" if b"duplicate_query" in head else "overpass_error_page", url
            )


def _get_retry_delays(error: CatalogError) -> tuple[int, ...]:
    if error.code == "overpass_duplicate":
        return DUPLICATE_RETRY_DELAYS_S
    is_transient = (
        error.code == "overpass_error_page" or error.message.parameters.get("status") in http.RETRYABLE_STATUSES
    )
    return RETRY_DELAYS_S if is_transient else ()


def _download_response(url: str, query: str, path: Path, today: date, progress: http.FractionCallback) -> None:
    """Cache the reply at `path`. The lock is shared by every process and visitor that uses this home directory."""
    (cache_directory := get_home_directory() / "cache").mkdir(parents=True, exist_ok=True)
    with FileLock(cache_directory / "overpass.lock"):
        for retry_count in itertools.count():
            if path.exists():
                return
            try:
                _send_query(url, query, path, today, progress)
            except CatalogError as error:
                if retry_count >= len(delays_s := _get_retry_delays(error)):
                    if error.code == "catalogue_rate_limit":
                        time.sleep(RETRY_DELAYS_S[0])  # or the next layer's query would come too soon
                    raise
                progress(0)
                time.sleep(delays_s[retry_count])


@dataclass(frozen=True)
class OverpassLayer:
    selectors: list[str]
    has_areas: bool  # otherwise a closed way is a line, such as a roundabout
    max_area_km2: float
    mb_per_km2: float  # a rough guess: a city has far more, and a desert far less
    read: Callable[[Path, Grid], object]

    def estimate_size_mb(self, bbox: BoundingBox) -> float:
        """Estimate the response size. Raises if `bbox` is too large, since the usage policy forbids tiled queries."""
        if (area_km2 := bounding_box.compute_area_km2(bbox)) > self.max_area_km2:
            raise CatalogError("overpass_area_too_large", largest_km2=self.max_area_km2)
        return self.mb_per_km2 * area_km2

    def build_query(self, bbox: BoundingBox) -> str:
        bbox_filters = [
            f"({south:.5f},{west:.5f},{north:.5f},{east:.5f})"
            for west, south, east, north in bounding_box.split_at_antimeridian(bbox)
        ]
        statements = "".join(f"{selector}{bbox_filter};" for selector in self.selectors for bbox_filter in bbox_filters)
        return f"[out:json][timeout:{QUERY_TIMEOUT_S}];({statements});out geom;"

    def fetch_layer(self, request: LayerRequest, path: Path) -> list[Message]:
        """Write the features for `request` to `path`. Cached for one day only, as OSM changes during a disaster."""
        url = endpoints.get_service_url("FLOODCORE_OVERPASS_URL")
        query = self.build_query(request.bbox)
        today = datetime.now(UTC).date()
        cache_file = http.get_cache_path(request.cache_directory, ".json", url, query, today)
        if not cache_file.exists():
            _download_response(url, query, cache_file, today, request.progress)
        with http.evict_on_parse_error(url, [cache_file], shapely.errors.ShapelyError):
            response = msgspec.json.decode(cache_file.read_bytes(), type=_OverpassResponse)
            if response.remark:
                raise http.create_catalog_error("overpass_gave_up", url)
            rows: list[FeatureRow] = [
                (geometry, element.select_properties())
                for element in response.elements
                if (geometry := element.build_geometry(self.has_areas)) is not None
            ]
        write_features(path, rows, response.format_credit())
        try:
            self.read(path, request.grid)
        except InputError as error:
            raise CatalogError("nothing_mapped_here") from error
        return []


def _build_tag_filter(key: str, values: frozenset[str]) -> str:
    return f'["{key}"~"^({"|".join(sorted(values))})$"]'


ROADS = OverpassLayer(
    # Most fords are a tag on one node of a way, not on the way.
    [
        'way["highway"]',
        'node["ford"]',
        'node["flood_prone"]',
        f"node{_build_tag_filter('highway', frozenset({'ford'}))}",
    ],
    False,
    10_000,
    0.02,
    infrastructure.open_roads,
)
FACILITIES = OverpassLayer(
    [
        'nwr["healthcare"]',
        f"nwr{_build_tag_filter('railway', frozenset({'station'}))}",
        *(f"nwr{_build_tag_filter(key, osm.FACILITY_TYPES)}" for key in osm.FACILITY_KEYS if key != "healthcare"),
    ],
    True,
    50_000,
    0.001,
    infrastructure.open_facilities,
)
SETTLEMENTS = OverpassLayer(
    [f"node{_build_tag_filter('place', osm.SETTLEMENT_TYPES)}"], False, 50_000, 0.0002, infrastructure.open_settlements
)
