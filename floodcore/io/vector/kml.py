"""KML reader. It replaces GDAL's, which follows links."""

import re
import xml.etree.ElementTree as ElementTree
from typing import Any

import shapely

from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io.files import InputFile
from floodcore.io.vector.features import FeatureTable


def _parse_coordinates(element: Any) -> list[list[float]]:
    coordinate_tuples = re.sub(r"\s*,\s*", ",", element.findtext(".//{*}coordinates")).split()
    return [[float(number) for number in point.split(",")[:2]] for point in coordinate_tuples]


def read_layers(file: InputFile, search_grid: Grid | None) -> list[FeatureTable]:
    root = ElementTree.fromstring(file.read_bytes())
    folder_names = {
        placemark: folder.findtext("{*}name") for folder in root.iterfind(".//{*}Folder") for placemark in folder
    }
    rows = []
    for placemark in root.iterfind(".//{*}Placemark"):
        shapes = [shapely.Point(_parse_coordinates(point)[0]) for point in placemark.iterfind(".//{*}Point")]
        shapes += [shapely.LineString(_parse_coordinates(line)) for line in placemark.iterfind(".//{*}LineString")]
        for polygon in placemark.iterfind(".//{*}Polygon"):
            holes = [_parse_coordinates(ring) for ring in polygon.iterfind("{*}innerBoundaryIs/{*}LinearRing")]
            shapes.append(shapely.Polygon(_parse_coordinates(polygon.find("{*}outerBoundaryIs")), holes))
        properties = {"name": placemark.findtext("{*}name"), "folder": folder_names.get(placemark)}
        properties |= {data.get("name", ""): data.text for data in placemark.iterfind(".//{*}SimpleData")}
        properties |= {data.get("name", ""): data.findtext("{*}value") for data in placemark.iterfind(".//{*}Data")}
        rows.append((shapes[0] if len(shapes) == 1 else shapely.GeometryCollection(shapes), properties))
    return [FeatureTable.from_rows(file.stem, rows, LONLAT_CRS)]
