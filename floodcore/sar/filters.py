"""Speckle filters that ignore invalid pixels."""

import cv2
import numpy as np

from floodcore.types import Array

EQUIVALENT_LOOKS = 4.4  # of Sentinel-1 IW GRD


def compute_masked_mean(values: Array, valid: Array, kernel: Array) -> Array:
    """Return the local mean of `values`, weighted by `kernel`, over the `valid` pixels only."""
    weight = cv2.filter2D(valid.astype("float32"), -1, kernel, borderType=cv2.BORDER_CONSTANT)
    total = cv2.filter2D(np.where(valid, values, np.float32(0)), -1, kernel, borderType=cv2.BORDER_CONSTANT)
    return total / np.maximum(weight, 1e-6)


def apply_lee_filter(intensity: Array, valid: Array, size: int = 5) -> Array:
    """Apply a `size` x `size` Lee filter to `intensity`. It smooths homogeneous regions and preserves edges."""

    def compute_box_sum(values: Array) -> Array:
        return cv2.sepFilter2D(values, -1, ones, ones, borderType=cv2.BORDER_CONSTANT)

    ones = np.ones(size, "float32")
    values = np.where(valid, intensity, np.float32(0))
    inverse_count = 1 / np.maximum(compute_box_sum(valid.astype("float32")), 1)
    mean = compute_box_sum(values) * inverse_count
    mean_squared = mean * mean
    variance = np.maximum(compute_box_sum(values * values) * inverse_count - mean_squared, 1e-20)
    gain = np.maximum(variance - mean_squared / EQUIVALENT_LOOKS, 0) / (variance * (1 + 1 / EQUIVALENT_LOOKS))
    return mean + gain * (values - mean)
