"""Keys that are stored on disk keep their values. The expected values were computed by floodcore 0.3.0."""

import hashlib
import os
from datetime import date
from pathlib import Path

import pytest
from affine import Affine

import floodcore
from floodcore.catalog import http
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.mosaic import MosaicMetadata
from floodcore.geo.grid import Grid
from floodcore.inference import batch
from floodcore.models.leakage import compute_scene_fingerprint
from floodcore.results.metadata import DetectionSettings
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import Drawing
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks import detection
from floodcore.service.workspace import open_workspace
from floodcore.training import scratch
from floodcore.training.configs import PAPER_CONFIG

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
EXPERIMENT_DIRECTORY = STORED_DIRECTORY / "experiment-1"
MODIFIED_NS = 10**18
BATCH_SETTINGS = DetectionSettings(0.5, reading=floodcore.Reading(floodcore.Override(units="db", bands=("VH",))))
MOSAIC_IDENTITY = (
    Catalogue(),
    [("item", "https://example.org/vv.tif")],
    Grid("EPSG:4326", Affine(0.5, 0, 44, 0, -0.25, 36), 1, 1),
    MosaicMetadata("VV", {"RELATIVE_ORBIT": "72"}, 0.1, -9999.0),
    1024,
)


@pytest.mark.parametrize(
    ("identity", "expected"),
    [
        (("https://example.org/tile.zip",), "5e0cb317db59159f9c5dd82d"),
        (("https://example.org/overpass", "query", date(2024, 5, 6)), "5a6113c423253ec8c5b7219c"),
        (MOSAIC_IDENTITY, "2eeccdd2f781c75f082ae00c"),
    ],
)
def test_get_cache_path_matches_release(tmp_path, identity, expected):
    assert http.get_cache_path(tmp_path, "", *identity).name == expected


@pytest.mark.parametrize(
    ("identity", "expected"),
    [
        (("unet", "vh", "tiles", PAPER_CONFIG, "model"), "e9054f8bbf0bbaf3"),
        (("unet", {"vh": PAPER_CONFIG}), "5d18adc2b74a2849"),
    ],
)
def test_get_work_directory_matches_release(identity, expected):
    assert scratch._get_work_directory(*identity).name == expected


def test_read_batch_rows_names_match_release(tmp_path):
    (path := tmp_path / "list.csv").write_text("pre,post,post_date\na.tif,b.tif,\na.tif,b.tif,2024-05-06\n")
    assert [row.name for row in batch.read_batch_rows(path, "otsu")] == ["b-6036ad", "b-4d2114"]


def test_compute_fingerprint_of_model_matches_release():
    row = batch.BatchRow("row", [], [], [], [], str(STORED_DIRECTORY / "model-2"))
    expected = "24148c8565a14b04961042d8c350235ff4a0cd9d38d5fcc1df35f837b4237061"
    assert batch._compute_fingerprint(row, BATCH_SETTINGS) == expected


def test_compute_fingerprint_of_file_matches_release(tmp_path):
    """The fingerprint includes absolute paths, so the hashed text is pinned instead of the digest."""
    (path := tmp_path / "after.tif").write_bytes(b"scene")
    os.utime(path, ns=(0, MODIFIED_NS))
    expected_text = (
        f"([({str(path)!r}, 5, {MODIFIED_NS})], [], 'otsu', (0.5, False, Reading("
        "pre=Override(units='db', bands=('VH',), date=None, scale=None, offset=None), "
        "post=Override(units=None, bands=(), date=None, scale=None, offset=None), any_order=False)), "
        f"[[], [{str(path)!r}], [], []])"
    )
    fingerprint = batch._compute_fingerprint(batch.BatchRow("row", [], [str(path)], [], [], "otsu"), BATCH_SETTINGS)
    assert fingerprint == hashlib.sha256(expected_text.encode()).hexdigest()


@pytest.mark.parametrize(("sample", "expected"), [("simulated-river", "366a16d8d6c9"), ("canoas", "5458baf791d3")])
def test_get_sample_directory_matches_release(monkeypatch, sample, expected):
    monkeypatch.setattr(detection, "SIMULATED_VERSION", 2)  # incremented on purpose, to invalidate cached samples
    model = floodcore.find_model(str(EXPERIMENT_DIRECTORY / "experiment/models/cnn2d-1"))
    assert detection._get_sample_directory(open_workspace(), sample, model).name.rpartition("~")[2] == expected


def test_get_corrected_directory_matches_release():
    polygon = {"type": "Polygon", "coordinates": [[[44, 36], [44.1, 36], [44, 36.1], [44, 36]]]}
    event = FloodEvent(open_workspace(), "event").create(min_patch_ha=0.5, drawings=[Drawing("a", "erase", polygon)])
    run = EventRun(event, "run")
    run.directory.mkdir(parents=True)
    (path := run.directory / "result.json").write_bytes(b"{}")
    os.utime(path, ns=(0, MODIFIED_NS))
    assert run.get_corrected_directory().name == "corrected-06ca5306d2a6"


def test_compute_scene_fingerprint_matches_release():
    scene_pair = floodcore.open_pair(EXPERIMENT_DIRECTORY / "before.tif", EXPERIMENT_DIRECTORY / "after.tif")
    assert compute_scene_fingerprint(scene_pair) == "e39db2b9b33c75be"
