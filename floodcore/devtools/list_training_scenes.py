"""Write the fingerprints of the labelled scenes that the bundled weights were trained on.

Run `python -m floodcore.devtools.list_training_scenes`. Evaluation reads the list to detect leakage.
"""

from floodcore.datasets.labeled import open_tiles
from floodcore.datasets.training_sets import list_labeled_tiles
from floodcore.models.leakage import BUNDLED_SCENES_PATH, compute_scene_fingerprint
from floodcore.utils.paths import get_data_directory


def write_scene_fingerprints() -> None:
    tiles = open_tiles(list_labeled_tiles(get_data_directory()), [])
    BUNDLED_SCENES_PATH.write_text(
        "".join(f"{compute_scene_fingerprint(region.pair)}\n" for _, region in tiles), "ascii"
    )


if __name__ == "__main__":
    write_scene_fingerprints()
