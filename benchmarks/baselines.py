"""Baselines for the timings. Run as `python -m benchmarks.baselines NAME BEFORE AFTER OUTPUT [MODEL...]`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio


def run_scipy_baseline(before: str, after: str, output_path: str) -> None:
    """Map the flood with SciPy: the ratio of the mean VH within 50 m, without small components."""
    from scipy import ndimage

    y, x = np.ogrid[-5:6, -5:6]
    disc, means = (x * x + y * y <= 25).astype("float32"), []
    for path in (before, after):
        with rasterio.open(path) as source:
            means.append(ndimage.convolve(source.read(2), disc / disc.sum()))
            profile = source.profile | {"count": 1, "dtype": "uint8", "compress": "deflate"}
    component_labels, _ = ndimage.label(means.pop() / means.pop() > 1.25)
    is_large = np.bincount(component_labels.ravel()) >= 8
    is_large[0] = False
    with rasterio.open(output_path, "w", **profile) as target:
        target.write(is_large[component_labels].view("uint8"), 1)


def run_io_baseline(before: str, after: str, output_path: str) -> None:
    """Read both inputs and write two COGs, which is the lower bound on the time of any detection."""
    from floodcore.geo.grid import Grid
    from floodcore.io.cog import open_cog_writer
    from floodcore.results.writer import build_flood_style

    with rasterio.Env(GDAL_CACHEMAX=2**27), rasterio.open(before) as pre_dataset, rasterio.open(after) as post_dataset:
        grid = Grid.from_dataset(post_dataset)
        with (
            open_cog_writer(Path(f"{output_path}.a.tif"), grid, **build_flood_style()) as first_writer,
            open_cog_writer(Path(f"{output_path}.b.tif"), grid, **build_flood_style()) as second_writer,
        ):
            for window in grid.window.iter_tiles(1024):
                for source, target in ((pre_dataset, first_writer), (post_dataset, second_writer)):
                    target.write((source.read(window=window.rasterio_window)[0] < -30).view("uint8"), window)


def run_keras_baseline(before: str, after: str, output_path: str, *models: str) -> None:
    """Print each model's pixels per second with Keras `predict` at batch 64, after a warm-up, on extracted patches."""
    import floodcore
    from floodcore.geo.window import PixelWindow
    from floodcore.models import transforms
    from floodcore.runtime import keras_runtime

    image = transforms.build_patch_input(floodcore.open_pair(before, after).read(PixelWindow(300, 0, 502, 502)))
    for model in map(floodcore.find_model, models):
        network = keras_runtime.load_network(
            model.architecture, model.get_weights_path(("VH",)).read_bytes(), model.name
        )
        rows, cols = np.indices((40 if model.architecture.uses_cascade else 200, 500)).reshape(2, -1) + 1
        patches = transforms.extract_patches(image, rows, cols)
        network.predict(patches[:200], batch_size=64, verbose=0)
        start_time = time.monotonic()
        network.predict(patches, batch_size=64, verbose=0)
        print(len(patches) / (time.monotonic() - start_time))


BASELINES: dict[str, Callable[..., None]] = {
    "scipy_recipe": run_scipy_baseline,
    "floor": run_io_baseline,
    "plain_keras": run_keras_baseline,
}

if __name__ == "__main__":
    BASELINES[sys.argv[1]](*sys.argv[2:])
