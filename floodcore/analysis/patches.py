"""Flood patches: the 4-connected components of a result's flood mask."""

import itertools
from collections.abc import Iterator
from typing import NotRequired, TypedDict

import numpy as np

from floodcore.geo.components import ConnectedComponents
from floodcore.geo.grid import wrap_longitude
from floodcore.io.raster import limit_gdal_cache
from floodcore.results.result import Result, ResultLike, to_result

BATCH_SIZE = 4096  # patches that are projected in one call


class PatchRow(TypedDict):
    pixels: NotRequired[int]  # without a georeference, instead of the next three keys
    area_km2: NotRequired[float]
    longitude: NotRequired[float]
    latitude: NotRequired[float]
    box: list[int]  # top, left, bottom and right, in the result's pixels


def iterate_patches(result: Result) -> Iterator[PatchRow]:
    """Yield every patch of `result`, largest first."""
    grid = result.grid
    patches = ConnectedComponents.from_mask(grid, result.read_flood_mask)
    order = np.argsort(-patches.area_m2)
    for start in range(0, len(order), BATCH_SIZE):
        indexes = order[start : start + BATCH_SIZE]
        areas, windows = patches.area_m2[indexes].tolist(), patches.bounds[indexes]
        if not grid.crs:
            yield from (
                PatchRow(pixels=round(area), box=bounds) for area, bounds in zip(areas, windows.tolist(), strict=True)
            )
            continue
        top, left, bottom, right = windows.T
        longitudes, latitudes = grid.to_lonlat((left + right) / 2, (top + bottom) / 2)
        for area, longitude, latitude, bounds in zip(
            areas, wrap_longitude(longitudes), latitudes, windows.tolist(), strict=True
        ):
            yield PatchRow(area_km2=area / 1e6, longitude=float(longitude), latitude=float(latitude), box=bounds)


def largest_patches(result: ResultLike, count: int = 10) -> list[PatchRow]:
    """Return the largest connected components of the flood, with their areas and centres.

    Args:
        result: A result, or its folder.
        count: The maximum number of patches to return.

    Example:
        >>> floodcore.largest_patches("run", 3)[0]["area_km2"]
    """
    result = to_result(result)
    with limit_gdal_cache():
        return list(itertools.islice(iterate_patches(result), max(count, 0)))
