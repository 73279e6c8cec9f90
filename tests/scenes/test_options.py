"""Read options."""

import json

import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.presentation import summary


def run_detect_with_dates(pair, output_directory, pre_date, post_date):
    paths = ["--pre", str(pair["pre"]), "--post", str(pair["post"]), "--out", str(output_directory)]
    return run_command(["detect", *paths, "--pre-date", pre_date, "--post-date", post_date])


@pytest.fixture
def dated_result(pair, tmp_path):
    assert run_detect_with_dates(pair, tmp_path / "run", "2024-04-01/2024-04-09", "2024-05") == 0
    return floodcore.open_result(tmp_path / "run")


def test_detect_command_rejects_reversed_dates(pair, tmp_path):
    assert run_detect_with_dates(pair, tmp_path / "run", "2024-06-01", "2024-05") == 2


def test_detect_command_stores_dates(dated_result):
    assert summary.format_pair_dates(dated_result) == "Before: 1 April 2024 to 9 April 2024 · After: May 2024"


def test_relabel_command_changes_only_labels(dated_result):
    assert run_command(["relabel", str(dated_result.folder), "--title", "Delta", "--post-date", "2024-05-08"]) == 0
    stored = json.loads((dated_result.folder / "result.json").read_bytes())
    assert (stored["title"], stored["inputs"]["post"]["date"]) == ("Delta", "2024-05-08")
    assert floodcore.open_result(dated_result.folder).figures == dated_result.figures


@pytest.mark.parametrize(("date", "code"), [("2024-03-01", "dates_reversed"), ("8/5/2024", "not_a_period")])
def test_relabel_rejects_invalid_date(dated_result, date, code):
    with pytest.raises(floodcore.InputError) as raised:
        floodcore.relabel(dated_result.folder, post_date=date)
    assert raised.value.code == code


def test_override_normalises_case():
    assert floodcore.Override(units="dB", bands=("vv", "vh")) == floodcore.Override(units="db", bands=("VV", "VH"))


def test_override_refuses_unknown_units():
    with pytest.raises(floodcore.InputError, match="db, power, amplitude, picture"):
        floodcore.Override(units="linear")
