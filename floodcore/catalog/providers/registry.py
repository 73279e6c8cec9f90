"""The layers that can be fetched for an area. To add one, add an entry."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.providers import geoboundaries, ghsl, overpass, sentinel2, stac_rasters
from floodcore.catalog.providers.base import LayerRequest
from floodcore.errors import InputError
from floodcore.messages.catalog import Message

LAYERS_DIRECTORY = "layers"


class LayerProvider(NamedTuple):
    file: str
    provider: str
    # Makes no request. Raises CatalogError if the area is too large.
    estimate_size_mb: Callable[[BoundingBox], float]
    # Writes the file with its credit embedded, and returns warnings.
    fetch_layer: Callable[[LayerRequest, Path], list[Message]]


# By their names in `Layers` and `Corrections`.
LAYER_PROVIDERS = {
    "population": LayerProvider("population_count.tif", "GHS-POP", ghsl.estimate_size_mb, ghsl.fetch_population),
    "districts": LayerProvider(
        "districts.geojson", "geoBoundaries", geoboundaries.estimate_size_mb, geoboundaries.fetch_districts
    ),
    "roads": LayerProvider(
        "roads.geojson", "OpenStreetMap", overpass.ROADS.estimate_size_mb, overpass.ROADS.fetch_layer
    ),
    "facilities": LayerProvider(
        "facilities.geojson", "OpenStreetMap", overpass.FACILITIES.estimate_size_mb, overpass.FACILITIES.fetch_layer
    ),
    "settlements": LayerProvider(
        "settlements.geojson", "OpenStreetMap", overpass.SETTLEMENTS.estimate_size_mb, overpass.SETTLEMENTS.fetch_layer
    ),
    "dem": LayerProvider(
        "dem_data.tif", "Copernicus DEM", stac_rasters.DEM.estimate_size_mb, stac_rasters.DEM.fetch_layer
    ),
    "permanent_water": LayerProvider(
        "permanent_water_occurrence.tif",
        "JRC",
        stac_rasters.PERMANENT_WATER.estimate_size_mb,
        stac_rasters.PERMANENT_WATER.fetch_layer,
    ),
    "land_cover": LayerProvider(
        "land_cover_map.tif",
        "ESA WorldCover",
        stac_rasters.LAND_COVER.estimate_size_mb,
        stac_rasters.LAND_COVER.fetch_layer,
    ),
    "optical": LayerProvider("true_colour.tif", "Sentinel-2", sentinel2.estimate_size_mb, sentinel2.fetch_true_colour),
}


def get_layer_title(name: str) -> Message:
    return Message(f"{name}_layer")


def parse_layer_names(layers: bool | str | Iterable[str]) -> list[str]:
    if isinstance(layers, bool):
        return list(LAYER_PROVIDERS) if layers else []
    names = {layers} if isinstance(layers, str) else set(layers)
    if unknown := names - set(LAYER_PROVIDERS):
        raise InputError("no_such_layer", ", ".join(sorted(unknown)), names=", ".join(LAYER_PROVIDERS))
    return [name for name in LAYER_PROVIDERS if name in names]


def find_fetched_layers(fetch_directory: Path) -> dict[str, Path]:
    """Return the layer files that `fetch` wrote in `fetch_directory`, by layer name."""
    paths = {name: fetch_directory / LAYERS_DIRECTORY / source.file for name, source in LAYER_PROVIDERS.items()}
    return {name: path for name, path in paths.items() if path.exists()}
