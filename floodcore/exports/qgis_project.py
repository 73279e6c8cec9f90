"""A self-contained QGIS project: a .qgz archive that holds the project file and its data as attachments."""

import zipfile
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import pyproj

from floodcore.exports import qml
from floodcore.exports.geotiff import write_geotiff
from floodcore.exports.gis import write_geopackage
from floodcore.geo.grid import Grid
from floodcore.io.ownership import PROJECT_COMMENT
from floodcore.layers.config import Layers
from floodcore.presentation import summary
from floodcore.presentation.provenance import build_provenance
from floodcore.results.classes import FLOOD_CLASSES
from floodcore.results.result import Result
from floodcore.utils import filesystem

GEOPACKAGE_NAME = "flood.gpkg"
RADAR_OPACITY = 0.5
# The title of each layer, from the top of the map to the bottom. Any other layer is placed above them.
LAYER_TITLES = {
    "field_reports": "Field reports",
    "settlements": "Settlements: access by road",
    "towns": "Towns",
    "facilities": "Facilities",
    "flooded_roads": "Flooded roads",
    "districts": "Districts",
    "mapped_area": "Edge of the map: nothing is known beyond it",
    "unobserved": "Not observed",
    "added_flood": "Flood added from another source",
    "hidden": "Hidden from radar",
    "depth": "Depth, roughly",
    "flood": "Flood",
    "earlier_water": "Water before the event",
    "flood.tif": "Flood map (raster)",
    "after.tif": "Radar after the event",
}
UNCHECKED_LAYERS = ("depth", "flood.tif")  # each would cover another layer


class ProjectLayer(NamedTuple):
    name: str
    style: str  # QML
    is_raster: bool = False

    @property
    def source(self) -> str:
        return f"attachment:{self.name}" if self.is_raster else f"attachment:{GEOPACKAGE_NAME}|layername={self.name}"


def _add_crs(parent: Element, tag: str, grid: Grid) -> None:
    SubElement(SubElement(SubElement(parent, tag), "spatialrefsys"), "wkt").text = pyproj.CRS(grid.crs).to_wkt()


def _add_layer(project_layers: Element, layer_tree: Element, layer: ProjectLayer, grid: Grid) -> None:
    layer_id = f"floodcore_{layer.name.replace('.', '_')}"
    title = LAYER_TITLES.get(layer.name, layer.name.replace("_", " ").capitalize())
    is_checked = layer.name not in UNCHECKED_LAYERS
    checked = "Qt::Checked" if is_checked else "Qt::Unchecked"
    expanded = str(int(layer.name != "after.tif"))
    SubElement(layer_tree, "layer-tree-layer", id=layer_id, name=title, checked=checked, expanded=expanded)
    style = fromstring(layer.style)
    layer_type, provider = ("raster", "gdal") if layer.is_raster else ("vector", "ogr")
    element = SubElement(project_layers, "maplayer", type=layer_type, labelsEnabled=style.attrib["labelsEnabled"])
    for tag, text in {"id": layer_id, "datasource": layer.source, "layername": title, "provider": provider}.items():
        SubElement(element, tag).text = text
    _add_crs(element, "srs", grid)
    element.extend(style)


def _build_project(title: str, abstract: str, grid: Grid, layers: list[ProjectLayer]) -> str:
    """Return the .qgs document of `layers`, ordered as `LAYER_TITLES`, whose initial view is `grid`."""
    root = Element("qgis", version=qml.QGIS_VERSION, projectname=title)
    SubElement(root, "title").text = title
    _add_crs(root, "projectCrs", grid)
    layer_tree = SubElement(root, "layer-tree-group")
    project_layers = SubElement(root, "projectlayers")
    ranks = {name: rank for rank, name in enumerate(LAYER_TITLES)}
    for layer in sorted(layers, key=lambda layer: ranks.get(layer.name, -1)):
        _add_layer(project_layers, layer_tree, layer, grid)
    # QGIS ignores `projectCrs` without this property.
    crs_properties = SubElement(SubElement(root, "properties"), "SpatialRefSys")
    SubElement(crs_properties, "ProjectionsEnabled", type="int").text = "1"
    metadata = SubElement(root, "projectMetadata")
    SubElement(metadata, "title").text = title
    SubElement(metadata, "abstract").text = abstract
    x, y = grid.to_world(*grid.create_mesh(), grid.crs)
    bounds = {"xmin": x.min(), "ymin": y.min(), "xmax": x.max(), "ymax": y.max()}
    canvas = SubElement(root, "mapcanvas", name="theMapCanvas")
    extent = SubElement(canvas, "extent")
    for tag, value in bounds.items():
        SubElement(extent, tag).text = str(value)
    _add_crs(canvas, "destinationsrs", grid)
    return qml.DOCTYPE + tostring(root, "unicode")


def write_project(result: Result, path: Path, layers: Layers) -> None:
    """Write the GIS layers, the flood raster and the post-event radar image of `result` to the QGIS project `path`."""
    notes = [
        summary.format_pair_dates(result),
        summary.RADAR_LIMITATIONS_NOTICE,
        build_provenance(result, layers).to_text(),
    ]
    title = f"{result.record.title} (simulated)" if result.is_simulated else result.record.title
    with (
        filesystem.temporary_directory(path.parent) as directory,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        styles = write_geopackage(result, directory / GEOPACKAGE_NAME, layers)
        write_geotiff(result, directory / "flood.tif", "flood", layers)
        project_layers = [
            *(ProjectLayer(name, style) for name, style in styles.items()),
            ProjectLayer("flood.tif", qml.build_paletted_style(FLOOD_CLASSES), is_raster=True),
            ProjectLayer("after.tif", qml.build_grayscale_style(RADAR_OPACITY), is_raster=True),
        ]
        archive.writestr("flood.qgs", _build_project(title, "\n".join(notes), result.grid, project_layers))
        for attachment in (directory / GEOPACKAGE_NAME, directory / "flood.tif", result.folder / "after.tif"):
            archive.write(attachment, attachment.name)
        archive.comment = PROJECT_COMMENT
