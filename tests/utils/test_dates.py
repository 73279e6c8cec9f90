import pytest

import floodcore
from floodcore.utils.dates import get_max_observation_date, validate_observation_date


@pytest.mark.parametrize("text", ["2071-09-22", "2071-09", "2024-05-06/2071-05-08", "0217-09-22"])
def test_validate_observation_date_out_of_range(text):
    with pytest.raises(floodcore.InputError, match="from 1978 to today"):
        validate_observation_date(text)


def test_validate_observation_date_accepts_current_month():
    month = f"{get_max_observation_date():%Y-%m}"
    assert validate_observation_date(month) == month


@pytest.mark.parametrize(
    "call",
    [
        lambda pair, result, path: floodcore.detect(pair["pre"], pair["post"], path, post_date="2071-09-22"),
        lambda pair, result, path: floodcore.relabel(result, post_date="2071-09-22"),
        lambda pair, result, path: floodcore.correct(
            result, path, floodcore.Corrections(add_flood=pair["reference"], flood_date="2071-09-22")
        ),
    ],
    ids=["detect", "relabel", "correct"],
)
def test_date_parameter_rejects_future_date(call, pair, result, tmp_path):
    with pytest.raises(floodcore.InputError, match="from 1978 to today"):
        call(pair, result, tmp_path / "output")
