"""Two threshold baselines without trained weights. They predict a probability of 0 or 100 percent."""

from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.inference.predictors import CascadeCounts, Predictor
from floodcore.models import transforms
from floodcore.results.metadata import InferenceMetadata
from floodcore.sar import filters
from floodcore.sar.chip import Chip
from floodcore.scenes.pair import ScenePair
from floodcore.types import Array
from floodcore.utils.concurrency import map_parallel

RADIUS_M, MIN_DARKENING_RATIO, MIN_PATCH_PIXELS = 50, 1.25, 8


class UnSpiderPredictor(Predictor):
    """The UN-SPIDER method: a fixed threshold on the ratio of the smoothed dates."""

    def __init__(self, pair: ScenePair) -> None:
        if pair.is_grayscale:
            raise InputError("unspider_needs_calibration", pair.after.name)
        radius = min(RADIUS_M / (pair.grid.pixel_m if pair.grid.crs else 10), 50)
        kernel_radius = round(radius)
        y, x = np.ogrid[-kernel_radius : kernel_radius + 1, -kernel_radius : kernel_radius + 1]
        self.disc_kernel = (x * x + y * y <= max(radius, kernel_radius) ** 2).astype("float32")
        self.halo = kernel_radius + MIN_PATCH_PIXELS

    def predict_flood_and_water(self, chip: Chip, window: PixelWindow, counts: CascadeCounts) -> tuple[Array, Array]:
        chip = transforms.select_preferred_band(chip)
        before, after = (
            filters.compute_masked_mean(date[0], chip.valid, self.disc_kernel) for date in (chip.before, chip.after)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            is_darker = (after / before > MIN_DARKENING_RATIO) & chip.valid
        _, component_labels, stats, _ = cv2.connectedComponentsWithStats(is_darker.view("uint8"))
        flood = is_darker & (stats[:, cv2.CC_STAT_AREA] >= MIN_PATCH_PIXELS)[component_labels]
        return self.crop_halo(flood) * np.uint8(100), self.crop_halo(transforms.detect_pre_event_water(chip))


def _compute_difference(chip: Chip) -> Array:
    before, after = transforms.despeckle_chip(transforms.select_preferred_band(chip))
    return before - after


@dataclass
class OtsuPredictor(Predictor):
    """Otsu's threshold on the difference between the despeckled dates."""

    threshold: float

    @staticmethod
    def from_pair(pair: ScenePair) -> OtsuPredictor:
        """Return a predictor whose threshold comes from the histogram of all of `pair`, in an extra pass."""
        max_difference, halo = 255 if pair.is_grayscale else 32, OtsuPredictor.halo

        def compute_histogram(window: PixelWindow) -> Array:
            chip, inner = pair.read(window.pad(halo)), window.get_slices_in(window.pad(halo))
            mask = np.ascontiguousarray(chip.valid[inner]).view("uint8")
            return (
                cv2.calcHist([_compute_difference(chip)[inner]], [0], mask, [1024], [-max_difference, max_difference])
                .ravel()
                .astype(float)
            )

        counts, edges = (
            np.sum(list(map_parallel(compute_histogram, pair.grid.window.iter_tiles())), 0),
            np.linspace(-max_difference, max_difference, 1025),
        )
        cumulative_counts, moment = np.cumsum(counts), np.cumsum(counts * edges[1:])
        between_class_variance = (moment[-1] * cumulative_counts - moment * cumulative_counts[-1]) ** 2 / np.maximum(
            cumulative_counts * (cumulative_counts[-1] - cumulative_counts), 1
        )
        return OtsuPredictor(
            float(edges[1:][between_class_variance.argmax()]) if np.count_nonzero(counts) > 2 else max_difference
        )

    def predict_flood_and_water(self, chip: Chip, window: PixelWindow, counts: CascadeCounts) -> tuple[Array, Array]:
        return (self.crop_halo(_compute_difference(chip)) > self.threshold) * np.uint8(100), self.crop_halo(
            transforms.detect_pre_event_water(chip)
        )

    def build_metadata(self, counts: CascadeCounts) -> InferenceMetadata:
        return InferenceMetadata(otsu_threshold=self.threshold)
