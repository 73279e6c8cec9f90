"""What the radar recorded, and what each model reads, around one pixel of a lesson scene."""

from typing import NamedTuple

import cv2
import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.lesson.scenes import PLAIN_WINDOW, TOWN_WINDOW, LessonScene, Pixel
from floodcore.models import transforms
from floodcore.models.architectures import CONTEXT_RADIUS_PX, HALO_PX, OVERVIEW_FACTOR
from floodcore.sar.chip import Chip
from floodcore.sar.units import to_grayscale
from floodcore.types import Array

PATCH_RADIUS_PX = 1  # of the paper's 3 x 3 patch
LOCAL_SIZE_PX = HALO_PX  # one attention window of the default model's local network
CONTEXT_SIZE_PX = 2 * CONTEXT_RADIUS_PX
SPECKLE_RADIUS_PX = 32
DISPLAY_BAND = "VV"


class SpeckleSample(NamedTuple):
    """The post-event scene around a pixel, without and with the Lee filter."""

    raw_image: Array
    filtered_image: Array
    raw_deviation_db: float  # over the pixels of the centre pixel's surface
    filtered_deviation_db: float


def get_case_window(pixel: Pixel) -> PixelWindow:
    """Return the half of the valley that contains `pixel`."""
    return TOWN_WINDOW if pixel[1] < TOWN_WINDOW.right else PLAIN_WINDOW


def get_neighbourhood(pixel: Pixel, radius_px: int) -> PixelWindow:
    row, col = pixel
    return PixelWindow(row, col, row + 1, col + 1).pad(radius_px)


def _crop_with_padding(values: Array, window: PixelWindow) -> Array:
    """Return `window` of the last two axes of `values`, with zeros where it extends beyond them."""
    extent = PixelWindow(0, 0, *values.shape[-2:])
    cropped = np.zeros((*values.shape[:-2], *window.shape), values.dtype)
    cropped[(window & extent).get_slices_in(window)] = values[(window & extent).get_slices_in(extent)]
    return cropped


def _read_chip(scene: LessonScene, window: PixelWindow) -> Chip:
    return scene.chip.apply_transform(lambda values: _crop_with_padding(values, window))


def render_dates(scene: LessonScene, window: PixelWindow) -> list[Array]:
    """Return grayscale images of `window` before and after the event. They are white beyond the scene."""
    chip = _read_chip(scene, window).select_band(DISPLAY_BAND)
    images = (to_grayscale(date[0], chip.valid, DISPLAY_BAND) for date in (chip.before, chip.after))
    return [np.where(chip.valid, image, np.uint8(255)) for image in images]


def render_default_model_inputs(scene: LessonScene, pixel: Pixel) -> tuple[list[Array], list[Array]]:
    """Return images of both dates around `pixel`: the local network's input, and the context path's overview."""
    local_images, context_images = (
        render_dates(scene, PixelWindow(*pixel, *pixel).pad(size_px // 2))
        for size_px in (LOCAL_SIZE_PX, CONTEXT_SIZE_PX)
    )
    overview_size = (CONTEXT_SIZE_PX // OVERVIEW_FACTOR,) * 2
    return local_images, [cv2.resize(image, overview_size, interpolation=cv2.INTER_AREA) for image in context_images]


def read_backscatter(scene: LessonScene, pixel: Pixel) -> dict[str, tuple[float, float]]:
    """Return the backscatter of `pixel` in dB before and after the event, by band."""
    return {
        band: (float(scene.chip.before[index][pixel]), float(scene.chip.after[index][pixel]))
        for index, band in enumerate(scene.chip.bands)
    }


def sample_speckle(scene: LessonScene, pixel: Pixel) -> SpeckleSample:
    window = get_neighbourhood(pixel, SPECKLE_RADIUS_PX)
    chip = _read_chip(scene, window).select_band(DISPLAY_BAND)
    raw_db, filtered_db = chip.after[0], transforms.despeckle_chip(chip)[1]
    is_same_surface = chip.valid & (_crop_with_padding(scene.surfaces, window) == scene.get_surface(pixel))
    display_range_db = np.percentile(raw_db[chip.valid], [1, 99])  # the fixed range would saturate water and towns
    raw_image, filtered_image = (
        np.where(chip.valid, np.interp(image_db, display_range_db, [0, 255]), 255).astype("uint8")
        for image_db in (raw_db, filtered_db)
    )
    return SpeckleSample(
        raw_image, filtered_image, float(raw_db[is_same_surface].std()), float(filtered_db[is_same_surface].std())
    )


def read_patch(scene: LessonScene, pixel: Pixel) -> Chip:
    """Return the input of the paper's model for `pixel` in dB: one band of both dates, after the Lee filter."""
    window = get_neighbourhood(pixel, SPECKLE_RADIUS_PX)
    chip = transforms.select_preferred_band(_read_chip(scene, window))
    before, after = transforms.despeckle_chip(chip)
    slices = get_neighbourhood(pixel, PATCH_RADIUS_PX).get_slices_in(window)
    return Chip(before[None], after[None], chip.valid, chip.bands).apply_transform(lambda values: values[slices])
