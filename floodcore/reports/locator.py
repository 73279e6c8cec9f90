"""The locator map, which shows the position of a result within its region."""

from affine import Affine

from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.layers import gazetteer
from floodcore.messages.i18n import get_locale, join_names
from floodcore.rendering import basemap, raster
from floodcore.rendering.features import TownFeature, find_world_towns
from floodcore.reports.label_placement import Rectangle
from floodcore.reports.map_figure import PIXELS_PER_MM, MapFigure, compute_frame
from floodcore.reports.map_labels import LabelPlacer
from floodcore.reports.typst import TypstCompiler
from floodcore.results.result import Result

WIDTH_MM = 44
HEIGHT_MM = 28
MIN_WIDTH_M = 900_000
MIN_FRAME_SIZE_MM = 1.6
MAX_CITIES = 20  # label candidates


def _translate_country_name(name: str) -> str:
    return str(get_locale().territories.get(gazetteer.get_country_code(name), name))


def _select_cities(view: Grid) -> list[TownFeature]:
    """Return the label candidates in `view`, ranked by population and by proximity to its centre."""
    towns = find_world_towns(mercator.compute_lonlat_bounds(view))

    def compute_penalty(rank: int) -> float:
        col, row = mercator.project_to_pixels(view, towns[rank].longitude, towns[rank].latitude)
        return float((rank + 1) * (0.02 + (col / view.width - 0.5) ** 2 + (row / view.height - 0.5) ** 2))

    return [towns[rank] for rank in sorted(range(len(towns)), key=compute_penalty)[:MAX_CITIES]]


def render_locator_map(compiler: TypstCompiler, result: Result) -> MapFigure | None:
    """Return the locator map of `result`, or None if it is simulated or not georeferenced."""
    if result.is_simulated or not result.grid.crs:
        return None
    scene_view = mercator.fit_view_to_grid(result.grid, 100, 100)
    width = round(WIDTH_MM * PIXELS_PER_MM)
    height = round(HEIGHT_MM * PIXELS_PER_MM)
    pixel_size_m = max(MIN_WIDTH_M, 4 * scene_view.transform.a * max(scene_view.window.shape)) / width
    x, y = scene_view.to_world(scene_view.width / 2, scene_view.height / 2)
    view = Grid(
        scene_view.crs,
        Affine(pixel_size_m, 0, x - pixel_size_m * width / 2, 0, -pixel_size_m, y + pixel_size_m * height / 2),
        width,
        height,
    )
    scene_frame = compute_frame(view, WIDTH_MM, scene_view)
    frame = Rectangle.from_centre(
        WIDTH_MM / 2, HEIGHT_MM / 2, *(max(size_mm, MIN_FRAME_SIZE_MM) for size_mm in scene_frame[2:])
    )
    label_placer = LabelPlacer(compiler, view, WIDTH_MM)
    label_placer.collision_index.reserve(frame)
    label_placer.add_landmarks(_select_cities(view))
    return MapFigure(
        WIDTH_MM,
        HEIGHT_MM,
        [compiler.add_image(raster.encode_png(basemap.draw_basemap(view)), "png")],
        label_placer.markers,
        label_placer.labels,
        [("", frame)],
        caption=join_names(map(_translate_country_name, gazetteer.infer_countries(result.grid))),
    )
