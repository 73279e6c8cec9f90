"""UNOSAT's flood packages as references."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine

from floodcore import InputError
from floodcore.geo import geometry
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.layers.reference.reader import open_reference
from floodcore.layers.reference.vector import ANY_WATER, DRY, FLOOD
from floodcore.sar.chip import UNLABELLED

GRID = Grid(LONLAT_CRS, Affine(1e-4, 0, 30, 0, -1e-4, 10), 60, 10)


def write_layer(path, spans, classes=None):
    """Each span is a range of 10-pixel cells along the grid."""
    shapes = geometry.to_world([shapely.box(10 * start, 0, 10 * end, 10) for start, end in spans], GRID)
    columns = {"Water_Clas": np.array(classes, object if isinstance(classes[0], str) else int)} if classes else {}
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), list(columns.values()), list(columns), geometry_type="Polygon", crs=LONLAT_CRS
    )


def read_labels(path):
    return open_reference(path, GRID).read(GRID.window)[5, 5::10].tolist()


@pytest.mark.parametrize(
    "classes",
    [
        [1, 0, 9, 4, 2],
        [
            "Flood Water",
            "Preflood Water",
            "Aquaculture (Wet Rice)",
            "Satellite Detected Water",
            "Flood-Affected Land / Possible Flood water",
        ],
    ],
)
def test_open_reference_decodes_water_classes(tmp_path, classes):
    write_layer(tmp_path / "ST20170922_Flood.shp", [(index, index + 1) for index in range(5)], classes)
    assert read_labels(tmp_path) == [FLOOD, UNLABELLED, UNLABELLED, ANY_WATER, UNLABELLED, DRY]


def test_open_reference_combines_package_layers(tmp_path):
    contents = {
        "FloodExtent": (0, 1),
        "WaterExtent": (0, 2),
        "CloudObstruction": (2, 3),
        "AffectedCropland": (3, 4),
        "MaximumFloodWaterExtent": (0, 5),
        "AnalysisExtent": (0, 5),
    }
    for content, span in contents.items():
        write_layer(tmp_path / f"ST1_20220228_{content}_AOI1.shp", [span])
    assert read_labels(tmp_path) == [FLOOD, ANY_WATER, UNLABELLED, DRY, DRY, UNLABELLED]


@pytest.mark.parametrize(("content", "code"), [("FloodExtent", 0), ("MaximumFloodWaterExtent", 99)])
def test_open_reference_uses_only_water_layer_as_flood(tmp_path, content, code):
    write_layer(tmp_path / f"ST1_20220228_{content}.shp", [(0, 1)], [code])
    assert read_labels(tmp_path) == [FLOOD, *[DRY] * 5]


def test_open_reference_rejects_several_dates(tmp_path):
    for date in (20220228, 20220312):
        write_layer(tmp_path / f"ST1_{date}_FloodExtent_Region.shp", [(0, 2)], [1])
    with pytest.raises(InputError, match="20220312"):
        read_labels(tmp_path)
