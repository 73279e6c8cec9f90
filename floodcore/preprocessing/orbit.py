"""Interpolation of orbit state vectors, and the zero-Doppler solution for points on the ground."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from floodcore.geo.grid import ELLIPSOID
from floodcore.types import Array

POLYNOMIAL_DEGREE = 5  # reproduces 200 s of an orbit within a millimetre
FIT_RADIUS_S = 100.0
NEWTON_ITERATION_COUNT = 3


class LookVector(NamedTuple):
    """The line of sight to a target at its closest approach. `look_angle` is in radians from the geocentric nadir."""

    time_s: Array
    slant_range_m: Array
    look_angle: Array


def to_ecef(lon: Array, lat: Array, height_m: Array) -> Array:
    """Return the Earth-fixed x, y and z, along the first axis, of points `height_m` above the WGS 84 ellipsoid."""
    lon, lat = np.radians(lon), np.radians(lat)
    normal_radius_m = ELLIPSOID.a / np.sqrt(1 - ELLIPSOID.es * np.sin(lat) ** 2)
    axis_distance_m = (normal_radius_m + height_m) * np.cos(lat)
    z = (normal_radius_m * (1 - ELLIPSOID.es) + height_m) * np.sin(lat)
    return np.stack([axis_distance_m * np.cos(lon), axis_distance_m * np.sin(lon), z])


@dataclass(frozen=True, eq=False)
class Orbit:
    """Polynomials of the Earth-fixed position and velocity in (time - `center_time_s`) / `FIT_RADIUS_S`."""

    center_time_s: float
    position_coefficients: Array
    velocity_coefficients: Array

    @staticmethod
    def from_state_vectors(times_s: Array, positions: Array, velocities: Array, center_time_s: float) -> Orbit:
        """Fit the (3, n) `positions` and `velocities` separately, as ESA does: they are not exactly consistent."""
        scaled_times = (times_s - center_time_s) / FIT_RADIUS_S
        is_near = np.abs(scaled_times) <= 1
        if (vector_count := len(np.unique(scaled_times[is_near]))) < 4:
            raise ValueError(f"only {vector_count} state vectors are within {FIT_RADIUS_S} s of the image")
        degree = min(POLYNOMIAL_DEGREE, vector_count - 1)
        position_coefficients, velocity_coefficients = (
            polynomial.polyfit(scaled_times[is_near], values.T[is_near], degree) for values in (positions, velocities)
        )
        return Orbit(center_time_s, position_coefficients, velocity_coefficients)

    def solve_zero_doppler(self, targets: Array) -> LookVector:
        """Solve (target - satellite) . velocity = 0 for `targets`, whose first axis is Earth-fixed x, y and z."""
        acceleration_coefficients = polynomial.polyder(self.velocity_coefficients) / FIT_RADIUS_S
        scaled_times = np.zeros(targets.shape[1:])
        for _ in range(NEWTON_ITERATION_COUNT):
            offsets = targets - polynomial.polyval(scaled_times, self.position_coefficients)
            velocities = polynomial.polyval(scaled_times, self.velocity_coefficients)
            accelerations = polynomial.polyval(scaled_times, acceleration_coefficients)
            derivative = (offsets * accelerations - velocities**2).sum(0)
            scaled_times = scaled_times - (offsets * velocities).sum(0) / derivative / FIT_RADIUS_S
        positions = polynomial.polyval(scaled_times, self.position_coefficients)
        offsets = targets - positions
        slant_range_m = np.linalg.norm(offsets, axis=0)
        cosine = -(offsets * positions).sum(0) / slant_range_m / np.linalg.norm(positions, axis=0)
        return LookVector(self.center_time_s + scaled_times * FIT_RADIUS_S, slant_range_m, np.arccos(cosine))
