from dataclasses import replace

import numpy as np
import pytest

import floodcore
from floodcore.analysis.missing_layers import summarize_missing_layers
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import use_locale
from tests.support.results import build_missing_layer_warnings
from tests.support.scenes import write_image


def test_summarize_missing_layers_omits_urls():
    (warning,) = summarize_missing_layers(build_missing_layer_warnings("population", "roads", "population"))
    assert "The population and roads layers could not be fetched" in warning and "http" not in warning


def test_summarize_missing_layers_translates_titles():
    with use_locale("es"):
        (warning,) = summarize_missing_layers(build_missing_layer_warnings("population", "roads"))
        assert Message("roads_layer").format_text("app") in warning.format_text("app")


@pytest.mark.parametrize(("filename", "content"), [("map.html", None), ("summary.csv", "summary")])
def test_export_omits_warning_of_added_layer(result, tmp_path, filename, content):
    metadata = replace(result.record, messages=build_missing_layer_warnings("population", "roads"))
    layers = floodcore.Layers(
        population=write_image(tmp_path / "people_count.tif", np.full((300, 420), 0.1, "float32"))
    )
    text = floodcore.export(replace(result, record=metadata), tmp_path / filename, content, layers).read_text("utf-8")
    assert "The roads layer could not be fetched" in text and "population layer could not" not in text
