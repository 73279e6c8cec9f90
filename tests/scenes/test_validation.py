"""Errors and warnings about pairs that are not comparable."""

import pytest
from affine import Affine

import floodcore
from floodcore import Reading
from tests.scenes.helpers import get_pair_error_code
from tests.support.scenes import UTM, simulate_flood_scene, translate_georeference, write_image, write_pair


def get_pair_warnings(pre, post):
    return " ".join(floodcore.open_pair(pre, post).warnings)


@pytest.fixture
def reversed_paths(flood, tmp_path):
    """A before and an after file in one directory, whose dates are in the wrong order."""
    return write_image(tmp_path / "both" / "S1_20211229.tif", flood.before), write_image(
        tmp_path / "both" / "S1_20211205.tif", flood.after
    )


def test_open_pair_warns_about_real_different_orbits(data):
    ascending, descending, _ = sorted((data / "odd" / "pyrosar").iterdir())
    assert any("different orbits" in warning for warning in floodcore.open_pair(ascending, descending).warnings)


def test_open_pair_rejects_real_disjoint_scenes(data):
    _, descending, disjoint = sorted((data / "odd" / "pyrosar").iterdir())
    with pytest.raises(floodcore.InputError, match="do not overlap"):
        floodcore.open_pair(descending, disjoint)


def test_open_pair_rejects_after_scene_in_composite(tmp_path):
    paths = write_pair(tmp_path, simulate_flood_scene())
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.open_pair([paths["pre"], paths["post"]], paths["post"])
    assert raised.value.code == "after_in_baseline"


def test_open_pair_rejects_swapped_file_names(flood, tmp_path):
    swapped = (
        write_image(tmp_path / "postflood_VV.tif", flood.after[0]),
        write_image(tmp_path / "preflood_VV.tif", flood.before[0]),
    )
    assert get_pair_error_code(*swapped) == "names_reversed"
    assert floodcore.open_pair(*swapped, reading=Reading(any_order=True)).warnings


def test_open_pair_warns_about_swapped_vv_pair(flood, tmp_path):
    unnamed = write_image(tmp_path / "a_VV.tif", flood.after[0]), write_image(tmp_path / "b_VV.tif", flood.before[0])
    assert [warning.code for warning in floodcore.open_pair(*unnamed).warnings] == ["much_brightening_in_vv"]


def test_open_pair_has_no_warning_for_valid_pair(pair):
    assert get_pair_warnings(pair["pre"], pair["post"]) == ""


def test_open_pair_warns_about_identical_scenes(pair):
    assert "same image" in get_pair_warnings(pair["post"], pair["post"])


def test_open_pair_warns_about_reversed_scenes(flood):
    assert "may be reversed" in get_pair_warnings(flood.after, flood.before)


def test_open_pair_warns_about_misregistration(flood, pair, tmp_path):
    assert "misregistered by about 5 pixels" in get_pair_warnings(
        write_image(tmp_path / "a.tif", flood.before, georeference=translate_georeference(UTM, 3, 4)), pair["post"]
    )


def test_open_pair_warns_about_coarse_pixels(flood, tmp_path):
    coarse = write_pair(tmp_path / "coarse", flood, UTM | {"transform": UTM["transform"] @ Affine.scale(10)})
    assert "pixel size is 100 m" in get_pair_warnings(coarse["pre"], coarse["post"])


def test_open_pair_warns_about_different_orbits(flood, tmp_path):
    orbits = [
        write_image(tmp_path / f"{orbit}.tif", date, tags={"TRACK_NUMBER": orbit})
        for orbit, date in (("72", flood.before), ("79", flood.after))
    ]
    assert "different orbits" in get_pair_warnings(*orbits)


@pytest.mark.parametrize(("time_of_day", "expects_warning"), [("15:57:10", False), ("17:35:40", True)])
def test_open_pair_compares_consecutive_orbits_by_time(flood, tmp_path, time_of_day, expects_warning):
    """One pass has two orbit numbers at the equator."""
    passes = [
        write_image(tmp_path / f"{orbit}.tif", date, tags={"TRACK_NUMBER": orbit, "ACQUISITION_START": time})
        for orbit, date, time in (
            ("57", flood.before, "2020-04-02T15:56:45"),
            ("58", flood.after, f"2020-04-14T{time_of_day}"),
        )
    ]
    assert ("different orbits" in get_pair_warnings(*passes)) == expects_warning


def test_open_pair_rejects_pair_without_common_polarisation(flood, tmp_path):
    with pytest.raises(floodcore.InputError, match="no polarisation in common"):
        floodcore.open_pair(
            write_image(tmp_path / "a_VV.tif", flood.before[0]), write_image(tmp_path / "b_VH.tif", flood.after[1])
        )


def test_open_pair_rejects_reversed_dates(reversed_paths):
    with pytest.raises(floodcore.InputError, match="dates are reversed"):
        floodcore.open_pair(*reversed_paths)


def test_open_pair_warns_about_reversed_dates_with_any_order(reversed_paths):
    assert "reversed" in floodcore.open_pair(*reversed_paths, reading=floodcore.Reading(any_order=True)).warnings[0]


def test_open_pair_rejects_several_after_dates(reversed_paths):
    with pytest.raises(floodcore.AmbiguousInputError, match="several dates"):
        floodcore.open_pair(reversed_paths[0], reversed_paths[0].parent)
