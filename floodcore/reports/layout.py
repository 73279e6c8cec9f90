"""Allocation of the first page's free area to the map, its legend and the insets."""

from typing import NamedTuple

from floodcore.reports.map_figure import MapRenderer

MIN_INSET_SIZE_MM = 42


class PageMeasurements(NamedTuple):
    """Dimensions in millimetres, as measured by `measure_briefing.typ`."""

    width: float
    height: float  # excluding the text
    legend_width: float  # when the legend is beside the map
    side_legend_height: float
    bottom_legend_height: float
    gutter: float
    horizontal_margin: float  # added to a map by its ticks and scale bar
    vertical_margin: float
    caption_height: float  # of an inset


class PageLayout(NamedTuple):
    is_legend_beside: bool
    map_width: float
    map_height: float
    are_insets_beside: bool = False
    inset_count: int = 0
    column_count: int = 1
    inset_size: float = 0


def _add_insets(
    page_layout: PageLayout, width: float, height: float, measurements: PageMeasurements, max_insets: int
) -> PageLayout:
    """Return `page_layout` with its unused area filled by up to `max_insets` insets, preferring several small ones."""
    area_below = width, height - page_layout.map_height - measurements.vertical_margin - measurements.gutter
    area_beside = width - page_layout.map_width - measurements.horizontal_margin - measurements.gutter, height
    candidates = [page_layout]
    for is_beside, (free_width, free_height) in enumerate((area_below, area_beside)):
        for column_count in range(1, max_insets + 1):
            for row_count in range(1, max_insets // column_count + 1):
                inset_size = min(
                    (free_width + measurements.gutter) / column_count
                    - measurements.gutter
                    - measurements.horizontal_margin,
                    (free_height + measurements.gutter) / row_count
                    - measurements.gutter
                    - measurements.vertical_margin
                    - measurements.caption_height,
                )
                if inset_size >= MIN_INSET_SIZE_MM:
                    candidates.append(
                        PageLayout(
                            *page_layout[:3], bool(is_beside), column_count * row_count, column_count, inset_size
                        )
                    )
    return max(candidates, key=lambda candidate: candidate.inset_count * candidate.inset_size)


def compute_layout(
    renderer: MapRenderer, measurements: PageMeasurements, inset_count: int, min_height_mm: float
) -> PageLayout | None:
    """Return the layout whose legend position gives the largest map.

    Return None if that map is neither `min_height_mm` high nor as wide as the page.
    """
    map_areas = {
        False: (measurements.width, measurements.height - measurements.bottom_legend_height - measurements.gutter)
    }
    if measurements.side_legend_height <= measurements.height:
        map_areas[True] = measurements.width - measurements.legend_width - measurements.gutter, measurements.height
    min_height = renderer.compute_size(measurements.width - measurements.horizontal_margin, min_height_mm)[1]
    candidates = []
    for is_legend_beside, (width, height) in map_areas.items():
        size = renderer.compute_size(
            width - measurements.horizontal_margin, max(height - measurements.vertical_margin, 1)
        )
        if size[1] >= min_height and height > measurements.vertical_margin + 1:
            candidates.append(
                _add_insets(PageLayout(is_legend_beside, *size), width, height, measurements, inset_count)
            )
    return max(candidates, key=lambda page_layout: page_layout.map_width * page_layout.map_height, default=None)
