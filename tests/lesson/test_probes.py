import numpy as np
import pytest

from floodcore.lesson import probes
from floodcore.lesson.scenes import Surface, simulate_valley
from floodcore.models import transforms


@pytest.fixture(scope="module")
def valley():
    return simulate_valley()


@pytest.mark.parametrize(
    ("surface", "min_change_db", "max_change_db"),
    [
        (Surface.FLOODED_FIELD, -15, -8),
        (Surface.FLOODED_STREET, 3, 9),
        (Surface.DARKENED_FIELD, -8, -3),
        (Surface.DRY_FIELD, -1.5, 1.5),
        (Surface.RIVER, -1.5, 1.5),
    ],
)
def test_read_backscatter_at_typical_pixel(valley, surface, min_change_db, max_change_db):
    before_db, after_db = probes.read_backscatter(valley, valley.find_typical_pixel(surface))["VV"]
    assert min_change_db < after_db - before_db < max_change_db


def test_read_patch_matches_network_input(valley):
    network_input = transforms.extract_patches(
        transforms.build_patch_input(valley.chip), np.array([100]), np.array([500])
    )[0]
    patch = probes.read_patch(valley, (100, 500))
    expected_db = network_input * transforms.SCALE_DB + transforms.LAND_DB["VH"]
    assert np.dstack([patch.before[0], patch.after[0]]) == pytest.approx(expected_db, abs=0.01)


@pytest.mark.parametrize("pixel", [(0, 0), (639, 1279), (100, 500)])
def test_sample_speckle_filter_reduces_deviation(valley, pixel):
    speckle = probes.sample_speckle(valley, pixel)
    assert speckle.filtered_deviation_db < 0.8 * speckle.raw_deviation_db


@pytest.mark.parametrize("pixel", [(0, 0), (639, 1279), (320, 640)])
def test_render_default_model_inputs_centres_pixel(valley, pixel):
    (_, local_image), (_, overview) = probes.render_default_model_inputs(valley, pixel)
    assert (local_image.shape, overview.shape) == ((64, 64), (72, 72))
    assert local_image[32, 32] == probes.render_dates(valley, valley.window)[1][pixel]
    assert overview[35, 35] == pytest.approx(local_image[24:32, 24:32].mean(), abs=1)
