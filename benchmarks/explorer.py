"""Measures the app's latency in Chromium and with concurrent clients. Run as `python -m benchmarks.explorer DIRECTORY`.

DIRECTORY is the output of benchmarks.speed. FLOODCORE_DATA must contain the Puerto Rico sample. Without DIRECTORY,
only the start is measured.
"""

import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import floodcore
from benchmarks import scenes
from benchmarks.speed import SMALL, SWATH, print_row
from tests.support import app_client, browser, servers

REPEATS = 5
UPLOAD_MB = 195  # just under a workshop's limit


def measure_threshold_change(page: Any) -> float:
    """Return the median seconds from a key press on the threshold slider until every flood tile is replaced."""
    latencies = []
    for _ in range(REPEATS):
        browser.wait_until_idle(page)
        old = (
            browser.get_map_frame(page)
            .locator(".leaflet-flood-pane img")
            .last.get_attribute("src")
            .split("/tiles/")[1]
            .split("/")[0]
        )
        start_time = time.monotonic()
        page.get_by_role("slider").first.press("PageDown")
        page.frames[-1].wait_for_function(
            f"""!document.querySelector('.leaflet-flood-pane img[src*="{old}"]')""", polling=10
        )
        latencies.append(time.monotonic() - start_time)
    return statistics.median(latencies)


def benchmark_start(home: Path) -> None:
    with browser.launch_browser(shutil.which("chromium")) as chromium:
        for start in ("the very first start", *["a later cold start"] * 3):
            with browser.open_tab(chromium) as page:
                start_time = time.monotonic()
                with servers.run_app(home, PYTHONDONTWRITEBYTECODE="") as app:  # an installation caches bytecode
                    page.goto(app.url)
                    page.get_by_role("heading", level=1).wait_for()
                    first_paint_s = time.monotonic() - start_time
                    browser.wait_for_tiles(page)
                    print_row(f"First paint, then the map, on {start}", first_paint_s, time.monotonic() - start_time)


def benchmark_single_user(directory: Path, home: Path) -> None:
    shutil.copytree(directory / f"run {SWATH[0]}", home / "runs" / "swath")
    with (
        browser.launch_browser(shutil.which("chromium")) as chromium,
        servers.run_app(home) as app,
        browser.open_tab(chromium) as page,
    ):
        latencies = []
        for _ in range(3):
            page.goto(f"{app.url}/new_map")
            browser.upload_files(page, *scenes.prepare_pair(directory, *SMALL))
            page.get_by_text("Observed on both dates").wait_for()
            start_time = time.monotonic()
            page.get_by_role("button", name="Run", exact=True).click()
            page.locator(".headlines").first.wait_for()
            metrics_s = time.monotonic() - start_time
            browser.wait_for_tiles(page)
            latencies.append((metrics_s, time.monotonic() - start_time))
        print_row("Run to figures, then to the map, 1.3 Mpx, warm", *latencies[-1])
        print_row("Threshold change, 1.3 Mpx", measure_threshold_change(page))
        page.goto(f"{app.url}/?run=swath")
        browser.wait_for_tiles(page)
        print_row("Threshold change, 425 Mpx", measure_threshold_change(page))


@contextmanager
def sample_periodically(measure: Callable[[], float]) -> Iterator[list[float]]:
    """Yield a list that receives the value of `measure` five times a second during the block."""
    values = [measure()]
    finished = threading.Event()

    def collect_samples() -> None:
        while not finished.wait(0.2):
            values.append(measure())

    thread = threading.Thread(target=collect_samples)
    thread.start()
    try:
        yield values
    finally:
        finished.set()
        thread.join()


def write_large_layer(path: Path, bounds: tuple[float, float, float, float]) -> Path:
    """Write UPLOAD_MB of small squares to `path`, over ten times the width of `bounds`, like a national dataset."""
    west, south, east, north = bounds
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = ""
        while file.tell() < UPLOAD_MB * 1e6:
            x = west + (east - west) * rng.uniform(-4.5, 5.5)
            y = south + (north - south) * rng.uniform(-4.5, 5.5)
            ring = [[x, y], [x + 1e-4, y], [x + 1e-4, y + 1e-4], [x, y + 1e-4], [x, y]]
            feature = {"type": "Feature", "properties": {}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
            file.write(separator + json.dumps(feature))
            separator = ","
        file.write("]}")
    return path


def benchmark_large_layer(home: Path) -> None:
    """Measure one user's steps with a layer at the upload limit, and a second user's page latency meanwhile."""
    with (
        servers.run_app(home, "--workshop") as app,
        browser.launch_browser(shutil.which("chromium")) as chromium,
        browser.open_tab(chromium) as page,
    ):
        page.set_default_timeout(600_000)
        page.goto(app.url)
        page.get_by_text("People in the flood").wait_for()
        sample = floodcore.open_result(next(home.glob("samples/*")))
        layer = write_large_layer(home / "large.geojson", sample.grid.lonlat_bounds)
        other = app_client.AppClient(app.url).run_page()

        def measure_other_latency() -> float:
            start_time = time.monotonic()
            other.run_page()
            return time.monotonic() - start_time

        def wait_for_jobs() -> None:
            browser.wait_until_idle(page)
            page.get_by_role("progressbar").first.wait_for(state="detached")
            browser.wait_until_idle(page)
            assert not (errors := page.get_by_test_id("stAlertContentError").all_inner_texts()), errors

        def add_layer(kind: str) -> None:
            browser.select_option(page, "Layer to add", kind)
            browser.upload_files(page, layer)
            wait_for_jobs()

        def step_threshold() -> None:
            people = page.locator(".headlines").nth(1).inner_text()
            page.get_by_role("slider").first.press("PageUp")
            page.wait_for_function(
                """old => { const now = [...document.querySelectorAll(".headlines")].at(1).innerText;
                return now.includes("People") && now !== old }""",
                arg=people,
                polling=10,
            )

        def export_briefing() -> None:
            page.get_by_role("tab", name="Downloads").click()
            browser.download_file(page, "Briefing (PDF)")

        def add_correction() -> None:
            page.get_by_role("tab", name="Corrections").click()
            page.get_by_text("Remove patches smaller").wait_for()
            add_layer("Permanent water")

        steps: dict[str, Callable[[], None]] = {
            "Nothing": lambda: time.sleep(3),
            f"Upload {UPLOAD_MB} MB of buildings, and their impact": lambda: add_layer("Buildings"),
            "A threshold step, to the new impact": step_threshold,
            "A briefing with them": export_briefing,
            "The same file as a correction": add_correction,
        }
        for name, step in steps.items():
            with (
                sample_periodically(measure_other_latency) as latencies,
                sample_periodically(lambda: app.memory_info().rss / 1e9) as memory,
            ):
                start_time = time.monotonic()
                step()
                seconds = time.monotonic() - start_time
            print_row(
                f"{name}: its time, another visitor's longest wait, and the server's GB",
                seconds,
                max(latencies),
                max(memory),
            )
        assert not other.errors


def benchmark_workshop(home: Path) -> None:
    with servers.run_app(home, "--workshop") as app:
        app_client.AppClient(app.url).run_page().load_map()  # the host opens it first

        def measure_total_memory() -> float:
            return float(sum(process.memory_info().rss for process in (app, *app.children(recursive=True))))

        with sample_periodically(measure_total_memory) as peaks:
            clients = app_client.run_concurrent_clients(app.url, 20, "Puerto Rico, Hurricane Maria")
    opening, sample = np.percentile([client.latencies_s for client in clients], 95, 0).tolist()
    print_row("20 visitors: 95% have the opening map, then the Puerto Rico map, in", opening, sample)
    print_row("Errors, and peak GB", sum(len(client.errors) for client in clients), max(peaks) / 1e9)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_start(Path(temporary_directory) / "one")
        if sys.argv[1:]:
            benchmark_single_user(Path(sys.argv[1]).absolute(), Path(temporary_directory) / "one")
            benchmark_workshop(Path(temporary_directory) / "room")
            benchmark_large_layer(Path(temporary_directory) / "heavy")
