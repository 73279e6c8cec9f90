"""The geometries, fields and styles of the layers in a GeoPackage or shapefile export."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args
from xml.etree.ElementTree import Element

import numpy as np
import shapely

from floodcore.analysis.exposure.impact import OUTSIDE_DISTRICTS, FacilityState, Impact, impact
from floodcore.analysis.places import load_settlements
from floodcore.analysis.roads.accessibility import AccessReport
from floodcore.analysis.terrain import depth, exclusion
from floodcore.exports import polygons, qml
from floodcore.geo import geometry
from floodcore.geo.geometry import explode_geometries
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.geo.polygonize import polygonize_components
from floodcore.geo.window import PixelWindow, map_windows
from floodcore.io.cog import open_cog_writer
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.io.vector.geopackage import FeatureBatch
from floodcore.layers.config import Layers
from floodcore.layers.providers.osm import is_footway
from floodcore.presentation.provenance import build_provenance
from floodcore.results.classes import (
    ADDED_FLOOD_CLASS,
    FLOOD_CLASSES,
    OUTSIDE_AOI,
    PRE_EVENT_WATER,
    UNOBSERVED,
    PixelClass,
)
from floodcore.results.exclusion import EXCLUSION_CLASSES, ExclusionClass
from floodcore.results.result import Result
from floodcore.types import Array, Colour

RED, AMBER, GREEN, GREY = (215, 30, 30, 255), (245, 160, 20, 255), (40, 150, 70, 255), (70, 70, 70, 255)
ACCESS_COLOURS = {"cut off": RED, "unknown": AMBER, "open": GREEN}
WHITE = (255, 255, 255, 255)
STATE_COLOURS = dict.fromkeys(get_args(FacilityState), AMBER) | {
    "flooded": RED,
    "hidden": WHITE,
    "no flood seen": GREEN,
}
REPORT_COLOURS = {"flooded": RED, "road closed": GREY, "dry": WHITE}
TERRAIN_ALPHA, FLOOD_ALPHA = 60, 150  # of the exclusion classes that only describe terrain, and of the others
MAX_DETAIL_LABEL_SCALE = 15_000
Rows = Sequence[Mapping[str, Any]]


class GisLayer(NamedTuple):
    name: str
    geometry_type: str
    style: str
    batches: Iterable[FeatureBatch]  # at least one, so that an empty layer has its fields too


def _polygonize_masks(
    grid: Grid, masks: Mapping[str, Callable[[PixelWindow], Array]], has_kind: bool = True
) -> Iterator[FeatureBatch]:
    """Yield batches with a polygon for each connected component of `masks`, with a "kind" field if `has_kind`."""

    def build_batch(wkb: Array, bounds: Array, area_km2: Array, kind: str) -> FeatureBatch:
        kinds = {"kind": np.full(len(wkb), kind, object)} if has_kind else {}
        return FeatureBatch(wkb, bounds, {"area_km2": area_km2} | kinds)

    yield build_batch(np.zeros(0, object), np.zeros((0, 4)), np.zeros(0), "")
    for kind, read_mask in masks.items():
        for polygon_rings, area_km2 in polygonize_components(grid, read_mask):
            yield build_batch(*polygons.to_wkb(polygon_rings, grid), area_km2, kind)


def _read_class_mask(value: int, read_values: Callable[[PixelWindow], Array], window: PixelWindow) -> Array:
    return np.asarray(read_values(window) == value)


def _polygonize_classes(
    name: str,
    grid: Grid,
    read_values: Callable[[PixelWindow], Array],
    legend: dict[int, tuple[str, Colour]],
    work_directory: Path,
) -> Iterator[FeatureBatch]:
    """Yield the polygons of each class in `legend`.

    Polygonizing reads each window twice per class, so the slow `read_values` is cached in `work_directory`.
    """
    counts = np.zeros(256, int)
    with open_cog_writer(work_directory / f"{name}.tif", grid, None) as dataset:
        for window, values in map_windows(read_values, grid.window):
            dataset.write(values, window)
            counts += np.bincount(values.ravel(), minlength=256)
    class_raster = RasterReader(InputFile(work_directory / f"{name}.tif"))

    def read_window(window: PixelWindow) -> Array:
        return np.asarray(class_raster.read([1], window)[0])

    try:
        present_classes = {kind: value for value, (kind, _) in legend.items() if counts[value]}
        yield from _polygonize_masks(
            grid,
            {kind: functools.partial(_read_class_mask, value, read_window) for kind, value in present_classes.items()},
        )
    finally:
        class_raster.close()


def _to_column_array(values: list[Any]) -> Array:
    if any(isinstance(value, str) for value in values):
        return np.array([None if value is None else str(value) for value in values], object)
    return np.array([np.nan if value is None else value for value in values], float)


def _build_batches(shapes: Any, rows: Rows, grid: Grid, example: Mapping[str, Any] | None = None) -> list[FeatureBatch]:
    """Return features from `shapes`, in pixels, and their `rows`. `example` sets the type of all-null fields."""
    example = example or {}
    names = dict.fromkeys([*example, *(name for row in rows for name in row)])
    fields = {name: _to_column_array([example.get(name), *(row.get(name) for row in rows)])[1:] for name in names}
    projected = geometry.to_world(np.array(shapes, object), grid, None)
    return [FeatureBatch(shapely.to_wkb(projected), shapely.bounds(projected), fields)]


def _extract_polygons(shape: Any) -> shapely.MultiPolygon:
    """Return the polygons of `shape`, without the lines and points that clipping can leave."""
    parts, _ = explode_geometries(np.array([shape], object))
    return shapely.MultiPolygon([part for part in parts if part.area])


def _build_raster_layers(result: Result, layers: Layers, work_directory: Path) -> Iterator[GisLayer]:
    grid = result.grid
    flood_style = qml.build_single_style(qml.build_fill_symbol(FLOOD_CLASSES[PixelClass.FLOOD][1]))
    yield GisLayer(
        "flood", "Polygon", flood_style, _polygonize_masks(grid, {"": result.read_flood_mask}, has_kind=False)
    )

    def build_mask_readers(pixel_values: dict[str, int]) -> dict[str, Callable[[PixelWindow], Array]]:
        present_values = {
            kind: pixel_value for kind, pixel_value in pixel_values.items() if result.histogram.area_m2[pixel_value]
        }
        return {
            kind: functools.partial(_read_class_mask, pixel_value, result.read_pixel_values)
            for kind, pixel_value in present_values.items()
        }

    water_style = qml.build_single_style(qml.build_fill_symbol(FLOOD_CLASSES[PixelClass.EARLIER_WATER][1]))
    yield GisLayer(
        "earlier_water",
        "Polygon",
        water_style,
        _polygonize_masks(grid, build_mask_readers({"": PRE_EVENT_WATER}), has_kind=False),
    )
    unobserved_values = {"Not observed": UNOBSERVED, "Left out of the area": OUTSIDE_AOI}
    hatched_style = qml.build_single_style(qml.build_fill_symbol(GREY, "b_diagonal"))
    yield GisLayer(
        "unobserved", "Polygon", hatched_style, _polygonize_masks(grid, build_mask_readers(unobserved_values))
    )

    def build_class_layer(
        name: str, read_values: Callable[[PixelWindow], Array], legend: dict[int, tuple[str, Colour]]
    ) -> GisLayer:
        style = qml.build_categorized_style(
            "kind", {kind: qml.build_fill_symbol(colour) for kind, colour in legend.values()}
        )
        return GisLayer(name, "Polygon", style, _polygonize_classes(name, grid, read_values, legend, work_directory))

    def read_depth_bands(window: PixelWindow) -> Array:
        return np.asarray(
            (depth.classify_depth(depth.compute_depth_m(result, layers, window)) + 1) * result.read_flood_mask(window),
            "uint8",
        )

    exclusion.get_terrain_model(result, layers).precompute()
    translucent_classes = {
        value: (label, (*colour[:3], TERRAIN_ALPHA if value <= ExclusionClass.DARK else FLOOD_ALPHA))
        for value, (label, colour) in EXCLUSION_CLASSES.items()
    }
    yield build_class_layer(
        "hidden", functools.partial(exclusion.compute_exclusion_classes, result, layers), translucent_classes
    )
    if layers.dem:
        yield build_class_layer(
            "depth",
            read_depth_bands,
            dict(enumerate(zip(depth.DEPTH_BAND_LABELS, depth.DEPTH_BAND_COLOURS, strict=True), 1)),
        )


def _compute_impact(result: Result, layers: Layers) -> Impact | None:
    """Return None if no exported layer depends on `layers`."""
    is_required = (
        layers.districts
        or layers.facilities
        or layers.roads
        or layers.field_reports
        or (layers.dem and result.grid.crs)
    )
    return impact(result, layers) if is_required else None


def get_qualifiers(result: Result, layers: Layers) -> dict[str, float | str]:
    """Return the gaps in coverage and the assumed units that apply to the exported figures."""
    layer_impact = _compute_impact(result, layers)
    return layer_impact.qualifiers if layer_impact else {}


def _get_mapped_shape(result: Result) -> Any:
    frame = shapely.box(0, 0, result.grid.width, result.grid.height)
    return frame if result.area is None else result.area & frame


def _build_mapped_area_layer(result: Result, layers: Layers) -> GisLayer:
    """Return the layer of the mapped extent, without which the area beyond it would be read as dry."""
    statistics = result.figures
    row = {
        "title": result.record.title,
        "date": result.record.inputs.post.date or "",
        "model": result.record.model.name,
        "flooded_km2": statistics.flood_area_km2,
        "earlier_water_km2": statistics.earlier_water_km2,
        "observed_km2": statistics.observed_km2,
        "unobserved_km2": statistics.unobserved_km2,
        **build_provenance(result, layers).to_dict(),
        **get_qualifiers(result, layers),
    }
    batches = _build_batches([_extract_polygons(_get_mapped_shape(result))], [row], result.grid)
    return GisLayer("mapped_area", "MultiPolygon", qml.build_single_style(qml.build_border_symbol("dash")), batches)


def _build_road_layer(access: AccessReport, grid: Grid) -> GisLayer:
    symbols = {
        "road": qml.build_line_symbol(RED, 0.9),
        "footway": qml.build_line_symbol(RED, 0.3),
        "bridge to check": qml.build_line_symbol(AMBER, 1.2),
        "tunnel to check": qml.build_line_symbol(AMBER, 0.6),
    }
    rows = []
    for section in access.stretches:
        kind = "footway" if is_footway(section["road_class"]) else "road"
        rows.append({"kind": f"{section['structure']} to check" if section["structure"] else kind, **section})
    example = {"kind": "", "name": "", "number": "", "road_class": "", "length_km": 0}
    batches = _build_batches(access.stretch_shapes, rows, grid, example)
    return GisLayer("flooded_roads", "LineString", qml.build_categorized_style("kind", symbols), batches)


def _build_point_layer(
    name: str, rows: Rows, grid: Grid, field: str, colours: dict[str, Colour], shape: str, labeling: Element
) -> GisLayer:
    lon, lat = np.array([(row["longitude"], row["latitude"]) for row in rows], float).reshape(-1, 2).T
    points = shapely.points(*grid.to_pixels(lon, lat, LONLAT_CRS))
    style = qml.build_categorized_style(
        field, {value: qml.build_marker_symbol(colour, shape) for value, colour in colours.items()}, labeling
    )
    return GisLayer(name, "Point", style, _build_batches(points, rows, grid, {field: ""}))


def _build_added_flood_layer(result: Result) -> GisLayer:
    """Return the part of the flood that only other sources map. Its "kind" field is the source and the date."""
    labels = np.array(["", *(entry.label for entry in result.record.added_flood or ())])

    def read_source_mask(label: str, window: PixelWindow) -> Array:
        return np.asarray((labels == label)[result.read_added_sources(window)])

    masks = {label: functools.partial(read_source_mask, label) for label in labels[1:].tolist()}
    style = qml.build_single_style(qml.build_fill_symbol(ADDED_FLOOD_CLASS[1]))
    return GisLayer("added_flood", "Polygon", style, _polygonize_masks(result.grid, masks))


def _build_town_labeling() -> Element:
    return qml.build_labeling("name", 11, qml.LabelPlacement.AROUND_POINT)


def _build_town_layer(result: Result, layers: Layers) -> GisLayer:
    """Return the settlements without their access, which only a road layer can give."""
    towns = load_settlements(result, layers)
    rows = [{"name": name} for name in towns.names]
    style = qml.build_single_style(qml.build_marker_symbol(GREY, "square"), _build_town_labeling())
    return GisLayer(
        "towns", "Point", style, _build_batches(shapely.centroid(towns.shapes), rows, result.grid, {"name": ""})
    )


def build_gis_layers(result: Result, layers: Layers, work_directory: Path) -> Iterator[GisLayer]:
    """Yield the layers to export. "flood" is first, because readers open the first layer by default."""
    grid = result.grid
    yield from _build_raster_layers(result, layers, work_directory)
    if result.record.added_flood:
        yield _build_added_flood_layer(result)
    yield _build_mapped_area_layer(result, layers)
    if not layers.roads:
        yield _build_town_layer(result, layers)
    if not (flood_impact := _compute_impact(result, layers)):
        return
    if layers.districts:
        shapes = [_extract_polygons(shape) for shape in flood_impact.district_shapes]
        if flood_impact.outside_districts:
            shapes.append(_extract_polygons(_get_mapped_shape(result) - shapely.union_all(shapes)))
        batches = _build_batches(shapes, flood_impact.district_table, grid, {"district": "", "code": "", "parent": ""})
        labeling = qml.build_labeling(f"nullif(district, '{OUTSIDE_DISTRICTS}')", 9, qml.LabelPlacement.HORIZONTAL)
        yield GisLayer(
            "districts", "MultiPolygon", qml.build_single_style(qml.build_border_symbol(), labeling), batches
        )
    if layers.facilities:
        field, colours = ("access", ACCESS_COLOURS) if layers.roads else ("state", STATE_COLOURS)
        labeling = qml.build_labeling("facility", 7, qml.LabelPlacement.AROUND_POINT, MAX_DETAIL_LABEL_SCALE)
        yield _build_point_layer("facilities", flood_impact.facilities, grid, field, colours, "circle", labeling)
    if layers.field_reports:
        labeling = qml.build_labeling("note", 7, qml.LabelPlacement.AROUND_POINT, MAX_DETAIL_LABEL_SCALE)
        yield _build_point_layer(
            "field_reports", flood_impact.field_reports, grid, "status", REPORT_COLOURS, "triangle", labeling
        )
    if access := flood_impact.access:
        yield _build_road_layer(access, grid)
        yield _build_point_layer(
            "settlements", access.settlements, grid, "access", ACCESS_COLOURS, "square", _build_town_labeling()
        )
