"""Atomic writes and temporary directories."""

import stat
import subprocess
import sys

import pytest

from floodcore.utils import filesystem


@pytest.mark.parametrize(("rename_count", "expected"), [(0, "old"), (1, "old"), (2, "old"), (3, "new"), (4, "new")])
def test_recover_interrupted_writes_after_killed_replace_files(rename_count, expected, tmp_path):
    names, directory = ["a.json", "b.tif"], tmp_path / "run"
    directory.mkdir()
    for name in names:
        (directory / name).write_text("old")
    program = f"""
import itertools, os, pathlib, sys
from floodcore.utils import filesystem
counter = itertools.count()
sys.addaudithook(lambda event, _: event == "os.rename" and next(counter) == {rename_count} and os._exit(1))
with filesystem.replace_files(pathlib.Path(sys.argv[1]), {names}) as staged:
    for name in {names}:
        (staged / name).write_text("new")
"""
    subprocess.run([sys.executable, "-c", program, directory], check=False)
    filesystem.recover_interrupted_writes(tmp_path)
    assert {path.name: path.read_text() for path in directory.iterdir()} == dict.fromkeys(names, expected)


def test_temporary_directory_has_default_permissions(tmp_path):
    """Windows turns the mode 0o700 into an owner-only ACL, which renamed files keep."""
    (tmp_path / "default").mkdir()
    with filesystem.temporary_directory(tmp_path) as directory:
        assert stat.S_IMODE(directory.stat().st_mode) == stat.S_IMODE((tmp_path / "default").stat().st_mode)
