"""CPU time of impact analysis, at a default size and at ten times that. Run as `python -m benchmarks.impact`.

Its simulated files take about 1 GB in a temporary directory.
"""

import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine

import floodcore
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.jobs.task import TaskContext
from floodcore.service.tasks.analysis import ImpactTask
from floodcore.types import Array
from floodcore.utils.progress import ignore_progress

PIXEL_DEGREES = 1e-4
TRANSFORM = Affine(PIXEL_DEGREES, 0, 90, 0, -PIXEL_DEGREES, 24)
BUILDINGS_ON_MAP = 465
Timings = Iterator[tuple[str, float]]
rng = np.random.default_rng(0)


def measure_cpu_seconds(function: Callable[..., object], *arguments: object, **options: object) -> float:
    start_time = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start_time


def write_raster(path: Path, values: Array) -> Path:
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, "EPSG:4326", TRANSFORM, values.dtype) as dataset:
        dataset.write(values, 1)
    return path


def pixels_to_lonlat(cols: Array, rows: Array) -> Array:
    return np.stack([TRANSFORM.c + cols * PIXEL_DEGREES, TRANSFORM.f - rows * PIXEL_DEGREES], -1)


def write_layer(path: Path, shapes: Array) -> Path:
    names = np.arange(len(shapes)).astype(str).astype(object)
    geometry_type = shapes[0].geom_type
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [names], ["name"], geometry_type=geometry_type, crs="EPSG:4326")
    return path


def write_geojson(path: Path, shapes: Array) -> Path:
    """Write `shapes` as GeoJSON, several times faster than GDAL's writer."""
    with path.open("w") as stream:
        stream.write('{"type": "FeatureCollection", "features": [')
        for index, text in enumerate(shapely.to_geojson(shapes)):
            stream.write(f'{"," * bool(index)}\n{{"type": "Feature", "properties": {{}}, "geometry": {text}}}')
        stream.write("]}")
    return path


def write_pair(directory: Path, size: int) -> list[Path]:
    """Write a simulated pair of `size` x `size` pixels, a third of which is flooded."""
    before_db, after_db = rng.normal(-9, 1.5, (2, size, size)).astype("float32")
    after_db[:, size // 3 : 2 * size // 3] -= 13
    return [write_raster(directory / "before_VV.tif", before_db), write_raster(directory / "after_VV.tif", after_db)]


def time_districts_and_roads(directory: Path, result: floodcore.Result, scale: int) -> Timings:
    size = result.grid.width
    extent = shapely.box(*result.grid.lonlat_bounds)
    seeds = shapely.multipoints(pixels_to_lonlat(*rng.uniform(0, size, (2, 200 * scale))))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=extent)) & extent
    vertices = rng.uniform(0, size, (2, 20_000 * scale, 1)) + rng.normal(0, 5, (2, 20_000 * scale, 4)).cumsum(2)
    districts = write_layer(directory / "districts.gpkg", shapely.segmentize(cells, 2 * PIXEL_DEGREES))
    roads = write_layer(directory / "roads.gpkg", shapely.linestrings(pixels_to_lonlat(*vertices)))
    combined_layers = floodcore.Layers(districts=districts, roads=roads)
    yield "200 districts", measure_cpu_seconds(floodcore.impact, result, floodcore.Layers(districts=districts))
    yield "20,000 roads", measure_cpu_seconds(floodcore.impact, result, floodcore.Layers(roads=roads))
    yield "Both", measure_cpu_seconds(floodcore.impact, result, combined_layers)
    yield "Both, at the next threshold", measure_cpu_seconds(floodcore.impact, result.at(0.6), combined_layers)

    def run_impact_task(threshold: float) -> None:
        task = ImpactTask(ResultRef(result.folder, threshold), combined_layers)
        pickle.loads(pickle.dumps(task.run(TaskContext(directory, ignore_progress, print))))

    run_impact_task(0.6)
    yield "The same in the app, with the map's features", measure_cpu_seconds(run_impact_task, 0.7)


def time_buildings(directory: Path, result: floodcore.Result, scale: int) -> Timings:
    size = result.grid.width
    corners = rng.uniform(2 * size, 40_000, (2, 150_000 * scale))
    corners[:, :BUILDINGS_ON_MAP] = rng.uniform(1, size - 1, (2, BUILDINGS_ON_MAP))
    x, y = pixels_to_lonlat(*corners).T
    shapes = shapely.box(*np.round([x, y, x + PIXEL_DEGREES, y + PIXEL_DEGREES], 7))
    all_buildings = rng.permutation(shapes)
    for label, path in (
        ("Only the 465 buildings on the map", write_layer(directory / "few.gpkg", shapes[:BUILDINGS_ON_MAP])),
        ("Among 150,000, as a GeoPackage", write_layer(directory / "country.gpkg", all_buildings)),
        ("Among 150,000, as a shapefile", write_layer(directory / "country.shp", all_buildings)),
        ("Among 150,000, as GeoJSON", write_geojson(directory / "country.geojson", all_buildings)),
    ):
        try:
            yield label, measure_cpu_seconds(floodcore.impact, result, floodcore.Layers(buildings=path))
        except floodcore.InputError:
            yield label, np.nan


def time_speckled_area(directory: Path, result: floodcore.Result, scale: int) -> Timings:
    pre, post = directory / "before_VV.tif", directory / "after_VV.tif"
    mask = write_raster(directory / "mask.tif", (rng.random(result.grid.window.shape) > 0.15).astype("uint8"))
    yield "detect, with no area", measure_cpu_seconds(floodcore.detect, pre, post, directory / "whole", "otsu")
    yield (
        "detect, in a speckled mask",
        measure_cpu_seconds(floodcore.detect, pre, post, directory / "cut", "otsu", area=mask),
    )
    yield "impact of that result", measure_cpu_seconds(floodcore.impact, directory / "cut")
    corrections = floodcore.Corrections(area=mask)
    yield "correct, to that mask", measure_cpu_seconds(floodcore.correct, result, directory / "corrected", corrections)


def run_benchmarks(scale: int) -> dict[str, float]:
    """Return the CPU seconds of each selected benchmark, on a map of `scale` times 0.48 million pixels."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        pre, post = write_pair(directory, round((480_000 * scale) ** 0.5))
        result = floodcore.detect(pre, post, directory / "run", "otsu")
        benchmarks = filter(is_selected, (time_districts_and_roads, time_buildings, time_speckled_area))
        return {label: seconds for benchmark in benchmarks for label, seconds in benchmark(directory, result, scale)}


def is_selected(benchmark: Callable[..., Timings]) -> bool:
    """Return whether the command line names `benchmark`, as in `buildings`, or names none."""
    return benchmark.__name__.removeprefix("time_") in sys.argv[1:] or not sys.argv[1:]


def main() -> None:
    default_timings = run_benchmarks(1)
    large_timings = run_benchmarks(10)
    print("| Work, at the usual size | CPU seconds | At ten times the map and the layers |")
    print("|---|---|---|")
    for label, seconds in default_timings.items():
        print(f"| {label} | {seconds:.2f} | {large_timings[label]:.2f} |")


if __name__ == "__main__":
    main()
