import json

import pytest

import floodcore
from floodcore.cli.main import run_command
from floodcore.models.architectures import BUNDLED_ARCHITECTURES, CONTEXT_STAGE

PARAMETER_COUNTS = {
    "cnn2d-1": 2_386,
    "cnn2d-2": 4_754,
    "cnn3d-1": 4_306,
    "cnn3d-2": 9_618,
    "hybrid-cnn": 31_266,
    "unet": 237_946,
    "vit": 372_770,
    "cnn-transformer": 407_683,
    "cct-u-vit": 669_482,
    "otsu": 0,
    "unspider": 0,
}


@pytest.mark.parametrize("name", PARAMETER_COUNTS)
def test_find_model_has_published_parameter_count(name):
    assert floodcore.find_model(name).card.parameters == PARAMETER_COUNTS[name]


@pytest.mark.parametrize("name", [name for name in BUNDLED_ARCHITECTURES if BUNDLED_ARCHITECTURES[name].input_types])
def test_bundled_card_is_complete(name):
    model = floodcore.find_model(name)
    assert set(model.card.training) - {CONTEXT_STAGE} == set(model.architecture.input_types)
    assert model.card.scores


def test_models_command_prints_json(capsys):
    assert run_command(["models", "--json"]) == 0
    parameter_counts = {model["name"]: model["parameters"] for model in json.loads(capsys.readouterr().out)}
    assert parameter_counts.items() >= PARAMETER_COUNTS.items()
