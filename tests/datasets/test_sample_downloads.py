"""Download and verification of the sample scenes."""

import hashlib

import pytest

import floodcore
from floodcore.datasets import samples
from tests.support import servers


def test_sample_files_caches_only_verified_download(tmp_path, monkeypatch):
    monkeypatch.delenv("FLOODCORE_DATA", raising=False)
    monkeypatch.setitem(samples.SAMPLES, "mock", samples.SampleDataset("Mock", "", {"pre": ["mock/a.tif"]}))
    monkeypatch.setitem(samples.CHECKSUMS, "mock/a.tif", hashlib.sha256(b"right").hexdigest())
    with servers.serve_directory(tmp_path) as server:
        monkeypatch.setitem(samples.SOURCE_URLS, "mock", server.url)
        for content, message in ((None, "could not be downloaded"), (b"wrong", "checksum")):
            if content:
                (tmp_path / "a.tif").write_bytes(content)
            with pytest.raises(floodcore.CatalogError, match=message):
                floodcore.sample_files("mock")
        (tmp_path / "a.tif").write_bytes(b"right")
        first = floodcore.sample_files("mock")
    assert floodcore.sample_files("mock") == first


def test_sample_sources_match_real_data(data):
    published = {
        row[0]: row[1:] for row in (line.split("\t") for line in (data / "SOURCES.tsv").read_text().splitlines())
    }
    for name in (name for sample in samples.SAMPLES.values() for names in sample.files.values() for name in names):
        (*url_parts, checksum), (directory, _, file) = published[name], name.rpartition("/")
        assert (f"{samples.SOURCE_URLS[directory]}/{file}", samples.CHECKSUMS[name]) == (
            "https://raw.githubusercontent.com/" + "/".join(url_parts),
            checksum,
        )
