"""Uncalibrated images, which are read as grayscale values from 0 to 255."""

from dataclasses import dataclass

import cv2
import numpy as np

from floodcore.errors import InputError
from floodcore.geo.window import PixelWindow
from floodcore.io.raster import RasterReader
from floodcore.scenes.autodetect import statistics
from floodcore.types import Array

LINEAR_RANGE_DB = 27.0  # from half a step of 255 up to white


@dataclass(frozen=True)
class GrayscaleMapping:
    """The mapping from the stored values of an image to gray levels."""

    palette: Array | None = None  # the gray level of each palette index
    stretch: tuple[float, float] = (0.0, 255.0)  # black and white
    hull: Array | None = None  # convex hull of the data; black pixels outside it are border
    is_linear: bool = False  # proportional to power, whereas the models are trained on images in dB

    def apply(self, channel: Array, window: PixelWindow, step: int) -> Array:
        """Convert `channel`, read from `window` at `step`, to gray levels in place, and return its validity mask."""
        valid = np.isfinite(channel)
        if self.palette is not None:
            channel[:] = self.palette[channel.astype("uint8")]
        if self.hull is not None:
            inside = np.zeros(channel.shape, "uint8")
            cv2.fillConvexPoly(inside, (self.hull - np.array([window.left, window.top], "int32")) // step, 1)
            valid &= (inside > 0) | (channel != 0)
        black, white = self.stretch
        if (black, white) != (0, 255):
            channel[:] = np.clip((channel - black) * (255 / (white - black)), 0, 255)
        if self.is_linear:
            channel[:] = np.maximum(255 + 2550 / LINEAR_RANGE_DB * np.log10(np.maximum(channel, 0.5) / 255), 0)
        return valid


def _find_data_hull(raster: RasterReader, index: int) -> Array | None:
    """Return the convex hull of the nonzero pixels, or None if there is no black border. Black inside it is water."""
    step = max(max(raster.grid.window.shape) // 2048, 1)
    is_nonzero = raster.read([index], raster.grid.window, step=step)[0] != 0
    if not is_nonzero.any():
        return np.full((3, 2), -1, "int32")
    hull = cv2.convexHull(cv2.findNonZero(is_nonzero.astype("uint8")))[:, 0]
    inside = cv2.fillConvexPoly(np.zeros(is_nonzero.shape, "uint8"), hull, 1)
    if inside.mean() > 0.995:
        return None
    return (hull * step - np.sign(hull - hull.mean(0)) * (step - 1)).astype("int32")


def _is_linear(raster: RasterReader, index: int, values: Array) -> bool:
    """Return whether band `index` is proportional to power: mostly dark, with speckle that grows with brightness."""
    low, median, high = np.percentile(values[values > 0], [2, 50, 98])
    if median > 100 or high - median < 1.8 * (median - low):
        return False
    growth, size = statistics.estimate_speckle_growth(raster.read_sample_windows(index, 64), 255) or (0, 0)
    return growth > 0.7 and size > 0.2


def check_grayscale(raster: RasterReader, sample: Array) -> None:
    if raster.palette:
        colours = np.array([raster.palette.get(palette_index, (0, 0, 0))[:3] for palette_index in sample[0]]).T
    else:
        colours = sample[: 3 if raster.count >= 3 else 1]
    spread = np.ptp(np.nan_to_num(colours.astype(float)), axis=0).mean()
    if spread > 0.01 * np.nanmax(np.abs(colours)) or raster.count > 4:
        raise InputError("optical", raster.file.name)


def _compute_stretch(values: Array) -> tuple[float, float]:
    low, high = np.percentile(values[values != 0], [0.5, 99.5])
    if low >= 0 and values.max() <= 1:
        return 0, 1
    is_bytes = values.min() >= 0 and values.max() <= 255 and not (values % 1).any()
    return (0, 255) if is_bytes else (low, max(high, low + 1e-6))


def infer_grayscale_mapping(raster: RasterReader, index: int, values: Array, has_alpha: bool) -> GrayscaleMapping:
    """Return the mapping for band `index` of `raster`. `values` is a sample of that band without nodata."""
    if raster.palette:
        return GrayscaleMapping(
            palette=np.array([raster.palette.get(palette_index, (0,))[0] for palette_index in range(256)])
        )
    hull = _find_data_hull(raster, index) if not has_alpha and np.mean(values == 0) > 0.004 else None
    if not values.any():
        return GrayscaleMapping(hull=hull)
    if raster.dtype == "uint8":
        return GrayscaleMapping(hull=hull, is_linear=_is_linear(raster, index, values))
    return GrayscaleMapping(stretch=_compute_stretch(values), hull=hull)
