"""Exposure totals, against independent calculations."""

import numpy as np
import pyproj
import pytest
import rasterio.features
import shapely
from affine import Affine

import floodcore
from tests.support.layers import project_to_lonlat
from tests.support.scenes import (
    UTM,
    read_first_band,
    read_flood_classes,
    translate_georeference,
    write_geojson_layer,
    write_image,
    write_pair,
)

GEOD = pyproj.Geod(ellps="WGS84")
LONLAT_GEOREFERENCE = {"crs": "EPSG:4326", "transform": Affine(1.8e-4, 0, 10, 0, -9e-5, 60)}


@pytest.fixture(scope="module", params=[UTM, LONLAT_GEOREFERENCE], ids=["UTM", "degrees"])
def result_with_flood_geometry(request, flood, tmp_path_factory):
    directory = tmp_path_factory.mktemp("impact")
    after = flood.after.copy()
    after[:, :, 400:] = np.nan
    result = floodcore.detect(
        **write_pair(directory, flood._replace(after=after), request.param), out=directory / "run"
    )
    mask = (read_flood_classes(result) == 1).view("uint8")
    return (
        result,
        request.param,
        shapely.union_all([shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(mask, mask)]),
    )


def test_impact_matches_vector_overlay(result_with_flood_geometry, tmp_path):
    (result, georeference, flood_shape), rng = result_with_flood_geometry, np.random.default_rng(1)
    districts = [
        shapely.Polygon([(-50, -50), (260, -50), (170, 350), (-50, 350)]),
        shapely.Polygon([(260, -50), (500, -50), (500, 350), (170, 350)]),
    ]
    buildings, roads = (
        shapely.points(rng.uniform(0, (420, 300), (3000, 2))),
        shapely.linestrings(rng.uniform(-20, 440, (12, 3, 2))),
    )
    counts, cover = rng.uniform(0, 50, (34, 46)), rng.choice([10, 40, 50], (100, 140)).astype("uint8")
    cells = georeference["transform"] @ Affine.translation(-13, -17) @ Affine.scale(10)
    layers = floodcore.Layers(
        write_geojson_layer(tmp_path / "d.geojson", districts, georeference, NAME_2=["West", "East"]),
        write_image(tmp_path / "people.tif", counts, georeference=georeference | {"transform": cells}),
        write_image(
            tmp_path / "cover.tif",
            cover,
            georeference=georeference | {"transform": georeference["transform"] @ Affine.scale(3)},
        ),
        write_geojson_layer(tmp_path / "b.geojson", shapely.buffer(buildings, 0.01), georeference),
        write_geojson_layer(
            tmp_path / "f.geojson", buildings[:40], georeference, name=[f"Clinic {i}" for i in range(40)]
        ),
        write_geojson_layer(tmp_path / "r.geojson", roads, georeference),
    )
    impact, (rows, cols) = floodcore.impact(result, layers), np.indices(counts.shape).reshape(2, -1) * 10
    cell_shapes = shapely.box(cols - 13, rows - 17, cols - 3, rows - 7)

    def compute_expected(zone):
        return {
            "flooded_km2": GEOD.geometry_area_perimeter(project_to_lonlat(zone, georeference))[0] / 1e6,
            "people": shapely.area(shapely.intersection(cell_shapes, zone)) @ counts.ravel() / 100,
            "buildings": shapely.contains(zone, buildings).sum(),
            "road_km": sum(GEOD.geometry_length(project_to_lonlat(road & zone, georeference)) for road in roads) / 1e3,
        }

    expected_totals = compute_expected(flood_shape)
    assert result.flood_area_km2 == pytest.approx(expected_totals.pop("flooded_km2"), 0.001)
    assert {kind: impact.totals[kind]["flooded"] for kind in expected_totals} == pytest.approx(expected_totals, 0.005)
    for row in impact.districts:
        expected_row = compute_expected(flood_shape & districts[row["district"] == "East"])
        assert {key: row[key] for key in expected_row} == pytest.approx(expected_row, 0.005)
    assert impact.districts[0]["people"] > impact.districts[1]["people"]
    assert impact.totals["people"]["unobserved"] == pytest.approx(
        compute_expected(shapely.box(400, 0, 420, 300))["people"], 0.005
    )
    cropland = np.mean(np.kron(cover, np.ones((3, 3)))[read_flood_classes(result) == 1] == 40) * result.flood_area_km2
    assert {row["land_cover"]: row["flooded_km2"] for row in impact.land_cover}["Cropland"] == pytest.approx(
        cropland, 0.005
    )
    assert {row["facility"] for row in impact.facilities if row["state"] == "flooded"} == {
        f"Clinic {i}" for i in range(40) if flood_shape.contains(buildings[i])
    }


@pytest.mark.parametrize("cell_m", [4, 13, 37, 310])
def test_resample_population_preserves_total(result_with_flood_geometry, tmp_path, cell_m):
    result, georeference, _ = result_with_flood_geometry
    x, y = pyproj.Transformer.from_crs(georeference["crs"], 3035, always_xy=True).transform(
        *(georeference["transform"] @ (210, 150))
    )
    counts = np.random.default_rng(0).uniform(0, 9, (1300 // cell_m,) * 2)
    people = write_image(
        tmp_path / "p.tif",
        counts,
        georeference={"crs": "EPSG:3035", "transform": Affine(cell_m, 0, x - 650, 0, -cell_m, y + 650)},
    )
    assert floodcore.impact(result, floodcore.Layers(population=people)).totals["people"]["mapped"] == pytest.approx(
        counts.sum(), 1e-6
    )


def test_resample_population_overlapping_tiles(result, tmp_path):
    counts = np.random.default_rng(0).uniform(1, 9, (30, 42)).astype("float32")
    cells = UTM | {"transform": UTM["transform"] @ Affine.scale(10)}
    tiles = [
        write_image(tmp_path / "west.tif", counts[:, :30], georeference=cells),
        write_image(tmp_path / "east.tif", counts[:, 20:], georeference=translate_georeference(cells, 0, 20)),
    ]
    people = floodcore.impact(result, floodcore.Layers(population=tiles)).totals["people"]
    assert people["mapped"] == pytest.approx(counts.sum(), 1e-5)
    with pytest.raises(floodcore.AmbiguousInputError, match="another year"):
        floodcore.impact(
            result,
            floodcore.Layers(population=[*tiles, write_image(tmp_path / "y.tif", counts * 2, georeference=cells)]),
        )


def test_result_figures_at_threshold(result):
    probability = read_first_band(result.folder / "probability.tif")
    for threshold in (0.1, 0.5, 0.9):
        figures = result.at(threshold).figures
        assert figures.flood_area_km2 == pytest.approx(np.count_nonzero(probability >= threshold * 100) / 1e4, 0.002)
        assert figures.flood_area_range_km2[0] <= figures.flood_area_km2 <= figures.flood_area_range_km2[1]


def test_impact_district_off_map_is_unobserved(result, tmp_path):
    shapes = [shapely.box(320, 0, 720, 300), shapely.box(10, 10, 90, 90)]
    rows = floodcore.impact(
        result, floodcore.Layers(write_geojson_layer(tmp_path / "d.geojson", shapes, name=["A", "B"]))
    ).districts
    assert {row["district"]: row["unobserved_share"] for row in rows} == pytest.approx({"A": 0.75, "B": 0}, abs=0.003)


def test_impact_downloaded_directories(result, tmp_path):
    thirds = [shapely.box(left, 0, left + 140, 300) for left in (0, 140, 280)]
    write_geojson_layer(tmp_path / "hdx" / "adm0.geojson", [shapely.box(0, 0, 420, 300)], ADM0_EN=["Country"])
    write_geojson_layer(
        tmp_path / "hdx" / "adm2.geojson", thirds, ADM1_EN=["North"] * 3, ADM2_ES=["Isla", "Centro", "Isla"]
    )
    write_geojson_layer(tmp_path / "osm" / "roads.geojson", [shapely.LineString([(0, 9), (100, 9)])])
    write_geojson_layer(tmp_path / "osm" / "waterways.geojson", [shapely.LineString([(0, 50), (400, 50)])])
    esri = write_image(tmp_path / "esri.tif", np.tile(np.array([5, 10], "uint8"), (300, 210)))
    people = write_image(tmp_path / "people.tif", np.ones((300, 210), "float32"))
    impact = floodcore.impact(result, floodcore.Layers(tmp_path / "hdx", people, esri, roads=tmp_path / "osm"))
    assert sorted(row["district"] for row in impact.districts) == ["Centro", "Isla"]
    assert sum(row["flooded_km2"] for row in impact.districts) == pytest.approx(result.flood_area_km2, 0.002)
    assert impact.totals["road_km"]["mapped"] == pytest.approx(1, 0.002)
    assert {row["land_cover"] for row in impact.land_cover} == {"Class 5", "Class 10"}
    assert "covers only 50%" in impact.warnings[0]


def test_impact_district_name_beside_code(result, tmp_path):
    thirds = [shapely.box(left, 0, left + 140, 300) for left in (0, 140, 280)]
    coded = write_geojson_layer(
        tmp_path / "c.geojson", thirds[:2], GEOID=["72001", "72003"], MUNICIPIO=["Isla", "Centro"]
    )
    assert {row["district"] for row in floodcore.impact(result, floodcore.Layers(coded)).districts} == {
        "Isla",
        "Centro",
    }
