"""Synthetic results whose pixel values are set by the test, without a model."""

from dataclasses import replace

import numpy as np

import floodcore
from floodcore.geo.grid import Grid
from floodcore.messages.catalog import Message
from floodcore.results import writer
from floodcore.results.histogram import AreaHistogram
from floodcore.results.metrics import ConfusionMatrix
from floodcore.results.window import WindowResult
from tests.support.scenes import UTM

FLOOD = 90


def write_synthetic_result(
    directory, pixel_values, template, georeference=UTM, date=None, simulated=False, brightness=1
):
    """Write and open a result with `pixel_values`, copying the other metadata from the result `template`.

    `brightness` fills the radar previews. At 1, all ground is hidden because it is dark. At 128, all of it is open.
    """
    height, width = pixel_values.shape
    grid = Grid(georeference["crs"], georeference["transform"], width, height)
    post = replace(template.record.inputs.post, date=date, paths=[str(directory / "after")], simulated=simulated)
    # As in 0.1.0, there is no hidden_cells.tif.
    metadata = replace(
        template.record,
        floodcore="0.1.0",
        title=directory.name,
        inputs=replace(template.record.inputs, post=post, reference=None),
    )
    window = WindowResult(
        grid.window,
        pixel_values,
        AreaHistogram.from_pixels(grid, grid.window, pixel_values),
        None,
        np.full((2, height, width), brightness, "uint8"),
    )
    directory.mkdir(parents=True)
    writer.write_metadata(directory, metadata, writer.write_rasters(directory, grid, [window], 0.5), None)
    return floodcore.open_result(directory)


def count_confusion_matrix(is_flooded, labels):
    """Count pixels directly, as an oracle. `labels` is 1 for flood and 0 for dry."""
    is_wet, is_dry = labels == 1, labels == 0
    masks = is_flooded & is_wet, is_flooded & is_dry, ~is_flooded & is_wet, ~is_flooded & is_dry
    return ConfusionMatrix(*(int(mask.sum()) for mask in masks))


def build_missing_layer_warnings(*layer_names):
    reason = Message("catalogue_unreachable", catalog="http://127.0.0.1/a/long/path/to/a/layer")
    return [Message("layer_not_fetched", layer=Message(f"{name}_layer"), reason=reason) for name in layer_names]
