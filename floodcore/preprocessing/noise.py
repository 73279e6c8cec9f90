"""Thermal noise and border noise of a GRD image."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.preprocessing.annotation import parse_columns
from floodcore.preprocessing.calibration import LookupTable, parse_vector
from floodcore.types import Array

# Versions of ESA's processor, the IPF, times 100.
FIRST_CLEAN_BORDER_IPF = 290
LAST_UNSCALED_NOISE_IPF = 250
FIRST_SQUARED_GAIN_IPF = 234

NOISE_CONSTANTS = {"IW": 75088.7, "EW": 56065.87}  # from ESA's note MPC-0243, as are the border's limits
BORDER_WIDTH_PX = 2000
MIN_BORDER_AMPLITUDE = 30
MIN_BORDER_INTENSITY = 0.5
BLOCK_TAGS = ("firstAzimuthLine", "firstRangeSample", "lastAzimuthLine", "lastRangeSample")


def compute_noise_scale(ipf_version: int, mode: str, dn_gain: float) -> float:
    """Return the factor that converts the noise table of `ipf_version` to squared digital numbers."""
    if ipf_version > LAST_UNSCALED_NOISE_IPF or mode not in NOISE_CONSTANTS:
        return 1.0
    return NOISE_CONSTANTS[mode] * (dn_gain**2 if ipf_version >= FIRST_SQUARED_GAIN_IPF else dn_gain)


@dataclass(frozen=True)
class ThermalNoise:
    """A range table, multiplied by `scale` and, from IPF 2.90, by an azimuth vector in each block of the image."""

    range_table: LookupTable
    azimuth_blocks: list[tuple[PixelWindow, Array]]
    scale: float

    @staticmethod
    def from_annotation(root: Element, scale: float) -> ThermalNoise:
        if vectors := root.findall("noiseRangeVectorList/noiseRangeVector"):
            range_table = LookupTable.from_elements(vectors, "noiseRangeLut")
        else:
            range_table = LookupTable.from_elements(root.findall("noiseVectorList/noiseVector"), "noiseLut")
        blocks = []
        for vector in root.findall("noiseAzimuthVectorList/noiseAzimuthVector"):
            top, left, last_line, last_sample = map(int, parse_columns([vector], *BLOCK_TAGS)[:, 0])
            block = PixelWindow(top, left, last_line + 1, last_sample + 1)
            blocks.append((block, parse_vector(vector, "line", "noiseAzimuthLut")))
        return ThermalNoise(range_table, blocks, scale)

    def interpolate(self, window: PixelWindow) -> Array:
        """Return the noise at each pixel of `window`, in squared digital numbers."""
        noise = self.range_table.interpolate(window)
        noise *= self.scale
        for block, vector in self.azimuth_blocks:
            if (overlap := block & window).size:
                factors = np.interp(np.arange(overlap.top, overlap.bottom), *vector).astype("float32")
                noise[overlap.get_slices_in(window)] *= factors[:, None]
        return noise


def get_border_windows(window: PixelWindow, extent: PixelWindow, edges: frozenset[str]) -> dict[str, PixelWindow]:
    """Return, for each of `edges` of `extent` whose border overlaps `window`, that overlap extended to the edge."""
    windows = {
        "top": window._replace(top=0, bottom=min(window.bottom, BORDER_WIDTH_PX)),
        "left": window._replace(left=0, right=min(window.right, BORDER_WIDTH_PX)),
        "bottom": window._replace(top=max(window.top, extent.bottom - BORDER_WIDTH_PX), bottom=extent.bottom),
        "right": window._replace(left=max(window.left, extent.right - BORDER_WIDTH_PX), right=extent.right),
    }
    return {edge: windows[edge] for edge in edges if (windows[edge] & window).size}


def find_border_noise(amplitude: Array, intensity: Array, edge: str) -> Array:
    """Return the mask of the runs of low values that start at `edge` of the co-polarised `amplitude`.

    `intensity` is without thermal noise. Calm water has equally low values, so those elsewhere are kept.
    """
    is_low = (amplitude < MIN_BORDER_AMPLITUDE) | (intensity < MIN_BORDER_INTENSITY)
    is_low |= cv2.medianBlur(is_low.view("uint8"), 3).view(bool)  # an isolated outlier does not end a run
    axis = 0 if edge in ("top", "bottom") else 1
    if edge in ("top", "left"):
        return np.asarray(np.logical_and.accumulate(is_low, axis))
    return np.flip(np.logical_and.accumulate(np.flip(is_low, axis), axis), axis)
