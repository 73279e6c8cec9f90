"""CPU time of access, places, timelines and GIS exports, at a default size and at ten times that.

Run as `python -m benchmarks.access`. Its maps and layers are simulated.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

import floodcore
from benchmarks.impact import TRANSFORM, Timings, measure_cpu_seconds, pixels_to_lonlat, write_layer, write_pair
from benchmarks.speed import print_row
from floodcore.analysis.places import nearest_places
from floodcore.analysis.roads.accessibility import assess_access
from floodcore.analysis.temporal.timeline import timeline
from floodcore.geo.grid import Grid
from floodcore.inference.titles import describe_location
from floodcore.layers import gazetteer
from floodcore.results import writer
from floodcore.results.histogram import AreaHistogram
from floodcore.results.metadata import ResultMetadata
from floodcore.results.window import WindowResult

MAP_SIZES_PX = (1000, 3162)  # 1 and 10 million pixels
STREET_SPACING_PX = 20  # pixels between streets
PASS_COUNT = 3
TOWN_SAMPLE_COUNT = 1000
rng = np.random.default_rng(0)


def write_simulated_result(directory: Path, size: int, metadata: ResultMetadata, day: int) -> floodcore.Result:
    """Write a result of which about a sixth is flooded, in patches about 500 m wide."""
    grid = Grid("EPSG:4326", TRANSFORM, size, size)
    field = cv2.resize(rng.random((size // 50,) * 2, "float32"), (size, size), interpolation=cv2.INTER_CUBIC)
    pixel_values = np.clip((field - 0.7) * 500, 0, 100).astype("uint8")
    window = WindowResult(
        grid.window,
        pixel_values,
        AreaHistogram.from_pixels(grid, grid.window, pixel_values),
        None,
        np.full((2, size, size), 160, "uint8"),
    )
    post = replace(metadata.inputs.post, date=f"2024-05-{day:02}")
    directory.mkdir(parents=True)
    histogram = writer.write_rasters(directory, grid, [window], 0.5)
    # Results of 0.1.0 have no hidden_cells.tif, and neither does this one.
    writer.write_metadata(
        directory, replace(metadata, floodcore="0.1.0", inputs=replace(metadata.inputs, post=post)), histogram, None
    )
    return floodcore.open_result(directory)


def write_streets_and_clinics(directory: Path, size: int) -> floodcore.Layers:
    """Write streets that cross without shared vertices, so that every junction must be computed, and clinics."""
    street_offsets, positions = np.meshgrid(
        np.arange(5, size, STREET_SPACING_PX), np.arange(0, size, STREET_SPACING_PX // 2), indexing="ij"
    )
    jittered_offsets = street_offsets + rng.uniform(-2, 2, street_offsets.shape)
    streets = shapely.linestrings(
        np.concatenate([pixels_to_lonlat(jittered_offsets, positions), pixels_to_lonlat(positions, jittered_offsets)])
    )
    clinics = shapely.points(pixels_to_lonlat(*rng.uniform(0, size, (2, size * size // 2000))))
    return floodcore.Layers(
        roads=write_layer(directory / "roads.gpkg", streets),
        facilities=write_layer(directory / "clinics.gpkg", clinics),
    )


def time_analyses(directory: Path, size: int, metadata: ResultMetadata) -> Timings:
    passes = [write_simulated_result(directory / str(day), size, metadata, day) for day in range(1, PASS_COUNT + 1)]
    result = passes[0]
    layers = write_streets_and_clinics(directory, size)
    yield "Who is cut off", measure_cpu_seconds(assess_access, result, layers)
    yield "The same at another threshold", measure_cpu_seconds(assess_access, result.at(0.7), layers)
    yield "Places", measure_cpu_seconds(nearest_places, result)
    yield f"Timeline of {PASS_COUNT} passes", measure_cpu_seconds(timeline, passes)
    for suffix in ("gpkg", "zip"):
        yield (
            f"All layers as .{suffix}",
            measure_cpu_seconds(floodcore.export, result, directory / f"all.{suffix}", None, layers),
        )


def measure_title_ms() -> float:
    """Return the time of the default title in a new process, which loads the gazetteer's index from disk."""
    gazetteer._load_town_index.cache_clear()
    start_time = time.process_time()
    describe_location(Grid("EPSG:4326", TRANSFORM, 1140, 1140))
    return 1000 * (time.process_time() - start_time)


def evaluate_country_inference() -> tuple[int, int]:
    """Return how often one country is inferred, and how often wrongly, for a town removed from the gazetteer."""
    town_index = gazetteer._load_town_index()
    inferred_count = 0
    error_count = 0
    for index in rng.choice(len(town_index.latitude), TOWN_SAMPLE_COUNT, replace=False):
        town = town_index.get_town(index)
        town_index.longitude[index] += 90
        corner = TRANSFORM.translation(town.longitude - 0.015, town.latitude + 0.015)
        countries = gazetteer.infer_countries(Grid("EPSG:4326", corner @ TRANSFORM.scale(1e-4, -1e-4), 300, 300))
        town_index.longitude[index] = town.longitude
        inferred_count += len(countries) == 1
        error_count += len(countries) == 1 and countries != [town.country]
    return inferred_count, error_count


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        temporary_directory = Path(name)
        before, after = write_pair(temporary_directory, 128)
        record = floodcore.detect(before, after, temporary_directory / "small", "otsu").record
        list(time_analyses(temporary_directory / "imports", 200, record))
        default_timings, large_timings = (
            dict(time_analyses(temporary_directory / str(size), size, record)) for size in MAP_SIZES_PX
        )
    print_row("Step", "1 Mpx", "10 Mpx", "Growth")
    for step, seconds in default_timings.items():
        print_row(step, seconds, large_timings[step], large_timings[step] / seconds)
    print(f"The default title takes {measure_title_ms():.0f} ms.")
    print(
        "Of {} towns, one country was named for {}, and wrongly for {}.".format(
            TOWN_SAMPLE_COUNT, *evaluate_country_inference()
        )
    )
