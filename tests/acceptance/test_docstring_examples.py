"""Run the docstring examples of the public API on simulated data, with a mock server for the external services."""

import doctest
import functools
import shutil

import numpy as np
import pytest
import shapely

import floodcore
from tests.support import grd
from tests.support.requirements import require_module
from tests.support.scenes import simulate_flood_scene, write_geojson_layer, write_image, write_pair, zip_directory

EXAMPLES = {
    example.name: example
    for name in floodcore.__all__
    for example in doctest.DocTestFinder().find(getattr(floodcore, name), name, globs={})
    if example.examples
}
NETWORK_FUNCTIONS = ("fetch", "find_passes")
ACQUISITION_DATES = {"monday": "2024-05-06", "friday": "2024-05-10", "sunday": "2024-05-12"}


class OptionalOutputChecker(doctest.OutputChecker):
    """Compares the output only of statements that have an expected output."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


def write_scenes(directory, flood):
    """Write a pair, a baseline of three dates, a dataset of tiles and a batch list."""
    write_pair(directory, flood)
    shutil.copy(directory / "after.tif", directory / "flood.tif")
    rng = np.random.default_rng(0)
    for month in ("march", "april", "may"):
        write_image(
            directory / f"{month}.tif",
            flood.before + rng.normal(0, 1, flood.before.shape).astype("float32"),
            ("VV", "VH"),
        )
    for seed in range(6):
        write_pair(directory / "my-tiles" / f"event-{seed}", simulate_flood_scene(128, 128, seed))
    (directory / "pairs.csv").write_text("name,pre,post\nnorth,before.tif,after.tif\n")


def write_layers(directory, shape):
    write_image(directory / "people.tif", np.random.default_rng(0).random(shape, "float32"))
    write_image(directory / "dem.tif", np.tile(np.linspace(10, 20, shape[1], dtype="float32"), (shape[0], 1)))
    districts = [shapely.box(0, 0, 200, 300), shapely.box(200, 0, 420, 300)]
    write_geojson_layer(directory / "districts.geojson", districts, name=["West", "East"])
    zip_directory(
        write_geojson_layer(directory / "boundaries" / "districts.geojson", districts, name=["West", "East"]).parent
    )


def write_results(directory):
    """Write every result directory that an example opens."""
    result = floodcore.detect(directory / "before.tif", directory / "after.tif", directory / "run")
    floodcore.detect(directory / "before.tif", directory / "after.tif", directory / "by-otsu", "otsu")
    shutil.copytree(result.folder, directory / "by-default")
    for name, post_date in ACQUISITION_DATES.items():
        floodcore.relabel(shutil.copytree(result.folder, directory / name), post_date=post_date)


@pytest.fixture(scope="module")
def template_directory(flood, tmp_path_factory):
    """A directory with every file that an example reads."""
    directory = tmp_path_factory.mktemp("examples")
    write_scenes(directory, flood)
    write_layers(directory, flood.truth.shape)
    write_results(directory)
    bounds = grd.create_bounds(radius_m=300)
    grd.write_product(directory / "S1A_IW_GRDH.zip", lambda lon, lat: [0.1 + 0 * lon], bounds)
    grd.write_dem(directory / "S1A_dem.tif", bounds)
    floodcore.export_model("cnn2d-1", directory / "my-region.zip")
    floodcore.export_event(directory / "run", directory / "delta.floodcore")
    return directory


@pytest.mark.filterwarnings("ignore:.*states no unit")
@pytest.mark.parametrize("name", EXAMPLES)
def test_docstring_example_runs(name, template_directory, server, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(template_directory, tmp_path / "work"))
    monkeypatch.delenv("FLOODCORE_DATA", raising=False)
    for function_name in NETWORK_FUNCTIONS:
        function = functools.partial(getattr(floodcore, function_name), catalog=server.catalog)
        monkeypatch.setattr(floodcore, function_name, function)
    if name in ("export_model", "delete_model"):
        floodcore.import_model("my-region.zip", name="my-region")
    if name == "monitor":
        area = f'[[area]]\nname = "Erbil"\nbbox = {list(server.bbox)}\nsince = 2023-03-21'
        (tmp_path / "work" / "areas.toml").write_text(f'catalog = "{server.catalog}"\n{area}')
    if name == "Result.plot":
        require_module("matplotlib").use("agg")
    EXAMPLES[name].globs = {"floodcore": floodcore}
    report_lines = []
    outcome = doctest.DocTestRunner(OptionalOutputChecker(), verbose=False).run(EXAMPLES[name], out=report_lines.append)
    assert not outcome.failed, "".join(report_lines)


def test_examples_cover_public_api():
    assert set(floodcore.__all__) <= EXAMPLES.keys()
