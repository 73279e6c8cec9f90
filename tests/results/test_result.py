"""Detection of replaced and damaged result directories."""

import csv
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import floodcore
from floodcore.exports.timeline import save_timeline
from tests.support.results import FLOOD, write_synthetic_result

OPERATIONS = {
    "impact": lambda result, directory: floodcore.impact(result),
    "export": lambda result, directory: floodcore.export(result, directory / "summary.csv"),
    "report": lambda result, directory: floodcore.report(result, directory / "briefing.pdf"),
    "correct": lambda result, directory: floodcore.correct(result, directory / "copy", floodcore.Corrections(1)),
    "relabel": lambda result, directory: floodcore.relabel(result, "Title"),
    "patches": lambda result, directory: floodcore.largest_patches(result),
    "at": lambda result, directory: floodcore.nearest_places(result.at(0.8)),
    "pixel_values": lambda result, directory: result.read_pixel_values(result.grid.window),
    "hidden_share": lambda result, directory: result.hidden_share,
}


@pytest.fixture
def result_copy(result, tmp_path):
    return floodcore.open_result(shutil.copytree(result.folder, tmp_path / "run"))


def rerun_detection(pair, directory):
    return floodcore.detect(pair["pre"], pair["post"], directory, "otsu")


@pytest.mark.parametrize("operation", OPERATIONS)
def test_result_raises_after_directory_is_mapped_again(operation, result_copy, pair, tmp_path):
    rerun_detection(pair, result_copy.folder)
    with pytest.raises(floodcore.InputError) as error_info:
        OPERATIONS[operation](result_copy, tmp_path)
    assert error_info.value.code == "result_changed"


def test_save_timeline_raises_after_directory_is_mapped_again(result_copy, pair, tmp_path):
    timeline = floodcore.timeline([result_copy])
    rerun_detection(pair, result_copy.folder)
    with pytest.raises(floodcore.InputError, match="replaced"):
        save_timeline(timeline, tmp_path / "timeline.csv")


def test_result_stays_valid_after_relabel(result_copy):
    expected = floodcore.largest_patches(result_copy)
    floodcore.relabel(result_copy.folder, "Title")
    assert floodcore.largest_patches(result_copy) == expected


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, path.stat().st_size - 20)])
def test_open_result_refuses_damaged_exclusion_file(damage, result_copy):
    damage(result_copy.folder / "hidden_cells.tif")
    with pytest.raises(floodcore.InputError, match=r"hidden_cells\.tif"):
        floodcore.open_result(result_copy.folder)


def test_batch_maps_again_after_exclusion_file_is_truncated(pair, tmp_path):
    (tmp_path / "pairs.csv").write_text(f"name,pre,post\none,{pair['pre']},{pair['post']}\n")
    floodcore.batch(tmp_path / "pairs.csv", tmp_path, "otsu")
    os.truncate(tmp_path / "one" / "hidden_cells.tif", 100)
    assert floodcore.batch(tmp_path / "pairs.csv", tmp_path, "otsu")[0].status == "mapped"


@pytest.mark.parametrize("run_count", [1, 2])
def test_detect_keeps_working_directory(run_count, pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(run_count):
        rerun_detection(pair, ".")
    assert Path("result.json").exists()


@pytest.mark.parametrize("table", ["patches", "places"])
def test_export_lists_every_patch(table, result, tmp_path):
    cell = np.pad(np.full((11, 11), FLOOD, "uint8"), (0, 1))
    many_patches = write_synthetic_result(tmp_path / "run", np.tile(cell, (33, 33)), result)
    with floodcore.export(many_patches, tmp_path / "table.csv", table).open(encoding="utf-8-sig") as stream:
        assert len(list(csv.DictReader(stream))) == 33 * 33


@pytest.mark.parametrize("copy_name", ["corrected", "other/run"])
def test_probe_returns_each_result_of_one_model(copy_name, result, tmp_path):
    original = write_synthetic_result(tmp_path / "run", np.full((8, 8), FLOOD, "uint8"), result)
    corrected = floodcore.correct(original, tmp_path / copy_name, floodcore.Corrections(min_patch_ha=10))
    probabilities = floodcore.probe([original, corrected], *original.grid.to_lonlat(4, 4))["probability"]
    assert list(probabilities.values()) == [FLOOD / 100, 0]
