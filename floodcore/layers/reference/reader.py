"""Reference flood maps, in raster or vector form, as labels on a grid."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import Grid
from floodcore.geo.rasterize import PolygonRasterizer
from floodcore.geo.window import PixelWindow
from floodcore.io import drivers, files
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.io.vector import reader
from floodcore.io.vector.features import FeatureTable
from floodcore.layers import field_reports
from floodcore.layers.providers import ems, gfm, unosat
from floodcore.layers.raster import REFERENCE_BANDS, check_tiles, open_raster_layer
from floodcore.layers.reference.raster import ReferenceMask, open_mask
from floodcore.layers.reference.vector import ANY_WATER, DRY, FLOOD, infer_polygon_labels, is_extent_layer
from floodcore.sar.chip import UNLABELLED
from floodcore.types import Array, Paths


@dataclass(frozen=True)
class ReferenceMetadata:
    name: str
    paths: list[str]
    read_as: str


@dataclass
class ReferenceLabels:
    name: str
    paths: list[str]
    convention: str
    grid: Grid
    masks: list[ReferenceMask] = field(default_factory=list)
    polygons: PolygonRasterizer | None = None
    background_label: int = UNLABELLED  # of pixels outside every polygon
    valid_region: PolygonRasterizer | None = None  # pixels with the value 0 are unlabelled
    valid_region_fill: int = 1  # the value of `valid_region` outside its shapes
    exclusions: list[RasterReader] = field(default_factory=list)  # non-zero pixels are unlabelled

    @staticmethod
    def create_all_dry(grid: Grid) -> ReferenceLabels:
        return ReferenceLabels("no flood", [], "all dry", grid, background_label=DRY)

    def read(self, window: PixelWindow) -> Array:
        labels = np.full(window.shape, self.background_label, "int8")
        if self.polygons:
            labels[:] = self.polygons.rasterize(window, self.background_label)
        for mask in self.masks:
            np.copyto(labels, mask.read(self.grid, window), where=labels == UNLABELLED)
        if self.valid_region:
            labels[self.valid_region.rasterize(window, self.valid_region_fill) == 0] = UNLABELLED
        for raster in self.exclusions:
            values = raster.warp(self.grid, window, 0)
            labels[(values > 0) & (values != gfm.NO_DATA)] = UNLABELLED
        return labels

    def restrict_region(self, included_layers: list[FeatureTable], excluded_layers: list[FeatureTable]) -> None:
        """Limit the labels to `included_layers`, if they have any shapes, minus `excluded_layers`."""
        included_shapes = project_shapes(included_layers, self.grid)
        excluded_shapes = project_shapes(excluded_layers, self.grid)
        if included_shapes or excluded_shapes:
            self.valid_region = PolygonRasterizer(
                included_shapes + excluded_shapes, [1] * len(included_shapes) + [0] * len(excluded_shapes)
            )
            self.valid_region_fill = 0 if included_shapes else 1

    @property
    def metadata(self) -> ReferenceMetadata:
        return ReferenceMetadata(self.name, self.paths, self.convention)


def project_shapes(layers: list[FeatureTable], grid: Grid) -> list[Any]:
    return [shape for layer in layers for shape in layer.to_pixels(grid)]


def select_sources(paths: Paths) -> tuple[list[InputFile], list[FeatureTable]]:
    """Return the raster files and the polygon layers in `paths`, without base map layers."""
    input_files = files.collect_files(paths)
    stems = [file.stem for file in input_files if reader.is_vector(file)]
    input_files = [file for file in input_files if not ems.is_base_map(file.stem, stems)]
    layers = [layer for file in input_files if reader.is_vector(file) for layer in reader.read_file(file)]
    names = [layer.name for layer in layers]
    layers = [layer for layer in layers if not ems.is_base_map(layer.name, names)]
    polygons = [layer.select_rows(shapely.get_dimensions(layer.shapes) == 2) for layer in layers]
    rasters = [file for file in input_files if drivers.is_raster_layer(file)]
    # A GFM download repeats its rasters as polygons.
    if any(gfm.classify_gfm_layer(file.stem) == "flood" for file in rasters):
        return rasters, [
            layer for layer in polygons if is_extent_layer(layer) and not gfm.classify_gfm_layer(layer.name)
        ]
    if layers and all(map(is_extent_layer, layers)):
        rasters = [file for file in rasters if file.is_explicit or file.suffix in (".tif", ".tiff")]
    elif layers and any(file.is_explicit for file in rasters):
        raise AmbiguousInputError("mask_and_polygons", files.describe_paths(paths))
    elif layers:
        rasters = []
    if not rasters and not any(len(layer.shapes) for layer in polygons):
        for file in input_files:
            if not reader.is_vector(file):
                drivers.check_format(file)
        reader.partition_files(paths)  # raises for a format that has no reader
        raise InputError("no_polygons_or_mask", files.describe_paths(paths))
    return rasters, polygons


def _load_raster_labels(
    reference: ReferenceLabels, raster_files: list[InputFile], outlines: list[FeatureTable], full_grid: Grid
) -> None:
    label_files, exclusion_files = gfm.partition_gfm_rasters(raster_files, reference.name)
    rasters = [open_raster_layer(file, full_grid, REFERENCE_BANDS) for file in label_files]
    check_tiles([raster for raster in rasters if not gfm.classify_gfm_layer(raster.file.stem)], reference.name)
    reference.masks = [open_mask(raster, reference.grid) for raster in rasters]
    reference.exclusions = [open_raster_layer(file, full_grid) for file in exclusion_files]
    reference.convention = reference.masks[0].convention
    reference.restrict_region(outlines, [])


def _load_polygon_labels(reference: ReferenceLabels, layers: list[FeatureTable]) -> None:
    grid = reference.grid
    ems.check_package(layers, reference.name)
    layers, footprint_layers, ems_exclusions = ems.partition_ems_layers(layers)
    layers, gfm_exclusions = gfm.partition_gfm_polygons(layers)
    layers, clouds = unosat.partition_layers(layers, reference.name, is_package=len(reference.paths) == 1)
    shapes = np.concatenate([layer.to_pixels(grid) for layer in layers])
    labels = infer_polygon_labels(layers)
    if not shapely.intersects(shapes, shapely.box(0, 0, grid.width, grid.height)).any():
        raise InputError("reference_off_scenes", reference.name)
    z_index = np.select([labels == DRY, labels == ANY_WATER], [0, 1], 2) * (len(layers) > 1)
    order = np.lexsort((-shapely.area(shapes), z_index))  # smaller polygons are rasterized last
    is_bounded = (labels == DRY).any() or any(layer.get_column("drawn") for layer in layers)
    reference.polygons = PolygonRasterizer(shapes[order], labels[order])
    reference.background_label = UNLABELLED if is_bounded else DRY
    reference.convention = "polygons; ground outside them all is " + ("unlabelled" if is_bounded else "dry")
    reference.restrict_region(footprint_layers, ems_exclusions + gfm_exclusions + clouds)


def _load_point_labels(reference: ReferenceLabels, paths: Paths) -> None:
    """Label the pixel under each report of flooded or dry ground. A closed road does not say which its ground is."""
    reports, pixels, _ = field_reports.read_field_reports(paths, reference.grid)
    labels = np.array([{"flooded": FLOOD, "dry": DRY}.get(report.status, UNLABELLED) for report in reports], int)
    if not (is_labelled := labels != UNLABELLED).any():
        raise InputError("reference_off_scenes", reference.name)
    cols, rows = np.floor(pixels[is_labelled]).T
    reference.polygons = PolygonRasterizer(shapely.box(cols, rows, cols + 1, rows + 1), labels[is_labelled])
    reference.convention = "points; each labels one pixel, and all other ground is unlabelled"


def open_reference(
    paths: Paths, grid: Grid, full_grid: Grid | None = None, accepts_points: bool = True
) -> ReferenceLabels:
    """Return the labels in `paths` on `grid`. A mask without a georeference must match `full_grid`, the whole scene."""
    reference = ReferenceLabels(
        files.describe_paths(paths), [str(path) for path in files.to_path_list(paths)], "", grid
    )
    try:
        rasters, layers = select_sources(paths)
    except InputError:
        if not (accepts_points and field_reports.contains_reports(paths, grid)):
            raise
        _load_point_labels(reference, paths)
        return reference
    if rasters:
        _load_raster_labels(reference, rasters, layers, full_grid or grid)
    else:
        _load_polygon_labels(reference, layers)
    return reference
