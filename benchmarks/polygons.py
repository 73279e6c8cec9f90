"""Time polygon exports of a flood with 15% dry pixels, at two sizes. Run as `python -m benchmarks.polygons`."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from affine import Affine

from benchmarks.speed import print_row, time_module
from floodcore import detect
from floodcore.datasets.samples import SIMULATED, sample_files
from floodcore.geo.grid import Grid
from floodcore.results import writer
from floodcore.results.histogram import AreaHistogram
from floodcore.results.metadata import ResultMetadata
from floodcore.results.window import WindowResult

SIZES_PX = (690, 2190)  # 0.48 and 4.8 million pixels


def write_speckled_result(directory: Path, size_px: int, metadata: ResultMetadata) -> Path:
    grid = Grid("EPSG:32638", Affine(10, 0, 620_000, 0, -10, 4_000_000), size_px, size_px)
    pixel_values = (np.random.default_rng(0).random(grid.window.shape) > 0.15) * np.uint8(100)
    grayscale = np.ones((2, size_px, size_px), "uint8")
    directory.mkdir()
    histogram = writer.write_rasters(
        directory,
        grid,
        [
            WindowResult(
                grid.window, pixel_values, AreaHistogram.from_pixels(grid, grid.window, pixel_values), None, grayscale
            )
        ],
        0.5,
    )
    # Results of 0.1.0 have no hidden_cells.tif, and neither does this one.
    writer.write_metadata(directory, replace(metadata, floodcore="0.1.0"), histogram, None)
    return directory


if __name__ == "__main__":
    print_row("Format", "Mpx", "CPU seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        sample = sample_files(SIMULATED)
        metadata = detect(sample["pre"], sample["post"], work_directory / "sample").record
        for size_px in SIZES_PX:
            result_directory = write_speckled_result(work_directory / str(size_px), size_px, metadata)
            for extension in ("gpkg", "geojson", "kml"):
                timing = time_module(
                    "floodcore", "export", result_directory, "--out", work_directory / f"flood.{extension}"
                )
                print_row(extension, size_px * size_px / 1e6, timing.cpu_seconds, timing.peak_gb)
