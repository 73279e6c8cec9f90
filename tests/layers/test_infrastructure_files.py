"""Roads, buildings and facilities in the files, directories and zips that users download."""

import json

import numpy as np
import pyogrio.raw
import pytest
import shapely

import floodcore
from floodcore.geo import geometry
from floodcore.io import files
from floodcore.io.vector import reader
from tests.support.layers import (
    GRID,
    compute_mapped_total,
    get_impact_error_code,
    get_warning_codes,
    make_points,
    write_vector_layer,
)
from tests.support.scenes import read_flood_classes, write_geojson_layer, zip_directory

KILOMETRE_ROAD = shapely.LineString([(10, 50), (110, 50)])


def make_roads(count):
    return [geometry.translate_shape(KILOMETRE_ROAD, 10 * index, 0) for index in range(count)]


@pytest.mark.parametrize(
    "columns",
    [
        {"highway": ["primary", None, None], "waterway": [None, "river", None]},
        {"highway": ["track", "proposed", "construction"]},
        {"name": ["A1", "B", "C"], "railway": [None, "rail", None], "barrier": [None, None, "wall"]},
        {"other_tags": ['"highway"=>"living_street"', '"power"=>"line"', '"route"=>"ferry"']},
        {"tags": [{"highway": "service"}, {"waterway": "drain"}, {}]},
        {"fclass": ["residential", "stream", "rail"]},
        {"subtype": ["road", "rail", "water"]},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_open_roads_drops_other_lines(result, tmp_path, columns):
    path = write_geojson_layer(tmp_path / "lines.geojson", make_roads(3), **columns)
    assert compute_mapped_total(result, "road_km", roads=path) == pytest.approx(1, 0.002)


def test_open_roads_highway_column_of_names(result, tmp_path):
    path = write_geojson_layer(tmp_path / "lines.geojson", make_roads(2), highway=["A1", None])
    assert compute_mapped_total(result, "road_km", roads=path) == pytest.approx(2, 0.002)


def test_open_roads_rejects_waterways(result, tmp_path):
    rivers = write_geojson_layer(tmp_path / "rivers.geojson", [KILOMETRE_ROAD], waterway=["river"])
    assert get_impact_error_code(result, roads=rivers) == "no_roads_among_lines"


@pytest.fixture
def geofabrik_package(tmp_path):
    campus = shapely.box(15, 95, 25, 105)
    themes = {
        "roads": ([KILOMETRE_ROAD], ["primary"]),
        "waterways": ([KILOMETRE_ROAD], ["river"]),
        "pois": (make_points(4), ["hospital", "school", "bench", "kiosk"]),
        "pois_a": ([campus], ["hospital"]),
        "places": (make_points(1), ["village"]),
        "buildings_a": ([point.buffer(2) for point in make_points(3)], ["building"] * 3),
        "landuse_a": ([campus], ["forest"]),
    }
    for theme, (shapes, feature_classes) in themes.items():
        columns = {
            "osm_id": [str(index + 1) for index in range(len(feature_classes))],
            "fclass": feature_classes,
            "name": [kind.title() for kind in feature_classes],
        }
        write_vector_layer(tmp_path / "iraq" / f"gis_osm_{theme}_free_1.shp", shapes, columns)
    return zip_directory(tmp_path / "iraq")


def test_impact_geofabrik_package_as_every_layer(result, geofabrik_package):
    impact = floodcore.impact(
        result, floodcore.Layers(roads=geofabrik_package, buildings=geofabrik_package, facilities=geofabrik_package)
    )
    mapped = {kind: round(amounts["mapped"]) for kind, amounts in impact.totals.items()}
    assert mapped == {"area_km2": 13, "buildings": 3, "facilities": 2, "road_km": 1}
    assert [warning.code for warning in impact.warnings] == ["places_left_out"]


def test_open_facilities_requested_types(result, geofabrik_package):
    assert compute_mapped_total(result, "facilities", facilities=geofabrik_package, facility_types=("Kiosk",)) == 1


def test_open_facilities_keeps_custom_list(result, tmp_path):
    path = write_geojson_layer(tmp_path / "list.geojson", make_points(3), amenity=["hospital", "evacuation_site", None])
    assert compute_mapped_total(result, "facilities", facilities=path) == 3


def test_open_facilities_filters_osm_export(result, tmp_path):
    path = write_geojson_layer(
        tmp_path / "osm.geojson", make_points(3), amenity=["hospital", "toilets", "bank"], osm_id=[1, 2, 3]
    )
    assert compute_mapped_total(result, "facilities", facilities=path) == 1


def test_open_facilities_counts_each_layer_once(result, tmp_path):
    paths = [
        write_geojson_layer(tmp_path / "a" / f"{name}.geojson", make_points(1))
        for name in ("hospitals", "schools", "boreholes")
    ]
    assert compute_mapped_total(result, "facilities", facilities=paths) == 3
    write_vector_layer(tmp_path / "a" / "schools.shp", make_points(1))
    (tmp_path / "a" / "notes.csv").write_bytes("année,total\n2020,3\n".encode("cp1252"))
    assert compute_mapped_total(result, "facilities", facilities=tmp_path / "a") == 3


def test_open_roads_layer_with_unrecognized_name(result, tmp_path):
    pairs = zip(("roads", "north"), make_roads(2), strict=True)
    lines = [write_geojson_layer(tmp_path / "b" / f"{name}.geojson", [road]) for name, road in pairs]
    assert compute_mapped_total(result, "road_km", roads=lines) == pytest.approx(2, 0.002)
    assert get_warning_codes(result, roads=tmp_path / "b") == ["layers_left_out"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("east.geojson", '{"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": null}]}'),
        ("east.geojson", '{"type": "Point", "coordinates": [NaN, 36]}'),
        ("east.geojson", '{"type": "Point", "coordinates": []}'),
        ("east.kml", "<kml><Placemark><name>Clinic</name><address>Mill Street</address></Placemark></kml>"),
        ("east.csv", "name,latitude,longitude\nClinic,,\n"),
    ],
)
def test_open_facilities_warns_of_missing_position(result, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    paths = [write_geojson_layer(tmp_path / "west.geojson", make_points(1)), tmp_path / name]
    assert get_warning_codes(result, facilities=paths) == ["rows_without_position"]


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
@pytest.mark.parametrize("shapes", [[None], [shapely.Point()], [None, shapely.Point(10, 10)]])
def test_open_facilities_missing_position_with_spatial_filter(result, tmp_path, suffix, shapes):
    on_map = shapely.Point(*result.grid.to_lonlat(100, 100))
    path = tmp_path / f"clinics.{suffix}"
    pyogrio.raw.write(path, shapely.to_wkb([*shapes, on_map]), [], [], geometry_type="Point", crs="EPSG:4326")
    assert get_warning_codes(result, facilities=path) == ["rows_without_position"]
    assert len(floodcore.impact(result, floodcore.Layers(facilities=path)).facilities) == 1


@pytest.mark.parametrize("pack", [lambda directory: directory, zip_directory], ids=["directory", "zip"])
def test_open_facilities_warns_of_unreadable_files(result, tmp_path, pack):
    directory = tmp_path / "given"
    write_vector_layer(directory / "schools.shp", make_points(2))
    for name in ("hospitals.xlsx", "east.gpx", "schools.xlsx", "schools.shp.xml", "roads.dxf", "dem.tif", "README.txt"):
        (directory / name).write_bytes(b"\0")
    (directory / "clinics.csv").write_text("name,address\nNorth Clinic,Mill Street\n")
    impact = floodcore.impact(result, floodcore.Layers(facilities=pack(directory)))
    (warning,) = impact.warnings
    assert len(impact.facilities) == 2
    assert sorted(warning.parameters["names"].split(", ")) == ["clinics.csv", "east.gpx", "hospitals.xlsx"]


@pytest.mark.parametrize(
    "text",
    [
        "name,latitude,longitude\nClinic,36.22,-43.9\n",
        "\ufeffsep=;\r\nClinics in 2024;;\r\n\r\nLong;Lat;Name\r\n-43,9;36,22;Clinic\r\n",
        "Facility Name\t_gps_latitude\t_gps_longitude\n#loc+name\t#geo+lat\t#geo+lon\nClinic\t36.22\t−43.9\n",
        "name,X,Y\nClinic,-43.9,36.22\nTotal,,\n",
        'name,Latitude (N),Longitude\nClinic,"36°13\'12""N",43° 54′ W\n',
    ],
)
def test_read_file_csv_positions(tmp_path, text):
    (tmp_path / "clinics.csv").write_text(text, "utf-8", newline="")
    (layer,) = reader.read_file(*files.collect_files(tmp_path / "clinics.csv"))
    assert shapely.get_coordinates(layer.shapes).tolist() == [pytest.approx([-43.9, 36.22])]


def test_open_facilities_csv_with_missing_positions(result, tmp_path):
    row, col = np.argwhere(read_flood_classes(result) == 1)[0] + 0.5
    lon, lat = GRID.to_lonlat(col, row)
    path = tmp_path / "clinics.csv"
    path.write_text(
        f"District,Facility Name,Type,Lat,Lon\nNorth,007,Clinic,{lat},{lon}\nNorth,B,Clinic,,\nS,C,Post,0,0\n"
    )
    impact = floodcore.impact(result, floodcore.Layers(facilities=path))
    assert (impact.facilities[0]["facility"], impact.facilities[0]["type"]) == ("007", "Clinic")
    assert [row["state"] for row in impact.facilities].count("flooded") == 1
    assert impact.warnings[0].parameters["count"] == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,town\nA,B\n", "no_position_columns"),
        ("name,x,y\nA,400100,4009000\n", "not_degrees"),
        ("name,lat,lon\nA,36,22,43,9\n", "row_too_long"),
        ("lat old,lon old,lat new,lon new\n1,2,3,4\n", "two_position_columns"),
    ],
)
def test_open_facilities_invalid_csv(result, tmp_path, text, expected):
    path = tmp_path / "clinics.csv"
    path.write_text(text)
    assert get_impact_error_code(result, facilities=path) == expected


def test_open_roads_incomplete_shapefile(result, tmp_path):
    path = write_vector_layer(tmp_path / "roads.shp", [KILOMETRE_ROAD])
    for suffix in (".shx", ".dbf", ".prj"):
        path.with_suffix(suffix).unlink()
    assert get_impact_error_code(result, roads=path) == "shapefile_incomplete"


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
@pytest.mark.parametrize("radius", [0, 2], ids=["points", "polygons"])
def test_read_layer_skips_distant_features(result, tmp_path, suffix, radius):
    centres = np.random.default_rng(0).uniform(-3000, 3000, (1500, 2))
    shapes = shapely.buffer(shapely.points(centres), radius, quad_segs=1) if radius else shapely.points(centres)
    path = write_vector_layer(tmp_path / f"buildings.{suffix}", shapes)
    on_map = np.count_nonzero(((centres > 0) & (centres < (420, 300))).all(1))
    assert 0 < on_map == compute_mapped_total(result, "buildings", buildings=path)
    assert len(reader.read_layer(path, search_grid=GRID).shapes) < 40
    assert (
        get_impact_error_code(
            result, buildings=write_vector_layer(tmp_path / f"far.{suffix}", shapes[centres[:, 0] > 900])
        )
        == "features_off_map"
    )


def test_open_roads_geojson_prefilter_keeps_intersecting(result, tmp_path):
    crossing_road = shapely.LineString([(-5000, 50), (5000, 50)])
    path = write_geojson_layer(
        tmp_path / "roads.geojson", [shapely.LineString([(9000, 0), (9100, 0)]), crossing_road, KILOMETRE_ROAD]
    )
    document = json.loads(path.read_text())
    far, long, short = (feature["geometry"] for feature in document["features"])
    long["coordinates"] = [[*point, 300.0] for point in long["coordinates"]]
    for empty_geometry in (None, {"type": "LineString", "coordinates": []}):
        shapes = [far, empty_geometry, long, far, {"type": "GeometryCollection", "geometries": [short]}]
        for value in (1, float("nan")):
            document["features"] = [{"type": "Feature", "properties": {"a": value}, "geometry": s} for s in shapes]
            path.write_text(json.dumps(document, indent=1), "utf-8-sig")
            assert compute_mapped_total(result, "road_km", roads=path) == pytest.approx(5.2, 0.002)
