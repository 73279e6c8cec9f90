"""rasterio's NotGeoreferencedWarning is suppressed for floodcore's own files only."""

import subprocess
import sys

import numpy as np

import floodcore
from tests.support.scenes import write_image


def test_import_adds_no_rasterio_filter():
    program = "import warnings, floodcore; floodcore.detect; print(warnings.filters)"
    assert (
        b"NotGeoreferenced"
        not in subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    )


def test_detect_emits_no_georeference_warning(flood, tmp_path, recwarn):
    area = write_image(tmp_path / "area.tif", np.ones(flood.truth.shape, "uint8"), georeference={})
    recwarn.clear()
    floodcore.detect(flood.before, flood.after, tmp_path / "run", area=area)
    assert [warning for warning in recwarn if "Georeferenced" in warning.category.__name__] == []
