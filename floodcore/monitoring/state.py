"""The schemas of area.json and monitor.json, whose keys are the field names, and the directory of each area."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.endpoints import DEFAULT_COLLECTION
from floodcore.errors import InputError
from floodcore.messages.catalog import Message
from floodcore.monitoring.config import AreaConfig, MonitorConfig
from floodcore.utils import filesystem, hashing, serialization

FORMAT_VERSION = 1
AREA_STATE_FILENAME = "area.json"
SCENES_DIRECTORY_NAME = "scenes"
MONITOR_STATE_DIRECTORY_NAME = ".state"
MAX_SLUG_CHARACTERS = 40
LOCK_TIMEOUT_S = 600

# "reference": before `since`, examined only as a baseline. "no_baseline": retried when its track has a baseline.
PassStatus = Literal["mapped", "reference", "no_baseline", "unusable"]


@dataclass(kw_only=True)
class Alert:
    """The cause of an alert, its text and its delivery."""

    new_flood_km2: float
    new_people: float | None = None  # only if this count raised the alert
    new_check_first_people: float | None = None  # likewise
    key_messages: list[str] = field(default_factory=list)  # of the briefing
    briefing: str | None = None  # a path relative to the area's directory, once the PDF is written
    delivered_channels: list[str] = field(default_factory=list)
    is_delivered: bool = False  # to every channel


@dataclass(kw_only=True)
class PassRecord:
    """One satellite pass over an area. It is replaced by a later revision if more slices reach the catalogue."""

    time: datetime
    track: int  # 1-based, in order of first appearance. Passes of one track have the same viewing geometry
    orbit: int | None
    direction: str | None
    footprint: str  # WKT in degrees, within the area
    coverage: float  # the fraction of the area that the catalogue's items cover
    scene: str  # the name of its directory in scenes/, which may have been deleted
    collection: str = DEFAULT_COLLECTION  # of `scene`
    status: PassStatus
    revision: int = 1
    is_dry: bool | None = None  # only a dry pass can be in a baseline. None if undecided
    flood_area_km2: float | None = None  # for "no_baseline", from a comparison with another track
    observed_fraction: float = 0.0  # of `footprint`
    people: float | None = None  # on flooded pixels
    check_first_people: float = 0.0
    baseline: list[str] = field(default_factory=list)  # the `scene` of each pass that it was compared with
    alerted_mask: str | None = None  # the name of a file in alerted/: the water that had been alerted after this pass
    alerted_check_first_people: float = 0.0
    is_alerted: bool = False  # whether this revision or an earlier one raised an alert
    is_alert_new: bool = False  # whether an alert was raised since the pass was last reported
    alerts: list[Alert] = field(default_factory=list)
    is_reported: bool = False  # whether a run has returned its row

    @property
    def day(self) -> date:
        return self.time.date()

    @property
    def key(self) -> str:
        return f"{self.time:%Y-%m-%d_%H%M%S}"


@dataclass(kw_only=True)
class AreaState:
    format: int = FORMAT_VERSION
    id: str  # also the id of the area's event in the app
    name: str
    former_names: list[str] = field(default_factory=list)
    config_name: str  # several monitor files can share an output directory
    location_key: str
    bbox: BoundingBox
    search_from: date | None = None  # the next search starts no later, because a pass from then is unprocessed
    since: date | None = None  # of the last complete search
    passes: list[PassRecord] = field(default_factory=list)  # oldest first
    layer_warnings: dict[str, list[Message]] = field(default_factory=dict)  # by layer, from its download

    @property
    def mapped_passes(self) -> list[PassRecord]:
        return [record for record in self.passes if record.status == "mapped"]


@dataclass(kw_only=True)
class Failure:
    """Consecutive failed runs of one area or channel."""

    first_time: datetime
    run_count: int
    message: Message


@dataclass(kw_only=True)
class MonitorState:
    format: int = FORMAT_VERSION
    last_run: datetime | None = None
    area_failures: dict[str, Failure] = field(default_factory=dict)  # by area name
    channel_failures: dict[str, Failure] = field(default_factory=dict)  # by environment variable
    notified: dict[str, dict[str, datetime]] = field(default_factory=dict)  # by channel, then by problem


def _read_state[State](path: Path, state_type: type[State]) -> State:
    try:
        data = filesystem.read_json(path)
        if data["format"] > FORMAT_VERSION:
            raise InputError("monitor_state_newer", path)
        return serialization.from_json(data, state_type)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError("monitor_state_damaged", path) from error


@contextlib.contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    """Hold the file lock `path`, which the operating system releases if the process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(LOCK_TIMEOUT_S)
    except Timeout as error:
        raise InputError("monitor_busy", path.parent, minutes=LOCK_TIMEOUT_S / 60) from error
    with lock:
        yield


def get_monitor_state_path(config: MonitorConfig) -> Path:
    return config.output_directory / MONITOR_STATE_DIRECTORY_NAME / f"{config.path.name}.json"


def read_monitor_state(config: MonitorConfig) -> MonitorState:
    """Return the state of `config`. A damaged one counts as empty: it holds no pass and no alert."""
    with contextlib.suppress(InputError):
        return _read_state(get_monitor_state_path(config), MonitorState)
    return MonitorState()


def write_monitor_state(config: MonitorConfig, state: MonitorState) -> None:
    filesystem.write_json(get_monitor_state_path(config), serialization.to_json(state))


@dataclass(frozen=True)
class WatchedArea:
    """An area of a monitor file, and its directory, which may not exist yet."""

    config: AreaConfig
    directory: Path

    @property
    def name(self) -> str:
        return self.config.name

    def read_state(self) -> AreaState | None:
        path = self.directory / AREA_STATE_FILENAME
        return _read_state(path, AreaState) if path.exists() else None

    def write_state(self, state: AreaState) -> None:
        filesystem.write_json(self.directory / AREA_STATE_FILENAME, serialization.to_json(state))

    def lock_state(self) -> contextlib.AbstractContextManager[None]:
        """Return the area's lock. A task on a Dask worker can outlive the run that submitted it."""
        return acquire_lock(self.directory / ".lock")

    def get_map_directory(self, record: PassRecord) -> Path:
        return self.directory / record.key

    def mark_reported(self, records: list[PassRecord]) -> None:
        revisions = {(record.time, record.revision) for record in records}
        with self.lock_state():
            if state := self.read_state():
                for record in state.passes:
                    if (record.time, record.revision) in revisions:
                        record.is_reported, record.is_alert_new = True, False
                self.write_state(state)


def _generate_directory_names(area: AreaConfig, config: MonitorConfig) -> Iterator[str]:
    """Yield portable names for a new directory. The digest keeps apart names that differ only in case or symbols."""
    ascii_name = unicodedata.normalize("NFKD", area.name).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^a-z0-9]+", "-", ascii_name.lower())[:MAX_SLUG_CHARACTERS].strip("-") or "area"
    for attempt in range(2**16):
        yield f"{slug}-{hashing.compute_digest(area.name, area.location_key, config.path.name, attempt, length=6)}"


def _read_area_states(config: MonitorConfig) -> dict[Path, AreaState]:
    states = {}
    for path in sorted(config.output_directory.glob(f"*/{AREA_STATE_FILENAME}")):
        with contextlib.suppress(InputError):  # the area that owns a damaged directory reports it
            states[path.parent] = _read_state(path, AreaState)
    return states


def _select_unclaimed_states(states: dict[Path, AreaState], config: MonitorConfig) -> dict[Path, AreaState]:
    identities = {(area.name, area.location_key) for area in config.areas}
    return {
        directory: state
        for directory, state in states.items()
        if (state.name, state.location_key) not in identities
        and state.name not in config.invalid_areas
        and state.config_name == config.path.name
    }


def list_unclaimed_directories(config: MonitorConfig) -> list[Path]:
    """Return the directories whose name and extent are no longer those of an area in `config`."""
    return list(_select_unclaimed_states(_read_area_states(config), config))


def locate_areas(config: MonitorConfig) -> list[WatchedArea]:
    """Return the areas of `config` with their directories.

    A renamed area keeps the directory of the removed area with the same extent. A moved area gets a new directory.
    """
    states = _read_area_states(config)
    directories_by_identity = {(state.name, state.location_key): directory for directory, state in states.items()}
    unclaimed_states = _select_unclaimed_states(states, config)

    def find_directory(area: AreaConfig) -> Path:
        if directory := directories_by_identity.get((area.name, area.location_key)):
            return directory
        for directory, state in unclaimed_states.items():
            if state.location_key == area.location_key:
                del unclaimed_states[directory]
                return directory
        candidates = (config.output_directory / name for name in _generate_directory_names(area, config))
        return next(directory for directory in candidates if directory not in states)

    return [WatchedArea(area, find_directory(area)) for area in config.areas]
