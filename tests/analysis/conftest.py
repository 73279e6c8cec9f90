"""Fixtures shared by the analysis tests."""

from dataclasses import replace

import pytest


@pytest.fixture(scope="module")
def template_result(result):
    """A result without VV, because the black pre-event scene of a synthetic result would be excluded as dark."""
    inputs = replace(result.record.inputs, bands=("picture",))
    return replace(result, record=replace(result.record, inputs=inputs))
