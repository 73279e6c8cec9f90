import pytest

from tests.support import grd
from tests.support.requirements import skip_or_fail


@pytest.fixture(scope="session")
def find_real_product(data):
    """A function that returns the zip of real annotations whose name ends with an identifier."""

    def find_product(identifier):
        return next(data.glob(f"grd/S1*_{identifier}.zip"), None) or skip_or_fail(f"requires GRD {identifier}")

    return find_product


@pytest.fixture(scope="session")
def product(tmp_path_factory):
    """A zipped product with land in the west and water in the east. Tests must not modify it."""
    path = tmp_path_factory.mktemp("grd") / "product.zip"
    return grd.write_product(path, grd.get_shore_gamma0, grd.create_bounds())


@pytest.fixture(scope="session")
def dem(tmp_path_factory):
    return grd.write_dem(tmp_path_factory.mktemp("dem") / "dem.tif", grd.create_bounds())
