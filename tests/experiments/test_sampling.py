import cv2
import numpy as np
import pytest

from floodcore.datasets import labeled, splits
from floodcore.experiments import sampling
from floodcore.training import configs


@pytest.fixture(scope="module")
def pixel_sample(pair):
    tiles = labeled.open_labeled_dataset(None, *pair.values(), None, 1).tiles
    return sampling.draw_pixel_sample(tiles, splits.split_dataset(tiles, (0, 0.2), 0, ""), 2000, configs.PAPER_CONFIG)


@pytest.fixture(scope="module")
def subsets(pixel_sample):
    return pixel_sample.training, pixel_sample.validation, pixel_sample.test, pixel_sample.held_out


@pytest.fixture(scope="module")
def subset_positions(pixel_sample, subsets):
    """For each of `subsets`, the rows and columns of its patches in the preview."""
    preview = pixel_sample.preview
    assert preview.stride == 1
    position_by_patch = {preview.patches[index].tobytes(): index for index in np.ndindex(preview.labels.shape)}
    return [tuple(np.transpose([position_by_patch[patch.tobytes()] for patch in patches])) for patches, _ in subsets]


def test_draw_pixel_sample_splits_70_10_20(pixel_sample):
    assert pixel_sample.counts == (1400, 200, 400)


def test_draw_pixel_sample_balances_classes(subsets):
    assert all(targets.mean() == 0.5 for _, targets in subsets)


def test_draw_pixel_sample_repeats_no_pixel(subset_positions):
    assert len({position for positions in subset_positions for position in zip(*positions, strict=True)}) == 4000


def test_draw_pixel_sample_targets_match_labels(pixel_sample, subsets, subset_positions):
    for positions, (_, targets) in zip(subset_positions, subsets, strict=True):
        assert np.array_equal(pixel_sample.preview.labels[positions], targets[:, 0])


def test_draw_pixel_sample_separates_held_out_regions(pixel_sample, subset_positions):
    held_out_mask = pixel_sample.preview.held_out
    buffered_mask = cv2.dilate(held_out_mask.astype("uint8"), np.ones((33, 33), "uint8"))
    assert held_out_mask[subset_positions[3]].all()
    assert not any(buffered_mask[positions].any() for positions in subset_positions[:3])
