"""Label conventions of reference rasters."""

from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.errors import AmbiguousInputError, InputError
from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import RasterReader
from floodcore.layers.providers import gfm
from floodcore.layers.reference.vector import ANY_WATER, DRY, FLOOD
from floodcore.sar.chip import UNLABELLED
from floodcore.types import Array

MAX_FULL_SCAN_PIXELS = 500_000_000
FLOOD_ONLY_CONVENTION = "only flood is marked, so the rest is dry"


@dataclass(frozen=True)
class ReferenceMask:
    raster: RasterReader
    label_table: Array  # for each value from -1 to 255
    convention: str

    def read(self, grid: Grid, window: PixelWindow) -> Array:
        fill_blank_as_dry = (lambda values, _: np.fmax(values, 0)) if self.convention == FLOOD_ONLY_CONVENTION else None
        values = np.nan_to_num(self.raster.warp(grid, window, -1, derive=fill_blank_as_dry), nan=-1)
        return np.asarray(self.label_table[np.clip(values, -1, 255).astype("int16") + 1])


def _count_values(raster: RasterReader, grid: Grid) -> Array:
    """Return the histogram of the values of `raster` from -1 to 255."""
    counts = np.zeros(257, int)
    scan_window = raster.grid.window
    if scan_window.size > MAX_FULL_SCAN_PIXELS:
        scan_window &= raster.grid.compute_window(grid)
    for window in scan_window.iter_tiles(2048):
        values = raster.read_values(window)
        values = values[np.isfinite(values) & (values > -2)]
        if (values % 1).any() or values.max(initial=0) > 255:
            raise InputError("reference_not_classes", raster.file.name)
        counts += np.bincount(values.astype(int) + 1, minlength=257)
    return counts


def _is_nodata_border(raster: RasterReader) -> bool:
    """Return whether the value 255 is shaped like nodata: outside straight swath edges, or surrounding a clip."""
    step = max(max(raster.grid.window.shape) // 1024, 1)
    is_marked = raster.read([raster.band_index], raster.grid.window, step=step)[0] == 255
    if is_marked.all():
        return True
    if not is_marked.any():
        return False
    hull = np.zeros(is_marked.shape, "uint8")
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero((~is_marked).view("uint8"))), 1)
    has_straight_edges = not is_marked[cv2.erode(hull, np.ones((5, 5), "uint8")) > 0].any()
    component_count = cv2.connectedComponents(np.pad(is_marked, 1, constant_values=True).view("uint8"))[0] - 1
    covers_corners = is_marked[[0, 0, -1, -1], [0, -1, 0, -1]].all()
    return bool(component_count == 1 and (has_straight_edges or covers_corners))


def _infer_convention(raster: RasterReader, counts: Array) -> tuple[dict[int, int], str]:
    """Return a mapping from pixel value to label, and the name of the convention."""
    unique_values = set((np.flatnonzero(counts) - 1).tolist())
    name = raster.file.name
    if raster.tags.get("FLOODCORE") == "flood":
        return {0: DRY, 1: FLOOD, 2: DRY}, "a floodcore map"
    if unique_values <= {-1, 0, 1} and (-1 in unique_values or "LabelHand" in name):
        return {0: DRY, 1: ANY_WATER}, "Sen1Floods11: 1 any water, -1 unknown"
    if unique_values <= {0, 1, 255} and gfm.classify_gfm_layer(name) == "water":
        return {0: DRY, 1: ANY_WATER}, "Copernicus GFM: 1 any water, 0 dry, 255 unknown"
    if unique_values <= {0, 1, 255} and (gfm.classify_gfm_layer(name) or gfm.is_on_equi7_grid(raster)):
        return {0: DRY, 1: FLOOD}, "Copernicus GFM: 1 flood, 0 dry, 255 unknown"
    if (
        unique_values in ({255}, {0, 255})
        and raster.file.suffix in (".tif", ".tiff")
        and raster.grid.crs
        and _is_nodata_border(raster)
    ):
        raise AmbiguousInputError("flood_or_no_data", name)
    if unique_values in ({1}, {255}):
        return {0: DRY, 1: FLOOD, 255: FLOOD}, FLOOD_ONLY_CONVENTION
    if unique_values == {0, 255}:
        return {0: DRY, 255: FLOOD}, "255 flood, 0 dry"
    if unique_values <= {0, 1, 255}:
        return {0: DRY, 1: FLOOD}, "1 flood, 0 dry"
    if unique_values <= {0, 1, 2, 3} and (unique_values & {0, 3} and raster.nodata != 255 or "MLU" in name):
        return {0: DRY, 1: DRY, 2: FLOOD}, "Kuro Siwo: 2 flood, 1 permanent water, 3 invalid"
    if len(unique_values) > 12 and counts[1:33].sum() + counts[-32:].sum() > 0.9 * counts.sum() and counts[-32:].any():
        return {value: int(value > 127) for value in range(256)}, "white flood, black dry"
    raise AmbiguousInputError("unknown_reference_values", name, values=", ".join(map(str, sorted(unique_values)[:8])))


def open_mask(raster: RasterReader, grid: Grid) -> ReferenceMask:
    raster.nodata = raster.nodata or None  # 0 means dry, even if it is the nodata value
    label_by_value, convention = _infer_convention(raster, _count_values(raster, grid))
    label_table = np.full(257, UNLABELLED, "int8")
    label_table[np.array(list(label_by_value)) + 1] = list(label_by_value.values())
    return ReferenceMask(raster, label_table, convention)
