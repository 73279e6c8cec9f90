"""An offline basemap of land, borders and rivers, for the app's maps and the locator map."""

import cv2
import numpy as np

from floodcore.geo import mercator
from floodcore.geo.grid import Grid
from floodcore.layers import coastlines
from floodcore.types import Array

SEA_COLOUR = (205, 218, 228, 255)
LAND_COLOUR = (240, 239, 234, 255)
RIVER_COLOUR = (180, 200, 216, 255)
BORDER_COLOUR = (140, 130, 140, 255)
MAX_RIVER_PIXEL_KM = 4  # at larger pixel sizes, rivers would obscure the borders


def _project_outlines(theme: coastlines.GshhgTheme, view: Grid) -> list[tuple[Array, bool]]:
    """Return (points, is_land) for each outline of `theme` in the pixels of `view`, repeated every 360°."""
    west, south, east, north = mercator.compute_lonlat_bounds(view)
    outlines = coastlines.load_outlines(theme, coastlines.select_resolution(view.transform.a / 1000))
    left, bottom, right, top = outlines.bounds.T
    projected = []
    for longitude_offset in range(int((west + 180) // 360) * 360, int(east + 180) + 1, 360):
        for index in np.flatnonzero(
            (left + longitude_offset <= east) & (right + longitude_offset >= west) & (bottom <= north) & (top >= south)
        ):
            longitude, latitude = outlines.points[index].T.astype(float)
            points = mercator.to_fixed_point(*mercator.project_to_pixels(view, longitude + longitude_offset, latitude))
            projected.append((points, bool(outlines.is_land[index])))
    return projected


def draw_basemap(view: Grid, line_width: float = 1) -> Array:
    """Return the basemap of the Web Mercator `view` as an RGBA image."""
    canvas = np.full((view.height, view.width, 4), SEA_COLOUR, "uint8")
    for points, is_land in _project_outlines("gshhs", view):
        cv2.fillPoly(canvas, [points], LAND_COLOUR if is_land else SEA_COLOUR, cv2.LINE_AA, mercator.FRACTION_BITS)
    if view.transform.a < MAX_RIVER_PIXEL_KM * 1000:
        mercator.draw_lines(
            canvas, [points for points, _ in _project_outlines("rivers", view)], RIVER_COLOUR, line_width
        )
    mercator.draw_lines(
        canvas, [points for points, _ in _project_outlines("countries", view)], BORDER_COLOUR, line_width
    )
    return canvas
