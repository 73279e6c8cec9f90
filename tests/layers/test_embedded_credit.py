"""The data credit that is embedded in a layer file."""

import rasterio
from affine import Affine

from floodcore.io.files import InputFile
from floodcore.layers import attribution


def test_read_embedded_credit_finds_tag_of_large_raster(tmp_path):
    """The tag is stored after the block index of the raster."""
    path = tmp_path / "land_cover.tif"
    size = {"width": 40_000, "height": 40_000, "count": 1, "dtype": "uint8", "tiled": True, "sparse_ok": True}
    with rasterio.open(path, "w", "GTiff", crs="EPSG:4326", transform=Affine.scale(1e-4, -1e-4), **size) as dataset:
        dataset.update_tags(**{attribution.CREDIT_KEY: "ESA WorldCover"})
    assert path.read_bytes().index(attribution.CREDIT_KEY.encode()) > 2**16
    assert attribution.read_embedded_credit(InputFile(path)) == "ESA WorldCover"
