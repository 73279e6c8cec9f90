import pytest
from hypothesis import given
from hypothesis import strategies as st

from floodcore.geo import mercator


@given(st.floats(-400, 400), st.floats(-85, 85))
def test_from_lonlat_round_trip(longitude, latitude):
    assert mercator.to_lonlat(*mercator.from_lonlat(longitude, latitude)) == pytest.approx(
        (longitude, latitude), abs=1e-7
    )
