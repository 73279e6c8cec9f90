"""Small simulated scenes and files for tests."""

import json
import zipfile
from typing import NamedTuple

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.warp import transform_geom

from floodcore.sar.units import to_db, to_power
from floodcore.simulation.sensor import generate_speckle
from floodcore.simulation.textures import generate_fractal_noise

UTM = {"crs": "EPSG:32638", "transform": Affine(10, 0, 400_000, 0, -10, 4_010_000)}


class SimulatedFlood(NamedTuple):
    before: np.ndarray  # VV and VH in dB
    after: np.ndarray
    truth: np.ndarray
    lake: np.ndarray


def simulate_flood_scene(height=300, width=420, seed=0):
    rng, (y, x), size = np.random.default_rng(seed), np.ogrid[:height, :width], max(height, width)
    land = (
        np.array([-9, -15.5], "float32")[:, None, None]
        + 1.3 * generate_fractal_noise(rng, size, 40, 0.8)[:height, :width]
    )
    lake = np.hypot(y - 50, x - 60) < 32
    truth = (generate_fractal_noise(rng, size, 110, 0.4)[:height, :width] < -0.7) & (np.hypot(y - 50, x - 60) > 45)

    def simulate_backscatter(is_water):
        power = to_power(np.where(is_water, np.array([-21, -27], "float32")[:, None, None], land))
        return to_db(power * generate_speckle(rng, power.shape, 5, 0.7)).astype("float32")

    return SimulatedFlood(simulate_backscatter(lake), simulate_backscatter(lake | truth), truth, lake)


def write_image(path, values, names=None, tags=None, georeference=UTM, **profile):
    values = values[None] if values.ndim == 2 else values
    path.parent.mkdir(parents=True, exist_ok=True)
    shape = {"count": len(values), "height": values.shape[1], "width": values.shape[2], "dtype": values.dtype}
    with rasterio.open(path, "w", **shape, **georeference, **profile) as dataset:
        dataset.write(values)
        dataset.update_tags(**tags or {})
        if names:
            dataset.descriptions = names
    return path


def write_pair(directory, flood, georeference=UTM):
    return {
        "pre": write_image(directory / "before.tif", flood.before, ("VV", "VH"), georeference=georeference),
        "post": write_image(directory / "after.tif", flood.after, ("VV", "VH"), georeference=georeference),
        "reference": write_image(directory / "truth.tif", flood.truth.astype("uint8"), georeference=georeference),
    }


def translate_georeference(georeference, rows=0, cols=0):
    return georeference | {"transform": georeference["transform"] @ Affine.translation(cols, rows)}


def scale_to_8_bit(backscatter_db):
    return np.clip((backscatter_db + 26) * 10, 1, 255).astype("uint8")


def write_grayscale_images(directory, *dates):
    """Write the first band of each of `dates` as an 8-bit image with no georeference, and return the paths."""
    return [
        write_image(directory / f"image{index}.tif", scale_to_8_bit(date[0]), georeference={})
        for index, date in enumerate(dates)
    ]


def read_first_band(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def read_flood_classes(result):
    return read_first_band(result.folder / "flood.tif")


def compute_mask_iou(a, b):
    return np.count_nonzero(a & b) / np.count_nonzero(a | b)


def to_lonlat_geojson(shape, georeference=UTM):
    """Return `shape`, in the pixel coordinates of `georeference`, as a GeoJSON geometry in EPSG:4326."""
    world = shapely.affinity.affine_transform(shape, georeference["transform"].to_shapely())
    return transform_geom(georeference["crs"], "EPSG:4326", shapely.geometry.mapping(world))


def write_geojson_layer(path, shapes, georeference=UTM, **columns):
    features = [
        {
            "type": "Feature",
            "geometry": to_lonlat_geojson(shape, georeference),
            "properties": {key: values[i] for key, values in columns.items()},
        }
        for i, shape in enumerate(shapes)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def zip_directory(directory, path=None):
    with zipfile.ZipFile(path := path or directory.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for file in directory.rglob("*"):
            archive.write(file, file.relative_to(directory.parent))
    return path
