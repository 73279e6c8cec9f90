"""Field reports: reading, comparison with the map, road closures, and use as a reference."""

import json

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from shapely import LineString, Point

import floodcore
from floodcore.cli.main import run_command
from floodcore.layers.field_reports import parse_status, read_field_reports
from floodcore.layers.reference.reader import open_reference
from floodcore.results.classes import UNOBSERVED
from tests.support.reports import assert_contains_text, read_pdf_pages
from tests.support.results import FLOOD, write_synthetic_result
from tests.support.scenes import write_geojson_layer

FLOODED_PIXEL, DRY_PIXEL, UNOBSERVED_PIXEL = (20.5, 220.5), (80.5, 220.5), (280.5, 280.5)


@pytest.fixture(scope="module")
def flood_result(result, tmp_path_factory):
    pixel_values = np.zeros((300, 300), "uint8")
    pixel_values[200:240, :40] = FLOOD
    pixel_values[260:, 260:] = UNOBSERVED
    return write_synthetic_result(tmp_path_factory.mktemp("reports") / "run", pixel_values, result, brightness=128)


def write_reports(path, grid, *rows):
    lines = ["{:.7f},{:.7f},{}".format(*map(float, grid.to_lonlat(*pixel)), cells) for pixel, cells in rows]
    path.write_text("\n".join(["Longitude,Latitude,Status,Time,Note", *lines]), "utf-8")
    return path


def write_photo(path, position=None, caption=""):
    exif = Image.Exif()
    exif[Base.ImageDescription] = caption.encode()
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2024:05:06 09:30:00"}
    if position:
        longitude, latitude = ((int(degrees), degrees % 1 * 60, 0) for degrees in map(float, position))
        exif[IFD.GPSInfo] = {
            GPS.GPSLongitude: longitude,
            GPS.GPSLongitudeRef: "E",
            GPS.GPSLatitude: latitude,
            GPS.GPSLatitudeRef: "N",
        }
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 8)).save(path, exif=exif)
    return path


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Flooded", "flooded"), ("not flooded", "dry"), ("ROAD_CLOSED", "road closed"), ("flooded yesterday", None)],
)
def test_parse_status(text, expected):
    assert parse_status(text) == expected


@pytest.mark.parametrize(
    ("pixel", "status", "expected"),
    [
        (FLOODED_PIXEL, "flooded", ("flooded", False)),
        (FLOODED_PIXEL, "dry", ("flooded", True)),
        (DRY_PIXEL, "flooded", ("no flood seen", True)),
        (DRY_PIXEL, "dry", ("no flood seen", False)),
        ((40.5, 220.5), "flooded", ("no flood seen", False)),
        (UNOBSERVED_PIXEL, "flooded", ("not observed", False)),
    ],
)
def test_impact_compares_report_with_map(flood_result, tmp_path, pixel, status, expected):
    path = write_reports(tmp_path / "reports.csv", flood_result.grid, (pixel, f"{status},,"))
    (row,) = floodcore.impact(flood_result, floodcore.Layers(field_reports=path)).field_reports
    assert (row["map_state"], row["disagrees"]) == expected


def test_impact_command_keeps_report_text(flood_result, tmp_path, capsys):
    path = write_reports(tmp_path / "reports.csv", flood_result.grid, (DRY_PIXEL, "flooded,6/5 0930,007"))
    run_command(["impact", str(flood_result.folder), "--field-reports", str(path), "--json"])
    (row,) = json.loads(capsys.readouterr().out)["field_reports"]
    assert (row["time"], row["note"]) == ("6/5 0930", "007")


def test_read_field_reports_rejects_unknown_status(flood_result, tmp_path):
    path = write_reports(tmp_path / "reports.csv", flood_result.grid, (DRY_PIXEL, "dry,,"), (DRY_PIXEL, "muddy,,"))
    with pytest.raises(floodcore.InputError, match='report 2 has the status "muddy". Use flooded, dry or road closed'):
        read_field_reports(path, flood_result.grid)


@pytest.mark.parametrize(
    ("name", "caption", "expected_note"),
    [
        ("a/1.jpg", "Flooded: água", "Flooded: água (1.jpg)"),
        ("a/flooded-1.jpg", "", "flooded-1.jpg"),
        ("flooded/1.JPG", "", "1.JPG"),
    ],
)
def test_read_field_reports_from_photo(flood_result, tmp_path, name, caption, expected_note):
    path = write_photo(tmp_path / name, flood_result.grid.to_lonlat(*DRY_PIXEL), caption)
    write_photo(path.with_name("no-gps.jpg"))
    reports, pixels, warnings = read_field_reports(path.parent, flood_result.grid)
    assert reports == [("flooded", "2024-05-06 09:30:00", expected_note)]
    assert pixels[0] == pytest.approx(DRY_PIXEL, abs=0.1)
    assert [warning.code for warning in warnings] == ["photo_without_position"]


def test_read_field_reports_rejects_photo_without_status(flood_result, tmp_path):
    path = write_photo(tmp_path / "IMG_1.jpg", flood_result.grid.to_lonlat(*DRY_PIXEL))
    with pytest.raises(floodcore.InputError, match="does not say what it shows"):
        read_field_reports(path, flood_result.grid)


@pytest.mark.parametrize(
    ("pixel", "status", "expected_reason"),
    [
        ((153, 150), "road closed", "road reported closed"),
        ((151, 150), "flooded", "road reported closed"),
        ((154, 150), "flooded", "no flood seen on route"),
        ((151, 150), "dry", "no flood seen on route"),
        ((170, 150), "road closed", "no flood seen on route"),
    ],
)
def test_report_closes_road_beyond_its_position(flood_result, tmp_path, pixel, status, expected_reason):
    roads = [LineString([(-20, 50.5), (320, 50.5)]), LineString([(150.5, 50.5), (150.5, 250)])]
    layers = floodcore.Layers(
        roads=write_geojson_layer(tmp_path / "roads.geojson", roads, highway=["primary", "residential"]),
        settlements=write_geojson_layer(
            tmp_path / "towns.geojson", [Point(152, 100), Point(152, 248)], name=["Near", "Far"]
        ),
        field_reports=write_geojson_layer(tmp_path / "reports.geojson", [Point(pixel)], status=[status]),
    )
    reasons = {row["name"]: row["reason"] for row in floodcore.impact(flood_result, layers).access.settlements}
    assert reasons == {"Near": "no flood seen on route", "Far": expected_reason}


def test_open_reference_labels_one_pixel_per_report(flood_result, tmp_path):
    grid = flood_result.grid
    rows = (FLOODED_PIXEL, "flooded,,"), (DRY_PIXEL, "dry,,"), (UNOBSERVED_PIXEL, "road closed,,")
    labels = open_reference(write_reports(tmp_path / "reports.csv", grid, *rows), grid).read(grid.window)
    assert [np.argwhere(labels == label).tolist() for label in (1, 0)] == [[[220, 20]], [[220, 80]]]


def test_report_lists_disagreements(flood_result, tmp_path):
    path = write_reports(tmp_path / "reports.csv", flood_result.grid, (DRY_PIXEL, "flooded,noon,#knee *deep*"))
    floodcore.report(
        flood_result, tmp_path / "briefing.pdf", layers=floodcore.Layers(field_reports=path), on_warning=str
    )
    text = " ".join(read_pdf_pages(tmp_path / "briefing.pdf"))
    assert_contains_text(text, "Field reports that disagree with the map: 1", "#knee *deep*", "Reported flooded")
