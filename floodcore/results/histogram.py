"""Area and reference label counts per pixel value, from which the statistics at any threshold are computed."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.results.classes import PIXEL_VALUES, PRE_EVENT_WATER, UNOBSERVED, is_flood, is_observed
from floodcore.results.metrics import LABELS, ConfusionMatrix
from floodcore.types import Array

BLOCK_SIZE_PX = 256  # pixel area changes by under 0.1% across one, even at 70 degrees north
HIGH_CONFIDENCE_THRESHOLD = 0.8
LOW_CONFIDENCE_THRESHOLD = 0.2


@dataclass(frozen=True)
class SummaryStatistics:
    """Area statistics at a threshold. Areas are None without a georeference, and fractions if nothing is observed."""

    flood_area_km2: float | None
    flood_area_range_km2: tuple[float, float] | None  # at the high and at the low confidence threshold
    earlier_water_km2: float | None
    observed_km2: float | None
    unobserved_km2: float | None
    flood_share: float | None
    earlier_water_share: float | None
    unobserved_share: float


def _count_pixel_values(pixel_values: Array, mask: Array | None = None) -> Array:
    return cv2.calcHist([pixel_values], [0], None if mask is None else mask.view("uint8"), [256], [0, 256]).ravel()


@dataclass
class AreaHistogram:
    """The area and the reference label counts of each of the 256 pixel values."""

    area_m2: Array = field(default_factory=lambda: np.zeros(256))  # in pixels without a georeference
    label_counts: Array = field(default_factory=lambda: np.zeros((3, 256), "int64"))  # (label, pixel value)

    @staticmethod
    def from_pixels(grid: Grid, window: PixelWindow, pixel_values: Array, labels: Array | None = None) -> AreaHistogram:
        histogram, blocks = AreaHistogram(), list(window.iter_tiles(BLOCK_SIZE_PX))
        top, left, bottom, right = np.array(blocks).T
        for block, area_m2 in zip(
            blocks, grid.compute_pixel_area_m2((left + right) / 2, (top + bottom) / 2), strict=True
        ):
            index = block.get_slices_in(window)
            histogram.area_m2 += _count_pixel_values(pixel_values[index]).astype(float) * area_m2
            for label in LABELS if labels is not None else ():
                histogram.label_counts[label] += _count_pixel_values(
                    pixel_values[index],
                    labels[index] == label,  # type: ignore[index]
                ).astype("int64")
        return histogram

    def __add__(self, other: AreaHistogram) -> AreaHistogram:
        return AreaHistogram(self.area_m2 + other.area_m2, self.label_counts + other.label_counts)

    def compute_confusion_matrix(self, threshold: float) -> ConfusionMatrix:
        return ConfusionMatrix.from_label_counts(self.label_counts, threshold)

    def compute_statistics(self, threshold: float, is_georeferenced: bool, is_probabilistic: bool) -> SummaryStatistics:
        """Return the statistics at `threshold`. The area range is None unless the model `is_probabilistic`."""

        def to_km2(area_m2: float) -> float | None:
            return float(area_m2) / 1e6 if is_georeferenced else None

        area = self.area_m2
        flood_m2 = area[is_flood(PIXEL_VALUES, threshold)].sum()
        observed_m2 = area[is_observed(PIXEL_VALUES)].sum()
        min_area_km2 = float(area[is_flood(PIXEL_VALUES, max(threshold, HIGH_CONFIDENCE_THRESHOLD))].sum()) / 1e6
        max_area_km2 = float(area[is_flood(PIXEL_VALUES, min(threshold, LOW_CONFIDENCE_THRESHOLD))].sum()) / 1e6
        return SummaryStatistics(
            flood_area_km2=to_km2(flood_m2),
            flood_area_range_km2=(min_area_km2, max_area_km2) if is_probabilistic and is_georeferenced else None,
            earlier_water_km2=to_km2(area[PRE_EVENT_WATER]),
            observed_km2=to_km2(observed_m2),
            unobserved_km2=to_km2(area[UNOBSERVED]),
            flood_share=float(flood_m2 / observed_m2) if observed_m2 else None,
            earlier_water_share=float(area[PRE_EVENT_WATER] / observed_m2) if observed_m2 else None,
            unobserved_share=float(area[UNOBSERVED] / max(observed_m2 + area[UNOBSERVED], 1e-9)),
        )

    def to_json(self) -> dict[int, list[float]]:
        return {
            int(pixel_value): [round(float(self.area_m2[pixel_value]), 3), *self.label_counts[:, pixel_value].tolist()]
            for pixel_value in np.flatnonzero(self.area_m2 + self.label_counts.sum(0))
        }

    @staticmethod
    def from_json(data: dict[int, tuple[float, int, int, int]]) -> AreaHistogram:
        histogram = AreaHistogram()
        for pixel_value, (area_m2, *label_counts) in data.items():
            histogram.area_m2[pixel_value] = area_m2
            histogram.label_counts[:, pixel_value] = label_counts
        return histogram
