import numpy as np
import pytest
import shapely

import floodcore
from floodcore.analysis.pass_corrections import adapt_corrections
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import write_geojson_layer


@pytest.fixture
def passes(result, tmp_path):
    """Two fully flooded passes, of which the second covers only the western half."""
    return [
        write_synthetic_result(tmp_path / date, np.full((100, width), FLOOD, "uint8"), result, date=date)
        for width, date in ((200, "2024-05-03"), (100, "2024-05-09"))
    ]


def correct_passes(passes, area_bounds, directory):
    area = write_geojson_layer(directory / "area.geojson", [shapely.box(*area_bounds)])
    corrected_results = []
    for index, (result, other) in enumerate(zip(passes, passes[::-1], strict=True)):
        source, corrections = adapt_corrections(result, floodcore.Corrections(area=area), [other.grid], directory)
        corrected_results.append(floodcore.correct(source, directory / f"corrected-{index}", corrections))
    return corrected_results


def test_adapt_corrections_with_area_outside_one_pass(passes, tmp_path):
    first, last = floodcore.timeline(correct_passes(passes, (120, 0, 180, 100), tmp_path)).passes
    assert first["flooded_km2"] == pytest.approx(0.6, 0.01)
    assert (last["flooded_km2"], last["receded_km2"], last["unobserved_share"]) == (None, None, 1)


def test_adapt_corrections_with_area_outside_every_pass(passes, tmp_path):
    with pytest.raises(floodcore.InputError, match="lies outside the scenes"):
        correct_passes(passes, (500, 0, 600, 100), tmp_path)
