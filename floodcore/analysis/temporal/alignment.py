"""Check that two results without a georeference show the same location, by correlating their scenes' texture."""

import itertools
import math

import cv2
import numpy as np

from floodcore.errors import InputError
from floodcore.results.result import Result
from floodcore.types import Array

SAMPLE_SIZE_PX = 256
SAMPLES_PER_AXIS = 3
# The correlation times the square root of the pixel count. Among 150 OMBRIA training tiles it is below 18 for every
# two different tiles, and has a median of 89 for the two dates of one tile.
MIN_CORRELATION_SCORE = 20.0
CORRELATION_LIMITS = (0.05, 0.5)  # of the required correlation, for very large and for very small images


def _extract_texture(result: Result, date: str) -> Array:
    """Return the band-passed preview of `date` in sample windows, as a unit vector. It is zero for a constant image."""
    preview = result.get_raster(date)
    samples = []
    for window in preview.grid.window.sample_windows(SAMPLE_SIZE_PX, SAMPLES_PER_AXIS):
        image = preview.read([1], window)[0].astype("float32")
        texture = cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 4)
        texture /= np.sqrt(cv2.GaussianBlur(texture**2, (0, 0), 8) + 0.01)
        # Different locations can have the same unobserved border, whose edge would correlate.
        samples.append((texture * cv2.erode((image > 0).astype("uint8"), np.ones((17, 17), "uint8"))).ravel())
    vector = np.concatenate(samples)
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1.0))


def _has_common_texture(first: Result, second: Result) -> bool:
    textures = [[_extract_texture(result, date) for date in ("before", "after")] for result in (first, second)]
    for first_texture, second_texture in itertools.product(*textures):
        pixel_count = max(int(np.count_nonzero(first_texture * second_texture)), 1)
        min_correlation = np.clip(MIN_CORRELATION_SCORE / math.sqrt(pixel_count), *CORRELATION_LIMITS)
        if first_texture @ second_texture >= min_correlation or np.array_equal(first_texture, second_texture):
            return True
    return False


def check_alignment(first: Result, second: Result, subject: str) -> None:
    """Raise InputError unless both results are georeferenced, or show the same location pixel for pixel."""
    if first.grid.crs and second.grid.crs:
        return
    if first.grid.crs or second.grid.crs or first.grid.window != second.grid.window:
        raise InputError("results_misaligned", subject)
    if not _has_common_texture(first, second):
        raise InputError("pictures_differ", subject)
