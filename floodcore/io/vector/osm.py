"""OpenStreetMap PBF and XML, through GDAL's OSM driver."""

import io
import json
import tempfile
import xml.etree.ElementTree as ElementTree
from collections.abc import Collection
from pathlib import Path
from typing import Any

import shapely

from floodcore.errors import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io import limits, streams
from floodcore.io.files import InputFile, quote_ogr_path
from floodcore.io.vector.features import FeatureTable, compute_bbox, compute_search_envelopes

LAYERS = ("points", "lines", "multipolygons")  # by dimension. The other two hold relations, which repeat these.
ELEMENTS = ("node", "way", "relation")  # in the order that GDAL requires
WORLD = (-180, -90, 180, 90)
BATCH_SIZE = 20_000
DRIVER_PROBE_BYTES = 2**16  # more than any GDAL driver reads to identify a file


def _read_layer(source: str | bytes, name: str, bbox: Any, is_sample: bool, **options: str) -> FeatureTable:
    """Read layer `name` in one pass, or only its first feature if `is_sample`."""
    import pyogrio

    shapes: list[bytes] = []
    columns: dict[str, list[Any]] = {}
    options |= {"TAGS_FORMAT": "JSON", "CONFIG_FILE": str(Path(__file__).with_name("osmconf.ini"))}
    with pyogrio.open_arrow(
        source, layer=name, bbox=bbox, batch_size=1 if is_sample else BATCH_SIZE, use_pyarrow=True, **options
    ) as (meta, reader):
        for batch in reader:
            values = batch.to_pydict()
            shapes += values.pop(meta["geometry_name"] or "wkb_geometry")
            values["other_tags"] = [json.loads(tags or "{}") for tags in values["other_tags"]]
            for key, column in values.items():
                columns.setdefault(key, []).extend(column)
            if is_sample:
                break
    return FeatureTable(name, shapely.from_wkb(shapes), LONLAT_CRS, columns)


def _read_layers(
    source: str | bytes, search_grid: Grid | None, dimensions: Collection[int], **options: str
) -> list[FeatureTable]:
    import pyogrio

    if not pyogrio.get_gdal_config_option("CPL_TMPDIR"):  # a large node index would go in the working directory
        pyogrio.set_gdal_config_options({"CPL_TMPDIR": tempfile.gettempdir()})
    envelopes = compute_search_envelopes(search_grid, LONLAT_CRS) if search_grid else []
    bbox = compute_bbox(envelopes, WORLD) if envelopes else None
    names = [LAYERS[dimension] for dimension in sorted(dimensions)]
    layers = [_read_layer(source, name, bbox, False, **options) for name in names]
    if bbox and not any(len(layer.shapes) for layer in layers):  # a sample shows that it is off the map, not empty
        return [_read_layer(source, name, None, True, **options) for name in names]
    return layers


def read_pbf(file: InputFile, search_grid: Grid | None, dimensions: Collection[int]) -> list[FeatureTable]:
    head = file.read_bytes(15)
    if not (head.startswith(b"\0\0") and head.endswith(b"OSMHeader")):
        raise ValueError(f"{file.name} has no OSMHeader block")
    return _read_layers(quote_ogr_path(file.gdal_path), search_grid, dimensions)


def _normalize_xml(file: InputFile) -> bytes:
    """Return the document with its elements sorted by type, behind a header that no other GDAL driver can match.

    Overpass writes ways before their nodes, or the coordinates inside each way. GDAL would drop both silently.
    """
    content = io.BytesIO(streams.read_content(file, limits.MAX_TEXT_VECTOR_BYTES))
    serialized: dict[str, dict[str, bytes]] = {tag: {} for tag in ELEMENTS}
    first_nodes = set()
    for _, element in ElementTree.iterparse(content):
        if element.tag == "nd" and {"ref", "lat", "lon"} <= element.attrib.keys():
            node = ElementTree.Element("node", element.attrib, id=element.attrib["ref"])
            serialized["node"].setdefault(element.attrib["ref"], ElementTree.tostring(node))
        elif element.tag in serialized:
            by_id, osm_id = serialized[element.tag], element.attrib["id"]
            is_deleted = element.get("action") == "delete" or element.get("visible") == "false"
            if not is_deleted and (osm_id not in by_id or element.find("tag") is not None):
                by_id[osm_id] = ElementTree.tostring(element)
                if element.tag == "way":
                    first_nodes.add(next((node.get("ref") for node in element.iterfind("nd")), None))
            element.clear()
    if element.tag != "osm":
        raise ValueError(f"the root element is {element.tag}, not osm")
    if first_nodes and not first_nodes & serialized["node"].keys():
        raise InputError("osm_without_nodes", file.name)
    body = [xml for by_id in serialized.values() for xml in by_id.values()]
    return b"".join([b"<osm>", b" " * DRIVER_PROBE_BYTES, *body, b"</osm>"])


def read_xml(file: InputFile, search_grid: Grid | None, dimensions: Collection[int]) -> list[FeatureTable]:
    # GDAL's default index needs positive, ascending ids, which editors and Overpass do not guarantee.
    return _read_layers(_normalize_xml(file), search_grid, dimensions, USE_CUSTOM_INDEXING="NO")
