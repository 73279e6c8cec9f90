"""Write simulated datasets in each supported layout, and label polygons."""

import numpy as np
import shapely

from tests.support.scenes import UTM, scale_to_8_bit, simulate_flood_scene, write_geojson_layer, write_image, write_pair


def simulate_tiles(count=12, size_px=128, first_seed=0):
    return [simulate_flood_scene(size_px, size_px, seed) for seed in range(first_seed, first_seed + count)]


def write_grayscale_dataset(directory, directory_names=("A", "B", "Label"), count=12, first_seed=0):
    for index, tile in enumerate(simulate_tiles(count, first_seed=first_seed), first_seed):
        layers = scale_to_8_bit(tile.before[0]), scale_to_8_bit(tile.after[0]), tile.truth * np.uint8(255)
        for name, values in zip(directory_names, layers, strict=True):
            prefix = f"S1_{name.lower()}_" if name in ("BEFORE", "AFTER", "MASK") else ""
            write_image(directory / name / f"{prefix}{index}.png", values, georeference={})
    return directory


def write_event_dataset(directory):
    for index, tile in enumerate(simulate_tiles()):
        write_pair(directory / f"event-{index}", tile)
    return directory


def write_single_date_dataset(directory):
    for index, tile in enumerate(simulate_tiles()):
        write_image(directory / "S1" / f"Place{index // 2}_{index}_S1Hand.tif", tile.after, ("VV", "VH"))
        write_image(
            directory / "Labels" / f"Place{index // 2}_{index}_LabelHand.tif", (tile.truth | tile.lake).astype("int16")
        )
    return directory


def write_label_polygons(path, rectangles, labels, georeference=UTM):
    return write_geojson_layer(
        path, [shapely.box(*bounds) for bounds in rectangles], georeference, label=labels, drawn=list(map(str, labels))
    )
