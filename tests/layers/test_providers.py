"""Campuses, Geofabrik's fords, Overture's earlier schema, and the sidecars of scenes."""

import json

import numpy as np
import pytest
import rasterio
import shapely

from floodcore.errors import InputError
from floodcore.io.files import InputFile
from floodcore.layers.infrastructure import open_facilities, open_roads
from floodcore.layers.providers import osm
from floodcore.scenes.masks import MaskedRaster
from tests.layers.test_infrastructure import GRID, OTHER_SQUARE, SQUARE, make_line, write_layer  # noqa: F401
from tests.layers.test_raster import LEFT_HALF, read_elevations_m, write_raster, write_tile

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("campus", "tags", "expected"),
    [
        ("hospital", {"building": "hospital"}, ["hospital"]),
        ("college", {"building": "university"}, ["college"]),
        ("university", {"building": "hospital"}, ["university", "hospital", "hospital"]),
        ("university", {"building": "university", "amenity": "library"}, ["university", "library", "library"]),
    ],
)
def test_open_facilities_campus_buildings(write_layer, campus, tags, expected):
    path = write_layer((shapely.box(10, 10, 90, 30), {"amenity": campus}), (SQUARE, tags), (OTHER_SQUARE, tags))
    assert open_facilities(path, GRID).types == expected


def test_open_facilities_campus_keeps_building_parts(write_layer):
    path = write_layer((shapely.box(10, 10, 90, 30), {"amenity": "school"}), (SQUARE, {"building": "school"}))
    assert shapely.get_num_geometries(open_facilities(path, GRID).shapes).tolist() == [2]


def test_open_roads_geofabrik_ford(write_layer, tmp_path):
    write_layer((make_line(10, 50, 90), {"fclass": "primary"}), stem="gis_osm_roads_free_1")
    write_layer((shapely.Point(50, 50), {"fclass": "ford"}), stem="gis_osm_traffic_free_1")
    assert [road.is_submersible for road in open_roads(tmp_path, GRID).roads] == [True]


def test_open_roads_overture_road_column(write_layer):
    road = {"class": "primary", "flags": [{"values": ["is_bridge"], "between": [0.5, 1]}]}
    path = write_layer((make_line(10, 90), {"id": "a1", "connector_ids": ["b"], "road": json.dumps(road)}))
    roads = open_roads(path, GRID).roads
    assert sorted((road.road_class, road.structure) for road in roads) == [("primary", ""), ("primary", "bridge")]


def test_parse_road_classifies_tag_combination_once():
    osm._classify_road.cache_clear()
    for index in range(100):
        osm.parse_road({"highway": "primary", "name": f"Road {index}", "osmid": str(index)})
    assert osm._classify_road.cache_info().misses == 1


@pytest.mark.parametrize("suffix", ["msk", "MSK"])
def test_read_mask_external(tmp_path, suffix):
    path = write_raster(tmp_path / "a.tif", [LEFT_HALF + 1.0])
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as dataset:
        dataset.write_mask(LEFT_HALF > 0)
    (tmp_path / "a.tif.msk").rename(tmp_path / f"a.tif.{suffix}")
    raster = MaskedRaster(InputFile(path))
    np.testing.assert_array_equal(raster.read_mask(raster.grid.window), LEFT_HALF > 0)


@pytest.mark.parametrize("content", [b"", b"not a TIFF"])
def test_masked_raster_unreadable_sidecar(tmp_path, content):
    path = write_raster(tmp_path / "a.tif", [LEFT_HALF + 1.0])
    (tmp_path / "a.tif.msk").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.tif\.msk"):
        MaskedRaster(InputFile(path))


RAW_TILES = [("a.bil", "EHdr"), ("a.img", "ENVI"), ("a.img", "HFA")]
STATISTICS = """<PAMDataset><PAMRasterBand band="1">
<Metadata><MDI key="STATISTICS_MEAN">1</MDI></Metadata></PAMRasterBand></PAMDataset>"""


@pytest.mark.parametrize(("name", "driver"), RAW_TILES)
@pytest.mark.parametrize("sidecar", ["{name}.aux.xml", "a_hillshade.tif.ovr"])
def test_read_elevation_m_irrelevant_sidecar(tmp_path, name, driver, sidecar):
    path = write_tile(tmp_path, name, driver)
    expected = read_elevations_m(path)
    (path.parent / sidecar.format(name=name)).write_text(STATISTICS)
    np.testing.assert_array_equal(read_elevations_m(path), expected)


@pytest.mark.parametrize(("name", "driver"), RAW_TILES)
@pytest.mark.parametrize("suffix", ["ovr", "msk"])
def test_read_elevation_m_names_rejected_sidecar(tmp_path, name, driver, suffix):
    path = write_tile(tmp_path, name, driver)
    write_raster(path.parent / f"{name}.{suffix}", [0])
    with pytest.raises(InputError, match=f"{name}.{suffix}"):
        read_elevations_m(path)
