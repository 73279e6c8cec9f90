import pkgutil
from pathlib import Path

import pytest

from floodcore.exports.formats import DOWNLOAD_CONTENTS, DOWNLOAD_GROUPS, EXPORT_FORMATS


@pytest.mark.parametrize("suffix", EXPORT_FORMATS)
def test_export_formats_writer_resolves(suffix):
    assert callable(pkgutil.resolve_name(EXPORT_FORMATS[suffix].writer))


@pytest.mark.parametrize(("filename", "content"), DOWNLOAD_CONTENTS.items())
def test_download_contents_are_exportable(filename, content):
    assert content in EXPORT_FORMATS[Path(filename).suffix].contents


@pytest.mark.parametrize(
    ("provided_layers", "has_reference", "is_georeferenced", "expected"),
    [
        ((), False, False, set()),
        ((), True, False, {"errors.png", "errors.tif"}),
        (("dem", "roads"), False, False, {"depth.tif", "roads.csv", "settlements.csv"}),
        (
            (),
            False,
            True,
            {"hidden.tif", "places.csv", "flood.qgz", "flood.gpkg", "shapefiles.zip", "flood.geojson", "flood.kml"},
        ),
    ],
)
def test_is_available_follows_requirements(provided_layers, has_reference, is_georeferenced, expected):
    unconditional = {"map.html", "flood.png", "flood.tif", "probability.tif", "summary.csv", "patches.csv"}
    available = {
        download.filename
        for downloads in DOWNLOAD_GROUPS.values()
        for download in downloads
        if download.is_available(provided_layers, has_reference, is_georeferenced)
    }
    assert available == unconditional | expected
