"""Operator settings, read from the environment variables that `floodcore app` sets from its flags."""

import os
from dataclasses import dataclass
from pathlib import Path

from floodcore.catalog.endpoints import PLANETARY_COMPUTER


@dataclass(frozen=True)
class AppSettings:
    is_workshop: bool
    scene_directory: Path | None  # scenes may be opened from here
    catalog: str
    quota_gb: float
    lifetime_hours: float

    @property
    def max_tuning_duration_s(self) -> int:
        return 120 if self.is_workshop else 3600


def get_settings() -> AppSettings:
    scene_directory = os.environ.get("FLOODCORE_FOLDER")
    return AppSettings(
        os.environ.get("FLOODCORE_WORKSHOP", "") not in ("", "0"),
        Path(scene_directory).resolve() if scene_directory else None,
        os.environ.get("FLOODCORE_CATALOG") or PLANETARY_COMPUTER,
        float(os.environ.get("FLOODCORE_QUOTA_GB", 2)),
        float(os.environ.get("FLOODCORE_LIFETIME_HOURS", 24)),
    )
