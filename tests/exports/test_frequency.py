import numpy as np
import rasterio
from hypothesis import given
from hypothesis import strategies as st

import floodcore
from floodcore.analysis.temporal.stack import NEVER_OBSERVED, PassStack, PassState
from floodcore.exports.timeline import save_timeline
from floodcore.results.classes import PRE_EVENT_WATER, UNOBSERVED
from tests.support.results import FLOOD, write_synthetic_result


@given(st.lists(st.integers(0, 400), min_size=len(PassState), max_size=len(PassState)))
def test_compute_flood_frequency_divides_by_observed_passes(counts):
    states = np.repeat(np.array(list(PassState), "uint8"), counts).reshape(-1, 1, 1)
    frequency = PassStack([], states).compute_flood_frequency().item()
    flood_count, observed_count = counts[PassState.FLOOD], sum(counts[: PassState.UNOBSERVED])
    if not observed_count:
        assert frequency == NEVER_OBSERVED
    else:
        assert abs(frequency - 100 * flood_count / observed_count) < 1
        assert (frequency == 0, frequency == 100) == (flood_count == 0, flood_count == observed_count)


def test_save_timeline_writes_frequency_geotiff(result, tmp_path):
    values_by_column = [
        (FLOOD, 0, 0, 0),
        (FLOOD, 0, UNOBSERVED, UNOBSERVED),
        (FLOOD, UNOBSERVED, UNOBSERVED, UNOBSERVED),
        (PRE_EVENT_WATER,) * 4,
        (UNOBSERVED,) * 4,
    ]
    passes = [
        write_synthetic_result(tmp_path / str(day), np.tile(values, (4, 1)), result, date=f"2024-05-0{day}")
        for day, values in enumerate(np.array(values_by_column, "uint8").T, 1)
    ]
    for _ in range(2):  # the second export replaces the first
        path = save_timeline(floodcore.timeline(passes), tmp_path / "frequency.tif")
    with rasterio.open(path) as dataset:
        assert dataset.read(1)[0].tolist() == [25, 50, 100, 0, dataset.nodata]
        assert dataset.transform == passes[0].grid.transform
