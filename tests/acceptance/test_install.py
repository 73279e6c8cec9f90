"""Installation from a wheel and from git, run from another directory with this environment's dependencies."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.support import servers
from tests.support.app_client import AppClient
from tests.support.requirements import require_module, skip_or_fail


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(source, pair, tmp_path, home):
    require_module("hatchling")
    pip, target = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"], tmp_path / "site"
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, servers.ROOT], check=True)
        (origin,) = tmp_path.glob("*.whl")
        assert sum(member.file_size for member in zipfile.ZipFile(origin).infolist()) < 40e6
    elif (servers.ROOT / ".git").exists():
        origin = f"git+{servers.ROOT.as_uri()}"
    else:
        skip_or_fail("requires a git checkout")
    subprocess.run([*pip, "install", *offline, "--target", target, origin], check=True)
    command = [target / "bin" / "floodcore"]
    process_options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    program = "import floodcore; print(floodcore.find_model('otsu').directory)"
    model_directory = subprocess.check_output([sys.executable, "-c", program], text=True, **process_options)
    assert model_directory.startswith(str(target))
    subprocess.run(
        [*command, "detect", "--pre", pair["pre"], "--post", pair["post"], "--out", "run"],
        check=True,
        **process_options,
    )
    assert (tmp_path / "run" / "flood.tif").exists()
    with servers.run_app(home, command=command, cwd=tmp_path, PYTHONPATH=str(target)) as app:
        client = AppClient(app.url).run_page()
        assert client.load_map() and not client.errors
