"""Plan and run the update of one area. The update can run on a Dask worker, and it reports errors as values."""

import gc
import secrets
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from floodcore.catalog.bounding_box import BoundingBox
from floodcore.catalog.endpoints import Catalogue
from floodcore.catalog.passes import DAYS_BEFORE, SatellitePass
from floodcore.errors import FloodcoreError
from floodcore.messages.catalog import Message
from floodcore.monitoring import baselines, search
from floodcore.monitoring.config import MonitorConfig
from floodcore.monitoring.state import AreaState, WatchedArea
from floodcore.utils import filesystem
from floodcore.utils.progress import ProgressCallback, ignore_progress

MAX_REVISIONS_PER_RUN = 4  # of one pass, whose baseline can change as later passes are examined
MAX_BASELINE_WAIT = timedelta(30)  # so that a scene that never downloads does not block its track for ever


@dataclass
class AreaOutcome:
    warnings: list[Message] = field(default_factory=list)
    failures: list[Message] = field(default_factory=list)


@dataclass(frozen=True)
class AreaPlan:
    config: MonitorConfig
    area: WatchedArea
    passes: list[SatellitePass]  # all that the search returned


@contextmanager
def collect_errors() -> Iterator[list[Message]]:
    """Yield a list that receives the error of the block, so that one area or pass cannot stop the others."""
    errors: list[Message] = []
    try:
        yield errors
    except FloodcoreError as error:
        errors.append(error.message)
    except Exception as error:
        errors.append(Message("monitor_unexpected_error", error_type=type(error).__name__, reason=error))


def _create_state(config: MonitorConfig, area: WatchedArea, bbox: BoundingBox) -> AreaState:
    return AreaState(
        id=secrets.token_hex(8),
        name=area.name,
        config_name=config.path.name,
        location_key=area.config.location_key,
        bbox=bbox,
    )


def prepare_area(config: MonitorConfig, area: WatchedArea) -> AreaState:
    """Return the state of `area`, after creating it or storing its new name."""
    state = area.read_state()
    if state and state.name == area.name:
        return state
    bbox = state.bbox if state else area.config.resolve_bbox()
    with area.lock_state():
        state = area.read_state() or _create_state(config, area, bbox)
        if state.name != area.name:
            state = replace(state, name=area.name, former_names=[*state.former_names, state.name])
        area.write_state(state)
    return state


def plan_update(
    config: MonitorConfig, area: WatchedArea, state: AreaState, on_error: Callable[[Message], object]
) -> AreaPlan | None:
    """Return the plan for `area`, or None if nothing is new. `on_error` is that of `search_area`."""
    since = area.config.since
    passes = search.search_area(Catalogue(config.catalog), state, since, on_error)
    is_since_changed = state.passes and state.since != since
    if is_since_changed or state.search_from or search.list_pending_passes(passes, state.passes, since):
        return AreaPlan(config, area, passes)
    return None


def _is_waiting_for_baseline(
    satellite_pass: SatellitePass, state: AreaState, failed_passes: list[SatellitePass]
) -> bool:
    """Return whether the track of `satellite_pass` has no dry pass, and a recent one failed in this run."""
    has_baseline = any(
        search.is_same_track(record, satellite_pass) and baselines.is_known_dry(record, state.passes)
        for record in state.passes
    )
    return not has_baseline and any(
        search.is_same_track(other, satellite_pass) and satellite_pass.time - other.time < MAX_BASELINE_WAIT
        for other in failed_passes
    )


def _process_passes(plan: AreaPlan, state: AreaState, outcome: AreaOutcome, progress: ProgressCallback) -> None:
    area, since = plan.area, plan.area.config.since
    pending = search.list_pending_passes(plan.passes, state.passes, since)
    state.since, state.search_from = since, pending[0].day - timedelta(DAYS_BEFORE) if pending else None
    area.write_state(state)
    if not pending:
        return
    from floodcore.monitoring.mapping import PassMapper

    mapper = PassMapper(plan.config, area, state)
    attempt_counts = Counter[datetime]()
    failed_passes: list[SatellitePass] = []
    while pending:
        satellite_pass = pending[0]
        stage = Message("checking_pass", area=area.name, day=satellite_pass.day)
        progress(len(attempt_counts) / (len(attempt_counts) + len(pending)), stage)
        attempt_counts[satellite_pass.time] += 1
        if satellite_pass.day >= since and _is_waiting_for_baseline(satellite_pass, state, failed_passes):
            attempt_counts[satellite_pass.time] = MAX_REVISIONS_PER_RUN  # it stays pending
        else:
            with collect_errors() as errors:
                mapper.process_pass(satellite_pass, state)
            gc.collect(1)  # each map leaves megabytes in reference cycles, and the command seldom collects them
            if errors:
                failed_passes.append(satellite_pass)
                attempt_counts[satellite_pass.time] = MAX_REVISIONS_PER_RUN
                outcome.failures.append(Message("pass_failed", day=satellite_pass.day, reason=errors[0]))
                state = area.read_state() or state  # discards the uncommitted changes
        pending = [
            other
            for other in search.list_pending_passes(plan.passes, state.passes, since)
            if attempt_counts[other.time] < MAX_REVISIONS_PER_RUN
        ]
    state.search_from = min((other.day - timedelta(DAYS_BEFORE) for other in failed_passes), default=None)
    area.write_state(state)
    outcome.warnings += dict.fromkeys(mapper.warnings)
    outcome.failures += dict.fromkeys(mapper.failures)


def update_area(plan: AreaPlan, progress: ProgressCallback = ignore_progress) -> AreaOutcome:
    """Process the pending passes of `plan`. A pass that fails stays pending, and later ones still proceed."""
    outcome = AreaOutcome()
    with collect_errors() as errors, plan.area.lock_state():
        filesystem.recover_interrupted_writes(plan.area.directory)
        if state := plan.area.read_state():
            _process_passes(plan, state, outcome, progress)
    outcome.failures += errors
    return outcome
