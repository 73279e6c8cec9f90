import numpy as np
import pytest

from floodcore.rendering import legend, raster
from floodcore.rendering.features import MapFeatures


@pytest.mark.parametrize("primary_layer", ["flood", "depth"])
def test_build_layer_legends_lists_every_drawn_colour(river_result, river_features, primary_layer):
    names = (primary_layer, "water", "hidden")
    image = raster.render_overlay([river_result], names, river_result.grid, river_features.overview)
    legends = raster.build_layer_legends([river_result], river_features.overview)
    legend_colours = {colour[:3] for name in (*names, "flood") for _, colour in legends[name]}
    assert set(map(tuple, np.unique(image[image[..., 3] > 0][:, :3], axis=0).tolist())) <= legend_colours


def test_build_map_layers_lists_feature_layers(river_result, river_features):
    assert {"towns", "roads", "facilities", "districts", "depth"} <= set(
        legend.build_map_layers(river_result, river_features)
    )


def test_build_map_layers_omits_empty_layers(river_result):
    assert not {"towns", "roads", "depth"} & set(legend.build_map_layers(river_result, MapFeatures()))
