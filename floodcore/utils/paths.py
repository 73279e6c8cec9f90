"""Locations of bundled resources and of the user's home and data directories."""

import os
from pathlib import Path

import platformdirs

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_bundled_path(name: str) -> Path:
    """Return the path of `name` (`weights`, `pages` or `app.py`): in the package for a wheel, beside it for a clone."""
    wheel_path = PACKAGE_DIRECTORY / "shipped" / name
    return wheel_path if wheel_path.exists() else PACKAGE_DIRECTORY.parent / name


def get_home_directory() -> Path:
    return Path(os.environ.get("FLOODCORE_HOME") or platformdirs.user_data_dir("floodcore")).absolute()


def get_data_directory() -> Path:
    return Path(os.environ.get("FLOODCORE_DATA") or get_home_directory() / "data").absolute()
