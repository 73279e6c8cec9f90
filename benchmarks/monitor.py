"""Time `floodcore monitor` for 10 and for 100 areas: the first run, a run with one new pass, and one with nothing new.

Usage: python -m benchmarks.monitor WORK_DIRECTORY [--size-px N] [--areas N ...]

The areas share one simulated region on a local catalogue, but each downloads and maps it. One pass is dry. In the next,
a tenth of the areas alert and write a briefing. Each run is compared with `floodcore detect` on one pair.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.support.season import FLOOD, serve_season


def measure_command(*arguments: object) -> tuple[float, float]:
    """Run floodcore with `arguments`, and return its CPU seconds and its peak memory in GB."""
    command = [sys.executable, "-m", "benchmarks.stopwatch", "floodcore", *map(str, arguments)]
    _, peak_gb, cpu_s = map(float, subprocess.check_output(command).split())
    return cpu_s, peak_gb


def measure_season(directory: Path, area_count: int, size_px: int) -> None:
    os.environ["FLOODCORE_HOME"] = str(directory / "home")
    with serve_season(directory / "catalogue", last_day=14, size_px=size_px) as season:
        areas = [
            season.format_area(f"Area {index}", limit=f"alert_km2 = {100 if index % 10 else 0.1}")
            for index in range(area_count)
        ]
        config_path = season.write_config(directory / "areas.toml", *areas)
        pre_paths, post_paths = season.add_pass(-12), season.add_pass(0)
        detect_s, _ = measure_command("detect", "--pre", *pre_paths, "--post", *post_paths, "--out", directory / "run")
        for label in ("first run", "one new pass", "nothing new"):
            if label == "one new pass":
                season.add_pass(12, FLOOD)
            cpu_s, peak_gb = measure_command("monitor", config_path)
            ratio = cpu_s / detect_s
            print(f"{area_count} areas, {label}: {cpu_s:.1f} CPU s, {peak_gb:.2f} GB, {ratio:.2f} x one detect")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a new directory")
    parser.add_argument("--size-px", type=int, default=256, help="the width of an area, at 10 m")
    parser.add_argument("--areas", type=int, nargs="+", default=[10, 100])
    options = parser.parse_args()
    options.directory.mkdir(parents=True)
    for area_count in options.areas:
        measure_season(options.directory.absolute() / str(area_count), area_count, options.size_px)


if __name__ == "__main__":
    main()
