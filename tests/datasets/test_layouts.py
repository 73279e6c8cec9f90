import shutil

import pytest

import floodcore
from floodcore.datasets.layouts import find_tiles
from floodcore.io import archives
from tests.support.datasets import write_grayscale_dataset
from tests.support.scenes import zip_directory


def count_split_tiles(dataset):
    return [len(find_tiles(dataset, split_name)) for split_name in ("train", "test")]


@pytest.mark.parametrize("training_directory", ["train", "val"])
def test_find_tiles_excludes_test_directory_from_training(tmp_path, training_directory):
    write_grayscale_dataset(tmp_path / "set" / training_directory, count=2)
    write_grayscale_dataset(tmp_path / "set" / "test", count=3)
    assert count_split_tiles(tmp_path / "set") == [2, 3]


def test_find_tiles_separates_splits_in_wrapped_zip(tmp_path, home):
    write_grayscale_dataset(tmp_path / "set" / "train", count=2)
    write_grayscale_dataset(tmp_path / "set" / "test", count=3)
    with archives.open_dataset_directory(zip_directory(tmp_path / "set")) as directory:
        assert count_split_tiles(directory) == [2, 3]
    assert not list(home.rglob("*.png"))


def test_find_tiles_separates_nested_splits(tmp_path):
    for event in ("delta", "valley"):
        write_grayscale_dataset(tmp_path / "set" / event / "train", count=1)
        write_grayscale_dataset(tmp_path / "set" / event / "Test", count=2)
    assert count_split_tiles(tmp_path / "set") == [2, 4]


def test_find_tiles_names_empty_split_directory(tmp_path):
    write_grayscale_dataset(tmp_path / "set" / "delta" / "train", count=1)
    write_grayscale_dataset(tmp_path / "set" / "delta" / "Test", count=2)
    shutil.rmtree(tmp_path / "set" / "delta" / "train" / "A")
    with pytest.raises(floodcore.InputError, match=r"set.delta.train: no labelled pairs"):
        find_tiles(tmp_path / "set", "train")
