"""The built-in sample: a simulated river flood, with simulated population, roads and districts."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.random import Generator

from floodcore.geo import geometry
from floodcore.geo.grid import Grid
from floodcore.io.vector import reader
from floodcore.sar.units import DUAL_POLARISATIONS, to_db, to_power
from floodcore.simulation.land import make_band_values
from floodcore.simulation.sensor import generate_speckle
from floodcore.simulation.textures import (
    apply_gaussian_blur,
    generate_fractal_noise,
    generate_parcels,
    sample_per_parcel,
)
from floodcore.simulation.water import generate_water_power
from floodcore.types import Array

WIDTH_PX, HEIGHT_PX = 1560, 820
GRID = Grid("EPSG:32638", Affine(10, 0, 492_000, 0, -10, 3_330_000), WIDTH_PX, HEIGHT_PX)  # uninhabited desert
TOWNS = {
    "Bridge Town": (520, 395, 62),
    "East Market": (1090, 610, 48),
    "Hill Village": (230, 130, 30),
    "Mill End": (900, 300, 26),
}
ROADS = {"Valley Highway": "primary", "Hill Road": "secondary", "Market Road": "secondary"}  # name to class
DISTRICTS = {
    "Bridge Town": (500, 330), "North Farms": (880, 170), "East Market": (1180, 640), "South Plain": (700, 720),
    "Willow Flats": (170, 600), "Hill Country": (200, 130), "Lower Reach": (1300, 260),
}  # fmt: skip


def _generate_noise(rng: Generator, scale: float, roughness: float = 0.55) -> Array:
    return generate_fractal_noise(rng, WIDTH_PX, scale, roughness)[:HEIGHT_PX]


def _rasterize_lines(lines: list[Array], width: int) -> Array:
    return (
        cv2.polylines(
            np.zeros((HEIGHT_PX, WIDTH_PX), "uint8"), [line.astype("int32") for line in lines], False, 1, width
        )
        > 0
    )


def write_raster(path: Path, values: Array, grid: Grid = GRID, names: tuple[str, ...] = (), **tags: str) -> None:
    with rasterio.open(
        path, "w", driver="GTiff", count=len(values), dtype=values.dtype, tiled=True, **grid.profile
    ) as dataset:
        dataset.write(values)
        dataset.update_tags(SIMULATED="yes", **tags)
        if names:
            dataset.descriptions = names


def _write_vectors(path: Path, shapes: Any, names: list[str], **columns: list[str]) -> None:
    rows = [dict(zip(["name", *columns], row, strict=True)) for row in zip(names, *columns.values(), strict=True)]
    features = [
        {"type": "Feature", "properties": row, "geometry": shapely.geometry.mapping(shape)}
        for shape, row in zip(geometry.to_world(shapes, GRID), rows, strict=True)
    ]
    reader.write_geojson(path, features, True)


def _write_layers(directory: Path, rng: Generator, town: Array, cover: Array, roads: list[Array]) -> None:
    frame = shapely.box(0, 0, WIDTH_PX, HEIGHT_PX)
    cells = shapely.voronoi_polygons(shapely.multipoints(list(DISTRICTS.values())), extend_to=frame, ordered=True)
    _write_vectors(directory / "districts.geojson", shapely.get_parts(cells) & frame, list(DISTRICTS))
    lines = np.array([shapely.LineString(road) for road in roads])
    _write_vectors(directory / "roads.geojson", lines, list(ROADS), highway=list(ROADS.values()))
    _write_vectors(
        directory / "settlements.geojson", shapely.points([town_spec[:2] for town_spec in TOWNS.values()]), list(TOWNS)
    )
    building_positions = (
        np.argwhere((rng.random(town.shape) < np.where(town, 0.06, 0.0005)) & (cover != 80))[:, ::-1] + 0.5
    )
    _write_vectors(
        directory / "buildings.geojson", shapely.points(building_positions), ["Building"] * len(building_positions)
    )
    names = [
        f"{facility_type} {number}" for facility_type in ("School", "Clinic", "Water pump") for number in range(1, 9)
    ]
    sites = shapely.points(rng.choice(building_positions, len(names), replace=False))
    _write_vectors(directory / "facilities.geojson", sites, names, type=[name[:-2].lower() for name in names])
    population = (
        np.histogram2d(
            building_positions[:, 1],
            building_positions[:, 0],
            (HEIGHT_PX // 10, WIDTH_PX // 10),
            [(0, HEIGHT_PX), (0, WIDTH_PX)],
        )[0]
        * 14
    )
    write_raster(
        directory / "population.tif", population[None].astype("float32"), GRID.downsample(10), UNITS="people per cell"
    )
    write_raster(directory / "land_cover.tif", cover[None].astype("uint8"))
    write_raster(directory / "permanent_water.tif", (cover == 80)[None].astype("uint8"))


def write_sample(directory: Path, seed: int = 7) -> None:
    """Write the sample's scenes, reference and layers to `directory`."""
    rng, (y, x) = np.random.default_rng(seed), np.ogrid[:HEIGHT_PX, :WIDTH_PX]
    x_positions = np.arange(-60.0, WIDTH_PX + 60, 3)
    valley = 490 - 0.09 * x_positions + 85 * np.sin(x_positions / 250 + 0.6)
    course = np.stack(
        [
            x_positions - 32 * np.sin(x_positions / 23) * (0.75 + 0.25 * np.sin(x_positions / 130)),
            valley + 62 * np.sin(x_positions / 46) * (0.7 + 0.3 * np.sin(x_positions / 170)),
        ],
        1,
    )
    stream = np.stack([1010 + 26 * np.sin(x_positions / 31) - x_positions / 8, x_positions], 1)[(x_positions < 400)]
    water = (
        _rasterize_lines([course], 13)
        | _rasterize_lines([stream], 4)
        | (np.hypot(x - 720, (y - 735) * 1.5) + 9 * _generate_noise(rng, 50) < 42)
    )
    fields = np.choose(
        np.digitize(_generate_noise(rng, 500, 0.3), [-0.5, 0.4]),
        [generate_parcels(rng, WIDTH_PX, size)[:HEIGHT_PX] for size in (20, 28, 36)],
    )
    river_distance = cv2.distanceTransform((~_rasterize_lines([course], 13)).astype("uint8"), cv2.DIST_L2, 3)
    hills = np.clip(1 - np.hypot(x / 620, y / 300), 0, 1) * (1 + 0.4 * _generate_noise(rng, 90))
    height_m = (river_distance / 45 + 0.85 * _generate_noise(rng, 200, 0.58) + 260 * hills**2).astype("float32")
    town = (
        np.any(
            [
                np.hypot(x - cx, y - cy) < radius * (1 + 0.25 * _generate_noise(rng, 40))
                for cx, cy, radius in TOWNS.values()
            ],
            0,
        )
        & ~water
    )
    forest = (_generate_noise(rng, 130, 0.6) + 4 * hills > 1.45) & ~town
    road_vertices = (
        [(-10, 230), (520, 395), (900, 300), (WIDTH_PX + 9, 170)],
        [(230, 130), (520, 395), (600, HEIGHT_PX + 9)],
        [(900, 300), (1090, 610), (WIDTH_PX + 9, 760)],
    )
    roads = [np.array(vertices, float) for vertices in road_vertices]
    flood = (
        (height_m + 0.22 * sample_per_parcel(rng, fields) + 1.3 * apply_gaussian_blur(town, 6) < 1.9)
        & ~water
        & ~_rasterize_lines(roads[:1], 4)
    )

    crop = sample_per_parcel(rng, fields)
    backscatter_db = np.where(
        forest, make_band_values(-7.5, -13.5), make_band_values(-9.3, -16) + crop * make_band_values(1.2, 1.4)
    ) + 0.6 * _generate_noise(rng, 25, 0.8)
    backscatter_db += np.clip(np.gradient(apply_gaussian_blur(height_m, 2), axis=1) * 1.5, -5, 6)
    backscatter_db = np.where(
        town,
        make_band_values(-4.5, -12) + 3 * _generate_noise(rng, 4, 1),
        np.where(_rasterize_lines(roads, 2), make_band_values(-16, -23), backscatter_db),
    )
    for name, wet, day in (("before", water, "2024-03-02"), ("after", water | flood & ~town, "2024-03-14")):
        power = to_power(backscatter_db + ~(forest | town) * sample_per_parcel(rng, fields) * 0.6)
        vegetation_power = to_power(np.minimum(height_m * 3 - 17 + 2 * crop, -6)) * ~water
        power = np.where(wet, generate_water_power(rng, WIDTH_PX, 0)[:, :HEIGHT_PX] + power * vegetation_power, power)
        if name == "after":
            power *= np.where(flood & town, to_power(make_band_values(5, 1.5)), 1)
        observed_db = to_db(
            np.stack([apply_gaussian_blur(band, 0.7) for band in power]) * generate_speckle(rng, power.shape, 9, 0.7)
        ).astype("float32")
        if name == "after":
            observed_db[:, x + 0.22 * y > WIDTH_PX + 90] = np.nan  # the edge of the swath
        write_raster(directory / f"simulated_{name}.tif", observed_db, names=DUAL_POLARISATIONS, ACQUISITION_START=day)
    write_raster(directory / "reference.tif", flood[None].astype("uint8"))
    write_raster(directory / "dem.tif", apply_gaussian_blur(height_m, 2)[None] + 180, UNITS="m")
    cover = np.select([water, town, forest, sample_per_parcel(rng, fields) > 0.7], [80, 50, 10, 30], 40)
    _write_layers(directory, rng, town, cover, roads)


def get_layer_paths(directory: Path) -> dict[str, list[str]]:
    vector_names, raster_names = (
        ("districts", "buildings", "facilities", "roads", "settlements"),
        ("population", "land_cover", "dem", "permanent_water"),
    )
    return {
        name: [str(directory / f"{name}.{'geojson' if name in vector_names else 'tif'}")]
        for name in (*vector_names, *raster_names)
    }
