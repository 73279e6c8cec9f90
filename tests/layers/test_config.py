"""Consistency of `LAYER_KINDS` with the typed dataclasses and the catalogue."""

from dataclasses import fields

import floodcore
from floodcore.catalog.providers.registry import LAYER_PROVIDERS
from floodcore.layers.config import CORRECTION_LAYERS, IMPACT_LAYERS, LAYER_KINDS, LayerChoices

OPTION_FIELDS = {name for kind in LAYER_KINDS.values() for name in kind.option_fields}


def get_field_names(dataclass_type):
    return {field.name for field in fields(dataclass_type)}


def test_layer_kinds_match_layers_fields():
    # An event stores `max_slope_deg` with its corrections, so it is not an option of a layer kind.
    assert get_field_names(floodcore.Layers) == {*IMPACT_LAYERS, *OPTION_FIELDS, "max_slope_deg"}


def test_layer_kinds_match_layer_choices_fields():
    assert get_field_names(LayerChoices) == OPTION_FIELDS


def test_layer_kinds_match_corrections_fields():
    assert get_field_names(floodcore.Corrections) >= set(CORRECTION_LAYERS)


def test_layer_kinds_include_catalog_layers():
    assert LAYER_PROVIDERS.keys() <= LAYER_KINDS.keys()
