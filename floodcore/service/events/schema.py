"""The schema of event.json. Field names are its JSON keys."""

from dataclasses import dataclass, field
from typing import Any, Literal

from floodcore.analysis.corrections import Corrections
from floodcore.layers.config import LayerChoices
from floodcore.models.architectures import PAPER_MODELS
from floodcore.results.classes import DEFAULT_THRESHOLD
from floodcore.scenes.options import Reading
from floodcore.training.configs import DEFAULT_SAMPLE_COUNT, PAPER_CONFIG
from floodcore.utils import hashing

EVENT_FORMAT_VERSION = 1
STATE_FILENAME = "event.json"
UPLOADS_DIRECTORY_NAME = "files"  # the event's subdirectory for uploaded and fetched files

SCENE_ROLES = ("pre", "post", "reference")
LOGO_ROLE = "logo"
TUNING_ROLE = "tuning_reference"
DATASET_ROLE = "dataset"

DrawingLabel = Literal["area", "erase", "flooded", "dry", "added_flood"]


@hashing.register_key_name("Drawing")
@dataclass(frozen=True)
class Drawing:
    id: str
    label: DrawingLabel
    geometry: dict[str, Any]  # GeoJSON: in degrees, or in pixels without a georeference

    def to_feature(self) -> dict[str, Any]:
        return {"type": "Feature", "geometry": self.geometry, "properties": {"label": self.label}}


@dataclass(frozen=True)
class FloodSourceState:
    pass_role: str  # from `flood_sources.get_upload_role`, which identifies the pass
    source: str = ""
    date: str | None = None


@dataclass(frozen=True)
class TunedModelRef:
    model: str
    map_id: str  # the map whose scenes were chosen for the tuning


@dataclass(frozen=True)
class ExperimentOptions:
    models: tuple[str, ...] = PAPER_MODELS
    samples: int = DEFAULT_SAMPLE_COUNT
    epochs: int = PAPER_CONFIG.epochs
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class EventState:
    """The contents of event.json. Paths inside the event's directory are relative to it; others are absolute."""

    format: int = EVENT_FORMAT_VERSION
    created: str
    title: str = ""
    sample: str | None = None
    maps: dict[str, list[str]] = field(default_factory=dict)  # oldest first: each map's id, and the files that it read
    files: dict[str, list[str]] = field(default_factory=dict)  # by role. Scenes are here only until they are mapped
    sidecars: dict[str, list[str]] = field(default_factory=dict)  # of an imported file; they are kept while it is used
    reading: Reading = field(default_factory=Reading)  # of the scenes that are not mapped yet
    choices: LayerChoices = field(default_factory=LayerChoices)
    threshold: float = DEFAULT_THRESHOLD
    min_patch_ha: float = 0.0
    max_slope_deg: float = Corrections.max_slope_deg  # it applies once there is a DEM. 0 is off
    use_water: bool = False
    drawings: list[Drawing] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)  # ids of undone drawings, which an open page may resend
    flood_sources: dict[str, FloodSourceState] = field(default_factory=dict)  # by drawing id or by file role
    tuned: TunedModelRef | None = None
    experiment: ExperimentOptions | None = None  # the options of the last experiment started
    compared_models: list[str] | None = None  # the selection on the Compare page
    agency: str = ""  # the issuer of the briefing
    note: str = ""  # for the first page of the briefing
