import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import floodcore
from floodcore.geo.window import PixelWindow
from floodcore.inference.input_cache import InputCache
from floodcore.models import transforms
from floodcore.scenes.pair import ScenePair


@pytest.fixture(scope="module")
def scene_pair(pair):
    return floodcore.open_pair(pair["pre"], pair["post"])


@pytest.fixture
def read_windows(monkeypatch):
    windows, read_chip = [], ScenePair.read
    monkeypatch.setattr(ScenePair, "read", lambda self, window: windows.append(window) or read_chip(self, window))
    return windows


@pytest.mark.parametrize("max_cached_pixels", [1, 50_000, 10**7])
def test_read_is_independent_of_earlier_reads(scene_pair, monkeypatch, max_cached_pixels):
    monkeypatch.setattr("floodcore.inference.input_cache.MAX_CACHED_PIXELS", max_cached_pixels)
    rng, cache = np.random.default_rng(0), InputCache(scene_pair)
    for _ in range(15):
        top, left = (32 * rng.integers(-2, 10, 2)).tolist()
        window = PixelWindow(0, 0, *(32 * rng.integers(1, 5, 2)).tolist()).translate(top, left)
        expected = InputCache(scene_pair).read(window, window.pad(64))
        for actual_layer, expected_layer in zip(cache.read(window, window.pad(64)), expected, strict=True):
            np.testing.assert_array_equal(actual_layer, expected_layer)


def test_read_in_threads_reads_each_pixel_once(scene_pair, read_windows):
    cache, extent = InputCache(scene_pair), PixelWindow(0, 0, 384, 384)
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda window: cache.read(window, window.pad(96)), extent.iter_tiles(64)))
    assert sum(window.size for window in read_windows) == extent.pad(96).size


def test_read_raises_error_of_shared_block(scene_pair, monkeypatch):
    monkeypatch.setattr(ScenePair, "read", lambda *_: 1 / 0)
    cache, window = InputCache(scene_pair), PixelWindow(0, 0, 64, 64)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            cache.read(window, window)


def test_pickle_omits_blocks(scene_pair):
    cache, window = InputCache(scene_pair), PixelWindow(0, 0, 512, 512)
    cache.read(window, window)
    assert len(pickle.dumps(cache)) < len(pickle.dumps(scene_pair)) + 1000


@pytest.mark.parametrize("bands", [("VV", "VH"), ("VV",), ("VH",)])
def test_encode_tile_input_is_within_half_a_step(scene_pair, bands):
    chip = scene_pair.select_bands(bands).read(PixelWindow(-8, -8, 200, 300))
    pixels, expected = transforms.encode_tile_input(chip), transforms.build_tile_input(chip)
    tolerance = 0.501 / transforms.BYTE_SCALE
    assert np.abs((pixels - float(transforms.BYTE_ZERO)) / transforms.BYTE_SCALE - expected).max() < tolerance
    decoded = transforms.decode_tile_input(pixels, chip.valid, bands)
    assert np.abs(transforms.build_tile_input(decoded) - expected).max() < tolerance
