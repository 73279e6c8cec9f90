"""The look-up tables of a GRD image, and its radiometric calibration."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from floodcore.geo.window import PixelWindow
from floodcore.preprocessing.annotation import parse_array, parse_columns
from floodcore.types import Array


def parse_vector(element: Element, position_tag: str, value_tag: str) -> Array:
    """Return the positions and values of `element` as a (2, n) array. Raise ValueError if their lengths differ."""
    return np.stack([parse_array(element, position_tag), parse_array(element, value_tag)])


@dataclass(frozen=True, eq=False)
class LookupTable:
    """Values on some `lines` of an image. Each of `vectors` holds the sample positions and values of one line."""

    lines: Array
    vectors: list[Array]

    @staticmethod
    def from_elements(elements: list[Element], value_tag: str) -> LookupTable:
        lines, indices = np.unique(parse_columns(elements, "line")[0], return_index=True)
        return LookupTable(lines, [parse_vector(elements[index], "pixel", value_tag) for index in indices])

    def interpolate(self, window: PixelWindow) -> Array:
        """Return the bilinear interpolation of the table at each pixel of `window`, as float32."""
        samples = np.arange(window.left, window.right)
        positions = np.interp(np.arange(window.top, window.bottom), self.lines, np.arange(len(self.lines)))
        indices = np.arange(int(positions[0]), int(np.ceil(positions[-1])) + 1)
        weights = np.maximum(1 - np.abs(positions[:, None] - indices), 0).astype("float32")
        return np.asarray(weights @ np.array([np.interp(samples, *self.vectors[index]) for index in indices], "f4"))


@dataclass(frozen=True)
class Calibration:
    """The gain that converts amplitudes to beta0, and the `dn` constant that scales old noise tables."""

    beta_gain: LookupTable
    dn_gain: float

    @staticmethod
    def from_annotation(root: Element) -> Calibration:
        vectors = root.findall("calibrationVectorList/calibrationVector")
        beta_gain = LookupTable.from_elements(vectors, "betaNought")
        if any(values.min() <= 0 for _, values in beta_gain.vectors):
            raise ValueError("betaNought must be positive")
        return Calibration(beta_gain, float(parse_array(vectors[0], "dn")[0]))

    def to_beta0(self, intensity: Array, window: PixelWindow) -> Array:
        """Return the radar brightness of `intensity`, the squared digital numbers of `window`."""
        return np.asarray(intensity / np.square(self.beta_gain.interpolate(window)))
