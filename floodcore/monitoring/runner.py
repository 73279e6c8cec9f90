"""`monitor`: one run over the areas of a monitor file."""

import contextlib
import importlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypedDict

from floodcore.errors import FloodcoreError
from floodcore.messages.catalog import Message
from floodcore.monitoring import registry, state, status, update
from floodcore.monitoring.config import MonitorConfig, read_config
from floodcore.monitoring.delivery import Dispatcher
from floodcore.monitoring.state import AreaState, Failure, WatchedArea
from floodcore.monitoring.update import AreaOutcome, AreaPlan, collect_errors
from floodcore.types import PathLike
from floodcore.utils import filesystem
from floodcore.utils.concurrency import map_ordered
from floodcore.utils.paths import get_home_directory
from floodcore.utils.progress import ProgressCallback, ignore_progress

SEARCH_THREAD_COUNT = 4
MIN_FAILED_RUNS = 3  # consecutive, before the channels are told


class MapRow(TypedDict):
    area: str
    date: str  # of the pass, in UTC
    flood_area_km2: float
    alert: bool


@dataclass
class MonitorRun:
    """The outcome of `monitor`."""

    rows: list[MapRow] = field(default_factory=list)  # one for each new map, oldest first
    warnings: list[Message] = field(default_factory=list)  # such as a stale area
    failures: list[Message] = field(default_factory=list)  # work that the next run tries again


class _Cancellation(BaseException):
    """Carries an exception of the caller's `progress` past `collect_errors`."""


def _count_failures(
    errors: Mapping[str, Message], failures: Mapping[str, Failure], now: datetime
) -> dict[str, Failure]:
    """Return the `failures` of earlier runs, continued by the `errors` of this one."""
    return {
        name: Failure(
            first_time=failures[name].first_time if name in failures else now,
            run_count=failures[name].run_count + 1 if name in failures else 1,
            message=message,
        )
        for name, message in errors.items()
    }


def _describe_failure(name: str, failure: Failure) -> Message:
    return Message(
        "monitor_failing",
        subject=name,
        run_count=failure.run_count,
        day=failure.first_time.date(),
        reason=failure.message,
    )


class _MonitorRunner:
    def __init__(self, config: MonitorConfig, scheduler: str | None, progress: ProgressCallback) -> None:
        self.config = config
        self.scheduler = scheduler
        self.progress = progress
        self.areas = state.locate_areas(config)
        self.monitor_state = state.read_monitor_state(config)
        self.dispatcher = Dispatcher(config, self.monitor_state)
        self.outcomes: dict[str, AreaOutcome] = defaultdict(AreaOutcome)
        self.states: dict[str, AreaState] = {}  # of the areas that are readable, as last read

    def _report_progress(self, fraction_done: float, stage: Message) -> None:
        try:
            self.progress(fraction_done, stage)
        except Exception as error:
            raise _Cancellation from error

    @contextlib.contextmanager
    def _record_errors(self, area: WatchedArea) -> Iterator[None]:
        with collect_errors() as errors:
            yield
        self.outcomes[area.name].failures += errors

    def _add_outcome(self, area: WatchedArea, outcome: AreaOutcome) -> None:
        self.outcomes[area.name].warnings += outcome.warnings
        self.outcomes[area.name].failures += outcome.failures

    def _plan_updates(self) -> list[AreaPlan]:
        for area in self.areas:
            with self._record_errors(area):
                self.states[area.name] = update.prepare_area(self.config, area)

        def plan_area(area: WatchedArea) -> AreaPlan | None:
            with self._record_errors(area):
                on_error = self.outcomes[area.name].failures.append
                return update.plan_update(self.config, area, self.states[area.name], on_error)
            return None

        importlib.import_module("pystac_client")  # its circular imports fail if several threads start them
        areas = [area for area in self.areas if area.name in self.states]
        plans = []
        with ThreadPoolExecutor(SEARCH_THREAD_COUNT) as pool:
            for plan in map_ordered(lambda area: pool.submit(plan_area, area), areas, SEARCH_THREAD_COUNT):
                self._report_progress(0, Message("searching_passes"))
                plans += [plan] if plan else []
        return plans

    def _update_locally(self, plans: list[AreaPlan]) -> Iterator[AreaOutcome]:
        for index, plan in enumerate(plans):

            def report_progress(fraction_done: float, stage: Message, index: int = index) -> None:
                self._report_progress((index + fraction_done) / len(plans), stage)

            yield update.update_area(plan, report_progress)

    def _update_on_cluster(self, plans: list[AreaPlan], scheduler: str) -> Iterator[AreaOutcome]:
        """Yield an outcome for each of `plans`. After an area has killed its workers, the rest are submitted again."""
        from floodcore.io.cluster import map_on_cluster

        done_count = 0
        while done_count < len(plans):
            try:
                for outcome in map_on_cluster(scheduler, update.update_area, plans[done_count:]):
                    done_count += 1
                    self._report_progress(done_count / len(plans), Message("mapping", device=scheduler))
                    yield outcome
            except FloodcoreError as error:
                for _ in range(1 if error.code == "worker_died" else len(plans) - done_count):
                    done_count += 1
                    yield AreaOutcome(failures=[error.message])

    def _deliver_alerts(self, area: WatchedArea) -> None:
        with self._record_errors(area), area.lock_state():
            if area_state := area.read_state():
                self.states[area.name] = area_state
                self._add_outcome(area, self.dispatcher.deliver_alerts(area, area_state))

    def _sync_event(self, area: WatchedArea) -> None:
        from floodcore.monitoring.events import sync_event
        from floodcore.service.workspace import Workspace

        with collect_errors() as errors:
            sync_event(Workspace(get_home_directory()), area)
        warnings = [Message("event_not_updated", subject=area.name, reason=error) for error in errors]
        self.outcomes[area.name].warnings += warnings

    def _list_unreported_areas(self) -> list[WatchedArea]:
        return [
            area
            for area in self.areas
            if area.name in self.states and not all(item.is_reported for item in self.states[area.name].mapped_passes)
        ]

    def _update_areas(self) -> None:
        """Map the new passes. An area's alerts are sent as soon as it is done."""
        plans = self._plan_updates()
        # An area that exhausts the memory would end every run, so its stored alerts go first and its update last.
        unfinished_names = {name for name, area_state in self.states.items() if area_state.search_from}
        plans.sort(key=lambda plan: plan.area.name in unfinished_names)
        deferred_names = {plan.area.name for plan in plans} - unfinished_names
        for area in self.areas:
            if area.name in self.states and area.name not in deferred_names:
                self._deliver_alerts(area)
        outcomes = self._update_on_cluster(plans, self.scheduler) if self.scheduler else self._update_locally(plans)
        for plan, outcome in zip(plans, outcomes, strict=True):
            self._add_outcome(plan.area, outcome)
            self._deliver_alerts(plan.area)
        for area in self._list_unreported_areas():
            self._sync_event(area)
        for directory in state.list_unclaimed_directories(self.config):
            with contextlib.suppress(OSError):
                filesystem.remove_directory(directory / state.SCENES_DIRECTORY_NAME)

    def _report_problems(self, run: MonitorRun) -> None:
        """Add the warnings and failures to `run`, tell the channels of lasting problems, and store the state."""
        now, monitor_state, dispatcher = datetime.now(UTC), self.monitor_state, self.dispatcher
        problems = {}
        area_errors = dict(self.config.invalid_areas)
        run.failures += self.config.invalid_areas.values()
        for area in self.areas:
            outcome = self.outcomes[area.name]
            warnings = status.collect_warnings(area.config, self.states.get(area.name), now)
            # A first pass of an orbit that appears dry is routine. One that may be flooded is news once.
            for warning in warnings:
                if warning.code != "pass_without_baseline":
                    problems[f"{area.name}/{warning.code}/{warning.parameters.get('day')}"] = warning
            run.warnings += dict.fromkeys([*outcome.warnings, *warnings])
            errors = dict.fromkeys(outcome.failures)
            run.failures += [Message("as_written", subject=area.name, text=error) for error in errors]
            if outcome.failures:
                area_errors[area.name] = outcome.failures[0]
        monitor_state.area_failures = _count_failures(area_errors, monitor_state.area_failures, now)
        for prefix, failures in (("area", monitor_state.area_failures), ("channel", monitor_state.channel_failures)):
            for name, failure in failures.items():
                is_recovered = prefix == "channel" and name in dispatcher.working_channels
                if failure.run_count >= MIN_FAILED_RUNS and not is_recovered:
                    problems[f"{prefix}/{name}"] = _describe_failure(name, failure)
                    run.warnings.append(problems[f"{prefix}/{name}"])
        dispatcher.check_channels()
        dispatcher.deliver_notices(problems, now)
        channel_errors = self.config.invalid_channels | dispatcher.channel_errors
        run.failures += channel_errors.values()
        monitor_state.channel_failures = _count_failures(channel_errors, monitor_state.channel_failures, now)
        monitor_state.last_run = now
        state.write_monitor_state(self.config, monitor_state)

    def run(self, on_finish: Callable[[MonitorRun], object]) -> MonitorRun:
        run = MonitorRun()
        with collect_errors() as errors:
            registry.register_config(self.config.path)
        run.warnings += [Message("event_not_updated", subject=self.config.path, reason=error) for error in errors]
        if not (self.config.areas or self.config.invalid_areas):
            run.warnings.append(Message("monitor_no_areas", subject=self.config.path))
        self._update_areas()
        self._report_problems(run)
        areas = self._list_unreported_areas()
        new_maps = [
            (area.name, record)
            for area in areas
            for record in self.states[area.name].mapped_passes
            if not record.is_reported
        ]
        run.rows = [
            MapRow(area=name, date=str(item.day), flood_area_km2=item.flood_area_km2 or 0.0, alert=item.is_alert_new)
            for name, item in sorted(new_maps, key=lambda new_map: new_map[1].time)
        ]
        on_finish(run)
        for area in areas:
            area.mark_reported([record for name, record in new_maps if name == area.name])
        return run


def monitor(
    config: PathLike,
    *,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
    on_finish: Callable[[MonitorRun], object] = lambda run: None,
) -> MonitorRun:
    """Map the new passes over the areas of a monitor file, and send the alerts that are due.

    A run that is interrupted or fails loses nothing: the next one completes it. Concurrent runs take turns.

    Args:
        config: The path of the monitor file, in TOML.
        scheduler: The address of a Dask cluster to distribute the areas over.
        progress: As for `detect`.
        on_finish: Called with the outcome before its rows are marked as reported, so that a kill cannot lose them.

    Returns:
        `rows` of {"area", "date", "flood_area_km2", "alert"} for the new maps, oldest first, and the `warnings` and
        `failures`. A failing area, service or channel is listed there, and does not raise.

    Raises:
        InputError: If the file is invalid outside its areas and channels.

    Example:
        >>> run = floodcore.monitor("areas.toml")
        >>> [row["area"] for row in run.rows if row["alert"]], run.failures
    """
    parsed_config = read_config(config)
    try:
        with state.acquire_lock(state.get_monitor_state_path(parsed_config).with_suffix(".lock")):
            return _MonitorRunner(parsed_config, scheduler, progress).run(on_finish)
    except _Cancellation as cancellation:
        raise cancellation.__cause__ or cancellation from None
