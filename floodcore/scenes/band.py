"""The description of one backscatter band of a file."""

from dataclasses import dataclass, field

from floodcore.types import Array


@dataclass
class BackscatterBand:
    """One band of a granule, with its inferred polarisation, units and encoding."""

    index: int
    sample: Array = field(repr=False)  # usable values, unpacked
    name: str | None = None
    name_source: str = ""
    units: str | None = None
    units_source: str = ""
    likely_units: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    fill_values: tuple[float, ...] = ()  # raw values of an untagged border
    clip_limits: tuple[float, ...] = ()  # unpacked values at which the data was clipped, so may be constant
    is_speckled: bool = False  # False for a synthetic image, in which constant regions are normal
