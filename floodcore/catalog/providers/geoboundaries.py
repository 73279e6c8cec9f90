"""Districts, from geoBoundaries, which keeps a file for each country and level."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

import msgspec
import shapely
from babel.core import get_global

from floodcore.catalog import endpoints, http
from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.providers.base import FeatureRow, LayerRequest, write_features
from floodcore.errors import CatalogError
from floodcore.geo.grid import Grid
from floodcore.io.vector import geojson
from floodcore.layers import gazetteer
from floodcore.messages.catalog import Message

LEVELS = ("ADM2", "ADM1", "ADM3", "ADM4", "ADM5")  # in order of preference
MIN_RELATIVE_COVERAGE = 0.95  # of a level, against the next one. Their coastlines differ a little
DEFAULT_SIZE_MB = 20
MAX_UNSIMPLIFIED_MB = 60
MAX_DOWNLOAD_MB = 250
BYTES_PER_VERTEX = 45
MIN_COVERAGE_FRACTION = 0.99
MAX_TOWN_DISTANCE_KM = 300  # where no town is near, the countries of towns this far away are tried
COLUMNS = ("shapeName", "shapeID", "shapeGroup")
# Babel also knows these countries by codes that were withdrawn, and Kosovo by another than geoBoundaries uses.
COUNTRY_CODE_OVERRIDES = {"CD": "COD", "DE": "DEU", "FR": "FRA", "MM": "MMR", "TL": "TLS", "YE": "YEM", "XK": "XKX"}


class BoundaryRelease(msgspec.Struct):
    """One level of one country, as the API describes it."""

    boundaryName: str
    boundaryType: str
    boundarySource: str
    boundaryLicense: str
    gjDownloadURL: str
    simplifiedGeometryGeoJSON: str
    admUnitCount: float = 0
    meanVertices: float = 0

    @property
    def url(self) -> str:
        is_large = self.admUnitCount * self.meanVertices * BYTES_PER_VERTEX > MAX_UNSIMPLIFIED_MB * 1e6
        url = self.simplifiedGeometryGeoJSON if is_large else self.gjDownloadURL
        return url.replace("\n", "")  # some releases have one in the middle

    @property
    def credit(self) -> str:
        return f"{self.boundaryName}: {self.boundarySource}, {self.boundaryLicense}"


@functools.cache
def _load_alpha3_codes() -> dict[str, str]:
    aliases = get_global("territory_aliases").items()
    return {
        replacements[0]: alias
        for alias, replacements in aliases
        if len(alias) == 3 and alias.isalpha() and len(replacements) == 1
    } | COUNTRY_CODE_OVERRIDES


def find_country_codes(grid: Grid) -> list[str]:
    """Return the alpha-3 codes of the countries that `grid` may intersect, most likely first."""
    distant_towns = gazetteer.find_towns_near(
        *grid.to_lonlat(grid.width / 2, grid.height / 2), MAX_TOWN_DISTANCE_KM, gazetteer.MAX_BORDER_CANDIDATES
    )
    names = gazetteer.infer_countries(grid) or [town.country for town, _ in distant_towns]
    return [_load_alpha3_codes()[gazetteer.get_country_code(name)] for name in dict.fromkeys(names)]


def estimate_size_mb(bbox: BoundingBox) -> float:
    return DEFAULT_SIZE_MB


def _list_levels(country: str) -> list[BoundaryRelease]:
    """Return the releases of the two most preferred `LEVELS` that are published for `country`."""
    url = f"{endpoints.get_service_url('FLOODCORE_BOUNDARIES_URL')}/{country}/ALL/"
    try:
        response = http.request_with_retries("GET", url)
    except CatalogError as error:
        if error.code == "catalogue_not_found":
            return []
        raise
    with http.translate_parse_errors(url):
        by_level = {entry["boundaryType"]: entry for entry in response.json()}
        entries = [by_level[level] for level in LEVELS if level in by_level]
        return msgspec.convert(entries[:2], list[BoundaryRelease], strict=False)


class _CountryDistricts(NamedTuple):
    rows: list[FeatureRow]  # those that intersect the map, unclipped
    footprint: shapely.Geometry  # their union, clipped to the map, in pixels
    credit: str


def _download_districts(boundary: BoundaryRelease, request: LayerRequest) -> _CountryDistricts:
    path = http.download_file(boundary.url, ".geojson", request.cache_directory, MAX_DOWNLOAD_MB, request.progress)
    with http.evict_on_parse_error(boundary.url, [path], shapely.errors.ShapelyError):
        layer = geojson.parse_geojson(
            path.name, geojson.filter_features_near(path.name, path.read_bytes(), request.grid)
        )
        parts = shapely.intersection(
            layer.to_pixels(request.grid), shapely.box(0, 0, request.grid.width, request.grid.height)
        )
    layer = layer.select_rows(shapely.area(parts) > 0)
    properties = [
        dict(zip(COLUMNS, values, strict=True)) for values in zip(*map(layer.get_text_column, COLUMNS), strict=True)
    ]
    return _CountryDistricts(
        list(zip(layer.shapes, properties, strict=True)), shapely.union_all(parts), boundary.credit
    )


def fetch_districts(request: LayerRequest, path: Path) -> list[Message]:
    """Write one level for each country: the preferred one, unless it leaves gaps that the next one covers."""
    by_country: dict[str, _CountryDistricts] = {}
    alternatives: list[tuple[str, BoundaryRelease]] = []

    def compute_coverage() -> float:
        footprint = shapely.union_all([districts.footprint for districts in by_country.values()])
        return float(footprint.area / request.grid.window.size)

    for country in find_country_codes(request.grid):
        if compute_coverage() < MIN_COVERAGE_FRACTION and (levels := _list_levels(country)):
            by_country[country] = _download_districts(levels[0], request)
            alternatives += [(country, level) for level in levels[1:]]
    for country, level in alternatives:
        if compute_coverage() < MIN_COVERAGE_FRACTION:
            with contextlib.suppress(CatalogError):  # the preferred level stays, and the warning states its coverage
                districts = _download_districts(level, request)
                if by_country[country].footprint.area < MIN_RELATIVE_COVERAGE * districts.footprint.area:
                    by_country[country] = districts
    if not (selected := [districts for districts in by_country.values() if districts.rows]):
        raise CatalogError("no_districts_here")
    rows = [row for districts in selected for row in districts.rows]
    write_features(path, rows, "; ".join(["geoBoundaries", *(districts.credit for districts in selected)]))
    coverage = compute_coverage()
    return [] if coverage >= MIN_COVERAGE_FRACTION else [Message("districts_cover_part", share=coverage)]
