"""The interface of one date of a pair: backscatter that can be read by window on any grid."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Protocol

from floodcore.geo.grid import Grid
from floodcore.geo.window import PixelWindow
from floodcore.scenes.autodetect.filenames import Acquisition
from floodcore.types import Array


class PixelStatus(IntEnum):
    OBSERVED = 0
    NO_DATA = 1
    LAYOVER_OR_SHADOW = 2


class BackscatterBlock(NamedTuple):
    backscatter: Array  # float32 (band, row, column) in dB, or 0 to 255 for an 8-bit image; undefined if unobserved
    status: Array  # uint8 (row, column) of PixelStatus

    @property
    def observed(self) -> Array:
        return self.status == PixelStatus.OBSERVED.value


@dataclass(frozen=True)
class BandMetadata:
    """How a band was read. The `*_from` fields name the evidence: "you", "metadata", "name" or "values"."""

    file: str
    band: int
    polarisation: str
    polarisation_from: str
    units: str
    units_from: str
    nodata: str | None
    masks: list[str]
    scale: float = 1.0  # the stored value x scale + offset is in `units`
    offset: float = 0.0


@dataclass(frozen=True)
class SourceMetadata:
    """The description of a source that is stored in a result."""

    name: str
    paths: list[str]  # none for data in memory
    date: str | None  # a `Period`; for a composite, the latest date
    relative_orbit: int | None
    direction: str | None
    simulated: bool
    width: int
    height: int
    pixel_m: float | None
    bands: list[BandMetadata]
    ignored: list[str]
    baseline: list[str | None] = field(default_factory=list)  # the date of each of its scenes, if it has several
    preprocessed_from: list[str] = field(default_factory=list)  # the raw GRD products that floodcore preprocessed


class BackscatterSource(Protocol):
    """A `Scene` from files or arrays, or a `MedianComposite` of several scenes."""

    @property
    def name(self) -> str: ...

    @property
    def grid(self) -> Grid: ...

    @property
    def bands(self) -> tuple[str, ...]:
        """The available polarisations (VV, VH), or the single band of an 8-bit image."""

    @property
    def acquisition(self) -> Acquisition: ...

    @property
    def metadata(self) -> SourceMetadata: ...

    @property
    def row_bytes(self) -> int:
        """The bytes decoded per row in striped files, which does not depend on the width of the window."""

    def read(self, grid: Grid, window: PixelWindow, bands: tuple[str, ...]) -> BackscatterBlock:
        """Read `bands` in `window` of `grid`. A pixel is observed only if it is observed in every band."""
