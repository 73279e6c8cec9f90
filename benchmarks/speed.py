"""Time whole processes against their baselines. Run as `python -m benchmarks.speed DIRECTORY [BENCHMARK...]`.

About 16 GB of simulated scenes are written to DIRECTORY.
"""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import floodcore
from benchmarks import scenes
from floodcore.models.architectures import BUNDLED_ARCHITECTURES

SWATH, WIDE, MEDIUM, SMALL = (25_000, 17_000), (25_000, 4_250), (7_000, 6_000), (2_640, 500)


class Timing(NamedTuple):
    seconds: float
    peak_gb: float
    cpu_seconds: float


def time_module(*arguments: object) -> Timing:
    """Return the time and peak memory of the process `python -m ARGUMENTS`."""
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.stopwatch", *map(str, arguments)])
    return Timing(*map(float, output.split()))


def time_detection(paths: list[Path], output_directory: Path, *flags: str) -> Timing:
    for path in paths:  # load the files into the page cache, so that timings are comparable
        with path.open("rb") as stream:
            while stream.read(2**24):
                pass
    return time_module("floodcore", "detect", "--pre", paths[0], "--post", paths[1], "--out", output_directory, *flags)


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def format_flood_iou(first: floodcore.Result, second: floodcore.Result) -> str:
    flood, other_flood = (result.read_flood_mask(result.grid.window) for result in (first, second))
    return f"{np.sum(flood & other_flood) / np.sum(flood | other_flood):.4f}"


def benchmark_default_model(directory: Path) -> None:
    print_row(
        "Mpx", "floodcore, s", "Peak GB", "SciPy recipe, s", "Its peak GB", "The floor, s", "Times the recipe's speed"
    )
    for size in (SMALL, MEDIUM, SWATH):
        paths = scenes.prepare_pair(directory, *size)
        repeats = range(1 if size == SWATH else 3)  # short runs vary, so the minimum of three is used
        timing = min(time_detection(paths, directory / f"run {size[0]}") for _ in repeats)
        scipy_timing, io_timing = (
            min(time_module("benchmarks.baselines", name, *paths, directory / "baseline.tif") for _ in repeats)
            for name in ("scipy_recipe", "floor")
        )
        print_row(
            size[0] * size[1] / 1e6,
            *timing[:2],
            *scipy_timing[:2],
            io_timing.seconds,
            scipy_timing.seconds / timing.seconds,
        )


def benchmark_layouts(directory: Path) -> None:
    print_row("Layout, 25,000 x 4,250", "Seconds", "Peak GB", "Times the tiled time")
    timings = {
        layout: time_detection(scenes.prepare_pair(directory, *WIDE, layout), directory / "run")
        for layout in scenes.LAYOUTS
    }
    for layout, timing in timings.items():
        print_row(layout, *timing[:2], timing.seconds / timings["tiled"].seconds)


def benchmark_paper_models(directory: Path) -> None:
    print_row("Model", "Plain Keras, px/s", "Default path", "--exact", "Sent to the model", "Flood IoU against --exact")
    large, small = scenes.prepare_pair(directory, *MEDIUM), scenes.prepare_pair(directory, 1_400, 640)
    names = [name for name, architecture in BUNDLED_ARCHITECTURES.items() if architecture.family == "pixel"]
    command = [sys.executable, "-m", "benchmarks.baselines", "plain_keras", *map(str, small), "", *names]
    for name, keras_throughput in zip(names, map(float, subprocess.check_output(command).split()), strict=True):
        speedup = (
            MEDIUM[0] * MEDIUM[1] / time_detection(large, directory / "run", "--model", name).seconds / keras_throughput
        )
        if not BUNDLED_ARCHITECTURES[name].uses_cascade:
            print_row(name, round(keras_throughput), f"{speedup:.0f}x", "the same", "all", 1)
            continue
        cascade = floodcore.open_result(directory / "run").record.screen
        deferred_fraction = cascade.share_to_model if cascade else 1
        exact = (
            1_400
            * 640
            / time_detection(small, directory / "exact", "--model", name, "--exact").seconds
            / keras_throughput
        )
        time_detection(small, directory / "run", "--model", name)
        print_row(
            name,
            round(keras_throughput),
            f"{speedup:.0f}x",
            f"{exact:.1f}x",
            f"{deferred_fraction:.2%}",
            format_flood_iou(floodcore.open_result(directory / "run"), floodcore.open_result(directory / "exact")),
        )
    speedup = MEDIUM[0] * MEDIUM[1] / time_detection(large, directory / "run").seconds
    print_row("cct-u-vit-wide, px/s", round(speedup))


def benchmark_outputs(directory: Path) -> None:
    print_row("On the whole swath", "Seconds", "Peak GB")
    run = directory / f"run {SWATH[0]}"
    if not run.exists():
        time_detection(scenes.prepare_pair(directory, *SWATH), run)
    print_row("impact", *time_module("floodcore", "impact", run)[:2])
    print_row(
        "correct", *time_module("floodcore", "correct", run, "--min-patch-ha", 1, "--out", directory / "corrected")[:2]
    )
    print_row("report", *time_module("floodcore", "report", run, "--out", directory / "briefing.pdf")[:2])
    for suffix in ("gpkg", "geojson", "kml"):
        print_row(
            f"export .{suffix}", *time_module("floodcore", "export", run, "--out", directory / f"flood.{suffix}")[:2]
        )


BENCHMARKS = {
    "default": benchmark_default_model,
    "layouts": benchmark_layouts,
    "paper": benchmark_paper_models,
    "outputs": benchmark_outputs,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[2:] or BENCHMARKS:
        BENCHMARKS[benchmark_name](Path(sys.argv[1]).absolute())
        print()
