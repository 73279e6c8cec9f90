"""The real data that simulated scenes are built from."""

from dataclasses import dataclass, field

from floodcore.types import Array

UNCERTAIN_LABEL = 0.5


@dataclass(frozen=True)
class SiteTimeSeries:
    """Real backscatter of one site on one or more dates, with no flood between them."""

    name: str
    backscatter_db: Array  # (date, band, row, column), with VV and perhaps VH
    water: Array  # 1, 0 or UNCERTAIN_LABEL
    is_averaged: bool = False  # a temporal mean with little speckle
    is_coarse: bool = False  # 20 or 30 m pixels
    weight: float = 1.0  # relative sampling probability
    is_urban: bool = False  # mostly built up, so that it can texture a simulated town


@dataclass
class SimulationAssets:
    """Real sites, textures and flood masks for the simulator. If they are empty, scenes are fully procedural."""

    sites: list[SiteTimeSeries] = field(default_factory=list)
    textures: list[Array] = field(default_factory=list)  # 8-bit radar images
    masks: list[Array] = field(default_factory=list)  # extents of real floods
