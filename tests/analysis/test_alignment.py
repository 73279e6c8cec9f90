"""Results without a georeference are compared only if their scenes show the same location."""

import numpy as np
import pytest

import floodcore
from floodcore.errors import InputError
from tests.support import scenes


def map_images(directory, before, after, post_date):
    paths = scenes.write_grayscale_images(directory, before, after)
    return floodcore.detect(*paths, directory / "run", "otsu", post_date=post_date)


def add_noise(date, seed):
    return date + np.random.default_rng(seed).normal(0, 2, date.shape)


@pytest.fixture
def earlier(flood, tmp_path):
    return map_images(tmp_path / "earlier", flood.before, flood.after, "2024-05-01")


@pytest.mark.parametrize("compare", [floodcore.compare_results, lambda *results: floodcore.timeline(results)])
def test_check_alignment_rejects_different_locations(compare, earlier, tmp_path):
    other_flood = scenes.simulate_flood_scene(seed=1)
    later = map_images(tmp_path / "later", other_flood.before, other_flood.after, "2024-05-13")
    with pytest.raises(InputError, match="do not show the same ground"):
        compare(earlier, later)


def test_check_alignment_accepts_noisy_images_of_same_location(earlier, flood, tmp_path):
    later = map_images(tmp_path / "later", add_noise(flood.before, 1), add_noise(flood.after, 2), "2024-05-13")
    assert floodcore.compare_results(earlier, later)["still_flooded_pixels"] > 0.8 * flood.truth.sum()


def test_check_alignment_rejects_different_real_tiles(data, tmp_path):
    def map_tile(tile):
        paths = [data / f"ombria/test/{kind.upper()}/S1_{kind}_{tile}.png" for kind in ("before", "after")]
        return floodcore.detect(*paths, tmp_path / tile, "otsu")

    with pytest.raises(InputError, match="do not show the same ground"):
        floodcore.compare_results(map_tile("0172"), map_tile("0376"))
