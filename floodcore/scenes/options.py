"""Read options, with which a user overrides what would be inferred from the files."""

import math
from dataclasses import dataclass, field, replace

from floodcore.errors import InputError
from floodcore.utils import hashing
from floodcore.utils.dates import Period

SKIP_BAND = "-"
UNITS = ("db", "power", "amplitude", "picture")


@hashing.register_key_name("Override")
@dataclass(frozen=True)
class Override:
    """Read options for the files of one date. Each overrides the value that would be inferred.

    Args:
        units: One of "db", "power", "amplitude" and "picture", in any case.
        bands: A name for each band of a file, in order: "VV", "VH", or "-" to skip it. A mask is "VALID" if 0 marks
            missing data, or "LAYOVER" if 0 marks valid pixels.
        date: The acquisition date, as 2024-05-06, 2024-05 or 2024-05-06/2024-05-08. For several before
            scenes, that of the latest. For a NetCDF file with several dates, the dates to read.
        scale: For packed values: value x scale + offset is in `units`. It replaces the file's own scale.
        offset: See `scale`.

    Example:
        >>> floodcore.Override(units="power", bands=("VH", "VV"))
        >>> floodcore.Override(units="db", scale=30, offset=-25)
    """

    units: str | None = None
    bands: tuple[str, ...] = ()
    date: str | None = None
    scale: float | None = None
    offset: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "date", str(Period.parse(self.date)) if self.date else None)
        object.__setattr__(self, "units", self.units and str(self.units).strip().lower())
        object.__setattr__(self, "bands", tuple(str(name).upper() for name in self.bands or ()))
        if self.units and self.units not in UNITS:
            raise InputError("no_such_units", self.units, names=", ".join(UNITS))
        if self.scale == 0 or not math.isfinite((self.scale or 1) + (self.offset or 0)):
            raise InputError("bad_scale", f"scale {self.scale}, offset {self.offset}")

    @property
    def is_packed(self) -> bool:
        return self.scale is not None or self.offset is not None


@hashing.register_key_name("Reading")
@dataclass(frozen=True)
class Reading:
    """Read options for a pair. Each overrides the value that would be inferred.

    Args:
        pre: For the before scenes.
        post: For the after scene.
        any_order: Allow a before scene that is later than the after scene.

    Example:
        >>> reading = floodcore.Reading(pre=floodcore.Override(units="db"))
        >>> floodcore.detect("before.tif", "after.tif", reading=reading)
    """

    pre: Override = field(default_factory=Override)
    post: Override = field(default_factory=Override)
    any_order: bool = False

    def override_dates(self, pre_date: object, post_date: object) -> Reading:
        """Return a copy with `pre_date` and `post_date` set, where they are not empty."""
        pre, post = (
            replace(override, date=str(date)) if date else override
            for override, date in ((self.pre, pre_date), (self.post, post_date))
        )
        return replace(self, pre=pre, post=post)
