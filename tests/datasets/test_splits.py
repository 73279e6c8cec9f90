import numpy as np
import pytest

from floodcore.datasets import splits
from floodcore.datasets.labeled import open_labeled_dataset
from floodcore.training.finetuning import SPLIT_FRACTIONS
from tests.support.datasets import write_label_polygons, write_single_date_dataset
from tests.support.scenes import simulate_flood_scene, write_pair


@pytest.fixture(scope="module")
def scene_paths(tmp_path_factory):
    paths = write_pair(tmp_path_factory.mktemp("scene"), simulate_flood_scene(900, 1100))
    return paths["pre"], paths["post"]


@pytest.fixture(scope="module")
def block_split(pair):
    tiles = open_labeled_dataset(None, pair["pre"], pair["post"], pair["reference"], None, 9).tiles
    return splits.split_dataset(tiles, (0.1, 0.2), 0, "")


def split_rectangles(scene_paths, labels_path, rectangles, flooded_count, seed=0):
    """Return the split of a scene labelled with `rectangles`, of which the first `flooded_count` are flooded."""
    labels = ["flooded"] * flooded_count + ["dry"] * (len(rectangles) - flooded_count)
    write_label_polygons(labels_path, rectangles, labels)
    tiles = open_labeled_dataset(None, *scene_paths, labels_path, None, 1).tiles
    return splits.split_dataset(tiles, SPLIT_FRACTIONS, seed, "")


def test_split_dataset_keeps_each_event_in_one_subset(tmp_path):
    tiles = open_labeled_dataset(write_single_date_dataset(tmp_path / "chips"), None, None, None, None, 99).tiles
    split = splits.split_dataset(tiles, (0.2, 0.2), 0, "")
    events = [
        {region.name.split("_")[0] for region in subset} for subset in (split.training, split.validation, split.test)
    ]
    assert all(events)
    assert sum(map(len, events)) == len(set.union(*events)) == 6


def test_split_dataset_buffers_test_blocks(block_split):
    assert block_split.test
    assert block_split.validation
    for test_region in block_split.test:
        buffered_window = test_region.window.pad(splits.SPLIT_BUFFER_PX)
        assert not any(
            (buffered_window & region.window).size for region in block_split.training + block_split.validation
        )


def test_read_example_leaves_padding_unlabelled(block_split):
    region = block_split.training[0]
    example = region.read_example(padding=48)
    assert np.count_nonzero(example.flood >= 0) == region.window.size < example.flood.size


@pytest.mark.parametrize("seed", range(8))
def test_split_dataset_accepts_five_large_polygons_for_any_seed(scene_paths, tmp_path, seed):
    corners = np.array([(20, 20), (380, 20), (740, 20), (20, 500), (500, 500)])
    corners += np.random.default_rng(seed).integers(200, size=corners.shape)
    rectangles = [(x, y, x + 110, y + 90) for x, y in corners]
    split = split_rectangles(scene_paths, tmp_path / "labels.geojson", rectangles, 3, seed)
    assert split.advice is None
    for subset in (split.training, split.test):
        assert min(np.sum([region.count_classes() for region in subset], 0)) >= splits.MIN_CLASS_PIXELS


@pytest.mark.parametrize(("flooded_count", "dry_count", "size_px"), [(1, 1, 30), (1, 9, 30), (6, 1, 30), (6, 6, 5)])
def test_split_dataset_advice_is_sufficient(scene_paths, tmp_path, flooded_count, dry_count, size_px):
    corners = ((x, y) for y in range(15, 850, 192) for x in range(15, 1050, 192))

    def create_squares(count, square_size_px):
        return [(x, y, x + square_size_px, y + square_size_px) for x, y in (next(corners) for _ in range(count))]

    flooded, dry = create_squares(flooded_count, size_px), create_squares(dry_count, size_px)
    advice = split_rectangles(scene_paths, tmp_path / "few.geojson", flooded + dry, flooded_count).advice
    missing_counts = advice.parameters["what"].parameters
    flooded += create_squares(missing_counts["flooded"], 30)
    dry += create_squares(missing_counts["dry"], 30)
    assert split_rectangles(scene_paths, tmp_path / "more.geojson", flooded + dry, len(flooded)).test
