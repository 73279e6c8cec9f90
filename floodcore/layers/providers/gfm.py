"""Copernicus Global Flood Monitoring (GFM), which has one raster per layer: 1 true, 0 false, 255 nodata."""

import re
from typing import Literal

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import parse_crs
from floodcore.io.files import InputFile
from floodcore.io.raster import RasterReader
from floodcore.io.vector.features import FeatureTable, normalize_name

GfmLayerRole = Literal["flood", "exclusion", "water", "other"]

NO_DATA = 255
# Matched against the lower-case words of file and STAC asset names. The first match applies.
ROLE_PATTERNS: dict[GfmLayerRole, str] = {
    "exclusion": r"exclayer|exclusion (mask|layer)|reference water (out|mask)",
    "other": r"(ensemble|dlr|list|tuw) (uncertainty|likelihood)|advflag|advisory flag|(dlr|list|tuw) flood \d{8}"
    r"|affected (pop|land ?cover)",
    "flood": r"ensemble flood",
    "water": r"obswater|ensemble water extent",
}
# Its tiles are on the Equi7 grid, whose seven continents have these false eastings in metres.
EQUI7_EASTINGS = (5621452, 3714266, 4340913, 5837287, 8264722, 6988408, 7257179)


def classify_gfm_layer(name: str) -> GfmLayerRole | None:
    return next(
        (layer_role for layer_role, pattern in ROLE_PATTERNS.items() if re.search(pattern, normalize_name(name))), None
    )


def is_on_equi7_grid(raster: RasterReader) -> bool:
    """Return whether `raster` has an Equi7 projection, which identifies a GFM tile that was renamed."""
    projection = parse_crs(raster.grid.crs).coordinate_operation if raster.grid.crs else None
    return projection is not None and any(int(parameter.value) in EQUI7_EASTINGS for parameter in projection.params)


def partition_gfm_rasters(raster_files: list[InputFile], subject: str) -> tuple[list[InputFile], list[InputFile]]:
    """Return the label rasters and the exclusion masks among `raster_files`."""
    roles = {file: classify_gfm_layer(file.stem) for file in raster_files}

    def select_by_role(requested_role: GfmLayerRole | None) -> list[InputFile]:
        return [file for file in raster_files if roles[file] == requested_role]

    label_files = select_by_role("flood") or select_by_role("water") or select_by_role(None)
    if not label_files:
        if any(roles[file] == "exclusion" or "flood" not in file.stem.lower() for file in raster_files):
            raise InputError("gfm_without_flood", subject)
        label_files = raster_files  # the flood map of a single algorithm
    days = sorted({day[1] for file in label_files if roles[file] and (day := re.search(r"(\d{8})T\d{6}", file.stem))})
    if len(days) > 1 and not all(file.is_explicit for file in label_files):
        raise AmbiguousInputError("several_references", subject, first=days[0], second=days[1])
    return label_files, select_by_role("exclusion")


def partition_gfm_polygons(layers: list[FeatureTable]) -> tuple[list[FeatureTable], list[FeatureTable]]:
    """Return the label layers and the exclusion masks among the vector `layers`."""
    if not any(classify_gfm_layer(layer.name) == "flood" for layer in layers):
        return layers, []
    label_layers = [layer for layer in layers if classify_gfm_layer(layer.name) in ("flood", None)]
    return label_layers, [layer for layer in layers if classify_gfm_layer(layer.name) == "exclusion"]
