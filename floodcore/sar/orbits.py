"""Sentinel-1 relative orbit arithmetic."""

ORBITS_PER_CYCLE = 175
# For each satellite: the first absolute orbit of each mission phase, mapped to one that has relative orbit 1.
FIRST_ORBITS = {"A": {0: 73}, "B": {0: 27}, "C": {0: 172, 8019: 99}, "D": {0: 42}}


def compute_relative_orbit(satellite: str, absolute_orbit: int) -> int:
    phases = FIRST_ORBITS[satellite]
    first_orbit = phases[max(start for start in phases if start <= absolute_orbit)]
    return (absolute_orbit - first_orbit) % ORBITS_PER_CYCLE + 1


def is_consecutive_orbit(orbit: int, other_orbit: int) -> bool:
    """Return whether the relative orbits differ by one, as they do when a pass crosses the equator northwards."""
    return (orbit - other_orbit) % ORBITS_PER_CYCLE in (1, ORBITS_PER_CYCLE - 1)
