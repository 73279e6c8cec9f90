"""Cleanup after an export whose process was killed."""

import subprocess
import sys

import floodcore
from floodcore.utils import filesystem


def test_export_removes_partial_file_of_killed_process(result, tmp_path):
    code = "import os, sys, pathlib; from floodcore.utils.filesystem import atomic_file\n"
    code += "with atomic_file(pathlib.Path(sys.argv[1])) as path: path.write_text('half'); os._exit(1)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "flood.png"])
    assert filesystem.get_directory_size_bytes(tmp_path) == 4
    assert [floodcore.export(result, tmp_path / "flood.png")] == list(tmp_path.iterdir())
