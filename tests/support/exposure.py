"""Simulated population, districts and roads near the test catalogue's scenes, in their services' formats."""

import json
import re
import zipfile
from urllib.parse import parse_qs

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window

from tests.support.scenes import to_lonlat_geojson

POPULATION_PER_CELL = 5.0
PRODUCT = "GHS_POP_E2020_GLOBE_R2023A_4326_3ss"
DISTRICTS = {"Simulated West": (-3000, -3000, 200, 3000), "Simulated East": (200, -3000, 4000, 3000)}
STATEMENT_PATTERN = re.compile(r'(node|way|nwr)\["([^"]+)"(?:~"([^"]+)")?\]\(([-\d.,]+)\);')


def write_population_tile(directory, row, column, longitude, latitude):
    """Write a 10-degree GHS-POP tile that is populated only near `longitude` and `latitude`."""
    name = f"{PRODUCT}_V1_0_R{row}_C{column}"
    transform = Affine(1 / 1200, 0, -180.0079167 + 10 * (column - 1), 0, -1 / 1200, 89.0995833 - 10 * (row - 1))
    left, top = (int(np.clip(index - 400, 0, 11200)) for index in ~transform @ (longitude, latitude))
    profile = {"count": 1, "dtype": "float64", "nodata": -200, "tiled": True, "compress": "lzw", "sparse_ok": True}
    path = directory / "ghsl" / PRODUCT / "V1-0" / "tiles" / f"{name}.zip"
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.MemoryFile() as memory, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        with memory.open("GTiff", 12000, 12000, crs="EPSG:4326", transform=transform, **profile) as dataset:
            dataset.write(np.full((800, 800), POPULATION_PER_CELL), 1, window=Window(left, top, 800, 800))
        archive.writestr("notes.pdf", np.random.default_rng(0).bytes(400_000))
        archive.writestr(f"{name}.tif", memory.read())
    return path


def write_boundaries(directory, url, country, shapes):
    """Write a geoBoundaries index for `country`. As in the real API, levels are unordered and numbers are strings."""
    features = [
        {
            "type": "Feature",
            "properties": {"shapeName": name, "shapeID": f"1B{index}", "shapeGroup": country},
            "geometry": shape,
        }
        for index, (name, shape) in enumerate(shapes.items())
    ]
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}
    (directory / f"{country}-ADM2.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
    )
    levels = [
        {
            "boundaryName": country,
            "boundaryType": level,
            "boundarySource": "Bureau simulé & Co",
            "boundaryLicense": "CC0 1.0",
            "admUnitCount": "2",
            "meanVertices": "5.0",
            "gjDownloadURL": f"{url}\n/{country}-{level}.geojson",
            "simplifiedGeometryGeoJSON": f"{url}/{country}-{level}_simplified.geojson",
        }
        for level in ("ADM0", "ADM2", "ADM1")
    ]
    (directory / "gbOpen" / country / "ALL").mkdir(parents=True, exist_ok=True)
    (directory / "gbOpen" / country / "ALL" / "index.json").write_text(json.dumps(levels))


def publish_layers(directory, url):
    """Write the population and boundary files, and return the environment variables with their URLs."""
    write_population_tile(directory, 6, 23, 43.95, 36.2)
    shapes = {name: to_lonlat_geojson(shapely.box(*bounds)) for name, bounds in DISTRICTS.items()}
    write_boundaries(
        directory, url, "IRQ", {"Simulated Far": shapely.geometry.mapping(shapely.box(47, 30, 48, 31))} | shapes
    )
    return {
        "FLOODCORE_POPULATION_URL": f"{url}/ghsl",
        "FLOODCORE_BOUNDARIES_URL": f"{url}/gbOpen",
        "FLOODCORE_OVERPASS_URL": f"{url}/overpass",
    }


def _make_element(shape, **tags):
    return shapely.geometry.shape(to_lonlat_geojson(shape)), tags


ELEMENTS = [
    _make_element(shapely.LineString([(-900, 150), (210, 150), (1900, 150)]), highway="primary", name="Simulated Road"),
    _make_element(shapely.LineString([(210, 150), (210, 20)]), highway="track", bridge="yes"),
    _make_element(shapely.LineString([(0, 10), (400, 10)]), waterway="river"),
    _make_element(shapely.Point(215, 25), amenity="clinic", name="Simulated Clinic"),
    _make_element(shapely.box(210, 20, 220, 30).exterior, amenity="clinic", name="Simulated Clinic"),
    _make_element(shapely.box(300, 140, 310, 148).exterior, amenity="school", **{"name:en": "Simulated School"}),
    _make_element(shapely.Point(1100, 400), amenity="hospital", name="Simulated Hospital"),
    _make_element(shapely.Point(100, 100), amenity="bench"),
    _make_element(shapely.Point(205, 22), place="village", name="Simulated Village"),
    _make_element(shapely.Point(1000, 160), place="town", name="Simulated Town"),
]


def _serialize_element(element_id, shape, tags, output):
    points = [{"lat": latitude, "lon": longitude} for longitude, latitude in shape.coords]
    if shape.geom_type == "Point":
        return {"type": "node", "id": element_id, **points[0], "tags": tags}
    way = {"type": "way", "id": element_id, "nodes": list(range(len(points))), "tags": tags}
    bounds = {"bounds": dict(zip(("minlon", "minlat", "maxlon", "maxlat"), shape.bounds, strict=True))}
    return way | {"geom": bounds | {"geometry": points}, "bb": bounds, "body": {}}[output]


def handle_overpass_query(body, user_agent):
    """Return the status and body for an Overpass union query. Like the public server, reject a default user agent."""
    if user_agent.startswith("python"):
        return (406,)
    query = re.fullmatch(r"\[out:json\]\[timeout:\d+\];\((.*)\);out (\w+);", parse_qs(body.decode())["data"][0])
    if not query or STATEMENT_PATTERN.sub("", query[1]):
        return (400,)
    matches = {}
    for element_type, key, pattern, bounds in STATEMENT_PATTERN.findall(query[1]):
        south, west, north, east = map(float, bounds.split(","))
        for element_id, (shape, tags) in enumerate(ELEMENTS):
            is_requested = element_type in ("nwr", "node" if shape.geom_type == "Point" else "way") and key in tags
            if (
                is_requested
                and re.search(pattern, tags[key])
                and shape.intersects(shapely.box(west, south, east, north))
            ):
                matches[element_id] = _serialize_element(element_id, shape, tags, query[2])
    header = {"timestamp_osm_base": "2021-11-30T08:15:00Z"}
    return 200, json.dumps({"version": 0.6, "osm3s": header, "elements": list(matches.values())}).encode()
