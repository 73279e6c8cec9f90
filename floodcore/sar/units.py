"""Polarisations, and conversions between dB, linear power and grayscale."""

import numpy as np

from floodcore.types import Array

DUAL_POLARISATIONS = ("VV", "VH")
GRAYSCALE_BAND = "picture"  # the only band of an uncalibrated 8-bit scene
DISPLAY_RANGE = {"VV": (-23.0, 0.0), "VH": (-29.0, -7.0), GRAYSCALE_BAND: (0.0, 255.0)}


def to_power(backscatter_db: Array) -> Array:
    return np.exp(backscatter_db * np.float32(np.log(10) / 10))


def to_db(power: Array) -> Array:
    return np.log(power) * np.float32(10 / np.log(10))


def to_grayscale(values: Array, valid: Array, band: str) -> Array:
    """Scale `values` from the fixed `DISPLAY_RANGE` of `band` to 1..255, with 0 where not `valid`."""
    low, high = DISPLAY_RANGE[band]
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(valid, np.clip((values - low) * (254 / (high - low)) + 1, 1, 255), 0).astype("uint8")
