"""The GeoTIFF tag that stores the warnings of a fetch."""

import pytest

import floodcore
from tests.support.scenes import write_image


@pytest.mark.parametrize("tag", ["[", "{}", '[{"code": "of_a_later_version", "parameters": {}}]'])
def test_open_pair_rejects_unreadable_warnings_tag(pair, flood, tmp_path, tag):
    post = write_image(tmp_path / "after.tif", flood.after, ("VV", "VH"), {"FLOODCORE_WARNINGS": tag})
    with pytest.raises(floodcore.InputError, match="Fetch it again"):
        floodcore.open_pair(pair["pre"], post)
