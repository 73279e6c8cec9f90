"""Render a thumbnail of each sample's flood map: `python -m floodcore.devtools.render_thumbnails`.

A thumbnail shows only the default model's prediction, because the scenes' pixels may not be redistributed.
"""

import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from floodcore.datasets.samples import SAMPLES, get_thumbnail_path, sample_files
from floodcore.geo import mercator
from floodcore.inference.detection import detect
from floodcore.rendering import raster
from floodcore.results.classes import FLOOD_CLASSES

WIDTH_PX = 420
HEIGHT_PX = 180
BACKGROUND_COLOUR = (255, 255, 255)


def render_thumbnail(name: str) -> None:
    files = sample_files(name)
    with tempfile.TemporaryDirectory() as work_directory:
        result = detect(files["pre"], files["post"], Path(work_directory) / name)
        view = mercator.fit_view_to_grid(result.grid, WIDTH_PX, HEIGHT_PX)
        overlay = Image.fromarray(raster.render_overlay([result], (*raster.DEFAULT_LAYERS, "hidden"), view))
    image = Image.alpha_composite(Image.new("RGBA", overlay.size, FLOOD_CLASSES[0][1]), overlay).convert("RGB")
    ImageOps.pad(image, (WIDTH_PX, HEIGHT_PX), color=BACKGROUND_COLOUR).quantize(32).save(
        get_thumbnail_path(name), optimize=True
    )


if __name__ == "__main__":
    for sample_name in SAMPLES:
        render_thumbnail(sample_name)
