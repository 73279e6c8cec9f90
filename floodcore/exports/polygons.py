"""GeoJSON, KML and WKB encoding of flood polygons, streamed so that memory does not grow with the scene."""

import json
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO
from xml.sax.saxutils import escape

import msgspec
import numpy as np
import shapely

from floodcore.geo.grid import Grid
from floodcore.geo.polygonize import PolygonRings, polygonize_components, to_polygons
from floodcore.layers.config import Layers
from floodcore.presentation.provenance import build_provenance
from floodcore.results.result import Result
from floodcore.types import Array

POINT_BATCH_SIZE = 2**18
CoordinateTransform = Callable[[Array, Array], tuple[Array, Array]]


def _split_at_antimeridian(polygon: PolygonRings) -> list[PolygonRings]:
    (valid_polygon,) = shapely.make_valid(to_polygons([polygon]))
    longitude_offsets = (-360, 0, 360)
    clipped = [
        shapely.affinity.translate(valid_polygon, offset) & shapely.box(-180, -90, 180, 90)
        for offset in longitude_offsets
    ]
    return [PolygonRings.from_polygon(part) for part in shapely.get_parts(clipped) if part.area]


def _encode_rings(polygon: PolygonRings) -> Iterator[bytes]:
    """Yield each ring of `polygon` as JSON, in GeoJSON winding order: shell anticlockwise, holes clockwise."""
    points = polygon.points.round(7)
    ends = np.cumsum(polygon.ring_lengths)
    x, y = points.T
    shoelace_terms = np.append((x[:-1] - x[1:]) * (y[:-1] + y[1:] - 2 * y[0]), 0)
    shoelace_terms[ends - 1] = 0  # from the end of one ring to the start of the next
    needs_reversal = np.add.reduceat(shoelace_terms, ends - polygon.ring_lengths) > 0
    needs_reversal[0] = not needs_reversal[0]
    for end, length, is_reversed in zip(ends, polygon.ring_lengths, needs_reversal, strict=True):
        ring = points[end - length : end]
        yield msgspec.json.encode((ring[::-1] if is_reversed else ring).tolist())


def _transform_points(polygons: list[PolygonRings], transform: CoordinateTransform) -> Array:
    points = np.concatenate([polygon.points for polygon in polygons], dtype=float)
    for start in range(0, len(points), POINT_BATCH_SIZE):
        batch = points[start : start + POINT_BATCH_SIZE]
        batch[:] = np.transpose(transform(*batch.T))
    return points


def _transform_polygons(polygons: list[PolygonRings], transform: CoordinateTransform) -> list[PolygonRings]:
    points = _transform_points(polygons, transform)
    point_arrays = np.split(points, np.cumsum([len(polygon.points) for polygon in polygons[:-1]], dtype=int))
    return [
        PolygonRings(polygon_points, polygon.ring_lengths)
        for polygon_points, polygon in zip(point_arrays, polygons, strict=True)
    ]


def _polygonize_in_lonlat(result: Result) -> Iterator[tuple[list[PolygonRings], float]]:
    """Yield the polygons in degrees and the area in km² of each flood patch, split at the antimeridian."""
    west, _, east, _ = result.grid.lonlat_bounds
    for polygons, areas in polygonize_components(result.grid, result.read_flood_mask):
        for polygon, area_km2 in zip(_transform_polygons(polygons, result.grid.to_lonlat), areas, strict=True):
            crosses_antimeridian = (west < -180 or east > 180) and np.abs(polygon.points[:, 0]).max() > 180
            yield _split_at_antimeridian(polygon) if crosses_antimeridian else [polygon], area_km2


def to_wkb(polygons: list[PolygonRings], grid: Grid) -> tuple[Array, Array]:
    """Return the WKB and bounds of `polygons` in the CRS of `grid`. Shapely would use four times the memory."""
    points = _transform_points(polygons, grid.to_world)
    lengths = np.concatenate([polygon.ring_lengths for polygon in polygons])
    start_indices = np.cumsum([0, *(len(polygon.points) for polygon in polygons[:-1])])
    bounds = np.hstack([np.minimum.reduceat(points, start_indices), np.maximum.reduceat(points, start_indices)])
    # Each ring is its length, then its points.
    uint32_buffer = np.insert(
        points.astype("<f8", copy=False).view("<u4").ravel(), 4 * (np.cumsum(lengths) - lengths), lengths
    )
    del points  # they can be tens of megabytes, and are about to be copied again
    ends = np.cumsum([4 * len(polygon.points) + len(polygon.ring_lengths) for polygon in polygons])
    bodies = zip(polygons, np.split(uint32_buffer, ends[:-1]), strict=True)
    wkb = [struct.pack("<BII", 1, 3, len(polygon.ring_lengths)) + body.data for polygon, body in bodies]
    return np.array(wkb, object), bounds


def _write_json_array(stream: BinaryIO, items: Iterator[bytes]) -> None:
    stream.write(b"[" + next(items))
    stream.writelines(b"," + item for item in items)
    stream.write(b"]")


def write_geojson(result: Result, path: Path, layers: Layers) -> None:
    """Write a feature for each flood patch of `result` to the GeoJSON file `path`."""
    header_json = json.dumps({"type": "FeatureCollection", **build_provenance(result, layers)._asdict()})
    with path.open("wb") as stream:
        stream.write(header_json[:-1].encode() + b', "features": [\n')
        for index, (parts, area_km2) in enumerate(_polygonize_in_lonlat(result)):
            stream.write(b",\n" * bool(index) + b'{"type":"Feature","properties":{"area_km2":%.6f},' % area_km2)
            stream.write(b'"geometry":{"type":"%s","coordinates":' % (b"MultiPolygon" if parts[1:] else b"Polygon"))
            if parts[1:]:
                _write_json_array(stream, (b"[%s]" % b",".join(_encode_rings(part)) for part in parts))
            else:
                _write_json_array(stream, _encode_rings(parts[0]))
            stream.write(b"}}")
        stream.write(b"\n]}\n")


def _encode_kml_polygon(polygon: PolygonRings) -> Iterator[bytes]:
    yield b"<Polygon>"
    for index, ring in enumerate(_encode_rings(polygon)):
        boundary_tag = b"innerBoundaryIs" if index else b"outerBoundaryIs"
        points = ring[2:-2].replace(b"],[", b" ")
        yield b"<%s><LinearRing><coordinates>%s</coordinates></LinearRing></%s>" % (boundary_tag, points, boundary_tag)
    yield b"</Polygon>"


def write_kml(result: Result, path: Path, layers: Layers) -> None:
    """Write a placemark for each flood patch of `result` to the KML file `path`.

    Provenance goes in ExtendedData, because Google Earth renders a description as HTML.
    """
    extended_data = "".join(
        f'<Data name="{name}"><value>{escape("".join(filter(str.isprintable, value)))}</value></Data>'
        for name, value in build_provenance(result, layers).to_dict().items()
    )
    with path.open("wb") as stream:
        stream.write(
            b'<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Document>'
            b"<name>%s</name>"
            b'<Style id="flood"><PolyStyle><color>b0ffaa00</color><outline>0</outline></PolyStyle></Style>\n'
            % (b"Simulated flood" if result.is_simulated else b"Flood")
        )
        stream.write(f"<ExtendedData>{extended_data}</ExtendedData>\n".encode())
        for parts, area_km2 in _polygonize_in_lonlat(result):
            stream.write(f"<Placemark><name>{area_km2:.4f} km²</name><styleUrl>#flood</styleUrl>".encode())
            stream.write(b"<MultiGeometry>" * bool(parts[1:]))
            for part in parts:
                stream.writelines(_encode_kml_polygon(part))
            stream.write(b"</MultiGeometry>" * bool(parts[1:]) + b"</Placemark>\n")
        stream.write(b"</Document></kml>\n")
