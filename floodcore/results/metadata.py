"""The metadata schema of result.json. Field names are JSON keys."""

from dataclasses import dataclass, field
from typing import Literal

from floodcore.layers.reference.reader import ReferenceMetadata
from floodcore.messages.catalog import Message
from floodcore.results.classes import DEFAULT_THRESHOLD, PixelClass, build_class_table
from floodcore.scenes.options import Reading
from floodcore.scenes.pair import PairMetadata
from floodcore.utils import hashing


@dataclass(frozen=True)
class DetectionSettings:
    threshold: float = DEFAULT_THRESHOLD
    exact: bool = False
    device: str = "auto"
    window: int = 0  # 0 selects the default; any multiple of 64 gives the same map
    reading: Reading = field(default_factory=Reading)


@dataclass(frozen=True, kw_only=True)
class InputMetadata(PairMetadata):
    reference: ReferenceMetadata | None
    area: list[str]


@dataclass(frozen=True)
class ModelMetadata:
    name: str
    architecture: str
    weights_sha256: str | None
    graded: bool  # whether the output is a probability, rather than binary
    parameters: int
    bytes: int
    own_data_only: bool = False  # trained without the training data of the bundled models


@dataclass(frozen=True)
class CascadeMetadata:
    threshold: float
    share_to_model: float
    checked_pixels: int
    agreement: float | None
    estimated_iou_at_other_thresholds: dict[int, float]  # by percent


@dataclass(frozen=True)
class CrossCheckCounts:
    """Pixel counts from cross-checking a map with the default model, indexed by flood probability from 0 to 100."""

    checked: list[int]
    plainly_dry: list[int]


@hashing.register_key_name("Correction")
@dataclass(frozen=True)
class CorrectionMetadata:
    kind: Literal["area", "slope", "permanent_water", "erase", "min_patch"]
    paths: list[str] = field(default_factory=list)
    max_slope_deg: float | None = None
    min_patch_ha: float | None = None


@dataclass(frozen=True)
class AddedFloodMetadata:
    """One source of flood other than the radar."""

    source: str
    date: str | None
    paths: list[str]
    # The area that it covers, by the radar's pixel value there. In m², or in pixels without a georeference.
    area_by_radar_value: dict[int, float] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.source} ({self.date})" if self.date else self.source


@dataclass(frozen=True, kw_only=True)
class InferenceMetadata:
    """Optional, model-specific metadata of an inference run."""

    precision: str | None = None
    otsu_threshold: float | None = None
    screen: CascadeMetadata | None = None


@dataclass(frozen=True, kw_only=True)
class ResultMetadata(InferenceMetadata):
    title: str
    created: str
    floodcore: str
    model: ModelMetadata
    settings: DetectionSettings
    device: str
    seconds: float
    inputs: InputMetadata
    has_area: bool
    messages: list[Message]  # the warnings, as codes
    corrections: list[CorrectionMetadata] = field(default_factory=list)
    added_flood: list[AddedFloodMetadata] | None = None
    second_opinion: CrossCheckCounts | None = None
    uncorrected_flood_area_km2: float | None = None
    batch: str | None = None  # a fingerprint of the batch inputs, which invalidates the result when it changes

    def compute_added_area(self, threshold: float) -> float:
        """Return the area of added flood that the radar does not map at `threshold`, in m² or else in pixels."""
        class_table = build_class_table(threshold)
        return sum(
            area
            for entry in self.added_flood or ()
            for radar_value, area in entry.area_by_radar_value.items()
            if class_table[radar_value] != PixelClass.FLOOD
        )

    def format_flood_sources(self) -> str:
        return "; ".join(dict.fromkeys(entry.label for entry in self.added_flood or ()))
