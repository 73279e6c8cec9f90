"""The numbered briefings of an event, and their log in briefings.json. Field names are its JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from filelock import FileLock

from floodcore.analysis.layer_warnings import WarningHandler, emit_warning
from floodcore.errors import InputError
from floodcore.exports import api
from floodcore.io import datasets, files
from floodcore.layers.config import Layers
from floodcore.messages.i18n import ENGLISH
from floodcore.reports.options import BriefingEdition, ReportOptions, read_logo
from floodcore.results.result import Result
from floodcore.service.events import flood_sources
from floodcore.service.events.runs import EventRun
from floodcore.service.events.schema import LOGO_ROLE
from floodcore.utils import filesystem, hashing, serialization
from floodcore.utils.dates import is_later

LOG_FILENAME = "briefings.json"
LOG_FORMAT_VERSION = 1
MAX_HASHED_BYTES = 2**26  # a larger file is identified by its size and modification time


@dataclass(frozen=True)
class BriefingRecord:
    number: Annotated[int, msgspec.Meta(ge=1, le=10**6)]
    issued: Annotated[datetime, msgspec.Meta(tz=True)]
    replaces: int | None  # the number of an earlier briefing
    pass_role: str  # from `flood_sources.get_upload_role`, which identifies the pass
    pass_date: str | None
    fingerprint: str  # of everything that the briefing shows, except its language


@dataclass(frozen=True)
class BriefingLog:
    format: Annotated[int, msgspec.Meta(le=LOG_FORMAT_VERSION)] = LOG_FORMAT_VERSION
    briefings: list[BriefingRecord] = field(default_factory=list)  # oldest first


def read_briefing_log(event_directory: Path) -> BriefingLog:
    """Return the log in `event_directory`. A damaged one raises InputError, since a new log would reuse numbers."""
    path = event_directory / LOG_FILENAME
    try:
        return serialization.from_json(filesystem.read_json(path), BriefingLog) if path.exists() else BriefingLog()
    except ValueError as error:
        raise InputError("briefing_log_damaged", LOG_FILENAME) from error


def write_briefing_log(event_directory: Path, records: Sequence[BriefingRecord]) -> None:
    filesystem.write_json(event_directory / LOG_FILENAME, serialization.to_json(BriefingLog(briefings=list(records))))


def _identify_file(path: Path) -> object:
    signature = hashing.get_file_signature(path)
    return path.name, hashing.hash_file(path) if signature and signature[0] <= MAX_HASHED_BYTES else signature


def _identify_result(result: Result) -> object:
    """Return the content of `result` without its paths, which change when the event is imported."""
    metadata = result.record
    return (
        [_identify_file(result.folder / f"{name}.tif") for name in ("flood", "probability")],
        (result.threshold, metadata.title, metadata.inputs.pre.date, metadata.inputs.post.date),
        (metadata.model.architecture, metadata.model.weights_sha256, metadata.format_flood_sources()),
        [(step.kind, step.max_slope_deg, step.min_patch_ha) for step in metadata.corrections],
        result.metrics,
    )


def _compute_fingerprint(result: Result, layers: Layers, options: ReportOptions) -> str:
    layer_files = {
        kind: [_identify_file(file) for path in files.to_path_list(paths) for file in datasets.list_dataset_files(path)]
        for kind, paths in layers.get_provided_paths().items()
        if kind != "optical"  # not in a briefing
    }
    return hashing.compute_digest(
        [_identify_result(shown_result) for shown_result in (result, options.earlier_result) if shown_result],
        {name: value for name, value in (vars(layers) | {"optical": None} | layer_files).items() if value},
        (options.agency, options.note.strip(), options.logo),
        length=32,
    )


def select_briefing_record(
    records: Sequence[BriefingRecord], pass_role: str, pass_date: str | None, fingerprint: str
) -> BriefingRecord:
    """Return the last of `records` for the pass if its `fingerprint` is unchanged, or else a record with a new number.

    A new one replaces the last briefing of its pass or, failing that, of the latest pass that is not after it.
    """
    earlier_records = [record for record in records if not is_later(record.pass_date, pass_date)]
    earlier_records.sort(key=lambda record: record.pass_date or "")
    candidates = [record for record in records if record.pass_role == pass_role] or earlier_records
    if candidates and candidates[-1].fingerprint == fingerprint:
        return candidates[-1]
    return BriefingRecord(
        number=max((record.number for record in records), default=0) + 1,
        issued=datetime.now(UTC).replace(microsecond=0),
        replaces=candidates[-1].number if candidates else None,
        pass_role=pass_role,
        pass_date=pass_date,
        fingerprint=fingerprint,
    )


def build_report_options(run: EventRun, earlier: Result | None) -> ReportOptions:
    state = run.event.state
    logo_path = next(reversed(run.event.get_files(LOGO_ROLE)), None)
    return ReportOptions(None, state.agency, read_logo(logo_path) if logo_path else None, state.note, earlier)


def issue_briefing(
    run: EventRun,
    result: Result,
    output_path: Path,
    *,
    earlier: Result | None = None,
    language: str = ENGLISH,
    overwrite: bool = False,
    on_warning: WarningHandler = emit_warning,
) -> BriefingRecord:
    """Write the numbered briefing of `result`, the corrected result of `run`, to `output_path`.

    It uses the layers, agency, logo and note of the event. Repeating a call writes the same number and issue time, in
    any language, so it is safe after a kill. Processes that brief one event take turns.
    """
    layers, options = run.get_layers(), build_report_options(run, earlier)
    fingerprint = _compute_fingerprint(result, layers, options)
    pass_role, pass_date = flood_sources.get_upload_role(result), result.record.inputs.post.date
    with FileLock(run.event.directory / "briefings.lock"):
        records = read_briefing_log(run.event.directory).briefings
        record = select_briefing_record(records, pass_role, pass_date, fingerprint)
        replaced = next((other for other in records if other.number == record.replaces), None)
        edition = BriefingEdition(
            record.number, record.issued, BriefingEdition(replaced.number, replaced.issued) if replaced else None
        )
        options = replace(options, edition=edition)
        api.write_report(result, output_path, layers, language, options, overwrite, on_warning)
        if record not in records:
            write_briefing_log(run.event.directory, [*records, record])
    return record
