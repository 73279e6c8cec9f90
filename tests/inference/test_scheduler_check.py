"""Validation of a Dask cluster before detection."""

import subprocess
import sys

import pytest

import floodcore
from tests.support import servers
from tests.support.requirements import require_module


def test_detect_rejects_scheduler_without_floodcore(pair, tmp_path):
    require_module("distributed")
    port = servers.find_free_port()
    local_flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    launcher_code = "import runpy, sys; sys.modules['floodcore'] = None; runpy.run_module('dask', run_name='__main__')"
    dask = [sys.executable, "-c", launcher_code]
    with (
        servers.run_process([*dask, "scheduler", "--port", port, *local_flags], port, stderr=subprocess.DEVNULL),
        servers.run_process([*dask, "worker", address, "--no-nanny", *local_flags], stderr=subprocess.DEVNULL),
        pytest.raises(floodcore.InputError) as error_info,
    ):
        floodcore.detect(**pair, out=tmp_path / "run", model="otsu", scheduler=address)
    assert error_info.value.code == "scheduler_lacks_floodcore"
