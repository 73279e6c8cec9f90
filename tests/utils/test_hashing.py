"""Digests and file signatures."""

import hashlib
import os
from dataclasses import dataclass

import pytest

from floodcore.utils import hashing


@hashing.register_key_name("Stored", renamed="original")
@dataclass
class RenamedRecord:
    renamed: object


@pytest.mark.parametrize("value", [(), ("a",), [1, 2.0, None], {"a": [(1, "b")], 2: {}}, "it's"])
def test_format_key_matches_repr_of_builtins(value):
    assert hashing.format_key(value) == repr(value)


def test_format_key_uses_registered_names_when_nested():
    value = {"a": [RenamedRecord((RenamedRecord(1),))]}
    assert hashing.format_key(value) == "{'a': [Stored(original=(Stored(original=1),))]}"


def test_hash_file_returns_sha256(tmp_path):
    (path := tmp_path / "file").write_bytes(b"content")
    assert hashing.hash_file(path) == hashlib.sha256(b"content").hexdigest()


def test_get_file_signatures_omits_missing_files(tmp_path):
    (path := tmp_path / "file").write_bytes(b"content")
    os.utime(path, ns=(0, 10**18))
    assert hashing.get_file_signatures([tmp_path / "missing", path]) == [(7, 10**18)]
