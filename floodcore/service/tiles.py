"""Access to maps, uploads and downloads by random token. Routes have no session, so the token is the credential."""

import secrets
import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from floodcore.exports.formats import DOWNLOAD_CONTENTS
from floodcore.geo import mercator
from floodcore.rendering import basemap, leaflet, popups, raster, symbols
from floodcore.rendering.features import MapFeatures, find_world_towns
from floodcore.results.result import Result
from floodcore.service import workspace
from floodcore.service.events.result_ref import ResultRef
from floodcore.service.events.runs import EventRun
from floodcore.service.events.store import FloodEvent
from floodcore.service.tasks import queries
from floodcore.service.tasks.archive import EVENT_FILENAME
from floodcore.service.tasks.exports import BRIEFING_FILENAME, FREQUENCY_FILENAME, OVERVIEW_FILENAME
from floodcore.service.tasks.timeline import TIMELINE_DOWNLOADS
from floodcore.service.workspace import Workspace

MAX_TOKENS = 20_000
PIXEL_PROBE_TIMEOUT_S = 8


class TokenRegistry[Target: Hashable]:
    """Maps random tokens to the MAX_TOKENS most recently used targets. An unknown token raises KeyError."""

    def __init__(self) -> None:
        self._targets: OrderedDict[str, Target] = OrderedDict()
        self._tokens: dict[Target, str] = {}
        self._lock = threading.Lock()

    def issue_token(self, target: Target) -> str:
        with self._lock:
            token = self._tokens.setdefault(target, secrets.token_urlsafe(18))
            self._targets[token] = target
            self._targets.move_to_end(token)
            if len(self._targets) > MAX_TOKENS:
                del self._tokens[self._targets.popitem(last=False)[1]]
        return token

    def __getitem__(self, token: str) -> Target:
        return self._targets[token]


@dataclass(frozen=True)
class UploadTarget:
    """The event and the file role that receive an upload."""

    event: FloodEvent
    role: str

    @property
    def workspace(self) -> Workspace:
        return self.event.workspace


@dataclass(frozen=True)
class EventImportTarget:
    """The workspace that receives an uploaded event file."""

    workspace: Workspace


@dataclass(frozen=True)
class MapContent:
    """The results and features of one web map. The features are large, so they are referenced weakly."""

    run: EventRun
    result_refs: tuple[ResultRef, ...]
    features_ref: weakref.ref[MapFeatures] | None

    @property
    def features(self) -> MapFeatures:
        if (features := self.features_ref() if self.features_ref else MapFeatures()) is None:
            raise KeyError(self.run.id)
        return features


upload_tokens = TokenRegistry[UploadTarget | EventImportTarget]()
_map_tokens = TokenRegistry[MapContent]()


def issue_map_token(run: EventRun, results: Sequence[Result], features: MapFeatures | None = None) -> str:
    return _map_tokens.issue_token(
        MapContent(run, tuple(map(ResultRef.from_result, results)), weakref.ref(features) if features else None)
    )


def render_tile(token: str, layers: str, zoom: int, x: int, y: int) -> bytes:
    """Return a PNG tile. `layers` is "before", "after", "optical", "roads", or overlay names joined by dots."""
    map_content = _map_tokens[token]
    results = [result_ref.open() for result_ref in map_content.result_refs]
    grid = mercator.build_tile_grid(bool(results[-1].grid.crs), zoom, x, y)
    if layers in ("before", "after"):
        return raster.encode_png(raster.render_radar(results[-1], layers, grid))
    if layers == "optical":
        if not (optical := map_content.features.optical):
            raise KeyError(layers)
        return raster.encode_png(optical.render(grid))
    if layers == "roads":
        return raster.encode_png(symbols.draw_roads(map_content.features.roads, grid))
    return raster.encode_png(raster.render_overlay(results, layers.split("."), grid, map_content.features.overview))


def render_world_tile(zoom: int, x: int, y: int) -> bytes:
    return raster.encode_png(basemap.draw_basemap(mercator.build_tile_grid(True, zoom, x, y)))


def get_map_features(token: str) -> leaflet.Json:
    return leaflet.serialize_features(_map_tokens[token].features)


def get_world_features(bounds: Sequence[float]) -> leaflet.Json:
    """Return the largest towns within `bounds` (west, south, east, north)."""
    return leaflet.serialize_features(MapFeatures(towns=find_world_towns(bounds)))


def get_pixel_popup(token: str, x: float, y: float) -> popups.Popup:
    """Return the popup at `x`, `y`. A worker reads the backscatter, which is omitted after PIXEL_PROBE_TIMEOUT_S."""
    map_content = _map_tokens[token]
    result = map_content.result_refs[-1].open()
    job = queries.query_pixel(map_content.run, [result], x, y)
    job.finished.wait(PIXEL_PROBE_TIMEOUT_S)
    return popups.build_pixel_popup(
        result, map_content.run.uncorrected_result.at(result.threshold), map_content.features, x, y, job.output
    )


def get_download_path(token: str, name: str) -> Path:
    """Return the path of the exported file `name`. Raises KeyError if `token` or `name` is unknown."""
    path = workspace.get_downloads_directory() / token / name
    is_allowed = name in (
        BRIEFING_FILENAME,
        EVENT_FILENAME,
        OVERVIEW_FILENAME,
        FREQUENCY_FILENAME,
        *DOWNLOAD_CONTENTS,
        *TIMELINE_DOWNLOADS,
    )
    if not (token.isascii() and token.isalnum() and len(token) < 100 and is_allowed and path.is_file()):
        raise KeyError(token)
    return path
