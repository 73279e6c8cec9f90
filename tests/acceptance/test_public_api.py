"""The public API as a whole: documentation, result paths, notebook support and damaged results."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import floodcore
from floodcore.results.classes import UNOBSERVED
from tests.support.requirements import require_module
from tests.support.results import write_synthetic_result
from tests.support.scenes import UTM, read_flood_classes, write_image, write_pair


@pytest.mark.parametrize("name", floodcore.__all__)
def test_public_name_has_example(name):
    assert ">>>" in getattr(floodcore, name).__doc__


@pytest.mark.parametrize("name", floodcore.__all__)
def test_public_name_is_in_manual(name):
    assert f"`{name}" in (Path(floodcore.__file__).parents[1] / "docs" / "python.md").read_text()


@pytest.mark.parametrize("name", floodcore.__all__)
def test_public_function_documents_parameters(name):
    value = getattr(floodcore, name)
    for parameter in inspect.signature(value).parameters if inspect.isfunction(value) else ():
        assert re.search(rf"^ +[\w, ]*\b{parameter}\b[\w, ]*: ", value.__doc__, re.MULTILINE), parameter


RESULT_QUERIES = {
    "impact": lambda result: floodcore.impact(result).totals,
    "largest_patches": lambda result: floodcore.largest_patches(result),
    "model_table": lambda result: floodcore.model_table([result]),
    "compare_results": lambda result: floodcore.compare_results(result, result),
}


@pytest.mark.parametrize("name", RESULT_QUERIES)
def test_query_accepts_result_path(name, result):
    assert RESULT_QUERIES[name](str(result.folder)) == RESULT_QUERIES[name](result)


def test_probe_accepts_result_path(result):
    assert floodcore.probe(str(result.folder), *result.grid.to_lonlat(9, 9))["backscatter"]["after"]["VV"] < 0


def test_correct_accepts_result_path(result, tmp_path):
    assert floodcore.correct(str(result.folder), tmp_path / "copy", floodcore.Corrections()).figures == result.figures


def test_to_xarray_keeps_georeference(result):
    require_module("rioxarray")
    dataset = result.at(0.9).to_xarray()
    assert dataset.flood.rio.crs == UTM["crs"]
    assert dataset.rio.transform() == UTM["transform"]
    assert dataset.flood.rio.nodata == 255


def test_to_xarray_applies_threshold(result):
    require_module("rioxarray")
    dataset = result.at(0.9).to_xarray()
    assert np.array_equal(dataset.flood == 1, dataset.probability >= 90)


def test_to_xarray_matches_geotiff(result):
    require_module("rioxarray")
    assert np.array_equal(result.to_xarray().flood, read_flood_classes(result))


@pytest.fixture
def axes(result):
    require_module("matplotlib").use("agg")
    return result.plot()


def test_plot_uses_result_crs(axes):
    assert axes.get_xlim() == (400_000, 404_200)


def test_plot_lists_unobserved_class(result, tmp_path):
    require_module("matplotlib").use("agg")
    axes = write_synthetic_result(tmp_path / "run", np.full((64, 64), UNOBSERVED, "uint8"), result).plot()
    assert "Not observed" in [label.get_text() for label in axes.get_legend().texts]


def test_repr_html_embeds_image(result):
    assert "data:image/png" in result._repr_html_()


def test_repr_html_escapes_title(result, tmp_path):
    directory = shutil.copytree(result.folder, tmp_path / "run")
    assert "<script>" not in floodcore.relabel(directory, "<script>")._repr_html_()


def delete_metadata_key(directory):
    metadata = json.loads((directory / "result.json").read_bytes())
    del metadata["inputs"]["post"]
    (directory / "result.json").write_text(json.dumps(metadata))


def truncate_flood_raster(directory):
    os.truncate(directory / "flood.tif", (directory / "flood.tif").stat().st_size - 300)


CORRUPTIONS = {
    "missing key": delete_metadata_key,
    "truncated metadata": lambda directory: os.truncate(directory / "result.json", 200),
    "missing metadata": lambda directory: (directory / "result.json").unlink(),
    "missing raster": lambda directory: (directory / "flood.tif").unlink(),
    "truncated raster": truncate_flood_raster,
}


@pytest.fixture(params=CORRUPTIONS)
def damaged_directory(request, pair, tmp_path):
    """The damaged result of a batch whose pair list is pairs.csv in `tmp_path`."""
    (tmp_path / "pairs.csv").write_text(f"name,pre,post\nnorth,{pair['pre']},{pair['post']}\n")
    floodcore.batch(tmp_path / "pairs.csv", tmp_path / "out", "otsu")
    CORRUPTIONS[request.param](tmp_path / "out" / "north")
    return tmp_path / "out" / "north"


def test_open_result_rejects_damaged_result(damaged_directory):
    with pytest.raises(floodcore.InputError, match="north") as error_info:
        floodcore.open_result(damaged_directory)
    assert error_info.value.code == "result_damaged"


def test_batch_remaps_damaged_result_once(damaged_directory, tmp_path):
    for expected_status in ("mapped", "skipped"):
        assert floodcore.batch(tmp_path / "pairs.csv", damaged_directory.parent, "otsu")[0].status == expected_status


def test_evaluate_matches_detect_on_any_water_reference(flood, tmp_path):
    paths = write_pair(tmp_path / "set" / "event", flood)
    labels = (flood.truth | flood.lake).astype("int16")
    labels[0] = -1
    write_image(paths["reference"], labels)
    scores = floodcore.evaluate(tmp_path / "set")
    assert floodcore.detect(**paths).metrics.items() <= scores.items()
    assert scores["iou"] > 0.9


def test_keras_backend_overrides_user_config(tmp_path):
    (tmp_path / "keras.json").write_text('{"backend": "torch"}')
    program = "from floodcore.runtime import keras_runtime; print(keras_runtime.import_keras().backend.backend())"
    environment = {key: value for key, value in os.environ.items() if key != "KERAS_BACKEND"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment | {"KERAS_HOME": str(tmp_path)})
    assert output.split() == [b"tensorflow"]
