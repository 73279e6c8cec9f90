import pytest

import floodcore
from floodcore.rendering.features import build_map_features
from floodcore.reports.insets import select_insets
from tests.support.reports import build_flood_squares
from tests.support.results import write_synthetic_result


def test_select_insets_orders_by_flooded_area(result, tmp_path):
    two_floods = write_synthetic_result(tmp_path / "run", build_flood_squares((20, 20, 40), (200, 320, 70)), result)
    insets = select_insets(two_floods, build_map_features(two_floods, floodcore.Layers(), None))
    assert [inset.flooded_km2 for inset in insets] == pytest.approx([0.49, 0.16], rel=0.05)
