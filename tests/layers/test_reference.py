"""Reference flood maps in each format and provider convention."""

import sqlite3

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine

import floodcore
from floodcore.geo.geometry import to_world
from floodcore.geo.grid import Grid
from floodcore.layers.reference.reader import open_reference
from tests.support.scenes import (
    UTM,
    read_flood_classes,
    to_lonlat_geojson,
    write_geojson_layer,
    write_image,
    zip_directory,
)

GRID = Grid(UTM["crs"], UTM["transform"], 420, 300)
SHAPE = shapely.box(30, 60, 150, 120) - shapely.box(60, 75, 90, 90)
FLOOD_MASK = np.zeros((300, 420), "int8")
FLOOD_MASK[60:120, 30:150], FLOOD_MASK[75:90, 60:90] = 1, 0


def read_labels(paths):
    return open_reference(paths, GRID).read(GRID.window)


def write_vector_layer(path, shapes, crs="EPSG:3857", **columns):
    path.parent.mkdir(exist_ok=True)
    values = [np.array(column, object) for column in columns.values()]
    pyogrio.raw.write(
        str(path),
        shapely.to_wkb(to_world(np.array(shapes), GRID, crs)),
        values,
        list(columns),
        geometry_type="Polygon",
        crs=crs,
    )
    return path


def write_kml(path):
    outer, inner = (" ".join(f"{x},{y},0" for x, y in ring) for ring in to_lonlat_geojson(SHAPE)["coordinates"])
    rings = (
        f"<{ring_type}BoundaryIs><LinearRing><coordinates>{ring}</coordinates></LinearRing></{ring_type}BoundaryIs>"
        for ring_type, ring in (("outer", outer), ("inner", inner))
    )
    path.write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark><Polygon>{"".join(rings)}</Polygon></Placemark></kml>'
    )
    return path


REFERENCE_WRITERS = {
    "0/1": lambda directory: write_image(directory / "r.tif", FLOOD_MASK),
    "0/1 as floats": lambda directory: write_image(directory / "r.tif", FLOOD_MASK.astype("float32")),
    "0/1 with nodata 0": lambda directory: write_image(directory / "r.tif", FLOOD_MASK, nodata=0),
    "1 and NaN": lambda directory: write_image(directory / "r.tif", np.where(FLOOD_MASK, 1, np.nan)),
    "1 and nodata": lambda directory: write_image(
        directory / "r.tif", np.where(FLOOD_MASK, 1, 255).astype("uint8"), nodata=255
    ),
    "depths as a column": lambda directory: write_geojson_layer(directory / "r.geojson", [SHAPE], value=[0.4]),
    "0/255 picture": lambda directory: write_image(
        directory / "r.png", FLOOD_MASK.astype("uint8") * 255, georeference={}
    ),
    "another grid": lambda directory: write_image(
        directory / "r.tif", FLOOD_MASK[::3, ::3], georeference=UTM | {"transform": UTM["transform"] @ Affine.scale(3)}
    ),
    "GeoJSON": lambda directory: write_geojson_layer(directory / "r.geojson", [SHAPE]),
    "GeoJSON in UTM": lambda directory: write_vector_layer(directory / "r.geojson", [SHAPE], UTM["crs"]),
    "GeoPackage": lambda directory: write_vector_layer(directory / "r.gpkg", [SHAPE]),
    "zipped GeoPackage": lambda directory: zip_directory(
        write_vector_layer(directory / "r" / "r.gpkg", [SHAPE]).parent
    ),
    "zipped shapefile": lambda directory: zip_directory(
        write_vector_layer(directory / "r" / "crue été.shp", [SHAPE]).parent
    ),
    "KML": lambda directory: write_kml(directory / "r.kml"),
}


@pytest.mark.parametrize("form", REFERENCE_WRITERS)
def test_open_reference_format(form, tmp_path):
    assert np.array_equal(read_labels(REFERENCE_WRITERS[form](tmp_path)), FLOOD_MASK)


@pytest.mark.parametrize("form", REFERENCE_WRITERS)
def test_open_aoi_format(form, pair, tmp_path):
    path = REFERENCE_WRITERS[form](tmp_path)
    result = floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", "unspider", pair["reference"], area=path)
    assert np.array_equal(read_flood_classes(result) != 255, FLOOD_MASK[60:120, 30:150] == 1)
    assert result.grid.transform == GRID.transform @ Affine.translation(30, 60)
    assert result.figures.unobserved_share == 0
    assert sum(result.metrics[count] for count in ("tp", "fp", "fn", "tn")) == FLOOD_MASK.sum()


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([-1, 0, 1, 1], "int16", [-1, 0, 2, 2]),
        ([0, 1, 2, 3], "uint8", [0, 0, 1, -1]),
        ([0, 1, 255, 0], "uint8", [0, 1, -1, 0]),
    ],
    ids=["Sen1Floods11", "Kuro Siwo", "GFM"],
)
def test_open_reference_raster_conventions(values, dtype, expected, tmp_path):
    assert (
        read_labels(write_image(tmp_path / "r.tif", np.tile(np.array(values, dtype), (300, 105))))[0, :4].tolist()
        == expected
    )


def test_open_reference_floodcore_map(pair, result, tmp_path):
    assert (
        floodcore.detect(pair["pre"], pair["post"], tmp_path / "run", reference=result.folder / "flood.tif").metrics[
            "iou"
        ]
        == 1
    )


def test_open_reference_ems_unlabelled_areas(tmp_path):
    stem = tmp_path / "EMSR1" / "EMSR1_AOI01_DEL_PRODUCT"
    write_vector_layer(
        stem.with_name(f"{stem.name}_observedEventA_v1.shp"),
        [SHAPE, shapely.box(0, 0, 20, 20)],
        notation=["Flooded area", "Flood trace"],
    )
    write_vector_layer(stem.with_name(f"{stem.name}_areaOfInterestA_v1.shp"), [shapely.box(0, 0, 200, 300)])
    write_vector_layer(stem.with_name(f"{stem.name}_hydrographyA_v1.shp"), [shapely.box(0, 200, 420, 230)])
    expected = FLOOD_MASK.copy()
    expected[:, 200:], expected[:20, :20] = -1, -1
    assert np.array_equal(read_labels(zip_directory(stem.parent)), expected)


def test_open_reference_rejects_invalid_input(tmp_path):
    with sqlite3.connect(view_path := write_vector_layer(tmp_path / "view.gpkg", [SHAPE])) as database:
        database.execute("CREATE VIEW elsewhere AS SELECT 1")
    (no_crs_path := write_vector_layer(tmp_path / "bare" / "r.shp", [SHAPE])).with_suffix(".prj").unlink()
    cases = {
        "outside the scenes": write_geojson_layer(tmp_path / "far.geojson", [shapely.box(9000, 0, 9100, 90)]),
        "no known convention": write_image(tmp_path / "r.tif", FLOOD_MASK * 7),
        "cannot be placed": write_image(tmp_path / "r.png", FLOOD_MASK[:99].astype("uint8"), georeference={}),
        "no coordinate system": no_crs_path,
        "virtual tables": view_path,
        "follow no known": write_image(tmp_path / "12.tif", FLOOD_MASK + 1),
        "which polygons are flood": write_geojson_layer(tmp_path / "dn.geojson", [SHAPE, SHAPE], DN=[1, 2]),
    }
    for cause, path in cases.items():
        with pytest.raises(floodcore.InputError, match=cause):
            read_labels(path)


@pytest.mark.parametrize(
    "column",
    [
        {"flood": [1, 0]},
        {"DN": [255, 0]},
        {"id": [1, 2], "gridcode": [1.0, 0.0]},
        {"flooded": ["Y", "N"]},
        {"label": ["Flooded", "dry"]},
        {"class": ["flood", "Non-flood"]},
        {"status": ["inundated", "not_flooded"]},
    ],
    ids=str,
)
def test_open_reference_label_column(tmp_path, column):
    expected = FLOOD_MASK.copy()
    expected[:, 200:] = -1
    assert np.array_equal(
        read_labels(write_geojson_layer(tmp_path / "r.geojson", [SHAPE, shapely.box(0, 0, 200, 300)], **column)),
        expected,
    )


@pytest.mark.parametrize(
    ("flooded", "mapped"), [("FloodExtent", "AnalysisExtent"), ("aoi1_water", "flood_aoi"), ("polygons", "boundary")]
)
def test_open_reference_mapped_area_layer(tmp_path, flooded, mapped):
    write_geojson_layer(tmp_path / f"{flooded}.geojson", [SHAPE])
    write_geojson_layer(tmp_path / f"{mapped}.geojson", [shapely.box(0, 0, 200, 300)])
    assert np.array_equal(read_labels(tmp_path), np.where(np.arange(420) < 200, FLOOD_MASK, -1))


@pytest.mark.parametrize("form", ["beside a raster", "in the same layer", "as an image footprint"])
def test_open_reference_outline_is_not_flood(tmp_path, form):
    outline = shapely.box(0, 0, 200, 300)
    if form == "beside a raster":
        paths = [
            write_image(tmp_path / "mask.tif", FLOOD_MASK),
            write_geojson_layer(tmp_path / "aoi.geojson", [outline]),
        ]
    elif form == "in the same layer":
        paths = write_geojson_layer(tmp_path / "r.geojson", [outline, SHAPE], folder=["AnalysisExtent", "FloodExtent"])
    else:
        layers = {"areaOfInterestA": shapely.box(0, 0, 420, 300), "imageFootprintA": outline, "observedEventA": SHAPE}
        paths = [write_geojson_layer(tmp_path / f"EMSR1_{name}.geojson", [shape]) for name, shape in layers.items()]
    assert np.array_equal(read_labels(paths), np.where(np.arange(420) < 200, FLOOD_MASK, -1))


def get_error_code(paths):
    with pytest.raises(floodcore.InputError) as caught:
        read_labels(paths)
    return caught.value.code


@pytest.mark.parametrize(
    ("event", "area", "footprint", "column"),
    [
        ("crisis_information_poly", "area_of_interest", "sensor_metadata", "interpret"),
        ("observed_event_a", "area_of_interest_a", "image_footprint_a", "notation"),
        ("observedEventA_r1_v1", "areaOfInterestA_r1_v1", "imageFootprintA_r1_v1", "notation"),
    ],
)
@pytest.mark.parametrize("with_image", [True, False])
def test_open_reference_ems_naming_conventions(tmp_path, event, area, footprint, column, with_image):
    def write_ems_layer(layer, shapes, **columns):
        return write_vector_layer(tmp_path / f"EMSR9_01TOWN_DEL_v1_{layer}.shp", shapes, **columns)

    write_ems_layer(area, [shapely.box(0, 0, 200, 300)])
    write_ems_layer("hydrography_a", [shapely.box(0, 200, 420, 230)])
    write_ems_layer("built_up_a", [shapely.box(5, 5, 20, 20)])
    assert get_error_code(tmp_path) == "ems_without_event"
    write_ems_layer(event, [SHAPE], **{column: ["Flooded Area"]})
    parts = {"Not Analysed - No data": shapely.box(100, 0, 420, 300)}
    parts |= {"Image Footprint": shapely.box(0, 0, 420, 250)} if with_image else {}
    write_ems_layer(footprint, list(parts.values()), obj_type=list(parts))
    expected = FLOOD_MASK.copy()
    expected[:, 100:] = -1
    expected[250 if with_image else 300 :] = -1
    assert np.array_equal(read_labels(tmp_path), expected)


def test_open_reference_rejects_two_ems_products(tmp_path):
    for product in ("PRODUCT", "MONIT01"):
        write_vector_layer(
            tmp_path / f"EMSR9_AOI01_DEL_{product}_observedEventA_v1.shp", [SHAPE], notation=["Flooded area"]
        )
    assert get_error_code(tmp_path) == "several_references"


@pytest.mark.parametrize(
    "names",
    [
        ("ENSEMBLE_FLOOD", "ENSEMBLE_EXCLAYER", "REFERENCE_WATER_OUT", "ENSEMBLE_OBSWATER", "ENSEMBLE_UNCERTAINTY"),
        ("ensemble_flood_extent", "exclusion_mask", "reference_water_mask", "advisory_flags", "ensemble_likelihood"),
    ],
)
def test_open_reference_gfm_directory(tmp_path, names):
    excluded, water = np.zeros((2, 300, 420), "uint8")
    excluded[200:] = 1
    excluded[:, 400:] = 255
    water[:20] = 2
    layers = (FLOOD_MASK, excluded, water, np.ones_like(FLOOD_MASK), FLOOD_MASK * 80)
    paths = [
        write_image(tmp_path / f"{name}_20230907T162412.tif", values.astype("uint8"))
        for name, values in zip(names, layers, strict=True)
    ]
    assert np.array_equal(read_labels(tmp_path), np.where((excluded == 1) | (water > 0), -1, FLOOD_MASK))
    assert get_error_code(paths[1]) == "gfm_without_flood"
    write_image(tmp_path / f"{names[0]}_20230919T162412.tif", FLOOD_MASK)
    assert get_error_code(tmp_path) == "several_references"


@pytest.mark.parametrize("form", ["swath edge", "collar", "all"])
def test_open_reference_ambiguous_nodata(tmp_path, form):
    y, x = np.mgrid[:300, :420]
    nodata_mask = {
        "swath edge": x + 0.2 * y > 300,
        "collar": np.hypot(y - 150, x - 210) > 120 + 20 * np.sin(x / 9),
        "all": x >= 0,
    }[form]
    values = nodata_mask.astype("uint8") * 255
    assert get_error_code(write_image(tmp_path / "clip.tif", values)) == "flood_or_no_data"
    for unambiguous_path in (
        write_image(tmp_path / "a.tif", values, nodata=255),
        write_image(tmp_path / "ENSEMBLE_FLOOD.tif", values),
    ):
        assert np.array_equal(read_labels(unambiguous_path), np.where(nodata_mask, -1, 0))


def test_open_reference_255_is_flood(flood, tmp_path):
    values = flood.truth.astype("uint8") * 255
    assert np.array_equal(read_labels(write_image(tmp_path / "truth.tif", values)), flood.truth)


def test_open_reference_255_is_nodata_on_equi7(flood, tmp_path):
    values = flood.truth.astype("uint8") * 255
    equi7 = Grid("EPSG:27704", Affine(20, 0, 5_400_000, 0, -20, 900_000), 420, 300)
    clip = write_image(tmp_path / "clip.tif", values, georeference={"crs": equi7.crs, "transform": equi7.transform})
    assert np.array_equal(open_reference(clip, equi7).read(equi7.window), np.where(flood.truth, -1, 0))
