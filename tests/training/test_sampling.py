from pathlib import Path

import numpy as np
import rasterio

import floodcore
from floodcore.training import sampling

TRAINING_DIRECTORIES = ("dry/train/", "ombria/train/", "land/", "land-averaged/", "sen1floods11/")


def test_create_bundled_sampler_opens_no_test_data(data, monkeypatch):
    opened_paths = []

    def record_paths(open_function):
        def open_and_record_path(path, *arguments, **options):
            opened_paths.append(Path(getattr(path, "path", path)))
            return open_function(path, *arguments, **options)

        return open_and_record_path

    for owner, name in ((rasterio, "open"), (rasterio, "DatasetReader"), (np, "fromfile"), (Path, "open")):
        monkeypatch.setattr(owner, name, record_paths(getattr(owner, name)))
    sampling.create_bundled_sampler.cache_clear()
    for input_type in ("calibrated", "picture"):
        sampling.create_bundled_sampler(input_type, data).sample_example(np.random.default_rng(0))
    names = {path.relative_to(data).as_posix() for path in opened_paths if path.is_relative_to(data)}
    assert len(names) > 2000
    assert all(name.startswith(TRAINING_DIRECTORIES) for name in names)
    assert not any(chip in name for name in names for chip in ("Spain_7370579", "Mekong", "Pakistan"))


def test_train_without_labels_uses_bundled_sampler(data, monkeypatch, tmp_path):
    """This reuses the sampler that the previous test left in the cache."""
    monkeypatch.setenv("FLOODCORE_DATA", str(data))
    model = floodcore.train(out=tmp_path / "model", inputs=["picture"], steps=2, batch=2)
    with np.load(floodcore.find_model("cct-u-vit-wide").directory / "picture.npz") as bundled:
        assert model.card.parameters == sum(array.size for array in bundled.values())
