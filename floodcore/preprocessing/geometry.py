"""The Range-Doppler model of a GRD image: from a point on the ground to its line and sample."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from numpy.polynomial import polynomial

from floodcore.geo.grid import wrap_longitude
from floodcore.geo.window import PixelWindow
from floodcore.preprocessing.annotation import get_text, parse_array, parse_columns, parse_times_s
from floodcore.preprocessing.orbit import LookVector, Orbit, to_ecef
from floodcore.types import Array

SPEED_OF_LIGHT_M_S = 299_792_458.0
HEIGHT_MARGINS_M = (-200, 1500)  # by how much terrain may be below and above the heights of the geolocation grid


@dataclass(frozen=True, eq=False)
class RadarGeometry:
    """The geometry of one slice. Times are seconds after `start_time`, the UTC time of its first line."""

    start_time: datetime
    line_interval_s: float
    spacing_m: float
    extent: PixelWindow
    orbit: Orbit
    mid_range_m: float
    conversion_times_s: Array  # of the records that convert slant range to ground range
    conversion_origins_m: Array
    conversion_coefficients: Array  # (power, record)
    footprint: Any  # a polygon in longitude and latitude, continuous across the antimeridian
    height_range_m: tuple[float, float]

    @staticmethod
    def from_annotation(root: Element) -> RadarGeometry:
        images = root.findall("imageAnnotation/imageInformation")
        start_time = datetime.fromisoformat(get_text(images[0], "productFirstLineUtcTime"))
        image_values = parse_columns(
            images, "azimuthTimeInterval", "rangePixelSpacing", "numberOfLines", "numberOfSamples"
        )[:, 0]
        if image_values.min() <= 0:
            raise ValueError(f"the image's spacings and size must be positive, not {image_values}")
        line_interval_s, spacing_m, line_count, sample_count = image_values.tolist()
        vectors = root.findall("generalAnnotation/orbitList/orbit")
        orbit = Orbit.from_state_vectors(
            parse_times_s(vectors, "time", start_time),
            parse_columns(vectors, "position/x", "position/y", "position/z"),
            parse_columns(vectors, "velocity/x", "velocity/y", "velocity/z"),
            line_count * line_interval_s / 2,
        )
        records = root.findall("coordinateConversion/coordinateConversionList/coordinateConversion")
        points = root.findall("geolocationGrid/geolocationGridPointList/geolocationGridPoint")
        lon, lat, heights_m, range_times_s = parse_columns(points, "longitude", "latitude", "height", "slantRangeTime")
        return RadarGeometry(
            start_time,
            line_interval_s,
            spacing_m,
            PixelWindow(0, 0, int(line_count), int(sample_count)),
            orbit,
            (range_times_s.min() + range_times_s.max()) / 4 * SPEED_OF_LIGHT_M_S,
            parse_times_s(records, "azimuthTime", start_time),
            parse_columns(records, "sr0")[0],
            np.array([parse_array(record, "srgrCoefficients") for record in records]).T,
            shapely.multipoints(np.column_stack([lon[0] + wrap_longitude(lon - lon[0]), lat])).convex_hull,
            (heights_m.min(), heights_m.max()),
        )

    @property
    def duration_s(self) -> float:
        return self.extent.bottom * self.line_interval_s

    def compute_look_vector(self, lon: Any, lat: Any, height_m: Any) -> LookVector:
        """Return the line of sight to the points at `lon`, `lat` and `height_m` above the ellipsoid."""
        return self.orbit.solve_zero_doppler(to_ecef(*np.broadcast_arrays(lon, lat, height_m)))

    def to_image(self, look: LookVector) -> tuple[Array, Array]:
        """Return the sample and the line of `look`. Pixel centres are at integers."""
        # ESA compensates for the satellite's motion during the echo's travel time only at mid-swath.
        bistatic_delay_s = (look.slant_range_m - self.mid_range_m) / SPEED_OF_LIGHT_M_S
        line_times_s = look.time_s - bistatic_delay_s
        last_index = len(self.conversion_times_s) - 1
        position = np.interp(line_times_s, self.conversion_times_s, np.arange(last_index + 1))
        index = position.astype(int)
        earlier_m, later_m = (
            polynomial.polyval(
                look.slant_range_m - self.conversion_origins_m[record],
                self.conversion_coefficients[:, record],
                tensor=False,
            )
            for record in (index, np.minimum(index + 1, last_index))
        )
        ground_range_m = earlier_m + (position - index) * (later_m - earlier_m)
        return ground_range_m / self.spacing_m, line_times_s / self.line_interval_s

    def compute_window(self, lon: Any, lat: Any) -> PixelWindow:
        """Return the window of the image that contains the points `lon`, `lat` at any plausible height."""
        heights_m = np.add(self.height_range_m, HEIGHT_MARGINS_M)[:, None]
        look = self.compute_look_vector(np.ravel(lon), np.ravel(lat), heights_m)
        return PixelWindow.from_points(*self.to_image(look)).pad(1) & self.extent
