"""Read and edit a monitor file: the TOML that lists the watched areas and the alert channels."""

import contextlib
import math
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from floodcore.catalog import bounding_box
from floodcore.catalog.bounding_box import DEFAULT_WIDTH_KM, BoundingBox
from floodcore.catalog.endpoints import PLANETARY_COMPUTER
from floodcore.catalog.passes import FIRST_DAY
from floodcore.catalog.providers.registry import parse_layer_names
from floodcore.errors import InputError
from floodcore.messages.catalog import Message
from floodcore.messages.i18n import ENGLISH, LANGUAGES
from floodcore.types import PathLike
from floodcore.utils import filesystem

DEFAULT_OUTPUT_DIRECTORY = "maps"
DEFAULT_ALERT_KM2 = 0.5
DEFAULT_CHECK_FIRST_PEOPLE = 100  # the limit for an area without `alert_people`
DEFAULT_STALE_DAYS = 15  # a revisit of 12 days, and 3 days for the scene to reach the catalogue
MAX_NAME_CHARACTERS = 120
ENCODING = "utf-8-sig"  # Notepad can write a byte order mark


class _KeyRule(NamedTuple):
    is_valid: Callable[[Any], object]
    expected: str  # completes "KEY must be ..."
    is_required: bool = False


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not re.search(r"[\x00-\x1f\x7f-\x9f]", value)


def _is_list_of(item_type: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(isinstance(item, item_type) for item in value)


def _parse_date(value: Any) -> date | None:
    with contextlib.suppress(ValueError):
        return date.fromisoformat(str(value)[:10]) if isinstance(value, date | str) else None
    return None


_POSITIVE_NUMBER = _KeyRule(lambda value: _is_number(value) and value > 0, "a number above 0")
_FILE_RULES = {
    "output_directory": _KeyRule(_is_text, 'a path in quotes with forward slashes, such as "D:/floods/maps"'),
    "catalog": _KeyRule(
        lambda value: _is_text(value) and value.startswith(("http://", "https://")), "the http(s) URL of a STAC API"
    ),
    "layers": _KeyRule(_is_list_of(str), 'a list of names, such as ["population", "dem"]'),
    "language": _KeyRule(lambda value: _is_text(value) and value in LANGUAGES, f"one of {', '.join(LANGUAGES)}"),
    "area": _KeyRule(_is_list_of(dict), "tables that each start with [[area]]"),
    "channel": _KeyRule(_is_list_of(dict), "tables that each start with [[channel]]"),
}
_AREA_RULES = {
    "name": _KeyRule(
        lambda value: _is_text(value) and len(value) <= MAX_NAME_CHARACTERS,
        f"one line of at most {MAX_NAME_CHARACTERS} characters",
        is_required=True,
    ),
    "bbox": _KeyRule(
        lambda value: isinstance(value, list) and len(value) == 4 and all(map(_is_number, value)),
        "[west, south, east, north] in degrees",
    ),
    "place": _KeyRule(_is_text, 'a town, such as "Dorado, Puerto Rico"'),
    "width_km": _POSITIVE_NUMBER,
    "since": _KeyRule(
        lambda value: (_parse_date(value) or date.min) >= FIRST_DAY,
        f"a date from {FIRST_DAY} on, such as 2024-05-06",
        is_required=True,
    ),
    "alert_km2": _POSITIVE_NUMBER,
    "alert_people": _POSITIVE_NUMBER,
    "stale_days": _POSITIVE_NUMBER,
}
_CHANNEL_RULES = {
    "url_variable": _KeyRule(
        lambda value: isinstance(value, str) and re.fullmatch(r"[A-Za-z_]\w*", value, re.ASCII),
        "the name of an environment variable that holds an Apprise URL, and never the URL itself",
        is_required=True,
    )
}


@dataclass(frozen=True)
class AreaConfig:
    name: str
    location: BoundingBox | str  # the `bbox` or the `place`
    since: date
    width_km: float = DEFAULT_WIDTH_KM  # of the square around a `place`
    alert_km2: float | None = DEFAULT_ALERT_KM2
    alert_people: float | None = None
    stale_days: float = DEFAULT_STALE_DAYS

    @property
    def check_first_limit(self) -> float:
        return self.alert_people or DEFAULT_CHECK_FIRST_PEOPLE

    @property
    def location_key(self) -> str:
        """Identifies the extent without loading the gazetteer."""
        is_place = isinstance(self.location, str)
        return f"{self.location}/{self.width_km:g} km" if is_place else ",".join(map(str, self.location))

    def resolve_bbox(self) -> BoundingBox:
        return bounding_box.resolve_bbox(self.location, self.width_km)


@dataclass(frozen=True)
class MonitorConfig:
    """A monitor file. An invalid area or channel is listed with its error, so that the others still work."""

    path: Path
    output_directory: Path
    catalog: str
    layers: list[str]
    language: str
    areas: list[AreaConfig]
    invalid_areas: dict[str, Message]  # by name, or by position such as "area 3"
    channels: list[str]  # the names of environment variables
    invalid_channels: dict[str, Message]  # by position, such as "channel 2"


def _validate_table(table: dict[str, Any], rules: dict[str, _KeyRule], subject: object) -> None:
    """Raise InputError if `table` violates `rules`. The message never has a value, which could be a secret."""
    for key, value in table.items():
        if key not in rules:
            raise InputError("monitor_unknown_key", subject, key=key, keys=", ".join(rules))
        if not rules[key].is_valid(value):
            raise InputError("monitor_invalid_value", subject, key=key, expected=rules[key].expected)
    for key, rule in rules.items():
        if rule.is_required and key not in table:
            raise InputError("monitor_missing_key", subject, key=key, expected=rule.expected)


def _parse_area(table: dict[str, Any], label: str, layers: list[str]) -> AreaConfig:
    _validate_table(table, _AREA_RULES, label)
    if ("bbox" in table) == ("place" in table):
        raise InputError("monitor_location_required", label)
    if "alert_people" in table and "population" not in layers:
        raise InputError("monitor_population_required", label)
    try:
        location = table.get("place") or bounding_box.validate_bbox(table["bbox"])
    except InputError as error:
        raise InputError("as_written", label, text=error.message) from error
    return AreaConfig(
        name=table["name"],
        location=location,
        since=_parse_date(table["since"]) or FIRST_DAY,
        width_km=table.get("width_km", DEFAULT_WIDTH_KM),
        alert_km2=table.get("alert_km2", None if "alert_people" in table else DEFAULT_ALERT_KM2),
        alert_people=table.get("alert_people"),
        stale_days=table.get("stale_days", DEFAULT_STALE_DAYS),
    )


def _read_text(path: Path) -> str:
    try:
        return path.read_text(ENCODING)
    except FileNotFoundError as error:
        raise InputError("no_such_file", path) from error
    except OSError as error:
        raise InputError("monitor_file_unreadable", path, reason=error.strerror) from error
    except UnicodeDecodeError as error:
        raise InputError("monitor_file_invalid", path, reason="its encoding is not UTF-8") from error


def _parse_config(text: str, path: Path) -> MonitorConfig:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        reason = str(error)
        if "\\" in text.split("\n")[error.lineno - 1]:  # a Windows path is the usual cause
            reason += '. Write a path with forward slashes, such as "D:/floods/maps"'
        raise InputError("monitor_file_invalid", path, reason=reason) from None
    _validate_table(document, _FILE_RULES, path)
    layers = parse_layer_names(document.get("layers", True))
    areas: dict[str, AreaConfig] = {}
    invalid_areas: dict[str, Message] = {}
    for number, table in enumerate(document.get("area", ()), 1):
        label = table["name"] if _AREA_RULES["name"].is_valid(table.get("name")) else f"area {number}"
        try:
            if label in areas or label in invalid_areas:
                label = f"{label} (area {number})"
                raise InputError("monitor_duplicate_name", label)
            areas[label] = _parse_area(table, label, layers)
        except InputError as error:
            invalid_areas[label] = error.message
    channels: list[str] = []
    invalid_channels: dict[str, Message] = {}
    for number, table in enumerate(document.get("channel", ()), 1):
        try:
            _validate_table(table, _CHANNEL_RULES, f"channel {number}")
            channels.append(table["url_variable"])
        except InputError as error:
            invalid_channels[f"channel {number}"] = error.message
    return MonitorConfig(
        path=path,
        output_directory=path.parent / Path(document.get("output_directory", DEFAULT_OUTPUT_DIRECTORY)).expanduser(),
        catalog=document.get("catalog", PLANETARY_COMPUTER),
        layers=layers,
        language=document.get("language", ENGLISH),
        areas=list(areas.values()),
        invalid_areas=invalid_areas,
        channels=list(dict.fromkeys(channels)),
        invalid_channels=invalid_channels,
    )


def read_config(path: PathLike) -> MonitorConfig:
    """Return the monitor file at `path`. Raises InputError for an error outside its areas and channels."""
    config_path = Path(path).absolute()
    return _parse_config(_read_text(config_path), config_path)


@contextlib.contextmanager
def _edit_config(path: PathLike) -> Iterator[tuple[Any, MonitorConfig]]:
    """Yield the TOML document at `path` and its parsed form, then save the document with its comments."""
    import tomlkit

    config_path = Path(path).resolve()
    config_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(config_path.with_name(f".{config_path.name}.lock")):
        text = _read_text(config_path) if config_path.exists() else ""
        config = _parse_config(text, config_path)
        document = tomlkit.parse(text if text.endswith("\n") or not text else f"{text}\n")
        yield document, config
        with filesystem.atomic_file(config_path) as temporary_path:
            temporary_path.write_text(tomlkit.dumps(document), "utf-8")
            if config_path.exists():
                shutil.copymode(config_path, temporary_path)


def _append_table(document: Any, key: str, table: dict[str, Any]) -> None:
    if key in document:
        document[key].append(table)
    else:
        document[key] = [table]


def create_config(path: Path, catalog: str = PLANETARY_COMPUTER) -> None:
    """Write a monitor file with no areas at `path`, unless one exists."""
    if not path.exists():
        with _edit_config(path) as (document, _):
            document.setdefault("output_directory", DEFAULT_OUTPUT_DIRECTORY)
            if catalog != PLANETARY_COMPUTER:
                document.setdefault("catalog", catalog)


def add_area(
    path: PathLike,
    name: str,
    location: BoundingBox | str,
    since: date,
    alert_km2: float | None = None,
    alert_people: float | None = None,
) -> AreaConfig:
    """Append an area to the monitor file at `path`, which is created if it is missing.

    `location` is a bounding box or a town. Raises InputError, and changes nothing, if the area is invalid.
    """
    location_entry = {"place": location} if isinstance(location, str) else {"bbox": list(map(float, location))}
    table = {
        "name": name.strip(),
        **location_entry,
        "since": since,
        "alert_km2": alert_km2,
        "alert_people": alert_people,
    }
    table = {key: value for key, value in table.items() if value is not None}
    with _edit_config(path) as (document, config):
        area = _parse_area(table, name.strip()[:MAX_NAME_CHARACTERS] or "The area", config.layers)
        if area.name in (*config.invalid_areas, *(other_area.name for other_area in config.areas)):
            raise InputError("monitor_duplicate_name", area.name)
        area.resolve_bbox()
        _append_table(document, "area", table)
    return area


def add_channel(path: PathLike, url_variable: str) -> None:
    """Append the channel whose Apprise URL is in the environment variable `url_variable`, unless it is listed."""
    table = {"url_variable": url_variable.strip()}
    _validate_table(table, _CHANNEL_RULES, "The channel")
    with _edit_config(path) as (document, config):
        if table["url_variable"] not in config.channels:
            _append_table(document, "channel", table)


def _remove_table(path: PathLike, key: str, field_name: str, value: str) -> None:
    with _edit_config(path) as (document, _):
        values = [table.get(field_name) for table in document.get(key, ())]
        if value in values:
            del document[key][values.index(value)]


def remove_area(path: PathLike, name: str) -> None:
    """Remove the area `name` from the monitor file at `path`. Its maps and its event are kept."""
    _remove_table(path, "area", "name", name)


def remove_channel(path: PathLike, url_variable: str) -> None:
    _remove_table(path, "channel", "url_variable", url_variable)
