"""Vector and table formats, as their publishers write them."""

import gzip
import json
import shutil
import sqlite3
import struct
import zipfile
from contextlib import closing

import numpy as np
import pyarrow
import pyarrow.parquet
import pyogrio.raw
import pyproj
import pytest
import shapely
from affine import Affine

from floodcore import InputError
from floodcore.geo.grid import LONLAT_CRS, Grid
from floodcore.io import files, limits
from floodcore.io.vector import ogr, points, reader, registry

GRID = Grid(LONLAT_CRS, Affine(1e-4, 0, -66.2, 0, -1e-4, 18.5), 400, 400)
INSIDE_SHAPE = shapely.box(-66.19, 18.48, -66.18, 18.49)
OUTSIDE_SHAPE = shapely.box(10, 50, 10.1, 50.1)
UNSAFE_NAME = "a!b;c?d#e{f"


def read_layers(path, search_grid=GRID):
    return [layer for file in files.collect_files(path) for layer in reader.read_file(file, search_grid)]


def read_layer(path, search_grid=GRID):
    (layer,) = read_layers(path, search_grid)
    return layer


def capture_read_error(path):
    with pytest.raises(InputError) as error_info:
        read_layers(path)
    return error_info.value


def write_text(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def write_ogr(path, shapes, names):
    driver = {".gdb": "OpenFileGDB"}.get(path.suffix)
    columns = [np.array(names, object)]
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), columns, ["name"], driver=driver, geometry_type="Polygon", crs=LONLAT_CRS
    )
    return path


def write_workbook(path, **sheets):
    for name, rows in sheets.items():
        header, *rest = [row + [None] * (max(map(len, rows)) - len(row)) for row in rows]
        columns = [np.array(column, object) for column in zip(*rest, strict=True)]
        headings = [cell or " " * (index + 1) for index, cell in enumerate(header)]
        pyogrio.raw.write(path, None, columns, headings, layer=name, append=path.exists())
    return path


def write_parquet(path, columns, row_group_size=None, **metadata):
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB"} | metadata}}
    content = pyarrow.table(columns).replace_schema_metadata({"geo": json.dumps(geo)})
    pyarrow.parquet.write_table(content, path, row_group_size=row_group_size)
    return path


def format_feature(shape):
    return json.dumps({"type": "Feature", "properties": {"height": 3}, "geometry": shapely.geometry.mapping(shape)})


def test_formats_cover_every_listed_suffix():
    suffixes = {suffix for entry in registry.FORMATS for suffix in entry.suffixes}
    assert suffixes | {".kmz"} == {*files.VECTOR_SUFFIXES, *points.TABLE_SUFFIXES}


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".fgb", ".gdb"])
@pytest.mark.parametrize("is_zipped", [False, True])
def test_read_file_takes_path_literally(tmp_path, suffix, is_zipped):
    source, directory = tmp_path / "source", tmp_path / UNSAFE_NAME
    source.mkdir()
    write_ogr(source / f"areas{suffix}", [INSIDE_SHAPE], ["New"])
    for path in list(source.iterdir()):
        path.rename(path.with_name(f"new!{path.name}"))
    source.rename(directory)
    if is_zipped:
        shutil.make_archive(tmp_path / f"{UNSAFE_NAME}.v1", "zip", directory)
    layer = reader.read_layer(tmp_path / f"{UNSAFE_NAME}.v1.zip" if is_zipped else directory, 2, GRID)
    assert layer.get_text_column("name") == ["New"]


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".fgb", ".gdb"])
def test_read_file_counts_off_map_features(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(ogr, "MAX_UNFILTERED_COUNT", 2)
    layer = read_layer(
        write_ogr(tmp_path / f"areas{suffix}", [INSIDE_SHAPE, OUTSIDE_SHAPE, OUTSIDE_SHAPE], ["Near", "Far", "Far"])
    )
    assert (layer.name, layer.get_text_column("name"), layer.dropped) == ("areas", ["Near"], {"off_map": 2})


def test_read_file_decompresses_geopackage(tmp_path):
    path = tmp_path / "population.gpkg.gz"
    path.write_bytes(gzip.compress(write_ogr(tmp_path / "source.gpkg", [INSIDE_SHAPE], ["Near"]).read_bytes()))
    assert read_layer(path).get_text_column("name") == ["Near"]


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("buildings.geojsonl", ""),
        ("buildings.ndjson", ""),
        ("buildings.geojson", ""),
        ("buildings.geojsons", "\x1e"),
        ("buildings.geojsonl.gz", ""),
        ("buildings.csv.gz", ""),
    ],
)
def test_read_file_filters_geojson_lines(tmp_path, name, prefix):
    text = "".join(f"{prefix}{format_feature(shape)}\r\n" for shape in (INSIDE_SHAPE, OUTSIDE_SHAPE, INSIDE_SHAPE))
    layer = read_layer(write_text(tmp_path / name, text + "\n"))
    assert (layer.name, list(layer.shapes), layer.dropped) == (
        "buildings",
        [INSIDE_SHAPE, INSIDE_SHAPE],
        {"off_map": 1},
    )


def test_read_file_decompresses_geojson(tmp_path):
    text = f'{{"type": "FeatureCollection", "features": [\n{format_feature(INSIDE_SHAPE)}\n]}}'
    assert list(read_layer(write_text(tmp_path / "area.geojson.gz", text)).shapes) == [INSIDE_SHAPE]


@pytest.mark.parametrize("name", ["bomb.csv.gz", "bomb.geojson.gz", "bomb.gpkg.gz", "bomb.osm.gz"])
def test_read_file_limits_gzip_expansion(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MIN_RATIO_CHECK_BYTES", 1000)
    assert capture_read_error(write_text(tmp_path / name, "lat,lon" + " " * 3_000_000)).code == "vector_too_large"


@pytest.mark.parametrize(
    "text",
    [
        f'latitude,longitude,geometry\n18.485,-66.185,"{INSIDE_SHAPE.wkt}"\n',
        f"name;WKT\nA;{INSIDE_SHAPE.wkt}\n",
        f'name,geom\nA,"SRID=4326;{INSIDE_SHAPE.wkt}"\nTotal,\n',
        'name,.geo\nA,"{}"\n'.format(shapely.to_geojson(INSIDE_SHAPE).replace('"', '""')),
    ],
)
def test_read_csv_parses_geometry_text(tmp_path, text):
    assert list(reader.read_layer(write_text(tmp_path / "areas.csv", text), 2, GRID).shapes) == [INSIDE_SHAPE]


def test_read_layer_ignores_data_dictionary(tmp_path):
    write_ogr(tmp_path / "areas.gpkg", [INSIDE_SHAPE], ["Near"])
    write_text(tmp_path / "fields.csv", "field,meaning\ngeometry,the outline\nname,the name\n")
    assert reader.read_layer(tmp_path, 2, GRID).get_text_column("name") == ["Near"]


def test_read_csv_accepts_long_wkt(tmp_path):
    shape = shapely.segmentize(INSIDE_SHAPE, 2e-6)
    assert read_layer(write_text(tmp_path / "areas.csv", f'wkt\n"{shape.wkt}"\n')).shapes[0].area == pytest.approx(1e-4)


def test_read_csv_rejects_projected_wkt(tmp_path):
    path = write_text(tmp_path / "sites.csv", "name,wkt\nA,POINT (400000 2000000)\n")
    assert capture_read_error(path).code == "invalid_geometry_text"


def test_read_csv_filters_later_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(points, "BATCH_SIZE", 2)
    layer = read_layer(write_text(tmp_path / "sites.csv.gz", "lat,lon\n" + "18.48,-66.19\n50,10\n" * 3))
    assert (len(layer.shapes), layer.dropped) == (4, {"off_map": 2})


@pytest.mark.parametrize(
    "header", ["X,Y,#loc +Name", "X,Y,Nom\n#geo+lon,#geo+lat,#loc+name", "Est,Nord,Nom\n#geo+lon,#geo +lat,#loc+name"]
)
def test_read_csv_resolves_hxl_hashtags(tmp_path, header):
    layer = read_layer(write_text(tmp_path / "sites.csv", f"{header}\n-66.19,18.48,General\n"))
    assert layer.get_text_column("#loc+name") == ["General"]


@pytest.mark.parametrize(
    ("position", "expected"), [("18.48,-66.19", 2), (",", 1), ("18.47,-66.19", 1), ("184.8,-661.9", 1)]
)
def test_read_csv_keeps_total_only_with_position(tmp_path, position, expected):
    layer = read_layer(write_text(tmp_path / "fuel.csv", f"name,lat,lon\nShell,18.47,-66.19\nTotal,{position}\n"))
    assert (len(layer.shapes), layer.warnings) == (expected, ())


@pytest.mark.parametrize("position", ["-66.19,18.48", "18.48,66.19", "-18.48,-66.19", "106.8,-6.2"])
def test_read_csv_warns_of_transposed_row(tmp_path, position):
    layer = read_layer(write_text(tmp_path / "sites.csv", f"name,lat,lon\nA,18.47,-66.19\nB,{position}\n"))
    assert layer.warnings[0].parameters["row"].startswith("B, ")


def test_read_csv_rejects_transposed_columns(tmp_path):
    assert (
        capture_read_error(write_text(tmp_path / "sites.csv", "lat,lon\n-66.19,18.48\n")).code == "positions_transposed"
    )


def test_read_csv_accepts_mirror_image_across_equator(tmp_path):
    path = write_text(tmp_path / "kenya.csv", "lat,lon\n0.48,35.01\n-0.48,35.01\n-4,39.6\n3.1,34.2\n")
    assert not read_layer(path, Grid(LONLAT_CRS, Affine(1e-4, 0, 35, 0, -1e-4, 0.5), 400, 400)).warnings


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
def test_read_workbook_reads_each_sheet_below_title(tmp_path, suffix):
    header = ["name", "latitude", "longitude"]
    path = write_workbook(
        tmp_path / f"sites{suffix}",
        Clinics=[["Clinics in 2024"], ["Source: ministry"], header, ["007", "18.48", "-66.19"]],
        Schools=[header, ["École", "18.47", "-66.18"]],
    )
    layers = read_layers(path.rename(tmp_path / f"{UNSAFE_NAME}{suffix}"))
    assert {layer.name: layer.get_text_column("name") for layer in layers} == {"Clinics": ["007"], "Schools": ["École"]}


def test_read_workbook_reads_zip_member(tmp_path):
    path = write_workbook(tmp_path / "sites.xlsx", Clinics=[["lat", "lon"], ["18.48", "-66.19"]])
    with zipfile.ZipFile(tmp_path / "download.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "data/sites.xlsx")
    assert list(read_layer(tmp_path / "download.zip").shapes) == [shapely.Point(-66.19, 18.48)]


def test_read_workbook_names_sheet_without_positions(tmp_path):
    sheets = {"Clinics": [["lat", "lon"], ["18.48", "-66.19"]], "Posts": [["name", "town"], ["A", "B"]]}
    (warning,) = read_layer(write_workbook(tmp_path / "sites.xlsx", **sheets)).warnings
    assert warning.parameters["names"] == "Posts"


def test_read_parquet_skips_distant_row_groups(tmp_path):
    keys = ("xmin", "ymin", "xmax", "ymax")
    columns = {
        "geometry": [INSIDE_SHAPE.wkb, b"never decoded", None],
        "bbox": [*(dict(zip(keys, shape.bounds, strict=True)) for shape in (INSIDE_SHAPE, OUTSIDE_SHAPE)), None],
    }
    path = write_parquet(tmp_path / "b.parquet", columns, 1, covering={"bbox": {key: ["bbox", key] for key in keys}})
    layer = read_layer(path)
    assert (list(layer.shapes), layer.dropped) == ([INSIDE_SHAPE], {"off_map": 1, "no_position": 1})


def test_read_parquet_keeps_nested_values(tmp_path):
    names = pyarrow.array([[("es", "Uno")]], pyarrow.map_(pyarrow.string(), pyarrow.string()))
    columns = {"geometry": [INSIDE_SHAPE.wkb], "names": names, "road_flags": [[{"values": ["is_bridge"]}]]}
    layer = read_layer(write_parquet(tmp_path / "roads.parquet", columns))
    assert layer.columns == {"names": [{"es": "Uno"}], "road_flags": [[{"values": ["is_bridge"]}]]}


def test_read_parquet_decodes_geoarrow(tmp_path):
    rings = [[[{"x": x, "y": y} for x, y in shape.exterior.coords]] for shape in (OUTSIDE_SHAPE, INSIDE_SHAPE)]
    path = write_parquet(tmp_path / "areas.parquet", {"geometry": [rings[0], None, rings[1]]}, encoding="polygon")
    assert list(read_layer(path).shapes) == [INSIDE_SHAPE]


def test_read_parquet_applies_crs(tmp_path):
    point = shapely.Point(pyproj.Transformer.from_crs(4326, 32619, always_xy=True).transform(-66.19, 18.48))
    path = write_parquet(tmp_path / "a.parquet", {"geometry": [point.wkb]}, crs=pyproj.CRS(32619).to_json_dict())
    assert read_layer(path).to_pixels(GRID)[0].coords[0] == pytest.approx((100, 200))


def test_read_parquet_accepts_plain_table(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"lat": [18.48], "lon": [-66.19]}), tmp_path / "sites.parquet")
    assert list(read_layer(tmp_path / "sites.parquet").shapes) == [shapely.Point(-66.19, 18.48)]


NODES = {3: (18.48, -66.19), 2: (18.48, -66.18), 1: (18.49, -66.18)}
NODE_XML = "".join(f'<node id="{key}" lat="{lat}" lon="{lon}"/>' for key, (lat, lon) in NODES.items())
ROAD_XML = '<way id="7">{}<tag k="highway" v="primary"/><tag k="ford" v="a &quot;b&quot;"/></way>'
REFERENCES = "".join(f'<nd ref="{key}"/>' for key in NODES)
INLINE_NODES = "".join(f'<nd ref="{key}" lat="{lat}" lon="{lon}"/>' for key, (lat, lon) in NODES.items())


@pytest.mark.parametrize(
    "body",
    [NODE_XML + ROAD_XML.format(REFERENCES), ROAD_XML.format(REFERENCES) + NODE_XML, ROAD_XML.format(INLINE_NODES)],
    ids=["nodes first", "ways first", "inline coordinates"],
)
def test_read_xml_resolves_way_nodes(tmp_path, body):
    layer = reader.read_layer(write_text(tmp_path / "map.osm", f"<osm>{body}</osm>"), 1, GRID)
    assert (shapely.get_num_points(layer.shapes[0]), layer.columns["other_tags"]) == (3, [{"ford": 'a "b"'}])


def test_read_xml_closes_facility_polygon(tmp_path):
    way = f'<way id="8">{REFERENCES}<nd ref="3"/><tag k="power" v="substation"/></way>'
    layer = reader.read_layer(write_text(tmp_path / "map.osm", f"<osm>{NODE_XML}{way}</osm>"), 2, GRID)
    assert layer.get_text_column("osm_way_id") == ["8"]


def test_read_xml_rejects_ways_without_nodes(tmp_path):
    path = write_text(tmp_path / "map.osm", f"<osm>{ROAD_XML.format(REFERENCES)}</osm>")
    assert capture_read_error(path).code == "osm_without_nodes"


def encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)


def encode_field(number, value):
    if isinstance(value, int):
        return encode_varint(number << 3) + encode_varint(value)
    return encode_varint(number << 3 | 2) + encode_varint(len(value)) + value


def write_pbf(path, longitude, latitude):
    """Write one node, tagged amenity=clinic."""

    def encode_block(kind, content):
        blob = encode_field(1, content)
        header = encode_field(1, kind) + encode_field(3, len(blob))
        return struct.pack(">I", len(header)) + header + blob

    y, x = (abs(round(degrees * 1e7)) * 2 - (degrees < 0) for degrees in (latitude, longitude))
    node = b"".join(map(encode_field, (1, 2, 3, 8, 9), (2, b"\1", b"\2", y, x), strict=True))
    strings = b"".join(encode_field(1, text) for text in (b"", b"amenity", b"clinic"))
    content = encode_field(1, strings) + encode_field(2, encode_field(1, node))
    path.write_bytes(encode_block(b"OSMHeader", encode_field(4, b"OsmSchema-V0.6")) + encode_block(b"OSMData", content))
    return path


@pytest.mark.parametrize("position", [(-66.19, 18.48), (10, 50)], ids=["on the map", "sample of a distant file"])
def test_read_pbf_parses_tags(tmp_path, position):
    layer = reader.read_layer(write_pbf(tmp_path / f"{UNSAFE_NAME}.osm.pbf", *position), 0, GRID)
    assert layer.columns["other_tags"] == [{"amenity": "clinic"}]


@pytest.mark.parametrize("suffix", [".pbf", ".osm", ".fgb", ".gdb", ".xlsx", ".ods", ".parquet", ".geojsonl"])
def test_read_file_rejects_vrt_content(tmp_path, suffix):
    source = write_ogr(tmp_path / "other.gpkg", [INSIDE_SHAPE], ["Other"])
    text = f'<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>{source}</SrcDataSource></OGRVRTLayer>'
    assert (
        capture_read_error(write_text(tmp_path / f"areas{suffix}", text + "</OGRVRTDataSource>")).code
        == "vector_damaged"
    )


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("tracks.gpx", "", "GPX"),
        ("clinics.xls", "", "Excel 97-2003"),
        ("country.osm.bz2", "", "bzip2"),
        ("areas.json", '{"type": "Topology", "objects": {}, "arcs": []}', "TopoJSON"),
        ("areas.json", '{"geometryType": "esriGeometryPoint", "features": [{"geometry": {"x": 1}}]}', "Esri JSON"),
        ("export.json", '{"version": 0.6, "osm3s": {}, "elements": []}', "Overpass JSON"),
    ],
)
def test_read_layers_names_unsupported_format(tmp_path, name, text, expected):
    with pytest.raises(InputError, match=expected):
        reader.read_layers(write_text(tmp_path / name, text), search_grid=GRID)


def test_read_layers_names_unsupported_format_in_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.writestr("roads.gml", "")
    with pytest.raises(InputError, match="GML"):
        reader.read_layers(tmp_path / "download.zip")


def test_read_file_refuses_view_in_write_ahead_log(tmp_path):
    path = tmp_path / "layer.gpkg"
    pyogrio.raw.write(path, np.array([INSIDE_SHAPE.wkb], object), [], [], geometry_type="Polygon", crs="EPSG:4326")
    with closing(sqlite3.connect(path, autocommit=True)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        for name, statement in {"table": "TABLE notes (note TEXT)", "view": "VIEW elsewhere AS SELECT 1"}.items():
            database.execute(f"CREATE {statement}")
            for suffix in (".gpkg", ".gpkg-wal"):
                shutil.copy(path.with_suffix(suffix), tmp_path / f"{name}{suffix}")
    assert len(read_layer(tmp_path / "table.gpkg").shapes) == 1
    with pytest.raises(InputError, match="virtual tables"):
        read_layers(tmp_path / "view.gpkg")
