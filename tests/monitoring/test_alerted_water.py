import numpy as np
import pytest

from floodcore.monitoring.alerted_water import MaskComparison
from floodcore.results.classes import UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result

SEAM_COLUMN = 1024  # between two processing windows


@pytest.fixture
def compare(result, tmp_path):
    """Return a function that compares a map with the mask of an alert on track 1, or with `mask_paths`."""

    def write_result(first_column, last_column, value=FLOOD):
        values = np.zeros((50, SEAM_COLUMN + 100), "uint8")
        values[:, SEAM_COLUMN + first_column : SEAM_COLUMN + last_column] = value
        return write_synthetic_result(tmp_path / f"{len(list(tmp_path.iterdir()))}", values, result)

    MaskComparison(write_result(-41, -1), []).write_updated_mask(tmp_path / "alerted.tif", 1, True)
    return lambda *columns, mask="alerted.tif": MaskComparison(write_result(*columns), [tmp_path / mask])


@pytest.mark.parametrize(("last_column", "new_column_count"), [(-1, 0), (2, 0), (3, 4), (40, 41)])
def test_measure_new_water_km2_ignores_only_shoreline_strips(compare, last_column, new_column_count):
    assert compare(-41, last_column).measure_new_water_km2() == pytest.approx(new_column_count * 0.005, rel=0.01)


@pytest.mark.parametrize(
    ("next_pass", "track", "is_released"),
    [((-41, -15), 1, True), ((-41, -15), 2, False), ((-41, -35), 2, True), ((-60, 20, UNOBSERVED), 1, False)],
)
def test_write_updated_mask_releases_receded_water(compare, tmp_path, next_pass, track, is_released):
    compare(*next_pass).write_updated_mask(tmp_path / "next.tif", track, False)
    assert bool(compare(-41, -1, mask="next.tif").measure_new_water_km2()) == is_released
