"""Helpers shared by the tests of scenes."""

import numpy as np
import pytest

import floodcore
from floodcore import Override, Reading
from floodcore.sar.units import DUAL_POLARISATIONS, to_power
from tests.support.scenes import write_image

SHAPE = (300, 420)


ROWS, COLS = np.indices(SHAPE)


def read_full_chip(pre, post, override=None):
    scene_pair = floodcore.open_pair(pre, post, reading=Reading(post=override or Override()))
    return scene_pair.read(scene_pair.grid.window)


def get_pair_error_code(pre, post, **options):
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.open_pair(pre, post, **options)
    return raised.value.code


def generate_speckled_power(level_db, shape=(2, *SHAPE), looks=4.4):
    return (10 ** (level_db / 10) * np.random.default_rng(3).gamma(looks, 1 / looks, shape)).astype("float32")


def add_noisy_edge(flood, fill, depth):
    """Return post-event power with a strip of `fill`. `depth` is the distance of each pixel inside the swath."""
    return np.where(depth < 0, 0, np.where(depth < 45, fill, to_power(flood.after))).astype("float32")


def write_text_file(path, text):
    path.write_text(text)
    return path


def build_vrt(source):
    band = (
        '<VRTRasterBand dataType="Float32"'
        f' band="1"><SimpleSource><SourceFilename>{source}</SourceFilename></SimpleSource></VRTRasterBand>'
    )
    return f'<VRTDataset rasterXSize="420" rasterYSize="300">{band}</VRTDataset>'


def write_with_extra_band(directory, backscatter_db, extra, names=None):
    return write_image(directory / "b.tif", np.concatenate([backscatter_db, extra[None].astype("float32")]), names)


def write_with_sibling(directory, backscatter_db, name, sibling_values):
    write_image(directory / name, sibling_values)
    return write_image(directory / "b.tif", backscatter_db, DUAL_POLARISATIONS).parent
