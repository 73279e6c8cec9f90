"""Skip tests whose requirements are absent, or fail them when `FLOODCORE_REQUIRE_ALL` is set, as in CI."""

import importlib
import os
from types import ModuleType
from typing import NoReturn

import pytest


def skip_or_fail(reason: str) -> NoReturn:
    """Skip the current test or module with `reason`, or fail it if `FLOODCORE_REQUIRE_ALL` is set."""
    __tracebackhide__ = True
    if os.environ.get("FLOODCORE_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require_module(name: str) -> ModuleType:
    """Import and return the module `name`. Call `skip_or_fail` if it is not installed."""
    __tracebackhide__ = True
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        skip_or_fail(f"requires the module {name!r}: {error}")
