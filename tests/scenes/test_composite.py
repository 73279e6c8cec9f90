"""Several before scenes form a median composite, at a cost that is linear in their number."""

from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import floodcore
from floodcore.cli.main import run_command
from floodcore.io import limits
from floodcore.io.raster import RasterReader
from floodcore.presentation import summary
from floodcore.sar.units import DUAL_POLARISATIONS, to_power
from floodcore.scenes import composite, loader
from floodcore.scenes.composite import compute_median
from tests.support.scenes import UTM, compute_mask_iou, read_flood_classes, translate_georeference, write_image


@pytest.fixture(scope="module")
def pre_event_dates(flood):
    """Three dates. The latest has the same flood, so would hide it as a single before scene."""
    rng = np.random.default_rng(1)
    return [
        scene_db + rng.normal(0, 1, scene_db.shape).astype("float32")
        for scene_db in (flood.before, flood.before, flood.after)
    ]


def write_dated_files(directory, dates):
    return [
        write_image(directory / f"S1_2024010{day}.tif", scene_db, DUAL_POLARISATIONS)
        for day, scene_db in zip((1, 4, 7), dates, strict=True)
    ]


def write_undated_files(directory, dates):
    return [
        write_image(directory / f"{name}.tif", scene_db, DUAL_POLARISATIONS)
        for name, scene_db in zip("abc", dates, strict=True)
    ]


def write_file_per_band(directory, dates):
    for name, scene_db in zip("abc", dates, strict=True):
        for band, channel in zip(DUAL_POLARISATIONS, scene_db, strict=True):
            write_image(directory / name / f"{band}.tif", to_power(channel))
    return directory


def write_mixed_units(directory, dates):
    return write_undated_files(directory, [dates[0], to_power(dates[1] / 2), to_power(dates[2])])


@pytest.fixture(scope="module")
def composite_result(pre_event_dates, pair, tmp_path_factory):
    """The map of `pre_event_dates`, passed as repeated --pre flags."""
    directory = tmp_path_factory.mktemp("composite")
    flags = [argument for path in write_dated_files(directory, pre_event_dates) for argument in ("--pre", str(path))]
    assert run_command(["detect", *flags, "--post", str(pair["post"]), "--out", str(directory / "run")]) == 0
    return floodcore.open_result(directory / "run")


def write_dates(directory, flood, count, is_dated):
    rng = np.random.default_rng(0)
    for index in range(count):
        name = f"s1_{date(2020, 1, 1) + timedelta(6 * index)}" if is_dated else f"scene{index}"
        values = flood.before[:, :64, :64] + rng.normal(0, 1, (2, 64, 64)).astype("float32")
        write_image(
            directory / f"{name}.tif", values, ("VV", "VH"), georeference=translate_georeference(UTM, index % 3)
        )
    return directory


@pytest.fixture
def read_file_names(monkeypatch):
    """The file name of each call to `RasterReader.read`."""
    file_names = []
    original_read = RasterReader.read
    monkeypatch.setattr(
        RasterReader, "read", lambda self, *args: file_names.append(self.file.name) or original_read(self, *args)
    )
    return file_names


@given(st.integers(0, 999), st.integers(1, 7))
def test_compute_median_ignores_unobserved_dates(seed, count):
    rng = np.random.default_rng(seed)
    arrays = np.where(rng.random((count, 9, 9)) < rng.random(), np.inf, rng.normal(size=(count, 9, 9)))
    expected = np.ma.median(np.ma.masked_invalid(arrays), 0)
    assert np.allclose(compute_median(list(arrays))[~np.ma.getmaskarray(expected)], expected.compressed())


@pytest.mark.parametrize("variant", [write_dated_files, write_undated_files, write_file_per_band, write_mixed_units])
def test_open_pair_composites_several_before_scenes(variant, pre_event_dates, pair, flood, tmp_path):
    scene_pair = floodcore.open_pair(variant(tmp_path, pre_event_dates), pair["post"])
    assert np.allclose(scene_pair.read(scene_pair.grid.window).before, np.median(pre_event_dates, 0), atol=0.01)
    assert len(scene_pair.describe()["pre"]["baseline"]) == 3 and not scene_pair.warnings


def test_detect_command_maps_flood_against_composite(composite_result, flood):
    assert compute_mask_iou(read_flood_classes(composite_result) == 1, flood.truth) > 0.9


def test_format_pair_dates_describes_composite(composite_result):
    assert "median of 3 dates, the latest 7 January 2024" in summary.format_pair_dates(composite_result)


def test_detect_composites_arrays(composite_result, pre_event_dates, flood):
    assert np.array_equal(
        read_flood_classes(floodcore.detect(pre_event_dates, flood.after)), read_flood_classes(composite_result)
    )


def test_detect_composites_stacked_bands(composite_result, pre_event_dates, pair, tmp_path):
    stack = write_image(tmp_path / "stack.tif", np.concatenate(pre_event_dates))
    reading = floodcore.Reading(floodcore.Override(bands=DUAL_POLARISATIONS * 3))
    assert np.array_equal(
        read_flood_classes(floodcore.detect(stack, pair["post"], reading=reading)), read_flood_classes(composite_result)
    )


def test_open_pair_treats_similar_unnamed_bands_as_dates(flood):
    scene_pair = floodcore.open_pair([flood.before[0] + 2.5, flood.before[0]], flood.after[0])
    assert scene_pair.bands == ("VV",) and len(scene_pair.before.metadata.baseline) == 2


def test_read_fills_partial_date_from_other_dates(pre_event_dates, pair, tmp_path):
    full_path = write_image(tmp_path / "a.tif", pre_event_dates[0], DUAL_POLARISATIONS)
    partial_path = write_image(
        tmp_path / "b.tif",
        pre_event_dates[1][..., 200:],
        DUAL_POLARISATIONS,
        georeference=translate_georeference(UTM, cols=200),
    )
    scene_pair = floodcore.open_pair([full_path, partial_path], pair["post"])
    chip = scene_pair.read(scene_pair.grid.window)
    assert chip.valid.all() and np.array_equal(chip.before[..., :200], pre_event_dates[0][..., :200])


@pytest.mark.parametrize("is_dated", [True, False])
def test_open_scenes_read_count_is_linear(flood, tmp_path, read_file_names, is_dated):
    read_counts = []
    for count in (4, 16):
        read_file_names.clear()
        directory = write_dates(tmp_path / str(count), flood, count, is_dated)
        assert len(loader.open_scenes(directory, floodcore.Override(units="db"))) == count
        read_counts.append(len(read_file_names))
    assert read_counts[1] <= 4.5 * read_counts[0]


def test_open_scenes_rejects_too_many_dates_from_headers(flood, tmp_path, read_file_names):
    with pytest.raises(floodcore.InputError, match="over 36 dates"):
        loader.open_scenes(write_dates(tmp_path, flood, limits.MAX_DATES + 1, True), floodcore.Override())
    assert read_file_names == []


def test_open_scenes_rejects_too_many_undated_scenes(flood, tmp_path):
    with pytest.raises(floodcore.InputError, match="over 36 dates"):
        loader.open_scenes(write_dates(tmp_path, flood, limits.MAX_DATES + 1, False), floodcore.Override())


def test_compute_median_matches_numpy_for_every_count():
    rng = np.random.default_rng(0)
    for count in range(1, limits.MAX_DATES + 1):
        values = rng.normal(size=(count, 500))
        values[1:][rng.random((count - 1, 500)) < 0.2] = np.nan
        assert composite.compute_median(list(np.where(np.isnan(values), np.inf, values))) == pytest.approx(
            np.nanmedian(values, 0)
        )
