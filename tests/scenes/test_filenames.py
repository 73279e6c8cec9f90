"""Metadata in file names."""

import pytest

from floodcore.scenes.autodetect.filenames import parse_orbit


@pytest.mark.parametrize(
    ("satellite", "absolute", "relative"),
    [("A", 248, 1), ("C", 347, 1), ("C", 8018, 147), ("C", 8019, 46), ("D", 2000, 34)],
)
def test_parse_orbit_supports_every_satellite(satellite, absolute, relative):
    name = f"S1{satellite}_IW_GRDH_1SDV_20260412T171426_20260412T171451_{absolute:06}_00ABCD_1F2E_TC"
    assert parse_orbit(name) == (relative, None)
