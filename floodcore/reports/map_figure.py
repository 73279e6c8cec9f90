"""A printed map: raster images with markers and labels to typeset over them. Lengths are in millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import shapely
from PIL import Image

from floodcore.geo import mercator
from floodcore.geo.geometry import explode_geometries
from floodcore.geo.grid import Grid
from floodcore.messages.i18n import tr
from floodcore.rendering import legend, raster, symbols
from floodcore.rendering.features import MapFeatures, ReportFeature, project_to_lonlat
from floodcore.reports.graticule import Graticule, build_graticule
from floodcore.reports.insets import MapInset
from floodcore.reports.label_placement import Rectangle
from floodcore.reports.map_labels import LabelPlacer, MapLabel, MapMarker
from floodcore.reports.typst import TypstCompiler
from floodcore.results.classes import build_probability_colormap
from floodcore.results.result import Result
from floodcore.types import Array, Colour

PIXELS_PER_MM = 8.0
LINE_WIDTH_MM = 0.15  # equivalent to one screen pixel
BACKGROUND_GREY_RANGE = (135, 250)  # the radar image is rescaled to this range, so that overlays are legible in print
OUTSIDE_GREY = 110  # darker than that range, because white would be read as dry
INSET_LETTER_SIZE_MM = 4.0
REPORT_RADIUS_MM = 1.4
MAX_MINOR_ROAD_SCALE_M_PER_MM = 300  # at smaller scales, minor roads would obscure the flood
MAX_OPAQUE_DISTRICT_BORDERS = 300  # per view. More borders are drawn translucent, or they would obscure the flood
FEATURE_LAYERS = ("towns", "roads", "facilities", "reports", "districts")


@dataclass(frozen=True)
class MapFigure:
    width: float
    height: float
    image_names: list[str]  # in z-order, lowest first
    markers: list[MapMarker] = field(default_factory=list)
    labels: list[MapLabel] = field(default_factory=list)
    frames: list[tuple[str, Rectangle]] = field(default_factory=list)  # (inset letter or "", bounds)
    graticule: Graticule | None = None
    letter: str = ""
    caption: str = ""


def _draw_outlines(image: Array, view: Grid, shapes: Array, colour: Colour, width: float) -> None:
    rings = shapely.get_rings(explode_geometries(shapes)[0])
    points, ring_indices = shapely.get_coordinates(rings, return_index=True)
    if len(points):
        projected = mercator.to_fixed_point(*mercator.project_to_pixels(view, *points.T))
        mercator.draw_lines(image, np.split(projected, np.flatnonzero(np.diff(ring_indices)) + 1), colour, width)


def _draw_reports(image: Array, view: Grid, reports: Sequence[ReportFeature], radius_px: float) -> None:
    """Draw each of `reports` as the diamond of `symbols.build_report_symbol`, the first on top."""
    corners = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)]) * radius_px
    for report in reversed(reports):
        centre = np.ravel(mercator.project_to_pixels(view, np.array([report.longitude]), np.array([report.latitude])))
        fill_colour = symbols.REPORT_STYLES[report.attributes["status"]][1]
        for scale, colour in ((1.3, symbols.WHITE), (1.1, (0, 0, 0, 255)), (0.9, fill_colour)):
            cv2.fillConvexPoly(image, (centre + scale * corners).round().astype("int32"), colour)


def compute_frame(view: Grid, width_mm: float, inner_view: Grid) -> Rectangle:
    """Return the bounds in millimetres of `inner_view` on `view`, printed `width_mm` wide. Both are Web Mercator."""
    cols, rows = view.to_pixels(*inner_view.to_world(np.array([0, inner_view.width]), np.array([0, inner_view.height])))
    (left, right), (top, bottom) = (np.array([cols, rows]) * width_mm / view.width).tolist()
    return Rectangle(left, top, right - left, bottom - top)


@dataclass(frozen=True)
class MapRenderer:
    """Renders the full extent and the insets of one result with the same layers, so that they share a legend."""

    compiler: TypstCompiler
    result: Result
    features: MapFeatures
    primary_layer: str = "flood"  # or "probability" or "errors"
    pixels_per_mm: float = PIXELS_PER_MM
    extent: Grid | None = None  # by default, the grid of `result`

    @property
    def _raster_layers(self) -> tuple[str, ...]:
        """The overlays to draw. Only the flood map has the exclusion mask, whose colours resemble the other maps'."""
        return self.primary_layer, "water", "unobserved", *(("hidden",) if self.primary_layer == "flood" else ())

    def build_legend_entries(self) -> list[legend.LegendEntry]:
        layers = {name: layer.entries for name, layer in legend.build_map_layers(self.result, self.features).items()}
        # A binary model has no probability legend.
        layers.setdefault(
            self.primary_layer,
            [legend.LegendEntry(tr("Flood"), symbols.build_area_symbol(build_probability_colormap()[100]))],
        )
        conditions = {tr(label) for label, _ in symbols.CONDITION_STYLES.values()}
        layers["facilities"] = [  # prefixed, because this legend has no group headings
            entry._replace(label=tr("Facility: {state}", state=entry.label.lower()))
            if entry.label in conditions
            else entry
            for entry in layers.get("facilities", [])
        ]
        entries = [entry for name in (*self._raster_layers, *FEATURE_LAYERS) for entry in layers.get(name, [])]
        return entries + legend.build_fixed_entries(self.result)

    def _render_background(self, view: Grid) -> bytes:
        radar = raster.render_radar(self.result, "after", view)
        lookup_table = np.linspace(*BACKGROUND_GREY_RANGE, 256).astype("uint8")
        lookup_table[0] = OUTSIDE_GREY
        return bytes(cv2.imencode(".jpg", lookup_table[radar[..., 0]], [cv2.IMWRITE_JPEG_QUALITY, 75])[1])

    def _render_lines(self, view: Grid) -> Array:
        line_width_px = LINE_WIDTH_MM * self.pixels_per_mm
        roads = dict(self.features.roads)
        if view.pixel_m * self.pixels_per_mm > MAX_MINOR_ROAD_SCALE_M_PER_MM:
            roads.pop("minor", None)
        image = symbols.draw_roads(roads, view, line_width_px)
        shapes = np.array([district.shape for district in self.features.districts], object)
        shapes = shapes[shapely.intersects(shapes, shapely.box(*mercator.compute_lonlat_bounds(view)))]
        if len(shapes) > MAX_OPAQUE_DISTRICT_BORDERS:
            _draw_outlines(image, view, shapes, (*symbols.BORDER_COLOUR[:3], 70), 1)
        else:
            _draw_outlines(image, view, shapes, symbols.BORDER_COLOUR, line_width_px)
        grid = self.result.grid
        extent = project_to_lonlat(np.array([shapely.box(0, 0, grid.width, grid.height)]), grid)
        _draw_outlines(image, view, extent, symbols.SLATE, 2 * line_width_px)
        _draw_reports(image, view, self.features.reports, REPORT_RADIUS_MM * self.pixels_per_mm)
        return image

    def _render_overlay(self, view: Grid) -> bytes:
        image = raster.render_overlay([self.result], self._raster_layers, view, self.features.overview)
        if view.crs:
            image = np.asarray(Image.alpha_composite(Image.fromarray(image), Image.fromarray(self._render_lines(view))))
        return raster.encode_png(image)

    def _render_view(self, view: Grid, insets: Sequence[MapInset], letter: str, caption: str) -> MapFigure:
        width = view.width / self.pixels_per_mm
        height = view.height / self.pixels_per_mm
        image_names = [
            self.compiler.add_image(self._render_background(view), "jpg"),
            self.compiler.add_image(self._render_overlay(view), "png"),
        ]
        if not view.crs:
            return MapFigure(width, height, image_names)
        label_placer = LabelPlacer(self.compiler, view, width)
        frames = [(inset.letter, compute_frame(view, width, inset.grid)) for inset in insets]
        for _, frame in frames:
            label_placer.collision_index.reserve(
                Rectangle(frame.left, frame.top, INSET_LETTER_SIZE_MM, INSET_LETTER_SIZE_MM)
            )
        label_placer.add_features(self.features, should_label_facilities=bool(letter))
        return MapFigure(
            width,
            height,
            image_names,
            label_placer.markers,
            label_placer.labels,
            frames,
            build_graticule(view, width),
            letter,
            caption,
        )

    def _fit_view(self, grid: Grid, width_mm: float, height_mm: float) -> Grid:
        return mercator.fit_view_to_grid(
            grid, round(width_mm * self.pixels_per_mm), round(height_mm * self.pixels_per_mm)
        )

    def compute_size(self, width_mm: float, height_mm: float) -> tuple[float, float]:
        """Return the width and height in millimetres of the full extent, fitted within `width_mm` by `height_mm`."""
        view = self._fit_view(self.extent or self.result.grid, width_mm, height_mm)
        return view.width / self.pixels_per_mm, view.height / self.pixels_per_mm

    def render_full_extent(self, width_mm: float, height_mm: float, insets: Sequence[MapInset] = ()) -> MapFigure:
        return self._render_view(self._fit_view(self.extent or self.result.grid, width_mm, height_mm), insets, "", "")

    def render_inset(self, inset: MapInset, size_mm: float, caption: str) -> MapFigure:
        view = inset.grid.downsample(inset.grid.width / round(size_mm * self.pixels_per_mm))
        return self._render_view(view, (), inset.letter, caption)
