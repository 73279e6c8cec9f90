import pytest

import floodcore
from floodcore.rendering.features import build_map_features


@pytest.fixture(scope="session")
def river_features(river_result, river_layers):
    return build_map_features(river_result, river_layers, floodcore.impact(river_result, river_layers))
