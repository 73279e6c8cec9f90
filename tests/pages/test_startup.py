"""The server opens its port before the slow imports."""

import subprocess
import sys

from tests.support.servers import ROOT


def test_app_module_imports_no_slow_package():
    script = "import app, sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "streamlit" in modules and not {"floodcore.service", "rasterio", "pandas", "folium"} & set(modules)
