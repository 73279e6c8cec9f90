"""The inference output for one window."""

from dataclasses import dataclass, field

from floodcore.geo.window import PixelWindow
from floodcore.results.histogram import AreaHistogram
from floodcore.types import Array


@dataclass
class WindowResult:
    """The pixel values and statistics of one `window`, as input to `writer.write_rasters`."""

    window: PixelWindow
    pixel_values: Array
    histogram: AreaHistogram
    labels: Array | None = None
    previews: Array | None = None  # both dates as grayscale, at preview resolution
    cascade_counts: dict[str, int] = field(default_factory=dict)  # cascade counters, summed over windows
    cross_check_counts: Array | None = None  # the two rows of `CrossCheckCounts`, summed over windows
    backscatter_flags: Array | None = None  # the `BackscatterFlag`s of each exclusion cell
