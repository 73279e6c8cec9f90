"""Scenes that are not VV or VH are rejected, wherever their polarisation is stated."""

import pytest

import floodcore
from floodcore.scenes.autodetect import filenames
from tests.support.scenes import scale_to_8_bit, write_image


@pytest.mark.parametrize(
    ("path", "band_names", "tags"),
    [
        ("S1A_IW_GRDH_1SDH_20251225T101010_Cal_TC.tif", None, None),
        ("S1A_IW_GRDH_1SDH_20251225T101010/subset.tif", None, None),
        ("S1A_IW_20251225T101010_DHP_RTC10.tif", None, None),
        ("scene_HH_HV.tif", None, None),
        ("scene_hhhv.tif", None, None),
        ("HH+HV/scene.tif", None, None),
        ("RCM1_OK1_PK1_1_SC30MCPB_20251225.tif", None, None),
        ("scene_RH_RV.tif", None, None),
        ("scene.tif", ("HHHH", "HVHV"), None),
        ("scene.tif", ("imageryHH", "imageryHV"), None),
        ("scene.tif", ("Sigma0_CH", "Sigma0_CV"), None),
        ("scene.tif", None, {"POLARIZATIONS": "HH HV"}),
        ("scene.tif", None, {"transmitterReceiverPolarisation": "['HH', 'HV']"}),
    ],
)
def test_open_pair_refuses_other_polarisations(flood, pair, tmp_path, path, band_names, tags):
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.open_pair(pair["pre"], write_image(tmp_path / path, flood.after, band_names, tags))
    assert raised.value.code == "unsupported_polarisation"


def test_open_pair_refuses_compact_files(flood, pair, tmp_path):
    paths = [
        write_image(tmp_path / f"scene_{name}.tif", band) for name, band in zip(("CH", "CV"), flood.after, strict=True)
    ]
    with pytest.raises(floodcore.InputError, match="it is CH"):
        floodcore.open_pair(pair["pre"], paths)


def test_open_pair_refuses_hh_image(flood, tmp_path):
    path = write_image(tmp_path / "scene_HH.tif", scale_to_8_bit(flood.after[0]))
    with pytest.raises(floodcore.InputError, match="it is HH"):
        floodcore.open_pair(path, path)


@pytest.mark.parametrize(
    ("path", "band_names", "tags"),
    [
        ("S1A_IW_GRDH_1SDV_20251225T101010_Cal_TC.tif", None, None),
        ("valais_CH_20251225.tif", None, None),
        ("scene.tif", ("ch1", "ch_2"), None),
        ("hamburg_HH.tif", ("VV", "VH"), None),
        ("scene.tif", None, {"POLARIZATIONS": "VV VH", "TIME_FORMAT": "HH:MM"}),
    ],
)
def test_open_pair_accepts_similar_names(flood, pair, tmp_path, path, band_names, tags):
    assert floodcore.open_pair(pair["pre"], write_image(tmp_path / path, flood.after, band_names, tags)).bands == (
        "VV",
        "VH",
    )


def test_open_pair_accepts_overridden_polarisations(flood, pair, tmp_path):
    reading = floodcore.Reading(post=floodcore.Override(bands=("VV", "VH")))
    path = write_image(tmp_path / "scene_HH_HV.tif", flood.after)
    assert floodcore.open_pair(pair["pre"], path, reading=reading).bands == ("VV", "VH")


def test_parse_polarisation_reads_doubled_name():
    assert filenames.parse_polarisation("VHVH") == "VH"
